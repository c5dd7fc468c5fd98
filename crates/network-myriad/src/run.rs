//! One run of a lowered network on the chip, held against the float run.

use std::ops::Range;

use corefield_graph::{
    Error, Event,
    accuracy::relative_error,
    promise::Trial,
    report::Measured,
    tensor::Tensor,
    workload::{Notify, Workload},
};
use corefield_myriad::{Fault, Myriad, Usage};

use crate::{
    columns::Counts,
    kernels::{Ddr, Resources},
    lower::{Layer, Location, Lowered},
    storage::{Storage, Stored},
};

/// The sizes from which fp16 rounds to infinity.
const FP16_OVERFLOW: Range<f32> = 65520.0..f32::INFINITY;

/// Why a run ended early.
pub(crate) enum Stop {
    /// At a value that more accurate formats might not give.
    Data(Error),
    /// At a limit of the chip or of the run, or at an interruption.
    Chip(Error),
}

/// A fault without the lines of our kernels' source, which would tell a network's user nothing.
fn cause(fault: &Fault) -> String {
    fault.to_string().lines().next().unwrap_or_default().to_owned()
}

/// Each buffer's bytes within one block of DDR. Inputs and constants have places of their own, and
/// any other buffer takes the first gap that is free from its first kernel to its last.
fn place(lowered: &Lowered) -> Vec<Range<usize>> {
    let Lowered { buffers, layers, outputs } = lowered;
    let bytes = |at: usize| (buffers[at].length * buffers[at].storage.bytes()).next_multiple_of(16);
    let kernels = || layers.iter().flat_map(|layer| &layer.kernels).enumerate();
    let mut last_uses = vec![0; buffers.len()];
    for (index, kernel) in kernels() {
        kernel.tensors().iter().for_each(|stored| last_uses[stored.buffer] = index);
    }
    for output in outputs {
        if let Location::Ddr(stored) = output {
            last_uses[stored.buffer] = usize::MAX;
        }
    }
    let (mut places, mut given) = (vec![None; buffers.len()], 0);
    for at in (0..buffers.len()).filter(|&at| buffers[at].contents.is_some()) {
        places[at] = Some(given..given + bytes(at));
        given += bytes(at);
    }
    // The live buffers, in the order of their addresses.
    let mut live: Vec<(usize, Range<usize>)> = Vec::new();
    for (index, kernel) in kernels() {
        live.retain(|&(buffer, _)| last_uses[buffer] >= index);
        for Stored { buffer, .. } in kernel.tensors() {
            places[buffer].get_or_insert_with(|| {
                let start_of =
                    |gap: usize| gap.checked_sub(1).map_or(given, |before| live[before].1.end);
                let fits = |&gap: &usize| start_of(gap) + bytes(buffer) <= live[gap].1.start;
                let gap = (0..live.len()).find(fits).unwrap_or(live.len());
                let place = start_of(gap)..start_of(gap) + bytes(buffer);
                live.insert(gap, (buffer, place.clone()));
                place
            });
        }
    }
    places.into_iter().map(Option::unwrap_or_default).collect()
}

/// Resets the chip and runs the network on it. Without a float run, it only counts cycles.
pub(crate) fn run(
    chip: &mut Myriad,
    workload: &Workload,
    lowered: Lowered,
    notify: Notify,
) -> Result<Trial<Usage>, Stop> {
    let Workload { model, graph, expected, .. } = workload;
    chip.reset();
    chip.set_cycles_only(expected.is_none());
    let places = place(&lowered);
    let block = chip.ddr::<u8>(places.iter().map(|place| place.end).max().unwrap_or(0));
    let block =
        block.map_err(|fault| Stop::Chip(Error::at(model.path.display(), cause(&fault))))?;
    let ddr: Ddr = places.into_iter().map(|place| block.slice(place)).collect();
    for (buffer, &place) in lowered.buffers.iter().zip(&*ddr).filter(|_| expected.is_some()) {
        if let Some(contents) = &buffer.contents {
            buffer.storage.write(chip, place, contents);
        }
    }

    let resources = Resources { shaves: chip.shave_count(), cmx_bytes: chip.cmx_free_bytes()[0] };
    let (total, is_early, producers) =
        (lowered.layers.len(), graph.up_to_quantisation(), graph.producers());
    let (mut rows, mut quantised, mut all) = (Vec::new(), Vec::new(), Counts::new(chip));
    notify(Event::Running { done: 0, total });
    for Layer { nodes, kernels, value, stored } in lowered.layers {
        let (start, mut counts) = (chip.cycles(), Counts::new(chip));
        kernels.iter().for_each(|kernel| counts.expect(kernel));
        chip.enter_layer(model.label(nodes[0]));
        let mapping = chip.run(async |leon| {
            leon.start_layer();
            let mut mapping = None;
            for kernel in kernels {
                mapping = kernel.run(leon, &ddr, resources).await?.or(mapping);
            }
            Ok(mapping)
        });
        chip.name_phase(model.label(nodes[0]), start);
        let mapping = mapping
            .map_err(|fault| Stop::Chip(model.error_at(nodes[0], cause(&fault))))?
            .map_err(|problem: String| Stop::Data(model.error_at(nodes[0], problem)))?;

        let mut measured = Measured::default();
        if let Some(expected) = expected.as_ref().and_then(|values| values[value].as_ref()) {
            let found = stored.storage.read(chip, stored.locate(&ddr), &graph.values[value]);
            measured = measure(&found, expected, stored.storage);
            // A quantiser's codes count, and so does what a dequantiser makes of them.
            let source = producers[value].map_or(value, |at| graph.operations[at].inputs[0]);
            if is_early[value] || is_early[source] && !graph.varies(source) {
                quantised.push((value, found));
            }
        }
        all.include(&counts);
        rows.push(counts.row(chip, workload, (&nodes, value, stored.storage), mapping, measured));
        notify(Event::Running { done: rows.len(), total });
    }

    let read = |(location, &(_, id)): (Location, &(String, usize))| match location {
        Location::Host(tensor) => tensor,
        Location::Ddr(stored) => stored.storage.read(chip, stored.locate(&ddr), &graph.values[id]),
    };
    let outputs: Vec<Tensor> = lowered
        .outputs
        .into_iter()
        .zip(&graph.outputs)
        .filter(|_| expected.is_some())
        .map(read)
        .collect();
    Ok(Trial {
        verdicts: workload.verdicts(&outputs),
        outputs,
        rows,
        total: all.total(chip),
        quantised,
    })
}

fn measure(found: &Tensor, expected: &Tensor, storage: Storage) -> Measured {
    let expected = expected.floats();
    let overflows = |value: &&f32| storage == Storage::F16 && FP16_OVERFLOW.contains(&value.abs());
    Measured {
        error: (storage != Storage::I64)
            .then(|| relative_error(&found.floats(), &expected, f64::MIN)),
        saturated: Some(expected.iter().filter(overflows).count()),
    }
}
