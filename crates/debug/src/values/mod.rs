//! C values on a paused target: variables, expressions, and how they are shown.

mod arithmetic;
mod evaluate;
mod names;
mod parse;
mod show;

use corefield_program::{Member, Number, Type};
pub use show::Style;

use crate::{Result, refuse, view::View};

/// The largest value that is read or assigned as a whole.
const MAX_VALUE_BYTES: u32 = 1 << 20;

/// Where a value is.
#[derive(Clone, Debug)]
pub enum Place {
    /// At this address, as the value's core sees it.
    Memory(u32),
    /// In a bit-field: `width` bits from bit `low` of the byte at `address`.
    Bits {
        address: u32,
        low: u32,
        width: u32,
    },
    /// In the core's own registers, from this address on.
    Register(u32),
    /// Nowhere: it is a result, or was pieced together.
    Bytes(Vec<u8>),
    OptimisedOut,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: Type,
    /// The core whose memory a local address means, and whose program defines the type.
    pub core: u32,
    pub place: Place,
}

/// The value of a number, an enumeration or a pointer.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    Integer(i128),
    Float(f64),
}

pub fn signed(size: u32) -> Type {
    let name = ["signed char", "short", "int", "long long"][size.ilog2().min(3) as usize];
    Type::Number(name.into(), size, Number::Signed)
}

pub fn unsigned(size: u32) -> Type {
    let name = ["char", "short", "int", "long long"][size.ilog2().min(3) as usize];
    Type::Number(format!("unsigned {name}").into(), size, Number::Unsigned)
}

fn float(size: u32) -> Type {
    Type::Number(if size == 4 { "float" } else { "double" }.into(), size, Number::Float)
}

fn is_signed(ty: &Type) -> bool {
    match ty.plain() {
        Type::Number(_, _, number) => *number == Number::Signed,
        Type::Enum(_, _, constants) => constants.iter().any(|&(_, value)| value < 0),
        _ => false,
    }
}

fn is_float(ty: &Type) -> bool {
    matches!(ty.plain(), Type::Number(_, _, Number::Float))
}

fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rfold(0, |all, &byte| all << 8 | u128::from(byte))
}

/// The lowest `width` bits of `bits`, as a number.
fn extend(bits: u128, width: u32, is_signed: bool) -> i128 {
    let shift = 128 - width.clamp(1, 64);
    if is_signed { (bits << shift) as i128 >> shift } else { (bits << shift >> shift) as i128 }
}

impl Value {
    /// `scalar`, converted to `ty` as a C cast would.
    fn from_scalar(ty: Type, core: u32, scalar: Scalar) -> Self {
        let (integer, real) = match scalar {
            Scalar::Integer(integer) => (integer, integer as f64),
            Scalar::Float(real) => (real as i128, real),
        };
        let bytes = match *ty.plain() {
            Type::Number(_, 4, Number::Float) => (real as f32).to_le_bytes().to_vec(),
            Type::Number(_, _, Number::Float) => real.to_le_bytes().to_vec(),
            Type::Number(_, _, Number::Boolean) => u64::from(real != 0.0).to_le_bytes().to_vec(),
            _ => integer.to_le_bytes().to_vec(),
        };
        Self { ty, core, place: Place::Bytes(bytes) }
    }

    /// Its bytes, as its type lays them out.
    pub fn bytes(&self, view: View) -> Result<Vec<u8>> {
        let len = match self.ty.size() {
            size @ ..=MAX_VALUE_BYTES => size as usize,
            size => refuse!("the value has {size} bytes, and the most is 1 MiB"),
        };
        let mut bytes = match self.place {
            Place::Memory(address) | Place::Register(address) => {
                view.read(self.core, address, len)?
            }
            Place::Bits { address, low, width } => {
                let bytes = view.read(self.core, address, (low + width).div_ceil(8) as usize)?;
                extend(little_endian(&bytes) >> low, width, is_signed(&self.ty))
                    .to_le_bytes()
                    .into()
            }
            Place::Bytes(ref bytes) => bytes[..len.min(bytes.len())].to_vec(),
            Place::OptimisedOut => refuse!("the value is optimised out"),
        };
        bytes.resize(len, 0);
        Ok(bytes)
    }

