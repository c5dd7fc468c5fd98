//! ONNX networks on the EPU.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use corefield::jobs::{
    Finished,
    infer::{Compiled, Folder, InferRequest, infer, infer_folder},
};
use corefield_fabric::{FileKind, claim_output};
use corefield_formats::npy::{Array, Data};
use corefield_network::{Model, Settings};
use pyo3::{buffer::PyBuffer, prelude::*};

use crate::{
    bytes::{Bytes, borrow, to_values},
    failure::{Failure, Outcome},
    jobs::listener,
    options::Keywords,
    records::to_json,
    work::{Confined, released},
};

/// An array's name, NumPy's name for its type, its shape and its bytes.
type Named<B> = (String, String, Vec<usize>, B);
type Outputs = Vec<Named<Bytes>>;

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

fn to_named(outputs: Vec<(String, Array)>) -> Outcome<Outputs> {
    let named = |(name, array): (String, Array)| {
        let (shape, data) = array.into_parts();
        Ok((name, data.type_name().to_owned(), shape, to_bytes(data)?))
    };
    outputs.into_iter().map(named).collect()
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Network {
    model: Model,
    /// A run takes this, and puts it back when it ends. Only a thread that holds the GIL takes the
    /// lock, so no fork finds it taken.
    compiled: Mutex<Option<Confined<Compiled>>>,
}

impl Network {
    /// Does `work` on the request that `keywords` make, and says too how many plans it made. A run that
    /// overlaps another, or is the first after a fork, compiles the network for itself.
    fn serve<R: Send>(
        &self,
        py: Python<'_>,
        keywords: &Keywords,
        work: impl FnOnce(InferRequest) -> Outcome<R> + Send,
    ) -> PyResult<(R, usize)> {
        let (options, settings) = (&keywords.run_options()?, &settings(keywords)?);
        let save_calibration: Option<PathBuf> = keywords.get("save_calibration")?;
        let save_calibration = save_calibration.as_deref();
        let claim = |path| claim_output(path, "save_calibration", FileKind::Calibration);
        save_calibration.map(claim).transpose().map_err(Failure::input)?;
        let slot = || self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = slot().take().filter(|compiled| compiled.lock().is_ok());
        // SAFETY: a job's chip is dropped before it returns, and its results share nothing with this.
        let confined =
            earlier.unwrap_or_else(|| unsafe { Confined::sharing("network", Compiled::default()) });
        let outcome = released(py, true, || {
            let (model, compiled) = (&self.model, &mut *confined.lock()?);
            let before = compiled.plans_made();
            let made = work(InferRequest { model, compiled, settings, save_calibration, options })?;
            Ok((made, compiled.plans_made() - before))
        });
        *slot() = Some(confined);
        outcome
    }
}

#[pymethods]
impl Network {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let model = released(py, true, || Model::load(&path).map_err(Failure::input))?;
        Ok(Self { model, compiled: Mutex::default() })
    }

    /// The names of the inputs that must be given.
    fn input_names(&self) -> Vec<&str> {
        self.model.input_names().collect()
    }

    /// Gives the outputs, the record, the table of layers and the number of new plans. `files` are as
    /// `--input` takes them.
    fn run(
        &self,
        py: Python<'_>,
        arrays: Vec<Named<PyBuffer<u8>>>,
        files: Vec<String>,
        keywords: Keywords,
    ) -> PyResult<(Outputs, String, String, usize)> {
        let ((outputs, record, table), plans) = self.serve(py, &keywords, |request| {
            let mut given = BTreeMap::new();
            for (name, dtype, shape, bytes) in &arrays {
                let array = Array::new(shape.clone(), to_data(dtype, borrow(bytes)?)?);
                let misshapen =
                    || Failure::input(format!("input `{name}` does not fill its shape"));
                given.insert(name.clone(), array.ok_or_else(misshapen)?);
            }
            given.extend(self.model.read_inputs(&files, request.settings).map_err(Failure::input)?);
            let Finished { record, result } = infer(request, given, listener(false))?;
            let inference = result.map_err(|error| Failure::of_run(error, &record))?;
            Ok((to_named(inference.outputs)?, to_json(&record), inference.report.to_string()))
        })?;
        Ok((outputs, record, table, plans))
    }

    /// Gives each input's outputs, the record and the summary. The labels are the keyword `labels`, or
    /// lie in the file `label_file`.
    fn run_folder(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        keywords: Keywords,
    ) -> PyResult<(Vec<Outputs>, String, String)> {
        let given: Option<Vec<usize>> = keywords.get("labels")?;
        let file: Option<PathBuf> = keywords.get("label_file")?;
        let served = self.serve(py, &keywords, |request| {
            let folder = Folder::open(&self.model, &folder).map_err(Failure::input)?;
            let read = file.map(|path| folder.read_labels(&path)).transpose();
            let (labels, mut all) = (read.map_err(Failure::input)?.or(given), Vec::new());
            let mut take = |_, outputs| {
                all.push(outputs);
                Ok(())
            };
            let Finished { record, result } =
                infer_folder(request, &folder, labels.as_deref(), &mut take, listener(false))?;
            let series = result.map_err(|error| Failure::of_run(error, &record))?;
            let outputs = all.into_iter().map(to_named).collect::<Outcome<_>>()?;
            Ok((outputs, to_json(&record), series.to_string()))
        });
        Ok(served?.0)
    }
}
