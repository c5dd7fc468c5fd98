//! Passing tensors of any size through OCM, a block at a time, with transfers beside compute.

use std::{collections::VecDeque, ops::Range};

use crate::{Element, Epu, Ocm, Region, Result, Shape, Tensor, Window};

/// Two OCM buffers that take turns. Each is allocated when it is first needed.
struct Buffers<'a, T> {
    epu: &'a Epu,
    capacity: usize,
    buffers: [Option<Ocm<T>>; 2],
}

impl<'a, T: Element> Buffers<'a, T> {
    fn new(epu: &'a Epu, capacity: usize) -> Self {
        Self { epu, capacity: capacity.max(1), buffers: [None, None] }
    }

    #[track_caller]
    fn next(&mut self, model: &Tensor<T>) -> Result<Ocm<T>> {
        self.buffers.swap(0, 1);
        let buffer = match self.buffers[0].take() {
            Some(buffer) => buffer,
            None => self.epu.allocate([1, 1, 1, self.capacity])?,
        };
        self.buffers[0].insert(buffer).shaped_like(model)
    }
}

/// Brings blocks of an operand into OCM, double-buffered.
pub struct Inlet<'a, T> {
    buffers: Buffers<'a, T>,
    last: Option<(Tensor<T>, Ocm<T>)>,
}

impl<'a, T: Element> Inlet<'a, T> {
    /// An inlet for blocks of up to `capacity` elements.
    pub fn new(epu: &'a Epu, capacity: usize) -> Self {
        Self { buffers: Buffers::new(epu, capacity), last: None }
    }

    /// Starts to bring `block` into OCM, unless it is there already or was the last block asked
    /// for. The result is overwritten by the second request after this one.
    #[track_caller]
    pub fn request(&mut self, block: &Tensor<T>) -> Result<Ocm<T>> {
        if let Some(ocm) = block.as_ocm() {
            return Ok(ocm);
        }
        if let Some((_, ocm)) = self.last.as_ref().filter(|(last, _)| last.is_same_view(block)) {
            return Ok(ocm.clone());
        }
        let ocm = self.buffers.next(block)?;
        if let Some(ddr) = block.as_ddr() {
            self.buffers.epu.copy_in(&ddr, &ocm)?;
        }
        self.last = Some((block.clone(), ocm.clone()));
        Ok(ocm)
    }
}

/// Takes blocks of a result out of OCM, double-buffered.
pub struct Outlet<'a, T> {
    buffers: Buffers<'a, T>,
}

impl<'a, T: Element> Outlet<'a, T> {
    /// An outlet for blocks of up to `capacity` elements.
    pub fn new(epu: &'a Epu, capacity: usize) -> Self {
        Self { buffers: Buffers::new(epu, capacity) }
    }

    /// The OCM tensor to write in place of `block`: itself, if it is in OCM.
    #[track_caller]
    pub fn open(&mut self, block: &Tensor<T>) -> Result<Ocm<T>> {
        match block.as_ocm() {
            Some(ocm) => Ok(ocm),
            None => self.buffers.next(block),
        }
    }

    /// Starts to send `written`, which [`open`](Self::open) gave, to `block`.
    #[track_caller]
    pub fn close(&self, written: &Ocm<T>, block: &Tensor<T>) -> Result<()> {
        match block.as_ddr() {
            Some(ddr) => self.buffers.epu.copy_out(written, &ddr),
            None => Ok(()),
        }
    }
}

/// Calls `request` for each item one iteration ahead of `compute`, so that the transfers it starts run
/// beside the work on the item before.
pub fn pipeline<Item, Data>(
    items: impl IntoIterator<Item = Item>,
    mut request: impl FnMut(&Item) -> Result<Data>,
    mut compute: impl FnMut(Item, Data) -> Result<()>,
) -> Result<()> {
    let mut waiting = None;
    for item in items {
        let data = request(&item)?;
        if let Some((item, data)) = waiting.replace((item, data)) {
            compute(item, data)?;
        }
    }
    waiting.map_or(Ok(()), |(item, data)| compute(item, data))
}

/// Gives the results of `requests` in turn, and keeps `depth` more of them under way.
pub(super) fn ahead<Data>(
    mut requests: impl Iterator<Item = Result<Data>>,
    depth: usize,
) -> impl FnMut() -> Result<Data> {
    let mut waiting = VecDeque::new();
    move || {
        for data in requests.by_ref().take(depth + 1 - waiting.len()) {
            waiting.push_back(data?);
        }
        Ok(waiting.pop_front().expect("a kernel takes only what it has asked for"))
    }
}

/// The regions of at most `block` that cover `shape`, in row-major order.
pub fn blocks(shape: Shape, block: Shape) -> impl Iterator<Item = Region> + Clone {
    let along = move |axis: usize| pieces(shape[axis], block[axis]);
    let planes = pairs(along(0), along(1));
    pairs(planes, pairs(along(2), along(3))).map(|((a, b), (c, d))| [a, b, c, d])
}

/// The ranges of at most `step` that cover `0..len`.
pub(super) fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let step = step.max(1);
    (0..len).step_by(step).map(move |start| start..len.min(start.saturating_add(step)))
}

