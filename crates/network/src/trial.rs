//! One run of a plan, held against the float run.

use corefield_epu::Epu;

use crate::{
    Error, Event,
    calibrate::Range,
    format::{Format, Words},
    graph::{Graph, Id, Primitive},
    onnx::Model,
    plan::{Layer, Method, Plan, Port},
    precision::{Formats, Verdict, judge, relative_error},
    reference::{self, Values},
    report::{Measured, Row},
    run::{self, Finished, Stopped},
    tensor::Tensor,
};

/// A graph with its inputs, on which plans are tried.
#[derive(Clone, Copy)]
pub(crate) struct Bench<'a> {
    pub model: &'a Model,
    pub graph: &'a Graph,
    /// In the graph's own order.
    pub inputs: &'a [Tensor],
    /// The float run on those inputs, if there was one.
    pub expected: Option<&'a Values>,
}

/// What a layer did to the accuracy of a run.
pub(crate) struct Suspect {
    pub nodes: Vec<usize>,
    pub value: Id,
    pub method: Option<Method>,
    pub measured: Measured,
}

pub(crate) struct Trial {
    /// Each of the graph's outputs; nothing after a cycles-only run.
    pub outputs: Vec<Tensor>,
    /// The same against the float run, if there was one.
    pub verdicts: Vec<Verdict>,
    pub rows: Vec<Row>,
    pub layers: Vec<Suspect>,
    /// The layers' results up to the model's last own quantisation, if there was a float run.
    pub quantised: Vec<(Id, Tensor)>,
}

impl Bench<'_> {
    pub fn run(
        &self,
        epu: &Epu,
        mut plan: Plan,
        formats: &Formats,
        notify: &mut dyn FnMut(Event),
    ) -> Result<Trial, Error> {
        let Self { model, graph, .. } = *self;
        plan.bind(graph, self.inputs).map_err(Error::new)?;
        let (total, inspect) = (plan.layers.len(), self.expected.is_some() && !epu.cycles_only());
        notify(Event::Running { done: 0, total });
        let (mut layers, mut start) = (Vec::new(), epu.profile().cycles());
        let (is_early, mut quantised) = (graph.up_to_quantisation(), Vec::new());
        let producers = graph.producers();
        epu.name_layers(plan.layers.iter().map(|layer| model.nodes[layer.nodes[0]].name.as_str()));
        let finished = run::run(epu, &mut plan, inspect, |index, layer: &Layer, words| {
            let node = &model.nodes[layer.nodes[0]];
            epu.name_phase(if node.name.is_empty() { &node.operator } else { &node.name }, start);
            start = epu.profile().cycles();
            // A layer ends with the dequantiser that follows it, if there is one.
            let source = producers[layer.value]
                .map(|at| &graph.operations[at])
                .filter(|own| matches!(own.primitive, Primitive::Dequantise { .. }));
            if let Some(words) = words.as_ref().filter(|_| !layer.is_long)
                && is_early[source.map_or(layer.value, |own| own.inputs[0])]
            {
                let value = &graph.values[layer.value];
                quantised.push((
                    layer.value,
                    layer.stored.format.decode(words, value.dtype, &value.shape),
                ));
            }
            let measured = self.measure(layer, words, formats);
            layers.push(Suspect {
                nodes: layer.nodes.clone(),
                value: layer.value,
                method: layer.method,
                measured,
            });
            notify(Event::Running { done: index + 1, total });
        });
        let finished = finished.map_err(|Stopped { layer, fault }| match layer {
            Some(layer) => model.error_at(plan.layers[layer].nodes[0], fault),
            None => Error::at(model.path.display(), fault),
        })?;

        let ports = graph.outputs.iter().zip(&plan.outputs).filter(|_| !epu.cycles_only());
        let outputs: Vec<Tensor> = ports
            .flat_map(|(&(_, id), port)| match port {
                Some(port) => Some(self.decode(id, *port, &finished, formats)),
                None => graph.constant(id).cloned(),
            })
            .collect();
        let rows = (plan.layers.iter().zip(finished.layers).zip(&layers))
            .map(|((layer, outcome), own)| Row::new(model, graph, layer, outcome, own.measured));
        Ok(Trial {
            verdicts: self.verdicts(&outputs),
            outputs,
            rows: rows.collect(),
            layers,
            quantised,
        })
    }

    fn measure(&self, layer: &Layer, words: Option<Words>, formats: &Formats) -> Measured {
        let Some(values) = self.expected else { return Measured::default() };
        let expected = |id: Id| values[id].as_ref().map(Tensor::floats).unwrap_or_default();
        let floor = |id: Id| formats.range(id).map_or(f64::MIN, Range::floor);
        let beyond = layer
            .roundings
            .iter()
            .map(|&(id, format)| format.count_beyond(&expected(id), floor(id)));
        let error = |words: Words| {
            let found = words.map(|code| layer.stored.format.value(code) as f32);
            relative_error(&found, &expected(layer.value), floor(layer.value))
        };
        Measured {
            error: words.filter(|_| !layer.is_long).map(error),
            saturated: Some(beyond.sum()),
        }
    }

    fn decode(
        &self,
        id: Id,
        Port { stored, high }: Port,
        finished: &Finished,
        formats: &Formats,
    ) -> Tensor {
        let (value, words) = (&self.graph.values[id], &finished.results[&stored.buffer]);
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

    /// The outputs against a float run that starts from the trial's own quantised values, so that
    /// only the errors made after the model's last quantisation show.
    pub fn verdicts_on_tail(&self, trial: &Trial) -> Result<Vec<Verdict>, Error> {
        let values = reference::run_from(self.graph, self.inputs, &trial.quantised)
            .map_err(|(node, problem)| self.model.error_at(node, problem))?;
        let verdict = |(found, &(_, id)): (&Tensor, &(String, Id))| {
            let expected = values[id].as_ref()?;
            Some(if found.dtype.is_float() {
                judge(found, expected)
            } else {
                Verdict::exact(found, expected)
            })
        };
        Ok(trial.outputs.iter().zip(self.graph.own_outputs()).flat_map(verdict).collect())
    }

    /// `outputs` against the float run's. Integers that follow from the model's own quantisation
    /// stand for real numbers, and are judged as such.
    pub fn verdicts(&self, outputs: &[Tensor]) -> Vec<Verdict> {
        let (graph, quantised) = (self.graph, self.graph.after_quantisation());
        let verdict = |(index, (found, &(_, id))): (usize, (&Tensor, &(String, Id)))| {
            let expected = self.expected?[id].as_ref()?;
            Some(match index.checked_sub(graph.own_outputs().len()) {
                Some(assumption) => Verdict::exact(found, &graph.assumed[assumption]),
                None if found.dtype.is_float() || quantised[id] => judge(found, expected),
                None => Verdict::exact(found, expected),
            })
        };
        outputs.iter().zip(&graph.outputs).enumerate().flat_map(verdict).collect()
    }
}
