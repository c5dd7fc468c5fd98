//! The JIT: translates hot code with Cranelift, and runs it.
//!
//! A region is a graph of traces that the [`Profile`] saw, calls and returns included. It handles
//! only the common case of each instruction. For anything else (an access through the mesh, a
//! denormal, the end of the core's time) it leaves with the exact state from before the
//! instruction, and the interpreter goes on from there.

mod emit;
mod plan;
mod planner;
mod profile;
mod region;

use std::{cell::OnceCell, rc::Rc};

use emit::Compiler;
use plan::Leave;
use planner::Planner;
use profile::Profile;
use region::{EntryKey, Region};
use rustc_hash::FxHashMap;

use super::{Core, Limits, Rules, View};
use crate::memory::mark;

/// Translations kept for one address, of different programs or versions of one.
const MAX_VERSIONS: usize = 32;
/// Entry points known before the shared cache starts afresh.
const MAX_SITES: usize = 1 << 17;

/// The regions whose code one core's memory is known to hold.
#[derive(Default)]
pub(crate) struct Installed {
    entries: FxHashMap<EntryKey, (Rc<Region>, usize)>,
    regions: Vec<Rc<Region>>,
}

impl Installed {
    fn install(&mut self, region: &Rc<Region>, view: &View) {
        for (index, entry) in region.entries.iter().enumerate() {
            self.entries.insert(entry.key, (Rc::clone(region), index));
        }
        if !self.regions.iter().any(|known| Rc::ptr_eq(known, region)) {
            region.set_marks(view, mark::CODE, true);
            self.regions.push(Rc::clone(region));
        }
    }

    /// Drops the regions that hold the instruction at `pc`.
    pub fn forget(&mut self, pc: u32, view: &View) {
        self.retain(view, |region| !region.contains(pc));
    }

    #[cold]
    fn retain(&mut self, view: &View, keep: impl Fn(&Region) -> bool) {
        if self.regions.iter().all(|region| keep(region)) {
            return;
        }
        let old = std::mem::take(self);
        old.regions.iter().for_each(|region| region.set_marks(view, mark::CODE, false));
        for region in old.regions.iter().filter(|region| keep(region)) {
            self.install(region, view);
        }
    }
}

/// What all cores know of one entry point.
#[derive(Default)]
struct Site {
    /// Arrivals that found no translation.
    heat: u32,
    /// Translations, oldest first.
    versions: Vec<Rc<Region>>,
}

pub(super) struct Jit {
    pub profile: Profile,
    /// Instructions executed by translated code.
    pub instructions: u64,
    threshold: u32,
    sites: FxHashMap<EntryKey, Site>,
    /// Made on first use; `None` on a host that Cranelift does not support.
    compiler: OnceCell<Option<Compiler>>,
}

impl Jit {
    pub fn new(threshold: u32) -> Self {
        let (profile, sites) = Default::default();
        Self { profile, instructions: 0, threshold, sites, compiler: OnceCell::new() }
    }

    /// Drops the translations that hold the instruction at `pc`.
    pub fn forget(&mut self, pc: u32) {
        self.sites
            .values_mut()
            .for_each(|site| site.versions.retain(|region| !region.contains(pc)));
    }

    /// Runs translated code from `core`'s pc for as long as there is any. Returns whether the core
    /// is to pause for the soft limit.
    pub fn run(&mut self, core: &mut Core, limits: Limits, rules: &mut Rules) -> bool {
        // Only the interpreter reports a bad hardware loop, and another core may have translated it.
        let unreported_loop =
            core.cpu.lc != 0 && !core.bad_loop_seen && !core.cpu.loop_follows_rules();
        if core.cpu.interrupt_due() || core.cpu.timers_watch_instructions() || unreported_loop {
            return false;
        }
        if std::mem::take(&mut core.view.code_changed) {
            core.code.retain(&core.view, |region| region.matches(&core.view));
        }
        loop {
            let key = EntryKey::of(&core.cpu);
            let Some((region, entry)) = core.code.entries.get(&key) else {
                if self.find_or_translate(key, core, rules) {
                    continue;
                }
                return false;
            };
            let before = core.cpu.instructions;
            let Some(exit) = region.run(*entry, &mut core.cpu, &core.view, limits) else {
                return false;
            };
            self.instructions += core.cpu.instructions - before;
            if let Leave::Unforeseen { branch } = exit.leave {
                let region = Rc::clone(region);
                self.profile.record_edge(branch, core.cpu.pc);
                self.grow(&region, core, rules);
            }
            let pauses = exit.point.jumped_from.is_some_and(|from| limits.pauses(from, &core.cpu));
            if pauses || exit.leave == Leave::ToInterpreter || core.cpu.instructions == before {
                return pauses;
            }
        }
    }

    /// Installs a translation for `key`: another core's, or a new one if the code is hot.
    fn find_or_translate(&mut self, key: EntryKey, core: &mut Core, rules: &mut Rules) -> bool {
        if core.view.near_code(key.pc).is_none() {
            return false;
        }
        if self.sites.len() > MAX_SITES {
            (self.profile, self.sites) = Default::default();
        }
        let site = self.sites.entry(key).or_default();
        if let Some(region) = site.versions.iter().rev().find(|region| region.matches(&core.view)) {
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
    fn grow(&mut self, region: &Region, core: &mut Core, rules: &mut Rules) {
        if let Some(better) = region.replacement().filter(|better| better.matches(&core.view))
            && !core.code.regions.iter().any(|known| Rc::ptr_eq(known, &better))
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
    fn translate(&mut self, core: &mut Core, rules: &mut Rules, merge: bool) -> Option<Rc<Region>> {
        let installed = &core.code.entries;
        let planner = Planner {
            view: &core.view,
            profile: &self.profile,
            rules,
            min_count: if merge { 1 } else { (self.threshold / 128).max(1) },
            max_weight: self.threshold,
            is_taken_over: &|key| !merge && installed.contains_key(key),
        };
        let plan = planner.plan(EntryKey::of(&core.cpu))?;
        self.compiler.get_or_init(Compiler::new);
        let region = Rc::new(self.compiler.get_mut()?.as_mut()?.compile(plan)?);
        for entry in &region.entries {
            let versions = &mut self.sites.entry(entry.key).or_default().versions;
            if versions.len() == MAX_VERSIONS {
                versions.remove(0);
            }
            versions.push(Rc::clone(&region));
        }
        core.code.install(&region, &core.view);
        Some(region)
    }
}
