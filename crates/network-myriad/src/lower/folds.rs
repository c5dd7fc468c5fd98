//! Operations that combine many elements: products, pools, reductions, softmax and normalisation.

use corefield_graph::{
    graph::{Clamp, Conv, Fold, MatMul, Operation, Slide},
    tensor::{DType, Tensor},
    view::View,
};

use super::{Location, Lowering};
use crate::{
    kernels::{
        Kernel,
        leon::ScalarOperation,
        windows::{Combine, Windows},
    },
    storage::{Access, Storage, Stored},
};

/// Windows of `kernel` elements, side by side along an axis of `input`.
fn blocks(input: usize, kernel: usize) -> Slide {
    Slide { input, output: input / kernel, kernel, stride: kernel, dilation: 1, pad_before: 0 }
}

/// A fold over windows of `planes` planes, without bias or clamp.
fn folding(
    combine: Combine,
    data: Stored,
    planes: usize,
    slides: [Slide; 2],
    output: Stored,
) -> Windows {
    Windows {
        combine,
        images: 1,
        channels: planes,
        filters: planes,
        slides,
        data,
        weights: None,
        weight_sets: 1,
        bias: None,
        has_column_bias: false,
        factor: 1.0,
        clamp: Clamp::NONE,
        output,
    }
}

/// One value for each row of `[outer, axis, inner]`, repeated along it.
fn along_rows(stored: Stored, dims @ [outer, _, inner]: [usize; 3]) -> Access {
    stored.viewed(View::broadcast(&[outer, 1, inner], &dims))
}

