//! A kernel's arguments as the command line gives them, and its results as arrays.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::{cast_slice, pod_collect_to_vec};
use corefield_fabric::suggest;
use corefield_formats::npy::{self, Array, Data};
use corefield_jobs::myriad::opencl::{Argument, Kernel, Number, Parameter, Passing};

/// An argument, with its shape if it is an array.
pub struct Given {
    pub argument: Argument,
    pub shape: Vec<usize>,
}

/// The argument for each of the kernel's parameters, from `words` of the form `NAME=VALUE`.
pub fn read(kernel: &Kernel, words: &[String], memory_bytes: u64) -> Result<Vec<Given>> {
    let mut values = vec![None; kernel.parameters.len()];
    let names = || kernel.parameters.iter().map(|parameter| parameter.name.as_str());
    for word in words {
        let (name, value) =
            word.split_once('=').with_context(|| format!("--arg {word}: expected NAME=VALUE"))?;
        let Some(index) = names().position(|known| known == name) else {
            bail!(
                "--arg {word}: `{}` has no parameter `{name}`{}",
                kernel.signature(),
                suggest(name, names())
            );
        };
        ensure!(values[index].replace(value).is_none(), "--arg gives `{name}` twice");
    }
    let missing: Vec<&str> =
        names().zip(&values).filter(|(_, it)| it.is_none()).map(|it| it.0).collect();
    ensure!(
        missing.is_empty(),
        "`{}` needs an --arg for {}",
        kernel.signature(),
        missing.join(", ")
    );
    let parse = |(parameter, value): (&Parameter, &str)| {
        parse(parameter, value, memory_bytes)
            .with_context(|| format!("--arg {}={value}", parameter.name))
    };
    kernel.parameters.iter().zip(values.into_iter().flatten()).map(parse).collect()
}

fn parse(parameter: &Parameter, value: &str, memory_bytes: u64) -> Result<Given> {
    let number = |text: &str| {
        let text = text.trim();
        text.parse().map(Number::Integer).or_else(|_| text.parse().map(Number::Float)).ok()
    };
    if let Some(numbers) = value.split(',').map(number).collect() {
        return Ok(Given { argument: Argument::Numbers(numbers), shape: Vec::new() });
    }
    let takes_array = matches!(parameter.passing, Passing::Array | Passing::Structure);
    ensure!(takes_array, "`{parameter}` needs a number, or several with commas between them");
    if let Some(shape) = value.strip_prefix("zeros:") {
        return zeros(parameter, shape, memory_bytes);
    }
    let (shape, data) = npy::read(Path::new(value))?.into_parts();
    let bytes = match &data {
        Data::Bool(values) => values.iter().map(|&flag| flag.into()).collect(),
        Data::I8(values) => cast_slice(values).to_vec(),
        Data::I16(values) => cast_slice(values).to_vec(),
        Data::I32(values) => cast_slice(values).to_vec(),
        Data::I64(values) => cast_slice(values).to_vec(),
        Data::U8(values) => values.clone(),
        Data::U16(values) | Data::F16(values) => cast_slice(values).to_vec(),
        Data::U32(values) => cast_slice(values).to_vec(),
        Data::U64(values) => cast_slice(values).to_vec(),
        Data::F32(values) => cast_slice(values).to_vec(),
        other => bail!("a SHAVE has no {}; save the array as another type", other.type_name()),
    };
    Ok(Given { argument: Argument::Array { element: data.type_name().to_owned(), bytes }, shape })
}

/// An array of the parameter's own numbers, or of bytes if it points at structures.
fn zeros(parameter: &Parameter, shape: &str, memory_bytes: u64) -> Result<Given> {
    let shape: Vec<usize> =
        (shape.split([',', 'x']).map(|side| side.trim().parse()).collect::<Result<_, _>>())
            .map_err(|_| anyhow!("expected a shape, as in zeros:480,640"))?;
    let len = shape.iter().fold(parameter.element_bytes(), |len, &side| len.saturating_mul(side));
    ensure!(
        len as u64 <= memory_bytes,
        "that is more than the {memory_bytes} bytes of DDR (`ddr.size_mib`)"
    );
    let element = parameter.element.unwrap_or("uint8").to_owned();
    Ok(Given { argument: Argument::Array { element, bytes: vec![0; len] }, shape })
}

impl Given {
    pub fn into_array(self) -> Result<Array> {
        let Argument::Array { element, bytes } = self.argument else {
            bail!("a result is no array")
        };
        let data = match element.as_str() {
            "int8" => Data::I8(pod_collect_to_vec(&bytes)),
            "int16" => Data::I16(pod_collect_to_vec(&bytes)),
            "int32" => Data::I32(pod_collect_to_vec(&bytes)),
            "int64" => Data::I64(pod_collect_to_vec(&bytes)),
            "uint16" => Data::U16(pod_collect_to_vec(&bytes)),
            "uint32" => Data::U32(pod_collect_to_vec(&bytes)),
            "uint64" => Data::U64(pod_collect_to_vec(&bytes)),
            "float16" => Data::F16(pod_collect_to_vec(&bytes)),
            "float32" => Data::F32(pod_collect_to_vec(&bytes)),
            // A kernel may have left any byte in an array of `bool`.
            _ => Data::U8(bytes),
        };
        Array::new(self.shape, data).context("a result has changed its size")
    }
}

/// The type, the shape and the range of an array.
pub fn describe(array: &Array) -> String {
    let values = array.data().to_f64();
    let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
    let mut text = format!("{} {:?}", array.data().type_name(), array.shape());
    let is_float = matches!(array.data(), Data::F16(_) | Data::F32(_));
    let show =
        |value: f64| if is_float { format!("{:?}", value as f32) } else { value.to_string() };
    text.extend(
        least.zip(most).map(|(least, most)| format!(", from {} to {}", show(least), show(most))),
    );
    let nans = values.iter().filter(|value| value.is_nan()).count();
    text.extend((nans > 0).then(|| format!(", with {nans} NaN")));
    text
}
