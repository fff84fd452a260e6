//! A program outside the workspace: it solves a system and takes a gradient, in both frameworks.

const A: [[f32; 2]; 2] = [[1., 2.], [4., 2.]];
const B: [[f32; 1]; 2] = [[5.], [8.]];

/// The solution, and the gradient of its sum in `B`.
fn with_candle() -> candle_core::Result<[Vec<f32>; 2]> {
    use batchlin::candle::LinalgExt;
    use candle_core::{Device, Tensor, Var};

    let b = Var::new(&B, &Device::Cpu)?;
    let x = Tensor::new(&A, &Device::Cpu)?.solve(&b)?;
    let gradient = x.sum_all()?.backward()?.remove(&b).expect("b has a gradient");
    Ok([x.flatten_all()?.to_vec1()?, gradient.flatten_all()?.to_vec1()?])
}

fn with_burn() -> [Vec<f32>; 2] {
    use batchlin::burn::LinalgExt;
    use burn::tensor::{Device, Tensor};

    let device = Device::flex().autodiff();
    let b = Tensor::<2>::from_floats(B, &device).require_grad();
    let x = Tensor::from_floats(A, &device).solve(b.clone());
    let gradient = b.grad(&x.clone().sum().backward()).expect("b has a gradient");
    [x.into_data().iter().collect(), gradient.into_data().iter().collect()]
}

fn main() -> candle_core::Result<()> {
    for (framework, results) in [("Candle", with_candle()?), ("Burn", with_burn())] {
        println!("{framework}: x and its gradient are {results:?}");
        let (got, expected) = (results.concat(), [1., 2., 1. / 3., 1. / 6.]);
        assert_eq!(got.len(), expected.len());
        assert!(got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-6));
    }
    Ok(())
}
