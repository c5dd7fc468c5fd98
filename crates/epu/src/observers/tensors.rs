//! Follows values that nobody wrote through OCM and DDR.
//!
//! A tensor's taints are a second tensor of the same type, so the code that moves its data moves them
//! too, and a tensor in DDR needs no address. A tensor that has been written whole has none.

use std::cell::{Ref, RefMut};

use bytemuck::{cast_slice, cast_slice_mut};
use corefield_observe::check::{Report, Side, Use};

use crate::{
    Element,
    element::with_kind,
    error::Line,
    memory::{Buffer, Handle},
    model::State,
};

impl Handle {
    /// The taints of the whole storage, if it may have any.
    #[inline]
    pub(crate) fn taints(&self) -> Option<Ref<'_, [u8]>> {
        Ref::filter_map(self.storage.taints.borrow(), |taints| taints.as_ref().map(Buffer::bytes))
            .ok()
    }

    /// The same, for a write. If what is written `is_tainted`, there are taints from now on.
    #[inline]
    pub(crate) fn taints_mut(&self, is_tainted: bool) -> Option<RefMut<'_, [u8]>> {
        let mut taints = self.storage.taints.borrow_mut();
        if is_tainted && taints.is_none() {
            *taints = Some(Buffer::zeros(self.kind, self.bytes().len() / self.kind.bytes()));
        }
        RefMut::filter_map(taints, |taints| taints.as_mut().map(Buffer::bytes_mut)).ok()
    }

    /// Gives every element of the storage this taint.
    pub(crate) fn taint_all(&self, taint: i32) {
        if let Some(mut taints) = self.taints_mut(true) {
            with_kind!(self.kind, T => cast_slice_mut(&mut taints).fill(T::from_bits(taint)));
        }
    }

    /// The taints of the view in row-major order, if any is set.
    pub(crate) fn view_taints(&self) -> Option<Vec<i32>> {
        let (bytes, mut found) = (self.taints()?, Vec::new());
        with_kind!(self.kind, T => {
            let taints: &[T] = cast_slice(&bytes);
            self.view.merged().segments(0..self.view.len(), |segment| {
                let taint = |at: usize| taints[segment.offset + at * segment.stride].to_bits();
                if !found.is_empty() || (0..segment.len).fold(0, |any, at| any | taint(at)) != 0 {
                    found.resize(segment.at, 0);
                    found.extend((0..segment.len).map(taint));
                }
            });
        });
        (!found.is_empty()).then_some(found)
    }
}

impl State {
    /// Reports the tainted elements of a DDR tensor that the host reads. `sent` is its last transfer.
    pub(super) fn expect_output(&self, ddr: &Handle, sent: &Side, site: Line) {
        let (Some(taints), Some(mut checker)) = (ddr.view_taints(), self.observers.checker())
        else {
            return;
        };
        let Some(first) = taints.iter().position(|&taint| taint != 0) else { return };
        checker.report(site, taints[first], |checker| -> Report {
            let count = taints.iter().filter(|&&taint| taint != 0).count();
            let (all, index) = (taints.len(), ddr.view.index_of(first));
            (checker.unwritten(taints[first], Use::Output, self.side("the host", "", site)))
                .side(sent.clone())
                .note(format!("this is so for {count} of {all} elements, from {index:?} on"))
        });
    }
}
