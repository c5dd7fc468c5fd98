//! A LEON's own operations.

use std::rc::Rc;

use pyo3::{buffer::PyBuffer, prelude::*};

use super::{
    Buffer, Mailbox, Mutex, Owned,
    processor::{padded, waited_twice},
    task::{Core, TaskId, Wait, drive},
    with_width,
};
use crate::{
    arguments::{ElementType, Size, python_enum},
    bytes::Bytes,
};

python_enum! {
    /// An operation in double precision.
    Fp64: Add, Sub, Mul, Div, Max, Sqrt, Abs, Narrow, Widen
}

/// An index into the run's list of tasks.
#[pyclass(frozen, module = "corefield._native")]
pub struct Task(Owned<usize>);

#[pyclass(frozen, module = "corefield._native")]
pub struct Leon(TaskId);

#[pymethods]
impl Leon {
    #[new]
    fn new(task: Py<PyAny>) -> Self {
        Self(TaskId::of(&task))
    }

    fn count(&self) -> PyResult<usize> {
        self.0.on_leon(|leon, _| Ok(leon.leon_count()))
    }

    /// Starts the Python task `child` on a SHAVE or on a LEON.
    fn spawn(&self, on_shave: bool, index: usize, child: Py<PyAny>) -> PyResult<Task> {
        self.0.on_leon(|leon, run| {
            let shared = Rc::clone(run);
            let started = if on_shave {
                leon.spawn(index, async move |core| drive(Core::Shave(core), child, shared).await)
            } else {
                leon.spawn_leon(index, async move |core| {
                    drive(Core::Leon(core), child, shared).await
                })
            };
            let mut tasks = run.tasks.borrow_mut();
            tasks.push(Some(started));
            Ok(Task(Owned(run.id, tasks.len() - 1)))
        })
    }

    fn await_task(&self, task: &Task) -> PyResult<()> {
        self.0.wait(|run| {
            let task = run.tasks.borrow_mut()[*task.0.get(run.id)?].take();
            task.map(Wait::Task).ok_or_else(|| waited_twice("task"))
        })
    }

    fn mutex(&self) -> PyResult<Mutex> {
        self.0.on_leon(|leon, run| Ok(Mutex(Owned(run.id, leon.mutex()))))
    }

    fn mailbox(&self) -> PyResult<Mailbox> {
        self.0.on_leon(|leon, run| Ok(Mailbox(Owned(run.id, leon.mailbox()))))
    }

    fn load(&self, buffer: &Buffer, index: Size, width: ElementType) -> PyResult<Bytes> {
        self.0.on_leon(|leon, run| {
            with_width!(width, T => {
                Ok(Bytes::new(vec![leon.load::<T>(buffer.typed(run.chip)?, index.0)]))
            })
        })
    }

    fn store(
        &self,
        buffer: &Buffer,
        index: Size,
        width: ElementType,
        value: PyBuffer<u8>,
    ) -> PyResult<()> {
        self.0.on_leon(|leon, run| {
            with_width!(width, T => {
                let value = bytemuck::pod_read_unaligned(&padded(&value)?[..size_of::<T>()]);
                Ok(leon.store::<T>(buffer.typed(run.chip)?, index.0, value))
            })
        })
    }

    /// An operation on one number ignores `b`.
    fn fp64(&self, operation: Fp64, a: f64, b: f64) -> PyResult<f64> {
        self.0.on_leon(|leon, _| {
            Ok(match operation {
                Fp64::Add => leon.add(a, b),
                Fp64::Sub => leon.sub(a, b),
                Fp64::Mul => leon.mul(a, b),
                Fp64::Div => leon.div(a, b),
                Fp64::Max => leon.max(a, b),
                Fp64::Sqrt => leon.sqrt(a),
                Fp64::Abs => leon.abs(a),
                Fp64::Narrow => leon.narrow(a).into(),
                Fp64::Widen => leon.widen(a as f32),
            })
        })
    }
}
