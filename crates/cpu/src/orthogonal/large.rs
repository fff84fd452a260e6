//! Large matrices, through faer.
//!
//! Its own QR drops a column that is nearly dependent, which would decide the rank for our callers, so
//! that is put together here from its block reflections. Its divide and conquer can lose most digits
//! where many values tie, so each result is checked, and has its vectors for that.

use batchlin_core::ops::orthogonal::{Problem, Task};
use bytemuck::cast_slice_mut;
use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect_back,
    make_householder_in_place, upgrade_householder_factor,
};
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::{temp_mat_scratch, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_traits::AsPrimitive;

use super::householder::Reflections;
use super::work::{Method, Work, power, range};
use crate::simd::{Float, Vector};

pub(super) trait Scalar: Float + faer::traits::RealField {}

impl Scalar for f32 {}
impl Scalar for f64 {}

/// The columns of a panel of QR.
const PANEL: usize = 32;
/// The rows that check a result. They miss an error of three times the limit about once in 100,000 columns, and
/// one of ten times once in 10¹³.
const PROBES: usize = 16;

/// Whether threads share each matrix. That turns on its size alone, as its bits might on this.
pub(super) fn is_shared(problem: &Problem) -> bool {
    problem.dims().into_iter().all(|dim| dim > 512)
}

fn threads(problem: &Problem) -> Par {
    match is_shared(problem) {
        #[cfg(not(target_family = "wasm"))]
        true => Par::rayon(0),
        _ => Par::Seq,
    }
}

pub(super) fn scratch_bytes<T: Scalar>(problem: &Problem) -> usize {
    let ([m, n], par) = (problem.dims(), threads(problem));
    let (thin, all) = (ComputeSvdVectors::Thin, ComputeEigenvectors::Yes);
    let needs = match problem.task {
        Task::Qr => temp_mat_scratch::<T>(PANEL.min(m), n).array(2),
        Task::Eigh => evd::self_adjoint_evd_scratch::<T>(n, all, par, Default::default()),
        Task::Svd => svd::svd_scratch::<T>(n, n, thin, thin, par, Default::default()),
    };
    StackReq::unaligned_bytes_required(&needs).saturating_add(128)
}

pub(super) struct Faer<'a> {
    memory: &'a mut [u8],
    par: Par,
}

impl<'a> Faer<'a> {
    pub fn new(problem: &Problem, memory: &'a mut [u8]) -> Self {
        Self { memory, par: threads(problem) }
    }

    /// The triangular factors of QR's panels, side by side, and what is left.
    fn parts<T: Scalar>(&mut self, k: usize) -> (MatMut<'_, T>, &mut MemStack) {
        let (skip, rows) = (self.memory.as_ptr().align_offset(64), PANEL.min(k));
        let (own, rest) = self.memory[skip..].split_at_mut(rows * k * size_of::<T>());
        (MatMut::from_column_major_slice_mut(cast_slice_mut(own), rows, k), stack(rest))
    }
}

fn stack(memory: &mut [u8]) -> &mut MemStack {
    // SAFETY: faer writes only numbers there, so every byte stays initialized.
    MemStack::new(unsafe {
        std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), memory.len())
    })
}

fn matrix<V: Vector>(data: &mut [V], [m, n]: [usize; 2]) -> MatMut<'_, V::Lane> {
    MatMut::from_column_major_slice_mut(cast_slice_mut(&mut data[..m * n]), m, n)
}

/// Factors a panel by halves, and leaves the triangle of its block reflection in `t`.
fn panel<T: Scalar>(mut a: MatMut<T>, mut t: MatMut<T>, par: Par, stack: &mut MemStack) {
    let width = a.ncols();
    if width == 1 {
        let (mut head, rest) = a.col_mut(0).split_at_row_mut(1);
        return t.fill(make_householder_in_place(&mut head[0], rest).tau);
    }
    let half = width.next_power_of_two() / 2;
    let (mut left, mut right) = a.rb_mut().split_at_col_mut(half);
    let (mut first, _, _, second) = t.rb_mut().split_at_mut(half, half);
    panel(left.rb_mut(), first.rb_mut(), par, stack);
    reflect_back(left.rb(), first.rb(), Conj::No, right.rb_mut(), par, stack);
    panel(right.get_mut(half.., ..), second, par, stack);
    upgrade_householder_factor(t, a.rb(), width, half, par);
}

