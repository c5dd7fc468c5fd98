//! Software pipelining: a schedule for one turn of a loop, such that a new turn can begin every
//! few cycles while earlier ones go on.
//!
//! The *interval* is the number of cycles between turns. Each operation takes the first cycle in
//! which its operands are ready and its unit is free, modulo the interval. If that leaves a value
//! too late for the next turn, its user is held back and the placing starts again. If that does not
//! help, or the turns that overlap need too many registers, the interval grows.

use rustc_hash::FxHashMap;

use crate::{
    code::{Block, Code, Cycle, Effect, Op, Register, Unit},
    dependences::{Boundary, Graph, Stay, memory_latency, turns_until_conflict},
    target::Target,
};

/// The largest loops that are pipelined.
const MAX_OPS: usize = 1024;
const MAX_INTERVAL: Cycle = 4096;
const MAX_DEPTH: Cycle = 64;
/// How often the placing starts again with one interval.
const ATTEMPTS: usize = 12;

/// Why a pipelined loop's turns cannot follow each other more closely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// That unit is busy in every cycle.
    Unit(Unit),
    /// Each turn needs a value of the turn before.
    Recurrence,
    /// Each turn may read what the turn before has stored.
    Memory,
    /// Closer turns would need more registers.
    Registers,
}

pub(crate) struct Pipeline {
    /// From the start of the operation's own turn.
    pub cycles: Vec<Cycle>,
    pub interval: Cycle,
    pub bound: Bound,
}

/// Operation `to` of a turn must issue `latency` after operation `from` of `turns` before.
#[derive(Clone, Copy)]
struct Link {
    from: usize,
    to: usize,
    latency: Cycle,
    turns: Cycle,
    /// Whether a value passes along it, in a register.
    is_value: bool,
}

struct Loop<'a> {
    ops: &'a [Op],
    target: Target<'a>,
    graph: Graph,
    /// By the operation that they lead to, and by the one that they come from.
    into: Vec<Vec<Link>>,
    out_of: Vec<Vec<Link>>,
    /// The registers of the values that no turn defines.
    fixed: [u32; 3],
    /// The stay of each parameter that a turn defines, the operation that does, and how many turns
    /// earlier.
    parameters: Vec<(usize, usize, Cycle)>,
}

/// The cycles for which a SHAVE's busiest unit is taken in one run of `ops`, and that unit.
pub(crate) fn busiest_unit(ops: &[Op]) -> (Cycle, Unit) {
    let busy = |unit: Unit| {
        let own = ops.iter().filter(|op| op.unit == unit);
        match unit {
            Unit::LoadStore => own.map(|op| Cycle::from(op.ports())).sum::<Cycle>().div_ceil(2),
            _ => own.map(|op| Cycle::from(op.hold)).sum(),
        }
    };
    let all = Unit::ALL.into_iter().rev().map(|unit| (busy(unit), unit));
    all.max_by_key(|&(cycles, _)| cycles).unwrap_or((0, Unit::Vector))
}

/// Pipelines a hardware loop with an interval of at most `limit`, if it can. `carried` gives each
/// parameter's next value. The loop must hold all its values in registers.
pub(crate) fn pipeline(
    code: &Code,
    block: &Block,
    boundary: Boundary,
    carried: &[(Register, Register)],
    limit: Cycle,
    target: Target,
) -> Option<Pipeline> {
    if block.ops.len() > MAX_OPS {
        return None;
    }
    let this = Loop::new(code, &block.ops, boundary, carried, target);
    let (busy, unit) = busiest_unit(&block.ops);
    // Where it costs nothing, a load is given the time to reach another slice.
    let far = target.timing.other_slice.saturating_sub(target.timing.own_slice);
    let attempt = |interval| this.place(interval, far.into()).or_else(|_| this.place(interval, 0));
    // The intervals from `low` to `high` are untried. Steps double until one succeeds, and then halve.
    let (mut low, mut high) = (busy.max(1), limit.min(MAX_INTERVAL));
    let (mut best, mut bound, mut step) = (None, Bound::Unit(unit), 0);
    while low <= high {
        let interval = if best.is_some() { low.midpoint(high) } else { high.min(low + step / 2) };
        match attempt(interval) {
            Ok(cycles) => (best, high) = (Some((cycles, interval)), interval - 1),
            Err(why) => (low, bound, step) = (interval + 1, why.unwrap_or(bound), 2 * step + 1),
        }
    }
    best.map(|(cycles, interval)| Pipeline { cycles, interval, bound })
}

