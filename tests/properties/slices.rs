//! The CPU's routines on slices of any length, for problems of any size.

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Lu, Tridiagonal};
use batchlin::{Interleaved, LuProblem, Method, PermutationProblem, SolveProblem, cpu};
use candle_core::{DType, Device, Tensor};
use proptest::prelude::{Strategy, any};
use proptest::sample::select;
use rand::Rng;
use rand::rngs::StdRng;

use crate::draw::{check, sprinkle};
use crate::kit::{bits, generator, integers, random};
use crate::reference::permutation;

/// What the elements hold that no call may write.
const GUARD: u32 = 777;
const CPU: &Device = &Device::Cpu;

fn size() -> impl Strategy<Value = usize> + Clone {
    select(vec![0, 1, 2, 4, 7, 19, 45])
}

/// Which of the buffers is an element short, if any, and the seed.
fn luck() -> impl Strategy<Value = (usize, usize)> {
    (0..12usize, 0..1usize << 20)
}

/// The lengths to pass for buffers that need these, and whether all are enough.
fn lengths<const N: usize>(needed: [usize; N], short: usize) -> ([usize; N], bool) {
    let len = |at: usize| {
        if at == short { needed[at].saturating_sub(1) } else { needed[at] + at % 2 * 5 }
    };
    (std::array::from_fn(len), needed.get(short).is_none_or(|&len| len == 0))
}

fn numbers(rng: &mut StdRng, len: usize) -> Vec<f64> {
    let mut numbers = random(rng, 1, len).data;
    sprinkle(rng, &mut numbers, DType::F64);
    numbers
}

/// The elements that `count` runs of `len`, `stride` apart, reach over.
fn span(count: usize, len: usize, stride: usize) -> usize {
    if count * len == 0 { 0 } else { (count - 1) * stride + len }
}

/// Those runs, as a tensor of `dims`.
fn gathered(numbers: &[f64], dims: &[usize], stride: usize) -> Result<Tensor> {
    let len: usize = dims[1..].iter().product();
    let runs = (0..dims[0] * len).map(|at| numbers[at / len * stride + at % len]);
    Ok(Tensor::from_vec(runs.collect(), dims, CPU)?)
}

/// The buffer starts with the tensor's bits, and holds only guards after them.
fn ensure_holds(buffer: &[f64], expected: &Tensor) -> Result<()> {
    let (written, rest) = buffer.split_at(expected.elem_count());
    ensure!(bits(&Tensor::new(written, CPU)?)? == bits(expected)?, "other bits than a tensor gets");
    ensure!(rest.iter().all(|&x| x == f64::from(GUARD)), "a write beyond the result");
    Ok(())
}

#[test]
fn lu_refuses_a_short_buffer_and_else_equals_the_tensor_method() -> Result<()> {
    check(
        200,
        (size(), size(), size(), 0..3usize, luck()),
        |(count, rows, cols, gap, (short, seed))| {
            let (entries, steps) = (rows * cols, rows.min(cols));
            let problem = LuProblem::new(count, rows, cols).batch_stride(entries + gap);
            let ([a, packed, pivots, info], enough) = lengths(
                [span(count, entries, entries + gap), count * entries, count * steps, count],
                short,
            );
            let (a, mut packed) = (numbers(&mut generator(seed), a), vec![GUARD.into(); packed]);
            let (mut pivots, mut info) = (vec![GUARD; pivots], vec![GUARD; info]);
            let mut workspace = vec![f64::NAN; cpu::lu_workspace_len::<f64>(&problem)?];
            let outcome =
                cpu::lu(&problem, &a, &mut packed, &mut pivots, &mut info, &mut workspace);
            ensure!(outcome.is_ok() == enough, "{outcome:?}");
            if enough {
                let lu = gathered(&a, &[count, rows, cols], entries + gap)?.lu()?;
                ensure_holds(&packed, lu.packed())?;
                ensure_holds(&pivots.into_iter().map(f64::from).collect::<Vec<_>>(), lu.pivots())?;
                ensure_holds(&info.into_iter().map(f64::from).collect::<Vec<_>>(), lu.info())?;
            }
            Ok(())
        },
    )
}

#[test]
fn lu_solve_refuses_a_short_buffer_or_a_bad_pivot_and_else_equals_the_tensor_method() -> Result<()>
{
    check(
        200,
        (size(), size(), size(), any::<[bool; 2]>(), luck()),
        |(count, n, sides, [transposed, bad], (short, seed))| {
            let (rng, plain) = (&mut generator(seed), SolveProblem::new(count, n, sides));
            let problem = if transposed { plain.transposed() } else { plain };
            let ([packed, pivots, b, x], enough) =
                lengths([count * n * n, count * n, count * n * sides, count * n * sides], short);
            let (packed, b, mut x) = (numbers(rng, packed), numbers(rng, b), vec![GUARD.into(); x]);
            let mut pivots: Vec<_> =
                (0..pivots).map(|_| rng.random_range(0..n.max(1)) as u32).collect();
            let bad = bad && enough && count * n > 0 && seed % 3 == 0;
            if bad {
                pivots[seed % (count * n)] = [n as u32, u32::MAX][seed % 2];
            }
            let mut workspace = vec![f64::NAN; cpu::lu_solve_workspace_len::<f64>(&problem)?];
            let outcome = cpu::lu_solve(&problem, &packed, &pivots, &b, &mut x, &mut workspace);
            ensure!(outcome.is_ok() == (enough && !bad), "{outcome:?}");
            if outcome.is_ok() {
                let pivots = Tensor::from_slice(&pivots[..count * n], (count, n), CPU)?;
                let lu = Lu::from_parts(&gathered(&packed, &[count, n, n], n * n)?, &pivots)?;
                let b = gathered(&b, &[count, n, sides], n * sides)?;
                ensure_holds(
                    &x,
                    &if transposed { lu.solve_transposed(&b)? } else { lu.solve(&b)? },
                )?;
            }
            Ok(())
        },
    )
}

