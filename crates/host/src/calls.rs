//! Carries out the host's calls, and keeps the account of the run.

use std::{
    ffi::OsStr,
    mem,
    os::unix::ffi::OsStrExt,
    path::Path,
    time::{Duration, Instant},
};

use corefield_epiphany::debug::Controls;

use crate::{
    HostError, HostOptions,
    account::{self, Account},
    board::Parallella,
    error::Failure,
    hdf::Platform,
    pace::{self, Polls},
    protocol::{self, Call, Notice, Rectangle, Reply, Request, words},
    regions::Table,
    socket::Socket,
    witness::Witness,
};

/// A long sleep looks this often at whether the sleeper is still there.
const SLEEP_SLICE_CYCLES: u64 = 1 << 20;
/// A host that has slept this long beside a still board is a monitor, not waiting for a result.
const MAX_SKIPPED_SLEEP: Duration = Duration::from_secs(10);
/// A host that only polls a still board may have a time limit of its own. It gets this long.
const DEADLOCK_PATIENCE: Duration = Duration::from_secs(5);
const DEADLOCK_READS: u64 = 1000;
/// One that sleeps between its reads is only warned.
const SUSPECT_READS: u64 = 10;

/// Who makes a call.
pub(crate) struct Caller<'a> {
    pub socket: &'a Socket,
    /// This is its first `e_init`.
    pub is_new: bool,
    /// Another thread or process may act while it waits.
    pub has_company: bool,
    pub may_have_used_pointer: bool,
}

/// What the host has done since the board fell still, with nothing to wake it.
#[derive(Default)]
struct Wait {
    slept: Duration,
    /// Unlike the count that sets the pace, this one lasts through sleeps.
    reads: Polls,
    has_warned: bool,
    /// Since when it has polled with no pause.
    polling_since: Option<Instant>,
    /// Its reads by copying since then, of which only a checked host tells, and the most of one
    /// address. Telling is slow, so the reads that are calls would take minutes to add up.
    copies: Polls,
    most_copies: u64,
}

pub(crate) struct Service<'a> {
    options: &'a HostOptions,
    pub account: Account,
    /// Without `--machine`, the first host's HDF file may replace it.
    pub board: Parallella,
    polls: Polls,
    wait: Wait,
    witness: Witness,
    /// A read whose time has yet to pass.
    unpaid_read: Option<u32>,
    has_had_host: bool,
    has_been_reset: bool,
}

impl<'a> Service<'a> {
    pub fn new(options: &'a HostOptions) -> Result<Self, HostError> {
        let machine = options.run.load_machine("e16").map_err(HostError::plain)?;
        let board = Parallella::new(&machine, options)?;
        Ok(Self {
            options,
            account: Account::new(),
            board,
            polls: Polls::default(),
            wait: Wait::default(),
            witness: Witness::default(),
            unpaid_read: None,
            has_had_host: false,
            has_been_reset: false,
        })
    }

    pub fn save_record(&self) -> Result<(), corefield_report::FinishError> {
        corefield_report::finish(&self.options.run, &self.account.record(&self.board.chip))
    }

    /// Lets the cores run with no call, and says whether they have more to do.
    pub fn run_freely(&mut self, cycles: u64) -> Result<bool, HostError> {
        self.board.chip.note_host_pointers();
        self.board.chip.notice_external_writes();
        self.advance(cycles)?;
        Ok(!self.board.is_still)
    }

    pub fn answer(&mut self, request: &Request, caller: &Caller) -> Result<Reply, Failure> {
        if caller.may_have_used_pointer {
            self.board.chip.note_host_pointers();
        }
        if let Call::Notice(notice) = request.call {
            if let Notice::Copied { address, is_write: false, .. } = notice {
                self.wait.most_copies = self.wait.most_copies.max(self.wait.copies.count(address));
            }
            self.witness.hear(notice, &self.board.chip);
            return Ok(Reply::default());
        }
        if request.wrote_memory || caller.may_have_used_pointer {
            self.board.chip.notice_external_writes();
        }
        if caller.has_company {
            self.account.note_variation("hosts ran in several threads or processes");
        }
        let only_waits = matches!(
            request.call,
            Call::Read { .. } | Call::CatchUp { .. } | Call::Sleep { .. } | Call::Report { .. }
        );
        if request.wrote_memory || !only_waits {
            self.polls.forget();
            self.wait = Wait::default();
        }
        if request.copies > 0 {
            let [in_cores, external] = request.copied_bytes;
            let time = u64::from(request.copies) * pace::CALL_MICROSECONDS
                + pace::transfer_microseconds(false, in_cores)
                + pace::transfer_microseconds(true, external);
            self.advance(self.cycles_in(time))?;
        }

        let mut reply = Reply::default();
        let outcome = self.carry_out(request.call, caller, &mut reply);
        // Reads and sleeps see to their own time.
        if !matches!(request.call, Call::Read { .. } | Call::Sleep { .. } | Call::Goodbye)
            && !matches!(outcome, Err(Failure::Fatal(_)))
        {
            self.advance(self.cycles_in(pace::CALL_MICROSECONDS))?;
        }
        outcome?;
        reply.board_is_still = self.board.is_still && !caller.has_company;
        reply.board_is_checked = self.options.run.check;
        reply.board_is_deaf = reply.board_is_still && !self.board.has_waiting_core();
        Ok(reply)
    }

