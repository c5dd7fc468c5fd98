//! The command line of each point, checked by the parser that will read it.

use std::{collections::BTreeSet, ops::Range, path::Path, process, time::Duration};

use clap::{
    Args, Command, ValueHint,
    error::{ContextKind, ErrorKind},
};
use corefield_fabric::{RunOptions, suggest};
use serde_json::Value;

use super::{
    Choice, Role,
    inputs::{Inputs, is_executable},
    machines::MachineOptions,
};
use crate::{
    Sweep, calibration,
    error::Result,
    execute::{Invocation, supervise},
    file::spell,
};

/// The subcommands that write a record, each with the machine that it uses if none is named.
const SUBCOMMANDS: [(&str, &str); 7] = [
    ("run", "e16"),
    ("host", "e16"),
    ("opencl", "myriad2"),
    ("filter", "q16"),
    ("infer", "q16"),
    ("generate", "q16"),
    ("solve", "native"),
];
/// Options that the sweep gives, and what to do in their place.
const RESERVED: [(&str, &str); 3] = [
    ("--machine", "give `machine` under [grid]"),
    ("--set", "give the machine's key under [grid]"),
    ("--record", "every point's record is stored with the results"),
];
/// The arguments that name a file to write.
const OUTPUTS: [&str; 4] = ["output", "report", "save_calibration", "trace"];

/// What a command's arguments are for.
#[derive(Default)]
struct Parsed {
    /// The values that name no input, even if there is such a file: outputs, and a prompt.
    not_inputs: Vec<String>,
    /// The programs of `run` or `opencl`, and the options for compiling them.
    programs: Vec<String>,
    cflags: String,
    host: Option<String>,
}

pub(super) struct Workload<'a> {
    sweep: &'a Sweep,
    /// Absent for a program of the user's.
    grammar: Option<Command>,
    /// The options that a grid may vary.
    pub options: BTreeSet<String>,
    asked_for_help: bool,
}

impl<'a> Workload<'a> {
    pub fn new(sweep: &'a Sweep, corefield: &Command) -> Result<Self> {
        let (first, line) = (sweep.command.value[0].as_str(), sweep.command.line);
        let names = SUBCOMMANDS.map(|(name, _)| name);
        let grammar = corefield.find_subcommand(first).filter(|_| names.contains(&first)).cloned();
        if grammar.is_none() && !first.contains('/') {
            let problem = format!(
                "cannot sweep `{first}`{} (a command starts with {}, or a path such as ./{first})",
                suggest(first, names),
                names.join(", ")
            );
            return Err(sweep.error(line, problem));
        }
        for (option, advice) in RESERVED {
            if has_option(&sweep.command.value, option) {
                return Err(sweep.error(line, format!("`command` may not hold {option}; {advice}")));
            }
        }
        let common = RunOptions::augment_args(Command::new("program"));
        let arguments = grammar.as_ref().unwrap_or(&common).get_arguments();
        let options = arguments.filter_map(|argument| Some(format!("--{}", argument.get_long()?)));
        let options = options.filter(|option| is_free(option)).collect();
        Ok(Self { sweep, grammar, options, asked_for_help: false })
    }

