//! Puts names and lines to accesses, and turns conflicts into reports.

use corefield_observe::check::{Actor, At, Conflict, Hazard, Kind, Report, Side, Touch};

use super::{Checker, calls::Context};
use crate::{Board, layout::OFFSET_MASK};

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

    pub(super) fn is_channel(&self, actor: Actor) -> bool {
        actor.index() > self.cores.len()
    }

    fn actor_name(&self, board: &Board, actor: Actor) -> String {
        let Some(node) = self.node_of(actor) else { return "the host".to_owned() };
        let core = board.layout().core_name(self.cores[node].id);
        match self.is_channel(actor) {
            true => format!("DMA channel {} of {core}", (actor.index() - self.cores.len() - 1) % 2),
            false => core,
        }
    }

    /// One party to a report. The backtrace of a DMA channel is that of its start.
    pub fn side(&self, board: &Board, at: At, action: &str, address: Option<u32>) -> Side {
        let mut side = Side::new(self.actor_name(board, at.actor), action);
        side.backtrace = match self.node_of(at.actor) {
            Some(_) => self.calls.backtrace(at.site),
            None => self.host.backtrace(at.site),
        };
        let functions = side.backtrace.iter().map(|frame| frame.function.as_deref().unwrap_or(""));
        side.library_frames = functions.take_while(|name| name.starts_with("e_")).count();
        (side.cycle, side.address) = (Some(at.cycle), address);
        side.variable = address.and_then(|address| self.variable(board, at, address, 1));
        side
    }

    /// The name of `size` bytes at a global address, which `at` has touched.
    pub(super) fn variable(
        &self,
        board: &Board,
        at: At,
        address: u32,
        size: u32,
    ) -> Option<String> {
        let (holder, user) = (board.layout().node(address >> 20), self.node_of(at.actor));
        let own = if holder.is_some() { address & OFFSET_MASK } else { address };
        if let Some(node) = self.stack_owner(board, address) {
            let (core, program) = (&self.cores[node], board.program(node)?);
            let now = core.last.map(|step| core.at(&step).site);
            let sites = (user == Some(node)).then_some(at.site).into_iter().chain(now);
            let mut levels = sites.flat_map(|site| self.calls.levels(site));
            if let Some(name) =
                levels.find_map(|(pc, call)| program.local_at(own, size, pc, call.sp))
            {
                return Some(name);
            }
        }
        let program = match (holder, user) {
            (Some(node), _) => board.program(node),
            (None, Some(_)) => self.calls.program(Context::of(at.site).0),
            (None, None) => (0..self.cores.len()).find_map(|node| board.program(node)),
        };
        program?.variable_at(own, size)
    }

    /// Reports what the detector has found. With `is_same`, the write in hand changed nothing.
    #[inline]
    pub(super) fn report_conflicts(&mut self, board: &Board, is_same: bool) {
        if self.detector.has_conflicts() {
            for conflict in self.detector.take_conflicts() {
                self.report_conflict(board, &conflict, is_same);
            }
        }
    }

    fn report_conflict(&mut self, board: &Board, conflict: &Conflict, is_same: bool) {
        let Conflict { hazard, address, first, second, .. } = *conflict;
        let is_own = self.node_of(first.at.actor) == self.node_of(second.at.actor);
        let has_had_time = second.at.cycle.saturating_sub(first.at.cycle) > READ_BACK_CYCLES;
        // The C library keeps its variables in external memory, and counts on reading them back.
        let is_external = board.layout().external().contains(&address);
        if hazard == Hazard::Unconfirmed && is_own && (has_had_time || is_external) {
            return;
        }
        let is_host_read = |touch: &Touch| touch.at.actor == self.host.actor && !touch.writes;
        if let Some(read) = [first, second].into_iter().find(is_host_read) {
            return self.suspect(board, conflict, read.at.site);
        }
        let may_be_harmless = is_same && first.writes && second.writes;
        if self.conflicts_seen.insert((conflict.key(), may_be_harmless)) {
            let report = self.describe_conflict(board, conflict);
            match may_be_harmless {
                true => self.unless_polled.push((address, report)),
                false => self.findings.add(report),
            }
        }
    }

    pub(super) fn describe_conflict(&self, board: &Board, conflict: &Conflict) -> Report {
        let Conflict { hazard, address, first, second, .. } = *conflict;
        let [mut a, mut b] = [first, second].map(|Touch { at, writes, .. }| {
            self.side(board, at, if writes { "writes" } else { "reads" }, Some(address))
        });
        a.variable = a.variable.or(b.variable.take());
        b.variable.clone_from(&a.variable);
        let actors = [first.at.actor, second.at.actor];
        let has_dma = actors.iter().any(|&actor| self.is_channel(actor));
        let is_own = self.node_of(actors[0]) == self.node_of(actors[1]);
        let report = match hazard {
            Hazard::Race => Report::race(a, b).help(match () {
                () if has_dma && is_own => {
                    "wait for the channel with e_dma_wait, or for its interrupt, before touching \
                     its buffers or its descriptor"
                }
                () if actors.contains(&self.host.actor) => {
                    "let one side set a flag when it is done, and the other poll that flag first; \
                     give a core its data before starting it"
                }
                () => {
                    "let one side set a flag when it is done and the other poll it, put a barrier \
                     between them, or hold a mutex around both"
                }
            }),
            _ => ordering(
                a,
                b,
                hazard,
                is_own,
                has_dma,
                board.layout().node(address >> 20).is_none(),
            ),
        };
        match has_dma {
            true => report.note("a DMA channel's line is the one that started it"),
            false => report,
        }
    }
}

fn ordering(
    write: Side,
    next: Side,
    hazard: Hazard,
    is_own: bool,
    has_dma: bool,
    is_external: bool,
) -> Report {
    let (object, verb) = (write.object(), &next.action);
    let when = if hazard == Hazard::Overtaken { "has" } else { "is sure to have" };
    let whose = if write.actor == next.actor {
        "its own write".to_owned()
    } else {
        format!("the write by {}", write.actor)
    };
    let headline = format!("{} {verb} {object} before {whose} {when} arrived", next.actor);
    let (note, help) = match (is_own, has_dma) {
        (true, true) => (
            "a channel is idle once its last request has left, not once the data is there"
                .to_owned(),
            "set E_DMA_MSGMODE in the descriptor, or poll the last word of the data",
        ),
        (true, false) => (
            "reads and writes travel on different meshes, so a read can overtake a write"
                .to_owned(),
            "poll until the value that was written shows, or keep a local copy of it",
        ),
        (false, _) => (
            format!(
                "the signal that orders the two did not follow the data to {}, and only writes to \
                 one destination arrive in order",
                if is_external { "external memory" } else { "its core" }
            ),
            "put the flag in the same memory as the data, or let the writer poll for its last \
             write before it signals",
        ),
    };
    Report::new(Kind::Ordering, headline).side(write).side(next).note(note).help(help)
}
