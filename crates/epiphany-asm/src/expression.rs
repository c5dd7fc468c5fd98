//! Expressions, with GNU as's operators and their precedence.

use super::{
    Assembler, Outcome,
    scanner::{Scanner, excerpt},
    symbols::SymbolId,
};
use corefield_epiphany_isa::names;

/// The most operators and brackets in one expression, which bounds the recursion over it.
const MAX_OPERATORS: u32 = 200;

/// A binary operator, as it is written.
pub(super) type Operator = &'static str;

/// Each operator and how tightly it binds, longer spellings first.
#[rustfmt::skip]
const OPERATORS: [(Operator, u8); 20] = [
    ("<<", 6), (">>", 6),
    ("==", 3), ("!=", 3), ("<>", 3), ("<=", 3), (">=", 3),
    ("&&", 2), ("||", 1),
    ("*", 6), ("/", 6), ("%", 6),
    ("|", 5), ("&", 5), ("^", 5), ("!", 5),
    ("+", 4), ("-", 4),
    ("<", 3), (">", 3),
];

pub(super) fn apply(operator: Operator, a: i64, b: i64) -> Outcome<i64> {
    let truth = |holds: bool| -i64::from(holds);
    let distance = u32::try_from(b).unwrap_or(u32::MAX);
    Ok(match operator {
        "/" | "%" if b == 0 => return Err("division by zero".to_owned()),
        "*" => a.wrapping_mul(b),
        "/" => a.wrapping_div(b),
        "%" => a.wrapping_rem(b),
        "<<" => a.unbounded_shl(distance),
        ">>" => (a as u64).unbounded_shr(distance) as i64,
        "|" => a | b,
        "&" => a & b,
        "^" => a ^ b,
        "!" => a | !b,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "==" => truth(a == b),
        "!=" | "<>" => truth(a != b),
        "<" => truth(a < b),
        "<=" => truth(a <= b),
        ">" => truth(a > b),
        ">=" => truth(a >= b),
        "&&" => (a != 0 && b != 0).into(),
        "||" => (a != 0 || b != 0).into(),
        _ => unreachable!("`{operator}` is not in the table"),
    })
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
            (Expression::Number(a), Expression::Number(b)) => Some(apply(operator, *a, *b)?),
            (Expression::Symbol(a), Expression::Symbol(b)) if operator == "-" => {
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
            let next = OPERATORS.iter().find(|(operator, _)| scanner.rest().starts_with(operator));
            let Some(&(operator, rank)) = next.filter(|&&(_, rank)| rank > above) else {
                return Ok(left);
            };
            scanner.take(operator);
            let right = self.binary(scanner, rank, count)?;
            left = self.combine(operator, left, right)?;
        }
    }

    fn operand(&mut self, scanner: &mut Scanner, count: &mut u32) -> Outcome<Expression> {
        *count += 1;
        if *count > MAX_OPERATORS {
            return Err(format!("an expression has at most {MAX_OPERATORS} parts"));
        }
        for (sign, operator, left) in [("-", "-", 0), ("~", "^", -1), ("!", "==", 0)] {
            if scanner.take(sign) {
                let operand = self.operand(scanner, count)?;
                let value = self.combine(operator, Expression::Number(left), operand)?;
                return if sign == "!" {
                    self.combine("&", value, Expression::Number(1))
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
