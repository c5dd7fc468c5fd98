//! Python coroutines as the chip's tasks.
//!
//! Each task is a Rust future that calls the Python task's `_step`, which runs the coroutine to its
//! next `await`. For that time the future lends its core to [`task_call`]. A fault cannot unwind
//! through Python, so it is caught, raised there as an exception, and resumed once `_step` is over.

use std::{
    cell::{Cell, RefCell},
    panic::{self, AssertUnwindSafe},
    ptr::NonNull,
    rc::Rc,
    sync::{Mutex as Lock, PoisonError},
};

use corefield_fabric::SourceLine;
use corefield_myriad::{
    Buffer, Fault, Leon, Mailbox, Mutex, Myriad, Processor, Shave, Task, Ticket,
};
use pyo3::{prelude::*, types::PyTuple};

use super::{leon, memory, shave};
use crate::{
    bytes::Bytes,
    datum::{Arguments, Datum, Owner, unknown},
    failure::{Failure, Outcome},
};

/// Every mailbox carries the largest message; Python knows how much of it counts.
pub type Message = [u8; 16];

/// What the tasks of one run share.
struct Run {
    /// The chip, for buffers, and this run, for all else.
    owners: [Owner; 2],
    /// The tasks that have been started, until they are joined.
    tasks: RefCell<Vec<Option<Task<()>>>>,
    /// What the task that is being stepped is about to await.
    wait: Cell<Option<(SourceLine, Wait)>>,
    fault: RefCell<Option<Fault>>,
    /// The exception that ended a task.
    error: Cell<Option<PyErr>>,
}

/// What a run unwinds with once a task has raised.
struct Abandoned;

