//! GCC's own `gcc.c-torture/execute` suite, on every engine.
//!
//! `TORTURE_LEVELS` lists the optimisation levels (default `-O2`), and `TORTURE_ONLY` the names of
//! the tests to run. `torture-failures.txt` gives the cause of each that is known to fail.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
};

use corefield_epiphany::Program;
use corefield_sdk::Sdk;

use crate::support::{engines, machine, started};

const MAX_CYCLES: u64 = 3_000_000_000;
/// Tests that open files all get the same name from `tmpnam`.
static TEMPORARY_FILES: Mutex<()> = Mutex::new(());

#[derive(Debug, PartialEq)]
enum Verdict {
    Passed,
    DidNotCompile,
    Failed(String),
}

/// The options that a test asks for on every target.
fn options(source: &str) -> Vec<&str> {
    let asks = |line: &&str| line.contains("dg-options") || line.contains("dg-additional-options");
    let lines = source.lines().filter(asks).filter(|line| !line.contains("target"));
    lines.filter_map(|line| line.split('"').nth(1)).flat_map(str::split_whitespace).collect()
}

fn try_test(sdk: &Sdk, path: &Path, level: &str) -> Verdict {
    let source = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("test.elf");
    let mut gcc = sdk.tool("gcc");
    gcc.args([level, "-w"]).args(options(&source)).arg(path).args(["-lm", "-o"]).arg(&executable);
    if !gcc.output().unwrap().status.success() {
        return Verdict::DidNotCompile;
    }
    let program = Program::open(&executable).unwrap();
    let files = source.contains("tmpnam").then(|| TEMPORARY_FILES.lock().unwrap());
    let [reference, others @ ..] = engines().map(|mut options| {
        options.dirs.extend(files.as_ref().map(|_| PathBuf::from("/tmp")));
        let mut board = started(&machine("e1", &[]), &options, &program, 1, 1);
        let outcome = board.run(Some(MAX_CYCLES)).map_err(|error| error.to_string());
        (outcome, board.cycles(), board.instructions(), board.take_output())
    });
    for other in others {
        assert_eq!(reference, other, "the engines disagree on {} at {level}", path.display());
    }
    match reference.0 {
        Ok(0) => Verdict::Passed,
        Ok(status) => Verdict::Failed(format!("exit status {status}")),
        Err(message) => Verdict::Failed(message),
    }
}

#[test]
#[ignore = "needs the SDK"]
fn every_test_passes_or_has_a_known_cause() {
    let sdk = Sdk::locate().unwrap();
    let name = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    let only = env::var("TORTURE_ONLY").ok();
    let wanted = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "c")
            && only
                .as_ref()
                .is_none_or(|only| only.split_whitespace().any(|known| known == name(path)))
    };
    let listing = fs::read_dir(sdk.torture_tests().unwrap()).unwrap();
    let tests: BTreeSet<PathBuf> =
        listing.map(|entry| entry.unwrap().path()).filter(wanted).collect();
    assert!(
        tests.len() > if only.is_some() { 0 } else { 1500 },
        "only {} tests were found",
        tests.len()
    );

    let mut surprises = Vec::new();
    for level in env::var("TORTURE_LEVELS").unwrap_or("-O2".to_owned()).split_whitespace() {
        let (queue, verdicts) = (Mutex::new(tests.iter()), Mutex::new(Vec::new()));
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().unwrap().get() {
                scope.spawn(|| {
                    while let Some(path) = { queue.lock().unwrap().next() } {
                        let verdict = try_test(&sdk, path, level);
                        verdicts.lock().unwrap().push((name(path), verdict));
                    }
                });
            }
        });
        let verdicts = verdicts.into_inner().unwrap();
        let count =
            |wanted: Verdict| verdicts.iter().filter(|(_, verdict)| *verdict == wanted).count();
        let (passed, not_compiled) = (count(Verdict::Passed), count(Verdict::DidNotCompile));
        println!(
            "{level}: {passed} of {} pass; {not_compiled} more do not compile",
            verdicts.len() - not_compiled
        );
        for (name, verdict) in verdicts {
            let listed = include_str!("torture-failures.txt").lines().any(|line| {
                let mut words = line.split_whitespace();
                words.next() == Some(&name)
                    && words
                        .next()
                        .is_some_and(|levels| levels.split(',').any(|known| known == level))
            });
            if listed == (verdict == Verdict::Passed) {
                surprises.push(format!("{name} {level}: {verdict:?}"));
            }
        }
    }
    assert!(surprises.is_empty(), "not as torture-failures.txt says:\n{}", surprises.join("\n"));
}
