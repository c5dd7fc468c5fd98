//! The supported operators. docs/networks/adding-an-operator.md says how to add one.

use super::{
    Importing, attention, bits,
    builder::Builder,
    call::Call,
    constants, convolution, einsum, elementwise, fused, grouped, indexing, matrices, movement,
    multihead, normalisation, packed, pooling, quantised,
    recurrent::{Cell, recurrent},
    reductions, resize, sampling, sequences, sorting,
};
use crate::{
    curve::{Curve, Function},
    error::Checked,
    graph::{Binary, Fold, Id, Round},
};

#[derive(Clone, Copy)]
enum Importer {
    /// A real function of each element, with no attributes.
    Plain(Function),
    /// The same, as a formula.
    Formula(fn(&Curve) -> Curve),
    /// An elementwise operator over all the inputs.
    Chain(Binary),
    One(fn(&mut Builder, &Call) -> Checked<Id>),
    Many(fn(&mut Builder, &Call) -> Checked<Vec<Id>>),
    /// A node with graphs inside it.
    Control(for<'a> fn(&mut Importing<'a>, &Call<'a>) -> Checked<Vec<Id>>),
}
use Importer::{Chain, Control, Formula, Many, One, Plain};

type Group = (&'static str, &'static [(&'static str, Importer)]);

const PRODUCTS: &[(&str, Importer)] = &[
    ("Conv", One(convolution::conv)),
    ("ConvTranspose", One(convolution::conv_transpose)),
    ("Einsum", One(einsum::einsum)),
    ("Gemm", One(matrices::gemm)),
    ("MatMul", One(matrices::matmul)),
];

const RECURRENCE: &[(&str, Importer)] = &[
    ("Attention", Many(attention::attention)),
    ("GRU", Many(|b, call| recurrent(b, call, Cell::Gated))),
    ("LSTM", Many(|b, call| recurrent(b, call, Cell::Memory))),
    ("RNN", Many(|b, call| recurrent(b, call, Cell::Plain))),
    ("RotaryEmbedding", One(attention::rotary_embedding)),
];

const ACTIVATIONS: &[(&str, Importer)] = &[
    ("Celu", One(elementwise::celu)),
    ("Clip", One(elementwise::clip)),
    ("Elu", One(elementwise::elu)),
    ("Gelu", One(elementwise::gelu)),
    ("HardSigmoid", One(elementwise::hard_sigmoid)),
    ("HardSwish", Formula(|x| x * (x / 6.0 + 0.5).max(0.0).min(1.0))),
    ("LeakyRelu", One(elementwise::leaky_relu)),
    ("Mish", Formula(|x| x * elementwise::softplus(x).apply(Function::Tanh))),
    ("PRelu", One(elementwise::prelu)),
    ("Relu", One(|b, call| b.with(Binary::Max, call.input(0)?, 0.0))),
    ("Selu", One(elementwise::selu)),
    ("Sigmoid", Formula(elementwise::sigmoid)),
    ("Softplus", Formula(elementwise::softplus)),
    ("Softsign", Formula(elementwise::softsign)),
    ("Swish", One(elementwise::swish)),
    ("Tanh", Plain(Function::Tanh)),
    ("ThresholdedRelu", One(elementwise::thresholded_relu)),
];

const ELEMENTWISE: &[(&str, Importer)] = &[
    ("Abs", One(|b, call| elementwise::abs(b, call.input(0)?))),
    ("Acos", Formula(elementwise::arccosine)),
    ("Acosh", Formula(elementwise::area_cosine)),
    ("Add", Chain(Binary::Add)),
    ("And", Chain(Binary::Min)),
    ("Asin", Formula(elementwise::arcsine)),
    ("Asinh", Formula(elementwise::area_sine)),
    ("Atan", Plain(Function::Atan)),
    ("Atanh", Formula(|x| (x.apply(Function::Log1p) - (x * -1.0).apply(Function::Log1p)) * 0.5)),
    ("BitShift", One(bits::shift)),
    ("BitwiseAnd", One(|b, call| bits::combine(b, call, Binary::And))),
    ("BitwiseNot", One(bits::invert)),
    ("BitwiseOr", One(|b, call| bits::combine(b, call, Binary::Or))),
    ("BitwiseXor", One(|b, call| bits::combine(b, call, Binary::Xor))),
    ("Cast", One(elementwise::cast)),
    ("CastLike", One(|b, call| elementwise::convert(b, call.input(0)?, b.dtype(call.input(1)?)))),
    ("Ceil", One(|b, call| b.round(call.input(0)?, Round::Up))),
    ("Cos", Plain(Function::Cos)),
    ("Cosh", Formula(|x| (x.apply(Function::Exp) + (x * -1.0).apply(Function::Exp)) * 0.5)),
    ("Div", Chain(Binary::Div)),
    ("Equal", Chain(Binary::Equal)),
    ("Erf", Plain(Function::Erf)),
    ("Exp", Plain(Function::Exp)),
    ("Expm1", Plain(Function::Expm1)),
    ("Floor", One(|b, call| b.round(call.input(0)?, Round::Down))),
    ("Greater", One(|b, call| b.binary(Binary::Less, call.input(1)?, call.input(0)?))),
    ("GreaterOrEqual", One(|b, call| elementwise::at_least(b, call.input(0)?, call.input(1)?))),
    ("IsInf", One(elementwise::is_infinite)),
    ("IsNaN", One(|b, call| elementwise::differ(b, call.input(0)?, call.input(0)?))),
    ("Less", Chain(Binary::Less)),
    ("LessOrEqual", One(|b, call| elementwise::at_least(b, call.input(1)?, call.input(0)?))),
    ("Log", Plain(Function::Log)),
    ("Log1p", Plain(Function::Log1p)),
    ("Max", Chain(Binary::Max)),
    ("Mean", One(elementwise::mean)),
    ("Min", Chain(Binary::Min)),
    ("Mod", One(elementwise::modulo)),
    ("Mul", Chain(Binary::Mul)),
    ("Neg", One(|b, call| b.with(Binary::Mul, call.input(0)?, -1.0))),
    ("Not", One(|b, call| b.not(call.input(0)?))),
    ("Or", Chain(Binary::Max)),
    ("Pow", One(elementwise::pow)),
    ("Reciprocal", Formula(|x| 1.0 / x.clone())),
    ("Round", One(|b, call| b.round(call.input(0)?, Round::Nearest))),
    ("Sign", One(elementwise::sign)),
    ("Sin", Plain(Function::Sin)),
    ("Sinh", Formula(|x| (x.apply(Function::Expm1) - (x * -1.0).apply(Function::Expm1)) * 0.5)),
    ("Sqrt", Plain(Function::Sqrt)),
    ("Sub", Chain(Binary::Sub)),
    ("Sum", Chain(Binary::Add)),
    ("Tan", Formula(|x| x.apply(Function::Sin) / x.apply(Function::Cos))),
    ("Where", One(|b, call| b.select(call.input(0)?, call.input(1)?, call.input(2)?))),
    ("Xor", One(|b, call| elementwise::differ(b, call.input(0)?, call.input(1)?))),
];

const REDUCTIONS: &[(&str, Importer)] = &[
    ("ArgMax", One(|b, call| reductions::position_of(b, call, Fold::Max))),
    ("ArgMin", One(|b, call| reductions::position_of(b, call, Fold::Min))),
    ("AveragePool", One(pooling::average_pool)),
    ("CumSum", One(reductions::cumulative_sum)),
    ("GlobalAveragePool", One(pooling::global_average_pool)),
    ("GlobalMaxPool", One(pooling::global_max_pool)),
    ("MaxPool", Many(pooling::max_pool)),
    ("ReduceL1", One(reductions::l1)),
    ("ReduceL2", One(reductions::l2)),
    ("ReduceLogSum", One(reductions::log_sum)),
    ("ReduceLogSumExp", One(reductions::log_sum_exp)),
    ("ReduceMax", One(|b, call| reductions::plain(b, call, Fold::Max))),
    ("ReduceMean", One(reductions::mean)),
    ("ReduceMin", One(|b, call| reductions::plain(b, call, Fold::Min))),
    ("ReduceProd", One(reductions::product)),
    ("ReduceSum", One(|b, call| reductions::plain(b, call, Fold::Sum))),
    ("ReduceSumSquare", One(reductions::sum_square)),
];

const NORMALISATION: &[(&str, Importer)] = &[
    ("BatchNormalization", Many(normalisation::batch)),
    ("GroupNormalization", One(normalisation::group)),
    ("InstanceNormalization", One(normalisation::instance)),
    ("LRN", One(normalisation::local_response)),
    ("LayerNormalization", Many(normalisation::layer)),
    ("LogSoftmax", One(normalisation::log_softmax)),
    ("RMSNormalization", One(normalisation::root_mean_square)),
    ("Softmax", One(normalisation::softmax)),
];

const MOVEMENT: &[(&str, Importer)] = &[
    ("Concat", One(movement::concat)),
    ("DepthToSpace", One(movement::depth_to_space)),
    ("Expand", One(movement::expand)),
    ("Pad", One(movement::pad)),
    ("Resize", One(resize::resize)),
    ("Slice", One(movement::slice)),
    ("SpaceToDepth", One(movement::space_to_depth)),
    ("Split", Many(movement::split)),
    ("Tile", One(movement::tile)),
    ("Transpose", One(movement::transpose)),
    ("Upsample", One(resize::upsample)),
];

const INDEXING: &[(&str, Importer)] = &[
    ("Compress", One(indexing::compress)),
    ("Gather", One(movement::gather)),
    ("GatherElements", One(indexing::gather_elements)),
    ("GatherND", One(indexing::gather_nd)),
    ("GridSample", One(sampling::grid_sample)),
    ("NonMaxSuppression", One(sorting::non_max_suppression)),
    ("NonZero", One(indexing::non_zero)),
    ("OneHot", One(indexing::one_hot)),
    ("Scatter", One(indexing::scatter_elements)),
    ("ScatterElements", One(indexing::scatter_elements)),
    ("ScatterND", One(indexing::scatter_nd)),
    ("TopK", Many(sorting::top_k)),
    ("Trilu", One(indexing::trilu)),
];

const CONTROL: &[(&str, Importer)] = &[
    ("If", Control(|importing, call| importing.branch(call))),
    ("Loop", Control(|importing, call| importing.repeat(call))),
    ("Scan", Control(|importing, call| importing.scan(call))),
];

const SEQUENCES: &[(&str, Importer)] = &[
    ("ConcatFromSequence", One(sequences::concat)),
    ("SequenceAt", One(sequences::at)),
    ("SequenceConstruct", One(|b, call| b.sequence(call.all_inputs()?))),
    ("SequenceEmpty", One(|b, _| b.sequence(Vec::new()))),
    ("SequenceErase", One(sequences::erase)),
    ("SequenceInsert", One(sequences::insert)),
    ("SequenceLength", One(sequences::length)),
    ("SplitToSequence", One(sequences::split)),
];

const QUANTISED: &[(&str, Importer)] = &[
    ("ConvInteger", One(quantised::conv_integer)),
    ("DequantizeLinear", One(quantised::dequantize_linear)),
    ("DynamicQuantizeLinear", Many(quantised::dynamic_quantize_linear)),
    ("MatMulInteger", One(quantised::matmul_integer)),
    ("QLinearConv", One(quantised::conv)),
    ("QLinearMatMul", One(quantised::matmul)),
    ("QuantizeLinear", One(quantised::quantize_linear)),
    ("com.microsoft.DequantizeLinear", One(quantised::dequantize_linear)),
    ("com.microsoft.QGemm", One(quantised::gemm)),
    ("com.microsoft.QLinearAdd", One(|b, call| quantised::binary(b, call, Binary::Add))),
    ("com.microsoft.QLinearAveragePool", One(|b, c| quantised::unary(b, c, pooling::average_pool))),
    ("com.microsoft.QLinearConcat", One(quantised::concat)),
    (
        "com.microsoft.QLinearGlobalAveragePool",
        One(|b, call| quantised::unary(b, call, pooling::global_average_pool)),
    ),
    ("com.microsoft.QLinearLeakyRelu", One(|b, c| quantised::unary(b, c, elementwise::leaky_relu))),
    ("com.microsoft.QLinearMul", One(|b, call| quantised::binary(b, call, Binary::Mul))),
    ("com.microsoft.QLinearSigmoid", One(quantised::sigmoid)),
    ("com.microsoft.QLinearSoftmax", One(quantised::softmax)),
    ("com.microsoft.QLinearWhere", One(quantised::select)),
    ("com.microsoft.QuantizeLinear", One(quantised::quantize_linear)),
];

const FUSED: &[(&str, Importer)] = &[
    ("SimplifiedLayerNormalization", Many(fused::simplified_normalisation)),
    ("com.microsoft.Attention", Many(multihead::attention)),
    ("com.microsoft.BiasGelu", One(|b, call| fused::bias_gelu(b, call, "none"))),
    ("com.microsoft.DynamicQuantizeMatMul", One(fused::dynamic_quantize_matmul)),
    ("com.microsoft.EmbedLayerNormalization", Many(fused::embed_normalisation)),
    ("com.microsoft.FastGelu", One(|b, call| fused::bias_gelu(b, call, "tanh"))),
    ("com.microsoft.FusedConv", One(fused::conv)),
    ("com.microsoft.FusedGemm", One(fused::gemm)),
    ("com.microsoft.FusedMatMul", One(fused::matmul)),
    ("com.microsoft.GatherBlockQuantized", One(packed::gather_block_quantized)),
    ("com.microsoft.Gelu", One(elementwise::gelu)),
    ("com.microsoft.GroupQueryAttention", Many(grouped::group_query_attention)),
    ("com.microsoft.MatMulIntegerToFloat", One(fused::matmul_integer_to_float)),
    ("com.microsoft.MatMulNBits", One(packed::matmul_n_bits)),
    ("com.microsoft.MultiHeadAttention", Many(multihead::multi_head_attention)),
    ("com.microsoft.QuickGelu", One(fused::quick_gelu)),
    ("com.microsoft.RotaryEmbedding", One(multihead::rotary_embedding)),
    ("com.microsoft.SkipLayerNormalization", Many(|b, c| fused::skip_normalisation(b, c, true))),
    (
        "com.microsoft.SkipSimplifiedLayerNormalization",
        Many(|b, call| fused::skip_normalisation(b, call, false)),
    ),
];

const RENAMING: &[(&str, Importer)] = &[
    ("Dropout", Many(movement::dropout)),
    ("Flatten", One(movement::flatten)),
    ("Identity", One(|_, call| call.input(0))),
    ("Reshape", One(movement::reshape)),
    ("Squeeze", One(movement::squeeze)),
    ("Unsqueeze", One(movement::unsqueeze)),
];

const CONSTANTS: &[(&str, Importer)] = &[
    ("Constant", One(constants::constant)),
    ("ConstantOfShape", One(constants::constant_of_shape)),
    ("EyeLike", One(indexing::eye_like)),
    ("RandomNormal", One(|b, call| constants::noise(b, call, true))),
    ("RandomNormalLike", One(|b, call| constants::noise(b, call, true))),
    ("RandomUniform", One(|b, call| constants::noise(b, call, false))),
    ("RandomUniformLike", One(|b, call| constants::noise(b, call, false))),
    ("Range", One(constants::range)),
    ("Shape", One(constants::shape)),
    ("Size", One(constants::size)),
];

const GROUPS: [Group; 14] = [
    ("Products", PRODUCTS),
    ("Attention and recurrence", RECURRENCE),
    ("Activations", ACTIVATIONS),
    ("Elementwise", ELEMENTWISE),
    ("Pooling and reductions", REDUCTIONS),
    ("Normalisation", NORMALISATION),
    ("Data movement", MOVEMENT),
    ("Indexing and sorting", INDEXING),
    ("Control flow", CONTROL),
    ("Sequences of tensors, inside a model", SEQUENCES),
    ("Quantised", QUANTISED),
    ("Fused by onnxruntime", FUSED),
    ("No work: the same data under another shape", RENAMING),
    ("No work: constants, folded while planning", CONSTANTS),
];

/// The supported operators, in groups with a heading each.
pub fn operators() -> Vec<(&'static str, Vec<&'static str>)> {
    GROUPS.map(|(heading, group)| (heading, group.iter().map(|entry| entry.0).collect())).into()
}

fn find(operator: &str) -> Option<Importer> {
    let mut entries = GROUPS.iter().flat_map(|&(_, group)| group);
    entries.find(|&&(name, _)| name == operator).map(|&(_, importer)| importer)
}

pub(crate) fn is_supported(operator: &str) -> bool {
    find(operator).is_some()
}

pub(super) fn takes_sequences(operator: &str) -> bool {
    matches!(operator, "Identity" | "Loop") || SEQUENCES.iter().any(|&(name, _)| name == operator)
}

/// Adds the node's primitives, and returns its outputs.
pub(super) fn apply<'a>(importing: &mut Importing<'a>, call: &Call<'a>) -> Checked<Vec<Id>> {
    let b = &mut importing.builder;
    let result = match find(&call.node.operator).ok_or("it is not supported")? {
        Plain(function) => b.curve(call.input(0)?, |x| x.apply(function))?,
        Formula(formula) => b.curve(call.input(0)?, formula)?,
        Control(import) => return import(importing, call),
        Chain(operator) => elementwise::chain(b, call, operator)?,
        One(import) => import(b, call)?,
        Many(import) => return import(b, call),
    };
    Ok(vec![result])
}
