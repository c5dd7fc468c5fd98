//! `Resize` along one axis as one step. The graph spells it with gathers, which would each copy
//! the whole output.

use super::{Lowered, Lowering, fixed::Real};
use crate::{
    format::{Format, Storage},
    graph::{Binary, Clamp, Id, Operation, Primitive},
    plan::{ArrayStep, BufferId, Resample, Stored},
    program::{Opcode, Program},
    reference::positions,
    view::View,
};

/// Each core takes a line along the axis. With fewer lines than this, too many would be idle.
const LEAST_LINES: usize = 64;
/// Repeating elements by strided copies is cheaper than blending them so, and takes more to beat.
const LEAST_LINES_TO_REPEAT: usize = 128;
/// The fraction bits of an input's share in an output.
const SHARE_BITS: i32 = 24;

/// A linear interpolation along the axis of `x`, read as `[outer, axis, inner]`.
struct Interpolation {
    x: Id,
    dims: [usize; 3],
    firsts: Vec<usize>,
    shares: Vec<i32>,
}

impl<'a> Lowering<'a> {
    /// Adds a step for a gather that repeats positions in their order, and says whether it is one.
    pub(super) fn repeat(
        &mut self,
        data: BufferId,
        dims: [usize; 3],
        positions: &[usize],
        output: BufferId,
    ) -> bool {
        let repeats = positions.len() > dims[1]
            && dims[0] * dims[2] >= LEAST_LINES_TO_REPEAT
            && positions.is_sorted();
        if repeats {
            let firsts = positions.to_vec();
            self.steps.push(ArrayStep::Resample(Resample {
                data,
                dims,
                firsts,
                blend: None,
                output,
            }));
        }
        repeats
    }

    /// Adds a step for a sum that ends a linear interpolation, if this is one.
    pub(super) fn interpolate(&mut self, sum: &Operation) -> Lowered<Option<Stored>> {
        let Some(Interpolation { x, dims, firsts, shares }) = self.as_interpolation(sum) else {
            return Ok(None);
        };
        let (x, format) = (self.stored(x)?, self.format(sum.output)?);
        if x.format.storage > Storage::I16 && (x.format.storage, x.format.zero) != (Storage::I32, 0)
        {
            return Ok(None);
        }
        let output = self.buffer(format.storage, self.graph.values[sum.output].len());
        let blend = Some((shares, blending(x.format, format, sum.clamp).tidied()));
        self.steps.push(ArrayStep::Resample(Resample {
            data: x.buffer,
            dims,
            firsts,
            blend,
            output,
        }));
        Ok(Some(Stored { buffer: output, format }))
    }

    /// Recognises `before + (after - before) * shares` within one node, where `before` and `after`
    /// gather neighbouring positions of one tensor.
    fn as_interpolation(&self, sum: &Operation) -> Option<Interpolation> {
        let graph = self.graph;
        let (Primitive::Binary(Binary::Add), &[before, part]) = (&sum.primitive, &sum.inputs[..])
        else {
            return None;
        };
        let shape = &graph.values[sum.output].shape;
        let maker = |id: Id| {
            let own: &'a Operation = &graph.operations[self.producers[id]?];
            let is_plain = own.clamp == Clamp::NONE && graph.values[id].shape == *shape;
            (is_plain && own.nodes[0] == sum.nodes[0]).then_some((&own.primitive, &own.inputs[..]))
        };
        let gathered = |id: Id| match maker(id)? {
            (&Primitive::Gather(dims), &[x, indices]) => {
                Some((x, dims, positions(&graph.constant(indices)?.ints(), dims[1]).ok()?))
            }
            _ => None,
        };
        let (Primitive::Affine, &[rise, gain, offset]) = maker(part)? else { return None };
        let (Primitive::Binary(Binary::Sub), &[after, less]) = maker(rise)? else { return None };
        let ((x, dims, befores), (other, own_dims, afters)) = (gathered(before)?, gathered(after)?);
        let gain = graph.constant(gain)?;
        let along = View::broadcast(&[befores.len(), 1], &[dims[0], befores.len(), dims[2]]);
        let is_spelled = (less, other, own_dims) == (before, x, dims)
            && graph.varies(x)
            && graph.constant(offset)?.only() == Some(0.0)
            && View::broadcast(&gain.shape, shape).simplified() == along.simplified();
        let last = dims[1].checked_sub(2).filter(|_| is_spelled)?;
        // Past an edge both positions are the same, and the nearest pair stands in for them.
        let place = |((&before, &after), &share): ((&usize, &usize), &f32)| {
            let is_between = after.wrapping_sub(before) <= 1 && (0.0..=1.0).contains(&share);
            let (first, share) = (before.min(last), if after > before { share } else { 0.0 });
            let share = libm::ldexpf(share + (before - first) as f32, SHARE_BITS).round() as i32;
            is_between.then_some((first, share))
        };
        let (firsts, shares): (Vec<usize>, _) =
            befores.iter().zip(&afters).zip(&*gain.floats()).map(place).collect::<Option<_>>()?;
        (dims[0] * dims[2] >= LEAST_LINES && firsts.is_sorted()).then_some(Interpolation {
            x,
            dims,
            firsts,
            shares,
        })
    }
}

/// The program of [`Resample::blend`].
fn blending(from: Format, to: Format, clamp: Clamp) -> Program {
    Program::of(|program, share| {
        let (first, next) = (program.load(1), program.load(2));
        if (from, clamp) == (to, Clamp::NONE) && from.storage < Storage::I32 {
            let rise = program.apply(Opcode::Sub, next, first);
            let part = program.apply(Opcode::MulShift(SHARE_BITS as u32), rise, share);
            return program.apply(Opcode::Add, first, part);
        }
        // As many fraction bits as leave room for the sum.
        let bits = if from.storage < Storage::I32 { 13 } else { -1 };
        let rest = program.apply(Opcode::Sub, 1 << SHARE_BITS, share);
        let [first, next] = [(first, rest), (next, share)].map(|(code, share)| {
            program.apply(Opcode::MulShift((SHARE_BITS - bits) as u32), code, share)
        });
        let codes = program.apply(Opcode::Add, first, next);
        let term = program.apply(Opcode::Sub, codes, from.zero << bits.max(0));
        let (scale, reach) =
            (libm::ldexp(from.scale, -bits), libm::ldexp(from.reach(), bits) + 1.0);
        program.encode(Real { term, scale, reach }, to, clamp)
    })
}