/// `len`, and then ever smaller sizes that split it into nearly equal pieces, down to 1.
pub(super) fn piece_lengths(len: usize) -> impl Iterator<Item = usize> + Clone {
    let counts = std::iter::successors(Some(1_usize), move |&count| {
        let more = if count.is_power_of_two() { count + count.div_ceil(2) } else { count / 3 * 4 };
        (count < len).then_some(more)
    });
    counts.map(move |count| len.div_ceil(count))
}

/// Every pair, with the second varying faster.
pub(super) fn pairs<A: Clone, B>(
    outer: impl Iterator<Item = A> + Clone,
    inner: impl Iterator<Item = B> + Clone,
) -> impl Iterator<Item = (A, B)> + Clone {
    outer.flat_map(move |a| inner.clone().map(move |b| (a.clone(), b)))
}

pub(super) fn volume(shape: Shape) -> usize {
    shape.iter().product()
}

/// The OCM that each element of a block of `tensor` takes, in both its buffers.
pub(super) fn staged_bytes<T: Element>(tensor: &Tensor<T>) -> usize {
    if tensor.as_ddr().is_some() { 2 * size_of::<T>() } else { 0 }
}

/// The OCM that a kernel may use, less what rounding its buffers up to words could cost.
pub(super) fn ocm_budget(epu: &Epu) -> usize {
    epu.largest_free_ocm().saturating_sub(64)
}

/// The OCM that a streaming kernel's buffers should take, if they would take `whole` for all the
/// data. Large blocks delay the start and the end of compute, and small ones pay more latency.
pub(super) fn buffer_target(epu: &Epu, whole: usize) -> usize {
    (whole / 16).clamp(32 << 10, 1 << 20).min(ocm_budget(epu))
}

/// Halves `block` until `bytes` of it are within `buffer_target`, from the outermost axis in. Rows
/// and columns stay multiples of `tile` for as long as there is room for that.
pub(super) fn fit_block(
    epu: &Epu,
    mut block: Shape,
    tile: usize,
    bytes: impl Fn(Shape) -> usize,
) -> Shape {
    let (target, budget) = (buffer_target(epu, bytes(block)), ocm_budget(epu));
    for (limit, least) in [(target, tile), (budget, 1)] {
        for (axis, least) in [1, 1, least, least].into_iter().enumerate() {
            while block[axis] > least && bytes(block) > limit {
                block[axis] = block[axis].div_ceil(2).next_multiple_of(least);
            }
        }
    }
    block
}

/// Halves `block` along `axes` until it `fits`, each time so as to leave the longest unbroken
/// stretches in tensors with these `strides`, since those are what DDR moves well.
pub(super) fn shrink_block(
    mut block: Shape,
    axes: &[usize],
    strides: &[[usize; 4]],
    fits: impl Fn(Shape) -> bool,
) -> Shape {
    let stretch = |block: Shape, strides: &[usize; 4]| {
        let mut len = 1;
        while let Some(axis) = (0..4).find(|&axis| strides[axis] == len && block[axis] > 1) {
            len *= block[axis];
        }
        len
    };
    while !fits(block) {
        let halved = axes.iter().filter(|&&axis| block[axis] > 1).map(|&axis| {
            let mut halved = block;
            halved[axis] = block[axis].div_ceil(2);
            halved
        });
        let breaks = |&block: &Shape| -> usize {
            strides.iter().map(|strides| (1 << 20) / stretch(block, strides)).sum()
        };
        match halved.min_by_key(breaks) {
            Some(smaller) => block = smaller,
            None => break,
        }
    }
    block
}

/// The input rows or columns that `count` consecutive positions of `window` can touch.
pub(super) fn window_span(window: &Window, axis: usize, count: usize) -> usize {
    count.saturating_sub(1) * window.stride[axis]
        + (window.size[axis] - 1) * window.dilation[axis]
        + 1
}

/// As [`window_part`], but with whole rows if all columns of positions are wanted, since DDR moves
/// unbroken stretches best.
pub(super) fn window_block(
    window: &Window,
    input: [usize; 2],
    positions: [&Range<usize>; 2],
) -> Result<([Range<usize>; 2], Window)> {
    let (mut part, mut own) = window_part(window, input, positions);
    if positions[1].len() == window.positions(input)?[1] {
        (part[1], own.before[1], own.after[1]) = (0..input[1], window.before[1], window.after[1]);
    }
    Ok((part, own))
}

/// The part of an `input` under some `positions` of `window`, and the window that takes exactly
/// those positions over that part.
pub(super) fn window_part(
    window: &Window,
    input: [usize; 2],
    positions: [&Range<usize>; 2],
) -> ([Range<usize>; 2], Window) {
    let (mut before, mut after) = ([0; 2], [0; 2]);
    let part = [0, 1].map(|axis| {
        let start = positions[axis].start * window.stride[axis];
        let span = window_span(window, axis, positions[axis].len());
        let inside = |padded: usize| padded.saturating_sub(window.before[axis]).min(input[axis]);
        let part = inside(start)..inside(start + span);
        before[axis] = window.before[axis].saturating_sub(start).min(span);
        after[axis] = span - before[axis] - part.len();
        part
    });
    (part, window.padding(before, after))
}
