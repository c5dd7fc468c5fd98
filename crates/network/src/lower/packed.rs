//! Weights that reach the chip packed: those of 4 bits or fewer, and those with a scale for each block.
//!
//! A block's scale becomes an integer multiplier of its output channel's *unit*, so the sums stay
//! integers, and are requantised as any others are.

use std::{borrow::Cow, rc::Rc};

use corefield_graph::blocked::Blocked;

use super::{Lowered, Lowering};
use crate::{
    format::{Storage, Words},
    graph::{MatMul, Operation},
    packing::{Order, Packing, Unpacking, widened},
    plan::{BufferId, Geometry, Method},
    tensor::Tensor,
};

/// Where a product must be exact, multipliers get a second half if a column's scales are this far apart.
const WIDEST_SPREAD: f32 = 256.0;
/// A longer block of output channels is stored as several of up to this length, so that few channels need
/// be unpacked at once.
const CHANNELS_IN_BLOCK: usize = 64;
/// The least unit, which a channel of zeros gets.
const LEAST_UNIT: f64 = 1e-36;

/// A product's packed weights in a plan.
pub(super) struct Packed {
    pub buffer: BufferId,
    pub packing: Packing,
    /// What 1 stands for in each output channel's weights. For [`Method::Rows`] and above, these are
    /// powers of two.
    pub units: Rc<[f64]>,
    /// Each channel's sum of weights in those units, if it was asked for.
    pub sums: Option<Vec<i64>>,
}

/// What the weights must be fit for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    pub method: Method,
    /// Whether no float run will check the result.
    pub is_exact: bool,
    /// The type of weights that are unpacked ahead of the product.
    pub storage: Storage,
}

/// Packed weights on the host.
struct Encoding {
    codes: Words,
    multipliers: Option<Words>,
    zeros: Option<Words>,
    block: usize,
    unpacking: Unpacking,
    units: Vec<f64>,
    /// Empty unless they were asked for.
    sums: Vec<i64>,
}

/// The `dims` of weights whose lines lie along each output channel, and across the channels.
fn line_dims(geometry: Geometry) -> [[usize; 3]; 2] {
    let (channels, depth) = (geometry.channels(), geometry.depth());
    match geometry {
        Geometry::MatMul(MatMul { transposed: false, .. }) => {
            [[1, depth, channels], [depth, channels, 1]]
        }
        _ => [[channels, depth, 1], [1, channels, depth]],
    }
}

/// `tensor` in blocks, if it is so or has 4 bits. Weights with a scale for each output channel keep
/// those exactly, unless `method` needs powers of two.
fn in_blocks(tensor: &Tensor, geometry: Geometry, method: Method) -> Option<Cow<'_, Blocked>> {
    let Some(scaled) = tensor.scaled() else { return tensor.blocked().map(Cow::Borrowed) };
    let [along, across] = line_dims(geometry);
    let dims =
        if scaled.packs_in(along) { (method >= Method::Rows).then_some(along)? } else { across };
    scaled.packs_in(dims).then(|| Cow::Owned(Blocked::of_channels(scaled, dims)))
}

/// The least power of two that is over `size`.
fn power_over(size: f64) -> f64 {
    libm::ldexp(1.0, libm::ilogb(size.max(LEAST_UNIT)) + 1)
}

impl Encoding {
    /// None if these weights have no packed form that is accurate enough.
    fn of(weights: &Blocked, geometry: Geometry, needs: Needs, with_sums: bool) -> Option<Self> {
        if weights.blocks() > 1 && !weights.block.is_multiple_of(32 / weights.bits) {
            return None;
        }
        let ([along, across], [outer, _, inner]) = (line_dims(geometry), weights.dims);
        let is_code =
            |zero: &f32| *zero == f32::from(*zero as u8) && *zero < (1 << weights.bits) as f32;
        let order = match geometry {
            Geometry::MatMul(_)
                if weights.dims == along && weights.zeros.floats().iter().all(is_code) =>
            {
                return Some(Self::for_cores(weights, needs, with_sums));
            }
            _ if weights.dims == along => Order::ByChannel(1),
            _ if weights.dims == across => Order::Across,
            Geometry::Conv(conv)
                if (outer, inner) == (conv.filters, geometry.groups_and_taps().1) =>
            {
                Order::ByChannel(inner)
            }
            _ => return None,
        };
        (needs.method < Method::Words).then(|| Self::for_bus(weights, order, needs.storage))
    }

