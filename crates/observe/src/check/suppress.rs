//! Files that say which findings to leave out.
//!
//! ```text
//! format = 1
//! # A kind or *, and then what one side of the finding must match.
//! race variable=progress
//! * function=legacy_* file=old.c
//! ```

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use corefield_fabric::decode_text;

use super::{KINDS, Report, Side};
use crate::Frame;

const FORMAT: &str = "1";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Why a file of suppressions cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct SuppressError {
    path: PathBuf,
    line: Option<usize>,
    problem: String,
}

#[derive(Clone, Debug, Default)]
struct Rule {
    kind: String,
    variable: Option<String>,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

/// The rules of some suppression files.
#[derive(Clone, Debug, Default)]
pub struct Suppressions(Vec<Rule>);

impl Suppressions {
    /// Reads the files.
    pub fn read(paths: &[PathBuf]) -> Result<Self, SuppressError> {
        let mut rules = Vec::new();
        for path in paths {
            let mut bytes = Vec::new();
            let refuse = |problem| SuppressError { path: path.clone(), line: None, problem };
            corefield_fabric::open_input(path)
                .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(|cause| refuse(cause.to_string()))?;
            if bytes.len() as u64 > MAX_FILE_BYTES {
                return Err(refuse("a file of suppressions is at most 1 MiB".to_owned()));
            }
            rules.extend(Self::parse(path, &decode_text(&bytes))?.0);
        }
        Ok(Self(rules))
    }

    /// Reads the text of one file. `path` appears in messages.
    pub fn parse(path: &Path, text: &str) -> Result<Self, SuppressError> {
        let refuse = |line, problem| SuppressError { path: path.to_owned(), line, problem };
        let mut lines = (1..).zip(text.lines()).filter_map(|(number, line)| {
            Some((number, line.split('#').next()?.trim())).filter(|(_, line)| !line.is_empty())
        });
        let first = lines.next();
        let setting = first.and_then(|(_, line)| line.split_once('='));
        let problem = match setting.map(|(key, value)| (key.trim(), value.trim())) {
            Some(("format", FORMAT)) => None,
            Some(("format", other)) => {
                Some(format!("this corefield reads format {FORMAT}, not {}", quote(other)))
            }
            _ => Some(format!("a file of suppressions starts with `format = {FORMAT}`")),
        };
        if let Some(problem) = problem {
            return Err(refuse(first.map(|(number, _)| number), problem));
        }
        let rule = |(number, line)| Rule::parse(line).map_err(|why| refuse(Some(number), why));
        lines.map(rule).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn covers(&self, report: &Report) -> bool {
        self.0.iter().any(|rule| {
            matches(&rule.kind, report.kind.name())
                && report.sides.iter().any(|side| rule.covers(side))
        })
    }
}

fn quote(word: &str) -> String {
    format!("`{}`", super::render::printable(word).chars().take(40).collect::<String>())
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        let mut words = line.split_whitespace();
        let kind = words.next().unwrap_or_default();
        if kind != "*" && !KINDS.contains(&kind) {
            let kinds = KINDS.join(", ");
            return Err(format!(
                "{} cannot be suppressed; the kinds are {kinds} and *",
                quote(kind)
            ));
        }
        let mut rule = Self { kind: kind.to_owned(), ..Self::default() };
        for word in words {
            let Some((key, value)) = word.split_once('=').filter(|(_, value)| !value.is_empty())
            else {
                return Err(format!(
                    "expected KEY=VALUE, with no spaces, but found {}",
                    quote(word)
                ));
            };
            let is_repeat = match key {
                "variable" => rule.variable.replace(value.to_owned()).is_some(),
                "function" => rule.function.replace(value.to_owned()).is_some(),
                "file" => rule.file.replace(value.to_owned()).is_some(),
                "line" => {
                    let problem = |_| format!("{} is not the number of a line", quote(value));
                    rule.line.replace(value.parse().map_err(problem)?).is_some()
                }
                _ => {
                    let known = "the keys are variable, function, file and line";
                    return Err(format!("there is no key {}; {known}", quote(key)));
                }
            };
            if is_repeat {
                return Err(format!("`{key}` is given twice; write a rule for each"));
            }
        }
        Ok(rule)
    }

    fn covers(&self, side: &Side) -> bool {
        // A variable's name covers its elements and members, and a file's its folders.
        let variable = self.variable.as_ref().is_none_or(|pattern| {
            side.variable.as_ref().is_some_and(|name| {
                let ends = name.match_indices(['[', '.', '+']).map(|(end, _)| end);
                ends.chain([name.len()]).any(|end| matches(pattern, &name[..end]))
            })
        });
        let frame = |frame: &Frame| {
            let function = frame.function.as_deref().unwrap_or_default();
            let file = frame.file.as_deref().unwrap_or_default();
            let starts = file.match_indices('/').map(|(slash, _)| slash + 1).chain([0]);
            self.function.as_ref().is_none_or(|pattern| matches(pattern, function))
                && self.line.is_none_or(|line| frame.line == Some(line))
                && (self.file.as_ref())
                    .is_none_or(|pattern| starts.clone().any(|at| matches(pattern, &file[at..])))
        };
        variable && (side.backtrace.iter().any(frame) || frame(&Frame::default()))
    }
}

/// Whether `text` is `pattern`, in which `*` stands for anything.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    rest.and_then(|rest| {
        middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
    })
    .is_some()
}
