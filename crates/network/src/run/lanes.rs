//! Issuing a lane program's instructions to the array.

use corefield_epu::{Epu, Result, Rounding, Table, Var, kernels::Inlet};

use super::memory::Held;
use crate::program::{Instruction, Opcode, Program, Term};

/// A program with its tables in the register files.
pub(super) struct Loaded<'a> {
    epu: &'a Epu,
    program: &'a Program,
    tables: Vec<Table<i32>>,
    /// For each instruction, the last one that reads its result, after which its word is freed.
    last_uses: Vec<usize>,
    results: Vec<Option<Var>>,
}

/// Evaluates `$body` with `$name` bound to a term's immediate or to its register.
macro_rules! with_operand {
    ($frame:expr, $term:expr, |$name:ident| $body:expr) => {
        match $term {
            Term::Number($name) => $body,
            Term::Result(index) => {
                let $name = $frame.register(index);
                $body
            }
        }
    };
}

/// The registers of one run of a program.
struct Frame<'a> {
    instructions: &'a [Instruction],
    results: &'a [Option<Var>],
    first: Option<&'a Var>,
    rest: &'a [Var],
}

impl Frame<'_> {
    fn register(&self, index: usize) -> &Var {
        let register = match self.instructions[index].opcode {
            Opcode::Load(0) => self.first,
            Opcode::Load(input) => self.rest.get(input - 1),
            _ => self.results[index].as_ref(),
        };
        register.expect("a program reads only its inputs and its earlier results")
    }
}

impl<'a> Loaded<'a> {
    /// `stored` holds the program's tables, if it has any.
    pub fn new(epu: &'a Epu, program: &'a Program, stored: Option<&Held>) -> Result<Self> {
        let mut last_uses = vec![0; program.instructions.len()];
        let operands =
            (program.instructions.iter().enumerate()).flat_map(|(reader, instruction)| {
                instruction.operands.iter().map(move |&term| (reader, term))
            });
        for (reader, term) in operands.chain([(usize::MAX, program.result)]) {
            if let Term::Result(index) = term {
                last_uses[index] = reader;
            }
        }
        let mut tables = Vec::new();
        if let Some(Held::I32(stored)) = stored {
            let mut start = 0;
            for length in program.tables.iter().map(Vec::len) {
                let entries = stored.slice(3, start..start + length)?;
                tables.push(epu.table(&Inlet::new(epu, length).request(&entries)?)?);
                start += length;
            }
        }
        let results = last_uses.iter().map(|_| None).collect();
        Ok(Self { epu, program, tables, last_uses, results })
    }

    /// Runs the program on its `first` input and the `rest`.
    pub fn run(&mut self, first: Option<Var>, rest: &[Var]) -> Var {
        let instructions = &self.program.instructions[..];
        for (index, instruction) in instructions.iter().enumerate() {
            let frame = Frame { instructions, results: &self.results, first: first.as_ref(), rest };
            let result = self.issue(instruction, &frame);
            self.results[index] = result.filter(|_| self.last_uses[index] > index);
            for &term in &instruction.operands {
                if let Term::Result(read) = term
                    && self.last_uses[read] == index
                {
                    self.results[read] = None;
                }
            }
        }
        let result = match self.program.result {
            Term::Number(number) => Some(self.epu.splat(number)),
            Term::Result(index) => match instructions[index].opcode {
                Opcode::Load(0) => first,
                Opcode::Load(input) => rest.get(input - 1).cloned(),
                _ => self.results[index].take(),
            },
        };
        result.expect("a program's result is one of its inputs or its own results")
    }

    fn issue(&self, Instruction { opcode, operands }: &Instruction, frame: &Frame) -> Option<Var> {
        let splat;
        let a = match *operands.first()? {
            Term::Result(index) => frame.register(index),
            Term::Number(number) => {
                splat = self.epu.splat(number);
                &splat
            }
        };
        macro_rules! with_second {
            (|$b:ident| $body:expr) => {
                with_operand!(frame, operands[1], |$b| $body)
            };
        }
        let choose = |mask: corefield_epu::Mask| {
            with_operand!(frame, operands[2], |yes| with_operand!(frame, operands[3], |no| mask
                .select(yes, no)))
        };
        Some(match *opcode {
            Opcode::Load(_) => return None,
            Opcode::Lookup(table) => self.tables[table].lookup(a),
            Opcode::Abs => a.abs(),
            Opcode::Clamp(low, high) => a.clamp(low, high),
            Opcode::LeadingZeros => a.leading_zeros(),
            Opcode::Sqrt(bits) => a.fixed_sqrt(bits),
            Opcode::Exp(bits) => a.fixed_exp(bits),
            Opcode::Log(bits) => a.fixed_ln(bits),
            Opcode::Sine => a.sin_cos_turns().0,
            Opcode::Cosine => a.sin_cos_turns().1,
            Opcode::And => with_second!(|b| a & b),
            Opcode::Or => with_second!(|b| a | b),
            Opcode::Xor => with_second!(|b| a ^ b),
            Opcode::Add => with_second!(|b| a + b),
            Opcode::Sub => with_second!(|b| a - b),
            Opcode::Mul => with_second!(|b| a * b),
            Opcode::Div(bits) => with_second!(|b| a.fixed_div(b, bits)),
            Opcode::Min => with_second!(|b| a.min(b)),
            Opcode::Max => with_second!(|b| a.max(b)),
            Opcode::ShiftLeft => with_second!(|b| a << b),
            Opcode::ShiftRight => with_second!(|b| a >> b),
            Opcode::MulShift(shift) => {
                with_second!(|b| a.mul_shift(b, shift as i32, Rounding::HalfEven))
            }
            Opcode::MulShiftBy => with_second!(|b| with_operand!(frame, operands[2], |shift| {
                a.mul_shift(b, shift, Rounding::HalfEven)
            })),
            Opcode::MulFloor(bits) => with_second!(|b| a.fixed_mul(b, bits)),
            Opcode::IfLess => choose(with_second!(|b| a.lt(b))),
            Opcode::IfEqual => choose(with_second!(|b| a.eq(b))),
        })
    }
}