#[test]
fn permutations_refuse_a_short_buffer_and_else_apply_each_swap() -> Result<()> {
    check(200, (size(), size(), 0..3usize, luck()), |(count, steps, more, (short, seed))| {
        let (rng, size) = (&mut generator(seed), steps + more);
        let ([pivots, order], enough) = lengths([count * steps, count * size], short);
        let pivots: Vec<_> = (0..pivots).map(|_| rng.random_range(0..size.max(1)) as u32).collect();
        let mut order = vec![GUARD; order];
        let outcome = cpu::pivots_to_permutation(
            &PermutationProblem::new(count, steps, size),
            &pivots,
            &mut order,
        );
        ensure!(outcome.is_ok() == enough, "{outcome:?}");
        if enough {
            let expected =
                (0..count).flat_map(|item| permutation(&pivots[item * steps..][..steps], size));
            ensure!(expected.chain(std::iter::repeat(GUARD)).zip(&order).all(|(a, &b)| a == b));
        }
        Ok(())
    })
}

#[test]
fn gtsv_refuses_a_short_buffer_and_else_equals_the_tensor_method() -> Result<()> {
    let methods = select(vec![Method::Auto, Method::Thomas, Method::Qr]);
    check(
        200,
        (size(), size(), 0..3usize, methods, luck()),
        |(m, count, gap, method, (short, seed))| {
            let (rng, stride) = (&mut generator(seed), count + gap);
            let (systems, len) = (
                Interleaved::new(m, count).batch_stride(stride).method(method),
                span(m, count, stride),
            );
            let needed =
                [len, len, len, len, count, cpu::gtsv_interleaved_workspace_len::<f64>(&systems)?];
            let ([lower, diag, upper, b, info, workspace], enough) = lengths(needed, short);
            let operands = [lower, diag, upper, b].map(|len| numbers(rng, len));
            let (mut x, mut info) = (operands[3].clone(), vec![GUARD; info]);
            let bands = [0, 1, 2].map(|at| &operands[at][..]);
            let outcome = cpu::gtsv_interleaved(
                &systems,
                bands,
                &mut x,
                Some(&mut info),
                &mut vec![f64::NAN; workspace],
            );
            ensure!(outcome.is_ok() == enough, "{outcome:?}");
            let solved = |at: usize| enough && at < len && at % stride < count;
            ensure!(
                (0..b).all(|at| solved(at) || x[at].to_bits() == operands[3][at].to_bits()),
                "a stray write"
            );
            if enough {
                let [lower, diag, upper, b] =
                    operands.each_ref().map(|x| gathered(x, &[m, count], stride));
                let matrices = Tridiagonal::new(&lower?, &diag?, &upper?).along(0).method(method);
                let expected = matrices.solve_with_info(&b?)?;
                ensure!(bits(&gathered(&x, &[m, count], stride)?)? == bits(&expected.0)?);
                ensure!(info == integers(&expected.1)?);
            }
            Ok(())
        },
    )
}

#[test]
fn absurd_sizes_are_refused() -> Result<()> {
    let size =
        select(vec![1, 2, 70, 1 << 16, 1 << 31, usize::MAX >> 24, usize::MAX / 3, usize::MAX]);
    check(600, [size.clone(), size.clone(), size.clone(), size], |[count, rows, cols, stride]| {
        if count.max(rows) <= 2 {
            return Ok(());
        }
        let (given, mut out, mut room) = ([1f32; 16], [0f32; 16], [0f32; 4096]);
        let (mut pivots, mut info) = ([0; 16], [0; 16]);
        // A size query may answer or refuse, but the call cannot fit in these buffers.
        let problem = LuProblem::new(count, rows, cols).batch_stride(stride);
        let _ = cpu::lu_workspace_len::<f32>(&problem);
        ensure!(cpu::lu(&problem, &given, &mut out, &mut pivots, &mut info, &mut room).is_err());
        let problem = SolveProblem::new(count, rows, cols).batch_stride(stride);
        let _ = cpu::lu_solve_workspace_len::<f32>(&problem);
        ensure!(cpu::lu_solve(&problem, &given, &[0; 16], &given, &mut out, &mut room).is_err());
        let problem = PermutationProblem::new(count, rows, cols).batch_stride(stride);
        ensure!(cpu::pivots_to_permutation(&problem, &[0; 16], &mut pivots).is_err());
        let plain = Interleaved::new(rows, count).batch_stride(stride);
        for systems in [plain, plain.periodic().complex()] {
            let _ = cpu::gtsv_interleaved_workspace_len::<f32>(&systems);
            ensure!(
                cpu::gtsv_interleaved(&systems, [&given; 3], &mut out, None, &mut room).is_err()
            );
        }
        Ok(())
    })
}
