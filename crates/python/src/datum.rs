//! The arguments and results of a kernel's operations.
//!
//! The EPU and the Myriad have some two hundred operations, on types that Python knows only at run
//! time. Each arrives as a name and a tuple, which is turned into plain data before the chip is
//! touched, so that no Python code runs in the middle of an operation.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use pyo3::{
    IntoPyObjectExt,
    buffer::PyBuffer,
    prelude::*,
    types::{PyFloat, PyInt, PyMemoryView, PyString, PyTuple},
};

use crate::{
    bytes::{Bytes, borrow},
    failure::{Failure, Outcome},
};

/// How deeply tuples may nest.
const MAX_DEPTH: usize = 4;

/// A chip, or one run of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner(u64);

impl Owner {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// A handle to `thing`, which only this owner will accept.
    pub fn handle(self, thing: impl Any + Send + Sync) -> Datum {
        Datum::Handle(Handle { owner: self, thing: Arc::new(thing) })
    }
}

/// Something of a chip's that Python holds.
#[pyclass(frozen, module = "corefield._native")]
#[derive(Clone)]
pub struct Handle {
    owner: Owner,
    thing: Arc<dyn Any + Send + Sync>,
}

pub enum Datum {
    Nothing,
    Integer(i64),
    Float(f64),
    Text(String),
    Tuple(Vec<Datum>),
    Handle(Handle),
    /// Python's bytes, as an argument.
    Lent(PyBuffer<u8>),
    /// Rust's bytes, as a result.
    Given(Bytes),
}

impl Datum {
    pub fn from_tuple(tuple: &Bound<'_, PyTuple>) -> PyResult<Vec<Self>> {
        tuple.iter().map(|item| Self::new(&item, 1)).collect()
    }

    fn new(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Self> {
        Ok(if let Ok(handle) = object.cast::<Handle>() {
            Self::Handle(handle.get().clone())
        } else if object.is_instance_of::<PyInt>() {
            Self::Integer(object.extract()?)
        } else if object.is_instance_of::<PyFloat>() {
            Self::Float(object.extract()?)
        } else if object.is_instance_of::<PyString>() {
            Self::Text(object.extract()?)
        } else if object.is_instance_of::<PyMemoryView>() {
            Self::Lent(PyBuffer::get(object)?)
        } else if let (Ok(tuple), ..MAX_DEPTH) = (object.cast::<PyTuple>(), depth) {
            let items = tuple.iter().map(|item| Self::new(&item, depth + 1));
            Self::Tuple(items.collect::<PyResult<_>>()?)
        } else {
            // NumPy's integers come this way, and everything else gets Python's own `TypeError`.
            Self::Integer(object.extract()?)
        })
    }

    pub fn count(count: usize) -> Self {
        Self::Integer(count as i64)
    }

    pub fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self {
            Self::Nothing | Self::Lent(_) => Ok(py.None()),
            Self::Integer(value) => value.into_py_any(py),
            Self::Float(value) => value.into_py_any(py),
            Self::Text(text) => text.into_py_any(py),
            Self::Handle(handle) => handle.into_py_any(py),
            Self::Given(bytes) => bytes.into_py_any(py),
            Self::Tuple(items) => {
                let items = items.into_iter().map(|item| item.into_python(py));
                PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_py_any(py)
            }
        }
    }
}

impl From<()> for Datum {
    fn from((): ()) -> Self {
        Self::Nothing
    }
}

/// Reads an operation's arguments in turn.
pub struct Arguments<'a> {
    rest: &'a [Datum],
    /// Whose handles are accepted.
    owners: [Owner; 2],
}

fn expected(what: &str) -> Failure {
    Failure::new("TypeError", format!("expected {what}"))
}

/// The refusal of an operation or a type that has no meaning here.
pub fn unknown(name: &str) -> Failure {
    Failure::new("TypeError", format!("`{name}` does not apply here"))
}

