//! Matrices that `broadcast_as` has repeated, and the way back to one of each.

use batchlin_core::Dims;
use candle_core::{DType, Result, Tensor};

use crate::backend::{require_room, with_views};

/// Below this many entries, a repeated tensor's gradient costs less than a search of its graph.
const WORTH_A_SEARCH: usize = 1 << 12;
/// Smaller matrices are factored again in less time than Candle takes to copy the result.
const WORTH_A_COPY: usize = 16;

/// The shape of `a` with 1 for each batch dim along which it and all of `others` repeat, if one does.
pub(crate) fn distinct_dims(a: &Tensor, others: &[&Tensor]) -> Option<Dims> {
    let repeats = |&dim: &usize| {
        a.dims()[dim] > 1 && [a].iter().chain(others).all(|tensor| tensor.stride()[dim] == 0)
    };
    let mut repeated = (0..a.rank().saturating_sub(2)).filter(repeats).peekable();
    repeated.peek().filter(|_| !a.dims().contains(&0))?;
    let mut dims = Dims::from_slice(a.dims());
    repeated.for_each(|dim| dims[dim] = 1);
    Some(dims)
}

/// Whether to compute on one of each of these matrices, and [repeat](repeated) the results.
pub(crate) fn is_worth_copies(a: &Tensor) -> bool {
    // Candle's CUDA copies count in 32 bits.
    let count =
        a.dims().iter().try_fold(1u32, |count, &dim| count.checked_mul(dim.try_into().ok()?));
    count.is_some() && a.dims().iter().rev().take(2).all(|&dim| dim >= WORTH_A_COPY)
}

/// `tensor` without the repeats along the dims that are 1 in `dims`, which may leave out its last.
///
/// Its gradient goes past `broadcast_as` if it can, since Candle would first fill the whole repeated
/// shape with zeros.
pub(crate) fn once(tensor: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let narrow = |x: Tensor, (dim, &len)| x.narrow(dim, 0, len);
    let narrowed = dims.iter().enumerate().try_fold(tensor.clone(), narrow)?;
    if !tensor.track_op() || tensor.elem_count() < WORTH_A_SEARCH {
        return Ok(narrowed);
    }
    // A view has one parent, which comes next, and keeps its storage.
    let address = |x: &Tensor| with_views([x], |[view]| view.address());
    let (nodes, own) = (tensor.sorted_nodes(), address(tensor));
    let mut views = nodes.iter().take_while(|node| address(node) == own);
    views.find_map(|source| viewed_as(source, &narrowed)).unwrap_or(Ok(narrowed))
}

/// `view`, made anew from `source`, if that holds each of its entries once and no others.
fn viewed_as(source: &Tensor, view: &Tensor) -> Option<Result<Tensor>> {
    let steps = |x: &Tensor, dim: usize| (x.dims()[dim], x.stride()[dim]);
    let (mut order, mut dims) = (Vec::new(), view.dims().to_vec());
    for dim in 0..view.rank() {
        match steps(view, dim) {
            (1, _) | (_, 0) => dims[dim] = 1,
            step => order.push((0..source.rank()).find(|&dim| steps(source, dim) == step)?),
        }
    }
    order.extend((0..source.rank()).filter(|&dim| source.dims()[dim] == 1));
    let starts = [source, view].map(|x| x.layout().start_offset());
    (order.len() == source.rank() && starts[0] == starts[1]).then(|| {
        let moved = if order.is_sorted() { source.clone() } else { source.permute(order)? };
        spread(&moved.reshape(dims)?, view.dims())
    })
}

/// A view that repeats `tensor` along its dims of 1.
pub(crate) fn spread(tensor: &Tensor, dims: &[usize]) -> Result<Tensor> {
    if tensor.dims() == dims { Ok(tensor.clone()) } else { tensor.broadcast_as(dims) }
}

/// A contiguous result with the batch dims `batch`, from one that has 1 for some of them.
pub(crate) fn repeated(op: &'static str, result: &Tensor, batch: &[usize]) -> Result<Tensor> {
    let view = spread(result, &[batch, &result.dims()[batch.len()..]].concat())?;
    require_room(op, view.device(), view.elem_count() * view.dtype().size_in_bytes())?;
    view.contiguous()
}

/// `a` in another dtype, which converts a repeated matrix once.
pub(crate) fn converted(a: &Tensor, dtype: DType) -> Result<Tensor> {
    match distinct_dims(a, &[]).filter(|_| a.dtype() != dtype) {
        Some(dims) => spread(&once(a, &dims)?.to_dtype(dtype)?, a.dims()),
        None => crate::devices::converted(a, dtype),
    }
}
