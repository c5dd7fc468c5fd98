//! The profiler's entry type.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use corefield_fabric::{Finding, OutputError, Record, RunOptions};

use super::{
    Cause, CoreProfile, EngineProfile, FrameId, Kind, Phase, Plan, Profile, Timeline, Totals,
    bottleneck,
    frames::{Frames, Tables},
    section::SECTION,
    timeline::Rows,
    trace::{self, Trace},
};
use crate::Frame;

/// The kind of the error which says that the trace could not be written.
pub const TRACE_FAILED: &str = "trace-failed";
/// The kind of the warning which says that the trace ends early, because it grew too large.
pub const TRACE_FULL: &str = "trace-full";

/// How many phases a profile keeps, and how many functions and lines for each core.
const MOST_PHASES: usize = 512;
const CORE_FUNCTIONS: usize = 6;
const CORE_LINES: usize = 24;
/// A core has a row of the timeline for each kind of cycle but idle.
const ROWS: usize = 3;

/// Sums up the events of one run.
///
/// Causes, cores and engines are positions in the [`Plan`]'s lists; any other number panics. Each
/// cycle of a core is told twice: [`count`](Self::count) says where it went, in any order, and
/// [`span`](Self::span) or [`blend`](Self::blend) says when, in order of time for each core.
/// [`spend`](Self::spend) says both. Stalls that are counted but given no time are spread evenly
/// over the core's compute.
pub struct Profiler {
    plan: Plan,
    frames: Frames,
    /// A row of causes for each frame.
    by_frame: Vec<u64>,
    cores: Vec<CoreSums>,
    engines: Vec<EngineSums>,
    /// Cycles before this one are left out of all but the trace.
    start: u64,
    rows: Rows,
    phases: Vec<Phase>,
    trace: Option<Trace>,
    trace_finding: Option<Finding>,
}

#[derive(Clone)]
struct CoreSums {
    by_cause: Vec<u64>,
    by_frame: Vec<u64>,
}

#[derive(Clone, Default)]
struct EngineSums {
    busy: u64,
    bytes: u64,
    transfers: u64,
    free_from: u64,
}

impl Profiler {
    /// Starts a profile, and the trace if `options` ask for one.
    pub fn new(mut plan: Plan, options: &RunOptions) -> Result<Self, OutputError> {
        plan.causes.push(Cause::new("idle", Kind::Idle, ""));
        let core = CoreSums { by_cause: vec![0; plan.causes.len()], by_frame: Vec::new() };
        Ok(Self {
            frames: Frames::new(),
            by_frame: Vec::new(),
            cores: vec![core; plan.cores.len()],
            engines: vec![EngineSums::default(); plan.engines.len()],
            rows: Rows::new(ROWS * plan.cores.len() + plan.engines.len()),
            start: 0,
            phases: Vec::new(),
            trace: options.trace.as_ref().map(|path| Trace::create(path, &plan)).transpose()?,
            trace_finding: None,
            plan,
        })
    }

    /// Forgets all that it has been told, and profiles the run from cycle `start`.
    pub fn restart(&mut self, start: u64) {
        self.by_frame.fill(0);
        for core in &mut self.cores {
            core.by_cause.fill(0);
            core.by_frame.fill(0);
        }
        self.engines.fill(EngineSums { free_from: start, ..EngineSums::default() });
        self.rows = Rows::new(ROWS * self.cores.len() + self.engines.len());
        self.phases.clear();
        self.start = start;
    }

    /// Spreads `amount` active cycles over a row of the timeline.
    #[inline]
    fn add_to_row(&mut self, row: usize, cycles: Range<u64>, amount: u64) {
        let [from, to] = [cycles.start, cycles.end].map(|cycle| cycle.saturating_sub(self.start));
        if from < to {
            self.rows.add(row, from..to, amount.min(to - from));
        }
    }

    /// The number of a kernel's line. With an empty `function`, the name is read from the source when
    /// the run ends. Quick enough to call for every operation.
    #[inline]
    pub fn line_id(
        &mut self,
        function: &'static str,
        location: corefield_fabric::SourceLine,
    ) -> FrameId {
        self.frames.of_location(function, location)
    }

    /// The number of any frame. This hashes its strings, so keep the result.
    pub fn frame_id(&mut self, frame: Frame) -> FrameId {
        self.frames.of_frame(frame)
    }

    /// A core spent this many cycles at `frame`, on `cause`.
    #[inline]
    pub fn count(&mut self, core: usize, frame: FrameId, cause: usize, cycles: u64) {
        let (frame, causes) = (frame.0 as usize, self.plan.causes.len());
        if frame >= self.cores[core].by_frame.len() {
            self.make_room(core, frame);
        }
        let sums = &mut self.cores[core];
        sums.by_cause[cause] += cycles;
        sums.by_frame[frame] += cycles;
        self.by_frame[frame * causes + cause] += cycles;
    }

