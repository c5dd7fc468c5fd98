//! Elementwise work and copies, on tiles of rows. fp16 elements are widened as they are loaded, so
//! the arithmetic between a load and a store is in fp32.

use corefield_graph::{graph::Slide, view::View};
use corefield_myriad::{Buffer, F32x4, I32x4, Reg, Routines, Shave, f16};

use super::{Ddr, Resources, Tiled, dma::Descriptors, even_part, take_part};
use crate::{
    program::{Instruction, LANES, Opcode, Program},
    storage::{Access, Storage},
};

const VECTOR_REGISTERS: usize = 32;
/// Vectors go through a program together, so that each hides the others' latencies.
const MOST_INTERLEAVED: usize = 4;
/// Fewer elements than this are not worth a SHAVE of their own.
const LEAST_TILE: usize = 256;
/// A tile with neighbours is kept this narrow, so that few of its rows are loaded only as such.
const WIDEST_WITH_NEIGHBOURS: usize = 128;

/// Each element of the output is a function of one element of each input. All views have one shape.
pub(crate) struct Map {
    pub inputs: Vec<Access>,
    /// A window along the last axis but one, over the only input and its padding of zeros. The
    /// program then gets an input for each tap.
    pub neighbours: Option<Slide>,
    /// Without a program, DMA alone copies the only input, which must repeat no element.
    pub program: Option<Program>,
    pub output: Access,
}

/// An operand's part of a tile, in CMX.
#[derive(Clone, Copy)]
struct Staged {
    buffer: Buffer<u8>,
    storage: Storage,
    /// Elements from one row to the next. It is 0 if one row stands for all.
    pitch: usize,
    /// Whether each row has one element, which stands for all.
    is_column: bool,
}

pub(super) struct TiledMap {
    map: Map,
    /// A tile's length along each axis. It is 1 but for the last axis and for `row_axis`.
    tile: Vec<usize>,
    row_axis: usize,
    /// The bytes of CMX for each operand.
    room: usize,
    registers: usize,
    routines: Routines<[usize; 2]>,
}

impl TiledMap {
    pub fn new(mut map: Map, resources: Resources) -> Self {
        if map.neighbours.is_none() {
            simplify(&mut map);
        }
        let accesses = || map.inputs.iter().chain([&map.output]);
        let widest = accesses().map(|access| access.stored.storage.bytes()).max().unwrap_or(1);
        let room = resources.cmx_bytes / accesses().count() / 16 * 16;

        let dims = &map.output.view.dims;
        let (last, capacity) = (dims.len() - 1, room / widest);
        let share = capacity.min(map.output.view.len().div_ceil(resources.shaves).max(LEAST_TILE));
        let (row_axis, extra_rows, most_columns) = match map.neighbours {
            Some(Slide { kernel, .. }) => {
                (last - 1, kernel - 1, WIDEST_WITH_NEIGHBOURS.min(capacity / kernel))
            }
            None => ((0..last).max_by_key(|&axis| dims[axis]).unwrap_or(0), 0, share),
        };
        let mut tile = vec![1; dims.len()];
        tile[last] = even_part(dims[last], most_columns / LANES * LANES);
        let pitch = tile[last].next_multiple_of(LANES);
        let most_rows = (capacity / pitch - extra_rows).min(share.div_ceil(tile[last]));
        tile[row_axis] = even_part(dims[row_axis], most_rows);
        // One more register holds the result while it is narrowed.
        let registers = map.program.as_ref().map_or(0, Program::registers) + 1;
        Self { map, tile, row_axis, room, registers, routines: Routines::default() }
    }

    /// A view's part of a tile as rows and columns, and its layout in CMX.
    fn stage(&self, mut view: View, storage: Storage, buffer: Buffer<u8>) -> (View, View, Staged) {
        let axes = [self.row_axis, view.dims.len() - 1];
        view = view.permute(&axes);
        for (size, _) in view.dims.iter_mut().zip(&view.strides).filter(|(_, step)| **step == 0) {
            *size = 1;
        }
        let (is_row, is_column) = (view.strides[0] == 0, view.strides[1] == 0);
        let pitch = if is_column { 1 } else { view.dims[1].next_multiple_of(LANES) };
        let layout = View { offset: 0, dims: view.dims.clone(), strides: vec![pitch as isize, 1] };
        (view, layout, Staged { buffer, storage, pitch: if is_row { 0 } else { pitch }, is_column })
    }

    fn compute(&self, shave: &mut Shave, inputs: &[Staged], output: Staged, shape: [usize; 2]) {
        let Some(Program { instructions, result }) = &self.map.program else { return };
        let together = (VECTOR_REGISTERS / self.registers).clamp(1, MOST_INTERLEAVED);
        let across = shape[1].div_ceil(LANES);
        let mut values = vec![[I32x4::splat(0); MOST_INTERLEAVED]; instructions.len()];
        for group in super::parts(0..shape[0] * across, together) {
            let places = || group.clone().map(|at| (at / across, at % across * LANES)).enumerate();
            for (index, Instruction { opcode, operands }) in instructions.iter().enumerate() {
                for (slot, (row, column)) in places() {
                    let operand = |which: usize| values[operands[which]][slot];
                    values[index][slot] = match *opcode {
                        Opcode::Load(input) => inputs[input].load(shave, row, column),
                        Opcode::Widen => {
                            shave.convert::<f32, f16, LANES>(operand(0).retyped()).reinterpret()
                        }
                        opcode => opcode.issue(shave, operand),
                    };
                }
            }
            for (slot, (row, column)) in places() {
                let (at, value) = (row * output.pitch + column, values[*result][slot]);
                if output.storage == Storage::F16 {
                    let real: F32x4 = value.reinterpret();
                    let narrowed: Reg<f16, LANES> = shave.convert(real);
                    shave.store(output.buffer.cast(), at, narrowed);
                } else {
                    shave.store(output.buffer.cast(), at, value);
                }
            }
            shave.loop_back();
        }
    }
}

