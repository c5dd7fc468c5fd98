//! Buffers, streams and DMA descriptors. Only the width of an element matters to them.

use std::any::Any;

use bytemuck::Pod;
use corefield_myriad::{self as myriad, Region, Sink, Source, Transfer};
use pyo3::prelude::*;

use super::{Owned, Owner, with_width};
use crate::{
    arguments::{ElementType, Size, Sizes, downcast},
    failure::{Failure, Outcome},
};

#[pyclass(frozen, module = "corefield._native")]
pub struct Buffer(Owned<myriad::Buffer<u8>>);

#[pymethods]
impl Buffer {
    /// `len` bytes, from the byte at `start`.
    fn part(&self, start: Size, len: Size) -> Outcome<Self> {
        let (Owned(owner, whole), end) = (self.0, start.0 + len.0);
        if end > whole.len() {
            return Err(Failure::new("IndexError", "the slice is outside its buffer"));
        }
        Ok(Self(Owned(owner, whole.slice(start.0..end))))
    }

    /// All of it, or else the `rows` that a start, a width, a count and a stride describe.
    fn dma_end(&self, rows: Option<Sizes<4>>) -> DmaEnd {
        DmaEnd(Owned(self.0.0, End::Buffer(self.0.1, rows)))
    }
}

impl Buffer {
    pub fn new<T: Pod>(chip: Owner, buffer: myriad::Buffer<T>) -> Self {
        Self(Owned(chip, buffer.cast()))
    }

    pub fn typed<T: Pod>(&self, chip: Owner) -> Outcome<myriad::Buffer<T>> {
        Ok(self.0.get(chip)?.cast())
    }
}

/// One end of a DMA descriptor.
#[pyclass(frozen, module = "corefield._native")]
pub struct DmaEnd(pub Owned<End>);

pub enum End {
    Buffer(myriad::Buffer<u8>, Option<Sizes<4>>),
    Source(Box<dyn Any + Send + Sync>),
    Sink(Box<dyn Any + Send + Sync>),
}

impl DmaEnd {
    fn region<T: Pod>(&self, chip: Owner) -> Outcome<Region<T>> {
        Ok(match self.0.get(chip)? {
            End::Buffer(buffer, None) => buffer.cast().into(),
            End::Buffer(buffer, Some(Sizes([start, width, count, stride]))) => {
                buffer.cast().rows(*start, *width, *count, *stride)
            }
            End::Source(source) => (*downcast::<Source<T>>(&**source)?).into(),
            End::Sink(sink) => (*downcast::<Sink<T>>(&**sink)?).into(),
        })
    }
}

/// The width of the elements, the source and the target.
pub type Descriptor = (ElementType, Py<DmaEnd>, Py<DmaEnd>);

pub fn link(descriptors: &[Descriptor], chip: Owner) -> Outcome<Transfer> {
    let mut transfer: Option<Transfer> = None;
    for (width, source, target) in descriptors {
        transfer = Some(with_width!(*width, T => {
            let (from, to) = (source.get().region::<T>(chip)?, target.get().region::<T>(chip)?);
            match transfer {
                Some(earlier) => earlier.then::<T>(from, to),
                None => Transfer::new::<T>(from, to),
            }
        }));
    }
    transfer.ok_or_else(|| Failure::input("a transfer needs at least one descriptor"))
}
