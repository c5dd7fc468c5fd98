//! A chunk's input in CMX, laid out so that a vector of outputs finds each tap side by side.
//!
//! DMA brings the input between margins of padding. If the windows have a stride across, the SHAVE
//! then sorts each row into *phases*: phase `p` holds the elements `p`, `p + stride` and so on.

use std::{array, ops::Range};

use corefield_graph::{graph::Slide, view::View};
use corefield_myriad::{Buffer, Lane, Reg, Shave};

use super::{Chunk, Routine, Tile, TiledWindows, Windows, tiling::Shape};
use crate::kernels::{Ddr, dma::Descriptors};

/// A gap between windows of this many elements is skipped, and a smaller one is loaded with them.
const LEAST_GAP: usize = 16;

/// One axis of a chunk's input.
#[derive(Clone, Copy)]
struct Axis {
    /// The elements from a window's first tap to its last.
    window: usize,
    /// From one window to the next in CMX. It is less than in DDR if gaps are skipped.
    stride: usize,
    dilation: usize,
    /// From the first window's start to the last one's end, in CMX.
    length: usize,
}

impl Axis {
    fn new(slide: Slide, outputs: usize, taps: usize) -> Self {
        let window = (taps - 1) * slide.dilation + 1;
        let skips = slide.stride >= window + LEAST_GAP && slide.padded() == slide.input;
        let stride = if skips { window } else { slide.stride };
        Self { window, stride, dilation: slide.dilation, length: (outputs - 1) * stride + window }
    }

    /// Adds what DMA moves of this axis to a view of DDR and one of CMX, in which its elements
    /// are `steps` apart. Gives how far it moves the start of each.
    fn select(
        self,
        slide: Slide,
        outputs: &Range<usize>,
        first_tap: usize,
        [ddr, cmx]: [&mut Vec<Run>; 2],
        steps: [usize; 2],
    ) -> [usize; 2] {
        let start = outputs.start * slide.stride + first_tap * slide.dilation;
        if self.stride < slide.stride {
            ddr.extend([(outputs.len(), slide.stride * steps[0]), (self.window, steps[0])]);
            cmx.extend([(outputs.len(), self.stride * steps[1]), (self.window, steps[1])]);
            return [start * steps[0], 0];
        }
        let first = start.max(slide.pad_before);
        let count = (start + self.length).min(slide.pad_before + slide.input).saturating_sub(first);
        ddr.push((count, steps[0]));
        cmx.push((count, steps[1]));
        [(first - slide.pad_before) * steps[0], (first - start) * steps[1]]
    }
}

/// An axis of a view: its length and its stride.
type Run = (usize, usize);

#[derive(Clone, Copy)]
pub(super) struct Staging {
    pub shape: Shape,
    down: Axis,
    across: Axis,
    lanes: usize,
    phases: usize,
    /// The elements in a phase, or in a row if there is no stride.
    phase_pitch: usize,
}

impl Staging {
    pub fn new(kernel: &Windows, shape: Shape) -> Self {
        let [down, across] = [0, 1]
            .map(|axis| Axis::new(kernel.slides[axis], shape.outputs[axis], shape.taps[axis]));
        let lanes = kernel.output.storage.lanes();
        let phase_pitch = match across.stride {
            1 => across.length,
            stride => across.length.div_ceil(stride).next_multiple_of(lanes),
        };
        Self { shape, down, across, lanes, phases: across.stride.min(across.window), phase_pitch }
    }

    fn rows(&self) -> usize {
        self.shape.channels * self.down.length
    }

    /// The elements that DMA and the padding fill, with room for the last vector to run over.
    fn loaded(&self) -> usize {
        (self.rows() * self.across.length).next_multiple_of(self.lanes) + self.lanes
    }

    /// All the CMX that it needs.
    pub fn elements(&self) -> usize {
        let sorted = self.rows() * self.phases * self.phase_pitch + self.lanes;
        self.loaded() + if self.across.stride > 1 { sorted } else { 0 }
    }

    /// The elements from one channel to the next.
    pub fn plane(&self) -> usize {
        self.down.length * self.phases * self.phase_pitch
    }

    /// Where an output finds its first tap.
    pub fn corner(&self, row: usize, column: usize) -> usize {
        row * self.down.stride * self.phases * self.phase_pitch + column
    }

