//! Choosing each real tensor's number format.

use crate::{
    calibrate::{Calibration, Range},
    format::{Format, Storage},
    graph::{Binary, Curve, Graph, Id, Operation, Primitive},
};

pub(super) struct Precision<'a> {
    graph: &'a Graph,
    calibration: Option<&'a Calibration>,
    /// The most relative error that rounding one tensor to 8 bits may add.
    pub tolerance: f64,
    /// Formats that the model itself fixes, by quantising the tensor for every reader.
    pinned: Vec<Option<Format>>,
    /// Tensors whose readers magnify errors, and which therefore get 16 bits.
    delicate: Vec<bool>,
}

impl<'a> Precision<'a> {
    pub fn new(graph: &'a Graph, calibration: Option<&'a Calibration>, tolerance: f64) -> Self {
        let (pinned, delicate) = (pinned_formats(graph), delicate_values(graph));
        Self { graph, calibration, tolerance, pinned, delicate }
    }

    pub fn range(&self, id: Id) -> Option<&'a Range> {
        self.calibration?.range(self.graph.values[id].key)
    }

    pub fn pinned(&self, id: Id) -> Option<Format> {
        self.pinned[id]
    }

    /// The format in which to store a new value; none if that takes a calibration.
    pub fn format(&self, id: Id) -> Option<Format> {
        let dtype = self.graph.values[id].dtype;
        if !dtype.is_float() {
            return Some(Format::integer(dtype));
        }
        self.pinned[id].or_else(|| self.range(id).map(|range| self.format_for(id, range)))
    }

    pub fn format_for(&self, id: Id, range: &Range) -> Format {
        if self.graph.values[id].len() == 1 {
            // One word costs nothing, and a lone statistic varies more between inputs than a range.
            return Format::fixed_point(Storage::I32, 23, 64.0 * range.magnitude());
        }
        let narrow = self.eight_bits(range).filter(|_| !self.delicate[id]);
        narrow.unwrap_or_else(|| Format::sixteen_bits(range))
    }

    /// The 8-bit format for `range`, if it loses little enough.
    pub fn eight_bits(&self, range: &Range) -> Option<Format> {
        let format = Format::eight_bits(range);
        self.tolerates(range.signal_and_noise(format.scale)).then_some(format)
    }

    pub fn tolerates(&self, (signal, noise): (f64, f64)) -> bool {
        self.tolerance.is_infinite() || noise < self.tolerance * self.tolerance * signal
    }
}

fn pinned_formats(graph: &Graph) -> Vec<Option<Format>> {
    // The outer `None` means that no reader has been seen yet.
    let mut wishes: Vec<Option<Option<Format>>> = vec![None; graph.values.len()];
    graph.outputs.iter().for_each(|&(_, id)| wishes[id] = Some(None));
    for Operation { primitive, inputs, output, .. } in graph.operations.iter().rev() {
        let wish = match *primitive {
            Primitive::Quantise { scale, zero } => {
                Some(Format::integer(graph.values[*output].dtype).dequantised(scale, zero))
            }
            Primitive::Concat { .. } | Primitive::Place { .. } => wishes[*output].flatten(),
            _ => wishes[*output].flatten().filter(|_| primitive.selects()),
        };
        for &input in inputs {
            wishes[input] = Some(wish.filter(|_| wishes[input].is_none_or(|other| other == wish)));
        }
    }
    wishes.into_iter().map(Option::flatten).collect()
}

fn delicate_values(graph: &Graph) -> Vec<bool> {
    let mut delicate = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|&(_, id)| delicate[id] = true);
    for Operation { primitive, inputs, output, .. } in graph.operations.iter().rev() {
        let magnifies = match primitive {
            // Sums of many products average the errors of their inputs out.
            Primitive::Conv(_) => false,
            Primitive::MatMul(_) => graph.constant(inputs[1]).is_none(),
            Primitive::Softmax(_)
            | Primitive::Normalise { .. }
            | Primitive::Cast
            | Primitive::Round(_)
            | Primitive::Quantise { .. }
            | Primitive::Binary(Binary::Div | Binary::Equal | Binary::Less) => true,
            Primitive::Curve(curve) if !is_gentle(curve) => true,
            _ => delicate[*output],
        };
        inputs.iter().for_each(|&input| delicate[input] |= magnifies);
    }
    delicate
}

/// Whether a curve is nowhere much steeper than 1, like the usual activations.
fn is_gentle(curve: &Curve) -> bool {
    const STEP: f64 = 1.0 / 8.0;
    let rise =
        |position: i32| curve(f64::from(position + 1) * STEP) - curve(f64::from(position) * STEP);
    (-64..64).all(|position| rise(position).abs() < 2.0 * STEP)
}
