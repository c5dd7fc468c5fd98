//! The SHAVE: its issue slots, its loads and stores, and its control flow.
//!
//! Operations issue in program order. Each goes in the first cycle, not before the previous
//! operation's, in which its operands are ready and its unit's slot is free. The order of the
//! source is therefore the schedule, as it is in assembly for a VLIW.
//!
//! Clocks and counters use wrapping arithmetic: 64 bits cannot overflow, and checking that they
//! do not would double the cost of an operation.

mod allocator;
mod arithmetic;
mod fused;
mod halves;
mod routine;
mod spills;

use std::{
    ops::{Deref, DerefMut},
    rc::Rc,
};

use allocator::Allocator;
pub(crate) use allocator::ValueId;
use bytemuck::Pod;
pub(crate) use fused::HostFma;
pub use routine::{OwnSlice, Routines};
use spills::Operands;

use crate::{
    Buffer, Lane, Processor, Reg, Unit,
    config::{CoreId, ShaveTiming},
    engine::{Shared, Wait},
    fault::Line,
    memory::Arena,
    observers::{Cause, Taint},
    register::Tag,
};

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The first cycle in which the unit is free.
    free: u64,
    issued: u64,
}

/// A task's view of a SHAVE: a VLIW core with 128-bit vectors, which works on CMX.
///
/// In one cycle it can issue a vector, a scalar, an integer, a compare/move and a branch operation,
/// and two 64-bit loads or stores. Only what goes through its methods takes simulated time, so a
/// plain `for` stands for a hardware loop; [`Shave::loop_back`] makes it a compiled one.
///
/// It has 32 vector registers. A kernel that needs more at once pays for spilling to its stack.
pub struct Shave {
    processor: Processor,
    timing: ShaveTiming,
    slots: [Slot; 5],
    /// The first free load/store slot. Cycle `c` has slots `2c` and `2c + 1`.
    load_store_free: u64,
    flops: u64,
    slice_start: usize,
    slice_bytes: usize,
    own_latency: u64,
    other_latency: u64,
    arena: Arena,
    /// Boxed, so that the compiler knows that a call to it changes none of the fields above.
    allocator: Box<Allocator>,
    /// False inside [`Shave::within_registers`].
    counts_registers: bool,
}

impl Shave {
    /// The SHAVE, once it has come out of reset for a task that was spawned at `line`.
    pub(crate) async fn started(shared: Rc<Shared>, index: usize, line: Line) -> Self {
        let mut shave = Self::new(shared, index, line);
        if shave.timing.task_start > 0 {
            shave.processor.spend(shave.timing.task_start, Cause::Signalling, line);
            shave.processor.block(Wait::Nothing, line).await;
        }
        shave
    }

    fn new(shared: Rc<Shared>, index: usize, started: Line) -> Self {
        let cmx = shared.config.cmx;
        Self {
            timing: shared.config.shave,
            slots: Default::default(),
            load_store_free: 0,
            flops: 0,
            slice_start: index * cmx.slice_bytes,
            slice_bytes: cmx.slice_bytes,
            own_latency: cmx.own_latency,
            other_latency: cmx.other_latency,
            arena: shared.hardware.slices[index],
            allocator: Box::default(),
            counts_registers: true,
            processor: Processor::new(shared, CoreId::Shave(index), started),
        }
    }

    /// Takes `len` elements from this SHAVE's slice, until the task ends. Asking for more than is
    /// free is a fault. They read as zero, but the checker counts them as written by nobody.
    #[track_caller]
    pub fn alloc<T: Pod>(&mut self, len: usize) -> Buffer<T> {
        let (buffer, addresses) = self.arena.take(len).unwrap_or_else(|fault| fault.raise());
        let hardware = &self.shared.hardware;
        hardware.memory.fill(addresses.clone(), 0);
        hardware.note_buffer(addresses, buffer.origin, false);
        hardware.usage.borrow_mut().note_cmx(self.index(), self.arena.used_bytes());
        buffer
    }

    /// The bytes that [`Shave::alloc`] can still give.
    pub fn free_bytes(&self) -> usize {
        self.arena.free_bytes()
    }

    /// Whether an fp32 multiply-add rounds once (`shave.fused_multiply_add`).
    #[inline(always)]
    pub fn is_fused(&self) -> bool {
        self.timing.fma.is_some()
    }

