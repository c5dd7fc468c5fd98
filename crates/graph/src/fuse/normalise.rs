//! Finds layer normalisation where an exporter has spelled it out.
//!
//! As separate layers its squares would need twice the bits of their inputs, so this saves cycles.
//! A spelling that it misses is as accurate, in dearer formats.

use super::join_nodes;
use crate::graph::{Binary, Fold, Graph, Id, Operation, Primitive};

pub(super) fn recognise(graph: &mut Graph) {
    let producers = graph.producers();
    for index in 0..graph.operations.len() {
        let mut matcher = Matcher { graph, producers: &producers, nodes: Vec::new() };
        let result = graph.operations[index].output;
        if let Some((x, primitive)) =
            matcher.normalisation(result).filter(|_| !graph.values[result].exact)
        {
            let mut nodes = matcher.nodes;
            nodes.sort_unstable();
            let operation = &mut graph.operations[index];
            (operation.primitive, operation.inputs, operation.nodes) = (primitive, vec![x], nodes);
        }
    }
}

struct Matcher<'a> {
    graph: &'a Graph,
    producers: &'a [Option<usize>],
    /// The ONNX nodes matched so far.
    nodes: Vec<usize>,
}

impl<'a> Matcher<'a> {
    /// The inputs of the operation that makes `id`, if `fits` accepts its primitive.
    fn made_by(&mut self, id: Id, fits: impl Fn(&Primitive) -> bool) -> Option<&'a [Id]> {
        let Operation { primitive, inputs, nodes, .. } =
            &self.graph.operations[self.producers[id]?];
        fits(primitive).then(|| {
            self.nodes = join_nodes(&self.nodes, nodes);
            &inputs[..]
        })
    }

    fn binary(&mut self, id: Id, operator: Binary) -> Option<(Id, Id)> {
        let fits =
            |primitive: &Primitive| matches!(primitive, Primitive::Binary(o) if *o == operator);
        self.made_by(id, fits).map(|inputs| (inputs[0], inputs[1]))
    }

    fn curve(&mut self, id: Id, expected: fn(f64) -> f64) -> Option<Id> {
        let fits = |primitive: &Primitive| match primitive {
            Primitive::Curve(curve) => {
                let points = [0.3, 2.0, 7.5, 1e6];
                curve.values(&points) == points.map(|x| expected(x.into()) as f32)
            }
            _ => false,
        };
        self.made_by(id, fits).map(|inputs| inputs[0])
    }

    /// The input of a mean over rows of `length`, with the reduced axes kept.
    fn row_mean(&mut self, id: Id, length: usize) -> Option<Id> {
        let fits = |primitive: &Primitive| {
            matches!(*primitive, Primitive::Reduce { fold: Fold::Sum, dims: [_, n, 1], factor }
                if n == length && factor == 1.0 / n as f64)
        };
        self.made_by(id, fits).map(|inputs| inputs[0])
    }

    /// Matches `a / sqrt(b)`, or a product with the root's reciprocal.
    fn over_root(&mut self, result: Id) -> Option<(Id, Id)> {
        if let Some((a, root)) = self.binary(result, Binary::Div) {
            return Some((a, self.curve(root, f64::sqrt)?));
        }
        let (a, inverse) = self.binary(result, Binary::Mul)?;
        if let Some(b) = self.curve(inverse, |x| x.sqrt().recip()) {
            return Some((a, b));
        }
        let root = self.curve(inverse, f64::recip).or_else(|| {
            let (one, root) = self.binary(inverse, Binary::Div)?;
            (self.graph.constant(one)?.only()? == 1.0).then_some(root)
        });
        Some((a, self.curve(root?, f64::sqrt)?))
    }

    /// Matches `d / sqrt(mean(d * d) + epsilon)`, where `d` is `x` or `x - mean(x)`.
    fn normalisation(&mut self, result: Id) -> Option<(Id, Primitive)> {
        let values = &self.graph.values;
        let (deviation, padded) = self.over_root(result)?;
        let length = values[deviation].len() / values[padded].len();
        let (variance, epsilon) = self.binary(padded, Binary::Add)?;
        let epsilon = self.graph.constant(epsilon)?.only().filter(|&epsilon| epsilon >= 0.0)?;
        let square = self.row_mean(variance, length)?;
        let factors = self.curve(square, |x| x * x).map(|root| (root, root));
        if factors.or_else(|| self.binary(square, Binary::Mul))? != (deviation, deviation) {
            return None;
        }
        let uncentred = self.nodes.clone();
        let centred = self.binary(deviation, Binary::Sub);
        let centred = centred.filter(|&(x, mean)| self.row_mean(mean, length) == Some(x));
        if centred.is_none() {
            self.nodes = uncentred;
        }
        let primitive = Primitive::Normalise { length, centred: centred.is_some(), epsilon };
        Some((centred.map_or(deviation, |(x, _)| x), primitive))
    }
}
