//! The races that the EPU's interlocks do not prevent.

use std::{
    ops::Range,
    rc::{Rc, Weak},
};

use corefield_observe::check::{Report, Side, name_by_line};

use crate::{
    error::Line,
    memory::{Handle, Segment, View},
    model::State,
};

/// The transfers into a DDR tensor that may still be in flight when the host reads it.
pub(crate) struct Outgoing {
    state: Weak<State>,
    /// Each with its view and the cycle in which it ends, the latest last. Never empty.
    transfers: Vec<(View, u64, Side)>,
}

type Visitor<'a> = &'a mut dyn FnMut(Segment);

fn elements(segment: Segment) -> impl Iterator<Item = usize> {
    (0..segment.len).map(move |at| segment.offset + at * segment.stride)
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// A set of the elements of a storage.
#[derive(Default)]
struct Elements(Vec<bool>);

impl Elements {
    fn add(&mut self, segment: Segment) {
        self.0.resize(self.0.len().max(segment.offset + segment.len * segment.stride + 1), false);
        elements(segment).for_each(|offset| self.0[offset] = true);
    }

    fn meets(&self, segment: Segment) -> bool {
        elements(segment).any(|offset| self.0.get(offset) == Some(&true))
    }
}

impl Handle {
    /// Checks the host's read of this DDR tensor, if a checked chip has written to it.
    pub(crate) fn check_host_read(&self, site: Line) {
        let outgoing = self.storage.outgoing.borrow();
        let Some(Outgoing { state, transfers }) = &*outgoing else { return };
        let (Some(state), Some((.., last))) = (state.upgrade(), transfers.last()) else { return };
        state.expect_output(self, last, site);
        let (mut read, mut is_known) = (Elements::default(), false);
        for (view, end, transfer) in transfers {
            if *end <= state.now() || !overlap(&view.extent(), &self.view.extent()) {
                continue;
            }
            if !std::mem::replace(&mut is_known, true) {
                self.view.segments(0..self.view.len(), |segment| read.add(segment));
            }
            let mut meets = false;
            view.segments(0..view.len(), |segment| meets |= read.meets(segment));
            let Some(mut checker) = state.observers.checker().filter(|_| meets) else { continue };
            checker.report(site, 0, |_| {
                let variable = Some("DDR".to_owned());
                let host =
                    Side { variable: variable.clone(), ..state.side("the host", "reads", site) };
                let write = Side { variable, action: "writes".to_owned(), ..transfer.clone() };
                Report::race(write, host)
                    .note(format!("the transfer ends in cycle {end}"))
                    .help("call `finish` before reading the result")
            });
        }
    }
}

impl State {
    /// Notes a transfer into `ddr` that ends in the cycle `end`.
    pub(crate) fn note_outgoing(self: &Rc<Self>, ddr: &Handle, end: u64, site: Line) {
        let mut outgoing = ddr.storage.outgoing.borrow_mut();
        let mut transfers = outgoing.take().map_or_else(Vec::new, |old| old.transfers);
        transfers.drain(..transfers.partition_point(|&(_, end, _)| end <= self.now()));
        transfers.push((ddr.view, end, self.side("DMA", "copies it to DDR", site)));
        *outgoing = Some(Outgoing { state: Rc::downgrade(self), transfers });
    }

    /// Checks a write to `ocm` against the rows that the broadcast bus has yet to read from it.
    /// `written` visits the elements.
    #[inline]
    pub(crate) fn check_bus(&self, ocm: &Handle, site: Line, written: impl Fn(Visitor)) {
        if self.observers.checker.is_some() {
            self.check_staged_rows(ocm, site, written);
        }
    }

    fn check_staged_rows(&self, ocm: &Handle, site: Line, written: impl Fn(Visitor)) {
        for staged in &self.bus.borrow().queue {
            let Some((storage, view)) = &staged.source else { continue };
            if storage.as_ptr() != Rc::as_ptr(&ocm.storage)
                || !overlap(&view.extent(), &ocm.view.extent())
            {
                continue;
            }
            let (mut waiting, mut meets) = (Elements::default(), false);
            staged.waiting(view, |segment| waiting.add(segment));
            written(&mut |segment| meets |= waiting.meets(segment));
            let Some(mut checker) = self.observers.checker().filter(|_| meets) else { continue };
            checker.report(site, 0, |_| {
                let mut read = self.side("the broadcast bus", "reads", staged.site);
                let mut write = self.side("a transfer", "writes", site);
                write.variable = Some(name_by_line("tensor", ocm.placement().site));
                (read.cycle, read.variable) = (None, write.variable.clone());
                Report::race(read, write)
                    .note("the bus reads staged elements from OCM only as the cores take them")
                    .help("take what was staged first, or write to another tensor")
            });
        }
    }

    /// Reports two cores that scattered different values to one element.
    #[cold]
    pub(crate) fn report_scatter(&self, ocm: &Handle, cores: [usize; 2], index: i32, site: Line) {
        let Some(mut checker) = self.observers.checker() else { return };
        checker.report(site, 0, |_| {
            let [first, second] = cores.map(|core| {
                let mut side = self.side(&self.core_name(core), "writes", site);
                side.variable =
                    Some(format!("{}[{index}]", name_by_line("tensor", ocm.placement().site)));
                side
            });
            Report::race(first, second)
                .note("their values differ, and which of them stays is not documented")
                .help("give each core its own element, or leave one of them active with `when`")
        });
    }
}
