//! Chooses the code of a region from the profile, and works out its timing.

use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;

use super::{
    host_mode::READS_DENORMALS_AS_ZERO,
    plan::{Control, Edge, Head, Leave, Plan, Point, Step, Trace},
    profile::{MAX_TARGETS, Profile},
    region::{EntryKey, Source},
};
use crate::{
    cpu::{
        pipeline::Pipeline,
        registers::{self, config},
    },
    engine::{Rules, SpinTrials, View, spin},
    isa::{self, Condition, Fpu, Instruction, Op},
    memory::Ram,
};

const MAX_REGION_STEPS: usize = 1000;
const MAX_TRACE_STEPS: usize = 200;

pub(super) struct Planner<'a> {
    pub view: &'a View,
    pub polls: &'a SpinTrials,
    pub profile: &'a Profile,
    pub rules: &'a mut Rules,
    /// Edges seen fewer times are left out.
    pub min_count: u32,
    /// Counts stop growing once code is translated, so higher ones mean no more than this.
    pub max_weight: u32,
    /// Whether an entry is to be left to another region.
    pub is_taken_over: &'a dyn Fn(&EntryKey) -> bool,
}

/// What stays the same throughout one region.
struct Scope<'a> {
    ram: &'a Ram,
    hardware_loop: Option<(u32, u32)>,
    source: BTreeMap<u32, u32>,
}

