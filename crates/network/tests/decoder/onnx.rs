//! Just enough of ONNX's protocol buffers to write a model.

use prost::encoding::{bytes, float, int64};

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;
pub const FLOAT16: i64 = 10;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn text(self, field: u32, text: &str) -> Self {
        self.part(field, Message(text.into()))
    }

    fn part(mut self, field: u32, part: Message) -> Self {
        bytes::encode(field, &part.0, &mut self.0);
        self
    }

    fn ints(mut self, field: u32, values: &[i64]) -> Self {
        int64::encode_repeated(field, values, &mut self.0);
        self
    }
}

/// A graph under construction. Its values are their names.
#[derive(Default)]
pub struct Graph {
    fields: Message,
    count: usize,
}

impl Graph {
    fn add(&mut self, field: u32, part: Message) {
        self.fields = std::mem::take(&mut self.fields).part(field, part);
    }

    fn name(&mut self) -> String {
        self.count += 1;
        format!("value{}", self.count)
    }

    /// Each of `dims` is a number or a name.
    pub fn input(&mut self, name: &str, element: i64, dims: &[&str]) -> String {
        let shape = dims.iter().fold(Message::default(), |shape, dim| match dim.parse() {
            Ok(size) => shape.part(1, Message::default().ints(1, &[size])),
            Err(_) => shape.part(1, Message::default().text(2, dim)),
        });
        let tensor = Message::default().ints(1, &[element]).part(2, shape);
        self.add(11, Message::default().text(1, name).part(2, Message::default().part(1, tensor)));
        name.to_owned()
    }

    pub fn output(&mut self, name: &str, value: &str) {
        self.add(1, Message::default().text(1, value).text(2, name).text(4, "Identity"));
        self.add(12, Message::default().text(1, name));
    }

    pub fn floats(&mut self, dims: &[usize], values: &[f32]) -> String {
        let (name, dims) = (self.name(), dims.iter().map(|&size| size as i64).collect::<Vec<_>>());
        let mut tensor = Message::default().ints(1, &dims).ints(2, &[FLOAT]).text(8, &name);
        float::encode_packed(4, values, &mut tensor.0);
        self.add(5, tensor);
        name
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        let (name, tensor) = (self.name(), Message::default().ints(1, &[values.len() as i64]));
        self.add(5, tensor.ints(2, &[INT64]).ints(7, values).text(8, &name));
        name
    }

    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node_with(operator, inputs, &[])
    }

    /// An attribute is a list if it is `perm`, and otherwise one integer.
    pub fn node_with(
        &mut self,
        operator: &str,
        inputs: &[&str],
        with: &[(&str, &[i64])],
    ) -> String {
        let (name, node) = (self.name(), Message::default().text(4, operator));
        let node = inputs.iter().fold(node.text(2, &name), |node, input| node.text(1, input));
        let node = with.iter().fold(node, |node, &(name, values)| {
            let field = if name == "perm" { 8 } else { 3 };
            node.part(5, Message::default().text(1, name).ints(field, values))
        });
        self.add(1, node);
        name
    }

    /// The bytes of a model of opset 18.
    pub fn finish(self) -> Vec<u8> {
        Message::default().part(7, self.fields).part(8, Message::default().ints(2, &[18])).0
    }
}
