//! A C program, from its sources to the end of its run.

use std::{path::PathBuf, rc::Rc};

use corefield_fabric::{BoxedError, Finding, Machine, SourceLine};
use corefield_myriad::{Fault, Leon, Myriad};
use corefield_myriad_compiler::{Compiled, Request, START, Source, compile};
use corefield_myriad_ir::{FunctionId, Program};
use corefield_myriad_schedule::Core as CoreKind;
use corefield_semihosting::System;

use crate::{Cpu, Engine, Image, Place, headers::headers, listing, services::Runtime};

/// A linked C program.
#[derive(Clone, Debug)]
pub struct Executable {
    program: Program,
    entry: FunctionId,
    /// The compiler's warnings, as it printed them.
    pub warnings: String,
}

/// What a program or a kernel runs with, apart from its chip.
#[derive(Default)]
pub struct Surroundings {
    /// Its console and its files.
    pub system: System,
    /// What executes it.
    pub engine: Engine,
}

/// A run that has started and ended.
#[derive(Debug)]
pub struct Ended<T> {
    /// What it gave, unless it met a fault.
    pub result: Result<T, Fault>,
    /// What it printed, if its console was captured.
    pub output: Vec<u8>,
    /// For the run's record.
    pub warnings: Vec<Finding>,
}

impl Executable {
    /// Compiles `sources` with `cflags`, and links them with the C library.
    pub fn compile(sources: &[PathBuf], cflags: &[String]) -> Result<Self, BoxedError> {
        let request = Request {
            sources: sources.iter().cloned().map(Source::File).collect(),
            cflags: cflags.to_vec(),
            headers: headers(),
            entries: vec![START.to_owned()],
            ..Request::default()
        };
        let Compiled { program, warnings, .. } = compile(&request)?;
        let entry = program.function(START).ok_or("the program has no entry point")?;
        Ok(Self { program, entry, warnings })
    }

    /// The schedule of the function that `wanted` names, as `NAME`, `NAME@leon` or `NAME@shave`.
    pub fn listing(
        &self,
        wanted: &str,
        is_main_on_shave: bool,
        chip: &Myriad,
    ) -> Result<String, BoxedError> {
        let main_core = if is_main_on_shave { CoreKind::Shave } else { CoreKind::Leon };
        listing::of_program(&self.program, self.entry, main_core, wanted, &chip.timing())
    }

    /// Runs `main` with the words `argv`, on the first LEON or else on SHAVE 0, and gives its status.
    pub fn run(
        self,
        chip: &mut Myriad,
        machine: &Machine,
        argv: &[Vec<u8>],
        is_main_on_shave: bool,
        Surroundings { system, engine }: Surroundings,
    ) -> Result<Ended<i32>, BoxedError> {
        let Self { program, entry, .. } = self;
        let runtime =
            Rc::new(Runtime::new(&program, machine, system, is_main_on_shave.then_some(0))?);
        let line = first_line(&program, program.function("main").unwrap_or(entry));
        let image = Image::load(chip, program, runtime.clone(), engine)?;
        let arguments =
            [argv.len() as u128, line.stand_in(|| write_argv(&image, chip, argv))?.into()];
        let main = async |leon: &mut Leon| {
            runtime.prepare(leon);
            if is_main_on_shave {
                let image = Rc::clone(&image);
                let task = line.stand_in(|| {
                    leon.spawn(0, async move |it| {
                        image.call(Cpu::Shave(it), entry, &arguments).await
                    })
                });
                line.stand_in(|| leon.join(task)).await;
            } else {
                image.call(Cpu::Leon(leon), entry, &arguments).await;
            }
        };
        let ran = line.stand_in(|| chip.run_until_exit(main));
        let result = ran.map(|_| image.exit_status().unwrap_or_default());
        Ok(Ended { result, output: runtime.take_output(), warnings: runtime.take_warnings() })
    }
}

/// The line at which a function begins. It stands for the work of starting and collecting it.
pub(crate) fn first_line(program: &Program, function: FunctionId) -> SourceLine {
    let line = &program.lines[program.functions[function.0 as usize].line.0 as usize];
    SourceLine::foreign(&line.file, line.number)
}

/// Puts the words in DDR after a table of their addresses, and gives the table's address.
fn write_argv(image: &Image, chip: &mut Myriad, argv: &[Vec<u8>]) -> Result<u32, Fault> {
    // A null pointer ends the table.
    let table_bytes = 4 * (argv.len() + 1);
    let text: Vec<u8> = argv.iter().flat_map(|word| word.iter().copied().chain([0])).collect();
    let bytes = u32::try_from(table_bytes + text.len()).unwrap_or(u32::MAX);
    let address = image.allocate(chip, Place::Ddr, "argv", bytes)?;
    let (mut table, mut next) = (Vec::new(), address + table_bytes as u32);
    for word in argv {
        table.extend(next.to_le_bytes());
        next += word.len() as u32 + 1;
    }
    table.resize(table_bytes, 0);
    image.write(chip, address, &[table, text].concat());
    Ok(address)
}