impl<V: Vector<Lane: Scalar>> Method<V> for Faer<'_> {
    fn triangulate(&mut self, work: &mut Work<V>) {
        let (k, par, mut a) = (work.d.len(), self.par, matrix(work.x, work.dims));
        let (mut triangles, stack) = self.parts(k);
        for start in (0..k).step_by(PANEL) {
            let width = PANEL.min(k - start);
            let (mut own, rest) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(width);
            let mut t = triangles.rb_mut().submatrix_mut(0, start, width, width);
            panel(own.rb_mut(), t.rb_mut(), Par::Seq, stack);
            reflect_back(own.rb(), t.rb(), Conj::No, rest, par, stack);
        }
        work.d.iter_mut().enumerate().for_each(|(j, entry)| *entry = V::splat(a[(j, j)]));
    }

    fn expand(&mut self, work: &mut Work<V>) {
        let (m, k, par) = (work.dims[0], work.d.len(), self.par);
        let (triangles, stack) = self.parts(k);
        work.tile[..m * k].fill(V::zero());
        (0..k).for_each(|j| work.tile[j * m + j] = V::of(1.0));
        let (a, mut q) = (matrix(work.x, work.dims), matrix(work.tile, [m, k]));
        for start in (0..k).step_by(PANEL).rev() {
            let width = PANEL.min(k - start);
            let (own, t) = (
                a.rb().get(start.., start..start + width),
                triangles.rb().submatrix(0, start, width, width),
            );
            reflect(own, t, Conj::No, q.rb_mut().get_mut(start.., start..), par, stack);
        }
        work.x[m..][..m * k].copy_from_slice(&work.tile[..m * k]);
    }

    fn diagonalize(&mut self, work: &mut Work<V>) {
        let (dims @ [n, _], stack) = (work.dims, stack(self.memory));
        let is_svd = work.task == Task::Svd;
        // Zeros, which stand for items that are bad or not needed, are their own decomposition.
        if work.x[..n * n].iter().all(|entry| V::any(entry.eq(V::zero()))) {
            work.d.fill(V::zero());
            for vectors in [&mut work.x[if is_svd { n } else { 0 }..], work.y] {
                vectors.fill(V::zero());
                vectors.iter_mut().step_by(n + 1).for_each(|entry| *entry = V::of(1.0));
            }
            return;
        }
        // faer's thresholds suit entries near 1.
        let scale = power::<V>(range::<V>().top);
        work.tile.iter_mut().zip(work.x.iter()).for_each(|(to, &from)| *to = from / scale);
        let (a, values) =
            (matrix(work.tile, dims), DiagMut::from_slice_mut(cast_slice_mut(work.d)));
        let converged = if is_svd {
            let [u, v] = [&mut work.x[n..], work.y].map(|own| Some(matrix(own, dims)));
            svd::svd(a.rb(), values, u, v, self.par, stack, Default::default()).is_ok()
        } else {
            let v = Some(matrix(work.x, dims));
            evd::self_adjoint_evd(a.rb(), values, v, self.par, stack, Default::default()).is_ok()
        };
        if converged && self.is_accurate(work) {
            return work.d.iter_mut().for_each(|value| *value = *value * scale);
        }
        work.x.iter_mut().zip(work.tile.iter()).for_each(|(to, &from)| *to = from * scale);
        Reflections.diagonalize(work);
    }
}

impl Faer<'_> {
    /// LAPACK's tests, with a third of their limit. The tile holds the matrix.
    ///
    /// Whole products would add a third to the time. Rows of noise with variance 1 times an error `E` give the
    /// length of each of its columns, and `√n` times that bounds the 1-norm.
    fn is_accurate<V: Vector<Lane: Scalar>>(&mut self, work: &mut Work<V>) -> bool {
        let (dims @ [n, _], is_svd, par) = (work.dims, work.task == Task::Svd, self.par);
        let (a, u) =
            (matrix(work.tile, dims), matrix(&mut work.x[if is_svd { n } else { 0 }..], dims));
        let own = is_svd.then(|| matrix(work.y, dims));
        let (a, u, v) = (a.rb(), u.rb(), own.as_ref().map_or(u.rb(), |own| own.rb()));
        let (mut room, _) = temp_mat_zeroed::<V::Lane, _, _>(3 * PROBES, n, stack(self.memory));
        let (mut noise, rest) = room.as_mat_mut().split_at_row_mut(PROBES);
        let ((mut first, mut second), mut state) = (rest.split_at_row_mut(PROBES), 1u64);
        for at in 0..PROBES * n {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            noise[(at / n, at % n)] =
                Float::of(state as i64 as f64 / i64::MAX as f64 * 3f64.sqrt());
        }
        let limit =
            5.0 * <V::Lane as num_traits::Float>::epsilon().as_() * ((n * PROBES) as f64).sqrt();
        let times = |to: MatMut<V::Lane>, x: MatRef<V::Lane>, y: MatRef<V::Lane>| {
            matmul(to, Accum::Replace, x, y, Float::of(1.0), par)
        };
        // Whether `x y` is `U` times the values, or else the identity.
        let mut is_near = |x, y, size: f64, is_residual: bool| {
            times(first.rb_mut(), noise.rb(), x);
            times(second.rb_mut(), first.rb(), y);
            if is_residual {
                times(first.rb_mut(), noise.rb(), u);
            }
            (0..n).all(|j| {
                let expected = |i| {
                    if is_residual { first[(i, j)] * work.d[j].lanes()[0] } else { noise[(i, j)] }
                };
                let squares = (0..PROBES).map(|i| (second[(i, j)] - expected(i)).as_().powi(2));
                squares.sum::<f64>().sqrt() <= limit * size
            })
        };
        let norm = a.col_iter().map(|column| column.norm_l1().as_()).fold(0.0, f64::max);
        is_near(a, v, norm, true)
            && is_near(u.transpose(), u, 1.0, false)
            && (!is_svd || is_near(v.transpose(), v, 1.0, false))
    }
}
