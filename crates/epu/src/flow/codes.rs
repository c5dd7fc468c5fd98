//! The MAC units on packed weights: codes in the register files against data on the broadcast bus.

use bytemuck::cast_slice;

use super::{mac::Stream, patches::Packed};
use crate::{
    Accumulator, Class, Element, Epu, Error, ErrorKind, Patches, Result,
    element::{Kind, with_kind},
    error::Line,
    host::LaneCodes,
    model::State,
    value::{Register, Words},
};

/// The weights that each core holds for [`Epu::mac_codes`]. A weight is its code, less its block's
/// zero point, times its block's multiplier.
#[derive(Clone, Copy)]
pub struct Codes<'a> {
    /// The codes, the first in the low bits of the first byte.
    pub bytes: &'a Patches<u8>,
    /// The bits in a code: 2, 4 or 8.
    pub bits: usize,
    /// How many codes there are.
    pub len: usize,
    /// The codes in a block. Every block must start on a word.
    pub block: usize,
    /// How many codes of the first block come before these.
    pub skipped: usize,
    /// One for each block, or two that are the low and the high half of one. Without them it is 1.
    pub multipliers: Option<&'a Patches<i16>>,
    /// One for each block, if the codes are unsigned. Without them the codes are signed.
    pub zeros: Option<&'a Patches<u8>>,
}

impl Codes<'_> {
    fn blocks(&self) -> usize {
        (self.skipped + self.len).div_ceil(self.block)
    }

    fn parts(&self) -> impl Iterator<Item = &Packed> {
        let grids = [self.multipliers.map(|own| &own.packed), self.zeros.map(|own| &own.packed)];
        [&self.bytes.packed].into_iter().chain(grids.into_iter().flatten())
    }

    fn is_consistent(&self) -> bool {
        let (Self { bits, len, block, skipped, .. }, own) = (*self, &self.bytes.packed);
        matches!(bits, 2 | 4 | 8)
            && own.len == len.saturating_mul(bits).div_ceil(8)
            && skipped < block
            && block <= i32::MAX as usize
            && (self.blocks() == 1 || (block | skipped).is_multiple_of(32 / bits))
            && self
                .multipliers
                .is_none_or(|it| [1, 2].map(|n| n * self.blocks()).contains(&it.packed.len))
            && self.zeros.is_none_or(|zeros| zeros.packed.len == self.blocks())
            && self.parts().all(|part| (part.live, part.partitions) == (own.live, own.partitions))
    }

    /// Whether a code less its zero point needs more than a byte.
    fn needs_halves(&self) -> bool {
        self.bits == 8 && self.zeros.is_some()
    }

    /// The ALU operations that turn the codes into signed bytes or halves, several to a word.
    ///
    /// Each such word takes a shift and a mask, and two more to take off the zero point or to extend
    /// the signs. Each block takes one to pick out its multiplier, and three to spread its zero point.
    fn unpacking(&self) -> usize {
        let words = match self.bits {
            _ if self.needs_halves() => self.len.div_ceil(2),
            8 => 0,
            _ => self.len.div_ceil(4),
        };
        let for_block =
            usize::from(self.multipliers.is_some()) + 3 * usize::from(self.zeros.is_some());
        4 * words + for_block * self.blocks()
    }

    fn on_host(&self) -> Option<LaneCodes<'_>> {
        fn lanes(part: Option<&Packed>) -> Option<Option<&[i32]>> {
            part.map_or(Some(None), |part| part.lanes.as_deref().map(Some))
        }
        let Self { bits, len, block, skipped, .. } = *self;
        Some(LaneCodes {
            words: self.bytes.packed.lanes.as_deref()?,
            pitch: self.bytes.packed.pitch(),
            bits,
            len,
            block,
            skipped,
            multipliers: lanes(self.multipliers.map(|own| &own.packed))?,
            are_wide: self.multipliers.is_some_and(|own| own.packed.len > self.blocks()),
            zeros: lanes(self.zeros.map(|own| &own.packed))?,
        })
    }
}

