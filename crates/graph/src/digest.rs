//! SHA-256 digests, which tell whether a model, an input or a sample is one that was seen before.

use std::{collections::HashMap, fmt::Debug, io, path::Path};

use sha2::{Digest as _, Sha256};

use crate::{
    onnx::{Attribute, Body, Model},
    tensor::{Data, Tensor},
};

#[derive(Default)]
pub struct Digest(Sha256);

impl Digest {
    /// The length comes first, so that no two sequences of parts give the same bytes.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.update((bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    pub fn spelled(&mut self, value: impl Debug) {
        self.bytes(format!("{value:?}").as_bytes());
    }

    pub fn tensor(&mut self, tensor: &Tensor) {
        self.spelled((tensor.dtype.to_string(), &tensor.shape));
        match &*tensor.data {
            Data::Double(values) => self.bytes(bytemuck::cast_slice(values)),
            Data::Int(values) => self.bytes(bytemuck::cast_slice(values)),
            Data::Signed(values) => self.bytes(bytemuck::cast_slice(values)),
            Data::Unsigned(values) => self.bytes(values),
            _ => self.bytes(bytemuck::cast_slice(&tensor.floats())),
        }
    }

    pub fn file(&mut self, path: &Path) -> io::Result<()> {
        let length = io::copy(&mut corefield_fabric::open_input(path)?, &mut self.0)?;
        self.spelled(length);
        Ok(())
    }

    /// In hexadecimal.
    pub fn finish(self) -> String {
        format!("{:x}", self.0.finalize())
    }

    fn named<T>(&mut self, items: &HashMap<String, T>, add: fn(&mut Self, &T)) {
        let mut items: Vec<_> = items.iter().collect();
        items.sort_unstable_by_key(|&(name, _)| name);
        for (name, item) in items {
            self.bytes(name.as_bytes());
            add(self, item);
        }
    }

    fn attribute(&mut self, attribute: &Attribute) {
        let Attribute { int, float, text, ints, floats, texts, tensor, body } = attribute;
        self.spelled((int, float.to_bits(), text, ints, texts));
        self.bytes(bytemuck::cast_slice(floats));
        tensor.iter().for_each(|tensor| self.tensor(tensor));
        if let Some(Body { nodes, initializers, inputs, outputs }) = body {
            self.spelled((nodes, inputs, outputs));
            self.named(initializers, Self::tensor);
        }
    }
}

impl Model {
    /// The digest of its nodes and weights, wherever and however they were stored.
    pub(crate) fn digest(&self) -> &str {
        self.identity.get_or_init(|| {
            let mut digest = Digest::default();
            digest.spelled((self.opset, &self.outputs));
            for node in &self.nodes {
                digest.spelled((&node.operator, &node.inputs, &node.outputs));
                digest.named(&node.attributes, Digest::attribute);
            }
            digest.named(&self.initializers, Digest::tensor);
            digest.finish()
        })
    }
}
