//! C types.

use std::sync::Arc;

/// The deepest that types, and scopes, may nest.
pub(super) const MAX_DEPTH: usize = 48;

/// How the bits of a number are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Two's complement.
    Signed,
    /// Without a sign.
    Unsigned,
    /// IEEE 754.
    Float,
    /// Zero or one.
    Boolean,
}

/// A C type. Cloning it is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display("{}", self.declare(""))]
pub enum Type {
    /// `void`, or a type that could not be read.
    #[default]
    Void,
    /// An arithmetic type: its name, its size in bytes and its encoding.
    Number(Arc<str>, u32, Number),
    /// An enumeration: its name, its size in bytes and its constants.
    Enum(Arc<str>, u32, Arc<[(String, i64)]>),
    /// A pointer to this.
    Pointer(Arc<Type>),
    /// An array, with its length if that is fixed.
    Array(Arc<Type>, Option<u32>),
    /// A structure or union, whose members the program's tables give.
    Record {
        /// With its keyword: `struct point`.
        name: Arc<str>,
        /// In bytes.
        size: u32,
        /// Its place in the tables.
        id: usize,
    },
    /// A function: its result, and its parameters' types as text.
    Function(Arc<Type>, Arc<str>),
    /// A `typedef`.
    Alias(Arc<str>, Arc<Type>),
    /// `const` or `volatile`.
    Qualified(&'static str, Arc<Type>),
}

/// A member of a structure or union.
#[derive(Clone, Debug)]
pub struct Member {
    /// Empty if it is anonymous.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// In bytes.
    pub offset: u32,
    /// For a bit-field, its lowest bit within the byte at `offset`, and its width.
    pub bits: Option<(u32, u32)>,
}

impl Type {
    /// The type without its `typedef`s and qualifiers.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Alias(_, inner) | Self::Qualified(_, inner) => inner.plain(),
            _ => self,
        }
    }

    /// The size in bytes; zero if it has none.
    pub fn size(&self) -> u32 {
        match self.plain() {
            Self::Number(_, size, _) | Self::Enum(_, size, _) | Self::Record { size, .. } => *size,
            Self::Pointer(_) => 4,
            Self::Array(element, len) => element.size().saturating_mul(len.unwrap_or(0)),
            _ => 0,
        }
    }

    /// The declaration of `name` with this type: `int (*name)[4]`.
    pub fn declare(&self, name: &str) -> String {
        let grouped = || if name.starts_with('*') { format!("({name})") } else { name.to_owned() };
        let base: &str = match self {
            Self::Pointer(target) => return target.declare(&format!("*{name}")),
            Self::Array(element, len) => {
                let len = len.map(|len| len.to_string()).unwrap_or_default();
                return element.declare(&format!("{}[{len}]", grouped()));
            }
            Self::Function(result, parameters) => {
                return result.declare(&format!("{}({parameters})", grouped()));
            }
            Self::Qualified(word, inner) => {
                if let Self::Pointer(_) = **inner {
                    return inner.declare(format!("{word} {name}").trim_end());
                }
                // The compiler repeats an array's qualifiers on its elements.
                let (word, rest) = (format!("{word} "), inner.declare(name));
                return if rest.starts_with(&word) { rest } else { word + &rest };
            }
            Self::Void => "void",
            Self::Number(base, ..) | Self::Enum(base, ..) | Self::Alias(base, _) => base,
            Self::Record { name, .. } => name,
        };
        format!("{base} {name}").trim_end().to_owned()
    }
}
