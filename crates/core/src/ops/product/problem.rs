//! One product, as every backend takes it, and the other ways to see the same sums.

use crate::{Batch, Element, Matrices, Operand, Triangle};

/// One factor. That of member `j` of item `i` starts at `layout.batch.offset(i) + members.offset(j)`.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Factor {
    pub layout: Matrices,
    pub members: Batch,
    pub element: Element,
    /// Which argument it is: 0 or 1.
    pub slot: usize,
}

impl Factor {
    /// The elements that a buffer needs to hold it.
    pub fn span(&self) -> usize {
        match [self.layout.span(), self.members.span(&[])] {
            [0, _] | [_, 0] => 0,
            [own, members] => own.saturating_add(members - 1),
        }
    }

    fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }
}

/// For each item, `addend + scale Σ a b` over its members. The result is dense.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Problem {
    pub op: &'static str,
    pub a: Factor,
    pub b: Factor,
    pub addend: Option<Operand>,
    pub scale: f64,
    /// The factor, 0 or 1, whose zeros give zero even beside NaN.
    pub gradient: Option<usize>,
    /// Whether that factor, `G`, is square and stands for `G + Gᵀ`. Then it cannot be stacked or deepened.
    pub mirrored: bool,
    /// The part of a square result that is not made zero, if not all.
    pub keep: Option<Triangle>,
    pub result: Element,
}

impl Problem {
    /// The number of items.
    pub fn count(&self) -> usize {
        self.a.layout.batch.count()
    }

    /// The products that each item sums.
    pub fn members(&self) -> usize {
        self.a.members.count()
    }

    /// The rows, the inner size and the columns.
    pub fn dims(&self) -> [usize; 3] {
        [self.a.layout.rows, self.a.layout.cols, self.b.layout.cols]
    }

    /// The terms in each entry's sum.
    pub fn terms(&self) -> usize {
        self.members().saturating_mul(self.a.layout.cols)
    }

    /// The entries of the result.
    pub fn result_len(&self) -> usize {
        self.count() * self.a.layout.rows * self.b.layout.cols
    }

    /// The parts to cut each sum into, for at most `run` terms in one. Those are longer where the
    /// parts' results would outgrow the factors.
    pub fn parts(&self, run: usize) -> usize {
        let [rows, _, cols] = self.dims();
        (self.terms() / run.max(rows.min(cols))).max(1)
    }

    /// `bᵀ aᵀ`, which is stored the same if it is a single row or column.
    #[must_use]
    pub fn transposed(self) -> Self {
        let turned = |own: Operand| Operand { layout: own.layout.transposed(), ..own };
        Self {
            a: self.b.transposed(),
            b: self.a.transposed(),
            addend: self.addend.map(turned),
            gradient: self.gradient.map(|at| 1 - at),
            keep: self.keep.map(Triangle::transposed),
            ..self
        }
    }

    /// With the items that share a factor as the rows of one product, if their strides allow.
    #[must_use]
    pub fn stacked(self) -> Self {
        let is_shared = |own: &Factor| matches!(own.layout.batch.dims(), [(_, 0), ..]);
        if self.b.layout.cols == 1 && is_shared(&self.a) && !is_shared(&self.b) {
            let turned = self.clone().transposed();
            return turned.stack().unwrap_or(self);
        }
        self.stack().unwrap_or(self)
    }

    fn stack(&self) -> Option<Self> {
        let (&[(size, 0), ..], None) = (self.b.layout.batch.dims(), self.keep) else { return None };
        let taller = |own: &Matrices| {
            let (stride, batch) = own.batch.without_inner(size)?;
            let row_stride = if own.rows == 1 { stride } else { own.row_stride };
            let rows = own.rows * size;
            (stride == own.rows * row_stride).then(|| Matrices { batch, rows, row_stride, ..*own })
        };
        let mut stacked = self.clone();
        stacked.a.layout = taller(&self.a.layout)?;
        stacked.b.layout.batch = self.b.layout.batch.without_inner(size)?.1;
        if let Some(addend) = &mut stacked.addend {
            addend.layout = taller(&addend.layout)?;
        }
        Some(stacked)
    }

    /// With the innermost members as part of the inner size or, if they are more, in its place.
    #[must_use]
    pub fn deepened(mut self) -> Self {
        let inner = |own: &Factor| own.members.dims().first().map_or(1, |dim| dim.0);
        let (size, depth) = (inner(&self.a).min(inner(&self.b)), self.a.layout.cols);
        let (Some((a_step, a_rest)), Some((b_step, b_rest))) =
            (self.a.members.without_inner(size), self.b.members.without_inner(size))
        else {
            return self;
        };
        let (a, b) = (&mut self.a.layout, &mut self.b.layout);
        if (a_step, b_step) == (depth * a.col_stride, depth * b.row_stride) {
            (a.cols, b.rows) = (size * depth, size * depth);
            (self.a.members, self.b.members) = (a_rest, b_rest);
        } else if size > depth {
            self.a.members = a_rest.with_inner(depth, a.col_stride);
            self.b.members = b_rest.with_inner(depth, b.row_stride);
            (a.cols, a.col_stride, b.rows, b.row_stride) = (size, a_step, size, b_step);
        }
        self
    }
}
