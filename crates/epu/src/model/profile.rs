//! Where the cycles, bytes and energy went.

use std::{
    fmt,
    ops::{Add, Sub},
};

use serde_json::json;
use strum::{IntoStaticStr, VariantArray};

use super::{
    config::{Config, RelativeEnergy},
    physical::{Energy, Physical},
};

/// What the array spent a cycle on. Every cycle falls in exactly one class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    /// Changing the mask of active cores.
    Predication,
    /// ALU work.
    Compute,
    /// Moving values between cores.
    DataArray,
    /// Multiply-accumulate.
    Mac,
    /// Waiting for a transfer between DDR and OCM.
    DataExternal,
    /// Waiting for a transfer between OCM and the array.
    DataOcm,
}

impl Class {
    /// All six.
    pub const ALL: [Self; 6] = *Self::VARIANTS.as_array().unwrap();

    /// The name that quadric's profiler gives the class.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A way that data travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Route {
    /// DDR to OCM.
    DdrToOcm,
    /// OCM to DDR.
    OcmToDdr,
    /// OCM to register files, by flow or random access.
    OcmToArray,
    /// Register files to OCM, by flow or random access.
    ArrayToOcm,
    /// OCM to the broadcast registers.
    Broadcast,
    /// Core to neighbouring core.
    Neighbour,
}

impl Route {
    /// All six.
    pub const ALL: [Self; 6] = *Self::VARIANTS.as_array().unwrap();

    /// The route's name in a run record.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The counts of a run so far. Subtract an earlier profile to get those of a stretch of it; the
/// peaks are then the later profile's (see [`Epu::reset_peaks`](crate::Epu::reset_peaks)).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub(crate) cycles: [u64; 6],
    pub(crate) bytes: [u64; 6],
    pub(crate) busy: [u64; 6],
    /// Useful MACs of 8 bits, and of 16.
    pub(crate) macs: [u64; 2],
    /// Words that each core moved through its working registers, and through its register file.
    pub(crate) moves: [u64; 2],
    pub(crate) peak_register_words: usize,
    pub(crate) peak_ocm_bytes: usize,
    scales: Scales,
}

/// The machine's constants that turn counts into rates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Scales {
    cores: f64,
    clock_mhz: f64,
    macs_per_cycle: [f64; 2],
    energy: RelativeEnergy,
    physical: Physical,
}

impl Profile {
    pub(crate) fn new(config: &Config) -> Self {
        let cores = config.cores() as f64;
        let macs_per_cycle = [config.macs_8bit, config.macs_16bit].map(|rate| rate as f64 * cores);
        let Config { clock_mhz, energy, physical, .. } = *config;
        let scales = Scales { cores, clock_mhz, macs_per_cycle, energy, physical };
        Self { scales, ..Self::default() }
    }

    /// All cycles: the sum of the six classes.
    pub fn cycles(&self) -> u64 {
        self.cycles.iter().sum()
    }

    /// The cycles of one class.
    pub fn cycles_in(&self, class: Class) -> u64 {
        self.cycles[class as usize]
    }

    /// Simulated time.
    pub fn seconds(&self) -> f64 {
        ratio(self.cycles() as f64, self.scales.clock_mhz * 1e6)
    }

    /// The bytes moved along a route.
    pub fn bytes(&self, route: Route) -> u64 {
        self.bytes[route as usize]
    }

    /// The cycles for which a route was in use, whether or not the array waited for it.
    pub fn busy_cycles(&self, route: Route) -> u64 {
        self.busy[route as usize]
    }

    /// Multiply-accumulates. In [`Epu::mac`](crate::Epu::mac), only cores with a patch and a row
    /// of weights count.
    pub fn macs(&self) -> u64 {
        self.macs.iter().sum()
    }

