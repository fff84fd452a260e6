//! Any view gives the bits of its contiguous copy, and no input changes.

use anyhow::Result;
use batchlin::burn::{LinalgExt, Tridiagonal};
use burn::tensor::{Device, Tensor};
use candle_core::DType::F32;

use crate::arrays::{bits, floats, values};
use crate::kit::{generator, random};

on_every_device!(views_give_the_results_of_their_copies);

fn results(x: &Tensor<4>) -> [Vec<u64>; 4] {
    let bands = Tridiagonal::new(x.clone(), x.clone(), x.clone().neg());
    let (a, b) = (x.clone(), x.clone());
    [a.clone().lu().packed(), a.solve(b), bands.solve(x.clone()), bands.along(1).matvec(x.clone())]
        .map(|result| bits(&result))
}

fn views_give_the_results_of_their_copies(device: &Device) -> Result<()> {
    for n in [4, 12, 67] {
        let whole = [2, 3, n + 4, n + 4];
        let entries = random(&mut generator(n), 1, whole.iter().product()).data;
        let base = floats(&entries, whole, F32, device);
        let inner = |row, col| base.clone().narrow(2, row, n).narrow(3, col, n);
        let views = [
            inner(0, 0),
            inner(1, 3).narrow(1, 1, 2),
            inner(4, 4).transpose(),
            inner(0, 0).swap_dims(0, 1),
            inner(0, 0).flip([1, 3]),
            inner(0, 0).narrow(1, 2, 1).expand([2, 3, n, n]),
        ];
        for (at, view) in views.iter().enumerate() {
            let copy = floats(&values(view), view.dims(), F32, device);
            assert!(results(view) == results(&copy), "n {n}, view {at}");
        }
        assert_eq!(values(&base), entries);
    }
    Ok(())
}
