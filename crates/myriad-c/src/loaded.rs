//! A loaded program, as all its cores see it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    iter,
    rc::Rc,
};

use corefield_fabric::{BoxedError, SourceLine};
use corefield_myriad::{Myriad, Timing, compiled::Parameters};
use corefield_myriad_ir::{Function, FunctionId, LineId, Operation, Program};
use corefield_myriad_schedule::Core as Kind;
use rustc_hash::FxHashMap;

use crate::{
    Engine, Services,
    address_space::{AddressSpace, DDR_START, GRANULE},
    engine::{Code, Effects, Entry, Jit, SLOTS, Site, interpret},
    loader::{FreeSpace, Loader},
};

pub(crate) struct Loaded {
    pub program: Program,
    pub parameters: Parameters,
    pub timing: Timing,
    pub space: AddressSpace,
    pub free: RefCell<FreeSpace>,
    /// Each variable's address. Where each core has a copy, this is LEON 0's.
    pub addresses: Vec<u32>,
    /// For each line: itself, and the innermost of the user's lines that it was inlined into.
    lines: Vec<(SourceLine, Option<SourceLine>)>,
    /// Where `main` begins, if there is one.
    main: Option<LineId>,
    /// Where each function's counters begin, and at the end how many there are. A function has one
    /// for its entry, and one for each edge.
    pub first_counter: Vec<usize>,
    /// For a LEON and for a SHAVE: each function's code once it is needed, and what a call runs.
    code: [Vec<OnceCell<Code>>; 2],
    entries: [Box<[Cell<Entry>]>; 2],
    /// Which of the program's services [only take time](Services::is_passive).
    pub is_passive: Vec<bool>,
    /// What each function may do, once a loop has needed to know.
    pub effects: OnceCell<Vec<Effects>>,
    pub jit: Jit,
}

impl Loaded {
    pub fn load(
        chip: &mut Myriad,
        program: Program,
        services: &dyn Services,
        engine: Engine,
    ) -> Result<Self, BoxedError> {
        check_size(&program)?;
        let parameters = chip.parameters();
        let space = AddressSpace::new(parameters)?;
        let own = program.lines.iter().map(|line| SourceLine::foreign(&line.file, line.number));
        let own: Vec<_> = own.collect();
        let users = (0..own.len()).map(|line| {
            let is_users = |id: &LineId| !program.lines[id.0 as usize].is_library;
            inlined(&program, LineId(line as u32)).find(is_users).map(|id| own[id.0 as usize])
        });
        let names = program.lines.iter().map(|line| line.function.clone());
        let names: FxHashMap<_, _> =
            own.iter().copied().zip(names).filter(|(_, name)| !name.is_empty()).collect();
        chip.claim_memory(space.origin, &Rc::new(names));
        let mut first_counter = vec![0];
        for function in &program.functions {
            let edges: usize = function.blocks.iter().map(|it| it.terminator.edges().len()).sum();
            first_counter.push(first_counter[first_counter.len() - 1] + 1 + edges);
        }
        let (count, is_observed) =
            (program.functions.len(), parameters.is_checked || parameters.is_profiled);
        let mut loaded = Self {
            parameters,
            timing: chip.timing(),
            space,
            free: RefCell::new(FreeSpace::new(&parameters, count as u32)),
            addresses: Vec::new(),
            lines: own.iter().copied().zip(users).collect(),
            main: program.function("main").map(|id| program.functions[id.0 as usize].line),
            first_counter,
            code: [(); 2].map(|()| iter::repeat_with(OnceCell::new).take(count).collect()),
            entries: [(); 2].map(|()| vec![Cell::new(interpret as Entry); count].into()),
            is_passive: (0..program.services.len() as u32)
                .map(|id| services.is_passive(id))
                .collect(),
            effects: OnceCell::new(),
            jit: Jit::new(if is_observed { Engine::Interpreter } else { engine }),
            program,
        };
        let addresses = Loader { loaded: &loaded, memories: chip.memories() }.load_program();
        loaded.addresses = chip.note(addresses)?;
        Ok(loaded)
    }

    pub fn function(&self, FunctionId(id): FunctionId) -> &Function {
        &self.program.functions[id as usize]
    }

    pub fn function_at(&self, address: u32) -> Option<FunctionId> {
        let offset = address.checked_sub(DDR_START).filter(|it| it.is_multiple_of(GRANULE))?;
        Some(FunctionId(offset / GRANULE))
            .filter(|id| (id.0 as usize) < self.program.functions.len())
    }

    /// Schedules a function for a kind of core, the first time that it is asked for.
    #[inline]
    pub fn code(&self, kind: Kind, id: FunctionId) -> &Code {
        self.code[kind as usize][id.0 as usize].get_or_init(|| Code::new(self, kind, id))
    }

    /// The functions that have been scheduled for a kind of core.
    pub fn scheduled(&self, kind: Kind) -> impl Iterator<Item = &Code> {
        self.code[kind as usize].iter().filter_map(OnceCell::get)
    }

    /// What a call of each function runs: the interpreter, or a translation.
    pub fn entries(&self, kind: Kind) -> &[Cell<Entry>] {
        &self.entries[kind as usize]
    }

    pub fn source_line(&self, LineId(line): LineId) -> SourceLine {
        self.lines[line as usize].0
    }

    /// The line that stands for one of the library's, where none of the user's has led to it. That is
    /// so before `main` and after it, and `main` is then blamed.
    pub fn line_to_blame(&self, line: LineId) -> SourceLine {
        self.source_line(self.main.unwrap_or(line))
    }

    /// The line if it is the user's, or else the user's line that it was inlined into.
    #[inline]
    pub fn users_line(&self, LineId(line): LineId) -> Option<SourceLine> {
        self.lines[line as usize].1
    }
}

/// A line, and then the calls through which it was inlined.
pub(crate) fn inlined(program: &Program, line: LineId) -> impl Iterator<Item = LineId> {
    iter::successors(Some(line), |line| program.lines[line.0 as usize].inlined_at)
}

fn check_size(program: &Program) -> Result<(), String> {
    if program.functions.len() >= Site::LIMIT {
        return Err(format!("a program may have {} functions at most", Site::LIMIT - 1));
    }
    for Function { name, blocks, results, .. } in &program.functions {
        let longest =
            blocks.iter().map(|block| block.instructions.len()).fold(blocks.len(), usize::max);
        if longest >= Site::LIMIT {
            return Err(format!(
                "`{name}` has over {} blocks, or instructions in one",
                Site::LIMIT - 1
            ));
        }
        let instructions = blocks.iter().flat_map(|block| &block.instructions);
        let calls = instructions.filter_map(|instruction| match &instruction.operation {
            Operation::Call(_, arguments) => Some(arguments.len().max(instruction.results.len())),
            _ => None,
        });
        if calls.chain([results.len(), blocks[0].parameters.len()]).any(|count| count > SLOTS) {
            return Err(format!("`{name}` passes over {SLOTS} values in one call"));
        }
    }
    Ok(())
}
