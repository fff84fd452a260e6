//! Tensors that `broadcast_as` has repeated, and the way back to one of each.

use candle_core::{Result, Tensor};

use crate::device::address;

/// Below this many entries, a repeated tensor's gradient costs less than a search of its graph.
const WORTH_A_SEARCH: usize = 1 << 12;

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
        if dims == view.dims() {
            moved.reshape(dims)
        } else {
            moved.reshape(dims)?.broadcast_as(view.shape())
        }
    })
}
