//! The places in a program at which a step or a breakpoint can stop.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use corefield_program::{Image, Line, Scope};
use rustc_hash::FxHashMap;

/// The beginning of a statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub pc: u32,
    pub line: Line,
    /// How many inlined calls it lies within. `None` if its function has no code at `pc`.
    pub inlined: Option<usize>,
}

/// All the statements of one program, apart from functions' prologues.
pub struct Statements {
    pub program: Arc<Image>,
    /// In order of address, and then of execution.
    all: Vec<Statement>,
    /// Each source file, with its real path if it can be found.
    files: FxHashMap<String, Option<PathBuf>>,
}

/// The functions around `pc`, from the outermost to the innermost that is inlined.
pub fn functions_at(program: &Image, pc: u32) -> Vec<&Scope> {
    let mut scopes = program.debug_info().scopes_at(pc);
    scopes.retain(|scope| scope.function.is_some());
    scopes
}

impl Statements {
    pub fn new(program: &Arc<Image>) -> Self {
        let info = program.debug_info();
        let definitions: BTreeMap<&Line, &Option<String>> = info
            .scopes
            .iter()
            .filter_map(|it| Some((it.defined.as_ref()?, &it.function)))
            .collect();
        let (rows, mut all) = (info.lines.statements(), Vec::new());
        for (index, (pc, line)) in rows.iter().enumerate() {
            let functions = functions_at(program, *pc);
            // A function's first statement is its prologue, before which arguments are not in place.
            let is_first = index == 0 || rows[index - 1].0 != *pc;
            let holds_next = |function: &Scope| {
                let next = rows.get(index + 1);
                next.is_some_and(|(pc, _)| function.ranges.iter().any(|code| code.contains(pc)))
            };
            let is_c = |function: &Scope| function.defined.is_some();
            if functions.first().is_some_and(|it| is_c(it) && it.entry == *pc && holds_next(it))
                && is_first
            {
                continue;
            }
            let owner = definitions.range::<&Line, _>(..=line).next_back();
            let inlined = match owner.filter(|(start, _)| start.file == line.file) {
                Some((_, name)) => functions.iter().rposition(|it| it.function == **name),
                None => Some(functions.len().saturating_sub(1)),
            };
            all.push(Statement { pc: *pc, line: line.clone(), inlined });
        }
        // The line of an inlined call may have no code of its own, and is still a place to stop.
        let known: BTreeSet<&Line> = rows.iter().map(|(_, line)| line).collect();
        let calls = info.scopes.iter().filter_map(|scope| {
            let line = scope.called.as_ref().filter(|line| !known.contains(line))?.clone();
            let depth = functions_at(program, scope.entry)
                .iter()
                .position(|&it| std::ptr::eq(it, scope))?;
            Some(Statement { pc: scope.entry, line, inlined: Some(depth.checked_sub(1)?) })
        });
        let mut all: Vec<Statement> = calls.chain(all).collect();
        all.sort_by_key(|it| it.pc);
        let mut files = FxHashMap::default();
        for Statement { line, .. } in &all {
            if !files.contains_key(&*line.file) {
                files.insert(line.file.to_string(), fs::canonicalize(&*line.file).ok());
            }
        }
        Self { program: program.clone(), all, files }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The statements that begin at `pc`.
    pub fn at(&self, pc: u32) -> &[Statement] {
        let rest = &self.all[self.all.partition_point(|it| it.pc < pc)..];
        &rest[..rest.iter().take_while(|it| it.pc == pc).count()]
    }

    /// Whether the file that `line` is in can be found.
    pub fn has_source(&self, line: &Line) -> bool {
        self.files.get(&*line.file).is_some_and(Option::is_some)
    }

    /// Where each copy of a function's body begins.
    pub fn of_function(&self, name: &str) -> Vec<(u32, Option<Statement>)> {
        let scopes = self.program.debug_info().scopes.iter();
        let first = |scope: &Scope| {
            let functions = functions_at(&self.program, scope.entry);
            let depth = functions.iter().position(|&it| std::ptr::eq(it, scope));
            let later = &self.all[self.all.partition_point(|it| it.pc < scope.entry)..];
            let within = |it: &&Statement| scope.ranges.iter().any(|code| code.contains(&it.pc));
            let mut body = later.iter().take_while(within);
            let found = match scope.called {
                None => body.next(),
                Some(_) => body.find(|it| it.pc == scope.entry && it.inlined == depth),
            };
            (found.map_or(scope.entry, |it| it.pc), found.cloned())
        };
        let found: Vec<_> =
            scopes.filter(|it| it.function.as_deref() == Some(name)).map(first).collect();
        if !found.is_empty() {
            return found;
        }
        // Older compilers put an underscore before each name.
        let mut labels = self.program.labels();
        let label = labels.find(|(it, _)| *it == name || it.strip_prefix('_') == Some(name));
        label.map(|(_, address)| (address, None)).into_iter().collect()
    }

    /// The source files that the user might call `name`.
    pub fn files_called(&self, name: &str) -> Vec<&str> {
        let real = fs::canonicalize(name).ok();
        let matching = self.files.iter().filter(|(file, found)| {
            Path::new(file).ends_with(name) || real.is_some() && **found == real
        });
        let mut files: Vec<&str> = matching.map(|(file, _)| file.as_str()).collect();
        files.sort_unstable();
        files
    }

    /// Where line `number` of `file` begins, or else the next line that has code.
    pub fn of_line(&self, file: &str, number: u32) -> Vec<Statement> {
        let files = self.files_called(file);
        let in_file = |it: &Statement| files.contains(&&*it.line.file);
        let later = self.all.iter().filter(|it| it.line.number >= number && in_file(it));
        let number = later.map(|it| it.line.number).min();
        let function = |pc: u32| functions_at(&self.program, pc).last().map(|it| it.entry);
        let begins = |&(index, it): &(usize, &Statement)| {
            let goes_on = |before: &Statement| {
                before.line == it.line
                    && (before.pc == it.pc || function(before.pc) == function(it.pc))
            };
            Some(it.line.number) == number
                && in_file(it)
                && !self.all[..index].last().is_some_and(goes_on)
        };
        self.all.iter().enumerate().filter(begins).map(|(_, it)| it.clone()).collect()
    }
}
