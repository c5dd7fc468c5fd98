//! Building a graph of primitives, with shapes checked and constants folded on the way.

use std::collections::{BTreeSet, HashMap};

use super::memo::Memo;
use crate::{
    curve::Curve,
    error::{Checked, require},
    graph::{Binary, Clamp, Fold, Graph, Id, Key, Operation, Primitive, Round, Value},
    reference::{evaluate, positions},
    tensor::{DType, Tensor, element_count},
    view::{View, around, broadcast_shape},
};

/// The most elements that constant folding may produce in one model.
const FOLDING_BUDGET: usize = 1 << 31;
/// The most nodes and primitives in one model, with its loops written out.
const MOST_WORK: usize = 1 << 21;

#[derive(Default)]
pub(super) struct Builder {
    pub graph: Graph,
    /// The graph inputs whose values were read as parameters.
    pub parameters: BTreeSet<String>,
    /// The computed values that were assumed, each with the node that needs it.
    pub assumed: Vec<(usize, Id)>,
    /// The results of the graph's first operations, as far as assumptions have needed them.
    pub computed: HashMap<Id, Tensor>,
    pub given: HashMap<Id, (String, Tensor)>,
    /// The tensors in each sequence, by the empty constant that stands for it.
    pub sequences: HashMap<Id, Vec<Id>>,
    pub producers: HashMap<Id, usize>,
    /// The ONNX node in hand.
    pub node: usize,
    pub memo: Memo,
    /// Whether the graph is a step of generation, whose caches hold every position so far.
    pub is_decoding: bool,
    /// How many values each node has made.
    made: HashMap<usize, usize>,
    work: usize,
    folded_elements: usize,
}

impl Builder {
    pub fn count_work(&mut self) -> Checked<()> {
        self.work += 1;
        require!(self.work <= MOST_WORK, "the model passes the limit of {MOST_WORK} operations");
        Ok(())
    }

    pub fn next_key(&mut self) -> Key {
        let made = self.made.entry(self.node).or_default();
        *made += 1;
        (self.node, *made)
    }

    pub fn input(&mut self, name: &str, tensor: &Tensor) -> Id {
        let id = self.graph.values.len();
        let constant = (tensor.len() == 0).then(|| tensor.clone());
        let value = Value::new(tensor.dtype, &tensor.shape, (usize::MAX, self.given.len()));
        self.graph.values.push(Value { constant, ..value });
        if tensor.len() > 0 {
            self.graph.inputs.push((name.to_owned(), id));
        }
        self.given.insert(id, (name.to_owned(), tensor.clone()));
        id
    }

    pub fn shape(&self, id: Id) -> Vec<usize> {
        self.graph.values[id].shape.clone()
    }

    pub fn rank(&self, id: Id) -> usize {
        self.graph.values[id].shape.len()
    }

    pub fn len(&self, id: Id) -> usize {
        self.graph.values[id].len()
    }

    pub fn dtype(&self, id: Id) -> DType {
        self.graph.values[id].dtype
    }

    pub fn constant(&mut self, tensor: Tensor) -> Id {
        self.graph.add_constant(tensor)
    }

    /// A constant scalar of the same type as `like`.
    pub fn number(&mut self, like: Id, value: f64) -> Id {
        self.constant(Tensor::scalar(self.dtype(like), value))
    }

    pub fn filled(&mut self, dtype: DType, shape: &[usize], value: f64) -> Checked<Id> {
        let scalar = self.constant(Tensor::scalar(dtype, value));
        self.expand(scalar, shape)
    }

    /// Adds one primitive, or its result if every input is constant.
    pub fn emit(
        &mut self,
        primitive: Primitive,
        inputs: &[Id],
        dtype: DType,
        shape: &[usize],
    ) -> Checked<Id> {
        let (count, key) = (element_count(shape)?, self.next_key());
        self.count_work()?;
        if count == 0 {
            return Ok(self.constant(Tensor::float(shape, Vec::new()).cast(dtype)));
        }
        require!(inputs.iter().all(|&id| self.len(id) > 0), "one of its inputs has no elements");
        let value = Value::new(dtype, shape, key);
        let constants: Option<Vec<_>> = inputs.iter().map(|&id| self.graph.constant(id)).collect();
        if let Some(constants) = constants {
            self.folded_elements += if matches!(primitive, Primitive::Reshape) { 0 } else { count };
            require!(
                self.folded_elements <= FOLDING_BUDGET,
                "the model's computed constants pass the limit of {FOLDING_BUDGET} elements"
            );
            let result = evaluate(&primitive, &constants, &value)?;
            return Ok(self.constant(result));
        }
        let output = self.graph.values.len();
        self.graph.values.push(value);
        self.producers.insert(output, self.graph.operations.len());
        let (inputs, nodes) = (inputs.to_vec(), vec![self.node]);
        self.graph.operations.push(Operation {
            primitive,
            inputs,
            output,
            clamp: Clamp::NONE,
            nodes,
        });
        Ok(output)
    }

