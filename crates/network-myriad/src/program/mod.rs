//! Straight-line programs for one vector of four 32-bit lanes, from which elementwise kernels are
//! made. Each instruction is one operation of a SHAVE, but for `IfLess`, which is two.

mod functions;

use std::{cell::RefCell, ops};

use corefield_myriad::{F32x4, I32x4, Shave};

use crate::storage::Storage;

/// The lanes that a program works on.
pub(crate) const LANES: usize = 4;

/// The number of the instruction that gives a value.
type Source = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    /// This and `Max` give their second operand if either is NaN.
    Min,
    Max,
}

/// Whether lanes are read as `f32` or as `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Real,
    Integer,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Opcode {
    /// Reads the input of this number.
    Load(usize),
    Constant(i32),
    /// From the fp16 lanes that `Load` gave to fp32.
    Widen,
    Arithmetic(Kind, Arithmetic),
    Divide,
    Root,
    And,
    Or,
    Xor,
    ShiftLeft(u32),
    ShiftRight(u32),
    /// To this kind from the other. A real number goes to the nearest integer, and saturates.
    Convert(Kind),
    /// The third operand where the first is less than the second, and elsewhere the fourth.
    IfLess(Kind),
}

impl Opcode {
    /// Issues the operation. The kernel itself issues a `Load`, and a `Widen` with it.
    #[inline(always)]
    pub fn issue(self, shave: &mut Shave, operand: impl Fn(usize) -> I32x4) -> I32x4 {
        let real = |index: usize| -> F32x4 { operand(index).reinterpret() };
        macro_rules! arithmetic {
            ($operator:expr, $read:expr) => {
                match $operator {
                    Arithmetic::Add => shave.add($read(0), $read(1)),
                    Arithmetic::Sub => shave.sub($read(0), $read(1)),
                    Arithmetic::Mul => shave.mul($read(0), $read(1)),
                    Arithmetic::Min => shave.min($read(0), $read(1)),
                    Arithmetic::Max => shave.max($read(0), $read(1)),
                }
            };
        }
        match self {
            Self::Load(_) | Self::Widen => unreachable!("the kernel knows where its inputs are"),
            Self::Constant(bits) => I32x4::splat(bits),
            Self::Arithmetic(Kind::Real, operator) => arithmetic!(operator, real).reinterpret(),
            Self::Arithmetic(Kind::Integer, operator) => arithmetic!(operator, operand),
            Self::Divide => shave.div(real(0), real(1)).reinterpret(),
            Self::Root => shave.sqrt(real(0)).reinterpret(),
            Self::And => shave.and(operand(0), operand(1)),
            Self::Or => shave.or(operand(0), operand(1)),
            Self::Xor => shave.xor(operand(0), operand(1)),
            Self::ShiftLeft(bits) => shave.shl(operand(0), bits),
            Self::ShiftRight(bits) => shave.shr(operand(0), bits),
            Self::Convert(Kind::Real) => shave.convert::<f32, _, _>(operand(0)).reinterpret(),
            Self::Convert(Kind::Integer) => shave.convert(real(0)),
            Self::IfLess(kind) => {
                let mask = match kind {
                    Kind::Real => shave.less(real(0), real(1)),
                    Kind::Integer => shave.less(operand(0), operand(1)),
                };
                shave.select(mask, operand(2), operand(3))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub opcode: Opcode,
    pub operands: Vec<Source>,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub instructions: Vec<Instruction>,
    pub result: Source,
}

/// A program that is being written.
#[derive(Default)]
pub(crate) struct Writer(RefCell<Vec<Instruction>>);

impl Program {
    /// The program that `write` makes of inputs in those types. All loads come first, so that their
    /// latencies overlap.
    pub fn new(
        inputs: &[Storage],
        write: impl for<'a> FnOnce(&'a Writer, &[Term<'a>]) -> Term<'a>,
    ) -> Self {
        let writer = Writer::default();
        let load = |(index, storage): (usize, &Storage)| {
            let kind = if storage.is_float() { Kind::Real } else { Kind::Integer };
            writer.emit(kind, Opcode::Load(index), &[])
        };
        let mut terms: Vec<Term> = inputs.iter().enumerate().map(load).collect();
        for (term, _) in terms.iter_mut().zip(inputs).filter(|(_, own)| **own == Storage::F16) {
            *term = term.unary(Opcode::Widen);
        }
        let result = write(&writer, &terms).source;
        Self { instructions: writer.0.into_inner(), result }
    }

    /// The most values that are in registers at once. Constants take none.
    pub fn registers(&self) -> usize {
        let mut is_live = vec![false; self.instructions.len()];
        is_live[self.result] = true;
        let (mut live, mut most) = (1, 1);
        for (index, Instruction { operands, .. }) in self.instructions.iter().enumerate().rev() {
            for &operand in operands {
                let is_constant = matches!(self.instructions[operand].opcode, Opcode::Constant(_));
                live +=
                    usize::from(!is_constant && !std::mem::replace(&mut is_live[operand], true));
            }
            most = most.max(live + usize::from(!is_live[index]));
            live -= usize::from(is_live[index]);
        }
        most
    }
}

impl Writer {
    fn emit(&self, kind: Kind, opcode: Opcode, operands: &[Term]) -> Term<'_> {
        let mut instructions = self.0.borrow_mut();
        let operands = operands.iter().map(|term| term.source).collect();
        instructions.push(Instruction { opcode, operands });
        Term { writer: self, source: instructions.len() - 1, kind }
    }

    pub fn real(&self, number: f32) -> Term<'_> {
        self.emit(Kind::Real, Opcode::Constant(number.to_bits() as i32), &[])
    }

    pub fn integer(&self, number: i32) -> Term<'_> {
        self.emit(Kind::Integer, Opcode::Constant(number), &[])
    }
}

/// A value in a program that is being written. Operators on terms add instructions to it.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    writer: &'a Writer,
    source: Source,
    pub kind: Kind,
}

