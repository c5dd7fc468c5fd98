//! Which of the user's files the compiler would read.

use std::path::{Path, PathBuf};

use corefield_myriad_compiler::{Error, Request, Source};

use crate::{headers::headers, opencl};

/// What compiling the C or OpenCL C file `source` reads, if that is done in `folder`.
pub fn inputs(folder: &Path, source: &Path, cflags: &[String]) -> Result<Vec<PathBuf>, Error> {
    let request = if source.extension().is_some_and(|extension| extension == "cl") {
        opencl::source::bare_request(source, cflags)
    } else {
        let sources = vec![Source::File(source.to_owned())];
        Request { sources, cflags: cflags.to_vec(), headers: headers(), ..Request::default() }
    };
    corefield_myriad_compiler::inputs(&request, folder)
}
