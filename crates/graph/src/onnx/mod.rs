//! Reading an ONNX file into a [`Model`].

mod functions;
mod order;
mod proto;
mod tensors;
mod tied;
mod weight_files;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use prost::{Message, bytes::Bytes};
pub(crate) use tensors::{BFLOAT16, element_type};
pub(crate) use tied::READS_TRANSPOSED;

use crate::{
    Error,
    error::{Checked, printable, require},
    import,
    tensor::{DType, Tensor},
};

/// Protocol buffers go no further; larger models keep their weights in external files.
const MAX_FILE_BYTES: u64 = 2 << 30;
const NEWEST_OPSET: i64 = 29;
/// Earlier sets broadcast by other rules.
const OLDEST_OPSET: i64 = 7;
/// Operators that mean the same in every set, and so are read from the earliest too.
const NEVER_CHANGED: [&str; 5] = ["Identity", "MatMul", "Not", "Shape", "Transpose"];

/// An ONNX model whose operators are all supported.
pub struct Model {
    pub path: PathBuf,
    pub(crate) opset: i64,
    /// The main graph's nodes, and then those of the graphs inside them.
    pub(crate) nodes: Vec<Node>,
    pub(crate) main_nodes: usize,
    pub(crate) initializers: HashMap<String, Tensor>,
    /// Those with an initializer of the same name have it as their default.
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<String>,
    /// Its digest, once that has been needed. The address tells this model from any other.
    pub(crate) identity: Arc<OnceLock<String>>,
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
#[derive(Default)]
pub(crate) struct Attribute {
    pub int: i64,
    pub float: f32,
    pub text: String,
    pub ints: Vec<i64>,
    pub floats: Vec<f32>,
    pub texts: Vec<String>,
    pub tensor: Option<Tensor>,
    pub body: Option<Body>,
}

/// A graph inside a node.
pub(crate) struct Body {
    /// Where its nodes lie among the model's.
    pub nodes: Range<usize>,
    pub initializers: HashMap<String, Tensor>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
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
    /// A model with unsupported operators is refused, with a list of them.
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
        let mut graph = graph.ok_or("it is not an ONNX model: it holds no graph with outputs")?;
        functions::inline(&mut graph, &file.functions)?;
        order::sort(&mut graph);
        let all = all_nodes(&graph);
        refuse_unsupported(&all)?;
        let mut sets = file.opset_import;
        if !sets.iter().any(|set| is_default_domain(&set.domain)) {
            sets.extend(file.functions.into_iter().flat_map(|function| function.opset_import));
        }
        let (opset, initializers) = (default_opset(&sets, &all)?, read_initializers(&graph, path)?);
        let mut nodes = Vec::new();
        let main_nodes = read_nodes(graph.node, path, &mut nodes)?.end;
        let mut model = Self {
            path: path.to_owned(),
            identity: Arc::default(),
            opset,
            nodes,
            main_nodes,
            initializers,
            inputs: graph.input.into_iter().map(read_input).collect::<Checked<_>>()?,
            outputs: graph.output.into_iter().map(|output| output.name).collect(),
        };
        model.skip_transposes_of_weights();
        Ok(model)
    }

    /// The names of the inputs that must be given.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.required_inputs().map(|input| input.name.as_str())
    }

    /// The names of the outputs, in the model's order.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str)
    }

    /// The inputs that have no default.
    pub(crate) fn required_inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| !self.initializers.contains_key(&input.name))
    }
}

