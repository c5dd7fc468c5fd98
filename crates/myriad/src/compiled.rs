//! What an engine for compiled code needs of the chip.
//!
//! Such code works on plain addresses and brings its own schedule. It therefore takes all of the
//! memory, and reports its cycles and its traffic in bulk. Addresses here count from the start of
//! CMX, and DDR follows that.

use std::{ops::Range, rc::Rc};

pub use corefield_observe::{Frame, check::Use};
use rustc_hash::FxHashMap;

use crate::{
    Buffer, CoreUsage, Myriad, Processor,
    config::CoreId,
    engine::{CallStack, Hardware, Shared, Wait},
    fault::Line,
    memory::{Arena, Memory},
    observers::{Cause, Issued, WIDTH},
};
pub use crate::{
    leon::{DataCache, LINE_BYTES},
    observers::Taint,
};

/// The name of the function that each line is in.
pub type Functions = Rc<FxHashMap<Line, String>>;

/// The parameters of a chip that matter while compiled code is loaded and run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Parameters {
    pub leons: usize,
    pub shaves: usize,
    pub slice_bytes: u32,
    pub cmx_bytes: u32,
    pub ddr_bytes: u32,
    /// An address in CMX, shifted right by this, is its tile.
    pub tile_shift: u32,
    pub ddr_latency: u64,
    pub cache_bytes: usize,
    /// What a miss in the LEON's cache adds to a load from CMX, and to one from DDR.
    pub cmx_miss: u64,
    pub ddr_miss: u64,
    /// Whether a SHAVE's fp32 multiply-add rounds once.
    pub is_fused: bool,
    pub is_checked: bool,
    pub is_profiled: bool,
}

/// How a core is known to be in a loop that it cannot leave by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spin {
    /// Only a change of memory can end the loop.
    Polls {
        /// What [`Port::changes`] was throughout a turn of the loop.
        changes: u64,
    },
    /// Nothing can.
    Endless {
        /// Whether it may yet store something.
        writes: bool,
    },
}

impl Myriad {
    /// Resets the chip, and gives all its memory, zeroed, to a program that sees CMX at `origin`.
    #[doc(hidden)]
    pub fn claim_memory(&mut self, origin: u32, functions: &Functions) {
        self.reset();
        let bytes = self.config.cmx.bytes() + self.config.ddr_bytes;
        self.hardware.slices.iter_mut().chain([&mut self.ddr]).for_each(Arena::exhaust);
        self.hardware.usage.get_mut().cmx_peak_bytes.fill(0);
        self.hardware.memory = Memory::default();
        self.hardware.memory.grow(bytes + WIDTH);
        if let Some(mut checker) = self.hardware.observers.checker() {
            checker.reserve(bytes + WIDTH);
            (checker.origin, checker.functions) = (origin, Some(Rc::clone(functions)));
        }
        if let Some(mut profiler) = self.hardware.observers.profiler() {
            profiler.functions = Some(Rc::clone(functions));
        }
    }

    /// The parameters that compiled code depends on.
    #[doc(hidden)]
    pub fn parameters(&self) -> Parameters {
        let (config, observers) = (&self.config, &self.hardware.observers);
        Parameters {
            leons: config.leons,
            shaves: config.shaves,
            slice_bytes: config.cmx.slice_bytes as u32,
            cmx_bytes: config.cmx.bytes() as u32,
            ddr_bytes: config.ddr_bytes as u32,
            tile_shift: config.cmx.tile_shift,
            ddr_latency: config.ddr_latency,
            cache_bytes: config.leon.cache_bytes,
            cmx_miss: config.leon.cmx_miss,
            ddr_miss: config.leon.ddr_miss,
            is_fused: config.shave.fma.is_some(),
            is_checked: observers.checker.is_some(),
            is_profiled: observers.profiler.is_some(),
        }
    }

    /// The memories, for a loader.
    #[doc(hidden)]
    pub fn memories(&self) -> Memories<'_> {
        Memories(&self.hardware)
    }
}

/// A handle to `len` bytes, for DMA or the host.
pub fn buffer(address: u32, len: u32) -> Buffer<u8> {
    Buffer::new(address as usize, len as usize, Line::caller())
}

fn widen(addresses: &Range<u32>) -> Range<usize> {
    addresses.start as usize..addresses.end as usize
}

/// CMX and DDR, and what the observers know of their contents. Nothing here takes simulated time.
#[derive(Clone, Copy)]
pub struct Memories<'a>(&'a Hardware);

