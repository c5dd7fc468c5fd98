//! How far an output is from the float run's.
//!
//! One RMS error over a whole tensor lets its large elements hide its small ones. So the tensor is
//! also cut into parts in several ways, each part's error is taken relative to that part's own
//! size, and the worst counts.

use crate::{tensor::Tensor, view::around};

/// Models write minus infinity, or any number below this, to mask an element.
pub const MASK_LIMIT: f32 = -1e30;
/// A part of fewer elements may be near zero by chance.
const LEAST_PART: usize = 8;
/// Along an axis whose slices are smaller than that, runs of at least this many elements are parts.
const LEAST_RUN: usize = 32;
const MOST_RUNS: usize = 16;
/// The smaller half of ordinary data is several times smaller than the whole, and no more accurate.
const HALF_ALLOWANCE: f64 = 4.0;
/// Sizes that lie this many empty octaves apart are of different kinds.
const GAP_OCTAVES: usize = 2;
/// A spread under this share of its mean is as much as `float32` rounding may leave of none.
const LEAST_SPREAD: f64 = 1e-4;

/// The errors of one output, as shares of 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The RMS error over the RMS value; for exact integers, the share of them that differ.
    pub overall: f64,
    /// The same in the worst part.
    pub worst: f64,
    /// Which part that is.
    pub part: String,
}

impl Verdict {
    fn of_whole(error: f64) -> Self {
        Self { overall: error, worst: error, part: "the whole".to_owned() }
    }

    /// For outputs that must be the same, element by element.
    pub fn exact(found: &Tensor, expected: &Tensor) -> Self {
        fn differences<T: PartialEq>(found: &[T], expected: &[T]) -> usize {
            found.iter().zip(expected).filter(|(found, expected)| found != expected).count()
        }
        let count = match expected.dtype.is_float() {
            true => differences(&found.floats(), &expected.floats()),
            false => differences(&found.ints(), &expected.ints()),
        };
        Self::of_whole(count as f64 / expected.len().max(1) as f64)
    }
}

enum Cut {
    Whole,
    /// Runs of `run` positions along an axis, whose elements lie `inner` apart.
    Along {
        axis: usize,
        length: usize,
        inner: usize,
        run: usize,
    },
    /// Rows along the last axis that is longer than 1.
    Rows(usize),
    /// For each octave of sizes, its part.
    Sizes(Box<[u8; 256]>),
}

/// One way to cut a tensor up.
struct Partition {
    cut: Cut,
    /// Whether each part is taken about its own mean, as logits matter.
    centred: bool,
    /// For each element, its part.
    parts: Vec<u32>,
    /// For each part, the mean square that its errors are held against.
    scales: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    nonzero: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn mean_square(&self, centred: bool) -> f64 {
        let mean = if centred { self.sum / self.count.max(1.0) } else { 0.0 };
        (self.squares / self.count.max(1.0) - mean * mean).max(0.0)
    }

    /// A few values among zeros, as a rectifier leaves, say nothing of their part's size.
    fn is_sparse(&self) -> bool {
        self.nonzero < LEAST_PART as f64 && 2.0 * self.nonzero <= self.count
    }
}

/// Masks, infinities and NaN are compared one by one, and belong to no part.
fn is_ordinary(value: f32) -> bool {
    (MASK_LIMIT..=f32::MAX).contains(&value)
}

fn octave(value: f32) -> usize {
    (value.to_bits() >> 23 & 0xff) as usize
}

