//! Host threads that run a batch of slices together with the board's own.
//!
//! A batch lasts some tens of microseconds, which is too short for a pool whose threads sleep in
//! between, so these spin for a while first. Each starts on its own share of the batch, which keeps a
//! core's memory in one host cache, and then takes from the far end of the others'. The board's
//! thread never waits for a task that nobody has begun.

use std::{
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::*},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::{
    chip::tile::Tile,
    engine::{Engine, Limits},
};

/// How long a thread with nothing to do spins before it sleeps.
const PATIENCE: Duration = Duration::from_micros(500);
/// Spins between offers of the processor to other work.
const SPINS_PER_YIELD: u32 = 1 << 10;

/// One slice to be run.
pub(super) struct Task {
    pub node: usize,
    pub limits: Limits,
}

/// A batch, for as long as [`Pool::run`] lasts.
struct Batch {
    tasks: *const Task,
    tiles: *mut Tile,
}

#[derive(Default)]
#[repr(align(128))]
struct Share {
    /// The tasks not yet taken: the first in the low half, and the end in the high half.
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
    failed: AtomicBool,
    closing: AtomicBool,
}

impl Shared {
    /// Runs tasks as thread `me`, until all have been taken.
    fn work(&self, me: usize, engine: &mut Engine) {
        let mut done = 0;
        for owner in (me..self.shares.len()).chain(0..me) {
            while let Some(index) = self.shares[owner].take(owner != me) {
                // SAFETY: a task can be taken only once, and only after its batch was stored, and
                // `Pool::run` lends out the tasks and tiles until `unfinished` is 0. No two tasks
                // have the same node.
                let (task, tile) = unsafe {
                    let batch = &*self.batch.load(Relaxed);
                    let task = &*batch.tasks.add(index);
                    (task, &mut *batch.tiles.add(task.node))
                };
                let slice = AssertUnwindSafe(|| tile.run_slice(engine, task.limits));
                // The board's thread then panics in its turn.
                if panic::catch_unwind(slice).is_err() {
                    self.failed.store(true, Relaxed);
                }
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

pub(super) struct Pool {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// The nodes from the first to the last that have had a task.
    nodes: Range<usize>,
}

impl Pool {
    /// Starts all but one of `threads`. The others do the share of any that the host refuses.
    pub fn new(threads: usize, engine: &Engine) -> Self {
        let shared = Arc::new(Shared {
            shares: (0..threads).map(|_| Share::default()).collect(),
            batch: AtomicPtr::default(),
            unfinished: AtomicUsize::new(0),
            failed: AtomicBool::new(false),
            closing: AtomicBool::new(false),
        });
        let start = |me| {
            let (shared, engine) = (Arc::clone(&shared), engine.clone());
            thread::Builder::new()
                .name("corefield-core".into())
                .spawn(move || shared.serve(me, engine))
                .ok()
        };
        Self {
            threads: (1..threads).map_while(start).collect(),
            shared,
            nodes: Range { start: usize::MAX, end: 0 },
        }
    }

    /// Runs `tasks`, which are in rising order of node, on at most `threads` threads.
    pub fn run(&mut self, tasks: &[Task], tiles: &mut [Tile], threads: usize, engine: &mut Engine) {
        let distinct = tasks.is_sorted_by(|a, b| a.node < b.node);
        assert!(
            distinct
                && tasks.last().is_some_and(|task| task.node < tiles.len())
                && tasks.len() <= 0xFFFF
        );
        let Shared { shares, batch, unfinished, failed, .. } = &*self.shared;
        let (count, threads) = (tasks.len(), threads.min(shares.len()).min(tasks.len()));
        let mut lent = Batch { tasks: tasks.as_ptr(), tiles: tiles.as_mut_ptr() };
        batch.store(&raw mut lent, Relaxed);
        unfinished.store(count, Relaxed);
        let nodes = &mut self.nodes;
        *nodes = nodes.start.min(tasks[0].node)..nodes.end.max(tasks[count - 1].node + 1);
        // Shares are divided by node, so that a tile stays with its thread, but none is left empty.
        let bound = |share: usize| {
            let node = nodes.start + share * nodes.len() / threads;
            tasks.partition_point(|task| task.node < node).clamp(share, count - (threads - share))
        };
        let mut end = count as u32;
        for (index, share) in shares[..threads].iter().enumerate().rev() {
            let first = (bound(index) as u32).min(end - 1);
            share.range.store(end << 16 | first, SeqCst);
            if share.asleep.load(SeqCst) {
                self.threads[index - 1].thread().unpark();
            }
            end = first;
        }
        self.shared.work(0, engine);
        spin_until(|| unfinished.load(Acquire) == 0, Duration::MAX);
        assert!(!failed.load(Relaxed), "a host thread has failed");
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        for handle in self.threads.drain(..) {
            handle.thread().unpark();
            // A panic there has been passed on already.
            let _ = handle.join();
        }
    }
}
