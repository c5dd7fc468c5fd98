//! Sweep files, parsed and then planned. No point runs.
#![no_main]

use std::{
    fs,
    hint::black_box,
    path::{Path, PathBuf},
    sync::{LazyLock, mpsc},
    thread,
    time::Duration,
};

use clap::{Arg, Args, Command, value_parser};
use corefield::RunOptions;
use corefield_fabric::interrupt;
use corefield_fuzz::{scratch_file, without_paths};
use corefield_sweep::{Simulator, Sweep};

/// A valid sweep may have 100,000 points, and planning them all would pass for a hang.
const PATIENCE: Duration = Duration::from_millis(100);

/// Holds the examples' inputs. It lies within the scratch folder, so `..` does not lead out.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch_file("outside.h", b"").with_file_name("sweep");
    fs::create_dir_all(&folder).unwrap();
    for name in ["rings.png", "membrane.mtx", "a.c", "mine.toml"] {
        fs::write(folder.join(name), "#include \"../outside.h\"\nextends = \"q8\"\n").unwrap();
    }
    // The first plan digests this executable, which must not be cut short.
    plan(Sweep::parse("", "command = 'solve'\ngrid.machine = 'q8'").unwrap(), &folder);
    folder
});

fn plan(sweep: Sweep, folder: &Path) {
    let subcommand = |name| {
        RunOptions::augment_args(Command::new(name))
            .arg(Arg::new("words").num_args(0..))
            .arg(Arg::new("input").long("input"))
            .arg(Arg::new("output").long("output").short('o'))
            .arg(Arg::new("size").long("size").value_parser(value_parser!(u8)))
            .arg(Arg::new("split").long("split").value_parser(["1+7", "2+6", "4+4"]))
    };
    let grammar = Command::new("corefield").subcommands(["run", "filter", "solve"].map(subcommand));
    let simulator = Simulator {
        program: PathBuf::new(),
        grammar,
        environment: Vec::new(),
        check_machine: |_| Ok(()),
        weight_files: |_| Vec::new(),
        compiler_inputs: |_, _, _| Ok(Default::default()),
    };
    if let Ok(plan) = sweep.plan(folder, &folder.join("results"), simulator) {
        black_box((plan.needs_sdk(), plan.commands().last()));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With no slash, escaped or not, a sweep can name neither a program nor a file elsewhere.
    let text = corefield_fabric::decode_text(&without_paths(bytes)).replace(['/', '\\'], "_");
    let Ok(sweep) = Sweep::read("sweep.toml", text.as_bytes()) else { return };
    let folder = &*FOLDER;
    let (done, waiting) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        interrupt::set(waiting.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout));
    });
    plan(sweep, folder);
    drop(done);
    watchdog.join().unwrap();
    interrupt::set(false);
});