impl Partition {
    fn new(cut: Cut, centred: bool, expected: &[f32]) -> Self {
        let count = expected.len();
        let repeated = |part: usize, times: usize| std::iter::repeat_n(part as u32, times);
        let parts: Vec<u32> = match cut {
            Cut::Whole => vec![0; count],
            Cut::Along { length, inner, run, .. } => {
                let last = length / run - 1;
                let block = (0..length).flat_map(|at| repeated((at / run).min(last), inner));
                block.collect::<Vec<_>>().repeat(count / (length * inner))
            }
            Cut::Rows(length) => {
                (0..count / length).flat_map(|row| repeated(row, length)).collect()
            }
            Cut::Sizes(ref parts) => expected.iter().map(|&x| parts[octave(x)].into()).collect(),
        };
        let scales = vec![0.0; parts.iter().max().map_or(0, |&last| last as usize + 1)];
        let mut partition = Self { cut, centred, parts, scales };
        let moments = partition.moments(expected, |at| expected[at].into());
        let dense = moments.iter().filter(|own| !own.is_sparse());
        let least = dense.map(|own| own.mean_square(false)).reduce(f64::min);
        let scale = |own: &Moments| match (own.mean_square(false), own.mean_square(true)) {
            (square, spread) if centred && (own.is_sparse() || spread <= 1e-12 * square) => {
                f64::INFINITY
            }
            (square, spread) if centred => spread.max(LEAST_SPREAD * LEAST_SPREAD * square),
            (square, _) if own.is_sparse() && moments.len() > 1 => {
                square.max(least.unwrap_or(f64::INFINITY))
            }
            (square, _) => square,
        };
        partition.scales = moments.iter().map(scale).collect();
        partition
    }

    /// The moments of `term` over each part's ordinary elements. Zeros have no size to be cut by.
    fn moments(&self, expected: &[f32], term: impl Fn(usize) -> f64) -> Vec<Moments> {
        let mut all = vec![Moments::default(); self.scales.len()];
        for (at, &part) in self.parts.iter().enumerate() {
            if is_ordinary(expected[at])
                && (expected[at] != 0.0 || !matches!(self.cut, Cut::Sizes(_)))
            {
                let (own, term) = (&mut all[part as usize], term(at));
                own.count += 1.0;
                own.nonzero += f64::from(u8::from(term != 0.0));
                own.sum += term;
                own.squares += term * term;
            }
        }
        all
    }

    fn name(&self, part: usize) -> String {
        let name = match self.cut {
            Cut::Whole => "the whole".to_owned(),
            Cut::Along { axis, run: 1, .. } => format!("position {part} of axis {axis}"),
            Cut::Along { axis, run, .. } => format!("the run from {} of axis {axis}", part * run),
            Cut::Rows(_) => format!("row {part}"),
            Cut::Sizes(_) if part + 1 < self.scales.len() => "its small elements".to_owned(),
            Cut::Sizes(_) => "its large elements".to_owned(),
        };
        if self.centred { name + ", about its mean" } else { name }
    }
}

/// The cuts by size: at each gap in the sizes, and at their median.
fn by_size(expected: &[f32]) -> Vec<Partition> {
    let mut counts = [0; 256];
    expected.iter().filter(|&&x| x != 0.0 && is_ordinary(x)).for_each(|&x| counts[octave(x)] += 1);
    let total: usize = counts.iter().sum();
    let (mut kinds, mut halves) = (Box::new([0; 256]), Box::new([0; 256]));
    let (mut kind, mut in_kind, mut below, mut empty) = (0, 0, 0, 0);
    for (octave, &count) in counts.iter().enumerate() {
        if count > 0 && empty >= GAP_OCTAVES && in_kind >= LEAST_PART {
            (kind, in_kind) = (kind + 1, 0);
        }
        (kinds[octave], halves[octave]) = (kind, u8::from(2 * below >= total));
        (in_kind, below) = (in_kind + count, below + count);
        empty = if count == 0 { empty + 1 } else { 0 };
    }
    let mut partitions = Vec::new();
    if kind > 0 {
        partitions.push(Partition::new(Cut::Sizes(kinds), false, expected));
    }
    if total >= 2 * LEAST_PART {
        let mut halves = Partition::new(Cut::Sizes(halves), false, expected);
        halves.scales.iter_mut().for_each(|scale| *scale *= HALF_ALLOWANCE * HALF_ALLOWANCE);
        partitions.push(halves);
    }
    partitions
}

