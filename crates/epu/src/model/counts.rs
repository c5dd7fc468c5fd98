//! The counts of a running chip. Every operation adds to them, so they are plain cells.

use std::cell::Cell;

use super::{Config, Profile};

#[derive(Default)]
pub(crate) struct Count(Cell<u64>);

impl Count {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.set(self.0.get().wrapping_add(amount));
    }
}

/// The fields are those of a [`Profile`].
#[derive(Default)]
pub(crate) struct Counts {
    pub cycles: [Count; 6],
    pub bytes: [Count; 6],
    pub busy: [Count; 6],
    pub macs: [Count; 2],
    pub moves: [Count; 2],
}

impl Counts {
    /// Makes these the same as `other`.
    pub fn copy(&self, other: &Self) {
        fn all(counts: &Counts) -> impl Iterator<Item = &Count> {
            let Counts { cycles, bytes, busy, macs, moves } = counts;
            cycles.iter().chain(bytes).chain(busy).chain(macs).chain(moves)
        }
        all(self).zip(all(other)).for_each(|(own, other)| own.0.set(other.0.get()));
    }

    /// A profile that lacks only its peaks.
    pub fn profile(&self, config: &Config) -> Profile {
        fn read<const N: usize>(counts: &[Count; N]) -> [u64; N] {
            counts.each_ref().map(|count| count.0.get())
        }
        let mut profile = Profile::new(config);
        profile.cycles = read(&self.cycles);
        (profile.bytes, profile.busy) = (read(&self.bytes), read(&self.busy));
        (profile.macs, profile.moves) = (read(&self.macs), read(&self.moves));
        profile
    }
}
