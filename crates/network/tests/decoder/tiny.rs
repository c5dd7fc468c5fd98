//! A tiny language model with grouped queries and tied embeddings, twice over: as ONNX nodes in the
//! style of PyTorch's exporter, and as plain loops in `f64` that keep no cache.

use corefield_network::Model;

use crate::onnx::{FLOAT, FLOAT16, Graph, INT64};

pub const VOCABULARY: usize = 96;
pub const LAYERS: usize = 2;
pub const GROUPS: usize = 2;
pub const HEAD: usize = 16;
const HEADS: usize = 4;
const WIDTH: usize = HEADS * HEAD;
const POSITIONS: usize = 600;
const EPSILON: f64 = 1e-5;

/// The query, key, value and output matrices of one layer, each with a row for each input.
type Layer = [Vec<f32>; 4];

pub struct Tiny {
    /// A row for each token.
    pub embeddings: Vec<f32>,
    /// A row for each position.
    pub places: Vec<f32>,
    pub layers: Vec<Layer>,
    /// Whether attention reads the rows normalised, which bounds its keys and values.
    pub normalises: bool,
    /// Whether the keys pass through a function on their way out of the cache, so that no product
    /// can read them where they lie.
    pub bends_keys: bool,
    /// Whether the past is cast to `float16` as it comes in.
    pub casts_past: bool,
    /// Whether normalising a row takes off its mean.
    pub centres: bool,
}