fn read_whole(path: &Path) -> Checked<Vec<u8>> {
    let unreadable = |cause| format!("cannot read it: {cause}");
    let too_large = "an ONNX file is at most 2 GiB; larger models use external weight files";
    let file = corefield_fabric::open_input(path).map_err(unreadable)?;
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

/// The nodes of `graph` and of the graphs inside them.
fn all_nodes(graph: &proto::Graph) -> Vec<&proto::Node> {
    let inner = graph.node.iter().flat_map(|node| &node.attribute).flat_map(|own| &own.g);
    graph.node.iter().chain(inner.flat_map(all_nodes)).collect()
}

fn refuse_unsupported(nodes: &[&proto::Node]) -> Checked<()> {
    let mut kinds: BTreeMap<String, (usize, String)> = BTreeMap::new();
    for node in nodes.iter().filter(|node| !import::is_supported(&operator_of(node))) {
        kinds.entry(operator_of(node)).or_insert_with(|| (0, name_of(node))).0 += 1;
    }
    let line = |(operator, (count, first)): (&String, &(usize, String))| match count {
        1 => format!("  {operator}: 1 node, `{first}`\n"),
        _ => format!("  {operator}: {count} nodes, the first `{first}`\n"),
    };
    require!(
        kinds.is_empty(),
        "it has unsupported operators:\n{}`corefield infer --list-ops` lists the supported ones",
        kinds.iter().map(line).collect::<String>()
    );
    Ok(())
}

/// Where a domain is imported more than once, its highest version counts.
fn default_opset(sets: &[proto::OperatorSet], nodes: &[&proto::Node]) -> Checked<i64> {
    let mut standard = nodes.iter().filter(|node| is_default_domain(&node.domain));
    let own = sets.iter().filter(|set| is_default_domain(&set.domain));
    let Some(set) = own.max_by_key(|set| set.version) else {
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

fn read_initializers(graph: &proto::Graph, path: &Path) -> Checked<HashMap<String, Tensor>> {
    let dense = graph.initializer.iter().map(|own| (&own.name[..], tensors::decode(own, path)));
    let sparse = graph.sparse_initializer.iter().map(|own| {
        (own.values.as_ref().map_or("", |values| &values.name), tensors::decode_sparse(own, path))
    });
    let named = |(name, tensor): (&str, Checked<Tensor>)| match tensor {
        Ok(tensor) => Ok((name.to_owned(), tensor)),
        Err(problem) => Err(format!("tensor `{}`: {problem}", printable(name))),
    };
    dense.chain(sparse).map(named).collect()
}

/// Adds one graph's nodes to `all`, and after them those of the graphs inside them.
fn read_nodes(nodes: Vec<proto::Node>, path: &Path, all: &mut Vec<Node>) -> Checked<Range<usize>> {
    let (places, mut attributes) = (all.len()..all.len() + nodes.len(), Vec::new());
    for node in nodes {
        let (name, operator) = (name_of(&node), operator_of(&node));
        all.push(Node {
            name,
            operator,
            inputs: node.input,
            outputs: node.output,
            attributes: HashMap::new(),
        });
        attributes.push(node.attribute);
    }
    for (index, attribute) in
        places.clone().zip(attributes).flat_map(|(at, own)| own.into_iter().map(move |a| (at, a)))
    {
        let (name, read) = (attribute.name.clone(), read_attribute(attribute, path, all));
        let Node { name: node, operator, attributes, .. } = &mut all[index];
        attributes.insert(
            name,
            read.map_err(|problem| format!("node `{node}` ({operator}): {problem}"))?,
        );
    }
    Ok(places)
}

fn read_attribute(
    attribute: proto::Attribute,
    path: &Path,
    all: &mut Vec<Node>,
) -> Checked<Attribute> {
    let text = |bytes: &Vec<u8>| printable(&String::from_utf8_lossy(bytes));
    let names = |ends: Vec<proto::ValueInfo>| ends.into_iter().map(|end| end.name).collect();
    let body = |graph: proto::Graph| -> Checked<Body> {
        Ok(Body {
            initializers: read_initializers(&graph, path)?,
            nodes: read_nodes(graph.node, path, all)?,
            inputs: names(graph.input),
            outputs: names(graph.output),
        })
    };
    let sparse = attribute.sparse_tensor.map(|tensor| tensors::decode_sparse(&tensor, path));
    Ok(Attribute {
        int: attribute.i,
        float: attribute.f,
        text: text(&attribute.s),
        ints: attribute.ints,
        floats: attribute.floats,
        texts: attribute.strings.iter().map(text).collect(),
        tensor: attribute.t.map(|tensor| tensors::decode(&tensor, path)).or(sparse).transpose()?,
        body: attribute.g.map(body).transpose()?,
    })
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
