//! Writing lane programs with Rust's operators, for routines too long to read as calls.

use std::{cell::RefCell, ops};

use super::{Opcode, Program, Term};

/// A 32-bit value in a program under construction. Operating on it adds instructions.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    program: &'a RefCell<Program>,
    term: Term,
}

impl From<Word<'_>> for Term {
    fn from(word: Word) -> Self {
        word.term
    }
}

impl Program {
    /// Adds the instructions that `write` issues on `terms`, and gives their result.
    pub fn write<const N: usize>(
        &mut self,
        terms: [Term; N],
        write: impl for<'a> FnOnce([Word<'a>; N]) -> Word<'a>,
    ) -> Term {
        let program = RefCell::new(std::mem::take(self));
        let result = write(terms.map(|term| Word { program: &program, term })).term;
        *self = program.into_inner();
        result
    }

    /// The program that `write` makes of its first `N` inputs.
    pub fn on_words<const N: usize>(write: impl for<'a> FnOnce([Word<'a>; N]) -> Word<'a>) -> Self {
        let mut program = Self::default();
        let inputs = std::array::from_fn(|input| program.load(input));
        program.result = program.write(inputs, write);
        program
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $opcode:ident),*) => {$(
        impl<T: Into<Term>> ops::$name<T> for Word<'_> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.apply(Opcode::$opcode, other)
            }
        }
    )*};
}
operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
    Shl shl ShiftLeft, Shr shr ShiftRight
);

impl Word<'_> {
    /// Another value in the same program.
    pub fn other(self, term: impl Into<Term>) -> Self {
        Self { term: term.into(), ..self }
    }

    /// The step's input with that number.
    pub fn input(self, input: usize) -> Self {
        self.other(self.program.borrow_mut().load(input))
    }

    pub fn unary(self, opcode: Opcode) -> Self {
        self.other(self.program.borrow_mut().push(opcode, &[self.term]))
    }

    pub fn apply(self, opcode: Opcode, other: impl Into<Term>) -> Self {
        self.other(self.program.borrow_mut().apply(opcode, self.term, other))
    }

    pub fn min(self, other: impl Into<Term>) -> Self {
        self.apply(Opcode::Min, other)
    }

    pub fn max(self, other: impl Into<Term>) -> Self {
        self.apply(Opcode::Max, other)
    }

    pub fn leading_zeros(self) -> Self {
        self.unary(Opcode::LeadingZeros)
    }

    /// Negated if `sign` is negative.
    pub fn times_sign_of(self, sign: Self) -> Self {
        sign.if_less(0, self.other(0) - self, self)
    }

    /// `self * factor / 2^shift`, rounded half to even and saturated. The shift stops at 0 and 62.
    pub fn scaled(self, factor: impl Into<Term>, shift: impl Into<Term>) -> Self {
        let operands = [self.term, factor.into(), shift.into()];
        self.other(self.program.borrow_mut().push(Opcode::MulShiftBy, &operands))
    }

    pub fn look_up(self, entries: Vec<i32>) -> Self {
        let table = self.program.borrow_mut().table(entries);
        self.unary(table)
    }

    pub fn if_less(self, b: impl Into<Term>, yes: impl Into<Term>, no: impl Into<Term>) -> Self {
        let operands = [self.term, b.into(), yes.into(), no.into()];
        self.other(self.program.borrow_mut().push(Opcode::IfLess, &operands))
    }

    pub fn if_equal(self, b: impl Into<Term>, yes: impl Into<Term>, no: impl Into<Term>) -> Self {
        let operands = [self.term, b.into(), yes.into(), no.into()];
        self.other(self.program.borrow_mut().push(Opcode::IfEqual, &operands))
    }
}
