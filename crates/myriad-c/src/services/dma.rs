//! DMA: the linked descriptors of C, and the copies and events of OpenCL C.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ops::RangeInclusive,
    rc::Rc,
};

use corefield_myriad::{Fault, FaultKind, Region, Ticket, Transfer};

use super::{CoreNumber, MAX_ARGUMENTS, number_of};
use crate::Core;

/// The words of a `dmaTransactionList_t`.
const DESCRIPTOR_WORDS: usize = 8;
/// The most descriptors in one transfer.
const MAX_DESCRIPTORS: u32 = 1 << 16;
/// The most of OpenCL's copies that may be started with no wait for them.
const MAX_COPIES: usize = 1 << 16;

/// A list of descriptors that has been started.
#[derive(Default)]
enum List {
    Running(Ticket),
    #[default]
    WaitedFor,
    Ended,
}

#[derive(Default)]
pub(super) struct State {
    /// By the address of each of its descriptors.
    lists: RefCell<BTreeMap<u32, Rc<Cell<List>>>>,
    /// The copies that nobody has waited for, with each one's core and event.
    copies: RefCell<Vec<(CoreNumber, u32, Ticket)>>,
    last_event: Cell<u32>,
}

/// One end of a descriptor, in bytes.
#[derive(Clone, Copy)]
struct Rows {
    address: u32,
    width: u32,
    stride: u32,
}

impl Rows {
    fn region(self, core: &mut Core, bytes: u32, writes: bool) -> Result<Region<u8>, Fault> {
        let Self { address, width, stride } = self;
        if self.is_contiguous(bytes) {
            return Ok(core.buffer(address, bytes, writes)?.into());
        }
        let end = if writes { "destination" } else { "source" };
        let problem = if width == 0 || !bytes.is_multiple_of(width) {
            format!("DMA of {bytes} bytes is not a whole number of the {end}'s rows of {width}")
        } else if stride < width || (stride as i32) < 0 {
            format!("the DMA {end} has rows of {width} bytes at a stride of {}", stride as i32)
        } else {
            let count = bytes / width;
            let span = (count - 1).saturating_mul(stride).saturating_add(width);
            let buffer = core.buffer(address, span, writes)?;
            return Ok(buffer.rows(0, width as usize, count as usize, stride as usize));
        };
        Err(core.fault(FaultKind::Misuse, problem))
    }

    fn is_contiguous(self, bytes: u32) -> bool {
        self.width >= bytes || self.width == self.stride
    }

    /// Planes of `bytes` each as one set of rows, if they are evenly spaced.
    fn joined(self, bytes: u32, plane_stride: u32) -> Option<Self> {
        if self.is_contiguous(bytes) {
            let are_apart = (bytes..=i32::MAX as u32).contains(&plane_stride);
            return are_apart.then_some(Self { width: bytes, stride: plane_stride, ..self });
        }
        let whole_rows = bytes.checked_div(self.width).filter(|rows| rows * self.width == bytes)?;
        (whole_rows.checked_mul(self.stride)? == plane_stride).then_some(self)
    }

    fn advanced(self, bytes: u32) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }
}

/// Adds a descriptor to `transfer`. One of no bytes adds nothing, wherever it points.
fn link(
    core: &mut Core,
    transfer: &mut Option<Transfer>,
    [from, to]: [Rows; 2],
    bytes: u32,
) -> Result<(), Fault> {
    if bytes > 0 {
        let (from, to) = (from.region(core, bytes, false)?, to.region(core, bytes, true)?);
        *transfer = Some(match transfer.take() {
            Some(earlier) => earlier.then(from, to),
            None => Transfer::new(from, to),
        });
    }
    Ok(())
}