    /// A step that changes nothing for these shapes. It still counts, so that the keys of the
    /// node's later values do not depend on shapes.
    fn unchanged(&mut self, x: Id) -> Checked<Id> {
        self.next_key();
        Ok(x)
    }

    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Checked<Id> {
        let old = self.shape(x);
        require!(element_count(shape)? == self.len(x), "cannot reshape {old:?} to {shape:?}");
        if old == shape {
            return self.unchanged(x);
        }
        self.emit(Primitive::Reshape, &[x], self.dtype(x), shape)
    }

    /// The elements of `x` that `view` selects, under `shape`.
    pub fn view(&mut self, x: Id, view: View, shape: &[usize]) -> Checked<Id> {
        if element_count(shape)? == self.len(x) && view.is_contiguous() {
            return self.reshape(x, shape);
        }
        self.emit(Primitive::View(view), &[x], self.dtype(x), shape)
    }

    /// `count` positions of `axis`, from `start` on.
    pub fn slice(&mut self, x: Id, axis: usize, start: usize, count: usize) -> Checked<Id> {
        let shape = self.shape(x);
        let fits = shape.get(axis).is_some_and(|&length| start + count <= length);
        require!(fits, "an operand {shape:?} is too small along axis {axis}");
        let view = View::dense(&shape).slice(axis, start, count, 1);
        self.view(x, view.clone(), &view.dims)
    }

    pub fn transpose(&mut self, x: Id, order: &[usize]) -> Checked<Id> {
        let view = View::dense(&self.shape(x)).permute(order);
        let shape = view.dims.clone();
        self.view(x, view, &shape)
    }

    pub fn expand(&mut self, x: Id, shape: &[usize]) -> Checked<Id> {
        let old = self.shape(x);
        let fits = broadcast_shape(&old, shape).is_some_and(|both| both == shape);
        require!(fits, "cannot broadcast {old:?} to {shape:?}");
        self.view(x, View::broadcast(&old, shape), shape)
    }

    pub fn concat(&mut self, parts: &[Id], axis: usize) -> Checked<Id> {
        let mut shape = self.shape(parts[0]);
        shape[axis] = 0;
        for &part in parts {
            let own = self.shape(part);
            let agrees = |other: usize| other == axis || own[other] == shape[other];
            require!(
                own.len() == shape.len() && (0..own.len()).all(agrees),
                "cannot join {:?} and {own:?} along axis {axis}",
                self.shape(parts[0])
            );
            self.same_kind(parts[0], part)?;
            shape[axis] += own[axis];
        }
        let dtype = self.dtype(parts[0]);
        let parts: Vec<Id> = parts.iter().copied().filter(|&part| self.len(part) > 0).collect();
        match parts[..] {
            [only] => self.unchanged(only),
            _ => self.emit(Primitive::Concat { axis }, &parts, dtype, &shape),
        }
    }

    pub fn gather(&mut self, x: Id, axis: usize, indices: Id) -> Checked<Id> {
        let shape = self.shape(x);
        require!(!self.dtype(indices).is_float(), "its indices must be integers");
        if let Some(indices) = self.graph.constant(indices) {
            positions(&indices.ints(), shape[axis])?;
        }
        let result = [&shape[..axis], &self.shape(indices), &shape[axis + 1..]].concat();
        self.emit(Primitive::Gather(around(&shape, axis)), &[x, indices], self.dtype(x), &result)
    }

    /// Gathers fixed positions along `axis`.
    pub fn pick(&mut self, x: Id, axis: usize, positions: Vec<i64>) -> Checked<Id> {
        let indices = self.constant(Tensor::integer(DType::I64, &[positions.len()], positions));
        self.gather(x, axis, indices)
    }

