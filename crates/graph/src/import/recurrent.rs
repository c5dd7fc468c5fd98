//! `RNN`, `GRU` and `LSTM`, written out a step at a time.

use super::{
    builder::Builder,
    call::Call,
    elementwise::{activation, sigmoid},
    matrices::product,
};
use crate::{
    curve::{Curve, Function},
    error::{Checked, require},
    graph::{Binary, Id},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Plain,
    Gated,
    Memory,
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gated => 3,
            Self::Memory => 4,
        }
    }

    fn usual_activations(self) -> Vec<Curve> {
        let (gate, squash) = (Curve::of(sigmoid), Curve::of(|x| x.apply(Function::Tanh)));
        match self {
            Self::Plain => vec![squash],
            Self::Gated => vec![gate, squash],
            Self::Memory => vec![gate, squash.clone(), squash],
        }
    }
}

/// One direction of one layer.
struct Layer<'a> {
    call: &'a Call<'a>,
    hidden: usize,
    /// For each gate, the weights and the bias for the state.
    weights: Vec<(Id, Id)>,
    activations: &'a [Curve],
    peepholes: Option<Id>,
}

impl Layer<'_> {
    /// The state's part in the sum of a gate.
    fn recurrent(&self, b: &mut Builder, state: Id, gate: usize) -> Checked<Id> {
        let (weights, bias) = self.weights[gate];
        let sums = product(b, state, weights, true, b.dtype(state))?;
        b.binary(Binary::Add, sums, bias)
    }

    /// The activation with that number, of the sum of a gate's part of `input` and `more`.
    fn gate(
        &self,
        b: &mut Builder,
        input: Id,
        gate: usize,
        more: Id,
        activation: usize,
    ) -> Checked<Id> {
        let own = b.slice(input, 1, gate * self.hidden, self.hidden)?;
        let (sum, limit) =
            (b.binary(Binary::Add, own, more)?, self.call.float("clip", f64::INFINITY));
        b.curve(sum, |x| x.max(-limit).min(limit).then(self.activations[activation].clone()))
    }

    fn gated_step(&self, b: &mut Builder, input: Id, state: Id) -> Checked<Id> {
        let sums = [self.recurrent(b, state, 0)?, self.recurrent(b, state, 1)?];
        let (update, reset) =
            (self.gate(b, input, 0, sums[0], 0)?, self.gate(b, input, 1, sums[1], 0)?);
        let remembered = if self.call.flag("linear_before_reset") {
            let sum = self.recurrent(b, state, 2)?;
            b.binary(Binary::Mul, reset, sum)?
        } else {
            let kept = b.binary(Binary::Mul, reset, state)?;
            self.recurrent(b, kept, 2)?
        };
        let fresh = self.gate(b, input, 2, remembered, 1)?;
        let difference = b.binary(Binary::Sub, state, fresh)?;
        let kept = b.binary(Binary::Mul, update, difference)?;
        b.binary(Binary::Add, fresh, kept)
    }

    /// ONNX orders the gates as input, output, forget and cell.
    fn memory_step(&self, b: &mut Builder, input: Id, state: Id, memory: Id) -> Checked<[Id; 2]> {
        let gate = |b: &mut Builder, gate: usize, memory: Id| {
            let mut sum = self.recurrent(b, state, gate)?;
            if let Some(peepholes) = self.peepholes.filter(|_| gate < 3) {
                let own = b.slice(peepholes, 0, gate * self.hidden, self.hidden)?;
                let seen = b.binary(Binary::Mul, memory, own)?;
                sum = b.binary(Binary::Add, sum, seen)?;
            }
            self.gate(b, input, gate, sum, usize::from(gate == 3))
        };
        let (admit, fresh) = (gate(b, 0, memory)?, gate(b, 3, memory)?);
        let keep = match self.call.flag("input_forget") {
            true => b.curve(admit, |x| 1.0 - x.clone())?,
            false => gate(b, 2, memory)?,
        };
        let (kept, admitted) =
            (b.binary(Binary::Mul, keep, memory)?, b.binary(Binary::Mul, admit, fresh)?);
        let memory = b.binary(Binary::Add, kept, admitted)?;
        let (show, squashed) =
            (gate(b, 1, memory)?, b.curve(memory, |_| self.activations[2].clone())?);
        Ok([b.binary(Binary::Mul, show, squashed)?, memory])
    }
}

fn activations(call: &Call, cell: Cell, directions: usize) -> Checked<Vec<Curve>> {
    let usual = vec![cell.usual_activations(); directions].concat();
    let Some(names) = call.attribute("activations") else { return Ok(usual) };
    require!(names.texts.len() >= usual.len(), "it needs {} activations", usual.len());
    let known =
        |name: &String| activation(name).ok_or(format!("its activation `{name}` is not supported"));
    names.texts[..usual.len()].iter().map(known).collect()
}

/// One direction's part of the input at `index`, whose first axis is the direction.
fn part(b: &mut Builder, x: Option<Id>, direction: usize, shape: &[usize]) -> Checked<Option<Id>> {
    let own = x.map(|x| b.slice(x, 0, direction, 1)).transpose()?;
    own.map(|own| b.reshape(own, shape)).transpose()
}