impl Tiny {
    pub fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(7);
        let mut draw = |count: usize, size: f32| -> Vec<f32> {
            (0..count).map(|_| size * (2.0 * random.f32() - 1.0)).collect()
        };
        let widths = [WIDTH, GROUPS * HEAD, GROUPS * HEAD, WIDTH];
        Self {
            embeddings: draw(VOCABULARY * WIDTH, 0.5),
            places: draw(POSITIONS * WIDTH, 0.8),
            layers: (0..LAYERS).map(|_| widths.map(|width| draw(WIDTH * width, 0.3))).collect(),
            normalises: true,
            bends_keys: false,
            casts_past: false,
            centres: false,
        }
    }

    /// The logits that follow `tokens`.
    pub fn logits(&self, tokens: &[u32]) -> Vec<f64> {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let row = |matrix: &[f32], index: usize| -> Vec<f64> {
            matrix[index * WIDTH..][..WIDTH].iter().map(|&x| x.into()).collect()
        };
        let add = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>();
        let normalised = |x: &Vec<f64>| -> Vec<f64> {
            let mean = if self.centres { x.iter().sum::<f64>() / WIDTH as f64 } else { 0.0 };
            let x: Vec<f64> = x.iter().map(|own| own - mean).collect();
            let size = (dot(&x, &x) / WIDTH as f64 + EPSILON).sqrt();
            x.iter().map(|own| own / size).collect()
        };
        let times = |x: &[f64], matrix: &[f32]| -> Vec<f64> {
            let width = matrix.len() / WIDTH;
            let term = |at: usize, column: usize| x[at] * f64::from(matrix[at * width + column]);
            (0..width).map(|column| (0..WIDTH).map(|at| term(at, column)).sum()).collect()
        };
        let mut rows: Vec<Vec<f64>> = (tokens.iter().enumerate())
            .map(|(at, &token)| add(&row(&self.embeddings, token as usize), &row(&self.places, at)))
            .collect();
        for [to_queries, to_keys, to_values, to_output] in &self.layers {
            let read = |x: &Vec<f64>| if self.normalises { normalised(x) } else { x.clone() };
            let [queries, mut keys, values] = [to_queries, to_keys, to_values]
                .map(|matrix| rows.iter().map(|x| times(&read(x), matrix)).collect::<Vec<_>>());
            if self.bends_keys {
                keys.iter_mut().flatten().for_each(|key| *key = key.tanh());
            }
            for (at, x) in rows.iter_mut().enumerate() {
                let mut mixed = vec![0.0; WIDTH];
                for (head, mixed) in mixed.chunks_mut(HEAD).enumerate() {
                    let (query, first) =
                        (&queries[at][head * HEAD..], head * GROUPS / HEADS * HEAD);
                    let score = |key: &Vec<f64>| dot(query, &key[first..][..HEAD]) / 4.0;
                    let scores: Vec<f64> = keys[..=at].iter().map(score).collect();
                    let peak = scores.iter().copied().fold(f64::MIN, f64::max);
                    let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
                    for (score, value) in scores.iter().zip(&values) {
                        let share = (score - peak).exp() / total;
                        mixed
                            .iter_mut()
                            .zip(&value[first..])
                            .for_each(|(sum, x)| *sum += share * x);
                    }
                }
                *x = add(x, &times(&mixed, to_output));
            }
        }
        let last = normalised(&rows[rows.len() - 1]);
        (0..VOCABULARY).map(|token| dot(&last, &row(&self.embeddings, token))).collect()
    }

    pub fn model(&self) -> Model {
        let mut g = Graph::default();
        let tokens = g.input("input_ids", INT64, &["batch", "sequence"]);
        let mask = g.input("attention_mask", INT64, &["batch", "total"]);
        let positions = g.input("position_ids", INT64, &["batch", "sequence"]);
        let embeddings = g.floats(&[VOCABULARY, WIDTH], &self.embeddings);
        let places = g.floats(&[POSITIONS, WIDTH], &self.places);
        let parts =
            [g.node("Gather", &[&embeddings, &tokens]), g.node("Gather", &[&places, &positions])];
        let mut x = g.node("Add", &[&parts[0], &parts[1]]);

        // A key is hidden from a query if the count of tokens up to it passes the query's own.
        let (one, last) = (g.ints(&[1]), g.ints(&[2]));
        let counts = g.node("CumSum", &[&mask, &one]);
        let own = g.node("Add", &[&positions, &one]);
        let own = g.node("Unsqueeze", &[&own, &last]);
        let is_hidden = g.node("Less", &[&own, &counts]);
        let [never, zero, half] = [f32::MIN, 0.0, 0.5].map(|number| g.floats(&[], &[number]));
        let bias = g.node("Where", &[&is_hidden, &never, &zero]);

        for (index, layer) in self.layers.iter().enumerate() {
            let read =
                if self.normalises { normalise(&mut g, &x, self.centres) } else { x.clone() };
            let [queries, keys, values] = [0, 1, 2].map(|part| {
                let matrix = g.floats(&[WIDTH, layer[part].len() / WIDTH], &layer[part]);
                let product = g.node("MatMul", &[&read, &matrix]);
                let by_head = reshape(&mut g, &product, &[0, 0, -1, HEAD as i64]);
                g.node_with("Transpose", &[&by_head], &[("perm", &[0, 2, 1, 3])])
            });
            let [mut keys, values] = [("key", keys), ("value", values)].map(|(kind, new)| {
                let name = format!("past_key_values.{index}.{kind}");
                let mut past = g.input(&name, FLOAT, &["batch", "groups", "past_sequence", "head"]);
                if self.casts_past {
                    past = g.node_with("Cast", &[&past], &[("to", &[FLOAT16])]);
                }
                let present = g.node_with("Concat", &[&past, &new], &[("axis", &[2])]);
                g.output(&format!("present.{index}.{kind}"), &present);
                let grouped = g.node("Unsqueeze", &[&present, &last]);
                let repeats = g.ints(&[1, 1, (HEADS / GROUPS) as i64, 1, 1]);
                let repeated = g.node("Expand", &[&grouped, &repeats]);
                reshape(&mut g, &repeated, &[1, HEADS as i64, -1, HEAD as i64])
            });
            if self.bends_keys {
                keys = g.node("Tanh", &[&keys]);
            }
            let keys = g.node_with("Transpose", &[&keys], &[("perm", &[0, 1, 3, 2])]);
            let [queries, keys] = [queries, keys].map(|own| g.node("Mul", &[&own, &half]));
            let scores = g.node("MatMul", &[&queries, &keys]);
            let scores = g.node("Add", &[&scores, &bias]);
            let shares = g.node("Softmax", &[&scores]);
            let mixed = g.node("MatMul", &[&shares, &values]);
            let mixed = g.node_with("Transpose", &[&mixed], &[("perm", &[0, 2, 1, 3])]);
            let (mixed, matrix) =
                (reshape(&mut g, &mixed, &[0, 0, -1]), g.floats(&[WIDTH, WIDTH], &layer[3]));
            let output = g.node("MatMul", &[&mixed, &matrix]);
            x = g.node("Add", &[&x, &output]);
        }
        let (x, tied) = (normalise(&mut g, &x, self.centres), g.node("Transpose", &[&embeddings]));
        let logits = g.node("MatMul", &[&x, &tied]);
        g.output("logits", &logits);
        load(g)
    }
}

fn reshape(g: &mut Graph, x: &str, shape: &[i64]) -> String {
    let shape = g.ints(shape);
    g.node("Reshape", &[x, &shape])
}

fn normalise(g: &mut Graph, x: &str, centres: bool) -> String {
    let (axes, epsilon) = (g.ints(&[-1]), g.floats(&[], &[EPSILON as f32]));
    let mut x = x.to_owned();
    if centres {
        let mean = g.node("ReduceMean", &[&x, &axes]);
        x = g.node("Sub", &[&x, &mean]);
    }
    let squares = g.node("Mul", &[&x, &x]);
    let mean = g.node("ReduceMean", &[&squares, &axes]);
    let padded = g.node("Add", &[&mean, &epsilon]);
    let size = g.node("Sqrt", &[&padded]);
    g.node("Div", &[&x, &size])
}

pub fn load(graph: Graph) -> Model {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, graph.finish()).unwrap();
    Model::load(&path).unwrap()
}
