//! Random functions, whose schedules the plain checker must accept.

use corefield_myriad::Timing;
use corefield_myriad_ir::*;
use corefield_myriad_schedule::{
    Core,
    detail::{Effect, Plan, plan},
    schedule,
};
use fastrand::Rng;

use crate::{
    builder::{Builder, F32, F32X4, F64},
    checker::check,
    timing,
};

const TYPES: [Type; 8] = [
    Type::I32,
    F32,
    F32X4,
    Type { lane: Lane::I16, lanes: 8 },
    Type::scalar(Lane::I64),
    Type { lane: Lane::F16, lanes: 4 },
    Type { lane: Lane::I8, lanes: 16 },
    F64,
];

/// Three pointers, of which the first two overlap and the third is `restrict`, and a stride.
const ARGUMENTS: [u32; 4] = [0x1_0000, 0x1_0008, 0x10_0000, 12];

struct Generator {
    rng: Rng,
    b: Builder,
    /// The values that can be used here, and the counters of the loops around.
    pool: Vec<Value>,
    counters: Vec<Value>,
    /// Operands come from this many of the latest values. More means more live registers.
    reach: usize,
    types: &'static [Type],
    has_calls: bool,
}

impl Generator {
    fn pick(&mut self, ty: Type) -> Value {
        let alike = self.pool.iter().rev().filter(|&&it| self.b.type_of(it) == ty);
        let alike: Vec<_> = alike.take(self.reach).copied().collect();
        match self.rng.choice(alike).filter(|_| self.rng.u8(..) > 16) {
            Some(value) => value,
            None => self.b.op(Operation::Constant(self.rng.u128(..) >> self.rng.u32(..128)), ty),
        }
    }

    fn any_type(&mut self) -> Type {
        *self.rng.choice(self.types).unwrap()
    }

    fn some_values(&mut self, most: usize) -> Vec<Value> {
        let types: Vec<_> = (0..self.rng.usize(..=most)).map(|_| self.any_type()).collect();
        self.values_like(&types)
    }

