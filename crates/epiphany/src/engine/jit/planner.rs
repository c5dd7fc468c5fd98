//! Chooses the code of a region from the profile, and works out its timing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::RangeInclusive,
};

use rustc_hash::FxHashMap;

use super::{
    plan::{Control, Edge, Head, Leave, Point, Trace, TraceGraph, TraceOp},
    profile::{MAX_TARGETS, Profile},
    region::EntryKey,
    source::Source,
    state::{FlagOrigins, Mode},
};
use crate::{
    cpu::{
        registers::{self, config},
        timers,
    },
    engine::{Rules, SpinTrials, View, spin},
    isa::{self, Condition, Instruction, Op},
    memory::Ram,
};

const MAX_TRACE_STEPS: usize = 200;
/// The most traces at one address that differ in where their flags are.
const MAX_FLAG_VERSIONS: u32 = 2;
/// An inner loop that makes this many turns each time is worth its own choice of host registers.
const MANY_TURNS: u32 = 6;

pub(super) struct Planner<'a> {
    pub view: &'a View,
    pub polls: &'a SpinTrials,
    pub profile: &'a Profile,
    pub rules: &'a mut Rules,
    /// Edges seen fewer times are left out.
    pub min_count: u32,
    /// Counts stop growing once code is translated, so higher ones mean no more than this.
    pub max_weight: u32,
    pub max_steps: usize,
    /// Whether an entry is to be left to another region.
    pub is_taken_over: &'a dyn Fn(&EntryKey) -> bool,
}

/// What stays the same throughout one region.
struct Scope<'a> {
    ram: &'a Ram,
    root: EntryKey,
    /// The encodings that have been read, by address.
    code: BTreeMap<u32, u32>,
}

impl Scope<'_> {
    fn key(&self, Head { pc, pipeline, mode, .. }: Head) -> EntryKey {
        EntryKey { pc, pipeline, mode, ..self.root }
    }

    fn starts_hardware_loop(&self, pc: u32) -> bool {
        self.root.hardware_loop.is_some_and(|(start, _)| start == pc)
    }
}

