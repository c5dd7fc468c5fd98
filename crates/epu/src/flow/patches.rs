//! Flows of patches: all that lies under each core's window, packed for the MAC units.

use std::{marker::PhantomData, ops::Range, rc::Rc};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{FlowSize, run::check_partitions, window::Positions};
use crate::{
    Epu, Error, ErrorKind, Multiplicand, Ocm, Result, Route, Run, Window,
    element::Kind,
    error::Line,
    host::{self, BLOCK, Lanes, Tap},
    memory::{Handle, Segment},
    model::{Stamp, State},
    value::Words,
};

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
    /// A taint for each core's patch, if any has an element that nobody wrote.
    pub taints: Option<Vec<i32>>,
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
    fn gather(&self, placed: &Positions, memory: &[u8], first: usize, padding: i32) -> Lanes {
        let (host, pitch, size) = (&self.words.state.host, self.pitch(), self.kind.bytes());
        let ([tap_rows, tap_cols], channel_stride) = (placed.window.size, placed.view.strides[1]);
        let (taps, len) = (tap_rows * tap_cols, self.word_count() * pitch);
        let mut rows = host.take_scratch(len);
        let mut segments = Vec::with_capacity(placed.stretches.len());
        if taps == 1 && channel_stride == 1 {
            placed.segments([0, 0], |segment| segments.push(segment));
            // Each patch lies in one piece, as a matrix's row does, so whole words can be moved.
            if let [Segment { len: count, offset, stride, .. }] = segments[..]
                && count == self.live
            {
                let sizes = [count, stride * size, self.len * size];
                host.bytes_to_lanes((&mut rows, pitch), &memory[(offset + first) * size..], sizes);
                return rows;
            }
        }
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

    /// The taint of each core's patch, from the taints of its elements, packed as its words are.
    fn reduce_taints(&self, packed: Lanes) -> Option<Vec<i32>> {
        let mut taints = vec![0; self.live];
        for words in packed.chunks(self.pitch()).take(self.word_count()) {
            taints.iter_mut().zip(words).for_each(|(taint, &word)| *taint = word.max(*taint));
        }
        self.words.state.host.return_scratch(packed);
        taints.iter_mut().for_each(|taint| *taint = taint_in_word(*taint));
        taints.iter().any(|&taint| taint != 0).then_some(taints)
    }
}

/// One of the taints that are packed in `word`.
pub(super) fn taint_in_word(word: i32) -> i32 {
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
        let placed = Positions::new(source.handle.view, window, [1, 1], positions.places())?;
        let (ocm, site) = (&source.handle, Line::caller());
        let packed =
            self.state.fetch_packed(ocm, &placed, positions, elements, padding.to_bits(), site)?;
        Ok(Patches { packed, marker: PhantomData })
    }
}

impl State {
    fn fetch_packed(
        self: &Rc<Self>,
        ocm: &Handle,
        placed: &Positions,
        positions: Run,
        elements: Range<usize>,
        padding: i32,
        site: Line,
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
        let load = FlowSize { rows: count * live.div_ceil(self.config.size), elements: len * live };
        let ready = self.schedule_flow(Route::OcmToArray, ocm, load);
        self.count_moves(0, count);
        let mut packed =
            Packed { words, kind, len, live, partitions, lanes: None, taints: None, ready };
        packed.lanes = known.then(|| packed.gather(placed, &ocm.bytes(), elements.start, padding));
        if let Some(taints) = ocm.taints() {
            packed.taints = packed.reduce_taints(packed.gather(placed, &taints, elements.start, 0));
            packed.taints.iter_mut().for_each(|taints| self.note_read(taints, site));
        }
        Ok(packed)
    }
}
