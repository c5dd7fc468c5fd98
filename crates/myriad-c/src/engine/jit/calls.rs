//! Calls of the program's functions, and of the simulator.

use std::mem::offset_of;

use corefield_myriad_ir::{self as ir, Callee, Instruction};
use cranelift_codegen::ir::{
    InstBuilder, Type, Value,
    condcodes::IntCC,
    types::{I32, I64},
};

use super::{
    emitter::{Emitter, TRUSTED, host_type},
    helpers::{Event, signature},
};
use crate::{
    address_space::{DDR_START, GRANULE_SHIFT},
    engine::Context,
};

impl Emitter<'_> {
    /// Emits `rare` out of line, for when `condition` is zero.
    pub fn unless(&mut self, condition: Value, rare: impl FnOnce(&mut Self)) {
        let [next, aside] = [(); 2].map(|()| self.b.create_block());
        if self.b.current_block().is_some_and(|block| self.b.func.layout.is_cold(block)) {
            self.b.set_cold_block(next);
        }
        self.b.ins().brif(condition, next, &[], aside, &[]);
        self.b.set_cold_block(aside);
        self.b.seal_block(aside);
        self.b.switch_to_block(aside);
        rare(self);
        let last = self.b.current_block().and_then(|block| self.b.func.layout.last_inst(block));
        if last.is_none_or(|last| !self.b.func.dfg.insts[last].opcode().is_terminator()) {
            self.b.ins().jump(next, &[]);
        }
        self.b.seal_block(next);
        self.b.switch_to_block(next);
    }

    /// Faults if `condition` is zero.
    pub fn require(&mut self, condition: Value, event: Event, number: Option<Value>) {
        self.unless(condition, |this| this.fail(event, number));
    }

    fn describe(&mut self, event: Event, number: Option<Value>) -> [Value; 3] {
        let number = number.unwrap_or_else(|| self.constant(I64, 0));
        [self.constant(I64, self.site.0.into()), self.constant(I64, event as u128), number]
    }

    /// Ends the block with an event that does not return.
    pub fn fail(&mut self, event: Event, number: Option<Value>) {
        let arguments = self.describe(event, number).map(Into::into);
        self.b.ins().jump(self.fault, &arguments);
    }

    pub fn event(&mut self, event: Event, number: Option<Value>) {
        let arguments = self.describe(event, number);
        self.call_helper(arguments);
        self.reload_fuel();
    }

    pub fn call_helper(&mut self, [site, event, number]: [Value; 3]) {
        self.save_fuel();
        let (address, signature) = self.trampoline;
        let callee = self.pointer(address);
        self.b.ins().call_indirect(signature, callee, &[self.context, site, event, number]);
    }

    /// Calls an `extern "C"` function, and gives its result if it has one.
    pub fn call_host(
        &mut self,
        callee: Value,
        arguments: &[Value],
        result: Option<Type>,
    ) -> Option<Value> {
        let types: Vec<_> = arguments.iter().map(|&argument| self.host(argument)).collect();
        let signature =
            self.b.import_signature(signature(self.convention, &types, result.as_slice()));
        let call = self.b.ins().call_indirect(signature, callee, arguments);
        self.b.inst_results(call).first().copied()
    }

    pub fn save_fuel(&mut self) {
        let fuel = self.b.use_var(self.fuel);
        self.set_field(offset_of!(Context, fuel), fuel);
    }

    pub fn reload_fuel(&mut self) {
        let fuel = self.field(I64, offset_of!(Context, fuel));
        self.b.def_var(self.fuel, fuel);
    }

    pub fn change_window(&mut self, change: extern "C" fn(&Context)) {
        if self.code.schedule.takes_window {
            let callee = self.pointer(change as *const ());
            self.call_host(callee, &[self.context], None);
        }
    }

    /// Puts values in the slots.
    pub fn give(&mut self, values: &[ir::Value]) {
        for (slot, &value) in values.iter().enumerate() {
            let held = self.exact(value);
            self.set_field(offset_of!(Context, slots) + 16 * slot, held);
        }
    }

    /// What the slots hold for these values.
    pub fn take(&mut self, values: &[ir::Value]) -> Vec<Value> {
        let each = values.iter().enumerate();
        each.map(|(slot, &value)| {
            self.field(host_type(self.type_of(value)), offset_of!(Context, slots) + 16 * slot)
        })
        .collect()
    }

    pub fn call(&mut self, callee: Callee, arguments: &[ir::Value], instruction: &Instruction) {
        self.give(arguments);
        match callee {
            Callee::Service(_) => self.event(Event::Service, None),
            Callee::Function(id) => {
                let id = self.constant(I32, id.0.into());
                self.call_function(id);
            }
            Callee::Pointer(pointer) => {
                let id = self.resolve(pointer, instruction);
                self.call_function(id);
            }
        }
        for (held, &result) in self.take(&instruction.results).into_iter().zip(&instruction.results)
        {
            self.define(result, held);
        }
    }

    /// The address of an element of a table.
    pub fn element(&mut self, table: Value, index: Value, bytes: usize) -> Value {
        let index = if self.host(index) == I64 { index } else { self.b.ins().uextend(I64, index) };
        let offset = self.b.ins().ishl_imm_u(index, i64::from(bytes.ilog2()));
        self.b.ins().iadd(table, offset)
    }

    fn call_function(&mut self, id: Value) {
        let (frames, top) =
            (self.table(offset_of!(Context, frames)), self.field(I64, offset_of!(Context, top)));
        let (cell, site) = (self.element(frames, top, 16), self.constant(I64, self.site.0.into()));
        self.b.ins().store(TRUSTED, site, cell, 0);
        self.save_fuel();
        let entries = self.pointer(self.core.loaded.entries(self.core.kind).as_ptr());
        let entry = self.element(entries, id, 8);
        let callee = self.b.ins().load(I64, TRUSTED, entry, 0);
        self.call_host(callee, &[self.context, id], None);
        self.reload_fuel();
    }

    /// The number of the function at a pointer, once that is known to be loaded and to suit the call.
    fn resolve(&mut self, pointer: ir::Value, call: &Instruction) -> Value {
        let loaded = &self.core.loaded;
        let pointer = self.loose(pointer);
        let offset = self.b.ins().iadd_imm_u(pointer, i64::from(DDR_START.wrapping_neg()));
        // An address between two functions' becomes a very large number.
        let id = self.b.ins().rotr_imm_u(offset, i64::from(GRANULE_SHIFT));
        let pointer = self.b.ins().uextend(I64, pointer);
        let exists = self.b.ins().icmp_imm_u(
            IntCC::UnsignedLessThan,
            id,
            loaded.program.functions.len() as i64,
        );
        self.require(exists, Event::Resolve, Some(pointer));
        let callable = self.table(offset_of!(Context, callable));
        let last = self.element(callable, id, 4);
        let last = self.b.ins().load(I32, TRUSTED, last, 0);
        let signature = loaded.jit.signature(&self.function.types, call);
        let is_known = self.b.ins().icmp_imm_u(IntCC::Equal, last, i64::from(signature));
        self.unless(is_known, |this| this.event(Event::Resolve, Some(pointer)));
        id
    }
}
