//! Decides when a core is given a trial run. Only the trial decides whether it spins.
//!
//! That depends on nothing but the core's own code and clock, so a core is parked at the same
//! instruction by both engines and under every schedule.

use super::{MAX_STEPS, Spin};
use crate::{
    cpu::Cpu,
    engine::{Decoder, View},
    isa::{Condition, Op, Unit},
};

const MAX_BYTES: u32 = 48;
/// The cycles between trials of a core that is not known to spin: at first, and at most.
const MIN_INTERVAL: u32 = 1 << 13;
const MAX_INTERVAL: u32 = 1 << 21;
/// No branch lies at this odd address.
const NO_BRANCH: u32 = u32::MAX;

/// Where a core is likely to spin. Simple loops are known by their code. Others, such as those that
/// call a routine, are learnt when an occasional trial finds the core in one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpinTrials {
    /// The next of those trials comes at the first backward jump from this cycle on.
    pub(in crate::engine) next_trial: u64,
    interval: u32,
    /// The most instructions of a trial at a branch that has been learnt.
    steps: u32,
    /// The addresses of the branches that have been learnt, the latest first.
    pub learnt: [u32; 8],
}

impl SpinTrials {
    /// For a core that starts afresh at `cycle`.
    pub fn new(cycle: u64) -> Self {
        Self {
            next_trial: cycle + u64::from(MIN_INTERVAL),
            interval: MIN_INTERVAL,
            steps: 0,
            learnt: [NO_BRANCH; _],
        }
    }

    /// Whether the branch at `branch` to `head` closes a loop that only waits.
    #[inline]
    pub(in crate::engine) fn closes_loop(
        &self,
        head: u32,
        branch: u32,
        view: &View,
        decoder: &mut Decoder,
    ) -> bool {
        self.learnt.contains(&branch)
            || is_short_loop(head, branch) && only_reads(head, branch, view, decoder)
    }

    /// Whether it is time for the occasional trial, now that the instruction at `from` has run. If
    /// so, the next one is put off for longer.
    #[inline]
    pub(in crate::engine) fn take_due(&mut self, from: u32, cpu: &Cpu) -> bool {
        if cpu.cycle < self.next_trial || cpu.pc > from {
            return false;
        }
        self.interval = (2 * self.interval).min(MAX_INTERVAL);
        self.next_trial = cpu.cycle + u64::from(self.interval);
        // A hardware loop counts its turns.
        from != cpu.le || cpu.lc == 0
    }

    /// The most instructions of a trial after the branch at `branch` to `head`.
    pub(in crate::engine) fn trial_steps(&self, head: u32, branch: u32, is_due: bool) -> u32 {
        match () {
            () if is_due => MAX_STEPS,
            () if self.learnt.contains(&branch) => self.steps,
            // The loop is known by its code, whose instructions have at least two bytes each.
            () => branch.wrapping_sub(head) / 2 + 1,
        }
    }

    /// The occasional trial at `cycle` has found `spin`, at a jump that was not known to close a
    /// waiting loop. Returns whether its branch is new.
    pub(in crate::engine) fn learn(&mut self, spin: &Spin, cycle: u64) -> bool {
        let steps = self.steps.max(2 * spin.instructions as u32);
        *self = Self { steps, learnt: self.learnt, ..Self::new(cycle) };
        let new = spin.branch.filter(|branch| !self.learnt.contains(branch));
        if let Some(branch) = new {
            self.learnt.rotate_right(1);
            self.learnt[0] = branch;
        }
        new.is_some()
    }
}

/// Whether the loop is short enough for its body to be looked at.
#[inline]
pub(crate) fn is_short_loop(head: u32, branch: u32) -> bool {
    branch.wrapping_sub(head) <= MAX_BYTES
}

/// Whether the loop stores nothing and carries nothing from one turn to the next.
fn only_reads(head: u32, branch: u32, view: &View, decoder: &mut Decoder) -> bool {
    let (mut pc, mut inputs, mut written) = (head, 0, 0);
    while pc < branch {
        let Some(word) = view.near_code(pc) else {
            return false;
        };
        let insn = decoder.decode(word);
        let harmless = match insn.op {
            Op::Branch(condition) => condition != Condition::ALWAYS,
            Op::Load(_) | Op::Nop => true,
            _ => insn.unit == Unit::Integer,
        };
        inputs |= insn.reads & !written;
        written |= insn.writes;
        if !harmless || inputs & written != 0 {
            return false;
        }
        pc += u32::from(insn.len);
    }
    pc == branch
}