/// The operations that each unit has in each cycle of the interval.
struct Table {
    rows: Vec<[u32; Unit::ALL.len()]>,
}

impl Table {
    fn rows(&self, op: &Op, cycle: Cycle) -> impl Iterator<Item = usize> + use<> {
        let interval = self.rows.len() as Cycle;
        (cycle..cycle + Cycle::from(op.hold)).map(move |at| (at % interval) as usize)
    }

    fn is_free(&self, op: &Op, cycle: Cycle) -> bool {
        let room = if op.unit == Unit::LoadStore { 2 } else { 1 };
        self.rows(op, cycle).all(|row| self.rows[row][op.unit as usize] + op.ports() <= room)
    }

    fn change(&mut self, op: &Op, cycle: Cycle, sign: i32) {
        for row in self.rows(op, cycle) {
            let taken = &mut self.rows[row][op.unit as usize];
            *taken = taken.wrapping_add_signed(sign * op.ports() as i32);
        }
    }
}

impl<'a> Loop<'a> {
    fn new(
        code: &Code,
        ops: &'a [Op],
        boundary: Boundary,
        carried: &[(Register, Register)],
        target: Target<'a>,
    ) -> Self {
        let graph = Graph::new(code, ops, boundary, &FxHashMap::default(), MAX_OPS);
        let (mut links, mut fixed, mut parameters) = (Vec::new(), [0; 3], Vec::new());
        for (to, before) in graph.before.iter().enumerate() {
            for it in before {
                let is_value =
                    graph.writes[it.on].iter().any(|stay| graph.reads[to].contains(stay));
                links.push(Link { from: it.on, to, latency: it.latency, turns: 0, is_value });
            }
        }
        for (number, (stay, &register)) in graph.stays.iter().zip(boundary.at_start).enumerate() {
            let next = |it: &Register| carried.iter().find(|pair| pair.0 == *it).map(|pair| pair.1);
            let earlier = std::iter::successors(next(&register), next).take(carried.len());
            let mut definitions =
                earlier.map(|it| graph.latest.get(&it).and_then(|&it| graph.stays[it].defined_by));
            let Some((turns, from)) =
                (1..).zip(&mut definitions).find_map(|(turns, it)| Some((turns, it?)))
            else {
                fixed[stay.class.file as usize] += stay.class.width;
                continue;
            };
            let latency = ops[from].latency.into();
            links.extend(stay.users.iter().map(|&to| Link {
                from,
                to,
                latency,
                turns,
                is_value: true,
            }));
            parameters.push((number, from, turns));
        }
        let accesses = || ops.iter().enumerate().filter(|(_, op)| op.bytes > 0);
        for (from, a) in accesses() {
            for (to, b) in accesses() {
                if let Some(turns) = turns_until_conflict(a, b) {
                    links.push(Link {
                        from,
                        to,
                        latency: memory_latency(a).into(),
                        turns,
                        is_value: false,
                    });
                }
            }
        }
        let (mut into, mut out_of) = (vec![Vec::new(); ops.len()], vec![Vec::new(); ops.len()]);
        for link in links {
            into[link.to].push(link);
            out_of[link.from].push(link);
        }
        Self { ops, target, graph, into, out_of, fixed, parameters }
    }

    /// The latency of a link, if the program's loads are given `slack` more.
    fn latency(&self, link: &Link, slack: Cycle) -> Cycle {
        let is_load = matches!(self.ops[link.from].effect, Effect::Load(_));
        link.latency + if is_load && link.is_value { slack } else { 0 }
    }

    /// Places every operation, or says what prevents that if it is not a unit.
    fn place(&self, interval: Cycle, slack: Cycle) -> Result<Vec<Cycle>, Option<Bound>> {
        let earliest = |link: &Link, cycles: &[Cycle]| {
            (cycles[link.from] + self.latency(link, slack)).saturating_sub(link.turns * interval)
        };
        let (mut floors, mut failure) = (vec![0; self.ops.len()], None);
        for _ in 0..ATTEMPTS {
            let mut table = Table { rows: vec![[0; Unit::ALL.len()]; interval as usize] };
            let mut cycles = Vec::with_capacity(self.ops.len());
            for (at, op) in self.ops.iter().enumerate() {
                let placed = self.into[at].iter().filter(|link| link.from < at);
                let first = placed.map(|link| earliest(link, &cycles)).fold(floors[at], Cycle::max);
                let cycle =
                    (first..first + interval).find(|&it| table.is_free(op, it)).ok_or(None)?;
                table.change(op, cycle, 1);
                cycles.push(cycle);
            }
            failure = None;
            for link in self.into.iter().flatten() {
                if earliest(link, &cycles) > cycles[link.to] {
                    floors[link.to] = floors[link.to].max(earliest(link, &cycles));
                    let bound = if link.is_value { Bound::Recurrence } else { Bound::Memory };
                    failure = failure.filter(|&known| known == Bound::Memory).or(Some(bound));
                }
            }
            if failure.is_none() {
                if !self.fits_registers(&cycles, interval) {
                    self.sink(&mut cycles, &mut table, slack);
                }
                let first = cycles.iter().copied().min().unwrap_or(0);
                cycles.iter_mut().for_each(|cycle| *cycle -= first);
                return self
                    .fits_registers(&cycles, interval)
                    .then_some(cycles)
                    .ok_or(Some(Bound::Registers));
            }
        }
        Err(failure)
    }

