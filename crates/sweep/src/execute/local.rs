//! Points on this machine's cores.

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use super::{Job, Site};
use crate::{
    error::Result,
    store::{Outcome, Store},
};

/// Runs `jobs` in order, `workers` at a time, and hands each outcome to `finished`.
pub(crate) fn run(
    jobs: &[&(String, Job)],
    site: &Site,
    store: &Store,
    workers: usize,
    mut finished: impl FnMut(&str, Outcome) -> Result<()>,
) -> Result<()> {
    let (next, (sender, receiver)) = (&AtomicUsize::new(0), mpsc::channel());
    thread::scope(|scope| {
        for _ in 0..workers.min(jobs.len()) {
            let sender = sender.clone();
            scope.spawn(move || {
                while let Some((key, job)) = jobs.get(next.fetch_add(1, Relaxed)) {
                    let Some(outcome) = job.run(site, &store.kept(key)).transpose() else { break };
                    let _ = sender.send((key, outcome));
                }
            });
        }
        drop(sender);
        // After an error no point starts, but those that are running are still stored.
        let mut first_error = Ok(());
        for (key, outcome) in receiver {
            let stored = outcome.and_then(|outcome| finished(key, outcome));
            if stored.is_err() {
                next.store(jobs.len(), Relaxed);
            }
            first_error = first_error.and(stored);
        }
        first_error
    })
}
