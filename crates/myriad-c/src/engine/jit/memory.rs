//! Loads, stores and the stack, with their checks and their counts.

use std::mem::offset_of;

use corefield_myriad::compiled::LINE_BYTES;
use corefield_myriad_ir::{self as ir, Access, GlobalId, Operation, Placement, Symbol};
use corefield_myriad_schedule::Core as Kind;
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Type, Value,
    condcodes::IntCC,
    types::{I32, I32X4, I64},
};

use super::{
    emitter::{Emitter, TRUSTED, host_type},
    helpers::Event,
};
use crate::{
    address_space::{BANK_SHIFT, GRANULE, GRANULE_SHIFT, OPEN, ROOM, WRITABLE},
    engine::{
        Context,
        traffic::{self, Addition, MISS, STACK},
    },
};

const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

/// The host's type that moves a value to or from memory.
fn memory_type(kind: ir::Type) -> Type {
    let short = Type::int_with_byte_size(kind.bytes() as u16)
        .filter(|_| kind.is_vector() && kind.bytes() < 16);
    short.unwrap_or(host_type(kind))
}

impl Emitter<'_> {
    fn add_to(&mut self, base: Value, offset: usize, amount: u64) {
        let old = self.b.ins().load(I64, TRUSTED, base, offset as i32);
        let new = self.b.ins().iadd_imm_s(old, amount as i64);
        self.b.ins().store(TRUSTED, new, base, offset as i32);
    }

    /// The address space's entry for an address.
    fn entry(&mut self, address: Value) -> Value {
        let table = self.pointer(self.core.loaded.space.table.as_ptr());
        let granule = self.b.ins().ushr_imm_u(address, i64::from(GRANULE_SHIFT));
        let entry = self.element(table, granule, 2);
        self.b.ins().uload16(I64, TRUSTED, entry, 0)
    }

    /// Adds to the counters of an entry's bank.
    fn tally(&mut self, entry: Value, additions: impl IntoIterator<Item = Addition>) {
        let row = self.b.ins().band_imm_s(entry, -1 << BANK_SHIFT);
        let row = self.b.ins().iadd(self.context, row);
        for (counter, amount) in additions {
            self.add_to(row, offset_of!(Context, traffic) + 8 * counter, amount);
        }
    }

    /// Counts an entry into a block.
    pub fn count(&mut self, counter: usize, stack_bytes: u32) {
        let counters = self.table(offset_of!(Context, counters));
        self.add_to(counters, 8 * counter, 1);
        if stack_bytes > 0 {
            let entry = self.entry(self.frame);
            self.tally(entry, [(STACK, traffic::stack_traffic(self.core.kind, stack_bytes))]);
        }
    }

    /// Takes so many bytes of stack, and gives their address.
    pub fn push(&mut self, bytes: Value) -> Value {
        let fields = [offset_of!(Context, stack_pointer), offset_of!(Context, lowest)];
        let [old, lowest] = fields.map(|offset| self.field(I32, offset));
        let [old, lowest, bytes] = [old, lowest, bytes].map(|word| self.b.ins().uextend(I64, word));
        let bytes = self.b.ins().iadd_imm_u(bytes, i64::from(GRANULE - 1));
        let bytes = self.b.ins().band_imm_s(bytes, -i64::from(GRANULE));
        let new = self.b.ins().isub(old, bytes);
        let is_mapped = self.b.ins().icmp(IntCC::SignedGreaterThanOrEqual, new, lowest);
        self.unless(is_mapped, |this| this.event(Event::Deepen, Some(new)));
        let new = self.b.ins().ireduce(I32, new);
        self.set_field(fields[0], new);
        new
    }

    /// Waits for an access's time if it is volatile, and checks it. Gives its address, its entry, and
    /// where the host holds it.
    fn locate(&mut self, access: Access, bytes: u32, writes: bool) -> [Value; 3] {
        if access.is_volatile {
            self.event(Event::Turn, None);
        }
        let base = self.loose(access.base);
        let address = self.b.ins().iadd_imm_u(base, i64::from(access.offset as u32));
        let wide = self.b.ins().uextend(I64, address);
        let entry = self.known_entry(access, address, bytes, writes).unwrap_or_else(|| {
            let entry = self.entry(address);
            self.check(entry, wide, bytes, writes);
            entry
        });
        self.accesses += 1;
        let memory = self.table(offset_of!(Context, memory));
        [address, entry, self.b.ins().iadd(memory, wide)]
    }

    /// The entry of an access that needs no check, since it lies within the frame or within a
    /// variable that all cores share. Those stay mapped.
    fn known_entry(
        &mut self,
        access: Access,
        address: Value,
        bytes: u32,
        writes: bool,
    ) -> Option<Value> {
        let loaded = &self.core.loaded;
        let within = |offset: i64, size: u32| {
            let offset = u32::try_from(offset + i64::from(access.offset)).ok()?;
            (offset.checked_add(bytes)? <= size).then_some(offset)
        };
        match *self.definitions[access.base.0 as usize]? {
            Operation::Frame(offset) => {
                within(
                    offset.into(),
                    self.function.frame_bytes.min(self.code.schedule.frame_bytes),
                )?;
                Some(self.entry(address))
            }
            Operation::Address(Symbol::Global(GlobalId(id)), offset) => {
                let global = &loaded.program.globals[id as usize];
                let address = loaded.addresses[id as usize] + within(offset.into(), global.bytes)?;
                let is_known = global.placement != Placement::EachCore
                    && loaded.space.allows(address, bytes, writes);
                is_known.then(|| self.constant(I64, loaded.space.entry(address).into()))
            }
            _ => None,
        }
    }

    /// Does what `AddressSpace::allows` does, and faults if that is false.
    fn check(&mut self, entry: Value, address: Value, bytes: u32, writes: bool) {
        let needed = i64::from(if writes { OPEN | WRITABLE } else { OPEN });
        let flags = self.b.ins().band_imm_u(entry, needed);
        let is_open =
            if writes { self.b.ins().icmp_imm_u(IntCC::Equal, flags, needed) } else { flags };
        self.unless(is_open, |this| {
            // A store counts the flag as part of the room, and so finds too little without it.
            let flag = if writes { WRITABLE } else { 0 };
            let room = this.b.ins().band_imm_u(entry, i64::from(ROOM | flag));
            let offset = this.b.ins().band_imm_u(address, i64::from(GRANULE - 1));
            let end = this.b.ins().iadd_imm_u(offset, i64::from(bytes) + i64::from(flag));
            let fits = this.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, room);
            this.require(fits, Event::BadAccess, Some(address));
        });
    }

    pub fn load(&mut self, access: Access, kind: ir::Type, far_stall: u32) -> Value {
        let [address, entry, host] = self.locate(access, kind.bytes(), false);
        match self.core.kind {
            Kind::Shave => {
                self.tally(entry, traffic::additions(false, kind.bytes(), far_stall, self.accesses))
            }
            Kind::Leon => self.look_in_cache(address, entry),
        }
        let loaded = self.b.ins().load(memory_type(kind), UNALIGNED, host, 0);
        self.reinterpret(loaded, kind)
    }

    pub fn store(&mut self, access: Access, value: ir::Value) {
        let (kind, held) = (self.type_of(value), self.exact(value));
        let [_, entry, host] = self.locate(access, kind.bytes(), true);
        self.tally(entry, traffic::additions(true, kind.bytes(), 0, self.accesses));
        let stored = self.low_part(held, memory_type(kind));
        self.b.ins().store(UNALIGNED, stored, host, 0);
    }

    /// Does what the LEON's `DataCache::misses` does, and counts a miss.
    fn look_in_cache(&mut self, address: Value, entry: Value) {
        let sets = self.core.cache.borrow_mut().sets().len();
        let line = self.b.ins().ushr_imm_u(address, i64::from(LINE_BYTES.ilog2()));
        let (index, all) = (
            self.b.ins().band_imm_u(line, sets as i64 - 1),
            self.table(offset_of!(Context, cache_sets)),
        );
        let set = self.element(all, index, 16);
        let (tags, wanted) =
            (self.b.ins().load(I32X4, UNALIGNED, set, 0), self.b.ins().splat(I32X4, line));
        let matches = self.b.ins().icmp(IntCC::Equal, tags, wanted);
        let hits = self.b.ins().vany_true(matches);
        self.unless(hits, |this| {
            let newest_first = this.shuffle([wanted, tags], 4, [0, 4, 5, 6]);
            this.b.ins().store(UNALIGNED, newest_first, set, 0);
            this.tally(entry, [MISS]);
        });
    }
}
