//! Runs one core for as long as it needs nothing from the rest of the board.

mod decoder;
pub(crate) mod interpreter;
mod jit;
mod log;
mod observed;
pub(crate) mod outbox;
pub(crate) mod spin;
mod tally;
mod undo;
mod view;

pub(crate) use decoder::Decoder;
use interpreter::{Flow, Request};
use jit::{Installed, Jit, Pause};
pub(crate) use log::{LogEntry, LogKind};
pub(crate) use outbox::{Outbox, Posted};
use spin::Spin;
pub(crate) use spin::SpinTrials;
pub(crate) use tally::{Cause, Cost, Tally};
pub(crate) use undo::{Tracking, UndoLog};
pub(crate) use view::{FetchBuffer, View};

use crate::{
    chip::Probe,
    cpu::{
        Cpu,
        pipeline::Timing,
        registers::{interrupt, status},
    },
    isa::{Instruction, Op},
    memory::mark,
};

/// A run longer than this may start in translated code, and not only enter it after a jump.
const SHORTEST_RESUMED: u64 = 32;
/// GIE followed by IDLE.
const GIE_IDLE: u64 = 0x01B2_0192;

/// Why a core stopped running.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    /// Its time is up, or it has changed what others can see of its STATUS: it has gone idle, or
    /// has changed its WAND bit.
    Paused,
    /// It is in a loop that repeats exactly, and uses only its own memory.
    Spinning(Spin),
    /// The instruction at `pc` needs the board.
    Request { pc: u32, request: Request },
    /// The probe wants a pause. Running on with the same limits is as if the core had not stopped.
    ForProbe,
}

/// How long a core may run. What it does meanwhile does not depend on this.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// No instruction starts at or after this cycle.
    pub hard: u64,
    /// From this cycle on, the core pauses after its next backward jump. Translated code can
    /// leave and resume there, with nothing in between left to the interpreter.
    pub soft: u64,
    /// How many stores to other cores it may leave in its outbox. The next is a request.
    pub posts: usize,
    /// Whether it pauses before an instruction that has a breakpoint.
    pub breakpoints: bool,
    /// From this cycle on it is running ahead, and pauses before a store to checked code.
    pub ahead_from: u64,
    /// From this cycle on it may pause before a polling loop, so as not to look at a flag long
    /// before its time. The write that it waits for is likely to come meanwhile.
    pub polls_from: u64,
}

impl Limits {
    pub fn exactly(cycle: u64) -> Self {
        Self {
            hard: cycle,
            soft: u64::MAX,
            posts: 0,
            breakpoints: false,
            ahead_from: u64::MAX,
            polls_from: u64::MAX,
        }
    }

    /// Whether `cpu` pauses, having just jumped from `from`.
    #[inline]
    fn pauses(self, from: u32, cpu: &Cpu) -> bool {
        cpu.cycle >= self.soft && cpu.pc <= from
    }
}

/// A processor with the memory that it reaches directly.
pub(crate) struct Core {
    pub cpu: Cpu,
    pub view: View,
    pub code: Installed,
    pub polls: SpinTrials,
    /// Whether [`Request::BadLoop`] has been made already.
    pub bad_loop_seen: bool,
    /// If one is kept: the tally, without what the counters in `code` hold.
    pub tally: Option<Box<Tally>>,
    /// If they are wanted: its accesses and jumps.
    pub log: Option<Vec<LogEntry>>,
}

impl Core {
    pub fn new(cpu: Cpu, view: View, timing: &Timing, instruments: Instruments) -> Self {
        Self {
            polls: SpinTrials::new(cpu.cycle),
            cpu,
            view,
            code: Installed::default(),
            bad_loop_seen: false,
            tally: instruments.tally.then(|| Box::new(Tally::new(timing.banks))),
            log: instruments.log.then(Vec::new),
        }
    }

    /// Accounts for `cycles` that the board has added to the core's clock.
    #[inline]
    pub fn charge(&mut self, pc: u32, cause: Cause, cycles: u64) {
        if let Some(tally) = &mut self.tally {
            tally.charge(pc, cause, 1, cycles);
        }
    }

