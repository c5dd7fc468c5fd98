//! Instructions: finds the first form of the table that the operands fit.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use super::{
    Assembler, Outcome,
    expression::{Expression, starts_with_register},
    scanner::{Scanner, excerpt},
    sections::{Patch, Tail},
};
use corefield_epiphany_isa::{
    Field, Fpu, Instruction, Op, length, names,
    table::{FORMS, Form},
};

static BY_MNEMONIC: LazyLock<HashMap<&str, Vec<&Form>>> = LazyLock::new(|| {
    let mut map: HashMap<&str, Vec<&Form>> = HashMap::new();
    FORMS.iter().for_each(|form| map.entry(&form.mnemonic).or_default().push(form));
    map
});

/// An instruction word, and the operand that it still lacks.
struct Encoded {
    word: u32,
    pending: Option<(Field, Expression)>,
}

pub(super) fn out_of_range(field: Field, word: u32, value: i64) -> String {
    let range = field.range(word);
    let (low, high) = (range.start(), range.end());
    match field {
        Field::Displacement if range.contains(&value) => {
            "the branch's target is at an odd address".to_owned()
        }
        Field::Displacement => {
            format!("the branch cannot reach {value} bytes; it goes from {low} to {high}")
        }
        Field::Rd | Field::Rn | Field::Rm | Field::Special => {
            "this register needs the 32-bit form".to_owned()
        }
        _ => format!("{value} is out of range: this operand goes from {low} to {high}"),
    }
}

impl Assembler {
    pub(super) fn instruction(&mut self, name: &str, operands: Scanner) -> Outcome {
        let name = name.to_ascii_lowercase();
        if name == "push" || name == "pop" {
            return self.push_or_pop(name == "push", operands);
        }
        let (mnemonic, long) = match name.rsplit_once('.') {
            Some((mnemonic, "l")) => (mnemonic, Some(true)),
            Some((mnemonic, "s" | "b")) => (mnemonic, Some(false)),
            _ => (name.as_str(), None),
        };
        let forms = BY_MNEMONIC.get(mnemonic).map_or(&[][..], Vec::as_slice);
        // GNU as never chooses the short FABS.
        let allowed = |form: &&&Form| {
            long.map_or(form.is_long() || form.op != Op::Fpu(Fpu::Abs), |long| {
                long == form.is_long()
            })
        };
        // Of all the forms that fail, the one that got furthest explains best.
        let mut failure = (usize::MAX, format!("unknown instruction `{}`", excerpt(&name)));
        for form in forms.iter().filter(allowed) {
            let mut scanner = operands;
            match self.encode(form, &mut scanner) {
                Ok(Encoded { pending: Some((Field::Displacement, target)), .. })
                    if long.is_none() =>
                {
                    self.end_fragment(Tail::Branch {
                        encodings: [forms[0].bits, forms[1].bits],
                        target,
                        is_long: false,
                    });
                    return Ok(());
                }
                // An operand that is not known yet might need the room of the long form.
                Ok(Encoded {
                    pending: Some((Field::Offset | Field::Signed | Field::Unsigned, _)),
                    ..
                }) if long.is_none() && !form.is_long() => {}
                Ok(encoded) => return self.emit_instruction(encoded),
                Err(problem) if scanner.rest().len() <= failure.0 => {
                    failure = (scanner.rest().len(), problem)
                }
                Err(_) => {}
            }
        }
        Err(failure.1)
    }

    /// `push {r0, r4}` and `pop {r0, r4}`, which GNU as expands with r15 as their scratch register.
    fn push_or_pop(&mut self, is_push: bool, mut scanner: Scanner) -> Outcome {
        let mut registers = BTreeSet::new();
        scanner.expect("{")?;
        while registers.is_empty() || scanner.take(",") {
            let expected = scanner.expected("a register from r0 to r15");
            let register = names::parse_register(scanner.word()).filter(|&number| number < 16);
            registers.insert(register.ok_or(expected)?);
        }
        scanner.expect("}")?;
        scanner.expect_end()?;
        let mut emit = |name, operands: &str| self.instruction(name, Scanner::new(operands));
        emit("mov", "r15, #4")?;
        if is_push {
            emit("sub", "sp, sp, r15")?;
            for register in &registers {
                let step = if Some(register) == registers.last() { "" } else { ", -r15" };
                emit("str", &format!("r{register}, [sp]{step}"))?;
            }
            return Ok(());
        }
        registers
            .iter()
            .rev()
            .try_for_each(|register| emit("ldr", &format!("r{register}, [sp], +r15")))
    }

