//! The operands of instructions, and constants.

use corefield_myriad_ir::Lane;

use super::{
    Kind, Result, Ty,
    lexer::{Parser, Token, unescape},
};

/// A value with its type.
#[derive(Clone, Debug)]
pub(crate) struct Operand<'a> {
    pub ty: Ty,
    pub term: Term<'a>,
}

#[derive(Clone, Debug)]
pub(crate) enum Term<'a> {
    /// A parameter or the result of an instruction.
    Local(usize),
    /// The address of a function or a variable.
    Global(&'a str),
    /// The bits of an integer or a float, with zeros above them.
    Bits(u128),
    /// The words of an integer of more than 128 bits, lowest first.
    Wide(Vec<u32>),
    Zero,
    /// `undef` or `poison`.
    Undefined {
        is_poison: bool,
    },
    /// The fields of a structure, or the elements of an array or a vector.
    Members(Vec<Operand<'a>>),
    Bytes(Vec<u8>),
    Expression(Box<Kind<'a>>),
}

/// What is known of a parameter or an argument.
#[derive(Clone, Debug)]
pub(crate) struct Attributes {
    /// The structure that it points at, if that is passed by value.
    pub by_value: Option<Ty>,
    pub alignment: u32,
    pub is_restrict: bool,
    /// Whether it must have a defined value. One that the callee ignores need not.
    pub is_defined: bool,
}

impl Operand<'_> {
    /// Whether it is what LLVM makes of an operation that C leaves undefined, such as `1 / 0`.
    pub fn is_poison(&self) -> bool {
        matches!(self.term, Term::Undefined { is_poison: true })
    }

    /// The value of an integer constant, with its sign.
    pub fn integer(&self) -> Option<i128> {
        match self.term {
            Term::Bits(bits) => {
                let unused = 128 - self.ty.bits();
                Some((bits << unused).cast_signed() >> unused)
            }
            Term::Zero | Term::Undefined { .. } => Some(0),
            _ => None,
        }
    }
}

const CONSTANTS: [&str; 9] =
    ["true", "false", "null", "none", "zeroinitializer", "undef", "poison", "c", "splat"];
const EXPRESSIONS: [&str; 22] = [
    "getelementptr",
    "bitcast",
    "addrspacecast",
    "inttoptr",
    "ptrtoint",
    "trunc",
    "zext",
    "sext",
    "add",
    "sub",
    "mul",
    "shl",
    "lshr",
    "ashr",
    "and",
    "or",
    "xor",
    "icmp",
    "select",
    "extractelement",
    "insertelement",
    "shufflevector",
];

fn is_number(word: &str) -> bool {
    word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
}

fn integer(word: &str, bits: u32) -> Option<Term<'static>> {
    if bits <= 128 {
        return Some(Term::Bits(
            word.parse::<i128>().ok()?.cast_unsigned() & u128::MAX >> (128 - bits),
        ));
    }
    let sign = if word.starts_with('-') { -1 } else { 1 };
    let mut words = vec![0; bits.div_ceil(32) as usize];
    for digit in word.trim_start_matches('-').chars() {
        let mut carry = sign * i64::from(digit.to_digit(10)?);
        for word in &mut words {
            carry += 10 * i64::from(*word);
            (*word, carry) = (carry as u32, carry >> 32);
        }
    }
    *words.last_mut()? &= u32::MAX >> (bits.wrapping_neg() % 32);
    Some(Term::Wide(words))
}

/// LLVM writes a `float` as the `double` of the same value.
fn float(word: &str, lane: Lane) -> Option<u128> {
    if let Some(digits) = word.strip_prefix("0xH").or(word.strip_prefix("f0x")) {
        return u128::from_str_radix(digits, 16).ok();
    }
    let value = match word.strip_prefix("0x") {
        Some(digits) => f64::from_bits(u64::from_str_radix(digits, 16).ok()?),
        None => word.parse().ok()?,
    };
    let bits = value.to_bits();
    Some(match lane {
        Lane::F16 => half::f16::from_f64(value).to_bits().into(),
        // A cast might change a NaN's payload.
        Lane::F32 if value.is_nan() => (bits >> 63 << 31 | bits >> 29 & 0x7FFF_FFFF).into(),
        Lane::F32 => (value as f32).to_bits().into(),
        _ => bits.into(),
    })
}

