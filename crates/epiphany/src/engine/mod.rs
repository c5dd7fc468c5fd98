//! Runs one core for as long as it needs nothing from the rest of the board.

mod decoder;
pub(crate) mod interpreter;
mod jit;
mod log;
mod observed;
pub(crate) mod outbox;
mod poll;
mod tally;
mod view;

pub(crate) use decoder::Decoder;
use interpreter::{Flow, Request};
pub(crate) use jit::Installed;
use jit::Jit;
pub(crate) use log::{Step, StepKind};
pub(crate) use outbox::{Outbox, Posted};
use poll::Polls;
pub(crate) use tally::{Cause, Tally};
pub(crate) use view::{FetchBuffer, View};

use crate::{
    cpu::{Cpu, pipeline::Timing, registers::interrupt},
    isa::Op,
    watch::Probe,
};

/// The length at which the log is handed over, while it is still in the host's cache.
const LOG_BATCH: usize = 512;

/// A turn longer than this may start in translated code, and not only enter it after a jump.
const SHORTEST_RESUMED: u64 = 32;
/// GIE followed by IDLE.
const GIE_IDLE: u64 = 0x01B2_0192;

/// Why a core stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Its time is up, or it is idle.
    Paused,
    /// It went round a loop that only waits.
    Polling,
    /// The instruction at `pc` needs the board.
    Request { pc: u32, request: Request },
    /// A hardware loop went round that breaks the manual's rules on alignment or length.
    BadLoop,
    /// The log is full, or the probe wants a pause. Running on with the same limits is as if
    /// the core had not stopped.
    ForWatchers { probe: bool },
}

/// How long a core may run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// No instruction starts at or after this cycle.
    pub hard: u64,
    /// From this cycle on, the core pauses after its next backward jump. Translated code can
    /// leave and resume there, with nothing in between left to the interpreter.
    pub soft: u64,
    /// Whether the core runs on past its stores to other cores.
    pub posts: bool,
}

impl Limits {
    pub fn exactly(cycle: u64) -> Self {
        Self { hard: cycle, soft: u64::MAX, posts: false }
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
    /// Whether [`Stop::BadLoop`] has been given already.
    pub bad_loop_seen: bool,
    /// If one is kept: the tally, without what the counters in `code` hold.
    pub tally: Option<Box<Tally>>,
}

impl Core {
    /// Accounts for `cycles` that the board has added to the core's clock.
    #[inline]
    pub fn charge(&mut self, pc: u32, cause: Cause, cycles: u64) {
        if let Some(tally) = &mut self.tally {
            tally.charge(pc, cause, cycles);
        }
    }

    /// Whether an interrupt is taken before the next instruction. An aligned GIE admits none
    /// until an IDLE straight after it has run; barriers depend on that.
    #[inline]
    pub fn takes_interrupt(&self) -> bool {
        let gie = self.cpu.pc.wrapping_sub(2);
        self.cpu.interrupt_due()
            && !(self.cpu.is_active()
                && gie.is_multiple_of(8)
                && self.view.near(gie, 4).is_some_and(|ram| ram.load(gie, 4) == GIE_IDLE))
    }
}

/// How both engines read code.
#[derive(Clone)]
pub(crate) struct Rules {
    pub timing: Timing,
    pub decoder: Decoder,
    polls: Polls,
}

impl Rules {
    #[inline]
    fn closes_poll_loop(&mut self, head: u32, branch: u32, view: &View) -> bool {
        self.polls.closes_loop(head, branch, view, &mut self.decoder)
    }
}

/// What the engines keep for those who watch the run.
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
    /// The steps that the core now running has made, if they are wanted.
    pub log: Option<Vec<Step>>,
}

impl Engine {
    /// An engine that translates code once it has run `jit_threshold` times, or only interprets.
    pub fn new(timing: Timing, jit_threshold: Option<u32>, instruments: Instruments) -> Self {
        let rules = Rules { timing, decoder: Decoder::new(), polls: Polls::default() };
        let jit = jit_threshold.map(|threshold| Jit::new(threshold, instruments));
        Self { rules, jit, log: instruments.log.then(Vec::new) }
    }

    /// From now on, cores yield when they take the branch at `branch` in `view`. Returns whether
    /// that is news; then call [`Engine::forget`].
    pub fn learn_poll(&mut self, branch: u32, view: &View) -> bool {
        self.rules.polls.learn(branch, view)
    }

