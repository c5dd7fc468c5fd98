//! The arguments that the operations of the EPU and the Myriad have in common.

use std::any::Any;

use corefield_fabric::SourceLine;
use pyo3::{prelude::*, pybacked::PyBackedStr, sync::PyOnceLock};

use crate::failure::{Failure, Outcome};

/// The line of the user's Python code that asks for the present operation.
pub fn caller() -> PyResult<SourceLine> {
    static CALLER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Python::attach(|py| {
        let caller = CALLER.import(py, "corefield._support", "caller")?;
        let (file, line): (PyBackedStr, u32) = caller.call0()?.extract()?;
        Ok(SourceLine::foreign(&file, line))
    })
}

/// A type of element. Rust's kernels know it at compile time, and Python's only at run time.
#[pyclass(frozen, from_py_object, module = "corefield._native")]
#[derive(Clone, Copy, Debug)]
#[expect(non_camel_case_types, reason = "`with_type!` uses each name as a Rust type")]
pub enum ElementType {
    i8,
    u8,
    i16,
    u16,
    i32,
    u32,
    u64,
    f16,
    f32,
}

/// Evaluates `$body` with `$T` standing for the type `$element`, which must be one of those listed.
macro_rules! with_type {
    ($element:expr, [$($type:ident),*], $T:ident => $body:expr) => {
        match $element {
            $($crate::arguments::ElementType::$type => {
                type $T = $type;
                $body
            })*
            other => Err($crate::arguments::does_not_apply(format!("{other:?}")))?,
        }
    };
}
pub(crate) use with_type;

/// Declares an enum whose variants Python sees in capitals, as in `Operator.ADD`.
macro_rules! python_enum {
    ($(#[$doc:meta])* $name:ident: $($variant:ident),*) => {
        $(#[$doc])*
        #[pyclass(frozen, from_py_object, module = "corefield._native", rename_all = "UPPERCASE")]
        #[derive(Clone, Copy)]
        pub enum $name { $($variant),* }
    };
}
pub(crate) use python_enum;

/// The refusal of a type for which the chip lacks the operation.
pub fn does_not_apply(name: String) -> Failure {
    Failure::new("TypeError", format!("`{name}` does not apply here"))
}

pub fn wrong_kind() -> Failure {
    Failure::new("TypeError", "an operand is of the wrong kind or element type")
}

pub fn wrong_owner() -> Failure {
    Failure::input("an operand belongs to another chip, or to an earlier run")
}

/// Recovers a value whose Rust type depends on an [`ElementType`].
pub fn downcast<T: Any>(erased: &dyn Any) -> Outcome<&T> {
    erased.downcast_ref().ok_or_else(wrong_kind)
}

pub fn within(value: i64, least: i64, most: i64) -> Outcome<i64> {
    if (least..=most).contains(&value) {
        return Ok(value);
    }
    Err(Failure::input(format!("expected a number from {least} to {most}, not {value}")))
}

/// A size or an index. It has 32 bits at most, so that no product of two overflows.
#[derive(Clone, Copy)]
pub struct Size(pub usize);

impl FromPyObject<'_, '_> for Size {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(within(object.extract()?, 0, u32::MAX.into())? as usize))
    }
}

/// A tuple of exactly `N` [`Size`]s.
pub struct Sizes<const N: usize>(pub [usize; N]);

impl<const N: usize> FromPyObject<'_, '_> for Sizes<N> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match <[Size; N]>::try_from(object.extract::<Vec<Size>>()?) {
            Ok(sizes) => Ok(Self(sizes.map(|size| size.0))),
            Err(all) => Err(Failure::input(format!("expected {N} numbers, not {}", all.len())))?,
        }
    }
}

/// The one of `choices` that the user's `word` names, as in `rounding="floor"`.
pub fn choose<T: Copy>(word: &str, choices: &[(&str, T)]) -> Outcome<T> {
    choices.iter().find(|(name, _)| *name == word).map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<String> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        Failure::input(format!("{word:?} is not one of {}", names.join(", ")))
    })
}
