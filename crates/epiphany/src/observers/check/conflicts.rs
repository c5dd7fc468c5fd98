//! Puts names and lines to accesses, and turns conflicts into reports.

use corefield_observe::check::{Actor, At, Conflict, Hazard, Report, Side};

use super::{Agent, Checker, calls::Context};
use crate::layout::OFFSET_MASK;

/// A core's write is taken to have arrived when the core reads it back this many cycles later.
const READ_BACK_CYCLES: u64 = 1024;

impl Checker {
    /// The node of a core or a channel.
    pub(super) fn node_of(&self, actor: Actor) -> Option<usize> {
        match actor.index().checked_sub(self.cores.len()) {
            None => Some(actor.index()),
            Some(0) => None,
            Some(channel) => Some((channel - 1) / 2),
        }
    }

    /// The actor of a core or the host.
    pub(super) fn program_actor(&self, agent: Agent) -> Option<Actor> {
        match agent {
            Agent::Core(node) => Some(self.cores[usize::from(node)].actor),
            _ => (agent == Agent::Host).then_some(self.host.actor),
        }
    }

    pub(super) fn is_channel(&self, actor: Actor) -> bool {
        actor.index() > self.cores.len()
    }

    fn actor_name(&self, actor: Actor) -> String {
        let Some(node) = self.node_of(actor) else { return "the host".to_owned() };
        let core = self.layout.core_name(self.cores[node].id);
        match self.is_channel(actor) {
            true => format!("DMA channel {} of {core}", (actor.index() - self.cores.len() - 1) % 2),
            false => core,
        }
    }

    /// One party to a report. The backtrace of a DMA channel is that of its start.
    pub fn side(&self, at: At, action: &str, address: Option<u32>) -> Side {
        let mut side = Side::new(self.actor_name(at.actor), action);
        side.backtrace = match self.node_of(at.actor) {
            Some(_) => self.calls.backtrace(at.location),
            None => self.host.backtrace(at.location),
        };
        let functions = side.backtrace.iter().map(|frame| frame.function.as_deref().unwrap_or(""));
        side.library_frames = functions.take_while(|name| name.starts_with("e_")).count();
        (side.cycle, side.address) = (Some(at.cycle), address);
        side.variable = address.and_then(|address| self.variable(at, address, 1));
        side
    }

    /// The name of `size` bytes at a global address, which `at` has touched.
    pub(super) fn variable(&self, at: At, address: u32, size: u32) -> Option<String> {
        let (holder, user) = (self.layout.node(address >> 20), self.node_of(at.actor));
        let own = if holder.is_some() { address & OFFSET_MASK } else { address };
        if let Some(node) = self.stack_owner(address) {
            let (core, program) = (&self.cores[node], self.programs[node].as_ref()?);
            let now = core.last.map(|entry| core.at(&entry).location);
            let locations = (user == Some(node)).then_some(at.location).into_iter().chain(now);
            let mut levels = locations.flat_map(|location| self.calls.levels(location));
            if let Some(name) =
                levels.find_map(|(pc, call)| program.local_at(own, size, pc, call.sp))
            {
                return Some(name);
            }
        }
        let program = match (holder, user) {
            (Some(node), _) => self.programs[node].as_ref(),
            (None, Some(_)) => self.calls.program(Context::of(at.location).0),
            (None, None) => self.programs.iter().flatten().next(),
        };
        program?.variable_at(own, size)
    }

    /// Reports what the detector has found. With `is_same`, the latest write has changed nothing.
    #[inline]
    pub(super) fn report_conflicts(&mut self, is_same: bool) {
        if self.detector.has_conflicts() {
            for conflict in self.detector.take_conflicts() {
                self.report_conflict(&conflict, is_same);
            }
        }
    }

    fn report_conflict(&mut self, conflict: &Conflict, is_same: bool) {
        let Conflict { hazard, address, accesses: [(first, _), (second, _)] } = *conflict;
        let is_own = self.node_of(first.actor) == self.node_of(second.actor);
        let has_had_time = second.cycle.saturating_sub(first.cycle) > READ_BACK_CYCLES;
        // The C library keeps its variables in external memory, and counts on reading them back.
        let is_external = self.layout.external().contains(&address);
        if hazard == Hazard::Unconfirmed && is_own && (has_had_time || is_external) {
            return;
        }
        if let Some(read) = conflict.read().filter(|read| read.actor == self.host.actor) {
            return self.hold_host_read(conflict, read.location);
        }
        // Several cores may raise one flag, by writing the same value to it.
        let may_be_harmless = is_same && conflict.read().is_none();
        if self.conflicts_seen.insert((conflict.key(), may_be_harmless)) {
            let report = self.describe_conflict(conflict);
            match may_be_harmless {
                true => self.flags.hold(Some(address), report),
                false => self.findings.add(report),
            }
        }
    }

    pub(super) fn describe_conflict(&self, conflict: &Conflict) -> Report {
        let Conflict { hazard, address, accesses } = *conflict;
        let [mut a, mut b] = conflict.sides(|at, verb| self.side(at, verb, Some(address)));
        a.variable = a.variable.or(b.variable.take());
        b.variable.clone_from(&a.variable);
        let actors = accesses.map(|(at, _)| at.actor);
        let is_external = self.layout.node(address >> 20).is_none();
        let has_dma = actors.iter().any(|&actor| self.is_channel(actor));
        let is_own = self.node_of(actors[0]) == self.node_of(actors[1]);
        let report = match hazard {
            Hazard::Race if has_dma && is_own => Report::race(a, b).help(
                "wait for the channel with e_dma_wait, or for its interrupt, before touching its \
                 buffers or its descriptor",
            ),
            Hazard::Race if actors.contains(&self.host.actor) => Report::race(a, b).help(
                "let one side set a flag when it is done, and the other poll that flag first; give \
                 a core its data before starting it",
            ),
            Hazard::Race => Report::race(a, b).help(
                "let one side set a flag when it is done and the other poll it, put a barrier \
                 between them, or hold a mutex around both",
            ),
            _ if is_own && has_dma => Report::ordering(a, b, hazard)
                .note(
                    "a channel is idle once its last request has left, not once the data is there",
                )
                .help("set E_DMA_MSGMODE in the descriptor, or poll the last word of the data"),
            _ if is_own => Report::ordering(a, b, hazard)
                .note("reads and writes travel on different meshes, so a read can overtake a write")
                .help("poll until the value that was written shows, or keep a local copy of it"),
            _ => Report::ordering(a, b, hazard)
                .note(format!(
                    "the signal that orders the two did not follow the data to {}, and only writes \
                     to one destination arrive in order",
                    if is_external { "external memory" } else { "its core" }
                ))
                .help(
                    "put the flag in the same memory as the data, or let the writer poll for its \
                     last write before it signals",
                ),
        };
        match has_dma {
            true => report.note("a DMA channel's line is the one that started it"),
            false => report,
        }
    }
}
