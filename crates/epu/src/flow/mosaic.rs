//! Flows of mosaics: small tiles of several channels side by side, in words that hold several
//! neighbouring elements of a row.

use std::{ops::Range, rc::Rc};

use bytemuck::{cast_slice, cast_slice_mut};

use super::FlowSize;
use crate::{
    Config, Element, Epu, Error, ErrorKind, Ocm, Result, Shape, Var,
    element::with_kind,
    error::Line,
    memory::{Handle, Segment, View},
    model::State,
    value::{Layout, Register},
};

/// Which elements of a `[1, channels, rows, cols]` tensor each core takes.
///
/// Every channel has a tile of cores, which are counted in reading order. The core at `(i, j)` of a
/// tile takes the elements from row `i * stride[0] + offset[0]` and column
/// `j * stride[1] + offset[1]` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mosaic {
    tile: [usize; 2],
    pitch: usize,
    stride: [usize; 2],
    offset: [isize; 2],
    packed: usize,
}

impl Mosaic {
    /// Tiles of so many rows and columns of cores, with no gaps and with one element to a word.
    pub const fn new(tile: [usize; 2]) -> Self {
        let pitch = tile[0].saturating_mul(tile[1]);
        Self { tile, pitch, stride: [1; 2], offset: [0; 2], packed: 1 }
    }

    /// Starts each channel's tile this many cores after the one before, as to give it a partition.
    pub const fn pitch(self, pitch: usize) -> Self {
        Self { pitch, ..self }
    }

    /// How many elements apart neighbouring cores are.
    pub const fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Where the first core of each tile is. It may lie outside the tensor.
    pub const fn offset(self, offset: [isize; 2]) -> Self {
        Self { offset, ..self }
    }

    /// Gives each word `count` neighbouring elements of a row, the first in its lowest bits.
    pub const fn packed(self, count: usize) -> Self {
        Self { packed: count, ..self }
    }

    /// How many of the elements that it names lie inside a tensor of that shape.
    pub fn elements(&self, [_, channels, height, width]: Shape) -> usize {
        let rows = (0..self.tile[0]).filter(|&row| self.row(row, height).is_some()).count();
        channels * rows * (0..self.tile[1]).map(|col| self.slots(col, width).1.len()).sum::<usize>()
    }

    /// The rows of the array that the tiles of so many channels use.
    pub fn array_rows(&self, channels: usize, config: &Config) -> usize {
        let cores = self.tile[0] * self.tile[1];
        if self.pitch.is_multiple_of(config.size) {
            return channels * cores.div_ceil(config.size);
        }
        (channels * self.pitch).saturating_sub(self.pitch - cores).div_ceil(config.size)
    }

    fn row(&self, row: usize, height: usize) -> Option<usize> {
        (row * self.stride[0]).checked_add_signed(self.offset[0]).filter(|&y| y < height)
    }

    /// The first column that a core has inside the tensor, and the slots of its word that are.
    #[inline(always)]
    fn slots(&self, col: usize, width: usize) -> (usize, Range<usize>) {
        let x = (col * self.stride[1]) as isize + self.offset[1];
        let slot = |column: isize| (column - x).clamp(0, self.packed as isize) as usize;
        (x.max(0) as usize, slot(0)..slot(width as isize))
    }

    fn load(&self, ocm: &Handle, config: &Config, site: Line) -> Result<FlowSize> {
        const MOST: usize = 1 << 31;
        let shape @ [batches, channels, ..] = ocm.view.shape;
        let distances = self.stride.into_iter().chain(self.offset.map(isize::unsigned_abs));
        let fits = batches == 1
            && (1..=self.pitch).contains(&self.tile[0].saturating_mul(self.tile[1]))
            && channels.max(1).saturating_mul(self.pitch) <= config.cores()
            && (1..=4 / ocm.kind.bytes()).contains(&self.packed)
            && distances.max() <= Some(MOST);
        if !fits {
            let problem = format!("{self:?} of {shape:?} does not fit the array and its words");
            return Err(Error::at(site, ErrorKind::Argument, problem));
        }
        Ok(FlowSize { rows: self.array_rows(channels, config), elements: self.elements(shape) })
    }

    /// Visits each core that has elements inside the tensor. `at` is the slot of the first.
    #[inline(always)]
    fn words(&self, view: &View, mut visit: impl FnMut(usize, Segment)) {
        let ([_, channels, height, width], stride) = (view.shape, view.strides[3]);
        for col in 0..self.tile[1] {
            let (x, slots) = self.slots(col, width);
            for row in (0..self.tile[0]).filter(|_| !slots.is_empty()) {
                let Some(y) = self.row(row, height) else { continue };
                let (mut core, mut offset) =
                    (row * self.tile[1] + col, view.offset_of([0, 0, y, x]));
                for _ in 0..channels {
                    visit(core, Segment { at: slots.start, len: slots.len(), offset, stride });
                    (core, offset) = (core + self.pitch, offset + view.strides[1]);
                }
            }
        }
    }
}

