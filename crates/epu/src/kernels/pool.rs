//! Pooling: each core takes one output, and the taps of its window flow past it.

use super::{
    Inlet, Outlet, Reduction, blocks, expect_shape, pipeline,
    staging::{fit_block, pairs, staged_bytes, volume, window_part, window_span},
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
    let _scope = epu.scope("pool");
    let [batches, channels, height, width] = input.shape();
    let [rows, cols] = window.positions([height, width])?;
    expect_shape("the output", output.shape(), [batches, channels, rows, cols])?;

    // Elements are counted by pooling a tensor of ones, which is one element repeated.
    let one = counts.then(|| epu.allocate::<u8>([1; 4])).transpose()?;
    if let Some(one) = &one {
        epu.write_run(one, crate::Run::new(0..1), &epu.splat(1))?;
    }
    let span = |axis: usize, count| window_span(window, axis, count).min([height, width][axis]);
    let read =
        |[batches, channels, rows, cols]: Shape| batches * channels * span(0, rows) * span(1, cols);
    let bytes = |block| read(block) * staged_bytes(input) + volume(block) * staged_bytes(output);
    let block = fit_block(epu, output.shape(), 1, bytes);
    let (mut inlet, mut outlet) = (Inlet::new(epu, read(block)), Outlet::new(epu, volume(block)));
    let request = |[batches, channels, rows, cols]: &Region| {
        let ([rows, cols], window) = window_part(window, [height, width], [rows, cols]);
        Ok((
            inlet.request(&input.region([batches.clone(), channels.clone(), rows, cols])?)?,
            window,
        ))
    };
    pipeline(blocks(output.shape(), block), request, |region, (source, window)| {
        let part = output.region(region)?;
        let target = outlet.open(&part)?;
        let ones = one.as_ref().map(|one| one.expand(source.shape())).transpose()?;
        for run in epu.runs(target.len()) {
            let reduced = over_taps(epu, &source, &window, run, reduction)?;
            let count =
                ones.as_ref().map(|ones| over_taps(epu, ones, &window, run, Reduction::Sum));
            epu.write_run(&target, run, &epilogue(reduced, count.transpose()?))?;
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
) -> Result<Var> {
    let identity = reduction.identity::<T>();
    let mut reduced = epu.splat(identity).widen();
    let taps = pairs(0..window.size[0], 0..window.size[1]);
    let fetch =
        |&tap: &(usize, usize)| epu.fetch_tap(source, window, run.places(), tap.into(), identity);
    pipeline(taps, fetch, |_, value| {
        reduced = reduction.combine(&reduced, &value.widen());
        Ok(())
    })?;
    Ok(reduced)
}
