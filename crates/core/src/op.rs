//! One definition an operation, and the one way from it to a result in a framework's graph.

use std::array::from_fn;
use std::sync::{Arc, OnceLock};

use crate::relay::{Mailbox, attach};
use crate::{Args, Error, Named, Outcome, SLOTS, Slots, Spec, Tensor, filled};

/// An operation whose arguments have been checked.
///
/// A fused backward kernel is an operation too. It has no pullback, and its decomposition is the rule.
pub trait Op: Named + Clone {
    /// The outputs' shapes and dtypes, in the conventions of `T`.
    fn signature<T: Tensor>(&self, args: &Slots<Spec>) -> Slots<Spec>;

    /// The same outputs from other operations, in any floating dtype. It serves a backend that has no
    /// kernel, and is what gets differentiated if there is no pullback.
    fn decompose<T: Tensor>(&self, _args: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        Ok(None)
    }

    /// The operation to run if an argument wants a gradient, unless it has no pullback. It may have
    /// further outputs for that to use.
    fn with_pullback(&self) -> Option<Self> {
        None
    }

    /// The gradients of the wanted arguments, from those of the outputs that the loss reached. They
    /// may have any floating dtype, and dims along which the argument was broadcast. None is a view
    /// of something saved. An empty slot stands for zeros.
    fn pullback<T: Tensor>(&self, _saved: &Saved<T>, _grads: &Slots<T>) -> Outcome<T, Slots<T>> {
        unreachable!("{} has no pullback", self.name())
    }

    /// Whether the pullback also serves outputs that came from the decomposition, being cheaper than
    /// the derivative of its steps.
    fn pulls_back_decomposition(&self) -> bool {
        false
    }

    /// Whether a kernel reads this argument.
    fn reads(&self, _slot: usize) -> bool {
        true
    }

    /// Whether a gradient can go to it.
    fn differentiates(&self, _slot: usize) -> bool {
        true
    }

    /// Whether a first derivative needs its numbers.
    fn saves(&self, _slot: usize) -> bool {
        true
    }
}

/// What a pullback knows of the forward call. Tensors are tracked only if the pass keeps its graph,
/// and so each call that it makes takes a fused kernel if it can, and a rule if it must.
pub struct Saved<'a, T> {
    /// The arguments that it [saves](Op::saves), or all if the pass keeps its graph.
    pub args: Slots<T>,
    /// The shape and dtype of every argument.
    pub specs: &'a Slots<Spec>,
    /// The outputs.
    pub outputs: Slots<T>,
    /// Which arguments want a gradient. None of those is empty.
    pub wanted: [bool; SLOTS],
}

fn specs<T: Tensor>(args: Args<T>) -> Slots<Spec> {
    from_fn(|at| args[at].map(|arg| Spec::new(&[arg.dims()], arg.dtype())))
}

fn tracked<T: Tensor>(op: &impl Op, args: Args<T>) -> [bool; SLOTS] {
    from_fn(|at| op.differentiates(at) && args[at].is_some_and(T::is_tracked))
}

fn run<T: Tensor>(
    op: &impl Op,
    args: Args<T>,
    outputs: &Slots<Spec>,
) -> Outcome<T, Option<Slots<T::Fresh>>> {
    T::run(op, from_fn(|at| args[at].filter(|_| op.reads(at))), outputs)
}

/// The outputs of a kernel, if there is one and it can give the arguments their gradients.
pub fn fused<T: Tensor>(op: &impl Op, args: Args<T>) -> Outcome<T, Option<Slots<T>>> {
    if !tracked(op, args).contains(&true) {
        let fresh = run(op, args, &op.signature::<T>(&specs(args)))?;
        return Ok(fresh.map(|mut fresh| from_fn(|at| fresh[at].take().map(T::constant))));
    }
    let Some(op) = op.with_pullback() else { return Ok(None) };
    let outputs = op.signature::<T>(&specs(args));
    run(&op, args, &outputs)?.map(|fresh| join(op, args, &outputs, fresh)).transpose()
}

