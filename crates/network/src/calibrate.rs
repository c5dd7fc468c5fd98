//! Measuring the range of every real tensor on sample inputs.

use std::collections::HashMap;

use corefield_graph::calibration::Calibration as Tables;

use crate::{
    accuracy::MASK_LIMIT,
    error::{Checked, require},
    graph::{Graph, Id, Key, Operation, Primitive},
    reference::Values,
    tensor::Tensor,
    view::View,
};

/// A softmax input this far below its row's peak has a share under 2^-28.
const SOFTMAX_REACH: f64 = 20.0;
/// A softmax row whose peak is lower than this is taken to be wholly masked.
const MASKED: f32 = -1e3;

/// The room that formats leave beyond a range, as a share of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Headroom {
    pub in_8_bits: f64,
    pub in_more: f64,
}

impl Headroom {
    /// For ranges from samples, which another input may well pass.
    pub const SAMPLES: Self = Self { in_8_bits: 0.5, in_more: 0.5 };
    /// For ranges from the input itself, which only the run's own errors pass.
    pub const INPUT: Self = Self { in_8_bits: 0.0, in_more: 0.03 };
    /// Whoever forces 8 bits wants all of them used.
    pub const FORCED: Self = Self { in_8_bits: 0.0, in_more: 0.5 };
}

/// What was seen of one tensor. Its range always takes in zero.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Range {
    low: f64,
    high: f64,
    energy: f64,
    nonzero: f64,
    /// For a tensor that only a softmax reads: the least value that mattered.
    floor: Option<f64>,
    /// The least of the values below [`MASK_LIMIT`], which the other fields leave out.
    mask: Option<f32>,
    /// Whether it had NaN or plus infinity, which the other fields leave out too.
    unbounded: bool,
    pub headroom: Headroom,
}

