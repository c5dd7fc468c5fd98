//! The MAC units at their full rate: register-file values against the broadcast stream.

use super::{
    broadcast::Staged,
    patches::{Packed, taint_in_word},
};
use crate::{
    Accumulator, Class, Epu, ErrorKind, Multiplicand, Patches, Result,
    element::Kind,
    error::Line,
    host::{self, Product},
    model::State,
    value::Register,
};

impl Epu {
    /// For each accumulator in turn, takes the next row from the broadcast bus and adds its dot
    /// product with each core's patch.
    ///
    /// The rows must have been staged together, as long as the patches and with their partitions.
    /// They hold `i8` or `u8`, or `i16` if the patches do.
    #[track_caller]
    pub fn mac<T: Multiplicand>(
        &self,
        sums: &mut [Accumulator],
        patches: &Patches<T>,
    ) -> Result<()> {
        self.state.mac_from_bus(sums, &patches.packed, Line::caller())
    }

    /// Adds up each core's patch into `sum`: a MAC against ones, for weights with a zero point.
    #[track_caller]
    pub fn add_patches<T: Multiplicand>(
        &self,
        sum: &mut Accumulator,
        patches: &Patches<T>,
    ) -> Result<()> {
        let (state, packed) = (&self.state, &patches.packed);
        let pitch = packed.len.div_ceil(4);
        let mut ones = vec![0_i32; pitch * packed.partitions];
        bytemuck::cast_slice_mut::<i32, u8>(&mut ones).fill(1);
        let stream = Stream {
            words: Some(&ones),
            taints: None,
            kind: Kind::I8,
            pitch,
            rows: packed.partitions,
        };
        state.mac(std::slice::from_mut(sum), packed, stream, 0, Line::caller())
    }
}

/// Rows to multiply by, padded to whole words.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    pub words: Option<&'a [i32]>,
    pub taints: Option<&'a [i32]>,
    pub kind: Kind,
    pub pitch: usize,
    pub rows: usize,
}

/// Why `staged` cannot feed `count` accumulators against `packed`, if it cannot.
fn mismatch(staged: &Staged, packed: &Packed, count: usize) -> Option<(ErrorKind, String)> {
    let (run, kind) = (staged.run, staged.kind);
    let left = (run.rows - staged.row).div_ceil(run.partitions);
    let problem = if staged.element > 0 {
        "have been popped part of the way".to_owned()
    } else if (run.len, run.partitions) != (packed.len, packed.partitions) {
        format!(
            "have {} elements and {} partitions, but the patches have {} and {}",
            run.len, run.partitions, packed.len, packed.partitions
        )
    } else if kind == Kind::U16 || kind.bytes() > packed.kind.bytes() {
        format!("hold {kind:?}, which patches of {:?} cannot be multiplied by", packed.kind)
            .to_lowercase()
    } else if count > left {
        let problem = format!("run out after {left} of these {count} accumulators");
        return Some((ErrorKind::EmptyBus, problem));
    } else {
        return None;
    };
    Some((ErrorKind::Argument, problem))
}

impl State {
    fn mac_from_bus(&self, sums: &mut [Accumulator], packed: &Packed, site: Line) -> Result<()> {
        let mut bus = self.bus.borrow_mut();
        let staged = bus.front(self, site)?;
        if let Some((kind, problem)) = mismatch(staged, packed, sums.len()) {
            let problem = format!("the rows on the bus, staged at {}, {problem}", staged.origin());
            return Err(self.fail(site, kind, problem));
        }
        self.wait(staged.ready, site);
        let (kind, pitch) = (staged.kind, staged.pitch());
        let rows = (staged.run.rows - staged.row).min(sums.len() * packed.partitions);
        let words = staged.data.as_ref().map(|data| &data[staged.row * pitch..]);
        let bus_cycles = self.use_bus(packed.len * kind.bytes(), sums.len());
        let taints = staged.taints.as_ref().map(|taints| &taints[staged.row * pitch..]);
        self.mac(sums, packed, Stream { words, taints, kind, pitch, rows }, bus_cycles, site)?;
        self.counts.macs[packed.kind.bytes() - 1].add((rows * packed.len * packed.live) as u64);
        bus.advance(rows, self);
        Ok(())
    }

