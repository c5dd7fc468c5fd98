//! Handles to mutexes and mailboxes. The engine keeps their state.

use std::marker::PhantomData;

/// A mailbox message is at most one vector wide.
pub(crate) type Message = [u8; 16];

/// A hardware mutex, granted in the order asked. It lasts for one run.
#[derive(Clone, Copy, Debug)]
pub struct Mutex(pub(crate) usize);

/// A bounded queue of messages of up to 16 bytes, between any cores. It lasts for one run.
#[derive(Clone, Copy, Debug)]
pub struct Mailbox<T> {
    pub(crate) index: usize,
    pub(crate) message: PhantomData<T>,
}