    fn for_cores(weights: &Blocked, needs: Needs, with_sums: bool) -> Self {
        let (&Blocked { bits, dims: [_, depth, _], block, .. }, lines) = (weights, weights.lines());
        let (columns, length) = (weights.line_count(), (depth * bits).div_ceil(8));
        let is_signed = lines.zeros.iter().all(|&zero| zero == (1 << (bits - 1)) as f32);
        let signs = if is_signed { (u8::MAX / (u8::MAX >> (8 - bits))) << (bits - 1) } else { 0 };
        let mut codes = Vec::with_capacity(columns * length);
        for line in lines.bytes.chunks(lines.pitch) {
            codes.extend(line[..length].iter().map(|byte| (byte ^ signs) as i8));
        }

        let columns_scales = || lines.scales.chunks(weights.blocks());
        let peak = |scales: &[f32]| scales.iter().fold(0.0, |peak, scale| scale.abs().max(peak));
        let is_spread = |scales: &[f32]| {
            let least = peak(scales) / WIDEST_SPREAD;
            scales.iter().any(|&scale| scale != 0.0 && scale.abs() < least)
        };
        let is_wide =
            needs.method == Method::Words || needs.is_exact && columns_scales().any(is_spread);
        // With 16-bit data, a sum must stay under 2^61.
        let room = 46 - bits as u32 - depth.next_power_of_two().ilog2();
        let most = 1 << room.min(if is_wide { 30 } else { 15 });
        let has_multipliers = weights.blocks() > 1 || needs.method >= Method::Rows;
        let (mut units, mut multipliers) = (Vec::new(), Vec::with_capacity(lines.scales.len()));
        for scales in columns_scales() {
            let unit = power_over(peak(scales).into()) / f64::from(most);
            let (unit, per_unit) =
                if has_multipliers { (unit, unit.recip()) } else { (scales[0].into(), 0.0) };
            let multiplier = |&scale: &f32| match f64::from(scale) * per_unit {
                _ if !has_multipliers => 1,
                exact => ((exact + 0.5_f64.copysign(exact)) as i32).min(most - 1),
            };
            multipliers.extend(scales.iter().map(multiplier));
            units.push(unit);
        }

        let mut own = vec![0; depth];
        let sum = |(line, multipliers): (usize, &[i32])| {
            lines.unpack(line, &mut own);
            let blocks = own.chunks(block).zip(lines.grids(line)).zip(multipliers);
            let term = |((codes, (_, zero)), &multiplier): ((&[u8], (f32, f32)), &i32)| {
                let sum: i64 = codes.iter().map(|&code| i64::from(code)).sum();
                (sum - zero as i64 * codes.len() as i64) * i64::from(multiplier)
            };
            blocks.map(term).sum()
        };
        let wanted = if with_sums { columns } else { 0 };
        let sums = multipliers.chunks(weights.blocks()).enumerate().take(wanted).map(sum).collect();
        let zeros =
            || (0..columns).flat_map(|line| lines.grids(line)).map(|(_, zero)| zero as u8 as i8);
        let halves = multipliers.iter().map(|&own| [own as i16, (own >> 16) as i16]);
        let halves = || {
            if is_wide { halves.flatten().collect() } else { halves.map(|[low, _]| low).collect() }
        };
        Self {
            codes: Words::I8(codes),
            multipliers: has_multipliers.then(|| Words::I16(halves())),
            zeros: (!is_signed).then(|| Words::I8(zeros().collect())),
            block,
            unpacking: Unpacking::InCores,
            units,
            sums,
        }
    }

