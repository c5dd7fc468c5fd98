//! The program's table of source lines.

use corefield_myriad_ir::{Line, LineId};

use super::Linker;
use crate::clang::LIBRARY_PREFIX;

impl Linker<'_> {
    fn intern(
        &mut self,
        file: &str,
        number: u32,
        function: String,
        inlined_at: Option<LineId>,
    ) -> LineId {
        let is_library = file.starts_with(LIBRARY_PREFIX) || file.contains("/lib/clang/");
        let file = file.trim_start_matches(LIBRARY_PREFIX).to_owned();
        let line = Line { file, number, function, inlined_at, is_library };
        *self.lines.entry(line).or_insert_with_key(|line| {
            self.program.lines.push(line.clone());
            LineId(self.program.lines.len() as u32 - 1)
        })
    }

    /// The line of a metadata node, if it has one.
    pub fn locate(&mut self, module: usize, node: u32) -> Option<LineId> {
        if let Some(&line) = self.located.get(&(module, node)) {
            return line;
        }
        let line = self.modules[module].location(node).and_then(|location| {
            let call = location.inlined_at.and_then(|call| self.locate(module, call));
            if location.line == 0 {
                return call;
            }
            Some(self.intern(&location.file, location.line, location.function, call))
        });
        self.located.insert((module, node), line);
        line
    }

    /// Where a module defines a name. Without debug information, that is its first line.
    pub(super) fn declaration(&mut self, index: usize, name: &str) -> LineId {
        let module = self.module(index);
        let node = module.declaration(&module.definitions[name]);
        node.and_then(|node| self.locate(index, node)).unwrap_or_else(|| {
            let file = module.file.rsplit('/').next().filter(|_| index >= self.user_modules);
            let file = file.map_or(module.file.clone(), |file| format!("{LIBRARY_PREFIX}{file}"));
            self.intern(&file, 1, name.into(), None)
        })
    }

    /// The line that is being lowered if it is the user's, and otherwise the user's that led to it.
    pub(super) fn user_line(&self) -> Option<LineId> {
        let line = |id: &LineId| &self.program.lines[id.0 as usize];
        let mut calls = std::iter::successors(self.line, |id| line(id).inlined_at);
        calls.find(|id| !line(id).is_library).or(self.origin)
    }

    pub(super) fn place(&self, line: LineId) -> String {
        let line = &self.program.lines[line.0 as usize];
        format!("{}:{}", line.file, line.number)
    }
}
