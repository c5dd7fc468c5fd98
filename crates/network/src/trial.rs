//! One run of a plan, held against the float run.

use corefield_epu::{Epu, Profile};
use corefield_graph::{
    promise,
    report::{Measured, Total},
    workload::{Notify, Workload},
};

use crate::{
    Error, Event,
    accuracy::relative_error,
    calibrate::Range,
    columns,
    format::{Format, Storage, Words},
    graph::{Id, Primitive},
    plan::{Layer, Port},
    planner::Planned,
    precision::Formats,
    reference::Values,
    run::{Finished, Session, Stopped},
    tensor::Tensor,
};

pub(crate) type Trial = promise::Trial<Profile>;

pub(crate) fn run(
    workload: &Workload,
    epu: &Epu,
    Planned { plan, ranges }: &mut Planned,
    session: &mut Session,
    notify: Notify,
) -> Result<Trial, Error> {
    let Workload { model, graph, inputs, expected, .. } = workload;
    let formats = &Formats::new(graph, ranges.as_deref());
    plan.bind(graph, inputs).map_err(Error::new)?;
    let (total, inspect) = (plan.layers.len(), expected.is_some() && !epu.cycles_only());
    notify(Event::Running { done: 0, total });
    let (mut measures, mut start) = (Vec::new(), epu.profile().cycles());
    let (is_early, mut quantised) = (graph.up_to_quantisation(), Vec::new());
    let producers = graph.producers();
    epu.name_layers(plan.layers.iter().map(|layer| model.label(layer.nodes[0])));
    let finished = session.run(epu, plan, inspect, |index, layer: &Layer, words| {
        epu.name_phase(model.label(layer.nodes[0]), start);
        start = epu.profile().cycles();
        // A layer ends with the dequantiser that follows it, if there is one.
        let source = producers[layer.value]
            .map(|at| &graph.operations[at])
            .filter(|own| matches!(own.primitive, Primitive::Dequantise { .. }));
        if let Some(words) = words.as_ref().filter(|_| !layer.is_long)
            && is_early[source.map_or(layer.value, |own| own.inputs[0])]
        {
            let value = &graph.values[layer.value];
            quantised
                .push((layer.value, layer.stored.format.decode(words, value.dtype, &value.shape)));
        }
        measures.push(measure(expected.as_ref(), layer, words, formats));
        notify(Event::Running { done: index + 1, total });
    });
    let finished = finished.map_err(|Stopped { layer, fault }| match layer {
        Some(layer) => model.error_at(plan.layers[layer].nodes[0], fault),
        None => Error::at(model.path.display(), fault),
    })?;

    let ports = graph.outputs.iter().zip(&plan.outputs).filter(|_| !epu.cycles_only());
    let outputs: Vec<Tensor> = ports
        .flat_map(|(&(_, id), port)| match port {
            Some(port) => Some(decode(id, *port, &finished, formats)),
            None => graph.constant(id).cloned(),
        })
        .collect();
    let rows = (plan.layers.iter().zip(&finished.layers).zip(measures))
        .map(|((layer, outcome), measured)| columns::row(workload, layer, outcome, measured));
    let counts =
        finished.layers.iter().fold(Profile::default(), |sum, layer| sum + layer.profile.clone());
    let total = Total {
        machine: epu.config().name.clone(),
        clock_mhz: epu.config().clock_mhz,
        cycles: counts.cycles(),
        seconds: counts.seconds(),
        cells: columns::cells(&counts),
        counts,
    };
    Ok(Trial {
        verdicts: workload.verdicts(&outputs),
        outputs,
        rows: rows.collect(),
        total,
        quantised,
    })
}

fn measure(
    values: Option<&Values>,
    layer: &Layer,
    words: Option<Words>,
    formats: &Formats,
) -> Measured {
    let Some(values) = values else { return Measured::default() };
    let expected = |id: Id| values[id].as_ref().map(Tensor::floats).unwrap_or_default();
    let floor = |id: Id| formats.range(id).map_or(f64::MIN, Range::floor);
    let beyond =
        layer.roundings.iter().map(|&(id, format)| format.count_beyond(&expected(id), floor(id)));
    let error = |words: Words| {
        let Format { storage, scale, zero } = layer.stored.format;
        let found = match storage {
            Storage::F32 => words.map(|code| f32::from_bits(code as u32)),
            _ => words.map(move |code| (scale * (f64::from(code) - f64::from(zero))) as f32),
        };
        relative_error(&found, &expected(layer.value), floor(layer.value))
    };
    Measured { error: words.filter(|_| !layer.is_long).map(error), saturated: Some(beyond.sum()) }
}

pub(crate) fn decode(
    id: Id,
    Port { stored, high }: Port,
    finished: &Finished,
    formats: &Formats,
) -> Tensor {
    let (value, words) = (&formats.graph.values[id], &finished.results[&stored.buffer]);
    if let Some(high) = high {
        let [low, high] = [words, &finished.results[&high]].map(|words| words.map(i64::from));
        let numbers = low.iter().zip(high).map(|(low, high)| high << 32 | low & 0xffff_ffff);
        return Tensor::integer(value.dtype, &value.shape, numbers.collect());
    }
    let tensor = stored.format.decode(words, value.dtype, &value.shape);
    match formats.range(id).filter(|_| stored.format != Format::FLOAT) {
        Some(range) => range.restore(&tensor),
        None => tensor,
    }
}
