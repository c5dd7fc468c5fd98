//! Decides what is translated and when, and keeps the translations for all cores.

use std::{cell::OnceCell, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    emit::Compiler,
    plan::Leave,
    planner::Planner,
    profile::Profile,
    region::{EntryKey, Region},
};
use crate::engine::{Core, Instruments, Rules};

/// Translations kept for one address, of different programs or versions of one.
const MAX_VERSIONS: usize = 32;
/// Entry points known before the shared cache starts afresh.
const MAX_SITES: usize = 1 << 17;

/// What all cores know of one entry point.
#[derive(Default)]
struct Site {
    /// Arrivals that found no translation.
    heat: u32,
    /// Translations, oldest first.
    versions: Vec<Arc<Region>>,
}

pub(super) struct Translator {
    pub profile: Profile,
    threshold: u32,
    instruments: Instruments,
    sites: FxHashMap<EntryKey, Site>,
    /// Made on first use; `None` on a host that Cranelift does not support.
    compiler: OnceCell<Option<Compiler>>,
}

impl Translator {
    pub fn new(threshold: u32, instruments: Instruments) -> Self {
        let (profile, sites) = Default::default();
        Self { profile, threshold, instruments, sites, compiler: OnceCell::new() }
    }

    /// Installs a translation for `key`: another core's, or a new one if the code is hot.
    pub fn provide(&mut self, key: EntryKey, core: &mut Core, rules: &mut Rules) -> bool {
        if self.sites.len() > MAX_SITES {
            (self.profile, self.sites) = Default::default();
        }
        let site = self.sites.entry(key).or_default();
        let suits = |region: &&Arc<Region>| region.suits(&core.view, &core.polls);
        if let Some(region) = site.versions.iter().rev().find(suits) {
            core.code.install(region, &core.view);
            return true;
        }
        // Code that keeps changing has to wait longer each time.
        site.heat += 1;
        if site.heat < self.threshold.saturating_mul(1 + site.versions.len() as u32) {
            return false;
        }
        site.heat = 0;
        self.translate(core, rules, false).is_some()
    }

    /// Notes that `region` left by a path that it lacks, and replaces it once that has cost about
    /// as much time as translating again would.
    pub fn missed(&mut self, region: &Region, leave: Leave, core: &mut Core, rules: &mut Rules) {
        match leave {
            Leave::Unforeseen { branch } => self.profile.record_edge(branch, core.cpu.pc),
            _ if self.profile.goes_far(core.cpu.pc) => {}
            _ => return,
        }
        if let Some(better) = region.replacement()
            && core.code.position(&better).is_none()
            && better.suits(&core.view, &core.polls)
        {
            core.code.install(&better, &core.view);
        } else if region.count_miss(self.threshold)
            && let Some(better) = self.translate(core, rules, true)
        {
            region.replace_with(&better);
        }
    }

    /// Translates the hot code that `core` can reach from where it stands. Unless it is to
    /// `merge` them, the region ends where others begin.
    fn translate(
        &mut self,
        core: &mut Core,
        rules: &mut Rules,
        merge: bool,
    ) -> Option<Arc<Region>> {
        let (installed, timing) = (&core.code.entries, rules.timing);
        let planner = Planner {
            view: &core.view,
            polls: &core.polls,
            profile: &self.profile,
            rules,
            min_count: if merge { 1 } else { (self.threshold / 128).max(1) },
            max_weight: self.threshold,
            is_taken_over: &|key| !merge && installed.contains_key(key),
        };
        let plan = planner.plan(EntryKey::of(core))?;
        self.compiler.get_or_init(Compiler::new);
        let compiler = self.compiler.get_mut()?.as_mut()?;
        let region = Arc::new(compiler.compile(plan, timing, self.instruments)?);
        for entry in &region.entries {
            let versions = &mut self.sites.entry(entry.key).or_default().versions;
            if versions.len() == MAX_VERSIONS {
                versions.remove(0);
            }
            versions.push(Arc::clone(&region));
        }
        core.code.install(&region, &core.view);
        Some(region)
    }
}
