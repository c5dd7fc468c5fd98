//! Calibrating a network once, for all the points that would each do so on the same samples.
//!
//! A saved calibration gives the results that its samples give, so a point keeps its own key.

use std::{collections::HashMap, fs, path::Path};

use crate::{
    error::{Context, Result},
    execute::{Input, Invocation, Workspace},
    plan::{copy_hashed, digest_of},
    store::{Status, Store},
};

const FILE: &str = ".corefield-calibration.json";
const OPTION: &str = "--calibrate";
/// Options that a calibration does not depend on, in the form that a grid gives them.
const IRRELEVANT: [&str; 6] =
    ["--check", "--cycles-only", "--max-cycles=", "--perturb=", "--profile", "--threads="];

/// Where the value of `--calibrate` is among `words`, and how far into that word it starts.
fn samples_in(words: &[String]) -> Option<(usize, usize)> {
    let mut own = words.iter().take_while(|word| *word != "--").enumerate();
    own.find_map(|(at, word)| match word.strip_prefix(OPTION)? {
        "" => (at + 1 < words.len()).then_some((at + 1, 0)),
        rest => rest.starts_with('=').then_some((at, OPTION.len() + 1)),
    })
}

/// What saves the calibration of the point `job`, whose arguments without its machine's are `words`.
/// There is none unless it runs a network with a folder of samples.
pub(crate) fn saver(job: &Invocation, words: &[String]) -> Option<Box<Invocation>> {
    let (at, start) = samples_in(words).filter(|_| words[0] == "infer")?;
    let is_file = |input: &Input| input.digest.is_some();
    let is_saved = job.files.get(words[at][start..].trim_start_matches("./")).is_some_and(is_file);
    if is_saved || words.iter().any(|word| word.starts_with("--save-calibration")) {
        return None;
    }
    let is_irrelevant = |word: &str| {
        IRRELEVANT.iter().any(|&own| word == own || own.ends_with('=') && word.starts_with(own))
    };
    let mut arguments: Vec<String> =
        words.iter().filter(|word| !is_irrelevant(word)).cloned().collect();
    arguments.splice(1..1, ["--calibrate-only".to_owned(), format!("--save-calibration={FILE}")]);
    let files = job.files.clone();
    Some(Box::new(Invocation {
        arguments,
        files,
        options_at: 1,
        keep: true,
        ..Invocation::default()
    }))
}

/// `jobs`, with a saved calibration in place of the samples wherever several have the same. Where
/// saving one fails, its points are left to say why.
pub(crate) fn share(
    jobs: &[&(String, Invocation)],
    workspace: &Workspace,
    store: &Store,
    note: &dyn Fn(&str),
) -> Result<Vec<(String, Invocation)>> {
    let mut jobs: Vec<(String, Invocation)> = jobs.iter().map(|&entry| entry.clone()).collect();
    let mut groups: HashMap<String, (Box<Invocation>, Vec<&mut Invocation>)> = HashMap::new();
    for (_, job) in &mut jobs {
        if let Some(saver) = job.calibration.take() {
            groups.entry(digest_of(&saver)).or_insert((saver, Vec::new())).1.push(job);
        }
    }
    for (key, (saver, points)) in groups.into_iter().filter(|(_, group)| group.1.len() > 1) {
        note(&format!("calibrating once for {} points", points.len()));
        let folder = store.scratch().join(key);
        let Some(outcome) = saver.run(workspace, &folder)? else { break };
        if outcome.status != Status::Ok {
            note("that failed, so each point calibrates on its own");
            continue;
        }
        let digest = add_to_contents(&folder.join(FILE), workspace.contents)?;
        for job in points {
            let Some((at, start)) = samples_in(&job.arguments) else { continue };
            job.arguments[at].replace_range(start.., FILE);
            let input = Input { digest: Some(digest.clone()), executable: false };
            job.files.insert(FILE.to_owned(), input);
        }
    }
    Ok(jobs)
}

/// Moves a file to the folder in which each is named by its digest, and gives that.
fn add_to_contents(path: &Path, contents: &Path) -> Result<String> {
    let digest = copy_hashed(path, &mut std::io::sink()).doing("read", path)?;
    fs::rename(path, contents.join(&digest)).doing("move", path)?;
    Ok(digest)
}