    /// Loads `N` elements from `index` on. The buffer may be in any slice of CMX. It may also be
    /// in DDR, but then the whole SHAVE stalls until the data has come.
    #[inline(always)]
    #[track_caller]
    pub fn load<T: Lane, const N: usize>(&mut self, buffer: Buffer<T>, index: usize) -> Reg<T, N> {
        let address = buffer.address_of("load", index, N);
        let (lanes, taint) = self.processor.read::<[T; N], false>(address);
        let is_own = address.wrapping_sub(self.slice_start) < self.slice_bytes;
        let latency = if is_own { self.own_latency } else { self.other_latency };
        let ready = self.issue_load_store(Reg::<T, N>::BYTES, 0).wrapping_add(latency);
        Reg::from_lanes(lanes, Tag { ready, taint, id: self.read_operands::<N>([]).id })
    }

    /// Stores the lanes of `value` from `index` on. A store to DDR stalls as a load does.
    #[inline(always)]
    #[track_caller]
    pub fn store<T: Lane, const N: usize>(
        &mut self,
        buffer: Buffer<T>,
        index: usize,
        value: Reg<T, N>,
    ) {
        let address = buffer.address_of("store", index, N);
        self.processor.write::<[T; N], false>(address, value.lanes(), value.tag.taint);
        let ready = self.read_operands::<1>([value.tag]).ready;
        self.issue_load_store(Reg::<T, N>::BYTES, ready);
    }

    /// Gives the lanes to Rust code, to branch on: waits for `value` and issues a branch.
    #[inline(always)]
    #[track_caller]
    pub fn read<T: Lane, const N: usize>(&mut self, value: Reg<T, N>) -> [T; N] {
        let ready = self.read_operands::<1>([value.tag]).ready;
        self.branch(ready, value.tag.taint, Reg::<T, N>::BYTES);
        value.lanes()
    }

    /// The end of one turn of a compiled loop: an increment, a compare, and a branch whose delay
    /// slots stay empty.
    #[inline(always)]
    #[track_caller]
    pub fn loop_back(&mut self) {
        self.issue(Unit::Integer, 0);
        self.issue(Unit::CompareMove, 0);
        self.branch(0, Taint::NONE, 0);
    }

    /// Accounts for `count` independent integer operations, such as address arithmetic done in
    /// plain Rust. Stepping a pointer is part of a load or store, and needs none.
    #[inline(always)]
    pub fn integer_ops(&mut self, count: u32) {
        for _ in 0..count {
            self.issue(Unit::Integer, 0);
        }
    }

    #[inline(always)]
    #[track_caller]
    fn branch(&mut self, condition_ready: u64, taint: Taint, bytes: usize) {
        let cycle = self.issue(Unit::Branch, condition_ready);
        self.processor.clock = cycle.wrapping_add(self.timing.branch);
        self.note_branch(taint, bytes);
    }

    /// Issues one operation and gives its cycle.
    #[inline(always)]
    fn issue(&mut self, unit: Unit, operands_ready: u64) -> u64 {
        let slot = &mut self.slots[unit as usize];
        let cycle = operands_ready.max(slot.free).max(self.processor.clock);
        *slot = Slot { free: cycle.wrapping_add(1), issued: slot.issued.wrapping_add(1) };
        self.processor.clock = cycle;
        cycle
    }

    /// Issues an access, which takes a slot for each 64 bits, and gives its last cycle.
    #[inline(always)]
    fn issue_load_store(&mut self, bytes: usize, operand_ready: u64) -> u64 {
        let first = (self.processor.clock.max(operand_ready) << 1).max(self.load_store_free);
        let last = first.wrapping_add(u64::from(bytes > 8));
        self.load_store_free = last.wrapping_add(1);
        self.processor.clock = last >> 1;
        last >> 1
    }
}

impl Drop for Shave {
    fn drop(&mut self) {
        // The task is over at the end of its last operation's cycle.
        self.processor.clock += 1;
        let issued = |unit: Unit| self.slots[unit as usize].issued;
        let mut usage = self.shared.hardware.usage.borrow_mut();
        let usage = usage.core(self.id);
        usage.flops += self.flops;
        usage.spills += self.allocator.spills;
        usage.operations.vector += issued(Unit::Vector);
        usage.operations.scalar += issued(Unit::Scalar);
        usage.operations.integer += issued(Unit::Integer);
        usage.operations.compare_move += issued(Unit::CompareMove);
        usage.operations.branch += issued(Unit::Branch);
    }
}

impl Deref for Shave {
    type Target = Processor;

    #[inline(always)]
    fn deref(&self) -> &Processor {
        &self.processor
    }
}

impl DerefMut for Shave {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Processor {
        &mut self.processor
    }
}
