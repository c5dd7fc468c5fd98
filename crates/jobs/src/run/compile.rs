//! Turns a file that the user names into a program, with the SDK where it is C or C++.

use std::{fs, io::Read, path::Path, process::Command, process::Output};

use anyhow::{Context, Result, bail};
use corefield_epiphany::Program;
use corefield_fabric::{decode_text, interrupt::Scratch};
use corefield_sdk::Sdk;

pub use crate::flags::Flags;
use crate::{Error, Event, Listener};

/// How much of a `.S` file is searched for preprocessor lines.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

/// The eSDK's linker script gives all cores that run one file the same heap, which overlaps
/// `shared_dram`. These symbols give each core its own part of 8 MiB that the script leaves free.
const OWN_HEAPS: &str =
    "-Wl,--defsym=__heap_start=0x8e800000,--defsym=__heap_end=0x8f000000,--defsym=__split_heap=1";

/// Opens or compiles `path`. C and C++ are linked for `flat` memory, or else for a Parallella.
pub fn open(
    path: &Path,
    flat: bool,
    cflags: &[String],
    listener: &Listener,
) -> Result<Program, Error> {
    let name = path.display().to_string();
    let open = || match path.extension().and_then(|extension| extension.to_str()) {
        Some(end) if end == "c" || is_cpp(path) => {
            Ok(Program::from_bytes(&name, compile(path, flat, cflags, listener)?)?)
        }
        Some("S") if uses_preprocessor(path) => {
            let output = execute(&mut gcc(&Sdk::locate()?, path, &["-E", "-P"], cflags))?;
            let text = check_output(path, output, listener)?;
            Ok(Program::assemble(&name, &String::from_utf8_lossy(&text))?)
        }
        _ => Ok(Program::open(path)?),
    };
    open().map_err(Error::Program)
}

fn is_cpp(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["cpp", "cc", "cxx", "c++", "C"].iter().any(|it| end == *it))
}

fn uses_preprocessor(path: &Path) -> bool {
    let mut bytes = Vec::new();
    // A file that cannot be read is reported when it is opened as a program.
    let _ = corefield_fabric::open_input(path)
        .and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes));
    decode_text(&bytes).lines().any(|line| {
        ["#include", "#define", "#if"].iter().any(|start| line.trim_start().starts_with(start))
    })
}

fn compile(path: &Path, flat: bool, cflags: &[String], listener: &Listener) -> Result<Vec<u8>> {
    corefield_fabric::open_input(path).with_context(|| path.display().to_string())?;
    let (sdk, folder) = (Sdk::locate()?, Scratch::new()?);
    let executable = folder.path().join("program.elf");
    let link = |script: Option<&str>| {
        let mut flags = vec!["-O2", "-g"];
        flags.extend((script == Some("internal")).then_some(OWN_HEAPS));
        let mut gcc = gcc(&sdk, path, &flags, cflags);
        gcc.args(script.iter().flat_map(|name| ["-T".into(), sdk.linker_script(name)]));
        execute(gcc.arg("-o").arg(&executable).args(["-le-lib", "-lm"]))
    };
    let mut output = link((!flat).then_some("internal"))?;
    if !flat && String::from_utf8_lossy(&output.stderr).contains("overflowed") {
        listener(Event::Message(&format!(
            "note: {} does not fit in a core's memory, so the C library's code goes in external \
             memory, where it is slow (private.ldf)",
            path.display()
        )));
        output = link(Some("private"))?;
    }
    check_output(path, output, listener)?;
    Ok(fs::read(executable)?)
}

/// The compiler's command for `source`, with `flags` before the user's `cflags`.
pub(crate) fn gcc(sdk: &Sdk, source: &Path, flags: &[&str], cflags: &[String]) -> Command {
    // A name that starts with a dash must not pass for an option.
    let is_like_option = source.to_string_lossy().starts_with(['-', '@']);
    let source = Path::new(if is_like_option { "." } else { "" }).join(source);
    let mut command = sdk.tool(if is_cpp(&source) { "g++" } else { "gcc" });
    command.args(flags).arg(source).args(cflags);
    command
}

pub(crate) fn execute(gcc: &mut Command) -> Result<Output> {
    gcc.output().context("cannot run the SDK's compiler")
}

/// Passes on the compiler's messages, and returns its output.
fn check_output(path: &Path, output: Output, listener: &Listener) -> Result<Vec<u8>> {
    let messages = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        bail!("{} does not compile:\n{}", path.display(), messages.trim_end());
    } else if !messages.is_empty() {
        listener(Event::Message(messages.trim_end()));
    }
    Ok(output.stdout)
}