    /// Its value as a number. An array or a function stands for its address.
    fn scalar(&self, view: View) -> Result<Scalar> {
        match (self.ty.plain(), &self.place) {
            (Type::Array(..) | Type::Function(..), Place::Memory(address)) => {
                Ok(Scalar::Integer((*address).into()))
            }
            (Type::Number(..) | Type::Enum(..) | Type::Pointer(_), _) => {
                let bits = little_endian(&self.bytes(view)?);
                Ok(match (is_float(&self.ty), self.ty.size()) {
                    (true, 4) => Scalar::Float(f32::from_bits(bits as u32).into()),
                    (true, _) => Scalar::Float(f64::from_bits(bits as u64)),
                    (_, size) => {
                        Scalar::Integer(extend(bits, 8 * size.min(8), is_signed(&self.ty)))
                    }
                })
            }
            _ => refuse!("a value of type `{}` is not a number", self.ty),
        }
    }

    fn integer(&self, view: View) -> Result<i128> {
        match self.scalar(view)? {
            Scalar::Integer(integer) => Ok(integer),
            Scalar::Float(_) => refuse!("a value of type `{}` is not an integer", self.ty),
        }
    }

    /// Its value as an address.
    pub fn as_address(&self, view: View) -> Result<u32> {
        Ok(self.integer(view)? as u32)
    }

    pub fn is_true(&self, view: View) -> Result<bool> {
        Ok(!matches!(self.scalar(view)?, Scalar::Integer(0) | Scalar::Float(0.0)))
    }

    /// The part of type `ty` that lies `offset` bytes into it.
    fn part(&self, ty: &Type, offset: u32) -> Self {
        let place = match &self.place {
            Place::Memory(address) => Place::Memory(address.wrapping_add(offset)),
            Place::Register(address) => Place::Register(address.wrapping_add(offset)),
            Place::Bytes(bytes) => match bytes.get(offset as usize..) {
                Some(rest) => Place::Bytes(rest[..rest.len().min(ty.size() as usize)].to_vec()),
                None => Place::OptimisedOut,
            },
            Place::Bits { .. } | Place::OptimisedOut => Place::OptimisedOut,
        };
        Self { ty: ty.clone(), core: self.core, place }
    }

    /// An element of an array.
    pub fn element(&self, index: u32) -> Option<Self> {
        let Type::Array(element, _) = self.ty.plain() else { return None };
        Some(self.part(element, index.wrapping_mul(element.size())))
    }

