//! Primitives that move elements, as strided copies.

use super::{Lowered, Lowering, floats::combining};
use crate::{
    format::{Format, Storage},
    graph::{Binary, Id, Operation},
    plan::{Access, ArrayStep, Gather, Scatter, Stored},
    program::{Opcode, Program},
    reference::positions,
    view::{View, around},
};

/// The longest period looked for in a list of positions. Doubling an axis has a period of 2.
const LONGEST_PERIOD: usize = 8;

/// Evenly spaced positions that go to evenly spaced places.
struct Stretch {
    from: usize,
    step: isize,
    to: usize,
    count: usize,
}

/// Covers `positions` with stretches whose places are `period` apart.
fn stretches(positions: &[usize], period: usize) -> Vec<Stretch> {
    let mut found: Vec<Stretch> = Vec::new();
    for phase in 0..period {
        for to in (phase..positions.len()).step_by(period) {
            let step = || positions[to] as isize - positions[to - period] as isize;
            match found.last_mut() {
                Some(last) if to != phase && (last.count == 1 || last.step == step()) => {
                    (last.step, last.count) = (step(), last.count + 1);
                }
                _ => found.push(Stretch { from: positions[to], step: 0, to, count: 1 }),
            }
        }
    }
    found
}

impl Lowering<'_> {
    pub(super) fn view(&mut self, x: Id, view: &View) -> Lowered<Stored> {
        let Stored { buffer, format } = self.stored(x)?;
        let source = vec![Access { buffer, view: view.clone() }];
        Ok(Stored {
            buffer: self.map(source, Program::identity(), &view.dims, format.storage),
            format,
        })
    }

    /// Writes all of `source` at the positions of `target`, in the format of `result`.
    pub(super) fn copy_into(&mut self, source: Stored, result: Stored, target: View) {
        let program =
            Program::of(|program, code| program.convert(code, source.format, result.format));
        let inputs = vec![Access::dense(source.buffer, &target.dims)];
        self.map_into(inputs, program, Access { buffer: result.buffer, view: target });
    }

    pub(super) fn fill(&mut self, target: Access, code: i32) {
        if target.view.len() > 0 {
            self.map_into(
                Vec::new(),
                Program { result: code.into(), ..Program::default() },
                target,
            );
        }
    }

    pub(super) fn place(
        &mut self,
        operation: &Operation,
        view: &View,
        fill: f64,
    ) -> Lowered<Stored> {
        let source = self.stored(operation.inputs[0])?;
        let format = if fill == 0.0 { source.format } else { self.format(operation.output)? };
        let length = self.graph.values[operation.output].len();
        let result = Stored { buffer: self.buffer(format.storage, length), format };
        self.fill(Access::dense(result.buffer, &[length]), format.code(fill));
        self.copy_into(source, result, view.clone());
        Ok(result)
    }

    /// One of the tensors that an operation puts together. A real constant keeps as many bits as
    /// the result has.
    fn part_of(&mut self, operation: &Operation, part: Id) -> Lowered<Stored> {
        let width = self.formats.width(self.choice, operation.output);
        if self.graph.constant(part).is_some() && width >= Some(Storage::I32) {
            return self.stored_as(part, self.format(operation.output)?);
        }
        self.stored(part)
    }

    pub(super) fn scatter(
        &mut self,
        operation: &Operation,
        inner: usize,
        combine: Option<Binary>,
    ) -> Lowered<Stored> {
        let [data, indices, updates] = [0, 1, 2].map(|position| operation.inputs[position]);
        let (value, mut format) =
            (&self.graph.values[operation.output], self.format(operation.output)?);
        let is_real = value.dtype.is_float();
        // Updates and partial results may lie far outside the result's range.
        if is_real && combine.is_some() {
            format = Format::FLOAT;
        }
        let updates =
            if is_real { self.stored_as(updates, format)? } else { self.stored(updates)? };
        let source = if format == Format::FLOAT {
            self.stored_as(data, format)?
        } else {
            self.part_of(operation, data)?
        };
        let result = Stored { buffer: self.buffer(format.storage, value.len()), format };
        self.copy_into(source, result, View::dense(&value.shape));
        let on_integers = |operator| {
            let opcode = match operator {
                Binary::Add => Opcode::Add,
                Binary::Mul => Opcode::Mul,
                Binary::Min => Opcode::Min,
                _ => Opcode::Max,
            };
            Program::on_words(|[a, b]| {
                (a - format.zero).apply(opcode, b - format.zero) + format.zero
            })
        };
        let combine = combine
            .map(|operator| if is_real { combining(operator) } else { on_integers(operator) });
        let (indices, updates) = (self.stored(indices)?, updates.buffer);
        self.steps.push(ArrayStep::Scatter(Scatter {
            indices,
            updates,
            inner,
            combine,
            output: result.buffer,
        }));
        // A later quantiser converts the result if its format is not the one that it fixes.
        Ok(result)
    }

    pub(super) fn concat(&mut self, operation: &Operation, axis: usize) -> Lowered<Stored> {
        let parts = operation.inputs.iter().map(|&part| self.part_of(operation, part));
        let parts = parts.collect::<Lowered<Vec<Stored>>>()?;
        let shared = parts[0].format;
        let agree = parts.iter().all(|part| part.format == shared);
        let format = if agree { shared } else { self.format(operation.output)? };
        let dims = around(&self.graph.values[operation.output].shape, axis);
        let result = Stored { buffer: self.buffer(format.storage, dims.iter().product()), format };
        let mut start = 0;
        for (&id, part) in operation.inputs.iter().zip(parts) {
            let length = self.graph.values[id].shape[axis];
            self.copy_into(part, result, View::dense(&dims).slice(1, start, length, 1));
            start += length;
        }
        Ok(result)
    }

    pub(super) fn gather(&mut self, operation: &Operation, dims: [usize; 3]) -> Lowered<Stored> {
        let (data, indices) = (self.table(operation)?, operation.inputs[1]);
        let output = self.buffer(data.format.storage, self.graph.values[operation.output].len());
        let Some(fixed) = self.graph.constant(indices) else {
            let indices = self.stored(indices)?;
            self.steps.push(ArrayStep::Gather(Gather { data: data.buffer, dims, indices, output }));
            return Ok(Stored { buffer: output, ..data });
        };
        let positions = positions(&fixed.ints(), dims[1])?;
        if self.repeat(data.buffer, dims, &positions, output) {
            return Ok(Stored { buffer: output, ..data });
        }
        let covers = (1..=LONGEST_PERIOD).map(|period| (period, stretches(&positions, period)));
        let (period, cover) = covers.min_by_key(|(_, cover)| cover.len()).unwrap_or_default();
        let places = View::dense(&[dims[0], positions.len(), dims[2]]);
        for Stretch { from, step, to, count } in cover {
            let source = Access {
                buffer: data.buffer,
                view: View::dense(&dims).slice(1, from, count, step),
            };
            let view = places.clone().slice(1, to, count, period as isize);
            self.map_into(vec![source], Program::identity(), Access { buffer: output, view });
        }
        Ok(Stored { buffer: output, ..data })
    }

    /// A gather's data. A table of real constants takes the format chosen for its rows.
    fn table(&mut self, operation: &Operation) -> Lowered<Stored> {
        let (data, rows) = (operation.inputs[0], operation.output);
        let is_exact = self.graph.values[rows].exact;
        match self.graph.constant(data) {
            Some(table) if table.dtype.is_float() && (table.scaled().is_none() || is_exact) => {
                self.stored_as(data, self.format(rows)?)
            }
            _ => self.stored(data),
        }
    }
}
