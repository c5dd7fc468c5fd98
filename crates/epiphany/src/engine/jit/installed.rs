//! The translations that one core can use.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::region::{EntryKey, Region};
use crate::{
    engine::{Tally, View},
    memory::mark,
};

/// A region, with this core's counters for it.
pub(super) struct Instance {
    pub region: Arc<Region>,
    pub counts: Box<[u64]>,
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
    #[inline]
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
            region.set_marks(view, mark::CODE, true);
            let counts = vec![0; region.meanings.len()].into();
            self.instances.push(Instance { region: Arc::clone(region), counts });
            self.instances.len() - 1
        });
        self.latest = None;
        for (index, entry) in region.entries.iter().enumerate() {
            self.entries.insert(entry.key, (instance as u32, index as u32));
        }
    }

    /// Adds to `tally` what the counters hold.
    pub fn add_counts(&self, tally: &mut Tally) {
        for Instance { region, counts } in &self.instances {
            region.meanings.add_to(tally, counts);
        }
    }

    pub fn clear_counts(&mut self) {
        self.instances.iter_mut().for_each(|instance| instance.counts.fill(0));
    }

    /// Drops the regions that are not to be kept. Their counts go to `tally`.
    #[cold]
    pub(super) fn retain(
        &mut self,
        view: &View,
        tally: Option<&mut Tally>,
        keep: impl Fn(&Region) -> bool,
    ) {
        if self.instances.iter().all(|instance| keep(&instance.region)) {
            return;
        }
        if let Some(tally) = tally {
            self.add_counts(tally);
        }
        self.entries.clear();
        self.latest = None;
        let old = std::mem::take(&mut self.instances);
        for Instance { region, .. } in &old {
            region.note_loads(view);
            region.set_marks(view, mark::CODE, false);
        }
        for instance in old.iter().filter(|instance| keep(&instance.region)) {
            self.install(&instance.region, view);
        }
    }
}
