//! Values as text.

use corefield_program::{Number, Type};

use super::{Place, Scalar, Value, extend, little_endian};
use crate::{Result, refuse, view::View};

/// The deepest that structures and arrays are followed.
pub const MAX_DEPTH: usize = 16;
/// The most characters of a string.
const MAX_STRING: usize = 200;
/// A run of at least this many equal elements is shown once.
const MIN_REPEATS: u32 = 8;
/// The most bytes of one array that are searched for such runs.
const MAX_COMPARED_BYTES: u32 = 1 << 20;

/// How to show a value.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// GDB's letter for the form of each number, if it is not to be the type's own.
    pub format: Option<char>,
    /// The most numbers that are shown.
    pub items: usize,
}

impl Style {
    /// For a value that is shown by itself.
    pub const FULL: Self = Self { format: None, items: 200 };
    /// For a value that shares its line with others.
    pub const BRIEF: Self = Self { format: None, items: 8 };

    /// The style for what follows a slash, as in `print/x`.
    pub fn with_format(letter: &str) -> Result<Self> {
        if letter.len() > 1 || !"xduotcfa".contains(letter) {
            refuse!("there is no format `/{letter}`; use x, d, u, o, t, c, f or a");
        }
        Ok(Self { format: letter.chars().next(), ..Self::FULL })
    }
}

struct Printer<'a> {
    view: View<'a>,
    style: Style,
}

impl Value {
    /// The value in C's notation. What cannot be read is shown as its error, in angle brackets.
    pub fn show(&self, view: View, style: Style) -> String {
        Printer { view, style }.any(self, 0)
    }
}

fn is_text(ty: &Type) -> bool {
    matches!(ty.plain(), Type::Number(name, 1, _) if &**name == "char")
}