    fn values_like(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&ty| self.pick(ty)).collect()
    }

    fn access(&mut self) -> Access {
        let pointer = self.rng.u32(..3);
        let mut base = Value(pointer);
        if let Some(&counter) = self.counters.last().filter(|_| self.rng.u8(..4) > 0) {
            let index = match self.rng.u8(..8) {
                0 => self.b.binary(Binary::Mul, counter, Value(3)),
                1 => self.b.binary(Binary::And, counter, Value(3)),
                _ => counter,
            };
            base = self.b.element(base, index, self.rng.choice([4, 16, 16, -16]).unwrap());
        }
        let object = if pointer == 2 { 2 } else { self.rng.u32(..2) };
        Access { base, offset: 4 * self.rng.i32(-8..12), is_volatile: self.rng.u8(..) < 3, object }
    }

    fn instruction(&mut self) {
        use Binary::*;
        let ty = self.any_type();
        let (a, b, lane) = (self.pick(ty), self.pick(ty), Type::scalar(ty.lane));
        let (operation, result) = match (self.rng.u8(..24), ty.lane.is_float(), ty.is_vector()) {
            (0..5, ..) => (Operation::Load(self.access()), ty),
            (5..8, ..) => {
                let access = self.access();
                self.b.add(Operation::Store(access, a), &[]);
                return;
            }
            (8, ..) if self.has_calls => {
                let callee = [
                    Callee::Function(FunctionId(0)),
                    Callee::Service(0),
                    Callee::Pointer(Value(0)),
                ];
                (Operation::Call(self.rng.choice(callee).unwrap(), self.some_values(10)), ty)
            }
            (9, ..) => {
                let lane =
                    [Lane::I8, Lane::I16, Lane::I32, Lane::I32][ty.lane.bytes().ilog2() as usize];
                let mask = if ty.is_vector() { Type { lane, ..ty } } else { Type::I32 };
                let condition = self.b.op(Operation::Compare(Comparison::Less, a, b), mask);
                (Operation::Select([condition, a, b]), ty)
            }
            (10, _, true) => (Operation::Splat(self.pick(lane)), ty),
            (11, _, true) => (Operation::Extract(a, 1), lane),
            (12, _, true) => (Operation::Insert(a, 2, self.pick(lane)), ty),
            (13, _, true) => {
                let picks = (0..ty.lanes).map(|_| self.rng.u8(..2 * ty.lanes)).collect();
                (Operation::Shuffle([a, b], picks), ty)
            }
            (14, _, true) => (Operation::Sum(a), lane),
            (15, ..) => match self.any_type() {
                to if to.bytes() == ty.bytes() => (Operation::Convert(Conversion::Bits, a), to),
                to if to.lanes == ty.lanes => (Operation::Convert(Conversion::Signed, a), to),
                _ => (Operation::Unary(Unary::Abs, a), ty),
            },
            (16, true, _) => {
                (Operation::Unary(self.rng.choice([Unary::Negate, Unary::Sqrt]).unwrap(), a), ty)
            }
            (17, ..) => (Operation::Binary(self.rng.choice([Div, Min]).unwrap(), a, b), ty),
            (18..21, true, _) => (Operation::MulAdd([a, b, self.pick(ty)]), ty),
            (18, false, _) => {
                (Operation::Binary(self.rng.choice([Shl, Xor, Rem]).unwrap(), a, b), ty)
            }
            _ => (Operation::Binary(self.rng.choice([Add, Sub, Mul]).unwrap(), a, b), ty),
        };
        let value = self.b.op(operation, result);
        self.pool.push(value);
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.usize(1..3) {
            (0..self.rng.usize(..25)).for_each(|_| self.instruction());
            match self.rng.u8(..4) {
                0 | 1 if depth > 0 => self.repeat(depth - 1),
                2 if depth > 0 => self.choose(depth - 1),
                _ => (),
            }
        }
    }

    fn repeat(&mut self, depth: u32) {
        let (turns, first) = (self.b.number(self.rng.i32(1..7)), self.some_values(self.reach));
        let (types, is_pipelined) = (self.b.types_of(&first), self.rng.u8(..4) > 0);
        let mut builder = std::mem::replace(&mut self.b, Builder::new(&[]).0);
        builder.repeat(turns, is_pipelined, &first, |builder, counter, carried| {
            std::mem::swap(builder, &mut self.b);
            self.counters.push(counter);
            self.pool.extend(carried);
            self.statements(depth);
            let next = self.values_like(&types);
            self.counters.pop();
            std::mem::swap(builder, &mut self.b);
            next
        });
        self.b = builder;
    }

    /// An `if` or a `switch`.
    fn choose(&mut self, depth: u32) {
        let (condition, results) = (self.pick(Type::I32), self.some_values(self.reach));
        let (types, before, known) = (self.b.types_of(&results), self.b.current(), self.pool.len());
        let (mut edges, mut ends) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.usize(1..3) {
            edges.push(Edge { block: self.b.block(&[]).0, arguments: Vec::new() });
            self.statements(depth);
            ends.push((self.values_like(&types), self.b.current()));
            self.pool.truncate(known);
        }
        let (block, parameters) = self.b.block(&types);
        self.pool.extend(parameters);
        for (arguments, end) in ends {
            self.b.end(end, Terminator::Jump(Edge { block, arguments }));
        }
        edges.push(Edge { block, arguments: results });
        let terminator = match edges.try_into() {
            Ok(both) => Terminator::Branch(condition, both),
            Err(edges) => Terminator::Table(condition, edges),
        };
        self.b.end(before, terminator);
    }
}

fn generator(seed: u64) -> Generator {
    let (mut rng, (b, _)) = (Rng::with_seed(seed), Builder::new(&[Type::I32; 4]));
    let (reach, types) =
        (rng.choice([2, 5, 20, 70]).unwrap(), &TYPES[..rng.choice([3, 3, 5, 8]).unwrap()]);
    Generator {
        has_calls: rng.u8(..3) == 0,
        rng,
        b,
        pool: Vec::new(),
        counters: Vec::new(),
        reach,
        types,
    }
}

