//! Sharing an EPU with Python's threads.
//!
//! A chip's values and tensors share its state through `Rc`, yet any Python thread may use or drop
//! them. So a [`Held`] shows its contents only under the chip's lock, and when it is dropped it
//! sends them back to be freed under that lock, before the chip's next operation.

use std::{
    any::Any,
    cell::{Ref, RefCell, RefMut},
    sync::{
        Arc, MutexGuard,
        mpsc::{Receiver, Sender, channel},
    },
};

use corefield_epu::{Block, Epu, Scope};
use corefield_fabric::SourceLine;
use pyo3::prelude::*;

use crate::{
    arguments::{caller, wrong_owner},
    failure::{Failure, Outcome},
    work::Confined,
};

pub struct State {
    /// The `with` statements that have been entered, outermost first.
    pub blocks: Vec<Block>,
    pub scopes: Vec<Scope>,
    dropped: Receiver<Dropped>,
    epu: Epu,
}

pub struct Session {
    state: Confined<State>,
    dropped: Sender<Dropped>,
}

/// The contents of a [`Held`] that Python has let go of.
struct Dropped(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Any>);

// SAFETY: it is only moved until `State`'s receiver drops it, which is under the lock or with `State`.
unsafe impl Send for Dropped {}

impl Session {
    pub fn new(epu: Epu) -> Arc<Self> {
        let (sender, dropped) = channel();
        let state = State { blocks: Vec::new(), scopes: Vec::new(), dropped, epu };
        // SAFETY: results of work under the lock are `Send`, so an `Rc` leaves only inside a `Held`.
        Arc::new(Self { state: unsafe { Confined::sharing("EPU", state) }, dropped: sender })
    }

    /// Runs `work` for the Python code at `line`. It needs no GIL.
    pub fn at<R: Send>(
        self: &Arc<Self>,
        line: SourceLine,
        work: impl FnOnce(&mut Locked) -> Outcome<R>,
    ) -> Outcome<R> {
        line.stand_in(|| work(&mut self.lock()?))
    }

    /// Runs `work` even on a chip that has stopped, so that a user can see why it did.
    pub fn inspect<R: Send>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Locked) -> Outcome<R>,
    ) -> PyResult<R> {
        Ok(self.at(caller()?, work)?)
    }

    /// Runs an operation. In Python even an operator can raise, so a fault comes out at its own line.
    pub fn execute<R: Send>(
        self: &Arc<Self>,
        work: impl FnOnce(&Locked) -> Outcome<R>,
    ) -> PyResult<R> {
        self.inspect(|epu| {
            let result = work(epu);
            epu.check().map_err(Failure::from).and(result)
        })
    }

    fn lock(self: &Arc<Self>) -> Outcome<Locked<'_>> {
        let state = self.state.lock()?;
        state.dropped.try_iter().for_each(drop);
        Ok(Locked { session: self, state })
    }
}

/// The chip, while this thread has its lock.
pub struct Locked<'a> {
    session: &'a Arc<Session>,
    pub state: MutexGuard<'a, State>,
}

impl std::ops::Deref for Locked<'_> {
    type Target = Epu;

    fn deref(&self) -> &Epu {
        &self.state.epu
    }
}

impl Locked<'_> {
    pub fn hold<T>(&self, contents: T) -> Held<T> {
        Held { session: Arc::clone(self.session), contents: Some(Box::new(RefCell::new(contents))) }
    }

    pub fn get<'a, T>(&'a self, held: &'a Held<T>) -> Outcome<Ref<'a, T>> {
        self.cell(held).map(RefCell::borrow)
    }

    pub fn get_mut<'a, T>(&'a self, held: &'a Held<T>) -> Outcome<RefMut<'a, T>> {
        self.cell(held).map(RefCell::borrow_mut)
    }

    fn cell<'a, T>(&'a self, held: &'a Held<T>) -> Outcome<&'a RefCell<T>> {
        let is_own = Arc::ptr_eq(self.session, &held.session);
        held.contents.as_deref().filter(|_| is_own).ok_or_else(wrong_owner)
    }
}

/// Something in a chip's registers or memory that a Python object owns.
pub struct Held<T: 'static> {
    pub session: Arc<Session>,
    contents: Option<Box<RefCell<T>>>,
}

// SAFETY: the contents are reached only through a `Locked` of the same session.
unsafe impl<T> Send for Held<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Held<T> {}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        // `session` keeps the receiver alive, so this cannot fail.
        _ = self.contents.take().map(|contents| self.session.dropped.send(Dropped(contents)));
    }
}
