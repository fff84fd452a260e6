//! A batch of systems as a backend sees it: sizes, options and offsets.

use super::{Axis, Method, Options, Shapes};
use crate::{Batch, Error, Result};

/// Where an operand keeps its entries for each system, in elements.
#[derive(Clone, Debug)]
pub struct Lines {
    /// Where each system starts.
    pub batch: Batch,
    /// From there to row 0, which lies outside the buffer if a band has no corner slot.
    pub origin: isize,
    /// From one row to the next.
    pub row_stride: usize,
    /// From a real part to its imaginary part.
    pub part_stride: usize,
    /// From the system's start to the entry of an off-diagonal band that wraps around.
    pub corner: usize,
    /// Whether the row of that entry may be read like the others.
    pub has_corner_slot: bool,
    /// The elements that a buffer needs.
    pub span: usize,
}

impl Lines {
    pub(super) fn new(
        batch: Batch,
        len: usize,
        row_stride: usize,
        part_stride: Option<usize>,
    ) -> Self {
        let (parts, part_stride) = part_stride.map_or((1, 0), |stride| (2, stride));
        let span = batch.span(&[(len, row_stride), (parts, part_stride)]);
        Self { batch, origin: 0, row_stride, part_stride, corner: 0, has_corner_slot: true, span }
    }

    pub(super) fn into_lower(self, short: bool) -> Self {
        if short { self.shifted(-1) } else { self }
    }

    pub(super) fn into_upper(self, rows: usize, short: bool) -> Self {
        let corner = rows.saturating_sub(1).wrapping_mul(self.row_stride);
        Self { corner, has_corner_slot: !short, ..self }
    }

    /// The band whose row i is this one's row `i + rows`.
    fn shifted(self, rows: isize) -> Self {
        let origin = self.origin.wrapping_add(rows.wrapping_mul(self.row_stride as isize));
        Self { origin, has_corner_slot: false, ..self }
    }

    /// From a system's start to `row`. It wraps around for a corner that has no slot.
    #[inline(always)]
    pub fn row(&self, row: usize) -> usize {
        row.wrapping_mul(self.row_stride).wrapping_add_signed(self.origin)
    }
}

/// A checked batch of systems.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// The rows of each system.
    pub rows: usize,
    /// The number of systems.
    pub count: usize,
    /// How many consecutive systems share each row of the output: 1 along the last dim.
    pub neighbours: usize,
    /// How many consecutive systems have one matrix, going by the shapes and not the strides.
    pub sharing: usize,
    /// The algorithm of a solve.
    pub method: Method,
    /// Whether the corner entries wrap around.
    pub periodic: bool,
    /// Whether entries are complex.
    pub complex: bool,
    /// Whether the bands stand for their complex conjugates.
    pub conjugated: bool,
    /// The band below the diagonal.
    pub lower: Lines,
    /// The diagonal.
    pub diag: Lines,
    /// The band above the diagonal.
    pub upper: Lines,
    /// The right side of a solve, or the vector of a product.
    pub input: Lines,
    /// The result. No two of its entries overlap.
    pub output: Lines,
}

impl Problem {
    /// The problem of the conjugate transposes. Its lower band lies in the buffer of this one's
    /// upper band and the other way round, so it exchanges those among a routine's `buffers`.
    pub fn adjoint<T>(self, buffers: &mut [T; 5]) -> Self {
        buffers.swap(0, 2);
        Self {
            lower: self.upper.shifted(-1),
            upper: self.lower.shifted(1),
            conjugated: !self.conjugated,
            ..self
        }
    }

    /// The elements of one entry.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.complex)
    }

    /// Whether there is nothing to compute.
    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.count == 0
    }
}

/// A batch of tridiagonal systems in the interleaved layout of cuSPARSE and rocSPARSE, for the
/// buffer API: row i of system j lies at `i * batch_stride + j` in each band and in the right side.
///
/// All three bands have m rows. Row 0 of the lower one and row m - 1 of the upper one are unused,
/// unless the systems are periodic.
///
/// ```
/// # use batchlin::{Interleaved, Method};
/// // 100 systems of 64 rows, in buffers whose rows hold 128 numbers.
/// let systems = Interleaved::new(64, 100).batch_stride(128).method(Method::Qr);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Interleaved {
    rows: usize,
    batch_count: usize,
    batch_stride: usize,
    options: Options,
}

