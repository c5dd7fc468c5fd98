//! An Epiphany assembler for GNU syntax, which also links: one source file becomes a program.
//!
//! `reader` expands macros and hands each statement to the `Assembler`, which fills sections
//! with fragments whose size may depend on addresses. `link` then settles those and applies the
//! fixups.

mod directives;
mod expression;
mod instruction;
mod link;
mod macros;
mod reader;
mod scanner;
mod sections;
mod symbols;

use std::path::Path;

use corefield_program::{Error, Image, Line};
use sections::Section;
use symbols::Symbols;

/// What is wrong with a statement; the caller knows where it stands.
type Outcome<T = ()> = Result<T, String>;

struct Assembler {
    symbols: Symbols,
    sections: Vec<Section>,
    current: usize,
    previous: usize,
    /// The sections to return to with `.popsection`.
    pushed: Vec<usize>,
    /// The bytes emitted so far, which are limited.
    emitted: u64,
    /// The patches, tails and parts of expressions kept so far, which are limited too.
    deferred: u32,
    location: Line,
}

/// Assembles `source`. It may include files from under `folder`.
pub fn assemble(name: &str, source: &str, folder: Option<&Path>) -> Result<Image, Error> {
    let mut assembler = Assembler {
        symbols: Symbols::default(),
        sections: vec![Section::new(".text", None)],
        current: 0,
        previous: 0,
        pushed: Vec::new(),
        emitted: 0,
        deferred: 0,
        location: Line { file: name.into(), number: 1 },
    };
    reader::read(&mut assembler, name, source, folder)?;
    assembler.pad_sections();
    let image = link::link(name, assembler)?;
    if image.segments.is_empty() {
        return Err(Error::new(name, "it holds no instructions or data"));
    }
    Ok(image)
}
