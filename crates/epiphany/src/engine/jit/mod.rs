//! The JIT: translates hot code with Cranelift, and runs it.
//!
//! A region is a graph of traces that the [`Profile`] saw, calls and returns included. It handles
//! only the common case of each instruction. For anything else (a load through the mesh, a
//! denormal, the end of the core's time) it leaves with the exact state from before the
//! instruction, and the interpreter goes on from there.

mod counts;
mod emit;
mod installed;
mod plan;
mod planner;
mod profile;
mod region;
mod translator;

use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use installed::Installed;
use plan::Leave;
use region::EntryKey;
use translator::Translator;

use super::{Core, Instruments, LOG_BATCH, Limits, Rules, Step};
use crate::{cpu::Cpu, isa::Op};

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
    pub fn observe(&self, op: Op, pc: u32, cpu: &Cpu, posted: bool) {
        let tells = matches!(
            op,
            Op::Branch(_) | Op::BranchAndLink | Op::Jump | Op::JumpAndLink | Op::Fpu(_)
        );
        if (tells || posted)
            && let Some(mut translator) = self.translator()
        {
            translator.profile.observe(op, pc, cpu);
        }
    }

    /// Drops the translations that hold the instruction at `pc`. No other thread may be running.
    pub fn forget<'a>(&self, pc: u32, cores: impl Iterator<Item = &'a mut Core>) {
        self.translator().expect("no other thread runs").forget(pc);
        for Core { code, view, tally, .. } in cores {
            code.retain(view, tally.as_deref_mut(), |region| !region.contains(pc));
        }
    }

    /// Runs translated code from `core`'s pc for as long as there is any. Returns whether the core
    /// is to pause for the soft limit.
    pub fn run(
        &self,
        core: &mut Core,
        limits: Limits,
        rules: &mut Rules,
        mut log: Option<&mut Vec<Step>>,
    ) -> bool {
        // Only the interpreter reports a bad hardware loop, and another core may have translated it.
        let unreported_loop =
            core.cpu.lc != 0 && !core.bad_loop_seen && !core.cpu.loop_follows_rules();
        if core.cpu.interrupt_due() || core.cpu.timers_watch_instructions() || unreported_loop {
            return false;
        }
        if std::mem::take(&mut core.view.code_changed) {
            let Core { code, view, tally, .. } = core;
            code.retain(view, tally.as_deref_mut(), |region| region.matches(view));
        }
        while log.as_ref().is_none_or(|log| log.len() < LOG_BATCH) {
            let key = EntryKey::of(&core.cpu);
            let Some((instance, entry)) = core.code.find(key) else {
                if core.view.near_code(key.pc).is_some()
                    && self
                        .translator()
                        .is_some_and(|mut translator| translator.provide(key, core, rules))
                {
                    continue;
                }
                return false;
            };
            let Core { cpu, view, code, tally, .. } = core;
            let (before, instance) = (cpu.instructions, &mut code.instances[instance as usize]);
            let Some(exit) = instance.run(
                entry as usize,
                cpu,
                view,
                limits,
                tally.as_deref_mut(),
                log.as_deref_mut(),
            ) else {
                return false;
            };
            code.instructions += cpu.instructions - before;
            if matches!(exit.leave, Leave::Unforeseen { .. } | Leave::NearStore)
                && let Some(mut translator) = self.translator()
            {
                translator.missed(&Arc::clone(&instance.region), exit.leave, core, rules);
            }
            let pauses = exit.point.jumped_from.is_some_and(|from| limits.pauses(from, &core.cpu));
            if pauses || exit.leave.needs_interpreter() || core.cpu.instructions == before {
                return pauses;
            }
        }
        false
    }
}
