//! Cutting one step into lines.

use std::ops::Range;

use crate::{
    graph::MatMul,
    plan::{ArrayStep, Buffer, BufferId, Geometry, Map, Product},
    view::View,
};

/// How a chain reads its tensors: as `[outer, width, inner]`, where each has a width of its own. A
/// line is the elements at one outer and one inner position.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub outer: usize,
    pub inner: usize,
}

impl Frame {
    pub fn lines(self) -> usize {
        self.outer * self.inner
    }
}

/// Some lines. They have one outer position, or else all the inner ones.
#[derive(Clone)]
pub(super) struct Block {
    pub number: usize,
    pub outer: Range<usize>,
    pub inner: Range<usize>,
}

/// What a step does with a buffer.
pub(super) struct Use {
    pub buffer: BufferId,
    /// Whether each line of the step touches only that line of the buffer.
    pub keeps_to_lines: bool,
    pub elements: usize,
}

pub(super) enum Cut {
    /// The views of the inputs and the output. Their axes before `axes[0]` count the outer
    /// positions, and those from `axes[1]` on the inner ones.
    Map {
        views: Vec<View>,
        axes: [usize; 2],
    },
    Product(MatMul),
}

/// A step of a chain.
pub(super) struct Link<'a> {
    /// Its number in the plan.
    pub step: usize,
    pub layer: usize,
    pub work: &'a ArrayStep,
    pub cut: Cut,
    /// What it reads, and last what it writes.
    pub uses: Vec<Use>,
}

impl Link<'_> {
    pub fn reads(&self) -> &[Use] {
        &self.uses[..self.uses.len() - 1]
    }

    pub fn written(&self) -> &Use {
        &self.uses[self.uses.len() - 1]
    }
}

/// The cut of a step and its uses, if its work can be done a line at a time.
pub(super) fn cut(step: &ArrayStep, frame: Frame, buffers: &[Buffer]) -> Option<(Cut, Vec<Use>)> {
    let (cut, mut known) = match step {
        ArrayStep::Map(map) => cut_map(map, frame, buffers)?,
        ArrayStep::Product(product) => cut_product(product, frame, buffers)?,
        _ => return None,
    };
    // All else that it reads, such as tables, is read whole.
    let mut others = step.reads();
    for own in &known[..known.len() - 1] {
        others.swap_remove(others.iter().position(|&other| other == own.buffer)?);
    }
    let whole =
        |buffer: BufferId| Use { buffer, keeps_to_lines: false, elements: buffers[buffer].length };
    known.splice(0..0, others.into_iter().map(whole));
    (!step.reads().contains(&step.writes())).then_some((cut, known))
}

fn cut_product(step: &Product, frame: Frame, buffers: &[Buffer]) -> Option<(Cut, Vec<Use>)> {
    let Geometry::MatMul(product) = step.geometry else { return None };
    let by_lines = match frame.inner {
        1 if frame.outer == product.batch * product.rows => Some(step.data),
        inner if inner > 1 && [frame.outer, inner] == [product.batch, product.columns] => {
            // An epilogue fetches its residual from one unbroken stretch.
            step.residual.is_none().then_some(())?;
            (!product.transposed).then_some(step.weights)
        }
        _ => return None,
    };
    let own =
        |buffer: BufferId| Use { buffer, keeps_to_lines: true, elements: buffers[buffer].length };
    let uses = by_lines.into_iter().chain(step.residual).chain([step.output]).map(own);
    Some((Cut::Product(product), uses.collect()))
}

fn cut_map(map: &Map, frame: Frame, buffers: &[Buffer]) -> Option<(Cut, Vec<Use>)> {
    let accesses = || map.inputs.iter().chain([&map.output]);
    let length = map.output.view.len();
    if length == 0 || !length.is_multiple_of(frame.lines()) {
        return None;
    }
    let mut views: Vec<View> = accesses().map(|access| access.view.clone()).collect();
    View::simplify_together(&mut views);
    let outer = split(&mut views, length / frame.outer)?;
    let axes = [outer, split(&mut views, frame.inner)?];
    let uses = accesses().zip(&views).enumerate().map(|(position, (access, view))| {
        let taps = map.taps.as_ref().filter(|_| position == 0).map(|taps| &taps.offsets);
        let keeps_to_lines = keeps_to_lines(view, taps, axes, frame, buffers[access.buffer].length);
        Use { buffer: access.buffer, keeps_to_lines, elements: length * taps.map_or(1, View::len) }
    });
    let uses = uses.collect();
    Some((Cut::Map { views, axes }, uses))
}

/// The axis from which on the views have `count` elements. An axis is split in two if need be.
fn split(views: &mut [View], count: usize) -> Option<usize> {
    let (mut axis, mut left) = (views[0].dims.len(), count);
    while left > 1 {
        axis = axis.checked_sub(1)?;
        let size = views[0].dims[axis];
        if size > left && size.is_multiple_of(left) {
            for view in views {
                view.dims.splice(axis..=axis, [size / left, left]);
                view.strides.insert(axis, view.strides[axis] * left as isize);
            }
            return Some(axis + 1);
        }
        left = left.is_multiple_of(size).then(|| left / size)?;
    }
    Some(axis)
}

fn keeps_to_lines(
    view: &View,
    taps: Option<&View>,
    axes: [usize; 2],
    frame: Frame,
    length: usize,
) -> bool {
    let (stretch, inner) = (length / frame.outer, frame.inner);
    let part = |axes: Range<usize>| view.permute(&axes.collect::<Vec<_>>());
    let counts = |axes: Range<usize>, step: usize| {
        let View { dims, strides, .. } = part(axes).simplified();
        dims == [1] || strides == [step as isize]
    };
    let mut within = part(axes[0]..axes[1]);
    if let Some(taps) = taps {
        within.offset += taps.offset;
        within.dims.extend(&taps.dims);
        within.strides.extend(&taps.strides);
    }
    length.is_multiple_of(frame.lines())
        && counts(0..axes[0], stretch)
        && counts(axes[1]..view.dims.len(), 1)
        && view.offset.is_multiple_of(inner)
        && within.offset.is_multiple_of(inner)
        && within.strides.iter().all(|stride| stride % inner as isize == 0)
        && within.span().end <= stretch
}

/// The boxes, each a range along every axis, that hold these `places` of `dims` in row-major order.
pub(super) fn boxes(dims: &[usize], places: Range<usize>) -> Vec<Vec<Range<usize>>> {
    let Some((_, rest)) = dims.split_first() else { return vec![Vec::new()] };
    let (each, mut found, mut start) = (rest.iter().product::<usize>(), Vec::new(), places.start);
    while start < places.end {
        let (first, from, left) = (start / each, start % each, places.end - start);
        let (count, within) = if from == 0 && left >= each {
            (left / each, 0..each)
        } else {
            (1, from..each.min(from + left))
        };
        start += count * within.len();
        for mut own in boxes(rest, within) {
            own.insert(0, first..first + count);
            found.push(own);
        }
    }
    found
}