    fn mac(
        &self,
        sums: &mut [Accumulator],
        packed: &Packed,
        stream: Stream,
        bus_cycles: u64,
        site: Line,
    ) -> Result<()> {
        if !std::ptr::eq(&*packed.words.state, self) {
            self.fail(site, ErrorKind::Argument, "these patches belong to another chip");
        }
        for sum in &*sums {
            sum.low.known_to(self, site);
            self.wait(sum.low.ready, site);
        }
        self.wait(packed.ready, site);
        let config = &self.config;
        let rate = if packed.kind == Kind::I16 { config.macs_16bit } else { config.macs_8bit };
        let cycles = (packed.len.div_ceil(rate) * sums.len()) as u64;
        self.charge(Class::Mac, cycles, site);
        self.charge(Class::DataOcm, bus_cycles.saturating_sub(cycles), site);
        self.count_moves(sums.len() * (stream.pitch + 2), sums.len() * packed.word_count());
        self.check()?;

        sums.iter_mut().flat_map(Accumulator::words).for_each(Register::make_array);
        let done = packed.lanes.as_ref().zip(stream.words).and_then(|(resident, words)| {
            let product = Product {
                resident,
                resident_kind: packed.kind,
                words: packed.word_count(),
                pitch: packed.pitch(),
                stream: words,
                stream_kind: stream.kind,
                stream_pitch: stream.pitch,
                rows: stream.rows,
            };
            self.with_active(site, |active| self.add_product(sums, packed, product, active))
        });
        if done.is_none() {
            sums.iter_mut().flat_map(Accumulator::words).for_each(Register::leave_out);
        } else if packed.taints.is_some() || stream.taints.is_some() {
            self.with_active(site, |active| self.taint_sums(sums, packed, stream, active));
        }
        Ok(())
    }

    /// Taints each sum to which a tainted patch or a tainted row has just been added.
    #[cold]
    pub(super) fn taint_sums(
        &self,
        sums: &mut [Accumulator],
        packed: &Packed,
        stream: Stream,
        active: Option<&[i32]>,
    ) {
        let cores = self.config.cores() / packed.partitions;
        for row in 0..stream.rows {
            let words =
                stream.taints.map_or(&[][..], |all| &all[row * stream.pitch..][..stream.pitch]);
            let of_row = taint_in_word(words.iter().copied().max().unwrap_or(0));
            let first = row % packed.partitions * cores;
            for word in sums[row / packed.partitions].words() {
                let old = word.array_taints();
                word.set_taints(|taints| {
                    old.inspect(|old| taints.copy_from_slice(old));
                    for core in
                        (0..packed.live).filter(|at| active.is_none_or(|on| on[first + at] != 0))
                    {
                        let of_patch = packed.taints.as_ref().map_or(0, |taints| taints[core]);
                        taints[first + core] = taints[first + core].max(of_row).max(of_patch);
                    }
                });
            }
        }
    }

    fn add_product(
        &self,
        sums: &mut [Accumulator],
        packed: &Packed,
        product: Product,
        active: Option<&[i32]>,
    ) {
        let cores = self.config.cores() / packed.partitions;
        let mut masked = Vec::new();
        self.host.multiply(product, |row, shift, part| {
            let Accumulator { low, high } = &mut sums[row / packed.partitions];
            let first = row % packed.partitions * cores;
            let lanes = first..first + packed.live;
            if let Some(active) = active {
                masked.clear();
                masked.extend(part.iter().zip(&active[lanes.clone()]).map(|(sum, on)| sum & on));
            }
            let part = if active.is_some() { &masked[..] } else { part };
            let high = high.as_mut().and_then(|high| high.lanes.as_mut());
            if let Some(low) = &mut low.lanes {
                let high = high.map(|high| &mut high[lanes.clone()]);
                host::accumulate(self.host.vectors(), &mut low[lanes], high, part, shift);
            }
        });
    }
}