    fn for_bus(weights: &Blocked, order: Order, storage: Storage) -> Self {
        let (&Blocked { bits, dims: [_, length, _], .. }, lines) = (weights, weights.lines());
        let (per_word, middle) = (32 / bits, 1 << (bits - 1));
        let longest = match order {
            // Equal pieces leave the least padding.
            Order::Across if weights.blocks() == 1 => {
                length.div_ceil(length.div_ceil(CHANNELS_IN_BLOCK))
            }
            Order::Across if weights.block.is_multiple_of(CHANNELS_IN_BLOCK) => CHANNELS_IN_BLOCK,
            _ => length,
        };
        let block = weights.block.min(length).min(longest).next_multiple_of(per_word);
        let blocks = length.div_ceil(block);
        let repeats = weights.block.div_ceil(block);
        let grids = |line: usize| {
            lines.grids(line).flat_map(move |grid| std::iter::repeat_n(grid, repeats)).take(blocks)
        };
        // The output channels that share a block share a unit too.
        let owner = |line: usize, block: usize| match order {
            Order::ByChannel(count) => line / count,
            _ => block,
        };
        let mut reaches = vec![0.0_f64; owner(weights.line_count() - 1, blocks - 1) + 1];
        for line in 0..weights.line_count() {
            for (index, (scale, zero)) in grids(line).enumerate() {
                let steps = f64::from(middle) + (f64::from(zero) - f64::from(middle)).abs();
                let reach = &mut reaches[owner(line, index)];
                *reach = reach.max(steps * f64::from(scale.abs()));
            }
        }
        // The steps of 16-bit weights, with room for rounding.
        let step = |&reach: &f64| match storage {
            Storage::I8 => reach.max(LEAST_UNIT) / (127.0 * 256.0),
            _ => power_over(reach / 32760.0),
        };
        let steps: Vec<f64> = reaches.iter().map(step).collect();
        let channels = if order == Order::Across { length } else { steps.len() };

        let (mut words, mut gains, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        let (mut sums, mut codes) = (vec![0; channels], vec![0; blocks * block]);
        for line in 0..weights.line_count() {
            lines.unpack(line, &mut codes[..length]);
            for (index, (scale, zero)) in grids(line).enumerate() {
                let (gain, middle) =
                    (f64::from(scale) / steps[owner(line, index)], f64::from(middle));
                let grid =
                    [middle, middle - f64::from(zero)].map(|own| (own * gain).round() as i16);
                for at in index * block..length.min((index + 1) * block) {
                    let weight = widened(i32::from(codes[at]) - middle as i32, grid, bits, storage);
                    sums[if order == Order::Across { at } else { owner(line, index) }] +=
                        i64::from(weight);
                }
                gains.push(grid[0]);
                offsets.push(grid[1]);
            }
            let join = |word: i32, &code: &u8| word << bits | i32::from(code) ^ middle;
            words.extend(codes.chunks(per_word).map(|codes| codes.iter().rfold(0, join)));
        }
        let unit = |channel: usize| {
            let step = steps[if order == Order::Across { channel / block } else { channel }];
            step * f64::from(1 << (16 - storage.bits()))
        };
        Self {
            codes: Words::I32(words),
            multipliers: Some(Words::I16(gains)),
            zeros: offsets.iter().any(|&offset| offset != 0).then_some(Words::I16(offsets)),
            block,
            unpacking: Unpacking::Ahead { order, storage },
            units: (0..channels).map(unit).collect(),
            sums,
        }
    }
}

/// 4-bit `codes` less `middle`, packed for [`Order::Dense`].
pub(super) fn nibbles(codes: &[i8], middle: i8) -> (Words, Packing) {
    let word = |codes: &[i8]| {
        let placed =
            |(at, &code): (usize, &i8)| i32::from(code - middle + 8) << (at % 4 * 8 + at / 4 * 4);
        codes.iter().enumerate().map(placed).fold(0, |word, code| word | code)
    };
    let unpacking = Unpacking::Ahead { order: Order::Dense, storage: Storage::I8 };
    let packing = Packing { bits: 4, block: 8, multipliers: None, zeros: None, unpacking };
    (Words::I32(codes.chunks(8).map(word).collect()), packing)
}

impl Lowering<'_> {
    /// A product's weights, if they can stay packed. `geometry` is then made to suit.
    pub(super) fn packed(
        &mut self,
        operation: &Operation,
        geometry: &mut Geometry,
        needs: Needs,
        with_sums: bool,
    ) -> Lowered<Option<Packed>> {
        let (tensor, given) = (self.constant_input(operation, 1)?, *geometry);
        if !tensor.is_quantised() {
            return Ok(None);
        }
        let encode = |with_sums: bool| {
            let weights = in_blocks(tensor, given, needs.method)?;
            Some((weights.bits, Encoding::of(&weights, given, needs, with_sums)?))
        };
        // The methods with calibrated formats can share one encoding.
        let kind = (needs.method.max(Method::Halves), needs.is_exact, needs.storage);
        let tag = format!("{:?} {:?} {kind:?}", line_dims(given), given.groups_and_taps());
        let (buffers, details) = self.encoded(tensor, format!("packed {tag}"), |_| {
            let Some((bits, own)) = encode(false) else { return Ok((Vec::new(), None)) };
            let Encoding { codes, multipliers, zeros, block, unpacking, units, .. } = own;
            // Until the buffers are known, these are their places in the list.
            let places = (
                multipliers.as_ref().map(|_| 1),
                zeros.as_ref().map(|_| 1 + usize::from(multipliers.is_some())),
            );
            let packing =
                Packing { bits, block, multipliers: places.0, zeros: places.1, unpacking };
            let parts = [codes].into_iter().chain(multipliers).chain(zeros).collect();
            Ok((parts, Some((packing, Rc::<[f64]>::from(units)))))
        })?;
        let Some((packing, units)) = (*details).clone() else { return Ok(None) };
        let sum = |_: &Self| Ok((Vec::new(), encode(true).map(|(_, own)| own.sums)));
        let sums = if with_sums {
            (*self.encoded(tensor, format!("sums {tag}"), sum)?.1).clone()
        } else {
            None
        };
        if let Geometry::MatMul(product) = geometry {
            product.transposed = true;
        }
        let [multipliers, zeros] =
            [packing.multipliers, packing.zeros].map(|own| own.map(|at| buffers[at]));
        let packing = Packing { multipliers, zeros, ..packing };
        Ok(Some(Packed { buffer: buffers[0], packing, units, sums }))
    }
}
