//! The loop that serves host programs, and lets the cores run when no call will make them.

use std::{
    io::{self, PipeWriter},
    os::fd::AsFd,
    process::{ExitCode, ExitStatus},
    time::{Duration, Instant},
};

use corefield_epiphany::debug::{Controls, Monitor};
use corefield_fabric::report_error;

use crate::{
    HostError, HostOptions,
    calls::{Caller, Service},
    error::Failure,
    program::{self, HostProgram},
    protocol::{self, Call, Reply, Request},
    socket::{self, Socket},
};

/// While the cores run freely, they stop about this often, to hear calls and notice writes.
const FREE_RUN_TIME: Duration = Duration::from_micros(200);
const MIN_FREE_RUN_CYCLES: u64 = 20_000;
/// The shortest and longest waits for a silent host, after which its pointers are looked at.
const MIN_PATIENCE: Duration = Duration::from_micros(100);
const MAX_PATIENCE: Duration = Duration::from_millis(20);
/// With no host program for this long, a person is at the prompt, and expects the cores to go on.
const UNATTENDED: Duration = Duration::from_secs(1);

struct Client {
    socket: Socket,
    process: i32,
    /// In a run without `corefield host`, the program that started the simulator.
    is_owner: bool,
    /// The client gets a signal when this closes.
    lifeline: Option<PipeWriter>,
    /// It may read and write memory with no call: it has used a pointer, or it has company.
    acts_unseen: bool,
}

