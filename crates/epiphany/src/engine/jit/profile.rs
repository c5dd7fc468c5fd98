//! What the interpreter has seen of the program, which decides what is translated.
//!
//! It is kept by address and shared by all cores. Where they run different programs it may
//! mislead, which costs only speed: translated code checks everything that it assumes.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    cpu::{Cpu, registers::config},
    isa::Op,
};

/// The most destinations remembered for one jump.
pub(super) const MAX_TARGETS: usize = 24;

#[derive(Default)]
pub(super) struct Profile {
    /// For each branch or jump, where it led and how often.
    edges: FxHashMap<u32, Vec<(u32, u32)>>,
    /// The targets of taken branches.
    leaders: FxHashSet<u32>,
    /// For each FPU instruction, the modes in which it ran, in order of first sight.
    modes: FxHashMap<u32, Vec<u32>>,
    /// The stores that have gone to another core.
    far_stores: FxHashSet<u32>,
}

impl Profile {
    /// Notes that the instruction at `pc` has just run; if it is a store, to another core.
    #[inline]
    pub fn observe(&mut self, op: Op, pc: u32, cpu: &Cpu) {
        match op {
            Op::Branch(_) | Op::BranchAndLink | Op::Jump | Op::JumpAndLink => {
                self.record_edge(pc, cpu.pc)
            }
            Op::Fpu(_) => self.record_mode(pc, cpu.config & config::FPU_MODE),
            Op::Store(_) => _ = self.far_stores.insert(pc),
            _ => {}
        }
    }

    pub(super) fn record_edge(&mut self, from: u32, to: u32) {
        let edges = self.edges.entry(from).or_default();
        if let Some((_, count)) = edges.iter_mut().find(|(target, _)| *target == to) {
            *count = count.saturating_add(1);
        } else if edges.len() < MAX_TARGETS {
            edges.push((to, 1));
            if to.wrapping_sub(from).wrapping_sub(1) >= 4 {
                self.leaders.insert(to);
            }
        }
    }

    fn record_mode(&mut self, pc: u32, mode: u32) {
        let modes = self.modes.entry(pc).or_default();
        if !modes.contains(&mode) {
            modes.push(mode);
        }
    }

    pub(super) fn edges(&self, from: u32) -> &[(u32, u32)] {
        self.edges.get(&from).map_or(&[], Vec::as_slice)
    }

    pub(super) fn count(&self, from: u32, to: u32) -> u32 {
        self.edges(from).iter().find(|&&(target, _)| target == to).map_or(0, |&(_, count)| count)
    }

    pub(super) fn goes_far(&self, pc: u32) -> bool {
        self.far_stores.contains(&pc)
    }

    pub(super) fn is_leader(&self, pc: u32) -> bool {
        self.leaders.contains(&pc)
    }

    pub(super) fn modes(&self, pc: u32) -> &[u32] {
        self.modes.get(&pc).map_or(&[], Vec::as_slice)
    }
}
