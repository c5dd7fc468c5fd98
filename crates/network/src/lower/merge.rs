//! Merges an elementwise step into the step before it, so that the tensor between them never
//! leaves the cores. The arithmetic, with its rounding, stays as it was.

use crate::{
    format::Storage,
    plan::{Access, ArrayPlan, ArrayStep, Buffer, BufferId, Layer, Map},
    program::{Opcode, Program, Term},
    view::View,
};

/// The most register words that the tables of a merged program may take.
const MAP_WORDS: usize = 768;
/// The same after a product, whose accumulators and patches need the rest.
const EPILOGUE_WORDS: usize = 256;
/// The most inputs of a merged map, each of which holds a word while it is fetched ahead.
const MOST_INPUTS: usize = 12;
/// The most instructions of a merged program after a product, whose results need registers too.
const EPILOGUE_INSTRUCTIONS: usize = 256;

pub(super) fn merge(plan: &mut ArrayPlan) {
    let mut readers = vec![0; plan.buffers.len()];
    plan.steps()
        .flat_map(ArrayStep::reads)
        .chain(plan.results())
        .for_each(|buffer| readers[buffer] += 1);

    for layer in &mut plan.layers {
        drop_bypassed(layer, &mut readers);
    }
    let mut merged: Vec<Layer> = Vec::new();
    for mut layer in std::mem::take(&mut plan.layers) {
        let absorbs = |steps: &mut [ArrayStep], step: &ArrayStep| {
            steps.last_mut().is_some_and(|last| absorb(last, step, &plan.buffers, &readers))
        };
        for step in std::mem::take(&mut layer.steps) {
            if !absorbs(&mut layer.steps, &step) {
                layer.steps.push(step);
            }
        }
        // A layer joins the one before only as a whole, so each keeps a result to report on.
        if let (Some(previous), [only]) = (merged.last_mut(), &layer.steps[..])
            && absorbs(&mut previous.steps, only)
        {
            previous.join(layer);
        } else {
            merged.push(layer);
        }
    }
    plan.layers = merged;
}

/// A resampling step goes back to the input of the steps that spell it out, which are then unread.
fn drop_bypassed(layer: &mut Layer, readers: &mut [usize]) {
    if !layer.steps.iter().any(|step| matches!(step, ArrayStep::Resample(_))) {
        return;
    }
    for step in std::mem::take(&mut layer.steps).into_iter().rev() {
        if readers[step.writes()] > 0 || step.writes() == layer.stored.buffer {
            layer.steps.push(step);
        } else {
            step.reads().into_iter().for_each(|buffer| readers[buffer] -= 1);
        }
    }
    layer.steps.reverse();
}

/// Makes `earlier` do the work of `later` too, if it can.
fn absorb(
    earlier: &mut ArrayStep,
    later: &ArrayStep,
    buffers: &[Buffer],
    readers: &[usize],
) -> bool {
    let ArrayStep::Map(Map { inputs, taps: None, program: next, output }) = later else {
        return false;
    };
    let is_whole = |access: &Access| {
        access.view.is_contiguous() && access.view.len() == buffers[access.buffer].length
    };
    let between = earlier.writes();
    let (handed, others): (Vec<&Access>, Vec<&Access>) =
        inputs.iter().partition(|i| i.buffer == between);
    if handed.len() != readers[between] || !handed.iter().copied().chain([output]).all(is_whole) {
        return false;
    }
    // Inputs other than the one handed over are numbered on from `first`.
    let append = |program: &mut Program, first: usize| {
        let others_before =
            |input: usize| inputs[..input].iter().filter(|i| i.buffer != between).count();
        wrap(program, buffers[between].storage);
        program.then(next, |input| {
            (inputs[input].buffer != between).then(|| first + others_before(input))
        });
    };
    match earlier {
        _ if handed.is_empty() => false,
        ArrayStep::Product(product) => {
            let residuals: Vec<BufferId> =
                product.residual.into_iter().chain(others.iter().map(|o| o.buffer)).collect();
            let fits = product.program.table_words() + next.table_words() <= EPILOGUE_WORDS
                && product.program.instructions.len() + next.instructions.len()
                    <= EPILOGUE_INSTRUCTIONS;
            if !fits || residuals.len() > 1 || !others.iter().copied().all(is_whole) {
                return false;
            }
            append(&mut product.program, 1);
            (product.residual, product.output) = (residuals.first().copied(), output.buffer);
            true
        }
        ArrayStep::Map(map) => {
            let dims = map.output.view.dims.clone();
            let reshaped = |access: &&Access| {
                reshaped(&access.view, &dims).map(|view| Access { buffer: access.buffer, view })
            };
            let fits = is_whole(&map.output)
                && map.inputs.len() + others.len() <= MOST_INPUTS
                && map.program.table_words() + next.table_words() <= MAP_WORDS;
            let Some(others) =
                others.iter().map(reshaped).collect::<Option<Vec<_>>>().filter(|_| fits)
            else {
                return false;
            };
            append(&mut map.program, map.inputs.len());
            map.inputs.extend(others);
            map.output = Access::dense(output.buffer, &dims);
            true
        }
        _ => false,
    }
}

/// Storing an integer result wraps it, so the merged program must wrap it too.
fn wrap(program: &mut Program, storage: Storage) {
    if program.wraps && storage < Storage::I32 {
        let spare = Term::Number(32 - storage.bits() as i32);
        let raised = program.apply(Opcode::ShiftLeft, program.result, spare);
        program.result = program.apply(Opcode::ShiftRight, raised, spare);
    }
}

/// The same elements in the same order under `dims`, if a strided view can name them.
fn reshaped(view: &View, dims: &[usize]) -> Option<View> {
    let View { offset, dims: mut sizes, strides: mut steps } = view.simplified();
    let mut strides = vec![0; dims.len()];
    for (stride, &size) in strides.iter_mut().zip(dims).rev().filter(|(_, size)| **size > 1) {
        let (left, step) = (sizes.last_mut()?, steps.last_mut()?);
        if !left.is_multiple_of(size) {
            return None;
        }
        (*stride, *left, *step) = (*step, *left / size, *step * size as isize);
        if *left == 1 {
            sizes.pop();
            steps.pop();
        }
    }
    Some(View { offset, dims: dims.to_vec(), strides })
}