    /// The peak rate of which [`mac_utilisation`](Self::mac_utilisation) is a share: that of `8-bit`
    /// or of `16-bit` MACs, or `mixed` if there were both. `None` if there were no MACs.
    pub fn mac_peak(&self) -> Option<&'static str> {
        match self.macs {
            [0, 0] => None,
            [_, 0] => Some("8-bit"),
            [0, _] => Some("16-bit"),
            _ => Some("mixed"),
        }
    }

    /// [`macs`](Self::macs) as a share, from 0 to 1, of what the array could have done in the time.
    /// Each MAC counts against the peak rate at its own width: see [`mac_peak`](Self::mac_peak).
    pub fn mac_utilisation(&self) -> f64 {
        let ideal =
            |width: usize| ratio(self.macs[width] as f64, self.scales.macs_per_cycle[width]);
        ratio(ideal(0) + ideal(1), self.cycles() as f64)
    }

    /// The most register-file words in use at once, in each core.
    pub fn peak_register_words(&self) -> usize {
        self.peak_register_words
    }

    /// The most on-chip memory in use at once.
    pub fn peak_ocm_bytes(&self) -> usize {
        self.peak_ocm_bytes
    }

    /// The energy of all data movement, where moving 32 bits to or from a working register is 1.
    pub fn relative_energy(&self) -> f64 {
        let Scales { cores, energy, .. } = self.scales;
        let [ddr, ocm] = [self.ddr_bytes(), self.ocm_bytes()].map(|bytes| bytes as f64 / 4.0);
        let [register, local] = self.moves.map(|moves| moves as f64 * cores);
        register * energy.register + local * energy.local + ocm * energy.ocm + ddr * energy.ddr
    }

    /// A rough estimate of the energy, from the counts and the machine's `picojoules`.
    pub fn energy(&self) -> Energy {
        let Scales { cores, physical, .. } = self.scales;
        let both = |counts: [u64; 2], each: [f64; 2]| {
            counts[0] as f64 * each[0] + counts[1] as f64 * each[1]
        };
        Energy {
            mac: both(self.macs, physical.mac),
            alu: self.cycles_in(Class::Compute) as f64 * cores * physical.alu_cycle,
            registers: both(self.moves, physical.core_word) * cores,
            ocm: self.ocm_bytes() as f64 / 4.0 * physical.ocm_word,
            ddr: self.ddr_bytes() as f64 * physical.ddr_byte,
            leakage: self.seconds() * physical.leakage_watts,
        }
    }

    /// The bytes that crossed the link to DDR, in either direction.
    pub fn ddr_bytes(&self) -> u64 {
        self.bytes(Route::DdrToOcm) + self.bytes(Route::OcmToDdr)
    }

    /// The bytes that were read from OCM or written to it, those from and to DDR included.
    fn ocm_bytes(&self) -> u64 {
        let inner = [Route::OcmToArray, Route::ArrayToOcm, Route::Broadcast];
        self.ddr_bytes() + inner.iter().map(|&route| self.bytes(route)).sum::<u64>()
    }

    /// The resource that the most cycles went to: `ddr`, `ocm`, `alu` or `mac`, or else `none`.
    pub fn limit(&self) -> &'static str {
        let sum = |classes: &[Class]| classes.iter().map(|&class| self.cycles_in(class)).sum();
        let shares: [(_, u64); 4] = [
            ("ddr", sum(&[Class::DataExternal])),
            ("ocm", sum(&[Class::DataOcm])),
            ("alu", sum(&[Class::Compute, Class::Predication, Class::DataArray])),
            ("mac", sum(&[Class::Mac])),
        ];
        let most =
            shares.into_iter().filter(|&(_, cycles)| cycles > 0).max_by_key(|&(_, cycles)| cycles);
        most.map_or("none", |(name, _)| name)
    }

    /// The profile as it stands in a run record.
    pub fn to_json(&self) -> serde_json::Value {
        let by_route = |counts: &[u64; 6]| -> serde_json::Value {
            Route::ALL.iter().map(|&route| (route.name(), counts[route as usize])).collect()
        };
        let classes: serde_json::Value =
            Class::ALL.iter().map(|&class| (class.name(), self.cycles_in(class))).collect();
        json!({
            "cycles": classes,
            "bytes": by_route(&self.bytes),
            "busy_cycles": by_route(&self.busy),
            "macs": self.macs(),
            "mac_utilisation": self.mac_utilisation(),
            "mac_peak": self.mac_peak(),
            "peak_register_words": self.peak_register_words,
            "peak_ocm_bytes": self.peak_ocm_bytes,
            "relative_energy": self.relative_energy(),
            "joules": self.energy().joules(),
            "joules_by_part": self.energy().to_json(),
        })
    }

    fn combine(mut self, other: &Self, operation: fn(u64, u64) -> u64) -> Self {
        let pairs: [(&mut [u64], &[u64]); 5] = [
            (&mut self.cycles, &other.cycles),
            (&mut self.bytes, &other.bytes),
            (&mut self.busy, &other.busy),
            (&mut self.macs, &other.macs),
            (&mut self.moves, &other.moves),
        ];
        for (ours, theirs) in pairs {
            ours.iter_mut().zip(theirs).for_each(|(a, &b)| *a = operation(*a, b));
        }
        self
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Sub for Profile {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(&earlier, u64::saturating_sub)
    }
}

impl Add for Profile {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        if self.scales == Scales::default() {
            self.scales = other.scales;
        }
        self.peak_register_words = self.peak_register_words.max(other.peak_register_words);
        self.peak_ocm_bytes = self.peak_ocm_bytes.max(other.peak_ocm_bytes);
        self.combine(&other, u64::saturating_add)
    }
}

/// A table for the terminal.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.cycles();
        let (milliseconds, clock) = (self.seconds() * 1e3, self.scales.clock_mhz);
        writeln!(f, "{total} cycles ({milliseconds:.3} ms at {clock} MHz)")?;
        for (class, route) in Class::ALL.into_iter().zip(Route::ALL) {
            let cycles = self.cycles_in(class);
            let share = 100.0 * ratio(cycles as f64, total as f64);
            write!(f, "  {:14}{cycles:>11} {share:5.1} %", class.name())?;
            writeln!(f, "    {:13}{:>12} bytes", route.name(), self.bytes(route))?;
        }
        write!(f, "  MAC utilisation {:.1} %", 100.0 * self.mac_utilisation())?;
        match self.mac_peak() {
            Some("mixed") => write!(f, " of the 8-bit and 16-bit peaks; ")?,
            Some(width) => write!(f, " of the {width} peak; ")?,
            None => write!(f, "; ")?,
        }
        writeln!(f, "relative energy {:.3e}", self.relative_energy())?;
        let joules = self.energy().joules();
        let watts = ratio(joules, self.seconds());
        write!(f, "  estimates: {joules:.2e} J, at {watts:.2} W, ")?;
        writeln!(f, "on {:.1} square millimetres", self.scales.physical.area.mm2())?;
        write!(f, "  peak use: {} register words a core, ", self.peak_register_words)?;
        write!(f, "{} bytes of OCM", self.peak_ocm_bytes)
    }
}
