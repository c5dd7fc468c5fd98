//! Decoding a model's tensors, from the file itself or from weight files beside it.

use std::{
    io::{Read, Seek, SeekFrom},
    path::{Component, Path, PathBuf},
};

use half::{bf16, f16};

use super::proto;
use crate::{
    error::{Checked, printable, require},
    reference::positions,
    tensor::{DType, Data, Tensor, element_count},
};

pub(crate) const BFLOAT16: i32 = 16;
const EXTERNAL: i32 = 1;

/// The element type with that ONNX code. `bfloat16` widens to `float32`.
pub(crate) fn element_type(code: i64) -> Checked<DType> {
    let refused = |name: &str| Err(format!("the element type {name} is not supported"));
    Ok(match code {
        1 | 16 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        21 => DType::U4,
        22 => DType::I4,
        8 => return refused("string"),
        14 | 15 => return refused("complex"),
        17..=20 | 24 => return refused("float8"),
        25 | 26 => return refused("int2"),
        23 => return refused("float4"),
        _ => return refused(&format!("with code {code}")),
    })
}

fn bits_of(dtype: DType) -> usize {
    match dtype {
        DType::I4 | DType::U4 => 4,
        DType::Bool | DType::I8 | DType::U8 => 8,
        DType::F16 | DType::I16 | DType::U16 => 16,
        DType::F32 | DType::I32 | DType::U32 => 32,
        DType::F64 | DType::I64 | DType::U64 => 64,
    }
}

/// Decodes `proto`. Weight files are looked for in the folder of `model`.
pub(super) fn decode(proto: &proto::Tensor, model: &Path) -> Checked<Tensor> {
    let dtype = element_type(proto.data_type.into())?;
    let shape = shape_of(&proto.dims)?;
    let count = element_count(&shape)?;
    let bits = if proto.data_type == BFLOAT16 { 16 } else { bits_of(dtype) };
    let length = (count * bits).div_ceil(8);
    let owned;
    let bytes: &[u8] = if proto.data_location == EXTERNAL {
        owned = read_external(proto, model, length)?;
        &owned
    } else if proto.raw_data.is_empty() {
        owned = pack_typed_fields(proto, bits.div_ceil(8));
        &owned
    } else {
        &proto.raw_data
    };
    require!(
        bytes.len() == length,
        "{dtype} {shape:?} needs {length} bytes, but the file holds {}",
        bytes.len()
    );
    if proto.data_type == BFLOAT16 {
        return Ok(Tensor::float(&shape, each(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32())));
    }
    let tensor = from_little_endian(dtype, &shape, bytes);
    tensor.check_size()?;
    Ok(tensor)
}

fn shape_of(dims: &[i64]) -> Checked<Vec<usize>> {
    let shape = dims.iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>();
    shape.map_err(|_| format!("its shape {dims:?} has a negative size"))
}

/// Decodes a sparse tensor as a dense one. Its indices are flat, or a row of coordinates each.
pub(super) fn decode_sparse(proto: &proto::SparseTensor, model: &Path) -> Checked<Tensor> {
    let part = |part: &Option<proto::Tensor>| {
        decode(part.as_ref().ok_or("it lacks values or indices")?, model)
    };
    let (values, indices, shape) =
        (part(&proto.values)?, part(&proto.indices)?, shape_of(&proto.dims)?);
    let count = element_count(&shape)?;
    let lengths = if indices.shape.len() == 1 { vec![count] } else { shape.clone() };
    require!(
        indices.len() == values.len() * lengths.len() && !lengths.is_empty(),
        "its indices do not suit its values"
    );
    let place = |coordinates: &[i64]| {
        let step = |place, (&at, &length)| Ok(place * length + positions(&[at], length)?[0]);
        coordinates.iter().zip(&lengths).try_fold(0, step)
    };
    let places =
        indices.ints().chunks(lengths.len()).map(place).collect::<Checked<Vec<usize>>>()?;
    fn dense<T: Copy + Default>(count: usize, places: &[usize], values: &[T]) -> Vec<T> {
        let mut all = vec![T::default(); count];
        places.iter().zip(values).for_each(|(&place, &value)| all[place] = value);
        all
    }
    Ok(match values.dtype.is_float() {
        true => Tensor::double(&shape, dense(count, &places, &values.doubles())).cast(values.dtype),
        false => Tensor::integer(values.dtype, &shape, dense(count, &places, &values.ints())),
    })
}

