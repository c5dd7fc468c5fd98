//! Turns a file that the user names into a program, with the SDK where it is C or C++.

use std::{fs, io::Read, path::Path, process::Output};

use anyhow::{Context, bail};
use corefield_epiphany::Program;
use corefield_fabric::{decode_text, interrupt::Scratch};
use corefield_sdk::Sdk;

/// How much of a `.S` file is searched for preprocessor lines.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

/// The eSDK's script gives every core of one file the same heap, on top of `shared_dram`. These give
/// each its own part of 8 MiB that the script leaves free.
const OWN_HEAPS: &str =
    "-Wl,--defsym=__heap_start=0x8e800000,--defsym=__heap_end=0x8f000000,--defsym=__split_heap=1";

/// Opens or compiles `path`. C and C++ are linked for `flat` memory, or else for a Parallella.
pub fn open(path: &Path, flat: bool, cflags: &str) -> anyhow::Result<Program> {
    let name = path.display().to_string();
    match path.extension().and_then(|extension| extension.to_str()) {
        _ if is_cpp(path) => Ok(Program::from_bytes(&name, compile(path, flat, cflags)?)?),
        Some("c") => Ok(Program::from_bytes(&name, compile(path, flat, cflags)?)?),
        Some("S") if uses_preprocessor(path) => {
            let output = gcc(&Sdk::locate()?, path, &["-E", "-P"], cflags, &[])?;
            Ok(Program::assemble(&name, &String::from_utf8_lossy(&succeeded(path, output)?))?)
        }
        _ => Ok(Program::open(path)?),
    }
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

fn compile(path: &Path, flat: bool, cflags: &str) -> anyhow::Result<Vec<u8>> {
    corefield_fabric::open_input(path).with_context(|| path.display().to_string())?;
    let (sdk, folder) = (Sdk::locate()?, Scratch::new()?);
    let executable = folder.path().join("program.elf");
    let link = |script: Option<&str>| {
        let mut flags = vec!["-O2", "-g"];
        flags.extend((script == Some("internal")).then_some(OWN_HEAPS));
        let script = script.map(|name| sdk.linker_script(name));
        let mut paths = vec![Path::new("-o"), &executable];
        paths.extend(script.iter().flat_map(|script| [Path::new("-T"), script]));
        gcc(&sdk, path, &flags, cflags, &paths)
    };
    let mut output = link((!flat).then_some("internal"))?;
    if !flat && String::from_utf8_lossy(&output.stderr).contains("overflowed") {
        eprintln!(
            "note: {} does not fit in a core's memory, so the C library's code goes in external \
             memory, where it is slow (private.ldf)",
            path.display()
        );
        output = link(Some("private"))?;
    }
    succeeded(path, output)?;
    Ok(fs::read(executable)?)
}

fn gcc(
    sdk: &Sdk,
    source: &Path,
    flags: &[&str],
    cflags: &str,
    paths: &[&Path],
) -> anyhow::Result<Output> {
    // A name that starts with a dash must not pass for an option.
    let source = if !source.to_string_lossy().starts_with(['-', '@']) {
        source.to_owned()
    } else {
        Path::new(".").join(source)
    };
    let mut command = sdk.tool(if is_cpp(&source) { "g++" } else { "gcc" });
    command
        .args(flags)
        .arg(source)
        .args(cflags.split_whitespace())
        .args(paths)
        .args(["-le-lib", "-lm"]);
    command.output().context("cannot run the SDK's compiler")
}

/// Passes on the compiler's messages, and returns its output.
fn succeeded(path: &Path, output: Output) -> anyhow::Result<Vec<u8>> {
    let messages = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        bail!("{} does not compile:\n{}", path.display(), messages.trim_end());
    }
    eprint!("{messages}");
    Ok(output.stdout)
}
