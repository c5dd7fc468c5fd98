//! Flows for sliding windows: each core stands for one position of the window, in reading order.

use std::ops::Range;

use super::FlowSize;
use crate::{
    Element, Epu, Error, Ocm, Result, Var,
    error::Line,
    host,
    memory::{Segment, View},
    value::Layout,
};

/// A window that slides over rows and columns. Each pair is (rows, columns).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Its taps.
    pub size: [usize; 2],
    /// How far it moves at a time.
    pub stride: [usize; 2],
    /// How far apart its taps are.
    pub dilation: [usize; 2],
    /// Padding above and to the left.
    pub before: [usize; 2],
    /// Padding below and to the right.
    pub after: [usize; 2],
}

impl Window {
    /// A dense window with a stride of 1 and no padding.
    pub const fn new(size: [usize; 2]) -> Self {
        Self { size, stride: [1; 2], dilation: [1; 2], before: [0; 2], after: [0; 2] }
    }

    /// Sets the stride.
    pub const fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Sets the dilation.
    pub const fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Sets the padding.
    pub const fn padding(self, before: [usize; 2], after: [usize; 2]) -> Self {
        Self { before, after, ..self }
    }

    /// The rows and columns of positions that it takes over an input of this size.
    #[track_caller]
    pub fn positions(&self, input: [usize; 2]) -> Result<[usize; 2]> {
        const MOST: usize = i32::MAX as usize;
        let Self { size, stride, dilation, before, after } = *self;
        let steps = [size, stride, dilation].into_iter().flatten();
        let lengths = [before, after, input].into_iter().flatten();
        if steps.clone().any(|step| step == 0) || steps.chain(lengths).any(|value| value > MOST) {
            let problem = format!("sizes, strides and dilations go from 1 to {MOST}: {self:?}");
            return Err(Error::argument(problem));
        }
        let along = |axis: usize| {
            let padded = before[axis] + input[axis] + after[axis];
            Some(padded.checked_sub((size[axis] - 1) * dilation[axis] + 1)? / stride[axis] + 1)
        };
        match [along(0), along(1)] {
            [Some(rows), Some(cols)] if rows * cols <= MOST => Ok([rows, cols]),
            [Some(_), Some(_)] => Err(Error::argument(format!("{self:?} has too many positions"))),
            _ => Err(Error::argument(format!("{self:?} is larger than the padded {input:?}"))),
        }
    }
}

/// A stretch of one row of positions, and where in the input its first window starts.
pub(super) struct PositionRow {
    lane: usize,
    len: usize,
    plane: usize,
    corner: [isize; 2],
}

/// Where the windows at some positions lie.
pub(super) struct Positions {
    pub view: View,
    pub window: Window,
    pub stretches: Vec<PositionRow>,
}

impl Positions {
    /// `positions` run over `planes` batches and channels, then rows and columns.
    #[track_caller]
    pub fn new(
        view: View,
        window: &Window,
        planes: [usize; 2],
        positions: Range<usize>,
    ) -> Result<Self> {
        let [rows, cols] = window.positions([view.shape[2], view.shape[3]])?;
        let all = View::dense([planes[0], planes[1], rows, cols]);
        if positions.end > all.len() {
            return Err(Error::argument(format!(
                "{positions:?} is past the {} positions",
                all.len()
            )));
        }
        let mut stretches = Vec::with_capacity(positions.len() / cols + 2);
        let (mut lane, mut index) = (0, [0; 4]);
        if !positions.is_empty() {
            index = all.index_of(positions.start);
        }
        while lane < positions.len() {
            let len = (cols - index[3]).min(positions.len() - lane);
            let corner = [0, 1].map(|axis| {
                (index[2 + axis] * window.stride[axis]) as isize - window.before[axis] as isize
            });
            let plane = view.offset_of([index[0], index[1], 0, 0]);
            stretches.push(PositionRow { lane, len, plane, corner });
            lane += len;
            all.next_row(&mut index);
        }
        Ok(Self { view, window: *window, stretches })
    }

    /// Visits the elements under one tap, leaving out those in the padding.
    #[inline]
    pub fn segments(&self, tap: [usize; 2], mut visit: impl FnMut(Segment)) {
        let ([.., height, width], [.., row_stride, col_stride]) =
            (self.view.shape, self.view.strides);
        let Window { dilation, stride: [_, step], .. } = self.window;
        let steps_to = |distance: isize| match step {
            1 => distance.max(0) as usize,
            _ => (distance.max(0) as usize).div_ceil(step),
        };
        for &PositionRow { lane, len, plane, corner } in &self.stretches {
            let [y, x] = [0, 1].map(|axis| corner[axis] + (tap[axis] * dilation[axis]) as isize);
            let (start, end) = (steps_to(-x), steps_to(width as isize - x).min(len));
            if (0..height as isize).contains(&y) && start < end {
                let x = (x + (start * step) as isize) as usize;
                let offset = plane + y as usize * row_stride + x * col_stride;
                visit(Segment {
                    at: lane + start,
                    len: end - start,
                    offset,
                    stride: step * col_stride,
                });
            }
        }
    }
}

impl Epu {
    /// Starts a flow that gives each core the element under one `tap` of its window, or `padding`.
    /// Positions count over batches, channels, rows and columns, like the elements of the output.
    #[track_caller]
    pub fn fetch_tap<T: Element>(
        &self,
        source: &Ocm<T>,
        window: &Window,
        positions: Range<usize>,
        tap: [usize; 2],
        padding: T,
    ) -> Result<Var<T>> {
        let (state, ocm, config) = (&self.state, &source.handle, self.config());
        if positions.len() > config.cores() || tap[0] >= window.size[0] || tap[1] >= window.size[1]
        {
            let problem =
                format!("{positions:?} at tap {tap:?} do not fit the array and {window:?}");
            return Err(Error::argument(problem));
        }
        let load =
            FlowSize { rows: positions.len().div_ceil(config.size), elements: positions.len() };
        let placed =
            Positions::new(ocm.view, window, [ocm.view.shape[0], ocm.view.shape[1]], positions)?;
        let mut register = state.flow_in(ocm, Layout::ARRAY, load, Line::caller())?;
        let (vectors, site) = (state.host.vectors(), Line::caller());
        let read = |lanes: &mut [i32], memory: &[u8]| {
            placed.segments(tap, |segment| {
                host::widen(vectors, ocm.kind, &mut lanes[segment.at..], memory, &segment.into());
            });
        };
        if let Some(lanes) = &mut register.lanes {
            host::fill(vectors, lanes, padding.to_bits());
            read(lanes, &ocm.bytes());
            ocm.taints().inspect(|taints| register.read_taints(site, |lanes| read(lanes, taints)));
        }
        Ok(Var::new(register))
    }
}
