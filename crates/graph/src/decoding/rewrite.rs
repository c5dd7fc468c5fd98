//! Rewrites that spare a step from copying its cache, and from computing logits that nobody reads.

use super::{Cache, ports::CachePort};
use crate::{
    Model,
    error::{Checked, printable, require},
    graph::{Clamp, Graph, Id, MatMul, Operation, Primitive, Value},
    view::{View, around},
};

impl Graph {
    /// Puts an operation before the one at `index`, and gives its result.
    fn insert(
        &mut self,
        index: usize,
        (primitive, inputs): (Primitive, Vec<Id>),
        shape: &[usize],
        nodes: Vec<usize>,
    ) -> Id {
        let (output, source) = (self.values.len(), &self.values[inputs[0]]);
        self.values.push(Value::new(source.dtype, shape, source.key));
        let operation = Operation { primitive, inputs, output, clamp: Clamp::NONE, nodes };
        self.operations.insert(index, operation);
        output
    }

    /// The value that `id` is only another floating-point type of. An operation that `rounds` to
    /// that type counts as no change.
    fn before_casts(
        &self,
        producers: &[Option<usize>],
        mut id: Id,
        rounds: impl Fn(&Operation) -> bool,
    ) -> Id {
        while let Some(maker) = producers[id].map(|index| &self.operations[index])
            && (matches!(maker.primitive, Primitive::Reshape) || rounds(maker))
            && self.values[maker.inputs[0]].shape == self.values[id].shape
        {
            id = maker.inputs[0];
        }
        id
    }
}

/// Makes each of the graph's first outputs, which are the caches, a `Concat` of its new positions
/// alone. Whoever runs the graph keeps the earlier ones.
///
/// A `float16` model may round its past as it reads it. That undoes its own widening of the output,
/// and so is left out.
pub(super) fn append_in_place(
    model: &Model,
    graph: &mut Graph,
    ports: &[CachePort],
) -> Checked<Vec<Cache>> {
    let (mut producers, mut caches) = (graph.producers(), Vec::<Cache>::new());
    let rounds = |own: &Operation| {
        matches!(own.primitive, Primitive::Curve(_))
            && own.nodes.iter().all(|&node| model.nodes[node].operator == "Cast")
    };
    for (position, port) in ports.iter().enumerate() {
        let mut value = graph.before_casts(&producers, graph.outputs[position].1, |_| false);
        let (shape, axis) = (graph.values[value].shape.clone(), port.axis);
        let refusal = || {
            format!(
                "its output `{}` was expected to be its input `{}` with the new positions joined \
                 on along axis {axis}",
                printable(port.present),
                printable(&port.past.name)
            )
        };
        let is_new = caches.iter().all(|cache| cache.value != value);
        let index =
            producers[value].filter(|_| is_new && port.suits(&shape)).ok_or_else(refusal)?;
        match graph.inputs.iter().find(|(name, _)| *name == port.past.name) {
            Some(&(_, past)) => {
                let Operation { primitive, inputs, .. } = &graph.operations[index];
                let joins = matches!(*primitive, Primitive::Concat { axis: own } if own == axis)
                    && inputs.len() == 2
                    && graph.before_casts(&producers, inputs[0], rounds) == past;
                require!(joins, "{}", refusal());
                graph.operations[index].inputs.remove(0);
            }
            // An empty past has left no trace in the graph.
            None => {
                let (new, join) = (value, (Primitive::Concat { axis }, vec![value]));
                value = graph.insert(index + 1, join, &shape, vec![port.node]);
                let reads =
                    graph.operations[index + 2..].iter_mut().flat_map(|own| &mut own.inputs);
                reads.filter(|id| **id == new).for_each(|id| *id = value);
                producers = graph.producers();
            }
        }
        graph.outputs[position].1 = value;
        caches.push(Cache { value, dims: around(&shape, axis) });
    }
    Ok(caches)
}

/// How a product's right operand is made from a cache.
struct Reading {
    /// How many heads of the product share each head of the cache.
    repeats: usize,
    /// Whether its positions are the product's columns, as keys' are.
    by_column: bool,
    /// The operations that scale it by a number.
    scalings: Vec<Operation>,
}

