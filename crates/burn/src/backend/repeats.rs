//! Matrices that `expand` has repeated, which only a backend can see.

use batchlin_core::{Source, Task};
use burn_core::backend::tensor::{FloatTensor, IntTensor};
use burn_core::backend::{Shape, Slice};

use super::{Kernels, run};
use crate::call::{Call, DenseCall, View};
use crate::slots::{Slots, filled};

type Operands<B> = Slots<FloatTensor<B>, IntTensor<B>>;

/// The shape of `a` with 1 for each batch dim along which it and its pivots repeat, if one does and
/// the call need not give each repeat a gradient of its own.
pub(super) fn distinct_dims(call: &DenseCall, views: Slots<View, View>) -> Option<Shape> {
    let Slots { floats: [a, _, x, ..], ints: [pivots, _] } = views;
    let (a, mut dims) = (filled(a), call.own.clone());
    for dim in 0..dims.len() - 2 {
        if [Some(&a), pivots.as_ref()].iter().flatten().all(|view| view.strides[dim] == 0) {
            dims[dim] = dims[dim].min(1);
        }
    }
    (dims != call.own && x.is_none() && !call.is_empty() && !dims.contains(&0)).then_some(dims)
}

/// Runs a call on one of each matrix, and repeats the results as views.
pub(super) fn run_once<B: Kernels>(
    call: DenseCall,
    dims: Shape,
    operands: Operands<B>,
) -> Operands<B> {
    let Slots { floats: [a, b, ..], ints: [pivots, _] } = operands;
    let first: Vec<_> = dims[..dims.len() - 2].iter().map(|&len| Slice::from(0..len)).collect();
    let first = [&first[..], &[Slice::full(), Slice::full()]].concat();
    let a = B::float_slice(filled(a), &first);
    let pivots = pivots.map(|pivots| B::int_slice(pivots, &first));
    let (specs, call) = (call.results(), DenseCall { own: dims.clone(), ..call });
    let results = match (call.source, b) {
        (_, None) => run::<B>(Call::Dense(DenseCall { dims, ..call }), [Some(a)], pivots),
        (Source::Matrix(_), b) => {
            let (task, keep_factors) = (Task::Factor, true);
            let factor = DenseCall { task, keep_factors, dims, second: None, ..call.clone() };
            let Slots { floats: [packed, ..], ints } =
                run::<B>(Call::Dense(factor), [Some(a)], None);
            let solve = DenseCall { source: Source::Factors, keep_factors: false, ..call };
            let [_, result, ..] =
                run::<B>(Call::Dense(solve), [packed.clone(), b], ints[0].clone()).floats;
            Slots::new([packed, result], ints)
        }
        (_, b) => run::<B>(Call::Dense(call), [Some(a), b], pivots),
    };
    results.zip(specs).map(
        |(result, (shape, _))| B::float_expand(result, shape),
        |(result, (shape, _))| B::int_expand(result, shape),
    )
}
