//! LU and what is computed from it, on operands that fit together.

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Lu};
use candle_core::{DType, Device, Tensor};
use proptest::prelude::Strategy;
use proptest::sample::select;
use rand::rngs::StdRng;

use crate::draw::*;
use crate::kit::*;
use crate::reference::Matrix;

on_every_device!(
    factors_multiply_out_to_their_matrix,
    solutions_are_right_or_nan,
    each_item_of_a_view_has_the_bits_of_its_plain_copy,
    items_that_no_gradient_reaches_get_zero,
    derivatives_do_not_depend_on_the_batch_dims,
    second_derivatives_do_not_depend_on_the_batch_dims,
);

const THRESHOLD: f64 = 30.0;

/// Few sizes, since on a GPU each compiles kernels of its own.
fn size() -> impl Strategy<Value = usize> {
    select(vec![0, 1, 2, 3, 6, 8, 17, 43])
}

fn seed() -> impl Strategy<Value = usize> {
    0..1usize << 20
}

/// Well-conditioned matrices, of which some have then been given special values.
struct Operand {
    tensor: Tensor,
    /// As they are stored, each with whether it is unharmed.
    items: Vec<(Matrix, bool)>,
}

impl Operand {
    fn new(
        rng: &mut StdRng,
        batch: &[usize],
        (rows, cols): (usize, usize),
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let mut items = Vec::new();
        for _ in 0..batch.iter().product() {
            let mut matrix = steady(rng, rows, cols);
            let unharmed = !sprinkle(rng, &mut matrix.data, dtype);
            matrix.data = values(&tensor(matrix.data, rows * cols, dtype, &Device::Cpu)?)?;
            items.push((matrix, unharmed));
        }
        let all: Vec<_> = items.iter().flat_map(|(matrix, _)| matrix.data.clone()).collect();
        Ok(Self {
            tensor: view(rng, &all, &[batch, &[rows, cols]].concat(), dtype, device)?,
            items,
        })
    }

    fn ensure_unchanged(&self) -> Result<()> {
        let before = self.items.iter().flat_map(|(matrix, _)| &matrix.data);
        let same = |(a, b): (&f64, f64)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        ensure!(before.zip(values(&self.tensor)?).all(same), "an input has changed");
        Ok(())
    }
}

fn is_finite(matrix: &Matrix) -> bool {
    matrix.data.iter().all(|x| x.is_finite())
}

fn factors_multiply_out_to_their_matrix(device: &Device) -> Result<()> {
    let shape = select(vec![
        (0, 3),
        (3, 0),
        (1, 1),
        (3, 3),
        (6, 6),
        (2, 8),
        (8, 2),
        (17, 17),
        (43, 6),
        (6, 43),
        (43, 43),
    ]);
    check(150, (batch(), shape, float(), seed()), |(batch, (rows, cols), dtype, seed)| {
        let a = Operand::new(&mut generator(seed), &batch, (rows, cols), dtype, device)?;
        let (lu, steps) = (a.tensor.lu()?, rows.min(cols));
        ensure!(lu.packed().dims() == a.tensor.dims() && lu.info().dims() == batch);
        ensure!(lu.pivots().dims() == [&batch[..], &[steps]].concat());
        a.ensure_unchanged()?;
        let info = integers(lu.info())?;
        if steps == 0 {
            ensure!(info.iter().all(|&info| info == 0));
            return Ok(());
        }
        let (packed, pivots, stored) =
            (matrices(lu.packed())?, integers(lu.pivots())?, lu.packed().dtype());
        for (item, (matrix, _)) in a.items.iter().enumerate() {
            let (packed, pivots) = (&packed[item], &pivots[item * steps..][..steps]);
            ensure!(pivots.iter().enumerate().all(|(k, &row)| (k..rows).contains(&(row as usize))));
            let zero = (0..steps).position(|k| packed[(k, k)] == 0.0);
            ensure!(info[item] as usize == zero.map_or(0, |k| k + 1), "item {item}: info");
            ensure!(is_finite(packed) == is_finite(matrix), "item {item}: {packed:?}");
            let error = packed.multiplied_out(pivots).distance(matrix);
            let bound = cols as f64
                * (matrix.norm() * unit_roundoff(stored) + rows as f64 * smallest(stored));
            ensure!(!is_finite(matrix) || error < THRESHOLD * bound, "item {item}: error {error}");
        }
        Ok(())
    })
}

