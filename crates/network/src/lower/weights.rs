//! Weights as integers, with a scale for each output channel. Each channel's `depth` weights lie
//! side by side.

use crate::{
    calibrate::Range,
    format::{Format, Storage, Words, nearest},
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

/// Real weights, measured.
pub(super) struct Survey<'a> {
    values: &'a [f32],
    depth: usize,
    /// Each channel's largest size.
    peaks: Vec<f64>,
}

impl<'a> Survey<'a> {
    /// None if a weight is not finite.
    pub fn of(values: &'a [f32], depth: usize) -> Option<Self> {
        // Without its sign, a float's bits order as its size does, with NaN last.
        let peak = |channel: &[f32]| {
            let bits =
                channel.iter().fold(0, |peak, value| peak.max(value.to_bits() as i32 & i32::MAX));
            f64::from(f32::from_bits(bits as u32))
        };
        let peaks: Vec<f64> = values.chunks(depth).map(peak).collect();
        peaks.iter().all(|peak| peak.is_finite()).then_some(Self { values, depth, peaks })
    }

    /// The energy of the weights, and of the error that 8 bits would add.
    pub fn signal_and_noise(&self) -> (f64, f64) {
        let depth = self.depth as f64;
        let noise = self.peaks.iter().map(|peak| depth * (peak / 127.0).powi(2) / 12.0).sum();
        (Range::of(self.values).signal_and_noise(0.0).0, noise)
    }

    /// Rounds each channel to steps as fine as `storage` allows.
    pub fn quantise(&self, storage: Storage) -> Weights {
        let most = storage.limits().1 as f32;
        let scale = |peak: &f64| (peak / f64::from(most)).max(1e-36);
        let scales: Vec<f64> = self.peaks.iter().map(scale).collect();
        let codes = match storage {
            Storage::I8 => {
                Words::I8(self.steps(&scales, |steps| nearest(steps, -most, most) as i8))
            }
            _ => Words::I16(self.steps(&scales, |steps| nearest(steps, -most, most) as i16)),
        };
        Weights { codes, zeros: vec![0; scales.len()], scales }
    }

    /// What `round` makes of each weight, counted in its channel's steps.
    fn steps<T>(&self, scales: &[f64], round: impl Fn(f32) -> T) -> Vec<T> {
        let mut codes = Vec::with_capacity(self.values.len());
        for (channel, scale) in self.values.chunks(self.depth).zip(scales) {
            let factor = scale.recip() as f32;
            codes.extend(channel.iter().map(|value| round(value * factor)));
        }
        codes
    }
}
