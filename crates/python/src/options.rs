//! Python's keyword arguments, as the options of the jobs. An error names its keyword.

use std::{fmt::Display, path::PathBuf, str::FromStr};

use corefield_fabric::RunOptions;
use pyo3::{
    conversion::FromPyObjectOwned,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyDict, PyMapping, PyString},
};

use crate::failure::Failure;

/// A dictionary of keyword arguments. One that is `None` counts as not given.
#[derive(FromPyObject)]
pub struct Keywords<'py>(Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    /// The keyword `name` as `convert` reads it. A value of the wrong type raises `TypeError`, and
    /// any other that does not fit raises `InputError`.
    pub fn read<T>(
        &self,
        name: &str,
        convert: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        let value = self.0.get_item(name)?.filter(|value| !value.is_none());
        let Some(value) = value else { return Ok(None) };
        convert(&value).map(Some).map_err(|error| {
            let is_type = error.is_instance_of::<PyTypeError>(value.py());
            let problem = format!("{name} cannot be {value:?}: {}", error.value(value.py()));
            Failure::new(if is_type { "TypeError" } else { "InputError" }, problem).into()
        })
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        self.read(name, extract)
    }

    pub fn flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.read(name, |value| value.is_truthy())?.unwrap_or(false))
    }

    /// One value, or any iterable of them.
    pub fn list<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Vec<T>> {
        let items = self.read(name, |value| match value.try_iter() {
            Ok(items) if !value.is_instance_of::<PyString>() => {
                items.map(|it| extract(&it?)).collect()
            }
            _ => Ok(vec![extract(value)?]),
        });
        Ok(items?.unwrap_or_default())
    }

    /// The items of a mapping from strings.
    pub fn items<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Vec<(String, T)>> {
        let items = self.read(name, |value| extract(value.cast::<PyMapping>()?.items()?.as_any()));
        Ok(items?.unwrap_or_default())
    }

    /// A string that `T` parses.
    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        self.read(name, |value| Ok(extract::<String>(value)?.parse().map_err(Failure::input)?))
    }

    /// One of the named `choices`, or by default `T`'s own.
    pub fn choice<T: Default>(&self, name: &str, choices: Vec<(impl Display, T)>) -> PyResult<T> {
        let chosen = self.read(name, |value| {
            let names = Vec::from_iter(choices.iter().map(|(name, _)| name.to_string()));
            let found = choices.into_iter().find(|(name, _)| name.to_string() == value.to_string());
            Ok(found.ok_or_else(|| Failure::input(format!("choose from {names:?}")))?.1)
        });
        Ok(chosen?.unwrap_or_default())
    }

    /// One of the variants of `T`, under the name that the command line has for it.
    pub fn variant<T: clap::ValueEnum + Default>(&self, name: &str) -> PyResult<T> {
        let named = |it: &T| Some((it.to_possible_value()?.get_name().to_owned(), it.clone()));
        self.choice(name, T::value_variants().iter().filter_map(named).collect())
    }

    /// `machine`, and the keywords of Python's `RunOptions`.
    pub fn run_options(&self) -> PyResult<RunOptions> {
        let mut options = RunOptions::default();
        options.machine = self.get("machine")?.map(|path: PathBuf| path.display().to_string());
        for (key, value) in self.items::<Bound<PyAny>>("set")? {
            let value =
                value.extract().map_or_else(|_| value.to_string(), |it: bool| it.to_string());
            options.set.push(format!("{key}={value}"));
        }
        (options.threads, options.max_cycles) = (self.get("threads")?, self.get("max_cycles")?);
        (options.check, options.suppress) = (self.flag("check")?, self.list("suppress")?);
        (options.perturb, options.profile) = (self.get("perturb")?, self.flag("profile")?);
        options.trace = self.get("trace")?;
        options.claim_outputs().map_err(|error| Failure::new("OSError", error))?;
        Ok(options)
    }
}

fn extract<'py, T: FromPyObjectOwned<'py>>(value: &Bound<'py, PyAny>) -> PyResult<T> {
    value.extract().map_err(Into::into)
}
