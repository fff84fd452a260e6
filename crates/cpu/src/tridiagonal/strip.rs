//! Strips: the rows that one thread works on at once, one system or chunk a lane, and their way
//! between memory of any layout and *panels*, which hold row after row of whole vectors.

use std::ops::Range;

use batchlin_core::tridiagonal::Lines;

use super::operand::Operand;
use crate::simd::{MAX_LANES, Vector};

/// `lanes` runs of `rows` rows, all within the problem. No two strips of a pass overlap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strip {
    /// The system of lane 0.
    pub system: usize,
    /// The first row of lane 0.
    pub start: usize,
    pub rows: usize,
    pub lanes: usize,
    /// Whether the lanes are consecutive inner chunks of one system, and not consecutive systems.
    pub chunks: bool,
}

/// Where in memory the lanes of a panel are.
pub(super) struct Place<'a> {
    operand: &'a Operand<'a>,
    strip: &'a Strip,
    lanes: usize,
    /// From the start of lane 0's system to the panel's first row.
    shift: usize,
    first: usize,
    /// From one lane to the next, if that is always the same.
    step: Option<usize>,
}

impl Strip {
    #[inline(always)]
    pub fn vectors<V: Vector>(&self) -> usize {
        self.lanes.div_ceil(V::LANES)
    }

    /// The strip's rows, counted from its start, in blocks of `len`.
    #[inline(always)]
    pub fn blocks(&self, len: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + use<> {
        let rows = self.rows;
        (0..rows.div_ceil(len)).map(move |block| block * len..rows.min((block + 1) * len))
    }

    /// From one lane to the next in `lines`, if that is always the same.
    #[inline(always)]
    pub fn step(&self, lines: &Lines) -> Option<usize> {
        match *lines.batch.dims() {
            _ if self.chunks => Some(self.rows * lines.row_stride),
            [] => Some(0),
            [(_, stride)] => Some(stride),
            [(size, stride), ..] => (self.system % size + self.lanes <= size).then_some(stride),
        }
    }

    /// The rows from the one that lies `shift` elements into lane 0's system.
    #[inline(always)]
    pub fn place<'a>(&'a self, operand: &'a Operand<'a>, shift: usize) -> Place<'a> {
        let first = operand.lines.batch.offset(self.system).wrapping_add(shift);
        Place {
            operand,
            strip: self,
            lanes: self.lanes,
            shift,
            first,
            step: self.step(operand.lines),
        }
    }

    /// The rows from `row` of lane 0's system.
    #[inline(always)]
    pub fn at_row<'a>(&'a self, operand: &'a Operand<'a>, row: usize) -> Place<'a> {
        self.place(operand, operand.lines.row(row))
    }
}

/// How a panel's vectors are ordered: by row, then by group of lanes, then by part.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub rows: usize,
    pub vectors: usize,
    pub parts: usize,
}

impl Shape {
    /// The vector of group `group` with the `index`-th value along the system.
    #[inline(always)]
    fn at(self, group: usize, index: usize) -> usize {
        let (row, part) = (index >> (self.parts - 1), index & (self.parts - 1));
        (row * self.vectors + group) * self.parts + part
    }
}

