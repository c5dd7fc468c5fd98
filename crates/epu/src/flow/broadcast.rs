//! The broadcast bus: a queue from OCM to the broadcast register of every core.

use std::{
    collections::VecDeque,
    rc::{Rc, Weak},
};

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{
    Class, Element, Epu, Error, ErrorKind, Ocm, Result, Route, Run, Var,
    element::{Kind, with_kind},
    error::Line,
    host::{self, BLOCK, Lanes, copy_strided},
    memory::{Handle, Segment, Storage, View},
    model::{Stamp, State},
    value::{Layout, Register},
};

#[derive(Default)]
pub(crate) struct Bus {
    pub queue: VecDeque<Staged>,
    /// The line that staged the last data, for when a kernel asks for more.
    last_stage: Option<Line>,
}

/// Rows on the bus. They go out a group at a time, one row to each partition.
pub(crate) struct Staged {
    pub kind: Kind,
    pub run: Run,
    /// Cores in each of the run's partitions.
    pub cores: usize,
    /// The rows, [`Self::pitch`] words apart and padded with zeros.
    pub data: Option<Lanes>,
    /// The checker's taints of unwritten elements, laid out like the rows, if any is set.
    pub taints: Option<Lanes>,
    /// In a checked run, where they come from.
    pub source: Option<(Weak<Storage>, View)>,
    pub ready: Stamp,
    pub site: Line,
    /// The first row of the present group, and how many of its elements have gone.
    pub row: usize,
    pub element: usize,
}

impl Staged {
    pub fn pitch(&self) -> usize {
        (self.run.len * self.kind.bytes()).div_ceil(4)
    }

    /// Visits the elements of `view` that no core has taken yet.
    pub fn waiting(&self, view: &View, mut visit: impl FnMut(Segment)) {
        let (run, view) = (self.run, view.merged());
        for row in self.row..run.rows {
            let first = run.first + row * run.pitch;
            let taken = if row < self.row + run.partitions { self.element } else { 0 };
            view.segments(first + taken..first + run.len, &mut visit);
        }
    }

    pub fn origin(&self) -> String {
        format!("{}:{}", self.site.file(), self.site.line())
    }
}

impl Bus {
    /// Moves on by `rows` rows.
    pub(super) fn advance(&mut self, rows: usize, state: &State) {
        let finished = self.queue.pop_front_if(|staged| {
            (staged.row, staged.element) = (staged.row + rows, 0);
            staged.row >= staged.run.rows
        });
        if let Some(data) = finished.and_then(|staged| staged.data) {
            state.host.return_scratch(data);
        }
    }

    #[inline]
    pub(super) fn front(&mut self, state: &State, site: Line) -> Result<&mut Staged> {
        state.check()?;
        self.queue.front_mut().ok_or_else(|| {
            let why = match self.last_stage {
                Some(last) => {
                    format!("all that {}:{} staged has been taken", last.file(), last.line())
                }
                None => "nothing has been staged; call `stage` first".to_owned(),
            };
            state.fail(site, ErrorKind::EmptyBus, format!("the broadcast bus is empty: {why}"))
        })
    }
}

impl Epu {
    /// Queues all elements of `source` on the broadcast bus, for every core.
    #[track_caller]
    pub fn stage<T: Element>(&self, source: &Ocm<T>) -> Result<()> {
        self.stage_run(source, Run::new(0..source.len()))
    }

    /// Queues the rows of `run` on the broadcast bus. Partitions receive their rows side by side;
    /// one that is left without a row in the last group receives zeros.
    #[track_caller]
    pub fn stage_run<T: Element>(&self, source: &Ocm<T>, run: Run) -> Result<()> {
        self.state.stage(&source.handle, run, Line::caller())
    }

    /// Takes the next element from the broadcast bus, like `qBroadcast`.
    #[track_caller]
    pub fn pop<T: Element>(&self) -> Result<Var<T>> {
        self.state.pop(T::KIND, Line::caller()).map(Var::new)
    }
}

impl State {
    /// When the bus can start to deliver data from `ocm` that is staged now.
    fn bus_ready(&self, ocm: &Handle, bytes: usize) -> Stamp {
        let mut ready = ocm.placement().filled();
        ready.at = ready.at.max(self.now()) + self.config.broadcast_start_cycles;
        self.count_traffic(Route::Broadcast, bytes, 0);
        ready
    }

    /// Counts the bus as busy while it gives each core `bytes`, and returns those cycles.
    #[inline]
    pub(super) fn use_bus(&self, bytes: usize, times: usize) -> u64 {
        let width = self.config.broadcast_bytes_per_cycle;
        // One element mostly fits the bus, and then needs no division.
        let beats = if (1..=width).contains(&bytes) { 1 } else { bytes.div_ceil(width) };
        let cycles = (beats * times) as u64;
        self.count_traffic(Route::Broadcast, 0, cycles);
        cycles
    }

