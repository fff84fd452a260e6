//! Small inputs with known results, alone and as a corner of larger matrices.

use anyhow::Result;
use batchlin::Pivoting;
use batchlin::candle::{LinalgExt, Lu};
use candle_core::{DType, Device, Tensor};

use crate::kit::*;
use crate::reference::Matrix;

on_every_device!(
    a_tall_matrix_has_its_factors_pivots_and_gradient,
    the_permutation_is_not_its_inverse,
    factoring_goes_on_past_a_zero_pivot,
    a_zero_pivot_without_pivoting_is_a_breakdown,
    empty_and_single_entry_shapes_work,
    a_small_solve_has_its_gradients,
    a_right_side_is_never_guessed_from_its_shape,
    determinants_survive_extreme_factors,
    singular_determinants_have_their_true_gradient,
    non_finite_input_gives_non_finite_output,
    pivots_go_out_to_lapack_and_back,
    the_last_of_many_matrices_is_right,
);

/// `corner` at the top left of an identity matrix of size `n`.
fn embedded<const N: usize>(
    corner: [[f64; N]; N],
    n: usize,
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    let n = n.max(N);
    tensor(
        Matrix::identity(n).map(|i, j, x| if i < N && j < N { corner[i][j] } else { x }).data,
        (n, n),
        dtype,
        device,
    )
}

fn corner(x: &Tensor, n: usize) -> Result<Tensor> {
    Ok(x.narrow(0, 0, n)?.narrow(1, 0, n)?)
}

fn a_tall_matrix_has_its_factors_pivots_and_gradient(device: &Device) -> Result<()> {
    for dtype in FLOATS {
        let a = variable(&tensor(vec![1., 2., 3., 4., 5., 6.], (3, 2), dtype, device)?)?;
        let (lu, tolerance) = (a.lu()?, 30.0 * unit_roundoff(dtype));
        assert_close(lu.packed(), &[5., 6., 0.2, 0.8, 0.6, 0.5], tolerance);
        assert_eq!(
            (lu.pivots().to_vec1::<u32>()?, lu.lapack_pivots()?.to_vec1::<i32>()?),
            (vec![2, 2], vec![3, 3])
        );
        assert_close(
            &gradient(lu.packed(), &a)?,
            &[-0.25, 0.375, -1.3, 1.25, 1.83, 0.175],
            tolerance,
        );
    }
    Ok(())
}

fn the_permutation_is_not_its_inverse(device: &Device) -> Result<()> {
    each_float(REGIME_SIZES, |n, dtype| {
        let lu = embedded([[1., 5., 0.], [2., 2., 8.], [4., 0., 4.]], n, dtype, device)?.lu()?;
        assert_eq!(
            (&integers(lu.pivots())?[..3], &integers(&lu.permutation()?)?[..3]),
            (&[2, 2, 2][..], &[2, 0, 1][..])
        );
        assert_close(&lu.det()?, &[128.0], 8.0 * unit_roundoff(dtype));
        Ok(lu.check()?)
    })
}

fn factoring_goes_on_past_a_zero_pivot(device: &Device) -> Result<()> {
    each_float(REGIME_SIZES, |n, dtype| {
        let a = embedded([[2., 2., 1.], [4., 4., 3.], [1., 1., 5.]], n, dtype, device)?;
        let lu = a.lu()?;
        assert_close(&corner(lu.packed(), 3)?, &[4., 4., 3., 0.5, 0., -0.5, 0.25, 0., 4.25], 0.0);
        assert_eq!((&integers(lu.pivots())?[..3], integers(lu.info())?), (&[1, 1, 2][..], vec![2]));
        assert!(values(lu.packed())?.iter().all(|x| x.is_finite()));
        assert_eq!(values(&lu.det()?)?, [0.0]);

        let regular = embedded([[1.]], n, dtype, device)?;
        let batch = Tensor::stack(&[&regular, &regular, &a, &a], 0)?.reshape((2, 2, n, n))?;
        let message = batch.lu()?.check().unwrap_err().to_string();
        assert!(message.contains("[1, 0]") && message.contains("pivot 2"), "{message}");
        Ok(())
    })
}

