//! `GridSample`: a weighted sum of gathers, one for each corner around a point.

use super::{builder::Builder, call::Call, pooling::spatial};
use crate::{
    curve::{Curve, Function},
    error::{Checked, require},
    graph::{Binary, Id, Round},
    tensor::DType,
};

/// Points further outside than this many pixels are moved in to it, so that indices fit a word.
const FURTHEST: f64 = 1e9;

/// One axis of the picture, and how points beyond its ends are treated.
struct Axis<'a> {
    length: f64,
    aligned: bool,
    padding: &'a str,
}

impl Axis<'_> {
    /// `place` reflected or moved into the picture, unless the padding is zeros.
    fn inward(&self, b: &mut Builder, mut place: Id) -> Checked<Id> {
        let (first, span) =
            if self.aligned { (0.0, self.length - 1.0) } else { (-0.5, self.length) };
        if self.padding == "reflection" && span > 0.0 {
            let distance = b.curve(place, |x| (x - first).apply(Function::Abs))?;
            let phase = b.with(Binary::Rem, distance, 2.0 * span)?;
            place = b.curve(phase, |x| x.with(Binary::Min, 2.0 * span - x.clone()) + first)?;
        }
        let margin = if self.padding == "zeros" { FURTHEST } else { 0.0 };
        b.curve(place, |x| x.max(-margin).min(self.length - 1.0 + margin))
    }

    /// The indices that the points at `grid` read along this axis, each with its weights.
    fn taps(&self, b: &mut Builder, grid: Id, mode: &str) -> Checked<Vec<(Id, Id)>> {
        let place = b.curve(grid, |x| match self.aligned {
            true => (x + 1.0) / 2.0 * (self.length - 1.0),
            false => ((x + 1.0) * self.length - 1.0) / 2.0,
        })?;
        let (offsets, rounding, weight): (_, _, fn(&Curve) -> Curve) = match mode {
            "nearest" => (0..1, Round::Nearest, |_| 1.0.into()),
            "linear" | "bilinear" => (0..2, Round::Down, |x| 1.0 - x.clone()),
            "cubic" | "bicubic" => (-1..3, Round::Down, |x| {
                x.if_less(
                    1.0,
                    x.polynomial(&[1.0, 0.0, -2.25, 1.25]),
                    x.polynomial(&[3.0, -6.0, 3.75, -0.75]),
                )
            }),
            other => return Err(format!("its mode `{other}` is unknown")),
        };
        let whole = b.round(place, rounding)?;
        let (fraction, mut taps) = (b.binary(Binary::Sub, place, whole)?, Vec::new());
        for offset in offsets.map(f64::from) {
            let index = b.with(Binary::Add, whole, offset)?;
            let index = self.inward(b, index)?;
            let index = b.round(index, Round::Nearest)?;
            let index = b.cast(index, DType::I64)?;
            let raised = b.with(Binary::Max, index, 0.0)?;
            let within = b.with(Binary::Min, raised, self.length - 1.0)?;
            let (is_inside, zero) = (b.binary(Binary::Equal, index, within)?, b.number(grid, 0.0));
            let share =
                b.curve(fraction, |x| (x - offset).apply(Function::Abs).then(Curve::of(weight)))?;
            taps.push((within, b.select(is_inside, share, zero)?));
        }
        Ok(taps)
    }
}

pub(super) fn grid_sample(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, grid) = (b.real(call.input(0)?)?, b.real(call.input(1)?)?);
    let (shape, own) = (b.shape(x), b.shape(grid));
    let lengths = spatial(&shape)?;
    let (batch, channels, rank) = (shape[0], shape[1], lengths.len());
    let is_fit = rank <= 3 && own.len() == shape.len() && own[0] == batch && own[rank + 1] == rank;
    require!(is_fit, "its grid {own:?} does not suit its input {shape:?}");
    let padding = call.text("padding_mode", "zeros");
    require!(
        matches!(padding, "zeros" | "border" | "reflection"),
        "its padding `{padding}` is unknown"
    );

    // Each pixel's channels become one row, so that a point takes one copy for each corner.
    let points = own[1..=rank].iter().product();
    let pixels = b.reshape(x, &[batch, channels, lengths.iter().product()])?;
    let pixels = b.transpose(pixels, &[0, 2, 1])?;
    let pixels = b.reshape(pixels, &[b.len(x) / channels, channels])?;
    let grid = b.reshape(grid, &[batch, points, rank])?;
    let mut corners = vec![(b.count_along(batch, 0, 3), b.number(grid, 1.0))];
    for (axis, &length) in lengths.iter().enumerate() {
        let coordinate = b.slice(grid, 2, rank - 1 - axis, 1)?;
        let axis = Axis { length: length as f64, aligned: call.flag("align_corners"), padding };
        let taps = axis.taps(b, coordinate, call.text("mode", "linear"))?;
        for (row, weight) in std::mem::take(&mut corners) {
            let start = b.with(Binary::Mul, row, axis.length)?;
            for &(index, share) in &taps {
                corners.push((
                    b.binary(Binary::Add, start, index)?,
                    b.binary(Binary::Mul, weight, share)?,
                ));
            }
        }
    }
    let mut sum = b.number(x, 0.0);
    for (row, weight) in corners {
        let row = b.reshape(row, &[batch, points])?;
        let picked = b.gather(pixels, 0, row)?;
        let term = b.binary(Binary::Mul, picked, weight)?;
        sum = b.binary(Binary::Add, sum, term)?;
    }
    let result = b.transpose(sum, &[0, 2, 1])?;
    b.reshape(result, &[&shape[..2], &own[1..=rank]].concat())
}
