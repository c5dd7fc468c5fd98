//! Passes the turns, instructions and events of a run to a debugger's monitor.

use std::any::Any;

use corefield_debug_target::{Access, Accessor, CallEffect, Monitor, Target, Turn};
use corefield_observe::Observer;

use super::{Board, State, progress};
use crate::{
    Error,
    chip::Probe,
    engine::{Core, interpreter},
    isa::{Instruction, LR, Op},
    layout::globalise,
    observers::{AccessKind, Agent, CoreObserver},
};

/// A monitor, and the id of each node's core.
struct Adapter(Box<dyn Monitor>, Vec<u32>);

impl Observer<u32> for Adapter {
    fn access(&mut self, access: &corefield_observe::Access<u32>) {
        let &corefield_observe::Access { kind, location: pc, cycle, address, len, .. } = access;
        let id = |node: u16| self.1[usize::from(node)];
        let by = match access.agent {
            _ if kind == AccessKind::Post => return,
            Agent::Core(node) => Accessor::Core { core: id(node), pc, cycle },
            Agent::Dma(node, channel) => Accessor::Dma { core: id(node), channel, source: pc },
            Agent::System(node) => Accessor::System(id(node)),
            Agent::Host => Accessor::Host,
            Agent::Loader | Agent::Eraser => Accessor::Loader,
        };
        self.0.access(Access { by, address, len, is_write: kind != AccessKind::Read });
    }
}

impl CoreObserver for Adapter {
    fn loaded(&mut self, node: usize) {
        self.0.loaded(self.1[node]);
    }

    fn unseen_writes(&mut self) {
        self.0.unseen_writes();
    }
}

impl Probe for Adapter {
    fn looks_from(&self) -> u64 {
        self.0.looks_from()
    }

    fn turn(&mut self, board: &Board, node: Option<usize>) -> bool {
        let turn = node.map(|node| &board.tiles[node]).map(|tile| Turn {
            cycle: 0,
            core: tile.core.cpu.id,
            instructions: tile.core.cpu.instructions,
            is_within_instruction: matches!(tile.state, State::Requesting(_)),
            is_at_bkpt: tile.is_at_bkpt(),
        });
        self.0.turn(board, Turn { cycle: board.cycles(), ..turn.unwrap_or_default() })
    }

    fn sees_instructions(&self) -> bool {
        self.0.sees_instructions()
    }

    fn before(&mut self, core: &Core, insn: &Instruction) -> bool {
        let cpu = &core.cpu;
        let effect = match insn.op {
            Op::BranchAndLink | Op::JumpAndLink => {
                CallEffect::Call(cpu.pc.wrapping_add(insn.len.into()))
            }
            Op::Jump if insn.rn == LR => CallEffect::Return,
            Op::Jump => CallEffect::Jump,
            _ => CallEffect::Within,
        };
        let is_near = |&(address, size): &(u32, u8)| core.view.near(address, size.into()).is_some();
        let access =
            interpreter::accessed(cpu, insn).filter(is_near).map(|(address, size)| Access {
                by: Accessor::Core { core: cpu.id, pc: cpu.pc, cycle: cpu.cycle },
                address: globalise(address, cpu.id),
                len: size.into(),
                is_write: matches!(insn.op, Op::Store(_)),
            });
        self.0.instruction(cpu.id, progress(cpu), effect, access)
    }

    fn paused(&mut self, board: &mut Board) -> Result<(), Error> {
        self.0.paused(board);
        Ok(())
    }
}

#[doc(hidden)]
impl Board {
    /// Has `monitor` follow the run from now on.
    pub fn attach_monitor(&mut self, monitor: Box<dyn Monitor>) {
        self.set_probe(Box::new(Adapter(monitor, self.layout.chip().cores().collect())));
    }

    /// Takes back the monitor.
    pub fn detach_monitor(&mut self) -> Option<Box<dyn Monitor>> {
        self.set_breakpoints(Vec::new());
        let probe: Box<dyn Any> = self.take_probe()?;
        Some(probe.downcast::<Adapter>().ok()?.0)
    }

    /// Lets the monitor pause a board on which nothing is happening. False if it abandons the run.
    pub fn offer_pause(&mut self) -> bool {
        let wants = |board: &Board| board.with_probe(|probe| probe.turn(board, None));
        while self.ending.is_none() && wants(self) == Some(true) {
            self.pause();
        }
        self.ending.take().is_none()
    }

    /// Whether a debugger follows the run, and so deals with Ctrl-C.
    pub(in crate::chip) fn is_debugged(&self) -> bool {
        self.with_probe(|probe| (probe as &dyn Any).is::<Adapter>()) == Some(true)
    }
}
