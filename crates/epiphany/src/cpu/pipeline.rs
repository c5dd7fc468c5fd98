//! Pipeline timing: dual issue, interlocks, the branch penalty, and the fetch's share of its bank.
//!
//! The interpreter steps a [`Pipeline`] as it runs. The JIT steps the same one as it translates,
//! which is why the two agree on every cycle.

use std::hash::{Hash, Hasher};

use crate::isa::{Instruction, Op, Unit};

/// The machine's pipeline parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub dual_issue: bool,
    /// Cycles lost after a taken branch.
    pub branch_penalty: u32,
    /// Cycles lost after a byte or halfword load.
    pub narrow_load_stall: u32,
    /// Cycles lost after MOVFS.
    pub special_read_stall: u32,
    /// Cycles from an FPU instruction to a user of its result, when truncating; 1 to 7.
    /// Rounding to nearest takes one more.
    pub fpu_latency: u32,
    /// The banks of local memory, and the size of each. Flat memory has none.
    pub banks: u32,
    pub bank_bytes: u32,
    /// The most bytes by which the fetch runs ahead of the instruction that issues.
    pub fetch_ahead: u32,
}

impl Timing {
    /// The bank that holds a local address.
    #[inline]
    pub fn bank(&self, address: u32) -> Option<u32> {
        (address < self.banks * self.bank_bytes).then(|| address / self.bank_bytes)
    }

    #[inline]
    pub fn shares_bank(&self, pc: u32, address: u32) -> bool {
        let first = pc - pc % self.bank_bytes;
        address.wrapping_sub(first) < self.bank_bytes && pc < self.banks * self.bank_bytes
    }
}

/// What may happen next to the instruction that issued last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Slot {
    #[default]
    Closed,
    OpenToFpu,
    OpenToInteger,
    /// A branch was taken, so the fetch buffer holds only the target's line.
    Refilling,
}

/// The code that one cycle of a bank yields.
const LINE_BYTES: u32 = 8;
const OCCUPIED: u8 = 0x80;
const PAIR: u8 = 0x40;

/// The results still on their way, relative to the cycle in which an instruction last issued.
///
/// Each field is a queue of bytes that moves down one place a cycle. Byte `k` names the register
/// (or the pair) that the slowest kind of user can read `k + 1` cycles later.
#[derive(Clone, Copy, Debug, Default, Eq)]
#[repr(C)]
pub(crate) struct Pipeline {
    fpu: u64,
    loads: u32,
    integer: u16,
    slot: Slot,
    /// Bytes of code in hand, if every access so far has taken a cycle of the code's bank. With
    /// that assumption the state does not depend on addresses.
    fetched: u8,
}

impl PartialEq for Pipeline {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.words() == other.words()
    }
}

impl Hash for Pipeline {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.words().hash(state);
    }
}

/// When an instruction issued.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Issue {
    /// Cycles after the instruction before: 0 for a dual issue, and more than 1 for a stall.
    pub delay: u32,
    /// Cycles for which it then held up the pipeline.
    pub hold: u32,
    /// Whether one cycle of the delay went on fetching the rest of a branch's target.
    pub refills: bool,
    /// Whether it is an access with no spare line of code in hand. It then costs one more cycle
    /// if it goes to the code's bank.
    pub exposed: bool,
}

impl Issue {
    pub fn cycles(self) -> u32 {
        self.delay + self.hold
    }
}

/// The registers that each entry of a queue names.
const NAMED: [u64; 256] = {
    let (mut table, mut entry) = ([0; 256], OCCUPIED as usize);
    while entry < 256 {
        table[entry] = (if entry as u8 & PAIR == 0 { 1 } else { 3 }) << (entry % 64);
        entry += 1;
    }
    table
};

/// Cycles until none of `registers` is in `queue`.
#[inline(always)]
fn wait<const N: usize>(queue: [u8; N], registers: u64) -> u32 {
    let last = queue.iter().rposition(|&entry| NAMED[usize::from(entry)] & registers != 0);
    last.map_or(0, |place| place as u32 + 1)
}

impl Pipeline {
    /// All its fields in two words, which are quicker to compare and to hash.
    #[inline(always)]
    fn words(&self) -> (u64, u64) {
        let Self { fpu, loads, integer, slot, fetched } = *self;
        let rest = u64::from(integer) << 32 | (slot as u64) << 48 | u64::from(fetched) << 56;
        (fpu, u64::from(loads) | rest)
    }

