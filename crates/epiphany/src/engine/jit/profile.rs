//! What the interpreter has seen of the program, which decides what is translated.
//!
//! It is kept by address and shared by all cores. Where they run different programs it may
//! mislead, which costs only speed: translated code checks everything that it assumes.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    cpu::{
        Cpu,
        registers::{CONFIG, config},
    },
    isa::{Fpu, Instruction, Op},
};

/// The most destinations remembered for one jump.
pub(super) const MAX_TARGETS: usize = 255;
/// The most bytes of a tight loop, in which it matters what is done between traces.
const TIGHT_LOOP_BYTES: u32 = 96;

/// How often each value was seen.
type Counts = Vec<(u32, u32)>;

/// What an instruction that was interpreted has to tell.
#[derive(Clone, Copy)]
pub(super) enum Observation {
    WentTo(u32),
    SetFpuMode(u32),
    /// A store has gone to another core, or the FPU has met infinity or NaN.
    Unusual,
}

impl Observation {
    /// For `insn`, which has just run, and has `posted` a store or not.
    #[inline]
    pub fn of(insn: &Instruction, cpu: &Cpu, posted: bool) -> Option<Self> {
        let result = || cpu.r[usize::from(insn.rd % 64)];
        match insn.op {
            Op::Branch(_) | Op::BranchAndLink | Op::Jump | Op::JumpAndLink => {
                Some(Self::WentTo(cpu.pc))
            }
            Op::MoveToSpecial if insn.imm == CONFIG => {
                Some(Self::SetFpuMode(cpu.config & config::FPU_MODE))
            }
            Op::Fpu(Fpu::Fix) => (result() == u32::MAX).then_some(Self::Unusual),
            Op::Fpu(op) if op.is_binary() && cpu.config & config::INTEGER != 0 => None,
            Op::Fpu(_) => (!f32::from_bits(result()).is_finite()).then_some(Self::Unusual),
            _ => posted.then_some(Self::Unusual),
        }
    }
}

#[derive(Default)]
pub(super) struct Profile {
    /// For each branch or jump, where it led.
    edges: FxHashMap<u32, Counts>,
    /// The targets of taken branches.
    leaders: FxHashSet<u32>,
    /// The first and last addresses of the tight loops.
    loops: BTreeSet<(u32, u32)>,
    /// For each write to CONFIG, the FPU modes that it set.
    modes: FxHashMap<u32, Counts>,
    unusual: FxHashSet<u32>,
}

/// Counts `value`, and says whether it is new.
fn count(counts: &mut Counts, value: u32) -> bool {
    if let Some((_, count)) = counts.iter_mut().find(|(known, _)| *known == value) {
        *count = count.saturating_add(1);
        return false;
    }
    let has_room = counts.len() < MAX_TARGETS;
    counts.extend(has_room.then_some((value, 1)));
    has_room
}

impl Profile {
    /// Notes what the instruction at `pc` has done.
    pub fn record(&mut self, pc: u32, observation: Observation) {
        match observation {
            Observation::WentTo(to) => {
                if count(self.edges.entry(pc).or_default(), to) {
                    self.leaders.extend((to.wrapping_sub(pc).wrapping_sub(1) >= 4).then_some(to));
                    self.loops
                        .extend((pc.wrapping_sub(to) <= TIGHT_LOOP_BYTES).then_some((to, pc)));
                }
            }
            Observation::SetFpuMode(mode) => _ = count(self.modes.entry(pc).or_default(), mode),
            Observation::Unusual => _ = self.unusual.insert(pc),
        }
    }

    pub fn edges(&self, from: u32) -> &[(u32, u32)] {
        self.edges.get(&from).map_or(&[], Vec::as_slice)
    }

    pub fn count(&self, from: u32, to: u32) -> u32 {
        self.edges(from).iter().find(|&&(target, _)| target == to).map_or(0, |&(_, count)| count)
    }

    pub fn modes(&self, pc: u32) -> &[(u32, u32)] {
        self.modes.get(&pc).map_or(&[], Vec::as_slice)
    }

    pub fn is_unusual(&self, pc: u32) -> bool {
        self.unusual.contains(&pc)
    }

    pub fn is_leader(&self, pc: u32) -> bool {
        self.leaders.contains(&pc)
    }

    /// Whether one tight loop holds both addresses.
    pub fn share_tight_loop(&self, one: u32, other: u32) -> bool {
        let (low, high) = (one.min(other), one.max(other));
        let heads = (low.saturating_sub(TIGHT_LOOP_BYTES), 0)..=(low, u32::MAX);
        self.loops.range(heads).any(|&(_, last)| last >= high)
    }
}
