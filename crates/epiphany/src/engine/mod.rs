//! Runs one core for as long as it needs nothing from the rest of the board.

mod decoder;
pub(crate) mod interpreter;
mod jit;
mod poll;
mod view;

pub(crate) use decoder::Decoder;
use interpreter::{Flow, Request};
pub(crate) use jit::Installed;
use jit::Jit;
use poll::Polls;
pub(crate) use view::{FetchBuffer, View};

use crate::{
    cpu::{Cpu, pipeline::Timing, registers::interrupt},
    isa::Op,
};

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
}

/// How long a core may run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// No instruction starts at or after this cycle.
    pub hard: u64,
    /// From this cycle on, the core pauses after its next backward jump. Translated code can
    /// leave and resume there, with nothing in between left to the interpreter.
    pub soft: u64,
}

impl Limits {
    pub fn exactly(cycle: u64) -> Self {
        Self { hard: cycle, soft: u64::MAX }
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
}

impl Core {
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

/// What all cores share in order to run.
pub(crate) struct Engine {
    pub rules: Rules,
    jit: Option<Jit>,
}

impl Engine {
    /// An engine that translates code once it has run `jit_threshold` times, or only interprets.
    pub fn new(timing: Timing, jit_threshold: Option<u32>) -> Self {
        let rules = Rules { timing, decoder: Decoder::new(), polls: Polls::default() };
        Self { rules, jit: jit_threshold.map(Jit::new) }
    }

    /// From now on, cores yield when they take the branch at `branch` in `view`. Returns whether
    /// that is news; then every core must [`Installed::forget`] the branch.
    pub fn learn_poll(&mut self, branch: u32, view: &View) -> bool {
        let new = self.rules.polls.learn(branch, view);
        if let Some(jit) = self.jit.as_mut().filter(|_| new) {
            jit.forget(branch);
        }
        new
    }

    /// Instructions executed by translated code.
    pub fn translated_instructions(&self) -> u64 {
        self.jit.as_ref().map_or(0, |jit| jit.instructions)
    }

    /// Runs `core` until it reaches a limit or it needs the board. Where it stops does not
    /// depend on what has been translated.
    pub fn run(&mut self, core: &mut Core, limits: Limits) -> Stop {
        loop {
            core.cpu.update_timers();
            if core.cpu.cycle >= limits.hard || !(core.cpu.is_active() || core.cpu.interrupt_due())
            {
                return Stop::Paused;
            }
            let hard = limits.hard.min(core.cpu.timer_deadline(interrupt::ALL));
            if let Some(stop) = self.run_between_timers(core, Limits { hard, ..limits }) {
                return stop;
            }
        }
    }

    fn run_between_timers(&mut self, core: &mut Core, limits: Limits) -> Option<Stop> {
        while core.cpu.cycle < limits.hard {
            if core.takes_interrupt() {
                core.cpu.take_interrupt(&self.rules.timing);
                return None;
            }
            let pc = core.cpu.pc;
            let insn = match core.view.fetch(pc) {
                Ok(word) => self.rules.decoder.decode(word),
                Err(address) => {
                    return Some(Stop::Request { pc, request: Request::Fetch(address) });
                }
            };
            let flow =
                interpreter::execute(&mut core.cpu, insn, &mut core.view, &self.rules.timing);
            let op = insn.op;
            if let Some(jit) = &mut self.jit {
                jit.profile.observe(op, pc, &core.cpu);
            }
            match flow {
                Flow::Next => continue,
                Flow::Reconfigured => return None,
                Flow::Request(request) => return Some(Stop::Request { pc, request }),
                Flow::Taken => {
                    core.view.fetched = FetchBuffer::default();
                    if matches!(op, Op::Branch(_))
                        && self.rules.closes_poll_loop(core.cpu.pc, pc, &core.view)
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
                || self.jit.as_mut().is_some_and(|jit| jit.run(core, limits, &mut self.rules))
            {
                return Some(Stop::Paused);
            }
        }
        None
    }
}
