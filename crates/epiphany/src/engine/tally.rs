//! Exact counts of where a core's cycles go. Both engines give the same ones.

use rustc_hash::FxHashMap;

use crate::{
    cpu::{pipeline::Issue, registers::config},
    isa::{Instruction, Op, SP},
};

/// Every cycle of a core's clock has one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// One instruction issued, or a pair.
    Issue,
    /// An operand was not ready.
    Dependency,
    /// A byte or halfword load, or a MOVFS, held up the pipeline.
    SlowLoad,
    /// A branch or an interrupt was taken.
    Branch,
    /// A bank was busy.
    BankConflict,
    /// Code came through the mesh.
    ExternalFetch,
    /// A load or TESTSET went through the mesh.
    RemoteLoad,
    /// The mesh would not take a store.
    MeshFull,
    /// The skipped turns of a loop that only waits.
    Polling,
    /// Idle, halted or ended.
    Idle,
}

impl Cause {
    pub const COUNT: usize = Self::Idle as usize + 1;
}

/// What one instruction has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cost {
    pub executed: u64,
    /// Floating-point operations; a fused one counts twice.
    pub flops: u64,
    /// Indexed by [`Cause`].
    pub cycles: [u64; Cause::COUNT],
}

impl Cost {
    #[inline]
    pub(super) fn add(&mut self, cause: Cause, times: u64, cycles: u64) {
        add(&mut self.cycles[cause as usize], times, cycles);
    }
}

/// Sums wrap, because `times` is negative for instructions that are taken back.
#[inline]
fn add(sum: &mut u64, times: u64, each: u64) {
    *sum = sum.wrapping_add(times.wrapping_mul(each));
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    /// What an instruction counts for: 1, or -1 while a rollback runs it again to take it back.
    pub weight: u64,
    /// By the instruction's address.
    pub costs: FxHashMap<u32, Cost>,
    /// The core's own loads and stores in each of its banks. Empty for flat memory.
    pub bank_accesses: Vec<u64>,
    /// The lowest that the stack pointer has been moved to, or `u32::MAX`.
    pub lowest_sp: u32,
}

impl Tally {
    pub fn new(banks: u32) -> Self {
        Self {
            weight: 1,
            costs: FxHashMap::default(),
            bank_accesses: vec![0; banks as usize],
            lowest_sp: u32::MAX,
        }
    }

    /// Charges the instruction at `pc` with `cycles`, as many `times`.
    pub(super) fn charge(&mut self, pc: u32, cause: Cause, times: u64, cycles: u64) {
        self.costs.entry(pc).or_default().add(cause, times, cycles);
    }

    #[inline]
    pub(super) fn count_accesses(&mut self, bank: usize, times: u64) {
        add(&mut self.bank_accesses[bank], times, 1);
    }

    /// Counts `times` issues of an instruction that does `flops` operations.
    #[inline]
    pub(super) fn count(&mut self, pc: u32, issue: Issue, flops: u8, times: u64) -> &mut Cost {
        let cost = self.costs.entry(pc).or_default();
        let (issued, refill) = (issue.delay.min(1), u32::from(issue.refills));
        add(&mut cost.executed, times, 1);
        add(&mut cost.flops, times, flops.into());
        for (cause, cycles) in [
            (Cause::Issue, issued),
            (Cause::Branch, refill),
            (Cause::Dependency, issue.delay - issued - refill),
            (Cause::SlowLoad, issue.hold),
        ] {
            cost.add(cause, times, cycles.into());
        }
        cost
    }
}

/// The floating-point operations of `insn` when CONFIG holds `mode`.
pub(super) fn flops(insn: &Instruction, mode: u32) -> u8 {
    match insn.op {
        Op::Fpu(op) if op.is_binary() && mode & config::INTEGER == 0 => {
            1 + u8::from(op.accumulates())
        }
        _ => 0,
    }
}

/// Whether `insn` moves the stack pointer, as opposed to setting it or one half of it.
pub(super) fn moves_stack_pointer(insn: &Instruction) -> bool {
    match insn.op {
        Op::Alu(_) | Op::AluImmediate(_) | Op::Move(_) => insn.rd == SP,
        Op::Store(access) => access.post_modify && insn.rn == SP,
        _ => false,
    }
}