fn solutions_are_right_or_nan(device: &Device) -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Route {
        Matrix,
        Factors,
        Transposed,
    }
    let route = select(vec![Route::Matrix, Route::Factors, Route::Transposed]);
    let cases = (batch(), size(), select(vec![0, 1, 1, 3, 20]), float(), route, seed());
    check(200, cases, |(batch, n, sides, dtype, route, seed)| {
        let rng = &mut generator(seed);
        let (own, theirs) = (shared(rng, &batch), shared(rng, &batch));
        let batch: Vec<_> =
            own.iter().zip(&theirs).map(|(&a, &b)| if a == 1 { b } else { a }).collect();
        let (a, b) = (
            Operand::new(rng, &own, (n, n), dtype, device)?,
            Operand::new(rng, &theirs, (n, sides), dtype, device)?,
        );
        let lu = a.tensor.lu()?;
        let x = match route {
            Route::Matrix => a.tensor.solve(&b.tensor)?,
            Route::Factors => lu.solve(&b.tensor)?,
            Route::Transposed => lu.solve_transposed(&b.tensor)?,
        };
        ensure!(x.dtype() == dtype && x.dims() == [&batch[..], &[n, sides]].concat(), "{x:?}");
        a.ensure_unchanged().and(b.ensure_unchanged())?;
        if x.elem_count() == 0 {
            return Ok(());
        }
        let info = integers(lu.info())?;
        for (item, x) in matrices(&x)?.iter().enumerate() {
            let index = unravel(item, &batch);
            let (place, (b, _)) =
                (broadcast_place(&index, &own), &b.items[broadcast_place(&index, &theirs)]);
            let (matrix, unharmed) = &a.items[place];
            if info[place] != 0 || !is_finite(matrix) {
                ensure!(x.data.iter().all(|x| x.is_nan()), "item {item}: a number in {x:?}");
            } else if !is_finite(b) {
                ensure!(!is_finite(x), "item {item}: a finite solution for {b:?}");
            } else if *unharmed || is_finite(x) {
                // Only a tiny pivot may make a solution overflow.
                let matrix =
                    if route == Route::Transposed { matrix.transposed() } else { matrix.clone() };
                let (error, underflow) =
                    (matrix.times(x).distance(b), (n * n) as f64 * smallest(dtype));
                let bound = matrix.norm() * (x.norm() * unit_roundoff(dtype))
                    + underflow * (1.0 + matrix.norm() + x.norm());
                ensure!(error < THRESHOLD * bound, "item {item}: error {error}, bound {bound}");
            }
        }
        Ok(())
    })
}

fn each_item_of_a_view_has_the_bits_of_its_plain_copy(device: &Device) -> Result<()> {
    let results = |a: &Tensor, b: &Tensor| -> Result<Vec<Vec<u64>>> {
        let (lu, (sign, log)) = (a.lu()?, a.slogdet()?);
        let all = [
            lu.packed().clone(),
            lu.permutation()?,
            a.solve(b)?,
            a.inv()?,
            a.det()?,
            sign,
            log,
            lu.rcond()?,
        ];
        let mut all = all.iter().map(bits).collect::<Result<Vec<_>>>()?;
        all.push(bits(&lu.solve(b)?)?);
        // Candle adds up gradients, and on some CPUs flushes subnormal BF16 sums, depending on their place.
        if a.elem_count() > 0 && a.dtype() != DType::BF16 {
            let (a, b) = (variable(&a.force_contiguous()?)?, variable(&b.force_contiguous()?)?);
            let x = a.solve(&b)?;
            all.extend([bits(&gradient(&x, &a)?)?, bits(&gradient(&x, &b)?)?]);
        }
        Ok(all)
    };
    check(120, (batch(), size(), float(), seed()), |(batch, n, dtype, seed)| {
        let rng = &mut generator(seed);
        let (a, b) = (
            Operand::new(rng, &batch, (n, n), dtype, device)?,
            Operand::new(rng, &batch, (n, 1), dtype, device)?,
        );
        let together = results(&a.tensor, &b.tensor)?;
        for (item, ((a, _), (b, _))) in a.items.iter().zip(&b.items).enumerate() {
            let plain = |x: &Matrix| tensor(x.data.clone(), (x.rows, x.cols), dtype, device);
            for (kind, (alone, all)) in
                results(&plain(a)?, &plain(b)?)?.iter().zip(&together).enumerate()
            {
                ensure!(
                    alone[..] == all[item * alone.len()..][..alone.len()],
                    "item {item}, result {kind}"
                );
            }
        }
        Ok(())
    })
}

