//! Histograms: each core counts into bins of its own, and then the array adds them up.

use super::{
    Inlet, Outlet, Reduction, elementwise::Blocking, pipeline, reduce_cores, staging::pieces,
};
use crate::{Element, Epu, Error, LocalArray, Ocm, Region, Result, Run, Tensor};

/// Register words that counting needs besides the bins.
const WORKING_WORDS: usize = 12;

/// Counts the elements of `input` into `counts`, a single row of bins. Bin `i` takes the `width`
/// stored integers from `low + i * width` up. Elements outside all bins are not counted.
#[track_caller]
pub fn histogram<T: Element>(
    epu: &Epu,
    input: &Tensor<T>,
    counts: &Tensor<i32>,
    low: T,
    width: u32,
) -> Result<()> {
    let _scope = epu.scope("histogram");
    super::expect_shape("the counts", counts.shape(), [1, 1, 1, counts.len()])?;
    if width == 0 || counts.len().max(1) as u64 * u64::from(width) > i32::MAX as u64 {
        let problem =
            format!("bins are at least 1 wide and span under 2^31 in all, not {width} each");
        return Err(Error::argument(problem));
    }
    let room = epu.free_register_words().saturating_sub(WORKING_WORDS);
    let at_once = counts.len().min(room).min(epu.largest_free_ocm() / 32).max(1);
    let mut outlet = Outlet::new(epu, at_once);
    let mut blocking = Blocking::new(input);
    let input = blocking.add(input)?;
    for bins in pieces(counts.len(), at_once) {
        let part = counts.slice(3, bins.clone())?;
        let target = outlet.open(&part)?;
        let mut own = epu.local_array(bins.len(), 0)?;
        let edge = |bin: usize| i64::from(low.to_bits()) + bin as i64 * i64::from(width);
        if let Ok(first) = i32::try_from(edge(bins.start)) {
            let last = i32::try_from(edge(bins.end) - 1).unwrap_or(i32::MAX);
            let (regions, capacity) = blocking.blocks(epu);
            let mut inlet = Inlet::new(epu, capacity);
            let request = |region: &Region| inlet.request(&input.region(region.clone())?);
            pipeline(regions, request, |_, block| {
                count(epu, &block, [first, last], width, &mut own)
            })?;
        }
        for bin in 0..bins.len() {
            let total = reduce_cores(epu, own.get(bin as i32), Reduction::Sum);
            epu.write_run(&target, Run::new(bin..bin + 1), &total)?;
        }
        outlet.close(&target, &part)?;
    }
    Ok(())
}

fn count<T: Element>(
    epu: &Epu,
    block: &Ocm<T>,
    [first, last]: [i32; 2],
    width: u32,
    bins: &mut LocalArray,
) -> Result<()> {
    let fetch = |&run: &Run| epu.fetch_run(block, run, T::from_bits(0));
    pipeline(epu.runs(block.len()), fetch, |run, value| {
        let value = value.widen();
        let mut counted = value.ge(first) & value.le(last);
        if run.places().len() < epu.config().cores() {
            counted = counted & epu.core_index().lt(run.places().len() as i32);
        }
        let above = value - first;
        let bin = if width.is_power_of_two() {
            above >> width.ilog2() as i32
        } else {
            above / width as i32
        };
        epu.when(&counted, || bins.set(&bin, bins.get(&bin) + 1));
        Ok(())
    })
}
