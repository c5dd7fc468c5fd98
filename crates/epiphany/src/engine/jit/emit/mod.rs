//! Turns a [`TraceGraph`] into host code.

mod control;
mod flags;
mod float;
mod instruments;
mod integer;
mod memory;
mod registers;
mod status;

use std::{collections::BTreeMap, mem::offset_of};

use corefield_native::Backend;
use cranelift_codegen::ir::{
    AbiParam, Block, InstBuilder, MemFlagsData, Signature, StackSlot, StackSlotData, StackSlotKind,
    TrapCode, Type, Value,
    types::{F32, I8, I32, I64},
};
use cranelift_frontend::{FunctionBuilder, Variable};
use flags::{Held, LazyFlags};
use registers::{Homes, Known};

use super::{
    counts::Meanings,
    plan::{Leave, Point, TraceGraph, TraceOp},
    region::{Budget, Entry, Exit, Region},
};
use crate::{
    cpu::{Cpu, pipeline::Timing},
    engine::{Instruments, LogKind, log::writes_stack_pointer},
    isa::{Op, Unit},
};

pub(super) struct Compiler(Backend);

impl Compiler {
    pub fn new() -> Option<Self> {
        // The optimiser would sink work into every side exit, which keeps its operands alive and
        // spills the hot path. The emitter does the few optimisations that pay.
        Backend::new(false).map(Self)
    }

    /// Compiles `plan`. On failure the code goes on being interpreted.
    pub fn compile(
        &mut self,
        plan: TraceGraph,
        timing: Timing,
        instruments: Instruments,
    ) -> Option<Region> {
        let mut signature = Signature::new(self.0.convention());
        signature.params.extend([I64, I64, I64, I32].map(AbiParam::new));
        signature.returns.push(AbiParam::new(I32));

        let (builder, target) = self.0.begin(signature);
        let mut emitter = Emitter::new(builder, &plan, timing, instruments);
        (0..plan.traces.len()).for_each(|index| emitter.trace(index));
        let selectors = emitter.prologue();
        emitter.epilogue();
        let Emitter { b: builder, exits, meanings, jump_tables, .. } = emitter;
        builder.finalize(target);

        let code = self.0.finish()?.mapping;
        let entry = |(&(key, trace), selector): (&(_, usize), _)| Entry {
            key,
            selector,
            horizon: plan.traces[trace].horizon,
            polls: plan.traces[trace].polls(),
        };
        let (entries, logs) =
            (plan.entries.iter().zip(selectors).map(entry).collect(), instruments.log);
        Some(Region {
            entries,
            exits,
            fingerprint: plan.fingerprint(),
            source: plan.source,
            code,
            _jump_tables: jump_tables,
            meanings,
            logs,
            misses: Default::default(),
        })
    }
}

/// What is known at the present point of the trace being emitted.
struct TraceState {
    index: usize,
    /// The point before the present instruction.
    before: Point,
    /// The core's clock at that point, if it is logged and a bank conflict may then move it.
    began: Option<Value>,
    /// The block that leaves the present instruction to the interpreter, once one is needed.
    bail_out: Option<Block>,
    /// What it then tells the caller.
    bailing: Leave,
    registers: [Known; 64],
    /// The integer flags, if they are newer than those in the [`Cpu`].
    flags: Option<LazyFlags>,
    /// The last FPU result, if it is newer than that in the [`Cpu`].
    fpu_result: Option<Held>,
    /// BV for that result, unless it is certainly clear.
    fpu_overflow: Option<Value>,
}

impl TraceState {
    fn new(plan: &TraceGraph, index: usize) -> Self {
        let (before, flags) = (plan.traces[index].steps[0].before, plan.traces[index].head.flags);
        Self {
            index,
            before,
            began: None,
            bail_out: None,
            bailing: Leave::ToInterpreter,
            registers: [Known::default(); 64],
            flags: flags.integer.map(LazyFlags::from),
            fpu_result: flags.fpu.map(Held::Register),
            fpu_overflow: None,
        }
    }
}

struct Emitter<'a> {
    b: FunctionBuilder<'a>,
    plan: &'a TraceGraph,
    timing: Timing,
    instruments: Instruments,
    meanings: Meanings,
    cpu: Value,
    data: Value,
    /// A copy of the budget on the host's stack, where it needs no register to point to it.
    budget: StackSlot,
    /// The 8-byte words of the budget that are used, and whether each is written.
    budget_words: BTreeMap<usize, bool>,
    /// Cycles left and instructions run, as of the head of the present trace.
    counter: Variable,
    overflowed: Variable,
    /// For each register, a variable for it as an integer and one as a float.
    variables: [[Variable; 2]; 64],
    /// A bit for each register that the region writes.
    written: u64,
    /// The choices of homes for the registers, and which of them each trace has.
    homes: Vec<Homes>,
    homes_of: Vec<usize>,
    start: Block,
    heads: Vec<Block>,
    /// For each choice of homes, the block that saves the variables. It takes the exit's number.
    epilogues: Vec<Block>,
    exits: Vec<Exit>,
    jump_tables: Vec<Box<[u8]>>,
    now: TraceState,
}