    /// Charges for sending a whole tensor to every core, and says whether its data is there.
    pub(crate) fn broadcast_whole(&self, ocm: &Handle, site: Line) -> Result<bool> {
        let known = ocm.begin_read(self, site)?;
        let bytes = ocm.view.len() * ocm.kind.bytes();
        self.wait(self.bus_ready(ocm, bytes), site);
        self.charge(Class::DataOcm, self.use_bus(bytes, 1), site);
        Ok(known)
    }

    fn stage(&self, ocm: &Handle, run: Run, site: Line) -> Result<()> {
        const MOST_ELEMENTS: usize = 1 << 30;
        run.check_within(ocm, &self.config, site)?;
        let known = ocm.begin_read(self, site)?;
        let bytes = match run.rows.saturating_mul(run.len) {
            0 => return Ok(()),
            elements @ ..=MOST_ELEMENTS => elements * ocm.kind.bytes(),
            _ => {
                let problem = format!("{run:?} stages over {MOST_ELEMENTS} elements");
                return Err(Error::at(site, ErrorKind::Argument, problem));
            }
        };
        let (ready, kind) = (self.bus_ready(ocm, bytes), ocm.kind);
        let pitch = (run.len * kind.bytes()).div_ceil(4);
        let data = known.then(|| self.pack_rows(ocm, &ocm.bytes(), run, pitch));
        let taints = ocm.taints().and_then(|taints| {
            let taints = self.pack_rows(ocm, &taints, run, pitch);
            if taints[..run.rows * pitch].iter().fold(0, |any, taint| any | taint) != 0 {
                return Some(taints);
            }
            self.host.return_scratch(taints);
            None
        });
        let source =
            self.observers.checker.is_some().then(|| (Rc::downgrade(&ocm.storage), ocm.view));
        let cores = self.config.cores() / run.partitions;
        let staged =
            Staged { kind, run, cores, data, taints, source, ready, site, row: 0, element: 0 };
        let mut bus = self.bus.borrow_mut();
        bus.queue.push_back(staged);
        bus.last_stage = Some(site);
        Ok(())
    }

    /// The rows of `run`, `pitch` words apart and padded with zeros.
    fn pack_rows(&self, ocm: &Handle, memory: &[u8], run: Run, pitch: usize) -> Lanes {
        let mut data = self.host.take_scratch(run.rows * pitch);
        let size = ocm.kind.bytes();
        if let Some(first) = run.as_columns(ocm).filter(|_| size < 4 && run.rows >= BLOCK) {
            self.host.pack_columns(size, &mut data, memory, first, run.rows);
            return data;
        }
        (1..=run.rows).for_each(|rows| data[rows * pitch - 1] = 0);
        with_kind!(ocm.kind, T => {
            let (to, from): (&mut [T], &[T]) = (cast_slice_mut(&mut data), cast_slice(memory));
            run.segments(&ocm.view, pitch * 4 / size, |segment| {
                let (to, from) = (&mut to[segment.at..][..segment.len], &from[segment.offset..]);
                copy_strided(to, from, segment.stride);
            });
        });
        data
    }

    fn pop(self: &Rc<Self>, kind: Kind, site: Line) -> Result<Register> {
        let mut bus = self.bus.borrow_mut();
        let staged = bus.front(self, site)?;
        if staged.kind != kind {
            let (next, origin) = (staged.kind, staged.origin());
            let (next, kind) =
                (format!("{next:?}").to_lowercase(), format!("{kind:?}").to_lowercase());
            let problem =
                format!("the next element on the bus, staged at {origin}, is {next}, not {kind}");
            return Err(self.fail(site, ErrorKind::Argument, problem));
        }
        let Run { len, rows, partitions, .. } = staged.run;
        self.wait(staged.ready, site);
        let layout = if partitions == 1 { Layout::UNIFORM } else { Layout::ARRAY };
        let mut register = Register::new(self, layout, staged.data.is_some(), site);
        self.charge(Class::DataOcm, self.use_bus(kind.bytes(), 1), site);
        self.count_moves(2, 0);
        let fill_partitions = |lanes: &mut [i32], data: &[i32]| {
            let rows = partitions.min(rows - staged.row);
            let pitch = (4 * staged.pitch()) >> kind.bytes().trailing_zeros();
            let offset = staged.row * pitch + staged.element;
            if partitions == 1 {
                lanes[0] = with_kind!(kind, T => cast_slice::<i32, T>(data)[offset].to_bits());
                return;
            }
            let column = Segment { at: 0, len: rows, offset, stride: pitch };
            let lanes = &mut lanes[..layout.len(self)];
            host::fill_partitions(
                self.host.vectors(),
                kind,
                lanes,
                staged.cores,
                cast_slice(data),
                &column,
            );
        };
        if let (Some(lanes), Some(data)) = (&mut register.lanes, &staged.data) {
            fill_partitions(lanes, data);
            if let Some(taints) = &staged.taints {
                register.read_taints(staged.site, |lanes| fill_partitions(lanes, taints));
            }
        }
        staged.element += 1;
        if staged.element == len {
            bus.advance(partitions, self);
        }
        self.check().map(|()| register)
    }
}
