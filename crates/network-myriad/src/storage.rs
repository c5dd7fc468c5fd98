//! How tensors lie in DDR: in row-major order, as in the graph, in one of four element types.

use bytemuck::Pod;
use corefield_graph::{
    graph::Value,
    tensor::{DType, Data, Tensor},
    view::View,
};
use corefield_myriad::{Buffer, Myriad, f16};
use half::slice::HalfFloatSliceExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    F16,
    F32,
    /// Every integer type whose values an `i32` holds, and booleans.
    I32,
    /// The other integer types. Only the LEON works on these.
    I64,
}

impl Storage {
    /// For a tensor of `dtype`. Real numbers get fp32 if `is_wide`.
    pub fn of(dtype: DType, is_wide: bool) -> Self {
        match dtype {
            DType::U32 | DType::I64 | DType::U64 => Self::I64,
            _ if !dtype.is_float() => Self::I32,
            _ if is_wide => Self::F32,
            _ => Self::F16,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::F16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    /// The elements in a SHAVE's vector.
    pub fn lanes(self) -> usize {
        16 / self.bytes()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F16 => "fp16",
            Self::F32 => "fp32",
            Self::I32 => "int32",
            Self::I64 => "int64",
        }
    }

    /// Has the host put `tensor` in `buffer`.
    pub fn write(self, chip: &mut Myriad, buffer: Buffer<u8>, tensor: &Tensor) {
        match self {
            Self::F16 => {
                let mut halves = vec![f16::ZERO; tensor.len()];
                halves.convert_from_f32_slice(&tensor.floats());
                chip.write(buffer.cast(), &halves);
            }
            Self::F32 => chip.write::<f32>(buffer.cast(), &tensor.floats()),
            Self::I32 => {
                let words: Vec<i32> = tensor.ints().iter().map(|&value| value as i32).collect();
                chip.write(buffer.cast(), &words);
            }
            Self::I64 => chip.write::<i64>(buffer.cast(), &tensor.ints()),
        }
    }

    /// Has the host read `value` from the start of `buffer`.
    pub fn read(self, chip: &Myriad, buffer: Buffer<u8>, value: &Value) -> Tensor {
        fn elements<T: Pod>(chip: &Myriad, buffer: Buffer<u8>, value: &Value) -> Vec<T> {
            chip.read(buffer.cast::<T>().slice(..value.len()))
        }
        let real = |values| Tensor::new(value.dtype, &value.shape, Data::Float(values));
        let integer = |values| Tensor::integer(value.dtype, &value.shape, values);
        match self {
            Self::F16 => real(elements::<f16>(chip, buffer, value).to_f32_vec()),
            Self::F32 => real(elements(chip, buffer, value)),
            Self::I32 => {
                integer(elements::<i32>(chip, buffer, value).into_iter().map(i64::from).collect())
            }
            Self::I64 => integer(elements(chip, buffer, value)),
        }
    }
}

/// Where a tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored {
    /// The number of its buffer in the lowered network.
    pub buffer: usize,
    /// The elements before it in that buffer.
    pub offset: usize,
    pub storage: Storage,
}

impl Stored {
    pub fn viewed(self, view: View) -> Access {
        Access { stored: self, view }
    }

    pub fn dense(self, shape: &[usize]) -> Access {
        self.viewed(View::dense(shape))
    }

    /// Its bytes and those after it, given every buffer's place in DDR.
    pub fn locate(self, ddr: &[Buffer<u8>]) -> Buffer<u8> {
        ddr[self.buffer].slice(self.offset * self.storage.bytes()..)
    }
}

/// Some elements of a tensor.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub stored: Stored,
    pub view: View,
}
