//! The host memory behind a tensor, with its element type erased.

use std::{
    cell::{Cell, Ref, RefCell, RefMut},
    rc::Rc,
};

use bytemuck::{cast_slice, cast_slice_mut, cast_vec};

use super::{View, ocm::Placement};
use crate::{
    Element, ErrorKind, Result, element::Kind, error::Line, model::State, observers::Outgoing,
};

/// Elements by size, so that a caller's vector can be taken over without a copy.
#[derive(Clone)]
pub(crate) enum Buffer {
    One(Vec<u8>),
    Two(Vec<u16>),
    Four(Vec<i32>),
}

impl Buffer {
    pub fn zeros(kind: Kind, len: usize) -> Self {
        match kind.bytes() {
            1 => Self::One(vec![0; len]),
            2 => Self::Two(vec![0; len]),
            _ => Self::Four(vec![0; len]),
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::One(data) => data,
            Self::Two(data) => cast_slice(data),
            Self::Four(data) => cast_slice(data),
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::One(data) => data,
            Self::Two(data) => cast_slice_mut(data),
            Self::Four(data) => cast_slice_mut(data),
        }
    }

    pub fn from_vec<T: Element>(data: Vec<T>) -> Self {
        match T::KIND.bytes() {
            1 => Self::One(cast_vec(data)),
            2 => Self::Two(cast_vec(data)),
            _ => Self::Four(cast_vec(data)),
        }
    }

    pub fn into_vec<T: Element>(self) -> Vec<T> {
        match self {
            Self::One(data) => cast_vec(data),
            Self::Two(data) => cast_vec(data),
            Self::Four(data) => cast_vec(data),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    /// Nothing has been written yet.
    Blank,
    Known,
    /// Some of it was left out by a cycles-only run.
    LeftOut,
}

pub(crate) struct Storage {
    /// A tensor that is loaded whole shares this with its source, until either is written.
    pub(crate) buffer: RefCell<Rc<Buffer>>,
    pub contents: Cell<Contents>,
    /// Whether a cycles-only run loads it from DDR all the same.
    pub steering: Cell<bool>,
    /// Its place in OCM; `None` in DDR.
    pub(super) placement: Option<Placement>,
    /// In a checked run, which elements nobody wrote.
    pub taints: RefCell<Option<Buffer>>,
    /// In a checked run, the transfers to a tensor in DDR.
    pub outgoing: RefCell<Option<Outgoing>>,
}

/// A view of some storage.
#[derive(Clone)]
pub(crate) struct Handle {
    pub storage: Rc<Storage>,
    pub view: View,
    pub kind: Kind,
}

impl Handle {
    pub(super) fn new(
        buffer: impl Into<Rc<Buffer>>,
        view: View,
        kind: Kind,
        placement: Option<Placement>,
    ) -> Self {
        let contents = if placement.is_some() { Contents::Blank } else { Contents::Known };
        let storage = Storage {
            buffer: RefCell::new(buffer.into()),
            contents: Cell::new(contents),
            steering: Cell::new(false),
            placement,
            taints: RefCell::default(),
            outgoing: RefCell::default(),
        };
        Self { storage: Rc::new(storage), view, kind }
    }

    #[inline]
    pub fn bytes(&self) -> Ref<'_, [u8]> {
        Ref::map(self.storage.buffer.borrow(), |buffer| buffer.bytes())
    }

    #[inline]
    pub fn bytes_mut(&self) -> RefMut<'_, [u8]> {
        RefMut::map(self.storage.buffer.borrow_mut(), |buffer| Rc::make_mut(buffer).bytes_mut())
    }

    /// Whether the view takes in the whole storage.
    pub fn is_whole(&self) -> bool {
        let elements = self.bytes().len() / self.kind.bytes();
        let unbroken = self.view.permuted(self.view.memory_order()).merged();
        unbroken.shape == [1, 1, 1, elements] && unbroken.strides[3] == 1
    }

    #[inline]
    pub fn placement(&self) -> &Placement {
        self.storage.placement.as_ref().expect("only OCM tensors reach the engines")
    }

    /// Checks that `state`'s chip is running and that this tensor is in its OCM.
    #[inline]
    pub fn check_owner(&self, state: &State, site: Line) -> Result<()> {
        if !std::ptr::eq(&*self.placement().state, state) {
            state.fail(site, ErrorKind::Argument, "this OCM tensor belongs to another chip");
        }
        state.check()
    }

    /// Checks that this OCM tensor may be read, and says whether its data is there.
    #[inline]
    pub fn begin_read(&self, state: &State, site: Line) -> Result<bool> {
        self.check_owner(state, site)?;
        match self.storage.contents.get() {
            Contents::Blank if self.view.len() > 0 => {
                let made = self.placement().site;
                let problem = format!(
                    "nothing has been written to the OCM tensor allocated at {}:{}",
                    made.file(),
                    made.line()
                );
                Err(state.fail(site, ErrorKind::Uninitialised, problem))
            }
            contents => Ok(contents != Contents::LeftOut),
        }
    }

    /// Notes a write of part of the tensor, of data that is `known` or left out.
    #[inline]
    pub fn note_write(&self, known: bool) {
        let contents = &self.storage.contents;
        if !known {
            contents.set(Contents::LeftOut);
            self.storage.taints.take();
        } else if contents.get() == Contents::Blank {
            contents.set(Contents::Known);
        }
    }
}