    /// Whether an interrupt is taken before the next instruction. An aligned GIE admits none
    /// until an IDLE straight after it has run; barriers depend on that.
    #[inline]
    fn takes_interrupt(&self) -> bool {
        let gie = self.cpu.pc.wrapping_sub(2);
        self.cpu.interrupt_due()
            && !(self.cpu.is_active()
                && gie.is_multiple_of(8)
                && self.view.read(gie, 4) == Some(GIE_IDLE))
    }

    /// Marks `insn` as code that the checker reads, and says whether it would change such code
    /// ahead of time.
    fn must_wait_for_checker(&self, insn: &Instruction, limits: Limits) -> bool {
        let Self { cpu, view: View { local, .. }, .. } = self;
        if local.contains(cpu.pc, insn.len.into()) {
            local.set_mark(cpu.pc, insn.len.into(), mark::CHECKED, true);
        }
        matches!(insn.op, Op::Store(_))
            && cpu.cycle >= limits.ahead_from
            && interpreter::accessed(cpu, insn).is_some_and(|(address, size)| {
                local.contains(address, size.into())
                    && local.item_marks(address, size) & (mark::CHECKED | mark::CODE) != 0
            })
    }

    /// Tries whether the core spins, if its jump `from` there has closed a loop that is `known` to
    /// poll, or the occasional trial `is_due`.
    #[inline(never)]
    fn try_spin(
        &mut self,
        rules: &mut Rules,
        from: u32,
        known: bool,
        is_due: bool,
    ) -> Option<Stop> {
        let steps = self.polls.trial_steps(self.cpu.pc, from, is_due);
        let spin = spin::find_spin(self, rules, steps, None, |_, _| None)?;
        if !known && self.polls.learn(&spin, self.cpu.cycle) {
            // Translated code must leave at the branch.
            self.view.code_changed = true;
        }
        Some(Stop::Spinning(spin))
    }
}

/// How both engines read code.
#[derive(Clone)]
pub(crate) struct Rules {
    pub timing: Timing,
    pub decoder: Decoder,
}

/// What the engines keep for the checker and the profiler.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Instruments {
    pub log: bool,
    pub tally: bool,
}

/// What one host thread needs in order to run any core. A clone shares the translations.
#[derive(Clone)]
pub(crate) struct Engine {
    pub rules: Rules,
    jit: Option<Jit>,
}

impl Engine {
    /// An engine that translates code once it has run `jit_threshold` times, or only interprets.
    pub fn new(timing: Timing, jit_threshold: Option<u32>, instruments: Instruments) -> Self {
        let jit = jit_threshold.map(|threshold| Jit::new(threshold, instruments));
        Self { rules: Rules { timing, decoder: Decoder::new() }, jit }
    }