impl<'a> Arguments<'a> {
    pub fn new(data: &'a [Datum], owners: [Owner; 2]) -> Self {
        Self { rest: data, owners }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn next_is_handle(&self) -> bool {
        matches!(self.rest.first(), Some(Datum::Handle(_)))
    }

    fn next(&mut self) -> Outcome<&'a Datum> {
        self.rest.split_off_first().ok_or_else(|| expected("more values"))
    }

    pub fn integer(&mut self, least: i64, most: i64) -> Outcome<i64> {
        match *self.next()? {
            Datum::Integer(value) if (least..=most).contains(&value) => Ok(value),
            Datum::Integer(value) => Err(Failure::input(format!(
                "expected a number from {least} to {most}, not {value}"
            ))),
            _ => Err(expected("an integer")),
        }
    }

    /// A size or a place. It has 32 bits at most, so that no product of two overflows.
    pub fn size(&mut self) -> Outcome<usize> {
        Ok(self.integer(0, u32::MAX.into())? as usize)
    }

    /// A tuple of exactly `N` sizes.
    pub fn sizes<const N: usize>(&mut self) -> Outcome<[usize; N]> {
        let (mut items, mut sizes) = (self.tuple()?, [0; N]);
        if items.rest.len() != N {
            return Err(Failure::input(format!("expected {N} numbers, not {}", items.rest.len())));
        }
        for size in &mut sizes {
            *size = items.size()?;
        }
        Ok(sizes)
    }

    pub fn word(&mut self) -> Outcome<i32> {
        Ok(self.integer(i32::MIN.into(), i32::MAX.into())? as i32)
    }

    pub fn flag(&mut self) -> Outcome<bool> {
        Ok(self.integer(0, 1)? == 1)
    }

    pub fn float(&mut self) -> Outcome<f64> {
        if let Datum::Float(value) = *self.next()? { Ok(value) } else { Err(expected("a float")) }
    }

    pub fn text(&mut self) -> Outcome<&'a str> {
        if let Datum::Text(text) = self.next()? { Ok(text) } else { Err(expected("a string")) }
    }

    /// The one of `choices` that the next word names.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Outcome<T> {
        choose(self.text()?, choices)
    }

    pub fn bytes(&mut self) -> Outcome<&'a [u8]> {
        if let Datum::Lent(buffer) = self.next()? { borrow(buffer) } else { Err(expected("bytes")) }
    }

    pub fn tuple(&mut self) -> Outcome<Self> {
        let Datum::Tuple(items) = self.next()? else { return Err(expected("a tuple")) };
        Ok(Self::new(items, self.owners))
    }

    /// What the next handle stands for.
    pub fn held<T: Any>(&mut self) -> Outcome<&'a T> {
        self.any_held()?.downcast_ref().ok_or_else(wrong_kind)
    }

    fn any_held(&mut self) -> Outcome<&'a dyn Any> {
        let Datum::Handle(handle) = self.next()? else { return Err(wrong_kind()) };
        if !self.owners.contains(&handle.owner) {
            return Err(Failure::input("an operand belongs to another chip, or to an earlier run"));
        }
        Ok(&*handle.thing)
    }
}

pub fn wrong_kind() -> Failure {
    Failure::new("TypeError", "an operand is of the wrong kind or element type")
}

/// The one of `choices` that `word` names.
pub fn choose<T: Copy>(word: &str, choices: &[(&str, T)]) -> Outcome<T> {
    choices.iter().find(|(name, _)| *name == word).map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<String> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        Failure::input(format!("{word:?} is not one of {}", names.join(", ")))
    })
}

/// Evaluates `$body` with `$T` standing for the one of the listed types that `$name` spells.
macro_rules! with_type {
    ($name:expr, [$($type:ident),*], $T:ident => $body:expr) => {
        match $name {
            $(stringify!($type) => {
                type $T = $type;
                $body
            })*
            other => Err($crate::datum::unknown(other)),
        }
    };
}
pub(crate) use with_type;
