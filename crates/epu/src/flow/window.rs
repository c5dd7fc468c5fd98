//! Flows for sliding windows: each core stands for one position of the window, in reading order.

use std::{marker::PhantomData, ops::Range, rc::Rc};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Load, run::check_partitions};
use crate::{
    Element, Epu, Error, ErrorKind, Multiplicand, Ocm, Result, Route, Run, Var,
    element::Kind,
    error::Site,
    host::{self, BLOCK, Lanes, Tap},
    memory::{Handle, Segment, View},
    model::{Stamp, State},
    value::{Layout, Words},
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
struct Stretch {
    lane: usize,
    len: usize,
    plane: usize,
    corner: [isize; 2],
}

/// Where the windows at some positions lie.
struct Placed {
    view: View,
    window: Window,
    stretches: Vec<Stretch>,
}

impl Placed {
    /// `positions` run over `planes` batches and channels, then rows and columns.
    #[track_caller]
    fn new(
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
            stretches.push(Stretch { lane, len, plane, corner });
            lane += len;
            all.next_row(&mut index);
        }
        Ok(Self { view, window: *window, stretches })
    }

    /// Visits the elements under one tap, leaving out those in the padding.
    #[inline]
    fn segments(&self, tap: [usize; 2], mut visit: impl FnMut(Segment)) {
        let ([.., height, width], [.., row_stride, col_stride]) =
            (self.view.shape, self.view.strides);
        let Window { dilation, stride: [_, step], .. } = self.window;
        let steps_to = |distance: isize| match step {
            1 => distance.max(0) as usize,
            _ => (distance.max(0) as usize).div_ceil(step),
        };
        for &Stretch { lane, len, plane, corner } in &self.stretches {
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

/// A run of elements in each core, packed into register words for [`Epu::mac`].
pub struct Patches<T> {
    pub(super) packed: Packed,
    marker: PhantomData<T>,
}

pub(super) struct Packed {
    pub words: Words,
    pub kind: Kind,
    /// Elements in each core.
    pub len: usize,
    /// Cores in each partition that hold a patch. The rest hold zeros, and are never simulated.
    pub live: usize,
    pub partitions: usize,
    /// [`Self::pitch`] lanes for each word. All partitions hold the same, so there is one copy.
    pub lanes: Option<Lanes>,
    /// A mark for each core's patch, if any has an element that nobody wrote.
    pub marks: Option<Vec<i32>>,
    pub ready: Stamp,
}

impl Packed {
    pub fn word_count(&self) -> usize {
        (self.len * self.kind.bytes()).div_ceil(4)
    }

    pub fn pitch(&self) -> usize {
        self.live.next_multiple_of(BLOCK)
    }

    /// Gathers each element of the patches as a row, and then interleaves the rows into words.
    fn gather(&self, placed: &Placed, memory: &[u8], first: usize, padding: i32) -> Lanes {
        let (host, pitch, size) = (&self.words.state.host, self.pitch(), self.kind.bytes());
        let ([tap_rows, tap_cols], channel_stride) = (placed.window.size, placed.view.strides[1]);
        let (taps, len) = (tap_rows * tap_cols, self.word_count() * pitch);
        let mut rows = host.take_scratch(len);
        let mut segments = Vec::with_capacity(placed.stretches.len());
        // A tap has the same segments in every channel.
        for element in 0..self.len.min(taps) {
            let (channel, tap) = ((first + element) / taps, (first + element) % taps);
            segments.clear();
            placed.segments([tap / tap_cols, tap % tap_cols], |segment| segments.push(segment));
            let tap = Tap {
                segments: &segments,
                padding,
                first_offset: channel * channel_stride,
                channel_stride,
                channels: (self.len - element).div_ceil(taps),
                row_len: pitch,
                row_pitch: taps * pitch,
            };
            let rows = &mut cast_slice_mut(&mut rows)[element * pitch * size..];
            host::gather_tap(host.vectors(), size, rows, memory, &tap);
        }
        cast_slice_mut::<i32, u8>(&mut rows[..len])[self.len * pitch * size..].fill(0);
        let mut lanes = host.take_scratch(len);
        host::interleave(host.vectors(), size, &mut lanes[..len], cast_slice(&rows), pitch);
        host.return_scratch(rows);
        lanes
    }

    /// The mark of each core's patch, from the marks of its elements, packed as its words are.
    fn reduce_marks(&self, packed: Lanes) -> Option<Vec<i32>> {
        let mut marks = vec![0; self.live];
        for words in packed.chunks(self.pitch()).take(self.word_count()) {
            marks.iter_mut().zip(words).for_each(|(mark, &word)| *mark = word.max(*mark));
        }
        self.words.state.host.return_scratch(packed);
        marks.iter_mut().for_each(|mark| *mark = mark_in_word(*mark));
        marks.iter().any(|&mark| mark != 0).then_some(marks)
    }
}

/// One of the marks that are packed in `word`.
pub(super) fn mark_in_word(word: i32) -> i32 {
    word.to_ne_bytes().into_iter().max().unwrap_or(0).into()
}

impl Drop for Packed {
    fn drop(&mut self) {
        if let Some(lanes) = self.lanes.take() {
            self.words.state.host.return_scratch(lanes);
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
        let load = Load { rows: positions.len().div_ceil(config.size), elements: positions.len() };
        let placed =
            Placed::new(ocm.view, window, [ocm.view.shape[0], ocm.view.shape[1]], positions)?;
        let mut register = state.flow_in(ocm, Layout::ARRAY, load, Site::caller())?;
        let (vectors, site) = (state.host.vectors(), Site::caller());
        let read = |lanes: &mut [i32], memory: &[u8]| {
            placed.segments(tap, |segment| {
                host::widen(vectors, ocm.kind, &mut lanes[segment.at..], memory, &segment.into());
            });
        };
        if let Some(lanes) = &mut register.lanes {
            host::fill(vectors, lanes, padding.to_bits());
            read(lanes, &ocm.bytes());
            ocm.marks().inspect(|marks| register.read_marks(site, |lanes| read(lanes, marks)));
        }
        Ok(Var::new(register))
    }

    /// Starts a flow that gives each core some `elements` of the patch under its window, packed.
    ///
    /// `source` is one batch. A patch's elements count over channels, then the window's rows and
    /// columns, as a convolution's weights do. `positions` is one row, and every one of its
    /// partitions receives the same patches.
    #[track_caller]
    pub fn fetch_patches<T: Multiplicand>(
        &self,
        source: &Ocm<T>,
        window: &Window,
        positions: Run,
        elements: Range<usize>,
        padding: T,
    ) -> Result<Patches<T>> {
        let placed = Placed::new(source.handle.view, window, [1, 1], positions.places())?;
        let (ocm, site) = (&source.handle, Site::caller());
        let packed =
            self.state.fetch_packed(ocm, &placed, positions, elements, padding.to_bits(), site)?;
        Ok(Patches { packed, marker: PhantomData })
    }
}

impl State {
    fn fetch_packed(
        self: &Rc<Self>,
        ocm: &Handle,
        placed: &Placed,
        positions: Run,
        elements: Range<usize>,
        padding: i32,
        site: Site,
    ) -> Result<Packed> {
        let (Run { len: live, partitions, .. }, shape) = (positions, ocm.view.shape);
        check_partitions(partitions, &self.config, site)?;
        let cores = self.config.cores() / partitions;
        let patch = (shape[1] * placed.window.size[0]).saturating_mul(placed.window.size[1]);
        let one_row = positions.rows == 1 && (1..=cores).contains(&live);
        if shape[0] != 1 || !one_row || elements.is_empty() || elements.end > patch {
            let problem = format!(
                "patches take one batch, one row of 1 to {cores} positions and some of {patch} \
                 elements, not {shape:?}, {positions:?} and {elements:?}"
            );
            return Err(Error::at(site, ErrorKind::Argument, problem));
        }
        let known = ocm.begin_read(self, site)?;
        let (kind, len) = (ocm.kind, elements.len());
        let count = len.div_ceil(4 / kind.bytes());
        let words = Words::reserve(self, count, site)?;
        let load = Load { rows: count * live.div_ceil(self.config.size), elements: len * live };
        let ready = self.schedule_flow(Route::OcmToArray, ocm, load);
        self.count_moves(0, count);
        let mut packed =
            Packed { words, kind, len, live, partitions, lanes: None, marks: None, ready };
        packed.lanes = known.then(|| packed.gather(placed, &ocm.bytes(), elements.start, padding));
        if let Some(marks) = ocm.marks() {
            packed.marks = packed.reduce_marks(packed.gather(placed, &marks, elements.start, 0));
            packed.marks.iter_mut().for_each(|marks| self.note_read(marks, site));
        }
        Ok(packed)
    }
}
