//! The page on a run. It holds the record as JSON, and the scripts in `page/` draw it.

use corefield_fabric::Record;
use corefield_observe::profile::Profile;
use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::{RecordError, document, escape, read::checked_profile};

/// The bytes of data in a page. Past this, the timeline is made coarser.
const BUDGET: usize = 4_500_000;

macro_rules! scripts {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../page/", $name, ".js"))),*) };
}
const SCRIPT: &str = scripts!(
    "dom",
    "run",
    "plot",
    "overview",
    "chip",
    "timeline",
    "code",
    "memory",
    "traffic",
    "workloads",
    "tokens",
    "findings",
    "compare",
    "main"
);

/// One self-contained page on a run. `name` heads it, and stands for the record in an error.
pub fn page(name: &str, record: &Record) -> Result<String, RecordError> {
    render(name, &[(name, record)])
}

/// One self-contained page that compares two named runs, and shows each.
pub fn comparison(runs: [(&str, &Record); 2]) -> Result<String, RecordError> {
    render(&format!("{} against {}", runs[1].0, runs[0].0), &runs)
}

fn render(title: &str, runs: &[(&str, &Record)]) -> Result<String, RecordError> {
    let (mut data, mut summaries) = (Vec::new(), String::new());
    for &(name, record) in runs {
        let profile = checked_profile(record).map_err(|problem| RecordError::new(name, problem))?;
        let mut record = json!(record.stored());
        if let Some(profile) = profile {
            summaries += &format!("<pre>{}</pre>", escape(&profile.to_string()));
            record["profile"] = packed(profile, BUDGET / runs.len());
        }
        data.push(json!({ "name": name, "record": record }));
    }
    // Without a `<`, no text can end the element that holds it.
    let data = Value::from(data).to_string().replace('<', "\\u003c");
    // The policy lets the page load and send nothing.
    let head = concat!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; ",
        "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n",
        "<meta name=\"corefield-report-format\" content=\"1\">\n<style>\n",
        include_str!("../page/report.css"),
        "</style>\n"
    );
    let body = format!(
        "<noscript><p>This page draws itself with JavaScript, which is off.</p>{summaries}\
         </noscript>\n<script id=\"runs\" type=\"application/json\">{data}</script>\n\
         <script>\n\"use strict\";\n{SCRIPT}</script>\n"
    );
    Ok(document(&format!("{title} · corefield"), head, &body))
}

/// The profile in about `budget` bytes at most. Links become arrays, and the regions that many
/// memories share are listed once, in `regions`.
fn packed(mut profile: Profile, budget: usize) -> Value {
    let (mut names, mut regions) = (IndexSet::new(), IndexSet::new());
    let links: Vec<_> = (profile.links.drain(..))
        .map(|link| {
            let [network, from, to] =
                [link.network, link.from, link.to].map(|n| names.insert_full(n).0);
            json!([network, from, to, link.bytes, link.busy])
        })
        .collect();
    let memories: Vec<_> = (profile.memories.drain(..))
        .map(|memory| {
            let own = memory.regions.into_iter().map(|r| (r.name, r.kind, r.start, r.bytes));
            let own: Vec<_> = own.map(|region| regions.insert_full(region).0).collect();
            json!([memory.block, memory.bytes, memory.banks, memory.counts_accesses, own])
        })
        .collect();
    let tables = [
        ("links", json!(links)),
        ("memories", json!(memories)),
        ("names", json!(Vec::from_iter(names))),
        ("regions", json!(Vec::from_iter(regions))),
    ];
    loop {
        let mut value = json!(profile);
        tables.iter().for_each(|(name, table)| value[name] = table.clone());
        if value.to_string().len() <= budget || !profile.coarsen_timeline() {
            return value;
        }
    }
}