enum Wait {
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

enum Core<'a> {
    Leon(&'a mut Leon),
    Shave(&'a mut Shave),
}

impl Core<'_> {
    fn processor(&mut self) -> &mut Processor {
        match self {
            Self::Leon(leon) => leon,
            Self::Shave(shave) => shave,
        }
    }
}

/// A core, for the time of one `_step` of the task at this address.
struct Loan {
    task: usize,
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
        owners: [owner, Owner::new()],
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

async fn drive(mut core: Core<'_>, task: Py<PyAny>, run: Rc<Run>) {
    let mut accepts = |flag: &[u8]| {
        let answer =
            Python::attach(|py| task.bind(py).call_method1("_accepts", (flag,))?.is_truthy());
        answer.unwrap_or_else(|error| {
            run.error.set(Some(error));
            panic::resume_unwind(Box::new(Abandoned))
        })
    };
    let mut reply = Datum::Nothing;
    loop {
        let lent = NonNull::from(&mut core).cast();
        LOAN.set(Some(Loan { task: task.as_ptr().addr(), core: lent, run: Rc::clone(&run) }));
        let ended = Python::attach(|py| {
            task.bind(py).call_method1("_step", (reply.into_python(py)?,))?.is_truthy()
        });
        LOAN.set(None);
        let ended = ended.map_err(|error| run.error.set(Some(error)));
        if let Some(fault) = run.fault.take() {
            panic::resume_unwind(Box::new(fault));
        }
        reply = match (ended, run.wait.take()) {
            (Err(()), _) => panic::resume_unwind(Box::new(Abandoned)),
            (Ok(true), _) => return,
            (Ok(false), Some((site, wait))) => wait_for(&mut core, site, wait, &mut accepts).await,
            (Ok(false), None) => Datum::Nothing,
        };
    }
}

/// `accepts` says whether a polled flag's bytes end the wait.
async fn wait_for(
    core: &mut Core<'_>,
    site: SourceLine,
    wait: Wait,
    accepts: &mut dyn FnMut(&[u8]) -> bool,
) -> Datum {
    match (wait, core) {
        (Wait::Task(task), Core::Leon(leon)) => site.stand_in(|| leon.join(task)).await,
        (Wait::Task(_), Core::Shave(_)) => {}
        (Wait::Transfer(ticket), core) => site.stand_in(|| core.processor().wait(ticket)).await,
        (Wait::Lock(mutex), core) => site.stand_in(|| core.processor().lock(mutex)).await,
        (Wait::Pause(cycles), core) => site.stand_in(|| core.processor().pause(cycles)).await,
        (Wait::Send(mailbox, message), core) => {
            site.stand_in(|| core.processor().send(mailbox, message)).await;
        }
        (Wait::Receive(mailbox), core) => {
            let message = site.stand_in(|| core.processor().receive(mailbox)).await;
            return Datum::Given(Bytes::new(message.to_vec()));
        }
        (Wait::Until(flag, width, index), core) => {
            macro_rules! poll {
                ($T:ty) => {{
                    let is_set = |value: $T| accepts(&value.to_ne_bytes());
                    site.stand_in(|| core.processor().until(flag.cast(), index, is_set)).await;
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
            return Datum::Integer(site.stand_in(|| core.processor().now()).await as i64);
        }
    }
    Datum::Nothing
}

/// Runs `work` on the core of `task`, which must be the one that this thread is stepping.
fn on_core(
    task: &Bound<'_, PyAny>,
    site: SourceLine,
    work: &mut dyn FnMut(&mut Core<'_>, &Rc<Run>) -> Outcome<Datum>,
) -> PyResult<Py<PyAny>> {
    let loan = LOAN.take();
    let outcome = match &loan {
        Some(Loan { task: stepped, core, run }) if *stepped == task.as_ptr().addr() => {
            let earlier = run.fault.borrow().clone();
            // SAFETY: `drive` leaves the core alone, further up this thread's stack, until the loan
            // ends; and nobody else can reach the loan while it is taken.
            let core = unsafe { &mut *core.as_ptr() };
            let mut guarded = || panic::catch_unwind(AssertUnwindSafe(|| work(core, run)));
            match earlier.map_or_else(|| site.stand_in(&mut guarded), |fault| Err(Box::new(fault)))
            {
                Ok(outcome) => outcome,
                Err(payload) => match payload.downcast::<Fault>() {
                    Ok(fault) => Err(run.fault.borrow_mut().insert(*fault).clone().into()),
                    Err(other) => panic::resume_unwind(other),
                },
            }
        }
        _ => Err(Failure::new(
            "RuntimeError",
            "a core and its registers can be used only by their own task, while it runs",
        )),
    };
    LOAN.set(loan);
    outcome?.into_python(task.py())
}

/// Starts the Python task `child` on a SHAVE or on a LEON, and gives its number.
#[pyfunction]
pub fn spawn_task(
    task: &Bound<'_, PyAny>,
    site: (String, u32),
    on_shave: bool,
    index: usize,
    child: Py<PyAny>,
) -> PyResult<Py<PyAny>> {
    on_core(task, SourceLine::foreign(&site.0, site.1), &mut |core, run| {
        let Core::Leon(leon) = core else { return Err(unknown("spawn")) };
        let (child, shared) = (child.clone_ref(task.py()), Rc::clone(run));
        let started = if on_shave {
            leon.spawn(index, async move |shave| drive(Core::Shave(shave), child, shared).await)
        } else {
            leon.spawn_leon(index, async move |leon| drive(Core::Leon(leon), child, shared).await)
        };
        let mut tasks = run.tasks.borrow_mut();
        tasks.push(Some(started));
        Ok(run.owners[1].handle(tasks.len() - 1))
    })
}

/// Does one operation on the core of `task`, on `lanes` elements of the type `element`.
#[pyfunction]
pub fn task_call(
    task: &Bound<'_, PyAny>,
    operation: &str,
    element: &str,
    lanes: usize,
    site: (String, u32),
    arguments: &Bound<'_, PyTuple>,
) -> PyResult<Py<PyAny>> {
    let (site, data) = (SourceLine::foreign(&site.0, site.1), Datum::from_tuple(arguments)?);
    on_core(task, site, &mut |core, run| {
        let arguments = &mut Arguments::new(&data, run.owners);
        match (operation.split_once('.').unwrap_or_default(), core) {
            (("await", name), _) => {
                Ok(run.wait.set(Some((site, wait(run, name, arguments)?))).into())
            }
            (("any", "start"), core) => {
                let ticket = core.processor().start(memory::transfer(arguments)?);
                Ok(run.owners[1].handle(Lock::new(Some(ticket))))
            }
            (("any", "unlock"), core) => Ok(core.processor().unlock(*arguments.held()?).into()),
            (("leon", name), Core::Leon(leon)) => {
                leon::operate(leon, run.owners[1], name, element, arguments)
            }
            (("shave", name), Core::Shave(shave)) => {
                shave::operate(shave, run.owners, name, (element, lanes), arguments)
            }
            _ => Err(unknown(operation)),
        }
    })
}

fn wait(run: &Run, name: &str, arguments: &mut Arguments) -> Outcome<Wait> {
    let again = |what| Failure::input(format!("this {what} has been waited for already"));
    Ok(match name {
        "transfer" => {
            let ticket = arguments.held::<Lock<Option<Ticket>>>()?;
            let ticket = ticket.lock().unwrap_or_else(PoisonError::into_inner).take();
            Wait::Transfer(ticket.ok_or_else(|| again("transfer"))?)
        }
        "task" => {
            let task = run.tasks.borrow_mut()[*arguments.held::<usize>()?].take();
            Wait::Task(task.ok_or_else(|| again("task"))?)
        }
        "lock" => Wait::Lock(*arguments.held()?),
        "send" => Wait::Send(*arguments.held()?, padded(arguments)?),
        "receive" => Wait::Receive(*arguments.held()?),
        "until" => Wait::Until(memory::buffer(arguments)?, arguments.size()?, arguments.size()?),
        "pause" => Wait::Pause(arguments.size()? as u32),
        "now" => Wait::Now,
        _ => return Err(unknown(name)),
    })
}

/// The next argument, filled with zeros to the width of a register or a message.
pub fn padded(arguments: &mut Arguments) -> Outcome<[u8; 16]> {
    let (bytes, mut whole) = (arguments.bytes()?, [0; 16]);
    let part = whole.get_mut(..bytes.len()).ok_or_else(|| Failure::input("over 16 bytes"))?;
    part.copy_from_slice(bytes);
    Ok(whole)
}
