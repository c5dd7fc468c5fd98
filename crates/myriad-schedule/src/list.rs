//! Packs one run of operations into a core's units, cycle by cycle.
//!
//! Of the operations that could issue, the one with the longest chain of others behind it goes
//! first. It may overtake earlier operations only if they could all still run, in their own order,
//! within the registers. The earliest operation can therefore always issue in the end, and the
//! schedule needs no spill that the order of the program does not.

use std::cmp::Reverse;

use crate::{
    code::{Cycle, Effect, Op, Pressure, Unit},
    dependences::{Dependence, Graph},
    target::{DIVIDER_OVERLAP, Target},
};

/// How far an operation may move ahead. It bounds the host's work for each operation.
pub(crate) const WINDOW: usize = 128;
/// After this many operations were refused for want of registers in one cycle, no more try.
const MAX_REFUSALS: usize = 6;

/// The cycles for which an operation keeps others from its own unit.
pub(crate) fn unit_hold(op: &Op) -> Cycle {
    match op.unit {
        Unit::Divider => op.latency.saturating_sub(DIVIDER_OVERLAP).max(1).into(),
        _ => op.hold.into(),
    }
}

/// When each unit is next free.
#[derive(Default)]
struct Units {
    free: [Cycle; Unit::ALL.len()],
    /// A SHAVE's first free load/store slot. Cycle `c` has slots `2c` and `2c + 1`.
    slot: Cycle,
    /// When the LEON can next issue anything.
    pipeline: Cycle,
}

impl Units {
    fn earliest(&self, op: &Op, target: Target) -> Cycle {
        match op.unit {
            Unit::LoadStore if !target.is_leon() => (self.slot + Cycle::from(op.ports()) - 1) / 2,
            unit => self.free[unit as usize].max(self.pipeline),
        }
    }

    fn take(&mut self, op: &Op, target: Target, now: Cycle) {
        self.free[op.unit as usize] = now + unit_hold(op);
        if target.is_leon() {
            self.pipeline = now + Cycle::from(op.hold);
        } else if op.unit == Unit::LoadStore {
            self.slot = self.slot.max(2 * now) + Cycle::from(op.ports());
        }
    }
}

/// Registers that become taken, or free, from one operation onward.
type Change = (usize, usize, i32);

struct Scheduler<'a> {
    ops: &'a [Op],
    graph: &'a Graph,
    target: Target<'a>,
    cycles: Vec<Option<Cycle>>,
    /// The first operation that has not issued.
    oldest: usize,
    /// The registers in use after each operation, if all that remain were to issue in order.
    pressure: Vec<Pressure>,
    /// Those in use after the operations that have issued.
    current: Pressure,
}

/// Gives the cycle of each operation, and the cycles until the next block can begin.
pub(crate) fn schedule(ops: &[Op], graph: &Graph, target: Target) -> (Vec<Cycle>, Cycle) {
    let has_branch = ops.last().is_some_and(|op| matches!(op.effect, Effect::Branch));
    let count = ops.len() - usize::from(has_branch);
    let mut scheduler = Scheduler::new(ops, graph, target);
    scheduler.issue_all(count);
    let mut cycles: Vec<_> = scheduler.cycles.into_iter().flatten().collect();
    let end = |at: usize| match target.is_leon() || ops[at].is_call() {
        true => cycles[at] + Cycle::from(ops[at].hold),
        false => cycles[at] + 1,
    };
    let length = (0..count).map(end).max().unwrap_or(0);
    if !has_branch {
        return (cycles, length);
    }
    let (branch, needs) = (&ops[count], &graph.before[count]);
    let ready = needs.iter().map(|it| cycles[it.on] + it.latency).max().unwrap_or(0);
    let delay = Cycle::from(branch.latency);
    if !target.is_leon() {
        // The block's last operations issue in the delay slots.
        let branches = (0..count).filter(|&at| ops[at].unit == Unit::Branch);
        let free = branches.map(end).max().unwrap_or(0);
        let cycle = ready.max(free).max(length.saturating_sub(delay));
        cycles.push(cycle);
        return (cycles, cycle + delay);
    }
    // The LEON's last operation moves into the delay slot, unless the branch needs it.
    let may_move = |&last: &usize| {
        ops[last].unit != Unit::Branch
            && !ops[last].is_call()
            && needs.iter().all(|it| it.on != last)
    };
    let Some(last) = (0..count).max_by_key(|&at| cycles[at]).filter(may_move) else {
        cycles.push(ready.max(length));
        return (cycles, ready.max(length) + delay);
    };
    let others = (0..count).filter(|&at| at != last).map(end).max().unwrap_or(0);
    let cycle = ready.max(others).max(cycles[last].saturating_sub(branch.hold.into()));
    cycles[last] = cycle + Cycle::from(branch.hold);
    let length = cycles[last] + Cycle::from(ops[last].hold);
    cycles.push(cycle);
    (cycles, length)
}