/// Runs an operation, by a kernel or else by its decomposition.
pub fn call<T: Tensor>(op: &impl Op, args: Args<T>) -> Outcome<T, Slots<T>> {
    if let Some(outputs) = fused(op, args)? {
        return Ok(outputs);
    }
    let is_tracked = op.pulls_back_decomposition() && tracked(op, args).contains(&true);
    let Some(op) = op.with_pullback().filter(|_| is_tracked) else { return composed(op, args) };
    let constants = args.map(|arg| arg.map(T::detached));
    let mut fresh = from_fn(|_| None);
    for (at, output) in composed(&op, from_fn(|at| constants[at].as_ref()))?.into_iter().enumerate()
    {
        fresh[at] = output.map(T::into_fresh).transpose()?;
    }
    let outputs = op.signature::<T>(&specs(args));
    join(op, args, &outputs, fresh)
}

fn composed<T: Tensor>(op: &impl Op, args: Args<T>) -> Outcome<T, Slots<T>> {
    let Some(mut outputs) = op.decompose(args)? else {
        let got = format!("{:?}", args.iter().flatten().next().map_or(&[][..], |arg| arg.dims()));
        return Err(Error::argument(
            op.name(),
            "a",
            "a size that the device has a kernel for",
            got,
        )
        .into());
    };
    for (output, spec) in outputs.iter_mut().zip(op.signature::<T>(&specs(args))) {
        let fitted = |(output, spec): (T, Spec)| output.reshaped(&spec.dims)?.converted(spec.dtype);
        *output = output.take().zip(spec).map(fitted).transpose()?;
    }
    Ok(outputs)
}

/// What the graph keeps of a call.
pub struct Node<T, O> {
    op: O,
    args: Slots<T>,
    specs: Slots<Spec>,
    tracked: [bool; SLOTS],
    /// The outputs that have no gradient.
    constants: Slots<T>,
}

impl<T: Tensor, O: Op> Node<T, O> {
    /// For an operation [with a pullback](Op::with_pullback).
    pub fn new(op: O, args: Args<T>, constants: &Slots<T>) -> Self {
        let keep = |at: usize, arg: &T| match T::HOLDS_PARENTS {
            true => Some(arg.clone()),
            false => op.saves(at).then(|| arg.detached()),
        };
        Self {
            args: from_fn(|at| keep(at, args[at]?)),
            specs: specs(args),
            tracked: tracked(&op, args),
            constants: constants.each_ref().map(|output| output.as_ref().map(T::detached)),
            op,
        }
    }

    /// The gradient of each tracked argument, from the other outputs and their gradients.
    pub fn gradients(&self, results: Args<T>, grads: Slots<T>) -> Outcome<T, Slots<T>> {
        let keeps_graph = T::keeps_graph();
        let own = |tensor: &T| if keeps_graph { tensor.clone() } else { tensor.detached() };
        let has_entries = |at: usize| self.specs[at].as_ref().is_some_and(|spec| spec.count() > 0);
        let saved = Saved {
            args: from_fn(|at| {
                self.args[at].as_ref().filter(|_| keeps_graph || self.op.saves(at)).map(own)
            }),
            specs: &self.specs,
            outputs: from_fn(|at| results[at].map(own).or_else(|| self.constants[at].clone())),
            wanted: from_fn(|at| self.tracked[at] && has_entries(at)),
        };
        let reached =
            saved.wanted.contains(&true) && grads.iter().flatten().any(|grad| !grad.is_empty());
        let mut pulled =
            if reached { self.op.pullback(&saved, &grads)? } else { from_fn(|_| None) };
        let (like, mut gradients) = (filled(grads.iter().flatten().next()), from_fn(|_| None));
        for at in (0..SLOTS).filter(|&at| self.tracked[at]) {
            let Spec { dims, dtype, .. } = filled(self.specs[at].as_ref());
            let gradient = match pulled[at].take().filter(|_| saved.wanted[at]) {
                Some(gradient) if gradient.dims() == &dims[..] => gradient.converted(*dtype)?,
                Some(gradient) => gradient.widened()?.sum_to(dims)?.converted(*dtype)?,
                None => like.full(0.0, dims, *dtype)?,
            };
            let gradient = match &self.args[at] {
                Some(arg) => {
                    arg.handed(gradient, pulled.iter().chain(&gradients).chain(&grads).flatten())?
                }
                None => gradient,
            };
            gradients[at] = Some(gradient);
        }
        Ok(gradients)
    }
}

