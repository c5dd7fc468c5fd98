//! Branches, hardware loops, calls and returns.

use corefield_myriad_ir::{Callee, Operation, Terminator, Type, Value};

use super::{Lowering, Part, Parts};
use crate::{
    code::{Class, Edge, Effect, Op, Register},
    linear::{Atom, Terms},
    target::Kind,
};

impl Lowering<'_> {
    /// Gives the function's parameters their registers, and loads those that came on the stack.
    pub(super) fn receive_parameters(&mut self) -> Vec<Register> {
        let parts = self.define_values(&self.function.blocks[0].parameters);
        let (direct, rest) = self.split_arguments(&parts);
        self.take_from_stack(rest);
        direct.iter().map(|&part| self.register(part)).collect()
    }

    fn define_values(&mut self, values: &[Value]) -> Vec<Part> {
        for &value in values {
            self.parts[value.0 as usize] = self.new_value(self.type_of(value));
        }
        values.iter().flat_map(|&value| self.parts_of(value)).collect()
    }

    /// Those that pass in registers, and those that pass on the stack.
    fn split_arguments<'p>(&self, parts: &'p [Part]) -> (&'p [Part], &'p [Part]) {
        parts.split_at(parts.len().min(self.target.argument_registers()))
    }

    fn take_from_stack(&mut self, parts: &[Part]) {
        for &part in parts {
            let load = self.target.load("argument", self.class_of(part).bytes(), self.line);
            self.push(load, &[], &[part]);
        }
    }

    /// Puts arguments or results in their places, and gives the registers among those.
    fn pass(&mut self, values: &[Value]) -> Parts {
        let parts: Vec<_> = values.iter().flat_map(|&value| self.parts_of(value)).collect();
        let (direct, rest) = self.split_arguments(&parts);
        let mut bytes = 0;
        for &part in rest {
            let size = self.class_of(part).bytes();
            self.push(self.target.store("argument", size, self.line), &[part], &[]);
            bytes += size;
        }
        self.code.argument_bytes = self.code.argument_bytes.max(bytes);
        let mut place = |part| match part {
            Part::Register(_) => {
                self.define(self.op("move", Kind::Move, Type::I32), &[part], self.class_of(part))
            }
            // A constant is made where it is needed.
            _ => part,
        };
        direct.iter().map(|&part| place(part)).collect()
    }

    pub(super) fn call(&mut self, callee: Callee, arguments: &[Value], results: &[Value]) {
        let mut operands = self.pass(arguments);
        // The LEON moves the last argument in the delay slot.
        let filled = u32::from(self.target.is_leon() && !operands.is_empty());
        let mut kind = Kind::Branch;
        if let Callee::Pointer(pointer) = callee {
            operands.push(self.part_of(pointer));
            kind = Kind::IndirectBranch;
        }
        let op = self.op("call", kind, Type::I32);
        let cycles = op.latency - filled;
        let effect = Effect::Call { clobbers: !matches!(callee, Callee::Service(_)) };
        let parts = self.define_values(results);
        let (direct, rest) = self.split_arguments(&parts);
        self.push(Op { hold: cycles, latency: cycles, effect, ..op }, &operands, direct);
        self.take_from_stack(rest);
    }

    /// Ends the block. Blocks lie in their order, so the next one needs no jump.
    pub(super) fn branch(&mut self) {
        let (name, kind, operands) = match self.function.blocks[self.block].terminator {
            Terminator::Jump(ref edge) if edge.block.0 as usize == self.block + 1 => return,
            Terminator::Jump(_) => ("jump", Kind::Branch, Parts::new()),
            Terminator::Trap(_) => ("trap", Kind::Branch, Parts::new()),
            Terminator::Branch(condition, _) => {
                ("branch", Kind::Branch, [self.test(self.part_of(condition))][..].into())
            }
            Terminator::Table(index, ref edges) => {
                let last = Part::number(edges.len() as i32 - 1);
                let bounded = [self.part_of(index), last];
                let index =
                    self.binary(corefield_myriad_ir::Binary::MinUnsigned, Type::I32, &bounded);
                let entry = [self.integer("shift", &[index]), Part::Address(Atom::Function(0), 0)];
                let address =
                    self.define(self.target.load("table", 4, self.line), &entry, Class::SCALAR);
                ("jump", Kind::IndirectBranch, [address][..].into())
            }
            Terminator::Return(ref values) => ("return", Kind::IndirectBranch, self.pass(values)),
        };
        self.push(Op { effect: Effect::Branch, ..self.op(name, kind, Type::I32) }, &operands, &[]);
    }

    pub(super) fn edges(&mut self) -> Vec<Edge> {
        let terminator = &self.function.blocks[self.block].terminator;
        let mut edges = Vec::new();
        for edge in terminator.edges() {
            let target = edge.block.0 as usize;
            let parameters = self.registers_of(&self.function.blocks[target].parameters);
            let arguments = parameters.into_iter().zip(self.registers_of(&edge.arguments));
            edges.push(Edge { target, ops: Vec::new(), arguments: arguments.collect() });
        }
        // If neither way leads to the next block, the one that goes further needs a second branch.
        if matches!(terminator, Terminator::Branch(..))
            && edges.iter().all(|edge| edge.target != self.block + 1)
            && let Some(edge) = edges.iter_mut().max_by_key(|edge| edge.target)
        {
            edge.ops
                .push(Op { effect: Effect::Branch, ..self.op("jump", Kind::Branch, Type::I32) });
        }
        edges
    }

    /// Whether the block is a loop that asks to be pipelined, and that a SHAVE can count itself.
    pub(super) fn is_hardware_loop(&self) -> bool {
        !self.target.is_leon()
            && self.function.blocks[self.block].is_pipelined
            && !self.ops.iter().any(Op::is_call)
            && self.counted_by(self.block).is_some()
    }

    /// The terms that decide the turns of a loop of one block, if those are known when it begins.
    fn counted_by(&self, at: usize) -> Option<Terms> {
        let (number, block) = (self.loops.headed_by(at)?, &self.function.blocks[at]);
        let Terminator::Branch(condition, _) = block.terminator else { return None };
        let test = block.instructions.iter().rfind(|it| it.results == [condition])?;
        let Operation::Compare(_, a, b) = test.operation else { return None };
        let mut terms = self.sums.seen_from(a, at).terms;
        terms.extend(self.sums.seen_from(b, at).terms);
        let is_counted = self.loops.all[number].latches == [at]
            && self.type_of(a) == Type::I32
            && self.sums.step(&terms, number).is_some();
        is_counted.then_some(terms)
    }

    /// Counts the turns of each hardware loop on the way into it.
    pub(super) fn set_up_hardware_loops(&mut self) {
        let loops = self.loops;
        self.home = None;
        for (number, header) in loops.all.iter().map(|this| this.header).enumerate() {
            if !self.code.blocks[header].is_hardware_loop {
                continue;
            }
            self.line = self.code.blocks[header].line;
            let terms = self.counted_by(header).unwrap_or_default();
            for edge in loops.forward_edges(header) {
                let parts = terms.iter().map(|term| self.first_part(term.atom, number, edge));
                let mut bounds: Parts =
                    parts.filter(|part| matches!(part, Part::Register(_))).collect();
                if !bounds.is_empty() {
                    bounds = [self.sequence("count", 2, &bounds)][..].into();
                }
                let op = Op { effect: Effect::Kept, ..self.op("repeat", Kind::Branch, Type::I32) };
                self.push(op, &bounds, &[]);
                self.code.blocks[edge.0].edges[edge.1].ops.append(&mut self.ops);
            }
        }
    }
}
