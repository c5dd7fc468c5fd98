//! Operations that move elements without changing them.

use corefield_graph::{
    graph::{Binary, Operation},
    view::{View, around},
};

use super::{Lowering, widest};
use crate::{
    kernels::{
        Kernel,
        leon::{Indexing, ScalarLoop, ScalarOperation},
        map::Map,
    },
    program::Kind,
    storage::{Access, Storage, Stored},
};

impl Lowering<'_> {
    /// Copies elements, and converts them if the two types differ.
    pub(super) fn copy(&mut self, from: Access, to: Access) {
        let (source, target) = (from.stored.storage, to.stored.storage);
        if to.view.len() == 0 || (from.stored, &from.view) == (to.stored, &to.view) {
            return;
        }
        let needs_only_dma = source == target && !from.view.simplified().strides.contains(&0);
        if needs_only_dma {
            let map = Map { inputs: vec![from], neighbours: None, program: None, output: to };
            self.kernels.push(Kernel::Map(map));
        } else if source == Storage::I64 || target == Storage::I64 {
            self.scalar_loop(ScalarOperation::Copy, vec![from], to, widest(target));
        } else {
            let kind = if target.is_float() { Kind::Real } else { Kind::Integer };
            self.map(vec![from], to, |_, x| x[0].convert(kind));
        }
    }

    pub(super) fn view(&mut self, operation: &Operation, view: &View) -> Stored {
        let x = self.operand(operation, 0);
        if view.is_contiguous() {
            return Stored { offset: x.offset + view.offset, ..x };
        }
        let output = self.output(operation.output);
        self.copy(x.viewed(view.clone()), output.dense(&view.dims));
        output
    }

    pub(super) fn place(&mut self, operation: &Operation, view: &View, fill: f64) -> Stored {
        let (x, output) = (self.operand(operation, 0), self.output(operation.output));
        let value = &self.graph.values[operation.output];
        let whole = output.dense(&[value.len()]);
        match output.storage {
            Storage::I64 => {
                self.scalar_loop(ScalarOperation::Constant(fill), Vec::new(), whole, value.dtype)
            }
            Storage::I32 => self.map(Vec::new(), whole, |writer, _| {
                writer.integer(value.dtype.wrap(fill as i64) as i32)
            }),
            _ => self.map(Vec::new(), whole, |writer, _| writer.real(fill as f32)),
        }
        self.copy(x.dense(&view.dims), output.viewed(view.clone()));
        output
    }

    pub(super) fn concatenate(&mut self, operation: &Operation, axis: usize) -> Stored {
        let (output, mut start) = (self.output(operation.output), 0);
        let [outer, length, inner] = around(&self.graph.values[operation.output].shape, axis);
        for (index, &id) in operation.inputs.iter().enumerate() {
            let (part, width) =
                (self.operand(operation, index), self.graph.values[id].len() / outer);
            let place = Stored { offset: output.offset + start, ..output };
            if (part, outer) != (place, 1) {
                let rows = View::dense(&[outer, length * inner]).slice(1, 0, width, 1);
                self.copy(part.dense(&[outer, width]), place.viewed(rows));
            }
            start += width;
        }
        output
    }

    pub(super) fn gather(
        &mut self,
        operation: &Operation,
        [outer, length, inner]: [usize; 3],
    ) -> Stored {
        let (data, indices) = (self.operand(operation, 0), self.operand(operation, 1));
        let count = self.graph.values[operation.inputs[1]].len();
        let output = self.buffer(data.storage, outer * count * inner);
        let first_of = |length| View::dense(&[outer, length, inner]).slice(1, 0, 1, 1);
        self.kernels.push(Kernel::Leon(ScalarLoop {
            operation: ScalarOperation::Copy,
            inputs: vec![data.viewed(first_of(length))],
            output: output.viewed(first_of(count)),
            dtype: widest(data.storage),
            indexing: Some(Indexing {
                indices,
                count,
                length,
                step: inner,
                is_indexed: vec![true, false],
            }),
        }));
        output
    }

    pub(super) fn scatter(
        &mut self,
        operation: &Operation,
        inner: usize,
        combine: Option<Binary>,
    ) -> Stored {
        let (value, output) = (&self.graph.values[operation.output], self.output(operation.output));
        let (data, indices) = (self.operand(operation, 0), self.operand(operation, 1));
        let updates = self.operand_as(operation.inputs[2], output.storage).dense(&[inner]);
        self.copy(data.dense(&[value.len()]), output.dense(&[value.len()]));
        let (scalar, inputs, is_indexed) = match combine {
            Some(by) => (
                ScalarOperation::Binary(by),
                vec![output.dense(&[inner]), updates],
                vec![true, false, true],
            ),
            None => (ScalarOperation::Copy, vec![updates], vec![false, true]),
        };
        let (count, length) = (self.graph.values[operation.inputs[1]].len(), value.len() / inner);
        self.kernels.push(Kernel::Leon(ScalarLoop {
            operation: scalar,
            inputs,
            output: output.dense(&[inner]),
            dtype: value.dtype,
            indexing: Some(Indexing { indices, count, length, step: inner, is_indexed }),
        }));
        output
    }
}
