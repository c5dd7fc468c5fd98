//! Running Rust beside Python's threads, signals and forks.

use std::{
    mem::ManuallyDrop,
    panic,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, TryLockError,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use corefield_fabric::interrupt;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::failure::{Failure, Outcome};

/// How often Python's signal handlers get a turn during long work.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(25);
/// What a main thread has, which is what the command line's limits on nesting assume.
const STACK_BYTES: usize = 8 << 20;

/// How many forks lie between this process and the one that loaded the module.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// Called in the child of every fork.
#[pyfunction]
pub fn note_fork() {
    FORKS.fetch_add(1, Relaxed);
    interrupt::set(false);
}

/// In a forked process, a pool to stand in for rayon's global one, whose threads stayed behind.
fn own_pool(_: Python<'_>) -> Outcome<Option<Arc<ThreadPool>>> {
    // Only a thread that holds the GIL takes this lock, so no fork finds it taken.
    static POOL: Mutex<(u64, Option<Arc<ThreadPool>>)> = Mutex::new((0, None));
    let mut kept = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let forks = FORKS.load(Relaxed);
    if kept.0 != forks {
        let builder = ThreadPoolBuilder::new().stack_size(STACK_BYTES);
        let pool = builder.build().map_err(|error| Failure::new("OSError", error))?;
        // Dropping the parent's pool would signal to threads that are not here.
        std::mem::forget(std::mem::replace(&mut *kept, (forks, Some(Arc::new(pool)))));
    }
    Ok(kept.1.clone())
}

/// Runs `work` without the GIL.
///
/// Work that is `long` goes to another thread, while this one runs Python's signal handlers. If one
/// raises, the work is asked to stop, and that exception comes out once it has.
pub fn released<R: Send>(
    py: Python<'_>,
    long: bool,
    work: impl FnOnce() -> Outcome<R> + Send,
) -> PyResult<R> {
    let (mut work, mut outcome) = (Some(work), None);
    run(py, long, &mut || outcome = work.take().map(|work| work()))?;
    Ok(outcome.expect("the work has run")?)
}

/// The part of [`released`] that is compiled once.
fn run(py: Python<'_>, long: bool, work: &mut (dyn FnMut() + Send)) -> PyResult<()> {
    let pool = own_pool(py)?;
    let mut work = move || match &pool {
        Some(pool) => pool.install(&mut *work),
        None => work(),
    };
    if !long {
        py.detach(work);
        return Ok(());
    }
    py.detach(|| {
        thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            let worker = builder.spawn_scoped(scope, move || {
                let _running = running;
                work();
            })?;
            let mut signals = Ok(());
            while signals.is_ok()
                && ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout)
            {
                signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            }
            if signals.is_err() {
                interrupt::set(true);
            }
            let joined = worker.join();
            if signals.is_err() {
                interrupt::set(false);
            }
            joined.unwrap_or_else(|payload| panic::resume_unwind(payload));
            signals
        })
    })
}

/// A chip or a factor, made fit for any Python thread to use or drop, one at a time.
pub struct Confined<T> {
    name: &'static str,
    forks: u64,
    inner: ManuallyDrop<Mutex<T>>,
}

// SAFETY: by the promise of `sharing`, all that `T` shares moves with it, and the lock lets one thread
// at a time reach any of it.
unsafe impl<T> Send for Confined<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Confined<T> {}

impl<T> Confined<T> {
    /// `name` is what messages call it.
    pub fn new(name: &'static str, inner: T) -> Self
    where
        T: Send,
    {
        // SAFETY: what is `Send` shares nothing in that way.
        unsafe { Self::sharing(name, inner) }
    }

    /// As [`new`](Self::new), for a chip whose parts share its state through `Rc`.
    ///
    /// # Safety
    /// Whatever shares an `Rc` or a cell with `inner` must be kept inside it, or be dropped before
    /// the lock under which it was made.
    pub unsafe fn sharing(name: &'static str, inner: T) -> Self {
        Self { name, forks: FORKS.load(Relaxed), inner: ManuallyDrop::new(Mutex::new(inner)) }
    }

    /// It refuses to wait, since the holder may be further up this thread's own stack.
    pub fn lock(&self) -> Outcome<MutexGuard<'_, T>> {
        let problem = match self.inner.try_lock() {
            _ if self.forks != FORKS.load(Relaxed) => "was made before a fork; make another here",
            Ok(guard) => return Ok(guard),
            Err(TryLockError::Poisoned(guard)) => return Ok(guard.into_inner()),
            Err(TryLockError::WouldBlock) => "is in the middle of another call",
        };
        Err(Failure::new("RuntimeError", format!("this {} {problem}", self.name)))
    }
}

impl<T> Drop for Confined<T> {
    fn drop(&mut self) {
        // After a fork it may be half changed, or wait for threads that stayed behind.
        if self.forks == FORKS.load(Relaxed) {
            // SAFETY: `inner` is not used again.
            unsafe { ManuallyDrop::drop(&mut self.inner) }
        }
    }
}