impl Memories<'_> {
    /// All the bytes. They are cells, which stay in place until the run ends.
    pub fn as_ptr(self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.0.memory.as_ptr(), self.0.memory.len())
    }

    /// Copies bytes out.
    pub fn read(self, address: u32, out: &mut [u8]) {
        self.0.memory.read(address as usize, out);
    }

    /// Copies bytes in.
    pub fn write(self, address: u32, data: &[u8]) {
        self.0.memory.write(address as usize, data);
    }

    /// Sets bytes to zero.
    pub fn clear(self, addresses: Range<u32>) {
        self.0.memory.fill(widen(&addresses), 0);
    }

    /// Tells the checker that some memory has new contents, which count as written or not.
    pub fn renew(self, addresses: Range<u32>, is_written: bool) {
        if let Some(mut checker) = self.0.observers.checker() {
            checker.renew(widen(&addresses), is_written);
        }
    }

    /// Names some memory in the checker's reports.
    pub fn name(self, addresses: Range<u32>, name: &str) {
        if let Some(mut checker) = self.0.observers.checker() {
            checker.name(widen(&addresses), name.to_owned());
        }
    }

    /// Shows some memory on the profile's map, as `code`, `data` or `stack`.
    pub fn show(self, addresses: Range<u32>, name: &str, kind: &str) {
        if let Some(mut profiler) = self.0.observers.profiler() {
            profiler.add_section(widen(&addresses), name, kind);
        }
    }

    /// Notes that a slice of CMX holds this much.
    pub fn note_cmx(self, slice: usize, used_bytes: u32) {
        self.0.usage.borrow_mut().note_cmx(slice, used_bytes as usize);
    }
}

/// A core's way to the memories and the checker while its code runs. It must not outlive its task.
///
/// Each access has its line, and the cycles since the task last waited.
pub struct Port {
    shared: Rc<Shared>,
    core: usize,
}

impl Port {
    /// The memories.
    pub fn memories(&self) -> Memories<'_> {
        Memories(&self.shared.hardware)
    }

    /// Counts the moments at which any core or DMA may have changed memory.
    pub fn changes(&self) -> u64 {
        self.shared.changes.get()
    }

    /// Says that the wait which the task has just begun is within a service that changes nothing, so
    /// that a loop which calls it may still `spin`.
    pub fn wait_passively(&self, spin: Option<Spin>) {
        self.shared.passive.set(Some(Wait::Turn { has_written: false, spin }));
    }

    /// Says how to find the core's call stack for a message, or that it has none.
    pub fn set_call_stack(&self, stack: Option<CallStack>) {
        self.shared.call_stacks.borrow_mut()[self.core] = stack;
    }

    fn issue(&self, (line, cycles): (Line, u64)) -> Issued {
        Issued { core: self.core, cycle: self.shared.time.get() + cycles, line }
    }

    /// Tells the checker that the loads of this line wait for a flag.
    pub fn declare_poll(&self, line: Line) {
        self.shared.hardware.observers.checker().iter_mut().for_each(|it| it.declare_poll(line));
    }

    /// Tells the checker of a load of up to 16 bytes, and gives the taint of its value.
    pub fn load(&self, at: (Line, u64), address: u32, len: u32) -> Taint {
        let checker = self.shared.hardware.observers.checker();
        checker.map_or(Taint::NONE, |mut checker| checker.load(self.issue(at), address, len))
    }

    /// Tells the checker of a store of up to 16 bytes.
    pub fn store(&self, at: (Line, u64), address: u32, len: u32, taint: Taint) {
        if let Some(mut checker) = self.shared.hardware.observers.checker() {
            checker.store(self.issue(at), address, len, taint);
        }
    }

    /// Tells the checker that a value with this taint decides something.
    pub fn reveal(&self, at: (Line, u64), taint: Taint, purpose: Use) {
        if let Some(mut checker) = self.shared.hardware.observers.checker() {
            checker.reveal(self.issue(at), taint, WIDTH, purpose);
        }
    }
}

#[doc(hidden)]
impl Processor {
    /// This core's port.
    pub fn port(&self) -> Port {
        Port { shared: Rc::clone(&self.shared), core: self.probe.core }
    }

    /// Whether this is a SHAVE.
    pub fn is_shave(&self) -> bool {
        matches!(self.id, CoreId::Shave(_))
    }

    /// The core has executed `line` for `cycles`.
    pub fn execute(&mut self, cycles: u64, line: Line) {
        self.spend(cycles, Cause::Executing, line);
    }

    /// Asks a tile of CMX for so many 64-bit words.
    pub fn ask_tile(&mut self, tile: usize, words: u32) {
        self.tile_traffic[tile] = self.tile_traffic[tile].saturating_add(words);
    }

    /// Asks DDR for so many bytes.
    pub fn ask_ddr(&mut self, bytes: u64) {
        self.ddr_traffic += bytes;
    }

    /// Lets `add` count operations in this core's account.
    pub fn count_usage(&self, add: impl FnOnce(&mut CoreUsage)) {
        add(self.shared.hardware.usage.borrow_mut().core(self.id));
    }

    /// Waits until the rest of the chip has caught up with this core.
    pub async fn take_turn(&mut self, line: Line, has_written: bool, spin: Option<Spin>) {
        self.block(Wait::Turn { has_written, spin }, line).await;
    }

    /// Ends the whole run, once the rest of the chip has caught up. It never returns.
    pub async fn exit(&mut self, line: Line) {
        self.block(Wait::Exit, line).await;
    }
}