/// Exporters repeat a cache's heads for grouped queries, transpose the keys and scale them, and each
/// of those would copy the whole cache. This makes each product read the cache as it lies. The
/// queries of a group become rows of one product, and take on the scale.
pub(super) fn read_caches_directly(graph: &mut Graph, caches: &[Cache]) {
    let producers = graph.producers();
    // Going backwards leaves the earlier operations where `producers` has them.
    for index in (0..graph.operations.len()).rev() {
        let Primitive::MatMul(product) = graph.operations[index].primitive else { continue };
        let (mut source, mut chain) = (graph.operations[index].inputs[1], Vec::new());
        while let Some(maker) = producers[source].map(|at| &graph.operations[at])
            && matches!(
                maker.primitive,
                Primitive::Reshape | Primitive::View(_) | Primitive::Affine
            )
        {
            chain.insert(0, maker);
            source = maker.inputs[0];
        }
        let Some(cache) = caches.iter().find(|cache| cache.value == source) else { continue };
        let Some(Reading { repeats, by_column, scalings }) = reading(graph, &chain, cache, product)
        else {
            continue;
        };
        let (batch, rows) = (cache.dims[0], product.rows * repeats);
        let operation = &mut graph.operations[index];
        operation.primitive =
            Primitive::MatMul(MatMul { batch, rows, transposed: by_column, ..product });
        operation.inputs[1] = source;
        for (at, Operation { primitive, mut inputs, nodes, .. }) in (index..).zip(scalings) {
            inputs[0] = graph.operations[at].inputs[0];
            let shape = graph.values[inputs[0]].shape.clone();
            graph.operations[at + 1].inputs[0] =
                graph.insert(at, (primitive, inputs), &shape, nodes);
        }
    }
}

/// What `chain`, which leads from `cache` to `product`, amounts to, if a product can do without it.
fn reading(graph: &Graph, chain: &[&Operation], cache: &Cache, product: MatMul) -> Option<Reading> {
    let [heads, positions, size] = cache.dims;
    let (mut repeats, mut is_turned, mut scalings) = (1, false, Vec::new());
    for &operation in chain {
        match &operation.primitive {
            Primitive::View(view) => {
                let (head, is) =
                    (positions * size, |own: View| own.simplified() == view.simplified());
                let count = view.len() / (heads * head);
                if is_turned {
                    return None;
                } else if repeats == 1
                    && is(View::broadcast(&[heads, 1, head], &[heads, count, head]))
                {
                    repeats = count;
                } else if is(View::dense(&[heads * repeats, positions, size]).permute(&[0, 2, 1])) {
                    is_turned = true;
                } else {
                    return None;
                }
            }
            Primitive::Affine => {
                let number = |position: usize| graph.constant(operation.inputs[position])?.only();
                number(1).filter(|_| number(2) == Some(0.0) && operation.clamp == Clamp::NONE)?;
                scalings.push(operation.clone());
            }
            _ => {}
        }
    }
    let MatMul { batch, depth, columns, transposed, .. } = product;
    // The transpose of a single position is only a change of shape.
    let is_either_way = positions == 1 || size == 1;
    let fits = |by_column: &bool| {
        let sizes = if *by_column { [columns, depth] } else { [depth, columns] };
        sizes == [positions, size] && (is_either_way || *by_column == (is_turned != transposed))
    };
    let by_column = [true, false].into_iter().find(fits).filter(|_| batch == heads * repeats)?;
    Some(Reading { repeats, by_column, scalings })
}

/// Cuts the logits, which are the graph's output at `position`, down to their last `count` rows.
/// The cut is made ahead of the product that makes them, where nothing after it mixes rows.
pub(super) fn keep_last_rows(graph: &mut Graph, position: usize, count: usize) -> Checked<()> {
    let (logits, producers) = (graph.outputs[position].1, graph.producers());
    let width = graph.values[logits].shape.last().copied().unwrap_or(0);
    let last = producers[logits].filter(|_| graph.varies(logits) && width > 0);
    let last = last.ok_or("its `logits` were expected to be real numbers, a row for each token")?;
    let rows = graph.values[logits].len() / width;
    if rows <= count {
        return Ok(());
    }
    let cut = |width: usize, source: Id| {
        let view = View::dense(&[rows, width]).slice(0, rows - count, count, 1);
        (Primitive::View(view), vec![source])
    };
    let (uses, mut tail, mut value) = (graph.use_counts(), Vec::new(), logits);
    while let Some(index) = producers[value].filter(|_| uses[value] == 1) {
        let Operation { primitive, inputs, nodes, .. } = &graph.operations[index];
        let is_by_column = |&id: &Id| {
            let shape = &graph.values[id].shape;
            shape.len() <= 1 && graph.values[value].shape.last() == Some(&width)
        };
        tail.push(value);
        match *primitive {
            Primitive::Reshape | Primitive::Curve(_) => value = inputs[0],
            Primitive::Affine if inputs[1..].iter().all(is_by_column) => value = inputs[0],
            Primitive::MatMul(product) if (product.batch, product.columns) == (1, width) => {
                let (depth, nodes) = (product.depth, nodes.clone());
                let kept = graph.insert(index, cut(depth, inputs[0]), &[count, depth], nodes);
                let operation = &mut graph.operations[index + 1];
                operation.primitive = Primitive::MatMul(MatMul { rows: count, ..product });
                operation.inputs[0] = kept;
                tail.into_iter().for_each(|id| graph.values[id].shape = vec![1, count, width]);
                return Ok(());
            }
            _ => break,
        }
    }
    let nodes = graph.operations[last].nodes.clone();
    graph.outputs[position].1 =
        graph.insert(last + 1, cut(width, logits), &[1, count, width], nodes);
    Ok(())
}