impl Lowering<'_> {
    /// A product's third input, unless it is all zeros.
    fn bias(&mut self, operation: &Operation, storage: Storage) -> Option<Stored> {
        let is_zero = |bias: &Tensor| bias.floats().iter().all(|&own| own == 0.0);
        let id = operation.inputs[2];
        (!self.graph.constant(id).is_some_and(is_zero)).then(|| self.operand_as(id, storage))
    }

    pub(super) fn convolution(&mut self, operation: &Operation, conv: &Conv) -> Stored {
        let output = self.output(operation.output);
        let [data, weights] =
            [0, 1].map(|at| self.operand_as(operation.inputs[at], output.storage));
        let (combine, groups) = match conv.groups {
            groups if groups > 1 && [conv.channels, conv.filters] == [groups; 2] => {
                (Combine::Depthwise, 1)
            }
            groups => (Combine::AcrossChannels, groups),
        };
        let kernel = Windows {
            images: conv.batch * groups,
            filters: conv.filters / groups,
            weights: Some(weights),
            weight_sets: groups,
            bias: self.bias(operation, output.storage),
            clamp: operation.clamp,
            ..folding(combine, data, conv.channels / groups, conv.slides, output)
        };
        self.kernels.push(Kernel::Windows(kernel));
        output
    }

    /// A convolution of one tap, with the left operand as its weights and the right one as a line.
    pub(super) fn matrix_product(&mut self, operation: &Operation, product: &MatMul) -> Stored {
        let &MatMul { batch, rows, depth, columns, transposed } = product;
        let (output, right) = (self.output(operation.output), operation.inputs[1]);
        let turned = View::dense(&[batch, columns, depth]).permute(&[0, 2, 1]);
        let data = match self.location(right) {
            _ if !transposed => self.operand_as(right, output.storage),
            Location::Host(weights) if batch == 1 && self.graph.constant(right).is_some() => {
                // The layers of a loop share their weights.
                let known = self.transposes.get(&(right, output.storage)).copied();
                let stored = match known {
                    Some(stored) => stored,
                    None => self.upload(weights.transposed(columns, depth), output.storage),
                };
                *self.transposes.entry((right, output.storage)).or_insert(stored)
            }
            _ => {
                let (from, to) =
                    (self.operand(operation, 1), self.buffer(output.storage, turned.len()));
                self.copy(from.viewed(turned), to.dense(&[batch, depth, columns]));
                to
            }
        };
        let kernel = Windows {
            images: batch,
            filters: rows,
            weights: Some(self.operand_as(operation.inputs[0], output.storage)),
            weight_sets: batch,
            bias: self.bias(operation, output.storage),
            has_column_bias: true,
            clamp: operation.clamp,
            ..folding(
                Combine::AcrossChannels,
                data,
                depth,
                [blocks(1, 1), blocks(columns, 1)],
                output,
            )
        };
        self.kernels.push(Kernel::Windows(kernel));
        output
    }

    /// The last two axes are pooled together, and each earlier one in a pass of its own.
    pub(super) fn pool(&mut self, operation: &Operation, fold: Fold, slides: &[Slide]) -> Stored {
        let (x, wanted) = (operation.inputs[0], self.storage(operation.output));
        let storage = if wanted == Storage::I64 { Storage::F32 } else { wanted };
        let factors =
            operation.inputs.get(1).map(|&id| self.graph.constant(id).and_then(Tensor::only));
        let (mut data, mut length) = (self.operand_as(x, storage), self.graph.values[x].len());
        let (mut earlier, mut own) = match slides {
            [earlier @ .., down, across] => (earlier, [*down, *across]),
            _ => (&[][..], [blocks(1, 1), slides[0]]),
        };
        loop {
            let (planes, pixels) =
                (length / (own[0].input * own[1].input), own[0].output * own[1].output);
            length = planes * pixels;
            let is_last = earlier.is_empty();
            let output = if is_last && storage == wanted {
                self.output(operation.output)
            } else {
                self.buffer(storage, length)
            };
            let factor = factors.flatten().filter(|_| is_last).unwrap_or(1.0);
            let combine = Combine::Fold { fold, keeps_nan: false };
            self.kernels.push(Kernel::Windows(Windows {
                factor,
                ..folding(combine, data, planes, own, output)
            }));
            data = output;
            let Some(&next) = earlier.split_off_last() else { break };
            own = [next, blocks(pixels, 1)];
        }
        if factors == Some(None) {
            let count = self.graph.values[operation.inputs[1]].len();
            let dims = [length / count, count];
            let factors = self.operand(operation, 1).viewed(View::broadcast(&[count], &dims));
            self.map(vec![data.dense(&dims), factors], data.dense(&dims), |_, x| x[0] * x[1]);
        }
        self.converted(data, length, wanted)
    }

    /// Folds the middle axis of `data`, into a new buffer of the same type.
    fn fold_axis(
        &mut self,
        data: Stored,
        fold: Fold,
        [outer, length, inner]: [usize; 3],
        factor: f64,
    ) -> Stored {
        let output = self.buffer(data.storage, outer * inner);
        // Rows that lie end to end are the windows of one line, so that a vector takes several.
        let (planes, slides) = match inner {
            1 => (1, [blocks(1, 1), blocks(outer * length, length)]),
            _ => (outer, [blocks(length, length), blocks(inner, 1)]),
        };
        let combine = Combine::Fold { fold, keeps_nan: true };
        self.kernels.push(Kernel::Windows(Windows {
            factor,
            ..folding(combine, data, planes, slides, output)
        }));
        output
    }

    pub(super) fn reduction(
        &mut self,
        operation: &Operation,
        fold: Fold,
        dims: [usize; 3],
        factor: f64,
    ) -> Stored {
        let (mut data, dtype) =
            (self.operand(operation, 0), self.graph.values[operation.output].dtype);
        let [outer, length, inner] = dims;
        if data.storage == Storage::I64 {
            let output = self.output(operation.output);
            let part = |stored: Access, first, count| Access {
                view: stored.view.slice(1, first, count, 1),
                ..stored
            };
            self.copy(part(data.dense(&dims), 0, 1), output.dense(&[outer, 1, inner]));
            let [so_far, terms] =
                [along_rows(output, dims), data.dense(&dims)].map(|all| part(all, 1, length - 1));
            self.scalar_loop(
                ScalarOperation::Binary(fold.operator()),
                vec![so_far.clone(), terms],
                so_far,
                dtype,
            );
            return output;
        }
        // A sum may pass fp16's range even if its mean does not.
        if fold == Fold::Sum && data.storage == Storage::F16 {
            data = self.operand_as(operation.inputs[0], Storage::F32);
        }
        let folded = self.fold_axis(data, fold, dims, if dtype.is_float() { factor } else { 1.0 });
        if fold == Fold::Sum && !dtype.is_float() && dtype != DType::I32 {
            let whole = folded.dense(&[outer * inner]);
            self.map(vec![whole.clone()], whole, |_, x| x[0].wrap(dtype));
        }
        folded
    }

    /// The powers and their sums are in fp32 whatever the types of the input and the output.
    pub(super) fn softmax(&mut self, operation: &Operation, dims: [usize; 3]) -> Stored {
        let (x, output) = (self.operand(operation, 0), self.output(operation.output));
        let peaks = self.fold_axis(x, Fold::Max, dims, 1.0);
        let powers = self.buffer(Storage::F32, dims.iter().product());
        self.map(vec![x.dense(&dims), along_rows(peaks, dims)], powers.dense(&dims), |_, x| {
            (x[0] - x[1]).exp()
        });
        let sums = self.fold_axis(powers, Fold::Sum, dims, 1.0);
        self.map(vec![powers.dense(&dims), along_rows(sums, dims)], output.dense(&dims), |_, x| {
            x[0] / x[1]
        });
        output
    }

    /// Means and squares are in fp32 whatever the types of the input and the output.
    pub(super) fn normalise(
        &mut self,
        operation: &Operation,
        length: usize,
        centred: bool,
        epsilon: f64,
    ) -> Stored {
        let (count, share) = (self.graph.values[operation.output].len(), 1.0 / length as f64);
        let (dims, output) = ([count / length, length, 1], self.output(operation.output));
        let x = if centred {
            self.operand_as(operation.inputs[0], Storage::F32)
        } else {
            self.operand(operation, 0)
        };
        let mut inputs = vec![x.dense(&dims)];
        if centred {
            inputs.push(along_rows(self.fold_axis(x, Fold::Sum, dims, share), dims));
        }
        let squares = self.buffer(Storage::F32, count);
        self.map(inputs.clone(), squares.dense(&dims), |_, x| {
            let deviation = if centred { x[0] - x[1] } else { x[0] };
            deviation * deviation
        });
        let gains = self.fold_axis(squares, Fold::Sum, dims, share);
        let rows = gains.dense(&dims[..1]);
        self.map(vec![rows.clone()], rows, |writer, x| {
            writer.real(1.0) / (x[0] + epsilon as f32).sqrt()
        });
        inputs.push(along_rows(gains, dims));
        self.map(inputs, output.dense(&dims), |_, x| {
            if centred { (x[0] - x[1]) * x[2] } else { x[0] * x[1] }
        });
        output
    }
}
