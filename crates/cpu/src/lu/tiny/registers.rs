//! The arithmetic of [`lanes`](crate::lu::lanes), in the same order, on arrays that stay in registers.

use crate::lu::determinant::plain_product;
use crate::lu::lanes::{eliminated, index};
use crate::simd::Vector;

#[inline(always)]
fn swap<V: Vector>(mask: V::Mask, a: V, b: V) -> (V, V) {
    (V::select(mask, b, a), V::select(mask, a, b))
}

/// Runs `$body` for each `$k` below `N`. The compiler would not unroll a loop around others.
macro_rules! each_step {
    (|$k:ident| $body:block) => {
        each_step!(|$k| $body, 0 1 2 3 4 5 6 7)
    };
    (|$k:ident| $body:block, $($step:literal)*) => {$(
        let $k: usize = $step;
        if $k < N $body
    )*};
}

/// One matrix a lane. No pivot is above its step.
pub(super) struct Factors<V, const N: usize> {
    pub packed: [[V; N]; N],
    pub pivots: [V; N],
}

impl<V: Vector, const N: usize> Factors<V, N> {
    #[inline(always)]
    pub fn of(mut a: [[V; N]; N]) -> Self {
        let mut pivots = [V::zero(); N];
        each_step!(|k| {
            let mut largest = a[k][k].abs();
            pivots[k] = index(k);
            for i in k + 1..N {
                let better = a[i][k].abs().gt(largest);
                largest = V::select(better, a[i][k].abs(), largest);
                pivots[k] = V::select(better, index(i), pivots[k]);
            }
            for i in k + 1..N {
                for j in 0..N {
                    (a[k][j], a[i][j]) = swap(pivots[k].eq(index(i)), a[k][j], a[i][j]);
                }
            }
            let divisor = V::select(a[k][k].eq(V::zero()), V::of(1.0), a[k][k]);
            for i in k + 1..N {
                a[i][k] = a[i][k] / divisor;
                for j in k + 1..N {
                    a[i][j] = eliminated(a[i][j], a[i][k], a[k][j], (N, N));
                }
            }
        });
        Self { packed: a, pivots }
    }

    #[inline(always)]
    pub fn info(&self) -> V {
        let mut info = V::zero();
        for k in (0..N).rev() {
            info = V::select(self.packed[k][k].eq(V::zero()), index(k + 1), info);
        }
        info
    }

    /// NaN in the lanes that are singular or not finite, and `x` in the others.
    #[inline(always)]
    fn spoil(&self, mut x: [V; N]) -> [V; N] {
        let mut regular = V::zero().eq(V::zero());
        for k in 0..N {
            let size = self.packed[k][k].abs();
            regular = V::and(regular, V::and(size.gt(V::zero()), V::of(f64::INFINITY).gt(size)));
        }
        for x in &mut x {
            *x = V::select(regular, *x, V::of(f64::NAN));
        }
        x
    }

    #[inline(always)]
    fn swap_rows(&self, x: &mut [V; N], k: usize) {
        for i in k + 1..N {
            (x[k], x[i]) = swap(self.pivots[k].eq(index(i)), x[k], x[i]);
        }
    }

    #[inline(always)]
    pub fn solve(&self, mut x: [V; N]) -> [V; N] {
        each_step!(|k| {
            self.swap_rows(&mut x, k);
            for j in 0..k {
                x[k] = x[k].sub_product(self.packed[k][j], x[j]);
            }
        });
        each_step!(|step| {
            let k = N - 1 - step;
            for j in (k + 1..N).rev() {
                x[k] = x[k].sub_product(self.packed[k][j], x[j]);
            }
            x[k] = x[k] / self.packed[k][k];
        });
        self.spoil(x)
    }

    #[inline(always)]
    pub fn inverse(&self) -> [[V; N]; N] {
        let mut inverse = [[V::zero(); N]; N];
        each_step!(|j| {
            let mut unit = [V::zero(); N];
            unit[j] = V::of(1.0);
            let column = self.solve(unit);
            for i in 0..N {
                inverse[i][j] = column[i];
            }
        });
        inverse
    }

    /// NaN in the lanes that need more care.
    #[inline(always)]
    pub fn plain_determinants(&self) -> V {
        plain_product((0..N).map(
            #[inline(always)]
            |k| (self.packed[k][k], self.pivots[k].eq(index(k))),
        ))
    }

    /// The gradients of the right side and of the matrix, from `h`, that of the solution `x`.
    #[inline(always)]
    pub fn gradients(&self, mut h: [V; N], x: [V; N]) -> ([V; N], [[V; N]; N]) {
        let mut silent = V::zero().eq(V::zero());
        each_step!(|k| {
            silent = V::and(silent, h[k].eq(V::zero()));
            for j in 0..k {
                h[k] = h[k].sub_product(self.packed[j][k], h[j]);
            }
            h[k] = h[k] / self.packed[k][k];
        });
        each_step!(|step| {
            let k = N - 1 - step;
            for j in (k + 1..N).rev() {
                h[k] = h[k].sub_product(self.packed[j][k], h[j]);
            }
        });
        each_step!(|step| { self.swap_rows(&mut h, N - 1 - step) });
        let (mut h, mut product) = (self.spoil(h), [[V::zero(); N]; N]);
        for i in 0..N {
            h[i] = V::select(silent, V::zero(), h[i]);
            for j in 0..N {
                product[i][j] = -(h[i] * V::select(silent, V::zero(), x[j]));
            }
        }
        (h, product)
    }
}