fn items_that_no_gradient_reaches_get_zero(device: &Device) -> Result<()> {
    let sizes = select(vec![1, 3, 8, 43]);
    let functions: Vec<fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>> = vec![
        |a, b| a.solve(b),
        |a, _| a.inv(),
        |a, _| a.det(),
        |a, _| Ok(a.slogdet()?.1),
        |a, _| Ok(a.lu()?.packed().clone()),
    ];
    check(
        80,
        (1..20usize, sizes, select(FLOATS.to_vec()), select(functions), seed()),
        |(count, n, dtype, function, seed)| {
            let rng = &mut generator(seed);
            let (a, b) = (
                Operand::new(rng, &[count], (n, n), dtype, device)?,
                uniform(rng, &[n, 2], dtype, device)?,
            );
            let of = |a: &Tensor| function(a, &b);
            let Some(chosen) = a.items.iter().position(|&(_, unharmed)| unharmed) else {
                return Ok(());
            };
            let all = variable(&a.tensor.force_contiguous()?)?;
            let one = variable(&a.tensor.get(chosen)?.force_contiguous()?)?;
            let grads = gradient(&of(&all)?.get(chosen)?, &all)?;
            let expected = values(&gradient(&of(&one)?, &one)?)?;
            ensure!(expected.iter().all(|x| x.is_finite()));
            assert_close(&grads.get(chosen)?, &expected, 1000.0 * unit_roundoff(dtype));
            for item in (0..count).filter(|&item| item != chosen) {
                ensure!(values(&grads.get(item)?)?.iter().all(|&x| x == 0.0), "item {item}");
            }
            Ok(())
        },
    )
}

fn derivatives_do_not_depend_on_the_batch_dims(device: &Device) -> Result<()> {
    as_with_one_batch_dim(device, |result, a| gradient(&result.sqr()?, a))
}

fn second_derivatives_do_not_depend_on_the_batch_dims(device: &Device) -> Result<()> {
    crate::support::with_second_derivatives(|| {
        as_with_one_batch_dim(device, |result, a| gradient(&gradient(&result.sqr()?, a)?.sqr()?, a))
    })
}

fn as_with_one_batch_dim(
    device: &Device,
    derivative: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<()> {
    fn factors(packed: &Tensor) -> candle_core::Result<Lu> {
        let unit = Tensor::eye(3, packed.dtype(), packed.device())?;
        packed.detach().lu()?.with_packed(&(packed * 0.3)?.broadcast_add(&unit)?)
    }
    let functions: Vec<fn(&Tensor) -> candle_core::Result<Tensor>> = vec![
        |a| Ok(a.narrow(a.rank() - 1, 0, 2)?.lu()?.packed().clone()),
        |a| Ok(a.narrow(a.rank() - 2, 0, 2)?.lu()?.packed().clone()),
        |a| Ok(a.lu()?.packed().clone()),
        |a| a.solve(&a.t()?),
        |a| a.inv(),
        |a| a.det(),
        |a| factors(a)?.solve(a),
        |a| factors(a)?.inv(),
        |a| factors(a)?.det(),
    ];
    let filled = batch().prop_filter("empty", |batch| !batch.contains(&0));
    check(90, (filled, select(functions), seed()), |(batch, function, seed)| {
        let dims = [&batch[..], &[3, 3]].concat();
        let a = steady_batch(&mut generator(seed), &dims, DType::F64, device)?;
        let (flat, a) = (variable(&a.reshape(((), 3, 3))?)?, variable(&a)?);
        let expected = values(&derivative(&function(&flat)?, &flat)?)?;
        assert_close(&derivative(&function(&a)?, &a)?, &expected, 1e-12);
        Ok(())
    })
}
