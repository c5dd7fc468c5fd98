//! The MAC units on chosen elements of packed words, such as the taps of a window.

use bytemuck::cast_slice;

use crate::{
    Accumulator, Class, Element, Epu, ErrorKind, Multiplicand, Result, Var,
    element::{Kind, with_kind},
    error::Line,
    host::add_slot,
    model::State,
    value::Register,
};

/// An element of a packed word: the word, and the element's slot counted from the lowest bits.
pub type Tap<'a> = (&'a Var, usize);

impl Epu {
    /// Takes a weight for each of `taps` from the broadcast bus, and adds the products to `sum`.
    /// The words hold elements of type `T`, and `working` cores have a use for the result.
    ///
    /// The MAC units read whole words. The other slots of those words therefore get weights of
    /// zero, which take their time on the bus and in the units but do not count as MACs.
    #[track_caller]
    pub fn mac_taps<T: Multiplicand>(
        &self,
        sum: &mut Accumulator,
        taps: &[Tap],
        working: usize,
    ) -> Result<()> {
        self.state.taps_from_bus(sum, taps, T::KIND, working, Line::caller())
    }

    /// Adds `taps` up into `sum`: a MAC against ones, for weights with a zero point.
    #[track_caller]
    pub fn add_taps<T: Multiplicand>(&self, sum: &mut Accumulator, taps: &[Tap]) -> Result<()> {
        let ones = Weights { partitions: 1, values: Some(vec![1; taps.len()]), taint: 0 };
        self.state.mac_taps(sum, taps, T::KIND, &ones, 0, Line::caller())
    }
}

struct Weights {
    partitions: usize,
    /// For each tap, the weight of each partition.
    values: Option<Vec<i32>>,
    taint: i32,
}

/// The words that the MAC units read. Taps that follow each other in one word share it.
fn words<'a>(taps: &'a [Tap]) -> impl Iterator<Item = &'a Register> {
    taps.chunk_by(|a, b| std::ptr::eq(a.0, b.0) && a.1 < b.1).map(|same| &same[0].0.register)
}

impl State {
    fn taps_from_bus(
        &self,
        sum: &mut Accumulator,
        taps: &[Tap],
        kind: Kind,
        working: usize,
        site: Line,
    ) -> Result<()> {
        let mut bus = self.bus.borrow_mut();
        let staged = bus.front(self, site)?;
        let (own, run, count) = (staged.kind, staged.run, taps.len());
        if own == Kind::U16 || own.bytes() > kind.bytes() || staged.element + count > run.len {
            let (origin, kind) = (staged.origin(), format!("{kind:?}").to_lowercase());
            let problem = format!(
                "the rows on the bus, staged at {origin}, have no weights for {count} taps of {kind}"
            );
            return Err(self.fail(site, ErrorKind::Argument, problem));
        }
        self.wait(staged.ready, site);
        let (partitions, pitch) = (run.partitions, 4 * staged.pitch() / own.bytes());
        let take = |data: &[i32]| {
            let mut values = vec![0; count * partitions];
            for part in 0..partitions.min(run.rows - staged.row) {
                let first = (staged.row + part) * pitch + staged.element;
                with_kind!(own, W => {
                    for (tap, weight) in cast_slice::<i32, W>(data)[first..][..count].iter().enumerate() {
                        values[tap * partitions + part] = weight.to_bits();
                    }
                });
            }
            values
        };
        let taint = staged.taints.as_deref().and_then(|all| take(all).into_iter().max());
        let weights = Weights {
            partitions,
            values: staged.data.as_deref().map(take),
            taint: taint.unwrap_or(0),
        };
        let bus_cycles = self.use_bus(words(taps).count() * 4 / kind.bytes() * own.bytes(), 1);
        self.mac_taps(sum, taps, kind, &weights, bus_cycles, site)?;
        self.counts.macs[kind.bytes() - 1].add((count * working.min(self.config.cores())) as u64);
        staged.element += count;
        if staged.element == run.len {
            bus.advance(partitions, self);
        }
        Ok(())
    }

    fn mac_taps(
        &self,
        sum: &mut Accumulator,
        taps: &[Tap],
        kind: Kind,
        weights: &Weights,
        bus_cycles: u64,
        site: Line,
    ) -> Result<()> {
        let (config, slots) = (&self.config, 4 / kind.bytes());
        if taps.iter().any(|&(_, slot)| slot >= slots) {
            self.fail(site, ErrorKind::Argument, format!("these words have only {slots} slots"));
        }
        let mut is_known = true;
        for word in words(taps).chain([&sum.low]) {
            is_known &= word.known_to(self, site);
            self.wait(word.ready, site);
        }
        let count = words(taps).count();
        let rate = if kind == Kind::I16 { config.macs_16bit } else { config.macs_8bit };
        let cycles = (count * slots).div_ceil(rate) as u64;
        self.charge(Class::Mac, cycles, site);
        self.charge(Class::DataOcm, bus_cycles.saturating_sub(cycles), site);
        self.count_moves(count + 2, count);
        self.check()?;

        sum.words().for_each(Register::make_array);
        let done = weights.values.as_ref().filter(|_| is_known).and_then(|values| {
            let mut totals = vec![0; config.cores()];
            for (&(word, slot), weights) in taps.iter().zip(values.chunks(weights.partitions)) {
                let lanes = word.register.in_array(self, site)?;
                add_slot(self.host.vectors(), kind, &mut totals, &lanes, slot, weights);
            }
            self.with_active(site, |active| {
                for (total, &on) in totals.iter_mut().zip(active.unwrap_or_default()) {
                    *total &= i64::from(on);
                }
                add_totals(sum, &totals);
                if weights.taint != 0 || words(taps).any(|word| word.is_tainted) {
                    taint(sum, taps, weights.taint, active);
                }
            })
        });
        if done.is_none() {
            sum.words().for_each(Register::leave_out);
        }
        Ok(())
    }
}

fn add_totals(Accumulator { low, high }: &mut Accumulator, totals: &[i64]) {
    let Some(low) = &mut low.lanes else { return };
    if let Some(high) = high.as_mut().and_then(|high| high.lanes.as_mut()) {
        for ((high, &low), total) in high.iter_mut().zip(low.iter()).zip(totals) {
            *high = high.wrapping_add((total.wrapping_add((low as u32).into()) >> 32) as i32);
        }
    }
    low.iter_mut().zip(totals).for_each(|(low, &total)| *low = low.wrapping_add(total as i32));
}

/// Gives each active core's sum the taints of its words, and that of the weights.
#[cold]
fn taint(sum: &mut Accumulator, taps: &[Tap], of_weights: i32, active: Option<&[i32]>) {
    let of_words: Vec<Vec<i32>> = words(taps).filter_map(Register::array_taints).collect();
    for word in sum.words() {
        let old = word.array_taints();
        word.set_taints(|taints| {
            old.inspect(|old| taints.copy_from_slice(old));
            for (core, taint) in taints.iter_mut().enumerate() {
                if active.is_none_or(|on| on[core] != 0) {
                    *taint =
                        of_words.iter().map(|own| own[core]).fold(of_weights.max(*taint), i32::max);
                }
            }
        });
    }
}