    #[cold]
    fn make_room(&mut self, core: usize, frame: usize) {
        self.cores[core].by_frame.resize(frame + 1, 0);
        self.by_frame.resize(self.by_frame.len().max((frame + 1) * self.plan.causes.len()), 0);
    }

    /// A core spent all of these cycles on `cause`.
    #[inline]
    pub fn span(&mut self, core: usize, cause: usize, cycles: Range<u64>) {
        let kind = self.plan.causes[cause].kind;
        if cycles.is_empty() || kind == Kind::Idle {
            return;
        }
        self.add_to_row(ROWS * core + kind as usize, cycles.clone(), cycles.end - cycles.start);
        if let Some(trace) = &mut self.trace {
            trace.span(core, Some(cause), cycles);
        }
    }

    /// A core ran through these cycles, and stalls too brief to tell apart took `stalled` of them.
    #[inline]
    pub fn blend(&mut self, core: usize, cycles: Range<u64>, stalled: u64) {
        if cycles.is_empty() {
            return;
        }
        let computed = (cycles.end - cycles.start).saturating_sub(stalled);
        self.add_to_row(ROWS * core + Kind::Compute as usize, cycles.clone(), computed);
        self.add_to_row(ROWS * core + Kind::Stall as usize, cycles.clone(), stalled);
        if let Some(trace) = &mut self.trace {
            trace.span(core, None, cycles);
        }
    }

    /// [`count`](Self::count) and [`span`](Self::span) in one.
    #[inline]
    pub fn spend(&mut self, core: usize, frame: FrameId, cause: usize, cycles: Range<u64>) {
        self.count(core, frame, cause, cycles.end.saturating_sub(cycles.start));
        self.span(core, cause, cycles);
    }

    /// An engine moved `bytes`; `name` says how, such as `DDR to OCM`. Each engine's transfers
    /// come in order, and one that overlaps the last counts from where that ended.
    #[inline]
    pub fn transfer(&mut self, engine: usize, name: &str, cycles: Range<u64>, bytes: u64) {
        let sums = &mut self.engines[engine];
        let start = cycles.start.max(sums.free_from);
        let end = cycles.end.max(start);
        (sums.bytes, sums.transfers) = (sums.bytes + bytes, sums.transfers + 1);
        (sums.busy, sums.free_from) = (sums.busy + (end - start), end);
        self.add_to_row(ROWS * self.cores.len() + engine, start..end, end - start);
        if let Some(trace) = &mut self.trace {
            trace.transfer(engine, name, start..end, bytes);
        }
    }

    /// Whether a trace is being written. Only a trace shows calls and marks.
    #[inline]
    pub fn traces(&self) -> bool {
        self.trace.is_some()
    }

    /// A core began a function, task or scope. These nest.
    pub fn enter(&mut self, core: usize, name: &str, cycle: u64) {
        if let Some(trace) = &mut self.trace {
            trace.enter(core, name, cycle);
        }
    }

    /// A core ended what it last began.
    pub fn leave(&mut self, core: usize, cycle: u64) {
        if let Some(trace) = &mut self.trace {
            trace.leave(core, cycle);
        }
    }

    /// [`enter`](Self::enter) and [`leave`](Self::leave) in one, for the function of `frame`.
    pub fn visit(&mut self, core: usize, frame: FrameId, cycles: Range<u64>) {
        if let (Some(trace), Some(name)) = (&mut self.trace, self.frames.function(frame)) {
            trace.enter(core, name, cycles.start);
            trace.leave(core, cycles.end);
        }
    }

    /// Something happened to a core in an instant, such as an interrupt.
    pub fn mark(&mut self, core: usize, name: &str, cycle: u64) {
        if let Some(trace) = &mut self.trace {
            trace.mark(core, name, cycle);
        }
    }

    /// Names a stretch of the whole run, such as a layer or a step of a solve. Phases come in
    /// order, and do not overlap.
    pub fn phase(&mut self, name: &str, cycles: Range<u64>) {
        if cycles.is_empty() {
            return;
        }
        if let Some(trace) = &mut self.trace {
            trace.phase(name, cycles.clone());
        }
        let [start, end] = [cycles.start, cycles.end].map(|cycle| cycle.saturating_sub(self.start));
        self.phases.push(Phase { name: name.to_owned(), start, end });
        if self.phases.len() == 2 * MOST_PHASES {
            self.keep_longest_phases();
        }
    }

    fn keep_longest_phases(&mut self) {
        self.phases.sort_by_key(|phase| (Reverse(phase.end - phase.start), phase.start));
        self.phases.truncate(MOST_PHASES);
        self.phases.sort_by_key(|phase| phase.start);
    }

