//! Integers as sums of terms, which tell addresses apart and show how they step through a loop.

use corefield_myriad_ir::{Binary, Function, Operation, Symbol, Type, Value};
use smallvec::{SmallVec, smallvec};

use crate::loops::Loops;

/// A sum of more terms than this is treated as a value of its own.
const MAX_TERMS: usize = 6;

/// A number that is not taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    Value(Value),
    Global(u32),
    Function(u32),
    Frame,
}

impl From<Symbol> for Atom {
    fn from(symbol: Symbol) -> Self {
        match symbol {
            Symbol::Global(id) => Self::Global(id.0),
            Symbol::Function(id) => Self::Function(id.0),
        }
    }
}

/// `atom * times * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term {
    pub atom: Atom,
    /// A value from outside the loop, such as the stride of a matrix.
    pub times: Option<Value>,
    pub scale: i32,
}

impl Term {
    pub fn is_plain(&self) -> bool {
        self.times.is_none() && self.scale == 1
    }
}

pub(crate) type Terms = SmallVec<[Term; 2]>;

/// A sum of terms, in order, and a constant. All of it wraps at 32 bits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linear {
    pub terms: Terms,
    pub constant: i32,
}

impl Linear {
    fn of(atom: Atom, constant: i32) -> Self {
        Self { terms: smallvec![Term { atom, times: None, scale: 1 }], constant }
    }

    fn scaled(mut self, scale: i32) -> Self {
        self.terms.iter_mut().for_each(|term| term.scale = term.scale.wrapping_mul(scale));
        self.terms.retain(|term| term.scale != 0);
        Self { constant: self.constant.wrapping_mul(scale), ..self }
    }

    fn plus(mut self, other: Self) -> Self {
        for term in other.terms {
            let is_alike = |own: &&mut Term| (own.atom, own.times) == (term.atom, term.times);
            match self.terms.iter_mut().find(is_alike) {
                Some(own) => own.scale = own.scale.wrapping_add(term.scale),
                None => self.terms.push(term),
            }
        }
        self.terms.retain(|term| term.scale != 0);
        self.terms.sort_unstable();
        Self { constant: self.constant.wrapping_add(other.constant), ..self }
    }

    fn times(mut self, factor: Value) -> Option<Self> {
        for term in &mut self.terms {
            term.times.replace(factor).is_none().then_some(())?;
        }
        let rest = Self::of(Atom::Value(factor), 0).scaled(std::mem::take(&mut self.constant));
        Some(self.plus(rest))
    }
}

/// What a sum gains in each turn of a loop.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub constant: i32,
    /// The values from outside the loop that it also depends on.
    pub factors: SmallVec<[Atom; 2]>,
}

impl Step {
    pub fn known(&self) -> Option<i32> {
        self.factors.is_empty().then_some(self.constant)
    }
}

/// The sum that each `I32` of a function is.
pub(crate) struct Sums<'a> {
    function: &'a Function,
    loops: &'a Loops,
    /// Absent for a value that is not taken apart.
    sums: Vec<Option<Linear>>,
    /// The block that defines each value.
    blocks: Vec<usize>,
    /// The number of each value that is a block's parameter.
    parameters: Vec<Option<u32>>,
}

impl<'a> Sums<'a> {
    pub fn find(function: &'a Function, loops: &'a Loops) -> Self {
        let count = function.types.len();
        let (blocks, parameters) = (vec![0; count], vec![None; count]);
        let mut this = Self { function, loops, sums: vec![None; count], blocks, parameters };
        for (at, block) in function.blocks.iter().enumerate() {
            for (number, parameter) in block.parameters.iter().enumerate() {
                this.blocks[parameter.0 as usize] = at;
                this.parameters[parameter.0 as usize] = Some(number as u32);
            }
            for instruction in &block.instructions {
                for result in instruction.results.iter().map(|value| value.0 as usize) {
                    this.blocks[result] = at;
                    if function.types[result] == Type::I32 {
                        let sum = this.take_apart(&instruction.operation, at);
                        this.sums[result] = sum.filter(|sum| sum.terms.len() <= MAX_TERMS);
                    }
                }
            }
        }
        this
    }

