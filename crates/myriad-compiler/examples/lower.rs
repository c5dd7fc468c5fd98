//! Prints what the compiler makes of a program: `lower ENTRY FILE... [-OPTION...]`.

use std::process::ExitCode;

use corefield_myriad_compiler::{Request, Source, compile};

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let optional_entries = arguments.next().into_iter().collect();
    let (cflags, files): (Vec<_>, _) = arguments.partition(|argument| argument.starts_with('-'));
    let sources = files.into_iter().map(|file| Source::File(file.into())).collect();
    match compile(&Request { sources, cflags, optional_entries, ..Request::default() }) {
        Ok(compiled) => {
            eprint!("{}", compiled.warnings);
            print!("{}", compiled.program);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
