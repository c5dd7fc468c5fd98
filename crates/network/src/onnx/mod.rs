//! Reading an ONNX file into a [`Model`].

mod proto;
mod tensors;
mod weight_files;

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use prost::{Message, bytes::Bytes};
pub(crate) use tensors::element_type;

use crate::{
    Error,
    error::{Checked, printable, require},
    import,
    tensor::{DType, Tensor},
};

/// Protocol buffers go no further; larger models keep their weights in external files.
const MAX_FILE_BYTES: u64 = 2 << 30;
const NEWEST_OPSET: i64 = 24;
/// Earlier sets broadcast by other rules.
const OLDEST_OPSET: i64 = 7;
/// Operators that mean the same in every set, and so are read from the earliest too.
const NEVER_CHANGED: [&str; 5] = ["Identity", "MatMul", "Not", "Shape", "Transpose"];

/// An ONNX model whose operators are all supported.
pub struct Model {
    pub(crate) path: PathBuf,
    pub(crate) opset: i64,
    pub(crate) nodes: Vec<Node>,
    pub(crate) initializers: HashMap<String, Tensor>,
    /// Those with an initializer of the same name have it as their default.
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<String>,
}

pub(crate) struct Node {
    /// Its own name, or failing that its first output's.
    pub name: String,
    /// With its domain in front, unless that is the default one.
    pub operator: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: HashMap<String, Attribute>,
}

/// An attribute with every kind of value, of which one is meant and the rest are empty.
pub(crate) struct Attribute {
    pub int: i64,
    pub float: f32,
    pub text: String,
    pub ints: Vec<i64>,
    pub floats: Vec<f32>,
    pub tensor: Option<Tensor>,
}

/// What a model declares of one input.
pub(crate) struct Input {
    pub name: String,
    pub dtype: DType,
    /// Absent if not even the rank is declared.
    pub dims: Option<Vec<Dim>>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Dim {
    Fixed(usize),
    /// Bound from the inputs. Equal names must get equal sizes, unless they are empty.
    Symbolic(String),
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(dims) = &self.dims else { return write!(f, "{} of any shape", self.dtype) };
        let spell = |dim: &Dim| match dim {
            Dim::Fixed(size) => size.to_string(),
            Dim::Symbolic(name) if name.is_empty() => "?".to_owned(),
            Dim::Symbolic(name) => printable(name),
        };
        write!(f, "{} [{}]", self.dtype, dims.iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}

impl Model {
    /// Reads the model at `path`, with any weight files that it names.
    ///
    /// A model with unsupported operators is refused, with a list of their nodes.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::read(path).map_err(|problem| Error::at(path.display(), problem))
    }

    fn read(path: &Path) -> Checked<Self> {
        let bytes = read_whole(path)?;
        require!(
            !bytes.starts_with(b"version https://git-lfs"),
            "it is a Git LFS pointer, not the model itself; run `git lfs pull`"
        );
        let file = proto::Model::decode(Bytes::from(bytes))
            .map_err(|cause| format!("it is not an ONNX model, or it is damaged ({cause})"))?;
        let graph = file.graph.filter(|graph| !graph.output.is_empty());
        let graph = graph.ok_or("it is not an ONNX model: it holds no graph with outputs")?;
        refuse_unsupported(&graph.node)?;
        let opset = default_opset(&file.opset_import, &graph.node)?;

        let mut initializers = HashMap::new();
        for tensor in &graph.initializer {
            let decoded = tensors::decode(tensor, path)
                .map_err(|problem| format!("tensor `{}`: {problem}", printable(&tensor.name)))?;
            initializers.insert(tensor.name.clone(), decoded);
        }
        Ok(Self {
            path: path.to_owned(),
            opset,
            nodes: graph.node.into_iter().map(|n| read_node(n, path)).collect::<Checked<_>>()?,
            initializers,
            inputs: graph.input.into_iter().map(read_input).collect::<Checked<_>>()?,
            outputs: graph.output.into_iter().map(|output| output.name).collect(),
        })
    }

    /// The names of the inputs that must be given.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.required_inputs().map(|input| input.name.as_str())
    }

