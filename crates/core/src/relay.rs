//! Nodes with more parents than a framework allows.
//!
//! Some parents go into a node whose result, the token, is one meaningless number. The real node has
//! the token as a parent, so a backward pass reaches it first. It leaves those parents' gradients in
//! a mailbox, and the token's node delivers them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use crate::{Backward, Outcome, Tensor};

/// Letters on their way. Several threads may go backward over one graph, so each takes its own.
pub(crate) struct Mailbox<Letter>(Mutex<Vec<(ThreadId, Letter)>>);

impl<Letter> Mailbox<Letter> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    fn letters(&self) -> MutexGuard<'_, Vec<(ThreadId, Letter)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post(&self, letter: Letter) {
        self.letters().push((thread::current().id(), letter));
    }

    /// The last that this thread has left, since rayon may start one pass inside another.
    pub fn take(&self) -> Option<Letter> {
        let mut letters = self.letters();
        let at = letters.iter().rposition(|(sender, _)| *sender == thread::current().id())?;
        Some(letters.remove(at).1)
    }
}

/// The way from a node to the parents that a token stands for.
pub struct Relay<T>(Arc<Mailbox<Vec<T>>>);

impl<T: Tensor> Relay<T> {
    /// The relay to some tracked tensors, and its token.
    pub fn to(op: &'static str, parents: &[&T]) -> Outcome<T, (Self, T)> {
        let mailbox = Mailbox::new();
        let own = Arc::clone(&mailbox);
        let deliver = move |_: &T, _: &T| Ok(own.take().expect("the token's child comes first"));
        Ok((Self(mailbox), attach(op, parents[0].placeholder()?, parents, Box::new(deliver))?))
    }

    /// Leaves the parents' gradients, and returns the one that the token must get for them to arrive.
    pub fn send(&self, gradients: Vec<T>) -> Outcome<T> {
        let nothing = T::constant(gradients[0].placeholder()?);
        self.0.post(gradients);
        Ok(nothing)
    }
}

/// [`Tensor::attach`], for any number of parents.
pub(crate) fn attach<T: Tensor>(
    op: &'static str,
    fresh: T::Fresh,
    parents: &[&T],
    backward: Backward<T>,
) -> Outcome<T> {
    if parents.len() <= T::PARENTS {
        return T::attach(op, fresh, parents, backward);
    }
    let relayed = T::PARENTS.max(parents.len() + 1 - T::PARENTS);
    let (relay, token) = Relay::to(op, &parents[..relayed])?;
    let through = move |result: &T, grad: &T| {
        let mut gradients = backward(result, grad)?;
        let nothing = relay.send(gradients.drain(..relayed).collect())?;
        gradients.insert(0, nothing);
        Ok(gradients)
    };
    T::attach(op, fresh, &[&[&token], &parents[relayed..]].concat(), Box::new(through))
}
