//! The syntax of expressions: C's, without calls, and with `$register` and `first@count`.

use corefield_program::{Number, Type};

use super::{Scalar, float, signed, unsigned};
use crate::{Result, refuse};

const MAX_BYTES: usize = 1000;
const MAX_NESTING: usize = 64;

/// The binary operators, from those that bind least.
const LEVELS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PAIRS: [&str; 9] = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>", "->"];
const TYPE_WORDS: [&str; 12] = [
    "void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "_Bool",
    "const", "volatile",
];

#[derive(Debug)]
pub enum Expression {
    Literal(Type, Scalar),
    Name(String),
    Unary(char, Box<Self>),
    Binary(&'static str, Box<Self>, Box<Self>),
    Choice(Box<Self>, Box<Self>, Box<Self>),
    Member(Box<Self>, String),
    Index(Box<Self>, Box<Self>),
    Cast(Type, Box<Self>),
    SizeOf(Box<Self>),
    Assign(Box<Self>, Box<Self>),
}

/// Finds a type by its name: `size_t` or `struct point`.
pub type Types<'a> = &'a dyn Fn(&str) -> Option<Type>;

struct Parser<'a> {
    tokens: &'a [&'a str],
    types: Types<'a>,
    nesting: usize,
}

pub fn expression(text: &str, types: Types) -> Result<Expression> {
    let mut parser = Parser { tokens: &split(text)?, types, nesting: 0 };
    let expression = parser.assignment()?;
    match parser.tokens.first() {
        Some(&"(") => refuse!("the debugger cannot call the program's functions"),
        Some(token) => refuse!("unexpected `{token}` in the expression"),
        None => Ok(expression),
    }
}

/// The type that `text` is the name of, if it is one.
pub fn type_name(text: &str, types: Types) -> Option<Type> {
    let mut parser = Parser { tokens: &split(text).ok()?, types, nesting: 0 };
    parser.type_name().ok()?.filter(|_| parser.tokens.is_empty())
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || "_$".contains(letter)
}

