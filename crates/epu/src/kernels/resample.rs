//! Resampling along one axis. Each core takes a line of the tensor along that axis and works down
//! it, so all cores are at the same position, and each input flows in once however many outputs
//! read it.

use std::ops::Range;

use super::{
    Inlet, Outlet, blocks, expect_shape,
    packing::{Flows, Operands, Packer},
    pipeline,
    staging::{ahead, buffer_target, ocm_budget, pairs, pieces, staged_bytes, volume},
};
use crate::{Element, Epu, Error, Mosaic, Region, Result, Shape, Tensor, Var};

/// The words that are fetched ahead of their use.
const WORDS_AHEAD: usize = 6;

/// Makes the output with that number from two neighbouring inputs. The result must lie within the
/// range of the output's type.
pub type Blend<'a> = dyn FnMut(usize, &[Var]) -> Var + 'a;

/// Makes row `i` of each channel of `output` from row `firsts[i]` of `input`. With a `blend` it
/// reads the next row too, and without one it is a copy. `firsts` must not fall.
///
/// To resample the last axis, give both tensors the shape `[1, lines, length, 1]`.
#[track_caller]
pub fn resample<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    firsts: &[usize],
    mut blend: Option<&mut Blend>,
) -> Result<()> {
    let _scope = epu.scope("resample");
    let ([batches, channels, length, cols], taps) =
        (input.shape(), 1 + usize::from(blend.is_some()));
    let shape = [batches, channels, firsts.len(), cols];
    expect_shape("the output", output.shape(), shape)?;
    if !firsts.is_sorted() || firsts.last().is_some_and(|&last| last.saturating_add(taps) > length)
    {
        return Err(Error::argument(format!("the rows must be in order, and among the {length}")));
    }
    if blend.is_none()
        && (T::MIN.to_bits(), T::MAX.to_bits()) != (O::MIN.to_bits(), O::MAX.to_bits())
    {
        return Err(Error::argument("resampling without a blend keeps its input's type"));
    }
    if output.is_empty() {
        return Ok(());
    }
    let read = |[_, channels, rows, cols]: Shape| {
        let spans = firsts.chunks(rows).map(|own| own[own.len() - 1] + taps - own[0]);
        channels * spans.max().unwrap_or(0) * cols
    };
    let bytes = |block| read(block) * staged_bytes(input) + volume(block) * staged_bytes(output);
    let block = choose_block(epu, shape, &bytes);
    let (mut inlet, mut outlet) = (Inlet::new(epu, read(block)), Outlet::new(epu, volume(block)));
    let request = |[batch, channels, rows, cols]: &Region| {
        let rows = firsts[rows.start]..firsts[rows.end - 1] + taps;
        inlet.request(&input.region([batch.clone(), channels.clone(), rows, cols.clone()])?)
    };
    pipeline(blocks(shape, block), request, |region, source| {
        let (outputs, part) = (region[2].clone(), output.region(region)?);
        let written = outlet.open(&part)?;
        // Words are packed along the last axis, so lines without columns are turned to lie along it.
        let axes = if cols == 1 { [0, 1, 3, 2] } else { [0, 1, 2, 3] };
        let (source, target) = (&source.permute(axes)?, &written.permute(axes)?);
        let flows = &Operands { epu, source, target, padding: T::from_bits(0) };
        let mut lines = Lines { epu, flows, firsts, outputs, blend: blend.as_deref_mut() };
        if cols == 1 { lines.along_rows() } else { lines.down_columns() }?;
        outlet.close(&written, &part)
    })
}

/// Small blocks overlap their transfers with more of the work, but each must have lines for all cores.
fn choose_block(epu: &Epu, shape: Shape, bytes: &dyn Fn(Shape) -> usize) -> Shape {
    let mut block = [1, shape[1], shape[2], shape[3]];
    let (target, budget) = (buffer_target(epu, bytes(block)), ocm_budget(epu));
    let channels = (2 * epu.config().cores()).div_ceil(shape[3]);
    let rows = (256 / shape[3]).max(16);
    let limits =
        [(1, target, channels), (2, target, rows), (1, budget, 1), (2, budget, 1), (3, budget, 1)];
    for (axis, limit, least) in limits {
        while block[axis] > least && bytes(block) > limit {
            block[axis] = block[axis].div_ceil(2).max(least);
        }
    }
    block
}

/// The work on one block.
struct Lines<'a, 'b> {
    epu: &'a Epu,
    flows: &'a dyn Flows,
    firsts: &'a [usize],
    outputs: Range<usize>,
    blend: Option<&'a mut Blend<'b>>,
}

impl Lines<'_, '_> {
    fn taps(&self) -> usize {
        1 + usize::from(self.blend.is_some())
    }

