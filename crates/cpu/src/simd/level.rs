//! Which instruction set this process uses.

use std::sync::OnceLock;

use batchlin_core::Element;

use super::pack::{Isa, Packed};
use super::{Float, Routine, Vector};

#[derive(Clone, Copy)]
enum Level {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

fn level() -> (Level, &'static str) {
    static CHOSEN: OnceLock<(Level, &str)> = OnceLock::new();
    *CHOSEN.get_or_init(|| {
        let best_first = [
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512, "avx512", pulp::x86::V4::is_available()),
            #[cfg(target_arch = "x86_64")]
            (
                Level::Avx2,
                "avx2",
                pulp::x86::V3::is_available() && is_x86_feature_detected!("f16c"),
            ),
            #[cfg(target_arch = "aarch64")]
            (Level::Neon, "neon", pulp::aarch64::Neon::is_available()),
            (Level::Scalar, "scalar", true),
        ];
        let cap = std::env::var("BATCHLIN_SIMD").unwrap_or_default();
        let start = best_first.iter().position(|&(_, name, _)| name == cap).unwrap_or(0);
        let found = best_first[start..].iter().find(|&&(_, _, available)| available);
        found.map_or((Level::Scalar, "scalar"), |&(level, name, _)| (level, name))
    })
}

/// The instruction set in use: `"avx512"`, `"avx2"`, `"neon"` or `"scalar"`.
///
/// It is the best that the CPU has, or at most the one that `BATCHLIN_SIMD` names.
///
/// ```
/// assert!(["avx512", "avx2", "neon", "scalar"].contains(&batchlin::cpu::simd_level()));
/// ```
pub fn simd_level() -> &'static str {
    level().1
}

/// Runs `routine` with the widest vectors that the CPU has.
pub(crate) fn dispatch<T: Float, R: Routine<T>>(routine: R) -> R::Output {
    fn with<S: Isa, T: Float, R: Routine<T>>(routine: R) -> R::Output {
        S::enter(
            #[inline(always)]
            || routine.run::<<T as Packed>::Pack<S>>(),
        )
    }
    match level().0 {
        Level::Scalar => with::<pulp::Scalar, T, R>(routine),
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => with::<pulp::x86::V3, T, R>(routine),
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => with::<pulp::x86::V4, T, R>(routine),
        #[cfg(target_arch = "aarch64")]
        Level::Neon => with::<pulp::aarch64::Neon, T, R>(routine),
    }
}

/// [`dispatch`] in the type that `element` is computed in.
pub(crate) fn dispatch_for<R, O>(element: Element, routine: R) -> O
where
    R: Routine<f32, Output = O> + Routine<f64, Output = O>,
{
    match element.compute() {
        Element::F64 => dispatch::<f64, R>(routine),
        _ => dispatch::<f32, R>(routine),
    }
}

/// The numbers in the vectors that `element` is computed in.
pub(crate) fn lanes(element: Element) -> usize {
    struct Count;
    impl<T> Routine<T> for Count {
        type Output = usize;
        fn run<V: Vector<Lane = T>>(self) -> usize {
            V::LANES
        }
    }
    dispatch_for(element, Count)
}
