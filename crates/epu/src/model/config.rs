//! An EPU's parameters, checked once when the chip is built.

use corefield_fabric::{Machine, MachineError};

use super::physical::{Area, Physical};

const MAX_CYCLES: u64 = 1 << 20;

/// The parameters of an EPU, for kernels that plan around them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The machine's name.
    pub name: String,
    /// The clock rate.
    pub clock_mhz: f64,
    /// Cores along one side of the array: N.
    pub size: usize,
    /// Depth of the ring of border cores.
    pub border: usize,
    /// 32-bit words in each core's register file.
    pub register_words: usize,
    /// Size of on-chip memory.
    pub ocm_bytes: usize,
    /// 8-bit MACs that a core does in a cycle.
    pub macs_8bit: usize,
    /// 16-bit MACs that a core does in a cycle.
    pub macs_16bit: usize,
    /// Bytes that reach a core from the broadcast bus in a cycle: the bus's width, or the
    /// broadcast register's if that is less.
    pub broadcast_bytes_per_cycle: usize,
    /// Cycles that a flow takes for one row of cores.
    pub row_cycles: u64,
    /// Width of the link to DDR.
    pub ddr_bytes_per_cycle: usize,
    /// The share of that width that a transfer achieves.
    pub ddr_efficiency: f64,
    /// Cycles that each DDR transfer takes besides.
    pub ddr_latency_cycles: u64,
    pub(crate) pipeline_fill_cycles: u64,
    pub(crate) alu_cycles: u64,
    pub(crate) iterative_cycles: u64,
    pub(crate) hop_cycles: u64,
    pub(crate) mask_cycles: u64,
    pub(crate) broadcast_start_cycles: u64,
    pub(crate) min_partition_rows: usize,
    pub(crate) flow_start_cycles: u64,
    pub(crate) random_start_cycles: u64,
    pub(crate) banks: usize,
    pub(crate) energy: RelativeEnergy,
    pub(crate) physical: Physical,
}

/// The relative energy of moving 32 bits at each level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RelativeEnergy {
    pub register: f64,
    pub local: f64,
    pub ocm: f64,
    pub ddr: f64,
}

impl Config {
    pub(crate) fn read(machine: &Machine) -> Result<Self, MachineError> {
        machine.expect_family("epu")?;
        let cycles = |key| machine.integer(key, 1..=MAX_CYCLES);
        let delay = |key| machine.integer(key, 0..=MAX_CYCLES);
        let energy = |key| machine.number(key, 0.0..=1e9);
        let size = machine.integer("grid.size", 1..=128)?;
        let bus_bytes: usize = machine.integer("broadcast.bytes_per_cycle", 1..=4096)?;
        let bus_words: usize = machine.integer("broadcast.register_words", 1..=1024)?;
        let config = Self {
            name: machine.name().to_owned(),
            clock_mhz: machine.number("clock_mhz", 1.0..=100_000.0)?,
            size,
            border: machine.integer("grid.border", 0..=4)?,
            register_words: machine.integer("core.register_words", 1..=16_384)?,
            ocm_bytes: machine.integer("ocm.bytes", 1024..=1 << 30)?,
            macs_8bit: machine.integer("core.macs_8bit", 1..=1024)?,
            macs_16bit: machine.integer("core.macs_16bit", 1..=1024)?,
            broadcast_bytes_per_cycle: bus_bytes.min(4 * bus_words),
            row_cycles: cycles("ocm.row_cycles")?,
            ddr_bytes_per_cycle: machine.integer("ddr.bytes_per_cycle", 1..=4096)?,
            ddr_efficiency: machine.number("ddr.efficiency", 0.01..=1.0)?,
            ddr_latency_cycles: delay("ddr.latency_cycles")?,
            pipeline_fill_cycles: delay("core.pipeline_fill_cycles")?,
            alu_cycles: cycles("core.alu_cycles")?,
            iterative_cycles: cycles("core.iterative_cycles")?,
            hop_cycles: cycles("core.hop_cycles")?,
            mask_cycles: delay("core.mask_cycles")?,
            broadcast_start_cycles: delay("broadcast.start_cycles")?,
            min_partition_rows: machine.integer("broadcast.min_partition_rows", 1..=128)?,
            flow_start_cycles: delay("ocm.flow_start_cycles")?,
            random_start_cycles: delay("ocm.random_start_cycles")?,
            banks: size * machine.integer::<usize>("ocm.banks_per_column", 1..=128)?,
            energy: RelativeEnergy {
                register: energy("energy.register")?,
                local: energy("energy.local")?,
                ocm: energy("energy.ocm")?,
                ddr: energy("energy.ddr")?,
            },
            physical: Physical::default(),
        };
        Ok(Self { physical: Physical::read(machine, &config)?, ..config })
    }

    /// A rough estimate of the chip's area.
    pub fn area(&self) -> Area {
        self.physical.area
    }

    /// Cores in the array, without the border.
    #[inline]
    pub fn cores(&self) -> usize {
        self.size * self.size
    }

    /// The numbers of equal bands of rows that the array can be split into, smallest first.
    pub fn partition_counts(&self) -> impl Iterator<Item = usize> {
        (1..=self.size).filter(|&count| self.can_partition(count))
    }

    pub(crate) fn can_partition(&self, count: usize) -> bool {
        count == 1
            || (self.size.is_multiple_of(count) && self.size / count >= self.min_partition_rows)
    }

    /// Cores along one side, with the border.
    #[inline]
    pub(crate) fn span(&self) -> usize {
        self.size + 2 * self.border
    }
}
