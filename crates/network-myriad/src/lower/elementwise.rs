//! Elementwise operations: as programs for the SHAVEs, or as loops for the LEON.

use corefield_graph::{
    graph::{Binary, Clamp, Fold, Operation, Primitive, Round, Slide},
    tensor::{DType, Tensor},
    view::View,
};

use super::Lowering;
use crate::{
    kernels::{
        Kernel,
        leon::{ScalarLoop, ScalarOperation},
        map::Map,
    },
    program::{Kind, Program, Term, Writer},
    storage::{Access, Storage, Stored},
};

/// A local response normalisation over more channels than this runs as its separate operations.
const MOST_NEIGHBOURS: usize = 9;

impl Lowering<'_> {
    /// Adds a kernel in which the SHAVEs run the program that `write` makes.
    pub(super) fn map(
        &mut self,
        inputs: Vec<Access>,
        output: Access,
        write: impl for<'a> FnOnce(&'a Writer, &[Term<'a>]) -> Term<'a>,
    ) {
        let types: Vec<Storage> = inputs.iter().map(|input| input.stored.storage).collect();
        let program = Some(Program::new(&types, write));
        self.kernels.push(Kernel::Map(Map { inputs, neighbours: None, program, output }));
    }

    pub(super) fn scalar_loop(
        &mut self,
        operation: ScalarOperation,
        inputs: Vec<Access>,
        output: Access,
        dtype: DType,
    ) {
        self.kernels.push(Kernel::Leon(ScalarLoop {
            operation,
            inputs,
            output,
            dtype,
            indexing: None,
        }));
    }

    pub(super) fn elementwise(&mut self, operation: &Operation) -> Stored {
        let Operation { primitive, inputs, clamp, .. } = operation;
        let (graph, output) = (self.graph, self.output(operation.output));
        let (value, dtypes) =
            (&graph.values[operation.output], inputs.iter().map(|&id| graph.values[id].dtype));
        let is_long =
            dtypes.chain([value.dtype]).any(|dtype| Storage::of(dtype, true) == Storage::I64);
        let on_leon = match *primitive {
            Primitive::Position(length) => Some(ScalarOperation::Position(length)),
            Primitive::Binary(Binary::Rem) => Some(ScalarOperation::Binary(Binary::Rem)),
            Primitive::Binary(operator)
                if !graph.values[inputs[0]].dtype.is_float()
                    && (is_long || operator == Binary::Div) =>
            {
                Some(ScalarOperation::Binary(operator))
            }
            Primitive::Where if is_long => Some(ScalarOperation::Where),
            Primitive::Cast | Primitive::Reshape if is_long => Some(ScalarOperation::Copy),
            _ => None,
        };
        // A SHAVE holds a constant of one element in its program.
        let number = |index: usize| {
            graph.constant(inputs[index]).and_then(Tensor::only).filter(|_| on_leon.is_none())
        };
        let mut accesses = Vec::new();
        for index in (0..inputs.len()).filter(|&index| number(index).is_none()) {
            let mut stored = self.operand(operation, index);
            if stored.storage == Storage::I64 && on_leon.is_none() {
                stored = self.operand_as(inputs[index], Storage::F32);
            }
            accesses.push(stored.viewed(match (primitive, &graph.values[inputs[index]].shape) {
                (Primitive::Binary(_) | Primitive::Where | Primitive::Affine, own) => {
                    View::broadcast(own, &value.shape)
                }
                _ => View::dense(&value.shape),
            }));
        }
        let whole = || output.dense(&value.shape);
        if let Some(scalar) = on_leon {
            self.scalar_loop(scalar, accesses, whole(), value.dtype);
            if *clamp != Clamp::NONE {
                self.map(vec![whole()], whole(), |_, x| x[0].clamp(*clamp));
            }
            return output;
        }
        self.map(accesses, whole(), |writer, loaded| {
            let mut loaded = loaded.iter().copied();
            let term = |index: usize| match (
                number(index),
                Storage::of(graph.values[inputs[index]].dtype, true),
            ) {
                (Some(number), Storage::I32) => Some(writer.integer(number as i32)),
                (Some(number), _) => Some(writer.real(number as f32)),
                (None, _) => loaded.next(),
            };
            let x: Vec<Term> = (0..inputs.len()).filter_map(term).collect();
            spell(primitive, &x, value.dtype).clamp(*clamp)
        });
        output
    }

    /// Lowers `x * g(factor * sum of f(x) over neighbouring channels)` to one kernel, if the
    /// operations start with it. Gives its output, and how many operations it took.
    pub(super) fn local_response(
        &mut self,
        operations: &[Operation],
        uses: &[usize],
    ) -> Option<(Stored, usize)> {
        let [before, pool, after, scaling, ..] = operations else { return None };
        let (
            Primitive::Curve(f),
            Primitive::Pool { fold: Fold::Sum, slides },
            Primitive::Curve(g),
            Primitive::Binary(Binary::Mul),
        ) = (&before.primitive, &pool.primitive, &after.primitive, &scaling.primitive)
        else {
            return None;
        };
        let (&[channels, pixels], x) = (&slides[..], before.inputs[0]) else { return None };
        let keeps_size = |slide: Slide| {
            (slide.output, slide.stride, slide.dilation) == (slide.input, 1, 1)
                && slide.pad_before < slide.kernel
        };
        let is_chain = pool.inputs[0] == before.output
            && after.inputs == [pool.output]
            && scaling.inputs == [x, after.output]
            && [before, pool, after].iter().all(|own| uses[own.output] == 1);
        let factor = self.graph.constant(pool.inputs[1])?.only()? as f32;
        let length = self.graph.values[x].len();
        let suits = keeps_size(channels)
            && keeps_size(pixels)
            && pixels.kernel == 1
            && channels.kernel <= MOST_NEIGHBOURS;
        // The kernel pads `x` itself with zeros.
        if !(is_chain && suits && length > 0 && f.values(&[0.0]) == [0.0]) {
            return None;
        }
        let dims = [length / (channels.input * pixels.input), channels.input, pixels.input];
        let (input, output) = (self.operand(scaling, 0), self.output(scaling.output));
        let program = Program::new(&vec![input.storage; channels.kernel], |_, taps| {
            let sum = taps[1..].iter().fold(taps[0].curve(f), |sum, tap| sum + tap.curve(f));
            (taps[channels.pad_before] * (sum * factor).curve(g)).clamp(scaling.clamp)
        });
        self.kernels.push(Kernel::Map(Map {
            inputs: vec![input.dense(&dims)],
            neighbours: Some(channels),
            program: Some(program),
            output: output.dense(&dims),
        }));
        Some((output, 4))
    }
}