/// Merges axes, and leaves at least two.
fn simplify(map: &mut Map) {
    let mut accesses: Vec<&mut Access> = map.inputs.iter_mut().chain([&mut map.output]).collect();
    let mut views: Vec<View> = accesses.iter().map(|access| access.view.clone()).collect();
    View::simplify_together(&mut views);
    for (access, mut view) in accesses.iter_mut().zip(views) {
        if view.dims.len() == 1 {
            view.dims.insert(0, 1);
            view.strides.insert(0, 1);
        }
        access.view = view;
    }
}

impl Staged {
    /// fp16 lanes come back as they are, in the low half of the register.
    #[inline(always)]
    fn load(self, shave: &mut Shave, row: usize, column: usize) -> I32x4 {
        let (at, Self { buffer, .. }) = (row * self.pitch, self);
        match (self.storage, self.is_column) {
            (Storage::F16, true) => {
                shave.load::<f16, 1>(buffer.cast(), at).broadcast::<LANES>(0).retyped()
            }
            (Storage::F16, false) => shave.load::<f16, LANES>(buffer.cast(), at + column).retyped(),
            (_, true) => shave.load::<i32, 1>(buffer.cast(), at).broadcast(0),
            (_, false) => shave.load(buffer.cast(), at + column),
        }
    }
}

impl Tiled for TiledMap {
    fn tiles(&self) -> usize {
        let dims = self.map.output.view.dims.iter();
        dims.zip(&self.tile).map(|(total, &size)| total.div_ceil(size)).product()
    }

    async fn run_tile(&self, shave: &mut Shave, ddr: &Ddr, cmx: Buffer<u8>, mut tile: usize) {
        let Map { inputs, neighbours, program, output } = &self.map;
        let sizes = output.view.dims.iter().zip(&self.tile);
        let ranges: Vec<_> = sizes.map(|(&all, &own)| take_part(&mut tile, all, own)).collect();
        let cut = |access: &Access, ranges: &[std::ops::Range<usize>]| {
            let cuts = ranges.iter().enumerate();
            cuts.fold(access.view.clone(), |view, (axis, own)| {
                view.slice(axis, own.start, own.len(), 1)
            })
        };
        let room = |index: usize| cmx.slice(index * self.room..(index + 1) * self.room);
        let shape = [ranges[self.row_axis].len(), ranges[ranges.len() - 1].len()];

        let (mut loads, mut staged) = (Descriptors::default(), Vec::new());
        for (index, input) in inputs.iter().enumerate() {
            let (storage, mut own) = (input.stored.storage, ranges.clone());
            let (mut rows_above, rows) = (0, &mut own[self.row_axis]);
            if let Some(Slide { input, kernel, pad_before, .. }) = *neighbours {
                rows_above = pad_before.saturating_sub(rows.start);
                *rows = rows.start.saturating_sub(pad_before)
                    ..input.min(rows.end + kernel - 1 - pad_before);
            }
            let (view, mut layout, own) = self.stage(cut(input, &own), storage, room(index));
            let (taps, row_bytes) =
                (neighbours.map_or(1, |own| own.kernel), own.pitch * storage.bytes());
            if neighbours.is_some() {
                let [above, below] =
                    [0..rows_above, rows_above + view.dims[0]..shape[0] + taps - 1];
                for byte in (above.chain(below))
                    .flat_map(|row| (row * row_bytes..(row + 1) * row_bytes).step_by(8))
                {
                    shave.store(own.buffer, byte, Reg::<u8, 8>::splat(0));
                }
                layout.offset = rows_above * own.pitch;
            }
            staged.extend(
                (0..taps).map(|tap| Staged { buffer: own.buffer.slice(tap * row_bytes..), ..own }),
            );
            loads.add(storage.bytes(), (input.stored.locate(ddr), view), (own.buffer, layout));
        }
        loads.run(shave).await;

        let (storage, place) =
            (output.stored.storage, if program.is_some() { inputs.len() } else { 0 });
        let (view, layout, result) = self.stage(cut(output, &ranges), storage, room(place));
        if self.registers > VECTOR_REGISTERS {
            self.compute(shave, &staged, result, shape);
        } else if program.is_some() {
            let work = |shave: &mut Shave| self.compute(shave, &staged, result, shape);
            // Every tile of one shape has the same addresses, so the key need not tell them apart.
            shave.routine(&self.routines, shape, [], work, |_| false);
        }
        let mut stores = Descriptors::default();
        stores.add(storage.bytes(), (result.buffer, layout), (output.stored.locate(ddr), view));
        stores.run(shave).await;
    }
}