impl Planner<'_> {
    /// Plans a region from `root`, hottest paths first. It may count on AVS being set if the core
    /// `has_overflowed`.
    pub fn plan(mut self, root: EntryKey, has_overflowed: bool) -> Option<TraceGraph> {
        let ram = self.view.near(root.pc, 2)?;
        let mut scope = Scope { ram, root, code: BTreeMap::new() };
        let (mut traces, mut heads, mut entries) = (Vec::new(), FxHashMap::default(), Vec::new());
        let EntryKey { pc, pipeline, mode, .. } = root;
        let mut wanted = vec![Head { pc, pipeline, mode, flags: FlagOrigins::default() }];
        let mut queue = BinaryHeap::from([(self.max_weight, Reverse(0))]);
        let (mut steps, mut versions) = (0, FxHashMap::<Head, u32>::default());
        while let Some((weight, Reverse(index))) = queue.pop().filter(|_| steps < self.max_steps) {
            let (head, plain) = (wanted[index], wanted[index].with_flags_stored());
            if heads.contains_key(&head) {
                continue;
            }
            if head != plain {
                let count = versions.entry(plain).or_default();
                *count += 1;
                if *count > MAX_FLAG_VERSIONS {
                    continue;
                }
            }
            let trace = self.trace(head, weight, &mut scope);
            if trace.steps.is_empty() {
                continue;
            }
            for edge in trace.edges().filter(|edge| edge.leave == Leave::Onward && edge.count > 0) {
                // The core comes back with its flags stored, after a pause there.
                for head in [edge.head().with_flags_stored(), edge.head()] {
                    queue.push((edge.count.min(self.max_weight), Reverse(wanted.len())));
                    wanted.push(head);
                }
            }
            let follows_jump = head.pipeline.is_refilling() || scope.starts_hardware_loop(head.pc);
            if head == plain && (index == 0 || follows_jump || trace.polls()) {
                entries.push((scope.key(head), traces.len()));
            }
            steps += trace.steps.len();
            heads.insert(head, traces.len());
            traces.push(trace);
        }
        let source = Source::new(&traces, &scope.code, ram, root.tracking, has_overflowed);
        let inner_loops = self.inner_loops(&traces);
        let mut plan = TraceGraph { traces, entries, inner_loops, source, heads };
        plan.find_horizons();
        (!plan.traces.is_empty()).then_some(plan)
    }

    /// The loops that hold no other and no call, and that make many turns each time.
    fn inner_loops(&self, traces: &[Trace]) -> Vec<RangeInclusive<u32>> {
        // By the first address of each loop: its last, and whether it makes many turns.
        let (mut loops, mut calls) = (BTreeMap::<u32, (u32, bool)>::new(), Vec::new());
        for step in traces.iter().flat_map(|trace| &trace.steps) {
            let pc = step.before.pc;
            let (head, is_long) = match (&step.loop_back, &step.control, step.insn.op) {
                (Some(edge), ..) => (edge.to.pc, true),
                (_, Control::Branch(edge), Op::Branch(_)) if edge.count > 0 => {
                    (edge.to.pc, edge.count / MANY_TURNS > self.profile.count(pc, step.after.pc))
                }
                (.., Op::BranchAndLink | Op::Jump | Op::JumpAndLink) => {
                    calls.push(pc);
                    continue;
                }
                _ => continue,
            };
            if head <= pc {
                let known = loops.entry(head).or_default();
                *known = (pc, is_long).max(*known);
            }
        }
        let long = loops.iter().filter(|(_, (_, is_long))| *is_long);
        long.map(|(&first, &(last, _))| first..=last)
            .filter(|span| loops.range(span.clone()).count() == 1)
            .filter(|span| !calls.iter().any(|call| span.contains(call)))
            .collect()
    }

    fn trace(&mut self, head: Head, weight: u32, scope: &mut Scope) -> Trace {
        let Head { pc, pipeline, mode, mut flags } = head;
        let (cycles, instructions, events, conflicts, jumped_from) = Default::default();
        let mut at =
            Point { pc, pipeline, mode, cycles, instructions, events, conflicts, jumped_from };
        let (mut steps, mut flow) = (Vec::<TraceOp>::new(), weight);
        let end = loop {
            let (before, pc) = (at, at.pc);
            let starts_trace = self.profile.is_leader(pc) || scope.starts_hardware_loop(pc);
            if let Some(last) = steps.last()
                && (starts_trace || steps.len() >= MAX_TRACE_STEPS.min(self.max_steps))
            {
                let flags = self.flags_to_carry(flags, (head.pc, last.before.pc), pc, scope);
                break Some(Edge { to: at, flags, count: flow, leave: Leave::Onward });
            }
            let stop = |leave| Edge { to: before, flags: FlagOrigins::default(), count: 0, leave };
            let Some(insn) = self.read(pc, scope).filter(|insn| is_translatable(insn, at.mode))
            else {
                break Some(stop(Leave::ToInterpreter));
            };
            let truncates = at.mode.config & config::TRUNCATE != 0;
            let issue = at.pipeline.issue(&insn, pc, truncates, &self.rules.timing);
            for (event, times) in timers::events_of(&insn, issue) {
                timers::set_to(at.mode.config, event).for_each(|timer| at.events[timer] += times);
            }
            at.cycles += issue.cycles();
            at.conflicts += u32::from(issue.exposed);
            at.instructions += 1;
            at.pc = pc.wrapping_add(insn.len.into());
            flags = flags.after(&insn);
            let is_unusual = self.profile.is_unusual(pc);
            if is_unusual && matches!(insn.op, Op::Fpu(_)) {
                // It may set BV, which the result does not show.
                flags.fpu = None;
            }
            let ends_loop = scope.root.hardware_loop.filter(|&(_, end)| end == pc);
            let mut control = match insn.op {
                Op::Gie | Op::Gid => {
                    at.mode.interrupts_disabled = insn.op == Op::Gid;
                    Control::None
                }
                // The interpreter does not pause when such a loop goes round, so neither may this.
                Op::MoveToSpecial if ends_loop.is_some() => break Some(stop(Leave::ToInterpreter)),
                Op::MoveToSpecial if insn.imm == registers::CONFIG => {
                    let mut edges = self.modes_set(pc, at);
                    if edges.is_empty() {
                        break Some(stop(Leave::Unusual));
                    }
                    at = edges.remove(0).to;
                    Control::OtherModes(edges)
                }
                _ => self.control(&insn, pc, at, scope),
            };
            if let Control::Branch(edge) = &mut control {
                edge.flags = self.flags_to_carry(flags, (head.pc, pc), edge.to.pc, scope);
            }
            let branches = !matches!(control, Control::None | Control::OtherModes(_));
            let always = branches && insn.condition() == Condition::ALWAYS;
            if always && matches!(control, Control::Poll) {
                break Some(stop(Leave::ToInterpreter));
            }
            let loop_back = ends_loop.filter(|_| !always).map(|(start, _)| Edge {
                to: Point { pc: start, jumped_from: Some(pc), ..at },
                flags: self.flags_to_carry(flags, (head.pc, pc), start, scope),
                count: flow,
                leave: Leave::Onward,
            });
            let is_mostly_taken = matches!(&control, Control::Branch(edge) if edge.count > self.profile.count(pc, at.pc));
            steps.push(TraceOp {
                insn,
                before,
                after: at,
                issue,
                is_unusual,
                control,
                is_mostly_taken,
                loop_back,
            });
            if always {
                break None;
            }
            if branches && loop_back.is_none() {
                let onward = self.edge(pc, at, scope);
                if onward.leave != Leave::Onward {
                    break Some(onward);
                }
                flow = flow.min(onward.count);
            }
        };
        Trace { head, steps, end, weight, horizon: 0 }
    }

    /// Which of `flags` an edge need not store, if it leads `to` there from the trace at `head` and
    /// its instruction at `from`. That takes another copy of a trace, so it is only for small loops.
    fn flags_to_carry(
        &mut self,
        flags: FlagOrigins,
        (head, from): (u32, u32),
        to: u32,
        scope: &Scope,
    ) -> FlagOrigins {
        let is_small = to == head && from.wrapping_sub(to) < 256;
        if !is_small && !self.profile.share_tight_loop(from, to) {
            return FlagOrigins::default();
        }
        let word = scope.ram.contains(to, 4).then(|| scope.ram.load(to, 4) as u32);
        let first = word.map(|word| self.rules.decoder.decode(word).op);
        let are_set_at_once = matches!(first, Some(Op::Alu(_) | Op::AluImmediate(_)));
        FlagOrigins { integer: flags.integer.filter(|_| !are_set_at_once), ..flags }
    }

    /// The edges from the write to CONFIG at `pc`, commonest first.
    fn modes_set(&self, pc: u32, after: Point) -> Vec<Edge> {
        let edge = |&(fpu_mode, count): &(u32, u32)| {
            let config = after.mode.config & !config::FPU_MODE | fpu_mode;
            let to = Point { mode: Mode { config, ..after.mode }, ..after };
            Edge { to, flags: FlagOrigins::default(), count, leave: Leave::Onward }
        };
        let mut edges: Vec<Edge> = self.profile.modes(pc).iter().map(edge).collect();
        edges.sort_by_key(|edge| Reverse(edge.count));
        edges
    }

    /// Decodes the instruction at `pc`, which the region then depends on.
    fn read(&mut self, pc: u32, scope: &mut Scope) -> Option<Instruction> {
        let inside =
            pc.is_multiple_of(2) && scope.ram.contains(pc, 4) && !self.view.has_breakpoint(pc);
        let word = isa::crop(inside.then(|| scope.ram.load(pc, 4))? as u32);
        scope.code.insert(pc, word);
        Some(**self.rules.decoder.decode(word))
    }

    fn control(
        &mut self,
        insn: &Instruction,
        pc: u32,
        mut taken: Point,
        scope: &mut Scope,
    ) -> Control {
        taken.jumped_from = Some(pc);
        taken.cycles += taken.pipeline.redirect(&self.rules.timing);
        match insn.op {
            Op::Branch(_) | Op::BranchAndLink => {
                let target = pc.wrapping_add(insn.imm);
                // A core is never parked while a timer counts its instructions.
                let may_park = !timers::watch_instructions(taken.mode.config);
                if may_park
                    && insn.op != Op::BranchAndLink
                    && self.closes_poll_loop(target, pc, scope)
                {
                    return Control::Poll;
                }
                Control::Branch(self.edge(pc, Point { pc: target, ..taken }, scope))
            }
            Op::Jump | Op::JumpAndLink => {
                let seen = self.profile.edges(pc);
                let mut known: Vec<Edge> =
                    (seen.iter().filter(|&&(_, count)| count >= self.min_count))
                        .map(|&(target, _)| self.edge(pc, Point { pc: target, ..taken }, scope))
                        .collect();
                known.sort_by_key(|edge| Reverse(edge.count));
                let leave = if known.len() < MAX_TARGETS {
                    Leave::Unforeseen { branch: pc }
                } else {
                    Leave::Onward
                };
                let other = Edge { to: taken, flags: FlagOrigins::default(), count: 0, leave };
                Control::Jump { known, other }
            }
            _ => Control::None,
        }
    }

    /// The answer depends on the loop's body, so the region must depend on that too.
    fn closes_poll_loop(&mut self, head: u32, branch: u32, scope: &mut Scope) -> bool {
        let mut pc = head;
        while spin::is_short_loop(pc, branch)
            && let Some(insn) = self.read(pc, scope)
        {
            pc = pc.wrapping_add(insn.len.into());
        }
        self.polls.closes_loop(head, branch, self.view, &mut self.rules.decoder)
    }

    /// The edge from the branch or jump at `branch` to `to`.
    fn edge(&self, branch: u32, to: Point, scope: &Scope) -> Edge {
        let count = self.profile.count(branch, to.pc);
        let mut edge = Edge { to, flags: FlagOrigins::default(), count, leave: Leave::Onward };
        if count < self.min_count || (self.is_taken_over)(&scope.key(edge.head())) {
            edge.leave = Leave::Unforeseen { branch };
        }
        edge
    }
}

pub(super) fn is_translatable(insn: &Instruction, mode: Mode) -> bool {
    use registers::{CONFIG, COREID, CTIMER0, CTIMER1, STATUS};
    match insn.op {
        Op::Branch(_) | Op::BranchAndLink | Op::Jump | Op::JumpAndLink => true,
        Op::Load(_) | Op::Store(_) | Op::MoveImmediate | Op::MoveTop | Op::Move(_) => true,
        Op::Alu(_) | Op::AluImmediate(_) | Op::Gid | Op::Nop => true,
        Op::Gie => !mode.interrupt_latched,
        Op::Fpu(_) => host_has_fma() || mode.config & config::TRUNCATE != 0,
        Op::MoveToSpecial => matches!(insn.imm, CONFIG | STATUS),
        Op::MoveFromSpecial => matches!(insn.imm, CONFIG | STATUS | COREID | CTIMER0 | CTIMER1),
        _ => false,
    }
}

/// Rounding to nearest needs a fused multiply-add on the host.
fn host_has_fma() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    true
}