fn a_zero_pivot_without_pivoting_is_a_breakdown(device: &Device) -> Result<()> {
    each(REGIME_SIZES, |n| {
        let lu = embedded([[0., 1.], [1., 0.]], n, DType::F64, device)?.lu_with(Pivoting::None)?;
        assert_eq!(
            (integers(lu.pivots())?, integers(lu.info())?),
            ((0..n as u32).collect(), vec![1])
        );
        assert!(values(&lu.det()?)?[0].is_nan() && values(&lu.slogdet()?.1)?[0].is_nan());
        Ok(())
    })
}

fn empty_and_single_entry_shapes_work(device: &Device) -> Result<()> {
    for (batch, rows, cols) in [(0, 3, 3), (2, 0, 0), (2, 0, 3), (2, 3, 0), (5, 1, 1)] {
        let a = variable(&tensor(
            vec![2.0; batch * rows * cols],
            (batch, rows, cols),
            DType::F32,
            device,
        )?)?;
        let (lu, steps) = (a.lu()?, rows.min(cols));
        let (p, l, u) = lu.unpack()?;
        assert_eq!((lu.packed().dims(), lu.pivots().dims()), (a.dims(), &[batch, steps][..]));
        assert_eq!(
            (integers(lu.info())?, lu.lapack_pivots()?.dims()),
            (vec![0; batch], lu.pivots().dims())
        );
        assert_eq!(
            integers(&lu.permutation()?)?,
            (0..rows as u32).collect::<Vec<_>>().repeat(batch)
        );
        assert_eq!(
            [p.dims(), l.dims(), u.dims()],
            [[batch, rows, rows], [batch, rows, steps], [batch, steps, cols]]
        );
        assert_eq!(values(&gradient(lu.packed(), &a)?)?, vec![1.0; a.elem_count()]);
        Lu::from_parts(lu.packed(), lu.pivots())?.check()?;
        if rows != cols {
            continue;
        }
        assert_eq!(values(&a.det()?)?, vec![if rows == 0 { 1.0 } else { 2.0 }; batch]);
        assert_eq!(
            (values(&a.slogdet()?.0)?, values(&lu.rcond()?)?),
            (vec![1.0; batch], vec![1.0; batch])
        );
        assert_eq!(values(&gradient(&a.det()?, &a)?)?, vec![1.0; a.elem_count()]);
        assert_eq!(values(&gradient(&a.inv()?, &a)?)?, vec![-0.25; a.elem_count()]);
        for sides in [0, 2] {
            let b = variable(&tensor(
                vec![1.0; batch * rows * sides],
                (batch, rows, sides),
                DType::F32,
                device,
            )?)?;
            let x = a.solve(&b)?;
            assert_eq!(
                (x.dims(), values(&gradient(&x, &b)?)?),
                (b.dims(), vec![0.5; b.elem_count()])
            );
            assert_eq!(values(&gradient(&x, &a)?)?, vec![-0.25 * sides as f64; a.elem_count()]);
        }
    }
    Ok(())
}

fn a_small_solve_has_its_gradients(device: &Device) -> Result<()> {
    for dtype in FLOATS {
        let a = variable(&embedded([[1., 2.], [4., 2.]], 2, dtype, device)?)?;
        let (b, tolerance) =
            (variable(&tensor(vec![5., 8.], 2, dtype, device)?)?, 8.0 * unit_roundoff(dtype));
        assert_close(&a.det()?, &[-6.0], 0.0);
        for x in [a.solve_vec(&b)?, a.lu()?.solve_vec(&b)?] {
            assert_close(&x, &[1., 2.], 0.0);
            assert_close(&gradient(&x, &b)?, &[1. / 3., 1. / 6.], tolerance);
            assert_close(&gradient(&x, &a)?, &[-1. / 3., -2. / 3., -1. / 6., -1. / 3.], tolerance);
        }
        let repeated = a.solve_vec(&b.broadcast_as((3, 2))?)?;
        assert_close(&gradient(&repeated, &a)?, &[-1., -2., -0.5, -1.], tolerance);
    }
    Ok(())
}

