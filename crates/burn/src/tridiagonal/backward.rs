//! Backward passes: a fused routine where the backend has one, and core's rule otherwise.

use batchlin_core::tridiagonal::rules::{self, Map};
use batchlin_core::tridiagonal::{Role, Routine};
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::strategy::CheckpointStrategy;
use burn_core::backend::tensor::FloatTensor;
use burn_core::backend::{AutodiffBackend, Backend, TensorMetadata};

use crate::algebra::{Term, sure};
use crate::backend::{Kernels, Pullback, Tensors, attach, run};
use crate::call::{BandCall, Call};
use crate::slots::{Slots, filled};

/// Runs a call of which some operand wants a gradient.
pub(crate) fn tracked<B: Kernels, C: CheckpointStrategy>(
    call: BandCall,
    Tensors(operands): Tensors<Autodiff<B, C>>,
) -> Tensors<Autodiff<B, C>> {
    let plain = operands.as_ref().floats.map(|slot| slot.map(|x| x.primitive().clone()));
    let Slots { floats: [result, sign, ..], ints } =
        run::<B>(Call::Bands(call.clone()), plain, None);
    let [lower, diag, upper, vector, _] = operands.floats;
    let [lower, diag, upper] = &[lower, diag, upper].map(filled);
    let bands = Bands { call, bands: [lower, diag, upper].map(|band| band.primitive().clone()) };
    let result = match &vector {
        Some(vector) => attach::<B, C, _, 4>(filled(result), [lower, diag, upper, vector], |y| {
            let x = if bands.map().inverse { y } else { vector.primitive() };
            OfMap { bands, x: x.clone() }
        }),
        None => attach::<B, C, _, 3>(filled(result), [lower, diag, upper], |_| OfLogDet(bands)),
    };
    Tensors(Slots::new([Some(result), sign.map(Autodiff::<B, C>::from_inner)], ints))
}

/// The forward call and its bands.
#[derive(Clone, Debug)]
struct Bands<B: Backend> {
    call: BandCall,
    bands: [FloatTensor<B>; 3],
}

impl<B: Kernels> Bands<B> {
    fn map(&self) -> Map {
        Map { inverse: self.call.routine != Routine::Product, adjoint: false }
    }

    /// Runs a routine on the bands and on `vectors`, which have the shape of the result.
    fn run(&self, routine: Routine, vectors: &[&FloatTensor<B>]) -> [Option<FloatTensor<B>>; 5] {
        let mut call = BandCall { routine, ..self.call.clone() };
        if !vectors.is_empty() {
            (*call.shapes, call.adjoint) = (call.shapes.with_full_input(), true);
        }
        let operands = self.bands.iter().chain(vectors.iter().copied()).cloned().map(Some);
        run::<B>(Call::Bands(call), operands, None).floats
    }

    fn is_empty(&self) -> bool {
        self.call.shapes.result().contains(&0)
    }

    /// The gradient of an operand, from one in the shape of the result unless that is empty.
    fn fitted(&self, role: Role, full: Option<FloatTensor<B>>) -> FloatTensor<B> {
        let BandCall { shapes, dtype, .. } = &self.call;
        let dims = shapes.given(role);
        match full.filter(|_| !dims.contains(&0)) {
            Some(full) if full.shape()[..] == *dims && full.dtype() == *dtype => full,
            Some(full) => sure(rules::fit(shapes, role, &Term::<B>::new(full))).rounded(*dtype),
            None => {
                let shape = dims.iter().copied().collect();
                B::float_zeros(shape, &self.bands[1].device(), (*dtype).into())
            }
        }
    }
}

#[derive(Clone, Debug)]
struct OfMap<B: Backend> {
    bands: Bands<B>,
    /// The solution, or the vector that was multiplied.
    x: FloatTensor<B>,
}

impl<B: Kernels> OfMap<B> {
    /// The gradients in the shape of the result.
    fn unfitted(&self, grad: FloatTensor<B>, wanted: [bool; 3]) -> [Option<FloatTensor<B>>; 4] {
        let (bands, map, shapes) = (&self.bands, self.bands.map(), &self.bands.call.shapes);
        if map.inverse && B::FUSES_GRADIENTS {
            let [b, lower, diag, upper, _] =
                bands.run(Routine::SolveBackward { bands: wanted }, &[&grad, &self.x]);
            return [lower, diag, upper, b];
        }
        let routine = if map.inverse { Routine::Solve { info: false } } else { Routine::Product };
        let [pulled, ..] = bands.run(routine, &[&grad]);
        let x = Term::<B>::new(self.x.clone()).expanded(shapes.result());
        let terms = [&x, &Term::new(grad), &Term::new(filled(pulled))];
        sure(rules::map_gradients(shapes, map, terms, wanted)).map(|full| Some(full?.float()))
    }
}

impl<B: Kernels> Pullback<B, 4> for OfMap<B> {
    fn gradients(self, grad: FloatTensor<B>, wanted: [bool; 4]) -> [Option<FloatTensor<B>>; 4] {
        let [bands @ .., _] = wanted;
        let mut full =
            if self.bands.is_empty() { [const { None }; 4] } else { self.unfitted(grad, bands) };
        Role::ALL.map(|role| {
            wanted[role as usize].then(|| self.bands.fitted(role, full[role as usize].take()))
        })
    }
}

#[derive(Clone, Debug)]
struct OfLogDet<B: Backend>(Bands<B>);

impl<B: Kernels> Pullback<B, 3> for OfLogDet<B> {
    fn gradients(self, grad: FloatTensor<B>, wanted: [bool; 3]) -> [Option<FloatTensor<B>>; 3] {
        let (bands, grad) = (&self.0, Term::<B>::new(grad));
        let inverse = (!bands.is_empty()).then(|| {
            let [inverse, ..] = bands.run(Routine::LogDetGradient, &[]);
            Term::new(filled(inverse))
        });
        let full = |role, inverse| {
            sure(rules::log_det_gradient(&bands.call.shapes, role, inverse, &grad)).float()
        };
        Role::BANDS.map(|role| {
            let full = || inverse.as_ref().map(|inverse| full(role, inverse));
            wanted[role as usize].then(|| bands.fitted(role, full()))
        })
    }
}
