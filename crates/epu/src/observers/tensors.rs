//! Follows values that nobody wrote through OCM and DDR.
//!
//! A tensor's marks are a second tensor of the same type, so the code that moves its data moves them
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
    /// The marks of the whole storage, if it may have any.
    #[inline]
    pub(crate) fn marks(&self) -> Option<Ref<'_, [u8]>> {
        Ref::filter_map(self.storage.marks.borrow(), |marks| marks.as_ref().map(Buffer::bytes)).ok()
    }

    /// The same, for a write. If what is written `is_marked`, there are marks from now on.
    #[inline]
    pub(crate) fn marks_mut(&self, is_marked: bool) -> Option<RefMut<'_, [u8]>> {
        let mut marks = self.storage.marks.borrow_mut();
        if is_marked && marks.is_none() {
            *marks = Some(Buffer::zeros(self.kind, self.bytes().len() / self.kind.bytes()));
        }
        RefMut::filter_map(marks, |marks| marks.as_mut().map(Buffer::bytes_mut)).ok()
    }

    /// Gives every element of the storage this mark.
    pub(crate) fn mark_all(&self, mark: i32) {
        if let Some(mut marks) = self.marks_mut(true) {
            with_kind!(self.kind, T => cast_slice_mut(&mut marks).fill(T::from_bits(mark)));
        }
    }

    /// The marks of the view in row-major order, if any is set.
    pub(crate) fn view_marks(&self) -> Option<Vec<i32>> {
        let (bytes, mut found) = (self.marks()?, Vec::new());
        with_kind!(self.kind, T => {
            let marks: &[T] = cast_slice(&bytes);
            self.view.merged().segments(0..self.view.len(), |segment| {
                let mark = |at: usize| marks[segment.offset + at * segment.stride].to_bits();
                if !found.is_empty() || (0..segment.len).fold(0, |any, at| any | mark(at)) != 0 {
                    found.resize(segment.at, 0);
                    found.extend((0..segment.len).map(mark));
                }
            });
        });
        (!found.is_empty()).then_some(found)
    }
}

impl State {
    /// Reports the marked elements of a DDR tensor that the host reads. `sent` is its last transfer.
    pub(super) fn expect_output(&self, ddr: &Handle, sent: &Side, site: Line) {
        let (Some(marks), Some(mut checker)) = (ddr.view_marks(), self.observers.checker()) else {
            return;
        };
        let Some(first) = marks.iter().position(|&mark| mark != 0) else { return };
        checker.report(site, marks[first], |checker| -> Report {
            let count = marks.iter().filter(|&&mark| mark != 0).count();
            let (all, index) = (marks.len(), ddr.view.index_of(first));
            (checker.unwritten(marks[first], Use::Output, self.side("the host", "", site)))
                .side(sent.clone())
                .note(format!("this is so for {count} of {all} elements, from {index:?} on"))
        });
    }
}
