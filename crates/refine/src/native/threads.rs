//! Threads, and the two counters through which they share work.
//!
//! Work is cut into tasks in a way that depends only on the problem. Threads take tasks in order
//! from a [`TaskQueue`], and a task waits only for earlier ones, so any number of threads finishes, with
//! the same bits.

use std::{
    hint,
    num::NonZeroUsize,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use super::{
    Kernel,
    simd::{self, Isa, Real, SimdRoutine, Vector},
};
use crate::{Error, Options, ProgressCallback};

/// Asking the system takes longer than a small solve.
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));

/// The host's kernels and threads, as the options allow them.
#[derive(Clone, Debug)]
pub struct Host {
    pub kernel: Kernel,
    threads: usize,
    pub progress: Option<ProgressCallback>,
    interrupted: Option<fn() -> bool>,
}

impl Host {
    pub fn new(options: &Options, default: Kernel) -> Result<Self, Error> {
        let kernel = options.kernel.unwrap_or(default);
        if !kernel.is_available() {
            return Err(Error::UnavailableKernel(kernel));
        }
        let threads = options.threads.map_or_else(|| *CORES, NonZeroUsize::get);
        let (progress, interrupted) = (options.progress.clone(), options.interrupted);
        Ok(Self { kernel, threads, progress, interrupted })
    }

    /// Fails if the caller has asked for the work to stop.
    pub fn check_interrupt(&self) -> Result<(), Error> {
        if self.interrupted.is_some_and(|asked| asked()) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// How many threads to give work that is worth at most `useful`.
    pub(super) fn threads_for(&self, useful: usize) -> usize {
        if useful > 1 && self.threads > 1 {
            self.threads.min(useful).min(rayon::current_num_threads() + 1)
        } else {
            1
        }
    }

    /// Runs `routine` on up to `useful` threads at once, this one among them.
    pub(super) fn run(&self, useful: usize, routine: &impl SimdRoutine) {
        let work = || simd::dispatch(self.kernel, routine);
        match self.threads_for(useful) {
            1 => work(),
            threads => rayon::in_place_scope(|scope| {
                (1..threads).for_each(|_| scope.spawn(|_| work()));
                work();
            }),
        }
    }

    /// The rows in a strip of `T` with these kernels.
    pub(super) fn strip_height<T: Real>(&self) -> usize {
        struct HeightQuery<T>(AtomicUsize, std::marker::PhantomData<T>);
        impl<T: Real> SimdRoutine for HeightQuery<T> {
            fn run<I: Isa>(&self) {
                self.0.store(T::Vector::<I>::HEIGHT, Ordering::Relaxed);
            }
        }
        let query = HeightQuery::<T>(AtomicUsize::new(0), std::marker::PhantomData);
        self.run(1, &query);
        query.0.into_inner()
    }
}

/// Hands out each of the numbers from 0 up to a count once, in order.
pub(super) struct TaskQueue {
    next: AtomicUsize,
    count: usize,
}

impl TaskQueue {
    pub fn new(count: usize) -> Self {
        Self { next: AtomicUsize::new(0), count }
    }

    pub fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < self.count)
    }
}

/// A count of finished tasks, alone on its cache line. Waiting for it makes their writes visible.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct TaskCount(AtomicUsize);

impl TaskCount {
    /// Raises the count to `count`, unless it is higher.
    pub fn publish(&self, count: usize) {
        self.0.fetch_max(count, Ordering::Release);
    }

    /// Waits until the count is at least `count`, and returns it.
    pub fn wait_for(&self, count: usize) -> usize {
        const SPINS_BEFORE_YIELDING: u32 = 200;
        let mut spins = 0;
        loop {
            match self.0.load(Ordering::Acquire) {
                reached if reached >= count => return reached,
                _ if spins < SPINS_BEFORE_YIELDING => {
                    spins += 1;
                    hint::spin_loop();
                }
                _ => thread::yield_now(),
            }
        }
    }
}