    /// Moves each operation as close to its users as it can go, so that its result waits less.
    fn sink(&self, cycles: &mut [Cycle], table: &mut Table, slack: Cycle) {
        let interval = table.rows.len() as Cycle;
        for (at, op) in self.ops.iter().enumerate().rev() {
            if !self.out_of[at].iter().any(|link| link.is_value && link.turns == 0) {
                continue;
            }
            let others = self.out_of[at].iter().filter(|link| link.to != at);
            let latest =
                others.map(|it| cycles[it.to] + it.turns * interval - self.latency(it, slack));
            table.change(op, cycles[at], -1);
            let mut span = (cycles[at]..=latest.min().unwrap_or(0)).rev();
            cycles[at] = span.find(|&cycle| table.is_free(op, cycle)).unwrap_or(cycles[at]);
            table.change(op, cycles[at], 1);
        }
    }

    /// Whether the values of the turns that overlap fit in the registers, for any number of turns.
    fn fits_registers(&self, cycles: &[Cycle], interval: Cycle) -> bool {
        let length = cycles.iter().max().map_or(0, |last| last + 1);
        let reach = self.parameters.iter().map(|&(.., turns)| turns).max().unwrap_or(0);
        // With more turns than this, the middle ones only repeat.
        let most = length.div_ceil(interval) + reach + 1;
        most <= MAX_DEPTH
            && (1..=most).rev().all(|turns| self.fits_for(cycles, interval, length, turns))
    }

    fn fits_for(&self, cycles: &[Cycle], interval: Cycle, length: Cycle, turns: Cycle) -> bool {
        let end = (turns - 1) * interval + length;
        let mut changes = vec![[0_i32; 3]; end as usize + 1];
        let mut hold = |stay: &Stay, from: Cycle, until: Cycle| {
            changes[from as usize][stay.class.file as usize] += stay.class.width as i32;
            changes[until as usize][stay.class.file as usize] -= stay.class.width as i32;
        };
        for (at, stays) in self.graph.writes.iter().enumerate() {
            for stay in stays.iter().map(|&stay| &self.graph.stays[stay]) {
                let kept = self
                    .parameters
                    .iter()
                    .filter(|it| it.1 == at && self.graph.stays[it.0].outlasts);
                let kept_for = kept.map(|it| it.2).chain(stay.outlasts.then_some(0)).max();
                for turn in 0..turns {
                    let uses =
                        self.out_of[at].iter().filter(|it| it.is_value && turn + it.turns < turns);
                    let uses = uses.map(|it| cycles[it.to] + (turn + it.turns) * interval);
                    let from = cycles[at] + turn * interval;
                    let outlasts = kept_for.is_some_and(|later| turn + later + 1 >= turns);
                    hold(stay, from, if outlasts { end } else { uses.fold(from, Cycle::max) });
                }
            }
        }
        // The first turns take their parameters from before the loop.
        for &(stay, _, reach) in &self.parameters {
            let stay = &self.graph.stays[stay];
            let last_use = stay.users.iter().map(|&at| cycles[at]).max().unwrap_or(0);
            for turn in 0..reach.min(turns) {
                hold(
                    stay,
                    0,
                    if stay.outlasts && turns <= reach { end } else { last_use + turn * interval },
                );
            }
        }
        let (mut taken, capacity) = (self.fixed, self.target.capacity());
        changes.iter().all(|change| {
            taken = std::array::from_fn(|file| taken[file].wrapping_add_signed(change[file]));
            taken.iter().zip(capacity).all(|(&taken, limit)| taken <= limit)
        })
    }
}