impl Interleaved {
    /// `batch_count` real systems of `m` rows, without gaps, solved by [`Method::Auto`].
    ///
    /// ```
    /// let systems = batchlin::Interleaved::new(2, 1);
    /// let (bands, mut b): ([&[f64]; 3], _) = ([&[0., 1.], &[2., 3.], &[1., 0.]], [4., 7.]);
    /// # let mut workspace = vec![0.; batchlin::cpu::gtsv_interleaved_workspace_len::<f64>(&systems)?];
    /// batchlin::cpu::gtsv_interleaved(&systems, bands, &mut b, None, &mut workspace)?;
    /// assert_eq!(b.map(f64::round), [1., 2.]);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    pub fn new(m: usize, batch_count: usize) -> Self {
        let options = Options { axis: Axis::FromStart(0), ..Options::default() };
        Self { rows: m, batch_count, batch_stride: batch_count, options }
    }

    /// Sets the entries from one row to the next, which must be at least the batch count.
    ///
    /// ```
    /// // Each 9 lies in a gap, and is neither read nor written.
    /// let systems = batchlin::Interleaved::new(2, 1).batch_stride(2);
    /// let (bands, mut b): ([&[f64]; 3], _) = ([&[0., 9., 1.], &[2., 9., 3.], &[1., 9., 0.]], [4., 9., 7.]);
    /// # let mut workspace = vec![0.; batchlin::cpu::gtsv_interleaved_workspace_len::<f64>(&systems)?];
    /// batchlin::cpu::gtsv_interleaved(&systems, bands, &mut b, None, &mut workspace)?;
    /// assert_eq!(b.map(f64::round), [1., 9., 2.]);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    #[must_use]
    pub fn batch_stride(self, batch_stride: usize) -> Self {
        Self { batch_stride, ..self }
    }

    /// Sets the algorithm.
    ///
    /// ```
    /// let systems = batchlin::Interleaved::new(2, 1).method(batchlin::Method::Qr);
    /// let (bands, mut b): ([&[f64]; 3], _) = ([&[0., 1.], &[0., 0.], &[1., 0.]], [3., 4.]);
    /// # let mut workspace = vec![0.; batchlin::cpu::gtsv_interleaved_workspace_len::<f64>(&systems)?];
    /// batchlin::cpu::gtsv_interleaved(&systems, bands, &mut b, None, &mut workspace)?;
    /// assert_eq!(b.map(f64::round), [4., 3.]);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    #[must_use]
    pub fn method(mut self, method: Method) -> Self {
        self.options.method = method;
        self
    }

    /// Makes the two corner entries wrap around.
    ///
    /// ```
    /// let systems = batchlin::Interleaved::new(3, 1).periodic();
    /// let (bands, mut b): ([&[f64]; 3], _) = ([&[1.; 3], &[4.; 3], &[1., 1., 2.]], [9., 12., 16.]);
    /// # let mut workspace = vec![0.; batchlin::cpu::gtsv_interleaved_workspace_len::<f64>(&systems)?];
    /// batchlin::cpu::gtsv_interleaved(&systems, bands, &mut b, None, &mut workspace)?;
    /// assert_eq!(b.map(f64::round), [1., 2., 3.]);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    #[must_use]
    pub fn periodic(mut self) -> Self {
        self.options.periodic = true;
        self
    }

    /// Makes each entry two elements: its real part, then its imaginary part.
    ///
    /// ```
    /// // i x = -3 + 2i
    /// let systems = batchlin::Interleaved::new(1, 1).complex();
    /// let (bands, mut b): ([&[f64]; 3], _) = ([&[0., 0.], &[0., 1.], &[0., 0.]], [-3., 2.]);
    /// # let mut workspace = vec![0.; batchlin::cpu::gtsv_interleaved_workspace_len::<f64>(&systems)?];
    /// batchlin::cpu::gtsv_interleaved(&systems, bands, &mut b, None, &mut workspace)?;
    /// assert_eq!(b.map(f64::round), [2., 3.]);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    #[must_use]
    pub fn complex(mut self) -> Self {
        self.options.complex = true;
        self
    }

    /// The problem whose solution replaces its right side.
    #[doc(hidden)]
    pub fn problem(&self, op: &'static str) -> Result<Problem> {
        if self.batch_stride < self.batch_count {
            let expected = format!("at least the batch count, {}", self.batch_count);
            return Err(Error::argument(op, "batch_stride", expected, self.batch_stride));
        }
        let parts = 1 + usize::from(self.options.complex);
        let dims = &[self.rows, self.batch_count, 2][..parts + 1];
        let strides = &[self.batch_stride.saturating_mul(parts), parts, 1][..parts + 1];
        let shapes = Shapes::check(op, self.options, [dims; 3], Some(("b", dims)))?;
        let problem = shapes.problem([strides; 4]);
        Ok(Problem { output: problem.input.clone(), ..problem })
    }
}
