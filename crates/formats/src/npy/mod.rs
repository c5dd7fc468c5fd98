//! NumPy's `.npy` format, for arrays of any rank.
//!
//! The reader takes format versions 1 to 3, either byte order and either index order, and always
//! returns C order (the last index varies fastest).
//!
//! ```
//! use corefield_formats::npy::{self, Array, Data};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("image.npy");
//! let array = Array::new(vec![1, 2, 2], Data::F32(vec![0.0, 0.5, 1.0, 1.5])).unwrap();
//! npy::write(&path, &array)?;
//! assert_eq!(npy::read(&path)?, array);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod data;
mod header;
pub(crate) mod matrix;

use std::{
    io::{self, Read, Write},
    path::Path,
};

use corefield_fabric::{OutputError, write_file};

pub use data::Data;
pub(crate) use header::MAGIC;
use header::{AnyHeader, Header};

use crate::{ReadError, error::Fault, source};

/// An array of any rank, in C order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    data: Data,
}

impl Array {
    /// An array of the given shape, or `None` if `data` has another number of elements. The empty
    /// shape holds one element.
    pub fn new(shape: Vec<usize>, data: Data) -> Option<Self> {
        (element_count(&shape) == Some(data.len())).then_some(Self { shape, data })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, in C order.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The shape and the elements.
    pub fn into_parts(self) -> (Vec<usize>, Data) {
        (self.shape, self.data)
    }
}

/// Reads a `.npy` file, gzipped or not.
///
/// Memory grows with the data really present, so a header that lies about its shape costs nothing.
pub fn read(path: &Path) -> Result<Array, ReadError> {
    let source = source::open(path).map_err(Fault::from);
    source.and_then(|mut source| read_array(&mut source)).map_err(|fault| fault.in_file(path))
}

pub(crate) fn read_array(source: &mut dyn Read) -> Result<Array, Fault> {
    let header = Header::read(source)?;
    let mut data = header.empty.clone();
    read_chunks(source, &header, |bytes| data.extend(bytes, header.big_endian))?;
    if header.fortran_order {
        data.reverse_axes(&header.shape);
    }
    Ok(Array { shape: header.shape, data })
}

/// The shape of an array, if its elements are numbers of any kind.
pub(crate) fn numeric_shape(source: &mut dyn Read) -> Result<Option<Vec<usize>>, Fault> {
    use npyz::TypeChar::{Bool, Complex, Float, Int, Uint};
    let AnyHeader { shape, element, .. } = AnyHeader::read(source)?;
    let kind = element.map(|element| element.type_char());
    Ok(matches!(kind, Some(Bool | Int | Uint | Float | Complex)).then_some(shape))
}

/// The one short ASCII string in an array of bytes or of Unicode.
pub(crate) fn read_word(source: &mut dyn Read) -> Result<String, Fault> {
    AnyHeader::read(source)?;
    let mut bytes = Vec::new();
    source.take(64).read_to_end(&mut bytes)?;
    Ok(bytes.into_iter().filter(|&byte| byte != 0).map(char::from).collect())
}

/// Writes a `.npy` file, wholly or not at all.
pub fn write(path: &Path, array: &Array) -> Result<(), OutputError> {
    write_file(path, |out| write_to(out, array))
}

/// Writes the bytes of a `.npy` file: little-endian, in C order.
pub fn write_to(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    header::write(out, array.data.type_code(), &array.shape)?;
    out.write_all(array.data.bytes())
}

fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length))
}

/// Hands the bytes that follow `header` to `take`, a whole number of elements at a time.
fn read_chunks(
    source: &mut dyn Read,
    header: &Header,
    mut take: impl FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    const CHUNK_BYTES: usize = 1 << 18;
    let mut chunk = Vec::with_capacity(CHUNK_BYTES.min(header.data_bytes));
    let mut done = 0;
    while done < header.data_bytes {
        let wanted = CHUNK_BYTES.min(header.data_bytes - done);
        chunk.clear();
        done += source.take(wanted as u64).read_to_end(&mut chunk)?;
        if chunk.len() < wanted {
            return Err(Fault::new(format!(
                "the file is cut short: shape {} needs {} bytes of data, but there are {done}",
                header::shape_text(&header.shape),
                header.data_bytes,
            )));
        }
        take(&chunk)?;
    }
    // Reading to the end also makes gzip verify its checksum.
    if source.read(&mut [0])? > 0 {
        return Err(Fault::new(format!(
            "there is more data than shape {} holds; save one array to a file",
            header::shape_text(&header.shape),
        )));
    }
    Ok(())
}