/// An elementwise primitive on the operands `x`, with a result of type `dtype`.
fn spell<'a>(primitive: &Primitive, x: &[Term<'a>], dtype: DType) -> Term<'a> {
    let kind = if dtype.is_float() { Kind::Real } else { Kind::Integer };
    let real = |index: usize| x[index].convert(Kind::Real);
    let is = |index: usize, number: f32| x[index].constant() == Some(number.to_bits() as i32);
    match *primitive {
        Primitive::Cast | Primitive::Reshape => match (x[0].kind, kind) {
            _ if dtype == DType::Bool => x[0].if_zero(0, 1),
            (_, Kind::Real) => real(0),
            (Kind::Real, _) => x[0].round(Round::TowardZero).convert(kind).wrap(dtype),
            _ => x[0].wrap(dtype),
        },
        Primitive::Round(direction) => real(0).round(direction).convert(kind),
        Primitive::OrderKey { .. } => x[0].order_key(),
        Primitive::Binary(Binary::Less) => x[0].if_less(x[1].convert(x[0].kind), 1, 0),
        Primitive::Binary(Binary::Equal) => x[0].if_equal(x[1].convert(x[0].kind), 1, 0),
        Primitive::Binary(operator) => {
            let result = x[0].with(operator, x[1].convert(x[0].kind)).convert(kind);
            if dtype.is_float() { result } else { result.wrap(dtype) }
        }
        Primitive::Where => x[0].if_zero(x[2].convert(kind), x[1].convert(kind)),
        Primitive::Curve(ref curve) => real(0).curve(curve).convert(kind),
        Primitive::Affine => {
            let scaled = if is(1, 1.0) { real(0) } else { real(0) * real(1) };
            if is(2, 0.0) { scaled } else { scaled + real(2) }
        }
        Primitive::Quantise { scale, zero } => {
            let (low, high) = dtype.range().into_inner();
            let [low, high] =
                [low, high].map(|end| (end - zero).clamp(i32::MIN.into(), i32::MAX.into()) as i32);
            (real(0) / scale).convert(kind).at_least(low).at_most(high) + zero as i32
        }
        Primitive::Dequantise { scale, zero } => (real(0) - zero as f32) * scale,
        _ => unreachable!("the other primitives are not elementwise"),
    }
}