    /// The members of a structure or union.
    pub fn members<'a>(&self, view: View<'a>) -> &'a [Member] {
        view.target.image(self.core).map_or(&[], |it| it.debug_info().members(&self.ty))
    }

    pub fn member(&self, member: &Member) -> Self {
        let Some((low, width)) = member.bits else { return self.part(&member.ty, member.offset) };
        let place = match self.part(&Type::Array(unsigned(1).into(), Some(9)), member.offset).place
        {
            Place::Memory(address) | Place::Register(address) => {
                Place::Bits { address, low, width }
            }
            Place::Bytes(bytes) => {
                let value = extend(little_endian(&bytes) >> low, width, is_signed(&member.ty));
                Place::Bytes(value.to_le_bytes().into())
            }
            _ => Place::OptimisedOut,
        };
        Self { ty: member.ty.clone(), core: self.core, place }
    }

    /// What a pointer points to, or the first element of an array.
    pub fn target(&self, view: View) -> Result<Self> {
        match self.ty.plain() {
            Type::Pointer(target) => {
                // The pointer may itself be in another core's memory, and mean that core's own.
                let address = match self.place {
                    Place::Memory(home) if view.target.image(view.owner(home)).is_some() => {
                        Some(self.as_address(view)?)
                            .filter(|&it| it != 0)
                            .map_or(0, |it| view.global(view.owner(home), it))
                    }
                    _ => self.as_address(view)?,
                };
                Ok(Self { ty: Type::clone(target), core: self.core, place: Place::Memory(address) })
            }
            Type::Array(element, _) => Ok(self.part(element, 0)),
            Type::Function(..) => Ok(self.clone()),
            _ if !is_float(&self.ty) => {
                let place = Place::Memory(self.as_address(view)?);
                Ok(Self { ty: signed(4), core: self.core, place })
            }
            _ => refuse!("a value of type `{}` is not a pointer", self.ty),
        }
    }

    /// The smallest part that holds the byte at `offset`, with the C that selects it: `[2].x`.
    pub fn part_at(&self, mut offset: u32, view: View) -> (String, Self) {
        let (mut path, mut value) = (String::new(), self.clone());
        for _ in 0..show::MAX_DEPTH {
            let holds =
                |it: &&Member| it.bits.is_none() && offset.wrapping_sub(it.offset) < it.ty.size();
            if let Some(size) = value.element(0).map(|it| it.ty.size()).filter(|&size| size > 0) {
                path += &format!("[{}]", offset / size);
                (value, offset) = (value.element(offset / size).unwrap_or(value), offset % size);
            } else if let Some(member) = value.members(view).iter().find(holds) {
                path +=
                    &format!("{}{}", if member.name.is_empty() { "" } else { "." }, member.name);
                (value, offset) = (value.member(member), offset - member.offset);
            }
        }
        (path, value)
    }

    /// The global address and the bytes to write there, in order to give it the value of `new`.
    pub fn assignment(&self, new: &Self, view: View) -> Result<(u32, Vec<u8>)> {
        let bytes = new.cast(&self.ty, view)?.bytes(view)?;
        let (address, low, width) = match self.place {
            Place::Memory(address) => return Ok((view.global(self.core, address), bytes)),
            Place::Register(address) => (address, 0, 8 * bytes.len() as u32),
            Place::Bits { address, low, width } => (address, low, width),
            Place::Bytes(_) => refuse!("this value is not held anywhere, so it cannot be changed"),
            Place::OptimisedOut => refuse!("the value is optimised out"),
        };
        if width > 64 || width == 0 {
            refuse!("assign to one member at a time");
        }
        // Registers are written a whole word at a time.
        let (address, low) = (view.global(self.core, address & !3), low + address % 4 * 8);
        let old = view.read(self.core, address, 4 * (low + width).div_ceil(32) as usize)?;
        let mask = (u128::MAX >> (128 - width)) << low;
        let bits = little_endian(&old) & !mask | little_endian(&bytes) << low & mask;
        Ok((address, bits.to_le_bytes()[..old.len()].to_vec()))
    }

    fn cast(&self, ty: &Type, view: View) -> Result<Self> {
        match ty.plain() {
            Type::Number(..) | Type::Enum(..) | Type::Pointer(_) => {
                Ok(Self::from_scalar(ty.clone(), self.core, self.scalar(view)?))
            }
            same if same == self.ty.plain() => Ok(self.clone()),
            _ => refuse!("cannot convert `{}` to `{ty}`", self.ty),
        }
    }
}

impl View<'_> {
    /// The value of type `ty` that a function has just returned on `core`, if it is in registers.
    pub fn returned(self, core: u32, ty: &Type) -> Option<String> {
        let is_scalar = matches!(ty.plain(), Type::Number(..) | Type::Enum(..) | Type::Pointer(_));
        let place =
            Place::Register(self.general_register(self.target.architecture().abi().result)?);
        is_scalar.then(|| Value { ty: ty.clone(), core, place }.show(self, Style::FULL))
    }
}