    pub fn default_machine(&self) -> Option<&'static str> {
        Some(SUBCOMMANDS.iter().find(|(name, _)| *name == self.sweep.command.value[0])?.1)
    }

    /// A user's program is asked for its `--help` if `key` is not one of the common options.
    pub fn has_option(&mut self, key: &str, folder: &Path) -> bool {
        let is_new = key.starts_with("--") && !self.options.contains(key);
        if is_new && self.grammar.is_none() && !self.asked_for_help {
            self.asked_for_help = true;
            let mut ask = process::Command::new(folder.join(&self.sweep.command.value[0]));
            let help = supervise(ask.arg("--help"), Duration::from_secs(20));
            let help = help.map(|ended| ended.stdout + " " + &ended.stderr).unwrap_or_default();
            let words = help.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it));
            self.options.extend(words.filter(|word| is_free(word)).map(str::to_owned));
        }
        self.options.contains(key)
    }

    pub fn job(
        &mut self,
        choices: &[Choice],
        machine: MachineOptions,
        inputs: &mut Inputs,
    ) -> Result<Invocation> {
        let sweep = self.sweep;
        let mut words: Vec<String> =
            sweep.command.value.iter().map(|word| substitute(word, choices)).collect();
        let options = choices.iter().filter(|choice| choice.role == Role::Option);
        let mut added: Vec<String> = options.filter_map(option).collect();
        let is_given = |option| has_option(&words, option) || has_option(&added, option);
        // A sweep keeps the cores busy with points, and has no use for a filter's picture.
        let needs_picture = words[0] == "filter" && !is_given("--output") && !is_given("-o");
        let threads = (!is_given("--threads")).then_some("--threads=1");
        let picture = needs_picture.then_some("--output=filtered.pnm");
        added.extend(threads.into_iter().chain(picture).map(str::to_owned));
        // What follows a host program's name is its own.
        let at = match self.grammar {
            Some(_) => 1,
            None => words.iter().position(|word| word == "--").unwrap_or(words.len()),
        };
        words.splice(at..at, added);

        let mut job = Invocation { keep: sweep.keep, ..Invocation::default() };
        let Parsed { not_inputs, programs, cflags, host } = self.check(&words, choices, inputs)?;
        let mut staging = inputs.staging(&mut job);
        let first = usize::from(self.grammar.is_some());
        for word in &mut words[first..] {
            let value = word.split_once('=').map_or(word.as_str(), |(_, value)| value);
            if !not_inputs.iter().any(|other| other == value || other == word) {
                staging.add_named_in(word).map_err(|why| sweep.error(sweep.command.line, why))?;
            }
        }
        for input in &sweep.inputs {
            let added = staging.add(&substitute(&input.value, choices));
            added.map_err(|why| sweep.error(input.line, why))?;
        }
        let compiled = programs
            .iter()
            .try_for_each(|word| staging.add_compiled(word, &cflags, machine.compiler));
        let found = compiled.and_then(|()| host.map_or(Ok(()), |it| staging.mark_program(&it)));
        found.map_err(|why| sweep.error(sweep.command.line, why))?;
        job.calibration = calibration::saver(&job, &words);
        job.texts.extend(machine.file);
        words.splice(at..at, machine.arguments);
        job.options_at = at;
        if self.grammar.is_none() {
            job.program = Some(words.remove(0));
            job.options_at -= 1;
        }
        job.arguments = words;
        Ok(job)
    }

    /// Refuses what the command would, and inputs that are missing.
    fn check(
        &mut self,
        words: &[String],
        choices: &[Choice],
        inputs: &mut Inputs,
    ) -> Result<Parsed> {
        let sweep = self.sweep;
        // The line of the key whose option or value this is, or else the command's.
        let refuse = |option: &str, value: &str, why: String| {
            let is_meant = |choice: &&Choice| match choice.role {
                Role::Option => option.split([' ', '=']).next() == Some(&choice.axis.key),
                Role::Variable => value.contains(&spell(&choice.value.value)),
                Role::Machine | Role::Parameter => false,
            };
            let line = choices.iter().find(is_meant).map(|choice| choice.value.line);
            sweep.error(line.unwrap_or(sweep.command.line), why)
        };
        let Some(grammar) = &mut self.grammar else {
            let program = inputs.existing(&words[0]).map_err(|why| refuse("", &words[0], why))?;
            if !is_executable(&program) {
                return Err(refuse("", &words[0], format!("`{}` is not executable", words[0])));
            }
            return Ok(Parsed::default());
        };
        let matches = grammar.try_get_matches_from_mut(words).map_err(|error| {
            let part = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
            let (option, value) = (part(ContextKind::InvalidArg), part(ContextKind::InvalidValue));
            refuse(&option, &value, explain(&error, &value))
        })?;
        let mut parsed = Parsed::default();
        for argument in grammar.get_arguments() {
            let id = argument.get_id().as_str();
            let option = format!("--{}", argument.get_long().unwrap_or_default());
            let values = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
            let is_input =
                id == "input" || id == "labels" || argument.get_value_hint() == ValueHint::AnyPath;
            for (index, value) in values.map(|value| value.to_string_lossy()).enumerate() {
                // A host program with no slash in its name may lie on the path.
                let is_host = id == "command" && index == 0 && value.contains('/');
                match id {
                    "programs" => parsed.programs.push(value.to_string()),
                    "prompt" => parsed.not_inputs.push(value.to_string()),
                    "cflags" => parsed.cflags = value.to_string(),
                    "command" if index == 0 => parsed.host = Some(value.to_string()),
                    "model" => drop(inputs.models.insert(inputs.folder.join(&*value))),
                    _ => {}
                }
                if OUTPUTS.contains(&id) {
                    if value.trim_start_matches("./").trim_end_matches('/').contains('/') {
                        let why = format!(
                            "each point writes in a folder of its own, so {option} takes a plain \
                             name, not `{value}`; `keep = true` keeps such files"
                        );
                        return Err(refuse(&option, &value, why));
                    }
                    parsed.not_inputs.push(value.into_owned());
                } else if is_input || is_host {
                    inputs.require_named_in(&value).map_err(|why| refuse(&option, &value, why))?;
                }
            }
        }
        Ok(parsed)
    }
}

