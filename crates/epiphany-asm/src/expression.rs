//! Expressions, with GNU as's operators and their precedence.

use super::{
    Assembler, Outcome,
    scanner::{Scanner, excerpt},
    symbols::SymbolId,
};
use corefield_epiphany_isa::names;

/// The most operators and brackets in one expression, which bounds the recursion over it.
const MAX_OPERATORS: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    Or,
    And,
    Xor,
    OrNot,
    Add,
    Subtract,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Both,
    Either,
}

/// Each operator and how tightly it binds, longer spellings first.
#[rustfmt::skip]
const OPERATORS: [(&str, Operator, u8); 20] = [
    ("<<", Operator::ShiftLeft, 6), (">>", Operator::ShiftRight, 6),
    ("==", Operator::Equal, 3), ("!=", Operator::NotEqual, 3), ("<>", Operator::NotEqual, 3),
    ("<=", Operator::LessOrEqual, 3), (">=", Operator::GreaterOrEqual, 3),
    ("&&", Operator::Both, 2), ("||", Operator::Either, 1),
    ("*", Operator::Multiply, 6), ("/", Operator::Divide, 6), ("%", Operator::Remainder, 6),
    ("|", Operator::Or, 5), ("&", Operator::And, 5), ("^", Operator::Xor, 5), ("!", Operator::OrNot, 5),
    ("+", Operator::Add, 4), ("-", Operator::Subtract, 4),
    ("<", Operator::Less, 3), (">", Operator::Greater, 3),
];

impl Operator {
    pub fn apply(self, a: i64, b: i64) -> Outcome<i64> {
        let truth = |holds: bool| -i64::from(holds);
        let distance = u32::try_from(b).unwrap_or(u32::MAX);
        Ok(match self {
            Self::Divide | Self::Remainder if b == 0 => return Err("division by zero".to_owned()),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide => a.wrapping_div(b),
            Self::Remainder => a.wrapping_rem(b),
            Self::ShiftLeft => a.unbounded_shl(distance),
            Self::ShiftRight => (a as u64).unbounded_shr(distance) as i64,
            Self::Or => a | b,
            Self::And => a & b,
            Self::Xor => a ^ b,
            Self::OrNot => a | !b,
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Equal => truth(a == b),
            Self::NotEqual => truth(a != b),
            Self::Less => truth(a < b),
            Self::LessOrEqual => truth(a <= b),
            Self::Greater => truth(a > b),
            Self::GreaterOrEqual => truth(a >= b),
            Self::Both => (a != 0 && b != 0).into(),
            Self::Either => (a != 0 || b != 0).into(),
        })
    }
}

/// An expression. Whatever is known while it is read is a [`Expression::Number`] already.
#[derive(Clone, Debug)]
pub(super) enum Expression {
    Number(i64),
    Symbol(SymbolId),
    Binary(Operator, Box<[Expression; 2]>),
}

impl Expression {
    pub fn number(&self) -> Option<i64> {
        if let Self::Number(value) = self { Some(*value) } else { None }
    }
}

impl Assembler {
    pub(super) fn expression(&mut self, scanner: &mut Scanner) -> Outcome<Expression> {
        self.binary(scanner, 0, &mut 0)
    }

    /// An expression whose value must be known here.
    pub(super) fn number(&mut self, scanner: &mut Scanner) -> Outcome<i64> {
        let text = scanner.rest();
        self.expression(scanner)?.number().ok_or_else(|| {
            format!("`{}` must be a number that is known at this point", excerpt(text))
        })
    }

    pub(super) fn combine(
        &mut self,
        operator: Operator,
        a: Expression,
        b: Expression,
    ) -> Outcome<Expression> {
        let known = match (&a, &b) {
            (Expression::Number(a), Expression::Number(b)) => Some(operator.apply(*a, *b)?),
            (Expression::Symbol(a), Expression::Symbol(b)) if operator == Operator::Subtract => {
                self.symbols.distance(*b, *a)
            }
            _ => None,
        };
        self.deferred += u32::from(known.is_none());
        Ok(known.map_or_else(|| Expression::Binary(operator, Box::new([a, b])), Expression::Number))
    }

    fn binary(&mut self, scanner: &mut Scanner, above: u8, count: &mut u32) -> Outcome<Expression> {
        let mut left = self.operand(scanner, count)?;
        loop {
            let next = OPERATORS.iter().find(|(spelling, ..)| scanner.rest().starts_with(spelling));
            let Some(&(spelling, operator, rank)) = next.filter(|&&(.., rank)| rank > above) else {
                return Ok(left);
            };
            scanner.take(spelling);
            let right = self.binary(scanner, rank, count)?;
            left = self.combine(operator, left, right)?;
        }
    }

    fn operand(&mut self, scanner: &mut Scanner, count: &mut u32) -> Outcome<Expression> {
        *count += 1;
        if *count > MAX_OPERATORS {
            return Err(format!("an expression has at most {MAX_OPERATORS} parts"));
        }
        for (sign, operator, left) in
            [("-", Operator::Subtract, 0), ("~", Operator::Xor, -1), ("!", Operator::Equal, 0)]
        {
            if scanner.take(sign) {
                let operand = self.operand(scanner, count)?;
                let value = self.combine(operator, Expression::Number(left), operand)?;
                return if sign == "!" {
                    self.combine(Operator::And, value, Expression::Number(1))
                } else {
                    Ok(value)
                };
            }
        }
        if scanner.take("+") || scanner.take("#") {
            return self.operand(scanner, count);
        }
        if scanner.take("(") {
            let inner = self.binary(scanner, 0, count)?;
            return scanner.expect(")").and(Ok(inner));
        }
        if scanner.take("'") {
            let mut bytes = Vec::new();
            scanner.letter(&mut bytes).ok_or("a character must follow the quote")?;
            scanner.take("'");
            return Ok(Expression::Number(bytes[0].into()));
        }
        let word = scanner.word();
        if let Some(value) =
            word.strip_prefix('$').and_then(|digits| i64::from_str_radix(digits, 16).ok())
        {
            return Ok(Expression::Number(value));
        }
        match word.chars().next() {
            None => Err(scanner.expected("a value")),
            Some('0'..='9') => self.numeral(word),
            _ if word == "." => Ok(Expression::Symbol(self.label_here())),
            _ => Ok(self.symbols.refer(word)),
        }
    }

    /// A number, or a reference to a numbered label such as `1b`.
    fn numeral(&mut self, word: &str) -> Outcome<Expression> {
        for (direction, forward) in [('b', false), ('f', true)] {
            if let Some(number) =
                word.strip_suffix(direction).and_then(|digits| digits.parse().ok())
            {
                return self.symbols.numbered(number, forward).map(Expression::Symbol);
            }
        }
        let lower = word.to_ascii_lowercase();
        let prefixed = [("0x", 16), ("0b", 2), ("0", 8)]
            .into_iter()
            .find_map(|(prefix, radix)| Some((lower.strip_prefix(prefix)?, radix)));
        let (digits, radix) = prefixed.filter(|_| word != "0").unwrap_or((&lower, 10));
        let value = u64::from_str_radix(digits.trim_end_matches(['u', 'l']), radix);
        value
            .map(|value| Expression::Number(value as i64))
            .map_err(|_| format!("`{}` is not a number of up to 64 bits", excerpt(word)))
    }
}

/// Whether a register's name comes next, which an immediate operand may not start with.
pub(super) fn starts_with_register(mut scanner: Scanner) -> bool {
    scanner.take_while(|letter| matches!(letter, '+' | '-' | '#'));
    names::parse_register(scanner.word()).is_some()
}
