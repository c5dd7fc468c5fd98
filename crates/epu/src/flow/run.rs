//! Flows of runs: consecutive elements of a view, one to a core, so that no shape leaves cores idle.

use std::{ops::Range, rc::Rc};

use super::FlowSize;
use crate::{
    Config, Element, Epu, Error, ErrorKind, Ocm, Result, Var,
    error::Line,
    host::{self, Rectangle},
    memory::{Handle, Segment, View},
    model::State,
    value::{Layout, Register},
};

/// Rows of consecutive elements of a tensor, counted in row-major order.
///
/// The array may be split into equal bands of rows called partitions. Row `i` of the run belongs to
/// partition `i % partitions`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub(super) first: usize,
    pub(super) len: usize,
    pub(super) rows: usize,
    pub(super) pitch: usize,
    pub(super) partitions: usize,
}

impl Run {
    /// One row, of the elements at `places`, for the whole array.
    pub fn new(places: Range<usize>) -> Self {
        Self { first: places.start, len: places.len(), rows: 1, pitch: 0, partitions: 1 }
    }

    /// Makes it `count` such rows, each starting `pitch` elements after the one before.
    pub fn rows(self, count: usize, pitch: usize) -> Self {
        Self { rows: count, pitch, ..self }
    }

    /// Deals the rows among this many partitions. See [`Config::partition_counts`].
    pub fn partitions(self, partitions: usize) -> Self {
        Self { partitions, ..self }
    }

    /// The elements of the first row.
    pub fn places(&self) -> Range<usize> {
        self.first..self.first + self.len
    }

    #[inline(always)]
    pub(super) fn check_within(&self, ocm: &Handle, config: &Config, site: Line) -> Result<()> {
        check_partitions(self.partitions, config, site)?;
        let last_row = self.rows.saturating_sub(1).saturating_mul(self.pitch);
        if last_row.saturating_add(self.places().end) > ocm.view.len() {
            let problem = format!("{self:?} goes past the end of {:?}", ocm.view.shape);
            return Err(Error::at(site, ErrorKind::Argument, problem));
        }
        Ok(())
    }

    /// Checks that it has at most an element for each core, and gives the size of its flow.
    #[inline(always)]
    fn load(&self, ocm: &Handle, config: &Config, site: Line) -> Result<FlowSize> {
        self.check_within(ocm, config, site)?;
        let cores = config.cores() / self.partitions;
        if self.rows > self.partitions || self.len > cores {
            let problem = format!("{self:?} has more than a row of {cores} for each partition");
            return Err(Error::at(site, ErrorKind::Argument, problem));
        }
        Ok(FlowSize {
            rows: self.rows * self.len.div_ceil(config.size),
            elements: self.rows * self.len,
        })
    }

    /// The first row, if the rows are neighbouring columns of a matrix in memory.
    pub(super) fn as_columns(&self, ocm: &Handle) -> Option<Segment> {
        let view = ocm.view.merged();
        let ([0, 0, 1, stride], [.., len]) = (view.strides, view.shape) else { return None };
        let index = view.index_of(self.first);
        let within = view.shape[..2] == [1, 1] && self.pitch == len && index[3] + self.len <= len;
        within.then(|| Segment { at: 0, len: self.len, offset: view.offset_of(index), stride })
    }

    /// All its rows at once, if it has elements and `merged` is one evenly spaced stretch.
    #[inline(always)]
    fn as_rectangle(&self, merged: &View, lane_pitch: usize) -> Option<Rectangle> {
        let (Self { first, len: cols, rows, pitch, .. }, col_stride) = (*self, merged.strides[3]);
        (matches!(merged.shape, [1, 1, 1, _]) && rows > 0 && cols > 0).then(|| {
            // Only a second row makes the pitch a distance within the tensor.
            let row_stride = if rows > 1 { pitch * col_stride } else { 0 };
            let offset = merged.offset + first * col_stride;
            Rectangle { offset, rows, cols, row_stride, col_stride, lane_pitch }
        })
    }

    /// As [`segments`](Self::segments), in as few rectangles as it can, each with its first lane.
    #[inline(always)]
    fn rectangles(&self, view: &View, row_len: usize, mut visit: impl FnMut(usize, &Rectangle)) {
        // Rows that overlap must be written in their order.
        let apart = self.rows == 1 || self.pitch >= self.len;
        match self.as_rectangle(&view.merged(), row_len).filter(|_| apart) {
            Some(area) => visit(0, &area),
            None => self.segments(view, row_len, |segment| visit(segment.at, &segment.into())),
        }
    }