impl<'a> Emitter<'a> {
    fn new(
        mut b: FunctionBuilder<'a>,
        plan: &'a TraceGraph,
        timing: Timing,
        instruments: Instruments,
    ) -> Self {
        let start = b.create_block();
        b.append_block_params_for_function_params(start);
        b.func.layout.append_block(start);
        b.seal_block(start);
        let [cpu, data] = std::array::from_fn(|index| b.block_params(start)[index]);
        let (homes, homes_of) = registers::choose_homes(plan);
        let epilogues: Vec<Block> = homes.iter().map(|_| b.create_block()).collect();
        for &block in &epilogues {
            b.append_block_param(block, I32);
            b.set_cold_block(block);
        }
        let budget = StackSlotData::new(StackSlotKind::ExplicitSlot, size_of::<Budget>() as u32, 3);
        Self {
            plan,
            timing,
            instruments,
            meanings: if instruments.tally { Meanings::new(plan) } else { Meanings::default() },
            cpu,
            data,
            budget: b.create_sized_stack_slot(budget),
            budget_words: BTreeMap::new(),
            counter: b.declare_var(I64),
            overflowed: b.declare_var(I8),
            variables: std::array::from_fn(|_| [I32, F32].map(|kind| b.declare_var(kind))),
            written: plan.steps().fold(0, |all, step| all | step.insn.writes),
            homes,
            homes_of,
            start,
            heads: plan.traces.iter().map(|_| b.create_block()).collect(),
            epilogues,
            exits: Vec::new(),
            jump_tables: Vec::new(),
            now: TraceState::new(plan, 0),
            b,
        }
    }

    /// Emits the code that loads the variables and goes to the entry asked for. Returns the
    /// selector of each entry: its choice of homes, and in the upper half its number among those.
    fn prologue(&mut self) -> Vec<u32> {
        self.b.switch_to_block(self.start);
        let [budget, selector] = [2, 3].map(|index| self.b.block_params(self.start)[index]);
        let (flags, copy) = (MemFlagsData::trusted(), self.b.ins().stack_addr(I64, self.budget, 0));
        for word in self.budget_words.keys().map(|word| 8 * *word as i32) {
            let value = self.b.ins().load(I64, flags, budget, word);
            self.b.ins().store(flags, value, copy, word);
        }
        let counter = self.b.ins().load(I64, flags, budget, offset_of!(Budget, counter) as i32);
        self.b.def_var(self.counter, counter);
        let overflowed = self.field(I8, offset_of!(Cpu, overflowed));
        self.b.def_var(self.overflowed, overflowed);

        let (mut targets, mut selectors) = (vec![Vec::new(); self.homes.len()], Vec::new());
        for &(_, trace) in &self.plan.entries {
            let choice = self.homes_of[trace];
            selectors.push((targets[choice].len() << 16 | choice) as u32);
            targets[choice].push(self.heads[trace]);
        }
        let loaders: Vec<Block> = self.homes.iter().map(|_| self.b.create_block()).collect();
        let number = self.b.ins().ushr_imm_u(selector, 16);
        let choice = self.b.ins().band_imm_u(selector, 0xFFFF);
        self.switch(choice, &loaders[..loaders.len() - 1], loaders[loaders.len() - 1]);
        for (choice, (loader, targets)) in loaders.into_iter().zip(targets).enumerate() {
            self.b.switch_to_block(loader);
            self.move_homes([None; 64], self.homes[choice]);
            match targets.split_last() {
                Some((&last, others)) => self.switch(number, others, last),
                None => _ = self.b.ins().trap(TrapCode::unwrap_user(1)),
            }
        }
        selectors
    }

