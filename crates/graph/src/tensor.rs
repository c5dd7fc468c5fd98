//! Tensors on the host: a model's constants, its inputs and its outputs.

use std::{borrow::Cow, fmt, ops::RangeInclusive, sync::Arc};

use crate::{
    blocked::Blocked,
    error::{Checked, require},
    view::View,
};

/// The most elements in one tensor.
// A fuzzer would spend all its time on large tensors.
#[allow(unexpected_cfgs)]
pub const MAX_ELEMENTS: usize = if cfg!(fuzzing) { 1 << 16 } else { 1 << 28 };
const MAX_RANK: usize = 16;

/// An ONNX element type. On a chip, no floating-point type has more bits than `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    F16,
    F32,
    F64,
    Bool,
    I4,
    U4,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
}

impl DType {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn has_4_bits(self) -> bool {
        matches!(self, Self::I4 | Self::U4)
    }

    /// The values of an integer type, as far as `i64` holds them.
    pub fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Bool => 0..=1,
            Self::I4 => -8..=7,
            Self::U4 => 0..=15,
            Self::I8 => -128..=127,
            Self::U8 => 0..=255,
            Self::I16 => -32768..=32767,
            Self::U16 => 0..=65535,
            Self::I32 => i32::MIN.into()..=i32::MAX.into(),
            Self::U32 => 0..=u32::MAX.into(),
            Self::I64 | Self::U64 | Self::F16 | Self::F32 | Self::F64 => i64::MIN..=i64::MAX,
        }
    }

    /// `value` as this integer type holds it, wrapped around.
    pub fn wrap(self, value: i64) -> i64 {
        let (low, high) = self.range().into_inner();
        low.wrapping_add(value.wrapping_sub(low) & high.wrapping_sub(low))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F16 => "float16",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::Bool => "bool",
            Self::I4 => "int4",
            Self::U4 => "uint4",
            Self::I8 => "int8",
            Self::U8 => "uint8",
            Self::I16 => "int16",
            Self::U16 => "uint16",
            Self::I32 => "int32",
            Self::U32 => "uint32",
            Self::I64 => "int64",
            Self::U64 => "uint64",
        })
    }
}

/// The number of elements in `shape`, if it is within our limits.
pub fn element_count(shape: &[usize]) -> Checked<usize> {
    require!(shape.len() <= MAX_RANK, "a tensor has {} axes; the limit is {MAX_RANK}", shape.len());
    let extent = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    require!(
        extent.is_some_and(|extent| extent <= MAX_ELEMENTS),
        "a tensor of shape {shape:?} is over the limit of {MAX_ELEMENTS} elements"
    );
    Ok(shape.iter().product())
}

#[derive(Debug)]
pub enum Data {
    Float(Vec<f32>),
    Double(Vec<f64>),
    Int(Vec<i64>),
    Signed(Vec<i8>),
    Unsigned(Vec<u8>),
    Scaled(Scaled),
    Blocked(Blocked),
}

/// Real numbers kept as the integers that a quantiser chose, so that weights stay exact and small.
///
/// Element `i` is `scales[c] * (codes[i] - zeros[c])`, with `c = i / inner % scales.len()`.
#[derive(Debug)]
pub struct Scaled {
    pub codes: Tensor,
    pub scales: Vec<f32>,
    pub zeros: Vec<i64>,
    pub inner: usize,
}

impl Scaled {
    fn floats(&self) -> Vec<f32> {
        let mut values = self.codes.floats().into_owned();
        let channels = self.scales.iter().zip(&self.zeros).cycle();
        for (run, (&scale, &zero)) in values.chunks_mut(self.inner.max(1)).zip(channels) {
            run.iter_mut().for_each(|value| *value = (*value - zero as f32) * scale);
        }
        values
    }
}

/// An array of numbers with a shape and an ONNX element type. Clones share their elements.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub data: Arc<Data>,
}

impl Tensor {
    pub fn new(dtype: DType, shape: &[usize], data: Data) -> Self {
        Self { dtype, shape: shape.to_vec(), data: Arc::new(data) }
    }

    pub fn float(shape: &[usize], values: Vec<f32>) -> Self {
        Self::new(DType::F32, shape, Data::Float(values))
    }

    pub fn double(shape: &[usize], values: Vec<f64>) -> Self {
        Self::new(DType::F64, shape, Data::Double(values))
    }

    /// A tensor of an integer type, each value wrapped into its range.
    pub fn integer(dtype: DType, shape: &[usize], mut values: Vec<i64>) -> Self {
        let data = match dtype {
            DType::I8 => Data::Signed(values.iter().map(|&value| value as i8).collect()),
            DType::U8 => Data::Unsigned(values.iter().map(|&value| value as u8).collect()),
            _ => {
                values.iter_mut().for_each(|value| *value = dtype.wrap(*value));
                Data::Int(values)
            }
        };
        Self::new(dtype, shape, data)
    }

    pub fn scalar(dtype: DType, value: f64) -> Self {
        if dtype == DType::F64 {
            Self::double(&[], vec![value])
        } else if dtype.is_float() {
            Self::new(dtype, &[], Data::Float(vec![value as f32]))
        } else {
            Self::integer(dtype, &[], vec![value as i64])
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements in row-major order, as `f32`.
    pub fn floats(&self) -> Cow<'_, [f32]> {
        match &*self.data {
            Data::Float(values) => values.into(),
            Data::Double(values) => values.iter().map(|&value| value as f32).collect(),
            Data::Int(values) => values.iter().map(|&value| value as f32).collect(),
            Data::Signed(values) => values.iter().map(|&value| f32::from(value)).collect(),
            Data::Unsigned(values) => values.iter().map(|&value| f32::from(value)).collect(),
            Data::Scaled(scaled) => scaled.floats().into(),
            Data::Blocked(blocked) => blocked.floats().into(),
        }
    }

    /// The elements in row-major order, as `f64`.
    pub fn doubles(&self) -> Cow<'_, [f64]> {
        match &*self.data {
            Data::Double(values) => values.into(),
            Data::Int(values) => values.iter().map(|&value| value as f64).collect(),
            _ => self.floats().iter().map(|&value| value.into()).collect(),
        }
    }