impl Range {
    pub fn of(values: &[f32]) -> Self {
        const LANES: usize = 16;
        let (mut low, mut high) = ([0.0_f32; LANES], [0.0_f32; LANES]);
        let (mut energy, mut nonzero) = ([0.0_f64; LANES], [0_u32; LANES]);
        let (mut least, mut unbounded) = ([0.0_f32; LANES], [0_u32; LANES]);
        let (whole, rest) = values.as_chunks::<LANES>();
        let mut last = [0.0; LANES];
        last[..rest.len()].copy_from_slice(rest);
        for chunk in whole.iter().chain([&last]) {
            for lane in 0..LANES {
                let value = chunk[lane];
                least[lane] = if value < least[lane] { value } else { least[lane] };
                unbounded[lane] |= u32::from(value.is_nan() | (value == f32::INFINITY));
                let value = if (MASK_LIMIT..=f32::MAX).contains(&value) { value } else { 0.0 };
                low[lane] = if value < low[lane] { value } else { low[lane] };
                high[lane] = if value > high[lane] { value } else { high[lane] };
                energy[lane] += f64::from(value) * f64::from(value);
                nonzero[lane] += u32::from(value != 0.0);
            }
        }
        Self {
            low: low.into_iter().fold(0.0, f32::min).into(),
            high: high.into_iter().fold(0.0, f32::max).into(),
            energy: energy.iter().sum(),
            nonzero: nonzero.iter().sum::<u32>().into(),
            floor: None,
            mask: least.into_iter().reduce(f32::min).filter(|&least| least < MASK_LIMIT),
            unbounded: unbounded != [0; LANES],
            headroom: Headroom::default(),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.include(other.low);
        self.include(other.high);
        self.energy += other.energy;
        self.nonzero += other.nonzero;
        self.mask = self.mask.into_iter().chain(other.mask).reduce(f32::min);
        self.floor = self.floor.into_iter().chain(other.floor).reduce(f64::min);
        self.unbounded |= other.unbounded;
    }

    /// Whether it had NaN or plus infinity, for which no fixed-point format has a stand-in.
    pub fn is_unbounded(&self) -> bool {
        self.unbounded
    }

    pub fn has_mask(&self) -> bool {
        self.mask.is_some()
    }

    fn include(&mut self, value: f64) {
        if value < MASK_LIMIT.into() {
            self.mask = Some(self.mask.map_or(value as f32, |mask| mask.min(value as f32)));
        } else {
            (self.low, self.high) =
                (self.low.min(value), self.high.max(value.min(f32::MAX.into())));
        }
    }

    /// The least and the greatest value to make room for.
    pub fn limits(&self) -> (f64, f64) {
        let ordinary = self.high.max(-self.low);
        let low = match (self.floor, self.mask) {
            (Some(floor), _) => floor.min(0.0),
            (None, None) => self.low,
            (None, Some(mask)) if ordinary == 0.0 => mask.max(f32::MIN).into(),
            // A mask among ordinary values need only be far enough below them to keep its effect.
            (None, Some(_)) => -(8.0 * ordinary).max(3.0 * SOFTMAX_REACH),
        };
        (low, self.high)
    }

    /// `tensor`, with masks in place of the values that stood in for them.
    pub fn restore(&self, tensor: &Tensor) -> Tensor {
        let Some(mask) = self.mask else { return tensor.clone() };
        let floor = self.floor();
        let restore = |&value: &f32| if f64::from(value) <= floor { mask } else { value };
        Tensor::float(&tensor.shape, tensor.floats().iter().map(restore).collect())
            .cast(tensor.dtype)
    }

    pub fn magnitude(&self) -> f64 {
        let (low, high) = self.limits();
        high.max(-low)
    }

    /// Values below this were found not to matter, or to be masks.
    pub fn floor(&self) -> f64 {
        match (self.floor, self.mask) {
            (None, None) => f64::MIN,
            _ => self.limits().0.max(MASK_LIMIT.into()),
        }
    }

    /// The energy of the values, and of the error that rounding them to `step` would add.
    pub fn signal_and_noise(&self, step: f64) -> (f64, f64) {
        (self.energy, self.nonzero * step * step / 12.0)
    }
}

/// The ranges of a model's tensors, over every sample shown so far.
#[derive(Clone, Default)]
pub(crate) struct Calibration {
    ranges: HashMap<Key, Range>,
}

impl Calibration {
    pub const TABLE: &str = "ranges";
    const COLUMNS: [&str; 7] = ["low", "high", "energy", "nonzero", "floor", "mask", "unbounded"];

    pub fn write(&self, to: &mut Tables) {
        let row = |(&key, range): (&Key, &Range)| {
            let Range { low, high, energy, nonzero, floor, mask, unbounded, .. } = *range;
            let [floor, mask] = [floor, mask.map(f64::from)].map(|own| own.unwrap_or(f64::NAN));
            (key, [low, high, energy, nonzero, floor, mask, unbounded.into()])
        };
        to.put(Self::TABLE, Self::COLUMNS, self.ranges.iter().map(row));
    }

    pub fn read(tables: &Tables) -> Checked<Self> {
        let mut ranges = HashMap::new();
        for (key, row) in tables.get(Self::TABLE, Self::COLUMNS)? {
            let [low, high, energy, nonzero, floor, mask, unbounded] = row;
            let most = f64::from(f32::MAX);
            require!(
                (-most..=0.0).contains(&low) && (0.0..=most).contains(&high),
                "a tensor has the range {low} to {high}, which is not finite or leaves out zero"
            );
            let [floor, mask] = [floor, mask].map(|own| Some(own).filter(|own| !own.is_nan()));
            let (mask, unbounded) = (mask.map(|mask| mask as f32), unbounded != 0.0);
            let headroom = Headroom::default();
            ranges.insert(
                key,
                Range { low, high, energy, nonzero, floor, mask, unbounded, headroom },
            );
        }
        Ok(Self { ranges })
    }

    pub fn range(&self, key: Key) -> Option<&Range> {
        self.ranges.get(&key)
    }

    /// The ranges of one float run.
    pub fn of(graph: &Graph, values: &Values) -> Self {
        let mut calibration = Self::default();
        calibration.add(graph, values);
        calibration
    }

