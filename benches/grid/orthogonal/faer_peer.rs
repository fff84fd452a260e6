//! A rayon loop over faer, with scratch and outputs for each thread that are used again.

use anyhow::Result;
use candle_core::{DType, Tensor, WithDType};
use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::{evd, householder, svd};
use faer::traits::RealField;
use faer::{Conj, Mat, MatRef, Par};
use rayon::prelude::*;

type Run = Box<dyn Fn() -> Result<()>>;

pub fn prepare(op: &'static str, a: &Tensor) -> Result<Option<Run>> {
    let typed = if a.dtype() == DType::F64 { typed::<f64> } else { typed::<f32> };
    matches!(op, "qr" | "eigh" | "svd").then(|| typed(op, a)).transpose()
}

fn typed<T: WithDType + RealField>(op: &'static str, a: &Tensor) -> Result<Run> {
    let (n, a, par) = (a.dim(1)?, a.flatten_all()?.to_vec1::<T>()?, Par::Seq);
    let scratch = move || {
        let (thin, block) = (svd::ComputeSvdVectors::Thin, qr::recommended_block_size::<T>(n, n));
        let needs = svd::svd_scratch::<T>(n, n, thin, thin, par, Default::default()).or(
            evd::self_adjoint_evd_scratch::<T>(
                n,
                evd::ComputeEigenvectors::Yes,
                par,
                Default::default(),
            ),
        );
        (
            MemBuffer::new(needs),
            Diag::<T>::zeros(n),
            [n, n, block].map(|rows| Mat::<T>::zeros(rows, n)),
        )
    };
    Ok(Box::new(move || {
        a.par_chunks(n * n).for_each_init(scratch, |(memory, values, [u, v, blocks]), a| {
            let (a, stack) = (MatRef::from_column_major_slice(a, n, n), MemStack::new(memory));
            match op {
                "eigh" => evd::self_adjoint_evd(
                    a,
                    values.as_mut(),
                    Some(u.as_mut()),
                    par,
                    stack,
                    Default::default(),
                )
                .unwrap(),
                "svd" => svd::svd(
                    a,
                    values.as_mut(),
                    Some(u.as_mut()),
                    Some(v.as_mut()),
                    par,
                    stack,
                    Default::default(),
                )
                .unwrap(),
                _ => {
                    v.copy_from(a);
                    qr::qr_in_place(v.as_mut(), blocks.as_mut(), par, stack, Default::default());
                    u.as_mut().fill(T::from_f64(0.0));
                    u.diagonal_mut().fill(T::from_f64(1.0));
                    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
                        v.as_ref(),
                        blocks.as_ref(),
                        Conj::No,
                        u.as_mut(),
                        par,
                        stack,
                    );
                }
            }
        });
        Ok(())
    }))
}
