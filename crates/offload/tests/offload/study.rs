//! The study, on few systems.

use std::collections::HashMap;

use corefield_fabric::Machine;
use corefield_offload::study::{NamedMatrix, Settings, Verdict, run};

fn small(threads: usize) -> Settings {
    let mut settings = Settings::default();
    (settings.systems, settings.threads) = (150, threads);
    settings
}

/// The rows of a CSV file that has no quoted cells.
fn rows(csv: &str) -> Vec<HashMap<&str, &str>> {
    let mut lines = csv.lines().map(|line| line.split(','));
    let header = lines.next().unwrap();
    lines.map(|cells| header.clone().zip(cells).collect()).collect()
}

#[test]
fn the_files_agree_with_each_other_and_do_not_depend_on_threads() {
    let machine = Machine::load("myriad1").unwrap();
    let [one, two] = [1, 2].map(|threads| {
        let mut settings = small(threads);
        settings.matrices.push(NamedMatrix::new("=<b>,\"x\"", 2, vec![4.0, 1.0, 1.0, 3.0]));
        settings.matrices.push(NamedMatrix::new("indefinite", 2, vec![1.0, 2.0, 2.0, 1.0]));
        run(&machine, &settings, &|_| ()).unwrap().files()
    });
    assert!(one == two);
    let files: HashMap<String, String> = one.into_iter().collect();

    let systems = rows(&files["systems.csv"]);
    let poster =
        systems.iter().filter(|row| row["generator"] == "gram" && row["residual"] == "leon");
    let number = |row: &HashMap<&str, &str>, key| row[key].parse::<f64>().unwrap();
    let converged: Vec<_> = poster.clone().filter(|row| row["outcome"] == "converged").collect();
    assert!(poster.count() == 150 && converged.len() > 135);
    for row in &converged {
        let limit = number(row, "width").sqrt() * f64::EPSILON / 2.0;
        assert!(number(row, "backward_error") <= limit * 1.001);
    }
    let probability = rows(&files["probability.csv"]);
    assert_eq!(probability.len(), 150 * 100);
    for iterations in [1.0, 3.0, 100.0] {
        let cells = probability.iter().filter(|row| number(row, "iterations") == iterations);
        let within = converged.iter().filter(|row| number(row, "iterations") <= iterations).count();
        assert_eq!(cells.map(|row| number(row, "converged")).sum::<f64>(), within as f64);
    }

    assert_eq!(files["generators.csv"].lines().count(), 1 + 5);
    // Well-conditioned systems take fewer corrections, so refinement is less of their time.
    let share_with = |name: &str| {
        let line = files["generators.csv"].lines().find(|line| line.starts_with(name)).unwrap();
        line.rsplit(',').nth(1).unwrap().parse::<f64>().unwrap()
    };
    assert!(share_with("shifted,") + 0.05 < share_with("positive,"));
    assert!(
        files["findings.csv"].contains(&format!(",\"{:.1} %, the", 100.0 * share_with("gram,")))
    );
    let findings: Vec<&str> = files["findings.csv"].lines().collect();
    assert!(findings[3].starts_with("F3,") && findings[3].contains(",fitted,"), "{}", findings[3]);
    // The longer a SHAVE takes to start, the less of refinement is the LEON's.
    let unknowns = rows(&files["unknowns.csv"]);
    let starts = unknowns.iter().take_while(|row| row["settings"].starts_with("shave.task_start"));
    let shares: Vec<f64> = starts.map(|row| number(row, "leon_share_of_refinement")).collect();
    assert!(shares.is_sorted_by(|a, b| a > b) && shares[0] > 0.7 && shares[shares.len() - 1] < 0.2);

    let splits = rows(&files["splits.csv"]);
    let chosen = splits.iter().filter(|row| row["machine"] == "myriad1" && row["tier"] == "naive");
    let names: Vec<_> = chosen.map(|row| row["split"]).collect();
    assert_eq!(names, ["shared", "1+7", "2+6", "3+5", "4+4", "5+3", "6+2", "7+1"]);

    let page = &files["index.html"];
    assert!(page.contains("=&lt;b&gt;,&quot;x&quot;") && !page.contains("<b>"));
    // The poster's 8 times is above every curve, and the axis must still reach it.
    let (plot, _) = page.split_once("s expectation</text>").unwrap();
    assert!(plot.rsplit_once("<svg").unwrap().1.contains(">8</text>"));
    assert!(!page.contains("NaN") && !page.contains("<script") && !page.contains("http"));
    assert!(files["real-life.csv"].contains("\n\"'=<b>,\"\"x\"\"\",2,"));
    assert!(
        files["real-life.csv"].contains("indefinite,2,myriad1,scheduled,leon,shared,fp32 broke")
    );
}

#[test]
fn verdicts_follow_the_machine() {
    // With a far slower LEON, fp64 is nearly everything and Myriad 2 is far ahead.
    let mut machine = Machine::load("myriad1").unwrap();
    machine.set("leon.float_cycles=200").unwrap();
    machine.set("shave.count=4").unwrap();
    let study = run(&machine, &small(0), &|_| ()).unwrap();
    let holds = |at: usize| study.findings()[at - 1].verdict != Verdict::NotReproduced;
    assert_eq!([3, 4, 6, 7].map(holds), [false, true, false, true]);
    // The study's own search finds the way back, and knows that none gives four SHAVEs a 3+5.
    assert!(study.findings()[2].why.contains("It would hold with"));
    assert!(study.findings()[5].why.contains("none of the values tried"));
}

#[test]
fn bad_settings_and_matrices_are_refused() {
    let machine = Machine::load("myriad1").unwrap();
    let error = |settings: &Settings| run(&machine, settings, &|_| ()).unwrap_err().to_string();
    let mut settings = small(1);
    settings.matrices.push(NamedMatrix::new("lopsided.mtx", 2, vec![4.0, 1.0, 2.0, 3.0]));
    assert!(error(&settings).starts_with("lopsided.mtx: "));
    settings.systems = 149;
    assert!(error(&settings).contains("from 150 systems"));
}
