//! How an op takes four inputs, when Candle allows three.
//!
//! The bands go into an op whose result, the token, is one meaningless number. The real op takes
//! the token and the fourth input, so a backward pass reaches it first. It leaves the bands'
//! gradients in a mailbox, and the token's op delivers them.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Tensor, bail};

pub(super) type BandGradients = [Option<Tensor>; 3];

/// Gradients on their way. Several threads may go backward over one graph, and rayon may start one
/// pass inside another on one thread, so each takes the last that its thread has left.
#[derive(Clone, Default)]
pub(super) struct Mailbox(Arc<Mutex<Vec<(ThreadId, BandGradients)>>>);

impl Mailbox {
    /// A tensor that stands for the bands in the graph. It has no graph if they have none.
    pub fn token(&self, [lower, diag, upper]: &[Tensor; 3]) -> Result<Tensor> {
        if [lower, diag, upper].iter().any(|band| band.track_op()) {
            lower.apply_op3(diag, upper, self.clone())
        } else {
            Ok(diag.clone())
        }
    }

    /// Leaves the bands' gradients, and returns the one that `token` must get for them to arrive.
    pub fn post(&self, token: &Tensor, gradients: BandGradients) -> Result<Option<Tensor>> {
        if !token.track_op() {
            return Ok(None);
        }
        let gradient = token.zeros_like()?;
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push((thread::current().id(), gradients));
        Ok(Some(gradient))
    }
}

fn placeholder<S: BackendStorage<Device: BackendDevice<Storage = S>>>(
    band: &S,
) -> Result<(S, Shape)> {
    Ok((band.device().zeros_impl(&().into(), band.dtype())?, ().into()))
}

impl CustomOp3 for Mailbox {
    fn name(&self) -> &'static str {
        "tridiagonal-bands"
    }

    fn cpu_fwd(
        &self,
        band: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        placeholder(band)
    }

    fn cuda_fwd(
        &self,
        band: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        placeholder(band)
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let mut letters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(at) = letters.iter().rposition(|(sender, _)| *sender == thread::current().id())
        else {
            bail!(
                "{}: a backward pass came here before it reached the op that takes them",
                self.name()
            )
        };
        Ok(letters.remove(at).1.into())
    }
}