    /// Where it finds each tap of that many channels from there, in the order of the weights.
    pub fn offsets(&self, channels: usize) -> Vec<usize> {
        let (Self { down, across, phases, phase_pitch, .. }, [rows, columns]) =
            (*self, self.shape.taps);
        let mut offsets = Vec::with_capacity(channels * rows * columns);
        for tap in 0..rows * columns {
            let (row, column) = (tap / columns * down.dilation, tap % columns * across.dilation);
            offsets.push(
                (row * phases + column % across.stride) * phase_pitch + column / across.stride,
            );
        }
        for earlier in 0..(channels - 1) * rows * columns {
            offsets.push(offsets[earlier] + self.plane());
        }
        offsets
    }
}

impl<T: Lane, const N: usize> TiledWindows<T, N> {
    /// Writes the padding, and adds the descriptors that bring the rest of a chunk's input.
    pub(super) fn fetch_input(
        &self,
        shave: &mut Shave,
        ddr: &Ddr,
        loads: &mut Descriptors,
        tile: &Tile<T>,
        chunk: &Chunk,
        staging: &Staging,
    ) {
        let (kernel, Staging { down, across, .. }) = (&self.kernel, staging);
        let [height, width] = kernel.slides.map(|slide| slide.input);
        let channels = chunk.channels.len();
        let mut runs =
            [height * width, down.length * across.length].map(|plane| vec![(channels, plane)]);
        let mut starts =
            [(tile.image * kernel.channels + chunk.channels.start) * height * width, 0];
        for (index, (axis, steps)) in
            [(down, [width, across.length]), (across, [1, 1])].into_iter().enumerate()
        {
            let (slide, first_tap) = (kernel.slides[index], chunk.taps[index].start);
            let own = axis.select(slide, &tile.outputs[index], first_tap, runs.each_mut(), steps);
            starts = [starts[0] + own[0], starts[1] + own[1]];
        }
        let [from, to] = [0, 1].map(|end| {
            let (dims, strides) =
                runs[end].iter().map(|&(size, step)| (size, step as isize)).unzip();
            View { offset: starts[end], dims, strides }
        });

        // DMA leaves the margins alone, so they last while all chunks have one layout.
        let keeps_margins =
            !chunk.ending.is_first && staging.shape.taps == kernel.slides.map(|slide| slide.kernel);
        if to.len() < staging.rows() * across.length && !keeps_margins {
            let padding = Reg::<T, N>::splat(T::narrow(kernel.neutral()));
            let fill = |shave: &mut Shave| {
                (0..staging.loaded())
                    .step_by(N)
                    .for_each(|at| shave.store(tile.input, at, padding));
            };
            shave.routine(&self.routines, Routine::Fill(staging.loaded()), [], fill, |_| false);
        }
        loads.add(size_of::<T>(), (kernel.data.locate(ddr), from), (tile.input.cast(), to));
    }

    /// Sorts the rows into phases if they have a stride, and gives the buffer that the taps read.
    pub(super) fn deinterleave(
        &self,
        shave: &mut Shave,
        input: Buffer<T>,
        staging: &Staging,
    ) -> Buffer<T> {
        let Staging { across: Axis { stride, length, .. }, phases, phase_pitch, .. } = *staging;
        if stride == 1 {
            return input;
        }
        let sorted = input.slice(staging.loaded()..);
        // One load holds this many of a phase's elements.
        let per_load = N.div_ceil(stride);
        let picks: [[usize; N]; N] = array::from_fn(|load| {
            array::from_fn(|lane| {
                if lane / per_load == load { N + lane % per_load * stride } else { lane }
            })
        });
        let sort = |shave: &mut Shave| {
            for line in 0..staging.rows() * phases {
                let (row, phase) = (line / phases, line % phases);
                let count = (length - phase).div_ceil(stride);
                for first in (0..count).step_by(N) {
                    let start = row * length + phase + first * stride;
                    let mut loaded = [Reg::<T, N>::splat(T::narrow(0.0)); N];
                    let loaded = &mut loaded[..N.min(count - first).div_ceil(per_load)];
                    for (index, own) in loaded.iter_mut().enumerate() {
                        *own = shave.load(input, start + index * per_load * stride);
                    }
                    let mut vector = loaded[0];
                    for (&own, picks) in loaded.iter().zip(picks) {
                        vector = shave.shuffle(vector, own, picks);
                    }
                    shave.store(sorted, line * phase_pitch + first, vector);
                }
            }
        };
        shave.routine(&self.routines, Routine::Deinterleave(staging.shape), [], sort, |_| false);
        sorted
    }
}
