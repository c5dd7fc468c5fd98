//! The LEON control core: fp64, and the starting of tasks.

mod cache;
mod pipeline;

use std::{
    cell::Cell,
    marker::PhantomData,
    mem,
    ops::{Deref, DerefMut},
    rc::Rc,
};

use bytemuck::Pod;
pub use cache::{DataCache, LINE_BYTES};

use crate::{
    Mailbox, Mutex, Operations, Processor, Shave,
    config::{CoreId, LeonTiming},
    engine::{Action, Shared, TaskCode, Wait},
    fault::{Fault, FaultKind, Line, raise},
    observers::{Cause, Signal, SyncObject},
    sync::Message,
};

/// A task's view of a LEON: a scalar core that issues one operation at a time, reaches CMX and DDR
/// through a data cache, and alone has fp64.
///
/// Only what goes through its methods takes simulated time, so each turn of a loop should end with
/// [`Leon::loop_back`].
pub struct Leon {
    processor: Processor,
    timing: LeonTiming,
    /// Borrowed from the chip for as long as the task runs.
    cache: DataCache,
    /// The cycle in which the last floating-point operation has its result.
    result_ready: u64,
    operations: Operations,
}

/// A task that has been started, and that will give an `R`.
pub struct Task<R> {
    id: usize,
    core: CoreId,
    result: Rc<Cell<Option<R>>>,
}

impl Leon {
    pub(crate) fn new(shared: Rc<Shared>, index: usize, started: Line) -> Self {
        let cache = mem::take(&mut shared.hardware.caches.borrow_mut()[index]);
        Self {
            timing: shared.config.leon,
            cache,
            result_ready: 0,
            processor: Processor::new(shared, CoreId::Leon(index), started),
            operations: Operations::default(),
        }
    }

    /// The number of LEONs on the chip.
    pub fn leon_count(&self) -> usize {
        self.shared.config.leons
    }

    /// Starts `body` on a SHAVE. If that SHAVE is busy, the task takes its turn after the others.
    ///
    /// The LEON spends `leon.task_start_cycles`, and then the SHAVE `shave.task_start_cycles`.
    #[track_caller]
    pub fn spawn<R: 'static>(
        &mut self,
        shave: usize,
        body: impl AsyncFnOnce(&mut Shave) -> R + 'static,
    ) -> Task<R> {
        let (shared, line) = (Rc::clone(&self.shared), Line::caller());
        let work = async move { body(&mut Shave::started(shared, shave, line).await).await };
        self.launch(CoreId::Shave(shave), shave < self.shave_count(), work)
    }

    /// Starts `body` on another LEON. The program itself runs on LEON 0.
    #[track_caller]
    pub fn spawn_leon<R: 'static>(
        &mut self,
        leon: usize,
        body: impl AsyncFnOnce(&mut Self) -> R + 'static,
    ) -> Task<R> {
        let (shared, line) = (Rc::clone(&self.shared), Line::caller());
        let work = async move { body(&mut Self::new(shared, leon, line)).await };
        self.launch(CoreId::Leon(leon), leon < self.leon_count(), work)
    }

    #[track_caller]
    fn launch<R: 'static>(
        &mut self,
        core: CoreId,
        exists: bool,
        work: impl Future<Output = R> + 'static,
    ) -> Task<R> {
        if !exists {
            let (leons, shaves) = (self.leon_count(), self.shave_count());
            raise(
                FaultKind::Misuse,
                format_args!(
                    "there is no {core}: the chip has {shaves} SHAVEs and {leons} LEON(s)"
                ),
            );
        }
        let result = Rc::new(Cell::new(None));
        let slot = Rc::clone(&result);
        let id = self.shared.tasks.replace(self.shared.tasks.get() + 1);
        let future = Box::pin(async move { slot.set(Some(work.await)) });
        self.processor.spend(self.timing.task_start, Cause::Signalling, Line::caller());
        self.signal(Signal::Release, SyncObject::Task(id));
        self.post(Action::Spawn(core, TaskCode { id, future }), Line::caller());
        Task { id, core, result }
    }

    /// Waits for a task to end, and gives its result. A run also waits for tasks never joined.
    #[track_caller]
    pub fn join<R>(&mut self, task: Task<R>) -> impl Future<Output = R> {
        let line = Line::caller();
        async move {
            self.block(Wait::Task(task.id, task.core), line).await;
            self.processor.spend(self.timing.task_collect, Cause::Signalling, line);
            let stale = || Fault::at(FaultKind::Misuse, line, "the task is of another run").raise();
            task.result.take().unwrap_or_else(stale)
        }
    }

    /// Spends what a network's runtime does before each layer, `leon.layer_start_cycles`.
    #[doc(hidden)]
    #[track_caller]
    pub fn start_layer(&mut self) {
        self.integer_ops(self.timing.layer_start);
    }

    /// Claims one of the chip's mutexes for this run.
    #[track_caller]
    pub fn mutex(&mut self) -> Mutex {
        let index = self.shared.mutexes.replace(self.shared.mutexes.get() + 1);
        if index >= self.shared.config.mutexes {
            let limit = self.shared.config.mutexes;
            raise(
                FaultKind::Misuse,
                format_args!("all {limit} mutexes (`sync.mutexes`) are taken"),
            );
        }
        Mutex(index)
    }

    /// Makes an empty mailbox for this run.
    pub fn mailbox<T: Pod>(&mut self) -> Mailbox<T> {
        const { assert!(size_of::<T>() <= size_of::<Message>(), "a message is 16 bytes at most") };
        let index = self.shared.mailboxes.replace(self.shared.mailboxes.get() + 1);
        Mailbox { index, message: PhantomData }
    }
}

impl Drop for Leon {
    fn drop(&mut self) {
        self.wait_for_result();
        let cache = mem::take(&mut self.cache);
        self.shared.hardware.caches.borrow_mut()[self.index()] = cache;
        let mut usage = self.shared.hardware.usage.borrow_mut();
        let usage = usage.core(self.id);
        usage.operations.scalar += self.operations.scalar;
        usage.operations.integer += self.operations.integer;
        usage.operations.branch += self.operations.branch;
        usage.flops += self.operations.scalar;
    }
}

impl Deref for Leon {
    type Target = Processor;

    #[inline(always)]
    fn deref(&self) -> &Processor {
        &self.processor
    }
}

impl DerefMut for Leon {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Processor {
        &mut self.processor
    }
}
