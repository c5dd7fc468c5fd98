//! The loop that serves host programs, and lets the cores run when no call will make them.

use std::{
    io::{self, PipeWriter},
    os::fd::AsFd,
    process::{ExitCode, ExitStatus},
    time::{Duration, Instant},
};

use corefield_debug_target::Monitor;
use corefield_fabric::{Record, report_error};

use crate::{
    HostError, HostOptions,
    calls::{Caller, Service},
    pointers::{self, Process, Touched},
    program::{self, HostProgram},
    protocol::{self, Call, Reply, Request},
    run_log,
    socket::{self, Socket},
};

/// While the cores run freely, they stop about this often, to hear calls and notice writes. Each stop
/// costs time, so they come up to ten times more rarely while the hosts and the cores exchange nothing.
const FREE_RUN_TIME: Duration = Duration::from_micros(200);
const MIN_FREE_RUN_NANOSECONDS: u64 = 30_000;
/// The shortest and longest waits for a silent host, after which its pointers are looked at.
const MIN_TIMEOUT: Duration = Duration::from_micros(100);
const MAX_TIMEOUT: Duration = Duration::from_millis(20);
/// A host that computes for this long, and keeps touching the board's memory, may be polling in a
/// loop that a probe cannot follow, so the cores run freely. After that the run is not repeatable
/// anyway, and the shorter time applies.
const UNEXPLAINED_WORK: Duration = Duration::from_secs(1);
const UNEXPLAINED_WORK_AGAIN: Duration = Duration::from_millis(10);
/// With no host program for this long, a person is at the prompt, and expects the cores to go on.
const UNATTENDED: Duration = Duration::from_secs(1);

struct Client {
    socket: Socket,
    process: i32,
    /// In a run without `corefield host`, the program that started the simulator.
    is_owner: bool,
    /// The client gets a signal when this closes.
    lifeline: Option<PipeWriter>,
    uses_pointers: bool,
    /// Whether any of those leads into a core's memory.
    points_into_cores: bool,
    /// It has threads, or has forked.
    is_concurrent: bool,
    can_probe: bool,
    /// The processor time that it had used when it was first found silent.
    silent_from: Option<Duration>,
    /// It may be waiting for the cores in a way that is not understood, until its next call.
    may_be_waiting: bool,
}

pub(crate) struct Session<'a> {
    listener: Socket,
    clients: Vec<Client>,
    service: Service<'a>,
    /// When a host last made a call, or the cores last did something of their own accord.
    last_event: Instant,
    /// When a host last made a call, or a core was last seen to wait for one.
    last_exchange: Instant,
    free_run_nanoseconds: u64,
    unexplained_work: Duration,
    /// A program with 64-bit pointers has used the board.
    has_had_wide_host: bool,
    /// The exit status of a host that was started directly.
    owner_status: u32,
    is_unattended: bool,
    awaits_owner: bool,
    owner_has_left: bool,
}

impl<'a> Session<'a> {
    pub fn new(listener: Socket, options: &'a HostOptions) -> Result<Self, HostError> {
        Ok(Self {
            listener,
            clients: Vec::new(),
            service: Service::new(options)?,
            last_event: Instant::now(),
            last_exchange: Instant::now(),
            free_run_nanoseconds: MIN_FREE_RUN_NANOSECONDS,
            unexplained_work: UNEXPLAINED_WORK,
            has_had_wide_host: false,
            owner_status: 0,
            is_unattended: false,
            awaits_owner: false,
            owner_has_left: false,
        })
    }

