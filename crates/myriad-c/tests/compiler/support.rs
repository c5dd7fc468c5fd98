//! Runs C on a simulated Myriad, and on the host.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use corefield_fabric::{Chip, Machine, Record, RunOptions};
use corefield_myriad::Myriad;
use corefield_myriad_c::{Engine, Executable, Surroundings};
use corefield_semihosting::System;
use tempfile::TempDir;

const MAX_CYCLES: u64 = 20_000_000_000;

/// Whether to try more generated programs, and every member of the C library.
pub fn is_thorough() -> bool {
    env::var_os("MYRIAD_C_ALL").is_some()
}

/// A C program of this folder.
pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compiler/programs").join(name)
}

/// Writes files into a new folder.
pub fn sources(files: &[(&str, &str)]) -> (TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    paths.iter().zip(files).for_each(|(path, (_, text))| fs::write(path, text).unwrap());
    (folder, paths)
}

pub fn compile(paths: &[PathBuf], cflags: &str) -> Result<Executable, String> {
    let cflags: Vec<_> = cflags.split_whitespace().map(str::to_owned).collect();
    Executable::compile(paths, &cflags).map_err(|error| error.to_string())
}

/// What a program prints if it ends with status 0. It may open files in `folders`.
pub fn run(program: &Executable, is_on_shave: bool, folders: &[PathBuf]) -> Result<String, String> {
    run_with(program, is_on_shave, folders, &RunOptions::default())
}

/// What a program prints on a LEON, if the checker finds no error in it.
pub fn run_checked(program: &Executable) -> Result<String, String> {
    let mut options = RunOptions::default();
    options.check = true;
    run_with(program, false, &[], &options)
}

fn run_with(
    program: &Executable,
    is_on_shave: bool,
    folders: &[PathBuf],
    options: &RunOptions,
) -> Result<String, String> {
    let machine = Machine::load("myriad2").unwrap();
    let (mut chip, mut system) =
        (Myriad::build(&machine, options).unwrap(), System::new(folders).unwrap());
    chip.set_max_cycles(Some(MAX_CYCLES));
    system.capture(&[]);
    let surroundings = Surroundings { system, engine: Engine::default() };
    let ended =
        program.clone().run(&mut chip, &machine, &[b"test".into()], is_on_shave, surroundings);
    let ended = ended.map_err(|error| error.to_string())?;
    let output = String::from_utf8_lossy(&ended.output).into_owned();
    let mut record = Record::new("myriad2");
    chip.fill_record(&mut record);
    match ended.result {
        Ok(0) => record.errors().next().map_or(Ok(output), |finding| Err(format!("{finding:?}"))),
        Ok(status) => Err(format!("exit status {status}\n{output}")),
        Err(fault) => Err(fault.to_string()),
    }
}

/// What a program prints when one of the host's compilers builds it.
pub fn run_natively(compiler: &str, path: &Path, cflags: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("native");
    let mut build = Command::new(compiler);
    build.args(["-w", "-fsigned-char", "-ffp-contract=off"]).args(cflags.split_whitespace());
    let built = build.arg(path).args(["-lm", "-o"]).arg(&executable).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let output = Command::new(executable).output().unwrap();
    assert!(output.status.success(), "{} fails natively", path.display());
    String::from_utf8(output.stdout).unwrap()
}

pub fn assert_same_lines(ours: &str, native: &str, context: &str) {
    let pairs = ours.lines().zip(native.lines()).filter(|(ours, native)| ours != native);
    let differences: Vec<_> = pairs.take(10).collect();
    assert!(differences.is_empty(), "{context}: ours and the host's differ: {differences:#?}");
    assert_eq!(ours.lines().count(), native.lines().count(), "{context}");
}
