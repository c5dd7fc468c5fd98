//! Cutting a map into blocks that the chip's flows can address and that OCM can hold.

use corefield_epu::{Epu, Result};

use super::memory::{Held, OnChip};
use crate::view::View;

/// The axes of a flow.
const FLOW_AXES: usize = 4;

/// The largest block that a flow can address. Flows have four axes and run forwards, so the control
/// program steps through the other axes.
pub(super) fn largest(views: &[View]) -> Vec<usize> {
    let mut size = views[0].dims.clone();
    for (axis, size) in size.iter_mut().enumerate() {
        if views.iter().any(|view| view.strides[axis] < 0) {
            *size = 1;
        }
    }
    let mut by_size: Vec<usize> = (0..size.len()).collect();
    by_size.sort_by_key(|&axis| size[axis]);
    by_size.iter().rev().skip(FLOW_AXES).for_each(|&axis| size[axis] = 1);
    size
}

/// A block size at which `bytes` is within `budget`, or else a single element.
pub(super) fn fitting(
    views: &[View],
    budget: usize,
    bytes: impl Fn(&[View]) -> usize,
) -> Vec<usize> {
    let mut size = largest(views);
    let origin = vec![0; size.len()];
    while bytes(&block_at(views, &origin, &size)) > budget {
        match size.iter_mut().find(|size| **size > 1) {
            Some(outermost) => *outermost = outermost.div_ceil(2),
            None => break,
        }
    }
    size
}

/// The part of each view from `start`, without the axes along which blocks have one element.
fn block_at(views: &[View], start: &[usize], size: &[usize]) -> Vec<View> {
    let kept: Vec<usize> = (0..size.len()).filter(|&axis| size[axis] > 1).collect();
    let cut = |view: &View| {
        let part = (0..size.len()).fold(view.clone(), |part, axis| {
            part.slice(axis, start[axis], size[axis].min(view.dims[axis] - start[axis]), 1)
        });
        part.permute(&kept)
    };
    views.iter().map(cut).collect()
}

/// The blocks of that size which cover the views.
pub(super) fn cover(views: &[View], size: &[usize]) -> impl Iterator<Item = Vec<View>> {
    let counts: Vec<usize> =
        views[0].dims.iter().zip(size).map(|(dim, &size)| dim.div_ceil(size)).collect();
    (0..counts.iter().product()).map(move |mut number: usize| {
        let mut start = vec![0; size.len()];
        for axis in (0..size.len()).rev() {
            (start[axis], number) = (number % counts[axis] * size[axis], number / counts[axis]);
        }
        block_at(views, &start, size)
    })
}

/// How a block of an operand in DDR comes to OCM.
pub(super) enum Staging {
    /// The whole stretch that holds it, in one transfer.
    Stretch(std::ops::Range<usize>),
    /// Only its own elements, each tap by a transfer of its own.
    Packed { elements: usize, taps: usize },
}

impl Staging {
    pub fn choose(view: &View, taps: Option<&View>) -> Self {
        let (span, count) = (view.span(), taps.map_or(1, View::len));
        let stretch = span.start..span.end + taps.map_or(0, |taps| taps.span().end - 1);
        let elements = distinct(view).len();
        if stretch.len() <= elements * count {
            Self::Stretch(stretch)
        } else {
            Self::Packed { elements, taps: count }
        }
    }

    pub fn elements(&self) -> usize {
        match self {
            Self::Stretch(stretch) => stretch.len(),
            Self::Packed { elements, taps } => elements * taps,
        }
    }
}

/// `view` without its repeats.
fn distinct(view: &View) -> View {
    let size = |(&size, &stride): (&usize, &isize)| if stride == 0 { 1 } else { size };
    View { dims: view.dims.iter().zip(&view.strides).map(size).collect(), ..view.clone() }
}

/// A block of `buffer` in OCM, once for each tap. Any transfers are only started.
pub(super) fn bring(
    epu: &Epu,
    buffer: &Held,
    view: &View,
    taps: Option<&View>,
) -> Result<Vec<OnChip>> {
    let mut starts = Vec::new();
    taps.unwrap_or(&View::dense(&[1])).for_each(|distance| starts.push(view.offset + distance));
    let (mut source, mut strides) = (buffer.clone(), view.strides.clone());
    if !buffer.is_on_chip() {
        let staging = Staging::choose(view, taps);
        source = Held::new(epu, buffer.storage(), staging.elements(), true)?;
        match staging {
            Staging::Stretch(stretch) => {
                let whole = View { offset: stretch.start, ..View::dense(&[stretch.len()]) };
                buffer.view(&whole)?.transfer_to(epu, &source)?;
                starts.iter_mut().for_each(|start| *start -= stretch.start);
            }
            Staging::Packed { elements, .. } => {
                let once = distinct(view);
                for (tap, start) in starts.iter_mut().enumerate() {
                    let packed = View { offset: tap * elements, ..View::dense(&once.dims) };
                    let from = buffer.view(&View { offset: *start, ..once.clone() })?;
                    from.transfer_to(epu, &source.view(&packed)?)?;
                    *start = packed.offset;
                }
                strides = View::broadcast(&once.dims, &view.dims).strides;
            }
        }
    }
    let mut tap = View { offset: 0, dims: view.dims.clone(), strides };
    let mut on_chip = Vec::with_capacity(starts.len());
    for start in starts {
        tap.offset = start;
        on_chip.extend(source.view(&tap)?.on_chip());
    }
    Ok(on_chip)
}
