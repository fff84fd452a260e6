//! Wrong shapes and dtypes panic with our words, and wrong values are errors.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use batchlin::Error;
use batchlin::burn::{LinalgExt, Lu, PivotsExt, Tridiagonal, identity_permutation};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};

use crate::arrays::values;

on_every_device!(
    wrong_shapes_panic,
    wrong_pivots_are_errors,
    a_dtype_is_solved_or_refused,
    results_that_do_not_fit_are_refused,
);

#[track_caller]
fn assert_panics<T>(words: &str, call: impl FnOnce() -> T) {
    let Err(panic) = catch_unwind(AssertUnwindSafe(call)) else { panic!("no panic for {words:?}") };
    let message = panic.downcast_ref::<String>().expect("a message");
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

fn wrong_shapes_panic(device: &Device) -> Result<()> {
    let ones = |dims: [usize; 3]| Tensor::<3>::ones(dims, device);
    let pivots = |dims: [usize; 3]| Tensor::<3, Int>::zeros(dims, device);
    assert_panics("lu: a: expected rank 2 or more", || Tensor::<1>::ones([3], device).lu());
    assert_panics("inv: a: expected square matrices", || ones([1, 2, 3]).inv());
    assert_panics("eigh: a: expected square matrices", || ones([1, 2, 3]).eigh());
    assert_panics("pinv: rtol: expected a finite", || ones([1, 2, 3]).pinv_with(-1.0));
    assert_panics("det: a: expected square matrices", || ones([1, 2, 3]).lu().det());
    assert_panics("solve: b: expected (.., 3, r)", || ones([1, 3, 3]).solve(ones([1, 2, 1])));
    assert_panics("batch dims that broadcast", || ones([2, 3, 3]).solve(ones([3, 3, 1])));
    assert_panics("from_parts: pivots: expected (.., 3, 1)", || {
        Lu::from_parts(ones([1, 3, 3]), pivots([1, 1, 3]))
    });
    assert_panics("with_packed: packed: expected shape [1, 3, 3]", || {
        ones([1, 3, 3]).lu().with_packed(ones([2, 3, 3]))
    });
    assert_panics("expected columns, (.., k, 1)", || pivots([1, 1, 3]).pivots_to_permutation(3));
    assert_panics("identity_permutation: size", || identity_permutation(usize::MAX, device));

    let matrix = Tridiagonal::new(ones([1, 1, 3]), ones([1, 1, 5]), ones([1, 1, 4]));
    assert_panics("Tridiagonal::solve: lower: expected a length of 5, 4 or 1", || {
        matrix.solve(ones([1, 1, 5]))
    });
    assert_panics("along: expected operands with a dim -4", || matrix.clone().along(-4).slogdet());
    assert_panics("not periodic, got periodic ones", || matrix.clone().periodic().slogdet());
    assert_panics("a last dim of 2", || matrix.clone().complex().matvec(ones([1, 1, 5])));
    assert_panics("b: expected (.., 5) and not a column", || {
        Tridiagonal::new(ones([1, 1, 4]), ones([1, 1, 5]), ones([1, 1, 4])).solve(ones([1, 5, 1]))
    });
    if *device != Device::flex() {
        let elsewhere = Tensor::ones([1, 3, 1], &Device::flex());
        assert_panics("solve: b: expected device", || ones([1, 3, 3]).solve(elsewhere));
    }
    Ok(())
}

fn a_dtype_is_solved_or_refused(device: &Device) -> Result<()> {
    for dtype in [DType::F16, DType::BF16, DType::F64] {
        let of =
            |rows: TensorData| Tensor::<2>::from_data(rows.convert_dtype(dtype), (device, dtype));
        let (a, b) = (of([[1f32, 2.], [4., 2.]].into()), of([[5f32], [8.]].into()));
        let bands = || Tridiagonal::new(b.clone(), b.clone(), b.clone()).along(0);
        if device.supports_dtype(dtype) {
            assert_eq!(values(&a.solve(b)), [1., 2.]);
        } else {
            assert_panics("solve: dtype: expected one that", || a.clone().solve(b.clone()));
            assert_panics("lu: dtype: expected one that", || a.clone().lu());
            assert_panics("dtype: expected one that", || bands().matvec(b.clone()));
            assert_panics(&format!("{dtype:?}"), || Tensor::eye(2, device).lu().solve(b.clone()));
        }
    }
    Ok(())
}

fn results_that_do_not_fit_are_refused(device: &Device) -> Result<()> {
    let words = if *device == Device::flex() { "cannot allocate" } else { "expected at most" };
    assert_panics(words, || Tensor::<2>::ones([1 << 20, 1], device).lu().unpack());
    let one = Tensor::<3>::ones([1, 1, 1], device);
    let (across, down) = (one.clone().expand([1, 1 << 20, 1]), one.clone().expand([1 << 20, 1, 1]));
    assert_panics(words, || {
        Tridiagonal::new(one.clone(), across, one.clone()).along(0).matvec(down)
    });
    assert_eq!(values(&(one * 4).inv()), [0.25]);
    Ok(())
}

#[test]
fn mixed_dtypes_panic() {
    let ones = |dtype: DType| Tensor::<2>::ones([2, 2], (&Device::flex(), dtype));
    let (single, double) = (ones(DType::F32), ones(DType::F64));
    assert_panics("expected dtype F32, as a has, got F16", || {
        single.clone().solve(ones(DType::F16))
    });
    assert_panics("F32, F16 or BF16, got F64", || single.clone().lu().solve(double.clone()));
    assert_panics("upper: expected the dtype of diag", || {
        Tridiagonal::new(single.clone(), single.clone(), double).slogdet()
    });
    let bytes = Tensor::<2, Int>::zeros([1, 1], (&Device::flex(), DType::U8));
    assert_panics("dtype U32, I32 or I64, got U8", || bytes.pivots_to_permutation(1));
}

fn wrong_pivots_are_errors(device: &Device) -> Result<()> {
    let cases = [(DType::I32, 7), (DType::I32, -1), (DType::U32, 3), (DType::I64, 1 << 32)];
    for (dtype, bad) in cases.into_iter().filter(|&(dtype, _)| device.supports_dtype(dtype)) {
        let data = TensorData::new(vec![1i64, 1, 2, bad], [2, 2, 1]).convert_dtype(dtype);
        let pivots = Tensor::<3, Int>::from_data(data, (device, dtype));
        for error in [
            pivots.clone().pivots_to_permutation(3).unwrap_err(),
            Lu::from_parts(Tensor::ones([1, 3, 2], device), pivots).unwrap_err(),
        ] {
            assert!(matches!(error, Error::Pivot { item: 1, step: 1, value, .. } if value == bad));
        }
    }
    let zeros = Tensor::<2, Int>::zeros([2, 1], device);
    let error = zeros.clone().pivots_to_permutation(1).unwrap_err().to_string();
    assert!(error.contains("size: expected at least the number of pivots, 2, got 1"), "{error}");
    let error = Lu::from_lapack(Tensor::ones([2, 2], device), zeros).unwrap_err().to_string();
    assert!(error.contains("expected values in 1..3, got 0"), "{error}");
    Ok(())
}