    /// The inputs that have no default.
    pub(crate) fn required_inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| !self.initializers.contains_key(&input.name))
    }
}

fn read_whole(path: &Path) -> Checked<Vec<u8>> {
    let unreadable = |cause| format!("cannot read it: {cause}");
    let too_large = "an ONNX file is at most 2 GiB; larger models use external weight files";
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    require!(size <= MAX_FILE_BYTES, "{too_large}");
    let mut bytes = Vec::with_capacity(size as usize + 1);
    // No field of a protocol buffer has the number 0, so the decoder needs no more to refuse this.
    (&file).take(1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes != [0] {
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    require!(bytes.len() as u64 <= MAX_FILE_BYTES, "{too_large}");
    Ok(bytes)
}

fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn operator_of(node: &proto::Node) -> String {
    if is_default_domain(&node.domain) {
        printable(&node.op_type)
    } else {
        printable(&format!("{}.{}", node.domain, node.op_type))
    }
}

fn name_of(node: &proto::Node) -> String {
    let mut names = std::iter::once(&node.name).chain(&node.output);
    printable(names.find(|name| !name.is_empty()).unwrap_or(&node.op_type))
}

fn refuse_unsupported(nodes: &[proto::Node]) -> Checked<()> {
    let lines: Vec<String> = (nodes.iter().enumerate())
        .filter(|(_, node)| !import::is_supported(&operator_of(node)))
        .map(|(index, node)| format!("  node {index} `{}`: {}", name_of(node), operator_of(node)))
        .collect();
    require!(
        lines.is_empty(),
        "unsupported operators in {} of its {} nodes:\n{}\n\
         `corefield infer --list-ops` lists the supported ones",
        lines.len(),
        nodes.len(),
        lines.join("\n")
    );
    Ok(())
}

fn default_opset(sets: &[proto::OperatorSet], nodes: &[proto::Node]) -> Checked<i64> {
    let mut standard = nodes.iter().filter(|node| is_default_domain(&node.domain));
    let Some(set) = sets.iter().find(|set| is_default_domain(&set.domain)) else {
        require!(standard.next().is_none(), "it names no operator set; it may be cut short");
        return Ok(NEWEST_OPSET);
    };
    let timeless = standard.all(|node| NEVER_CHANGED.contains(&node.op_type.as_str()));
    require!(
        set.version <= NEWEST_OPSET && (set.version >= OLDEST_OPSET || timeless),
        "it uses opset {}, and opsets {OLDEST_OPSET} to {NEWEST_OPSET} are supported; \
         onnx.version_converter can convert it",
        set.version
    );
    Ok(set.version)
}

fn read_node(node: proto::Node, path: &Path) -> Checked<Node> {
    let (name, operator) = (name_of(&node), operator_of(&node));
    let mut attributes = HashMap::new();
    for attribute in node.attribute {
        let tensor = attribute.t.map(|tensor| tensors::decode(&tensor, path)).transpose();
        let value = Attribute {
            int: attribute.i,
            float: attribute.f,
            text: printable(&String::from_utf8_lossy(&attribute.s)),
            ints: attribute.ints,
            floats: attribute.floats,
            tensor: tensor.map_err(|problem| format!("node `{name}` ({operator}): {problem}"))?,
        };
        attributes.insert(attribute.name, value);
    }
    Ok(Node { name, operator, inputs: node.input, outputs: node.output, attributes })
}

fn read_input(input: proto::ValueInfo) -> Checked<Input> {
    let place = format!("input `{}`", printable(&input.name));
    let declared = input.kind.and_then(|kind| kind.tensor_type);
    let declared = declared.ok_or_else(|| {
        format!("{place} is not a tensor; sequences, maps and optionals are not supported")
    })?;
    let dtype = element_type(declared.elem_type.into()).map_err(|why| format!("{place}: {why}"))?;
    let read_dim = |dim: proto::Dimension| match dim.dim_value.map(usize::try_from) {
        Some(Ok(size)) => Dim::Fixed(size),
        _ => Dim::Symbolic(dim.dim_param),
    };
    let dims = declared.shape.map(|shape| shape.dim.into_iter().map(read_dim).collect());
    Ok(Input { name: input.name, dtype, dims })
}
