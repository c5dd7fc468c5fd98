//! A kernel's parameters, and the checking of the arguments for them.

use std::fmt::{self, Display};

use corefield_myriad_compiler::{self as compiler, Space};
use corefield_myriad_ir::Lane;
use half::f16;

/// Each of OpenCL's numbers, with NumPy's name for it and its lane.
const ELEMENTS: [(&str, &str, Lane); 10] = [
    ("char", "int8", Lane::I8),
    ("uchar", "uint8", Lane::I8),
    ("short", "int16", Lane::I16),
    ("ushort", "uint16", Lane::I16),
    ("int", "int32", Lane::I32),
    ("uint", "uint32", Lane::I32),
    ("long", "int64", Lane::I64),
    ("ulong", "uint64", Lane::I64),
    ("half", "float16", Lane::F16),
    ("float", "float32", Lane::F32),
];

/// How a parameter gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// It points at an array in global or constant memory.
    Array,
    /// It points at local memory, and its argument is the size of that in bytes.
    Local,
    /// It is a number, or a vector of them.
    Numbers,
    /// It is a structure, and its argument is an array with the same bytes.
    Structure,
}

/// A parameter of a kernel.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the source.
    pub name: String,
    /// Its type without qualifiers, such as `half8*`.
    pub type_name: String,
    /// How it gets its value.
    pub passing: Passing,
    /// Whether the kernel is declared only to read through it.
    pub is_const: bool,
    /// NumPy's name for the numbers that it is or points at, unless those are structures or `void`.
    pub element: Option<&'static str>,
    /// The type and the number of its lanes.
    lanes: Option<(Lane, usize)>,
}

/// A number that the user gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// One that was given as an integer.
    Integer(i128),
    /// Any other.
    Float(f64),
}

/// The value of one parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// An array in row-major order. A run replaces its bytes with those that the kernel left.
    Array {
        /// NumPy's name for its elements.
        element: String,
        /// Its elements, little-endian.
        bytes: Vec<u8>,
    },
    /// The very array of the earlier argument with this index.
    Same(usize),
    /// One number, or one for each lane of a vector.
    Numbers(Vec<Number>),
}

impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.passing == Passing::Local { "local " } else { "" };
        write!(f, "{space}{} {}", self.type_name, self.name)
    }
}

impl Parameter {
    pub(super) fn new(
        compiler::Argument { name, type_name, space, is_const }: compiler::Argument,
    ) -> Self {
        let base = type_name.trim_end_matches('*');
        let word = base.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let known = ELEMENTS.iter().find(|(name, ..)| *name == word);
        let lanes = known.map(|&(.., lane)| (lane, base[word.len()..].parse().unwrap_or(1)));
        let passing = match space {
            Space::Global | Space::Constant => Passing::Array,
            Space::Local => Passing::Local,
            Space::Private if known.is_some() => Passing::Numbers,
            Space::Private => Passing::Structure,
        };
        let is_const = is_const || matches!(space, Space::Constant | Space::Private);
        Self { name, type_name, passing, is_const, element: known.map(|it| it.1), lanes }
    }

    /// The size of one of its numbers, or 1 if it has none.
    pub fn element_bytes(&self) -> usize {
        self.lanes.map_or(1, |(lane, _)| lane.bytes() as usize)
    }

    /// The size of a number or a vector that is passed by value. Three lanes take the room of four.
    pub(super) fn value_bytes(&self) -> usize {
        self.lanes.map_or(0, |(_, count)| count.next_power_of_two() * self.element_bytes())
    }

    /// Refuses an array whose elements the kernel would misread.
    pub(super) fn check_array(&self, element: &str) -> Result<(), String> {
        let is_flag = element == "bool" && self.lanes.is_some_and(|(lane, _)| lane == Lane::I8);
        match (self.passing, self.element) {
            (Passing::Local | Passing::Numbers, _) => Err(self.refusal("an array")),
            (_, Some(needed)) if needed != element && !is_flag => {
                Err(self.refusal(format_args!("an array of {element}")))
            }
            _ => Ok(()),
        }
    }

    /// The size of local memory.
    pub(super) fn local_bytes(&self, numbers: &[Number]) -> Result<u32, String> {
        match *numbers {
            [Number::Integer(bytes @ 1..)] => Ok(u32::try_from(bytes).unwrap_or(u32::MAX)),
            _ => Err(self.refusal(joined(numbers))),
        }
    }

    /// The bytes of a number or a vector. One number stands for every lane.
    pub(super) fn encode(&self, numbers: &[Number]) -> Result<Vec<u8>, String> {
        let refusal = || self.refusal(joined(numbers));
        let fits = |&(_, count): &(Lane, usize)| numbers.len() == count || numbers.len() == 1;
        let lanes = self.lanes.filter(|lanes| self.passing == Passing::Numbers && fits(lanes));
        let (lane, count) = lanes.ok_or_else(refusal)?;
        let mut bytes = Vec::new();
        for &number in numbers.iter().cycle().take(count) {
            let bits =
                bits_of(number, lane, self.type_name.starts_with('u')).ok_or_else(refusal)?;
            bytes.extend(&bits.to_le_bytes()[..lane.bytes() as usize]);
        }
        bytes.resize(self.value_bytes(), 0);
        Ok(bytes)
    }

    fn refusal(&self, given: impl Display) -> String {
        let needed = match (self.passing, self.element, self.lanes) {
            (Passing::Local, ..) => "its size in bytes, from 1".to_owned(),
            (Passing::Numbers, Some(element), Some((_, 1))) => {
                format!("a number that fits {element}")
            }
            (Passing::Numbers, Some(element), Some((_, count))) => {
                format!("1 or {count} numbers that fit {element}")
            }
            (_, Some(element), _) => format!("an array of {element}"),
            _ => "an array with its bytes".to_owned(),
        };
        format!("`{self}` needs {needed}, not {given}")
    }
}

fn joined(numbers: &[Number]) -> String {
    let text = Vec::from_iter(numbers.iter().take(17).map(Number::to_string)).join(", ");
    if text.is_empty() { "nothing".to_owned() } else { text }
}

/// `number` as a lane, unless it is out of range. A float may be rounded, but is never an integer.
fn bits_of(number: Number, lane: Lane, is_unsigned: bool) -> Option<u64> {
    let value = match number {
        Number::Integer(value) if !lane.is_float() => {
            let span = 1_i128 << (8 * lane.bytes());
            let least = if is_unsigned { 0 } else { -span / 2 };
            return (least..least + span).contains(&value).then_some(value as u64);
        }
        Number::Integer(value) => value as f64,
        Number::Float(value) => value,
    };
    let (bits, is_finite) = match lane {
        Lane::F16 => (f16::from_f64(value).to_bits().into(), f16::from_f64(value).is_finite()),
        Lane::F32 => ((value as f32).to_bits().into(), (value as f32).is_finite()),
        _ => return None,
    };
    (is_finite == value.is_finite()).then_some(bits)
}
