//! Number formats: how the integers on the chip stand for a tensor's values.

use crate::{
    calibrate::Range,
    error::{Checked, require},
    tensor::{DType, Data, Tensor},
};

/// The bits that a 32-bit format gives to its range. The rest are for intermediates.
const FINE_BITS: i32 = 26;

/// The type that holds each element, from the cheapest to the most accurate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Storage {
    I8,
    I16,
    I32,
    /// The bits of a float, which are a 32-bit integer to the chip.
    F32,
}

impl Storage {
    pub fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    pub fn bytes(self) -> usize {
        1 << self.min(Self::I32) as usize
    }

    pub fn limits(self) -> (i32, i32) {
        (i32::MIN >> (32 - self.bits()), i32::MAX >> (32 - self.bits()))
    }
}

/// The elements of a buffer.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Words {
    I8(Vec<i8>),
    I16(Vec<i16>),
    I32(Vec<i32>),
}

impl Words {
    /// Collects codes that all fit `storage`.
    pub fn collect(storage: Storage, codes: impl Iterator<Item = i32>) -> Self {
        match storage {
            Storage::I8 => Self::I8(codes.map(|code| code as i8).collect()),
            Storage::I16 => Self::I16(codes.map(|code| code as i16).collect()),
            Storage::I32 | Storage::F32 => Self::I32(codes.collect()),
        }
    }

    /// The high or the low words of 64-bit integers.
    pub fn halves(tensor: &Tensor, high: bool) -> Self {
        let shift = if high { 32 } else { 0 };
        Self::I32(tensor.ints().iter().map(|value| (value >> shift) as i32).collect())
    }

    pub fn storage(&self) -> Storage {
        match self {
            Self::I8(_) => Storage::I8,
            Self::I16(_) => Storage::I16,
            Self::I32(_) => Storage::I32,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::I8(codes) => codes.len(),
            Self::I16(codes) => codes.len(),
            Self::I32(codes) => codes.len(),
        }
    }

    pub fn map<T>(&self, convert: impl Fn(i32) -> T) -> Vec<T> {
        match self {
            Self::I8(codes) => codes.iter().map(|&code| convert(code.into())).collect(),
            Self::I16(codes) => codes.iter().map(|&code| convert(code.into())).collect(),
            Self::I32(codes) => codes.iter().map(|&code| convert(code)).collect(),
        }
    }
}

/// A stored code stands for `scale * (code - zero)`. The scale is positive. A float stands for
/// itself.
///
/// ONNX's integer types are formats with a scale of 1; `uint8` has a zero of -128.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Format {
    pub storage: Storage,
    pub scale: f64,
    pub zero: i32,
}

impl Format {
    pub const FLOAT: Self = Self { storage: Storage::F32, scale: 1.0, zero: 0 };

    /// The format of that type for a tensor with `range`.
    pub fn fitting(storage: Storage, range: &Range) -> Self {
        let reach = (1.0 + range.headroom.in_more) * range.magnitude();
        match storage {
            Storage::I8 => Self::eight_bits(range),
            Storage::I16 => Self::fixed_point(storage, 15, reach),
            Storage::I32 => Self::fixed_point(storage, FINE_BITS, reach),
            Storage::F32 => Self::FLOAT,
        }
    }

    pub fn integer(dtype: DType) -> Self {
        let (storage, zero) = match dtype {
            DType::Bool | DType::I4 | DType::U4 | DType::I8 => (Storage::I8, 0),
            DType::U8 => (Storage::I8, -128),
            DType::I16 => (Storage::I16, 0),
            DType::U16 => (Storage::I16, -32768),
            _ => (Storage::I32, 0),
        };
        Self { storage, scale: 1.0, zero }
    }

    /// The real numbers that these integers stand for, given ONNX's scale and zero point.
    pub fn dequantised(self, scale: f32, zero: i64) -> Self {
        Self { scale: scale.into(), zero: self.zero.wrapping_add(zero as i32), ..self }
    }

    /// 256 steps across `range`.
    fn eight_bits(range: &Range) -> Self {
        let ((low, high), room) = (range.limits(), 1.0 + range.headroom.in_8_bits);
        let (low, high) = (low * room, high * room);
        let scale = if high > low { round_up((high - low) / 255.0) } else { 1.0 / 128.0 };
        Self { storage: Storage::I8, scale, zero: (-low / scale).round() as i32 - 128 }
    }

    /// Fixed point in which `magnitude` takes under `bits` bits. Its scale is a power of two, so
    /// whole numbers and halves are exact.
    pub fn fixed_point(storage: Storage, bits: i32, magnitude: f64) -> Self {
        let exponent = if magnitude > 0.0 { libm::ilogb(magnitude * 1.0001) + 1 } else { 1 };
        Self { storage, scale: libm::ldexp(1.0, exponent - bits), zero: 0 }
    }

    /// The greatest distance of a code from the zero.
    pub fn reach(self) -> f64 {
        let (low, high) = self.storage.limits();
        (f64::from(high) - f64::from(self.zero)).max(f64::from(self.zero) - f64::from(low))
    }

    /// The step that arithmetic on the way to this format aims at. Intermediates are finer than
    /// that, which a 32-bit format is already.
    pub fn working_step(self) -> f64 {
        if self.storage == Storage::I32 { 64.0 * self.scale } else { self.scale }
    }

    /// How many of `values` lie beyond the format's ends, leaving out those at or below `floor`.
    pub fn count_beyond(self, values: &[f32], floor: f64) -> usize {
        let (low, high) = self.storage.limits();
        let [low, high, floor] =
            [self.value(low) - self.scale, self.value(high) + self.scale, floor].map(|x| x as f32);
        let is_beyond =
            move |&value: &f32| u32::from((value > high) | (value < low) & (value > floor));
        values.iter().map(is_beyond).fold(0, u32::wrapping_add) as usize
    }