    /// Visits the run's elements, where row `i` starts at `i * row_len` in the sequence.
    #[inline]
    pub(super) fn segments(&self, view: &View, row_len: usize, mut visit: impl FnMut(Segment)) {
        let view = view.merged();
        if let Some(area) = self.as_rectangle(&view, row_len) {
            let Rectangle { offset, cols: len, row_stride, col_stride: stride, .. } = area;
            for row in 0..area.rows {
                visit(Segment {
                    at: row * row_len,
                    len,
                    offset: offset + row * row_stride,
                    stride,
                });
            }
            return;
        }
        for row in 0..self.rows {
            let first = self.first + row * self.pitch;
            view.segments(first..first + self.len, |segment| {
                visit(Segment { at: row * row_len + segment.at, ..segment });
            });
        }
    }
}

#[inline]
pub(super) fn check_partitions(count: usize, config: &Config, site: Line) -> Result<()> {
    if config.can_partition(count) { Ok(()) } else { refuse_partitions(count, config, site) }
}

#[cold]
fn refuse_partitions(count: usize, config: &Config, site: Line) -> Result<()> {
    let counts: Vec<usize> = config.partition_counts().collect();
    let problem = format!("this array splits into {counts:?} partitions, not {count}");
    Err(Error::at(site, ErrorKind::Argument, problem))
}

impl Epu {
    /// The runs that cover `len` elements, each with one for every core but perhaps the last.
    pub fn runs(&self, len: usize) -> impl ExactSizeIterator<Item = Run> + use<> {
        let cores = self.config().cores();
        (0..len).step_by(cores).map(move |first| Run::new(first..len.min(first + cores)))
    }

    /// Starts a flow that gives element `i` of each row of `run` to core `i` of that row's
    /// partition. Cores left over receive `fill`.
    #[track_caller]
    pub fn fetch_run<T: Element>(&self, source: &Ocm<T>, run: Run, fill: T) -> Result<Var<T>> {
        self.state.fetch_run(&source.handle, run, fill.to_bits(), Line::caller()).map(Var::new)
    }

    /// Starts the opposite flow, from the active cores.
    #[track_caller]
    pub fn write_run<T: Element>(&self, target: &Ocm<T>, run: Run, value: &Var<T>) -> Result<()> {
        self.state.write_run(&target.handle, run, &value.register, Line::caller())
    }
}

impl State {
    fn fetch_run(
        self: &Rc<Self>,
        ocm: &Handle,
        run: Run,
        fill: i32,
        site: Line,
    ) -> Result<Register> {
        let load = run.load(ocm, &self.config, site)?;
        let mut register = self.flow_in(ocm, Layout::ARRAY, load, site)?;
        let (vectors, cores) = (self.host.vectors(), self.config.cores());
        let read = |lanes: &mut [i32], memory: &[u8]| {
            run.rectangles(&ocm.view, cores / run.partitions, |at, area| {
                host::widen(vectors, ocm.kind, &mut lanes[at..], memory, area);
            });
        };
        if let Some(lanes) = &mut register.lanes {
            if load.elements < cores {
                host::fill(vectors, &mut lanes[..cores], fill);
            }
            read(lanes, &ocm.bytes());
            ocm.taints().inspect(|taints| register.read_taints(site, |lanes| read(lanes, taints)));
        }
        Ok(register)
    }

    fn write_run(&self, ocm: &Handle, run: Run, value: &Register, site: Line) -> Result<()> {
        self.flow_out(ocm, value, run.load(ocm, &self.config, site)?, site)?;
        self.check_bus(ocm, site, |visit| run.segments(&ocm.view, 0, visit));
        let stored = value.in_array(self, site).and_then(|lanes| {
            self.with_active(site, |mask| {
                let write = |memory: &mut [u8], lanes: &[i32]| {
                    run.rectangles(&ocm.view, self.config.cores() / run.partitions, |at, area| {
                        let (lanes, mask) = (&lanes[at..], mask.map(|mask| &mask[at..]));
                        host::narrow(self.host.vectors(), ocm.kind, memory, lanes, mask, area);
                    });
                };
                write(&mut ocm.bytes_mut(), &lanes);
                self.write_taints(ocm, value, write);
            })
        });
        ocm.note_write(stored.is_some());
        Ok(())
    }
}
