//! Factorizations with orthonormal factors: `Q R`, `V Λ Vᵀ` and `U S Vᵀ`.

mod call;
mod handle;
mod problem;
mod projection;
mod shapes;

pub use call::OrthogonalCall;
pub(crate) use call::factors;
pub use handle::{eigh, eigvalsh, qr, svd, svdvals};
pub use problem::{Problem, Range, STALL, Task, sweeps};
pub use projection::Projection;
