//! `Resize` and `Upsample`, one axis at a time.

use super::{
    builder::Builder,
    call::{Call, axes, sizes},
    convolution::mix_axis,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Id, Round},
    tensor::{DType, Tensor, element_count},
};

/// What happens along one axis.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    input: usize,
    output: usize,
    scale: f64,
    /// The part of the input to use, as fractions of its length.
    region: [f64; 2],
}

struct Method<'a> {
    mode: &'a str,
    coordinates: &'a str,
    rounding: &'a str,
}

pub(super) fn upsample(b: &mut Builder, call: &Call) -> Checked<Id> {
    let scales = match call.optional(1) {
        Some(scales) => b.assume(scales)?.floats().into_owned(),
        None => call.required("scales")?.floats.clone(),
    };
    let shape = b.shape(call.input(0)?);
    let stretches = by_scales(&shape, &(0..shape.len()).collect::<Vec<_>>(), &scales)?;
    let mode = call.text("mode", "nearest");
    apply(b, call, &Method { mode, coordinates: "asymmetric", rounding: "simple" }, &stretches)
}

pub(super) fn resize(b: &mut Builder, call: &Call) -> Checked<Id> {
    if call.opset < 11 {
        return upsample(b, call);
    }
    let shape = b.shape(call.input(0)?);
    let chosen = match call.attribute("axes") {
        Some(list) => axes(&list.ints, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    let mut given = |index: usize| {
        let id = call.optional(index).filter(|&id| b.len(id) > 0);
        id.map(|id| b.assume(id)).transpose()
    };
    let mut stretches = match (given(2)?, given(3)?) {
        (_, Some(sizes)) => by_sizes(call, &shape, &chosen, &sizes.ints())?,
        (Some(scales), None) => by_scales(&shape, &chosen, &scales.floats())?,
        (None, None) => return Err("it has neither scales nor sizes".to_owned()),
    };
    let method = Method {
        mode: call.text("mode", "nearest"),
        coordinates: call.text("coordinate_transformation_mode", "half_pixel"),
        rounding: call.text("nearest_mode", "round_prefer_floor"),
    };
    if method.coordinates == "tf_crop_and_resize"
        && let Some(region) = given(1)?
    {
        let (region, count) = (region.floats(), chosen.len());
        require!(region.len() == 2 * count, "its `roi` must have {} entries", 2 * count);
        for (entry, stretch) in stretches.iter_mut().enumerate() {
            stretch.region = [region[entry].into(), region[entry + count].into()];
        }
    }
    apply(b, call, &method, &stretches)
}

fn by_scales(shape: &[usize], axes: &[usize], scales: &[f32]) -> Checked<Vec<Stretch>> {
    require!(
        scales.len() == axes.len() && scales.iter().all(|&scale| scale > 0.0),
        "its scales {scales:?} do not suit its input {shape:?}"
    );
    let stretch = |(&axis, &scale): (&usize, &f32)| {
        let output = (shape[axis] as f32 * scale) as usize;
        Stretch { axis, input: shape[axis], output, scale: scale.into(), region: [0.0, 1.0] }
    };
    Ok(axes.iter().zip(scales).map(stretch).collect())
}

fn by_sizes(call: &Call, shape: &[usize], axes: &[usize], asked: &[i64]) -> Checked<Vec<Stretch>> {
    require!(asked.len() == axes.len(), "its sizes {asked:?} do not suit its input {shape:?}");
    let stretch = |(&axis, output): (&usize, usize)| {
        let input = shape[axis];
        Stretch { axis, input, output, scale: output as f64 / input as f64, region: [0.0, 1.0] }
    };
    let mut stretches: Vec<Stretch> = axes.iter().zip(sizes(asked, "size")?).map(stretch).collect();
    let scales = stretches.iter().map(|stretch| stretch.scale);
    let common = match call.text("keep_aspect_ratio_policy", "stretch") {
        "not_larger" => scales.reduce(f64::min),
        "not_smaller" => scales.reduce(f64::max),
        _ => None,
    };
    if let Some(scale) = common {
        for stretch in &mut stretches {
            (stretch.scale, stretch.output) =
                (scale, (scale * stretch.input as f64).round() as usize);
        }
    }
    Ok(stretches)
}

impl Stretch {
    /// Where each output position lies in the input.
    fn sources(&self, coordinates: &str) -> Checked<Vec<f64>> {
        let (input, scale, [start, end]) = (self.input as f64, self.scale, self.region);
        let (length, last, single) = (scale * input, self.output as f64 - 1.0, self.output == 1);
        let source = |x: f64| {
            let centred = (x + 0.5) / scale - 0.5;
            Ok(match coordinates {
                "half_pixel" => centred,
                "half_pixel_symmetric" => {
                    centred + input / 2.0 * (1.0 - self.output as f64 / length)
                }
                "pytorch_half_pixel" | "align_corners" if single => 0.0,
                "pytorch_half_pixel" => centred,
                "align_corners" => x * (input - 1.0) / last,
                "asymmetric" => x / scale,
                "tf_half_pixel_for_nn" => (x + 0.5) / scale,
                "tf_crop_and_resize" if single => (start + end) / 2.0 * (input - 1.0),
                "tf_crop_and_resize" => (start + x * (end - start) / last) * (input - 1.0),
                other => return Err(format!("its coordinate mode `{other}` is unknown")),
            })
        };
        (0..self.output).map(|x| source(x as f64)).collect()
    }
}

fn apply(b: &mut Builder, call: &Call, method: &Method, stretches: &[Stretch]) -> Checked<Id> {
    let mut x = call.input(0)?;
    require!(b.len(x) > 0, "its input has no elements");
    let dtype = b.dtype(x);
    let blends_integers = method.mode != "nearest" && !dtype.is_float();
    if blends_integers {
        x = b.cast(x, DType::F32)?;
    }
    let changes = |s: &&Stretch| s.input != s.output || s.scale != 1.0 || s.region != [0.0, 1.0];
    // The last axis goes first, while the tensor is small: it is the dearest to rearrange.
    for stretch in stretches.iter().rev().filter(changes) {
        let mut shape = b.shape(x);
        shape[stretch.axis] = stretch.output;
        require!(element_count(&shape)? > 0, "its output {shape:?} has no elements");
        let sources = stretch.sources(method.coordinates)?;
        x = match method.mode {
            "nearest" => b.pick(x, stretch.axis, nearest(method, stretch, &sources)?)?,
            "linear" if !call.flag("antialias") => blend_pairs(b, x, stretch, &sources)?,
            "linear" | "cubic" => mix_axis(b, x, stretch.axis, weights(call, stretch, &sources)?)?,
            other => return Err(format!("its mode `{other}` is unknown")),
        };
        let is_inside = |source: &f64| (0.0..=(stretch.input - 1) as f64).contains(source);
        if method.coordinates == "tf_crop_and_resize" && !sources.iter().all(is_inside) {
            let inside = along(b, x, stretch, sources.iter().map(|s| f32::from(is_inside(s))));
            let inside = b.cast(inside, DType::Bool)?;
            let fill = b.number(x, call.float("extrapolation_value", 0.0));
            x = b.select(inside, x, fill)?;
        }
    }
    if blends_integers {
        // A cubic filter overshoots.
        let (least, most) = dtype.range().into_inner();
        x = b.round(x, Round::Nearest)?;
        x = b.with(Binary::Max, x, least as f64)?;
        x = b.with(Binary::Min, x, ((most as f32).next_down().ceil() as f64).min(most as f64))?;
    }
    b.cast(x, dtype)
}

/// A constant with one value for each output position, shaped to broadcast against `x`.
fn along(b: &mut Builder, x: Id, stretch: &Stretch, values: impl Iterator<Item = f32>) -> Id {
    let mut shape = vec![1; b.rank(x)];
    shape[stretch.axis] = stretch.output;
    b.constant(Tensor::float(&shape, values.collect()))
}

fn nearest(method: &Method, stretch: &Stretch, sources: &[f64]) -> Checked<Vec<i64>> {
    let round: fn(f64) -> f64 = match method.rounding {
        "round_prefer_floor" => |x| (x - 0.5).ceil(),
        "round_prefer_ceil" => |x| (x + 0.5).floor(),
        // Before opset 11 there is no choice, and this is what onnxruntime does.
        "simple" if stretch.scale < 1.0 => f64::ceil,
        "floor" | "simple" => f64::floor,
        "ceil" => f64::ceil,
        other => return Err(format!("its `nearest_mode` `{other}` is unknown")),
    };
    // Runtimes work in single precision, which decides the positions that fall on a tie.
    let position = |&source: &f64| round((source as f32).into()) as i64;
    Ok(sources.iter().map(|source| position(source).clamp(0, stretch.input as i64 - 1)).collect())
}

/// Linear interpolation between the two neighbours of each source.
fn blend_pairs(b: &mut Builder, x: Id, stretch: &Stretch, sources: &[f64]) -> Checked<Id> {
    let last = stretch.input as i64 - 1;
    let mut neighbour = |step: i64| {
        let position = |source: &f64| (source.floor() as i64).saturating_add(step).clamp(0, last);
        b.pick(x, stretch.axis, sources.iter().map(position).collect())
    };
    let (before, after) = (neighbour(0)?, neighbour(1)?);
    let shares =
        along(b, x, stretch, sources.iter().map(|source| (source - source.floor()) as f32));
    let rise = b.binary(Binary::Sub, after, before)?;
    let part = b.binary(Binary::Mul, rise, shares)?;
    b.binary(Binary::Add, before, part)
}

/// The `[output, input]` matrix of a cubic or an antialiased filter.
fn weights(call: &Call, stretch: &Stretch, sources: &[f64]) -> Checked<Tensor> {
    let shape = [stretch.output, stretch.input];
    let mut matrix = vec![0.0; element_count(&shape)?];
    let (cubic, a) = (call.text("mode", "") == "cubic", call.float("cubic_coeff_a", -0.75));
    let filter = |distance: f64| match distance {
        _ if !cubic => (1.0 - distance).max(0.0),
        ..=1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        ..2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
        _ => 0.0,
    };
    let squeeze = if call.flag("antialias") { stretch.scale.min(1.0) } else { 1.0 };
    let (reach, last) = (2.0 / squeeze, stretch.input as i64 - 1);
    for (row, &source) in matrix.chunks_mut(stretch.input).zip(sources) {
        let source = source.clamp(-reach, last as f64 + reach);
        for tap in (source - reach).floor() as i64..=(source + reach).ceil() as i64 {
            if (0..=last).contains(&tap) || !call.flag("exclude_outside") {
                row[tap.clamp(0, last) as usize] +=
                    filter((tap as f64 - source).abs() * squeeze) as f32;
            }
        }
        let total: f32 = row.iter().sum();
        row.iter_mut().filter(|_| total != 0.0).for_each(|weight| *weight /= total);
    }
    Ok(Tensor::float(&shape, matrix))
}