impl Planner<'_> {
    /// Plans a region from `root`, hottest paths first.
    pub fn plan(mut self, root: EntryKey) -> Option<Plan> {
        let ram = self.view.near(root.pc, 2)?;
        let mut scope = Scope { ram, hardware_loop: root.hardware_loop, source: BTreeMap::new() };
        let (mut traces, mut heads, mut entries) = (Vec::new(), FxHashMap::default(), Vec::new());
        let mut drained = Pipeline::default();
        drained.redirect(&self.rules.timing);

        let mut wanted = vec![Head { pc: root.pc, pipeline: root.pipeline, attempt: 0 }];
        let mut queue = BinaryHeap::from([(self.max_weight, std::cmp::Reverse(0))]);
        let mut steps = 0;
        while let Some((weight, std::cmp::Reverse(index))) =
            queue.pop().filter(|_| steps < MAX_REGION_STEPS)
        {
            let head = wanted[index];
            if heads.contains_key(&head) {
                continue;
            }
            let trace = self.trace(head, weight, &mut scope);
            if trace.steps.is_empty() {
                continue;
            }
            for edge in trace.edges().filter(|edge| edge.leave == Leave::Onward && edge.count > 0) {
                queue.push((edge.count.min(self.max_weight), std::cmp::Reverse(wanted.len())));
                wanted.push(edge.head());
            }
            let loop_start = root.hardware_loop.is_some_and(|(start, _)| start == head.pc);
            if head.attempt == 0 && (index == 0 || head.pipeline == drained || loop_start) {
                entries.push((
                    EntryKey { pc: head.pc, pipeline: head.pipeline, ..root },
                    traces.len(),
                ));
            }
            steps += trace.steps.len();
            heads.insert(head, traces.len());
            traces.push(trace);
        }
        let instructions =
            scope.source.iter().map(|(&pc, &word)| (pc, isa::length(word) as u8, word));
        let reads_timers =
            traces.iter().flat_map(|trace: &Trace| &trace.steps).any(|step| step.timer().is_some());
        let span = traces
            .iter()
            .filter_map(|trace| trace.edges().map(|edge| edge.to.most_cycles()).max())
            .sum();
        let source = Source {
            reads_timers,
            posts: traces.iter().flat_map(|trace| &trace.steps).any(|step| step.goes_far),
            zeroes_denormals: traces.iter().flat_map(|trace| &trace.steps).any(multiplies_floats)
                && *READS_DENORMALS_AS_ZERO,
            tracking: root.tracking,
            branches: (traces.iter().flat_map(|trace| &trace.steps))
                .filter(|step| matches!(step.control, Control::Branch(_)))
                .map(|step| step.before.pc)
                .collect(),
            span,
            memory: (ram.base, ram.size),
            instructions: instructions.collect(),
        };
        let mut plan = Plan { traces, entries, source, heads };
        plan.find_horizons();
        (!plan.traces.is_empty()).then_some(plan)
    }

    fn trace(&mut self, head: Head, weight: u32, scope: &mut Scope) -> Trace {
        let mut at = Point {
            pc: head.pc,
            pipeline: head.pipeline,
            cycles: 0,
            instructions: 0,
            conflicts: 0,
            jumped_from: None,
        };
        let (mut steps, mut known_mode, mut flow) = (Vec::new(), None, weight);
        let end = loop {
            let (before, pc) = (at, at.pc);
            let loop_start = scope.hardware_loop.is_some_and(|(start, _)| start == pc);
            if !steps.is_empty()
                && (self.profile.is_leader(pc) || loop_start || steps.len() == MAX_TRACE_STEPS)
            {
                break Some(Edge { to: at, attempt: 0, count: flow, leave: Leave::Onward });
            }
            let to_interpreter = Edge { to: at, attempt: 0, count: 0, leave: Leave::ToInterpreter };
            let Some(insn) = self.read(pc, scope).filter(is_translatable) else {
                break Some(to_interpreter);
            };

            let mut wrong_mode = None;
            if matches!(insn.op, Op::Fpu(_)) && known_mode.is_none() {
                let attempt = if steps.is_empty() { head.attempt } else { 0 };
                let modes = self.profile.modes(pc);
                let Some(&mode) = modes.get(attempt).filter(|&&mode| host_supports(mode)) else {
                    break Some(to_interpreter);
                };
                let leave = if attempt + 1 < modes.len() {
                    Leave::Onward
                } else {
                    Leave::Unforeseen { branch: pc }
                };
                wrong_mode = Some(Edge { to: at, attempt: attempt + 1, count: flow, leave });
                known_mode = Some(mode);
            }
            let mode = known_mode.unwrap_or(0);
            if insn.op == Op::MoveToSpecial && insn.imm == registers::CONFIG {
                known_mode = None;
            }

            let issue =
                at.pipeline.issue(&insn, pc, mode & config::TRUNCATE != 0, &self.rules.timing);
            at.cycles += issue.cycles();
            at.conflicts += u32::from(issue.exposed);
            at.instructions += 1;
            at.pc = pc.wrapping_add(insn.len.into());
            let control = self.control(&insn, pc, at, scope);
            let branches = !matches!(control, Control::None);
            let always = branches && insn.condition() == Condition::ALWAYS;
            if always && matches!(control, Control::Poll) {
                break Some(to_interpreter);
            }
            let loop_back =
                scope.hardware_loop.filter(|&(_, end)| end == pc && !always).map(|(start, _)| {
                    Edge {
                        to: Point { pc: start, jumped_from: Some(pc), ..at },
                        attempt: 0,
                        count: flow,
                        leave: Leave::Onward,
                    }
                });
            steps.push(Step {
                insn,
                before,
                issue,
                goes_far: matches!(insn.op, Op::Store(_)) && self.profile.goes_far(pc),
                issued: at.cycles,
                mode,
                wrong_mode,
                control,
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
        Trace { steps, end, weight, horizon: 0 }
    }

    /// Decodes the instruction at `pc`, which the region then depends on.
    fn read(&mut self, pc: u32, scope: &mut Scope) -> Option<Instruction> {
        let inside =
            pc.is_multiple_of(2) && scope.ram.contains(pc, 4) && !self.view.has_breakpoint(pc);
        let word = isa::crop(inside.then(|| scope.ram.load(pc, 4))? as u32);
        scope.source.insert(pc, word);
        Some(*self.rules.decoder.decode(word))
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
                if insn.op != Op::BranchAndLink && self.closes_poll_loop(target, pc, scope) {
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
                known.sort_by_key(|edge| std::cmp::Reverse(edge.count));
                let leave = if known.len() < MAX_TARGETS {
                    Leave::Unforeseen { branch: pc }
                } else {
                    Leave::Onward
                };
                Control::Jump { known, other: Edge { to: taken, attempt: 0, count: 0, leave } }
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
        let (hardware_loop, tracking) = (scope.hardware_loop, self.view.undo.tracking);
        let key = EntryKey { pc: to.pc, hardware_loop, pipeline: to.pipeline, tracking };
        let wanted = count >= self.min_count && !(self.is_taken_over)(&key);
        Edge {
            to,
            attempt: 0,
            count,
            leave: if wanted { Leave::Onward } else { Leave::Unforeseen { branch } },
        }
    }
}

fn multiplies_floats(step: &Step) -> bool {
    matches!(step.insn.op, Op::Fpu(op) if op == Fpu::Mul || op.accumulates())
        && step.mode & config::INTEGER == 0
}

fn is_translatable(insn: &Instruction) -> bool {
    use registers::{CONFIG, COREID, CTIMER0, CTIMER1, STATUS};
    match insn.op {
        Op::Branch(_) | Op::BranchAndLink | Op::Jump | Op::JumpAndLink => true,
        Op::Load(_) | Op::Store(_) | Op::MoveImmediate | Op::MoveTop | Op::Move(_) => true,
        Op::Alu(_) | Op::AluImmediate(_) | Op::Fpu(_) | Op::Gie | Op::Gid | Op::Nop => true,
        Op::MoveToSpecial => matches!(insn.imm, CONFIG | STATUS),
        Op::MoveFromSpecial => matches!(insn.imm, CONFIG | STATUS | COREID | CTIMER0 | CTIMER1),
        _ => false,
    }
}

/// Rounding to nearest needs a fused multiply-add on the host.
fn host_supports(mode: u32) -> bool {
    #[cfg(target_arch = "x86_64")]
    let fused = is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    let fused = true;
    fused || mode & config::TRUNCATE != 0
}