impl<'a> Parser<'a> {
    pub fn operand(&mut self) -> Result<Operand<'a>> {
        let ty = self.ty()?;
        self.operand_of(ty)
    }

    /// A comma, and then an operand.
    pub fn next_operand(&mut self) -> Result<Operand<'a>> {
        self.expect(b',')?;
        self.operand()
    }

    pub fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes =
            Attributes { by_value: None, alignment: 1, is_restrict: false, is_defined: false };
        while let Token::Word(word) = self.token
            && !(is_number(word) || CONSTANTS.contains(&word) || EXPRESSIONS.contains(&word))
            && !matches!(word, "blockaddress" | "asm")
        {
            if self.keyword("byval") {
                self.expect(b'(')?;
                attributes.by_value = Some(self.ty()?);
                self.expect(b')')?;
            } else if self.keyword("align") {
                attributes.alignment = self.number()?;
            } else {
                attributes.is_restrict |= word == "noalias";
                attributes.is_defined |= word == "noundef";
                self.skip_attribute()?;
            }
        }
        Ok(attributes)
    }

    /// An operand whose type has been read.
    pub fn operand_of(&mut self, ty: Ty) -> Result<Operand<'a>> {
        let term = match self.advance() {
            Token::Local(name) => Term::Local(self.local(name)),
            Token::Global(name) => Term::Global(name),
            Token::Word(word) => self.constant(word, &ty)?,
            Token::Mark(b'[') => Term::Members(self.list(b']', Self::operand)?),
            Token::Mark(b'{') => Term::Members(self.list(b'}', Self::operand)?),
            Token::Mark(b'<') if self.mark(b'{') => {
                let fields = self.list(b'}', Self::operand)?;
                self.expect(b'>')?;
                Term::Members(fields)
            }
            Token::Mark(b'<') => Term::Members(self.list(b'>', Self::operand)?),
            _ => return self.unexpected(),
        };
        Ok(Operand { ty, term })
    }

    fn constant(&mut self, word: &'a str, ty: &Ty) -> Result<Term<'a>> {
        let term = match (word, ty) {
            ("true", _) => Some(Term::Bits(1)),
            ("false" | "null" | "none" | "zeroinitializer", _) => Some(Term::Zero),
            ("undef" | "poison", _) => Some(Term::Undefined { is_poison: word == "poison" }),
            ("c", _) => match self.advance() {
                Token::Text(text) => Some(Term::Bytes(unescape(text))),
                _ => None,
            },
            ("splat", _) => {
                self.expect(b'(')?;
                let element = self.operand()?;
                self.expect(b')')?;
                Some(Term::Members(vec![element; ty.length()]))
            }
            ("blockaddress", _) => match [(); 5].map(|()| self.advance()) {
                [_, Token::Global(function), _, Token::Local(label), _] => {
                    Some(Term::Bits(self.module.label_address(function, label).into()))
                }
                _ => None,
            },
            _ if EXPRESSIONS.contains(&word) => {
                Some(Term::Expression(self.expression(word)?.into()))
            }
            (_, Ty::Int(bits)) => integer(word, *bits),
            (_, Ty::Float(lane)) => float(word, *lane).map(Term::Bits),
            _ => None,
        };
        term.ok_or_else(|| format!("the constant `{word}` is not supported"))
    }

    fn expression(&mut self, opcode: &'a str) -> Result<Kind<'a>> {
        let mut last_flag = "";
        while let Token::Word(_) = self.token {
            last_flag = self.word()?;
        }
        self.expect(b'(')?;
        let kind = match opcode {
            "icmp" => Kind::Compare(last_flag, self.operand()?, self.next_operand()?),
            "add" | "sub" | "mul" | "shl" | "lshr" | "ashr" | "and" | "or" | "xor" => {
                Kind::Binary(opcode, self.operand()?, self.next_operand()?)
            }
            _ => self.kind(opcode)?,
        };
        self.expect(b')')?;
        Ok(kind)
    }
}