    /// Replaces the advice on a cause.
    pub fn advise(&mut self, cause: usize, advice: &str) {
        advice.clone_into(&mut self.plan.causes[cause].advice);
    }

    /// A copy, which takes the trace with it. A chip that may run on tells the copy of what is
    /// still under way, and fills the record from that.
    #[must_use]
    pub fn fork(&mut self) -> Self {
        Self {
            plan: self.plan.clone(),
            frames: self.frames.clone(),
            by_frame: self.by_frame.clone(),
            cores: self.cores.clone(),
            engines: self.engines.clone(),
            rows: self.rows.clone(),
            start: self.start,
            phases: self.phases.clone(),
            trace: self.trace.take(),
            trace_finding: self.trace_finding.clone(),
        }
    }

    /// Adds the profile so far to `record`. The first call also ends the trace, and a failure to
    /// write that becomes a finding.
    pub fn fill_record(&mut self, totals: Totals, record: &mut Record) {
        if let Some(trace) = self.trace.take() {
            self.trace_finding = match trace.finish(totals.cycles) {
                Ok(None) => None,
                Ok(Some(cycle)) => {
                    let size = trace::LARGEST >> 20;
                    let message = format!("the trace ends near cycle {cycle}, at {size} MiB");
                    Some(Finding::warning(TRACE_FULL, message))
                }
                Err(error) => Some(Finding::new(TRACE_FAILED, error)),
            };
        }
        record.findings.extend(self.trace_finding.clone());
        let profile = serde_json::to_value(self.profile(totals));
        record.sections.insert(SECTION.to_owned(), profile.expect("a profile is plain data"));
    }

    fn profile(&mut self, totals: Totals) -> Profile {
        let Totals { cycles, loading, mut links, memories, roofline, by_layer } = totals;
        let total = cycles.saturating_sub(self.start);
        links.retain(|link| link.bytes > 0 || link.busy > 0);
        self.keep_longest_phases();
        self.rows.reach(total);
        let tables = self.frames.tables(&self.by_frame, self.plan.causes.len());
        let cores = 0..self.cores.len();
        let mut profile = Profile {
            chip: self.plan.chip.clone(),
            clock_mhz: self.plan.clock_mhz,
            total,
            start: self.start,
            loading,
            bottleneck: String::new(),
            advice: String::new(),
            causes: self.plan.causes.clone(),
            cores: cores.map(|core| self.core(core, &tables, total)).collect(),
            parts: self.plan.parts.clone(),
            engines: (0..self.engines.len()).filter_map(|at| self.engine(at, total)).collect(),
            links,
            memories,
            by_layer,
            functions: tables.functions,
            lines: tables.lines,
            files: tables.files,
            roofline,
            timeline: Timeline { step: self.rows.step(), phases: self.phases.clone() },
        };
        (profile.bottleneck, profile.advice) = bottleneck::name(&profile);
        profile
    }

    fn core(&self, core: usize, tables: &Tables, total: u64) -> CoreProfile {
        let mut cycles = self.cores[core].by_cause.clone();
        let unclaimed = total.saturating_sub(cycles.iter().sum());
        cycles[self.plan.causes.len() - 1] += unclaimed;
        let costliest = |position_of: &[Option<usize>], count| {
            let mut sums = BTreeMap::new();
            for (position, &cycles) in position_of.iter().zip(&self.cores[core].by_frame) {
                if let Some(position) = position.filter(|_| cycles > 0) {
                    *sums.entry(position).or_insert(0) += cycles;
                }
            }
            let mut sums: Vec<_> = sums.into_iter().collect();
            sums.sort_by_key(|&(_, cycles)| Reverse(cycles));
            sums.truncate(count);
            sums
        };
        let functions = costliest(&tables.function_of, CORE_FUNCTIONS);
        let lines = costliest(&tables.line_of, CORE_LINES);
        let causes = self.plan.causes.iter().zip(&cycles);
        let stalls =
            causes.filter(|(cause, _)| cause.kind == Kind::Stall).map(|(_, own)| own).sum();
        let timeline = self.rows.encode_core(ROWS * core, stalls, total);
        CoreProfile { block: self.plan.cores[core].clone(), cycles, functions, lines, timeline }
    }

    fn engine(&self, engine: usize, total: u64) -> Option<EngineProfile> {
        let EngineSums { busy, bytes, transfers, .. } = self.engines[engine];
        (transfers > 0).then(|| EngineProfile {
            engine: self.plan.engines[engine].clone(),
            busy,
            bytes,
            transfers,
            timeline: self.rows.encode(ROWS * self.cores.len() + engine, total),
        })
    }
}
