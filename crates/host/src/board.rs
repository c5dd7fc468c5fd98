//! The chip model, as a host sees it through the board's FPGA.

use std::{
    collections::BTreeMap,
    fs::File,
    hash::{DefaultHasher, Hasher},
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use corefield_epiphany::{Activity, Board, CoreState, Group, Layout, Program};
use corefield_fabric::Machine;

use crate::{
    HostError, HostOptions,
    error::Failure,
    hdf::Platform,
    latency,
    pointers::SharedFile,
    protocol::{Rectangle, words},
};

/// The clock stops here, after about 30 years, so that no sum of times overflows.
const END_OF_TIME: u64 = 1 << 60;

const ILATST: u32 = 0xf042c;
const RESETCORE: u32 = 0xf070c;
const MAX_FPGA_REGISTER: u32 = 0xfc;

/// `e_platformtype_t`, in order.
const PLATFORM_NAMES: [&str; 8] = [
    "GENERIC",
    "EMEK301",
    "EMEK401",
    "ZEDBOARD1601",
    "ZEDBOARD6401",
    "PARALLELLA1601",
    "PARALLELLA6401",
    "PARALLELLASIM",
];

fn refused(error: impl ToString) -> Failure {
    Failure::Refused(error.to_string())
}

pub(crate) struct Parallella {
    pub chip: Board,
    pub file: SharedFile,
    /// No core can run until the host acts.
    pub is_quiet: bool,
    /// The simulated time, in nanoseconds.
    now: u64,
    /// The cycles to profile, with each end at `u64::MAX` once it has been passed.
    profiled: Range<u64>,
    is_e64: bool,
    max_cycles: Option<u64>,
    fpga_registers: BTreeMap<u32, u32>,
    /// For each core that has not started, a byte that the host has set there.
    early_writes: BTreeMap<u32, u32>,
}

impl Parallella {
    pub fn new(machine: &Machine, options: &HostOptions) -> Result<Self, HostError> {
        let mut board_options = options.board.with_run(&options.run);
        board_options.shared_memory = true;
        let chip = Board::new(machine, &board_options).map_err(HostError::plain)?;
        let memory = chip.memory_fd().expect("shared memory was asked for");
        let metadata = File::from(memory.try_clone_to_owned()?).metadata()?;
        if metadata.len() > i32::MAX as u64 {
            let name = machine.name();
            return Err(HostError::plain(format!("{name} has more memory than a host can map")));
        }
        let external_offset =
            chip.memory_offset(chip.layout().external().start).unwrap_or_default();
        Ok(Self {
            file: SharedFile { inode: metadata.ino(), size: metadata.len(), external_offset },
            is_quiet: true,
            now: 0,
            profiled: options.profiled_cycles.clone().unwrap_or(u64::MAX..u64::MAX),
            is_e64: machine.integer("generation", 3..=4).map_err(HostError::plain)? == 4,
            max_cycles: options.run.max_cycles,
            fpga_registers: BTreeMap::new(),
            early_writes: BTreeMap::new(),
            chip,
        })
    }

    /// The built-in machine that is nearest to `platform`, changed to match it.
    pub fn machine_for(platform: &Platform, options: &HostOptions) -> Result<Machine, String> {
        let Rectangle { first_core, rows, cols } = platform.cores;
        let mut settings = vec![
            format!("grid.first_core={first_core}"),
            format!("grid.rows={rows}"),
            format!("grid.cols={cols}"),
        ];
        settings.extend(platform.memory.device_base.map(|base| format!("external.base={base}")));
        settings.extend(platform.memory.size.map(|size| format!("external.bytes={size}")));
        let mut run = options.run.clone();
        run.set.splice(..0, settings);
        run.load_machine(if platform.is_e64 { "e64" } else { "e16" })
            .map_err(|error| error.to_string())
    }

    /// Whether `machine` has this board's cores and memory.
    pub fn has_map_of(&self, machine: &Machine) -> Result<bool, String> {
        let (ours, theirs) =
            (self.chip.layout(), Layout::new(machine).map_err(|error| error.to_string())?);
        Ok(ours.name() == theirs.name()
            && ours.chip() == theirs.chip()
            && ours.external() == theirs.external())
    }

    fn cores(&self) -> Group {
        self.chip.layout().chip()
    }

    /// Its address and size.
    pub fn external_memory(&self) -> (u32, u32) {
        let range = self.chip.layout().external();
        (range.start, range.end - range.start)
    }

    /// The library's `struct board`. `platform` supplies only what the model does not know.
    pub fn describe(&self, platform: Option<&Platform>) -> Vec<u8> {
        let cores = self.cores();
        let (first, rows, cols) = (cores.first_core(), cores.rows(), cores.cols());
        let (external_base, external_size) = self.external_memory();
        let offset = |address| self.chip.memory_offset(address).unwrap_or_default() as u32;
        let first_offset = offset(first << 20);
        let stride = cores.cores().nth(1).map_or(0, |second| offset(second << 20) - first_offset);
        let (side, usual_name) =
            if self.is_e64 { (8, "PARALLELLA6401") } else { (4, "PARALLELLA1601") };
        let is_tiled = rows.is_multiple_of(side) && cols.is_multiple_of(side);
        let name = platform.map_or(usual_name, |platform| &platform.version);
        let mut description = words(&[
            first / 64,
            first % 64,
            rows,
            cols,
            self.is_e64.into(),
            if is_tiled { side } else { rows },
            if is_tiled { side } else { cols },
            PLATFORM_NAMES.iter().position(|known| *known == name).unwrap_or(0) as u32,
            self.file.size as u32,
            first_offset,
            stride,
            self.chip.layout().local_bytes(),
            offset(external_base),
            external_base,
            external_size,
            platform.and_then(|platform| platform.memory.host_base).unwrap_or(external_base),
            latency::CALL as u32,
            latency::START as u32,
            latency::BYTES_PER_MILLISECOND[0],
            latency::BYTES_PER_MILLISECOND[1],
        ]);
        description.extend(name.bytes().take(31).chain([0; 32]).take(32));
        description
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    /// Runs the chip up to the time `end`, if it is not there yet.
    pub fn advance_to(&mut self, end: u64) -> Result<(), HostError> {
        if end.min(END_OF_TIME) <= self.now {
            return Ok(());
        }
        self.now = end.min(END_OF_TIME);
        let cycle = self.cycle_at(self.now);
        if self.profiled.start <= cycle {
            self.run_to(self.profiled.start)?;
            self.chip.restart_profile();
            self.profiled.start = u64::MAX;
        }
        if self.profiled.end <= cycle {
            self.run_to(self.profiled.end)?;
            self.chip.end_profile();
            self.profiled.end = u64::MAX;
        }
        self.run_to(cycle)
    }

    fn cycle_at(&self, time: u64) -> u64 {
        (time as f64 * self.chip.clock_mhz() / 1000.0) as u64
    }

    /// Runs the chip for whole calls' times, up to `end` or the first such time after a write to one
    /// of `spans`. It may stop sooner, even at once.
    pub fn advance_until_write(&mut self, spans: &[Range<u32>], end: u64) -> Result<(), HostError> {
        // The cycle limit and the ends of the profile are left to `advance_to`.
        let stop = [self.max_cycles.unwrap_or(u64::MAX), self.profiled.start, self.profiled.end];
        let cycle = stop.into_iter().fold(self.cycle_at(end), u64::min);
        let Some(outcome) =
            self.chip.advance_until_write(spans, cycle.saturating_sub(self.chip.cycles()))
        else {
            return Ok(());
        };
        self.is_quiet = outcome.map_err(HostError::plain)? == Activity::Quiet;
        let reached = (self.chip.cycles() as f64 * 1000.0 / self.chip.clock_mhz()) as u64;
        self.advance_to(self.now + reached.saturating_sub(self.now).next_multiple_of(latency::CALL))
    }

    /// The cycle at which the profile was to start, if the run has not come so far.
    pub fn unreached_profile(&self) -> Option<u64> {
        Some(self.profiled.start).filter(|&start| start != u64::MAX)
    }

    fn run_to(&mut self, cycle: u64) -> Result<(), HostError> {
        let cycles = cycle.saturating_sub(self.chip.cycles());
        let room =
            self.max_cycles.map_or(u64::MAX, |limit| limit.saturating_sub(self.chip.cycles()));
        let activity = self.chip.advance(cycles.min(room)).map_err(HostError::plain)?;
        self.is_quiet = activity == Activity::Quiet;
        if cycles <= room {
            return Ok(());
        }
        let (limit, cores) = (self.chip.cycles(), self.chip.describe_cores());
        let message =
            format!("still running at the limit of {limit} cycles (--max-cycles)\n{cores}");
        Err(HostError::new("cycle-limit", message.trim_end()))
    }

    /// Looks at memory or registers, and leaves `bytes` as they are if there are none.
    pub fn peek(&mut self, address: u32, bytes: &mut [u8]) {
        if !self.chip.peek_memory(address, bytes) {
            // The host's own read reports an address that is wrong.
            let _ = self.chip.read_as_system(address, bytes);
        }
    }

    /// Tells whether any byte of memory has changed.
    pub fn digest(&self) -> u64 {
        let (mut hasher, mut page) = (DefaultHasher::new(), [0; 1024]);
        let local = |core: u32| core << 20..(core << 20) + self.chip.layout().local_bytes();
        for memory in self.cores().cores().map(local).chain([self.chip.layout().external()]) {
            for address in memory.step_by(page.len()) {
                self.chip.peek_memory(address, &mut page);
                hasher.write(&page);
            }
        }
        hasher.finish()
    }

    /// Reads for the board's own purposes.
    pub fn read(&mut self, address: u32, size: u32) -> Result<Vec<u8>, Failure> {
        let mut bytes = vec![0; size as usize];
        self.chip.read_as_system(address, &mut bytes).map_err(refused)?;
        Ok(bytes)
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        self.chip.write_as_system(address, bytes).map_err(refused)
    }

    pub fn read_for_host(&mut self, address: u32, size: u32) -> Result<Vec<u8>, Failure> {
        let mut bytes = vec![0; size as usize];
        self.chip.read(address, &mut bytes).map_err(refused)?;
        Ok(bytes)
    }

    pub fn write_for_host(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        self.chip.write(address, bytes).map_err(refused)?;
        self.note_write(address, bytes);
        Ok(())
    }

    /// Remembers data that the host gives to a core before starting it.
    fn note_write(&mut self, address: u32, bytes: &[u8]) {
        let core = address >> 20;
        if self.core_started_by(address, bytes).is_some() {
            self.early_writes.remove(&core);
        } else if self.chip.core_state(core) == Some(CoreState::Idle)
            && self.chip.memory_offset(address).is_some()
            && let Some(index) = bytes.iter().position(|&byte| byte != 0)
        {
            self.early_writes.insert(core, address + index as u32);
        }
    }

    /// The address of such data on `cores`, if a load has just cleared it.
    pub fn take_lost_write(&mut self, cores: Group) -> Option<u32> {
        let written: Vec<_> =
            cores.cores().filter_map(|core| self.early_writes.remove(&core)).collect();
        written.into_iter().find(|&address| self.read(address, 1).is_ok_and(|byte| byte == [0]))
    }

    pub fn reset(&mut self) {
        self.chip.reset();
        self.early_writes.clear();
    }

    /// The core that this write would start, if it is such a write.
    pub fn core_started_by(&self, address: u32, bytes: &[u8]) -> Option<u32> {
        let core = address >> 20;
        let is_start = address & 0xfffff == ILATST && bytes.first()? & 1 == 1;
        (is_start && self.cores().position(core).is_some()).then_some(core)
    }

    /// Zeroed memory has no branch at the reset vector.
    pub fn has_reset_vector(&mut self, core: u32) -> Result<bool, Failure> {
        Ok(self.read(core << 20, 4)? != [0; 4])
    }

    pub fn has_exited(&self, core: u32) -> bool {
        matches!(self.chip.core_state(core), Some(CoreState::Exited(_)))
    }

    /// Whether a write to memory might set a core going.
    pub fn has_waiting_core(&self) -> bool {
        !self.cores().cores().all(|core| {
            matches!(
                self.chip.core_state(core),
                Some(CoreState::Idle | CoreState::Halted | CoreState::Exited(_))
            )
        })
    }

    pub fn reset_core(&mut self, core: u32) -> Result<(), Failure> {
        self.early_writes.remove(&core);
        let address = core.wrapping_shl(20) | RESETCORE;
        self.write(address, &words(&[1]))?;
        self.write(address, &words(&[0]))
    }

    /// S-records take their symbols from the one of `symbols` that they were made from.
    pub fn load(
        &mut self,
        path: &Path,
        cores: Group,
        group: Group,
        symbols: &[PathBuf],
    ) -> Result<(), Failure> {
        let program = Program::open(path).and_then(|program| program.with_symbols(symbols));
        let loaded = program.and_then(|program| self.chip.load(&program, cores, group));
        loaded.map_err(|error| refused(format!("e_load: {error}")))
    }

    pub fn group(&self, Rectangle { first_core, rows, cols }: Rectangle) -> Result<Group, Failure> {
        let group = |(row, col)| self.chip.layout().group(row, col, rows, cols).ok();
        let found = self.cores().position(first_core).and_then(group);
        found.ok_or_else(|| refused("e_load: the group lies outside the chip"))
    }

    pub fn fpga_register(&mut self, register: u32) -> Result<&mut u32, Failure> {
        if register > MAX_FPGA_REGISTER {
            return Err(refused(format!("the FPGA has no register {register:#x}")));
        }
        Ok(self.fpga_registers.entry(register).or_default())
    }
}
