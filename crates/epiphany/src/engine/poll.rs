//! Recognises, from its code alone, a loop that only waits.

use super::{Decoder, View};
use crate::isa::{Condition, Op, Unit};

const MAX_BYTES: u32 = 48;

/// Whether the branch at `branch` back to `head` closes a loop that stores nothing and carries
/// nothing from one turn to the next, so that only a write by somebody else can end it.
///
/// A core yields when it takes such a branch, and so never runs far ahead of the write.
#[inline]
pub(crate) fn is_poll_loop(head: u32, branch: u32, view: &View, decoder: &mut Decoder) -> bool {
    is_short_loop(head, branch) && scan(head, branch, view, decoder)
}

/// Whether the loop is short enough for [`is_poll_loop`] to look at its body.
#[inline]
pub(crate) fn is_short_loop(head: u32, branch: u32) -> bool {
    branch.wrapping_sub(head) <= MAX_BYTES
}

fn scan(head: u32, branch: u32, view: &View, decoder: &mut Decoder) -> bool {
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
