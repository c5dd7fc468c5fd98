//! The bank of DMA engines.
//!
//! Transfers wait in one queue for any free engine. For each descriptor the engine first spends a
//! fixed delay, then moves the bytes at the pace that contention allows. The data moves in the
//! cycle in which the descriptor ends, so a task that does not wait sees the old contents.

use std::collections::VecDeque;

use super::{Demands, Engine, Hardware, Owner, Resource, Wait};
use crate::{
    Transfer,
    config::Config,
    dma::{Descriptor, End, Rows},
    fault::{Fault, FaultKind},
};

/// The bytes that a source will deliver, or that a sink has taken.
#[derive(Default)]
pub(crate) struct Stream {
    pub bytes: Vec<u8>,
    /// How many of a source's bytes have been claimed by descriptors.
    pub claimed: usize,
}

struct QueuedTransfer {
    ticket: usize,
    transfer: Box<Transfer>,
    /// The descriptor being worked on.
    current: usize,
    /// Whether its delay is over.
    is_moving: bool,
    /// When the engine began it.
    since: u64,
}

pub(super) struct Bank {
    engines: Vec<Option<QueuedTransfer>>,
    queue: VecDeque<QueuedTransfer>,
    /// Scratch: the bytes of one descriptor.
    in_flight: Vec<u8>,
}

impl Bank {
    pub fn new(config: &Config) -> Self {
        let engines = (0..config.dma.engines).map(|_| None).collect();
        Self { engines, queue: VecDeque::new(), in_flight: Vec::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.engines.iter().all(Option::is_none)
    }
}

impl Engine<'_> {
    pub(super) fn submit_dma(
        &mut self,
        ticket: usize,
        mut transfer: Box<Transfer>,
    ) -> Result<(), Fault> {
        for descriptor in &mut transfer.descriptors {
            claim(descriptor, &self.shared.hardware)?;
        }
        let queued = QueuedTransfer { ticket, transfer, current: 0, is_moving: false, since: 0 };
        match self.dma.engines.iter().position(Option::is_none) {
            Some(engine) => self.begin_descriptor(engine, queued),
            None => self.dma.queue.push_back(queued),
        }
        Ok(())
    }

    fn begin_descriptor(&mut self, engine: usize, queued: QueuedTransfer) {
        let config = &self.shared.config;
        let in_ddr = ends_in_ddr(&queued.transfer.descriptors[queued.current], config) > 0;
        let delay = if queued.current == 0 { config.dma.setup } else { config.dma.link };
        let latency = if in_ddr { config.ddr_latency } else { 0 };
        let delay = delay + latency + self.jitter(delay + latency);
        self.contention.begin(Owner::Dma(engine), delay, Demands::new());
        self.dma.engines[engine] =
            Some(QueuedTransfer { is_moving: false, since: self.time(), ..queued });
    }

    /// Takes an engine on from the delay or the move that it has just finished.
    pub(super) fn continue_dma(&mut self, engine: usize) {
        let Some(queued) = self.dma.engines[engine].take() else { return };
        let descriptor = queued.transfer.descriptors[queued.current];
        if !queued.is_moving {
            let (cycles, demands) = traffic(&descriptor, &self.shared.config);
            if let Some(mut profiler) = self.shared.hardware.observers.profiler() {
                profiler.count_traffic(None, &demands);
            }
            self.contention.begin(Owner::Dma(engine), cycles, demands);
            self.dma.engines[engine] = Some(QueuedTransfer { is_moving: true, ..queued });
            return;
        }
        self.move_bytes(&descriptor);
        self.shared.note_change();
        if let Some(mut checker) =
            self.shared.hardware.observers.checker().filter(|_| descriptor.bytes > 0)
        {
            checker.copy(queued.ticket, &descriptor, self.time());
        }
        self.shared.hardware.observers.emit(|observer| {
            let (name, bytes) = (route(&descriptor, &self.shared.config), descriptor.bytes as u64);
            observer.transfer(corefield_observe::Transfer::Block(
                engine,
                name,
                queued.since..self.time(),
                bytes,
            ));
        });
        if queued.current + 1 < queued.transfer.descriptors.len() {
            return self.begin_descriptor(
                engine,
                QueuedTransfer { current: queued.current + 1, ..queued },
            );
        }
        self.ended_transfers.insert(queued.ticket);
        self.wake_waiter(Wait::Transfer(queued.ticket));
        if let Some(next) = self.dma.queue.pop_front() {
            self.begin_descriptor(engine, next);
        }
    }

