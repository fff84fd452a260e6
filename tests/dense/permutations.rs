//! Pivots to permutation, and the identity permutation.

use anyhow::Result;
use batchlin::candle::{LinalgExt, identity_permutation};
use candle_core::{DType, Device, Tensor};
use rand::Rng;

use crate::kit::*;
use crate::reference::permutation;

on_every_device!(swaps_apply_in_order, a_pivot_out_of_range_is_named, the_identity_counts_up);

const INDICES: [DType; 3] = [DType::U32, DType::I32, DType::I64];

fn indices(values: &[i64], shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    Ok(Tensor::from_slice(values, shape, &Device::Cpu)?.to_dtype(dtype)?.to_device(device)?)
}

fn swaps_apply_in_order(device: &Device) -> Result<()> {
    assert_eq!(
        integers(&indices(&[2, 2], &[2], DType::U32, device)?.pivots_to_permutation(5)?)?,
        [2, 0, 1, 3, 4]
    );
    let shapes = [
        (0, 0),
        (0, 4),
        (1, 1),
        (4, 4),
        (3, 16),
        (17, 17),
        (128, 128),
        (40, 375),
        (40, 376),
        (700, 700),
    ];
    each(
        shapes.into_iter().flat_map(|shape| INDICES.map(|dtype| (shape, dtype))),
        |((steps, size), dtype)| {
            let (rng, count) = (&mut generator(size), 301);
            let pivots: Vec<u32> =
                (0..count * steps).map(|_| rng.random_range(0..size as u32)).collect();
            let expected: Vec<_> = (0..count)
                .flat_map(|item| permutation(&pivots[item * steps..][..steps], size))
                .collect();
            let wide: Vec<i64> = pivots.iter().map(|&pivot| pivot.into()).collect();
            let by_steps: Vec<i64> =
                (0..count * steps).map(|e| wide[e % count * steps + e / count]).collect();
            for given in [
                indices(&wide, &[count, steps], dtype, device)?,
                indices(&by_steps, &[steps, count], dtype, device)?.t()?,
            ] {
                let order = given.pivots_to_permutation(size)?;
                assert_eq!((order.dtype(), order.dims()), (dtype, &[count, size][..]));
                assert!(integers(&order)? == expected);
            }
            Ok(())
        },
    )
}

fn a_pivot_out_of_range_is_named(device: &Device) -> Result<()> {
    for size in [3, 500] {
        let cases = [
            (DType::U32, size),
            (DType::U32, u32::MAX.into()),
            (DType::I32, -1),
            (DType::I64, (1 << 32) + 1),
            (DType::I64, i64::MIN),
        ];
        for (dtype, bad) in cases {
            let pivots = indices(&[1, 1, 2, bad, 777, 1], &[3, 2], dtype, device)?;
            let message = pivots.pivots_to_permutation(size as usize).unwrap_err().to_string();
            assert!(
                message.contains(&format!("0..{size}, got {bad} at step 1 of item 1")),
                "{message}"
            );
        }
    }
    Ok(())
}

fn the_identity_counts_up(device: &Device) -> Result<()> {
    for dtype in INDICES {
        for n in [0, 1, 257, 70_000] {
            let order = identity_permutation(n, dtype, device)?;
            assert_eq!((order.dtype(), order.dims()), (dtype, &[n][..]));
            assert!(integers(&order)?.into_iter().eq(0..n as u32));
        }
    }
    Ok(())
}