    /// Serves until `program` ends, or if there is none, until the first client does.
    pub fn serve(
        mut self,
        mut program: Option<HostProgram>,
        monitor: Option<Box<dyn Monitor>>,
    ) -> Result<(ExitCode, Record), HostError> {
        match monitor {
            Some(monitor) => self.service.board.chip.attach_monitor(monitor),
            None => program::leave_interrupts_to_host(),
        }
        self.awaits_owner = program.is_none();
        let outcome = self.serve_until_end(&mut program);
        let monitor = self.service.board.chip.detach_monitor();
        if monitor.as_ref().is_some_and(|monitor| monitor.has_left()) {
            self.stop_clients();
            return Ok((ExitCode::FAILURE, Record::new(self.service.board.chip.layout().name())));
        }
        let exit_code = match &outcome {
            Ok(None) => 0,
            Ok(Some(status)) => {
                if let Some(text) =
                    program.as_ref().and_then(|program| program.describe_death(*status))
                {
                    self.service.run_log.fail(Some("host-died"), &text);
                } else if !status.success() && program::was_interrupted() {
                    self.report_interruption();
                }
                program::exit_code(*status)
            }
            Err(error) => {
                self.service.run_log.fail(error.kind, &error.to_string());
                1
            }
        };
        let ending = outcome.as_ref().map(|status| status.map(|_| exit_code.into()));
        self.service.run_log.ending = ending.map_err(ToString::to_string);
        self.add_hints(exit_code != 0 || self.owner_status != 0);
        // A host that was started directly is still waiting, so the record is there when it ends.
        let record = self.service.record();
        let saved =
            corefield_report::finish(&self.service.options.run, &record).map_err(report_error);
        if outcome.is_err() || self.owner_has_left && saved.is_err() {
            self.stop_clients();
        }
        if let Some(mut monitor) = monitor {
            let failure = |error: &HostError| (error.kind.unwrap_or("fault"), error.to_string());
            let outcome = outcome.as_ref().map(|_| exit_code.into()).map_err(failure);
            monitor.ended(&mut self.service.board.chip, outcome);
        }
        drop(self);
        drop(program);
        Ok((saved.map_or(ExitCode::FAILURE, |()| exit_code.into()), record))
    }

    /// Says what may explain a wrong result, at the end of the run.
    fn add_hints(&mut self, has_failed: bool) {
        let Service { run_log, board, .. } = &mut self.service;
        if let Some(text) = board.chip.describe_hoisted_flags() {
            run_log.warn("hoisted-flag", &text);
        }
        if let Some(start) = board.unreached_profile() {
            let text =
                format!("the run ended before cycle {start}, so the profile is of all of it");
            run_log.warn("profile-range", &text);
        }
        if has_failed && self.has_had_wide_host && !program::was_interrupted() {
            let text = "the host has 64-bit pointers, so a struct that holds a pointer, a long or a \
                        size_t differs from the cores' one; build it with arm-linux-gnueabihf-gcc, \
                        or with gcc under `corefield host`, for the board's 32 bits";
            run_log::print("note", text);
        }
    }

    fn report_interruption(&mut self) {
        let chip = &self.service.board.chip;
        let text = format!("interrupted at cycle {}\n{}", chip.cycles(), chip.describe_cores());
        self.service.run_log.fail(Some("interrupted"), text.trim_end());
    }

    fn stop_clients(&self) {
        let stop = Reply { status: Reply::STOPPED, ..Reply::default() }.encode();
        for client in &self.clients {
            // One that has gone needs no telling.
            let _ = client.socket.send(&stop, None);
        }
    }

    fn serve_until_end(
        &mut self,
        program: &mut Option<HostProgram>,
    ) -> Result<Option<ExitStatus>, HostError> {
        let mut buffer = [0; protocol::MAX_PACKET];
        while !self.owner_has_left {
            if !self.service.board.chip.offer_pause() {
                return Err(HostError::plain("the debugger has ended the run"));
            }
            let sockets = self.clients.iter().map(|client| &client.socket).chain([&self.listener]);
            let end = program.as_ref().and_then(HostProgram::end);
            let fds: Vec<_> = sockets.map(|socket| socket.0.as_fd()).chain(end).collect();
            let is_ready = socket::wait_for(&fds, self.timeout())?;
            let count = self.clients.len();

            // From the back, because a client that leaves is removed.
            for index in (0..count).rev().filter(|&index| is_ready[index]) {
                self.serve_call(index, &mut buffer)?;
            }
            if is_ready[count] {
                self.accept_client()?;
            }
            let is_silent = !is_ready[..=count].contains(&true);
            if (is_silent || is_ready.get(count + 1) == Some(&true))
                && let Some(program) = program
                && let Some(status) = program.status()?
            {
                return Ok(Some(status));
            }
            if is_silent {
                self.on_timeout()?;
            } else {
                self.last_exchange = Instant::now();
            }
        }
        Ok(None)
    }

