//! The accuracy and the throughput of many inferences, one after another on one chip.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use crate::{Report, accuracy::Verdict, error::printable};

/// What one inference took of the chip, by a name for the record: `ddr_bytes` or `joules`.
pub type Costs = BTreeMap<&'static str, f64>;

#[derive(Clone, Debug)]
struct Run {
    input: String,
    cycles: u64,
    seconds: f64,
    costs: Costs,
    /// That of its worst output, if there was a float run.
    error: Option<f64>,
    is_replanned: bool,
    /// The highest score of each item of the batch, on the chip and in the float run.
    classes: [Vec<usize>; 2],
    label: Option<usize>,
}

/// The account of a folder of inputs. It displays as the last one's table of layers, and a summary.
#[derive(Clone, Debug, Default)]
pub struct Series {
    runs: Vec<Run>,
    /// A lone input is run twice, and this is its second run.
    repeat: Option<Run>,
    /// For each output, its worst verdict and the input of that.
    worst: Vec<(String, Verdict, String)>,
    saturated: usize,
    last: Option<Report<()>>,
    /// The bytes of weights that stay on the chip between inferences.
    #[doc(hidden)]
    pub resident_bytes: usize,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

fn share(hits: impl Iterator<Item = bool>) -> Option<f64> {
    mean(hits.map(f64::from))
}

impl Series {
    /// Adds the inference on `input`, whose true class is `label`.
    #[doc(hidden)]
    pub fn add(
        &mut self,
        input: &str,
        report: Report<()>,
        costs: Costs,
        is_replanned: bool,
        label: Option<usize>,
    ) {
        let outputs = report.accuracy.as_ref().map_or(&[][..], |accuracy| &accuracy.outputs);
        for (index, (name, verdict)) in outputs.iter().enumerate() {
            let entry = (name.clone(), verdict.clone(), input.to_owned());
            match self.worst.get_mut(index) {
                Some(worst) if verdict.worst > worst.1.worst => *worst = entry,
                Some(_) => {}
                None => self.worst.push(entry),
            }
        }
        self.saturated += report.saturated();
        self.runs.push(Run {
            input: input.to_owned(),
            cycles: report.total.cycles,
            seconds: report.total.seconds,
            costs,
            error: outputs.iter().map(|(_, verdict)| verdict.worst).reduce(f64::max),
            is_replanned,
            classes: report.classes.clone(),
            label,
        });
        self.last = Some(report);
    }

    /// Adds a second inference on the only input, which counts for the throughput alone.
    #[doc(hidden)]
    pub fn add_repeat(&mut self, report: Report<()>, costs: Costs) {
        let (cycles, seconds) = (report.total.cycles, report.total.seconds);
        self.repeat = self.runs.last().map(|run| Run { cycles, seconds, costs, ..run.clone() });
        self.last = Some(report);
    }

    /// The mean of `figure` in the steady state, which is every inference but the first.
    fn steady(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        mean(self.runs.iter().skip(1).chain(&self.repeat).filter_map(figure))
    }

    fn steady_cost(&self, name: &str) -> Option<f64> {
        self.steady(|run| run.costs.get(name).copied())
    }

    /// The share of highest scores that are the float run's.
    fn agreement(&self) -> Option<f64> {
        let pairs = self.runs.iter().flat_map(|run| run.classes[0].iter().zip(&run.classes[1]));
        share(pairs.map(|(found, expected)| found == expected))
    }

    /// The share of inputs whose highest score is their label, on the chip and in the float run.
    fn top1(&self) -> [Option<f64>; 2] {
        let hit = |run: &Run, side: usize| Some(*run.classes[side].first()? == run.label?);
        [0, 1].map(|side| share(self.runs.iter().filter_map(|run| hit(run, side))))
    }

    fn replanned(&self) -> usize {
        self.runs.iter().filter(|run| run.is_replanned).count()
    }