/// The tensor whose elements are packed in `bytes`, which must be of the right length.
fn from_little_endian(dtype: DType, shape: &[usize], bytes: &[u8]) -> Tensor {
    let data = match dtype {
        DType::F16 => Data::Float(each(bytes, |bytes| f16::from_le_bytes(bytes).to_f32())),
        DType::F32 => Data::Float(each(bytes, f32::from_le_bytes)),
        DType::F64 => Data::Double(each(bytes, f64::from_le_bytes)),
        DType::Bool => Data::Int(each(bytes, |[byte]| i64::from(byte != 0))),
        DType::I8 => Data::Signed(each(bytes, i8::from_le_bytes)),
        DType::U8 => Data::Unsigned(bytes.to_vec()),
        DType::I16 => Data::Int(each(bytes, |bytes| i16::from_le_bytes(bytes).into())),
        DType::U16 => Data::Int(each(bytes, |bytes| u16::from_le_bytes(bytes).into())),
        DType::I32 => Data::Int(each(bytes, |bytes| i32::from_le_bytes(bytes).into())),
        DType::U32 => Data::Int(each(bytes, |bytes| u32::from_le_bytes(bytes).into())),
        DType::I64 | DType::U64 => Data::Int(each(bytes, i64::from_le_bytes)),
        DType::I4 | DType::U4 => {
            let nibbles = bytes.iter().flat_map(|&byte| [byte & 15, byte >> 4]);
            let values = nibbles.map(|nibble| dtype.wrap(nibble.into()) as i8);
            Data::Signed(values.take(shape.iter().product()).collect())
        }
    };
    Tensor::new(dtype, shape, data)
}

fn each<const WIDTH: usize, T>(bytes: &[u8], decode: impl Fn([u8; WIDTH]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&element| decode(element)).collect()
}

/// The contents of whichever typed field is in use, as `raw_data` would hold them.
fn pack_typed_fields(proto: &proto::Tensor, width: usize) -> Vec<u8> {
    let words = (proto.float_data.iter().map(|value| u64::from(value.to_bits())))
        .chain(proto.double_data.iter().map(|value| value.to_bits()))
        .chain(proto.int32_data.iter().map(|&value| value as u64))
        .chain(proto.int64_data.iter().map(|&value| value as u64))
        .chain(proto.uint64_data.iter().copied());
    words.flat_map(|word| word.to_le_bytes().into_iter().take(width)).collect()
}

fn read_external(proto: &proto::Tensor, model: &Path, length: usize) -> Checked<Vec<u8>> {
    let field = |key: &str| proto.external_data.iter().find(|entry| entry.key == key);
    let number = |key: &str| {
        let parse = |entry: &proto::Entry| {
            let text = printable(&entry.value);
            text.parse::<u64>().map_err(|_| format!("its {key} `{text}` is not a byte count"))
        };
        field(key).map(parse).transpose()
    };
    let location = &field("location").ok_or("it is external, but names no weight file")?.value;
    let path = weight_file(model, location)?;
    let name = printable(location);
    if let Some(stated) = number("length")? {
        require!(stated == length as u64, "it needs {length} bytes, but its length is {stated}");
    }
    let offset = number("offset")?.unwrap_or(0);
    let unreadable = |cause| format!("cannot read the weight file `{name}`: {cause}");
    let size = path.metadata().map_err(unreadable)?.len();
    require!(
        offset.saturating_add(length as u64) <= size,
        "it needs {length} bytes from byte {offset} of `{name}`, which has only {size}"
    );
    let mut file = corefield_fabric::open_input(&path).map_err(unreadable)?;
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
    file.read_exact(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// The real path of a weight file, which must lie in the model's folder or below it.
///
/// Model caches link both the model and its weights into a store, so the folder that holds the
/// model's own real path counts too.
fn weight_file(model: &Path, location: &str) -> Checked<PathBuf> {
    let name = printable(location);
    let outside = || format!("its weight file `{name}` is outside the model's folder");
    let stays = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(location).components().all(stays) {
        return Err(outside());
    }
    let folder = model.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    let real = folder.join(location).canonicalize().map_err(|cause| {
        format!("its weight file `{name}` was expected in {}: {cause}", folder.display())
    })?;
    let beside_model = model.canonicalize().is_ok_and(|model| model.parent() == real.parent());
    if !beside_model && !folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)) {
        return Err(outside());
    }
    require!(real.is_file(), "its weight file `{name}` is not a regular file");
    Ok(real)
}
