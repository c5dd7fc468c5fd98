//! The order that the operations of one block must keep.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::code::{Class, Code, Cycle, Effect, Location, Op, Register};

/// The later of two operations must issue at least `latency` cycles after the earlier.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dependence {
    pub on: usize,
    pub latency: Cycle,
}

/// A value's stay in a register. A reload begins a new one.
pub(crate) struct Stay {
    pub class: Class,
    /// Absent if it is in its register when the block begins.
    pub defined_by: Option<usize>,
    /// In order.
    pub users: SmallVec<[usize; 4]>,
    /// Whether it is still in its register when the block ends.
    pub outlasts: bool,
}

pub(crate) struct Graph {
    /// What each operation depends on.
    pub before: Vec<SmallVec<[Dependence; 4]>>,
    pub stays: Vec<Stay>,
    /// The stays that each operation reads, and those that it begins.
    pub reads: Vec<SmallVec<[usize; 4]>>,
    pub writes: Vec<SmallVec<[usize; 1]>>,
    /// The last stay of each value.
    pub latest: FxHashMap<Register, usize>,
}

/// The registers around a run of operations.
#[derive(Clone, Copy)]
pub(crate) struct Boundary<'a> {
    pub at_start: &'a [Register],
    pub at_end: &'a [Register],
}

impl Graph {
    /// Accesses are compared only with those of the last `window` operations. Each value among the
    /// keys of `successors` is written into the register of another, after that one's last use.
    pub fn new(
        code: &Code,
        ops: &[Op],
        boundary: Boundary,
        successors: &FxHashMap<Register, Register>,
        window: usize,
    ) -> Self {
        let (before, reads, writes) = Default::default();
        let mut graph =
            Self { before, stays: Vec::new(), reads, writes, latest: FxHashMap::default() };
        for &register in boundary.at_start {
            graph.begin_stay(code, register, None);
        }
        let mut last_call = None;
        for (at, op) in ops.iter().enumerate() {
            let mut before: SmallVec<[Dependence; 4]> = SmallVec::new();
            let mut after =
                |on: usize, latency: u32| before.push(Dependence { on, latency: latency.into() });
            let reads: SmallVec<[usize; 4]> =
                op.operands.iter().map(|operand| graph.latest[operand]).collect();
            for &stay in &reads {
                graph.stays[stay].defined_by.inspect(|&on| after(on, ops[on].latency));
            }
            let replaced = op.results.iter().filter_map(|it| graph.latest.get(successors.get(it)?));
            replaced.flat_map(|&stay| &graph.stays[stay].users).for_each(|&on| after(on, 0));
            let first = last_call.map_or(0, |call| call + 1);
            last_call.inspect(|&on| after(on, ops[on].hold));
            if op.is_call() {
                (first..at).for_each(|on| after(on, 0));
                last_call = Some(at);
            } else if op.bytes > 0 {
                for on in
                    (first.max(at.saturating_sub(window))..at).filter(|&on| conflict(&ops[on], op))
                {
                    after(on, memory_latency(&ops[on]));
                }
            }
            reads.iter().for_each(|&stay: &usize| graph.stays[stay].users.push(at));
            let writes =
                op.results.iter().map(|&result| graph.begin_stay(code, result, Some(at))).collect();
            graph.before.push(before);
            graph.reads.push(reads);
            graph.writes.push(writes);
        }
        for register in boundary.at_end {
            graph.stays[graph.latest[register]].outlasts = true;
        }
        graph
    }

    fn begin_stay(&mut self, code: &Code, register: Register, defined_by: Option<usize>) -> usize {
        let class = code.class(register);
        self.stays.push(Stay { class, defined_by, users: SmallVec::new(), outlasts: false });
        self.latest.insert(register, self.stays.len() - 1);
        self.stays.len() - 1
    }
}

/// A store may share the cycle of a load that it must follow, but nothing may share a store's.
pub(crate) fn memory_latency(earlier: &Op) -> u32 {
    u32::from(matches!(earlier.effect, Effect::Store(_) | Effect::Spill(_)))
}

/// The locations of two of the program's accesses, unless their order cannot matter.
fn rivals(a: &Op, b: &Op) -> Option<(Location, Location)> {
    let (Effect::Load(first) | Effect::Store(first)) = a.effect else { return None };
    let (Effect::Load(second) | Effect::Store(second)) = b.effect else { return None };
    let are_loads = matches!((a.effect, b.effect), (Effect::Load(_), Effect::Load(_)));
    let are_apart = first.object != second.object && first.object != 0 && second.object != 0;
    (first.is_volatile || second.is_volatile || !(are_loads || are_apart))
        .then_some((first, second))
}

fn is_comparable(a: Location, b: Location) -> bool {
    a.base == b.base && !a.is_volatile && !b.is_volatile
}

/// Whether two accesses of one run of a block must keep their order.
fn conflict(a: &Op, b: &Op) -> bool {
    match (a.effect, b.effect) {
        (Effect::Spill(first) | Effect::Reload(first), Effect::Spill(second))
        | (Effect::Spill(first), Effect::Reload(second)) => first == second,
        _ => rivals(a, b).is_some_and(|(first, second)| {
            let gap = i64::from(second.offset.wrapping_sub(first.offset));
            !is_comparable(first, second) || (-i64::from(b.bytes) < gap && gap < a.bytes.into())
        }),
    }
}

/// The fewest turns of a loop after which access `b` must follow access `a`, if it ever must.
pub(crate) fn turns_until_conflict(a: &Op, b: &Op) -> Option<u64> {
    let (first, second) = rivals(a, b)?;
    let Some(step) = first.step.filter(|_| is_comparable(first, second)) else { return Some(1) };
    // They overlap after `turns` if `turns * step` lies strictly between these.
    let gap = i64::from(first.offset.wrapping_sub(second.offset));
    let (low, high) = (gap - i64::from(b.bytes), gap + i64::from(a.bytes));
    let (low, high, step) =
        if step < 0 { (-high, -low, -i64::from(step)) } else { (low, high, step.into()) };
    let turns = if step == 0 { 1 } else { (low.div_euclid(step) + 1).max(1) };
    (low < turns * step && turns * step < high).then_some(turns as u64)
}
