//! Strided views as lists of the two-dimensional descriptors that the DMA engines take.

use corefield_graph::view::View;
use corefield_myriad::{Buffer, Processor, Transfer};

/// Linked descriptors, which may be none.
#[derive(Default)]
pub(super) struct Descriptors(Option<Transfer>);

impl Descriptors {
    /// Adds those that copy one view to another of the same shape. Elements have `size` bytes.
    ///
    /// A descriptor moves rows that are contiguous at both ends. Of the other axes it covers the
    /// longest on which the rows ascend without overlap, and the rest take a descriptor each.
    #[track_caller]
    pub fn add(&mut self, size: usize, from: (Buffer<u8>, View), to: (Buffer<u8>, View)) {
        let (buffers, mut views) = ([from.0, to.0], [from.1, to.1]);
        if views[0].len() == 0 {
            return;
        }
        View::simplify_together(&mut views);
        let mut take_axis = |least: usize, most: isize| {
            let suits = |&axis: &usize| {
                views.iter().all(|view| (least as isize..=most).contains(&view.strides[axis]))
            };
            let axes = (0..views[0].dims.len()).filter(suits);
            let axis = axes.max_by_key(|&axis| views[0].dims[axis])?;
            Some(views.each_mut().map(|view| (view.dims.remove(axis), view.strides.remove(axis))))
        };
        let width = take_axis(1, 1).map_or(1, |[(width, _), _]| width);
        let rows = take_axis(width, isize::MAX).unwrap_or([(1, 0); 2]);
        let region = |end: usize, start: usize| {
            let (count, stride) = rows[end];
            buffers[end].rows(start * size, width * size, count, stride as usize * size)
        };
        for index in 0..views[0].len() {
            let [from, to] = [0, 1].map(|end| region(end, position(&views[end], index)));
            self.0 = Some(match self.0.take() {
                Some(transfer) => transfer.then(from, to),
                None => Transfer::new(from, to),
            });
        }
    }

    /// Starts them, and waits until they have ended.
    #[track_caller]
    pub fn run(self, core: &mut Processor) -> impl Future<Output = ()> {
        let ending = match self.0 {
            Some(transfer) => {
                let ticket = core.start(transfer);
                Some(core.wait(ticket))
            }
            None => None,
        };
        async {
            if let Some(ending) = ending {
                ending.await;
            }
        }
    }
}

/// Where the element of that number lies.
pub(super) fn position(view: &View, mut index: usize) -> usize {
    let mut position = view.offset;
    for (&size, &stride) in view.dims.iter().zip(&view.strides).rev() {
        position = position.wrapping_add_signed((index % size) as isize * stride);
        index /= size;
    }
    position
}