impl Epu {
    /// For each accumulator in turn, takes the next row from the broadcast bus and adds its dot
    /// product with each core's weights. The rows hold `i8`, `u8` or `i16`, and must have been staged
    /// together, with as many elements as there are codes and with the codes' partitions.
    ///
    /// The ALUs unpack the codes once for all the accumulators. Each block's products are summed on
    /// the MAC units, and the ALUs then add that sum times the block's multiplier.
    #[track_caller]
    pub fn mac_codes(&self, sums: &mut [Accumulator], codes: Codes) -> Result<()> {
        let (state, site, own) = (&self.state, Line::caller(), &codes.bytes.packed);
        if !codes.is_consistent()
            || codes.parts().any(|it| !std::ptr::eq(&*it.words.state, &**state))
        {
            let problem = "the codes, their sizes, multipliers and zero points do not go together";
            return Err(Error::at(site, ErrorKind::Argument, problem));
        }
        // A block's own sum for each accumulator, and the words being unpacked.
        let _scratch =
            Words::reserve(state, 4 + sums.len() * usize::from(codes.multipliers.is_some()), site)?;
        let mut bus = state.bus.borrow_mut();
        let staged = bus.front(state, site)?;
        let (run, kind, pitch) = (staged.run, staged.kind, staged.pitch());
        if (run.len, run.partitions, staged.element) != (codes.len, own.partitions, 0)
            || !matches!(kind, Kind::I8 | Kind::U8 | Kind::I16)
            || sums.len() > (run.rows - staged.row).div_ceil(run.partitions)
        {
            let problem = format!(
                "the rows on the bus, staged at {}, do not suit these codes",
                staged.origin()
            );
            return Err(state.fail(site, ErrorKind::Argument, problem));
        }
        state.wait(staged.ready, site);
        let rows = (run.rows - staged.row).min(sums.len() * own.partitions);
        state.charge_codes(sums, &codes, (kind, rows), site)?;

        sums.iter_mut().flat_map(Accumulator::words).for_each(Register::make_array);
        let words = staged.data.as_ref().map(|data| &data[staged.row * pitch..]);
        let taints = staged.taints.as_ref().map(|taints| &taints[staged.row * pitch..]);
        let done = codes.on_host().zip(words).and_then(|(lanes, words)| {
            let mut data = Vec::with_capacity(rows * codes.len);
            for row in words.chunks(pitch).take(rows) {
                with_kind!(kind, T => {
                    data.extend(cast_slice::<i32, T>(row)[..codes.len].iter().map(|x| x.to_bits() as i16));
                });
            }
            state.with_active(site, |active| {
                state.add_totals(sums, own, &state.host.multiply_codes(&lanes, &data), active);
                for part in codes.parts().filter(|part| part.taints.is_some() || taints.is_some()) {
                    let stream = Stream { words: None, taints, kind, pitch, rows };
                    state.taint_sums(sums, part, stream, active);
                }
            })
        });
        if done.is_none() {
            sums.iter_mut().flat_map(Accumulator::words).for_each(Register::leave_out);
        }
        bus.advance(rows, state);
        Ok(())
    }
}

impl State {
    fn charge_codes(
        &self,
        sums: &[Accumulator],
        codes: &Codes,
        (kind, rows): (Kind, usize),
        site: Line,
    ) -> Result<()> {
        for sum in sums {
            sum.low.known_to(self, site);
            self.wait(sum.low.ready, site);
        }
        codes.parts().for_each(|part| self.wait(part.ready, site));
        let (config, count, own) = (&self.config, sums.len(), &codes.bytes.packed);
        let is_wide = kind == Kind::I16 || codes.needs_halves();
        let rate = if is_wide { config.macs_16bit } else { config.macs_8bit };
        let first = codes.len.min(codes.block - codes.skipped);
        let (whole, last) = ((codes.len - first) / codes.block, (codes.len - first) % codes.block);
        let each = first.div_ceil(rate) + whole * codes.block.div_ceil(rate) + last.div_ceil(rate);
        // Scaling a block's sum into an accumulator is an operation on two words.
        let scalings = if codes.multipliers.is_some() { codes.blocks() * count } else { 0 };
        let (macs, operations) = ((each * count) as u64, codes.unpacking() + 2 * scalings);
        self.charge(Class::Compute, operations as u64 * config.alu_cycles, site);
        self.charge(Class::Mac, macs, site);
        let bus_cycles = self.use_bus(codes.len * kind.bytes(), count);
        self.charge(Class::DataOcm, bus_cycles.saturating_sub(macs), site);
        let streamed = (codes.len * kind.bytes()).div_ceil(4);
        let held: usize = codes.parts().map(Packed::word_count).sum();
        self.count_moves(
            3 * operations + count * (streamed + 2),
            held + count * codes.len.div_ceil(4),
        );
        self.counts.macs[usize::from(is_wide)].add((rows * codes.len * own.live) as u64);
        self.check()
    }

    /// Adds a row of `totals` for each partition of each accumulator.
    fn add_totals(
        &self,
        sums: &mut [Accumulator],
        of: &Packed,
        totals: &[i64],
        active: Option<&[i32]>,
    ) {
        let cores = self.config.cores() / of.partitions;
        for (row, totals) in totals.chunks(of.pitch()).enumerate() {
            let Accumulator { low, high } = &mut sums[row / of.partitions];
            let Some(low) = &mut low.lanes else { continue };
            let first = row % of.partitions * cores;
            let mut high = high.as_mut().and_then(|high| high.lanes.as_deref_mut());
            for ((core, low), &total) in (first..).zip(&mut low[first..][..of.live]).zip(totals) {
                let total = if active.is_none_or(|on| on[core] != 0) { total } else { 0 };
                let sum = total.wrapping_add((*low as u32).into());
                *low = sum as i32;
                if let Some(high) = &mut high {
                    high[core] = high[core].wrapping_add((sum >> 32) as i32);
                }
            }
        }
    }
}
