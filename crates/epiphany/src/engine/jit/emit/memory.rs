//! Loads and stores in the memory that holds the region's code, and stores to other cores.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Type, Value,
    condcodes::IntCC,
    types::{I8, I16, I32, I64},
};

use super::{Emitter, TraceOp, registers::Checked};
use crate::{
    cpu::timers::{self, Event},
    engine::{
        LogKind, Posted, Tracking,
        jit::{
            plan::Control,
            region::{Budget, CYCLE_SHIFT},
        },
        undo::Replaced,
    },
    isa::{Access, Instruction, Op},
    layout::OFFSET_MASK,
    memory::WordTable,
};

/// Where an item lies, once it has passed its test: `beyond` the offset `anchor`, which has 64 bits.
#[derive(Clone, Copy)]
struct Place {
    anchor: Value,
    beyond: i32,
    /// Its offset, if that is known.
    constant: Option<u32>,
}

fn is_store(step: &TraceOp) -> bool {
    matches!(step.insn.op, Op::Store(_))
}

fn signed_offset(insn: &Instruction) -> i32 {
    if insn.subtract { -(insn.imm as i32) } else { insn.imm as i32 }
}

/// How far from its base register an access lies, unless another register says so.
fn displacement(insn: &Instruction, access: Access) -> Option<i32> {
    if access.post_modify { Some(0) } else { (!access.indexed).then(|| signed_offset(insn)) }
}

/// Each register of an item, and where in the item it lies.
fn parts(insn: &Instruction, size: u8) -> impl Iterator<Item = (u8, i32)> + use<> {
    [(insn.rd, 0), (insn.rd | 1, 4)].into_iter().take(usize::from(size.div_ceil(4)))
}

