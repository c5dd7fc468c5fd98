//! LLVM's types, and how they lie in memory.

use std::rc::Rc;

use corefield_myriad_ir::Lane;

use super::{
    Result,
    lexer::{Parser, Token},
};

/// A type. A pointer is an `Int(32)`, whatever its address space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ty {
    Void,
    Int(u32),
    Float(Lane),
    Vector(usize, Rc<Ty>),
    Array(u64, Rc<Ty>),
    Struct(Rc<Struct>),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Struct {
    /// The offset and the type of each field.
    pub fields: Vec<(u64, Ty)>,
    bytes: u64,
    alignment: u64,
}

impl Ty {
    pub const POINTER: Self = Self::Int(32);

    fn structure(types: Vec<Self>, is_packed: bool) -> Self {
        let (mut bytes, mut alignment, mut fields) = (0u64, 1, Vec::new());
        for ty in types {
            let own = if is_packed { 1 } else { ty.alignment() };
            let offset = bytes.next_multiple_of(own);
            (bytes, alignment) = (offset + ty.bytes(), alignment.max(own));
            fields.push((offset, ty));
        }
        Self::Struct(Rc::new(Struct {
            fields,
            bytes: bytes.next_multiple_of(alignment),
            alignment,
        }))
    }

    /// The bits of a scalar or a vector, without padding.
    pub fn bits(&self) -> u32 {
        match self {
            Self::Int(bits) => *bits,
            Self::Float(lane) => 8 * lane.bytes(),
            Self::Vector(count, element) => *count as u32 * element.bits(),
            Self::Void | Self::Array(..) | Self::Struct(_) => 0,
        }
    }

    /// The distance between two elements of an array of this type.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Array(count, element) => count.saturating_mul(element.bytes()),
            Self::Struct(structure) => structure.bytes,
            _ => u64::from(self.bits().div_ceil(8)).next_multiple_of(self.alignment()),
        }
    }

    pub fn alignment(&self) -> u64 {
        let natural = u64::from(self.bits().div_ceil(8).next_power_of_two());
        match self {
            Self::Array(_, element) => element.alignment(),
            Self::Struct(structure) => structure.alignment,
            Self::Vector(..) => natural,
            _ => natural.min(8),
        }
    }

    /// A vector's element, and any other type itself.
    pub fn scalar(&self) -> &Self {
        if let Self::Vector(_, element) = self { element } else { self }
    }

    /// A vector's elements, and 1 for any other type.
    pub fn length(&self) -> usize {
        if let Self::Vector(count, _) = self { *count } else { 1 }
    }

    /// This vector or scalar, with another type of element.
    pub fn with_scalar(&self, scalar: Self) -> Self {
        if let Self::Vector(count, _) = self { Self::Vector(*count, scalar.into()) } else { scalar }
    }

    /// The offset and the type of a field or an element.
    pub fn member(&self, index: u64) -> Option<(u64, &Self)> {
        match self {
            Self::Struct(structure) => {
                structure.fields.get(index as usize).map(|(offset, ty)| (*offset, ty))
            }
            Self::Array(_, element) | Self::Vector(_, element) => {
                Some((index.wrapping_mul(element.bytes()), element))
            }
            _ => None,
        }
    }

    /// The offsets and the types of a structure's fields or of an array's elements.
    pub fn members(&self) -> Option<Vec<(u64, &Self)>> {
        let count = match self {
            Self::Struct(structure) => structure.fields.len() as u64,
            Self::Array(count, _) => *count,
            _ => return None,
        };
        (0..count).map(|index| self.member(index)).collect()
    }
}

fn named_by(word: &str) -> Option<Result<Ty>> {
    Some(Ok(match word {
        "void" | "label" | "metadata" => Ty::Void,
        "ptr" | "target" => Ty::POINTER,
        "half" => Ty::Float(Lane::F16),
        "float" => Ty::Float(Lane::F32),
        "double" => Ty::Float(Lane::F64),
        "bfloat" | "fp128" | "x86_fp80" | "ppc_fp128" => {
            return Some(Err(format!("the floating-point format {word} is not supported")));
        }
        _ => Ty::Int(word.strip_prefix('i')?.parse().ok()?),
    }))
}

impl Parser<'_> {
    /// Passes any flags and attributes, and reads the type that follows them.
    pub fn ty(&mut self) -> Result<Ty> {
        while let Token::Word(word) = self.token {
            let ty = named_by(word);
            // A parenthesis after a plain type begins the parameters of a function's type.
            if ty.is_some() && word != "target" {
                self.advance();
            } else {
                self.skip_attribute()?;
            }
            if let Some(ty) = ty {
                if self.token == Token::Word("addrspace") {
                    self.skip_attribute()?;
                }
                return ty;
            }
        }
        match self.advance() {
            Token::Local(name) => self.module.named_type(name),
            Token::Mark(b'{') => Ok(Ty::structure(self.list(b'}', Self::ty)?, false)),
            Token::Mark(b'<') if self.mark(b'{') => {
                let fields = self.list(b'}', Self::ty)?;
                self.expect(b'>')?;
                Ok(Ty::structure(fields, true))
            }
            Token::Mark(open @ (b'<' | b'[')) => {
                let count: u64 = self.number()?;
                let element = Rc::new(self.ty()?);
                self.advance();
                Ok(match open {
                    b'<' => Ty::Vector(count as usize, element),
                    _ => Ty::Array(count, element),
                })
            }
            _ => self.unexpected(),
        }
    }
}
