//! The JIT: translates hot code with Cranelift, and runs it.
//!
//! A region is a graph of traces that the [`Profile`] saw, calls and returns included. It handles
//! only the common case of each instruction. For anything else (a load through the mesh, an
//! exception, the end of the core's time) it leaves with the exact state from before the
//! instruction, and the interpreter goes on from there.

mod counts;
mod emit;
mod host_mode;
mod installed;
mod plan;
mod planner;
mod profile;
mod region;
mod source;
mod state;
mod translator;

use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use installed::Installed;
use plan::Leave;
use profile::Observation;
use region::EntryKey;
use translator::Translator;

use super::{Core, Instruments, Limits, Rules};
use crate::{isa::Instruction, memory::mark};

#[derive(Clone, Copy)]
pub(super) enum Pause {
    /// The soft limit has passed, and the core has jumped back from this address.
    Jump(u32),
    /// The slice had better end here.
    BeforePoll,
}

/// One thread's handle on the translator that all share.
///
/// Results never depend on what is translated, so a thread that finds the translator busy goes on
/// without it.
#[derive(Clone)]
pub(super) struct Jit(Arc<Mutex<Translator>>);

impl Jit {
    pub fn new(threshold: u32, instruments: Instruments) -> Self {
        Self(Arc::new(Mutex::new(Translator::new(threshold, instruments))))
    }

    fn translator(&self) -> Option<MutexGuard<'_, Translator>> {
        self.0.try_lock().ok()
    }

    /// Notes that the instruction at `pc` has just been interpreted.
    #[inline]
    pub fn observe(&self, insn: &Instruction, pc: u32, core: &Core, posted: bool) {
        // A translated jump reports for itself where it goes. Threads would queue to hear it twice.
        let is_news = |observation: &Observation| match (observation, core.view.near(pc, 2)) {
            (Observation::WentTo(_), Some(ram)) => ram.word_marks(pc) & mark::CODE == 0,
            (_, ram) => ram.is_some(),
        };
        if let Some(observation) = Observation::of(insn, &core.cpu, posted).filter(is_news)
            && let Some(mut translator) = self.translator()
        {
            translator.profile.record(pc, observation);
        }
    }

    /// Runs translated code from `core`'s pc for as long as there is any. Says why it has
    /// stopped, unless that is only for the interpreter to go on.
    #[inline]
    pub fn run(&self, core: &mut Core, limits: Limits, rules: &mut Rules) -> Option<Pause> {
        // Only the interpreter reports a bad hardware loop, and another core may have translated it.
        let unreported_loop =
            core.cpu.lc != 0 && !core.bad_loop_seen && !core.cpu.loop_follows_rules();
        if core.cpu.interrupt_due() || unreported_loop || core.view.near(core.cpu.pc, 2).is_none() {
            return None;
        }
        self.run_regions(core, limits, rules)
    }

    fn run_regions(&self, core: &mut Core, limits: Limits, rules: &mut Rules) -> Option<Pause> {
        if std::mem::take(&mut core.view.code_changed) {
            core.drop_unsuitable_code();
        }
        loop {
            let key = EntryKey::of(core);
            let Some((instance, entry)) = core.code.find(key) else {
                let word = core.view.near(key.pc, 4)?.load(key.pc, 4) as u32;
                planner::is_translatable(rules.decoder.decode(word), key.mode).then_some(())?;
                self.translator()?.provide(key, core, rules).then_some(())?;
                continue;
            };
            let Core { cpu, view, code, tally, log, .. } = core;
            let (before, instance) = (cpu.instructions, &mut code.instances[instance as usize]);
            if instance.region.source.has_overflowed && !cpu.overflowed {
                core.drop_unsuitable_code();
                continue;
            }
            let (leave, jumped_from) = instance.run(
                entry as usize,
                cpu,
                view,
                limits,
                tally.as_deref_mut(),
                log.as_mut(),
            )?;
            code.instructions += cpu.instructions - before;
            if matches!(leave, Leave::Unforeseen { .. } | Leave::Truncated | Leave::Unusual)
                && instance.samples_miss()
                && let Some(mut translator) = self.translator()
            {
                translator.missed(&Arc::clone(&instance.region), (key, leave), core, rules);
            }
            let pause = jumped_from.filter(|&from| limits.pauses(from, &core.cpu));
            let pause = (pause.map(Pause::Jump))
                .or((leave == Leave::BeforePoll).then_some(Pause::BeforePoll));
            if pause.is_some() || leave.needs_interpreter() || core.cpu.instructions == before {
                return pause;
            }
        }
    }
}