fn split(text: &str) -> Result<Vec<&str>> {
    if text.len() > MAX_BYTES {
        refuse!("an expression has at most {MAX_BYTES} characters");
    }
    let (mut rest, mut tokens) = (text.trim(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let is_number = rest.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit());
        let len = if is_number || is_word(first) {
            let has_exponent =
                |at: usize| rest[..at].ends_with(['e', 'E']) && !rest.starts_with("0x");
            let goes_on = |(at, it): (usize, char)| {
                is_word(it) || is_number && (it == '.' || "+-".contains(it) && has_exponent(at))
            };
            rest.char_indices().find(|&it| !goes_on(it)).map_or(rest.len(), |(at, _)| at)
        } else if first == '\'' {
            let skipped = if rest.starts_with("'\\'") { 3 } else { 1 };
            rest[skipped..].find('\'').map_or(rest.len(), |at| at + skipped + 1)
        } else if PAIRS.iter().any(|pair| rest.starts_with(pair)) {
            2
        } else {
            first.len_utf8()
        };
        tokens.push(&rest[..len]);
        rest = rest[len..].trim_start();
    }
    Ok(tokens)
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a str> {
        match self.tokens.split_off_first() {
            Some(token) => Ok(token),
            None => refuse!("the expression ends too soon"),
        }
    }

    fn take(&mut self, token: &str) -> bool {
        self.tokens.first() == Some(&token) && self.tokens.split_off_first().is_some()
    }

    fn expect(&mut self, token: &str) -> Result {
        if !self.take(token) {
            refuse!("the expression lacks a `{token}`");
        }
        Ok(())
    }

    fn nested<T>(&mut self, part: fn(&mut Self) -> Result<T>) -> Result<Box<T>> {
        if self.nesting == MAX_NESTING {
            refuse!("an expression nests at most {MAX_NESTING} deep");
        }
        self.nesting += 1;
        let result = part(self);
        self.nesting -= 1;
        result.map(Box::new)
    }

    fn assignment(&mut self) -> Result<Expression> {
        let left = self.binary(0)?;
        if self.take("?") {
            let chosen = self.nested(Self::assignment)?;
            self.expect(":")?;
            return Ok(Expression::Choice(left.into(), chosen, self.nested(Self::assignment)?));
        }
        if self.take("=") {
            return Ok(Expression::Assign(left.into(), self.nested(Self::assignment)?));
        }
        Ok(left)
    }

    fn binary(&mut self, level: usize) -> Result<Expression> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            left = Expression::Binary(operator, left.into(), self.binary(level + 1)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression> {
        if let Some(operator) = "-+!~*&".chars().find(|it| self.take(&it.to_string())) {
            return Ok(Expression::Unary(operator, self.nested(Self::unary)?));
        }
        if self.take("sizeof") {
            return Ok(match self.bracketed_type()? {
                Some(ty) => Expression::Literal(unsigned(4), Scalar::Integer(ty.size().into())),
                None => Expression::SizeOf(self.nested(Self::unary)?),
            });
        }
        if let Some(ty) = self.bracketed_type()? {
            return Ok(Expression::Cast(ty, self.nested(Self::unary)?));
        }
        let mut operand = self.primary()?;
        loop {
            if self.take(".") || self.take("->") {
                operand = Expression::Member(operand.into(), self.next()?.to_owned());
            } else if self.take("[") {
                operand = Expression::Index(operand.into(), self.nested(Self::assignment)?);
                self.expect("]")?;
            } else {
                return Ok(operand);
            }
        }
    }

    fn primary(&mut self) -> Result<Expression> {
        let token = self.next()?;
        if token == "(" {
            let inner = self.nested(Self::assignment)?;
            return self.expect(")").and(Ok(*inner));
        }
        if token.starts_with(|it| is_word(it) && !it.is_ascii_digit()) {
            return Ok(Expression::Name(token.to_owned()));
        }
        match literal(token) {
            Some((ty, value)) => Ok(Expression::Literal(ty, value)),
            None => refuse!("unexpected `{token}` in the expression"),
        }
    }

    fn bracketed_type(&mut self) -> Result<Option<Type>> {
        let start = self.tokens;
        if self.take("(")
            && let Some(ty) = self.type_name()?
        {
            return self.expect(")").and(Ok(Some(ty)));
        }
        self.tokens = start;
        Ok(None)
    }

    fn type_name(&mut self) -> Result<Option<Type>> {
        let mut words = Vec::new();
        while let Some(word) = TYPE_WORDS.into_iter().find(|word| self.take(word)) {
            words.extend(Some(word).filter(|word| !["const", "volatile"].contains(word)));
        }
        let mut ty = match *self.tokens {
            _ if !words.is_empty() => basic_type(&words),
            [keyword @ ("struct" | "union" | "enum"), tag, ..] => {
                let Some(ty) = (self.types)(&format!("{keyword} {tag}")) else {
                    refuse!("there is no `{keyword} {tag}`");
                };
                self.tokens = &self.tokens[2..];
                ty
            }
            [name, ..] => match (self.types)(name) {
                Some(ty) => self.next().and(Ok(ty))?,
                None => return Ok(None),
            },
            [] => return Ok(None),
        };
        for _ in 0..MAX_NESTING {
            if self.take("*") {
                ty = Type::Pointer(ty.into());
            } else if !self.take("const") && !self.take("volatile") {
                break;
            }
        }
        Ok(Some(ty))
    }
}

fn basic_type(words: &[&str]) -> Type {
    let has = |word: &str| words.contains(&word);
    let size = match words.iter().filter(|&&word| word == "long").count() {
        _ if has("void") => return Type::Void,
        _ if has("_Bool") => return Type::Number("_Bool".into(), 1, Number::Boolean),
        _ if has("float") => return float(4),
        _ if has("double") => return float(8),
        // Plain `char` is taken to have no sign, as on the Epiphany and on ARM.
        _ if words == ["char"] => return Type::Number("char".into(), 1, Number::Unsigned),
        _ if has("char") => 1,
        _ if has("short") => 2,
        2.. => 8,
        _ => 4,
    };
    if has("unsigned") { unsigned(size) } else { signed(size) }
}

fn literal(token: &str) -> Option<(Type, Scalar)> {
    if let Some(quoted) = token.strip_prefix('\'') {
        let byte = match quoted.strip_suffix('\'')?.as_bytes() {
            [byte] | [b'\\', byte @ (b'\\' | b'\'' | b'"')] => *byte,
            b"\\n" => b'\n',
            b"\\r" => b'\r',
            b"\\t" => b'\t',
            b"\\0" => 0,
            _ => return None,
        };
        return Some((basic_type(&["char"]), Scalar::Integer(byte.into())));
    }
    let token = token.to_ascii_lowercase();
    let digits = token.trim_end_matches(['u', 'l']);
    let (radix, bare) = match digits.split_at_checked(2) {
        Some(("0x", bare)) => (16, bare),
        Some(("0b", bare)) => (2, bare),
        _ if digits.contains(['.', 'e']) => {
            let size = if digits.ends_with('f') { 4 } else { 8 };
            return Some((float(size), Scalar::Float(digits.trim_end_matches('f').parse().ok()?)));
        }
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let (value, suffix) = (u64::from_str_radix(bare, radix).ok()?, &token[digits.len()..]);
    let allows = |ty: &Type| {
        let (is_signed, bits) = (super::is_signed(ty), 8 * ty.size());
        u128::from(value) >> (bits - u32::from(is_signed)) == 0
            && (bits == 64 || !suffix.contains("ll"))
            && if suffix.contains('u') {
                !is_signed
            } else {
                is_signed || radix != 10 || bits == 64
            }
    };
    let ty = [signed(4), unsigned(4), signed(8), unsigned(8)].into_iter().find(allows)?;
    Some((ty, Scalar::Integer(value.into())))
}
