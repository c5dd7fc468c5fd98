//! Turns a [`Plan`] into host code.

mod control;
mod float;
mod instruments;
mod integer;
mod memory;
mod registers;
mod status;

use std::mem::offset_of;

use cranelift_codegen::{
    Context,
    control::ControlPlane,
    ir::{
        AbiParam, Block, InstBuilder, JumpTableData, MemFlagsData, Signature, Type, Value,
        types::{I8, I32, I64},
    },
    isa::OwnedTargetIsa,
    settings::{self, Configurable},
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use registers::{Home, Known};
use status::LazyFlags;

use super::{
    counts::Meanings,
    plan::{Leave, Plan, Point, Step},
    region::{Budget, Entry, Exit, Region},
};
use crate::{
    cpu::{Cpu, pipeline::Timing},
    engine::{Instruments, LogKind, log::writes_stack_pointer},
    isa::{Op, Unit},
    memory::Mapping,
};

pub(super) struct Compiler {
    isa: OwnedTargetIsa,
    context: Context,
    builder_context: FunctionBuilderContext,
}

impl Compiler {
    pub fn new() -> Option<Self> {
        let mut flags = settings::builder();
        // The optimiser would sink work into every side exit, which keeps its operands alive and
        // spills the hot path. The emitter does the few optimisations that pay.
        flags.set("opt_level", "none").ok()?;
        flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }).ok()?;
        flags.set("unwind_info", "false").ok()?;
        let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
        let usable = isa.pointer_type() == I64 && cfg!(target_endian = "little");
        usable.then(|| Self {
            isa,
            context: Context::new(),
            builder_context: FunctionBuilderContext::new(),
        })
    }

    /// Compiles `plan`. On failure the code goes on being interpreted.
    pub fn compile(
        &mut self,
        plan: Plan,
        timing: Timing,
        instruments: Instruments,
    ) -> Option<Region> {
        self.context.clear();
        let mut signature = Signature::new(self.isa.default_call_conv());
        signature.params.extend([I64, I64, I64, I32].map(AbiParam::new));
        signature.returns.push(AbiParam::new(I32));
        self.context.func.signature = signature;

        let builder = FunctionBuilder::new(&mut self.context.func, &mut self.builder_context);
        let mut emitter = Emitter::enter(builder, &plan, timing, instruments);
        (0..plan.traces.len()).for_each(|index| emitter.trace(index));
        emitter.epilogue();
        let Emitter { b: builder, exits, meanings, .. } = emitter;
        builder.finalize(self.isa.frontend_config());

        let compiled = self.context.compile(&*self.isa, &mut ControlPlane::default());
        debug_assert!(compiled.is_ok(), "{:?}", compiled.as_ref().err().map(|error| &error.inner));
        let compiled = compiled.ok().filter(|compiled| compiled.buffer.relocs().is_empty())?;
        let code = Mapping::executable(compiled.code_buffer()).ok()?;
        let entry = |&(key, trace): &(_, usize)| Entry { key, horizon: plan.traces[trace].horizon };
        let (entries, logs) = (plan.entries.iter().map(entry).collect(), instruments.log);
        Some(Region {
            entries,
            exits,
            source: plan.source,
            code,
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
    fpu_result: Option<Value>,
}

impl TraceState {
    fn new(plan: &Plan, index: usize) -> Self {
        let before = plan.traces[index].steps[0].before;
        Self {
            index,
            before,
            began: None,
            bail_out: None,
            bailing: Leave::ToInterpreter,
            registers: [Known::default(); 64],
            flags: None,
            fpu_result: None,
        }
    }
}

struct Emitter<'a> {
    b: FunctionBuilder<'a>,
    plan: &'a Plan,
    timing: Timing,
    instruments: Instruments,
    meanings: Meanings,
    cpu: Value,
    data: Value,
    budget: Value,
    /// Cycles left and instructions run, as of the head of the present trace.
    counter: Variable,
    overflowed: Variable,
    homes: [Home; 64],
    heads: Vec<Block>,
    /// The block that saves the variables and returns the exit's number.
    epilogue: Block,
    exits: Vec<Exit>,
    now: TraceState,
}

impl<'a> Emitter<'a> {
    /// Emits the prologue, which loads the variables and goes to the entry asked for.
    fn enter(
        mut b: FunctionBuilder<'a>,
        plan: &'a Plan,
        timing: Timing,
        instruments: Instruments,
    ) -> Self {
        let start = b.create_block();
        b.append_block_params_for_function_params(start);
        b.switch_to_block(start);
        b.seal_block(start);
        let [cpu, data, budget, entry] = std::array::from_fn(|index| b.block_params(start)[index]);
        let epilogue = b.create_block();
        b.append_block_param(epilogue, I32);
        b.set_cold_block(epilogue);
        let mut this = Self {
            plan,
            timing,
            instruments,
            meanings: if instruments.tally { Meanings::new(plan) } else { Meanings::default() },
            cpu,
            data,
            budget,
            counter: b.declare_var(I64),
            overflowed: b.declare_var(I8),
            homes: registers::choose_homes(&mut b, plan),
            heads: plan.traces.iter().map(|_| b.create_block()).collect(),
            epilogue,
            exits: Vec::new(),
            now: TraceState::new(plan, 0),
            b,
        };
        let counter = this.budget_field(I64, offset_of!(Budget, counter));
        this.b.def_var(this.counter, counter);
        let overflowed = this.field(I8, offset_of!(Cpu, overflowed));
        this.b.def_var(this.overflowed, overflowed);
        this.load_variables();

        let mut call = |trace: usize| this.b.func.dfg.block_call(this.heads[trace], &[]);
        let targets: Vec<_> = plan.entries.iter().map(|&(_, trace)| call(trace)).collect();
        let table = JumpTableData::new(call(0), &targets);
        let table = this.b.create_jump_table(table);
        this.b.ins().br_table(entry, table);
        this
    }

    fn epilogue(&mut self) {
        self.b.switch_to_block(self.epilogue);
        self.b.seal_all_blocks();
        self.save_variables();
        let (counter, overflowed) = (self.b.use_var(self.counter), self.b.use_var(self.overflowed));
        self.set_budget_field(offset_of!(Budget, counter), counter);
        self.set_field(offset_of!(Cpu, overflowed), overflowed);
        let exit = self.b.block_params(self.epilogue)[0];
        self.b.ins().return_(&[exit]);
    }

    fn trace(&mut self, index: usize) {
        let trace = &self.plan.traces[index];
        self.now = TraceState::new(self.plan, index);
        self.b.switch_to_block(self.heads[index]);
        for step in &trace.steps {
            (self.now.before, self.now.bail_out) = (step.before, None);
            let near_store = matches!(step.insn.op, Op::Store(_)) && !step.goes_far;
            self.now.bailing = if near_store { Leave::NearStore } else { Leave::ToInterpreter };
            let may_conflict = self.instruments.log && step.insn.unit == Unit::Memory;
            self.now.began = may_conflict.then(|| self.clock(step.before.cycles));
            self.step(step);
            self.note_stack_pointer(step);
            if self.instruments.log
                && step.insn.unit != Unit::Memory
                && writes_stack_pointer(&step.insn)
            {
                let nowhere = self.constant(0);
                self.log(step, step.issued, LogKind::Stack, (nowhere, 0), None);
            }
            if let Some(edge) = &step.loop_back {
                self.hardware_loop(step, edge);
            }
        }
        if let Some(edge) = &trace.end {
            self.follow(edge);
        }
    }

    fn step(&mut self, step: &Step) {
        let insn = &step.insn;
        match insn.op {
            Op::Load(access) | Op::Store(access) => self.transfer(step, access),
            Op::MoveImmediate => self.set_constant(insn.rd, insn.imm),
            Op::MoveTop => self.move_top(insn),
            Op::Move(condition) => self.move_if(insn, condition),
            Op::Alu(op) | Op::AluImmediate(op) => self.alu(insn, op),
            Op::Fpu(op) => self.fpu(step, op),
            Op::MoveToSpecial => self.move_to_special(insn),
            Op::MoveFromSpecial => self.move_from_special(step),
            Op::Gie | Op::Gid => self.enable_interrupts(insn.op == Op::Gie),
            Op::Nop => {}
            _ => self.transfer_control(step),
        }
    }

    fn constant(&mut self, value: u32) -> Value {
        self.b.ins().iconst(I32, i64::from(value))
    }

    /// Reads the field of the [`Cpu`] at `offset`.
    fn field(&mut self, kind: Type, offset: usize) -> Value {
        self.b.ins().load(kind, MemFlagsData::trusted(), self.cpu, offset as i32)
    }

    /// Reads the field of the [`Budget`] at `offset`.
    fn budget_field(&mut self, kind: Type, offset: usize) -> Value {
        self.b.ins().load(kind, MemFlagsData::trusted(), self.budget, offset as i32)
    }

    fn set_budget_field(&mut self, offset: usize, value: Value) {
        self.b.ins().store(MemFlagsData::trusted(), value, self.budget, offset as i32);
    }

    fn set_field(&mut self, offset: usize, value: Value) {
        self.b.ins().store(MemFlagsData::trusted(), value, self.cpu, offset as i32);
    }
}