impl Printer<'_> {
    fn any(&mut self, value: &Value, depth: usize) -> String {
        let text = match (value.ty.plain(), &value.place) {
            (_, Place::OptimisedOut) => Ok("<optimised out>".to_owned()),
            (Type::Array(..) | Type::Record { .. }, _) if depth == MAX_DEPTH => {
                Ok("{...}".to_owned())
            }
            (Type::Array(element, Some(len)), _)
                if is_text(element) && self.style.format.is_none() =>
            {
                self.characters(value, *len)
            }
            (Type::Array(_, Some(len @ 1..)), _) => Ok(self.array(value, *len, depth)),
            (Type::Array(..) | Type::Function(..), &Place::Memory(address)) => {
                Ok(self.address(value.core, address, 1))
            }
            (Type::Record { size: 0, .. }, _) => Ok("<no members are known>".to_owned()),
            (Type::Record { .. }, _) => Ok(self.record(value, depth)),
            (Type::Void, _) => Ok("<void; cast the pointer to some type>".to_owned()),
            _ => self.scalar(value),
        };
        text.unwrap_or_else(|error| format!("<{error}>"))
    }

    fn record(&mut self, value: &Value, depth: usize) -> String {
        let mut parts = Vec::new();
        for member in value.members(self.view) {
            let Some(text) = self.part(&value.member(member), depth) else {
                parts.push("...".to_owned());
                break;
            };
            parts.push(if member.name.is_empty() {
                text
            } else {
                format!("{} = {text}", member.name)
            });
        }
        format!("{{{}}}", parts.join(", "))
    }

    fn array(&mut self, value: &Value, len: u32, depth: usize) -> String {
        let bytes = |index| value.element(index)?.bytes(self.view).ok().filter(|it| !it.is_empty());
        let (mut parts, mut index) = (Vec::new(), 0);
        let mut runs = Vec::new();
        let size = value.element(0).map_or(1, |it| it.ty.size().max(1));
        let end = len.min((MAX_COMPARED_BYTES / size).max(1));
        while index < end && runs.len() <= self.style.items {
            let first = bytes(index);
            let same =
                (index + 1..end).take_while(|&at| first.is_some() && bytes(at) == first).count();
            let count = if same as u32 + 1 >= MIN_REPEATS { same as u32 + 1 } else { 1 };
            runs.push((index, count));
            index += count;
        }
        let mut shown = 0;
        for (index, count) in runs {
            let Some(text) = value.element(index).and_then(|it| self.part(&it, depth)) else {
                break;
            };
            parts.push(if count > 1 { format!("{text} <repeats {count} times>") } else { text });
            shown += count;
        }
        parts.extend((shown < len).then(|| "...".to_owned()));
        format!("{{{}}}", parts.join(", "))
    }

    /// A member or an element, if there are items left to show.
    fn part(&mut self, value: &Value, depth: usize) -> Option<String> {
        let left = self.style.items.checked_sub(1)?;
        let text = self.any(value, depth + 1);
        self.style.items = self.style.items.min(left);
        Some(text)
    }

    fn characters(&self, value: &Value, len: u32) -> Result<String> {
        let ty = Type::Array(super::unsigned(1).into(), Some(len.min(MAX_STRING as u32)));
        let bytes = value.part(&ty, 0).bytes(self.view)?;
        let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let more = if end == MAX_STRING && len as usize > end { "..." } else { "" };
        Ok(format!("\"{}\"{more}", escape(&bytes[..end], '"')))
    }

    fn address(&self, core: u32, address: u32, size: u32) -> String {
        match self.view.name_of(core, address, size).filter(|_| address != 0) {
            Some(name) => format!("{address:#x} <{name}>"),
            None => format!("{address:#x}"),
        }
    }

    fn scalar(&self, value: &Value) -> Result<String> {
        let (size, scalar) = (value.ty.size().min(8), value.scalar(self.view)?);
        let bits = extend(little_endian(&value.bytes(self.view)?), 8 * size, false) as u64;
        let character = |number: i128| format!("{number} '{}'", escape(&[number as u8], '\''));
        Ok(match (self.style.format, value.ty.plain(), scalar) {
            (Some('x'), ..) => format!("{bits:#x}"),
            (Some('o'), ..) => format!("0{bits:o}"),
            (Some('t'), ..) => format!("{bits:b}"),
            (Some('u'), ..) => bits.to_string(),
            (Some('d'), ..) => extend(bits.into(), 8 * size, true).to_string(),
            (Some('c'), ..) => character(i128::from(bits as u8)),
            (Some('a'), ..) => self.address(value.core, bits as u32, 1),
            (Some(_), ..) | (_, _, Scalar::Float(_)) => match size {
                4 => format!("{:?}", f32::from_bits(bits as u32)),
                _ => format!("{:?}", f64::from_bits(bits)),
            },
            (_, Type::Pointer(target), _) => {
                let address = self.address(value.core, bits as u32, target.size());
                match value.target(self.view)?.place {
                    Place::Memory(at @ 1..) if is_text(target) => {
                        format!("{address} {}", self.view.string(value.core, at).0)
                    }
                    _ => address,
                }
            }
            (_, Type::Enum(_, _, constants), Scalar::Integer(number)) => {
                let named = constants.iter().find(|(_, own)| i128::from(*own) == number);
                named.map_or_else(|| number.to_string(), |(name, _)| name.clone())
            }
            (_, Type::Number(_, _, Number::Boolean), _) if bits < 2 => (bits == 1).to_string(),
            (_, ty, Scalar::Integer(number)) if is_text(ty) => character(number),
            (_, _, Scalar::Integer(number)) => number.to_string(),
        })
    }
}

impl View<'_> {
    /// The string at `address`, in quotes, and how many bytes of it that covers.
    pub fn string(self, core: u32, address: u32) -> (String, usize) {
        let bytes = self.read_some(core, address, MAX_STRING);
        match bytes.iter().position(|&byte| byte == 0) {
            _ if bytes.is_empty() => ("<cannot be read>".to_owned(), 0),
            Some(end) => (format!("\"{}\"", escape(&bytes[..end], '"')), end + 1),
            None => (format!("\"{}\"...", escape(&bytes, '"')), bytes.len()),
        }
    }
}

fn escape(bytes: &[u8], quote: char) -> String {
    let escape = |&byte: &u8| match char::from(byte) {
        '\0' => "\\0".to_owned(),
        other @ ('\'' | '"') if other != quote => other.to_string(),
        _ => byte.escape_ascii().to_string(),
    };
    bytes.iter().map(escape).collect()
}
