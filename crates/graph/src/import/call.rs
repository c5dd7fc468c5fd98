//! One ONNX node as its importer sees it: operands and attributes.

use super::builder::Builder;
use crate::{
    error::{Checked, require},
    graph::Id,
    onnx::{Attribute, Node, element_type},
    tensor::DType,
};

#[derive(Clone)]
pub(super) struct Call<'a> {
    pub node: &'a Node,
    pub opset: i64,
    /// `None` where an optional input is left out.
    pub inputs: Vec<Option<Id>>,
}

impl Call<'_> {
    /// The same node and attributes, on other operands.
    pub fn on(&self, inputs: &[Option<Id>]) -> Self {
        Self { inputs: inputs.to_vec(), ..*self }
    }

    pub fn optional(&self, index: usize) -> Option<Id> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn input(&self, index: usize) -> Checked<Id> {
        self.optional(index).ok_or_else(|| format!("its input {index} is missing"))
    }

    /// Every input of an operator that takes one or more.
    pub fn all_inputs(&self) -> Checked<Vec<Id>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn wants_output(&self, index: usize) -> bool {
        self.node.outputs.get(index).is_some_and(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.node.attributes.get(name)
    }

    pub fn required(&self, name: &str) -> Checked<&Attribute> {
        self.attribute(name).ok_or_else(|| format!("its attribute `{name}` is missing"))
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.int)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.float.into())
    }

    pub fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.attribute(name).map_or(default, |attribute| &attribute.text)
    }

    /// The type that the `dtype` attribute names.
    pub fn dtype(&self, default: DType) -> Checked<DType> {
        self.attribute("dtype").map_or(Ok(default), |code| element_type(code.int))
    }

    /// The `axis` attribute, counted from the front.
    pub fn axis(&self, default: i64, rank: usize) -> Checked<usize> {
        axis(self.int("axis", default), rank)
    }

    /// A list that early opsets give as the attribute `name`, and later ones as input `index`.
    pub fn list(&self, b: &mut Builder, name: &str, index: usize) -> Checked<Option<Vec<i64>>> {
        match (self.optional(index), self.attribute(name)) {
            (Some(id), _) => Ok(Some(b.assume(id)?.ints().into_owned())),
            (None, attribute) => Ok(attribute.map(|attribute| attribute.ints.clone())),
        }
    }

    pub fn required_list(&self, b: &mut Builder, name: &str, index: usize) -> Checked<Vec<i64>> {
        self.list(b, name, index)?.ok_or_else(|| format!("its `{name}` is missing"))
    }
}

/// An ONNX axis, which may count from the end, counted from the front.
pub(super) fn axis(axis: i64, rank: usize) -> Checked<usize> {
    let count = rank as i64;
    require!((-count..count).contains(&axis), "a tensor of rank {rank} has no axis {axis}");
    Ok(axis.rem_euclid(count) as usize)
}

/// Distinct ONNX axes, counted from the front.
pub(super) fn axes(list: &[i64], rank: usize) -> Checked<Vec<usize>> {
    let mut found = Vec::new();
    for &each in list {
        let each = axis(each, rank)?;
        require!(!found.contains(&each), "the axes {list:?} repeat one");
        found.push(each);
    }
    Ok(found)
}

/// Sizes from a model: none negative, and none so large that a few products overflow.
pub(super) fn sizes(list: &[i64], what: &str) -> Checked<Vec<usize>> {
    let sensible = 0..=crate::tensor::MAX_ELEMENTS as i64;
    require!(
        list.iter().all(|size| sensible.contains(size)),
        "its {what} {list:?} is out of range"
    );
    Ok(list.iter().map(|&size| size as usize).collect())
}

/// A count from a model that must be at least 1.
pub(super) fn positive(count: i64, what: &str) -> Checked<usize> {
    require!(count > 0, "its `{what}` is {count}, but must be positive");
    Ok(sizes(&[count], what)?[0])
}
