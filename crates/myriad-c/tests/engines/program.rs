//! Compiles a test's C, and runs it.

use corefield_fabric::{Chip, Machine, Record, RunOptions};
use corefield_myriad::{Fault, Myriad, Usage};
use corefield_myriad_c::{Engine, Executable, Surroundings};
use corefield_semihosting::System;
use tempfile::TempDir;

const PRELUDE: &str =
    "#include <myriad.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";

pub struct Program {
    text: String,
    executable: Executable,
    _folder: TempDir,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub status: Result<i32, Fault>,
    pub output: String,
    pub cycles: u64,
    pub usage: Usage,
}

/// The default options, with a change.
pub fn options(change: impl FnOnce(&mut RunOptions)) -> RunOptions {
    let mut options = RunOptions::default();
    change(&mut options);
    options
}

impl Program {
    pub fn new(source: &str) -> Self {
        let (folder, text) = (TempDir::new().unwrap(), format!("{PRELUDE}{source}"));
        let path = folder.path().join("test.c");
        std::fs::write(&path, &text).unwrap();
        let executable =
            Executable::compile(&[path], &[]).unwrap_or_else(|error| panic!("{error}"));
        Self { text, executable, _folder: folder }
    }

    /// The number of the line that has the comment `/* mark */`.
    pub fn line(&self, mark: &str) -> usize {
        1 + self.text.lines().position(|line| line.contains(&format!("/* {mark} */"))).expect(mark)
    }

    /// Runs on `myriad2`, with one argument.
    pub fn run_with(
        &self,
        argument: &str,
        engine: Engine,
        options: &RunOptions,
    ) -> (Outcome, Record) {
        let machine: Machine = options.load_machine("myriad2").unwrap();
        let (mut chip, mut system) = (Myriad::build(&machine, options).unwrap(), System::default());
        system.capture(b"");
        let argv = ["test", argument].map(|word| word.as_bytes().to_vec());
        let surroundings = Surroundings { system, engine };
        let ended =
            self.executable.clone().run(&mut chip, &machine, &argv, false, surroundings).unwrap();
        let mut record = Record::new(machine.name());
        chip.fill_record(&mut record);
        let output = String::from_utf8(ended.output).unwrap();
        (
            Outcome { status: ended.result, output, cycles: chip.cycles(), usage: chip.usage() },
            record,
        )
    }

    /// The outcome, on which the engines must agree.
    pub fn run(&self, argument: &str, options: &RunOptions) -> Outcome {
        let (expected, _) = self.run_with(argument, Engine::Interpreter, options);
        for engine in [Engine::Jit, Engine::Tiered] {
            assert_eq!(self.run_with(argument, engine, options).0, expected, "{engine:?}");
        }
        expected
    }
}