    fn runs_freely(&self) -> bool {
        let needs_it = |client: &Client| client.is_concurrent || client.may_be_waiting;
        self.is_unattended || self.clients.iter().any(needs_it)
    }

    fn uses_pointers(&self) -> bool {
        self.runs_freely() || self.clients.iter().any(|client| client.uses_pointers)
    }

    fn timeout(&self) -> Duration {
        match (self.runs_freely(), self.service.board.is_quiet) {
            (true, false) => Duration::ZERO,
            // Cores may be waiting for a write through a pointer, of which nothing tells.
            (true, true) => (self.last_event.elapsed() / 8).clamp(MIN_TIMEOUT, 10 * MIN_TIMEOUT),
            (false, _) if self.uses_pointers() => {
                (self.last_event.elapsed() / 2).clamp(MIN_TIMEOUT, 2 * MAX_TIMEOUT)
            }
            // Looking at a host's pointers costs far more than running the cores for a moment.
            (false, _) => (self.last_event.elapsed() / 2).clamp(20 * MIN_TIMEOUT, MAX_TIMEOUT),
        }
    }

    fn on_timeout(&mut self) -> Result<(), HostError> {
        for index in 0..self.clients.len() {
            self.detect_pointer_use(index);
            self.probe_for_spin(index);
        }
        if self.clients.is_empty()
            && !self.service.board.is_quiet
            && self.last_event.elapsed() > UNATTENDED
        {
            self.is_unattended = true;
            self.service.run_log.note_variation("the cores ran on between host programs");
        }
        self.is_unattended &= !self.service.board.is_quiet;
        if !self.runs_freely() {
            return Ok(());
        }
        self.expose_board();
        let started = Instant::now();
        let points_into_cores = self.clients.iter().any(|client| client.points_into_cores);
        if points_into_cores || self.service.board.chip.polls_external_memory() {
            self.last_exchange = started;
        }
        if self.service.run_freely(self.free_run_nanoseconds)? {
            self.last_event = Instant::now();
            let wanted =
                (self.last_exchange.elapsed() / 8).clamp(FREE_RUN_TIME, 10 * FREE_RUN_TIME);
            let growth = wanted.div_duration_f64(self.last_event - started).min(2.0);
            let length = (self.free_run_nanoseconds as f64 * growth) as u64;
            self.free_run_nanoseconds = length.max(MIN_FREE_RUN_NANOSECONDS);
        } else {
            self.free_run_nanoseconds = MIN_FREE_RUN_NANOSECONDS;
        }
        Ok(())
    }

    fn detect_pointer_use(&mut self, index: usize) {
        let runs_beside = self.runs_beside_cores();
        let client = &mut self.clients[index];
        let is_known = client.points_into_cores || client.uses_pointers && !runs_beside;
        // A client that has not called `e_init` yet has no mapping of its own.
        if !is_known && client.lifeline.is_some() {
            // Where the system does not show it, any host may have.
            let unknown =
                |_| if client.socket.is_readable() { Touched::Nothing } else { Touched::Cores };
            let touched =
                self.service.board.file.touched_by(client.process).unwrap_or_else(unknown);
            client.uses_pointers |= touched != Touched::Nothing;
            client.points_into_cores = touched == Touched::Cores;
        }
    }

    /// Whether some host may be running while the cores are.
    fn runs_beside_cores(&self) -> bool {
        self.runs_freely() || self.clients.len() > 1
    }

    /// Keeps the cores from running ahead while a host could see them rolled back.
    fn expose_board(&mut self) {
        let is_exposed =
            self.runs_beside_cores() && self.clients.iter().any(|client| client.points_into_cores);
        self.service.board.chip.set_exposed(is_exposed);
    }

