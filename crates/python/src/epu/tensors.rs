//! Tensors and their views, which take no cycles.

use corefield_epu::{self as epu, Ddr, Element, Ocm};
use pyo3::prelude::*;

use super::{
    session::{Held, Locked},
    with_element,
};
use crate::{
    arguments::{ElementType, Size, Sizes},
    bytes::Bytes,
    failure::{Failure, Outcome, ensure_memory},
};

/// A view does not depend on the type of the elements, so every tensor is kept as one of `i32`.
#[pyclass(frozen, module = "corefield._native")]
pub struct Tensor(Held<epu::Tensor<i32>>, pub ElementType);

#[pymethods]
impl Tensor {
    fn peek(&self) -> PyResult<Bytes> {
        self.0.session.inspect(|epu| {
            with_element!(self.1, T => {
                let tensor = self.typed::<T>(epu)?;
                ensure_room::<T>(tensor.shape())?;
                Ok(Bytes::new(tensor.peek()?))
            })
        })
    }

    fn reinterpret(&self, element: ElementType) -> PyResult<Self> {
        self.0.session.inspect(|epu| {
            with_element!(self.1, T => with_element!(element, U => {
                Ok(Self::new(epu, &self.typed::<T>(epu)?.reinterpret::<U>()?, element))
            }))
        })
    }

    fn region(&self, starts: Sizes<4>, stops: Sizes<4>, steps: Sizes<4>) -> PyResult<Self> {
        let region = std::array::from_fn(|axis| starts.0[axis]..stops.0[axis]);
        self.view(|tensor| tensor.region(region)?.step(steps.0))
    }

    fn permute(&self, axes: Sizes<4>) -> PyResult<Self> {
        self.view(|tensor| tensor.permute(axes.0))
    }

    fn reshape(&self, shape: Sizes<4>) -> PyResult<Self> {
        self.view(|tensor| tensor.reshape(shape.0))
    }

    fn expand(&self, shape: Sizes<4>) -> PyResult<Self> {
        self.view(|tensor| tensor.expand(shape.0))
    }

    fn strided(&self, offset: Size, shape: Sizes<4>, strides: Sizes<4>) -> PyResult<Self> {
        self.view(|tensor| tensor.strided(offset.0, shape.0, strides.0))
    }
}

impl Tensor {
    pub fn new<T: Element, P>(epu: &Locked, made: &epu::Tensor<T, P>, of: ElementType) -> Self {
        Self(epu.hold(made.retyped()), of)
    }

    fn view(
        &self,
        view: impl FnOnce(&epu::Tensor<i32>) -> epu::Result<epu::Tensor<i32>>,
    ) -> PyResult<Self> {
        self.0.session.inspect(|epu| Ok(Self(epu.hold(view(&*epu.get(&self.0)?)?), self.1)))
    }

    pub fn typed<T: Element>(&self, epu: &Locked) -> Outcome<epu::Tensor<T>> {
        Ok(epu.get(&self.0)?.retyped())
    }

    pub fn in_ocm<T: Element>(&self, epu: &Locked) -> Outcome<Ocm<T>> {
        let problem = "this needs a tensor in OCM; bring it from DDR with `epu.load`";
        self.typed(epu)?.as_ocm().ok_or_else(|| Failure::new("TypeError", problem))
    }

    pub fn in_ddr<T: Element>(&self, epu: &Locked) -> Outcome<Ddr<T>> {
        let problem = "this needs a tensor in DDR, not one in OCM";
        self.typed(epu)?.as_ddr().ok_or_else(|| Failure::new("TypeError", problem))
    }
}

/// A shape that is too large for a tensor passes, so that the chip refuses it in its own words.
pub fn ensure_room<T>(shape: [usize; 4]) -> Outcome<()> {
    match shape.into_iter().fold(1, usize::saturating_mul) {
        len @ ..=0x7FFF_FFFF => ensure_memory(len * size_of::<T>()),
        _ => Ok(()),
    }
}
