//! The header of a `.npy` file: a magic string, a version, and a Python dictionary literal.

use std::io::{self, Read, Write};

use super::{Data, element_count};
use crate::error::Fault;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 20;
/// NumPy's own limit.
const MAX_RANK: usize = 64;

pub(crate) struct Header {
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    pub(super) big_endian: bool,
    /// No elements, of the file's type.
    pub(super) empty: Data,
    pub(super) data_bytes: usize,
}

impl Header {
    pub fn read(source: &mut dyn Read) -> Result<Self, Fault> {
        let mut take = |count: usize| -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            source.take(count as u64).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let cut_short = || Fault::new("the file is cut short inside its header");
        let start = take(MAGIC.len() + 2)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => {
                return Err(Fault::new(format!(
                    "the .npy format version is {major}.{minor}; versions 1 to 3 can be read"
                )));
            }
            Some(_) => return Err(cut_short()),
            None if start.starts_with(b"PK") => {
                return Err(Fault::new(
                    "this is a .npz (zip) archive; save the one array with numpy.save",
                ));
            }
            None if start.is_empty() => return Err(Fault::new("the file is empty")),
            None => {
                return Err(Fault::new("this is not a .npy file: it lacks NumPy's magic string"));
            }
        };
        let field = take(length_bytes)?;
        let length = field.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > MAX_HEADER_BYTES {
            return Err(Fault::new(format!("the header claims {length} bytes, over 1 MiB")));
        }
        let text = take(length)?;
        if field.len() < length_bytes || text.len() < length {
            return Err(cut_short());
        }
        Self::parse(&String::from_utf8_lossy(&text))
    }

    fn parse(text: &str) -> Result<Self, Fault> {
        let mut literal = Literal(text);
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        literal.expect("{")?;
        while !literal.eat("}") {
            let key = literal.string()?;
            literal.expect(":")?;
            match key {
                "descr" if literal.eat("[") => return Err(refuse_type("structured")),
                "descr" => descr = Some(literal.string()?),
                "fortran_order" if literal.eat("True") => fortran_order = Some(true),
                "fortran_order" => fortran_order = Some(literal.expect("False").map(|()| false)?),
                "shape" => shape = Some(literal.shape()?),
                _ => return Err(Fault::new(format!("the header has an unknown key {key:?}"))),
            }
            literal.eat(",");
        }
        let missing = |key: &str| Fault::new(format!("the header lacks the key '{key}'"));
        let descr = descr.ok_or_else(|| missing("descr"))?;
        let fortran_order = fortran_order.ok_or_else(|| missing("fortran_order"))?;
        let shape = shape.ok_or_else(|| missing("shape"))?;

        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let empty = Data::empty(code).ok_or_else(|| match code.chars().next() {
            Some('c') => refuse_type("complex"),
            Some('O') => refuse_type("object"),
            Some('S' | 'U') => refuse_type("string"),
            Some('V') => refuse_type("structured"),
            _ => refuse_type(&format!("{descr:?}")),
        })?;
        let data_bytes = element_count(&shape)
            .and_then(|count| count.checked_mul(empty.element_bytes()))
            .ok_or_else(|| {
                Fault::new(format!("shape {} is too large for memory", shape_text(&shape)))
            })?;
        Ok(Self { shape, fortran_order, big_endian: descr.starts_with('>'), empty, data_bytes })
    }
}

fn refuse_type(name: &str) -> Fault {
    Fault::new(format!(
        "the array has {name} elements; only bool, integers and float16 to float64 can be read"
    ))
}

/// The unread rest of a Python literal.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Fault> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Fault {
        let found: String = self.0.trim().chars().take(20).collect();
        Fault::new(format!("the header is malformed: expected {what} at {found:?}"))
    }

    fn string(&mut self) -> Result<&'a str, Fault> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote));
        let parts = quote.and_then(|quote| self.0.split_once(quote));
        let (string, rest) = parts.ok_or_else(|| self.expected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn shape(&mut self) -> Result<Vec<usize>, Fault> {
        let mut shape = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            let digits = self.0.bytes().take_while(u8::is_ascii_digit).count();
            shape.push(self.0[..digits].parse().map_err(|_| self.expected("an axis length"))?);
            self.0 = &self.0[digits..];
            // Python 2 wrote long integers as `3L`.
            self.eat("L");
            self.eat(",");
            if shape.len() > MAX_RANK {
                return Err(Fault::new(format!("the shape has more than {MAX_RANK} axes")));
            }
        }
        Ok(shape)
    }
}

/// A shape as Python prints it.
pub(crate) fn shape_text(shape: &[usize]) -> String {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// Writes a version 1 header for little-endian data, padded as NumPy pads it.
pub(crate) fn write(
    out: &mut dyn Write,
    type_code: &str,
    fortran_order: bool,
    shape: &[usize],
) -> io::Result<()> {
    let dictionary = format!(
        "{{'descr': '{}{type_code}', 'fortran_order': {}, 'shape': {}, }}",
        if type_code.ends_with('1') { '|' } else { '<' },
        if fortran_order { "True" } else { "False" },
        shape_text(shape),
    );
    let prefix_bytes = MAGIC.len() + 4;
    let length = (prefix_bytes + dictionary.len() + 1).next_multiple_of(64) - prefix_bytes;
    let field = u16::try_from(length).map_err(|_| io::Error::other("too many axes"))?;
    out.write_all(&[MAGIC, &[1, 0], &field.to_le_bytes()].concat())?;
    writeln!(out, "{dictionary:width$}", width = length - 1)
}
