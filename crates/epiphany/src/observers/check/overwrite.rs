//! Writes that land in code, which are a finding once that code runs.

use std::{collections::BTreeMap, ops::Range};

use corefield_observe::check::{At, Kind, Report};

use super::{Checker, calls::Context};
use crate::{Program, layout::globalise};

/// Programs write their own interrupt vectors, which lie below this.
const VECTORS_END: u32 = 0x28;

/// The code of a program, as global addresses for the core with this id.
pub(super) fn code_of(program: &Program, id: u32) -> impl Iterator<Item = Range<u32>> {
    let sections = program.sections.iter().filter(|section| section.is_code);
    let has_vectors = program.sections.iter().any(|section| section.name == "ivt_reset");
    let spans = sections.map(move |section| {
        let start = section.address.max(if has_vectors { VECTORS_END } else { 0 });
        let len = section.address.saturating_add(section.size).saturating_sub(start);
        globalise(start, id)..globalise(start, id).saturating_add(len)
    });
    spans.filter(|span| !span.is_empty())
}

#[derive(Default)]
pub(super) struct Overwrites {
    /// The code that programs have in external memory.
    pub external_code: Vec<Range<u32>>,
    /// The last write to each halfword of code that has had one, by its global address.
    writes: BTreeMap<u32, At>,
}

impl Overwrites {
    pub fn forget(&mut self, span: Range<u32>) {
        if self.writes.range(span.clone()).next().is_some() {
            self.writes.retain(|address, _| !span.contains(address));
        }
    }
}

impl Checker {
    /// Remembers whatever part of a write lands in code.
    pub(super) fn note_code_write(&mut self, at: At, address: u32, len: u32) {
        let end = address.saturating_add(len);
        let overlap = |code: Range<u32>| code.start.max(address & !1)..code.end.min(end);
        let (hit, runners): (Vec<Range<u32>>, _) = match self.layout.node(address >> 20) {
            Some(node) if overlap(self.cores[node].code.clone()).is_empty() => return,
            Some(node) => {
                let code = self.programs[node]
                    .as_ref()
                    .into_iter()
                    .flat_map(|it| code_of(it, address >> 20));
                (code.map(overlap).filter(|span| !span.is_empty()).collect(), node..node + 1)
            }
            None => {
                let code = self.overwrites.external_code.iter().cloned();
                (code.map(overlap).filter(|span| !span.is_empty()).collect(), 0..self.cores.len())
            }
        };
        for span in hit {
            self.overwrites.writes.extend(span.step_by(2).map(|address| (address, at)));
            self.cores[runners.clone()]
                .iter_mut()
                .for_each(|core| core.has_overwritten_code = true);
        }
    }

    /// A core has run the code at these global addresses, ending with the instruction `at`.
    pub(super) fn check_code(&mut self, at: At, ran: Range<u32>) {
        let (context, pc) = Context::of(at.location);
        while let Some((&address, &write)) =
            self.overwrites.writes.range(ran.start..ran.end.max(ran.start)).next()
        {
            self.overwrites.writes.remove(&address);
            let own = pc.wrapping_sub((ran.end - 2).wrapping_sub(address)) & !1;
            let Some(program) = self.calls.program(context) else { continue };
            let (mut now, pieces) = ([0; 2], program.code());
            let original = pieces.iter().find_map(|(start, bytes)| {
                bytes.get(own.checked_sub(*start)? as usize..)?.first_chunk::<2>()
            });
            if self.memory.peek(address, &mut now) && original == Some(&now) {
                continue;
            }
            let function =
                program.symbol_holding(own).map(|symbol| format!(" of `{}`", symbol.name));
            let runner = At { location: context.location(own), ..at };
            let runner = self.side(runner, "runs what was written there", None);
            let writer = self.side(write, "writes", Some(address));
            let function = function.unwrap_or_default();
            let headline =
                format!("{} overwrites the code{function}, which then runs", writer.actor);
            let help = "look for a stray pointer, an index out of range, or a fixed address that the \
                        program has grown to cover; if the change is meant, suppress this finding";
            self.findings.add(
                Report::new(Kind::CodeOverwrite, headline).side(writer).side(runner).help(help),
            );
            // One report stands for all that the same instruction wrote.
            self.overwrites
                .writes
                .retain(|_, other| (other.actor, other.location) != (write.actor, write.location));
        }
    }
}
