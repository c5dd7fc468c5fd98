//! Between NumPy's arrays and our tensors.

use corefield_formats::npy::{self, Array};
use half::f16;

use crate::{
    error::Checked,
    tensor::{DType, Data, Tensor, element_count},
};

fn widen<T: Copy + Into<i64>>(values: &[T]) -> Data {
    Data::Int(values.iter().map(|&value| value.into()).collect())
}

pub(crate) fn to_tensor(array: Array) -> Checked<Tensor> {
    let (shape, data) = array.into_parts();
    element_count(&shape)?;
    let (dtype, data) = match data {
        npy::Data::Bool(values) => (DType::Bool, widen(&values)),
        npy::Data::I8(values) => (DType::I8, Data::Signed(values)),
        npy::Data::U8(values) => (DType::U8, Data::Unsigned(values)),
        npy::Data::I16(values) => (DType::I16, widen(&values)),
        npy::Data::U16(values) => (DType::U16, widen(&values)),
        npy::Data::I32(values) => (DType::I32, widen(&values)),
        npy::Data::U32(values) => (DType::U32, widen(&values)),
        npy::Data::I64(values) => (DType::I64, Data::Int(values)),
        npy::Data::U64(values) => {
            (DType::U64, Data::Int(values.iter().map(|&v| v as i64).collect()))
        }
        npy::Data::F16(bits) => (
            DType::F16,
            Data::Float(bits.iter().map(|&bits| f16::from_bits(bits).to_f32()).collect()),
        ),
        npy::Data::F32(values) => (DType::F32, Data::Float(values)),
        npy::Data::F64(values) => (DType::F64, Data::Double(values)),
        other => return Err(format!("{} arrays are not supported", other.type_name())),
    };
    let tensor = Tensor::new(dtype, &shape, data);
    tensor.check_size()?;
    Ok(tensor)
}

/// NumPy has no 4-bit types, so those widen to 8 bits.
pub(crate) fn to_array(tensor: &Tensor) -> Array {
    macro_rules! ints {
        ($variant:ident) => {
            npy::Data::$variant(tensor.ints().iter().map(|&value| value as _).collect())
        };
    }
    let data = match (tensor.dtype, &*tensor.data) {
        (DType::I8, Data::Signed(values)) => npy::Data::I8(values.clone()),
        (DType::U8, Data::Unsigned(values)) => npy::Data::U8(values.clone()),
        (DType::F16, _) => {
            npy::Data::F16(tensor.floats().iter().map(|&v| f16::from_f32(v).to_bits()).collect())
        }
        (DType::F32, _) => npy::Data::F32(tensor.floats().into_owned()),
        (DType::F64, _) => npy::Data::F64(tensor.doubles().into_owned()),
        (DType::Bool, _) => {
            npy::Data::Bool(tensor.ints().iter().map(|&value| value != 0).collect())
        }
        (DType::I4 | DType::I8, _) => ints!(I8),
        (DType::U4 | DType::U8, _) => ints!(U8),
        (DType::I16, _) => ints!(I16),
        (DType::U16, _) => ints!(U16),
        (DType::I32, _) => ints!(I32),
        (DType::U32, _) => ints!(U32),
        (DType::I64, _) => npy::Data::I64(tensor.ints().into_owned()),
        (DType::U64, _) => ints!(U64),
    };
    Array::new(tensor.shape.clone(), data).expect("a tensor has as many elements as its shape")
}

/// An array of `float64`, with each element that `float32` cannot hold rounded the other way than
/// the array rounds it. None if there is no such element.
pub(crate) fn rounded_away(array: &Array) -> Option<Tensor> {
    let npy::Data::F64(values) = array.data() else { return None };
    let other = |&value: &f64| match value as f32 {
        near if f64::from(near) < value => near.next_up(),
        near if f64::from(near) > value => near.next_down(),
        same => same,
    };
    let is_rounded = values.iter().any(|&value| f64::from(value as f32) != value);
    let data = is_rounded.then(|| Data::Float(values.iter().map(other).collect()))?;
    Some(Tensor::new(DType::F64, array.shape(), data))
}
