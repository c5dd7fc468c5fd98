//! Blocks, edges and the way in and out of a function, in step with the interpreter's.

use std::mem::offset_of;

use corefield_myriad_ir::{self as ir, Instruction, Operation, Terminator};
use cranelift_codegen::ir::{
    BlockArg, InstBuilder, JumpTableData, TrapCode, Value,
    condcodes::IntCC,
    types::{I8, I32, I64},
};

use super::{
    emitter::{Emitter, Home, TRUSTED, host_type},
    helpers::Event,
};
use crate::engine::{Context, Site, arithmetic::operands, code::cells, spin};

impl Emitter<'_> {
    /// Emits all that can be reached from the block `start`. Unless that is the first, the values so
    /// far are at `interpreted`.
    pub fn body(&mut self, start: usize, interpreted: Value) {
        let blocks = &self.function.blocks;
        let (mut is_reached, mut pending) = (vec![false; blocks.len()], vec![start]);
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut is_reached[at], true) {
                pending
                    .extend(blocks[at].terminator.edges().iter().map(|edge| edge.block.0 as usize));
            }
        }
        self.reload_fuel();
        let arguments = match start {
            0 => self.enter(),
            _ => self.take_over(start, interpreted, &is_reached),
        };
        self.b.ins().jump(
            self.blocks[start],
            &arguments.into_iter().map(BlockArg::from).collect::<Vec<_>>(),
        );
        for (block, &host) in blocks.iter().zip(&self.blocks) {
            for value in &block.parameters {
                self.b.append_block_param(host, host_type(self.function.types[value.0 as usize]));
            }
        }
        let [site, event, number] = [(); 3].map(|()| self.b.append_block_param(self.fault, I64));
        for at in (0..blocks.len()).filter(|&at| is_reached[at]) {
            self.block(at);
        }
        self.b.switch_to_block(self.fault);
        self.b.set_cold_block(self.fault);
        self.call_helper([site, event, number]);
        self.b.ins().trap(TrapCode::unwrap_user(1));
    }

    /// Begins a call, and gives its arguments.
    fn enter(&mut self) -> Vec<Value> {
        let (code, function) = (self.code, self.function);
        let base = self.field(I64, offset_of!(Context, top));
        let top = self.b.ins().iadd_imm_u(base, cells(function) as i64);
        self.set_field(offset_of!(Context, top), top);
        let has_room =
            self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, top, self.core.frames.len() as i64);
        self.require(has_room, Event::TooDeep, None);
        self.saved = Some((self.field(I32, offset_of!(Context, stack_pointer)), base));
        let bytes = self.constant(I32, code.schedule.frame_bytes.into());
        self.frame = self.push(bytes);
        self.change_window(Context::enter_window);
        let arguments = self.take(&function.blocks[0].parameters);
        self.count(code.first_counter, code.costs[0].stack_bytes);
        if code.calls {
            self.check_fuel(|_| None);
        }
        arguments
    }

    /// Loads what the interpreter has computed before the header `start`, and gives its arguments.
    fn take_over(&mut self, start: usize, interpreted: Value, is_reached: &[bool]) -> Vec<Value> {
        let blocks = &self.function.blocks;
        // Only a block that dominates the start can define such a value, and it comes earlier.
        let mut earlier = vec![None; self.homes.len()];
        for (at, block) in blocks[..start].iter().enumerate() {
            let results = block.instructions.iter().flat_map(|instruction| &instruction.results);
            block
                .parameters
                .iter()
                .chain(results)
                .for_each(|value| earlier[value.0 as usize] = Some(at));
        }
        let load = |this: &mut Self, value: ir::Value| {
            let kind = host_type(this.type_of(value));
            this.b.ins().load(kind, TRUSTED, interpreted, 16 * value.0 as i32)
        };
        for (at, block) in blocks.iter().enumerate().filter(|&(at, _)| is_reached[at]) {
            for value in uses(block) {
                let definer = earlier[value.0 as usize].take_if(|&mut definer| definer != at);
                let Some(definer) = definer.filter(|_| !self.is_rematerialised(value)) else {
                    continue;
                };
                let held = load(self, value);
                if is_reached[definer] {
                    self.homes[value.0 as usize] =
                        Home::Variable(self.b.declare_var(self.host(held)));
                }
                self.define(value, held);
            }
        }
        blocks[start].parameters.iter().map(|&value| load(self, value)).collect()
    }

    fn block(&mut self, at: usize) {
        let (block, timed) = (&self.function.blocks[at], &self.code.blocks[at]);
        self.b.switch_to_block(self.blocks[at]);
        for (position, &value) in block.parameters.iter().enumerate() {
            self.define(value, self.b.block_params(self.blocks[at])[position]);
        }
        for (index, instruction) in block.instructions.iter().enumerate() {
            self.site = Site::new(self.id, at, index);
            self.charge(timed.before[index]);
            self.instruction(instruction, self.code.schedule.blocks[at].issues[index].far_stall);
        }
        self.site = Site::new(self.id, at, block.instructions.len());
        let exits = match block.terminator {
            Terminator::Jump(_) => return self.edge(at, 0),
            Terminator::Trap(_) => return self.fail(Event::Trap, None),
            Terminator::Return(ref results) => return self.leave(results, timed.rest),
            Terminator::Branch(condition, _) => {
                let (condition, exits) =
                    (self.loose(condition), [(); 2].map(|()| self.b.create_block()));
                self.b.ins().brif(condition, exits[0], &[], exits[1], &[]);
                exits.to_vec()
            }
            Terminator::Table(index, ref edges) => {
                let (index, exits) = (
                    self.loose(index),
                    edges.iter().map(|_| self.b.create_block()).collect::<Vec<_>>(),
                );
                let calls: Vec<_> =
                    exits.iter().map(|&exit| self.b.func.dfg.block_call(exit, &[])).collect();
                let (&last, others) = calls.split_last().expect("a table has an edge");
                let table = self.b.create_jump_table(JumpTableData::new(last, others));
                self.b.ins().br_table(index, table);
                exits
            }
        };
        for (choice, exit) in exits.into_iter().enumerate() {
            self.b.seal_block(exit);
            self.b.switch_to_block(exit);
            self.edge(at, choice);
        }
    }

    fn instruction(&mut self, instruction: &Instruction, far_stall: u32) {
        let Instruction { operation, results, .. } = instruction;
        let held = match *operation {
            Operation::Constant(_) | Operation::Address(..) | Operation::Frame(_) => return,
            Operation::SaveStack => self.field(I32, offset_of!(Context, stack_pointer)),
            Operation::Allocate(bytes) => {
                let bytes = self.loose(bytes);
                self.push(bytes)
            }
            Operation::RestoreStack(pointer) => {
                let [pointer, frame] =
                    [self.loose(pointer), self.frame].map(|it| self.b.ins().uextend(I64, it));
                let frame = self.b.ins().ishl_imm_u(frame, 32);
                let both = self.b.ins().bor(frame, pointer);
                return self.event(Event::RestoreStack, Some(both));
            }
            Operation::Load(access) => self.load(access, self.type_of(results[0]), far_stall),
            Operation::Store(access, value) => return self.store(access, value),
            Operation::Call(callee, ref arguments) => {
                return self.call(callee, arguments, instruction);
            }
            _ => self.compute(operation, self.type_of(results[0])).unwrap_or_else(|| {
                self.give(&operands(operation));
                self.event(Event::Evaluate, None);
                self.take(results)[0]
            }),
        };
        self.define(results[0], held);
    }

    fn edge(&mut self, at: usize, choice: usize) {
        let (edge, timed) = (
            &self.function.blocks[at].terminator.edges()[choice],
            self.code.blocks[at].edges[choice],
        );
        let target = edge.block.0 as usize;
        self.charge(timed.cycles);
        self.count(timed.counter, timed.stack_bytes);
        let arguments: Vec<_> = edge.arguments.iter().map(|&value| self.exact(value)).collect();
        if target <= at {
            let found = spin::loop_at(&self.core.loaded, self.core.kind, self.id, target);
            self.check_fuel(|this| {
                let mut is_stationary = this.constant(I8, 1);
                for &position in &found?.watched {
                    let pair = [
                        this.loose(this.function.blocks[target].parameters[position]),
                        arguments[position],
                    ];
                    let [old, new] = pair.map(|held| this.cast(this.host(held).as_int(), held));
                    let is_unchanged = this.b.ins().icmp(IntCC::Equal, old, new);
                    is_stationary = this.b.ins().band(is_stationary, is_unchanged);
                }
                let [header, none] = [target as u128, 0].map(|number| this.constant(I64, number));
                Some(this.b.ins().select(is_stationary, header, none))
            });
        }
        self.b.ins().jump(
            self.blocks[target],
            &arguments.into_iter().map(BlockArg::from).collect::<Vec<_>>(),
        );
    }

    fn leave(&mut self, results: &[ir::Value], cycles: u32) {
        self.charge(cycles);
        self.give(results);
        self.check_fuel(|_| None);
        self.save_fuel();
        if let Some((stack_pointer, base)) = self.saved {
            self.change_window(Context::leave_window);
            self.set_field(offset_of!(Context, stack_pointer), stack_pointer);
            self.set_field(offset_of!(Context, top), base);
        }
        self.b.ins().return_(&[]);
    }

    fn charge(&mut self, cycles: u32) {
        if cycles > 0 {
            let fuel = self.b.use_var(self.fuel);
            let left = self.b.ins().iadd_imm_s(fuel, -i64::from(cycles));
            self.b.def_var(self.fuel, left);
        }
    }

    /// Suspends if the quantum is used up. `number` emits the event's.
    fn check_fuel(&mut self, number: impl FnOnce(&mut Self) -> Option<Value>) {
        let fuel = self.b.use_var(self.fuel);
        let has_fuel = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, fuel, 0);
        self.unless(has_fuel, |this| {
            let number = number(this);
            this.event(Event::Quantum, number);
        });
    }
}

/// The values that a block reads.
fn uses(block: &ir::Block) -> Vec<ir::Value> {
    let mut uses: Vec<_> =
        block.instructions.iter().flat_map(|it| operands(&it.operation)).collect();
    uses.extend(block.terminator.edges().iter().flat_map(|edge| &edge.arguments));
    match block.terminator {
        Terminator::Branch(value, _) | Terminator::Table(value, _) => uses.push(value),
        Terminator::Return(ref results) => uses.extend(results),
        Terminator::Jump(_) | Terminator::Trap(_) => {}
    }
    uses
}
