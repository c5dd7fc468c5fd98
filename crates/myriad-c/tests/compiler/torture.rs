//! GCC's `gcc.c-torture/execute` suite and its `ieee` folder, on a LEON and on a SHAVE.
//!
//! `TORTURE_ONLY` lists the names of the tests to run, and `TORTURE_CFLAGS` adds options for clang.
//! `torture-failures.txt` gives the cause of each that is known to fail.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
};

use corefield_sdk::Sdk;

use crate::support::{compile, run};

/// Some tests size their arrays by `STACK_SIZE`, as GCC's own driver lets a small target ask.
const CFLAGS: &str = "-Wno-everything -DSTACK_SIZE=32768";
/// The options that tests ask for and that change what C means. The others steer GCC's passes.
const MEANINGFUL: [&str; 8] = [
    "-fgnu89-inline",
    "-fwrapv",
    "-std=",
    "-fno-strict-",
    "-fno-inline",
    "-fno-builtin-",
    "-finstrument-functions",
    "-ffast-math",
];
/// Tests that open files all get the same name from `tmpnam`.
static TEMPORARY_FILES: Mutex<()> = Mutex::new(());

fn options(source: &str) -> String {
    let asks = |line: &&str| line.contains("dg-options") || line.contains("dg-additional-options");
    let lines = source.lines().filter(asks).filter(|line| !line.contains("target"));
    let options = lines.filter_map(|line| line.split('"').nth(1)).flat_map(str::split_whitespace);
    let kept = options.filter(|option| MEANINGFUL.iter().any(|start| option.starts_with(start)));
    kept.collect::<Vec<_>>().join(" ")
}

/// Where a test fails, in the words of `torture-failures.txt`, and the message.
fn try_test(path: &Path) -> Option<(&'static str, String)> {
    let source = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let extra = env::var("TORTURE_CFLAGS").unwrap_or_default();
    let program = match compile(&[path.into()], &format!("{CFLAGS} {} {extra}", options(&source))) {
        Ok(program) => program,
        Err(message) if message.contains("error: ") => return Some(("clang", message)),
        Err(message) => return Some(("link", message)),
    };
    let files = source.contains("tmpnam").then(|| TEMPORARY_FILES.lock().unwrap());
    let folders: Vec<_> = files.iter().map(|_| PathBuf::from("/tmp")).collect();
    match [false, true].map(|is_on_shave| run(&program, is_on_shave, &folders).err()) {
        [None, None] => None,
        [Some(message), Some(_)] => Some(("both", message)),
        [Some(message), None] => Some(("leon", message)),
        [None, Some(message)] => Some(("shave", message)),
    }
}

fn listed(name: &str) -> Option<&'static str> {
    include_str!("torture-failures.txt").lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(name)).then(|| words.next())?
    })
}

#[test]
#[ignore = "needs the SDK"]
fn every_test_passes_or_has_a_known_cause() {
    let root = Sdk::locate().unwrap().torture_tests().unwrap();
    let entries =
        [root.clone(), root.join("ieee")].into_iter().flat_map(|it| it.read_dir().unwrap());
    let name = |path: PathBuf| {
        Some(path.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".c")?.to_owned())
    };
    let mut tests: Vec<_> = entries.filter_map(|entry| name(entry.unwrap().path())).collect();
    assert!(tests.len() > 1600, "only {} tests were found", tests.len());
    tests.sort();
    let only = env::var("TORTURE_ONLY").ok();
    if let Some(only) = &only {
        tests = only.split_whitespace().map(str::to_owned).collect();
    }

    let (queue, verdicts) = (Mutex::new(tests.iter()), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(name) = { queue.lock().unwrap().next() } {
                    let verdict = try_test(&root.join(format!("{name}.c")));
                    verdicts.lock().unwrap().push((name, verdict));
                }
            });
        }
    });
    let verdicts = verdicts.into_inner().unwrap();
    let count = |places: &[&str]| {
        let failures = verdicts.iter().filter_map(|(_, verdict)| verdict.as_ref());
        failures.filter(|(place, _)| places.contains(place)).count()
    };
    let compiled = tests.len() - count(&["clang"]);
    let [leon, shave] = ["leon", "shave"].map(|core| compiled - count(&["link", "both", core]));
    println!(
        "clang compiles {compiled} of {}; {leon} pass on a LEON and {shave} on a SHAVE",
        tests.len()
    );

    let surprises = verdicts.iter().filter_map(|(name, verdict)| {
        let (place, message) = verdict.clone().unwrap_or(("passes", String::new()));
        (listed(name).unwrap_or("passes") != place)
            .then(|| format!("{name} {place} {message:.400}"))
    });
    let surprises = surprises.collect::<Vec<_>>().join("\n");
    assert!(surprises.is_empty(), "not as torture-failures.txt says:\n{surprises}");
    assert!(only.is_some() || 100 * leon.min(shave) >= 95 * compiled, "under 95 % pass");
}
