//! The translations that one core can use.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::region::{EntryKey, Region};
use crate::{
    engine::{Core, Tally, View},
    memory::mark,
};

pub(super) const MISSES_PER_SAMPLE: u32 = 8;

/// A region, with this core's counters for it.
pub(super) struct Instance {
    pub region: Arc<Region>,
    pub counts: Box<[u64]>,
    /// How often the core has left it by a path that it lacks.
    pub misses: u32,
}

impl Instance {
    /// Counts a miss, and says whether it is the one in [`MISSES_PER_SAMPLE`] that is reported. The
    /// golden ratio spaces those so that no cycle in the program is always met at the same place.
    pub fn samples_miss(&mut self) -> bool {
        self.misses = self.misses.wrapping_add(1);
        self.misses.wrapping_mul(0x9E37_79B9) < u32::MAX / MISSES_PER_SAMPLE
    }
}

/// The regions whose code one core's memory is known to hold.
#[derive(Default)]
pub(crate) struct Installed {
    /// The instance, and the entry within it.
    pub(super) entries: FxHashMap<EntryKey, (u32, u32)>,
    /// The latest of them that was looked up. A turn mostly resumes the loop of the one before, and
    /// on a large board the map has left the host's cache by then.
    latest: Option<(EntryKey, (u32, u32))>,
    pub(super) instances: Vec<Instance>,
    /// Instructions executed by translated code.
    pub instructions: u64,
}

impl Installed {
    #[inline(always)]
    pub(super) fn find(&mut self, key: EntryKey) -> Option<(u32, u32)> {
        if self.latest.is_none_or(|(latest, _)| latest != key) {
            self.latest = Some((key, *self.entries.get(&key)?));
        }
        self.latest.map(|(_, found)| found)
    }

    pub(super) fn position(&self, region: &Arc<Region>) -> Option<usize> {
        self.instances.iter().position(|known| Arc::ptr_eq(&known.region, region))
    }

    pub(super) fn install(&mut self, region: &Arc<Region>, view: &View) {
        let instance = self.position(region).unwrap_or_else(|| {
            region.source.set_marks(view, mark::CODE, true);
            let counts = vec![0; region.meanings.len()].into();
            self.instances.push(Instance { region: Arc::clone(region), counts, misses: 0 });
            self.instances.len() - 1
        });
        self.latest = None;
        for (index, entry) in region.entries.iter().enumerate() {
            self.entries.insert(entry.key, (instance as u32, index as u32));
        }
    }

    /// Adds to `tally` what the counters hold.
    pub fn add_counts(&self, tally: &mut Tally) {
        for Instance { region, counts, .. } in &self.instances {
            region.meanings.add_to(tally, counts);
        }
    }

    pub fn clear_counts(&mut self) {
        self.instances.iter_mut().for_each(|instance| instance.counts.fill(0));
    }
}

impl Core {
    /// Drops the regions that no longer suit the core. Their counts go to its tally.
    #[cold]
    pub(super) fn drop_unsuitable_code(&mut self) {
        if self.code.instances.iter().all(|instance| instance.region.source.suits(self)) {
            return;
        }
        if let Some(tally) = &mut self.tally {
            self.code.add_counts(tally);
        }
        self.code.entries.clear();
        self.code.latest = None;
        let old = std::mem::take(&mut self.code.instances);
        for Instance { region, .. } in &old {
            region.source.note_loads(&self.view);
            region.source.set_marks(&self.view, mark::CODE, false);
        }
        for Instance { region, .. } in &old {
            if region.source.suits(self) {
                self.code.install(region, &self.view);
            }
        }
    }
}
