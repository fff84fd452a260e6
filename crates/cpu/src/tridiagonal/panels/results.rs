//! Writing a strip's results: solutions and their gradients, products, and info.

use std::ops::Range;

use bytemuck::cast_slice;

use super::Panels;
use crate::simd::Vector;
use crate::tridiagonal::number::Number;
use crate::tridiagonal::operand::Operand;
use crate::tridiagonal::strip::blocks;
use crate::tridiagonal::transfer::{Place, Shape};

impl<N: Number> Panels<'_, N> {
    /// Writes the product of the matrices and the input.
    #[inline(always)]
    pub fn multiply(&mut self) {
        let (job, vectors) = (self.job, self.vectors);
        for block in blocks(0..self.strip.rows, self.block) {
            let bands = self.read(&block, false);
            self.read_with_neighbours(&job.input, &block);
            for row in 0..block.len() {
                for group in 0..vectors {
                    let at = row * vectors + group;
                    let mut terms = [N::zero(); 3];
                    for band in 0..3 {
                        // SAFETY: the bands were just read, and their panels not used since.
                        terms[band] = unsafe { bands.entry(band, row, group) }
                            .times(self.rhs[at + band * vectors]);
                    }
                    self.rhs[at] = terms[1].plus(terms[0].plus(terms[2]));
                }
            }
            self.write(&job.output, &block, self.rhs);
        }
    }

    #[inline(always)]
    fn write(&self, operand: &Operand, block: &Range<usize>, values: &[N]) {
        let rows = self.rows_of(block);
        let shape = Shape { rows: rows.len(), vectors: self.vectors, parts: N::PARTS };
        // SAFETY: the rows lie in the strip.
        unsafe {
            Place::at_row(&self.strip, operand, rows.start)
                .write::<N::Real>(shape, cast_slice(values))
        };
    }

    /// Writes a block of the solution, and in a backward pass the gradients of the bands.
    #[inline(always)]
    pub fn write_solution(&mut self, block: &Range<usize>, solution: &mut [N]) {
        let solution = &mut solution[..block.len() * self.vectors];
        if self.job.is_backward() {
            self.silence(solution);
            if self.job.more_outputs.iter().any(Option::is_some) {
                self.write_band_gradients(block, solution);
            }
        }
        self.write(&self.job.output, block, solution);
    }

    /// A system that no gradient reaches gets zeros, even if it is singular.
    #[inline(always)]
    fn silence(&self, values: &mut [N]) {
        for row in values.chunks_exact_mut(self.vectors) {
            for (value, findings) in row.iter_mut().zip(&*self.findings) {
                *value = N::select(findings.reached.gt(N::Real::zero()), *value, N::zero());
            }
        }
    }

    /// Each is minus the adjoint solution times the conjugate of the unknown that it multiplies.
    #[inline(always)]
    fn write_band_gradients(&mut self, block: &Range<usize>, adjoint: &[N]) {
        let (job, rows, vectors) = (self.job, self.rows_of(block), self.vectors);
        self.read_with_neighbours(&job.extra, block);
        let products = std::mem::take(&mut self.diag);
        for (shift, band) in job.more_outputs.iter().enumerate() {
            let Some(band) = band else { continue };
            let products = &mut products[..adjoint.len()];
            for ((product, &h), x) in
                products.iter_mut().zip(adjoint).zip(&self.rhs[shift * vectors..])
            {
                *product = N::zero().minus_product(h, x.conjugate());
            }
            self.silence(products);
            match shift {
                _ if job.problem.periodic => {}
                0 if rows.start == 0 => products[..vectors].fill(N::zero()),
                2 if rows.end == job.problem.rows => {
                    products[adjoint.len() - vectors..].fill(N::zero())
                }
                _ => {}
            }
            self.write(band, block, products);
        }
        self.diag = products;
    }

    /// Reports the info of a strip of whole systems.
    #[inline(always)]
    pub fn report(&self) {
        if self.job.info.is_some() {
            for lane in 0..self.strip.lanes {
                let singular =
                    self.findings[lane / N::Real::LANES].singular.lanes()[lane % N::Real::LANES];
                // SAFETY: the system belongs to this strip.
                unsafe { self.job.report(self.strip.system + lane, singular > num_traits::zero()) };
            }
        }
    }
}