    pub fn value(self, code: i32) -> f64 {
        if self.storage == Storage::F32 {
            return f32::from_bits(code as u32).into();
        }
        self.scale * (f64::from(code) - f64::from(self.zero))
    }

    /// The nearest code to `value`.
    pub fn code(self, value: f64) -> i32 {
        if self.storage == Storage::F32 {
            return (value as f32).to_bits() as i32;
        }
        let (low, high) = self.storage.limits();
        let steps = if value.is_nan() { 0.0 } else { (value / self.scale).round_ties_even() };
        ((steps + f64::from(self.zero)) as i32).clamp(low, high)
    }

    /// The codes of a tensor. Real numbers are rounded exactly as `QuantizeLinear` rounds them.
    pub fn encode(self, tensor: &Tensor) -> Checked<Words> {
        let (low, high) = self.storage.limits();
        match (&*tensor.data, self.storage, self.zero) {
            (Data::Signed(codes), Storage::I8, 0) => return Ok(Words::I8(codes.clone())),
            (Data::Unsigned(codes), Storage::I8, -128) => {
                return Ok(Words::I8(codes.iter().map(|&code| (code ^ 0x80) as i8).collect()));
            }
            _ => {}
        }
        if !tensor.dtype.is_float() {
            let values = tensor.ints();
            let codes = values.iter().map(|value| value.saturating_add(self.zero.into()));
            let outlier = codes.clone().find(|&code| code < low.into() || code > high.into());
            require!(
                outlier.is_none(),
                "{} does not fit the EPU's 32-bit integers",
                outlier.unwrap_or(0)
            );
            return Ok(Words::collect(self.storage, codes.map(|code| code as i32)));
        }
        let (values, scale) = (tensor.floats(), self.scale as f32);
        if self.storage == Storage::F32 {
            return Ok(Words::I32(values.iter().map(|value| value.to_bits() as i32).collect()));
        }
        if self.storage == Storage::I32 && self.zero == 0 {
            // As in `nearest`, with 1.5 * 2^52.
            let (low, high, shift) = (f64::from(low), f64::from(high), 6_755_399_441_055_744.0);
            let code =
                |&x: &f32| ((f64::from(x) / self.scale).clamp(low, high) + shift).to_bits() as i32;
            return Ok(Words::I32(values.iter().map(code).collect()));
        }
        if self.storage == Storage::I32 || !scale.is_normal() {
            return Ok(Words::collect(self.storage, values.iter().map(|&v| self.code(v.into()))));
        }
        let (low, high) = ((low - self.zero) as f32, (high - self.zero) as f32);
        let code = |&value: &f32| nearest(value / scale, low, high) + self.zero;
        Ok(Words::collect(self.storage, values.iter().map(code)))
    }

    pub fn decode(self, words: &Words, dtype: DType, shape: &[usize]) -> Tensor {
        let number = |code: i32| i64::from(code) - i64::from(self.zero);
        let data = match dtype {
            DType::I8 => Data::Signed(words.map(|code| number(code) as i8)),
            DType::U8 => Data::Unsigned(words.map(|code| number(code) as u8)),
            _ if dtype.is_float() => Data::Float(words.map(|code| self.value(code) as f32)),
            _ => return Tensor::integer(dtype, shape, words.map(number)),
        };
        Tensor::new(dtype, shape, data)
    }
}

/// The nearest integer within limits of under 22 bits, with halves going to even.
///
/// Adding 1.5 * 2^23 leaves the rounded value in the low bits, which vectorises on any host.
#[inline]
pub(crate) fn nearest(value: f32, low: f32, high: f32) -> i32 {
    const SHIFT: f32 = 12_582_912.0;
    let raised = if value > low { value } else { low };
    let within = if raised < high { raised } else { high };
    (within + SHIFT).to_bits() as i32 - SHIFT.to_bits() as i32
}

/// Rounds up to 8 significant bits, so that the last bits of a host's float run do not matter.
fn round_up(value: f64) -> f64 {
    let (fraction, exponent) = libm::frexp(value);
    libm::ldexp((fraction * 256.0).ceil(), exponent - 8)
}

/// A positive or negative ratio as a 32-bit multiplier and a right shift.
pub(crate) fn multiplier(ratio: f64) -> (i32, u32) {
    // Every output channel of every token takes this, so it works on the bits and calls nothing.
    let exponent = (ratio.to_bits() >> 52 & 0x7FF) as i32 - 1023;
    let shift = (30 - exponent).clamp(0, 62);
    let exact = ratio * (1_i64 << shift) as f64;
    (((exact + 0.5_f64.copysign(exact)) as i32).max(-i32::MAX), shift as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_follows_the_example_in_the_quantize_linear_specification() {
        let format = Format::integer(DType::U8).dequantised(2.0, 128);
        let values = Tensor::float(&[6], vec![0.0, 2.0, 3.0, 1000.0, -254.0, -1000.0]);
        let codes =
            Format::integer(DType::U8).decode(&format.encode(&values).unwrap(), DType::U8, &[6]);
        assert_eq!(*codes.ints(), [128, 129, 130, 255, 1, 0]);
    }

    #[test]
    fn multipliers_keep_thirty_bits_and_saturate() {
        for ratio in [1e-9, 0.3, -0.3, 1.0, 12345.678] {
            let (factor, shift) = multiplier(ratio);
            assert!((f64::from(factor) / 2_f64.powi(shift as i32) / ratio - 1.0).abs() < 1e-9);
        }
        assert_eq!(multiplier(1e30), (i32::MAX, 0));
        assert_eq!(multiplier(0.0).0, 0);
    }
}
