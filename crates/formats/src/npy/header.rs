//! The header of a `.npy` file, which `npyz` parses.

use std::io::{self, Read, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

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

/// A header of any element type.
pub(super) struct AnyHeader {
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    /// `None` for a structured array.
    pub element: Option<TypeStr>,
}

impl AnyHeader {
    pub fn read(source: &mut dyn Read) -> Result<Self, Fault> {
        let (prefix, text) = take_header(source)?;
        // The parser takes exponential time on nested brackets, which only structured types have.
        if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
            return Ok(Self { shape: Vec::new(), fortran_order: false, element: None });
        }
        let header = NpyHeader::from_reader(prefix.chain(&without_long_suffixes(text)[..]));
        let header = header.map_err(|error| {
            let cause: String =
                error.to_string().chars().take_while(|&c| c != '\n').take(99).collect();
            Fault::new(format!("the header is malformed: {cause}"))
        })?;
        if header.shape().len() > MAX_RANK {
            return Err(Fault::new(format!("the shape has more than {MAX_RANK} axes")));
        }
        Ok(Self {
            shape: header.shape().iter().map(|&length| length as usize).collect(),
            fortran_order: header.order() == Order::Fortran,
            element: if let DType::Plain(element) = header.dtype() { Some(element) } else { None },
        })
    }
}

/// The magic string with the version and the length, and the text of that length.
fn take_header(source: &mut dyn Read) -> Result<(io::Cursor<Vec<u8>>, Vec<u8>), Fault> {
    let mut take = |count: usize| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(count as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let start = take(MAGIC.len() + 2)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _] | [] | [_]) => 4,
        Some(version) => {
            let (major, minor) = (version[0], version[1]);
            let cause = format!("the .npy format version is {major}.{minor}; 1 to 3 can be read");
            return Err(Fault::new(cause));
        }
        None if start.starts_with(b"PK") => {
            return Err(Fault::new("this is a .npz archive; save the one array with numpy.save"));
        }
        None if start.is_empty() => return Err(Fault::new("the file is empty")),
        None => return Err(Fault::new("this is not a .npy file: it lacks NumPy's magic string")),
    };
    let field = take(length_bytes)?;
    let length = field.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
    if length > MAX_HEADER_BYTES {
        return Err(Fault::new(format!("the header claims {length} bytes, over 1 MiB")));
    }
    let text = take(length)?;
    if field.len() < length_bytes || text.len() < length {
        return Err(Fault::new("the file is cut short inside its header"));
    }
    Ok((io::Cursor::new([start, field].concat()), text))
}

/// Python 2 wrote long integers as `3L`.
fn without_long_suffixes(mut text: Vec<u8>) -> Vec<u8> {
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    text
}

impl Header {
    pub fn read(source: &mut dyn Read) -> Result<Self, Fault> {
        let AnyHeader { shape, fortran_order, element } = AnyHeader::read(source)?;
        let element = element.ok_or_else(|| refuse_type("structured"))?;
        let descr = element.to_string();
        let empty = Data::empty(&descr[1..]).ok_or_else(|| match element.type_char() {
            TypeChar::Complex => refuse_type("complex"),
            TypeChar::Object => refuse_type("object"),
            TypeChar::ByteStr | TypeChar::UnicodeStr => refuse_type("string"),
            _ => refuse_type(&format!("{descr:?}")),
        })?;
        let data_bytes = element_count(&shape)
            .and_then(|count| count.checked_mul(empty.element_bytes()))
            .ok_or_else(|| {
                Fault::new(format!("shape {} is too large for memory", shape_text(&shape)))
            })?;
        let big_endian = element.endianness() == Endianness::Big;
        Ok(Self { shape, fortran_order, big_endian, empty, data_bytes })
    }
}

fn refuse_type(name: &str) -> Fault {
    Fault::new(format!(
        "the array has {name} elements; only bool, integers and float16 to float64 can be read"
    ))
}

/// A shape as Python prints it.
pub(crate) fn shape_text(shape: &[usize]) -> String {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// Writes a version 1 header for little-endian data in C order. Unlike `npyz`'s, it is spelt as
/// NumPy spells it.
pub(crate) fn write(out: &mut dyn Write, type_code: &str, shape: &[usize]) -> io::Result<()> {
    let dictionary = format!(
        "{{'descr': '{}{type_code}', 'fortran_order': False, 'shape': {}, }}",
        if type_code.ends_with('1') { '|' } else { '<' },
        shape_text(shape),
    );
    let prefix_bytes = MAGIC.len() + 4;
    let length = (prefix_bytes + dictionary.len() + 1).next_multiple_of(64) - prefix_bytes;
    let field = u16::try_from(length).map_err(|_| io::Error::other("too many axes"))?;
    out.write_all(&[MAGIC, &[1, 0], &field.to_le_bytes()].concat())?;
    writeln!(out, "{dictionary:width$}", width = length - 1)
}