    /// Lets the time of a read pass after its reply, so that the cores run while a polling host
    /// wakes and asks again.
    pub fn follow_reply(&mut self, caller: &Caller) -> Result<(), HostError> {
        self.unpaid_read.take().map_or(Ok(()), |address| self.poll(address, caller))
    }

    fn carry_out(&mut self, call: Call, caller: &Caller, reply: &mut Reply) -> Result<(), Failure> {
        let board = &mut self.board;
        match call {
            Call::Hello { version, hdf_path } => {
                reply.payload = self.greet(version, hdf_path, caller)?
            }
            Call::Goodbye | Call::CatchUp { read_address: 0 } | Call::Notice(_) => {}
            Call::CatchUp { read_address } => self.poll(read_address, caller)?,
            Call::Read { address, size } => {
                self.transfer(address, size)?;
                if self.board.is_still {
                    self.poll(address, caller)?;
                } else {
                    self.unpaid_read = Some(address);
                }
                reply.payload = self.board.read_for_host(address, size)?;
            }
            Call::Write { address, bytes } => {
                self.transfer(address, bytes.len() as u32)?;
                if let Some(core) = self.board.core_started_by(address, bytes) {
                    self.prepare_start(core)?;
                }
                self.board.write_for_host(address, bytes)?;
            }
            Call::Sleep { seconds, nanoseconds } => {
                let length =
                    Duration::from_secs(seconds.into()) + Duration::from_nanos(nanoseconds.into());
                reply.sleep_for_real = self.sleep(length, caller)?;
                self.board.chip.note_host_sleep();
            }
            Call::Load { cores, group, path } => {
                self.load(Path::new(OsStr::from_bytes(path)), cores, group)?;
            }
            Call::ResetSystem => {
                board.reset();
                self.has_been_reset = true;
            }
            Call::ResetCore { core } => {
                board.reset_core(core)?;
                self.has_been_reset = true;
            }
            Call::AllocateRegion { name, size } => {
                reply.payload = words(&Table::update(board, |table| table.allocate(name, size))?);
            }
            Call::AttachRegion { name } => {
                reply.payload = words(&Table::update(board, |table| table.attach(name))?);
            }
            Call::ReleaseRegion { name } => Table::update(board, |table| table.release(name))?,
            Call::PrepareRegionTable => Table::update(board, |_| Ok(()))?,
            Call::ReadFpga { register } => {
                reply.payload = words(&[*board.fpga_register(register)?])
            }
            Call::WriteFpga { register, value } => *board.fpga_register(register)? = value,
            Call::Report { is_error, text } => {
                let kind = if is_error { "host-error" } else { "host-warning" };
                self.account.note(kind, &String::from_utf8_lossy(text));
            }
        }
        Ok(())
    }

    fn greet(
        &mut self,
        version: u32,
        hdf_path: &[u8],
        caller: &Caller,
    ) -> Result<Vec<u8>, Failure> {
        let refuse = |problem: String| Failure::Refused(format!("e_init: {problem}"));
        if version != protocol::VERSION {
            return Err(refuse(
                "this e-hal is from another corefield; run `corefield sdk install`".into(),
            ));
        }
        let path = Path::new(OsStr::from_bytes(hdf_path));
        let platform =
            (!hdf_path.is_empty()).then(|| Platform::read(path)).transpose().map_err(refuse)?;
        // A machine that the user has named outranks the file, which scripts set out of habit.
        let platform = platform.filter(|_| self.options.run.machine.is_none());
        if let Some(platform) = &platform {
            let name = path.display();
            let machine = Parallella::machine_for(platform, self.options)
                .map_err(|problem| refuse(format!("{name}: {problem}")))?;
            if !self
                .board
                .has_map_of(&machine)
                .map_err(|problem| refuse(format!("{name}: {problem}")))?
            {
                if self.has_had_host {
                    return Err(refuse(format!(
                        "{name} describes another board than the one in use"
                    )));
                }
                let mut old =
                    mem::replace(&mut self.board, Parallella::new(&machine, self.options)?);
                if let Some(monitor) = Controls(&mut old.chip).detach() {
                    Controls(&mut self.board.chip).attach(monitor);
                }
            }
        }
        if caller.is_new && self.has_had_host {
            self.board.chip.notice_external_writes();
            self.advance(self.cycles_in(pace::PROCESS_START_MICROSECONDS))?;
        }
        self.has_had_host = true;
        Ok(self.board.describe(platform.as_ref()))
    }