    /// The one place where DMA reads and writes.
    fn move_bytes(&mut self, descriptor: &Descriptor) {
        let Hardware { memory, streams, usage, .. } = &self.shared.hardware;
        let (mut streams, mut usage) = (streams.borrow_mut(), usage.borrow_mut());
        let len = descriptor.bytes;
        usage.dma_descriptors += 1;
        usage.dma_bytes += len as u64;
        usage.ddr_bytes += (len * ends_in_ddr(descriptor, &self.shared.config)) as u64;
        if len == 0 || self.shared.config.is_cycles_only {
            return;
        }
        self.dma.in_flight.resize(len.max(self.dma.in_flight.len()), 0);
        let data = &mut self.dma.in_flight[..len];
        match descriptor.from {
            End::Memory(rows) => (data.chunks_mut(rows.width).enumerate())
                .for_each(|(row, out)| memory.read(rows.address + row * rows.stride, out)),
            End::Stream { stream, offset } => {
                data.copy_from_slice(&streams[stream].bytes[offset..][..len]);
            }
        }
        match descriptor.to {
            End::Memory(rows) => (data.chunks(rows.width).enumerate())
                .for_each(|(row, data)| memory.write(rows.address + row * rows.stride, data)),
            End::Stream { stream, offset } => {
                streams[stream].bytes[offset..][..len].copy_from_slice(data);
            }
        }
    }
}

/// Checks that both ends exist, and gives the descriptor its place in a stream.
fn claim(descriptor: &mut Descriptor, hardware: &Hardware) -> Result<(), Fault> {
    let Descriptor { from, to, bytes, line } = descriptor;
    let mut streams = hardware.streams.borrow_mut();
    let exists = |end: &End| match *end {
        End::Memory(rows) => rows.address + rows.span() <= hardware.memory.len(),
        End::Stream { stream, .. } => stream < streams.len(),
    };
    if !exists(from) || !exists(to) {
        return Err(Fault::at(
            FaultKind::Misuse,
            *line,
            "DMA names memory that is not this chip's",
        ));
    }
    if let End::Stream { stream, offset } = from {
        let source = &mut streams[*stream];
        let left = source.bytes.len() - source.claimed;
        if *bytes > left {
            let message =
                format!("DMA reads past the end of a source: {bytes} bytes asked, {left} left");
            return Err(Fault::at(FaultKind::DmaOutOfBounds, *line, message));
        }
        *offset = source.claimed;
        source.claimed += *bytes;
    }
    if let End::Stream { stream, offset } = to {
        let sink = &mut streams[*stream].bytes;
        *offset = sink.len();
        sink.resize(*offset + *bytes, 0);
    }
    Ok(())
}

fn route(descriptor: &Descriptor, config: &Config) -> &'static str {
    match (descriptor.from, descriptor.to) {
        (End::Stream { .. }, _) => "from a source",
        (_, End::Stream { .. }) => "to a sink",
        (End::Memory(from), End::Memory(to)) => {
            let [from, to] = [from, to].map(|rows| usize::from(rows.address >= config.cmx.bytes()));
            [["CMX to CMX", "CMX to DDR"], ["DDR to CMX", "DDR to DDR"]][from][to]
        }
    }
}

fn ends_in_ddr(descriptor: &Descriptor, config: &Config) -> usize {
    let in_ddr =
        |end: &&End| matches!(end, End::Memory(rows) if rows.address >= config.cmx.bytes());
    [descriptor.from, descriptor.to].iter().filter(in_ddr).count()
}

/// The cycles that a descriptor takes at the engine's full pace, and what it asks of each resource.
fn traffic(descriptor: &Descriptor, config: &Config) -> (u64, Demands) {
    let mut demands = Demands::new();
    let mut bus_bytes = descriptor.bytes;
    for (end, port) in [(descriptor.from, Resource::SOURCE), (descriptor.to, Resource::SINK)] {
        let End::Memory(rows) = end else {
            demands.push((port, descriptor.bytes as f64));
            continue;
        };
        // Each row takes whole beats of the bus, so narrow rows waste bandwidth.
        let bytes = rows.count * rows.width.next_multiple_of(config.dma.bus_bytes);
        bus_bytes = bus_bytes.max(bytes);
        if rows.address >= config.cmx.bytes() {
            demands.push((Resource::DDR, bytes as f64));
        } else if bytes > 0 {
            spread_over_tiles(rows, bytes, config, &mut demands);
        }
    }
    demands.push((Resource::BUS, bus_bytes as f64));
    (bus_bytes.div_ceil(config.dma.bytes_per_cycle) as u64, demands)
}

fn spread_over_tiles(rows: Rows, bytes: usize, config: &Config, demands: &mut Demands) {
    let shift = config.cmx.tile_shift;
    let (start, end) = (rows.address, (rows.address + rows.span()).min(config.cmx.bytes()));
    for tile in start >> shift..=(end - 1) >> shift {
        let overlap = end.min((tile + 1) << shift) - start.max(tile << shift);
        demands.push((Resource::tile(tile), bytes as f64 * overlap as f64 / rows.span() as f64));
    }
}
