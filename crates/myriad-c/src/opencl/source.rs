//! What to ask of the compiler for a file of kernels.

use std::{collections::BTreeSet, path::Path};

use corefield_myriad_compiler::{
    self as compiler, Compiled, Embedded, Error, Request, Source, preprocess,
};

use super::groups::stop_name;
use crate::{headers::headers, listing::operations};

/// A SHAVE has no fp64, so a constant such as `0.5` is a float. `inline` gives a definition that can
/// be called, as published kernels expect. clang takes a `local` variable that only one item sets
/// for one that is sometimes unset.
const FLAGS: &str = "-Xclang -cl-ext=-cl_khr_fp64,+cl_khr_global_int32_base_atomics,\
    +cl_khr_global_int32_extended_atomics,+cl_khr_local_int32_base_atomics,\
    +cl_khr_local_int32_extended_atomics -cl-single-precision-constant -fgnu89-inline \
    -Dcl_khr_extended_async_copies=1 -Wno-ignored-pragmas -Wno-sometimes-uninitialized \
    -include opencl/kernel.h";
const PRINTF: Embedded = Embedded { name: "opencl/printf.c", text: include_str!("printf.c") };

const WIDTHS: [&str; 6] = ["", "2", "3", "4", "8", "16"];
const ROUNDINGS: [&str; 5] = ["", "_rte", "_rtz", "_rtp", "_rtn"];
const INTEGERS: [&str; 8] = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"];

/// The request without any built-in functions, which is enough for the preprocessor.
pub(crate) fn bare_request(path: &Path, cflags: &[String]) -> Request {
    Request {
        sources: vec![Source::File(path.to_owned())],
        cflags: FLAGS.split(' ').map(str::to_owned).chain(cflags.iter().cloned()).collect(),
        headers: headers(),
        ..Request::default()
    }
}

pub(super) fn compile(path: &Path, cflags: &[String]) -> Result<Compiled, Error> {
    let mut request = request(path, cflags)?;
    let compiled = compiler::compile(&request)?;
    // clang assumes that a call leaves alone what a `restrict` pointer points at. That is not so for
    // a function with a barrier, in which the other items run.
    let (program, is_kernel) =
        (&compiled.program, |name| compiled.kernels.iter().any(|it| it.name == name));
    let waits = |function| operations(function).any(|it| stop_name(program, it).is_some());
    if !program
        .functions
        .iter()
        .any(|function| waits(function) && !is_kernel(function.name.as_str()))
    {
        return Ok(compiled);
    }
    request.cflags.extend(["-Drestrict=", "-D__restrict=", "-D__restrict__="].map(str::to_owned));
    compiler::compile(&request)
}

/// The request with the built-in functions that the file calls.
fn request(path: &Path, cflags: &[String]) -> Result<Request, Error> {
    let mut request = bare_request(path, cflags);
    // The compiler reports a fault in the file better, and with the warnings before it.
    let text = match preprocess(&request) {
        Err(Error::Compile(_)) => String::new(),
        other => other?,
    };
    let names = called_names(&text);
    let plain = request.headers.iter().flat_map(|header| header.text.lines()).filter_map(|line| {
        let name = line.strip_prefix("#define __define_")?.split(' ').next()?;
        Some((name.to_owned(), format!("__define_{name}")))
    });
    let used = plain.chain(families()).filter(|(name, _)| names.contains(name.as_str()));
    let definitions: Vec<String> = used.map(|(_, definition)| definition).collect();
    request.cflags.push(format!("-D__BUILTINS={}", definitions.join(" ")));
    // The header declares it, so any further mention is a call.
    if text.matches("__opencl_printf").count() > 1 {
        request.library.push(PRINTF);
    }
    Ok(request)
}

/// The identifiers that a bracket follows. A closing one counts, as in `(max)(a, b)`.
fn called_names(text: &str) -> BTreeSet<&str> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let before_calls = text.split('(').map(|part| part.trim_end().trim_end_matches(')').trim_end());
    before_calls.filter_map(|part| part.rsplit(|letter| !is_in_name(letter)).next()).collect()
}

/// The functions whose names hold a type, a width or a rounding, each with the macro call in
/// `opencl/conversions.h` or `opencl/memory.h` that defines it.
fn families() -> Vec<(String, String)> {
    let mut all = Vec::new();
    let mut add = |name: String, macro_name: &str, arguments: String| {
        let definition = format!("{macro_name}({name},{arguments})");
        all.push((name, definition));
    };
    for n in WIDTHS {
        let packed = if n.is_empty() { "1" } else { n };
        let aligned = if n == "3" { "4" } else { packed };
        if !n.is_empty() {
            add(format!("vload{n}"), "__VLOAD", n.to_owned());
            add(format!("vstore{n}"), "__VSTORE", n.to_owned());
        }
        for (a, step) in [("", packed), ("a", aligned)] {
            add(format!("vload{a}_half{n}"), "__VLOAD_HALF", format!("{n},{step}"));
            for mode in ROUNDINGS {
                add(
                    format!("vstore{a}_half{n}{mode}"),
                    "__VSTORE_HALF",
                    format!("{n},{step},{mode}"),
                );
            }
        }
        for mode in ROUNDINGS {
            for lane in ["half", "float"] {
                add(
                    format!("convert_{lane}{n}{mode}"),
                    "__CONVERT_TO_FLOAT",
                    format!("{lane},{n},{mode}"),
                );
            }
            for (lane, sat) in INTEGERS.iter().flat_map(|lane| [(lane, ""), (lane, "_sat")]) {
                let name = format!("convert_{lane}{n}{sat}{mode}");
                add(name, "__CONVERT_TO_INTEGER", format!("{lane},{n},{sat},{mode}"));
            }
        }
    }
    all
}