impl<'a> Scheduler<'a> {
    fn new(ops: &'a [Op], graph: &'a Graph, target: Target<'a>) -> Self {
        let mut changes = vec![[0; 3]; ops.len()];
        let mut current = [0; 3];
        for stay in graph.stays.iter().filter(|stay| stay.outlasts || !stay.users.is_empty()) {
            let (file, width) = (stay.class.file as usize, stay.class.width);
            match stay.defined_by {
                Some(at) => changes[at][file] += width as i32,
                None => current[file] += width,
            }
            if let Some(&last) = stay.users.last().filter(|_| !stay.outlasts) {
                changes[last][file] -= width as i32;
            }
        }
        let after = changes.iter().scan(current, |now: &mut Pressure, change| {
            *now = std::array::from_fn(|file| now[file].wrapping_add_signed(change[file]));
            Some(*now)
        });
        let (cycles, pressure) = (vec![None; ops.len()], after.collect());
        Self { ops, graph, target, cycles, oldest: 0, pressure, current }
    }

    /// Issues the first `count` operations.
    fn issue_all(&mut self, count: usize) {
        let (ops, target) = (self.ops, self.target);
        let mut after = vec![Vec::new(); ops.len()];
        let mut height: Vec<Cycle> = ops.iter().map(|op| op.latency.into()).collect();
        for (at, before) in self.graph.before.iter().enumerate().rev() {
            for &Dependence { on, latency } in before {
                height[on] = height[on].max(height[at] + latency);
                after[on].push((at, latency));
            }
        }
        let mut waiting: Vec<_> = self.graph.before.iter().map(|before| before.len()).collect();
        let (mut ready, mut units) = (vec![0; ops.len()], Units::default());
        // The operations in the window that wait for no other, the most urgent first.
        let mut released: Vec<usize> = Vec::new();
        let release = |released: &mut Vec<usize>, at: usize| {
            let rank = |at: usize| (Reverse(height[at]), at);
            released.insert(released.partition_point(|&other| rank(other) < rank(at)), at);
        };
        let (mut now, mut admitted, mut refused) = (0, 0, Vec::new());
        while self.oldest < count {
            let end = count.min(self.oldest + WINDOW);
            (admitted..end)
                .filter(|&at| waiting[at] == 0)
                .for_each(|at| release(&mut released, at));
            admitted = end;
            refused.clear();
            let mut has_issued = false;
            loop {
                let is_due =
                    |at: usize| ready[at] <= now && units.earliest(&ops[at], target) <= now;
                let Some(place) =
                    released.iter().position(|&at| is_due(at) && self.admit(at, &mut refused))
                else {
                    break;
                };
                let at = released.remove(place);
                self.cycles[at] = Some(now);
                while self.cycles.get(self.oldest).is_some_and(Option::is_some) {
                    self.oldest += 1;
                }
                units.take(&ops[at], target, now);
                has_issued = true;
                for &(later, latency) in &after[at] {
                    ready[later] = ready[later].max(now + latency);
                    waiting[later] -= 1;
                    if waiting[later] == 0 && later < admitted {
                        release(&mut released, later);
                    }
                }
            }
            let times = released.iter().map(|&at| ready[at].max(units.earliest(&ops[at], target)));
            now = times.filter(|&time| time > now && !has_issued).min().unwrap_or(now + 1);
        }
    }

    /// Takes the registers for operation `at` to issue next, unless there are too few.
    fn admit(&mut self, at: usize, refused: &mut Vec<usize>) -> bool {
        if at != self.oldest && (refused.len() >= MAX_REFUSALS || refused.contains(&at)) {
            return false;
        }
        let changes = self.changes(at);
        let changed = |mut pressure: Pressure, position: usize| {
            for &(_, file, width) in changes.iter().filter(|change| change.0 <= position) {
                pressure[file] = pressure[file].wrapping_add_signed(width);
            }
            pressure
        };
        let capacity = self.target.capacity();
        let fits = |pressure: Pressure| {
            pressure.iter().zip(capacity).all(|(&taken, limit)| taken <= limit)
        };
        let overtaken = (self.oldest..at).filter(|&other| self.cycles[other].is_none());
        let current = changed(self.current, 0);
        if !fits(current) || !overtaken.clone().all(|it| fits(changed(self.pressure[it], it + 1))) {
            assert_ne!(at, self.oldest, "the order of the program fits the registers");
            refused.push(at);
            return false;
        }
        overtaken.for_each(|it| self.pressure[it] = changed(self.pressure[it], it + 1));
        self.current = current;
        true
    }

    /// What issuing `at` next would change. Position 0 is the present, and position `n + 1` is just
    /// after operation `n`.
    fn changes(&self, at: usize) -> smallvec::SmallVec<[Change; 4]> {
        let stays = |numbers: &'a [usize]| numbers.iter().map(|&stay| &self.graph.stays[stay]);
        let used =
            stays(&self.graph.writes[at]).filter(|stay| stay.outlasts || !stay.users.is_empty());
        let taken = used.map(|stay| (0, stay.class.file as usize, stay.class.width as i32));
        let freed = stays(&self.graph.reads[at]).filter(|stay| !stay.outlasts).filter_map(|stay| {
            let is_left = |&&user: &&usize| user != at && self.cycles[user].is_none();
            let mut users = stay.users.iter().rev().take_while(|&&user| user >= self.oldest);
            let position = users.find(is_left).map_or(0, |user| user + 1);
            (position <= at).then_some((
                position,
                stay.class.file as usize,
                -(stay.class.width as i32),
            ))
        });
        taken.chain(freed).collect()
    }
}
