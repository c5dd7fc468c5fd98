//! Fitting a task's vectors into the SHAVE's 32 vector registers.
//!
//! A value is *live* from the operation that makes it to the last that uses it. A kernel's values
//! are copied freely, so the simulator learns that one was live only when it is used again. It then
//! looks back for a register that has been free ever since the value's previous use, and takes the
//! one that became free last. If there is none, the value was spilled to the stack and is reloaded.
//!
//! This is the greedy schedule of intervals in order of their ends, which keeps as many intervals as
//! any schedule can. So a kernel with at most 32 live vectors never spills, and any other reloads as
//! seldom as the best allocator for its order of operations would.

use rustc_hash::FxHashMap;

const VECTOR_REGISTERS: usize = 32;
/// The allocator looks back this many operations, which bounds its memory. A value that lies unused
/// for longer is taken to need its register only for the last of them.
const HORIZON: u64 = 1024;
/// The newest values are kept in a table of this size, and older ones only while they are in use.
const RECENT: usize = 4096;

/// Names a vector by the operation that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(u64);

impl ValueId {
    /// A scalar, a mask or a constant, none of which takes a vector register.
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Copy)]
struct Value {
    id: ValueId,
    last_used: u64,
    /// Whether the stack has a copy, so that a further spill needs no store.
    is_on_stack: bool,
}

/// Times are counted in operations.
#[derive(Default)]
pub(super) struct Allocator {
    now: u64,
    /// When each register last became free, earliest first.
    free_since: [u64; VECTOR_REGISTERS],
    /// The value of each of the last operations, at its number less one, modulo the table's size.
    recent: Vec<Value>,
    older: FxHashMap<ValueId, Value>,
    /// The values that had to be reloaded.
    pub spills: u64,
}

impl Allocator {
    /// Takes in one operation. Gives the name of its result, and the vector loads and stores that
    /// it takes to have its operands in registers.
    #[cold]
    #[inline(never)]
    pub fn allocate(&mut self, first: ValueId, second: ValueId, third: ValueId) -> (ValueId, u64) {
        self.now += 1;
        let operands = [first, second, third].into_iter().filter(|&id| id != ValueId::NONE);
        let accesses = operands.map(|id| self.keep_live(id)).sum();
        let result = Value { id: ValueId(self.now), last_used: self.now, is_on_stack: false };
        match self.recent.get_mut(slot(result.id)) {
            None => self.recent.push(result),
            Some(slot) => {
                let displaced = std::mem::replace(slot, result);
                let horizon = self.now - HORIZON;
                if displaced.last_used > horizon {
                    self.older.insert(displaced.id, displaced);
                }
                if self.now.is_multiple_of(RECENT as u64) {
                    self.older.retain(|_, value| value.last_used > horizon);
                }
            }
        }
        (result.id, accesses)
    }

    /// Extends a value's life until now, and gives the loads and stores that this takes.
    #[inline(always)]
    fn keep_live(&mut self, id: ValueId) -> u64 {
        let forgotten = Value { id, last_used: 0, is_on_stack: false };
        let value = match self.recent.get_mut(slot(id)) {
            Some(value) if value.id == id => value,
            _ => self.older.entry(id).or_insert(forgotten),
        };
        let since = std::mem::replace(&mut value.last_used, self.now);
        if since == self.now {
            return 0;
        }
        let since = since.max(self.now.saturating_sub(HORIZON));
        match self.free_since.iter().rposition(|&free| free <= since) {
            Some(register) => {
                self.free_since.copy_within(register + 1.., register);
                self.free_since[VECTOR_REGISTERS - 1] = self.now;
                0
            }
            None => {
                self.spills += 1;
                2 - u64::from(std::mem::replace(&mut value.is_on_stack, true))
            }
        }
    }
}

fn slot(id: ValueId) -> usize {
    (id.0 - 1) as usize % RECENT
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Belady's rule on a known trace: after each operation, keep the live values that are needed
    /// soonest. Operation `n` makes value `n`, and uses the values listed for it.
    fn fewest_reloads(trace: &[[usize; 3]]) -> u64 {
        let (mut held, mut reloads) = (Vec::new(), 0);
        for (now, operands) in trace.iter().enumerate().skip(1) {
            for &operand in operands.iter().filter(|&&operand| operand != 0) {
                if !held.contains(&operand) {
                    reloads += 1;
                    held.push(operand);
                }
            }
            held.push(now);
            let next_use =
                |value: &usize| trace[now + 1..].iter().position(|it| it.contains(value));
            held.retain(|value| next_use(value).is_some());
            held.sort_by_cached_key(next_use);
            held.truncate(VECTOR_REGISTERS);
        }
        reloads
    }

    #[test]
    fn random_traces_reload_as_often_as_beladys_rule_does() {
        let (mut random, mut traces_that_spill) = (fastrand::Rng::with_seed(1), 0);
        for reach in (10..=160).step_by(5) {
            let mut operand = |now: usize| now.saturating_sub(random.usize(1..=reach));
            let trace: Vec<_> = (0..400).map(|now| [(); 3].map(|()| operand(now))).collect();
            let mut allocator = Allocator::default();
            for operands in &trace[1..] {
                let [first, second, third] = operands.map(|value| ValueId(value as u64));
                allocator.allocate(first, second, third);
            }
            assert_eq!(allocator.spills, fewest_reloads(&trace), "operands up to {reach} back");
            traces_that_spill += usize::from(allocator.spills > 0);
        }
        assert!((10..28).contains(&traces_that_spill), "{traces_that_spill}");
    }
}