fn a_right_side_is_never_guessed_from_its_shape(device: &Device) -> Result<()> {
    let scaled = [1., 2., 4.].map(|scale| Matrix::identity(3).map(|_, _, x| x * scale));
    let (a, b) =
        (stack(&scaled, DType::F32, device)?, tensor(vec![4.0; 9], (3, 3), DType::F32, device)?);
    let (as_matrix, as_vectors) = (a.solve(&b)?, a.solve_vec(&b)?);
    assert_eq!(
        (as_matrix.dims(), values(&as_matrix)?),
        (&[3, 3, 3][..], [[4.; 9], [2.; 9], [1.; 9]].concat())
    );
    assert_eq!(
        (as_vectors.dims(), values(&as_vectors)?),
        (&[3, 3][..], [[4.; 3], [2.; 3], [1.; 3]].concat())
    );
    Ok(())
}

fn determinants_survive_extreme_factors(device: &Device) -> Result<()> {
    let diagonal = |d: [f64; 4]| {
        std::array::from_fn::<_, 4, _>(|i| std::array::from_fn(|j| if i == j { d[i] } else { 0.0 }))
    };
    each_float(REGIME_SIZES, |n, dtype| {
        let big = 2f64.powi(if dtype == DType::F64 { 1000 } else { 100 });
        let det = |d| -> Result<_> { Ok(embedded(diagonal(d), n, dtype, device)?.det()?) };
        assert_close(&det([1e4, 1., 1., 1e-4])?, &[1.0], 2.0 * unit_roundoff(dtype));
        assert_close(&det([big, big, 1. / big, 1. / big])?, &[1.0], 0.0);
        assert_close(&det([1. / big, 1. / big, big, -big])?, &[-1.0], 0.0);
        assert_eq!(values(&det([big, big, 1., 1.])?)?, [f64::INFINITY]);
        // The determinant underflows, but these two cofactors do not.
        let a = variable(&embedded(diagonal([1. / big, 1. / big, 1., 1.]), n, dtype, device)?)?;
        assert_close(&corner(&gradient(&a.det()?, &a)?, 2)?, &[1. / big, 0., 0., 1. / big], 0.0);
        Ok(())
    })
}

fn singular_determinants_have_their_true_gradient(device: &Device) -> Result<()> {
    each_float([2, 4, 13, 30, 67, 261], |n, dtype| {
        let a = variable(&embedded([[2., 6.], [1., 3.]], n, dtype, device)?)?;
        assert_eq!(values(&a.det()?)?, [0.0]);
        assert_close(
            &corner(&gradient(&a.det()?, &a)?, 2)?,
            &[3., -1., -6., 2.],
            4.0 * unit_roundoff(dtype),
        );
        // Rank 3 with one, two and four zero pivots, and rank 2.
        for given in [
            [[0., 1., 2., 3.], [0., 4., 1., 1.], [0., 2., 7., 1.], [0., 1., 1., 5.]],
            [[2., 1., 2., 3.], [0., 0., 5., 1.], [0., 0., 7., 2.], [0., 0., 0., 0.]],
            [[0., 1., 2., 3.], [0., 0., 4., 5.], [0., 0., 0., 6.], [0., 0., 0., 0.]],
            [[0., 0., 2., 3.], [0., 0., 4., 5.], [0., 0., 1., 6.], [0., 0., 2., 1.]],
        ] {
            let (a, small) = (
                variable(&embedded(given, n, dtype, device)?)?,
                Matrix::from_fn(4, 4, |i, j| given[i][j]),
            );
            let expected = small.map(|i, j, _| small.cofactor(i, j).round());
            assert_close(
                &corner(&gradient(&a.det()?, &a)?, 4)?,
                &expected.data,
                30.0 * unit_roundoff(dtype),
            );
        }
        Ok(())
    })
}

