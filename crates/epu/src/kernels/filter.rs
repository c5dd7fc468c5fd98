//! Picture filters, of size 3, 5 or 7, on each channel of pictures of 8 or 16 bits.

use super::{Neighbourhood, stencil, stencil::line};
use crate::{Edge, Epu, Error, Integer, Result, Side, Tensor, Var};

/// The elements of a picture: `u8` and `u16`.
pub trait Sample: Integer {}

impl Sample for u8 {}
impl Sample for u16 {}

/// One of [`gaussian`], [`sobel`] and [`median`], for a picture of either depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// As [`gaussian`].
    Gaussian,
    /// As [`sobel`].
    Sobel,
    /// As [`median`].
    Median,
}

impl Filter {
    /// Filters each channel of `input`, with a window of `size` by `size`.
    #[track_caller]
    pub fn apply<T: Sample>(
        self,
        epu: &Epu,
        input: &Tensor<T>,
        output: &Tensor<T>,
        size: usize,
    ) -> Result<()> {
        if !matches!(size, 3 | 5 | 7) {
            return Err(Error::argument(format!("a filter's size is 3, 5 or 7, not {size}")));
        }
        let (edge, radius) =
            (if self == Self::Median { Edge::Replicate } else { Edge::Mirror }, size / 2);
        stencil(epu, input, output, radius, edge, |around| match self {
            Self::Gaussian => blur(epu, around, radius),
            Self::Sobel => gradient_length(epu, around, radius),
            Self::Median if radius == 1 && epu.config().border >= 1 => {
                Ok(median_of_nine(&around.centre()))
            }
            Self::Median => Ok(median_of(around.window()?)),
        })
    }
}

const ACROSS: [Side; 2] = [Side::West, Side::East];
const DOWN: [Side; 2] = [Side::North, Side::South];

fn weighted_sum<'a>(values: impl Iterator<Item = &'a Var>, taps: &[i32]) -> Var {
    let mut terms = values.zip(taps).filter(|&(_, &tap)| tap != 0);
    let [(first, &a), (second, &b)] =
        [(); 2].map(|()| terms.next().expect("a filter has two taps"));
    let add = |sum: &Var, value: &Var, tap: i32| match tap {
        1 => sum + value,
        -1 => sum - value,
        _ => sum + value * tap,
    };
    let start = match (a, b) {
        (1, _) => add(first, second, b),
        (_, 1) => add(second, first, a),
        _ => add(&(first * a), second, b),
    };
    terms.fold(start, |sum, (value, &tap)| add(&sum, value, tap))
}

/// Applies separable filters, each given as its taps across and its taps down.
fn separable<T: Sample, const K: usize>(
    epu: &Epu,
    around: Neighbourhood<T>,
    filters: [[&[i32]; 2]; K],
) -> Result<[Var; K]> {
    let size = filters[0][0].len();
    let reach = [size / 2; 2];
    if size / 2 <= epu.config().border {
        let row = line(around.centre().widen(), ACROSS, reach);
        return Ok(filters.map(|[across, down]| {
            weighted_sum(line(weighted_sum(row.iter(), across), DOWN, reach).iter(), down)
        }));
    }
    let window: Vec<Var> = around.window()?.into_iter().map(Var::widen).collect();
    Ok(filters.map(|[across, down]| {
        let rows: Vec<Var> =
            window.chunks(size).map(|row| weighted_sum(row.iter(), across)).collect();
        weighted_sum(rows.iter(), down)
    }))
}

/// Binomial taps need no multiplying: adding neighbours repeatedly gives the same sums.
fn binomial(mut sum: Var, radius: usize) -> Var {
    for _ in 0..radius {
        for side in [Side::West, Side::East, Side::North, Side::South] {
            sum = sum.neighbour(side) + sum;
        }
    }
    sum
}

/// Blurs with the taps of OpenCV's `GaussianBlur` for this size, rounding halves up. The picture
/// is mirrored at its edges.
#[track_caller]
pub fn gaussian(epu: &Epu, input: &Tensor<u8>, output: &Tensor<u8>, size: usize) -> Result<()> {
    Filter::Gaussian.apply(epu, input, output, size)
}