/// Every way in which a tensor is judged, the whole first.
fn partitions(shape: &[usize], expected: &[f32]) -> Vec<Partition> {
    let mut cuts = vec![(Cut::Whole, false), (Cut::Whole, true)];
    for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
        let [outer, length, inner] = around(shape, axis);
        let run = match outer * inner {
            slice if slice >= LEAST_PART || length <= LEAST_PART => 1,
            slice => LEAST_RUN.div_ceil(slice).max(length.div_ceil(MOST_RUNS)),
        };
        cuts.extend(
            (2 * run <= length).then_some((Cut::Along { axis, length, inner, run }, false)),
        );
    }
    let row = shape.iter().rfind(|&&size| size > 1);
    if let Some(&length) = row.filter(|&&length| (LEAST_PART..expected.len()).contains(&length)) {
        cuts.push((Cut::Rows(length), false));
        // With more axes a row is a line of a picture, and not a set of logits.
        cuts.extend((shape.len() <= 3).then_some((Cut::Rows(length), true)));
    }
    let by_place = cuts.into_iter().map(|(cut, centred)| Partition::new(cut, centred, expected));
    by_place.chain(by_size(expected)).collect()
}

/// Whether `found` is the same mask, infinity or NaN as `expected`, or both are ordinary.
fn agree_in_kind(found: f32, expected: f32) -> bool {
    match (is_ordinary(found), is_ordinary(expected)) {
        (true, true) => true,
        _ if expected.is_finite() => (found / expected - 1.0).abs() < 1e-3,
        _ => found == expected || found.is_nan() && expected.is_nan(),
    }
}

fn ratio(noise: f64, signal: f64) -> f64 {
    if signal > 0.0 { (noise / signal).sqrt() } else { f64::from(noise > 0.0) }
}

pub fn judge(found: &Tensor, expected: &Tensor) -> Verdict {
    let (shape, found, expected) = (&expected.shape, found.floats(), expected.floats());
    if let Some(at) = (0..found.len()).find(|&at| !agree_in_kind(found[at], expected[at])) {
        let part = format!("element {at}, which is {:e} for {:e}", found[at], expected[at]);
        return Verdict { part, ..Verdict::of_whole(1.0) };
    }
    // Runtimes differ on whether they keep subnormal numbers.
    let error = |at: usize| match f64::from(found[at]) - f64::from(expected[at]) {
        error if error.abs() < f32::MIN_POSITIVE.into() => 0.0,
        error => error,
    };
    let mut verdict: Option<Verdict> = None;
    for partition in if found.is_empty() { Vec::new() } else { partitions(shape, &expected) } {
        for (part, errors) in partition.moments(&expected, error).iter().enumerate() {
            let error = ratio(errors.mean_square(partition.centred), partition.scales[part]);
            let verdict = verdict.get_or_insert_with(|| Verdict::of_whole(error));
            if error > verdict.worst {
                (verdict.worst, verdict.part) = (error, partition.name(part));
            }
        }
    }
    verdict.unwrap_or(Verdict::of_whole(0.0))
}

/// Random weights for an output's elements. The weighted sum of a set of errors has, on average,
/// the mean square of those errors, each relative to the smallest part that it lies in.
pub fn probe(expected: &Tensor, random: &mut fastrand::Rng) -> Vec<f32> {
    let (shape, expected) = (&expected.shape, expected.floats());
    let (count, partitions) = (expected.len() as f64, partitions(shape, &expected));
    let mut signed = |scale: f64| {
        let weight = if scale > 0.0 { (count * scale).sqrt().recip().min(1e36) } else { 0.0 };
        if random.bool() { weight } else { -weight }
    };
    let mut scales = vec![f64::INFINITY; expected.len()];
    for partition in partitions.iter().filter(|partition| !partition.centred) {
        let is_by_size = matches!(partition.cut, Cut::Sizes(_));
        for ((scale, &part), &value) in scales.iter_mut().zip(&partition.parts).zip(&*expected) {
            if value != 0.0 || !is_by_size {
                *scale = scale.min(partition.scales[part as usize]);
            }
        }
    }
    let mut weights: Vec<f64> = scales.iter().map(|&scale| signed(scale)).collect();
    if let Some(partition) = partitions.iter().rfind(|partition| partition.centred) {
        // Only what the mean hides is added, and an error common to a whole part does not count.
        let hidden = |(&part, plain): (&u32, f64)| {
            signed((partition.scales[part as usize].recip() - plain.recip()).recip())
        };
        let extra: Vec<f64> = partition.parts.iter().zip(scales).map(hidden).collect();
        let means = partition.moments(&expected, |at| extra[at]);
        for ((weight, extra), &part) in weights.iter_mut().zip(&extra).zip(&partition.parts) {
            *weight += extra - means[part as usize].sum / means[part as usize].count.max(1.0);
        }
    }
    let kept = |(weight, &value): (f64, &f32)| if is_ordinary(value) { weight as f32 } else { 0.0 };
    weights.into_iter().zip(&*expected).map(kept).collect()
}

