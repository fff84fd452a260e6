//! The way between numbers, Candle's tensors and Burn's, and comparisons.

use anyhow::Result;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use candle_core::DType as Precision;

use crate::kit;
use crate::reference::Matrix;

pub fn dtype(precision: Precision) -> DType {
    match precision {
        Precision::F16 => DType::F16,
        Precision::BF16 => DType::BF16,
        Precision::F32 => DType::F32,
        _ => DType::F64,
    }
}

/// F32, and F64 if the device has it.
pub fn precisions(device: &Device) -> Vec<Precision> {
    kit::FLOATS.into_iter().filter(|&precision| device.supports_dtype(dtype(precision))).collect()
}

pub fn floats<const D: usize>(
    values: &[f64],
    dims: [usize; D],
    precision: Precision,
    device: &Device,
) -> Tensor<D> {
    let data = TensorData::new(values.to_vec(), dims).convert_dtype(dtype(precision));
    Tensor::from_data(data, (device, dtype(precision)))
}

/// One F32 matrix.
pub fn matrix<const M: usize, const N: usize>(rows: [[f64; N]; M], device: &Device) -> Tensor<2> {
    floats(rows.as_flattened(), [M, N], Precision::F32, device)
}

pub fn stack(items: &[Matrix], precision: Precision, device: &Device) -> Tensor<3> {
    let values: Vec<_> = items.iter().flat_map(|item| item.data.iter().copied()).collect();
    floats(&values, [items.len(), items[0].rows, items[0].cols], precision, device)
}

/// A copy of Candle's tensor, with leading dims of 1 up to rank `D`.
pub fn from_candle<const D: usize>(x: &candle_core::Tensor, device: &Device) -> Result<Tensor<D>> {
    let mut dims = [1; D];
    dims[D - x.rank()..].copy_from_slice(x.dims());
    Ok(floats(&kit::values(x)?, dims, x.dtype(), device))
}

/// All entries, in row-major order.
pub fn values<const D: usize>(x: &Tensor<D>) -> Vec<f64> {
    if x.shape().num_elements() == 0 { Vec::new() } else { x.to_data().iter().collect() }
}

pub fn integers<const D: usize>(x: &Tensor<D, Int>) -> Vec<u32> {
    if x.shape().num_elements() == 0 { Vec::new() } else { x.to_data().iter().collect() }
}

pub fn matrices(x: &Tensor<3>) -> Vec<Matrix> {
    let [_, rows, cols] = x.dims();
    values(x).chunks(rows * cols).map(|data| Matrix { rows, cols, data: data.to_vec() }).collect()
}

/// The entries' bits, with every NaN the same.
pub fn bits<const D: usize>(x: &Tensor<D>) -> Vec<u64> {
    values(x).into_iter().map(|value| if value.is_nan() { 0 } else { !value.to_bits() }).collect()
}

/// The gradients of the output's sum.
pub fn gradients<const D: usize, const N: usize>(
    output: Tensor<D>,
    inputs: [&Tensor<D>; N],
) -> [Tensor<D>; N] {
    let all = output.backward();
    inputs.map(|input| {
        let gradient = input.grad(&all).expect("a gradient");
        assert_eq!((gradient.dims(), gradient.dtype()), (input.dims(), input.dtype()));
        gradient
    })
}

/// Every entry is within `tolerance` times the largest finite expected one, or is NaN as expected.
#[track_caller]
pub fn assert_close<const D: usize>(
    got: &Tensor<D>,
    expected: &[f64],
    tolerance: f64,
    what: impl std::fmt::Debug,
) {
    let (got, finite) = (values(got), expected.iter().filter(|x| x.is_finite()));
    let bound = tolerance * finite.fold(0f64, |largest, x| largest.max(x.abs()));
    assert_eq!(got.len(), expected.len(), "{what:?}");
    for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            got == expected || (got - expected).abs() <= bound || got.is_nan() && expected.is_nan(),
            "{what:?}: entry {at} is {got}, not {expected} ± {bound}"
        );
    }
}
