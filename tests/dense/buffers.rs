//! The buffer API gives what the tensor methods give, and refuses short buffers.

use anyhow::Result;
use batchlin::candle::LinalgExt;
use batchlin::{LuProblem, PermutationProblem, SolveProblem, cpu};
use candle_core::{DType, Device, Tensor};

use crate::errors::assert_names;
use crate::kit::*;

const COUNT: usize = 21;
/// Elements between one input item and the next.
const GAP: usize = 3;

/// Inputs with gaps, and what Candle makes of them on `device`.
struct Expected {
    a: Vec<f32>,
    b: Vec<f32>,
    packed: Vec<f32>,
    pivots: Vec<u32>,
    order: Vec<u32>,
    x: Vec<f32>,
    /// With the first matrix, transposed.
    shared_x: Vec<f32>,
}

impl Expected {
    fn new(n: usize, device: &Device) -> Result<Self> {
        let rng = &mut generator(n);
        let (a, b) = (
            uniform(rng, &[COUNT, n * n + GAP], DType::F32, device)?,
            uniform(rng, &[COUNT, n * 2 + GAP], DType::F32, device)?,
        );
        let items = |x: &Tensor, cols| x.narrow(1, 0, n * cols)?.reshape((COUNT, n, cols));
        let (lu, sides) = (items(&a, n)?.lu()?, items(&b, 2)?);
        let flat = |x: &Tensor| x.flatten_all()?.to_vec1::<f32>();
        Ok(Self {
            packed: flat(lu.packed())?,
            pivots: integers(lu.pivots())?,
            order: integers(&lu.permutation()?)?,
            x: flat(&lu.solve(&sides)?)?,
            shared_x: flat(&items(&a, n)?.get(0)?.lu()?.solve_transposed(&sides)?)?,
            a: flat(&a)?,
            b: flat(&b)?,
        })
    }
}

fn problems(n: usize) -> (LuProblem, SolveProblem, PermutationProblem) {
    let solve = SolveProblem::new(COUNT, n, 2).batch_stride(n * 2 + GAP);
    (
        LuProblem::new(COUNT, n, n).batch_stride(n * n + GAP),
        solve,
        PermutationProblem::new(COUNT, n, n),
    )
}

#[test]
fn slices_give_what_tensors_give() -> Result<()> {
    each(REGIME_SIZES, |n| {
        let (expected, (lu, solve, permutation)) = (Expected::new(n, &Device::Cpu)?, problems(n));
        let (mut packed, mut pivots, mut info) =
            (vec![0.0; COUNT * n * n], vec![0; COUNT * n], vec![9; COUNT]);
        let mut workspace = vec![
            f32::NAN;
            cpu::lu_workspace_len::<f32>(&lu)?
                .max(cpu::lu_solve_workspace_len::<f32>(&solve)?)
        ];
        cpu::lu(&lu, &expected.a, &mut packed, &mut pivots, &mut info, &mut workspace)?;
        assert!(packed == expected.packed && pivots == expected.pivots && info == [0; COUNT]);

        let (mut x, mut order) = (vec![0.0; COUNT * n * 2], vec![0; COUNT * n]);
        cpu::lu_solve(&solve, &packed, &pivots, &expected.b, &mut x, &mut workspace)?;
        cpu::pivots_to_permutation(&permutation, &pivots, &mut order)?;
        assert!(x == expected.x && order == expected.order);
        let shared = solve.shared_factors().transposed();
        workspace
            .resize(workspace.len().max(cpu::lu_solve_workspace_len::<f32>(&shared)?), f32::NAN);
        cpu::lu_solve(
            &shared,
            &packed[..n * n],
            &pivots[..n],
            &expected.b,
            &mut x,
            &mut workspace,
        )?;
        assert!(x == expected.shared_x);

        pivots[n + 1] = n as u32;
        assert_names(
            cpu::lu_solve(&solve, &packed, &pivots, &expected.b, &mut x, &mut workspace),
            &["lu_solve", &format!("got {n}")],
        );
        cpu::lu_solve(
            &solve.trust_pivots(),
            &packed,
            &pivots,
            &expected.b,
            &mut x,
            &mut workspace,
        )?;
        assert!(x[..2 * n] == expected.x[..2 * n] && x[2 * n..4 * n].iter().all(|x| x.is_nan()));
        Ok(())
    })
}

