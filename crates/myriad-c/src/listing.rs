//! Chooses the functions, and the kind of core, whose schedules a user has asked to see.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, iter,
    path::Path,
};

use corefield_fabric::{BoxedError, decode_text, suggest};
use corefield_myriad::Timing;
use corefield_myriad_ir::{Callee, Function, FunctionId, Line, Operation, Program, Symbol};
use corefield_myriad_schedule::{Core as CoreKind, listing};

/// The listing of `wanted`, which is `NAME`, `NAME@leon` or `NAME@shave`.
///
/// A function that the compiler has inlined everywhere is shown within its callers. Unless the core
/// is named, what `entry` calls is shown on `main_core`, and what is reached through a function's
/// address, as an entry point is, on a SHAVE.
pub(crate) fn of_program(
    program: &Program,
    entry: FunctionId,
    main_core: CoreKind,
    wanted: &str,
    timing: &Timing,
) -> Result<String, BoxedError> {
    let (name, core) = match wanted.split_once('@') {
        None => (wanted, None),
        Some((name, "leon")) => (name, Some(CoreKind::Leon)),
        Some((name, "shave")) => (name, Some(CoreKind::Shave)),
        Some((_, other)) => Err(format!("`@{other}` is no core; use `@leon` or `@shave`"))?,
    };
    let functions = (0..).map(FunctionId).zip(&program.functions);
    let has_it = |function: &Function| lines(program, function).any(|line| line.function == name);
    let shown: Vec<FunctionId> = match program.function(name) {
        Some(id) => vec![id],
        None => functions.filter(|(_, function)| has_it(function)).map(|(id, _)| id).collect(),
    };
    if shown.is_empty() {
        let own = program.lines.iter().filter(|line| !line.is_library);
        let hint = suggest(name, own.map(|line| line.function.as_str()));
        Err(format!("the program uses no function `{name}`{hint}"))?;
    }
    let (from_main, from_pointers) =
        (called(program, [entry]), called(program, pointed_at(program)));
    let mut text = String::new();
    for id in shown {
        let mut cores = Vec::from_iter(from_main.contains(&id).then_some(main_core));
        cores.extend(from_pointers.contains(&id).then_some(CoreKind::Shave));
        cores.dedup();
        for core in core.map_or(cores, |core| vec![core]) {
            text += &of_function(program, id, core, timing);
        }
    }
    Ok(text)
}

/// The listing of one function, with the text of the user's lines.
pub(crate) fn of_function(
    program: &Program,
    function: FunctionId,
    core: CoreKind,
    timing: &Timing,
) -> String {
    let files = program.lines.iter().filter(|line| !line.is_library).map(|line| line.file.as_str());
    let text = |file| Some((file, decode_text(&fs::read(file).ok()?)));
    // `#line` may name anything, such as a pipe.
    let files = BTreeSet::from_iter(files).into_iter().filter(|file| Path::new(file).is_file());
    let texts: BTreeMap<&str, String> = files.flat_map(text).collect();
    let texts: BTreeMap<&str, Vec<&str>> =
        texts.iter().map(|(&file, text)| (file, text.lines().collect())).collect();
    let source = |line: &Line| {
        let index = (line.number as usize).checked_sub(1)?;
        Some((*texts.get(line.file.as_str())?.get(index)?).to_owned())
    };
    listing(program, function, core, timing, &source)
}

/// The lines of a function's instructions, and those through which they were inlined.
fn lines<'a>(program: &'a Program, function: &'a Function) -> impl Iterator<Item = &'a Line> {
    let line = |id: corefield_myriad_ir::LineId| &program.lines[id.0 as usize];
    let instructions = function.blocks.iter().flat_map(|block| &block.instructions);
    instructions.flat_map(move |it| {
        iter::successors(Some(line(it.line)), move |inner| inner.inlined_at.map(line))
    })
}

/// What each of a function's instructions does.
pub(crate) fn operations(function: &Function) -> impl Iterator<Item = &Operation> {
    function.blocks.iter().flat_map(|block| &block.instructions).map(|it| &it.operation)
}

/// `roots`, and all that they call by name.
pub(crate) fn called(
    program: &Program,
    roots: impl IntoIterator<Item = FunctionId>,
) -> BTreeSet<FunctionId> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(roots));
    while let Some(id) = waiting.pop() {
        if found.insert(id) {
            for operation in operations(&program.functions[id.0 as usize]) {
                if let Operation::Call(Callee::Function(callee), _) = operation {
                    waiting.push(*callee);
                }
            }
        }
    }
    found
}

/// The functions whose addresses the program takes.
fn pointed_at(program: &Program) -> impl Iterator<Item = FunctionId> {
    let in_code = program.functions.iter().flat_map(operations).filter_map(|it| match it {
        Operation::Address(symbol, _) => Some(*symbol),
        _ => None,
    });
    let in_data = program.globals.iter().flat_map(|it| &it.relocations).map(|&(_, symbol)| symbol);
    in_code.chain(in_data).filter_map(|symbol| match symbol {
        Symbol::Function(id) => Some(id),
        Symbol::Global(_) => None,
    })
}
