//! Telling the user what the cores are doing, and what went wrong.

mod deadlock;
mod endings;
mod host;

use corefield_fabric::{Finding, Record};
use serde_json::json;

use super::{
    Activity, Board,
    tile::{Halt, State, Tile},
};
use crate::{Error, cpu::registers::status, isa::LR};

const MAX_WARNINGS: usize = 100;
/// The most kinds of core that one message describes, and the most cores that it names of each.
const MAX_LINES: usize = 16;
const MAX_NAMED: usize = 4;
const DEADLOCK: &str = "cores are waiting, and nothing is left that could wake them";

/// What a core is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CoreState {
    /// Not started, or asleep until an interrupt.
    Idle,
    /// Executing instructions.
    Running,
    /// In a loop that only a write by somebody else can end.
    Polling,
    /// In a loop that reads no memory.
    Looping,
    /// Stopped by the host, a breakpoint or a fault, or held in reset.
    Halted,
    /// Its program ended with this status.
    Exited(i32),
}

impl Tile {
    pub(super) fn core_state(&self) -> CoreState {
        match (self.halt, self.state) {
            (Some(Halt::Exited(status)), _) => CoreState::Exited(status),
            (Some(_), _) => CoreState::Halted,
            (None, State::Parked(it)) if it.spin.polled.is_some() => CoreState::Polling,
            (None, State::Parked(_)) => CoreState::Looping,
            _ if self.core.cpu.is_active() || self.core.cpu.interrupt_due() => CoreState::Running,
            _ => CoreState::Idle,
        }
    }

    fn waits_at_barrier(&self) -> bool {
        self.core_state() == CoreState::Idle && self.core.cpu.status & status::WAND != 0
    }

    /// `pc`, with its symbol and source line where the program has them.
    fn locate(&self, pc: u32) -> String {
        format!(
            "pc {pc:#010x}{}",
            self.program.as_ref().map(|program| program.locate(pc)).unwrap_or_default()
        )
    }

    fn describe(&self) -> String {
        let cpu = &self.core.cpu;
        let doing = match (self.core_state(), self.state) {
            (CoreState::Exited(status), _) => return format!("exited with status {status}"),
            (CoreState::Polling, State::Parked(it)) => {
                let address = it.spin.polled.unwrap_or_default();
                let name = self.program.as_ref().and_then(|program| program.symbol_at(address));
                format!(
                    "waiting for {address:#010x}{} to change",
                    name.map(|name| format!(" ({name})")).unwrap_or_default()
                )
            }
            _ if self.waits_at_barrier() => "waiting at a WAND barrier".to_owned(),
            (CoreState::Idle, _) => "idle".to_owned(),
            (CoreState::Looping, _) => "in an endless loop".to_owned(),
            (CoreState::Halted, _) => "halted".to_owned(),
            _ => "running".to_owned(),
        };
        format!("{doing} at {}", self.locate(cpu.pc))
    }
}

impl Board {
    /// What the core with this id is doing.
    pub fn core_state(&self, id: u32) -> Option<CoreState> {
        Some(self.tiles[self.layout.node(id)?].core_state())
    }

    /// Instructions executed by all cores, the skipped turns of polling loops included.
    pub fn instructions(&self) -> u64 {
        self.tiles.iter().map(|node| node.core.cpu.instructions).sum()
    }

    /// How many of them ran as translated code.
    pub fn translated_instructions(&self) -> u64 {
        self.tiles.iter().map(|node| node.core.code.instructions).sum()
    }