    /// Runs `core` until it reaches a limit or it needs the board. If a tally is kept, where it
    /// stops does not depend on what has been translated.
    #[inline]
    pub fn run(
        &mut self,
        core: &mut Core,
        limits: Limits,
        probe: Option<&mut (dyn Probe + '_)>,
    ) -> Stop {
        match core.tally.is_some() || probe.is_some() || !core.view.breakpoints.is_empty() {
            true => self.run_as::<true>(core, limits, probe),
            false => self.run_as::<false>(core, limits, None),
        }
    }

    #[inline(never)]
    fn run_as<const WATCHED: bool>(
        &mut self,
        core: &mut Core,
        limits: Limits,
        mut probe: Option<&mut (dyn Probe + '_)>,
    ) -> Stop {
        core.view.outbox.open(limits);
        core.cpu.update_timers();
        let at_barrier = core.cpu.status & status::WAND;
        let mut goes_on = core.cpu.is_active() || core.cpu.interrupt_due();
        while goes_on && core.cpu.cycle < limits.hard {
            let limits =
                Limits { hard: limits.hard.min(core.cpu.timer_deadline(interrupt::ALL)), ..limits };
            let stop = self.run_between_timers::<WATCHED>(core, limits, probe.as_deref_mut());
            if let Some(stop) = stop {
                return stop;
            }
            core.cpu.update_timers();
            goes_on = core.cpu.is_active() && core.cpu.status & status::WAND == at_barrier;
        }
        Stop::Paused
    }

    #[inline(always)]
    fn run_between_timers<const WATCHED: bool>(
        &mut self,
        core: &mut Core,
        limits: Limits,
        mut probe: Option<&mut (dyn Probe + '_)>,
    ) -> Option<Stop> {
        let Self { rules, jit } = self;
        let jit = jit.as_ref().filter(|_| !WATCHED || probe.is_none());
        if core.cpu.cycle + SHORTEST_RESUMED < limits.hard
            && let Some(stop) = jit.and_then(|jit| run_translated(jit, core, limits, rules))
        {
            return Some(stop);
        }
        while core.cpu.cycle < limits.hard {
            if core.takes_interrupt() {
                observed::take_interrupt(core, &rules.timing);
                return None;
            }
            let pc = core.cpu.pc;
            if WATCHED && limits.breakpoints && core.view.has_breakpoint(pc) {
                return Some(Stop::Paused);
            }
            let insn = match core.view.fetch(pc) {
                Ok(word) => rules.decoder.decode(word),
                Err(address) => {
                    return Some(Stop::Request { pc, request: Request::Fetch(address) });
                }
            };
            if WATCHED && probe.as_mut().is_some_and(|probe| probe.before(core, insn)) {
                return Some(Stop::ForProbe);
            }
            if WATCHED && core.log.is_some() && core.must_wait_for_checker(insn, limits) {
                return Some(Stop::Paused);
            }
            let (op, outbox) = (insn.op, core.view.outbox.used());
            let flow = match WATCHED {
                true => observed::execute(core, insn, &rules.timing),
                false => interpreter::execute(&mut core.cpu, insn, &mut core.view, &rules.timing),
            };
            let posted = core.view.outbox.used() != outbox;
            if let Some(jit) = jit {
                jit.observe(insn, pc, core, posted);
            }
            if flow == Flow::Next {
                continue;
            }
            let is_due = core.polls.take_due(pc, &core.cpu);
            match flow {
                Flow::Reconfigured => return None,
                Flow::Request(request) => return Some(Stop::Request { pc, request }),
                Flow::Taken => {
                    core.view.fetched = FetchBuffer::default();
                    let known = matches!(op, Op::Branch(_))
                        && core.polls.closes_loop(core.cpu.pc, pc, &core.view, &mut rules.decoder);
                    if (known || is_due)
                        && let Some(stop) = core.try_spin(rules, pc, known, is_due)
                    {
                        return Some(stop);
                    }
                }
                // A store that was not posted would have been the instruction's one request.
                _ if !posted && !core.bad_loop_seen && !core.cpu.loop_follows_rules() => {
                    core.bad_loop_seen = true;
                    return Some(Stop::Request { pc, request: Request::BadLoop });
                }
                _ => {}
            }
            if limits.pauses(pc, &core.cpu) {
                return Some(Stop::Paused);
            }
            if let Some(stop) = jit.and_then(|jit| run_translated(jit, core, limits, rules)) {
                return Some(stop);
            }
        }
        None
    }
}

/// Runs translated code for as long as there is any, and treats its backward jumps as the
/// interpreter would.
#[inline]
fn run_translated(jit: &Jit, core: &mut Core, limits: Limits, rules: &mut Rules) -> Option<Stop> {
    loop {
        let soft = limits.soft.min(core.polls.next_trial);
        let Pause::Jump(from) = jit.run(core, Limits { soft, ..limits }, rules)? else {
            return Some(Stop::Paused);
        };
        if core.polls.take_due(from, &core.cpu)
            && let Some(stop) = core.try_spin(rules, from, false, true)
        {
            return Some(stop);
        }
        if limits.pauses(from, &core.cpu) {
            return Some(Stop::Paused);
        }
    }
}
