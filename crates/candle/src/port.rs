//! Large gradients go from one of our nodes to the next without passing through Candle.
//!
//! Candle adds each gradient to fresh zeros, which takes longer than most of our kernels. So a large
//! tensor gets a *port*: a token of one number, which our nodes name as their parent in its place.
//! They add their gradients to the port's *inbox*, and the token's node, which a backward pass reaches
//! after them all, hands the sum on. For a result of ours that is its pullback, and the result's own
//! node only posts what Candle's ops have given it. For any other tensor, Candle gets the sum once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use batchlin_core::ops::product::Product;
use batchlin_core::{Algebra, Backward, Tensor as _, filled};
use candle_core::TensorId;

use crate::algebra::Term;
use crate::device::Fresh;
use crate::fault::Result;
use crate::guard::{guarded, keeps_graph};
use crate::node::{self, Pass, Step};

/// The fewest entries for which a port saves more than its token costs: on a GPU, four launches.
fn least_entries(like: &Term) -> usize {
    if like.0.device().is_cpu() { 1 << 17 } else { 1 << 22 }
}

thread_local! {
    /// The ports of the graphs that this thread has built. One lasts as long as a node that posts to it.
    static PORTS: RefCell<HashMap<TensorId, Weak<Port>>> = RefCell::default();
}

/// A tensor, and the sum of its gradients so far in one pass.
type Inbox = Mutex<Option<(Term, Term)>>;

/// Candle's store of gradients owns each inbox, so a pass that fails leaves nothing for the next.
type Inboxes = Mutex<Vec<(Pass, Weak<Inbox>)>>;

struct Port {
    op: &'static str,
    token: Term,
    inboxes: Arc<Inboxes>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn inbox_of(inboxes: &Inboxes, pass: Pass) -> Option<Arc<Inbox>> {
    let mut all = locked(inboxes);
    all.retain(|(_, inbox)| inbox.strong_count() > 0);
    all.iter().find(|(own, _)| *own == pass)?.1.upgrade()
}

impl Port {
    /// A port whose token goes on with `step`, as the tensor's node on these `parents` would.
    fn new(op: &'static str, parents: &[&Term], step: Step) -> Result<Arc<Self>> {
        let inboxes = Arc::<Inboxes>::default();
        let own = Arc::clone(&inboxes);
        let deliver = move |pass, _: &Term, _: &Term| {
            let letter = inbox_of(&own, pass).and_then(|inbox| locked(&inbox).take());
            locked(&own).retain(|(other, _)| *other != pass);
            let (tensor, sum) = letter.expect("the token's children come first");
            step(pass, &tensor, &sum.materialized(op)?)
        };
        let token = node::with_step(op, parents[0].placeholder()?, parents, Box::new(deliver))?;
        Ok(Arc::new(Self { op, token, inboxes }))
    }

    fn register(self: &Arc<Self>, tensor: &Term) {
        let _ = PORTS.try_with(|ports| {
            let mut ports = ports.borrow_mut();
            if ports.len() == ports.capacity() {
                ports.retain(|_, port| port.strong_count() > 0);
            }
            ports.insert(tensor.0.id(), Arc::downgrade(self));
        });
    }

    /// The port of a tracked tensor, if it is large.
    fn of(op: &'static str, tensor: &Term) -> Result<Option<Arc<Self>>> {
        if tensor.0.elem_count() < least_entries(tensor) {
            return Ok(None);
        }
        let known = PORTS.try_with(|ports| ports.borrow().get(&tensor.0.id())?.upgrade());
        if let Ok(Some(port)) = known {
            return Ok(Some(port));
        }
        let port = Self::new(op, &[tensor], Box::new(|_, _, sum| Ok(vec![Some(sum.clone())])))?;
        port.register(tensor);
        Ok(Some(port))
    }

    /// Leaves a gradient of `tensor`, and returns that of the token if it has none yet.
    fn post(&self, pass: Pass, tensor: &Term, gradient: Term) -> Result<Option<Term>> {
        if let Some(inbox) = inbox_of(&self.inboxes, pass) {
            let (tensor, earlier) = filled(locked(&inbox).take());
            let sum = guarded(&tensor, added(self.op, &earlier, &gradient)?, [].into_iter())?;
            *locked(&inbox) = Some((tensor, sum));
            return Ok(None);
        }
        let inbox = Arc::new(Mutex::new(Some((tensor.clone(), gradient))));
        locked(&self.inboxes).push((pass, Arc::downgrade(&inbox)));
        // The token's gradient is tracked, so that Candle's sum keeps it, and with it the inbox.
        let holder =
            move |_, _: &Term, _: &Term| unreachable!("nothing uses it but to hold {inbox:?}");
        node::with_step(self.op, tensor.placeholder()?, &[&self.token], Box::new(holder)).map(Some)
    }
}

/// `a + b`, for two gradients of one tensor.
fn added(op: &'static str, a: &Term, b: &Term) -> Result<Term> {
    const ROWS: usize = 64;
    let [a, b] = [a, b].map(|own| if keeps_graph() { own.clone() } else { own.detached() });
    let len = a.0.elem_count();
    if !a.0.device().is_cuda() || !len.is_multiple_of(ROWS) {
        return a.plus(&b);
    }
    // Candle's CUDA sum moves one number at a time, and takes half as long again as `a 1 + b`.
    let (columns, one) = (&[len / ROWS, ROWS, 1], a.full(1.0, &[1, 1], a.dtype())?);
    let mut product = Product::new(a.reshaped(columns)?, one);
    product.addend = Some(b.reshaped(columns)?);
    product.compute(op)?.reshaped(a.dims())
}

/// Makes a result a function of up to three tracked tensors, through the ports of the large ones.
pub(crate) fn attach(
    op: &'static str,
    result: Fresh,
    parents: &[&Term],
    backward: Backward<Term>,
) -> Result<Term> {
    let mut ports: [Option<(Arc<Port>, Term)>; 3] = Default::default();
    for (port, &parent) in ports.iter_mut().zip(parents) {
        *port = Port::of(op, parent)?.map(|port| (port, parent.clone()));
    }
    let tokens = ports.each_ref().map(|port| port.as_ref().map(|(port, _)| port.token.clone()));
    let named = [0, 1, 2].map(|at| tokens[at].as_ref().unwrap_or(parents[at % parents.len()]));
    let (like, parents) = (parents[0], &named[..parents.len()]);
    let step: Step = Box::new(move |pass, result, grad| {
        let routed = |(gradient, port): (Term, &Option<(Arc<Port>, Term)>)| match port {
            Some((port, parent)) => port.post(pass, parent, gradient),
            None => Ok(Some(gradient)),
        };
        backward(result, grad)?.into_iter().zip(&ports).map(routed).collect()
    });
    if result.1.elem_count() < least_entries(like) {
        return node::with_step(op, result, parents, step);
    }
    let port = Port::new(op, parents, step)?;
    let own = Arc::clone(&port);
    let post =
        move |pass, result: &Term, grad: &Term| Ok(vec![own.post(pass, result, grad.clone())?]);
    let result = node::with_step(op, result, &[&port.token], Box::new(post))?;
    port.register(&result);
    Ok(result)
}
