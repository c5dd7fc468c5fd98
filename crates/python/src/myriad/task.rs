//! Python coroutines as the chip's tasks.
//!
//! Each task is a Rust future that calls the Python task's `_step`, which runs the coroutine to its
//! next `await`. For that time the future lends its core to the task's [`TaskId`]. A fault cannot unwind
//! through Python, so it is caught, raised there as an exception, and resumed once `_step` is over.

use std::{
    cell::{Cell, RefCell},
    panic::{self, AssertUnwindSafe},
    ptr::NonNull,
    rc::Rc,
};

use corefield_fabric::SourceLine;
use corefield_myriad::{
    Buffer, Fault, Leon, Mailbox, Mutex, Myriad, Processor, Shave, Task, Ticket,
};
use pyo3::prelude::*;

use super::Owner;
use crate::{
    arguments::{caller, wrong_kind},
    bytes::Bytes,
    failure::{Failure, Outcome},
};

/// Every mailbox carries the largest message; Python knows how much of it counts.
pub type Message = [u8; 16];

/// What the tasks of one run share.
pub struct Run {
    /// The owner of buffers and streams.
    pub chip: Owner,
    /// The owner of all else.
    pub id: Owner,
    /// The tasks that have been started, until they are joined.
    pub tasks: RefCell<Vec<Option<Task<()>>>>,
    /// What the task that is being stepped is about to await.
    wait: Cell<Option<(SourceLine, Wait)>>,
    fault: RefCell<Option<Fault>>,
    /// The exception that ended a task.
    error: Cell<Option<PyErr>>,
}

/// What a run unwinds with once a task has raised.
struct Abandoned;

pub enum Wait {
    Transfer(Ticket),
    Task(Task<()>),
    Lock(Mutex),
    Send(Mailbox<Message>, Message),
    Receive(Mailbox<Message>),
    /// A flag, the bytes in each of its elements, and the one to poll.
    Until(Buffer<u8>, usize, usize),
    Pause(u32),
    Now,
}

/// What a wait gives the task, if it gives anything.
#[derive(IntoPyObject)]
enum Reply {
    Message(Bytes),
    Cycle(u64),
}

pub enum Core<'a> {
    Leon(&'a mut Leon),
    Shave(&'a mut Shave),
}

impl Core<'_> {
    pub fn processor(&mut self) -> &mut Processor {
        match self {
            Self::Leon(leon) => leon,
            Self::Shave(shave) => shave,
        }
    }
}

/// A core, for the time of one `_step` of a task.
struct Loan {
    task: TaskId,
    core: NonNull<Core<'static>>,
    run: Rc<Run>,
}

thread_local! {
    static LOAN: Cell<Option<Loan>> = const { Cell::new(None) };
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

pub fn run(chip: &mut Myriad, owner: Owner, main: Py<PyAny>) -> PyResult<()> {
    if RUNNING.replace(true) {
        return Err(Failure::new("RuntimeError", "a task cannot run another chip").into());
    }
    let run = Rc::new(Run {
        chip: owner,
        id: Owner::new(),
        tasks: RefCell::default(),
        wait: Cell::default(),
        fault: RefCell::default(),
        error: Cell::default(),
    });
    let program = async |leon: &mut Leon| drive(Core::Leon(leon), main, Rc::clone(&run)).await;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| chip.run(program)));
    RUNNING.set(false);
    match (outcome, run.error.take()) {
        (Ok(Ok(())), _) => Ok(()),
        (Ok(Err(fault)), raised) => Python::attach(|py| {
            // The chip's text names the core and the cycle; the task's exception has the frames.
            let error = PyErr::from(Failure::from(fault));
            error.set_traceback(py, raised.and_then(|raised| raised.traceback(py)));
            Err(error)
        }),
        (Err(payload), Some(raised)) if payload.is::<Abandoned>() => Err(raised),
        (Err(payload), _) => panic::resume_unwind(payload),
    }
}

pub async fn drive(mut core: Core<'_>, task: Py<PyAny>, run: Rc<Run>) {
    let mut accepts = |flag: &[u8]| {
        let answer =
            Python::attach(|py| task.bind(py).call_method1("_accepts", (flag,))?.is_truthy());
        answer.unwrap_or_else(|error| {
            run.error.set(Some(error));
            panic::resume_unwind(Box::new(Abandoned))
        })
    };
    let mut reply = None;
    loop {
        let lent = NonNull::from(&mut core).cast();
        LOAN.set(Some(Loan { task: TaskId::of(&task), core: lent, run: Rc::clone(&run) }));
        let ended = Python::attach(|py| task.bind(py).call_method1("_step", (reply,))?.is_truthy());
        LOAN.set(None);
        let ended = ended.map_err(|error| run.error.set(Some(error)));
        if let Some(fault) = run.fault.take() {
            panic::resume_unwind(Box::new(fault));
        }
        reply = match (ended, run.wait.take()) {
            (Err(()), _) => panic::resume_unwind(Box::new(Abandoned)),
            (Ok(true), _) => return,
            (Ok(false), Some((line, wait))) => wait_for(&mut core, line, wait, &mut accepts).await,
            (Ok(false), None) => None,
        };
    }
}

