//! Pooling. It goes by strips where that is quicker. Otherwise each core takes one output, and the
//! taps of its window flow past it.

use std::cell::OnceCell;

use super::{
    Inlet, Outlet, Reduction, blocks, expect_shape,
    packing::{Operands, Packing},
    pipeline,
    staging::{fit_block, pairs, staged_bytes, volume, window_block, window_span},
    strips::{Columns, Cycles, Problem, Under, Worker},
};
use crate::{Element, Epu, Error, Ocm, Region, Result, Shape, Tensor, Var, Window};

/// What is taken from each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The largest element.
    Max,
    /// The mean of the elements that are not padding, with halves rounded away from zero.
    Average,
    /// The same, with padding counted as zeros.
    AverageWithPadding,
}

/// Pools each channel of `input` over `window`. Sums for an average wrap at 32 bits.
#[track_caller]
pub fn pool<T: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<T>,
    window: &Window,
    pooling: Pooling,
) -> Result<()> {
    let Ok(taps) = i32::try_from(window.size[0].saturating_mul(window.size[1])) else {
        return Err(Error::argument(format!("{window:?} has too many taps")));
    };
    let mean = |sum: Var, count: &Var| {
        let half = count >> 1;
        let away = sum.lt(0).select(&sum - &half, &sum + &half);
        (away / count).cast()
    };
    match pooling {
        Pooling::Max => {
            pool_with(epu, input, output, window, Reduction::Max, false, |top, _| top.cast())
        }
        _ => {
            let padded = (window.before, window.after) != ([0; 2], [0; 2]);
            let counts = pooling == Pooling::Average && padded;
            pool_with(epu, input, output, window, Reduction::Sum, counts, |sum, count| {
                mean(sum, &count.unwrap_or_else(|| epu.splat(taps)))
            })
        }
    }
}

/// Stores `epilogue(reduced, count)` for each window, where `reduced` leaves out the padding and,
/// if `counts` is set, `count` is the number of elements in it.
#[track_caller]
pub fn pool_with<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    window: &Window,
    reduction: Reduction,
    counts: bool,
    mut epilogue: impl FnMut(Var, Option<Var>) -> Var<O>,
) -> Result<()> {
    let fold = Fold { reduction, padding: reduction.identity(), counts, factors: None };
    fold_windows(epu, input, output, window, fold, &mut epilogue)
}

/// Stores what `epilogue` makes of each window's sum, in which the padding holds `padding`. If
/// there are `factors`, with the shape of one channel of the output, it gets its position's too.
#[track_caller]
pub fn sum_windows<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    window: &Window,
    padding: T,
    factors: Option<&Tensor<i32>>,
    mut epilogue: impl FnMut(Var, Option<Var>) -> Var<O>,
) -> Result<()> {
    let fold = Fold { reduction: Reduction::Sum, padding, counts: false, factors };
    fold_windows(epu, input, output, window, fold, &mut epilogue)
}

#[derive(Clone, Copy)]
struct Fold<'a, T> {
    reduction: Reduction,
    padding: T,
    counts: bool,
    factors: Option<&'a Tensor<i32>>,
}

/// Reduces each row of a strip as it arrives, and then the rows under each window.
struct Separable<'a> {
    reduction: Reduction,
    packing: Packing,
    factors: Option<(&'a Epu, &'a Ocm<i32>)>,
    epilogue: &'a mut dyn FnMut(Var, Option<Var>) -> Var,
}

impl Separable<'_> {
    fn reduce<'a>(&self, mut values: impl Iterator<Item = &'a Var>) -> Var {
        let first = values.next().expect("a window has a tap");
        let Some(second) = values.next() else { return first.clone() };
        let combine = |so_far: Var, value| self.reduction.combine(&so_far, value);
        values.fold(self.reduction.combine(first, second), combine)
    }
}

impl Worker for Separable<'_> {
    fn keep(&mut self, words: Vec<Var>, columns: &Columns) -> Vec<Var> {
        let elements: Vec<[OnceCell<Var>; 4]> = words.iter().map(|_| Default::default()).collect();
        let element = |&(word, slot): &(usize, usize)| {
            elements[word][slot].get_or_init(|| self.packing.unpack(&words[word], slot))
        };
        columns.taps.iter().map(|taps| self.reduce(taps.iter().map(element))).collect()
    }

    fn output(&mut self, Under { rows, column, channels, mosaic, .. }: Under) -> Result<Var> {
        let fetch =
            |(epu, all): (&Epu, &Ocm<i32>)| epu.fetch_mosaic(&all.slice(1, channels)?, mosaic, 0);
        let factor = self.factors.map(fetch).transpose()?;
        let reduced = self.reduce(rows.iter().map(|row| &row[column]));
        Ok((self.epilogue)(reduced, factor))
    }
}