    /// The record's `network` object: the last inference's layers, with the errors of all inputs
    /// and the steady state's times. It is null if no inference has ended.
    pub fn to_json(&self) -> Value {
        let (Some(last), Some(first)) = (&self.last, self.runs.first()) else { return Value::Null };
        let mut network = last.to_json();
        for (name, Verdict { overall, worst, part }, input) in &self.worst {
            network["outputs"][name] = json!({
                "error": worst, "overall_error": overall, "worst_part": part, "worst_input": input,
            });
        }
        let errors = || self.runs.iter().filter_map(|run| run.error);
        network["error"] = json!(errors().reduce(f64::max));
        network["saturated"] = json!(last.accuracy.as_ref().map(|_| self.saturated));
        let seconds = self.steady(|run| Some(run.seconds)).unwrap_or(first.seconds);
        network["latency_seconds"] = json!(seconds);
        network["inferences_per_second"] = json!((seconds > 0.0).then(|| seconds.recip()));
        let row = |run: &Run| {
            json!({
                "input": run.input,
                "cycles": run.cycles,
                "error": run.error,
                "replanned": run.is_replanned,
                "class": run.classes[0].first(),
                "float_class": run.classes[1].first(),
                "label": run.label,
            })
        };
        let [top1, float_top1] = self.top1();
        network["folder"] = json!({
            "inputs": self.runs.len(),
            "replanned": self.replanned(),
            "mean_error": mean(errors()),
            "agreement": self.agreement(),
            "top1": top1,
            "float_top1": float_top1,
            "first_cycles": first.cycles,
            "first_seconds": first.seconds,
            "first_ddr_bytes": first.costs.get("ddr_bytes"),
            "steady_cycles": self.steady(|run| Some(run.cycles as f64)),
            "steady_ddr_bytes": self.steady_cost("ddr_bytes"),
            "steady_joules": self.steady_cost("joules"),
            "resident_bytes": self.resident_bytes,
            "runs": self.runs.iter().map(row).collect::<Vec<_>>(),
        });
        network
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(last), Some(first)) = (&self.last, self.runs.first()) else { return Ok(()) };
        if last.rows.is_empty() {
            return last.fmt(f);
        }
        last.write_table(f)?;
        let (count, machine) = (self.runs.len(), &last.total.machine);
        write!(f, "\n{machine}: {count} input{}", if count == 1 { "" } else { "s" })?;
        if self.replanned() > 0 {
            write!(f, ", of which {} got a plan of its own", self.replanned())?;
        }
        writeln!(f, "; the table is that of the last inference")?;
        let traffic = |bytes: Option<f64>| {
            bytes.map(|bytes| format!(", {:.0} kB of DDR traffic", bytes / 1e3)).unwrap_or_default()
        };
        let ddr = traffic(first.costs.get("ddr_bytes").copied());
        writeln!(
            f,
            "first inference: {} cycles, {:.3} ms{ddr}",
            first.cycles,
            first.seconds * 1e3
        )?;
        let cycles = self.steady(|run| Some(run.cycles as f64));
        if let Some((cycles, seconds)) = cycles.zip(self.steady(|run| Some(run.seconds))) {
            let (time, ddr) = (seconds * 1e3, traffic(self.steady_cost("ddr_bytes")));
            write!(f, "steady state: {cycles:.0} cycles, {time:.3} ms{ddr}, ")?;
            writeln!(f, "{:.1} inferences a second", seconds.recip())?;
        }
        if self.resident_bytes > 0 {
            writeln!(f, "{} kB of weights stay in OCM", self.resident_bytes.div_ceil(1000))?;
        }
        for (name, Verdict { worst, part, .. }, input) in &self.worst {
            let (name, input) = (printable(name), printable(input));
            writeln!(
                f,
                "greatest error of `{name}`: {:.2} %, for {input} ({part})",
                100.0 * worst
            )?;
        }
        if let Some(share) = self.agreement() {
            writeln!(f, "the highest score is the float run's in {:.1} % of cases", 100.0 * share)?;
        }
        if let [Some(own), float] = self.top1() {
            write!(f, "top-1 accuracy: {:.1} %", 100.0 * own)?;
            float.map_or(Ok(()), |float| {
                write!(f, ", and {:.1} % in the float run", 100.0 * float)
            })?;
            writeln!(f)?;
        }
        Ok(())
    }
}