#[test]
fn short_slices_are_refused() {
    let (problem, workspace) = (LuProblem::new(2, 2, 2), &mut [0.0; 4096]);
    assert_names(
        cpu::lu(&problem, &[0.0; 7], &mut [0.0; 8], &mut [0; 4], &mut [0; 2], workspace),
        &["lu: a", "8", "7"],
    );
    assert_names(
        cpu::lu(&problem, &[0.0; 8], &mut [0.0; 7], &mut [0; 4], &mut [0; 2], workspace),
        &["lu: packed"],
    );
    assert_names(
        cpu::lu(&problem, &[0.0; 8], &mut [0.0; 8], &mut [0; 3], &mut [0; 2], workspace),
        &["lu: pivots"],
    );
    assert_names(
        cpu::lu(&problem, &[0.0; 8], &mut [0.0; 8], &mut [0; 4], &mut [0; 1], workspace),
        &["lu: info"],
    );
    assert_names(
        cpu::lu(&problem, &[0.0; 8], &mut [0.0; 8], &mut [0; 4], &mut [0; 2], &mut []),
        &["lu: workspace"],
    );
    assert_names(
        cpu::lu(
            &problem.batch_stride(usize::MAX),
            &[0.0; 8],
            &mut [0.0; 8],
            &mut [0; 4],
            &mut [0; 2],
            workspace,
        ),
        &["lu: a"],
    );
    assert_names(
        cpu::lu_workspace_len::<f32>(&LuProblem::new(2, usize::MAX, 2)),
        &["lu: a", "at most"],
    );
    assert_names(
        cpu::lu_solve(
            &SolveProblem::new(1, 2, 1),
            &[0.0; 4],
            &[0; 2],
            &[0.0; 2],
            &mut [0.0],
            workspace,
        ),
        &["lu_solve: x"],
    );
    assert_names(
        cpu::pivots_to_permutation(&PermutationProblem::new(1, 2, 3), &[0, 0], &mut [0; 2]),
        &["permutation", "3", "2"],
    );
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU"]
fn cuda_buffers_give_what_tensors_give() -> Result<()> {
    use batchlin::cuda::{self, cudarc::driver::CudaContext};
    let device = Device::new_cuda(0)?;
    each(REGIME_SIZES, |n| {
        let (expected, (lu, solve, permutation)) = (Expected::new(n, &device)?, problems(n));
        let stream = CudaContext::new(0)?.new_stream()?;
        let (a, b) = (stream.clone_htod(&expected.a)?, stream.clone_htod(&expected.b)?);
        // The factors start one element into their buffer, where wide stores would be misaligned.
        let mut buffer = stream.alloc_zeros::<f32>(COUNT * n * n + 1)?;
        let (mut packed, mut pivots, mut info) =
            (buffer.slice_mut(1..), stream.alloc_zeros(COUNT * n)?, stream.alloc_zeros(COUNT)?);
        assert_names(
            cuda::lu(&stream, &lu, &b.slice(..1), &mut packed, &mut pivots, &mut info),
            &["lu: a", "got 1"],
        );
        cuda::lu(&stream, &lu, &a, &mut packed, &mut pivots, &mut info)?;
        assert!(
            stream.clone_dtoh(&packed)? == expected.packed
                && stream.clone_dtoh(&pivots)? == expected.pivots
        );

        let (mut x, mut order) =
            (stream.alloc_zeros(COUNT * n * 2)?, stream.alloc_zeros(COUNT * n)?);
        let mut workspace = stream.alloc_zeros(cuda::PIVOT_WORKSPACE_LEN)?;
        cuda::lu_solve(&stream, &solve, &packed, &pivots, &b, &mut x, &mut workspace)?;
        cuda::pivots_to_permutation(&stream, &permutation, &pivots, &mut order, &mut workspace)?;
        assert!(
            stream.clone_dtoh(&x)? == expected.x && stream.clone_dtoh(&order)? == expected.order
        );
        cuda::lu_solve(
            &stream,
            &solve.shared_factors().transposed(),
            &packed,
            &pivots,
            &b,
            &mut x,
            &mut workspace,
        )?;
        assert!(stream.clone_dtoh(&x)? == expected.shared_x);
        cuda::identity_permutation(&stream, &mut order)?;
        assert!(stream.clone_dtoh(&order)?.into_iter().eq(0..(COUNT * n) as u32));

        stream.memcpy_htod(&[u32::MAX], &mut pivots.slice_mut(n + 1..n + 2))?;
        assert_names(
            cuda::lu_solve(&stream, &solve, &packed, &pivots, &b, &mut x, &mut workspace),
            &["lu_solve", "got 4294967295"],
        );
        cuda::lu_solve(
            &stream,
            &solve.trust_pivots(),
            &packed,
            &pivots,
            &b,
            &mut x,
            &mut workspace,
        )?;
        let x = stream.clone_dtoh(&x)?;
        assert!(x[..2 * n] == expected.x[..2 * n] && x[2 * n..4 * n].iter().all(|x| x.is_nan()));
        Ok(cuda::trim_memory(stream.context())?)
    })
}
