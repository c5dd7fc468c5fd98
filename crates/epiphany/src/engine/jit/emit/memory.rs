//! Loads and stores in the memory that holds the region's code.

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Type, Value,
    types::{I32, I64},
};

use super::Emitter;
use crate::isa::{Access, Instruction, Op};

impl Emitter<'_> {
    pub(super) fn transfer(&mut self, insn: &Instruction, access: Access) {
        let base = self.get(insn.rn);
        let offset = if access.indexed { self.get(insn.rm) } else { self.constant(insn.imm) };
        let moved = match insn.subtract {
            _ if !access.indexed && insn.imm == 0 => base,
            true => self.b.ins().isub(base, offset),
            false => self.b.ins().iadd(base, offset),
        };
        let pointer = self.locate(if access.post_modify { base } else { moved }, access.size);
        let flags = MemFlagsData::trusted();
        // Each register of the item, and where it lies.
        let parts =
            [(insn.rd, 0), (insn.rd | 1, 4)].into_iter().take(usize::from(access.size.div_ceil(4)));

        if matches!(insn.op, Op::Store(_)) {
            self.check_marks(pointer, access.size);
            for (register, at) in parts {
                let kind = if access.size < 4 { I32 } else { self.natural_type(register) };
                let value = self.get_as(register, kind);
                match access.size {
                    1 => self.b.ins().istore8(flags, value, pointer, at),
                    2 => self.b.ins().istore16(flags, value, pointer, at),
                    _ => self.b.ins().store(flags, value, pointer, at),
                };
            }
            if access.post_modify {
                self.set(insn.rn, moved);
            }
        } else {
            if access.post_modify {
                self.set(insn.rn, moved);
            }
            for (register, at) in parts {
                let kind = self.natural_type(register);
                let value = match access.size {
                    1 => self.b.ins().uload8(I32, flags, pointer, at),
                    2 => self.b.ins().uload16(I32, flags, pointer, at),
                    _ => self.b.ins().load(kind, flags, pointer, at),
                };
                self.set(register, value);
            }
        }
    }

    /// The host address of a guest item. One test rejects an item that is unaligned or outside
    /// the memory; this is what keeps a guest out of the host's.
    fn locate(&mut self, address: Value, size: u8) -> Value {
        let (base, len) = self.plan.source.memory;
        let offset = if base == 0 {
            address
        } else {
            self.b.ins().iadd_imm_u(address, i64::from(base.wrapping_neg()))
        };
        let allowed = (1u32 << len.ilog2()) - u32::from(size);
        let stray = self.b.ins().band_imm_u(offset, i64::from(!allowed));
        self.bail_out_if(stray);
        let offset = self.b.ins().uextend(I64, offset);
        self.b.ins().iadd(self.data, offset)
    }

    /// Leaves a store to the interpreter if any of its bytes is marked.
    fn check_marks(&mut self, pointer: Value, size: u8) {
        let kind = Type::int_with_byte_size(size.into()).expect("an item is 1, 2, 4 or 8 bytes");
        let distance = i32::try_from(self.plan.source.memory.1).expect("a memory is under 2 GiB");
        let marks = self.b.ins().load(kind, MemFlagsData::trusted(), pointer, distance);
        self.bail_out_if(marks);
    }
}