    /// Lets a silent host say whether it spins on a pointer. If it cannot, the cores run freely.
    fn probe_for_spin(&mut self, index: usize) {
        let (client, board) = (&mut self.clients[index], &self.service.board);
        let can_change = !board.is_quiet || board.has_waiting_core();
        if client.is_concurrent || client.may_be_waiting || client.lifeline.is_none() {
            return;
        }
        let Some(process) = Process::with_id(client.process) else { return };
        client.uses_pointers |= process.main_thread_has_ended;
        if !client.uses_pointers || !process.is_busy && !process.has_threads {
            return;
        }
        let time = process.processor_time;
        let work = time.saturating_sub(*client.silent_from.get_or_insert(time));
        // A probe that finds nothing empties the host's page tables, so this is a recent use.
        let is_unexplained = can_change
            && work >= self.unexplained_work
            && !matches!(board.file.touched_by(client.process), Ok(Touched::Nothing));
        // It may have started its threads since its last call.
        let is_probed = client.can_probe && !process.has_threads && pointers::probe(client.process);
        if is_unexplained || !is_probed && can_change {
            client.may_be_waiting = true;
            self.unexplained_work = UNEXPLAINED_WORK_AGAIN;
            self.service.run_log.note_variation("a host used a mapped pointer");
            self.detect_pointer_use(index);
        }
    }

    fn accept_client(&mut self) -> io::Result<()> {
        if let Some((socket, process)) = self.listener.accept()? {
            let is_owner = std::mem::take(&mut self.awaits_owner);
            self.clients.push(Client {
                socket,
                process,
                is_owner,
                lifeline: None,
                uses_pointers: false,
                points_into_cores: false,
                is_concurrent: false,
                can_probe: false,
                silent_from: None,
                may_be_waiting: false,
            });
            self.is_unattended = false;
        }
        Ok(())
    }

    /// Serves one call of a client's, or removes a client that has gone.
    fn serve_call(&mut self, index: usize, buffer: &mut [u8]) -> Result<(), HostError> {
        let Some(packet) = self.clients[index].socket.receive(buffer) else {
            self.last_event = Instant::now();
            if self.clients.remove(index).is_owner {
                (self.owner_has_left, self.owner_status) = (true, 1);
                if program::was_interrupted() {
                    self.report_interruption();
                } else {
                    let text = "the host program ended without exiting";
                    self.service.run_log.fail(Some("host-died"), text);
                }
            }
            return Ok(());
        };
        let request = Request::decode(packet).ok_or_else(|| {
            HostError::new("host-link", "the host program sent a request that makes no sense")
        })?;
        let ran_freely = self.runs_freely();
        let client = &mut self.clients[index];
        client.is_concurrent |= request.is_concurrent;
        (client.can_probe, client.silent_from) = (request.can_probe, None);
        client.may_be_waiting = false;
        self.has_had_wide_host |= request.has_wide_pointers;
        if request.had_page_fault {
            self.detect_pointer_use(index);
        }
        self.expose_board();
        let caller = Caller {
            socket: &self.clients[index].socket,
            is_new: self.clients[index].lifeline.is_none(),
            is_concurrent: request.is_concurrent || self.clients.len() > 1,
            uses_pointers: self.uses_pointers(),
            runs_freely: ran_freely || self.clients.len() > 1,
        };
        let reply = self.service.answer(&request, &caller)?;
        // A host that spins beside a quiet board is asked less and less often.
        if !matches!(request.call, Call::Spin(_))
            || self.service.spinning_since.is_none()
            || !self.service.board.is_quiet
        {
            self.last_event = Instant::now();
        }

        let is_initialised = matches!(request.call, Call::Hello { .. }) && reply.status == 0;
        let (lifeline, held_end) = is_initialised.then(io::pipe).transpose()?.unzip();
        let fds = self.service.board.chip.memory_fd().zip(lifeline.as_ref().map(AsFd::as_fd));
        // If the client has died, the next look at its socket shows that.
        let _ = caller.socket.send(&reply.encode(), fds.map(<[_; 2]>::from));

        let client = &mut self.clients[index];
        client.lifeline = client.lifeline.take().or(held_end);
        if let Call::Goodbye { status } = request.call {
            if client.is_owner {
                (self.owner_has_left, self.owner_status) = (true, status);
            } else {
                self.clients.remove(index);
            }
        }
        Ok(())
    }
}
