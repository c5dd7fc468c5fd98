//! What a LEON and a SHAVE have in common: DMA and synchronisation.

use std::sync::{Mutex as Lock, PoisonError};

use corefield_myriad as myriad;
use pyo3::{buffer::PyBuffer, prelude::*};

use super::{
    Owned,
    memory::{Buffer, Descriptor, link},
    task::{Core, Message, TaskId, Wait},
};
use crate::{
    arguments::{Size, within},
    bytes::borrow,
    failure::{Failure, Outcome},
};

/// The most operations that one call on a SHAVE may account for, since each takes host time.
const MAX_INTEGER_OPS: i64 = 1 << 24;

#[pyclass(frozen, module = "corefield._native")]
pub struct Ticket(Owned<Lock<Option<myriad::Ticket>>>);

#[pyclass(frozen, module = "corefield._native")]
pub struct Mutex(pub Owned<myriad::Mutex>);

#[pyclass(frozen, module = "corefield._native")]
pub struct Mailbox(pub Owned<myriad::Mailbox<Message>>);

/// Each method whose name starts with `await_` takes effect when the task next suspends.
#[pyclass(frozen, module = "corefield._native")]
pub struct Processor(TaskId);

#[pymethods]
impl Processor {
    #[new]
    fn new(task: Py<PyAny>) -> Self {
        Self(TaskId::of(&task))
    }

    fn start(&self, descriptors: Vec<Descriptor>) -> PyResult<Ticket> {
        self.0.on_core(|core, run| {
            let ticket = core.processor().start(link(&descriptors, run.chip)?);
            Ok(Ticket(Owned(run.id, Lock::new(Some(ticket)))))
        })
    }

    fn unlock(&self, mutex: &Mutex) -> PyResult<()> {
        self.0.on_core(|core, run| Ok(core.processor().unlock(*mutex.0.get(run.id)?)))
    }

    fn loop_back(&self) -> PyResult<()> {
        self.0.on_core(|core, _| match core {
            Core::Leon(leon) => Ok(leon.loop_back()),
            Core::Shave(shave) => Ok(shave.loop_back()),
        })
    }

    fn integer_ops(&self, count: i64) -> PyResult<()> {
        self.0.on_core(|core, _| match core {
            Core::Leon(leon) => Ok(leon.integer_ops(within(count, 0, u32::MAX.into())? as u32)),
            Core::Shave(shave) => Ok(shave.integer_ops(within(count, 0, MAX_INTEGER_OPS)? as u32)),
        })
    }

    fn await_transfer(&self, ticket: &Ticket) -> PyResult<()> {
        self.0.wait(|run| {
            let ticket =
                ticket.0.get(run.id)?.lock().unwrap_or_else(PoisonError::into_inner).take();
            ticket.map(Wait::Transfer).ok_or_else(|| waited_twice("transfer"))
        })
    }

    fn await_lock(&self, mutex: &Mutex) -> PyResult<()> {
        self.0.wait(|run| Ok(Wait::Lock(*mutex.0.get(run.id)?)))
    }

    fn await_send(&self, mailbox: &Mailbox, message: PyBuffer<u8>) -> PyResult<()> {
        self.0.wait(|run| Ok(Wait::Send(*mailbox.0.get(run.id)?, padded(&message)?)))
    }

    fn await_receive(&self, mailbox: &Mailbox) -> PyResult<()> {
        self.0.wait(|run| Ok(Wait::Receive(*mailbox.0.get(run.id)?)))
    }

    fn await_flag(&self, flag: &Buffer, element_bytes: Size, index: Size) -> PyResult<()> {
        self.0.wait(|run| Ok(Wait::Until(flag.typed(run.chip)?, element_bytes.0, index.0)))
    }

    fn await_pause(&self, cycles: Size) -> PyResult<()> {
        self.0.wait(|_| Ok(Wait::Pause(cycles.0 as u32)))
    }

    fn await_now(&self) -> PyResult<()> {
        self.0.wait(|_| Ok(Wait::Now))
    }
}

pub fn waited_twice(what: &str) -> Failure {
    Failure::input(format!("this {what} has been waited for already"))
}

/// `data`, filled with zeros to the width of a register or a message.
pub fn padded(data: &PyBuffer<u8>) -> Outcome<[u8; 16]> {
    let (bytes, mut whole) = (borrow(data)?, [0; 16]);
    let part = whole.get_mut(..bytes.len()).ok_or_else(|| Failure::input("over 16 bytes"))?;
    part.copy_from_slice(bytes);
    Ok(whole)
}