    /// The elements in row-major order, rounded toward zero if they are not integers.
    pub fn ints(&self) -> Cow<'_, [i64]> {
        match &*self.data {
            Data::Int(values) => values.into(),
            Data::Signed(values) => values.iter().map(|&value| i64::from(value)).collect(),
            Data::Unsigned(values) => values.iter().map(|&value| i64::from(value)).collect(),
            Data::Double(values) => values.iter().map(|&value| value as i64).collect(),
            Data::Float(_) | Data::Scaled(_) | Data::Blocked(_) => {
                self.floats().iter().map(|&v| v as i64).collect()
            }
        }
    }

    /// Every integer is held as an `i64`, which the greatest of a `uint64` pass.
    pub fn check_size(&self) -> Checked<()> {
        let is_huge = self.dtype == DType::U64 && self.ints().iter().any(|&value| value < 0);
        require!(!is_huge, "a uint64 of 2^63 or more is not supported");
        Ok(())
    }

    /// The only element of a tensor that has exactly one.
    pub fn only(&self) -> Option<f64> {
        (self.len() == 1).then(|| self.doubles()[0])
    }

    pub fn scaled(&self) -> Option<&Scaled> {
        match &*self.data {
            Data::Scaled(scaled) => Some(scaled),
            _ => None,
        }
    }

    pub fn blocked(&self) -> Option<&Blocked> {
        match &*self.data {
            Data::Blocked(blocked) => Some(blocked),
            _ => None,
        }
    }

    /// Whether these real numbers are a model's own integers with their scales.
    pub fn is_quantised(&self) -> bool {
        matches!(*self.data, Data::Scaled(_) | Data::Blocked(_))
    }

    /// Whether they are such integers of 4 bits, or with a scale for each block.
    pub fn is_packed(&self) -> bool {
        self.blocked().is_some() || self.scaled().is_some_and(|own| own.codes.dtype.has_4_bits())
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self.clone() }
    }

    /// The elements that `view` selects. Quantised weights stay quantised where they can.
    pub fn viewed(&self, view: &View) -> Self {
        let data = match &*self.data {
            Data::Float(values) => Data::Float(view.read(values)),
            Data::Double(values) => Data::Double(view.read(values)),
            Data::Int(values) => Data::Int(view.read(values)),
            Data::Signed(values) => Data::Signed(view.read(values)),
            Data::Unsigned(values) => Data::Unsigned(view.read(values)),
            Data::Scaled(scaled) => match scaled.axis_of(view) {
                Some(inner) => Data::Scaled(Scaled {
                    codes: scaled.codes.viewed(view),
                    scales: scaled.scales.clone(),
                    zeros: scaled.zeros.clone(),
                    inner,
                }),
                None => Data::Float(view.read(&scaled.floats())),
            },
            Data::Blocked(blocked) => match blocked.transposed_by(view) {
                Some(transposed) => Data::Blocked(transposed),
                None => Data::Float(view.read(&blocked.floats())),
            },
        };
        Self::new(self.dtype, &view.dims, data)
    }

    /// A matrix of that size with its columns as rows.
    pub fn transposed(&self, rows: usize, columns: usize) -> Self {
        /// Rows taken together, so that each line of the cache is used whole.
        const BAND: usize = 16;
        let Data::Float(values) = &*self.data else {
            return self.viewed(&View::dense(&[rows, columns]).permute(&[1, 0]));
        };
        let mut turned = vec![0.0; values.len()];
        for (first, band) in (0..).step_by(BAND).zip(values.chunks(BAND * columns)) {
            for (column, own) in turned.chunks_mut(rows).enumerate() {
                own[first..]
                    .iter_mut()
                    .zip(band.chunks(columns))
                    .for_each(|(to, row)| *to = row[column]);
            }
        }
        Self::new(self.dtype, &[columns, rows], Data::Float(turned))
    }

    pub fn cast(&self, dtype: DType) -> Self {
        let loses_bits = self.dtype == DType::F64 && dtype != DType::F64;
        if dtype.is_float() && self.dtype.is_float() && !loses_bits {
            Self { dtype, ..self.clone() }
        } else if dtype == DType::F64 {
            Self::double(&self.shape, self.doubles().into_owned())
        } else if dtype.is_float() {
            Self::new(dtype, &self.shape, Data::Float(self.floats().into_owned()))
        } else if dtype == DType::Bool {
            let truths = self.doubles().iter().map(|&value| i64::from(value != 0.0)).collect();
            Self::integer(dtype, &self.shape, truths)
        } else {
            Self::integer(dtype, &self.shape, self.ints().into_owned())
        }
    }
}

impl Scaled {
    /// The new `inner`, if `view` keeps the channel axis whole and in order.
    fn axis_of(&self, view: &View) -> Option<usize> {
        let channels = self.scales.len();
        if channels == 1 {
            return Some(view.len());
        }
        let is_channels = |&axis: &usize| {
            view.dims[axis] == channels && view.strides[axis] == self.inner as isize
        };
        let axis = (0..view.dims.len()).find(is_channels)?;
        let is_rearrangement = view.len() == self.codes.len() && !view.strides.contains(&0);
        is_rearrangement.then(|| view.dims[axis + 1..].iter().product())
    }
}