fn non_finite_input_gives_non_finite_output(device: &Device) -> Result<()> {
    each_float(REGIME_SIZES, |n, dtype| {
        let places = [(0, 0), (0, n - 1), (n - 1, 0), (n - 1, n - 1), (1, 2)];
        let spoiled =
            |(place, bad)| Matrix::identity(n).map(|i, j, x| if (i, j) == place { bad } else { x });
        let items: Vec<_> = places
            .into_iter()
            .flat_map(|place| [(place, f64::NAN), (place, f64::INFINITY)])
            .map(spoiled)
            .collect();
        let (a, b) =
            (stack(&items, dtype, device)?, Tensor::ones((items.len(), n, 1), dtype, device)?);
        for result in [a.solve(&b)?, a.inv()?, a.det()?, a.slogdet()?.1, a.lu()?.rcond()?] {
            assert!(values(&result)?.iter().all(|x| !x.is_finite()), "{result}");
        }
        assert!(values(&a.det()?)?.iter().step_by(2).all(|x| x.is_nan()));
        Ok(())
    })
}

fn pivots_go_out_to_lapack_and_back(device: &Device) -> Result<()> {
    each(REGIME_SIZES, |n| {
        let rng = &mut generator(n);
        let (lu, b) = (
            uniform(rng, &[2, 3, n, n], DType::F32, device)?.lu()?,
            uniform(rng, &[2, 3, n, 1], DType::F32, device)?,
        );
        let wide = lu.pivots().to_dtype(DType::I64)?;
        for again in [
            Lu::from_lapack(lu.packed(), &lu.lapack_pivots()?)?,
            Lu::from_parts(lu.packed(), &wide)?,
            lu.with_packed(lu.packed())?,
        ] {
            assert_eq!(
                (bits(again.pivots())?, bits(&again.solve(&b)?)?),
                (bits(lu.pivots())?, bits(&lu.solve(&b)?)?)
            );
        }
        assert_eq!(integers(lu.with_packed(&lu.packed().zeros_like()?)?.info())?, [1; 6]);

        // Pivots may also point at earlier rows.
        let (packed, pivots) =
            (Matrix::identity(n), (0..n as u32).map(|k| k / 2).collect::<Vec<_>>());
        let lu = Lu::from_parts(
            &stack(std::slice::from_ref(&packed), DType::F32, device)?,
            &Tensor::new(&pivots[..], device)?,
        )?;
        assert_close(&lu.inv()?, &packed.multiplied_out(&pivots).transposed().data, 0.0);
        Ok(())
    })
}

fn the_last_of_many_matrices_is_right(device: &Device) -> Result<()> {
    for n in [3, 8, 13] {
        let few = uniform(&mut generator(n), &[7, n, n], DType::F32, device)?;
        let (lu, expected) = (few.repeat((10_000, 1, 1))?.lu()?, few.lu()?);
        assert!(bits(lu.packed())? == bits(expected.packed())?.repeat(10_000));
        assert!(
            integers(&lu.permutation()?)? == integers(&expected.permutation()?)?.repeat(10_000)
        );
    }
    Ok(())
}

/// The input is a broadcast view, so only the outputs take memory.
fn more_than_two_to_the_32_elements(device: &Device) -> Result<()> {
    for (n, repeats) in [(32, 1_400_000), (260, 21_200)] {
        let few = uniform(&mut generator(0), &[3, n, n], DType::F32, device)?;
        let (lu, b) = (few.broadcast_as((repeats, 3, n, n))?.lu()?, few.narrow(2, 0, 1)?);
        // The factors are read in turn, as a dense input.
        let results =
            |lu: &Lu| Ok::<_, anyhow::Error>([lu.packed().clone(), lu.det()?, lu.solve(&b)?]);
        for (all, expected) in results(&lu)?.iter().zip(results(&few.lu()?)?) {
            assert!(bits(&all.get(repeats - 1)?.force_contiguous()?)? == bits(&expected)?);
        }
    }
    Ok(())
}

mod huge {
    #[test]
    #[ignore = "needs 20 GiB of memory"]
    fn cpu_offsets_have_64_bits() -> anyhow::Result<()> {
        super::more_than_two_to_the_32_elements(&candle_core::Device::Cpu)
    }

    #[test]
    #[ignore = "needs a GPU with 20 GiB and the `cuda` feature"]
    fn cuda_offsets_have_64_bits() -> anyhow::Result<()> {
        super::more_than_two_to_the_32_elements(&candle_core::Device::new_cuda(0)?)
    }
}