    fn load(&mut self, path: &Path, cores: Rectangle, group: Rectangle) -> Result<(), Failure> {
        self.board.load(path, cores, group)?;
        if !mem::replace(&mut self.has_been_reset, true) {
            let text = "the host loads a program without calling e_reset_system first; \
                        on a board, the chip may still be as the last program left it";
            self.account.warn("no-reset", text);
        }
        if let Some(address) = self.board.take_lost_write(cores) {
            let text = format!(
                "loading an ELF file has cleared what the host wrote at {:#x} in a core, as it \
                 does since eSDK 2016.3; write after loading",
                address & 0xfffff
            );
            self.account.warn("lost-write", &text);
        }
        let count = u64::from(cores.rows * cores.cols);
        Ok(self.advance(self.cycles_in(count * pace::LOAD_MICROSECONDS))?)
    }

    fn prepare_start(&mut self, core: u32) -> Result<(), Failure> {
        let name = self.board.name_core(core);
        if !self.board.holds_program(core)? {
            return Err(Failure::Refused(format!(
                "cannot start {name}: it holds no program; e_load one first"
            )));
        }
        if self.board.has_exited(core) {
            let text = "the host starts a core whose program has ended, without resetting it; \
                        the program runs again with its variables as it left them";
            self.account.warn("no-reset", text);
        }
        Ok(())
    }

    fn transfer(&mut self, address: u32, size: u32) -> Result<(), HostError> {
        let is_external = self.board.chip.layout().external().contains(&address);
        match pace::transfer_microseconds(is_external, size) {
            0 => Ok(()),
            time => self.advance(self.cycles_in(time)),
        }
    }

    /// Lets the time of a read pass, and watches for a host that waits in vain.
    fn poll(&mut self, address: u32, caller: &Caller) -> Result<(), HostError> {
        let reads = self.polls.count(address);
        self.advance(self.cycles_in(Polls::microseconds(reads)))?;
        if !self.board.is_still || caller.has_company || caller.may_have_used_pointer {
            self.wait = Wait::default();
            return Ok(());
        }
        let waited = self.wait.polling_since.get_or_insert_with(Instant::now).elapsed();
        let is_deadlock =
            reads.max(self.wait.most_copies) >= DEADLOCK_READS && waited > DEADLOCK_PATIENCE;
        let is_suspect = self.wait.reads.count(address) >= SUSPECT_READS
            && self.wait.slept > MAX_SKIPPED_SLEEP
            && !self.wait.has_warned;
        if !is_deadlock && !is_suspect {
            return Ok(());
        }
        let cores = Some(self.board.chip.describe_cores()).filter(|text| !text.is_empty());
        let cores = cores.as_deref().unwrap_or("  no core has been started");
        let waits = self.board.chip.describe_waits(Some(address));
        let text = format!(
            "the host keeps reading {address:#010x}, but no core can change it\n{cores}\n{waits}"
        );
        if is_deadlock {
            self.account.awaited = Some(address);
            return Err(HostError::new("deadlock", format!("deadlock: {text}")));
        }
        self.wait.has_warned = true;
        self.account.warn("waiting-in-vain", &text);
        Ok(())
    }

    /// Lets `length` pass, and says whether it should pass by the wall clock too.
    fn sleep(&mut self, length: Duration, caller: &Caller) -> Result<bool, HostError> {
        self.polls.forget();
        self.wait.copies.forget();
        (self.wait.polling_since, self.wait.most_copies) = (None, 0);
        let was_still = self.board.is_still;
        let mut left = self.board.cycles_in(length.as_nanos() as u64);
        // The first slice is short even on a still board, in case a pointer has just woken it.
        let mut slice = SLEEP_SLICE_CYCLES;
        while left > 0 && !caller.socket.has_news() {
            self.advance(slice.min(left))?;
            left = left.saturating_sub(slice);
            slice = if self.board.is_still { left } else { SLEEP_SLICE_CYCLES };
        }
        let is_monitor = self.wait.slept > MAX_SKIPPED_SLEEP;
        self.wait.slept = if was_still { self.wait.slept + length } else { Duration::ZERO };
        Ok(caller.has_company || is_monitor && was_still)
    }

    fn cycles_in(&self, microseconds: u64) -> u64 {
        self.board.cycles_in(microseconds * 1000)
    }

    fn advance(&mut self, cycles: u64) -> Result<(), HostError> {
        let outcome = self.board.advance(cycles);
        for warning in self.board.chip.take_warnings() {
            account::print("warning", &warning.message);
        }
        outcome
    }
}
