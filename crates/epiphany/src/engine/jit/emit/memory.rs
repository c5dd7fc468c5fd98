//! Loads and stores in the memory that holds the region's code, and stores to other cores.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Type, Value,
    condcodes::IntCC,
    types::{I8, I16, I32, I64},
};

use super::{Emitter, Step};
use crate::{
    cpu::Cpu,
    engine::{
        LogKind, Posted, Tracking,
        jit::region::{Budget, CYCLE_SHIFT},
        undo::Replaced,
    },
    isa::{Access, Instruction, Op},
    layout::OFFSET_MASK,
    memory::Stamps,
};

/// Each register of an item, and where in the item it lies.
fn parts(insn: &Instruction, size: u8) -> impl Iterator<Item = (u8, i32)> + use<> {
    [(insn.rd, 0), (insn.rd | 1, 4)].into_iter().take(usize::from(size.div_ceil(4)))
}

impl Emitter<'_> {
    pub(super) fn transfer(&mut self, step: &Step, access: Access) {
        let insn = &step.insn;
        let base = self.get(insn.rn);
        let offset = if access.indexed { self.get(insn.rm) } else { self.constant(insn.imm) };
        let moved = match insn.subtract {
            _ if !access.indexed && insn.imm == 0 => base,
            true => self.b.ins().isub(base, offset),
            false => self.b.ins().iadd(base, offset),
        };
        let address = if access.post_modify { base } else { moved };
        let (offset, stray) = self.locate(address, access.size);

        if matches!(insn.op, Op::Store(_)) {
            let logged = self.instruments.log.then(|| self.stored_value(insn, access.size));
            if step.goes_far {
                self.store_anywhere(step, (address, access.size), offset, stray);
            } else {
                self.bail_out_if(stray);
                self.store(step, access.size, offset);
            }
            if access.post_modify {
                self.set(insn.rn, moved);
            }
            return self.log(step, step.issued, LogKind::Store, (address, access.size), logged);
        }
        self.bail_out_if(stray);
        let (offset, pointer) = self.pointer(offset);
        self.stamp(Stamps::Loads, offset, access.size);
        if access.post_modify {
            self.set(insn.rn, moved);
        }
        let flags = MemFlagsData::trusted();
        for (register, at) in parts(insn, access.size) {
            let kind = self.natural_type(register);
            let value = match access.size {
                1 => self.b.ins().uload8(I32, flags, pointer, at),
                2 => self.b.ins().uload16(I32, flags, pointer, at),
                _ => self.b.ins().load(kind, flags, pointer, at),
            };
            self.set(register, value);
        }
        self.use_bank(step, offset);
        self.log(step, step.issued, LogKind::Load, (address, access.size), None);
    }

    /// The offset of a guest item in the memory, and a value that is not zero if the item is
    /// unaligned or outside. Testing that is what keeps a guest out of the host's memory.
    fn locate(&mut self, address: Value, size: u8) -> (Value, Value) {
        let (base, len) = self.plan.source.memory;
        let offset = if base == 0 {
            address
        } else {
            self.b.ins().iadd_imm_u(address, i64::from(base.wrapping_neg()))
        };
        let allowed = (1u32 << len.ilog2()) - u32::from(size);
        (offset, self.b.ins().band_imm_u(offset, i64::from(!allowed)))
    }

    /// An offset that has passed its test, widened, and the host's address for it.
    fn pointer(&mut self, offset: Value) -> (Value, Value) {
        let offset = self.b.ins().uextend(I64, offset);
        (offset, self.b.ins().iadd(self.data, offset))
    }

    fn store(&mut self, step: &Step, size: u8, offset: Value) {
        let (flags, (offset, pointer)) = (MemFlagsData::trusted(), self.pointer(offset));
        // The interpreter makes a store to any byte that is marked.
        let kind = Type::int_with_byte_size(size.into()).expect("an item is 1, 2, 4 or 8 bytes");
        let distance = i32::try_from(self.plan.source.memory.1).expect("a memory is under 2 GiB");
        let marks = self.b.ins().load(kind, flags, pointer, distance);
        self.bail_out_if(marks);
        self.stamp(Stamps::Stores, offset, size);
        self.log_replaced(offset, size);
        for (register, at) in parts(&step.insn, size) {
            let kind = if size < 4 { I32 } else { self.natural_type(register) };
            let value = self.get_as(register, kind);
            match size {
                1 => self.b.ins().istore8(flags, value, pointer, at),
                2 => self.b.ins().istore16(flags, value, pointer, at),
                _ => self.b.ins().store(flags, value, pointer, at),
            };
        }
        self.use_bank(step, offset);
    }

    /// [`Ram::stamp`](crate::memory::Ram::stamp), for the item at a widened `offset`.
    fn stamp(&mut self, table: Stamps, offset: Value, size: u8) {
        if self.plan.source.tracking == Tracking::Stamps {
            let word = self.b.ins().ushr_imm_u(offset, 2);
            let pointer = self.b.ins().iadd(self.data, word);
            let kind = if size == 8 { I16 } else { I8 };
            let stamps = self.budget_field(kind, offset_of!(Budget, stamps));
            let distance = table.distance(self.plan.source.memory.1) as i32;
            self.b.ins().store(MemFlagsData::trusted(), stamps, pointer, distance);
        }
    }

    /// Adds the words that a store at a widened `offset` is about to replace to the undo log.
    fn log_replaced(&mut self, offset: Value, size: u8) {
        if self.plan.source.tracking == Tracking::Off {
            return;
        }
        let offset = if size < 4 { self.b.ins().band_imm_s(offset, -4) } else { offset };
        let (pointer, first) =
            (self.b.ins().iadd(self.data, offset), self.b.ins().ireduce(I32, offset));
        let mut fields = Vec::new();
        for index in 0..usize::from(size.div_ceil(4)) {
            let address = if index == 0 { first } else { self.b.ins().iadd_imm_u(first, 4) };
            let word = self.b.ins().load(I32, MemFlagsData::trusted(), pointer, 4 * index as i32);
            let entry = index * size_of::<Replaced>();
            fields.push((entry + offset_of!(Replaced, address), address));
            fields.push((entry + offset_of!(Replaced, word), word));
        }
        self.append(offset_of!(Budget, undo), fields.len() / 2 * size_of::<Replaced>(), &fields);
    }

    /// A store that has been seen to go to another core.
    fn store_anywhere(
        &mut self,
        step: &Step,
        (address, size): (Value, u8),
        offset: Value,
        stray: Value,
    ) {
        let (joined, known) = (self.b.create_block(), self.now.registers);
        self.fork(stray, false, |this| {
            this.post(step, address, size);
            this.b.ins().jump(joined, &[]);
        });
        self.store(step, size, offset);
        self.b.ins().jump(joined, &[]);
        self.b.seal_block(joined);
        self.b.switch_to_block(joined);
        // A value fetched on one path is not there after the other.
        self.now.registers = known;
    }

    /// [`Outbox::post`](crate::engine::Outbox).
    fn post(&mut self, step: &Step, address: Value, size: u8) {
        let next = self.budget_field(I64, offset_of!(Budget, posted));
        let end = self.budget_field(I64, offset_of!(Budget, posted_end));
        let full = self.b.ins().icmp(IntCC::Equal, next, end);
        self.bail_out_if(full);
        let unaligned = self.b.ins().band_imm_u(address, i64::from(size) - 1);
        self.bail_out_if(unaligned);
        let (id, own_id) =
            (self.b.ins().ushr_imm_u(address, 20), self.field(I32, offset_of!(Cpu, id)));
        let own = self.b.ins().icmp(IntCC::Equal, id, own_id);
        self.bail_out_if(own);
        let (id, targets) =
            (self.b.ins().uextend(I64, id), self.budget_field(I64, offset_of!(Budget, targets)));
        let scaled = self.b.ins().ishl_imm_u(id, 2);
        let entry = self.b.ins().iadd(targets, scaled);
        let bytes = self.b.ins().load(I32, MemFlagsData::trusted(), entry, 0);
        let offset = self.b.ins().band_imm_u(address, i64::from(OFFSET_MASK));
        let outside = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, offset, bytes);
        self.bail_out_if(outside);
        let fields = [
            (offset_of!(Posted, cycle), self.clock(step.issued)),
            (offset_of!(Posted, value), self.stored_value(&step.insn, size)),
            (offset_of!(Posted, address), address),
            (offset_of!(Posted, pc), self.constant(step.before.pc)),
            (offset_of!(Posted, size), self.constant(size.into())),
        ];
        self.append(offset_of!(Budget, posted), size_of::<Posted>(), &fields);
    }

    /// The register that `insn` stores, or its pair, in 64 bits.
    fn stored_value(&mut self, insn: &Instruction, size: u8) -> Value {
        let low = self.peek(insn.rd);
        let low = self.b.ins().uextend(I64, low);
        if size < 8 {
            return low;
        }
        let high = self.peek(insn.rd | 1);
        let high = self.b.ins().uextend(I64, high);
        let high = self.b.ins().ishl_imm_u(high, 32);
        self.b.ins().bor(low, high)
    }

    /// Takes a cycle if the access at `offset` keeps the fetch out of the code's bank.
    fn use_bank(&mut self, step: &Step, offset: Value) {
        self.count_access(step, offset);
        let Some(bank) = self.timing.bank(step.before.pc).filter(|_| step.issue.exposed) else {
            return;
        };
        let bytes = i64::from(self.timing.bank_bytes);
        let into_bank = if bank == 0 {
            offset
        } else {
            let distance = self.b.ins().iadd_imm_s(offset, -i64::from(bank) * bytes);
            self.b.ins().band_imm_u(distance, i64::from(OFFSET_MASK))
        };
        // This is negative only in the bank, and its bits above an offset's are then -1 cycle.
        let past_end = self.b.ins().iadd_imm_s(into_bank, -bytes);
        let lost = self.b.ins().band_imm_s(past_end, -1 << CYCLE_SHIFT);
        let counter = self.b.use_var(self.counter);
        let counter = self.b.ins().iadd(counter, lost);
        self.b.def_var(self.counter, counter);
    }
}
