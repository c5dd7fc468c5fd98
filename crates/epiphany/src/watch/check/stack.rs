//! A core's stack: new frames hold nothing, and it must not grow into anything else.

use corefield_observe::check::{At, Kind, Report};

use super::{Checker, code};
use crate::{
    Board, Program,
    engine::Step,
    isa::{Op, SP},
    layout::globalise,
};

/// The bytes from the stack pointer up that belong to whichever function is called next.
const RESERVED: u32 = 8;
/// Every program writes within this many bytes of its stack's top.
const FIRST_FRAME: u32 = 32;

/// Addresses here are as the program has them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stack {
    pub sp: u32,
    /// The lowest address below `sp` that has been stored to since `sp` last moved. Interrupt
    /// handlers save registers first, and move it afterwards.
    pub early_store: u32,
    /// Between these, the stack pointer has been before.
    pub lowest: u32,
    pub top: u32,
    /// The end of what lies below, and whether the stack is itself part of a section.
    floor: u32,
    is_in_section: bool,
    /// Whether memory that has been written may still be free: somebody has filled it all.
    pub is_painted: bool,
    has_overflowed: bool,
}

impl Default for Stack {
    fn default() -> Self {
        let (sp, top, floor, is_in_section, is_painted, has_overflowed) = Default::default();
        let (early_store, lowest) = (u32::MAX, u32::MAX);
        Self { sp, early_store, lowest, top, floor, is_in_section, is_painted, has_overflowed }
    }
}

impl Stack {
    /// The length of the new frame if the stack pointer goes down to `sp`.
    #[inline(always)]
    pub fn new_frame(&self, sp: u32) -> u32 {
        self.sp.min(self.early_store).saturating_sub(sp)
    }

    /// Whether a global address of the core with this id is part of it, or has been.
    pub fn holds(&self, address: u32, id: u32) -> bool {
        self.lowest <= self.top
            && address.wrapping_sub(globalise(self.lowest, id)) < self.top - self.lowest + RESERVED
    }

    /// Starts on a stack that grows down from `top`.
    fn begin(&mut self, top: u32, program: Option<&Program>) {
        let sections = || program.into_iter().flat_map(Program::sections).filter(|it| it.size > 0);
        let around = sections().find(|it| top.wrapping_sub(it.address).wrapping_sub(1) < it.size);
        let ends = sections().map(|it| it.address.saturating_add(it.size));
        self.floor = match around {
            Some(section) => {
                let array = program.and_then(|program| program.symbol_holding(top - 1));
                array.filter(|array| array.size > 0).map_or(section.address, |array| array.address)
            }
            // Local memory lies below all other memory, but is not next to it.
            None => ends
                .filter(|&end| end <= top && (end >> 20 == 0) == (top >> 20 == 0))
                .max()
                .unwrap_or(0),
        };
        (self.top, self.lowest, self.is_in_section) = (top, top, around.is_some());
    }
}

impl Checker {
    /// `step` has changed the stack pointer.
    pub(super) fn stack_moved(&mut self, board: &Board, node: usize, step: &Step) {
        let at = self.cores[node].at(step);
        let (id, mut stack) = (self.cores[node].id, self.cores[node].stack);
        let grows = step.sp < stack.sp
            && code::fetch(board, id, step.pc).is_some_and(|insn| {
                insn.reads >> SP & 1 != 0 && !matches!(insn.op, Op::MoveTop | Op::Load(_))
            });
        if grows {
            if !(stack.lowest..=stack.top).contains(&stack.sp) {
                stack.begin(stack.sp, board.program(node));
                // Under legacy.ldf, each program in turn has the same stack in external memory.
                let first_frame = stack.top.saturating_sub(FIRST_FRAME);
                stack.is_painted |= stack.top >> 20 != 0
                    && self.detector.highest_write(first_frame, FIRST_FRAME).is_some();
            }
            if step.sp < stack.lowest && !stack.has_overflowed {
                stack.has_overflowed = self.check_growth(board, node, at, &stack, step.sp);
            }
            if !stack.has_overflowed {
                self.detector.set_unwritten(globalise(step.sp, id), stack.new_frame(step.sp), true);
                stack.lowest = stack.lowest.min(step.sp);
            }
        }
        self.cores[node].stack = Stack { sp: step.sp, early_store: u32::MAX, ..stack };
    }

    /// Reports a stack that takes in something else by growing down to `sp`.
    fn check_growth(&mut self, board: &Board, node: usize, at: At, stack: &Stack, sp: u32) -> bool {
        let (id, end) = (self.cores[node].id, sp.saturating_add(RESERVED));
        let new = end.max(stack.floor)..stack.lowest.min(stack.early_store);
        let data = (!stack.is_painted && !stack.is_in_section)
            .then(|| self.detector.highest_write(globalise(new.start, id), new.len() as u32))
            .flatten();
        let (address, writer) = match data {
            Some((address, writer)) => (address, Some(writer)),
            None if end < stack.floor => (globalise(stack.floor - 1, id), None),
            None => return false,
        };
        let own = if sp >> 20 == 0 { address - (id << 20) } else { address };
        let program = board.program(node);
        let sections = program.into_iter().flat_map(Program::sections);
        let section = sections.into_iter().find(|it| own.wrapping_sub(it.address) < it.size);
        let symbol = |name| program.and_then(|program| program.symbol(name));
        let heap = symbol("__heap_start").zip(symbol("__heap_end"));
        // A section may end in padding.
        let mut nearby = (own.saturating_sub(7)..=own).rev();
        let what = match (section, nearby.find_map(|at| program?.symbol_holding(at))) {
            (Some(section), Some(symbol)) if section.is_code => {
                format!("the code of `{}`", symbol.name)
            }
            (Some(_), Some(symbol)) => format!("`{}`", symbol.name),
            (Some(section), None) => format!("the section `{}`", section.name),
            _ if heap.is_some_and(|(start, end)| (start..end).contains(&own)) => "the heap".into(),
            _ => format!("the data at {own:#x}"),
        };
        let grower = self.side(board, at, &format!("moves the stack pointer to {sp:#x}"), None);
        let headline = format!("the stack of {} grows into {what}", grower.actor);
        let mut report = Report::new(Kind::StackOverflow, headline).side(grower);
        if let Some(writer) = writer {
            report = report.side(self.side(board, writer, "had written", Some(address)));
        }
        let (needed, room) = (stack.top - sp, stack.top.saturating_sub(own + 1));
        let note = format!(
            "the stack starts at {:#x} and has room for {room} bytes; it now takes {needed}",
            stack.top
        );
        let help = "make large arrays static or smaller, limit recursion, or move code and data to \
                    external memory";
        self.findings.add(report.note(note).help(help));
        true
    }
}
