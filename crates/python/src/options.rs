//! Keyword arguments arrive as command-line words, so that both mean the same and are checked alike.

use clap::{Args, Command, FromArgMatches};

use crate::failure::{Failure, Outcome};

pub type Words = Vec<std::ffi::OsString>;

pub fn parse<T: Args + FromArgMatches + Default>(words: &Words) -> Outcome<T> {
    if words.is_empty() {
        return Ok(T::default());
    }
    let command = T::augment_args(Command::new("corefield").no_binary_name(true));
    let parsed = command.try_get_matches_from(words).and_then(|found| T::from_arg_matches(&found));
    parsed.map_err(|error| {
        let text = error.to_string();
        let problem = text.split("\n\n").next().unwrap_or_default();
        let words: Vec<&str> = problem.trim_start_matches("error: ").split_whitespace().collect();
        Failure::input(words.join(" "))
    })
}