#[track_caller]
fn fold_windows<T: Element, O: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    output: &Tensor<O>,
    window: &Window,
    Fold { reduction, padding, counts, factors }: Fold<T>,
    epilogue: &mut dyn FnMut(Var, Option<Var>) -> Var<O>,
) -> Result<()> {
    let _scope = epu.scope("pool");
    let [batches, channels, height, width] = input.shape();
    let [rows, cols] = window.positions([height, width])?;
    expect_shape("the output", output.shape(), [batches, channels, rows, cols])?;
    factors.map_or(Ok(()), |own| expect_shape("the factors", own.shape(), [1, 1, rows, cols]))?;
    let (factor_bytes, factors) = (
        factors.map_or(0, staged_bytes),
        factors.map(|own| own.expand(output.shape())).transpose()?,
    );

    // Elements are counted by pooling a tensor of ones, which is one element repeated.
    let one = counts.then(|| epu.allocate::<u8>([1; 4])).transpose()?;
    if let Some(one) = &one {
        epu.write_run(one, crate::Run::new(0..1), &epu.splat(1))?;
    }
    let span = |axis: usize, count| match axis {
        1 if count == cols => width,
        _ => window_span(window, axis, count).min([height, width][axis]),
    };
    let read =
        |[batches, channels, rows, cols]: Shape| batches * channels * span(0, rows) * span(1, cols);
    let bytes = |block: Shape| {
        read(block) * staged_bytes(input)
            + volume(block) * staged_bytes(output)
            + block[2] * block[3] * factor_bytes
    };
    let block = fit_block(epu, output.shape(), 1, bytes);
    let problem = Problem {
        window: *window,
        input: input.shape(),
        output: output.shape(),
        packings: [Packing::of::<T>(), Packing::of::<O>()],
        ddr_bytes: [staged_bytes(input) / 2, staged_bytes(output) / 2, 0, 0, factor_bytes / 2],
        is_partitioned: false,
        unpacks: true,
        cycles: Cycles {
            start: 0,
            row: 2 * window.stride[1].min(window.size[1]) + window.size[1] - 1,
            output: window.size[0] + 1 + factors.as_ref().map_or(0, |_| epu.config().size + 8),
        },
    };
    let config = epu.config();
    let by_taps = || {
        let flow = volume(block).div_ceil(config.size) * config.row_cycles as usize;
        problem.total_cycles(
            epu,
            block,
            (flow + 8).saturating_mul(window.size[0] * window.size[1] + factors.iter().len()),
        )
    };
    let strips = problem.strips(epu).filter(|strips| !counts && strips.cycles < by_taps());
    let block = strips.map_or(block, |strips| strips.block);
    let (mut inlet, mut outlet) = (Inlet::new(epu, read(block)), Outlet::new(epu, volume(block)));
    let mut factor_inlet = Inlet::new(epu, block[2] * block[3]);
    let request = |region @ [batches, channels, rows, cols]: &Region| {
        let ([rows, cols], window) = window_block(window, [height, width], [rows, cols])?;
        let source =
            inlet.request(&input.region([batches.clone(), channels.clone(), rows, cols])?)?;
        let factors =
            factors.as_ref().map(|all| factor_inlet.request(&all.region(region.clone())?));
        Ok((source, window, factors.transpose()?))
    };
    pipeline(blocks(output.shape(), block), request, |region, (source, window, factors)| {
        let part = output.region(region)?;
        let target = outlet.open(&part)?;
        if let Some(strips) = &strips {
            let epilogue = &mut |reduced, factor| epilogue(reduced, factor).widen();
            let factors = factors.as_ref().map(|own| (epu, own));
            let mut worker =
                Separable { reduction, packing: problem.packings[0], factors, epilogue };
            let operands = Operands { epu, source: &source, target: &target, padding };
            strips.run(epu, &operands, &window, &mut worker)?;
            return outlet.close(&target, &part);
        }
        let ones = one.as_ref().map(|one| one.expand(source.shape())).transpose()?;
        for run in epu.runs(target.len()) {
            let factor = factors.as_ref().map(|all| epu.fetch_run(all, run, 0));
            let reduced = over_taps(epu, &source, &window, run, reduction, padding)?;
            let count =
                ones.as_ref().map(|ones| over_taps(epu, ones, &window, run, Reduction::Sum, 0));
            epu.write_run(&target, run, &epilogue(reduced, count.or(factor).transpose()?))?;
        }
        outlet.close(&target, &part)
    })
}

fn over_taps<T: Element>(
    epu: &Epu,
    source: &Ocm<T>,
    window: &Window,
    run: crate::Run,
    reduction: Reduction,
    padding: T,
) -> Result<Var> {
    let mut reduced = epu.splat(reduction.identity::<T>()).widen();
    let taps = pairs(0..window.size[0], 0..window.size[1]);
    let fetch =
        |&tap: &(usize, usize)| epu.fetch_tap(source, window, run.places(), tap.into(), padding);
    pipeline(taps, fetch, |_, value| {
        reduced = reduction.combine(&reduced, &value.widen());
        Ok(())
    })?;
    Ok(reduced)
}
