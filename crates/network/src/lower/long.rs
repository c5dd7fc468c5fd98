//! Operations on integers that need two words. The high words lie in a buffer of their own.

use super::{Lowered, Lowering};
use crate::{
    format::{Format, Storage, Words},
    graph::{Binary, Id, Operation, Primitive},
    plan::{Access, BufferId, Stored},
    program::{Float, Long, Program, Term, Word},
    tensor::DType,
    view::View,
};

const WORD: Format = Format { storage: Storage::I32, scale: 1.0, zero: 0 };

/// `number` as `dtype` holds it.
pub(super) fn wrapped(number: Long, dtype: DType) -> Long {
    let (low, (least, most)) = (number.low, dtype.range().into_inner());
    match dtype {
        DType::I64 | DType::U64 => number,
        DType::U32 => Long { low, high: low.other(0) },
        DType::I32 => Long::from_word(low),
        DType::Bool => Long::from_word((low | number.high).if_equal(0, 0, 1)),
        _ => Long::from_word(((low - least as i32) & (most - least) as i32) + least as i32),
    }
}

/// The word of a result that a program gives.
fn half(number: Long, high: bool) -> Word {
    if high { number.high } else { number.low }
}

impl Lowering<'_> {
    /// Whether an operation reads or makes such an integer. Indices never need two words.
    pub(super) fn needs_two_words(&self, operation: &Operation) -> bool {
        operation.inputs.iter().chain([&operation.output]).any(|&id| self.is_long[id])
    }

    pub(super) fn in_two_words(&mut self, operation: &Operation) -> Lowered<Stored> {
        let mut words = Vec::new();
        if let Primitive::Reduce { fold, dims, .. } = operation.primitive {
            let dtype = self.graph.values[operation.output].dtype;
            let buffers = self.fold_pairs(operation.inputs[0], fold.operator(), dims, dtype)?;
            words.extend(buffers.map(|buffer| Stored { buffer, format: WORD }));
        } else {
            for &high in &[false, true][..1 + usize::from(self.is_long[operation.output])] {
                words.push(self.one_half(operation, high)?);
            }
        }
        self.highs[operation.output] = words.get(1).map(|high| high.buffer);
        Ok(words[0])
    }

    /// The low or the high words of an integer.
    fn words(&mut self, id: Id, high: bool) -> Lowered<Stored> {
        let buffer = match (self.graph.constant(id), self.highs[id]) {
            (Some(constant), _) => self.upload(Words::halves(constant, high)),
            _ if !high => return self.stored_as(id, WORD),
            (_, Some(buffer)) => buffer,
            _ => {
                let (low, shape) = (self.stored_as(id, WORD)?, &self.graph.values[id].shape);
                let sign = Program::on_words(|[low]| low >> 31);
                self.map(vec![Access::dense(low.buffer, shape)], sign, shape, Storage::I32)
            }
        };
        Ok(Stored { buffer, format: WORD })
    }

    fn one_half(&mut self, operation: &Operation, high: bool) -> Lowered<Stored> {
        let mut moving = operation.clone();
        let data: Vec<Id> = match &mut moving.primitive {
            Primitive::Binary(_) | Primitive::Where | Primitive::Cast => {
                return self.map_long(operation, high);
            }
            Primitive::Concat { .. } => operation.inputs.clone(),
            Primitive::Reshape | Primitive::View(_) | Primitive::Gather(_) => {
                vec![operation.inputs[0]]
            }
            Primitive::Scatter { combine: None, .. } => {
                vec![operation.inputs[0], operation.inputs[2]]
            }
            Primitive::Place { fill, .. } => {
                *fill = ((*fill as i64 >> if high { 32 } else { 0 }) as i32).into();
                vec![operation.inputs[0]]
            }
            _ => return Err("it is not supported for integers beyond 32 bits".to_owned().into()),
        };
        // Moving each half is moving a tensor of plain words that stands in for the data.
        let halves = data.iter().map(|&id| self.words(id, high)).collect::<Lowered<Vec<_>>>()?;
        let real: Vec<_> = data.iter().map(|&id| self.stored[id]).collect();
        data.iter().zip(halves).for_each(|(&id, half)| self.stored[id] = Some(half));
        let moved = self.in_fixed_point(&moving);
        data.iter().zip(real).for_each(|(&id, real)| self.stored[id] = real);
        moved
    }

    fn map_long(&mut self, operation: &Operation, high: bool) -> Lowered<Stored> {
        let (graph, mut program, mut inputs) = (self.graph, Program::default(), Vec::new());
        let (from, output) =
            (graph.values[operation.inputs[0]].dtype, &graph.values[operation.output]);
        let format =
            if output.dtype.is_float() { Format::FLOAT } else { Format::integer(output.dtype) };
        let mut terms = [Term::Number(0); 6];
        for (pair, &id) in terms.chunks_mut(2).zip(&operation.inputs) {
            let value = &graph.values[id];
            for (term, high) in pair.iter_mut().zip([false, true]) {
                let buffer = match value.dtype.is_float() {
                    true if high => continue,
                    true => self.stored_as(id, Format::FLOAT)?.buffer,
                    false => self.words(id, high)?.buffer,
                };
                *term = program.load(inputs.len());
                inputs.push(Access { buffer, view: View::broadcast(&value.shape, &output.shape) });
            }
        }
        program.result = program.write(terms, |words| {
            let [x, second, third] =
                [0, 2, 4].map(|at| Long { low: words[at], high: words[at + 1] });
            let number = match operation.primitive {
                Primitive::Cast if output.dtype.is_float() => return x.to_float().0,
                Primitive::Cast if from.is_float() => Long::from_float(Float(x.low)),
                Primitive::Binary(operator) => x.with(operator, second).unwrap_or(x),
                Primitive::Where => Long::select(x.low, second, third),
                _ => x,
            };
            half(wrapped(number, output.dtype), high) + format.zero
        });
        Ok(Stored { buffer: self.map(inputs, program, &output.shape, format.storage), format })
    }

    /// A fold along the axis of `[outer, axis, inner]`, by combining its two halves again and again.
    fn fold_pairs(
        &mut self,
        x: Id,
        operator: Binary,
        mut dims: [usize; 3],
        dtype: DType,
    ) -> Lowered<[BufferId; 2]> {
        let mut words = [self.words(x, false)?.buffer, self.words(x, true)?.buffer];
        while dims[1] > 1 {
            let (pairs, left) = (dims[1] / 2, [dims[0], dims[1].div_ceil(2), dims[2]]);
            let part = |buffer, dims: &[usize], start, count| Access {
                buffer,
                view: View::dense(dims).slice(1, start, count, 1),
            };
            let inputs =
                [0, pairs].map(|start| words.map(|word| part(word, &dims, start, pairs))).concat();
            words = [false, true].map(|high| {
                let buffer = self.buffer(Storage::I32, left.iter().product());
                let program = Program::on_words(|[a, b, c, d]| {
                    let (first, second) = (Long { low: a, high: b }, Long { low: c, high: d });
                    half(wrapped(first.with(operator, second).unwrap_or(first), dtype), high)
                });
                self.map_into(inputs.clone(), program, part(buffer, &left, 0, pairs));
                if left[1] > pairs {
                    let odd = part(words[usize::from(high)], &dims, 2 * pairs, 1);
                    self.map_into(vec![odd], Program::identity(), part(buffer, &left, pairs, 1));
                }
                buffer
            });
            dims = left;
        }
        Ok(words)
    }
}