    /// Issues `insn`, which lies at `pc`.
    #[inline(always)]
    pub fn issue(&mut self, insn: &Instruction, pc: u32, truncate: bool, timing: &Timing) -> Issue {
        let pairs = timing.dual_issue
            && matches!(
                (self.slot, insn.unit),
                (Slot::OpenToFpu, Unit::Fpu) | (Slot::OpenToInteger, Unit::Integer | Unit::Memory)
            );
        let straddles = self.slot == Slot::Refilling && insn.len == 4 && pc % 8 == 6;
        let delay = self.interlock(insn).max(u32::from(!pairs) + u32::from(straddles));
        self.advance(delay);
        self.slot = match insn.unit {
            _ if delay == 0 => Slot::Closed,
            Unit::Fpu => Slot::OpenToInteger,
            Unit::Integer | Unit::Memory => Slot::OpenToFpu,
            Unit::Control => Slot::Closed,
        };
        let mut hold = if insn.op == Op::MoveFromSpecial { timing.special_read_stall } else { 0 };
        match insn.op {
            Op::Fpu(_) => {
                let place = 8 * (timing.fpu_latency - u32::from(truncate));
                self.fpu = self.fpu & !(0xFF << place) | u64::from(OCCUPIED | insn.rd) << place;
            }
            Op::Load(access) | Op::Store(access) => {
                if access.post_modify {
                    self.integer |= u16::from(OCCUPIED | insn.rn) << 8;
                }
                if matches!(insn.op, Op::Load(_)) {
                    let pair = if access.size == 8 { PAIR } else { 0 };
                    self.loads |= u32::from(OCCUPIED | pair | insn.rd) << 16;
                    hold = if access.size < 4 { timing.narrow_load_stall } else { 0 };
                }
            }
            _ if insn.writes != 0 => {
                self.integer |= u16::from(OCCUPIED | insn.writes.trailing_zeros() as u8) << 8;
            }
            _ => {}
        }
        if hold > 0 {
            self.advance(hold);
            self.slot = Slot::Closed;
        }
        if self.slot == Slot::Closed {
            // Nothing can issue before the next cycle, so forget what is ready by then. States
            // that behave alike then compare equal.
            (self.fpu, self.loads, self.integer) =
                (self.fpu & !0xFF, self.loads & !0xFF, self.integer & !0xFF);
        }
        let exposed = timing.banks != 0 && self.fetch(insn, delay + hold, timing);
        Issue { delay, hold, refills: straddles, exposed }
    }

    /// Fetches for `cycles` and uses up `insn`. Returns [`Issue::exposed`].
    #[inline]
    fn fetch(&mut self, insn: &Instruction, cycles: u32, timing: &Timing) -> bool {
        let gained = u32::from(self.fetched) + LINE_BYTES * cycles;
        let in_hand = gained.saturating_sub(insn.len.into()).min(timing.fetch_ahead);
        let needed = if matches!(insn.op, Op::Load(_) | Op::Store(_)) { LINE_BYTES } else { 0 };
        self.fetched = in_hand.checked_sub(needed).unwrap_or(in_hand) as u8;
        in_hand < needed
    }

    /// Cycles until the operands of `insn` are ready and its results may be written.
    #[inline]
    fn interlock(&self, insn: &Instruction) -> u32 {
        let (used, stored) = (insn.reads | insn.writes, insn.stored_registers());
        // The FPU reads its operands a cycle earlier than the rest of the pipeline does.
        let late = u32::from(insn.unit != Unit::Fpu);
        let early = wait(self.loads.to_le_bytes(), used | stored)
            .max(wait(self.integer.to_le_bytes(), used | stored));
        let mut delay = early.saturating_sub(late);
        if self.fpu != 0 {
            let tested = if insn.condition().tests_fpu_flags() { u64::MAX } else { 0 };
            delay = delay
                .max(wait(self.fpu.to_le_bytes(), used | tested))
                .max(wait(self.fpu.to_le_bytes(), stored).saturating_sub(1));
        }
        delay
    }

    /// Whether the last instruction was a taken branch.
    pub fn is_refilling(&self) -> bool {
        self.slot == Slot::Refilling
    }

    /// Takes a branch or an interrupt, and returns the cycles lost.
    pub fn redirect(&mut self, timing: &Timing) -> u32 {
        self.advance(timing.branch_penalty);
        *self = Self { fpu: self.fpu & !0xFF, slot: Slot::Refilling, ..Self::default() };
        timing.branch_penalty
    }

    #[inline]
    fn advance(&mut self, cycles: u32) {
        let bits = 8 * cycles;
        self.fpu = self.fpu.unbounded_shr(bits);
        self.loads = self.loads.unbounded_shr(bits);
        self.integer = self.integer.unbounded_shr(bits);
    }
}
