//! The debug probe. Unlike an observer it controls the run: it can pause the board before any
//! instruction, and has the board while the pause lasts.

use std::io::{self, BufWriter, Stderr, Write};

use corefield_observe::Observer;

use super::{
    Board,
    schedule::{Kind, Moment},
    tile::State,
};
use crate::{
    Disassembly, Error,
    engine::{Core, Limits},
    isa::Instruction,
    observers::CoreObserver,
};

pub(crate) trait Probe: CoreObserver + Send + std::any::Any {
    /// The first cycle that it wants to look at. Until then it is told only of events. It looks at
    /// whole cycles, and also at the rest of each in which a core comes to a breakpoint.
    fn looks_from(&self) -> u64 {
        0
    }

    /// Whether to pause before the next turn, which is that of a node's core or else of a message
    /// or DMA. After a pause it is asked again.
    fn turn(&mut self, _board: &Board, _node: Option<usize>) -> bool {
        false
    }

    /// Whether `before` is to be called in this turn.
    fn sees_instructions(&self) -> bool {
        true
    }

    /// Whether to pause before `insn`. After a pause it is asked again for the same instruction.
    /// The turns that a parked core skips are not seen.
    fn before(&mut self, core: &Core, insn: &Instruction) -> bool;

    /// Has the board for as long as the pause lasts. An error ends the run.
    fn paused(&mut self, board: &mut Board) -> Result<(), Error>;

    /// The board is about to return to its caller.
    fn flush(&mut self) {}
}

impl Board {
    /// Runs a settled core on its own memory, and shows the probe each instruction if it is looking.
    #[inline]
    pub(super) fn execute(&mut self, node: usize, limits: Limits) {
        while self.ending.is_none() {
            let observers = self.observers.as_mut().filter(|_| self.is_stepping);
            let probe = observers.and_then(|observers| observers.get_mut().probe.as_deref_mut());
            let probe = probe.filter(|probe| probe.sees_instructions());
            if !self.tiles[node].run(&mut self.engine, limits, probe) {
                return;
            }
            self.pause();
            // The pause may have halted or reset the core.
            if self.tiles[node].halt.is_some() || !matches!(self.tiles[node].state, State::Ready) {
                return;
            }
        }
    }

    pub(super) fn with_probe<T>(&self, ask: impl FnOnce(&mut dyn Probe) -> T) -> Option<T> {
        Some(ask(self.observers.as_ref()?.borrow_mut().probe.as_deref_mut()?))
    }

    pub(super) fn has_probe(&self) -> bool {
        self.with_probe(|_| ()).is_some()
    }

    /// The first cycle that the probe wants to look at.
    pub(super) fn probe_looks_from(&self) -> u64 {
        self.with_probe(|probe| probe.looks_from()).unwrap_or(u64::MAX)
    }

    pub(super) fn probe_pauses_before(&self, moment: Moment) -> bool {
        let core = (moment.kind() == Kind::Core).then(|| moment.node());
        self.with_probe(|probe| probe.turn(self, core)) == Some(true)
    }

    /// Gives the probe its pause. If that ends the run, it is asked nothing more.
    pub(super) fn pause(&mut self) {
        let Some(mut probe) = self.take_probe() else { return };
        let was_stepping = std::mem::take(&mut self.is_stepping);
        let outcome = probe.paused(self);
        self.is_stepping = was_stepping;
        match outcome {
            Ok(()) => self.set_probe(probe),
            Err(error) => self.ending = Some(error),
        }
    }

    pub(super) fn set_probe(&mut self, probe: Box<dyn Probe>) {
        self.observers.get_or_insert_default().get_mut().probe = Some(probe);
    }

    pub(super) fn take_probe(&mut self) -> Option<Box<dyn Probe>> {
        self.observers.as_mut()?.get_mut().probe.take()
    }
}

/// `--trace-instructions`: prints a line on standard error for each instruction.
pub(super) fn instruction_printer() -> Box<dyn Probe> {
    Box::new(Printer(BufWriter::with_capacity(1 << 16, io::stderr())))
}

struct Printer(BufWriter<Stderr>);

impl Observer<u32> for Printer {}
impl CoreObserver for Printer {}

impl Probe for Printer {
    /// The fields have fixed widths, so that a plain `sort` puts the lines in order of time.
    fn before(&mut self, Core { cpu, view, .. }: &Core, _: &Instruction) -> bool {
        let text = Disassembly::new(cpu.pc, view.fetch(cpu.pc).unwrap_or_default());
        let (cycle, id, count, pc) = (cpu.cycle, cpu.id, cpu.instructions, cpu.pc);
        writeln!(self.0, "{cycle:012} {id:#05x} {count:012} {pc:08x} {text}").is_err()
    }

    fn paused(&mut self, _: &mut Board) -> Result<(), Error> {
        Err(Error::new("output", "the trace of instructions cannot be written"))
    }

    fn flush(&mut self) {
        // A failure shows again at the next line.
        let _ = self.0.flush();
    }
}