    /// The warnings given since the last call. The record lists them all.
    pub fn take_warnings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.new_warnings)
    }

    /// Says where each core that has run is and what it waits for: an indented line for each
    /// set of cores that are alike.
    pub fn describe_cores(&self) -> String {
        self.describe_nodes(self.used_nodes())
    }

    fn describe_nodes<'a>(&self, nodes: impl Iterator<Item = &'a Tile>) -> String {
        let mut kinds: Vec<(String, Vec<u32>)> = Vec::new();
        for node in nodes {
            let (text, id) = (node.describe(), node.core.cpu.id);
            match kinds.iter_mut().find(|(known, _)| *known == text) {
                Some((_, cores)) => cores.push(id),
                None => kinds.push((text, vec![id])),
            }
        }
        let line = |(text, ids): &(String, Vec<u32>)| format!("  {}: {text}", self.name_cores(ids));
        let mut lines: Vec<String> = kinds.iter().take(MAX_LINES).map(line).collect();
        let rest: usize = kinds.iter().skip(MAX_LINES).map(|(_, cores)| cores.len()).sum();
        lines.extend((rest > 0).then(|| format!("  and {rest} more cores")));
        lines.join("\n")
    }

    fn name_cores(&self, ids: &[u32]) -> String {
        let named: Vec<String> =
            ids.iter().take(MAX_NAMED).map(|id| format!("{id:#05x}")).collect();
        match ids.len() {
            1 => self.layout.core_name(ids[0]),
            ..=MAX_NAMED => format!("cores {}", named.join(", ")),
            count => format!("cores {} and {} more", named.join(", "), count - MAX_NAMED),
        }
    }

    /// Adds the cycles, instructions, findings and the list of cores to `record`.
    pub fn fill_record(&self, record: &mut Record) {
        (record.cycles, record.instructions) = (Some(self.cycles()), Some(self.instructions()));
        record.seconds = Some(self.cycles() as f64 / (self.clock_mhz() * 1e6));
        let status = |node: &Tile| match node.core_state() {
            CoreState::Exited(status) => Some(status),
            _ => None,
        };
        // The first that is not 0, if there is one.
        record.exit_status = self.used_nodes().filter_map(status).min_by_key(|&status| status == 0);
        record.findings.extend(self.findings.iter().cloned());
        if let Some(last) = record.findings.last_mut().filter(|last| last.kind == "deadlock") {
            last.details = self.wait_details(None);
        }
        let core = |node: &Tile| {
            let (state, status) = match node.core_state() {
                CoreState::Exited(status) => ("exited".to_owned(), Some(status)),
                state => (format!("{state:?}").to_lowercase(), None),
            };
            let cpu = &node.core.cpu;
            json!({
                "id": cpu.id,
                "cycles": node.last_active,
                "instructions": cpu.instructions,
                "state": state,
                "exit_status": status,
            })
        };
        record.sections.insert("cores".to_owned(), self.used_nodes().map(core).collect());
        let skipped: u64 = self.tiles.iter().map(|tile| tile.skipped_instructions).sum();
        record.sections.insert("skipped_instructions".to_owned(), skipped.into());
        self.record_observations(record);
    }

    fn used_nodes(&self) -> impl Iterator<Item = &Tile> {
        self.tiles.iter().filter(|node| node.last_active > 0 || node.core.cpu.is_active())
    }

    pub(super) fn all_exited(&self) -> bool {
        self.used_nodes().all(|node| matches!(node.halt, Some(Halt::Exited(_))))
    }

    /// Decides how a run that has stopped came out.
    pub(super) fn conclude(
        &mut self,
        activity: Activity,
        max_cycles: Option<u64>,
    ) -> Result<i32, Error> {
        let states: Vec<CoreState> = self.used_nodes().map(Tile::core_state).collect();
        let statuses = || {
            states.iter().filter_map(|state| {
                if let CoreState::Exited(status) = state { Some(*status) } else { None }
            })
        };
        let only_loops = statuses().next().is_none() && states.contains(&CoreState::Looping);
        let failure = |kind, headline: &str| {
            Err(Error::new(kind, format!("{headline}\n{}", self.describe_cores())))
        };
        if activity == Activity::Quiet {
            if states.contains(&CoreState::Halted) {
                return failure("breakpoint", "a core has halted, and nothing will resume it");
            }
            if states.contains(&CoreState::Polling) || self.tiles.iter().any(Tile::waits_at_barrier)
            {
                let (cores, waits) = (self.describe_cores(), self.describe_waits(None));
                return Err(Error::new(
                    "deadlock",
                    format!("deadlock: {DEADLOCK}\n{cores}\n{waits}"),
                ));
            }
        }
        if activity == Activity::Quiet
            && let Some(text) = self.describe_hoisted_flags()
        {
            return Err(Error::new("deadlock", format!("deadlock: {text}")));
        }
        if activity == Activity::Running || only_loops && max_cycles.is_some() {
            let limit = max_cycles.unwrap_or(self.cycles());
            let error = failure(
                "cycle-limit",
                &format!("still running at the limit of {limit} cycles (--max-cycles)"),
            );
            self.scheduler.skip_to(limit);
            return error;
        }
        if only_loops {
            let message = format!(
                "no core exited; a loop that reads no memory counts as the end\n{}",
                self.describe_cores()
            );
            self.warn("no-exit", 0, |_| message);
        } else if let Some(message) = self.describe_stops_in_main() {
            self.warn("no-exit", 0, |_| message);
        }
        if let Some(node) = self.tiles.iter().position(|node| {
            node.core_state() == CoreState::Idle && node.core.cpu.has_blocked_interrupt()
        }) {
            let problem = "idle for ever, since interrupts are off or a handler has not returned; \
                           a program starts inside the reset handler, and leaves it with RTI";
            self.warn_at(node, self.tiles[node].core.cpu.pc, "blocked-interrupt", problem);
        }
        Ok(statuses().find(|&status| status != 0).unwrap_or(0))
    }

    /// `problem`, with the core and the place in its program.
    fn message_at(&self, node: usize, pc: u32, problem: &str) -> String {
        let node = &self.tiles[node];
        let (name, cycle) = (self.layout.core_name(node.core.cpu.id), node.core.cpu.cycle);
        format!("{problem}\n  on {name}, cycle {cycle}, at {}", node.locate(pc))
    }

    /// Halts a core at the instruction that went wrong.
    pub(super) fn fault(
        &mut self,
        node: usize,
        pc: u32,
        kind: &'static str,
        problem: &str,
    ) -> Error {
        let mut message = self.message_at(node, pc, problem);
        let this = &mut self.tiles[node];
        if this.core.view.fetch(pc).is_err() {
            // The jump itself is long gone, but a call leaves its trace in the link register.
            message += &format!(
                "\n  the last call returns to {}",
                this.locate(this.core.cpu.r[usize::from(LR)])
            );
        }
        (this.halt, this.core.cpu.pc) = (Some(Halt::Debug), pc);
        Error::new(kind, message)
    }

    /// Gives a warning, once for each kind and `place`.
    pub(super) fn warn(
        &mut self,
        kind: &'static str,
        place: u32,
        message: impl FnOnce(&Self) -> String,
    ) {
        if self.warned.len() < MAX_WARNINGS && self.warned.insert((kind, place)) {
            let warning = Finding::warning(kind, message(self));
            self.findings.push(warning.clone());
            self.new_warnings.push(warning);
        }
    }

    /// Warns about the instruction at `pc`.
    pub(super) fn warn_at(&mut self, node: usize, pc: u32, kind: &'static str, problem: &str) {
        self.warn(kind, pc, |board| board.message_at(node, pc, problem));
    }
}
