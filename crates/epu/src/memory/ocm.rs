//! The allocator of on-chip memory: first fit, freed in any order.

use std::{
    cell::{Cell, OnceCell},
    ops::Range,
    rc::Rc,
};

use super::{Handle, View, storage::Buffer, tensor::checked_len};
use crate::{
    Element, Epu, ErrorKind, Ocm, Result, Shape,
    element::Kind,
    error::{Line, list_holders},
    model::{Stamp, State},
};

/// Tensors start on a word.
const ALIGNMENT: usize = 4;

pub(crate) struct Allocator {
    capacity: usize,
    pub peak: usize,
    used: usize,
    /// Known from when it is asked for until the blocks change. A planner asks many times for each.
    largest_gap: OnceCell<usize>,
    /// In order of address.
    blocks: Vec<(Range<usize>, Line)>,
    /// Freed memory that a transfer is still using, and until when.
    in_flight: Vec<(Range<usize>, Stamp)>,
}

impl Allocator {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity - capacity % ALIGNMENT;
        let (blocks, in_flight, largest_gap) = Default::default();
        Self { capacity, peak: 0, used: 0, largest_gap, blocks, in_flight }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// The free space before each block, and after the last.
    fn gaps(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.blocks.iter().map(|(block, _)| block.end));
        let ends = self.blocks.iter().map(|(block, _)| block.start).chain([self.capacity]);
        starts.zip(ends).map(|(start, end)| start..end)
    }

    fn largest_gap(&self) -> usize {
        *self.largest_gap.get_or_init(|| self.gaps().map(|gap| gap.len()).max().unwrap_or(0))
    }

    /// Gives the addresses, and the time until which their last holder is still using them.
    fn take(&mut self, bytes: usize, now: u64, site: Line) -> Option<(Range<usize>, Stamp)> {
        let (index, gap) = self.gaps().enumerate().find(|(_, gap)| gap.len() >= bytes)?;
        let addresses = gap.start..gap.start + bytes;
        self.blocks.insert(index, (addresses.clone(), site));
        (self.used, self.largest_gap) = (self.used + bytes, OnceCell::new());
        self.peak = self.peak.max(self.used);
        self.in_flight.retain(|(_, until)| until.at > now);
        let busy = (self.in_flight.iter())
            .filter(|(freed, _)| freed.start < addresses.end && addresses.start < freed.end)
            .fold(Stamp::default(), |busy, &(_, until)| busy.later(until));
        Some((addresses, busy))
    }

    fn free(&mut self, addresses: &Range<usize>) {
        let index = self.blocks.partition_point(|(block, _)| block.start < addresses.start);
        self.blocks.remove(index);
        (self.used, self.largest_gap) = (self.used - addresses.len(), OnceCell::new());
    }

    fn describe_shortage(&self, bytes: usize, shape: Shape, kind: Kind) -> String {
        let (free, largest) = (self.capacity - self.used(), self.largest_gap());
        let split = if largest < free {
            format!(", at most {largest} in one piece")
        } else {
            String::new()
        };
        let holders = self.blocks.iter().map(|(addresses, site)| (*site, addresses.len()));
        format!(
            "out of OCM: asked for {bytes} bytes ({shape:?} of {}), and {free} of {} are free\
             {split}{}",
            format!("{kind:?}").to_lowercase(),
            self.capacity,
            list_holders(holders, "bytes"),
        )
    }
}

/// A tensor's place in OCM, and when the transfers that touch it will end.
pub(crate) struct Placement {
    pub state: Rc<State>,
    pub addresses: Range<usize>,
    pub site: Line,
    /// The last write by each engine.
    pub written: [Cell<Stamp>; 3],
    pub read: Cell<Stamp>,
}

impl Placement {
    /// When all data written so far will have arrived.
    pub fn filled(&self) -> Stamp {
        self.written.iter().fold(Stamp::default(), |last, written| last.later(written.get()))
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        let (state, addresses) = (&self.state, &self.addresses);
        let mut allocator = state.ocm.borrow_mut();
        allocator.free(addresses);
        allocator.in_flight.push((addresses.clone(), self.filled().later(self.read.get())));
    }
}

impl Epu {
    /// Makes an empty tensor in OCM. It is freed when the last view of it is dropped.
    #[track_caller]
    pub fn allocate<T: Element>(&self, shape: Shape) -> Result<Ocm<T>> {
        self.allocate_handle(shape, T::KIND, None).map(Ocm::from_handle)
    }

    /// The elements are those of `shared`, or else zeros.
    #[track_caller]
    pub(crate) fn allocate_handle(
        &self,
        shape: Shape,
        kind: Kind,
        shared: Option<Rc<Buffer>>,
    ) -> Result<Handle> {
        let (state, site) = (&self.state, Line::caller());
        state.check()?;
        let len = checked_len(shape)?;
        let bytes = (len * kind.bytes()).max(1).next_multiple_of(ALIGNMENT);
        let taken = state.ocm.borrow_mut().take(bytes, state.now(), site);
        let Some((addresses, busy)) = taken else {
            let problem = state.ocm.borrow().describe_shortage(bytes, shape, kind);
            return Err(state.fail(site, ErrorKind::OutOfOcm, problem));
        };
        if let Some(mut profiler) = state.observers.profiler() {
            let allocator = state.ocm.borrow();
            profiler.survey(addresses.start, &allocator.blocks, allocator.used());
        }
        let placement = Placement {
            state: Rc::clone(state),
            addresses,
            site,
            written: Default::default(),
            read: Cell::new(busy),
        };
        let buffer = shared.unwrap_or_else(|| Buffer::zeros(kind, len).into());
        let handle = Handle::new(buffer, View::dense(shape), kind, Some(placement));
        state.taint_of_allocation(site).inspect(|&taint| handle.taint_all(taint));
        Ok(handle)
    }

    /// Bytes of OCM that no tensor holds.
    pub fn free_ocm(&self) -> usize {
        let allocator = self.state.ocm.borrow();
        allocator.capacity - allocator.used()
    }

    /// The size in bytes of the largest tensor that [`allocate`](Self::allocate) could make now.
    pub fn largest_free_ocm(&self) -> usize {
        self.state.ocm.borrow().largest_gap()
    }
}