fn generate(seed: u64) -> Function {
    let mut generator = generator(seed);
    generator.statements(2);
    let results = generator.some_values(generator.reach);
    generator.b.end(generator.b.current(), Terminator::Return(results));
    generator.b.function
}

fn odd_timing() -> Timing {
    let mut odd = timing("myriad1");
    (odd.shave_float, odd.shave_integer, odd.shave_move, odd.shave_branch) = (9, 1, 3, 0);
    (odd.own_slice, odd.other_slice, odd.leon_float) = (1, 30, 11);
    odd
}

#[test]
fn schedules_keep_every_rule_of_their_core() {
    let timings = [timing("myriad1"), timing("myriad2"), odd_timing()];
    let seeds = std::env::var("COREFIELD_SEEDS").map_or(600, |it| it.parse().unwrap());
    let (mut pipelined, mut spilling) = (0, 0);
    for seed in 0..seeds {
        let (function, timing) = (generate(seed), &timings[seed as usize % 3]);
        for core in [Core::Shave, Core::Leon] {
            let plan = plan(&function, core, timing);
            if let Err(why) = check(&function, &plan, core, timing, &ARGUMENTS) {
                panic!("seed {seed} on a {core:?}: {why}");
            }
            pipelined += plan.blocks.iter().filter(|block| block.overlap.is_some()).count();
            let mut ops = plan.code.blocks.iter().flat_map(|block| &block.ops);
            spilling += usize::from(ops.any(|op| matches!(op.effect, Effect::Spill(_))));
            let blocks = schedule(&function, core, timing).blocks;
            for block in &blocks {
                assert!(block.issues.iter().map(|it| it.share).sum::<u32>() <= block.cost.cycles);
                assert!(block.issues.iter().all(|it| it.cycle <= block.cost.cycles));
            }
        }
    }
    assert!(pipelined > 50 && spilling > 50, "{pipelined} pipelined, {spilling} spilling");
}

#[test]
fn a_block_of_many_thousands_of_operations_is_scheduled() {
    let (mut generator, timing) = (generator(1), timing("myriad1"));
    (generator.reach, generator.types, generator.has_calls) = (70, &TYPES[..3], false);
    (0..10_000).for_each(|_| generator.instruction());
    for core in [Core::Shave, Core::Leon] {
        let function = &generator.b.function;
        check(function, &plan(function, core, &timing), core, &timing, &ARGUMENTS).unwrap();
    }
}

#[test]
fn the_checker_refuses_schedules_that_break_a_rule() {
    let timing = timing("myriad1");
    let refusals = |spoil: fn(&mut Plan)| {
        let refusal = |seed| {
            let function = generate(seed);
            let mut plan = plan(&function, Core::Shave, &timing);
            spoil(&mut plan);
            check(&function, &plan, Core::Shave, &timing, &ARGUMENTS).err()
        };
        (0..60).filter_map(refusal).collect::<String>()
    };
    fn ops(plan: &mut Plan) -> impl Iterator<Item = &mut corefield_myriad_schedule::detail::Op> {
        plan.code.blocks.iter_mut().flat_map(|block| &mut block.ops)
    }
    assert!(refusals(|plan| ops(plan).for_each(|op| op.latency += 1)).contains("too early"));
    assert!(refusals(|plan| ops(plan).for_each(|op| op.hold += 1)).contains("unit busy"));
    assert!(
        refusals(|plan| plan.code.registers.iter_mut().for_each(|it| it.class.width *= 2))
            .contains("are live")
    );
    let hoist_loads = |plan: &mut Plan| {
        let ops = plan.code.blocks[0].ops.iter().zip(&mut plan.blocks[0].timetable.cycles);
        let mut loads: Vec<_> = ops.filter(|it| matches!(it.0.effect, Effect::Load(_))).collect();
        loads.pop().into_iter().for_each(|(_, cycle)| *cycle = cycle.saturating_sub(3));
    };
    assert!(refusals(hoist_loads).contains("overtakes an access"));
}
