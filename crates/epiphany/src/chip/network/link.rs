//! The timing of the east link, by which all cores reach external memory.
//!
//! It serves transactions one at a time, in the order of sending.

use corefield_fabric::{Machine, MachineError};

use super::traffic::Load;

pub(in crate::chip) struct Link {
    /// The cycles for which a write keeps the link busy: alone, and as part of a burst.
    pub transaction: u64,
    burst: u64,
    /// The same for a read with its reply.
    read: u64,
    read_latency: u64,
    /// The cycle from which the link is free.
    free: u64,
    /// The address that would continue the present burst of doublewords.
    burst_address: Option<u32>,
    pub load: Load,
}

impl Link {
    pub fn new(machine: &Machine) -> Result<Self, MachineError> {
        let cycles = |key: &str| machine.integer(key, 1..=100_000);
        Ok(Self {
            transaction: cycles("link.transaction")?,
            burst: cycles("link.burst")?,
            read: cycles("link.read")?,
            read_latency: cycles("link.read_latency")?,
            free: 0,
            burst_address: None,
            load: Load::default(),
        })
    }

    /// Carries a write that reaches the link at `time`. Returns when it has gone.
    pub fn write(&mut self, time: u64, address: u32, size: u8) -> u64 {
        let bursts = size == 8;
        let continues = bursts && self.burst_address == Some(address);
        self.burst_address = bursts.then_some(address.wrapping_add(8));
        self.occupy(time, size.into(), if continues { self.burst } else { self.transaction })
    }

    fn occupy(&mut self, time: u64, bytes: u64, cycles: u64) -> u64 {
        self.load.add(bytes, cycles);
        self.free = self.free.max(time) + cycles;
        self.free
    }

    /// Carries a read. Returns when it has gone, and when its reply is back on the chip.
    pub fn read(&mut self, time: u64, size: u8) -> (u64, u64) {
        self.burst_address = None;
        let gone = self.occupy(time, size.into(), self.read);
        (gone, gone + self.read_latency)
    }

    /// The most bytes that it carries in a cycle.
    pub fn peak_rate(&self) -> f64 {
        8.0 / self.burst.min(self.transaction).min(self.read) as f64
    }

    /// The cycles that a read takes when the link has nothing else to do.
    pub fn quiet_read(&self) -> u64 {
        self.read + self.read_latency
    }
}