pub(crate) struct Session<'a> {
    listener: Socket,
    clients: Vec<Client>,
    service: Service<'a>,
    /// When a host last made a call, or the cores last did something of their own accord.
    last_event: Instant,
    free_run_cycles: u64,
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
            free_run_cycles: MIN_FREE_RUN_CYCLES,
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
    ) -> Result<ExitCode, HostError> {
        match monitor {
            Some(monitor) => Controls(&mut self.service.board.chip).attach(monitor),
            None => program::leave_interrupts_to_host(),
        }
        self.awaits_owner = program.is_none();
        let outcome = self.serve_until_end(&mut program);
        let monitor = Controls(&mut self.service.board.chip).detach();
        if monitor.as_ref().is_some_and(|monitor| monitor.has_left()) {
            self.stop_clients();
            return Ok(ExitCode::FAILURE);
        }
        let exit_code = match &outcome {
            Ok(None) => 0,
            Ok(Some(status)) => {
                if let Some(text) =
                    program.as_ref().and_then(|program| program.describe_death(*status))
                {
                    self.service.account.fail(Some("host-died"), &text);
                } else if !status.success() && program::was_interrupted() {
                    self.report_interruption();
                }
                program::exit_code(*status)
            }
            Err(error) => {
                self.service.account.fail(error.kind, &error.to_string());
                1
            }
        };
        let ending = outcome.as_ref().map(|status| status.map(|_| exit_code.into()));
        self.service.account.ending = ending.map_err(ToString::to_string);
        // A host that was started directly is still waiting, so the record is there when it ends.
        let saved = self.service.save_record().map_err(report_error);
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
        Ok(saved.map_or(ExitCode::FAILURE, |()| exit_code.into()))
    }

    fn report_interruption(&mut self) {
        let chip = &self.service.board.chip;
        let text = format!("interrupted at cycle {}\n{}", chip.cycles(), chip.describe_cores());
        self.service.account.fail(Some("interrupted"), text.trim_end());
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
            if !Controls(&mut self.service.board.chip).offer_pause() {
                return Err(HostError::plain("the debugger has ended the run"));
            }
            let sockets = self.clients.iter().map(|client| &client.socket).chain([&self.listener]);
            let end = program.as_ref().and_then(HostProgram::end);
            let fds: Vec<_> = sockets.map(AsFd::as_fd).chain(end).collect();
            let is_ready = socket::wait_for(&fds, self.patience())?;
            let count = self.clients.len();

            // From the back, because a client that leaves is removed.
            for index in (0..count).rev().filter(|&index| is_ready[index]) {
                self.hear(index, &mut buffer)?;
                self.last_event = Instant::now();
            }
            if is_ready[count] {
                self.admit()?;
            }
            let is_silent = !is_ready[..=count].contains(&true);
            if (is_silent || is_ready.get(count + 1) == Some(&true))
                && let Some(program) = program
                && let Some(status) = program.status()?
            {
                return Ok(Some(status));
            }
            if is_silent {
                self.use_silence()?;
            }
        }
        Ok(None)
    }

    fn runs_freely(&self) -> bool {
        self.is_unattended || self.clients.iter().any(|client| client.acts_unseen)
    }

    fn patience(&self) -> Duration {
        match (self.runs_freely(), self.service.board.is_still) {
            (true, false) => Duration::ZERO,
            // Cores may be waiting for a write through a pointer, of which nothing tells.
            (true, true) => (self.last_event.elapsed() / 8).clamp(MIN_PATIENCE, 10 * MIN_PATIENCE),
            // Looking at a host's pointers costs far more than running the cores for a moment.
            (false, _) => (self.last_event.elapsed() / 2).clamp(20 * MIN_PATIENCE, MAX_PATIENCE),
        }
    }

    fn use_silence(&mut self) -> Result<(), HostError> {
        for index in 0..self.clients.len() {
            self.look_at_pointers(index);
        }
        if self.clients.is_empty()
            && !self.service.board.is_still
            && self.last_event.elapsed() > UNATTENDED
        {
            self.is_unattended = true;
            self.service.account.note_variation("the cores ran on between host programs");
        }
        self.is_unattended &= !self.service.board.is_still;
        if !self.runs_freely() {
            return Ok(());
        }
        let started = Instant::now();
        if self.service.run_freely(self.free_run_cycles)? {
            self.last_event = Instant::now();
            let growth = FREE_RUN_TIME.div_duration_f64(self.last_event - started).min(2.0);
            let cycles = (self.free_run_cycles as f64 * growth) as u64;
            self.free_run_cycles = cycles.max(MIN_FREE_RUN_CYCLES);
        } else {
            self.free_run_cycles = MIN_FREE_RUN_CYCLES;
        }
        Ok(())
    }

    fn look_at_pointers(&mut self, index: usize) {
        let client = &mut self.clients[index];
        // A client that has not been greeted yet has no mapping of its own.
        if client.acts_unseen || client.lifeline.is_none() {
            return;
        }
        let reason = match self.service.board.file.is_touched_by(client.process) {
            Ok(false) => return,
            Ok(true) => "a host used a mapped pointer",
            // The host has just died.
            Err(_) if client.socket.has_news() => return,
            Err(_) => "a host may have used a mapped pointer, which the system does not show",
        };
        client.acts_unseen = true;
        self.service.account.note_variation(reason);
    }

    fn admit(&mut self) -> io::Result<()> {
        if let Some((socket, process)) = self.listener.accept()? {
            let is_owner = std::mem::take(&mut self.awaits_owner);
            self.clients.push(Client {
                socket,
                process,
                is_owner,
                lifeline: None,
                acts_unseen: false,
            });
            self.is_unattended = false;
        }
        Ok(())
    }

    /// Serves one call of a client's, or sees it off.
    fn hear(&mut self, index: usize, buffer: &mut [u8]) -> Result<(), HostError> {
        let Some(packet) = self.clients[index].socket.receive(buffer) else {
            if self.clients.remove(index).is_owner {
                self.owner_has_left = true;
                if program::was_interrupted() {
                    self.report_interruption();
                } else {
                    let text = "the host program ended without exiting";
                    self.service.account.fail(Some("host-died"), text);
                }
            }
            return Ok(());
        };
        let request = Request::decode(packet).ok_or_else(|| {
            HostError::new("host-link", "the host program sent a request that makes no sense")
        })?;
        self.clients[index].acts_unseen |= request.has_company;
        if request.had_page_fault {
            self.look_at_pointers(index);
        }
        let caller = Caller {
            socket: &self.clients[index].socket,
            is_new: self.clients[index].lifeline.is_none(),
            has_company: request.has_company || self.clients.len() > 1,
            may_have_used_pointer: self.runs_freely(),
        };
        let reply = match self.service.answer(&request, &caller) {
            Ok(reply) => reply,
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Errno(status)) => Reply { status, ..Reply::default() },
            Err(Failure::Refused(message)) => {
                self.service.account.note("host-error", &message);
                Reply { status: Reply::REFUSED, payload: message.into(), ..Reply::default() }
            }
        };

        let is_greeted = matches!(request.call, Call::Hello { .. }) && reply.status == 0;
        let (lifeline, held_end) = is_greeted.then(io::pipe).transpose()?.unzip();
        let fds = self.service.board.chip.memory_fd().zip(lifeline.as_ref().map(AsFd::as_fd));
        // If the client has died, the next look at its socket shows that.
        let _ = caller.socket.send(&reply.encode(), fds.map(<[_; 2]>::from));
        self.service.follow_reply(&caller)?;

        let client = &mut self.clients[index];
        client.lifeline = client.lifeline.take().or(held_end);
        if matches!(request.call, Call::Goodbye) {
            self.owner_has_left |= client.is_owner;
            if !client.is_owner {
                self.clients.remove(index);
            }
        }
        Ok(())
    }
}