/// The parser's error on one line, without its usage.
fn explain(error: &clap::Error, value: &str) -> String {
    if error.kind() == ErrorKind::DisplayHelp {
        return "--help runs nothing".to_owned();
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let is_tip = |text: &str| text.trim_start().starts_with("tip: a similar argument");
    let kept = paragraphs.enumerate().filter(|&(index, text)| index == 0 || is_tip(text));
    let words: Vec<&str> = kept.flat_map(|(_, text)| text.split_whitespace()).collect();
    let hint = match error.get(ContextKind::ValidValue) {
        Some(clap::error::ContextValue::Strings(valid)) if !value.is_empty() => {
            suggest(value, valid.iter().map(String::as_str))
        }
        _ => String::new(),
    };
    words.join(" ").replace(" tip:", ";") + &hint
}

/// Whether `word` is a long option that a grid may vary.
fn is_free(word: &str) -> bool {
    word.starts_with("--") && RESERVED.iter().all(|&(option, _)| option != word)
}

fn has_option(words: &[String], option: &str) -> bool {
    let is_short = !option.starts_with("--");
    let mut own = words.iter().take_while(|word| *word != "--");
    own.any(|word| {
        word.strip_prefix(option).is_some_and(|it| is_short || it.is_empty() || it.starts_with('='))
    })
}

fn option(choice: &Choice) -> Option<String> {
    match &choice.value.value {
        Value::Bool(given) => given.then(|| choice.axis.key.clone()),
        value => Some(format!("{}={}", choice.axis.key, spell(value))),
    }
}

/// Where each `{key}` lies in `word`. Other braces are plain text.
fn braces(word: &str) -> impl Iterator<Item = Range<usize>> {
    word.match_indices('{').filter_map(|(open, _)| {
        let name = &word[open + 1..];
        let length = name.find(|it: char| !it.is_alphanumeric() && !"_.-".contains(it))?;
        let is_key = name.starts_with(|first: char| first.is_alphabetic() || first == '-');
        (is_key && name[length..].starts_with('}')).then_some(open..open + length + 2)
    })
}

pub(super) fn placeholders(word: &str) -> impl Iterator<Item = &str> {
    braces(word).map(|span| &word[span.start + 1..span.end - 1])
}

fn substitute(word: &str, choices: &[Choice]) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for (span, name) in braces(word).zip(placeholders(word)) {
        text += &word[done..span.start];
        let choice = choices.iter().find(|choice| choice.axis.key == name);
        text.extend(choice.map(|choice| spell(&choice.value.value)));
        done = span.end;
    }
    text + &word[done..]
}
