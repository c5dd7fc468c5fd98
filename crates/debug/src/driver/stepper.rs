//! Follows one core through its calls and lines, to find where a step ends.

use std::sync::Arc;

use corefield_debug_target::{CallEffect, Progress};
use corefield_program::{Line, Type};

use crate::{
    Result, refuse,
    stack::{ALL_FRAMES, CALL, Depth, HANDLER},
    statements::{Statement, Statements, functions_at},
    stop::{Reason, StepKind, Stop},
    view::View,
};

/// The most calls in progress that are remembered. A program may call and never return.
const MAX_CALLS: usize = 1 << 16;

pub struct Stepper {
    pub core: u32,
    kind: StepKind,
    statements: Option<Arc<Statements>>,
    /// Whether to pass over lines whose source is missing, as the C library's is.
    needs_source: bool,
    /// Where the step began, and the greatest depth, counted from there, at which it may end.
    start: Progress,
    limit: Depth,
    /// The type that the function being left returns.
    result: Option<Type>,
    /// Calls less returns.
    calls: Depth,
    /// For each call that was seen and has not returned, its return address and stack pointer.
    pending: Vec<(u32, u32)>,
    /// What the last instruction did.
    effect: CallEffect,
    /// The line that is being executed at each depth, outermost first.
    lines: Vec<(Depth, Line)>,
    /// Whether `lines` is complete, since the core has been followed from a known state.
    knows_lines: bool,
}

impl Stepper {
    pub fn new(view: View, core: u32, kind: StepKind) -> Result<Self> {
        let (frames, statements) = (view.stack(core, ALL_FRAMES), view.statements(core));
        let by_line = matches!(kind, StepKind::Line | StepKind::LineOverCalls);
        if by_line && statements.as_ref().is_none_or(|it| it.is_empty()) {
            refuse!("the program has no source lines; compile it with -g, or step by instruction");
        }
        let (limit, result) = match kind {
            StepKind::Instruction => (Depth::MAX / 2, None),
            StepKind::Line => (HANDLER / 2, None),
            StepKind::InstructionOverCalls => (CALL - 1, None),
            // In start-up code there is no line to step over, so the step ends at the first one.
            StepKind::LineOverCalls if frames[0].line.is_none() && frames.len() == 1 => {
                (HANDLER / 2, None)
            }
            StepKind::LineOverCalls => (frames[0].depth, None),
            StepKind::Out(number) => {
                let (Some(frame), Some(_)) = (frames.get(number), frames.get(number + 1)) else {
                    refuse!("this is the outermost frame");
                };
                let function = frame.scopes(view).first().copied().filter(|_| !frame.is_inlined());
                (frame.depth - 1, function.map(|function| function.result.clone()))
            }
        };
        let start = view.target.progress(core);
        let base = Depth::from(start.handlers) * HANDLER;
        let lines = frames.iter().rev().filter_map(|it| Some((base + it.depth, it.line.clone()?)));
        let has_source = |line| statements.as_ref().is_some_and(|it| it.has_source(line));
        Ok(Self {
            core,
            kind,
            needs_source: view.present_line(&frames[0]).as_ref().is_some_and(has_source),
            start,
            limit,
            result,
            calls: 0,
            pending: Vec::new(),
            effect: CallEffect::Within,
            lines: lines.collect(),
            knows_lines: true,
            statements,
        })
    }

    /// Gets ready to follow the core from some earlier point, or from its first instruction.
    pub fn forget(&mut self, is_at_start: bool) {
        (self.calls, self.effect, self.knows_lines) = (0, CallEffect::Within, is_at_start);
        self.pending.clear();
        self.lines.clear();
    }

    /// The core is executing the instruction that it last came to.
    #[inline]
    pub fn depart(&mut self, effect: CallEffect, progress: Progress) {
        self.effect = effect;
        if let CallEffect::Call(back) = effect {
            if self.pending.len() == MAX_CALLS {
                self.pending.drain(..MAX_CALLS / 2);
            }
            self.pending.push((back, progress.sp));
            self.calls += 1;
        }
    }

    /// The depth of the instruction that the core has come to, apart from inlining.
    #[inline]
    fn depth(&mut self, progress: Progress) -> Depth {
        let Progress { pc, sp, handlers, .. } = progress;
        let effect = std::mem::replace(&mut self.effect, CallEffect::Within);
        if effect == CallEffect::Return && self.pending.is_empty() {
            self.calls -= 1;
        } else if matches!(effect, CallEffect::Return | CallEffect::Jump)
            // An interrupt may have hidden the return.
|| self.pending.last() == Some(&(pc, sp))
        {
            // A `longjmp` ends several calls at once.
            while self.pending.pop_if(|call| sp > call.1 && effect != CallEffect::Within).is_some()
            {
                self.calls -= 1;
            }
            self.calls -= Depth::from(self.pending.pop_if(|call| *call == (pc, sp)).is_some());
        }
        let depth = Depth::from(handlers) * HANDLER + self.calls * CALL;
        while self.lines.pop_if(|(deeper, _)| *deeper >= depth + CALL).is_some() {}
        depth
    }

    /// The core has come to an instruction. Gives `found` each place here at which a step of this
    /// kind could end, with its depth.
    #[inline]
    pub fn visit(&mut self, progress: Progress, mut found: impl FnMut(Depth, Option<&Statement>)) {
        let depth = self.depth(progress);
        let Some(statements) = &self.statements else { return found(depth, None) };
        match self.kind {
            StepKind::Instruction | StepKind::InstructionOverCalls => found(depth, None),
            StepKind::Out(_) => {
                let inlined =
                    functions_at(&statements.program, progress.pc).len().saturating_sub(1);
                found(depth + inlined as Depth, None);
            }
            StepKind::Line | StepKind::LineOverCalls => {
                for statement in statements.at(progress.pc) {
                    let Some(inlined) = statement.inlined else { continue };
                    let depth = depth + inlined as Depth;
                    while self.lines.pop_if(|(deeper, _)| *deeper > depth).is_some() {}
                    let is_known = self.knows_lines || !self.lines.is_empty();
                    let before = self.lines.pop_if(|(same, _)| *same == depth);
                    self.lines.push((depth, statement.line.clone()));
                    if before.is_none_or(|(_, line)| line != statement.line)
                        && is_known
                        && (!self.needs_source || statements.has_source(&statement.line))
                    {
                        found(depth, Some(statement));
                    }
                }
            }
        }
    }

    /// The core has come to an instruction on its way forwards. Says whether the step ends here.
    #[inline]
    pub fn arrive(&mut self, progress: Progress) -> Option<Stop> {
        if (progress.instructions, progress.pc) == (self.start.instructions, self.start.pc) {
            return None;
        }
        let (core, limit) = (self.core, Depth::from(self.start.handlers) * HANDLER + self.limit);
        let mut stop = None;
        self.visit(progress, |depth, statement| {
            if depth <= limit {
                let statement = statement.cloned();
                stop = Some(Stop { statement, ..Stop::new(Reason::Arrived, Some(core)) });
            }
        });
        stop
    }

    /// Adds the value that a function has returned to the `stop` that ends a step out of it.
    pub fn complete(&self, view: View, stop: &mut Stop) {
        if stop.reason == Reason::Arrived
            && let Some(text) = self.result.as_ref().and_then(|ty| view.returned(self.core, ty))
        {
            stop.reason = Reason::Returned(text);
        }
    }

    /// The greatest depth at which a step back may end, once the core has been followed up to
    /// where the step begins.
    pub fn limit_from(&mut self, progress: Progress) -> Depth {
        self.depth(progress) + self.limit
    }
}