    /// Emits the code that saves the variables and returns the exit's number.
    fn epilogue(&mut self) {
        let last = self.b.create_block();
        let exit = self.b.append_block_param(last, I32);
        self.b.set_cold_block(last);
        for choice in 0..self.homes.len() {
            self.b.switch_to_block(self.epilogues[choice]);
            self.move_homes(self.homes[choice], [None; 64]);
            let exit = self.b.block_params(self.epilogues[choice])[0];
            self.b.ins().jump(last, &[exit.into()]);
        }
        self.b.switch_to_block(last);
        self.b.seal_all_blocks();
        let (flags, budget) = (MemFlagsData::trusted(), self.b.block_params(self.start)[2]);
        let copy = self.b.ins().stack_addr(I64, self.budget, 0);
        for (&word, _) in self.budget_words.iter().filter(|(_, is_written)| **is_written) {
            let value = self.b.ins().load(I64, flags, copy, 8 * word as i32);
            self.b.ins().store(flags, value, budget, 8 * word as i32);
        }
        let counter = self.b.use_var(self.counter);
        self.b.ins().store(flags, counter, budget, offset_of!(Budget, counter) as i32);
        if !self.plan.source.has_overflowed {
            let overflowed = self.b.use_var(self.overflowed);
            self.set_field(offset_of!(Cpu, overflowed), overflowed);
        }
        self.b.ins().return_(&[exit]);
    }

    fn trace(&mut self, index: usize) {
        let trace = &self.plan.traces[index];
        self.now = TraceState::new(self.plan, index);
        self.b.switch_to_block(self.heads[index]);
        for step in &trace.steps {
            (self.now.before, self.now.bail_out) = (step.before, None);
            self.now.bailing = match step.insn.op {
                Op::Store(_) | Op::Fpu(_) if !step.is_unusual => Leave::Unusual,
                Op::MoveToSpecial => Leave::Unusual,
                _ => Leave::ToInterpreter,
            };
            let may_conflict = self.instruments.log && step.insn.unit == Unit::Memory;
            self.now.began = may_conflict.then(|| self.clock(step.before.cycles));
            self.step(step);
            self.note_stack_pointer(step);
            if self.instruments.log
                && step.insn.unit != Unit::Memory
                && writes_stack_pointer(&step.insn)
            {
                let nowhere = self.constant(0);
                self.log(step, step.after.cycles, LogKind::Stack, (nowhere, 0), None);
            }
            if let Some(edge) = &step.loop_back {
                self.hardware_loop(step, edge);
            }
        }
        if let Some(edge) = &trace.end {
            self.follow(edge);
        }
    }

    fn step(&mut self, step: &TraceOp) {
        let insn = &step.insn;
        match insn.op {
            Op::Load(access) | Op::Store(access) => self.transfer(step, access),
            Op::MoveImmediate => self.set_constant(insn.rd, insn.imm),
            Op::MoveTop => self.move_top(insn),
            Op::Move(condition) => self.move_if(insn, condition),
            Op::Alu(op) | Op::AluImmediate(op) => self.alu(insn, op),
            Op::Fpu(op) => self.fpu(step, op),
            Op::MoveToSpecial => self.move_to_special(step),
            Op::MoveFromSpecial => self.move_from_special(step),
            Op::Gie | Op::Gid | Op::Nop => {}
            _ => self.transfer_control(step),
        }
    }

    fn constant(&mut self, value: u32) -> Value {
        self.b.ins().iconst(I32, i64::from(value))
    }

    /// Adds `distance` to a `value` that is not needed afterwards. Cranelift would merge a chain of
    /// additions, and keep the first value in a register for that, but it leaves subtractions alone.
    fn advance(&mut self, value: Value, distance: i64) -> Value {
        let kind = self.b.func.dfg.value_type(value);
        let negated = if kind == I32 { i64::from(-distance as u32) } else { -distance };
        let negated = self.b.ins().iconst(kind, negated);
        self.b.ins().isub(value, negated)
    }

    /// Reads the field of the [`Cpu`] at `offset`.
    fn field(&mut self, kind: Type, offset: usize) -> Value {
        self.b.ins().load(kind, MemFlagsData::trusted(), self.cpu, offset as i32)
    }

    /// Reads the field of the [`Budget`] at `offset`.
    fn budget_field(&mut self, kind: Type, offset: usize) -> Value {
        self.budget_words.entry(offset / 8).or_default();
        let copy = self.b.ins().stack_addr(I64, self.budget, 0);
        self.b.ins().load(kind, MemFlagsData::trusted(), copy, offset as i32)
    }

    fn set_budget_field(&mut self, offset: usize, value: Value) {
        self.budget_words.insert(offset / 8, true);
        let copy = self.b.ins().stack_addr(I64, self.budget, 0);
        self.b.ins().store(MemFlagsData::trusted(), value, copy, offset as i32);
    }

    fn set_field(&mut self, offset: usize, value: Value) {
        self.b.ins().store(MemFlagsData::trusted(), value, self.cpu, offset as i32);
    }
}