impl State {
    pub fn start_list(&self, core: &mut Core, first: u32) -> Result<(), Fault> {
        let (mut transfer, mut addresses) = (None, vec![first]);
        while let Some(&address) = addresses.last() {
            let descriptor = core.read(address, 4 * DESCRIPTOR_WORDS as u32)?;
            let words = descriptor.as_chunks().0;
            let [next, from, to, bytes, from_width, to_width, from_stride, to_stride] =
                std::array::from_fn::<_, DESCRIPTOR_WORDS, _>(|at| u32::from_le_bytes(words[at]));
            let from = Rows { address: from, width: from_width, stride: from_stride };
            let to = Rows { address: to, width: to_width, stride: to_stride };
            link(core, &mut transfer, [from, to], bytes)?;
            if next == 0 {
                break;
            } else if addresses.len() == MAX_DESCRIPTORS as usize {
                let problem =
                    format!("the DMA list is a ring, or has over {MAX_DESCRIPTORS} tasks");
                return Err(core.fault(FaultKind::Misuse, problem));
            }
            addresses.push(next);
        }
        let list = transfer.map_or(List::Ended, |it| List::Running(core.processor().start(it)));
        let list = Rc::new(Cell::new(list));
        self.lists.borrow_mut().extend(addresses.into_iter().map(|it| (it, Rc::clone(&list))));
        Ok(())
    }

    pub async fn wait_for_list(&self, core: &mut Core<'_>, task: u32) -> Result<(), Fault> {
        let Some(list) = self.lists.borrow().get(&task).cloned() else {
            return Err(
                core.fault(FaultKind::Misuse, "it waits for a DMA task that nobody started")
            );
        };
        match list.take() {
            List::Running(ticket) => core.processor().wait(ticket).await,
            List::WaitedFor => {
                let problem = "it waits for a DMA task that another core is waiting for";
                return Err(core.fault(FaultKind::Misuse, problem));
            }
            List::Ended => {}
        }
        list.set(List::Ended);
        Ok(())
    }

    /// Starts a copy of planes of rows. It joins the given event, or if that is 0 gives a new one.
    pub fn start_copy(&self, core: &mut Core, words: [u32; MAX_ARGUMENTS]) -> Result<u32, Fault> {
        let [from, to, from_width, to_width, from_stride, to_stride, rest @ ..] = words;
        let [planes, from_plane, to_plane, bytes, event] = rest;
        let from = Rows { address: from, width: from_width, stride: from_stride };
        let to = Rows { address: to, width: to_width, stride: to_stride };
        let mut transfer = None;
        let joined = from.joined(bytes, from_plane).zip(to.joined(bytes, to_plane));
        if let (Some(ends), Some(total)) = (joined, bytes.checked_mul(planes)) {
            link(core, &mut transfer, ends.into(), total)?;
        } else if planes > MAX_DESCRIPTORS {
            let problem = format!("a copy has {planes} planes, and the most is {MAX_DESCRIPTORS}");
            return Err(core.fault(FaultKind::Misuse, problem));
        } else {
            for plane in 0..planes {
                let from = from.advanced(plane.wrapping_mul(from_plane));
                link(
                    core,
                    &mut transfer,
                    [from, to.advanced(plane.wrapping_mul(to_plane))],
                    bytes,
                )?;
            }
        }
        if event == 0 {
            self.last_event.update(|last| last.wrapping_add(1).max(1));
        }
        let event = if event == 0 { self.last_event.get() } else { event };
        let mut copies = self.copies.borrow_mut();
        if copies.len() == MAX_COPIES {
            let problem = format!("{MAX_COPIES} copies have been started, with no wait for them");
            return Err(core.fault(FaultKind::Limit, problem));
        }
        copies.extend(transfer.map(|it| (number_of(core), event, core.processor().start(it))));
        Ok(event)
    }

    /// Waits for this core's copies whose events are among `events`.
    pub async fn wait_for_events(&self, core: &mut Core<'_>, events: RangeInclusive<u32>) {
        let own = number_of(core);
        let is_meant = |copy: &mut (CoreNumber, u32, _)| copy.0 == own && events.contains(&copy.1);
        let copies: Vec<_> = self.copies.borrow_mut().extract_if(.., is_meant).collect();
        for (_, _, ticket) in copies {
            core.processor().wait(ticket).await;
        }
    }
}
