//! Carries out the host's calls, and keeps the log of the run.

use std::{ffi::OsStr, mem, os::unix::ffi::OsStrExt, path::Path};

use crate::{
    HostError, HostOptions,
    board::Parallella,
    error::Failure,
    hdf::Platform,
    latency,
    notices::Notices,
    polls::Polls,
    protocol::{self, Call, Rectangle, Reply, Request, Span, words},
    regions::Table,
    run_log::{self, RunLog},
    socket::Socket,
    waits::IdleHistory,
};

/// Who makes a call.
pub(crate) struct Caller<'a> {
    pub socket: &'a Socket,
    /// This is its first `e_init`.
    pub is_new: bool,
    /// Another thread or process may act while it waits.
    pub is_concurrent: bool,
    /// Some host may have read and written memory with no call.
    pub uses_pointers: bool,
    /// The cores run between calls too.
    pub runs_freely: bool,
}

pub(crate) struct Service<'a> {
    pub options: &'a HostOptions,
    pub run_log: RunLog,
    /// Without `--machine`, the first host's HDF file may replace it.
    pub board: Parallella,
    pub polls: Polls,
    pub idle: IdleHistory,
    /// Since when the host has made no call but to say that it spins on a pointer.
    pub spinning_since: Option<u64>,
    notices: Notices,
    /// No read takes place before this time, since a core has just been started.
    first_read: u64,
    has_had_host: bool,
    has_been_reset: bool,
}

impl<'a> Service<'a> {
    pub fn new(options: &'a HostOptions) -> Result<Self, HostError> {
        for file in &options.board.symbols {
            corefield_fabric::open_input(file)
                .map_err(|cause| HostError::plain(format!("{}: {cause}", file.display())))?;
        }
        let machine = options.run.load_machine("e16").map_err(HostError::plain)?;
        let board = Parallella::new(&machine, options)?;
        Ok(Self {
            options,
            run_log: RunLog::new(),
            board,
            polls: Polls::default(),
            idle: IdleHistory::default(),
            spinning_since: None,
            notices: Notices::default(),
            first_read: 0,
            has_had_host: false,
            has_been_reset: false,
        })
    }

    pub fn record(&self) -> corefield_fabric::Record {
        self.run_log.record(&self.board.chip)
    }

    /// Lets the cores run for that many nanoseconds with no call, and says whether they have more
    /// to do.
    pub fn run_freely(&mut self, length: u64) -> Result<bool, HostError> {
        self.board.chip.note_host_pointers();
        self.board.chip.notice_external_writes();
        self.advance(length)?;
        Ok(!self.board.is_quiet)
    }