    fn take_apart(&self, operation: &Operation, block: usize) -> Option<Linear> {
        let (binary, first, second) = match *operation {
            Operation::Constant(bits) => {
                return Some(Linear { constant: bits as i32, ..Linear::default() });
            }
            Operation::Address(symbol, offset) => return Some(Linear::of(symbol.into(), offset)),
            Operation::Frame(offset) => return Some(Linear::of(Atom::Frame, offset as i32)),
            Operation::Binary(binary, first, second) => (binary, first, second),
            _ => return None,
        };
        let (a, b) = (self.seen_from(first, block), self.seen_from(second, block));
        let is_outside = |value| {
            self.loops.of_block[block].is_some_and(|around| self.is_invariant(value, around))
        };
        match binary {
            Binary::Add => Some(a.plus(b)),
            Binary::Sub => Some(a.plus(b.scaled(-1))),
            Binary::Shl if b.terms.is_empty() => {
                Some(a.scaled(1_i32.wrapping_shl(b.constant as u32)))
            }
            Binary::Mul if b.terms.is_empty() => Some(a.scaled(b.constant)),
            Binary::Mul if a.terms.is_empty() => Some(b.scaled(a.constant)),
            Binary::Mul if is_outside(second) => a.times(second),
            Binary::Mul if is_outside(first) => b.times(first),
            _ => None,
        }
    }

    /// The sum that `value` is where `block` uses it. What was computed before the block's loop is
    /// already in a register, and is not taken apart.
    pub fn seen_from(&self, value: Value, block: usize) -> Linear {
        let home = self.loops.of_block[self.blocks[value.0 as usize]];
        let is_address = |term: &Term| term.is_plain() && !matches!(term.atom, Atom::Value(_));
        match &self.sums[value.0 as usize] {
            Some(sum) if home == self.loops.of_block[block] => sum.clone(),
            Some(sum) if sum.terms.len() <= 1 && sum.terms.iter().all(is_address) => sum.clone(),
            _ => Linear::of(Atom::Value(value), 0),
        }
    }

    fn is_invariant(&self, value: Value, number: usize) -> bool {
        !self.loops.contains(number, self.blocks[value.0 as usize])
    }

    /// Which parameter of the loop's header `atom` is.
    pub fn header_parameter(&self, atom: Atom, number: usize) -> Option<usize> {
        let Atom::Value(Value(index)) = atom else { return None };
        let parameter = self.parameters[index as usize]? as usize;
        (self.blocks[index as usize] == self.loops.all[number].header).then_some(parameter)
    }

    /// What `terms` gain in each turn of a loop, if that is the same for every turn.
    pub fn step(&self, terms: &[Term], number: usize) -> Option<Step> {
        let mut step = Step::default();
        for term in terms.iter().filter(|term| self.varies(term.atom, number)) {
            let gain = self.gain(term.atom, number)?;
            step.constant = step.constant.wrapping_add(gain.constant.wrapping_mul(term.scale));
            step.factors.extend(gain.terms.iter().map(|term| term.atom));
            let times = gain.terms.iter().chain([term]).filter_map(|term| term.times);
            step.factors.extend(times.map(Atom::Value));
        }
        Some(step)
    }

    fn varies(&self, atom: Atom, number: usize) -> bool {
        matches!(atom, Atom::Value(value) if !self.is_invariant(value, number))
    }

    /// What an induction variable gains in each turn, or `None` if `atom` is not one.
    fn gain(&self, atom: Atom, number: usize) -> Option<Linear> {
        let (parameter, this) = (self.header_parameter(atom, number)?, &self.loops.all[number]);
        let (&[latch], true) = (&this.latches[..], this.is_reducible) else { return None };
        let edges = self.function.blocks[latch].terminator.edges();
        let back = edges.iter().find(|edge| edge.block.0 as usize == this.header)?;
        let next = self.seen_from(back.arguments[parameter], latch);
        let gain = next.plus(Linear::of(atom, 0).scaled(-1));
        (!gain.terms.iter().any(|term| self.varies(term.atom, number))).then_some(gain)
    }
}
