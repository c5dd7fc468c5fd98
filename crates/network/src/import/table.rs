//! The supported operators. docs/adding-an-operator.md says how to add one.

use super::{
    builder::Builder, call::Call, constants, convolution, elementwise, matrices, movement,
    normalisation, pooling, quantised, reductions, resize,
};
use crate::{
    error::Checked,
    graph::{Binary, Fold, Id, Round},
};

#[derive(Clone, Copy)]
enum Importer {
    /// A real function of each element, with no attributes.
    Function(fn(f64) -> f64),
    /// An elementwise operator over all the inputs.
    Chain(Binary),
    One(fn(&mut Builder, &Call) -> Checked<Id>),
    Many(fn(&mut Builder, &Call) -> Checked<Vec<Id>>),
}
use Importer::{Chain, Function, Many, One};

type Group = (&'static str, &'static [(&'static str, Importer)]);

const PRODUCTS: &[(&str, Importer)] = &[
    ("Conv", One(convolution::conv)),
    ("ConvTranspose", One(convolution::conv_transpose)),
    ("Gemm", One(matrices::gemm)),
    ("MatMul", One(matrices::matmul)),
];

const ACTIVATIONS: &[(&str, Importer)] = &[
    ("Celu", One(elementwise::celu)),
    ("Clip", One(elementwise::clip)),
    ("Elu", One(elementwise::elu)),
    ("Gelu", One(elementwise::gelu)),
    ("HardSigmoid", One(elementwise::hard_sigmoid)),
    ("HardSwish", Function(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0))),
    ("LeakyRelu", One(elementwise::leaky_relu)),
    ("Mish", Function(|x| x * libm::tanh(elementwise::softplus(x)))),
    ("PRelu", One(elementwise::prelu)),
    ("Relu", One(|b, call| b.with(Binary::Max, call.input(0)?, 0.0))),
    ("Selu", One(elementwise::selu)),
    ("Sigmoid", Function(elementwise::sigmoid)),
    ("Softplus", Function(elementwise::softplus)),
    ("Softsign", Function(|x| x / (1.0 + x.abs()))),
    ("Swish", One(elementwise::swish)),
    ("Tanh", Function(libm::tanh)),
    ("ThresholdedRelu", One(elementwise::thresholded_relu)),
    ("com.microsoft.Gelu", One(elementwise::gelu)),
];

const ELEMENTWISE: &[(&str, Importer)] = &[
    ("Abs", One(|b, call| elementwise::abs(b, call.input(0)?))),
    ("Add", Chain(Binary::Add)),
    ("And", Chain(Binary::Min)),
    ("Cast", One(elementwise::cast)),
    ("CastLike", One(|b, call| b.cast(call.input(0)?, b.dtype(call.input(1)?)))),
    ("Ceil", One(|b, call| b.round(call.input(0)?, Round::Up))),
    ("Cos", Function(libm::cos)),
    ("Div", Chain(Binary::Div)),
    ("Equal", Chain(Binary::Equal)),
    ("Erf", Function(libm::erf)),
    ("Exp", Function(libm::exp)),
    ("Floor", One(|b, call| b.round(call.input(0)?, Round::Down))),
    ("Greater", One(|b, call| b.binary(Binary::Less, call.input(1)?, call.input(0)?))),
    ("GreaterOrEqual", One(|b, call| elementwise::at_least(b, call.input(0)?, call.input(1)?))),
    ("Less", Chain(Binary::Less)),
    ("LessOrEqual", One(|b, call| elementwise::at_least(b, call.input(1)?, call.input(0)?))),
    ("Log", Function(libm::log)),
    ("Max", Chain(Binary::Max)),
    ("Mean", One(elementwise::mean)),
    ("Min", Chain(Binary::Min)),
    ("Mod", One(elementwise::modulo)),
    ("Mul", Chain(Binary::Mul)),
    ("Neg", One(|b, call| b.with(Binary::Mul, call.input(0)?, -1.0))),
    ("Not", One(|b, call| b.not(call.input(0)?))),
    ("Or", Chain(Binary::Max)),
    ("Pow", One(elementwise::pow)),
    ("Reciprocal", Function(f64::recip)),
    ("Round", One(|b, call| b.round(call.input(0)?, Round::Nearest))),
    ("Sign", One(elementwise::sign)),
    ("Sin", Function(libm::sin)),
    ("Sqrt", Function(f64::sqrt)),
    ("Sub", Chain(Binary::Sub)),
    ("Sum", Chain(Binary::Add)),
    ("Where", One(|b, call| b.select(call.input(0)?, call.input(1)?, call.input(2)?))),
    ("Xor", One(|b, call| elementwise::differ(b, call.input(0)?, call.input(1)?))),
];

const REDUCTIONS: &[(&str, Importer)] = &[
    ("ArgMax", One(|b, call| reductions::position_of(b, call, Fold::Max))),
    ("ArgMin", One(|b, call| reductions::position_of(b, call, Fold::Min))),
    ("AveragePool", One(pooling::average_pool)),
    ("GlobalAveragePool", One(pooling::global_average_pool)),
    ("GlobalMaxPool", One(pooling::global_max_pool)),
    ("MaxPool", Many(pooling::max_pool)),
    ("ReduceL1", One(reductions::l1)),
    ("ReduceL2", One(reductions::l2)),
    ("ReduceMax", One(|b, call| reductions::plain(b, call, Fold::Max))),
    ("ReduceMean", One(reductions::mean)),
    ("ReduceMin", One(|b, call| reductions::plain(b, call, Fold::Min))),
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
    ("Gather", One(movement::gather)),
    ("Pad", One(movement::pad)),
    ("Resize", One(resize::resize)),
    ("Slice", One(movement::slice)),
    ("SpaceToDepth", One(movement::space_to_depth)),
    ("Split", Many(movement::split)),
    ("Tile", One(movement::tile)),
    ("Transpose", One(movement::transpose)),
    ("Upsample", One(resize::upsample)),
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
    ("Range", One(constants::range)),
    ("Shape", One(constants::shape)),
    ("Size", One(constants::size)),
];

const GROUPS: [Group; 9] = [
    ("Products", PRODUCTS),
    ("Activations", ACTIVATIONS),
    ("Elementwise", ELEMENTWISE),
    ("Pooling and reductions", REDUCTIONS),
    ("Normalisation", NORMALISATION),
    ("Data movement", MOVEMENT),
    ("Quantised", QUANTISED),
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

/// Adds the node's primitives, and returns its outputs.
pub(super) fn apply(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let result = match find(&call.node.operator).ok_or("it is not supported")? {
        Function(function) => b.curve(call.input(0)?, function)?,
        Chain(operator) => elementwise::chain(b, call, operator)?,
        One(import) => import(b, call)?,
        Many(import) => return import(b, call),
    };
    Ok(vec![result])
}
