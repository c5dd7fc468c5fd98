//! Decides which reads poll.
//!
//! A read *polls* if its program repeats it until another agent changes the value. Such a read
//! orders its reader after the writer, and is never in a race. There are two kinds of evidence:
//!
//! - The chip reads it from the program, even if the first read succeeds: from a loop in the
//!   machine code, or from a call such as `until`. It then calls [`Polls::declare`].
//! - Where there is no code to read, as for a host, the reader makes the same read again with no
//!   action in between. [`RecentReads`] finds that.
//!
//! The Epiphany's scheduler asks something stricter: whether a core *spins*, that is, returns to
//! exactly the same state. A loop that counts its attempts polls, but does not spin.

use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::check::Report;

/// What one reader has read since it last acted: each place `K`, with the value `V` found there.
pub struct RecentReads<K, V = ()>(pub IndexMap<K, V, FxBuildHasher>);

impl<K, V> Default for RecentReads<K, V> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<K: Hash + Eq, V: PartialEq> RecentReads<K, V> {
    /// Whether a read of `place` that finds `value` polls.
    pub fn repeats(&self, place: &K, value: &V) -> bool {
        self.0.get(place) == Some(value)
    }

    /// The reader has acted, so its next reads repeat nothing. Returns whether it had read.
    pub fn forget(&mut self) -> bool {
        let has_read = self.0.drain(..).len() > 0;
        // Clearing takes time in proportion to the capacity.
        self.0.shrink_to(64);
        has_read
    }
}

/// The addresses or lines `K` that are known to poll, and the reports that depend on that.
#[derive(Default)]
pub struct Polls<K> {
    known: FxHashSet<K>,
    held: Vec<(Option<K>, Report)>,
}

impl<K: Hash + Eq> Polls<K> {
    /// Records that `key` polls.
    pub fn declare(&mut self, key: K) {
        self.known.insert(key);
    }

    /// Whether `key` is known to poll.
    #[inline]
    pub fn contains(&self, key: &K) -> bool {
        self.known.contains(key)
    }

    /// Holds a report until the run ends, since a later read may show that `key` polls.
    pub fn hold(&mut self, key: Option<K>, report: Report) {
        self.held.push((key, report));
    }

    /// The held reports that no poll has excused.
    pub fn unexcused(&self) -> impl Iterator<Item = Report> {
        let stands = |(key, _): &&(Option<K>, _)| key.as_ref().is_none_or(|it| !self.contains(it));
        self.held.iter().filter(stands).map(|(_, report)| report.clone())
    }
}
