//! A core's calls in progress, with each inlined call as a frame of its own.

use std::ops::Range;

use corefield_program::{Line, Scope, StackFrame};

use crate::{Result, refuse, view::View};

/// More frames than a core's stack is likely to have room for.
pub const ALL_FRAMES: usize = 4096;

/// How deep a point of execution lies: interrupt handlers, then calls, then inlined calls.
pub type Depth = i64;
pub const CALL: Depth = 1 << 8;
pub const HANDLER: Depth = 1 << 40;

#[derive(Clone, Debug)]
pub struct Frame {
    pub core: u32,
    pub function: Option<String>,
    pub line: Option<Line>,
    /// The registers, which an inlined call shares with its caller.
    pub physical: StackFrame,
    /// Whether those are the core's present registers.
    pub is_live: bool,
    /// Counted from the innermost call that is not inlined.
    pub depth: Depth,
    /// Which of the scopes around its instruction are its own.
    scopes: Range<usize>,
}

impl Frame {
    pub fn is_inlined(&self) -> bool {
        self.scopes.start > 0
    }

    /// Its function, or else its address.
    pub fn name(&self, view: View) -> String {
        let symbol = || view.target.image(self.core)?.symbol_at(self.physical.pc);
        let name = if self.line.is_some() { self.function.clone() } else { symbol() };
        name.unwrap_or_else(|| format!("{:#010x}", self.physical.pc))
    }

    /// Its function's scope and then its blocks, inwards.
    pub fn scopes<'a>(&self, view: View<'a>) -> Vec<&'a Scope> {
        let Some(program) = view.target.image(self.core) else { return Vec::new() };
        let all = program.debug_info().scopes_at(self.physical.lookup_pc());
        all.get(self.scopes.clone()).unwrap_or_default().to_vec()
    }
}

impl View<'_> {
    /// At most `limit` frames of `core`, innermost first. There is always one.
    pub fn stack(self, core: u32, limit: usize) -> Vec<Frame> {
        let innermost = self.target.frame(core).unwrap_or_else(|| StackFrame::new(&[0; 64], 0, 0));
        let bare = |physical: &StackFrame, depth: Depth| Frame {
            core,
            function: None,
            line: None,
            physical: physical.clone(),
            is_live: depth == 0,
            depth,
            scopes: 0..0,
        };
        let Some(program) = self.target.image(core) else { return vec![bare(&innermost, 0)] };
        let info = program.debug_info();
        let memory = |address| self.word(core, address);
        let (mut frames, mut depth) = (Vec::new(), 0);
        let stack = program.unwind(self.target.architecture(), innermost, &memory, limit.max(1));
        for (index, physical) in stack.iter().enumerate() {
            if index > 0 {
                depth -= if physical.is_calling { CALL } else { HANDLER };
            }
            let scopes = info.scopes_at(physical.lookup_pc());
            let mut starts: Vec<usize> =
                (0..scopes.len()).filter(|&at| scopes[at].function.is_some()).collect();
            let (mut line, mut end) = (info.lines.at(physical.lookup_pc()), scopes.len());
            if let Some((_, statement)) =
                self.focus.filter(|(id, it)| *id == core && index == 0 && it.pc == physical.pc)
            {
                // Calls that are inlined further in have yet to begin.
                let kept = statement.inlined.map_or(starts.len(), |inlined| inlined + 1);
                (line, end) = (Some(&statement.line), starts.get(kept).copied().unwrap_or(end));
                starts.truncate(kept);
            }
            if starts.is_empty() {
                let function = program.call_chain_at(physical.lookup_pc()).swap_remove(0).0;
                frames.push(Frame { function, line: line.cloned(), ..bare(physical, depth) });
            }
            for (inlined, &start) in starts.iter().enumerate().rev() {
                frames.push(Frame {
                    function: scopes[start].function.clone(),
                    line: line.cloned(),
                    depth: depth + inlined as Depth,
                    scopes: start..end,
                    ..bare(physical, depth)
                });
                (line, end) = (scopes[start].called.as_ref(), start);
            }
        }
        frames.truncate(limit.max(1));
        frames
    }

    /// The frame with this number, counted outwards from 0.
    pub fn frame(self, core: u32, number: usize) -> Result<Frame> {
        let mut frames = self.stack(core, number.saturating_add(1));
        if number >= frames.len() {
            refuse!("there is no frame {number}; the outermost is {}", frames.len() - 1);
        }
        Ok(frames.swap_remove(number))
    }
}