    pub fn with_headroom(mut self, headroom: Headroom) -> Self {
        self.ranges.values_mut().for_each(|range| range.headroom = headroom);
        self
    }

    /// Widens the ranges to take in one float run of `graph`.
    pub fn add(&mut self, graph: &Graph, values: &Values) {
        self.take_in(graph, values, true);
    }

    /// Takes from a float run only the ranges of the tensors that no sample reached, and says whether
    /// there were any.
    pub fn complete(&mut self, graph: &Graph, values: &Values) -> bool {
        let known = self.ranges.len();
        self.take_in(graph, values, false);
        self.ranges.len() > known
    }

    fn take_in(&mut self, graph: &Graph, values: &Values, widens: bool) {
        let (logits, producers) = (softmax_inputs(graph), graph.producers());
        for id in (0..values.len()).filter(|&id| graph.varies(id)) {
            let key = graph.values[id].key;
            // Rows of a table have the table's range, whichever of them the samples read.
            let maker = producers[id].map(|index| &graph.operations[index]);
            let table = maker.filter(|maker| matches!(maker.primitive, Primitive::Gather(_)));
            let table = table.and_then(|gather| graph.constant(gather.inputs[0]));
            if self.ranges.contains_key(&key) && (table.is_some() || !widens) {
                continue;
            }
            let Some(values) = table.or(values[id].as_ref()).map(Tensor::floats) else { continue };
            let floor =
                logits.get(&id).filter(|_| table.is_none()).and_then(|&dims| floor(&values, dims));
            self.ranges.entry(key).or_default().absorb(Range { floor, ..Range::of(&values) });
        }
        self.allow_for_masks(graph);
    }

    /// A mask that is all ones in every sample may have zeros in a later input, so whatever is
    /// made from a mask gets room for both.
    fn allow_for_masks(&mut self, graph: &Graph) {
        let mut flags: HashMap<Id, [f64; 2]> = HashMap::new();
        for Operation { primitive, inputs, output, clamp, .. } in &graph.operations {
            let scalar = |position: usize| graph.constant(inputs[position])?.only();
            let given = flags.get(&inputs[0]).copied();
            let possible = match primitive {
                Primitive::Cast => Some([0.0, 1.0]),
                Primitive::Affine => {
                    given.zip(scalar(1).zip(scalar(2))).map(|(flags, (gain, offset))| {
                        flags.map(|flag| clamp.apply(flag * gain + offset))
                    })
                }
                Primitive::Where => Some([1, 2].map(|branch| scalar(branch).unwrap_or(0.0))),
                _ => given.filter(|_| primitive.selects()),
            };
            if let Some(possible) = possible {
                let range = self.ranges.entry(graph.values[*output].key).or_default();
                possible.into_iter().for_each(|value| range.include(value));
                flags.insert(*output, possible);
            }
        }
    }
}

/// The values that only a softmax reads, each with the softmax's `[outer, axis, inner]`.
fn softmax_inputs(graph: &Graph) -> HashMap<Id, [usize; 3]> {
    let uses = graph.use_counts();
    let mut found = HashMap::new();
    for operation in
        graph.operations.iter().rev().filter(|operation| uses[operation.inputs[0]] == 1)
    {
        let dims = match operation.primitive {
            Primitive::Softmax(dims) => Some(dims),
            Primitive::Reshape => found.get(&operation.output).copied(),
            _ => None,
        };
        found.extend(dims.map(|dims| (operation.inputs[0], dims)));
    }
    found
}

fn floor(logits: &[f32], dims: [usize; 3]) -> Option<f64> {
    let rows = View::dense(&dims).permute(&[0, 2, 1]).read(logits);
    let peaks = rows.chunks(dims[1]).map(|row| row.iter().copied().fold(f32::MIN, f32::max));
    let lowest = peaks.filter(|&peak| peak > MASKED).reduce(f32::min)?;
    Some(f64::from(lowest) - SOFTMAX_REACH)
}
