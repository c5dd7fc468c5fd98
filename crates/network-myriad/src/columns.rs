//! The Myriad's columns and fields in the per-layer report.

use corefield_graph::{
    graph::Id,
    report::{Cells, Measured, Row, Total},
    workload::Workload,
};
use corefield_myriad::{CoreUsage, Myriad, Usage};
use serde_json::{Value, json};

use crate::{kernels::Kernel, storage::Storage};

/// The chip's counters at one moment.
#[derive(Clone, Copy)]
struct Reading {
    cycles: u64,
    leon: u64,
    /// Summed over the SHAVEs.
    shaves: u64,
    /// Of the first SHAVE alone, which is dealt the most tiles.
    first_shave: u64,
    ddr_bytes: u64,
    descriptors: u64,
    joules: f64,
}

impl Reading {
    fn of(chip: &Myriad) -> Self {
        let usage = chip.usage();
        let at_work = |cores: &[CoreUsage]| {
            cores.iter().map(|core| core.busy_cycles + core.contention_cycles).sum()
        };
        Self {
            cycles: chip.cycles(),
            leon: at_work(&usage.leons),
            shaves: at_work(&usage.shaves),
            first_shave: at_work(&usage.shaves[..1]),
            ddr_bytes: usage.ddr_bytes,
            descriptors: usage.dma_descriptors,
            joules: chip.joules(),
        }
    }
}

/// The account of a stretch of a run, from the moment at which it is opened.
pub(crate) struct Counts {
    start: Reading,
    /// Useful multiply-adds of 16 bits, and of 32.
    macs: [u64; 2],
}

impl Counts {
    pub fn new(chip: &Myriad) -> Self {
        Self { start: Reading::of(chip), macs: [0; 2] }
    }

    /// Counts the useful work of a kernel that is about to run.
    pub fn expect(&mut self, kernel: &Kernel) {
        if let Kernel::Windows(windows) = kernel {
            self.macs[usize::from(windows.output.storage != Storage::F16)] += windows.macs();
        }
    }

    pub fn include(&mut self, part: &Self) {
        self.macs = [0, 1].map(|width| self.macs[width] + part.macs[width]);
    }

    /// The stretch until now, for the table and for the record.
    fn close(&self, chip: &Myriad) -> (Cells, Value) {
        let (start, end, count) = (self.start, Reading::of(chip), chip.shave_count() as u64);
        let (cycles, ddr_bytes) = (end.cycles - start.cycles, end.ddr_bytes - start.ddr_bytes);
        // The LEON may still be starting one SHAVE while another works, which then counts once.
        let shave = ((end.shaves - start.shaves) / count).min(cycles);
        let leon = (end.leon - start.leon).min(cycles - shave);
        let classes = [("leon", leon), ("shave", shave), ("wait", cycles - leon - shave)];
        // The mean would blame DMA for the wait of SHAVEs that have no tile.
        let first = (end.first_shave - start.first_shave).min(cycles - leon);
        let causes = [("leon", leon), ("shave", first), ("dma", cycles - leon - first)];
        let limit = causes.iter().max_by_key(|&&(_, own)| own).map_or("none", |&(name, _)| name);
        // The vector operations that the multiply-adds would take if every lane were used.
        let full_vectors = self.macs[0] as f64 / Storage::F16.lanes() as f64
            + self.macs[1] as f64 / Storage::F32.lanes() as f64;
        let used = full_vectors / (count * cycles).max(1) as f64;
        let peak = match self.macs {
            [0, 0] => None,
            [_, 0] => Some("16-bit"),
            [0, _] => Some("32-bit"),
            _ => Some("mixed"),
        };
        let (seconds, joules) = (cycles as f64 / chip.clock_hz(), end.joules - start.joules);

        let mut cells = vec![("cycles", cycles.to_string())];
        cells.extend(classes.map(|(name, cycles)| (name, cycles.to_string())));
        cells.extend([
            ("ms", format!("{:.3}", seconds * 1e3)),
            ("util%", peak.map(|_| format!("{:.1}", 100.0 * used)).unwrap_or_default()),
            ("of peak", peak.unwrap_or_default().to_owned()),
            ("DDR kB", ddr_bytes.div_ceil(1000).to_string()),
            ("W", format!("{:.2}", joules / seconds)),
            ("limit", limit.to_owned()),
        ]);
        let fields = json!({
            "total_cycles": cycles,
            "cycles": classes.into_iter().collect::<Value>(),
            "seconds": seconds,
            "macs": self.macs[0] + self.macs[1],
            "mac_utilisation": used,
            "mac_peak": peak,
            "ddr_bytes": ddr_bytes,
            "dma_descriptors": end.descriptors - start.descriptors,
            "derived_joules": joules,
            "limit": limit,
        });
        (cells, fields)
    }

    /// The row of a layer that has just ended: its nodes, its last value and that value's type.
    pub fn row(
        &self,
        chip: &Myriad,
        workload: &Workload,
        (nodes, value, storage): (&[usize], Id, Storage),
        mapping: Option<String>,
        measured: Measured,
    ) -> Row {
        let (cells, mut fields) = self.close(chip);
        fields["output_bits"] = json!(8 * storage.bytes());
        fields["output_memory"] = json!("ddr");
        let format = storage.name().to_owned();
        Row { format, mapping, cells, fields, measured, ..Row::new(workload, nodes, value) }
    }

    pub fn total(&self, chip: &Myriad) -> Total<Usage> {
        Total {
            machine: chip.name().to_owned(),
            clock_mhz: chip.clock_hz() / 1e6,
            cycles: chip.cycles(),
            seconds: chip.seconds(),
            cells: self.close(chip).0,
            counts: chip.usage(),
        }
    }
}
