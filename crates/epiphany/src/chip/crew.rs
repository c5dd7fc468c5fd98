//! Host threads that run a batch of cores together with the board's own.
//!
//! A batch lasts some tens of microseconds, which is too short for a pool whose threads sleep in
//! between, so these spin for a while first. Each starts on its own share of the batch, which keeps a
//! core's memory in one host cache, and then takes from the far end of the others'. The board's
//! thread never waits for a job that nobody has begun.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::*},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::engine::{Core, Engine, Limits, Stop};

/// How long a thread with nothing to do spins before it sleeps.
const PATIENCE: Duration = Duration::from_micros(500);
/// Spins between offers of the processor to other work.
const SPINS_PER_YIELD: u32 = 1 << 10;

/// One core's turn. It has a cache line of its own, since threads write to neighbouring ones.
#[repr(align(64))]
pub(super) struct Job {
    pub node: usize,
    /// The core's clock beforehand.
    pub start: u64,
    pub limits: Limits,
    pub stop: Option<Stop>,
}

/// A batch, for as long as [`Crew::run`] lasts.
struct Batch {
    jobs: *mut Job,
    /// The first node's core, and the bytes from each to the next.
    cores: *mut Core,
    stride: usize,
}

#[derive(Default)]
#[repr(align(128))]
struct Share {
    /// The jobs not yet taken: the first in the low half, and the end in the high half.
    range: AtomicU32,
    asleep: AtomicBool,
}

impl Share {
    fn take(&self, from_end: bool) -> Option<usize> {
        let shrink = |range: u32| {
            (range & 0xFFFF < range >> 16)
                .then(|| if from_end { range - (1 << 16) } else { range + 1 })
        };
        let range = self.range.fetch_update(Acquire, Relaxed, shrink).ok()?;
        Some(if from_end { (range >> 16) - 1 } else { range & 0xFFFF } as usize)
    }

    fn is_empty(&self) -> bool {
        let range = self.range.load(SeqCst);
        range & 0xFFFF == range >> 16
    }
}

struct Shared {
    shares: Box<[Share]>,
    batch: AtomicPtr<Batch>,
    unfinished: AtomicUsize,
    closing: AtomicBool,
}

impl Shared {
    /// Runs jobs as thread `me`, until all have been taken.
    fn work(&self, me: usize, engine: &mut Engine) {
        let mut done = 0;
        for owner in (me..self.shares.len()).chain(0..me) {
            while let Some(index) = self.shares[owner].take(owner != me) {
                // SAFETY: a job can be taken only once, and only after its batch was stored, and
                // `Crew::run` lends out the jobs and cores until `unfinished` is 0. No two jobs
                // have the same node.
                let (job, core) = unsafe {
                    let batch = &*self.batch.load(Relaxed);
                    let job = &mut *batch.jobs.add(index);
                    let core = &mut *batch.cores.byte_add(job.node * batch.stride);
                    (job, core)
                };
                // A panic leaves no stop, and the board's thread then panics in its turn.
                job.stop =
                    panic::catch_unwind(AssertUnwindSafe(|| engine.run(core, job.limits, None)))
                        .ok();
                done += 1;
            }
        }
        if done > 0 {
            self.unfinished.fetch_sub(done, Release);
        }
    }

    fn serve(&self, me: usize, mut engine: Engine) {
        let share = &self.shares[me];
        let is_called = || !share.is_empty() || self.closing.load(SeqCst);
        while !self.closing.load(SeqCst) {
            if spin_until(is_called, PATIENCE) {
                self.work(me, &mut engine);
                continue;
            }
            share.asleep.store(true, SeqCst);
            if !is_called() {
                thread::park();
            }
            share.asleep.store(false, SeqCst);
        }
    }
}

/// Returns whether `condition` came to hold in time.
fn spin_until(condition: impl Fn() -> bool, patience: Duration) -> bool {
    let mut since = None;
    loop {
        for _ in 0..SPINS_PER_YIELD {
            if condition() {
                return true;
            }
            std::hint::spin_loop();
        }
        if since.get_or_insert_with(Instant::now).elapsed() > patience {
            return false;
        }
        thread::yield_now();
    }
}

pub(super) struct Crew {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Crew {
    /// Starts all but one of `threads`. The others do the share of any that the host refuses.
    pub fn new(threads: usize, engine: &Engine) -> Self {
        let shared = Arc::new(Shared {
            shares: (0..threads).map(|_| Share::default()).collect(),
            batch: AtomicPtr::default(),
            unfinished: AtomicUsize::new(0),
            closing: AtomicBool::new(false),
        });
        let start = |me| {
            let (shared, engine) = (Arc::clone(&shared), engine.clone());
            thread::Builder::new()
                .name("corefield-core".into())
                .spawn(move || shared.serve(me, engine))
                .ok()
        };
        Self { threads: (1..threads).map_while(start).collect(), shared }
    }

    /// Runs `jobs`, which are in rising order of node, on at most `threads` threads. `core` is the
    /// offset of the [`Core`] in each of `nodes`.
    ///
    /// # Safety
    /// `core` must be such an offset.
    pub unsafe fn run<N>(
        &mut self,
        jobs: &mut [Job],
        nodes: &mut [N],
        core: usize,
        threads: usize,
        engine: &mut Engine,
    ) {
        let distinct = jobs.is_sorted_by(|a, b| a.node < b.node);
        assert!(
            distinct
                && jobs.last().is_some_and(|job| job.node < nodes.len())
                && jobs.len() <= 0xFFFF
        );
        let Shared { shares, batch, unfinished, .. } = &*self.shared;
        let cores = nodes.as_mut_ptr().wrapping_byte_add(core).cast();
        let (count, threads) = (jobs.len(), threads.min(shares.len()));
        let mut lent = Batch { jobs: jobs.as_mut_ptr(), cores, stride: size_of::<N>() };
        batch.store(&raw mut lent, Relaxed);
        unfinished.store(count, Relaxed);
        for (index, share) in shares[..threads].iter().enumerate().rev() {
            let [first, end] = [index, index + 1].map(|bound| (bound * count / threads) as u32);
            share.range.store(end << 16 | first, SeqCst);
            if share.asleep.load(SeqCst) {
                self.threads[index - 1].thread().unpark();
            }
        }
        self.shared.work(0, engine);
        spin_until(|| unfinished.load(Acquire) == 0, Duration::MAX);
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        for handle in self.threads.drain(..) {
            handle.thread().unpark();
            // A panic there has been passed on already.
            let _ = handle.join();
        }
    }
}
