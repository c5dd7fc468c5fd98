//! The JIT: translates hot code with Cranelift, and runs it.
//!
//! A region is a graph of traces that the [`Profile`] saw, calls and returns included. It handles
//! only the common case of each instruction. For anything else (a load through the mesh, a
//! denormal, the end of the core's time) it leaves with the exact state from before the
//! instruction, and the interpreter goes on from there.

mod counts;
mod emit;
mod host_mode;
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

use super::{Core, Instruments, Limits, Rules};
use crate::{cpu::Cpu, isa::Op};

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

    /// Runs translated code from `core`'s pc for as long as there is any. Says why it has
    /// stopped, unless that is only for the interpreter to go on.
    pub fn run(&self, core: &mut Core, limits: Limits, rules: &mut Rules) -> Option<Pause> {
        // Only the interpreter reports a bad hardware loop, and another core may have translated it.
        let unreported_loop =
            core.cpu.lc != 0 && !core.bad_loop_seen && !core.cpu.loop_follows_rules();
        if core.cpu.interrupt_due() || core.cpu.timers_watch_instructions() || unreported_loop {
            return None;
        }
        if std::mem::take(&mut core.view.code_changed) {
            let Core { code, view, tally, polls, .. } = core;
            code.retain(view, tally.as_deref_mut(), |region| region.suits(view, polls));
        }
        loop {
            let key = EntryKey::of(core);
            let Some((instance, entry)) = core.code.find(key) else {
                core.view.near(key.pc, 2)?;
                self.translator()?.provide(key, core, rules).then_some(())?;
                continue;
            };
            let Core { cpu, view, code, tally, log, .. } = core;
            let (before, instance) = (cpu.instructions, &mut code.instances[instance as usize]);
            let exit = instance.run(
                entry as usize,
                cpu,
                view,
                limits,
                tally.as_deref_mut(),
                log.as_mut(),
            )?;
            code.instructions += cpu.instructions - before;
            if matches!(exit.leave, Leave::Unforeseen { .. } | Leave::NearStore)
                && let Some(mut translator) = self.translator()
            {
                translator.missed(&Arc::clone(&instance.region), exit.leave, core, rules);
            }
            let pause = exit.point.jumped_from.filter(|&from| limits.pauses(from, &core.cpu));
            let pause = (pause.map(Pause::Jump))
                .or((exit.leave == Leave::BeforePoll).then_some(Pause::BeforePoll));
            if pause.is_some() || exit.leave.needs_interpreter() || core.cpu.instructions == before
            {
                return pause;
            }
        }
    }
}
