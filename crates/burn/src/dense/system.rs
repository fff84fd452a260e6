//! Matrices or their factors, and the calls that can be made on them.

use batchlin_core::{Pivoting, Source, Task, broadcast, operands};
use burn_core::backend::tensor::{FloatTensor, IntTensor};
use burn_core::backend::{Backend, DType, Dispatch, DispatchTensor, TensorMetadata};

use crate::backend::{Kernels, run};
use crate::call::{Call, DenseCall, shape};
use crate::check::{OrPanic, element, refuse, same_device, supported};
use crate::slots::{Slots, filled};

/// Matrices as the routines read them.
#[derive(Clone, Debug)]
pub(super) struct System<B: Backend> {
    pub source: Source,
    /// What `source` says.
    pub a: FloatTensor<B>,
    pub pivots: Option<IntTensor<B>>,
    /// Whether the factors were made without pivoting.
    pub breakdown: bool,
    /// The matrix that the factors came from, if it wants a gradient. Otherwise that goes to `a`.
    pub matrix: Option<FloatTensor<B>>,
}

impl<B: Kernels> System<B> {
    pub fn new(source: Source, a: FloatTensor<B>) -> Self {
        let breakdown = source == Source::Matrix(Pivoting::None);
        Self { source, a, pivots: None, breakdown, matrix: None }
    }

    pub fn factors(packed: FloatTensor<B>, pivots: IntTensor<B>, breakdown: bool) -> Self {
        Self { pivots: Some(pivots), breakdown, ..Self::new(Source::Factors, packed) }
    }

    /// A call whose results have the batch dims and the dtype of `a`.
    pub fn call(&self, op: &'static str, task: Task) -> DenseCall {
        DenseCall {
            breakdown: self.breakdown,
            second: (task == Task::Det { log: true }).then(|| self.a.dtype()),
            ..DenseCall::new(op, self.source, task, (self.a.shape(), self.a.dtype()))
        }
    }

    /// A call on right sides that are known to fit, whose result has their dtype.
    pub fn call_with(&self, op: &'static str, task: Task, b: &FloatTensor<B>) -> DenseCall {
        let (own, sides, at) = (self.a.shape(), b.shape(), self.a.rank() - 2);
        let batch = broadcast(&own[..at], &sides[..at]).expect("the batch dims were checked");
        let dims = shape(&batch, own[at], own[at]);
        DenseCall { dims, sides: sides[at + 1], result: b.dtype(), ..self.call(op, task) }
    }

    /// Whether a call uses a matrix other than once.
    fn is_shared_in(&self, call: &DenseCall) -> bool {
        self.a.shape() != call.dims
    }

    pub fn run(
        &self,
        call: DenseCall,
        b: Option<FloatTensor<B>>,
        x: Option<FloatTensor<B>>,
    ) -> Slots<FloatTensor<B>, IntTensor<B>> {
        let floats = [Some(self.a.clone()), b, x, self.matrix.clone()];
        run::<B>(Call::Dense(call), floats, self.pivots.clone())
    }

    pub fn result(&self, call: DenseCall, b: Option<FloatTensor<B>>) -> FloatTensor<B> {
        let [_, result, ..] = self.run(call, b, None).floats;
        filled(result)
    }
}

/// The checks of the public methods.
impl System<Dispatch> {
    #[track_caller]
    pub fn check(&self, op: &'static str, argument: &'static str) {
        operands::matrices(op, argument, &self.a.shape()).or_panic();
        element(op, argument, self.a.dtype());
        supported(op, &self.a);
    }

    /// The factors of a matrix, and their info.
    pub fn factor(self, op: &'static str) -> (Self, DispatchTensor) {
        let Slots { floats: [packed, ..], ints: [pivots, info] } =
            self.run(self.call(op, Task::Factor), None, None);
        let factors = Self::factors(filled(packed), filled(pivots), self.breakdown);
        // A matrix that wants no gradient is let go.
        let tracked = burn_core::tensor::Tensor::<1>::from_dispatch(self.a.clone()).is_tracked();
        (Self { matrix: tracked.then_some(self.a), ..factors }, filled(info))
    }

    #[track_caller]
    pub fn checked_solve(
        &self,
        op: &'static str,
        b: DispatchTensor,
        transposed: bool,
    ) -> DispatchTensor {
        operands::solve(op, &self.a.shape(), &b.shape(), false).or_panic();
        self.check(op, "a");
        same_device(op, "b", &b, &self.a);
        supported(op, &b);
        let (own, given) = (self.a.dtype(), b.dtype());
        let widens = self.source == Source::Factors && own == DType::F32;
        if given != own && !(widens && matches!(given, DType::F16 | DType::BF16)) {
            let others = if widens { ", F16 or BF16" } else { ", as a has" };
            refuse(op, "b", format!("dtype {own:?}{others}"), format!("{given:?}"));
        }
        let task = Task::Solve { transposed };
        let call = self.call_with(op, task, &b);
        if matches!(self.source, Source::Matrix(_)) && self.is_shared_in(&call) && !call.is_empty()
        {
            let factors = self.clone().factor(op).0;
            return factors.result(factors.call_with(op, task, &b), Some(b));
        }
        self.result(call, Some(b))
    }

    /// A task that takes no right sides: its result and, for `slogdet`, the sign.
    #[track_caller]
    pub fn apply(
        &self,
        op: &'static str,
        task: Task,
        dtype: DType,
    ) -> (DispatchTensor, Option<DispatchTensor>) {
        operands::square(op, &self.a.shape()).or_panic();
        self.check(op, "a");
        let call = self.call(op, task);
        let call = DenseCall { result: dtype, second: call.second.map(|_| dtype), ..call };
        let [_, result, sign, ..] = self.run(call, None, None).floats;
        (filled(result), sign)
    }
}
