//! Primitives in software floating point: the last rung, which needs no calibration.

use super::{Lowered, Lowering, folds::Reduction};
use crate::{
    format::{Format, Storage},
    graph::{Binary, Fold, Id, Operation, Primitive, Slide},
    plan::{Access, ArrayStep, BufferId, Map, Stored, Taps},
    program::{Float, Long, Program, Word},
    tensor::DType,
    view::View,
    windows::Windows,
};

/// The program that folds two floats into one.
pub(super) fn combining(operator: Binary) -> Program {
    Program::on_words(|[a, b]| Float(a).with(operator, Float(b)).0).tidied()
}

impl Reduction {
    /// A fold of floats, each of which `each` makes from its code.
    pub fn of_floats(
        fold: Fold,
        source: BufferId,
        dims: [usize; 3],
        each: impl for<'a> FnOnce(Word<'a>) -> Float<'a>,
        finish: impl for<'a> FnOnce(Float<'a>) -> Word<'a>,
    ) -> Self {
        let plain = Self::new(fold, source, dims);
        if fold == Fold::Sum {
            let each = Program::on_words(|[code]| each(code).0);
            let finish = Program::on_words(|[sum]| finish(Float(sum)));
            return Self { each, finish, combine: Some(combining(Binary::Add)), ..plain };
        }
        let each = Program::on_words(|[code]| each(code).key_for(fold));
        Self { each, finish: Program::on_words(|[key]| finish(Float::from_key(key))), ..plain }
    }
}

