//! A plain checker of schedules, which shares no code with the scheduler.
//!
//! It follows one path through a function, and gives each operation that runs its cycle on one
//! clock. It then checks that trace against the rules of the core, as docs/myriad/schedule.md gives
//! them. Addresses come from running the function's integer arithmetic.

use std::collections::{BTreeMap, HashMap};

use corefield_myriad::Timing;
use corefield_myriad_ir::{self as ir, Binary, Function, Operation, Terminator};
use corefield_myriad_schedule::{
    Core,
    detail::{Effect, File, Op, Plan, Register, Unit},
    schedule,
};

/// What one access of the program touched.
struct Touch {
    cycle: u64,
    bytes: std::ops::Range<u64>,
    is_store: bool,
    is_volatile: bool,
}

/// A value in a register, from the issue of what made it to that of its last user.
struct Life {
    register: Register,
    from: u64,
    ready: u64,
    until: u64,
}

struct Trace<'a> {
    plan: &'a Plan,
    core: Core,
    lives: Vec<Life>,
    latest: HashMap<Register, usize>,
    /// The operations on each unit in each cycle. `None` is the LEON's pipeline.
    busy: HashMap<(Option<Unit>, u64), u32>,
    /// When each place on the stack was last stored.
    stored: HashMap<Register, u64>,
    touches: Vec<Touch>,
    /// The cycles of the calls that overwrite registers.
    clobbers: Vec<u64>,
    /// The latest issue so far, and the end of the latest call.
    last_issue: u64,
    call_end: u64,
}

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// Checks `plan` on the path that `arguments` lead to.
pub fn check(
    function: &Function,
    plan: &Plan,
    core: Core,
    timing: &Timing,
    arguments: &[u32],
) -> Result<(), String> {
    let charged = schedule(function, core, timing);
    let (lives, latest, busy, stored, touches, clobbers) = Default::default();
    let mut trace = Trace {
        plan,
        core,
        lives,
        latest,
        busy,
        stored,
        touches,
        clobbers,
        last_issue: 0,
        call_end: 0,
    };
    let mut values = vec![0; function.types.len()];
    values[..arguments.len()].copy_from_slice(arguments);
    plan.code.blocks[0].parameters.iter().for_each(|&it| trace.define(it, 0, 0));
    let (mut at, mut now, mut total) = (0, 0, 0);
    loop {
        let (source, block, timed) =
            (&function.blocks[at], &plan.code.blocks[at], &plan.blocks[at]);
        evaluate(source, &mut values);
        let mut pieces = HashMap::new();
        for (op, cycle) in block.ops.iter().zip(&timed.timetable.cycles) {
            require!(*cycle < timed.timetable.length, "{op:?} is past the end of block {at}");
            trace.issue(op, now + cycle).map_err(|why| format!("block {at}: {op:?} {why}"))?;
            if let (Effect::Load(_) | Effect::Store(_), Some(origin)) = (op.effect, op.origin) {
                let done: &mut u64 = pieces.entry(origin).or_default();
                let (Operation::Load(access) | Operation::Store(access, _)) =
                    source.instructions[origin as usize].operation
                else {
                    return Err(format!("{op:?} comes from no access"));
                };
                let start = *done
                    + u64::from(values[access.base.0 as usize].wrapping_add_signed(access.offset));
                *done += u64::from(op.bytes);
                let (is_store, is_volatile) = (op.results.is_empty(), access.is_volatile);
                let touch = Touch {
                    cycle: now + cycle,
                    bytes: start..start + u64::from(op.bytes),
                    is_store,
                    is_volatile,
                };
                trace.touch(touch).map_err(|why| format!("block {at}: {op:?} {why}"))?;
            }
            if let Effect::Branch = op.effect {
                require!(
                    cycle + u64::from(op.latency) <= timed.timetable.length,
                    "block {at} ends in its delay slots"
                );
            }
        }
        let accesses = source
            .instructions
            .iter()
            .filter(|it| matches!(it.operation, Operation::Load(_) | Operation::Store(..)));
        require!(accesses.count() == pieces.len(), "block {at} has lost an access");
        total += u64::from(charged.blocks[at].cost.cycles);
        let taken = match &source.terminator {
            Terminator::Jump(_) => 0,
            Terminator::Branch(condition, _) => usize::from(values[condition.0 as usize] == 0),
            Terminator::Table(index, edges) => {
                (values[index.0 as usize] as usize).min(edges.len() - 1)
            }
            Terminator::Return(_) | Terminator::Trap(_) => {
                now += timed.timetable.length;
                require!(total == now, "{total} cycles are charged for {now}");
                return trace.count_registers(now);
            }
        };
        total += u64::from(charged.blocks[at].edges[taken].cycles);
        let (edge, timed_edge) = (&block.edges[taken], &timed.edges[taken]);
        now += timed
            .overlap
            .filter(|_| edge.target == at)
            .map_or(timed.timetable.length, |it| it.interval);
        now += timed_edge.wait_before;
        for (op, cycle) in edge.ops.iter().zip(&timed_edge.timetable.cycles) {
            trace
                .issue(op, now + cycle)
                .map_err(|why| format!("edge {taken} of block {at}: {op:?} {why}"))?;
        }
        now += timed_edge.timetable.length + timed_edge.wait_after;
        let passed = edge.arguments.iter().map(|&(to, from)| Some((to, *trace.latest.get(&from)?)));
        let passed: Vec<_> = passed.collect::<Option<_>>().ok_or("an argument has no register")?;
        plan.code.blocks[edge.target].parameters.iter().for_each(|it| _ = trace.latest.remove(it));
        trace.latest.extend(passed);
        let source_edge = &source.terminator.edges()[taken];
        let passed: Vec<_> = source_edge.arguments.iter().map(|it| values[it.0 as usize]).collect();
        at = edge.target;
        function.blocks[at]
            .parameters
            .iter()
            .zip(passed)
            .for_each(|(it, value)| values[it.0 as usize] = value);
    }
}

