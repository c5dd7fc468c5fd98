//! Estimates of a chip's area, and of the energy that each thing which it counts takes.

use corefield_fabric::{Machine, MachineError};
use serde_json::{Value, json};

use super::Config;

/// The memory whose word costs `picojoules.sram_word`.
const REFERENCE_SRAM_BYTES: f64 = 8192.0;
const PICO: f64 = 1e-12;
const MM2_PER_UM2: f64 = 1e-6;

/// The estimated energy of a run, in joules, by the part that spent it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Energy {
    /// The MAC units.
    pub mac: f64,
    /// The ALUs.
    pub alu: f64,
    /// The working registers and the register files.
    pub registers: f64,
    /// On-chip memory.
    pub ocm: f64,
    /// DDR and the link to it.
    pub ddr: f64,
    /// What the chip leaks, at work or not.
    pub leakage: f64,
}

impl Energy {
    fn parts(&self) -> [(&'static str, f64); 6] {
        let Self { mac, alu, registers, ocm, ddr, leakage } = *self;
        [
            ("mac", mac),
            ("alu", alu),
            ("registers", registers),
            ("ocm", ocm),
            ("ddr", ddr),
            ("leakage", leakage),
        ]
    }

    /// The sum of the parts.
    pub fn joules(&self) -> f64 {
        self.parts().iter().map(|(_, joules)| joules).sum()
    }

    pub(crate) fn to_json(self) -> Value {
        self.parts().into_iter().collect()
    }
}

/// The estimated area of a chip, in square millimetres, by part.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Area {
    /// The logic of the cores, with their MAC units.
    pub cores: f64,
    /// The register files, with those of the border.
    pub registers: f64,
    /// On-chip memory.
    pub ocm: f64,
    /// The controller and the pads of the link to DDR.
    pub ddr_link: f64,
}

impl Area {
    /// The sum of the parts.
    pub fn mm2(&self) -> f64 {
        self.cores + self.registers + self.ocm + self.ddr_link
    }

    pub(crate) fn to_json(self) -> Value {
        let Self { cores, registers, ocm, ddr_link } = self;
        json!({ "cores": cores, "registers": registers, "ocm": ocm, "ddr_link": ddr_link })
    }
}

/// One chip's area, and the joules of each event on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Physical {
    pub area: Area,
    /// A MAC of 8 bits, and one of 16.
    pub mac: [f64; 2],
    pub alu_cycle: f64,
    /// A word that moves through a working register, and one that moves through a register file.
    pub core_word: [f64; 2],
    pub ocm_word: f64,
    pub ddr_byte: f64,
    pub leakage_watts: f64,
}

impl Physical {
    /// `config` has the chip's sizes.
    pub fn read(machine: &Machine, config: &Config) -> Result<Self, MachineError> {
        let number = |key| machine.number(key, 0.0..=1e9);
        let energy_factor = number("process.energy_factor")?;
        let area_factor = number("process.area_factor")?;
        let joules = |key| Ok::<_, MachineError>(number(key)? * energy_factor * PICO);
        let mm2 = |key| Ok::<_, MachineError>(number(key)? * area_factor * MM2_PER_UM2);

        let (file_bytes, ocm_bytes) = (4.0 * config.register_words as f64, config.ocm_bytes as f64);
        let multipliers = config.macs_8bit.max(4 * config.macs_16bit) as f64;
        let gigabytes_per_second = config.ddr_bytes_per_cycle as f64 * config.clock_mhz / 1e3;
        let area = Area {
            cores: config.cores() as f64
                * (mm2("area.core")? + multipliers * mm2("area.mac_8bit")?),
            registers: config.span().pow(2) as f64 * file_bytes * mm2("area.sram_byte")?,
            ocm: ocm_bytes * mm2("area.sram_byte")?,
            ddr_link: gigabytes_per_second * number("area.ddr_gigabyte_per_second")? * MM2_PER_UM2,
        };

        let (word, exponent) = (
            joules("picojoules.sram_word")?,
            machine.number("picojoules.sram_exponent", 0.0..=2.0)?,
        );
        // `libm` gives the same bits on every host, as a record needs.
        let word_of = |bytes: f64| word * libm::pow(bytes / REFERENCE_SRAM_BYTES, exponent);
        Ok(Self {
            area,
            mac: [joules("picojoules.mac_8bit")?, joules("picojoules.mac_16bit")?],
            alu_cycle: joules("picojoules.alu_cycle")?,
            core_word: [joules("picojoules.register_word")?, word_of(file_bytes)],
            ocm_word: word_of(ocm_bytes),
            ddr_byte: number("picojoules.ddr_byte")? * PICO,
            leakage_watts: area.mm2() * number("process.leakage_milliwatts_per_mm2")? / 1e3,
        })
    }
}