/// `accepts` says whether a polled flag's bytes end the wait.
async fn wait_for(
    core: &mut Core<'_>,
    line: SourceLine,
    wait: Wait,
    accepts: &mut dyn FnMut(&[u8]) -> bool,
) -> Option<Reply> {
    match (wait, core) {
        (Wait::Task(task), Core::Leon(leon)) => line.stand_in(|| leon.join(task)).await,
        (Wait::Task(_), Core::Shave(_)) => {}
        (Wait::Transfer(ticket), core) => line.stand_in(|| core.processor().wait(ticket)).await,
        (Wait::Lock(mutex), core) => line.stand_in(|| core.processor().lock(mutex)).await,
        (Wait::Pause(cycles), core) => line.stand_in(|| core.processor().pause(cycles)).await,
        (Wait::Send(mailbox, message), core) => {
            line.stand_in(|| core.processor().send(mailbox, message)).await;
        }
        (Wait::Receive(mailbox), core) => {
            let message = line.stand_in(|| core.processor().receive(mailbox)).await;
            return Some(Reply::Message(Bytes::new(message.to_vec())));
        }
        (Wait::Until(flag, width, index), core) => {
            macro_rules! poll {
                ($T:ty) => {{
                    let is_set = |value: $T| accepts(&value.to_ne_bytes());
                    line.stand_in(|| core.processor().until(flag.cast(), index, is_set)).await;
                }};
            }
            match width {
                1 => poll!(u8),
                2 => poll!(u16),
                4 => poll!(u32),
                _ => poll!(u64),
            }
        }
        (Wait::Now, core) => {
            return Some(Reply::Cycle(line.stand_in(|| core.processor().now()).await));
        }
    }
    None
}

/// The address of a Python task, by which it asks for its core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TaskId(usize);

impl TaskId {
    pub fn of(task: &Py<PyAny>) -> Self {
        Self(task.as_ptr().addr())
    }

    /// Runs `work` on this task's core, for the calling line of Python.
    pub fn on_core<R>(self, work: impl FnOnce(&mut Core, &Rc<Run>) -> Outcome<R>) -> PyResult<R> {
        let (mut work, mut outcome) = (Some(work), None);
        self.borrow_core(&mut |core, run| outcome = work.take().map(|work| work(core, run)))?;
        Ok(outcome.expect("the work has run")?)
    }

    pub fn on_leon<R>(self, work: impl FnOnce(&mut Leon, &Rc<Run>) -> Outcome<R>) -> PyResult<R> {
        self.on_core(|core, run| match core {
            Core::Leon(leon) => work(leon, run),
            Core::Shave(_) => Err(wrong_kind()),
        })
    }

    pub fn on_shave<R>(self, work: impl FnOnce(&mut Shave, &Run) -> Outcome<R>) -> PyResult<R> {
        self.on_core(|core, run| match core {
            Core::Shave(shave) => work(shave, run),
            Core::Leon(_) => Err(wrong_kind()),
        })
    }

    /// Says what the task will wait for when it next suspends.
    pub fn wait(self, wait: impl FnOnce(&Run) -> Outcome<Wait>) -> PyResult<()> {
        self.on_core(|_, run| {
            wait(run).map(|wait| run.wait.set(Some((SourceLine::caller(), wait))))
        })
    }

    /// The part of [`on_core`](Self::on_core) that is compiled once.
    fn borrow_core(self, work: &mut dyn FnMut(&mut Core, &Rc<Run>)) -> PyResult<()> {
        let line = caller()?;
        let loan = LOAN.take();
        let outcome = match &loan {
            Some(Loan { task, core, run }) if *task == self => {
                let earlier = run.fault.borrow().clone();
                // SAFETY: `drive` leaves the core alone, further up this thread's stack, until the
                // loan ends; and nobody else can reach the loan while it is taken.
                let core = unsafe { &mut *core.as_ptr() };
                let guarded = || panic::catch_unwind(AssertUnwindSafe(|| work(core, run)));
                let ended = earlier.map_or_else(|| line.stand_in(guarded), |it| Err(Box::new(it)));
                ended.map_err(|payload| match payload.downcast::<Fault>() {
                    Ok(fault) => run.fault.borrow_mut().insert(*fault).clone().into(),
                    Err(other) => panic::resume_unwind(other),
                })
            }
            _ => Err(Failure::new(
                "RuntimeError",
                "a core and its registers can be used only by their own task, while it runs",
            )),
        };
        LOAN.set(loan);
        Ok(outcome?)
    }
}