impl Emitter<'_> {
    pub(super) fn transfer(&mut self, step: &TraceOp, access: Access) {
        let (insn, size) = (&step.insn, access.size);
        let base = self.get(insn.rn);
        let address = if access.post_modify { base } else { self.moved_base(insn, access) };
        let is_store = is_store(step);
        let logged = (is_store && self.instruments.log).then(|| self.stored_value(insn, size));
        let place = if is_store && step.is_unusual {
            self.store_anywhere(step, address, size);
            None
        } else {
            Some(self.locate(step, access, address))
        };
        if let Some(place) = place.filter(|_| is_store) {
            self.store(step, size, place);
        }
        // An address in a core's own memory is small, and so is any that an immediate leads to.
        let is_small = place.is_some() && self.plan.source.memory.0 == 0 && !access.indexed;
        if access.post_modify {
            let moved = self.moved_base(insn, access);
            self.set(insn.rn, moved);
        }
        self.known(insn.rn).small |= is_small;
        let Some(place) = place.filter(|_| !is_store) else {
            return self.log(step, step.after.cycles, LogKind::Store, (address, size), logged);
        };
        let (flags, pointer) =
            (MemFlagsData::trusted(), self.b.ins().iadd(self.data, place.anchor));
        for (register, at) in parts(insn, size) {
            let (kind, at) = (self.natural_type(register), place.beyond + at);
            let value = match size {
                1 => self.b.ins().uload8(I32, flags, pointer, at),
                2 => self.b.ins().uload16(I32, flags, pointer, at),
                _ => self.b.ins().load(kind, flags, pointer, at),
            };
            self.set(register, value);
            self.known(register).small = size < 4;
        }
        self.stamp(WordTable::Loads, place, size);
        self.use_bank(step, place);
        self.log(step, step.after.cycles, LogKind::Load, (address, size), None);
    }

    /// The base register of an access, moved by its offset.
    fn moved_base(&mut self, insn: &Instruction, access: Access) -> Value {
        let (base, distance) = (self.get(insn.rn), i64::from(signed_offset(insn)));
        match (access.indexed.then(|| self.get(insn.rm)), insn.subtract) {
            (Some(index), true) => self.b.ins().isub(base, index),
            (Some(index), false) => self.b.ins().iadd(base, index),
            (None, _) if distance == 0 => base,
            (None, _) if access.post_modify => self.advance(base, distance),
            (None, _) => self.b.ins().iadd_imm_s(base, distance),
        }
    }

    /// The offset in the memory of a guest's `address`, plus `distance`.
    fn offset_of(&mut self, address: Value, distance: i32) -> Value {
        match (distance as u32).wrapping_sub(self.plan.source.memory.0) {
            0 => address,
            distance => self.b.ins().iadd_imm_u(address, i64::from(distance)),
        }
    }

    /// A value that is not zero if an item of `size` at `offset` is unaligned or outside the memory,
    /// or one that lies `span` bytes further on is.
    fn strays(&mut self, offset: Value, span: i32, size: u8) -> Value {
        let bytes = self.plan.source.memory.1;
        let last =
            if span == 0 { offset } else { self.b.ins().iadd_imm_s(offset, i64::from(span)) };
        let both = if span == 0 { offset } else { self.b.ins().bor(offset, last) };
        let allowed = bytes.next_power_of_two() - u32::from(size);
        let stray = self.b.ins().band_imm_u(both, i64::from(!allowed));
        if bytes.is_power_of_two() {
            return stray;
        }
        let beyond =
            self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, last, i64::from(bytes));
        let beyond = self.b.ins().uextend(I32, beyond);
        self.b.ins().bor(stray, beyond)
    }

    fn place_at(&mut self, offset: Value, beyond: i32) -> Place {
        Place { anchor: self.b.ins().uextend(I64, offset), beyond, constant: None }
    }

    /// Finds the item of an access at `address`, and leaves it to the interpreter if it is unaligned
    /// or outside the memory. That test is what keeps a guest out of the host's memory.
    fn locate(&mut self, step: &TraceOp, access: Access, address: Value) -> Place {
        let (insn, known) = (&step.insn, *self.known(step.insn.rn));
        let Some(distance) = displacement(insn, access) else {
            let offset = self.offset_of(address, 0);
            let stray = self.strays(offset, 0, access.size);
            self.bail_out_if(stray);
            return self.place_at(offset, 0);
        };
        let (memory, bytes) = self.plan.source.memory;
        let constant =
            known.constant.map(|it| it.wrapping_add_signed(distance).wrapping_sub(memory));
        if let Some(offset) =
            constant.filter(|&it| it < bytes && it.is_multiple_of(access.size.into()))
        {
            return Place {
                anchor: self.b.ins().iconst(I64, i64::from(offset)),
                beyond: 0,
                constant,
            };
        }
        let covers =
            |it: &Checked| (it.lowest..=it.highest).contains(&distance) && it.size >= access.size;
        let checked = known.checked.filter(covers);
        let group = checked.unwrap_or_else(|| self.group_from(step, access, distance));
        let base = self.get(insn.rn);
        let lowest = self.offset_of(base, group.lowest);
        if checked.is_none() {
            // Both ends are aligned to the largest item, so all that lies between is inside.
            let span = group.highest - group.lowest + 1 - i32::from(group.size);
            let stray = self.strays(lowest, span, group.size);
            self.bail_out_if(stray);
            self.known(insn.rn).checked = Some(group);
        }
        self.place_at(lowest, distance - group.lowest)
    }

    /// The bytes, relative to its base register, that `first` and the accesses after it use before
    /// that register changes or the trace may be left.
    fn group_from(&self, first: &TraceOp, access: Access, distance: i32) -> Checked {
        let mut group = Checked { lowest: distance, highest: distance, size: access.size };
        let steps = &self.plan.traces[self.now.index].steps[first.before.instructions as usize..];
        for step in steps {
            if let Op::Load(access) | Op::Store(access) = step.insn.op
                && let Some(distance) = displacement(&step.insn, access)
                && step.insn.rn == first.insn.rn
                && !(is_store(step) && step.is_unusual)
            {
                (group.lowest, group.highest) =
                    (group.lowest.min(distance), group.highest.max(distance));
                group.size = group.size.max(access.size);
            }
            let may_leave = !matches!(step.control, Control::None) || step.loop_back.is_some();
            if may_leave || step.insn.writes >> first.insn.rn & 1 != 0 {
                break;
            }
        }
        let rest = i32::from(group.size) - 1;
        Checked { lowest: group.lowest & !rest, highest: group.highest | rest, ..group }
    }

    /// The offset of an item, in 64 bits.
    fn offset_at(&mut self, Place { anchor, beyond, .. }: Place) -> Value {
        if beyond == 0 { anchor } else { self.b.ins().iadd_imm_s(anchor, i64::from(beyond)) }
    }

    fn store(&mut self, step: &TraceOp, size: u8, place: Place) {
        let (flags, pointer) =
            (MemFlagsData::trusted(), self.b.ins().iadd(self.data, place.anchor));
        // The interpreter makes a store to any word that has a mark.
        let (kind, entry, distance) = self.table_entry(WordTable::Marked, place, size);
        let marked = self.b.ins().load(kind, flags, entry, distance);
        self.bail_out_if(marked);
        self.stamp(WordTable::Stores, place, size);
        self.log_replaced(place, size);
        for (register, at) in parts(&step.insn, size) {
            let kind = if size < 4 { I32 } else { self.natural_type(register) };
            let (value, at) = (self.get_as(register, kind), place.beyond + at);
            match size {
                1 => self.b.ins().istore8(flags, value, pointer, at),
                2 => self.b.ins().istore16(flags, value, pointer, at),
                _ => self.b.ins().store(flags, value, pointer, at),
            };
        }
        self.use_bank(step, place);
    }

    /// The type of an item's entry in `table`, a pointer, and how far beyond that the entry lies.
    fn table_entry(&mut self, table: WordTable, place: Place, size: u8) -> (Type, Value, i32) {
        let distance = i32::try_from(table.distance(self.plan.source.memory.1))
            .expect("a memory is at most 1 GiB");
        let (word, beyond) = match place.constant {
            Some(offset) => (self.b.ins().iconst(I64, i64::from(offset / 4)), 0),
            None if size >= 4 => (self.b.ins().ushr_imm_u(place.anchor, 2), place.beyond / 4),
            None => {
                let offset = self.offset_at(place);
                (self.b.ins().ushr_imm_u(offset, 2), 0)
            }
        };
        (if size == 8 { I16 } else { I8 }, self.b.ins().iadd(self.data, word), distance + beyond)
    }

    /// [`Ram::stamp`](crate::memory::Ram::stamp), for the item at `place`.
    fn stamp(&mut self, table: WordTable, place: Place, size: u8) {
        if self.plan.source.tracking == Tracking::Stamps {
            let (kind, entry, distance) = self.table_entry(table, place, size);
            let stamps = self.budget_field(kind, offset_of!(Budget, stamps));
            self.b.ins().store(MemFlagsData::trusted(), stamps, entry, distance);
        }
    }

    /// Adds the words that a store at `place` is about to replace to the undo log.
    fn log_replaced(&mut self, place: Place, size: u8) {
        if self.plan.source.tracking == Tracking::Off {
            return;
        }
        let offset = self.offset_at(place);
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
    fn store_anywhere(&mut self, step: &TraceOp, address: Value, size: u8) {
        let offset = self.offset_of(address, 0);
        let stray = self.strays(offset, 0, size);
        let (joined, known) = (self.b.create_block(), self.now.registers);
        self.fork(stray, false, |this| {
            this.post(step, address, size);
            this.b.ins().jump(joined, &[]);
        });
        let place = self.place_at(offset, 0);
        self.store(step, size, place);
        self.b.ins().jump(joined, &[]);
        self.b.seal_block(joined);
        self.b.switch_to_block(joined);
        // A value fetched on one path is not there after the other.
        self.now.registers = known;
    }

    /// [`Outbox::post`](crate::engine::Outbox).
    fn post(&mut self, step: &TraceOp, address: Value, size: u8) {
        let next = self.budget_field(I64, offset_of!(Budget, posted));
        let end = self.budget_field(I64, offset_of!(Budget, posted_end));
        let full = self.b.ins().icmp(IntCC::Equal, next, end);
        self.bail_out_if(full);
        let unaligned = self.b.ins().band_imm_u(address, i64::from(size) - 1);
        self.bail_out_if(unaligned);
        let id = self.b.ins().ushr_imm_u(address, 20);
        let (id, targets) =
            (self.b.ins().uextend(I64, id), self.budget_field(I64, offset_of!(Budget, targets)));
        let scaled = self.b.ins().ishl_imm_u(id, 2);
        let entry = self.b.ins().iadd(targets, scaled);
        let bytes = self.b.ins().load(I32, MemFlagsData::trusted(), entry, 0);
        let offset = self.b.ins().band_imm_u(address, i64::from(OFFSET_MASK));
        let outside = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, offset, bytes);
        self.bail_out_if(outside);
        let fields = [
            (offset_of!(Posted, cycle), self.clock(step.after.cycles)),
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

    /// Takes a cycle if the access at `place` keeps the fetch out of the code's bank.
    fn use_bank(&mut self, step: &TraceOp, place: Place) {
        if self.instruments.tally {
            let offset = self.offset_at(place);
            self.count_access(step, offset);
        }
        let Some(bank) = self.timing.bank(step.before.pc).filter(|_| step.issue.exposed) else {
            return;
        };
        let bytes = i64::from(self.timing.bank_bytes);
        let lost = match place.constant {
            Some(offset) if self.timing.bank(offset) != Some(bank) => return,
            Some(_) => self.b.ins().iconst(I64, -1 << CYCLE_SHIFT),
            None => {
                let into_bank = i64::from(place.beyond) - i64::from(bank) * bytes;
                // This is negative only in the bank, and its bits above an offset's are then -1 cycle.
                let past_end = if bank == 0 {
                    self.b.ins().iadd_imm_s(place.anchor, into_bank - bytes)
                } else {
                    let distance = self.b.ins().iadd_imm_s(place.anchor, into_bank);
                    let wrapped = self.b.ins().band_imm_u(distance, i64::from(OFFSET_MASK));
                    self.b.ins().iadd_imm_s(wrapped, -bytes)
                };
                self.b.ins().band_imm_s(past_end, -1 << CYCLE_SHIFT)
            }
        };
        let counter = self.b.use_var(self.counter);
        let counter = self.b.ins().iadd(counter, lost);
        self.b.def_var(self.counter, counter);
        for timer in timers::set_to(step.before.mode.config, Event::FetchConflict) {
            let conflicts = self.b.ins().ushr_imm_u(lost, 63);
            let conflicts = self.b.ins().ireduce(I32, conflicts);
            self.count_events(timer, conflicts);
        }
    }
}
