//! Weights as integers, with a scale for each output channel. Each channel's `depth` weights lie
//! side by side.

use crate::{
    format::{Format, Storage, Words, nearest},
    graph::MatMul,
    plan::Geometry,
    tensor::{DType, Tensor},
};

/// A code of channel `c` stands for `scales[c] * (code - zeros[c])`.
pub(super) struct Weights {
    pub codes: Words,
    pub scales: Vec<f64>,
    pub zeros: Vec<i32>,
}

impl Weights {
    /// The model's own integers, if they have 8 bits or fewer and no more than a scale to a channel.
    pub fn as_given(tensor: &Tensor, depth: usize) -> Option<Self> {
        let scaled = tensor.scaled()?;
        let (count, channels) = (scaled.scales.len(), tensor.len() / depth);
        let is_narrow = matches!(scaled.codes.dtype, DType::I8 | DType::U8 | DType::I4 | DType::U4);
        if !is_narrow || count > 1 && (count, scaled.inner) != (channels, depth) {
            return None;
        }
        let format = Format::integer(scaled.codes.dtype);
        let codes = format.encode(&scaled.codes).ok()?;
        let channels = || (0..channels).map(|channel| channel % count);
        Some(Self {
            codes,
            scales: channels().map(|channel| scaled.scales[channel].into()).collect(),
            zeros: channels().map(|channel| scaled.zeros[channel] as i32 + format.zero).collect(),
        })
    }

    /// Each channel's sum of `code - zero`.
    pub fn sums(&self, depth: usize) -> Vec<i64> {
        fn of<T: Copy + Into<i32>>(codes: &[T], depth: usize) -> Vec<i64> {
            // Short sums in 32 bits vectorise several times as well.
            let short =
                |part: &[T]| i64::from(part.iter().fold(0_i32, |a, &b| a.wrapping_add(b.into())));
            codes.chunks(depth).map(|channel| channel.chunks(1 << 15).map(short).sum()).collect()
        }
        let sums = match &self.codes {
            Words::I8(codes) => of(codes, depth),
            Words::I16(codes) => of(codes, depth),
            Words::I32(codes) => of(codes, depth),
        };
        sums.iter()
            .zip(&self.zeros)
            .map(|(sum, &zero)| sum - depth as i64 * i64::from(zero))
            .collect()
    }
}

/// The largest size among `values`, or NaN if one is.
fn peak(values: &[f32]) -> f32 {
    // Without its sign, a float's bits order as its size does, with NaN last.
    let bits = values.iter().fold(0, |peak, value| peak.max(value.to_bits() as i32 & i32::MAX));
    f32::from_bits(bits as u32)
}

impl Weights {
    /// Rounds each channel to steps as fine as `storage` allows. None if a weight is not finite.
    pub fn rounded(values: &[f32], depth: usize, storage: Storage) -> Option<Self> {
        let most = storage.limits().1 as f32;
        let scale = |channel: &[f32]| {
            let peak = Some(peak(channel)).filter(|peak| peak.is_finite())?;
            Some((f64::from(peak) / f64::from(most)).max(1e-36))
        };
        let scales: Vec<f64> = values.chunks(depth).map(scale).collect::<Option<_>>()?;
        let codes = match storage {
            Storage::I8 => {
                Words::I8(steps(values, &scales, |steps| nearest(steps, -most, most) as i8))
            }
            _ => Words::I16(steps(values, &scales, |steps| nearest(steps, -most, most) as i16)),
        };
        Some(Self { codes, zeros: vec![0; scales.len()], scales })
    }
}

/// What `round` makes of each weight, counted in its channel's steps.
fn steps<T>(values: &[f32], scales: &[f64], round: impl Fn(f32) -> T) -> Vec<T> {
    let mut codes = Vec::with_capacity(values.len());
    for (channel, scale) in values.chunks(values.len() / scales.len()).zip(scales) {
        let factor = scale.recip() as f32;
        codes.extend(channel.iter().map(|value| round(value * factor)));
    }
    codes
}

/// The sizes of a product's weights, by output channel and by input channel.
pub(crate) struct Balance {
    /// Each output channel's largest weight.
    pub peaks: Vec<f32>,
    /// Each input channel's largest weight, as a share of that weight's output channel's peak.
    pub shares: Vec<f32>,
}

impl Balance {
    pub fn of(weights: &[f32], geometry: Geometry) -> Self {
        let raise = |most: &mut f32, size: f32| *most = if size > *most { size } else { *most };
        let inverse = |peak: &f32| peak.max(f32::MIN_POSITIVE).recip();
        if let Geometry::MatMul(MatMul { columns, transposed: false, .. }) = geometry {
            let mut peaks = vec![0.0; columns];
            for row in weights.chunks(columns) {
                peaks.iter_mut().zip(row).for_each(|(peak, weight)| raise(peak, weight.abs()));
            }
            let (inverses, mut relative): (Vec<f32>, _) =
                (peaks.iter().map(inverse).collect(), Vec::new());
            let share = |row: &[f32]| {
                relative.clear();
                relative
                    .extend(row.iter().zip(&inverses).map(|(weight, inverse)| weight * inverse));
                peak(&relative)
            };
            return Self { shares: weights.chunks(columns).map(share).collect(), peaks };
        }
        let (depth, (groups, taps)) = (geometry.depth(), geometry.groups_and_taps());
        let peaks: Vec<f32> = weights.chunks(depth).map(peak).collect();
        let mut by_tap = vec![0.0; groups * depth];
        for (filter, (row, inverse)) in
            weights.chunks(depth).zip(peaks.iter().map(inverse)).enumerate()
        {
            let own = by_tap[filter / (peaks.len() / groups) * depth..].iter_mut();
            own.zip(row).for_each(|(share, weight)| raise(share, weight.abs() * inverse));
        }
        Self { shares: by_tap.chunks(taps).map(peak).collect(), peaks }
    }
}