fn blur<T: Sample>(epu: &Epu, around: Neighbourhood<T>, radius: usize) -> Result<Var<T>> {
    const TAPS: [&[i32]; 3] = [&[1, 2, 1], &[1, 4, 6, 4, 1], &[2, 7, 14, 18, 14, 7, 2]];
    let (taps, shift) = (TAPS[radius - 1], 4 * radius as i32);
    let [sum] = if radius <= epu.config().border.min(2) {
        [binomial(around.centre().widen(), radius)]
    } else {
        separable(epu, around, [[taps, taps]])?
    };
    Ok(((sum + (1 << (shift - 1))) >> shift).cast())
}

/// The length of the Sobel gradient, rounded down and saturated. Sizes 5 and 7 first divide each
/// part by 16 and 256, rounding down, so that a ramp gives the same at every size. The picture is
/// mirrored at its edges.
#[track_caller]
pub fn sobel(epu: &Epu, input: &Tensor<u8>, output: &Tensor<u8>, size: usize) -> Result<()> {
    Filter::Sobel.apply(epu, input, output, size)
}

fn gradient_length<T: Sample>(
    epu: &Epu,
    around: Neighbourhood<T>,
    radius: usize,
) -> Result<Var<T>> {
    const SMOOTH: [&[i32]; 3] = [&[1, 2, 1], &[1, 4, 6, 4, 1], &[1, 6, 15, 20, 15, 6, 1]];
    const SLOPE: [&[i32]; 3] = [&[-1, 0, 1], &[-1, -2, 0, 2, 1], &[-1, -4, -5, 0, 5, 4, 1]];
    let (smooth, slope, shift) = (SMOOTH[radius - 1], SLOPE[radius - 1], 4 * (radius as i32 - 1));
    let gradient = separable(epu, around, [[slope, smooth], [smooth, slope]])?;
    let [x, y] = gradient.map(|part| if shift > 0 { part >> shift } else { part });
    let squares_fit = T::MAX.to_bits() <= 255;
    Ok(if squares_fit { (&x * &x + &y * &y).sqrt() } else { wide_length(x, y) }.saturate())
}

/// The length of (`x`, `y`) rounded down, exact up to 65535. The sum of the squares has 33 bits, so
/// the root is taken of a quarter of it, and the last bit is found from the remainder.
fn wide_length(x: Var, y: Var) -> Var {
    let [x, y] = [x, y].map(|part| part.abs().min(0xFFFF));
    let quarter_square = |part: &Var| (part >> 1) * ((part + 1) >> 1);
    let quarter = quarter_square(&x) + quarter_square(&y);
    let half = quarter.sqrt();
    let remainder = quarter - &half * (&half + 1) + ((x | y) & 1);
    (half << 1) + remainder.clamp(0, 1)
}

/// The median of each window. The picture's outermost pixels are repeated at its edges.
#[track_caller]
pub fn median(epu: &Epu, input: &Tensor<u8>, output: &Tensor<u8>, size: usize) -> Result<()> {
    Filter::Median.apply(epu, input, output, size)
}

fn middle<T: Sample>(a: &Var<T>, b: &Var<T>, c: &Var<T>) -> Var<T> {
    a.min(b).max(a.max(b).min(c))
}

/// Each core sorts its own column of three, and shares it with the cores on either side.
fn median_of_nine<T: Sample>(centre: &Var<T>) -> Var<T> {
    let (north, south) = (centre.north(), centre.south());
    let (less, more) = (north.min(&south), north.max(&south));
    let (low, mid, high) = (less.min(centre), less.max(more.min(centre)), more.max(centre));
    let highest_low = low.max(low.west()).max(low.east());
    let lowest_high = high.min(high.west()).min(high.east());
    middle(&highest_low, &middle(&mid.west(), &mid, &mid.east()), &lowest_high)
}

/// Forgetful selection: of any group larger than half the values and one, neither the least nor the
/// greatest is the median, so both can be dropped and another value taken in.
fn median_of<T: Sample>(mut group: Vec<Var<T>>) -> Var<T> {
    let mut waiting = group.split_off(group.len() / 2 + 2);
    while group.len() > 1 {
        let last = group.len() - 1;
        let mut order = |a: usize, b: usize| {
            (group[a], group[b]) = (group[a].min(&group[b]), group[a].max(&group[b]));
        };
        (0..last.div_ceil(2)).for_each(|low| order(low, last - low));
        (1..=last / 2).for_each(|low| order(0, low));
        (last.div_ceil(2)..last).for_each(|high| order(high, last));
        group.pop();
        group.swap_remove(0);
        group.extend(waiting.pop());
    }
    group.swap_remove(0)
}