/// A term, or a number that becomes a constant.
pub(crate) trait Operand<'a> {
    fn term(self, writer: &'a Writer) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn term(self, _: &'a Writer) -> Self {
        self
    }
}

impl<'a> Operand<'a> for f32 {
    fn term(self, writer: &'a Writer) -> Term<'a> {
        writer.real(self)
    }
}

impl<'a> Operand<'a> for i32 {
    fn term(self, writer: &'a Writer) -> Term<'a> {
        writer.integer(self)
    }
}

impl<'a> Term<'a> {
    fn unary(self, opcode: Opcode) -> Self {
        self.writer.emit(self.kind, opcode, &[self])
    }

    fn binary(self, opcode: Opcode, other: impl Operand<'a>) -> Self {
        self.writer.emit(self.kind, opcode, &[self, other.term(self.writer)])
    }

    fn arithmetic(self, operator: Arithmetic, other: impl Operand<'a>) -> Self {
        self.binary(Opcode::Arithmetic(self.kind, operator), other)
    }

    /// Its bits, if it is a constant.
    pub fn constant(self) -> Option<i32> {
        match self.writer.0.borrow()[self.source].opcode {
            Opcode::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// The same bits as another kind, at no cost.
    pub fn read_as(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// The same number as another kind. A real number goes to the nearest integer.
    pub fn convert(self, kind: Kind) -> Self {
        if kind == self.kind { self } else { self.unary(Opcode::Convert(kind)).read_as(kind) }
    }

    /// No more than `limit`. NaN stays NaN.
    pub fn at_most(self, limit: impl Operand<'a>) -> Self {
        limit.term(self.writer).arithmetic(Arithmetic::Min, self)
    }

    /// No less than `limit`. NaN stays NaN.
    pub fn at_least(self, limit: impl Operand<'a>) -> Self {
        limit.term(self.writer).arithmetic(Arithmetic::Max, self)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Opcode::Root)
    }

    pub fn if_less(
        self,
        other: impl Operand<'a>,
        yes: impl Operand<'a>,
        no: impl Operand<'a>,
    ) -> Self {
        let Self { writer, kind, .. } = self;
        let operands = [self, other.term(writer), yes.term(writer), no.term(writer)];
        writer.emit(operands[2].kind, Opcode::IfLess(kind), &operands)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<'a, T: Operand<'a>> ops::$name<T> for Term<'a> {
            type Output = Self;
            fn $method(self, $b: T) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.arithmetic(Arithmetic::Add, b);
    Sub sub |a, b| a.arithmetic(Arithmetic::Sub, b);
    Mul mul |a, b| a.arithmetic(Arithmetic::Mul, b);
    Div div |a, b| a.binary(Opcode::Divide, b);
    BitAnd bitand |a, b| a.binary(Opcode::And, b);
    BitOr bitor |a, b| a.binary(Opcode::Or, b);
    BitXor bitxor |a, b| a.binary(Opcode::Xor, b);
}