/// Runs the arithmetic that addresses and counters use. Anything else gives a small number.
fn evaluate(block: &ir::Block, values: &mut [u32]) {
    for instruction in &block.instructions {
        let of = |value: ir::Value| values[value.0 as usize];
        let value = match instruction.operation {
            Operation::Constant(bits) => bits as u32,
            Operation::Binary(Binary::Add, a, b) => of(a).wrapping_add(of(b)),
            Operation::Binary(Binary::Sub, a, b) => of(a).wrapping_sub(of(b)),
            Operation::Binary(Binary::Mul, a, b) => of(a).wrapping_mul(of(b)),
            Operation::Binary(Binary::Shl, a, b) => of(a).wrapping_shl(of(b)),
            Operation::Binary(Binary::And, a, b) => of(a) & of(b),
            Operation::Compare(_, a, b) => (of(a) < of(b)).into(),
            _ => values.iter().fold(0_u32, |sum, &it| sum.wrapping_add(it)) % 5,
        };
        instruction.results.iter().for_each(|it| values[it.0 as usize] = value);
    }
}

impl Trace<'_> {
    fn define(&mut self, register: Register, from: u64, ready: u64) {
        self.latest.insert(register, self.lives.len());
        self.lives.push(Life { register, from, ready, until: from });
    }

    fn issue(&mut self, op: &Op, cycle: u64) -> Result<(), String> {
        for operand in &op.operands {
            let life = &mut self.lives[*self.latest.get(operand).ok_or("reads nothing")?];
            require!(life.ready <= cycle, "reads {operand:?} too early");
            life.until = life.until.max(cycle);
        }
        op.results.iter().for_each(|&it| self.define(it, cycle, cycle + u64::from(op.latency)));
        require!(cycle >= self.call_end, "overtakes a call");
        match op.effect {
            Effect::Spill(slot) => _ = self.stored.insert(slot, cycle),
            Effect::Reload(slot) => {
                require!(
                    self.stored.get(&slot).is_some_and(|&at| at < cycle),
                    "reloads what is not stored"
                );
            }
            Effect::Call { clobbers } => {
                require!(cycle >= self.last_issue, "is overtaken");
                self.call_end = cycle + u64::from(op.hold);
                self.clobbers.extend(clobbers.then_some(cycle));
            }
            _ => (),
        }
        self.last_issue = self.last_issue.max(cycle);
        let mut take = |unit, cycles: u32, amount, room| {
            (cycle..cycle + u64::from(cycles)).all(|at| {
                let taken = self.busy.entry((unit, at)).or_default();
                *taken += amount;
                *taken <= room
            })
        };
        let is_free = match (self.core, op.unit) {
            (Core::Shave, Unit::LoadStore) => take(Some(op.unit), 1, op.bytes.div_ceil(8), 2),
            (Core::Shave, _) => take(Some(op.unit), op.hold, 1, 1),
            (Core::Leon, Unit::Divider) => {
                take(None, 1, 1, 1) && take(Some(op.unit), op.latency - 2, 1, 1)
            }
            (Core::Leon, _) => take(None, op.hold, 1, 1),
        };
        require!(is_free, "finds its unit busy");
        Ok(())
    }

    fn touch(&mut self, new: Touch) -> Result<(), String> {
        for old in self.touches.iter().rev().take(400) {
            let overlaps = old.bytes.start < new.bytes.end && new.bytes.start < old.bytes.end;
            if old.is_volatile || new.is_volatile || (overlaps && (old.is_store || new.is_store)) {
                require!(old.cycle + u64::from(old.is_store) <= new.cycle, "overtakes an access");
            }
        }
        self.touches.push(new);
        Ok(())
    }

    fn count_registers(&self, end: u64) -> Result<(), String> {
        let limits = match self.core {
            Core::Shave => [(File::Scalar, 30, 0), (File::Vector, 32, 0)],
            Core::Leon => [(File::Scalar, 24, 14), (File::Float, 32, 0)],
        };
        for (file, limit, kept_by_calls) in limits {
            let class = |life: &Life| self.plan.code.class(life.register);
            let lives = || self.lives.iter().filter(|life| class(life).file == file);
            let mut changes = BTreeMap::from([(end, 0)]);
            for life in lives() {
                *changes.entry(life.from).or_default() += i64::from(class(life).width);
                *changes.entry(life.until).or_default() -= i64::from(class(life).width);
            }
            let mut taken = 0;
            for (cycle, change) in changes {
                taken += change;
                require!(taken <= limit, "{taken} {file:?} registers are live in cycle {cycle}");
            }
            for &call in &self.clobbers {
                let across = lives().filter(|life| life.from < call && call < life.until);
                let taken: u32 = across.map(|life| class(life).width).sum();
                require!(
                    taken <= kept_by_calls,
                    "{taken} {file:?} registers outlive the call in cycle {call}"
                );
            }
        }
        Ok(())
    }
}