    /// Serves a request. An error ends the run.
    pub fn answer(&mut self, request: &Request, caller: &Caller) -> Result<Reply, HostError> {
        if caller.uses_pointers {
            self.board.chip.note_host_pointers();
        }
        if let Call::Notice(notice) = request.call {
            self.notices.forward(notice, &self.board.chip);
            return Ok(Reply::default());
        }
        // The wall clock decides how often a spinning host reports, which must change nothing.
        let is_same_spin = matches!(request.call, Call::Spin(spin)
            if spin.is_steady && self.spinning_since.is_some() && !self.board.is_quiet);
        if request.wrote_memory || caller.uses_pointers && !is_same_spin {
            self.board.chip.notice_external_writes();
        }
        if caller.is_concurrent {
            self.run_log.note_variation("hosts ran in several threads or processes");
        }
        let generation = self.polls.generation();
        let only_waits = matches!(
            request.call,
            Call::Read(_)
                | Call::CatchUp { .. }
                | Call::Spin(_)
                | Call::Sleep { .. }
                | Call::Report { .. }
        );
        if request.wrote_memory || !only_waits {
            self.polls.forget();
            self.idle = IdleHistory::default();
        }
        if !matches!(request.call, Call::Spin(_)) {
            self.spinning_since = None;
        }
        let (start, was_quiet) = (self.board.now(), self.board.is_quiet);
        self.pass_until(request.time, caller)?;
        if matches!(request.call, Call::CatchUp { read } if read.size == 0)
            && caller.uses_pointers
            && self.board.now() > start
        {
            self.note_idle_time(start, was_quiet, caller);
        }

        let mut reply = Reply::default();
        let outcome = self.execute(request, caller, &mut reply);
        match outcome {
            Ok(()) => {}
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Errno(errno)) => reply.status = errno.raw_os_error(),
            Err(Failure::Refused(message)) => {
                self.run_log.note("host-error", &message);
                (reply.status, reply.payload) = (Reply::REFUSED, message.into());
            }
        }
        // Reads and waits see to their own time.
        if !only_waits && !matches!(request.call, Call::Goodbye { .. }) {
            self.advance(latency::CALL)?;
        }
        reply.board_time = self.board.now();
        reply.time = if reply.time == 0 { reply.board_time } else { reply.time };
        let is_quiet = self.board.is_quiet && !caller.is_concurrent;
        reply.board_ignores_writes = is_quiet && !self.board.has_waiting_core();
        reply.board_is_quiet = is_quiet && !caller.uses_pointers || reply.board_ignores_writes;
        reply.board_is_checked = self.options.run.check;
        reply.keeps_polls = generation == self.polls.generation();
        reply.is_watched_by_pointer = caller.uses_pointers && !self.board.is_quiet;
        reply.runs_freely = caller.runs_freely;
        Ok(reply)
    }

    fn execute(
        &mut self,
        request: &Request,
        caller: &Caller,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let board = &mut self.board;
        match request.call {
            Call::Hello { version, hdf_path } => {
                reply.payload = self.initialise(version, hdf_path, caller)?
            }
            Call::Goodbye { .. } | Call::CatchUp { read: Span { size: 0, .. } } => {}
            Call::Notice(_) => {}
            Call::CatchUp { read } => {
                self.advance_to(self.first_read)?;
                self.transfer(read)?;
                reply.time = self.after_read(read, caller)?;
            }
            Call::Read(span) => {
                self.advance_to(self.first_read)?;
                self.transfer(span)?;
                reply.payload = self.board.read_for_host(span.address, span.size)?;
                reply.time = self.after_read(span, caller)?;
            }
            Call::Spin(spin) => self.spin(spin, caller)?,
            Call::Write { address, bytes } => {
                self.transfer(Span { address, size: bytes.len() as u32 })?;
                if let Some(core) = self.board.core_started_by(address, bytes) {
                    self.prepare_start(core)?;
                    self.first_read = self.board.now() + latency::START;
                }
                self.board.write_for_host(address, bytes)?;
            }
            Call::Sleep { seconds, nanoseconds } => {
                let length = u64::from(seconds) * 1_000_000_000 + u64::from(nanoseconds);
                reply.sleep_for_real = self.sleep(request.time.saturating_add(length), caller)?;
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
                self.run_log.note(kind, &String::from_utf8_lossy(text));
            }
        }
        Ok(())
    }

    fn initialise(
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
            let bad_file = |problem| refuse(format!("{name}: {problem}"));
            let machine = Parallella::machine_for(platform, self.options).map_err(bad_file)?;
            if !self.board.has_map_of(&machine).map_err(bad_file)? {
                if self.has_had_host {
                    return Err(refuse(format!(
                        "{name} describes another board than the one in use"
                    )));
                }
                let mut old =
                    mem::replace(&mut self.board, Parallella::new(&machine, self.options)?);
                if let Some(monitor) = old.chip.detach_monitor() {
                    self.board.chip.attach_monitor(monitor);
                }
            }
        }
        if caller.is_new && self.has_had_host {
            self.board.chip.notice_external_writes();
            self.advance(latency::PROCESS_START)?;
        }
        self.has_had_host = true;
        Ok(self.board.describe(platform.as_ref()))
    }

    fn load(&mut self, path: &Path, cores: Rectangle, group: Rectangle) -> Result<(), Failure> {
        let (cores, group) = (self.board.group(cores)?, self.board.group(group)?);
        self.board.load(path, cores, group, &self.options.board.symbols)?;
        if !mem::replace(&mut self.has_been_reset, true) {
            let text = "the host loads a program without calling e_reset_system first; \
                        on a board, the chip may still be as the last program left it";
            self.run_log.warn("no-reset", text);
        }
        if let Some(address) = self.board.take_lost_write(cores) {
            let text = format!(
                "loading an ELF file has cleared what the host wrote at {:#x} in a core, as it \
                 does since eSDK 2016.3; write after loading",
                address & 0xfffff
            );
            self.run_log.warn("lost-write", &text);
        }
        let start = self.board.chip.cycles();
        self.advance(u64::from(cores.rows() * cores.cols()) * latency::LOAD)?;
        self.board.chip.note_loading(start);
        Ok(())
    }

    fn prepare_start(&mut self, core: u32) -> Result<(), Failure> {
        let name = self.board.chip.layout().core_name(core);
        if !self.board.has_reset_vector(core)? {
            let Some(program) = self.board.chip.program_name(core) else {
                return Err(Failure::Refused(format!(
                    "cannot start {name}: it holds no program; e_load one first"
                )));
            };
            let text = format!(
                "{program} has put no reset vector at address 0, so a core that is started runs \
                 through whatever follows, as on a board; link it with the SDK's start-up code"
            );
            self.run_log.warn("no-vector", &text);
        }
        if self.board.has_exited(core) {
            let text = "the host starts a core whose program has ended, without resetting it; \
                        the program runs again with its variables as it left them";
            self.run_log.warn("no-reset", text);
        }
        Ok(())
    }

    fn transfer(&mut self, Span { address, size }: Span) -> Result<(), HostError> {
        self.advance(latency::transfer(
            self.board.chip.layout().external().contains(&address),
            size,
        ))
    }

    pub(crate) fn advance(&mut self, nanoseconds: u64) -> Result<(), HostError> {
        self.advance_to(self.board.now().saturating_add(nanoseconds))
    }

    pub(crate) fn advance_to(&mut self, end: u64) -> Result<(), HostError> {
        let outcome = self.board.advance_to(end);
        for warning in self.board.chip.take_warnings() {
            run_log::print("warning", &warning.message);
        }
        outcome
    }
}