impl Lowering<'_> {
    /// Whether an operation is one that computes, and cannot do so in fixed point.
    pub(super) fn needs_floats(&self, operation: &Operation) -> bool {
        let Operation { primitive, inputs, output, .. } = operation;
        // The least type that fixed point cannot serve. Tables and sums take 16 bits at most.
        let limit = match primitive {
            Primitive::Binary(Binary::Rem | Binary::Pow) | Primitive::OrderKey { .. } => {
                return true;
            }
            Primitive::Normalise { .. } if self.choice.normalises_words => Storage::F32,
            Primitive::Curve(_)
            | Primitive::Softmax(_)
            | Primitive::Normalise { .. }
            | Primitive::Reduce { fold: Fold::Sum, .. }
            | Primitive::Pool { fold: Fold::Sum, .. } => Storage::I32,
            Primitive::Binary(_)
            | Primitive::Affine
            | Primitive::Where
            | Primitive::Round(_)
            | Primitive::Cast
            | Primitive::Reduce { .. }
            | Primitive::Pool { .. } => Storage::F32,
            _ => return false,
        };
        let real = inputs.iter().filter(|&&id| self.graph.varies(id));
        let types = real.flat_map(|&id| self.stored[id]).map(|stored| stored.format.storage);
        types.chain(self.formats.width(self.choice, *output)).any(|storage| storage >= limit)
    }

    pub(super) fn in_floats(&mut self, operation: &Operation) -> Lowered<Stored> {
        let (x, output) = (operation.inputs[0], operation.output);
        let is_selection = operation.primitive.selects();
        let format = if is_selection { Format::FLOAT } else { self.format(output)? };
        let buffer = match operation.primitive {
            Primitive::Reduce { fold, dims, factor } => {
                let x = self.stored(x)?;
                self.fold_floats(fold, x, dims, factor, format)
            }
            Primitive::Pool { fold, ref slides } => {
                self.pool_floats(operation, fold, slides, format)?
            }
            Primitive::Softmax(dims) => self.softmax_floats(x, dims, format)?,
            Primitive::Normalise { length, centred, epsilon } => {
                self.normalise_floats(x, length, centred, epsilon, format)?
            }
            _ => self.map_floats(operation, format)?,
        };
        Ok(Stored { buffer, format })
    }

    /// An elementwise operation, whose result may also be a truth or another integer.
    fn map_floats(&mut self, operation: &Operation, format: Format) -> Lowered<BufferId> {
        let (graph, mut program, mut inputs) = (self.graph, Program::default(), Vec::new());
        let output = &graph.values[operation.output];
        let mut operands = [0.into(); 3];
        for (operand, &id) in operands.iter_mut().zip(&operation.inputs) {
            let (constant, is_real) = (graph.constant(id), graph.values[id].dtype.is_float());
            if let Some(number) = constant.and_then(|constant| constant.only()) {
                *operand = Format::FLOAT.code(number).into();
                continue;
            }
            let Stored { buffer, format } = match constant {
                Some(_) if is_real => self.stored_as(id, Format::FLOAT)?,
                _ => self.stored(id)?,
            };
            let code = program.load(inputs.len());
            let is_condition = graph.values[id].dtype == DType::Bool && operation.inputs.len() > 1;
            *operand = program.write([code], |[code]| {
                if is_condition { code } else { Float::decode(code, format).0 }
            });
            inputs.push(Access {
                buffer,
                view: View::broadcast(&graph.values[id].shape, &output.shape),
            });
        }
        let scalar = |position: usize| graph.constant(operation.inputs[position])?.only();
        program.result = program.write(operands, |words| {
            let [x, second, third] = words.map(Float);
            let real = match &operation.primitive {
                Primitive::Binary(operator) if operator.compares() => {
                    return x.with(*operator, second).0;
                }
                Primitive::OrderKey { .. } => return x.key_for(Fold::Max),
                Primitive::Cast if output.dtype == DType::Bool => return x.size().min(1),
                Primitive::Cast if !output.dtype.is_float() => {
                    return super::long::wrapped(Long::from_float(x), output.dtype).low
                        + format.zero;
                }
                &Primitive::Binary(operator) => x.with(operator, second),
                Primitive::Where => Float(x.0.if_equal(0, third.0, second.0)),
                Primitive::Curve(curve) => x.curve(curve),
                &Primitive::Round(direction) => x.round(direction),
                Primitive::Affine => {
                    let scaled = if scalar(1) == Some(1.0) { x } else { x * second };
                    if scalar(2) == Some(0.0) { scaled } else { scaled + third }
                }
                _ => x,
            };
            real.clamp(operation.clamp).encode(format)
        });
        Ok(self.map(inputs, program, &output.shape, format.storage))
    }

    fn fold_floats(
        &mut self,
        fold: Fold,
        x: Stored,
        dims: [usize; 3],
        factor: f64,
        format: Format,
    ) -> BufferId {
        // Dividing by the count keeps the mean of whole numbers exact.
        let count = factor.recip().round() as f32;
        let reduction = Reduction::of_floats(
            fold,
            x.buffer,
            dims,
            |code| Float::decode(code, x.format),
            |total| if count == 1.0 { total } else { total / total.number(count) }.encode(format),
        );
        self.run_reduction(Reduction { storage: format.storage, ..reduction })
    }

    fn pool_floats(
        &mut self,
        operation: &Operation,
        fold: Fold,
        slides: &[Slide],
        format: Format,
    ) -> Lowered<BufferId> {
        let x = self.stored_as(operation.inputs[0], Format::FLOAT)?;
        let windows = Windows::new(self.graph.values[operation.inputs[0]].len(), slides);
        let neutral = Format::FLOAT.code(if fold == Fold::Sum { 0.0 } else { f64::NEG_INFINITY });
        let (buffer, shape) = (self.padded(x, &windows, neutral), windows.corners.dims.clone());
        let mut inputs = vec![Access { buffer, view: windows.corners }];
        if let Some(&factors) = operation.inputs.get(1) {
            let own = &self.graph.values[factors].shape;
            let buffer = self.stored_as(factors, Format::FLOAT)?.buffer;
            inputs.push(Access { buffer, view: View::broadcast(own, &shape) });
        }
        let Reduction { each, combine, finish: program, .. } = Reduction::of_floats(
            fold,
            buffer,
            [1; 3],
            |code| Float::decode(code, Format::FLOAT),
            |total| {
                if fold == Fold::Sum { total * Float(total.0.input(1)) } else { total }
                    .encode(format)
            },
        );
        let buffer = self.buffer(format.storage, shape.iter().product());
        let taps = Some(Taps { fold, combine, offsets: windows.taps, each });
        self.steps.push(ArrayStep::Map(Map {
            inputs,
            taps,
            program,
            output: Access::dense(buffer, &shape),
        }));
        Ok(buffer)
    }

    /// Each of `x`'s elements less its row's entry in `rows`, and then whatever `finish` does.
    fn less_rows(
        &mut self,
        x: Stored,
        rows: BufferId,
        dims: [usize; 3],
        finish: impl for<'a> FnOnce(Float<'a>) -> Float<'a>,
    ) -> Stored {
        let program =
            Program::on_words(|[code, row]| finish(Float::decode(code, x.format) - Float(row)).0);
        Stored {
            buffer: self.map_rows(x.buffer, &[rows], dims, program, Storage::F32),
            format: Format::FLOAT,
        }
    }

    /// Each of `x`'s elements over its row's entry in `rows`.
    fn over_rows(
        &mut self,
        x: Stored,
        rows: BufferId,
        dims: [usize; 3],
        format: Format,
    ) -> BufferId {
        let program = Program::on_words(|[code, row]| {
            (Float::decode(code, x.format) / Float(row)).encode(format)
        });
        self.map_rows(x.buffer, &[rows], dims, program, format.storage)
    }

    fn softmax_floats(&mut self, x: Id, dims: [usize; 3], format: Format) -> Lowered<BufferId> {
        let x = self.stored(x)?;
        let peaks = self.fold_floats(Fold::Max, x, dims, 1.0, Format::FLOAT);
        let powers = self.less_rows(x, peaks, dims, |below_peak| below_peak.exp());
        let sums = self.fold_floats(Fold::Sum, powers, dims, 1.0, Format::FLOAT);
        Ok(self.over_rows(powers, sums, dims, format))
    }

    fn normalise_floats(
        &mut self,
        x: Id,
        length: usize,
        centred: bool,
        epsilon: f64,
        format: Format,
    ) -> Lowered<BufferId> {
        let (dims, mut x) = ([self.graph.values[x].len() / length, length, 1], self.stored(x)?);
        if centred {
            let means =
                self.fold_floats(Fold::Sum, x, dims, (length as f64).recip(), Format::FLOAT);
            x = self.less_rows(x, means, dims, |deviation| deviation);
        }
        let spreads = self.run_reduction(Reduction::of_floats(
            Fold::Sum,
            x.buffer,
            dims,
            |code| Float::decode(code, x.format) * Float::decode(code, x.format),
            |sum| (sum / sum.number(length as f32) + sum.number(epsilon as f32)).sqrt().0,
        ));
        Ok(self.over_rows(x, spreads, dims, format))
    }
}
