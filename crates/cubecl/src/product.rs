//! Products of matrices in the full precision of their type, for the derivative rules.
//!
//! A unit owns one entry of the result. If those are few and their sums long, as for the gradient of
//! a shared matrix, it owns one part of a sum, and a second launch adds the parts.

use crate::tensors::{Kernel, Made, whole};
use batchlin_core::ops::product::Product;
use batchlin_core::{Element, Matrices, Result};
use batchlin_core::{Slots, View, filled};
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::launch::Launcher;
use crate::tile::layout::{Strided, strided, unit_number};

/// Sums are split only while the units are fewer than this.
const ENOUGH_UNITS: usize = 1 << 18;
/// A part of a sum has at least this many terms.
const LEAST_TERMS: usize = 256;

impl Kernel for Product {
    fn run(
        &self,
        client: &Client,
        views: Slots<View>,
        args: Slots<&Handle>,
    ) -> Result<Slots<Made>> {
        let factor = |at: usize| (Self::layout(filled(views[at])), filled(args[at]));
        let element = filled(filled(views[0]).dtype.element());
        Ok(whole([Some(run(client, element, factor(0), factor(1))?)]))
    }
}

/// The dense products of two batches of the same size, none of which is empty.
///
/// # Errors
/// If a buffer is short, or the sizes are too large for the device.
fn run(
    client: &Client,
    element: Element,
    (left, left_handle): (Matrices, &Handle),
    (right, right_handle): (Matrices, &Handle),
) -> Result<Handle> {
    let (len, terms) = (left.batch.count() * left.rows * right.cols, left.cols);
    let parts = (terms / LEAST_TERMS).min(terms.isqrt()).min(ENOUGH_UNITS / len).max(1);
    let reach = (len * parts).max(left.span()).max(right.span()).max(terms);
    let launcher = Launcher::new(client, "product", element, reach, len * parts)?;
    launcher.require("left", left_handle, left.span(), launcher.bytes)?;
    launcher.require("right", right_handle, right.span(), launcher.bytes)?;
    let (sums, (cubes, units)) = (launcher.floats(len * parts), launcher.spread(len * parts));
    // SAFETY: the spans were checked, and there is one sum a unit.
    unsafe {
        multiply::launch_unchecked(
            client,
            cubes,
            units,
            launcher.address,
            launcher.of_floats(left_handle),
            strided(&left),
            launcher.of_floats(right_handle),
            strided(&right),
            launcher.of_floats(&sums),
            len,
            parts,
            left.rows,
            right.cols,
            terms,
            launcher.float(),
        );
    }
    if parts == 1 {
        return Ok(sums);
    }
    let (product, (cubes, units)) = (launcher.floats(len), launcher.spread(len));
    // SAFETY: the buffers were just allocated for these sizes.
    unsafe {
        add_parts::launch_unchecked(
            client,
            cubes,
            units,
            launcher.address,
            launcher.of_floats(&sums),
            launcher.of_floats(&product),
            len,
            parts,
            launcher.float(),
        );
    }
    Ok(product)
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn multiply<F: Float>(
    left: &[F],
    left_layout: &Strided,
    right: &[F],
    right_layout: &Strided,
    sums: &mut [F],
    len: usize,
    parts: usize,
    rows: usize,
    cols: usize,
    terms: usize,
    #[define(F)] _float: ElemType,
) {
    let unit = unit_number();
    if unit < len * parts {
        let (part, entry) = (unit / len, unit % len);
        let (item, row, col) = (entry / cols / rows, entry / cols % rows, entry % cols);
        let (left_start, right_start) =
            (left_layout.batch.offset(item), right_layout.batch.offset(item));
        let mut sum = F::new(0.0f32);
        for k in range_stepped(part, terms, parts) {
            let factor = left[left_layout.at(left_start, row, k)];
            sum = fma(factor, right[right_layout.at(right_start, k, col)], sum);
        }
        sums[unit] = sum;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn add_parts<F: Float>(
    sums: &[F],
    product: &mut [F],
    len: usize,
    parts: usize,
    #[define(F)] _float: ElemType,
) {
    let entry = unit_number();
    if entry < len {
        let mut sum = F::new(0.0f32);
        for part in 0..parts {
            sum += sums[part * len + entry];
        }
        product[entry] = sum;
    }
}
