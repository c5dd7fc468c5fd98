//! Reductions along any axes.

use super::{
    Inlet, Outlet, blocks, pipeline,
    staging::{buffer_target, pairs, pieces, shrink_block, staged_bytes, volume},
};
use crate::{Element, Epu, Error, Ocm, Region, Result, Run, Shape, Side, Tensor, Var};

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, wrapping at 32 bits.
    Sum,
    /// The largest.
    Max,
    /// The smallest.
    Min,
}

impl Reduction {
    pub(super) fn identity<T: Element>(self) -> T {
        match self {
            Self::Sum => T::from_bits(0),
            Self::Max => T::MIN,
            Self::Min => T::MAX,
        }
    }

    pub(super) fn combine(self, a: &Var, b: &Var) -> Var {
        match self {
            Self::Sum => a + b,
            Self::Max => a.max(b),
            Self::Min => a.min(b),
        }
    }
}

/// Combines the values of all cores. The result is in the core at row 0, column 0.
pub fn reduce_cores(epu: &Epu, mut value: Var, reduction: Reduction) -> Var {
    for side in [Side::East, Side::South] {
        let mut hops = 1;
        while hops < epu.config().size {
            value = reduction.combine(&value, &value.shifted(side, hops, reduction.identity()));
            hops *= 2;
        }
    }
    value
}

/// Reduces `input` along each axis on which `output` has size 1. Results saturate to `O`.
#[track_caller]
pub fn reduce<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    reduction: Reduction,
) -> Result<()> {
    let _scope = epu.scope("reduce");
    let (shape, kept) = (input.shape(), output.shape());
    if (0..4).any(|axis| kept[axis] != shape[axis] && (kept[axis] != 1 || shape[axis] == 0)) {
        return Err(Error::argument(format!("{shape:?} does not reduce to {kept:?}")));
    }
    if output.is_empty() {
        return Ok(());
    }
    let (kept_axes, folded_axes): (Vec<usize>, Vec<usize>) =
        (0..4).partition(|&axis| kept[axis] == shape[axis]);
    let only = |axes: &[usize], shape: Shape| -> Shape {
        std::array::from_fn(|axis| if axes.contains(&axis) { shape[axis] } else { 1 })
    };

    // Each core takes an output, unless there are so few that all cores should share each one.
    let (size, cores) = (epu.config().size, epu.config().cores());
    let (outputs, terms) = (output.len(), input.len() / output.len());
    let shared =
        outputs * (terms.div_ceil(size) + 3 * size) < terms * outputs.div_ceil(size).max(4);
    let partials = (epu.free_register_words() / 4).clamp(1, 64);
    let most_outputs = if shared { partials } else { partials * cores };
    let strides = [input.strides()];
    let block = shrink_block(shape, &kept_axes, &strides, |block| {
        volume(only(&kept_axes, block)) <= most_outputs
    });
    let bytes = |block| {
        volume(block) * staged_bytes(input) + volume(only(&kept_axes, block)) * staged_bytes(output)
    };
    let target = buffer_target(epu, bytes(shape));
    let block = shrink_block(block, &[0, 1, 2, 3], &strides, |block| bytes(block) <= target);

    let order =
        if shared { [&kept_axes[..], &folded_axes] } else { [&folded_axes[..], &kept_axes] };
    let order: [usize; 4] = std::array::from_fn(|place| order.concat()[place]);
    let mut inlet = Inlet::new(epu, volume(block));
    let mut outlet = Outlet::new(epu, volume(only(&kept_axes, block)));
    let request = |(kept, folded): &(Region, Region)| {
        let pick =
            |axis: usize| if kept_axes.contains(&axis) { kept } else { folded }[axis].clone();
        inlet.request(&input.region(std::array::from_fn(pick))?)?.permute(order)
    };
    let mut partial = Vec::new();
    let all = pairs(blocks(kept, block), blocks(only(&folded_axes, shape), block));
    pipeline(all, request, |(kept, folded), source| {
        let part = output.region(kept)?;
        fold_block(epu, &source, (part.len(), shared), reduction, &mut partial)?;
        if folded_axes.iter().any(|&axis| folded[axis].end < shape[axis]) {
            return Ok(());
        }
        let target = outlet.open(&part)?;
        for (value, places) in
            partial.drain(..).zip(pieces(part.len(), if shared { 1 } else { cores }))
        {
            let value = if shared { reduce_cores(epu, value, reduction) } else { value };
            epu.write_run(&target, Run::new(places), &value.saturate())?;
        }
        outlet.close(&target, &part)
    })
}

/// Reduces a block into `partial`. If `shared`, all cores work on one output at a time, and
/// `partial` has a value for each output. Otherwise it has one for each run of outputs.
fn fold_block<T: Element>(
    epu: &Epu,
    source: &Ocm<T>,
    (outputs, shared): (usize, bool),
    reduction: Reduction,
    partial: &mut Vec<Var>,
) -> Result<()> {
    let cores = epu.config().cores();
    let row = if shared { source.len() / outputs } else { outputs };
    let runs = pairs(0..source.len() / row, pieces(row, cores));
    let fetch = |(index, places): &(usize, std::ops::Range<usize>)| {
        let run = Run::new(index * row + places.start..index * row + places.end);
        epu.fetch_run(source, run, reduction.identity())
    };
    pipeline(runs, fetch, |(index, places), value| {
        match partial.get_mut(if shared { index } else { places.start / cores }) {
            Some(partial) => *partial = reduction.combine(partial, &value.widen()),
            None => partial.push(value.widen()),
        }
        Ok(())
    })
}