    fn emit_instruction(&mut self, Encoded { word, pending }: Encoded) -> Outcome {
        self.fix_up(Patch::Line(length(word)), Expression::Number(0));
        if let Some((field, value)) = pending {
            self.fix_up(Patch::Operand(field), value);
        }
        self.emit(&word.to_le_bytes()[..length(word) as usize], 1)
    }

    fn encode(&mut self, form: &Form, scanner: &mut Scanner) -> Outcome<Encoded> {
        let mut operands = Vec::new();
        for letter in form.syntax.chars() {
            match Field::from_letter(letter) {
                Some(field) => operands.push((field, self.field(field, form, scanner)?)),
                None => scanner.expect(letter.encode_utf8(&mut [0; 4]))?,
            }
        }
        scanner.expect_end()?;
        let mut encoded = Encoded { word: form.bits, pending: None };
        for (field, operand) in operands {
            match operand.number() {
                Some(value) => {
                    encoded.word = field
                        .insert(encoded.word, value)
                        .ok_or_else(|| out_of_range(field, form.bits, value))?
                }
                None => encoded.pending = Some((field, operand)),
            }
        }
        check_registers(form, encoded.word).and(Ok(encoded))
    }

    fn field(&mut self, field: Field, form: &Form, scanner: &mut Scanner) -> Outcome<Expression> {
        let mut named = |what: &str, parse: fn(&str) -> Option<u32>| {
            let mut ahead = *scanner;
            let number = parse(ahead.word()).ok_or_else(|| scanner.expected(what))?;
            *scanner = ahead;
            Ok(Expression::Number(number.into()))
        };
        match field {
            Field::Rd | Field::Rn | Field::Rm => {
                named("a register", |name| names::parse_register(name).map(u32::from))
            }
            Field::Special => named("a special register", names::parse_special),
            Field::IndexSign | Field::OffsetSign => {
                scanner.take("#");
                Ok(Expression::Number((!scanner.take("+") && scanner.take("-")).into()))
            }
            Field::Displacement => match self.expression(scanner)? {
                distance @ Expression::Number(_) => {
                    let here = Expression::Symbol(self.label_here());
                    self.combine("+", here, distance)
                }
                target => Ok(target),
            },
            _ if starts_with_register(*scanner) => {
                Err(scanner.expected("a value, not a register,"))
            }
            _ => {
                scanner.take("#");
                for (prefix, shift) in [("%low(", 0), ("%high(", 16)] {
                    if field == Field::Unsigned && form.is_long() && scanner.take(prefix) {
                        let whole = self.expression(scanner)?;
                        scanner.expect(")")?;
                        let shifted = self.combine(">>", whole, Expression::Number(shift))?;
                        return self.combine("&", shifted, Expression::Number(0xFFFF));
                    }
                }
                self.expression(scanner)
            }
        }
    }
}

fn check_registers(form: &Form, word: u32) -> Outcome {
    let (Op::Load(access) | Op::Store(access)) = form.op else {
        return Ok(());
    };
    let Instruction { rd, rn, .. } = Instruction::decode(word);
    if access.size == 8 && rd % 2 == 1 {
        return Err("a doubleword needs an even register".to_owned());
    }
    if matches!(form.op, Op::Load(_))
        && access.post_modify
        && (rn == rd || access.size == 8 && rn == rd + 1)
    {
        return Err("a load cannot go to the register that it modifies afterwards".to_owned());
    }
    Ok(())
}
