//! ONNX networks on the EPU.

use std::{path::PathBuf, time::Instant};

use corefield_epu::Epu;
use corefield_fabric::{Chip, Record, RunOptions};
use corefield_formats::npy::{Array, Data};
use corefield_network::{Event, Model, Settings, infer};
use pyo3::{buffer::PyBuffer, prelude::*};

use crate::{
    bytes::{Bytes, borrow, to_values},
    failure::{Failure, Outcome},
    options::{Words, parse},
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
        run: Words,
        settings: Words,
    ) -> PyResult<(Vec<Named<Bytes>>, String, String)> {
        let started = Instant::now();
        let (run, settings): (RunOptions, Settings) = (parse(&run)?, parse(&settings)?);
        released(py, true, || {
            let machine = run.load_machine(Epu::DEFAULT_MACHINE)?;
            let epu = Epu::new(&machine, &run)?;
            let mut inputs = self.0.read_inputs(&files, &settings).map_err(Failure::input)?;
            for (name, dtype, shape, bytes) in &arrays {
                let array = Array::new(shape.clone(), to_data(dtype, borrow(bytes)?)?);
                let misshapen =
                    || Failure::input(format!("input `{name}` does not fill its shape"));
                inputs.insert(name.clone(), array.ok_or_else(misshapen)?);
            }

            let mut record = Record::new(machine.name());
            let outcome = infer(&epu, &self.0, inputs, &settings, |event| {
                if let Event::Warning(finding) = event {
                    record.findings.push(finding.clone());
                }
            });
            epu.fill_record(&mut record);
            record.wall.seconds = started.elapsed().as_secs_f64();
            let inference = outcome.map_err(|error| {
                error.fill_record(&mut record);
                Failure::of_run(error, &record)
            })?;
            record.sections.insert("network".to_owned(), inference.report.to_json());
            let outputs = inference.outputs.into_iter().map(|(name, array)| {
                let (shape, data) = array.into_parts();
                Ok((name, data.type_name().to_owned(), shape, to_bytes(data)?))
            });
            Ok((outputs.collect::<Outcome<_>>()?, to_json(&record), inference.report.to_string()))
        })
    }
}
