//! Lane programs: the 32-bit integer instructions that each core runs on its element.

mod float;
mod functions;
mod long;
mod word;

pub(crate) use float::{BIAS, Float};
pub(crate) use long::Long;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
pub(crate) use word::Word;

/// An operand: an immediate, or the result of an earlier instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Number(i32),
    Result(usize),
}

impl From<i32> for Term {
    fn from(number: i32) -> Self {
        Self::Number(number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Opcode {
    /// This core's element of the step's input with that number.
    Load(usize),
    /// The entry of the table with that number.
    Lookup(usize),
    Abs,
    Clamp(i32, i32),
    LeadingZeros,
    /// The square root, rounded down, with that many fraction bits in operand and result.
    Sqrt(u32),
    /// The exponential, likewise.
    Exp(u32),
    /// The natural logarithm, likewise.
    Log(u32),
    /// With 30 fraction bits, of an angle where 2^32 is a whole turn.
    Sine,
    Cosine,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    /// The quotient with that many fraction bits, rounded toward zero and saturated.
    Div(u32),
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
    /// The 64-bit product, shifted right, rounded half to even, and saturated.
    MulShift(u32),
    /// The same, with the shift as a third operand.
    MulShiftBy,
    /// The 64-bit product, shifted right and wrapped.
    MulFloor(u32),
    /// The third operand if the first is less than the second, and otherwise the fourth.
    IfLess,
    /// The third operand if the first equals the second, and otherwise the fourth.
    IfEqual,
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub opcode: Opcode,
    pub operands: SmallVec<[Term; 4]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub instructions: Vec<Instruction>,
    /// Held in each core's register file, and of at most 256 words each.
    pub tables: Vec<Vec<i32>>,
    /// The plan's buffer that holds the tables, once the program is final.
    pub table_buffer: Option<usize>,
    pub result: Term,
    /// Whether the result may be out of its buffer's range, and relies on the store to wrap it.
    pub wraps: bool,
}

impl Default for Program {
    fn default() -> Self {
        Self {
            instructions: Vec::new(),
            tables: Vec::new(),
            table_buffer: None,
            result: Term::Number(0),
            wraps: false,
        }
    }
}

impl Program {
    /// The program that gives its first input.
    pub fn identity() -> Self {
        Self::of(|_, x| x)
    }

    /// The program that `write` makes of its first input.
    pub fn of(write: impl FnOnce(&mut Self, Term) -> Term) -> Self {
        let mut program = Self::default();
        let first = program.load(0);
        program.result = write(&mut program, first);
        program
    }

    pub fn load(&mut self, input: usize) -> Term {
        self.push(Opcode::Load(input), &[])
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.instructions[..], [Instruction { opcode: Opcode::Load(0), .. }])
            && self.result == Term::Result(0)
    }

    /// Adds an instruction, unless its result is known already.
    pub fn push(&mut self, opcode: Opcode, operands: &[Term]) -> Term {
        if let Some(known) = fold(opcode, operands) {
            return known;
        }
        self.instructions.push(Instruction { opcode, operands: SmallVec::from_slice(operands) });
        Term::Result(self.instructions.len() - 1)
    }

    /// A two-operand instruction, left out where it would change nothing.
    pub fn apply(&mut self, opcode: Opcode, a: impl Into<Term>, b: impl Into<Term>) -> Term {
        use Opcode::{Add, And, Max, Min, Mul, MulShift, Or, ShiftLeft, ShiftRight, Sub, Xor};
        match (opcode, a.into(), b.into()) {
            (Add | Sub | Or | Xor | ShiftLeft | ShiftRight, a, Term::Number(0))
            | (Mul, a, Term::Number(1))
            | (Min, a, Term::Number(i32::MAX))
            | (Max, a, Term::Number(i32::MIN)) => a,
            (MulShift(shift), a, Term::Number(factor)) if i64::from(factor) == 1 << shift => a,
            (
                Add | Mul | And | Or | Xor | Min | Max | MulShift(_),
                a @ Term::Number(_),
                b @ Term::Result(_),
            ) => self.apply(opcode, b, a),
            (_, a, b) => self.push(opcode, &[a, b]),
        }
    }

    pub fn clamp(&mut self, x: Term, low: i32, high: i32) -> Term {
        if (low, high) == (i32::MIN, i32::MAX) {
            x
        } else {
            self.push(Opcode::Clamp(low, high), &[x])
        }
    }

    /// Adds a table, and gives the opcode that reads it.
    pub fn table(&mut self, entries: Vec<i32>) -> Opcode {
        Opcode::Lookup(self.tables.iter().position(|own| *own == entries).unwrap_or_else(|| {
            self.tables.push(entries);
            self.tables.len() - 1
        }))
    }

    /// The register-file words that its tables take.
    pub fn table_words(&self) -> usize {
        self.tables.iter().map(Vec::len).sum()
    }

    /// The same program without instructions that repeat an earlier one, or that the result does
    /// not depend on.
    pub fn tidied(mut self) -> Self {
        let renumber = |term: &mut Term, places: &[usize]| {
            if let Term::Result(index) = term {
                *index = places[*index];
            }
        };
        let count = self.instructions.len();
        let mut seen = FxHashMap::with_capacity_and_hasher(count, FxBuildHasher);
        let mut firsts = Vec::with_capacity(count);
        for (index, Instruction { opcode, operands }) in self.instructions.iter_mut().enumerate() {
            operands.iter_mut().for_each(|term| renumber(term, &firsts));
            firsts.push(*seen.entry((*opcode, operands.clone())).or_insert(index));
        }
        renumber(&mut self.result, &firsts);

        let mut live = vec![false; self.instructions.len()];
        let mut pending = vec![self.result];
        while let Some(term) = pending.pop() {
            if let Term::Result(index) = term
                && !std::mem::replace(&mut live[index], true)
            {
                pending.extend(&self.instructions[index].operands);
            }
        }
        let (mut places, mut kept) = (Vec::with_capacity(count), 0);
        self.instructions.retain_mut(|instruction| {
            let is_live = live[places.len()];
            places.push(kept);
            kept += usize::from(is_live);
            instruction.operands.iter_mut().for_each(|term| renumber(term, &places));
            is_live
        });
        renumber(&mut self.result, &places);
        self
    }

    /// Goes on with `next`, whose inputs become those that `renumber` gives; where it gives none,
    /// they become this program's result.
    pub fn then(&mut self, next: &Self, renumber: impl Fn(usize) -> Option<usize>) {
        let mut results: Vec<Term> = Vec::new();
        let translate = |results: &[Term], term: Term| match term {
            Term::Result(index) => results[index],
            number => number,
        };
        for Instruction { opcode, operands } in &next.instructions {
            let operands: SmallVec<[Term; 4]> =
                operands.iter().map(|&term| translate(&results, term)).collect();
            results.push(match *opcode {
                Opcode::Load(input) => match renumber(input) {
                    Some(input) => self.load(input),
                    None => self.result,
                },
                Opcode::Lookup(table) => {
                    self.push(Opcode::Lookup(self.tables.len() + table), &operands)
                }
                opcode => self.push(opcode, &operands),
            });
        }
        self.tables.extend(next.tables.iter().cloned());
        (self.result, self.wraps) = (translate(&results, next.result), next.wraps);
    }
}

/// The result of an instruction whose deciding operands are immediates.
fn fold(opcode: Opcode, operands: &[Term]) -> Option<Term> {
    use Term::Number;
    Some(Number(match (opcode, operands) {
        (Opcode::IfLess, &[Number(a), Number(b), yes, no]) => {
            return Some(if a < b { yes } else { no });
        }
        (Opcode::IfEqual, &[Number(a), Number(b), yes, no]) => {
            return Some(if a == b { yes } else { no });
        }
        (Opcode::LeadingZeros, &[Number(a)]) => a.leading_zeros() as i32,
        (_, &[Number(a), Number(b)]) => match opcode {
            Opcode::Add => a.wrapping_add(b),
            Opcode::Sub => a.wrapping_sub(b),
            Opcode::And => a & b,
            Opcode::Xor => a ^ b,
            Opcode::Min => a.min(b),
            Opcode::Max => a.max(b),
            Opcode::ShiftLeft => a.unbounded_shl(b as u32),
            Opcode::ShiftRight => a.unbounded_shr(b as u32),
            _ => return None,
        },
        _ => return None,
    }))
}
