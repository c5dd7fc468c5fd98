//! A model's inputs: reading them, checking them, or making them up.

mod arrays;
mod files;
mod pictures;

use std::collections::{BTreeMap, HashMap};

pub(crate) use arrays::{rounded_away, to_array};
use corefield_formats::npy::Array;
pub use files::Folder;
pub(crate) use files::{Sample, samples};

use crate::{
    Error, Precision, Settings,
    error::{Checked, printable, require},
    onnx::{Dim, Input, Model},
    tensor::{DType, Data, Tensor, element_count},
};

const RANDOM_SEED: u64 = 0;

/// Inputs by name.
pub(crate) type Tensors = BTreeMap<String, Tensor>;

/// The size of each symbolic dimension, and who gave it.
type Bindings = HashMap<String, (usize, String)>;

impl Model {
    /// "the model takes ...", for messages.
    fn expected(&self) -> String {
        let describe = |input: &Input| format!("`{}` ({input})", printable(&input.name));
        let inputs: Vec<String> = self.required_inputs().map(describe).collect();
        format!(
            "the model takes {}",
            if inputs.is_empty() { "none".into() } else { inputs.join(", ") }
        )
    }

    fn input_named(&self, name: &str) -> Checked<&Input> {
        let found = self.inputs.iter().find(|input| input.name == name);
        found.ok_or_else(|| format!("there is no input `{}`; {}", printable(name), self.expected()))
    }

    /// The sizes that `--dim` gives.
    fn bindings(&self, settings: &Settings) -> Checked<Bindings> {
        let dims = self.inputs.iter().flat_map(|input| input.dims.iter().flatten());
        for (name, _) in &settings.dims {
            let is_known = dims.clone().any(|dim| *dim == Dim::Symbolic(name.clone()));
            require!(is_known, "no input has a dimension `{name}`; {}", self.expected());
        }
        Ok(settings
            .dims
            .iter()
            .map(|(name, size)| (name.clone(), (*size, "--dim".into())))
            .collect())
    }

    /// Checks `arrays` against what the model declares.
    pub(crate) fn bind(
        &self,
        arrays: BTreeMap<String, Array>,
        settings: &Settings,
    ) -> Checked<Tensors> {
        let (mut tensors, mut bindings) = (Tensors::new(), self.bindings(settings)?);
        for (name, array) in arrays {
            let input = self.input_named(&name)?;
            let tensor =
                arrays::to_tensor(array).and_then(|tensor| check(input, tensor, &mut bindings));
            let tensor = tensor.and_then(|tensor| check_finite(tensor, settings));
            let tensor =
                tensor.map_err(|problem| format!("input `{}`: {problem}", printable(&name)))?;
            tensors.insert(name, tensor);
        }
        if let Some(missing) =
            self.required_inputs().find(|input| !tensors.contains_key(&input.name))
        {
            return Err(format!(
                "input `{}` is missing; {}",
                printable(&missing.name),
                self.expected()
            ));
        }
        Ok(tensors)
    }

    /// Seeded random inputs. Symbolic dimensions without a `--dim` are 1.
    pub(crate) fn random_inputs(&self, settings: &Settings) -> Result<Tensors, Error> {
        let mut random = fastrand::Rng::with_seed(RANDOM_SEED);
        let bindings = self.bindings(settings).map_err(Error::new)?;
        let mut make = |input: &Input| -> Checked<Tensor> {
            let dims =
                input.dims.as_ref().ok_or("the model gives no shape for it, so give it a file")?;
            let shape: Vec<usize> =
                dims.iter().map(|dim| declared_size(dim, &bindings).unwrap_or(1)).collect();
            let each = 0..element_count(&shape)?;
            let data = match input.dtype {
                DType::I8 => Data::Signed(each.map(|_| random.i8(..)).collect()),
                DType::U8 => Data::Unsigned(each.map(|_| random.u8(..)).collect()),
                real if real.is_float() => Data::Float(each.map(|_| random.f32()).collect()),
                // Other integers are usually indices or masks, for which 0 and 1 are always valid.
                _ => Data::Int(each.map(|_| random.bool().into()).collect()),
            };
            Ok(Tensor::new(input.dtype, &shape, data))
        };
        let named = |input: &Input| match make(input) {
            Ok(tensor) => Ok((input.name.clone(), tensor)),
            Err(problem) => Err(Error::at(format!("input `{}`", printable(&input.name)), problem)),
        };
        self.required_inputs().map(named).collect()
    }
}

fn declared_size(dim: &Dim, bindings: &Bindings) -> Option<usize> {
    match dim {
        Dim::Fixed(size) => Some(*size),
        Dim::Symbolic(name) => bindings.get(name).map(|(size, _)| *size),
    }
}

fn check(input: &Input, mut tensor: Tensor, bindings: &mut Bindings) -> Checked<Tensor> {
    let mismatch =
        format!("the model expects {input}, but this is {} {:?}", tensor.dtype, tensor.shape);
    if matches!((input.dtype, tensor.dtype), (DType::I4, DType::I8) | (DType::U4, DType::U8)) {
        let fits = tensor.ints().iter().all(|value| input.dtype.range().contains(value));
        require!(fits, "{mismatch} with values beyond 4 bits");
        tensor.dtype = input.dtype;
    }
    require!(tensor.dtype == input.dtype, "{mismatch}; convert it with astype");
    if let Some(dims) = &input.dims {
        require!(dims.len() == tensor.shape.len(), "{mismatch}");
        for (dim, &size) in dims.iter().zip(&tensor.shape) {
            match dim {
                Dim::Fixed(fixed) => require!(*fixed == size, "{mismatch}"),
                // Some exporters write the same placeholder for unrelated dimensions.
                Dim::Symbolic(name) if matches!(name.as_str(), "" | "?" | "None" | "-1") => {}
                Dim::Symbolic(name) => {
                    let own = || (size, format!("input `{}`", printable(&input.name)));
                    let (bound, by) = bindings.entry(name.clone()).or_insert_with(own);
                    require!(
                        *bound == size,
                        "{mismatch}, and {by} makes {} {bound}",
                        printable(name)
                    );
                }
            }
        }
    }
    Ok(tensor)
}

/// Only floats hold infinities and NaN, and a precision that is forced may have none.
fn check_finite(tensor: Tensor, settings: &Settings) -> Checked<Tensor> {
    if tensor.dtype.is_float()
        && !matches!(settings.precision, Precision::Auto | Precision::Float)
        && let Some(place) = tensor.floats().iter().position(|value| !value.is_finite())
    {
        let value = tensor.floats()[place];
        return Err(format!(
            "element {place} is {value}, which the fixed point of this --precision cannot hold"
        ));
    }
    Ok(tensor)
}
