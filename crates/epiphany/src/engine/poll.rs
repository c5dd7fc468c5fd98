//! Tells which branches close a loop that only waits.
//!
//! A core yields when it takes such a branch, and so never runs far ahead of the write that it
//! waits for. The answer must not depend on the engine.

use rustc_hash::FxHashSet;

use super::{Decoder, View};
use crate::isa::{self, Condition, Op, Unit};

const MAX_BYTES: u32 = 48;

/// Simple loops are known by their code. Others, such as those that call a routine, are learnt
/// when a core is found spinning in one.
#[derive(Clone, Default)]
pub(crate) struct Polls {
    /// The address and encoding of each branch learnt.
    learnt: FxHashSet<(u32, u32)>,
}

impl Polls {
    /// Whether the branch at `branch` to `head` closes a loop that only waits.
    #[inline]
    pub fn closes_loop(&self, head: u32, branch: u32, view: &View, decoder: &mut Decoder) -> bool {
        is_short_loop(head, branch) && only_reads(head, branch, view, decoder)
            || !self.learnt.is_empty()
                && key(branch, view).is_some_and(|key| self.learnt.contains(&key))
    }

    /// Returns whether the branch is new.
    pub fn learn(&mut self, branch: u32, view: &View) -> bool {
        key(branch, view).is_some_and(|key| self.learnt.insert(key))
    }
}

fn key(branch: u32, view: &View) -> Option<(u32, u32)> {
    Some((branch, isa::crop(view.near_code(branch)?)))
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
