//! The registers as one run of operations sees them, with the spills and reloads that it needs.

use corefield_myriad_ir::{LineId, Type};
use rustc_hash::FxHashMap;

use super::liveness::Live;
use crate::{
    code::{Class, Code, Effect, File, Op, Pressure, Recipe, Register},
    target::{Kind, Target},
};

const NEVER: u64 = u64::MAX;

/// A value that is in a register. Every other live value is a constant, or is on the stack.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub register: Register,
    /// Whether the stack has it too.
    pub is_stored: bool,
    /// The position of the operation that next reads it.
    pub next_use: u64,
}

pub(super) struct Spiller<'a> {
    code: &'a mut Code,
    target: Target<'a>,
    held: Vec<Held>,
    /// The bytes of each value that has a place on the stack.
    slots: &'a mut FxHashMap<Register, u32>,
    ops: Vec<Op>,
    /// Where the operations that it adds come from.
    pub line: LineId,
    origin: Option<u32>,
}

impl<'a> Spiller<'a> {
    pub fn new(
        code: &'a mut Code,
        target: Target<'a>,
        held: Vec<Held>,
        slots: &'a mut FxHashMap<Register, u32>,
    ) -> Self {
        Self { code, target, held, slots, ops: Vec::new(), line: LineId(0), origin: None }
    }

    pub fn finish(self) -> (Vec<Op>, Vec<Held>) {
        (self.ops, self.held)
    }

    /// Takes `ops` in order. `live` is what must outlast them, in a register or on the stack.
    pub fn run(&mut self, ops: Vec<Op>, live: &Live) {
        let mut uses: FxHashMap<Register, u64> = FxHashMap::default();
        let next = |uses: &FxHashMap<Register, u64>, register: Register| {
            let beyond = || live.get(&register).map(|&it| ops.len() as u64 + u64::from(it));
            uses.get(&register).copied().or_else(beyond).unwrap_or(NEVER)
        };
        // The next use of each operand and result, in the order in which they are popped below.
        let mut later = Vec::new();
        for (position, op) in ops.iter().enumerate().rev() {
            later.extend(op.operands.iter().chain(&op.results).rev().map(|&it| next(&uses, it)));
            uses.extend(op.operands.iter().map(|&operand| (operand, position as u64)));
        }
        self.held.iter_mut().for_each(|held| held.next_use = next(&uses, held.register));
        self.held.retain(|held| held.next_use != NEVER);
        for op in ops {
            (self.line, self.origin) = (op.line, op.origin);
            for &operand in &op.operands {
                if !self.holds(operand) {
                    self.make_room(
                        self.code.pressure([operand]),
                        self.target.capacity(),
                        &op.operands,
                    );
                    self.reload_if_missing(operand);
                }
            }
            for (&operand, next_use) in op.operands.iter().zip(std::iter::from_fn(|| later.pop())) {
                let held = self.held.iter_mut().find(|held| held.register == operand);
                held.expect("operands keep their registers").next_use = next_use;
            }
            self.held.retain(|held| held.next_use != NEVER);
            if op.clobbers() {
                self.make_room([0; 3], self.target.preserved(), &[]);
            }
            // A result may take the register of an operand, which is stored first if it lives on.
            self.make_room(
                self.code.pressure(op.results.iter().copied()),
                self.target.capacity(),
                &[],
            );
            let results = op.results.iter().zip(std::iter::from_fn(|| later.pop()));
            let used = results.filter(|&(_, next_use)| next_use != NEVER);
            self.held.extend(used.map(|(&register, next_use)| Held {
                register,
                is_stored: false,
                next_use,
            }));
            self.ops.push(op);
        }
    }

    pub fn holds(&self, register: Register) -> bool {
        self.held.iter().any(|held| held.register == register)
    }

    /// Frees registers until `extra` more would be within `limit`.
    fn make_room(&mut self, extra: Pressure, limit: Pressure, protected: &[Register]) {
        let mut taken = self.code.pressure(self.held.iter().map(|held| held.register));
        for (at, file) in File::ALL.into_iter().enumerate() {
            while taken[at] + extra[at] > limit[at] {
                let may_go = |&(_, held): &(usize, &Held)| {
                    let class = self.code.class(held.register);
                    class.file == file && class.width > 0 && !protected.contains(&held.register)
                };
                let candidates = self.held.iter().enumerate().filter(may_go);
                let furthest = candidates.max_by_key(|(_, held)| held.next_use).map(|(at, _)| at);
                let held = self.held.remove(furthest.expect("no operation needs a whole file"));
                taken[at] -= self.code.class(held.register).width;
                self.store(held);
            }
        }
    }

    fn store(&mut self, Held { register, is_stored, .. }: Held) {
        if !is_stored && self.code.constant(register).is_none() {
            let bytes = self.code.class(register).bytes();
            self.slots.insert(register, bytes);
            let op = Op {
                effect: Effect::Spill(register),
                ..self.target.store("spill", bytes, self.line)
            };
            self.add(op, Some(register), None);
        }
    }

    /// Makes sure that the stack has each chosen value that is in a register.
    pub fn store_where(&mut self, is_chosen: impl Fn(Register) -> bool) {
        for held in self.held.clone().into_iter().filter(|held| is_chosen(held.register)) {
            self.store(held);
        }
    }

    /// Frees the registers of all values but the chosen ones.
    pub fn keep_where(&mut self, is_chosen: impl Fn(Register) -> bool) {
        self.held.retain(|held| is_chosen(held.register));
    }

    /// Gives a value a register, which must be free.
    pub fn reload_if_missing(&mut self, register: Register) {
        if !self.holds(register) {
            self.reload(register, register);
            self.held.push(Held { register, is_stored: true, next_use: 0 });
        }
    }

    /// Reloads a value under a new name, as the argument of an edge.
    pub fn reload_as_new(&mut self, register: Register) -> Register {
        let new = self.code.register(self.code.class(register), None);
        self.reload(register, new);
        new
    }

    /// Moves a value into a new register with `op`.
    pub fn copy(&mut self, register: Register, op: Op) -> Register {
        let new = self.code.register(self.code.class(register), None);
        self.add(op, Some(register), Some(new));
        new
    }

    fn reload(&mut self, register: Register, into: Register) {
        let (bytes, line) = (self.code.class(register).bytes(), self.line);
        let make = self.target.op("constant", Kind::Move, Type::I32, line);
        let op = match self.code.constant(register).map(|constant| constant.recipe) {
            None => {
                Op { effect: Effect::Reload(register), ..self.target.load("reload", bytes, line) }
            }
            Some(Recipe::Table) => self.target.load("constant", bytes, line),
            Some(Recipe::Short) => make,
            Some(Recipe::Long) => {
                // The high bits go into the same register, so they need none of their own.
                let high = self.code.register(Class::FLAGS, None);
                self.add(make.clone(), None, Some(high));
                return self.add(make, Some(high), Some(into));
            }
        };
        self.add(op, None, Some(into));
    }

    fn add(&mut self, op: Op, operand: Option<Register>, result: Option<Register>) {
        let (operands, results) = (operand.into_iter().collect(), result.into_iter().collect());
        self.ops.push(Op { operands, results, origin: self.origin, ..op });
    }
}
