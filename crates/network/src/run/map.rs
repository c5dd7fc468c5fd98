//! The kernel behind most steps: flows of strided views through a lane program.
//!
//! Operands in OCM are used where they lie. Those in DDR pass through OCM in blocks, each fetched
//! while the one before is worked on.

use std::collections::VecDeque;

use corefield_epu::{Epu, Result, Var, kernels::pipeline};

use super::{
    blocks::{self, Staging},
    lanes::Loaded,
    memory::{Held, OnChip},
};
use crate::{graph::Fold, plan::Taps, program::Program, view::View};

/// The OCM that one block of a map with operands in DDR aims to take.
const BLOCK_BYTES: usize = 128 << 10;

/// A flat buffer, and the elements of it that a map reads or writes.
pub(super) type Operand = (Held, View);

struct Kernel<'a> {
    epu: &'a Epu,
    program: Loaded<'a>,
    fold: Option<Folding<'a>>,
}

/// The programs of [`Taps`].
struct Folding<'a> {
    fold: Fold,
    combine: Option<Loaded<'a>>,
    each: Loaded<'a>,
}

/// Runs `program`, with its `tables`, for each element of `output`. See [`crate::plan::Map`].
pub(super) fn map(
    epu: &Epu,
    inputs: Vec<Operand>,
    taps: Option<&Taps>,
    (program, tables): (&Program, Option<&Held>),
    output: Operand,
) -> Result<()> {
    let _scope = epu.scope("map");
    let (buffers, mut views): (Vec<Held>, Vec<View>) = inputs.into_iter().chain([output]).unzip();
    View::simplify_together(&mut views);
    let last = buffers.len() - 1;
    let is_transfer = last == 1
        && taps.is_none()
        && program.is_identity()
        && buffers[0].storage() == buffers[1].storage()
        && buffers[0].is_on_chip() != buffers[1].is_on_chip()
        && views.iter().all(|view| view.strides.last() == Some(&1) && !view.strides.contains(&0));
    if is_transfer {
        return blocks::cover(&views, &blocks::largest(&views)).try_for_each(|block| {
            buffers[0].view(&block[0])?.transfer_to(epu, &buffers[1].view(&block[1])?).map(drop)
        });
    }

    let fold = taps.map(|taps| Folding::new(epu, taps)).transpose()?;
    let mut kernel = Kernel { epu, program: Loaded::new(epu, program, tables)?, fold };
    let offsets = |operand: usize| taps.filter(|_| operand == 0).map(|taps| &taps.offsets);
    let staged_bytes = |block: &[View]| -> usize {
        let in_ddr = (0..=last).filter(|&operand| !buffers[operand].is_on_chip());
        let elements =
            |operand: usize| Staging::choose(&block[operand], offsets(operand)).elements();
        in_ddr.map(|operand| elements(operand) * buffers[operand].storage().bytes() + 8).sum()
    };
    // Three blocks may be alive at once: one arriving, one in use and one leaving.
    let size = blocks::fitting(&views, BLOCK_BYTES.min(epu.largest_free_ocm() / 4), staged_bytes);
    let request = |block: &Vec<View>| {
        let mut sources = Vec::new();
        for operand in 0..last {
            sources.extend(blocks::bring(
                epu,
                &buffers[operand],
                &block[operand],
                offsets(operand),
            )?);
        }
        Ok(sources)
    };
    pipeline(blocks::cover(&views, &size), request, |block, sources| {
        let target = buffers[last].view(&block[last])?;
        if let Some(on_chip) = target.on_chip() {
            return kernel.run(&sources, last, &on_chip, target.len());
        }
        let staged = Held::new(epu, target.storage(), target.len(), true)?;
        let staged = staged.view(&View::dense(&block[last].dims))?;
        staged
            .on_chip()
            .map_or(Ok(()), |on_chip| kernel.run(&sources, last, &on_chip, target.len()))?;
        staged.transfer_to(epu, &target).map(drop)
    })
}

impl Kernel<'_> {
    /// `sources` holds each tap of the first input, and then the other inputs.
    fn run(
        &mut self,
        sources: &[OnChip],
        inputs: usize,
        target: &OnChip,
        length: usize,
    ) -> Result<()> {
        let epu = self.epu;
        let (taps, others) = sources.split_at(sources.len() - inputs.saturating_sub(1));
        let mut wanted =
            epu.runs(length).flat_map(|run| others.iter().chain(taps).map(move |s| (s, run)));
        // Flows are started ahead of their use, so that they run beside the arithmetic.
        let mut arriving: VecDeque<Var> = VecDeque::new();
        let mut next = || -> Result<Option<Var>> {
            for (source, run) in wanted.by_ref().take(inputs + 2 - arriving.len()) {
                arriving.push_back(source.fetch(epu, run)?);
            }
            Ok(arriving.pop_front())
        };
        let mut rest = Vec::new();
        for run in epu.runs(length) {
            rest.clear();
            for _ in others {
                rest.extend(next()?);
            }
            let mut first: Option<Var> = None;
            for _ in taps {
                let element = next()?;
                first = match &mut self.fold {
                    None => element,
                    Some(folding) => Some(folding.add(first, element, &rest)),
                };
            }
            target.write(epu, run, self.program.run(first, &rest))?;
        }
        Ok(())
    }
}

impl<'a> Folding<'a> {
    fn new(epu: &'a Epu, taps: &'a Taps) -> Result<Self> {
        let load = |program| Loaded::new(epu, program, None);
        let combine = taps.combine.as_ref().map(load).transpose()?;
        Ok(Self { fold: taps.fold, combine, each: load(&taps.each)? })
    }

    fn add(&mut self, so_far: Option<Var>, element: Option<Var>, rest: &[Var]) -> Var {
        let element = self.each.run(element, rest);
        match (so_far, &mut self.combine, self.fold) {
            (None, ..) => element,
            (so_far, Some(combine), _) => combine.run(so_far, &[element]),
            (Some(sum), None, Fold::Sum) => sum + element,
            (Some(most), None, Fold::Max) => most.max(element),
            (Some(least), None, Fold::Min) => least.min(element),
        }
    }
}
