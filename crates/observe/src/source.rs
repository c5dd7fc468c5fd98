//! The source text that reports and profiles quote.

use std::{fs, path::Path};

use corefield_fabric::decode_text;
use rustc_hash::FxHashMap;

use crate::profile::SourceFile;

/// A program's debugging information may name any file, and reports are passed on to others. So
/// only files with these extensions are quoted.
const EXTENSIONS: [&str; 13] =
    ["c", "h", "s", "asm", "inc", "cc", "cpp", "cxx", "hh", "hpp", "cl", "rs", "py"];
const LARGEST_FILE: u64 = 16 << 20;
/// The bytes of text that a profile quotes in all, the characters of one line, and the lines on
/// each side of one that took cycles.
const BUDGET: usize = 300_000;
const LONGEST_LINE: usize = 200;
const CONTEXT: u32 = 4;

#[derive(Default)]
pub(crate) struct Sources {
    files: FxHashMap<String, Vec<String>>,
    quoted: usize,
}

impl Sources {
    fn lines(&mut self, path: &str) -> &[String] {
        self.files.entry(path.to_owned()).or_insert_with(|| {
            // The built-in kernels' paths start at the root of the tree that they were built in.
            let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
            let built_in = path.starts_with("crates/").then_some(built_in);
            let text = read(Path::new(path)).or_else(|| read(&built_in?)).unwrap_or_default();
            text.lines().map(|line| line.trim_end().chars().take(LONGEST_LINE).collect()).collect()
        })
    }

    /// Adds a line and those around it to `file`, while the budget lasts.
    pub fn quote(&mut self, file: &mut SourceFile, line: u32) {
        for number in line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT) {
            if self.quoted < BUDGET
                && !file.text.contains_key(&number)
                && let Some(text) = self.lines(&file.path).get(number as usize - 1).cloned()
            {
                self.quoted += text.len() + 10;
                file.text.insert(number, text);
            }
        }
    }

    /// The name in the last Rust `fn` or Python `def` at or before a line.
    pub fn function_at(&mut self, path: &str, line: u32) -> Option<String> {
        self.lines(path).get(..line as usize)?.iter().rev().find_map(|text| {
            let mut words = text.split_whitespace().skip_while(|word| {
                word.starts_with("pub") || ["async", "const", "unsafe"].contains(word)
            });
            words.next().filter(|word| ["fn", "def"].contains(word))?;
            words.next()?.split(['(', '<']).next().map(str::to_owned)
        })
    }
}

/// The text of a source file.
pub(crate) fn read(path: &Path) -> Option<String> {
    let path = fs::canonicalize(path).ok()?;
    let metadata = fs::metadata(&path).ok()?;
    let is_source = EXTENSIONS.contains(&&*path.extension()?.to_str()?.to_ascii_lowercase());
    let is_quoted = is_source && metadata.is_file() && metadata.len() <= LARGEST_FILE;
    Some(decode_text(&is_quoted.then(|| fs::read(&path))?.ok()?))
}