/// Puts a kernel's outputs into the graph.
pub fn join<T: Tensor>(
    op: impl Op,
    args: Args<T>,
    specs: &Slots<Spec>,
    mut fresh: Slots<T::Fresh>,
) -> Outcome<T, Slots<T>> {
    let has_gradient = |at: usize| specs[at].as_ref().is_some_and(|spec| spec.differentiable);
    let mut outputs = from_fn(|at| fresh[at].take_if(|_| !has_gradient(at)).map(T::constant));
    let (name, node) = (op.name(), Node::new(op, args, &outputs));
    let parents: Vec<_> =
        (0..SLOTS).filter_map(|at| args[at].filter(|_| node.tracked[at])).collect();
    let listed = |gradients: Slots<T>| gradients.into_iter().flatten().collect();
    if let [only] = (0..SLOTS).filter(|&at| has_gradient(at)).collect::<crate::Dims>()[..] {
        let backward = move |result: &T, grad: &T| {
            let grads = from_fn(|at| (at == only).then(|| grad.clone()));
            node.gradients(from_fn(|at| (at == only).then_some(result)), grads).map(listed)
        };
        outputs[only] =
            Some(attach(name, filled(fresh[only].take()), &parents, Box::new(backward))?);
        return Ok(outputs);
    }

    // A node has one result. So each output is the child of a token, and leaves its gradient for it.
    let (mailbox, results) = (Mailbox::<(usize, T)>::new(), Arc::new(OnceLock::<Slots<T>>::new()));
    let (letters, made) = (mailbox.clone(), results.clone());
    let backward = move |_: &T, _: &T| {
        let mut grads = from_fn(|_| None);
        while let Some((at, grad)) = letters.take() {
            grads[at].get_or_insert(grad);
        }
        // The token cannot hold its own children, so a second derivative makes them again.
        let again = T::keeps_graph()
            .then(|| call(&node.op, node.args.each_ref().map(Option::as_ref)))
            .transpose()?;
        let results = filled(again.as_ref().or(made.get()));
        node.gradients(results.each_ref().map(Option::as_ref), grads).map(listed)
    };
    let token = attach(name, parents[0].placeholder()?, &parents, Box::new(backward))?;
    for (at, fresh) in fresh.into_iter().enumerate() {
        let (Some(fresh), mailbox, like) = (fresh, mailbox.clone(), token.detached()) else {
            continue;
        };
        let post = move |_: &T, grad: &T| {
            mailbox.post((at, grad.clone()));
            Ok(vec![T::constant(like.placeholder()?)])
        };
        outputs[at] = Some(T::attach(name, fresh, &[&token], Box::new(post))?);
    }
    results.get_or_init(|| outputs.each_ref().map(|output| output.as_ref().map(T::detached)));
    Ok(outputs)
}

/// The first of some operations that the `&dyn Any` is, as the trait object that a backend runs.
#[macro_export]
macro_rules! find_kernel {
    ($op:expr, $kernel:ty, [$($type:ty),+]) => {
        None$(.or_else(|| $op.downcast_ref::<$type>().map(|op| op as &$kernel)))+
    };
}