impl Place<'_> {
    /// Where each lane of a group starts, and how many exist. The others repeat the last.
    #[inline(always)]
    fn group<V: Vector>(&self, group: usize) -> ([usize; MAX_LANES], usize) {
        let (mut starts, first) = ([0; MAX_LANES], group * V::LANES);
        for k in 0..V::LANES {
            let lane = (first + k).min(self.lanes - 1);
            starts[k] = match self.step {
                Some(step) => self.first + lane * step,
                None => self
                    .operand
                    .lines
                    .batch
                    .offset(self.strip.system + lane)
                    .wrapping_add(self.shift),
            };
        }
        (starts, (self.lanes - first).min(V::LANES))
    }

    #[inline(always)]
    fn has_dense_rows(&self, parts: usize) -> bool {
        let lines = self.operand.lines;
        lines.row_stride == parts && (parts == 1 || lines.part_stride == 1)
    }

    #[inline(always)]
    fn within(&self, parts: usize, index: usize) -> usize {
        let lines = self.operand.lines;
        (index >> (parts - 1)) * lines.row_stride + (index & (parts - 1)) * lines.part_stride
    }

    /// The first row and the bytes to the next, if memory already holds whole vectors as a panel would.
    #[inline(always)]
    pub fn in_place<V: Vector>(&self, parts: usize) -> Option<(*const V, usize)> {
        let start = self.operand.native::<V::Lane>()?;
        let fits = self.step == Some(1) && parts == 1 && self.lanes.is_multiple_of(V::LANES);
        fits.then(|| {
            (
                start.wrapping_add(self.first).cast_const().cast(),
                self.operand.lines.row_stride * size_of::<V::Lane>(),
            )
        })
    }

    /// Fills `panel`, with as many groups of lanes as `shape` says.
    ///
    /// # Safety
    /// The rows exist in every lane.
    #[inline(never)]
    pub unsafe fn read<V: Vector>(&self, shape: Shape, panel: &mut [V]) {
        let values = shape.rows * shape.parts;
        let panel = &mut panel[..values * shape.vectors];
        V::vectorize(
            #[inline(always)]
            // SAFETY: only entries of the strip's lanes in those rows are read, and `Shape::at` stays
            // within the length that `panel` was just cut to.
            || unsafe {
                match self.operand.native::<V::Lane>() {
                    Some(from) if self.step == Some(1) && shape.parts == 1 => {
                        self.read_across(from, shape, panel);
                    }
                    Some(from)
                        if self.step != Some(0)
                            && self.has_dense_rows(shape.parts)
                            && values > 1 =>
                    {
                        match shape.parts {
                            1 => self.read_along::<V, 1>(from, shape, panel),
                            _ => self.read_along::<V, 2>(from, shape, panel),
                        }
                    }
                    _ => self.read_singly(shape, panel),
                }
            },
        );
    }

    /// Writes `panel` to the lanes that exist.
    ///
    /// # Safety
    /// The rows belong to the strip.
    #[inline(never)]
    pub unsafe fn write<V: Vector>(&self, shape: Shape, panel: &[V]) {
        let panel = &panel[..shape.rows * shape.parts * shape.vectors];
        V::vectorize(
            #[inline(always)]
            // SAFETY: as in `read`; and no other thread has this strip.
            || unsafe {
                match self.operand.native::<V::Lane>() {
                    Some(to) if self.step == Some(1) && shape.parts == 1 => {
                        self.write_across(to, shape, panel)
                    }
                    Some(to) if self.has_dense_rows(shape.parts) => match shape.parts {
                        1 => self.write_along::<V, 1>(to, shape, panel),
                        _ => self.write_along::<V, 2>(to, shape, panel),
                    },
                    _ => self.write_singly(shape, panel),
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn read_across<V: Vector>(&self, from: *const V::Lane, shape: Shape, panel: &mut [V]) {
        let whole = (self.lanes / V::LANES).min(shape.vectors);
        let left = self.lanes % V::LANES;
        // SAFETY: a vector has more lanes than that.
        let exists = unsafe { V::read_partial(V::of(1.0).lanes().as_ptr(), left) }.gt(V::zero());
        for (row, vectors) in panel.chunks_exact_mut(shape.vectors).enumerate() {
            // SAFETY: the row has `self.lanes` consecutive entries.
            unsafe {
                let from = from.add(self.first + row * self.operand.lines.row_stride);
                for (group, vector) in vectors[..whole].iter_mut().enumerate() {
                    *vector = from.cast::<V>().add(group).read_unaligned();
                }
                if let Some(last) = vectors.get_mut(whole) {
                    let rest = from.add(whole * V::LANES);
                    *last = V::select(exists, V::read_partial(rest, left), V::splat(*rest));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn write_across<V: Vector>(&self, to: *mut V::Lane, shape: Shape, panel: &[V]) {
        let whole = self.lanes / V::LANES;
        for (row, vectors) in panel.chunks_exact(shape.vectors).enumerate() {
            // SAFETY: the row has `self.lanes` consecutive entries.
            unsafe {
                let to = to.add(self.first + row * self.operand.lines.row_stride);
                for (group, &vector) in vectors[..whole].iter().enumerate() {
                    to.cast::<V>().add(group).write_unaligned(vector);
                }
                if let Some(last) = vectors.get(whole) {
                    last.write_partial(to.add(whole * V::LANES), self.lanes % V::LANES);
                }
            }
        }
    }

    /// Transposes squares of lanes. The last overlaps the one before, if there is one.
    #[inline(always)]
    unsafe fn read_along<V: Vector, const PARTS: usize>(
        &self,
        from: *const V::Lane,
        shape: Shape,
        panel: &mut [V],
    ) {
        let (values, row_len) = (shape.rows * PARTS, shape.vectors * PARTS);
        let mut square = [V::zero(); MAX_LANES];
        for group in 0..shape.vectors {
            let (starts, _) = self.group::<V>(group);
            // SAFETY: each lane has `values` consecutive entries, and the panel a vector for each.
            unsafe {
                let to = panel.as_mut_ptr().add(group * PARTS);
                if values < V::LANES {
                    for k in 0..V::LANES {
                        square[k] = V::read_partial(from.add(starts[k]), values);
                    }
                    V::transpose(&mut square);
                    for k in 0..V::LANES {
                        if k < values {
                            to.add(k / PARTS * row_len + k % PARTS).write(square[k]);
                        }
                    }
                    continue;
                }
                for tile in 0..values.div_ceil(V::LANES) {
                    let first = (tile * V::LANES).min(values - V::LANES);
                    let (from, to) =
                        (from.add(first), to.add(first / PARTS * row_len + first % PARTS));
                    for k in 0..V::LANES {
                        square[k] = from.add(starts[k]).cast::<V>().read_unaligned();
                    }
                    V::transpose(&mut square);
                    for k in 0..V::LANES {
                        to.add(k / PARTS * row_len + k % PARTS).write(square[k]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn write_along<V: Vector, const PARTS: usize>(
        &self,
        to: *mut V::Lane,
        shape: Shape,
        panel: &[V],
    ) {
        let (values, row_len) = (shape.rows * PARTS, shape.vectors * PARTS);
        let mut square = [V::zero(); MAX_LANES];
        for group in 0..shape.vectors {
            // Lanes that do not exist repeat the last one, which overwrites them since it goes last.
            let (starts, _) = self.group::<V>(group);
            // SAFETY: each lane has `values` consecutive entries, and the panel a vector for each.
            unsafe {
                let from = panel.as_ptr().add(group * PARTS);
                if values < V::LANES {
                    for k in 0..V::LANES {
                        let index = k.min(values - 1);
                        square[k] = from.add(index / PARTS * row_len + index % PARTS).read();
                    }
                    V::transpose(&mut square);
                    for k in (0..V::LANES).rev() {
                        square[k].write_partial(to.add(starts[k]), values);
                    }
                    continue;
                }
                for tile in 0..values.div_ceil(V::LANES) {
                    let first = (tile * V::LANES).min(values - V::LANES);
                    let (to, from) =
                        (to.add(first), from.add(first / PARTS * row_len + first % PARTS));
                    for k in 0..V::LANES {
                        square[k] = from.add(k / PARTS * row_len + k % PARTS).read();
                    }
                    V::transpose(&mut square);
                    for k in (0..V::LANES).rev() {
                        to.add(starts[k]).cast::<V>().write_unaligned(square[k]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn read_singly<V: Vector>(&self, shape: Shape, panel: &mut [V]) {
        for group in 0..shape.vectors {
            let (starts, _) = self.group::<V>(group);
            for index in 0..shape.rows * shape.parts {
                let (vector, within) =
                    (&mut panel[shape.at(group, index)], self.within(shape.parts, index));
                // SAFETY: each is an entry of the strip.
                unsafe {
                    if self.step == Some(0) {
                        *vector = V::splat(self.operand.get(starts[0] + within));
                    } else {
                        for (lane, start) in vector.lanes_mut().iter_mut().zip(starts) {
                            *lane = self.operand.get(start + within);
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn write_singly<V: Vector>(&self, shape: Shape, panel: &[V]) {
        for group in 0..shape.vectors {
            let (starts, lanes) = self.group::<V>(group);
            for index in 0..shape.rows * shape.parts {
                let (vector, within) =
                    (&panel[shape.at(group, index)], self.within(shape.parts, index));
                for (&lane, start) in vector.lanes()[..lanes].iter().zip(starts) {
                    // SAFETY: each is an entry of the strip.
                    unsafe { self.operand.set(start + within, lane) };
                }
            }
        }
    }
}