/// The RMS error over the RMS value of a whole tensor, leaving out values that are not finite or
/// lie below `floor`. It is at least 1 where an error is not finite.
pub fn relative_error(found: &[f32], expected: &[f32], floor: f64) -> f64 {
    // Several sums side by side are vectorised.
    const LANES: usize = 4;
    let (mut noise, mut signal) = ([0.0; LANES], [0.0; LANES]);
    // The least `f32` that is finite and not under the floor.
    let near = (floor as f32).max(f32::MIN);
    let least = if f64::from(near) < floor { near.next_up() } else { near };
    let [(found, found_rest), (expected, expected_rest)] =
        [found, expected].map(<[f32]>::as_chunks);
    let padded = |rest: &[f32]| std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0));
    let last: [[f32; LANES]; 2] = [found_rest, expected_rest].map(padded);
    for (found, expected) in [(found, expected), (&last[..1], &last[1..])] {
        for (found, expected) in found.iter().zip(expected) {
            for lane in 0..LANES {
                let counts = (expected[lane] >= least) & (expected[lane] <= f32::MAX);
                let mask = u32::from(counts).wrapping_neg();
                let kept = |value: f32| f64::from(f32::from_bits(value.to_bits() & mask));
                let (found, expected) = (kept(found[lane]), kept(expected[lane]));
                noise[lane] += (found - expected) * (found - expected);
                signal[lane] += expected * expected;
            }
        }
    }
    let (noise, signal): (f64, f64) = (noise.iter().sum(), signal.iter().sum());
    if noise.is_finite() { ratio(noise, signal) } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a tensor of `value` in which every element is off by `error`, up or down.
    fn verdict(shape: &[usize], error: f32, value: impl Fn(usize) -> f32) -> Verdict {
        let expected: Vec<f32> = (0..shape.iter().product()).map(value).collect();
        let found = expected.iter().enumerate().map(|(at, x)| x + [error, -error][at % 2]);
        judge(&Tensor::float(shape, found.collect()), &Tensor::float(shape, expected))
    }

    fn wave(at: usize) -> f32 {
        (at as f32).sin() * 2_f32.sqrt()
    }

    #[test]
    fn even_data_is_judged_by_about_its_rms() {
        let Verdict { overall, worst, .. } = verdict(&[1, 1000], 0.01, wave);
        assert!((overall - 0.01).abs() < 1e-4 && worst < 0.011, "{overall} {worst}");
    }

    #[test]
    fn a_small_column_row_or_scattered_kind_does_not_hide() {
        let kinds: [fn(usize) -> bool; 3] =
            [|at| at % 50 == 7, |at| at / 50 == 3, |at| at % 37 == 0];
        for is_small in kinds {
            let size = |at| if is_small(at) { 0.1 } else { 700.0 };
            let found = verdict(&[4, 10, 50], 0.01, |at| size(at) * [1.0, -1.0][at / 3 % 2]);
            assert!(found.overall < 1e-4 && found.worst > 0.09, "{found:?}");
        }
    }

    #[test]
    fn logits_are_judged_about_their_mean() {
        let found = verdict(&[3, 100], 0.1, |at| wave(at) - 100.0 * (1 + at / 100) as f32);
        assert!(found.worst > 0.09 && found.part.ends_with("about its mean"), "{found:?}");
    }

    #[test]
    fn masks_infinities_and_nan_must_stay_what_they_are() {
        let special = [f32::MIN, f32::NEG_INFINITY, f32::INFINITY, f32::NAN, 1.0];
        for (first, &found) in special.iter().enumerate() {
            for (second, &expected) in special.iter().enumerate() {
                let [found, expected] =
                    [found, expected].map(|x| Tensor::float(&[2], vec![x, 2.0]));
                assert_eq!(judge(&found, &expected).worst, f64::from(first != second));
            }
        }
    }
}