    pub fn cast(&mut self, x: Id, dtype: DType) -> Checked<Id> {
        let old = self.dtype(x);
        if old == dtype {
            return Ok(x);
        }
        let both_real = old.is_float() && dtype.is_float();
        let primitive = if both_real { Primitive::Reshape } else { Primitive::Cast };
        self.emit(primitive, &[x], dtype, &self.shape(x))
    }

    pub fn same_kind(&self, a: Id, b: Id) -> Checked<()> {
        let (a, b) = (self.dtype(a), self.dtype(b));
        require!(a == b || a.is_float() && b.is_float(), "it mixes {a} and {b} operands");
        Ok(())
    }

    pub fn real(&self, x: Id) -> Checked<Id> {
        require!(self.dtype(x).is_float(), "it needs real numbers, not {}", self.dtype(x));
        Ok(x)
    }

    fn common_shape(&self, operands: &[Id]) -> Checked<Vec<usize>> {
        operands.iter().try_fold(Vec::new(), |shape, &operand| {
            let own = self.shape(operand);
            broadcast_shape(&shape, &own)
                .ok_or_else(|| format!("the shapes {shape:?} and {own:?} do not broadcast"))
        })
    }

    pub fn binary(&mut self, operator: Binary, a: Id, b: Id) -> Checked<Id> {
        self.same_kind(a, b)?;
        let dtype = if operator.compares() { DType::Bool } else { self.dtype(a) };
        self.emit(Primitive::Binary(operator), &[a, b], dtype, &self.common_shape(&[a, b])?)
    }

    /// `x` combined with a constant scalar.
    pub fn with(&mut self, operator: Binary, x: Id, number: f64) -> Checked<Id> {
        let number = self.number(x, number);
        self.binary(operator, x, number)
    }

    pub fn not(&mut self, x: Id) -> Checked<Id> {
        self.with(Binary::Equal, x, 0.0)
    }

    pub fn select(&mut self, condition: Id, yes: Id, no: Id) -> Checked<Id> {
        require!(self.dtype(condition) == DType::Bool, "its condition must be of type bool");
        self.same_kind(yes, no)?;
        let operands = [condition, yes, no];
        self.emit(Primitive::Where, &operands, self.dtype(yes), &self.common_shape(&operands)?)
    }

    /// A real function of each element. Integers are converted there and back.
    pub fn curve(&mut self, x: Id, write: impl FnOnce(&Curve) -> Curve) -> Checked<Id> {
        let dtype = self.dtype(x);
        let real = if dtype.is_float() { x } else { self.cast(x, DType::F64)? };
        let curve = Primitive::Curve(Curve::of(write));
        let result = self.emit(curve, &[real], self.dtype(real), &self.shape(x))?;
        self.cast(result, dtype)
    }

    pub fn round(&mut self, x: Id, direction: Round) -> Checked<Id> {
        if !self.dtype(x).is_float() {
            return Ok(x);
        }
        self.emit(Primitive::Round(direction), &[x], self.dtype(x), &self.shape(x))
    }

    /// Folds `x` along `axes`, which keep a size of 1. A sum becomes a mean if `average` is set.
    pub fn reduce(&mut self, fold: Fold, mut x: Id, axes: &[usize], average: bool) -> Checked<Id> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        axes.dedup();
        let dtype = self.dtype(x);
        for run in axes.chunk_by(|a, b| a + 1 == *b).rev() {
            let (mut shape, run) = (self.shape(x), run[0]..run[0] + run.len());
            let parts = [&shape[..run.start], &shape[run.clone()], &shape[run.end..]];
            let dims: [usize; 3] = parts.map(|part| part.iter().product());
            shape[run].fill(1);
            let factor = if average { 1.0 / dims[1] as f64 } else { 1.0 };
            x = match (dims[1], fold) {
                (0, Fold::Sum) => self.filled(dtype, &shape, 0.0 * factor)?,
                (0, _) => self.filled(dtype, &shape, neutral(fold, dtype))?,
                (1, _) => self.unchanged(x)?,
                _ => self.emit(Primitive::Reduce { fold, dims, factor }, &[x], dtype, &shape)?,
            };
        }
        Ok(x)
    }
}

/// The maximum or minimum of no elements.
fn neutral(fold: Fold, dtype: DType) -> f64 {
    match (fold, dtype.is_float()) {
        (Fold::Max, true) => f64::NEG_INFINITY,
        (_, true) => f64::INFINITY,
        (Fold::Max, false) => *dtype.range().start() as f64,
        (_, false) => *dtype.range().end() as f64,
    }
}
