//! Recognising a decoder's inputs and outputs by the names that exporters give them.

use super::HeadShape;
use crate::{
    error::{Checked, printable, require},
    inputs::Tensors,
    onnx::{Dim, Input, Model},
    tensor::{DType, Tensor, element_count},
};

/// An input whose value follows from the number of tokens and the length of the context.
#[derive(Clone, Copy)]
enum Derived {
    /// A one for each position so far.
    Mask,
    /// The position of each new token.
    Positions,
    /// A zero for each new token.
    Segments,
    /// Whether there is a past.
    HasPast,
    /// Zero, which asks for the logits of every token.
    AllLogits,
}

const DERIVED: [(&str, Derived); 7] = [
    ("attention_mask", Derived::Mask),
    ("position_ids", Derived::Positions),
    ("cache_position", Derived::Positions),
    ("token_type_ids", Derived::Segments),
    ("use_cache_branch", Derived::HasPast),
    ("num_logits_to_keep", Derived::AllLogits),
    ("logits_to_keep", Derived::AllLogits),
];

const HOW_TO_EXPORT: &str = "`optimum-cli export onnx --task text-generation-with-past` and \
                             onnxruntime-genai's builder write such a model";

/// An input that takes a cache, and the output that gives it back with the new positions.
pub(super) struct CachePort<'a> {
    pub past: &'a Input,
    pub present: &'a str,
    /// The node that makes `present`.
    pub node: usize,
    /// The axis of the positions.
    pub axis: usize,
    /// With no positions.
    shape: Vec<usize>,
}

pub(super) struct Ports<'a> {
    pub tokens: &'a Input,
    pub logits: &'a str,
    pub caches: Vec<CachePort<'a>>,
    derived: Vec<(&'a Input, Derived)>,
}

/// The first few of `names`, for a message.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MOST: usize = 6;
    let mut shown: Vec<String> =
        names.take(MOST + 1).map(|name| format!("`{}`", printable(name))).collect();
    if let Some(extra) = shown.get_mut(MOST) {
        *extra = "...".to_owned();
    }
    if shown.is_empty() { "none".to_owned() } else { shown.join(", ") }
}

impl<'a> Ports<'a> {
    pub fn find(model: &'a Model, heads: HeadShape) -> Checked<Self> {
        let (inputs, outputs) = (listed(model.input_names()), listed(model.output_names()));
        let is_tokens = |input: &&Input| input.name == "input_ids" && !input.dtype.is_float();
        let tokens = model.required_inputs().find(is_tokens).ok_or_else(|| {
            format!(
                "a language model was expected, with the integer input `input_ids`, but its inputs \
                 are {inputs}; {HOW_TO_EXPORT}"
            )
        })?;
        let logits = model.output_names().find(|&name| name == "logits").ok_or_else(|| {
            format!(
                "the output `logits` was expected, but its outputs are {outputs}; {HOW_TO_EXPORT}"
            )
        })?;
        let (mut caches, mut derived) = (Vec::new(), Vec::new());
        for input in model.required_inputs().filter(|input| input.name != tokens.name) {
            let name = printable(&input.name);
            if let Some(&(_, role)) = DERIVED.iter().find(|(own, _)| *own == input.name) {
                derived.push((input, role));
            } else if input.name.contains("past") && input.dtype.is_float() {
                let port = CachePort::find(model, input, heads);
                caches.push(port.map_err(|problem| format!("its cache `{name}` {problem}"))?);
            } else {
                return Err(format!(
                    "its input `{name}` is not one that generation can fill; those are `input_ids`, \
                     {} and a cache of real numbers named like `past_key_values.0.key`",
                    DERIVED.map(|(name, _)| format!("`{name}`")).join(", ")
                ));
            }
        }
        require!(
            !caches.is_empty(),
            "it has no key and value cache: inputs such as `past_key_values.0.key` and outputs such \
             as `present.0.key` were expected, but its inputs are {inputs}; {HOW_TO_EXPORT}"
        );
        Ok(Self { tokens, logits, caches, derived })
    }

