//! A core's stack, and the calls that are under way on it.
//!
//! Return addresses and spilled values are kept apart from the program's memory, where it could
//! overwrite them. They only take their room there.

use std::iter;

use corefield_fabric::SourceLine;
use corefield_myriad::{Fault, FaultKind, compiled::Frame};
use corefield_myriad_schedule::Core as Kind;

use super::{
    Context, Site,
    code::cells,
    context::{HOST_BYTES_A_CELL, SPARE_HOST_BYTES},
};
use crate::{
    address_space::GRANULE,
    loaded::inlined,
    loader::{Loader, Place},
};

impl Context {
    /// Gives a new task an empty stack.
    pub(super) fn reset_stack(&self) -> Result<(), Fault> {
        let (loaded, mut stack) = (&*self.loaded, self.stack.borrow_mut());
        if self.kind == Kind::Shave {
            *stack = loaded.free.borrow().free(Place::Slice(self.index));
        } else if stack.is_empty() {
            *stack = Loader { loaded, memories: self.port().memories() }.reserve_leon_stack()?;
        }
        if stack.is_empty() {
            let message = format!(
                "CMX overflow: variables leave no room in slice {} for code and a stack",
                self.index
            );
            return Err(Fault::new(FaultKind::CmxOverflow, message));
        }
        // The stack pointer always points at memory, even when the stack is empty.
        let start = stack.end - GRANULE;
        loaded.space.map(start..stack.end, true);
        loaded.space.label(start..stack.end, format!("the stack of {}", self.name()));
        self.stack_pointer.set(start);
        self.lowest.set(self.lowest.get().clamp(stack.start, start));
        self.windows.take();
        self.top.set(0);
        Ok(())
    }

    fn name(&self) -> String {
        format!("{} {}", if self.kind == Kind::Leon { "LEON" } else { "SHAVE" }, self.index)
    }

    /// Tells the chip how deep the stack has been.
    pub(super) fn report_stack(&self) {
        let (loaded, port) = (&self.loaded, self.port());
        let used = self.lowest.get()..self.stack.borrow().end;
        if used.is_empty() {
            return;
        }
        port.memories().show(loaded.space.physical(&used), "stack", "stack");
        if self.kind == Kind::Shave {
            let bytes = loaded.free.borrow().used_bytes(self.index) + used.len() as u32;
            port.memories().note_cmx(self.index, bytes.min(loaded.parameters.slice_bytes));
        }
    }

    /// Takes `bytes` of stack, and gives their address.
    #[inline]
    pub(super) fn push(&self, site: Site, bytes: u32) -> u32 {
        let bytes = u64::from(bytes).next_multiple_of(GRANULE.into());
        let pointer = i64::from(self.stack_pointer.get()) - bytes as i64;
        if pointer < self.lowest.get().into() {
            self.deepen(site, pointer);
        }
        self.stack_pointer.set(pointer as u32);
        pointer as u32
    }

    /// Maps the stack down to a new stack pointer, if there is room.
    #[cold]
    pub(super) fn deepen(&self, site: Site, pointer: i64) {
        let stack = self.stack.borrow().clone();
        if pointer < stack.start.into() {
            let (needed, size) = (i64::from(stack.end) - pointer, stack.len());
            let place = match self.kind {
                Kind::Leon => "the LEON's stack has",
                Kind::Shave => "its code and variables leave the SHAVE's slice",
            };
            let message =
                format!("stack overflow: it needs {needed} bytes of stack, and {place} {size}");
            self.stop(site, FaultKind::StackOverflow, message)
        }
        self.loaded.space.map(pointer as u32..self.lowest.replace(pointer as u32), true);
    }

    /// Sets the stack pointer to one that the function with this `frame` has saved.
    pub(super) fn restore_stack(&self, site: Site, pointer: u32, frame: u32) {
        if pointer > frame || pointer < self.lowest.get() {
            let message =
                format!("it sets its stack pointer to {pointer:#010x}, outside its frame");
            self.stop(site, FaultKind::BadAccess, message)
        }
        self.stack_pointer.set(pointer);
    }

    /// Whether the calls under way, which have these cells, take more of the host's stack than the
    /// cells stand for. Translated code never does, and the interpreter only in an unoptimised build.
    #[inline]
    pub(super) fn has_outgrown_host_stack(&self, cells: usize) -> bool {
        let marker = 0_u8;
        let used = self.yielder.get().addr().saturating_sub((&raw const marker).addr());
        used > cells * HOST_BYTES_A_CELL + SPARE_HOST_BYTES / 2
    }

    /// The calls under way have used up `frames`.
    #[cold]
    pub(super) fn refuse_depth(&self, site: Site) -> ! {
        let message =
            format!("stack overflow: {} calls are nested too deeply", self.calls(site).count());
        self.stop(site, FaultKind::StackOverflow, message)
    }

    /// A function takes one of the LEON's register windows.
    pub(super) extern "C" fn enter_window(&self) {
        let cycles = self.windows.borrow_mut().enter(&self.loaded.timing);
        self.trap_cycles.set(self.trap_cycles.get() + u64::from(cycles));
    }

    /// It gives that back.
    pub(super) extern "C" fn leave_window(&self) {
        let cycles = self.windows.borrow_mut().leave(&self.loaded.timing);
        self.trap_cycles.set(self.trap_cycles.get() + u64::from(cycles));
    }

    /// The site of the running function, and then those of the calls that led to it.
    pub(super) fn calls(&self, site: Site) -> impl Iterator<Item = Site> {
        let caller = |&(site, top): &(Site, usize)| {
            let base = top.saturating_sub(cells(self.loaded.function(site.function())));
            (base > 0).then(|| (Site(self.frames[base].get() as u64), base))
        };
        iter::successors(Some((site, self.top.get())), caller).map(|(site, _)| site)
    }

    /// The innermost line of the call stack that is the user's, if any is.
    pub(super) fn users_line(&self, site: Site) -> Option<SourceLine> {
        let loaded = &self.loaded;
        self.calls(site).find_map(|site| loaded.users_line(site.line(&loaded.program)))
    }

    /// The line that a message names for the place where the code last suspended.
    pub(super) fn line(&self) -> SourceLine {
        let (loaded, site) = (&self.loaded, self.site.get());
        self.users_line(site).unwrap_or_else(|| loaded.line_to_blame(site.line(&loaded.program)))
    }

    /// The call stack there, with inlined calls, and without the library's code that starts it all.
    pub(super) fn call_stack(&self) -> Vec<Frame> {
        let program = &self.loaded.program;
        let lines =
            self.calls(self.site.get()).flat_map(|site| inlined(program, site.line(program)));
        let mut lines: Vec<_> = lines.map(|line| &program.lines[line.0 as usize]).collect();
        lines.truncate(
            lines.iter().rposition(|line| !line.is_library).map_or(usize::MAX, |last| last + 1),
        );
        let frame = |line: &corefield_myriad_ir::Line| Frame {
            function: Some(line.function.clone()),
            file: Some(line.file.clone()),
            line: Some(line.number),
            pc: None,
        };
        lines.into_iter().map(frame).collect()
    }
}