impl Epu {
    /// Starts a flow that gives each core its word of `mosaic`. Places outside `source` hold
    /// `padding`, as do the cores left over. A lone element is extended to 32 bits.
    #[track_caller]
    pub fn fetch_mosaic<T: Element>(
        &self,
        source: &Ocm<T>,
        mosaic: Mosaic,
        padding: T,
    ) -> Result<Var> {
        let site = Line::caller();
        self.state.fetch_mosaic(&source.handle, mosaic, padding.to_bits(), site).map(Var::new)
    }

    /// Starts the opposite flow, from the active cores. What falls outside `target` is dropped.
    #[track_caller]
    pub fn write_mosaic<T: Element>(
        &self,
        target: &Ocm<T>,
        mosaic: Mosaic,
        words: &Var,
    ) -> Result<()> {
        self.state.write_mosaic(&target.handle, mosaic, &words.register, Line::caller())
    }
}

/// The word whose every slot of `bytes` holds `element`.
fn repeated(element: i32, bytes: usize) -> i32 {
    let mask = u32::MAX >> (32 - 8 * bytes);
    ((element as u32 & mask) * (u32::MAX / mask)) as i32
}

fn read_words<T: Element>(mosaic: Mosaic, view: &View, memory: &[T], lanes: &mut [i32]) {
    if mosaic.packed == 1 {
        return mosaic.words(view, |core, word| lanes[core] = memory[word.offset].to_bits());
    }
    let (bits, mask) = (8 * size_of::<T>(), (u32::MAX >> (32 - 8 * size_of::<T>())) as i32);
    mosaic.words(view, |core, Segment { at, len, offset, stride }| {
        if len * bits == 32 && stride == 1 {
            let bytes = cast_slice(&memory[offset..offset + 4 / size_of::<T>()]);
            lanes[core] = i32::from_le(bytemuck::pod_read_unaligned(bytes));
            return;
        }
        for index in 0..len {
            let (element, shift) = (memory[offset + index * stride].to_bits(), (at + index) * bits);
            lanes[core] = lanes[core] & !(mask << shift) | (element & mask) << shift;
        }
    });
}

impl State {
    fn fetch_mosaic(
        self: &Rc<Self>,
        ocm: &Handle,
        mosaic: Mosaic,
        padding: i32,
        site: Line,
    ) -> Result<Register> {
        let load = mosaic.load(ocm, &self.config, site)?;
        let mut register = self.flow_in(ocm, Layout::ARRAY, load, site)?;
        let Some(lanes) = &mut register.lanes else { return Ok(register) };
        lanes.fill(if mosaic.packed == 1 { padding } else { repeated(padding, ocm.kind.bytes()) });
        with_kind!(ocm.kind, T => {
            read_words::<T>(mosaic, &ocm.view, cast_slice(&ocm.bytes()), lanes);
            if let Some(taints) = ocm.taints() {
                let taints: &[T] = cast_slice(&taints);
                register.read_taints(site, |lanes| {
                    mosaic.words(&ocm.view, |core, word| {
                        let taint = |index: usize| taints[word.offset + index * word.stride].to_bits();
                        lanes[core] = (0..word.len).map(taint).max().unwrap_or(0);
                    });
                });
            }
        });
        Ok(register)
    }

    fn write_mosaic(
        &self,
        ocm: &Handle,
        mosaic: Mosaic,
        value: &Register,
        site: Line,
    ) -> Result<()> {
        self.flow_out(ocm, value, mosaic.load(ocm, &self.config, site)?, site)?;
        self.check_bus(ocm, site, |visit| mosaic.words(&ocm.view, |_, word| visit(word)));
        let stored = value.in_array(self, site).and_then(|lanes| {
            self.with_active(site, |mask| {
                // A word has one taint for all its slots, so those are written with `bits` at 0.
                let write = |memory: &mut [u8], lanes: &[i32], bits: usize| {
                    with_kind!(ocm.kind, T => {
                        let memory: &mut [T] = cast_slice_mut(memory);
                        mosaic.words(&ocm.view, |core, Segment { at, len, offset, stride }| {
                            if mask.is_none_or(|mask| mask[core] != 0) {
                                for index in 0..len {
                                    memory[offset + index * stride] =
                                        T::from_bits(lanes[core] >> ((at + index) * bits));
                                }
                            }
                        });
                    });
                };
                write(&mut ocm.bytes_mut(), &lanes, 8 * ocm.kind.bytes());
                self.write_taints(ocm, value, |memory, taints| write(memory, taints, 0));
            })
        });
        ocm.note_write(stored.is_some());
        Ok(())
    }
}
