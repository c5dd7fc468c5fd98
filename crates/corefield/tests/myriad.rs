//! `corefield solve` and `corefield study` on the Myriad.
#![cfg(feature = "myriad")]

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

/// A folder that holds `a.csv`, the second-difference matrix of order 40.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let entry = |row: usize, column: usize| ["2", "-1", "0"][row.abs_diff(column).min(2)];
    let line = |row| (0..40).map(|column| entry(row, column)).collect::<Vec<_>>().join(",") + "\n";
    fs::write(folder.path().join("a.csv"), (0..40).map(line).collect::<String>()).unwrap();
    folder
}

/// Standard output on success, and standard error on failure.
fn corefield(folder: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_corefield"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn record(folder: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(folder.join("r.json")).unwrap()).unwrap()
}

#[test]
fn each_option_changes_the_cycles_and_not_the_answer() {
    let folder = folder();
    let mut cycles = Vec::new();
    for options in [
        "myriad1",
        "myriad2",
        "myriad1 --tier naive",
        "myriad1 --tier intrinsics",
        "myriad1 --split 1+1",
        "myriad1 --tile 8",
        "myriad1 --residual float-float --method plain",
        "myriad1 --method plain",
        "myriad1 --set leon.float_cycles=9",
    ] {
        let arguments = format!("solve a.csv -o x.csv --record r.json --machine {options}");
        corefield(folder.path(), &arguments).unwrap();
        let x = fs::read_to_string(folder.path().join("x.csv")).unwrap();
        let is_one = |line: &&str| (line.parse::<f64>().unwrap() - 1.0).abs() < 1e-12;
        assert_eq!(x.lines().filter(is_one).count(), 40);
        let record = record(folder.path());
        assert_eq!(record["solve"]["path"], "mixed");
        let phases = record["offload"]["phases"].as_object().unwrap().values();
        let total: u64 = phases.map(|cycles| cycles.as_u64().unwrap()).sum();
        assert_eq!(record["cycles"], total);
        assert!(!cycles.contains(&total), "{options}");
        cycles.push(total);
    }
}

#[test]
fn bad_options_are_refused_and_a_fault_is_recorded() {
    let folder = folder();
    for (options, expected) in [
        ("--tier naive", "needs a simulated chip"),
        ("--machine myriad1 --tier quick", "naive, intrinsics and scheduled"),
        ("--machine myriad1 --split 0+8", "1 or more each"),
        ("--machine myriad1 --split 6+6", "needs 12 SHAVEs"),
        ("--machine myriad1 --max-cycles 60000 --record r.json", "--max-cycles 60000"),
    ] {
        let error = corefield(folder.path(), &format!("solve a.csv -o x.csv {options}"));
        assert!(error.as_ref().unwrap_err().contains(expected), "{error:?}");
    }
    assert_eq!(record(folder.path())["findings"][0]["kind"], "cycle-limit");
    assert!(!folder.path().join("x.csv").exists());
}

#[test]
fn the_study_writes_its_page_and_data_or_nothing() {
    let folder = folder();
    let out = folder.path().join("out");
    fs::write(folder.path().join("wide.csv"), "1,2,3\n4,5,6\n").unwrap();
    for (options, expected) in
        [("wide.csv", "must be square"), ("absent.mtx", "absent.mtx"), ("--systems 3", "from 150")]
    {
        let error = corefield(folder.path(), &format!("study refinement -o out {options}"));
        assert!(error.unwrap_err().contains(expected) && !out.exists());
    }
    let arguments = "study refinement a.csv -o out --systems 150 --record r.json";
    let summary = corefield(folder.path(), arguments).unwrap();
    assert!((1..=7).all(|number| summary.contains(&format!("F{number}  "))));
    assert_eq!(record(folder.path())["study"]["findings"].as_array().unwrap().len(), 7);
    let page = fs::read_to_string(out.join("index.html")).unwrap();
    assert!(page.contains("<td>a.csv</td><td>40</td><td>myriad1</td><td>leon</td><td>converged"));
    let links: Vec<_> =
        page.split("<a href=\"").skip(1).filter_map(|at| at.split('"').next()).collect();
    assert!(links.len() == 11 && links.iter().all(|link| out.join(link).is_file()));
}
