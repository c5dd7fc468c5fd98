//! `corefield completions`.

use std::io::{self, Write};

use clap::{Command, builder::PossibleValuesParser};
use clap_complete::Shell;
use corefield_fabric::Machine;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell; for bash, use as: source <(corefield completions bash)
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut grammar = crate::cli::grammar().mut_subcommands(offer_machines);
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut grammar, "corefield", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn offer_machines(command: Command) -> Command {
    let native = (command.get_name() == "solve").then_some("native");
    command.mut_args(|argument| match argument.get_id().as_str() {
        "machine" => argument
            .value_parser(PossibleValuesParser::new(Machine::built_in_names().chain(native))),
        _ => argument,
    })
}
