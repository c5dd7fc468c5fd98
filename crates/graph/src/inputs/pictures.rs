//! Pictures as inputs: scaled to cover the model's size, cropped about the centre, and normalised.

use std::path::Path;

use corefield_formats::npy::Array;
use corefield_pictures::{Picture, Samples};

use super::{Bindings, declared_size, to_array};
use crate::{
    Settings,
    error::{Checked, printable, require},
    onnx::Input,
    tensor::{DType, Tensor, element_count},
    view::View,
};

/// The shares of red, green and blue in grey (ITU-R BT.601).
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// The shape that a model wants a picture in.
struct Frame {
    batch: Option<usize>,
    channels: usize,
    rows: usize,
    columns: usize,
    channels_last: bool,
}

impl Frame {
    fn of(input: &Input, bindings: &Bindings, picture: &Picture) -> Option<Self> {
        let declared =
            |dims: &Vec<_>| dims.iter().map(|dim| declared_size(dim, bindings)).collect();
        let sizes: Vec<Option<usize>> = input.dims.as_ref().map_or(vec![None; 4], declared);
        let (batch, [first, middle, last]) = match sizes[..] {
            [batch, a, b, c] => (Some(batch.unwrap_or(1)), [a, b, c]),
            [a, b, c] => (None, [a, b, c]),
            _ => return None,
        };
        let is_colours = |size: Option<usize>| matches!(size, Some(1 | 3));
        let channels_last = !is_colours(first) && is_colours(last);
        let [channels, rows, columns] =
            if channels_last { [last, first, middle] } else { [first, middle, last] };
        let channels = channels.unwrap_or(picture.colours());
        let (rows, columns) =
            (rows.unwrap_or(picture.height()), columns.unwrap_or(picture.width()));
        let is_picture = is_colours(Some(channels)) && rows > 0 && columns > 0;
        is_picture.then_some(Self { batch, channels, rows, columns, channels_last })
    }
}

pub(super) fn read(
    path: &Path,
    input: &Input,
    bindings: &Bindings,
    settings: &Settings,
) -> Checked<Array> {
    let picture = Picture::read(path).map_err(|error| error.to_string())?;
    let takes_pixels = input.dtype.is_float() || input.dtype == DType::U8;
    let frame = Frame::of(input, bindings, &picture).filter(|_| takes_pixels).ok_or_else(|| {
        format!(
            "{}: a picture suits a float or uint8 input with 1 or 3 channels, but `{}` is {input}",
            path.display(),
            printable(&input.name)
        )
    })?;
    let planar = [frame.batch.unwrap_or(1), frame.channels, frame.rows, frame.columns];
    element_count(&planar)?;
    let mut values = recolour(cover(&picture, &frame), picture.colours(), frame.channels);
    let tensor = if input.dtype.is_float() {
        let means = per_channel(&settings.mean, 0.0, frame.channels, "--mean")?;
        let spreads = per_channel(&settings.std, 1.0, frame.channels, "--std")?;
        require!(!spreads.contains(&0.0), "--std must not be zero");
        for ((plane, mean), spread) in
            values.chunks_mut(frame.rows * frame.columns).zip(means).zip(spreads)
        {
            plane.iter_mut().for_each(|value| *value = (*value / 255.0 - mean) / spread);
        }
        Tensor::float(&planar[1..], values)
    } else {
        let is_plain = settings.mean.is_empty() && settings.std.is_empty();
        require!(
            is_plain,
            "--mean and --std need a float input, but `{}` is {input}",
            printable(&input.name)
        );
        Tensor::float(&planar[1..], values.iter().map(|value| value.round()).collect())
    };
    let order = if frame.channels_last { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
    let view = View::broadcast(&planar[1..], &planar).permute(&order);
    let shape = &view.dims[usize::from(frame.batch.is_none())..];
    Ok(to_array(&tensor.viewed(&view).reshaped(shape).cast(input.dtype)))
}

fn per_channel(given: &[f32], default: f32, channels: usize, option: &str) -> Checked<Vec<f32>> {
    match given {
        [] => Ok(vec![default; channels]),
        &[all] => Ok(vec![all; channels]),
        _ if given.len() == channels => Ok(given.to_vec()),
        _ => Err(format!(
            "{option} has {} numbers, and the input {channels} channel(s)",
            given.len()
        )),
    }
}

fn recolour(planes: Vec<f32>, from: usize, to: usize) -> Vec<f32> {
    let pixels = planes.len() / from;
    let grey =
        |pixel: usize| (0..3).map(|colour| LUMA[colour] * planes[colour * pixels + pixel]).sum();
    if from > to { (0..pixels).map(grey).collect() } else { planes.repeat(to / from) }
}

/// The picture's planes at the frame's size.
fn cover(picture: &Picture, frame: &Frame) -> Vec<f32> {
    let (height, width) = (picture.height(), picture.width());
    let step = (height as f64 / frame.rows as f64).min(width as f64 / frame.columns as f64);
    let (down, across) = (taps(height, frame.rows, step), taps(width, frame.columns, step));
    let mut values = Vec::new();
    let mut line = vec![0.0; width];
    // From 0 to 255, with the fractions that 16 bits give.
    let (planes, unit) = match picture.planes() {
        Samples::Bytes(bytes) => (bytes.into_iter().map(u16::from).collect(), 1.0),
        Samples::Words(words) => (words, 257.0),
    };
    for plane in planes.chunks(height * width) {
        for (top, weights) in &down {
            line.fill(0.0);
            for (row, weight) in plane[top * width..].chunks(width).zip(weights) {
                line.iter_mut()
                    .zip(row)
                    .for_each(|(sum, &pixel)| *sum += weight / unit * f32::from(pixel));
            }
            let blend = |(left, weights): &(usize, Vec<f32>)| -> f32 {
                line[*left..].iter().zip(weights).map(|(value, weight)| value * weight).sum()
            };
            values.extend(across.iter().map(blend));
        }
    }
    values
}

/// For each of `count` samples, `step` apart about the middle of `length` pixels: its first pixel,
/// and the weights of a triangle filter from there.
fn taps(length: usize, count: usize, step: f64) -> Vec<(usize, Vec<f32>)> {
    let (margin, radius) =
        (((length as f64 - count as f64 * step) / 2.0).floor().max(0.0), step.max(1.0));
    let sample = |index: usize| {
        let centre = margin + (index as f64 + 0.5) * step;
        let pixels = (centre - radius) as usize..((centre + radius).ceil() as usize).min(length);
        let height = |pixel: usize| (1.0 - (pixel as f64 + 0.5 - centre).abs() / radius).max(0.0);
        let total: f64 = pixels.clone().map(height).sum();
        (pixels.start, pixels.map(|pixel| (height(pixel) / total) as f32).collect())
    };
    (0..count).map(sample).collect()
}