    /// Drops every translation of the instruction at `pc`.
    pub fn forget<'a>(&self, pc: u32, cores: impl Iterator<Item = &'a mut Core>) {
        if let Some(jit) = &self.jit {
            jit.forget(pc, cores);
        }
    }

    /// Runs `core` until it reaches a limit or it needs the board. Where it stops does not
    /// depend on what has been translated.
    pub fn run(
        &mut self,
        core: &mut Core,
        limits: Limits,
        probe: Option<&mut (dyn Probe + '_)>,
    ) -> Stop {
        match core.tally.is_some() || probe.is_some() {
            true => self.run_as::<true>(core, limits, probe),
            false => self.run_as::<false>(core, limits, None),
        }
    }

    /// The same, for a caller who knows whether there is a tally or a probe.
    #[inline(never)]
    pub fn run_as<const WATCHED: bool>(
        &mut self,
        core: &mut Core,
        limits: Limits,
        mut probe: Option<&mut (dyn Probe + '_)>,
    ) -> Stop {
        core.view.outbox.open = limits.posts;
        loop {
            core.cpu.update_timers();
            if core.cpu.cycle >= limits.hard || !(core.cpu.is_active() || core.cpu.interrupt_due())
            {
                return Stop::Paused;
            }
            let limits =
                Limits { hard: limits.hard.min(core.cpu.timer_deadline(interrupt::ALL)), ..limits };
            let stop = self.run_between_timers::<WATCHED>(core, limits, probe.as_deref_mut());
            if let Some(stop) = stop {
                return stop;
            }
        }
    }

    fn run_between_timers<const WATCHED: bool>(
        &mut self,
        core: &mut Core,
        limits: Limits,
        mut probe: Option<&mut (dyn Probe + '_)>,
    ) -> Option<Stop> {
        let Self { rules, jit, log } = self;
        let jit = jit.as_ref().filter(|_| !WATCHED || probe.is_none());
        if core.cpu.cycle + SHORTEST_RESUMED < limits.hard
            && jit.is_some_and(|jit| jit.run(core, limits, rules, log.as_mut()))
        {
            return Some(Stop::Paused);
        }
        while core.cpu.cycle < limits.hard {
            if WATCHED && log.as_ref().is_some_and(|log| log.len() >= LOG_BATCH) {
                return Some(Stop::ForWatchers { probe: false });
            }
            if core.takes_interrupt() {
                observed::take_interrupt(core, &rules.timing, log.as_mut());
                return None;
            }
            let pc = core.cpu.pc;
            let insn = match core.view.fetch(pc) {
                Ok(word) => rules.decoder.decode(word),
                Err(address) => {
                    return Some(Stop::Request { pc, request: Request::Fetch(address) });
                }
            };
            let (op, posted) = (insn.op, core.view.outbox.stores.len());
            if posted != 0 && core.cpu.involves_timers(insn) {
                return Some(Stop::Paused);
            }
            if WATCHED && probe.as_mut().is_some_and(|probe| probe.before(core, insn)) {
                return Some(Stop::ForWatchers { probe: true });
            }
            let flow = match WATCHED {
                true => observed::execute(core, insn, &rules.timing, log.as_mut()),
                false => interpreter::execute(&mut core.cpu, insn, &mut core.view, &rules.timing),
            };
            if let Some(jit) = jit {
                jit.observe(op, pc, &core.cpu, core.view.outbox.stores.len() != posted);
            }
            match flow {
                Flow::Next => continue,
                Flow::Reconfigured => return None,
                Flow::Request(request) => return Some(Stop::Request { pc, request }),
                Flow::Taken => {
                    core.view.fetched = FetchBuffer::default();
                    if matches!(op, Op::Branch(_))
                        && rules.closes_poll_loop(core.cpu.pc, pc, &core.view)
                    {
                        return Some(Stop::Polling);
                    }
                }
                Flow::Looped if !core.bad_loop_seen && !core.cpu.loop_follows_rules() => {
                    core.bad_loop_seen = true;
                    return Some(Stop::BadLoop);
                }
                Flow::Looped => {}
            }
            if limits.pauses(pc, &core.cpu)
                || jit.is_some_and(|jit| jit.run(core, limits, rules, log.as_mut()))
            {
                return Some(Stop::Paused);
            }
        }
        None
    }
}
