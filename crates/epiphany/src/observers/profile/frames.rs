//! From an instruction's address to the profiler's frame.

use corefield_observe::{
    Frame,
    profile::{FrameId, Profiler},
};
use rustc_hash::FxHashMap;

use crate::Program;

/// How many programs' frames are remembered.
const PROGRAMS: usize = 64;
/// Code without symbols is summed up in pieces of this size.
const PIECE: u32 = 0x100;

/// The frames of the programs that ran last. Hosts read the same file again for each load.
#[derive(Default)]
pub(super) struct Frames(Vec<ProgramFrames>);

pub(super) struct ProgramFrames {
    program: Option<Program>,
    ids: FxHashMap<u32, FrameId>,
}

impl Frames {
    pub fn of(&mut self, program: Option<&Program>) -> &mut ProgramFrames {
        let is_alike = |known: &ProgramFrames| match (&known.program, program) {
            (Some(a), Some(b)) => a.is_same(b) || a.name() == b.name() && a.code() == b.code(),
            (a, b) => a.is_none() && b.is_none(),
        };
        let position = self.0.iter().position(is_alike).unwrap_or_else(|| {
            self.0.truncate(PROGRAMS - 1);
            self.0
                .insert(0, ProgramFrames { program: program.cloned(), ids: FxHashMap::default() });
            0
        });
        &mut self.0[position]
    }
}

impl ProgramFrames {
    /// Inlined code counts for the function that it was written in.
    pub fn id(&mut self, profiler: &mut Profiler, pc: u32) -> FrameId {
        *self.ids.entry(pc).or_insert_with(|| {
            let frames = self.program.as_ref().map(|program| program.frames(pc));
            let frame = frames.into_iter().flatten().next().unwrap_or_default();
            let piece = || Some(format!("code at {:#06x}", pc - pc % PIECE));
            profiler.frame_id(Frame { function: frame.function.or_else(piece), ..frame })
        })
    }
}
