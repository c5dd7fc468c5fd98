//! What the register files hold besides single values.

use std::any::Any;

use corefield_epu as epu;
use pyo3::prelude::*;

use super::{
    session::{Held, Locked},
    values::{Operand, ROUNDINGS, Var},
    with_element,
};
use crate::{
    arguments::{ElementType, choose, downcast, with_type, wrong_kind},
    failure::{Failure, Outcome},
};

/// It is empty once it has been used up.
#[pyclass(frozen, module = "corefield._native")]
pub struct Accumulator(pub Held<Option<epu::Accumulator>>);

#[pymethods]
impl Accumulator {
    fn mac(&self, a: &Var, b: Operand) -> PyResult<()> {
        self.with_sum(|epu, sum| {
            with_element!(a.1, T => sum.mac(a.word(epu)?.retyped::<T>(), b.input(epu)?));
            Ok(())
        })
    }

    fn add(&self, value: Operand) -> PyResult<()> {
        self.with_sum(|epu, sum| value.input(epu).map(|value| sum.add(value)))
    }

    fn add_patches(&self, patches: &Patches) -> PyResult<()> {
        self.with_sum(|epu, sum| {
            with_type!(patches.1, [i8, u8, i16], T => {
                Ok(epu.add_patches::<T>(sum, downcast(&**epu.get(&patches.0)?)?)?)
            })
        })
    }

    fn mul_shift(&self, multiplier: Operand, shift: Operand, rounding: &str) -> PyResult<Var> {
        self.with_sum(|epu, sum| {
            let (multiplier, shift) = (multiplier.input(epu)?, shift.input(epu)?);
            let scaled = sum.mul_shift(multiplier, shift, choose(rounding, &ROUNDINGS)?);
            Ok(Var::new(epu, scaled, ElementType::i32))
        })
    }

    fn take_low(&self) -> PyResult<Var> {
        self.0
            .session
            .execute(|epu| Ok(Var::new(epu, self.take(epu)?.into_low(), ElementType::i32)))
    }

    fn take_words(&self) -> PyResult<[Var; 2]> {
        self.0.session.execute(|epu| {
            let (low, high) = self.take(epu)?.into_words();
            Ok([low, high].map(|word| Var::new(epu, word, ElementType::i32)))
        })
    }
}

impl Accumulator {
    pub fn take(&self, epu: &Locked) -> Outcome<epu::Accumulator> {
        epu.get_mut(&self.0)?.take().ok_or_else(used_up)
    }

    fn with_sum<R: Send>(
        &self,
        operation: impl FnOnce(&Locked, &mut epu::Accumulator) -> Outcome<R>,
    ) -> PyResult<R> {
        let session = &self.0.session;
        session.execute(|epu| operation(epu, epu.get_mut(&self.0)?.as_mut().ok_or_else(used_up)?))
    }
}

fn used_up() -> Failure {
    Failure::input("this accumulator has been used up, or is given twice")
}

/// An [`epu::Patches`] of this type.
#[pyclass(frozen, module = "corefield._native")]
pub struct Patches(pub Held<Box<dyn Any>>, pub ElementType);

/// An [`epu::Table`] of this type.
#[pyclass(frozen, module = "corefield._native")]
pub struct Table(pub Held<Box<dyn Any>>, pub ElementType);

#[pymethods]
impl Table {
    fn lookup(&self, index: &Var) -> PyResult<Var> {
        self.0.session.execute(|epu| {
            let (table, index) = (epu.get(&self.0)?, index.word(epu)?);
            with_element!(self.1, T => {
                Ok(Var::new(epu, downcast::<epu::Table<T>>(&**table)?.lookup(&index), self.1))
            })
        })
    }
}

/// An [`epu::LocalArray`] of this type.
#[pyclass(frozen, module = "corefield._native")]
pub struct LocalArray(pub Held<Box<dyn Any>>, pub ElementType);

#[pymethods]
impl LocalArray {
    fn get(&self, index: Operand) -> PyResult<Var> {
        self.0.session.execute(|epu| {
            let (array, index) = (epu.get(&self.0)?, index.input(epu)?);
            with_element!(self.1, T => {
                Ok(Var::new(epu, downcast::<epu::LocalArray<T>>(&**array)?.get(index), self.1))
            })
        })
    }

    fn set(&self, index: Operand, value: Operand) -> PyResult<()> {
        self.0.session.execute(|epu| {
            let mut array = epu.get_mut(&self.0)?;
            with_element!(self.1, T => {
                let array: &mut epu::LocalArray<T> = array.downcast_mut().ok_or_else(wrong_kind)?;
                array.set(index.input(epu)?, value.input(epu)?);
            });
            Ok(())
        })
    }
}
