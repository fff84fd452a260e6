//! What a framework provides, once, for every operation to work in it.

use std::any::Any;
use std::borrow::Cow;
use std::fmt::Debug;

use crate::{Algebra, Dtype, Outcome, Slots, Spec};

/// An operation as adapters see it. Backends find their kernel for it by its type.
pub trait Named: Any + Debug + Send + Sync {
    /// The public operation, for errors.
    fn name(&self) -> &'static str;
}

/// An operation's arguments.
pub type Args<'a, T> = Slots<&'a T>;

/// From a node's result and its gradient to the gradient of each of its parents.
pub type Backward<T> = Box<dyn Fn(&T, &T) -> Outcome<T, Vec<T>> + Send + Sync>;

/// A framework's tensor: how it reaches a backend, and how it joins the graph.
pub trait Tensor: Algebra + Debug + Send + Sync + 'static {
    /// An output that has not joined the graph yet.
    type Fresh;

    /// The dtype of our pivots, permutations and info. No value passes `i32::MAX`.
    const INDEX: Dtype;
    /// Whether a reduced dim stays as 1, so that all tensors of a call have one rank.
    const KEEPS_DIMS: bool;
    /// The most parents of a node.
    const PARENTS: usize;
    /// Whether a node holds its parents' numbers anyway.
    const HOLDS_PARENTS: bool;
    /// Whether the items that a view repeats share one gradient. If not, the view may itself be a leaf.
    const TIES_REPEATS: bool;

    /// The framework's name for the dtype.
    fn dtype_name(&self) -> String;
    /// Checks that we can compute on this device, and in this dtype if it is floating.
    fn require_support(&self, _op: &'static str) -> Outcome<Self, ()> {
        Ok(())
    }
    /// Checks that it is on the device of `first`.
    fn require_device(
        &self,
        op: &'static str,
        argument: &'static str,
        first: &Self,
    ) -> Outcome<Self, ()>;
    /// Checks that the framework's own ops can make results like this one with these numbers of
    /// entries. They would abort the process, or leave them unwritten.
    fn require_room(&self, op: &'static str, counts: &[usize]) -> Outcome<Self, ()>;

    /// Runs the kernel that the arguments' device has for `op`, if it has one.
    fn run(
        op: &(impl Named + Clone),
        args: Args<Self>,
        outputs: &Slots<Spec>,
    ) -> Outcome<Self, Option<Slots<Self::Fresh>>>;
    /// `self`, or a copy if a kernel could not walk it through `batch`. Its last `own` dims are no batch.
    fn walkable(&self, _batch: &[usize], _own: usize) -> Outcome<Self, Cow<'_, Self>> {
        Ok(Cow::Borrowed(self))
    }
    /// `self` in the layout that the framework's users expect of a result.
    fn materialized(&self, _op: &'static str) -> Outcome<Self> {
        Ok(self.clone())
    }
    /// Whether it is known to be a view with the same entries all along `dim`.
    fn repeats(&self, dim: usize) -> bool;
    /// Whether the first of those can stand for all, in the gradient too.
    fn can_drop_repeats(&self, dim: usize) -> bool {
        self.repeats(dim) && (Self::TIES_REPEATS || !self.is_tracked())
    }
    /// Such a view without its repeats: its first dims become `dims`.
    fn once(&self, dims: &[usize]) -> Outcome<Self>;

    /// Whether it is known to be the same node as `other`.
    fn is(&self, _other: &Self) -> bool {
        false
    }
    /// Whether it wants a gradient.
    fn is_tracked(&self) -> bool;
    /// The same numbers, outside the graph.
    fn detached(&self) -> Self;
    /// Whether a backward pass on this thread can itself be differentiated.
    fn keeps_graph() -> bool;
    /// An output outside the graph.
    fn constant(fresh: Self::Fresh) -> Self;
    /// The numbers of a constant, as an output.
    fn into_fresh(self) -> Outcome<Self, Self::Fresh>;
    /// One meaningless number, on this device.
    fn placeholder(&self) -> Outcome<Self, Self::Fresh>;
    /// Makes an output a function of at most [`PARENTS`](Self::PARENTS) tracked tensors.
    fn attach(
        op: &'static str,
        fresh: Self::Fresh,
        parents: &[&Self],
        backward: Backward<Self>,
    ) -> Outcome<Self>;
    /// A gradient of `self` as the framework should get it. `others` may share its storage.
    fn handed<'a>(&self, gradient: Self, _others: impl Iterator<Item = &'a Self>) -> Outcome<Self> {
        Ok(gradient)
    }

    /// Checks that it is floating, on a device that we can compute on.
    fn require_float(&self, op: &'static str, argument: &'static str) -> Outcome<Self, ()> {
        self.dtype().require_float(op, argument, || self.dtype_name())?;
        self.require_support(op)
    }
}
