//! Decides what is translated and when, and keeps the translations for all cores.

use std::{cell::OnceCell, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    emit::Compiler,
    installed::MISSES_PER_SAMPLE,
    plan::{Leave, TraceGraph},
    planner::Planner,
    profile::{Observation, Profile},
    region::{EntryKey, Region},
};
use crate::{
    engine::{Core, Instruments, Rules},
    memory::mark,
};

/// Translations kept for one address, of different programs or versions of one.
const MAX_VERSIONS: usize = 32;
/// Entry points known before the shared cache starts afresh.
const MAX_ENTRY_POINTS: usize = 1 << 17;
/// The most instructions of a first region, and of one that takes the place of others.
const MAX_FIRST_STEPS: usize = 1000;
const MAX_MERGED_STEPS: usize = 6000;
/// The same where a core resumes in the midst of translated code, as it does after a load through the
/// mesh. The next such load is often near, and each would otherwise get a copy of all that follows.
const MAX_RESUMED_STEPS: usize = 24;

/// What all cores know of one entry point.
#[derive(Default)]
struct EntryPoint {
    /// Arrivals that found no translation.
    heat: u32,
    /// Translations, oldest first.
    versions: Vec<Arc<Region>>,
}

pub(super) struct Translator {
    pub profile: Profile,
    threshold: u32,
    instruments: Instruments,
    entry_points: FxHashMap<EntryKey, EntryPoint>,
    /// How often regions have lacked a path, less what has been spent on translating again.
    credit: u64,
    /// Made on first use; `None` on a host that Cranelift does not support.
    compiler: OnceCell<Option<Compiler>>,
}

impl Translator {
    pub fn new(threshold: u32, instruments: Instruments) -> Self {
        let (profile, entry_points, credit, compiler) = Default::default();
        Self { profile, threshold, instruments, entry_points, credit, compiler }
    }

    /// Installs a translation for `key`: another core's, or a new one if the code is hot.
    pub fn provide(&mut self, key: EntryKey, core: &mut Core, rules: &mut Rules) -> bool {
        if self.entry_points.len() > MAX_ENTRY_POINTS {
            (self.profile, self.entry_points) = Default::default();
        }
        let known = self.entry_points.entry(key).or_default();
        // Code that keeps changing has many versions, and seldom one that suits. Looking through them
        // takes time, and so does translating it, so both happen ever more rarely.
        let changes = known.versions.len() as u32;
        if known.heat.is_multiple_of(1 << (changes / 4))
            && let Some(region) = known.versions.iter().rev().find(|it| it.source.suits(core))
        {
            core.code.install(region, &core.view);
            return true;
        }
        known.heat += 1;
        // Interpreting on to the next jump takes about as long as the misses of one sample.
        self.credit += 1;
        if known.heat < self.threshold.saturating_mul(1 + changes + changes * changes / 4) {
            return false;
        }
        known.heat = 0;
        self.plan(key, core, rules, None).and_then(|plan| self.compile(plan, core, rules)).is_some()
    }

    /// Notes that `region`, which was entered at `entry`, left by a path that it lacks. It is
    /// replaced once such exits have cost about as much time as translating again would, so that
    /// translating never takes much longer than running.
    pub fn missed(
        &mut self,
        region: &Region,
        (entry, leave): (EntryKey, Leave),
        core: &mut Core,
        rules: &mut Rules,
    ) {
        if let Leave::Unforeseen { branch } = leave {
            self.profile.record(branch, Observation::WentTo(core.cpu.pc));
        }
        // An exit to the interpreter takes twice as long as one to another region.
        self.credit += 1 + u64::from(leave.needs_interpreter());
        if let Some(better) = region.replacement()
            && core.code.position(&better).is_none()
            && better.source.suits(core)
        {
            return core.code.install(&better, &core.view);
        }
        // By default, translating an instruction takes about as long as 250 misses.
        let price = u64::from(self.threshold.div_ceil(4 * MISSES_PER_SAMPLE));
        if !region.count_miss(price) {
            return;
        }
        let affordable = (self.credit / price) as usize;
        match self.plan(entry, core, rules, Some(affordable)) {
            Some(plan) if plan.source.steps > affordable => return,
            Some(plan) if plan.fingerprint() != region.fingerprint => {
                self.credit -= plan.source.steps as u64 * price;
                self.compile(plan, core, rules).inspect(|better| region.replace_with(better));
            }
            _ => {}
        }
        region.put_off_replacement();
    }

    /// Plans the hot code that can be reached from `root`. A first region ends where others begin.
    /// One that may have as many steps as are `affordable` takes them in.
    fn plan(
        &self,
        root: EntryKey,
        core: &Core,
        rules: &mut Rules,
        affordable: Option<usize>,
    ) -> Option<TraceGraph> {
        let merges = affordable.is_some();
        let resumes = !root.pipeline.is_refilling()
            && root.hardware_loop.is_none()
            && core.view.near(root.pc, 2)?.word_marks(root.pc) & mark::CODE != 0;
        let planner = Planner {
            view: &core.view,
            polls: &core.polls,
            profile: &self.profile,
            rules,
            min_count: if merges { 1 } else { (self.threshold / 128).max(1) },
            max_weight: self.threshold,
            max_steps: match affordable {
                Some(steps) => MAX_MERGED_STEPS.min(steps + 1),
                None if resumes => MAX_RESUMED_STEPS,
                None => MAX_FIRST_STEPS,
            },
            is_taken_over: &|key| !merges && core.code.entries.contains_key(key),
        };
        planner.plan(root, core.cpu.overflowed)
    }

    fn compile(&mut self, plan: TraceGraph, core: &mut Core, rules: &Rules) -> Option<Arc<Region>> {
        self.compiler.get_or_init(Compiler::new);
        let compiler = self.compiler.get_mut()?.as_mut()?;
        let region = Arc::new(compiler.compile(plan, rules.timing, self.instruments)?);
        for entry in &region.entries {
            let versions = &mut self.entry_points.entry(entry.key).or_default().versions;
            if versions.len() == MAX_VERSIONS {
                versions.remove(0);
            }
            versions.push(Arc::clone(&region));
        }
        core.code.install(&region, &core.view);
        Some(region)
    }
}