pub(super) fn recurrent(b: &mut Builder, call: &Call, cell: Cell) -> Checked<Vec<Id>> {
    let (x, weights) = (b.real(call.input(0)?)?, [call.input(1)?, call.input(2)?]);
    require!(
        [x, weights[0], weights[1]].iter().all(|&own| b.rank(own) == 3),
        "its first three inputs must have 3 axes"
    );
    let by_batch = call.flag("layout");
    let swap = |b: &mut Builder, x: Id| {
        if by_batch && b.rank(x) == 3 { b.transpose(x, &[1, 0, 2]) } else { Ok(x) }
    };
    let x = swap(b, x)?;
    let (shape, hidden, dtype) = (b.shape(x), b.shape(weights[1])[2], b.dtype(x));
    let (steps, batch, width) = (shape[0], shape[1], cell.gates() * hidden);
    require!(steps > 0 && hidden > 0, "it has no steps or no state");
    let reversals: &[bool] = match call.text("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => return Err(format!("its direction `{other}` is unknown")),
    };
    let activations = activations(call, cell, reversals.len())?;
    let lengths = call.optional(4).map(|lengths| b.reshape(lengths, &[batch, 1])).transpose()?;
    let (mut sequences, mut finals) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (direction, &reverses) in reversals.iter().enumerate() {
        let mut or_zeros = |x: Option<Id>, shape: &[usize]| match part(b, x, direction, shape)? {
            Some(own) => Ok(own),
            None => b.filled(dtype, shape, 0.0),
        };
        let (for_input, for_state) = (
            or_zeros(Some(weights[0]), &[width, shape[2]])?,
            or_zeros(Some(weights[1]), &[width, hidden])?,
        );
        let biases = or_zeros(call.optional(3), &[2 * width])?;
        let mut states = [x; 2];
        for (state, index) in states.iter_mut().zip([5, 6]) {
            let given = call.optional(index).map(|given| swap(b, given)).transpose()?;
            *state = part(b, given, direction, &[batch, hidden])?
                .map_or_else(|| b.filled(dtype, &[batch, hidden], 0.0), Ok)?;
        }
        let gate = |gate: usize| {
            Ok((
                b.slice(for_state, 0, gate * hidden, hidden)?,
                b.slice(biases, 0, width + gate * hidden, hidden)?,
            ))
        };
        let layer = Layer {
            call,
            hidden,
            weights: (0..cell.gates()).map(gate).collect::<Checked<_>>()?,
            activations: &activations[direction * activations.len() / reversals.len()..],
            peepholes: part(b, call.optional(7), direction, &[3 * hidden])?,
        };
        let (inputs, bias) =
            (product(b, x, for_input, true, dtype)?, b.slice(biases, 0, 0, width)?);
        let inputs = b.binary(Binary::Add, inputs, bias)?;
        let mut outputs = vec![x; steps];
        for step in (0..steps).map(|turn| if reverses { steps - 1 - turn } else { turn }) {
            let input = b.slice(inputs, 0, step, 1)?;
            let input = b.reshape(input, &[batch, width])?;
            let mut next = match cell {
                Cell::Plain => {
                    let sum = layer.recurrent(b, states[0], 0)?;
                    [layer.gate(b, input, 0, sum, 0)?, states[1]]
                }
                Cell::Gated => [layer.gated_step(b, input, states[0])?, states[1]],
                Cell::Memory => layer.memory_step(b, input, states[0], states[1])?,
            };
            let mut output = next[0];
            // Past the end of its own sequence, an item keeps its state and gives zeros.
            if let Some(lengths) = lengths {
                let (now, zero) = (b.number(lengths, step as f64), b.number(x, 0.0));
                let runs = b.binary(Binary::Less, now, lengths)?;
                output = b.select(runs, output, zero)?;
                next = [b.select(runs, next[0], states[0])?, b.select(runs, next[1], states[1])?];
            }
            (outputs[step], states) = (b.reshape(output, &[1, 1, batch, hidden])?, next);
        }
        sequences.push(b.concat(&outputs, 0)?);
        for (all, mut state) in finals.iter_mut().zip(states) {
            // An item with no steps at all ends with zeros, whatever it began with.
            if let Some(lengths) =
                lengths.filter(|_| call.optional(5).or(call.optional(6)).is_some())
            {
                let (is_empty, zero) = (b.not(lengths)?, b.number(x, 0.0));
                state = b.select(is_empty, zero, state)?;
            }
            all.push(b.reshape(state, &[1, batch, hidden])?);
        }
    }
    let sequence = b.concat(&sequences, 1)?;
    let mut results = vec![if by_batch { b.transpose(sequence, &[2, 0, 1, 3])? } else { sequence }];
    for states in &finals[..1 + usize::from(cell == Cell::Memory)] {
        let joined = b.concat(states, 0)?;
        results.push(swap(b, joined)?);
    }
    Ok(results)
}
