//! ONNX networks on the EPU.

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

use corefield::jobs::{
    Finished,
    infer::{InferRequest, infer},
};
use corefield_formats::npy::{Array, Data};
use corefield_network::{Model, Settings};
use pyo3::{buffer::PyBuffer, prelude::*};

use crate::{
    bytes::{Bytes, borrow, to_values},
    failure::{Failure, Outcome},
    jobs::listener,
    options::Keywords,
    records::to_json,
    work::released,
};

/// An array's name, NumPy's name for its type, its shape and its bytes.
type Named<B> = (String, String, Vec<usize>, B);

macro_rules! conversions {
    ($($variant:ident $name:literal),*) => {
        fn to_data(dtype: &str, bytes: &[u8]) -> Outcome<Data> {
            match dtype {
                $($name => to_values(bytes).map(Data::$variant),)*
                "bool" => Ok(Data::Bool(bytes.iter().map(|&byte| byte != 0).collect())),
                _ => Err(Failure::new("TypeError", format!("a network takes no {dtype} input"))),
            }
        }

        fn to_bytes(data: Data) -> Outcome<Bytes> {
            match data {
                $(Data::$variant(values) => Ok(Bytes::new(values)),)*
                Data::Bool(values) => Ok(Bytes::new(values.into_iter().map(u8::from).collect())),
                _ => Err(Failure::new("TypeError", format!("{} has no array", data.type_name()))),
            }
        }
    };
}

conversions!(
    I8 "int8", I16 "int16", I32 "int32", I64 "int64", U8 "uint8", U16 "uint16", U32 "uint32",
    U64 "uint64", F16 "float16", F32 "float32", F64 "float64"
);

fn settings(keywords: &Keywords) -> PyResult<Settings> {
    let mut settings = Settings::default();
    settings.calibrate = keywords.get("calibrate")?;
    settings.precision = keywords.variant("precision")?;
    settings.tolerance = keywords.get("tolerance")?.unwrap_or(settings.tolerance);
    settings.cycles_only = keywords.flag("cycles_only")?;
    settings.compare = keywords.flag("compare")?;
    let dims = keywords.items::<NonZeroUsize>("dims")?.into_iter();
    settings.dims = dims.map(|(name, size)| (name, size.get())).collect();
    (settings.mean, settings.std) = (keywords.list("mean")?, keywords.list("std")?);
    Ok(settings)
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Network(Model);

#[pymethods]
impl Network {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, true, || Model::load(&path).map(Self).map_err(Failure::input))
    }

    /// The names of the inputs that must be given.
    fn input_names(&self) -> Vec<&str> {
        self.0.input_names().collect()
    }

    /// Gives the outputs, the record and the table of layers. `files` are as `--input` takes them.
    fn run(
        &self,
        py: Python<'_>,
        arrays: Vec<Named<PyBuffer<u8>>>,
        files: Vec<String>,
        keywords: Keywords,
    ) -> PyResult<(Vec<Named<Bytes>>, String, String)> {
        let (options, settings) = (&keywords.run_options()?, &settings(&keywords)?);
        released(py, true, || {
            let mut given = BTreeMap::new();
            for (name, dtype, shape, bytes) in &arrays {
                let array = Array::new(shape.clone(), to_data(dtype, borrow(bytes)?)?);
                let misshapen =
                    || Failure::input(format!("input `{name}` does not fill its shape"));
                given.insert(name.clone(), array.ok_or_else(misshapen)?);
            }
            let request =
                InferRequest { model: &self.0, files: &files, arrays: given, settings, options };
            let Finished { record, result } = infer(request, listener(false))?;
            let inference = result.map_err(|error| Failure::of_run(error, &record))?;
            let outputs = inference.outputs.into_iter().map(|(name, array)| {
                let (shape, data) = array.into_parts();
                Ok((name, data.type_name().to_owned(), shape, to_bytes(data)?))
            });
            Ok((outputs.collect::<Outcome<_>>()?, to_json(&record), inference.report.to_string()))
        })
    }
}
