//! Products of matrices.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::Rng;
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::{Case, Subject, gradients, variables};
use crate::kit::{each, generator, tensor, uniform, unit_roundoff, values};

check_everywhere!(
    cases,
    whole_numbers_are_multiplied_exactly,
    empty_sums_leave_the_addend,
    long_sums_are_accurate,
    an_item_has_the_bits_that_it_has_alone,
    tiny_items_keep_their_bits_beside_a_bad_one,
    infinity_stays_in_its_entries,
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Oblong,
    Vector,
    Dot,
    /// A long inner size.
    Deep,
    /// Rows, inner size and columns, whatever the size.
    Fixed([usize; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Addend {
    Whole,
    Row,
    Column,
}

#[derive(Clone, Copy, Debug)]
struct Form {
    shape: Shape,
    transposed: [bool; 2],
    /// With it, the product is also scaled by -2.
    addend: Option<Addend>,
    /// Whether the first operand is both factors.
    twice: bool,
    /// Whether the factors are views that leave out their first column.
    cut: bool,
}

const PLAIN: Form =
    Form { shape: Shape::Oblong, transposed: [false; 2], addend: None, twice: false, cut: false };

fn cases() -> Vec<Form> {
    vec![
        PLAIN,
        Form { transposed: [true, false], addend: Some(Addend::Whole), ..PLAIN },
        Form { transposed: [true, true], addend: Some(Addend::Row), cut: true, ..PLAIN },
        Form { transposed: [false, true], shape: Shape::Vector, ..PLAIN },
        Form { transposed: [false, true], addend: Some(Addend::Column), twice: true, ..PLAIN },
        Form { transposed: [true, false], shape: Shape::Dot, twice: true, ..PLAIN },
        Form { transposed: [true, false], shape: Shape::Deep, twice: true, ..PLAIN },
    ]
}

impl Form {
    fn shapes(self, n: usize, batches: &[[usize; 2]]) -> Vec<Vec<usize>> {
        let [m, k, n] = match self.shape {
            Shape::Oblong => [n, n + 1, n + usize::from(!self.twice) * 2],
            Shape::Vector => [n, n, 1],
            Shape::Dot => [1, n, 1],
            Shape::Deep => [2, n + 8, 2],
            Shape::Fixed(dims) => dims,
        };
        let factor = |at: usize, [rows, cols]: [usize; 2]| match self.transposed[at] {
            true => [cols, rows + usize::from(self.cut)],
            false => [rows, cols + usize::from(self.cut)],
        };
        let addend = self.addend.map(|addend| match addend {
            Addend::Whole => [m, n],
            Addend::Row => [1, n],
            Addend::Column => [m, 1],
        });
        let own = [Some(factor(0, [m, k])), (!self.twice).then(|| factor(1, [k, n])), addend];
        own.into_iter().flatten().zip(batches).map(|(own, batch)| [*batch, own].concat()).collect()
    }

    fn factors(self, operands: &[Tensor]) -> candle_core::Result<[Tensor; 2]> {
        let cut = |x: &Tensor| if self.cut { x.narrow(3, 1, x.dim(3)? - 1) } else { Ok(x.clone()) };
        let a = cut(&operands[0])?;
        Ok([a.clone(), if self.twice { a } else { cut(&operands[1])? }])
    }

    /// By Candle's own ops.
    fn definition(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        let factors = self.factors(operands)?;
        let [a, b] =
            [0, 1].map(|at| factors[at].transpose(3 - usize::from(self.transposed[at]), 3));
        let product = a?.contiguous()?.broadcast_matmul(&b?.contiguous()?)?;
        match self.addend {
            Some(_) => (product * -2.0)?.broadcast_add(&operands[operands.len() - 1]),
            None => Ok(product),
        }
    }
}

/// Applies a case to either framework's builder.
macro_rules! configured {
    ($form:expr, $product:expr, $addend:expr) => {{
        let product = if $form.transposed[0] { $product.transpose_a() } else { $product };
        let product = if $form.transposed[1] { product.transpose_b() } else { product };
        if $form.addend.is_some() { product.scale(-2.0).plus($addend) } else { product }.compute()
    }};
}

impl Case for Form {
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        batches: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        let shapes = self.shapes(n, batches);
        shapes.iter().map(|shape| uniform(rng, shape, DType::F64, &Device::Cpu)).collect()
    }

    fn sizes(self) -> Vec<usize> {
        vec![3, 20, 8, 1, 150]
    }

    fn make_singular(self, _: &mut [Tensor]) -> Result<()> {
        Ok(())
    }

    fn roundings(self, _: usize) -> f64 {
        30.0
    }

    fn terms(self) -> f64 {
        1.0
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        use batchlin::candle::{LinalgExt, Product};
        let [a, b] = &self.factors(operands)?;
        if self.addend.is_none() && self.transposed == [false; 2] {
            return a.bmm(b);
        }
        configured!(self, Product::new(a, b), &operands[operands.len() - 1])
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        use batchlin::burn::{LinalgExt, Product};
        let cut =
            |x: &Burn| if self.cut { x.clone().narrow(3, 1, x.dims()[3] - 1) } else { x.clone() };
        let (a, b) = (cut(&operands[0]), cut(&operands[usize::from(!self.twice)]));
        if self.addend.is_none() && self.transposed == [false; 2] {
            return a.bmm(b);
        }
        configured!(self, Product::new(a, b), operands[operands.len() - 1].clone())
    }
}

fn fixed(dims: [usize; 3]) -> Form {
    Form { shape: Shape::Fixed(dims), ..PLAIN }
}

fn filled(
    form: Form,
    batches: &[[usize; 2]],
    dtype: DType,
    mut entry: impl FnMut() -> f64,
) -> Result<Vec<Tensor>> {
    let mut fill = |dims: Vec<usize>| {
        tensor((0..dims.iter().product()).map(|_| entry()).collect(), dims, dtype, &Device::Cpu)
    };
    form.shapes(0, batches).into_iter().map(&mut fill).collect()
}

/// Every regime, with each way to share: no rounding hides a term that is missing or misplaced.
fn whole_numbers_are_multiplied_exactly(subject: &impl Subject) -> Result<()> {
    let shapes = [
        ([3, 3, 3], [3, 151]),
        ([40, 70, 1], [2, 33]),
        ([17, 2100, 18], [1, 2]),
        ([1, 48, 70], [2, 67]),
        ([4, 4, 4], [1, 131]),
        ([6, 3, 6], [2, 150]),
        ([8, 64, 8], [2, 21]),
        ([5, 1, 7], [3, 700]),
        ([31, 31, 31], [2, 5]),
        ([32, 32, 32], [3, 3]),
        ([64, 64, 64], [2, 2]),
        ([1, 17_000, 1], [2, 2]),
        ([2, 40, 50], [2, 40]),
        ([150, 130, 97], [2, 2]),
        ([16, 16, 1], [2, 5]),
        ([37, 50, 1], [3, 3]),
    ];
    let (addends, floats) = (
        [None, Some(Addend::Whole), Some(Addend::Row), None, Some(Addend::Column)],
        subject.floats(),
    );
    let (shapes, rounds) = if subject.is_thorough() { (&shapes[..], 4) } else { (&shapes[..4], 1) };
    each(0..shapes.len() * rounds, |seed| {
        let (rng, (dims, batch)) = (&mut generator(seed), shapes[seed / rounds]);
        let form = Form {
            transposed: rng.random(),
            addend: addends[seed % 5],
            cut: rng.random_bool(0.2),
            ..fixed(dims)
        };
        let batches =
            [[batch, batch], [batch, [1, 1]], [[1, 1], batch], [[batch[0], 1], [1, batch[1]]]]
                [seed % 4];
        let dtype = if rng.random_bool(0.3) { floats[floats.len() - 1] } else { DType::F32 };
        let operands = filled(form, &[batches[0], batches[1], batch], dtype, || {
            rng.random_range(-2..3).into()
        })?;
        let weights = |len| (0..len).map(|at| (at * 7 % 5) as f64 - 2.0).collect::<Vec<_>>();

        let variables = variables(&operands, &Device::Cpu)?;
        let result = form.definition(&variables)?;
        let loss =
            (&result * tensor(weights(result.elem_count()), result.shape(), dtype, &Device::Cpu)?)?;
        let (got, what) =
            (subject.run(form, &operands, &weights)?, format!("{form:?}, {batches:?}, {dtype:?}"));
        ensure!(got.result == values(&result)?, "{what}");
        for (at, expected) in gradients(&loss, &variables)?.iter().enumerate() {
            ensure!(got.gradients[at] == values(expected)?, "gradient {at} of {what}");
        }
        Ok(())
    })
}

fn empty_sums_leave_the_addend(subject: &impl Subject) -> Result<()> {
    for (dims, count) in [([2, 0, 3], 2), ([0, 3, 2], 2), ([2, 3, 0], 2), ([2, 3, 2], 0)] {
        let form = Form { addend: Some(Addend::Whole), ..fixed(dims) };
        let operands = filled(form, &[[1, count], [1, 1], [1, count]], DType::F32, || 5.0)?;
        let got = subject.run(form, &operands, &|len| vec![1.0; len])?;
        ensure!(got.result == vec![5.0; count * dims[0] * dims[2]], "{dims:?}");
        for ((gradient, operand), value) in got.gradients.iter().zip(&operands).zip([0.0, 0.0, 1.0])
        {
            ensure!(*gradient == vec![value; operand.elem_count()], "{dims:?}");
        }
    }
    Ok(())
}

fn long_sums_are_accurate(subject: &impl Subject) -> Result<()> {
    const TERMS: usize = 1_000_003;
    for dtype in subject.floats() {
        let tenth = values(&tensor(vec![0.1], 1, dtype, &Device::Cpu)?)?[0];
        // Equal terms all round the same way, which in one run would be off by 100,000 roundings.
        let is_close = |sums: &[f64], term: f64| {
            sums.iter()
                .all(|sum| (sum / (TERMS as f64 * term) - 1.0).abs() < 300.0 * unit_roundoff(dtype))
        };
        let form = fixed([2, TERMS, 1]);
        let sums = subject.forward(form, &filled(form, &[[1, 1]; 2], dtype, || 0.1)?)?;
        ensure!(is_close(&sums, tenth * tenth), "{dtype:?}: {sums:?}");
        let form = fixed([2, 2, 1]);
        let operands = filled(form, &[[1, 1], [1, TERMS]], dtype, || 0.1)?;
        let sums = &subject.run(form, &operands, &|len| vec![1.0; len])?.gradients[0];
        ensure!(is_close(sums, tenth), "{dtype:?}: {sums:?}");
    }
    Ok(())
}

fn an_item_has_the_bits_that_it_has_alone(subject: &impl Subject) -> Result<()> {
    each([([3, 5, 2], 70), ([1, 3000, 40], 70), ([50, 200, 1], 1)], |(dims, own)| {
        let (form, theirs) = (fixed(dims), if dims[0] == 1 { 1 } else { 70 });
        let rng = &mut generator(dims[1]);
        let operands =
            filled(form, &[[1, own], [1, theirs]], DType::F32, || rng.random_range(-1.0..1.0))?;
        let last = |x: &Tensor| x.narrow(1, x.dim(1)? - 1, 1)?.force_contiguous();
        let alone = subject.forward(form, &[last(&operands[0])?, last(&operands[1])?])?;
        ensure!(subject.forward(form, &operands)?.ends_with(&alone));
        Ok(())
    })
}

/// The CPU's vectors spill into the next row and the next item, and its commonest sizes have their own code.
fn tiny_items_keep_their_bits_beside_a_bad_one(subject: &impl Subject) -> Result<()> {
    const COUNT: usize = 83;
    let shapes =
        (1..=9).flat_map(|n| [[n.min(7), n, 2], [n, n, n], [n, n, 1], [2, n.min(3), 2 * n + 1]]);
    let shapes = shapes.enumerate().step_by(if subject.is_thorough() { 1 } else { 9 });
    each(shapes, |(seed, dims)| {
        for dtype in subject.floats() {
            let form = Form {
                transposed: [seed % 3 == 1, seed % 5 == 2],
                addend: (seed % 2 == 1).then_some(Addend::Whole),
                ..fixed(dims)
            };
            let rng = &mut generator(seed);
            let mut operands =
                filled(form, &[[1, COUNT]; 3], dtype, || rng.random_range(-1.0..1.0))?;
            let spoil = (0..COUNT).map(|item| if item == 20 { f64::NAN } else { 0.0 }).collect();
            operands[1] =
                operands[1].broadcast_add(&tensor(spoil, (COUNT, 1, 1), dtype, &Device::Cpu)?)?;
            let together = subject.forward(form, &operands)?;
            let items: Vec<_> = together.chunks(dims[0] * dims[2]).collect();
            ensure!(items[20].iter().all(|x| x.is_nan()), "{form:?}");
            for item in [0, 19, 21, 47, 63, 64, 71, 72, 79, 80, 82] {
                let own = operands.iter().map(|x| x.narrow(1, item, 1)?.force_contiguous());
                let alone = subject.forward(form, &own.collect::<Result<Vec<_>, _>>()?)?;
                ensure!(items[item] == alone, "item {item} of {form:?}, {dtype:?}");
            }
        }
        Ok(())
    })
}

fn infinity_stays_in_its_entries(subject: &impl Subject) -> Result<()> {
    each([3, 20_000], |depth| {
        let (form, mut first) = (fixed([2, depth, 3]), Some(f64::INFINITY));
        let operands = filled(form, &[[1, 2]; 2], DType::F32, || first.take().unwrap_or(1.0))?;
        let result = subject.forward(form, &operands)?;
        ensure!(
            result[..3] == [f64::INFINITY; 3] && result[3..] == [depth as f64; 9],
            "{result:?}"
        );
        Ok(())
    })
}
