//! The element types of an array.

use bytemuck::Pod;
use half::f16;

use crate::{Precision, error::Fault, precision};

const _: () = assert!(cfg!(target_endian = "little"), "elements are copied as little-endian");

/// The elements of an array, in the file's own type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// `bool`
    Bool(Vec<bool>),
    /// `int8`
    I8(Vec<i8>),
    /// `int16`
    I16(Vec<i16>),
    /// `int32`
    I32(Vec<i32>),
    /// `int64`
    I64(Vec<i64>),
    /// `uint8`
    U8(Vec<u8>),
    /// `uint16`
    U16(Vec<u16>),
    /// `uint32`
    U32(Vec<u32>),
    /// `uint64`
    U64(Vec<u64>),
    /// `float16`, as IEEE bit patterns.
    F16(Vec<u16>),
    /// `float32`
    F32(Vec<f32>),
    /// `float64`
    F64(Vec<f64>),
}

/// Evaluates `$body` with `$values` bound to the vector inside `$data`, whatever its type.
macro_rules! with_values {
    ($data:expr, $values:ident => $body:expr) => { with_values!($data, $values => $body, bool => $body) };
    ($data:expr, $values:ident => $body:expr, bool => $for_bools:expr) => {
        match $data {
            Data::Bool($values) => $for_bools,
            Data::I8($values) => $body,
            Data::I16($values) => $body,
            Data::I32($values) => $body,
            Data::I64($values) => $body,
            Data::U8($values) => $body,
            Data::U16($values) | Data::F16($values) => $body,
            Data::U32($values) => $body,
            Data::U64($values) => $body,
            Data::F32($values) => $body,
            Data::F64($values) => $body,
        }
    };
}

/// NumPy's type code and name for each variant.
static TYPES: [(&str, &str, Data); 12] = [
    ("b1", "bool", Data::Bool(Vec::new())),
    ("i1", "int8", Data::I8(Vec::new())),
    ("i2", "int16", Data::I16(Vec::new())),
    ("i4", "int32", Data::I32(Vec::new())),
    ("i8", "int64", Data::I64(Vec::new())),
    ("u1", "uint8", Data::U8(Vec::new())),
    ("u2", "uint16", Data::U16(Vec::new())),
    ("u4", "uint32", Data::U32(Vec::new())),
    ("u8", "uint64", Data::U64(Vec::new())),
    ("f2", "float16", Data::F16(Vec::new())),
    ("f4", "float32", Data::F32(Vec::new())),
    ("f8", "float64", Data::F64(Vec::new())),
];

impl Data {
    /// The number of elements.
    pub fn len(&self) -> usize {
        with_values!(self, values => values.len())
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// NumPy's name for the element type, such as `float32`.
    pub fn type_name(&self) -> &'static str {
        self.type_entry().1
    }

    /// The elements as `f64`. Only 64-bit integers beyond 2⁵³ are rounded.
    #[expect(clippy::unnecessary_cast, reason = "one of the types is `f64` itself")]
    pub fn to_f64(&self) -> Vec<f64> {
        match self {
            Self::F16(bits) => bits.iter().map(|&bits| f16::from_bits(bits).to_f64()).collect(),
            _ => with_values!(self, values => values.iter().map(|&value| value as f64).collect(),
                bool => values.iter().map(|&value| f64::from(value)).collect()),
        }
    }

    pub(crate) fn precision(&self) -> Precision {
        match self {
            Self::F16(_) => precision::HALF,
            Self::F32(_) => precision::SINGLE,
            _ => precision::DOUBLE,
        }
    }

    /// No elements, of the type with this code (`f4`, without a byte order).
    pub(super) fn empty(code: &str) -> Option<Self> {
        TYPES.iter().find(|entry| entry.0 == code).map(|entry| entry.2.clone())
    }

    pub(super) fn type_code(&self) -> &'static str {
        self.type_entry().0
    }

    fn type_entry(&self) -> &'static (&'static str, &'static str, Self) {
        let variant = std::mem::discriminant(self);
        let entry = TYPES.iter().find(|entry| std::mem::discriminant(&entry.2) == variant);
        entry.expect("every variant is in the table")
    }

    pub(super) fn element_bytes(&self) -> usize {
        fn bytes_of<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        with_values!(self, values => bytes_of(values))
    }

    /// Appends the elements that `bytes` encode.
    pub(super) fn extend(&mut self, bytes: &[u8], big_endian: bool) -> Result<(), Fault> {
        let count = bytes.len() / self.element_bytes();
        let room = with_values!(self, values => values.try_reserve(count));
        room.map_err(|_| Fault::new("the array is too large for memory"))?;
        with_values!(self, values => append(values, bytes, big_endian),
            bool => values.extend(bytes.iter().map(|&byte| byte != 0)));
        Ok(())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        with_values!(self, values => bytemuck::cast_slice(values))
    }

    /// Turns an array of this shape from Fortran order into C order.
    pub(super) fn reverse_axes(&mut self, shape: &[usize]) {
        with_values!(self, values => *values = fortran_offsets(shape, values.len()).map(|at| values[at]).collect());
    }
}

fn append<T: Pod>(values: &mut Vec<T>, bytes: &[u8], big_endian: bool) {
    let start = values.len();
    values.resize(start + bytes.len() / size_of::<T>(), T::zeroed());
    let new: &mut [u8] = bytemuck::cast_slice_mut(&mut values[start..]);
    new.copy_from_slice(bytes);
    if big_endian {
        new.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
    }
}

/// For each element in C order, its offset in Fortran order.
fn fortran_offsets(shape: &[usize], count: usize) -> impl Iterator<Item = usize> {
    let mut index = vec![0; shape.len()];
    (0..count).map(move |_| {
        let offset = index.iter().zip(shape).rfold(0, |offset, (at, length)| offset * length + at);
        for (at, &length) in index.iter_mut().zip(shape).rev() {
            *at += 1;
            if *at < length {
                break;
            }
            *at = 0;
        }
        offset
    })
}
