//! `corefield debug --dap`: turns an editor's launch configuration into a run.

use std::{env, process::ExitCode};

use anyhow::{Context, bail};
use clap::Parser;
use corefield_debug::{Debugger, Error, dap};
use serde_json::Value;

use super::Arguments;

/// The keys of a configuration that each stand for one option.
const OPTIONS: [&str; 4] = ["cores", "machine", "cflags", "input"];

#[derive(Parser)]
#[command(name = "corefield debug", no_binary_name = true)]
struct Line {
    #[command(flatten)]
    arguments: Arguments,
}

/// The string under `key`, or each of a list of them.
fn strings(configuration: &Value, key: &str) -> anyhow::Result<Vec<String>> {
    let all = match &configuration[key] {
        Value::Null => &[],
        Value::Array(list) => list.as_slice(),
        one => std::slice::from_ref(one),
    };
    let strings = all.iter().map(|item| item.as_str().map(str::to_owned)).collect::<Option<_>>();
    strings.with_context(|| {
        format!("`{key}` in the launch configuration must be text, or a list of texts")
    })
}

fn launch(configuration: &Value) -> anyhow::Result<Debugger> {
    let strings = |key| strings(configuration, key);
    for folder in strings("cwd")? {
        env::set_current_dir(&folder).with_context(|| format!("`cwd`: {folder}"))?;
    }
    let (programs, host) = (strings("program")?, strings("host")?);
    if programs.is_empty() == host.is_empty() {
        bail!("the launch configuration needs either `program` or `host`");
    }
    let mut words = programs;
    words.extend((!host.is_empty()).then(|| "--host".to_owned()));
    for key in OPTIONS {
        words.extend(strings(key)?.iter().map(|value| format!("--{key}={value}")));
    }
    words.extend([strings("options")?, vec!["--".to_owned()], host, strings("args")?].concat());
    match Line::try_parse_from(words) {
        Ok(line) => Ok(line.arguments.start()?.debugger),
        Err(error) => {
            let text = error.to_string();
            bail!("{}", text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
        }
    }
}

pub fn serve() -> anyhow::Result<ExitCode> {
    dap::serve_process(&mut |configuration| {
        launch(configuration).map_err(|error| Error::new(format!("{error:#}")))
    })?;
    Ok(ExitCode::SUCCESS)
}