    /// The inputs that an output is the first to read, counted from the block's first.
    fn new_inputs(&self, output: usize) -> Range<usize> {
        let place = |output: usize| self.firsts[output] - self.firsts[self.outputs.start];
        let read = if output > self.outputs.start { place(output - 1) + self.taps() } else { 0 };
        place(output).max(read)..place(output) + self.taps()
    }

    fn inputs(&self) -> Vec<usize> {
        self.outputs.clone().flat_map(|output| self.new_inputs(output)).collect()
    }

    /// A core takes one row, and each word holds neighbouring positions.
    fn along_rows(&mut self) -> Result<()> {
        let (flows, taps, one) = (self.flows, self.taps(), Mosaic::new([1, 1]));
        let [from, to] = flows.packings();
        let mut words: Vec<usize> =
            self.inputs().iter().map(|input| input / from.slots()).collect();
        words.dedup();
        let groups = pieces(flows.shapes()[0][1], self.epu.config().cores());
        let fetches = pairs(groups.clone(), words.iter()).map(|(lines, &word)| {
            let mosaic = one.offset([0, (word * from.slots()) as isize]).packed(from.slots());
            Ok((word, flows.fetch(lines, mosaic)?))
        });
        let mut next_word = ahead(fetches, WORDS_AHEAD);
        for lines in groups {
            let (mut word, mut held) = (next_word()?, Vec::new());
            for places in pieces(self.outputs.len(), to.slots()) {
                let mosaic = one.offset([0, places.start as isize]).packed(places.len());
                let (mut packer, is_alone) = (Packer::new(to, places.len()), places.len() == 1);
                for output in self.outputs.start + places.start..self.outputs.start + places.end {
                    for input in self.new_inputs(output) {
                        if word.0 != input / from.slots() {
                            word = next_word()?;
                        }
                        held.drain(..held.len().saturating_sub(taps - 1));
                        held.push(from.unpack(&word.1, input % from.slots()));
                    }
                    let blended = self.blend.as_mut().map(|blend| blend(output, &held));
                    let value = blended.as_ref().unwrap_or(&held[0]);
                    if is_alone {
                        flows.write(lines.clone(), mosaic, value)?;
                    } else if let Some(full) = packer.push(value) {
                        flows.write(lines.clone(), mosaic, &full)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A core takes a few neighbouring columns, which share a word.
    fn down_columns(&mut self) -> Result<()> {
        let (flows, taps, cores) = (self.flows, self.taps(), self.epu.config().cores());
        let ([from, to], [_, channels, _, cols]) = (flows.packings(), flows.shapes()[0]);
        // A blend works on each slot in turn, so words are packed only if all cores still have work.
        let most = if self.blend.is_some() { (channels * cols / cores).max(1) } else { usize::MAX };
        let count = from.slots().min(to.slots()).min(most).min(cols);
        let words = cols.div_ceil(count);
        let tile = words.div_ceil(words.div_ceil(cores));
        let groups = pairs(pieces(channels, cores / tile), (0..cols).step_by(tile * count));
        let mosaic = |row: usize, col: usize| {
            Mosaic::new([1, tile])
                .stride([1, count])
                .offset([row as isize, col as isize])
                .packed(count)
        };
        let inputs = self.inputs();
        let fetches = pairs(groups.clone(), inputs.iter())
            .map(|((channels, col), &row)| flows.fetch(channels, mosaic(row, col)));
        let mut next_word = ahead(fetches, WORDS_AHEAD);
        // A copy moves whole words.
        let slots = if self.blend.is_some() { count } else { 1 };
        for (channels, col) in groups {
            let mut held: Vec<Vec<Var>> = (0..slots).map(|_| Vec::new()).collect();
            for output in self.outputs.clone() {
                for _ in self.new_inputs(output) {
                    let word = next_word()?;
                    held.iter_mut()
                        .for_each(|own| drop(own.drain(..own.len().saturating_sub(taps - 1))));
                    match &mut held[..] {
                        [only] => only.push(word),
                        all => (0..)
                            .zip(all)
                            .for_each(|(slot, own)| own.push(from.unpack(&word, slot))),
                    }
                }
                let (mut packer, mut full) = (Packer::new(to, slots), None);
                for own in &held {
                    let value = self.blend.as_mut().map(|blend| blend(output, own));
                    full = if slots == 1 {
                        value
                    } else {
                        value.and_then(|value| packer.push(&value))
                    };
                }
                let place = mosaic(output - self.outputs.start, col);
                flows.write(channels.clone(), place, full.as_ref().unwrap_or(&held[0][0]))?;
            }
        }
        Ok(())
    }
}
