//! From an instruction's address to the profiler's site.

use corefield_observe::{
    Frame,
    profile::{Profiler, Site},
};
use rustc_hash::FxHashMap;

use crate::Program;

/// How many programs' sites are remembered.
const PROGRAMS: usize = 64;
/// Code without symbols is summed up in pieces of this size.
const PIECE: u32 = 0x100;

/// The sites of the programs that ran last. Hosts read the same file again for each load.
#[derive(Default)]
pub(super) struct Places(Vec<Known>);

pub(super) struct Known {
    program: Option<Program>,
    sites: FxHashMap<u32, Site>,
}

impl Places {
    pub fn of(&mut self, program: Option<&Program>) -> &mut Known {
        let is_alike = |known: &Known| match (&known.program, program) {
            (Some(a), Some(b)) => a.is_same(b) || a.name() == b.name() && a.code() == b.code(),
            (a, b) => a.is_none() && b.is_none(),
        };
        let position = self.0.iter().position(is_alike).unwrap_or_else(|| {
            self.0.truncate(PROGRAMS - 1);
            self.0.insert(0, Known { program: program.cloned(), sites: FxHashMap::default() });
            0
        });
        &mut self.0[position]
    }
}

impl Known {
    /// Inlined code counts for the function that it was written in.
    pub fn site(&mut self, profiler: &mut Profiler, pc: u32) -> Site {
        *self.sites.entry(pc).or_insert_with(|| {
            let frames = self.program.as_ref().map(|program| program.frames(pc));
            let frame = frames.into_iter().flatten().next().unwrap_or_default();
            let piece = || Some(format!("code at {:#06x}", pc - pc % PIECE));
            profiler.site_of(Frame { function: frame.function.or_else(piece), ..frame })
        })
    }
}