    /// The inputs that vary and those that are constant, for `tokens` after the caches `past`.
    pub fn feed(&self, past: &[Tensor], tokens: &[u32]) -> (Tensors, Tensors) {
        let (before, count) = (past[0].shape[self.caches[0].axis], tokens.len());
        let row = |input: &Input, values: Vec<i64>, usual_rank: usize| {
            let mut shape = vec![1; input.dims.as_ref().map_or(usual_rank, Vec::len)];
            if shape.is_empty() && values.len() > 1 {
                shape.push(1);
            }
            shape.iter_mut().rev().take(1).for_each(|last| *last = values.len());
            (input.name.clone(), Tensor::integer(DType::I64, &shape, values).cast(input.dtype))
        };
        let constant = |&(input, role): &(&Input, Derived)| match role {
            Derived::Mask => row(input, vec![1; before + count], 2),
            Derived::Positions => row(input, (before as i64..).take(count).collect(), 2),
            Derived::Segments => row(input, vec![0; count], 2),
            Derived::HasPast => row(input, vec![i64::from(before > 0)], 1),
            Derived::AllLogits => row(input, vec![0], 0),
        };
        let names = self.caches.iter().map(|port| port.past.name.clone());
        let ids = row(self.tokens, tokens.iter().map(|&id| id.into()).collect(), 2);
        let varying = names.zip(past.iter().cloned()).chain([ids]).collect();
        (varying, self.derived.iter().map(constant).collect())
    }
}

impl<'a> CachePort<'a> {
    fn find(model: &'a Model, past: &'a Input, heads: HeadShape) -> Checked<Self> {
        let names = ["past_key_values", "past"].map(|old| past.name.replacen(old, "present", 1));
        let present = model.output_names().find(|name| names.iter().any(|own| own == name));
        let wanted = printable(&names[usize::from(names[0] == past.name)]);
        let maker = |present: &str| {
            let mut nodes = model.nodes[..model.main_nodes].iter();
            nodes.position(|node| node.outputs.iter().any(|own| own == present))
        };
        let (present, node) = present
            .and_then(|present| Some((present, maker(present)?)))
            .ok_or_else(|| format!("has no output `{wanted}` that extends it; {HOW_TO_EXPORT}"))?;
        let dims = past.dims.as_deref().filter(|dims| dims.len() >= 3);
        let dims =
            dims.ok_or_else(|| format!("is {past}, where at least three axes were expected"))?;
        let is_length = |dim: &Dim| matches!(dim, Dim::Symbolic(name) if name.contains("seq") || name.contains("past"));
        let axis = dims.iter().position(is_length).unwrap_or(dims.len() - 2);
        let size = |(index, dim): (usize, &Dim)| {
            let (given, what) = match dim {
                &Dim::Fixed(size) if index == axis => {
                    return Err(format!(
                        "holds a fixed {size} positions, and must be free to grow"
                    ));
                }
                &Dim::Fixed(size) => return Ok(size),
                _ if index == axis => return Ok(0),
                Dim::Symbolic(name) if index == 0 && !name.contains("head") => return Ok(1),
                _ if index <= 1 => (heads.key_value_heads, "number of heads"),
                _ => (heads.head_size, "size of a head"),
            };
            given.ok_or_else(|| format!("is {past}, and the configuration gives no {what}"))
        };
        let shape: Vec<usize> = dims.iter().enumerate().map(size).collect::<Checked<_>>()?;
        element_count(&shape).map_err(|problem| format!("is too large: {problem}"))?;
        let empty_axes = shape.iter().filter(|&&size| size == 0).count();
        require!(empty_axes == 1, "has an axis of no elements");
        Ok(Self { past, present, node, axis, shape })
    }

    pub fn empty(&self) -> Tensor {
        Tensor::float(&self.shape, Vec::new()).cast(self.past.dtype)
    }

    /// Whether `shape` is this cache's, with any number of positions.
    pub fn suits(&self, shape: &[usize]) -> bool {
        let agrees = |axis: usize| axis == self.axis || shape[axis] == self.shape[axis];
        shape.len() == self.shape.len() && (0..shape.len()).all(agrees)
    }
}
