//! The per-layer report, for the terminal and for the run record.

use std::fmt;

use corefield_epu::{Class, Config, Profile, Route};
use serde_json::{Value, json};

use crate::{
    error::printable,
    format::Storage,
    graph::Graph,
    onnx::Model,
    plan::{Layer, Method},
    precision::Verdict,
    run::Outcome,
};

const NAME_WIDTH: usize = 32;
const OPERATORS_WIDTH: usize = 22;

/// What each layer of one inference did. It displays as a table.
#[derive(Clone, Debug)]
pub struct Report {
    machine: String,
    clock_mhz: f64,
    rows: Vec<Row>,
    /// What the float run showed, if there was one.
    accuracy: Option<Accuracy>,
}

#[derive(Clone, Debug)]
pub(crate) struct Accuracy {
    pub tolerance: f64,
    pub outputs: Vec<(String, Verdict)>,
    /// The plans that were run to find this one.
    pub plans: usize,
    /// What the number formats were chosen on: `samples`, `input`, `random data` or `nothing`.
    pub calibrated_on: &'static str,
}

/// A layer against the float run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Measured {
    pub error: Option<f64>,
    /// The elements that lie beyond the ends of the formats that it rounds them to.
    pub saturated: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// The names and operators of the ONNX nodes that the layer stands for.
    nodes: Vec<(String, String)>,
    shape: Vec<usize>,
    storage: Storage,
    is_long: bool,
    method: Option<Method>,
    /// The mapping, and the bits of the data and the weights.
    product: Option<(String, [u32; 2])>,
    stays_on_chip: bool,
    profile: Profile,
    measured: Measured,
}

impl Row {
    pub fn new(
        model: &Model,
        graph: &Graph,
        layer: &Layer,
        outcome: Outcome,
        measured: Measured,
    ) -> Self {
        let describe =
            |&node: &usize| (model.nodes[node].name.clone(), model.nodes[node].operator.clone());
        Self {
            nodes: layer.nodes.iter().map(describe).collect(),
            shape: graph.values[layer.value].shape.clone(),
            storage: layer.stored.format.storage,
            is_long: layer.is_long,
            method: layer.method,
            product: outcome
                .product
                .map(|(mapping, types)| (mapping.to_string(), types.map(|t| t.bits()))),
            stays_on_chip: outcome.stays_on_chip,
            profile: outcome.profile,
            measured,
        }
    }

    fn output_bits(&self) -> u32 {
        if self.is_long { 64 } else { self.storage.bits() }
    }

    /// The number format of its products if it has any, and otherwise of its output.
    fn format(&self) -> String {
        match (self.method, &self.product) {
            (Some(Method::Float), _) => "floatxfloat".to_owned(),
            (Some(Method::Words), _) => "32x32".to_owned(),
            (Some(Method::Rows), _) => "16x16r".to_owned(),
            (_, Some((_, [data, weights]))) => format!("{data}x{weights}"),
            _ if self.storage == Storage::F32 => "float".to_owned(),
            _ => self.output_bits().to_string(),
        }
    }

    fn to_json(&self) -> Value {
        let own = json!({
            "name": self.nodes[0].0,
            "nodes": self.nodes.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            "operators": self.nodes.iter().map(|(_, operator)| operator).collect::<Vec<_>>(),
            "output_shape": self.shape,
            "output_bits": self.output_bits(),
            "format": self.format(),
            "output_memory": if self.stays_on_chip { "ocm" } else { "ddr" },
            "mapping": self.product.as_ref().map(|(mapping, _)| mapping),
            "mac_bits": self.product.as_ref().map(|(_, bits)| bits),
            "total_cycles": self.profile.cycles(),
            "limit": limit(&self.profile),
            "error": self.measured.error,
            "saturated": self.measured.saturated,
        });
        let fields = [own, self.profile.to_json()].into_iter().flat_map(|object| match object {
            Value::Object(fields) => fields,
            _ => serde_json::Map::new(),
        });
        Value::Object(fields.collect())
    }

    fn cells(&self) -> Vec<String> {
        let short = |(_, operator): &(String, String)| {
            operator.trim_start_matches("com.microsoft.").replace("Normalization", "Norm")
        };
        let operators = self.nodes.iter().map(short).collect::<Vec<_>>().join("+");
        let shape = self.shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let mapping = self.product.as_ref().map(|(mapping, _)| mapping.replace(' ', ""));
        let mut cells = vec![
            shorten(&self.nodes[0].0, NAME_WIDTH),
            shorten(&operators, OPERATORS_WIDTH),
            shape,
        ];
        cells.extend([self.format(), mapping.unwrap_or_default()]);
        cells.extend(count_cells(&self.profile));
        if let Measured { error, saturated: Some(saturated) } = self.measured {
            cells.push(saturated.to_string());
            cells.extend(error.map(|error| format!("{:.2}", 100.0 * error)));
        }
        cells
    }
}

/// The resource that the most cycles went to.
fn limit(profile: &Profile) -> &'static str {
    let sum =
        |classes: &[Class]| classes.iter().map(|&class| profile.cycles_in(class)).sum::<u64>();
    let shares = [
        ("ddr", sum(&[Class::DataExternal])),
        ("ocm", sum(&[Class::DataOcm])),
        ("alu", sum(&[Class::Compute, Class::Predication, Class::DataArray])),
        ("mac", sum(&[Class::Mac])),
    ];
    let most =
        shares.into_iter().filter(|&(_, cycles)| cycles > 0).max_by_key(|&(_, cycles)| cycles);
    most.map_or("none", |(name, _)| name)
}

const HEADINGS: [&str; 18] = [
    "layer",
    "operators",
    "output",
    "bits",
    "mapping",
    "cycles",
    "mac",
    "compute",
    "pred",
    "array",
    "ocm",
    "ext",
    "util%",
    "DDR kB",
    "OCM kB",
    "limit",
    "sat",
    "err%",
];
/// The columns up to here hold text, and are aligned to the left.
const TEXT_COLUMNS: usize = 5;

fn count_cells(profile: &Profile) -> Vec<String> {
    use Class::{Compute, DataArray, DataExternal, DataOcm, Mac, Predication};
    let kilobytes = |routes: &[Route]| {
        routes.iter().map(|&route| profile.bytes(route)).sum::<u64>().div_ceil(1000)
    };
    let classes = [Mac, Compute, Predication, DataArray, DataOcm, DataExternal];
    let mut cells = vec![profile.cycles().to_string()];
    cells.extend(classes.map(|class| profile.cycles_in(class).to_string()));
    cells.push(if profile.macs() > 0 {
        format!("{:.1}", 100.0 * profile.mac_utilisation())
    } else {
        String::new()
    });
    cells.push(kilobytes(&[Route::DdrToOcm, Route::OcmToDdr]).to_string());
    cells.push(kilobytes(&[Route::OcmToArray, Route::ArrayToOcm, Route::Broadcast]).to_string());
    cells.push(limit(profile).to_owned());
    cells
}

/// `text` in at most `width` characters, cut in the middle, where names tell least.
fn shorten(text: &str, width: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= width {
        return text.to_owned();
    }
    let (head, tail) =
        (&characters[..width / 2], &characters[characters.len() - (width - width / 2 - 1)..]);
    head.iter().chain(&['~']).chain(tail).collect()
}

impl Report {
    pub(crate) fn new(config: &Config, rows: Vec<Row>, accuracy: Option<Accuracy>) -> Self {
        Self { machine: config.name.clone(), clock_mhz: config.clock_mhz, rows, accuracy }
    }

    fn saturated(&self) -> usize {
        self.rows.iter().flat_map(|row| row.measured.saturated).sum()
    }

    /// The counts of the whole inference.
    pub fn total(&self) -> Profile {
        self.rows.iter().fold(Profile::default(), |total, row| total + row.profile.clone())
    }

    /// The report as it stands under `network` in a run record.
    pub fn to_json(&self) -> Value {
        let seconds = self.total().seconds();
        let accuracy = self.accuracy.as_ref();
        let outputs = || accuracy.into_iter().flat_map(|accuracy| &accuracy.outputs);
        let entry = |(name, Verdict { overall, worst, part }): &(String, Verdict)| {
            (name.clone(), json!({ "error": worst, "overall_error": overall, "worst_part": part }))
        };
        json!({
            "outputs": outputs().map(entry).collect::<serde_json::Map<_, _>>(),
            "error": outputs().map(|(_, verdict)| verdict.worst).reduce(f64::max),
            "tolerance": accuracy.map(|accuracy| accuracy.tolerance),
            "saturated": accuracy.map(|_| self.saturated()),
            "plans": accuracy.map_or(1, |accuracy| accuracy.plans),
            "calibrated_on": accuracy.map_or("nothing", |accuracy| accuracy.calibrated_on),
            "latency_seconds": seconds,
            "inferences_per_second": (seconds > 0.0).then(|| seconds.recip()),
            "layers": self.rows.iter().map(Row::to_json).collect::<Vec<_>>(),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return writeln!(f, "{}: the model has no work for the array", self.machine);
        }
        let total = self.total();
        let headings = HEADINGS[..HEADINGS.len() - if self.accuracy.is_some() { 0 } else { 2 }]
            .iter()
            .map(|&text| text.to_owned());
        let mut lines: Vec<Vec<String>> = vec![headings.collect()];
        lines.extend(self.rows.iter().map(Row::cells));
        let saturated = self.accuracy.as_ref().map(|_| self.saturated().to_string());
        let mut last = vec![String::new(); TEXT_COLUMNS];
        last[0].push_str("total");
        lines.push(last.into_iter().chain(count_cells(&total)).chain(saturated).collect());

        let width = |column: usize| {
            lines.iter().flat_map(|line| line.get(column)).map(|cell| cell.chars().count()).max()
        };
        let widths: Vec<usize> = (0..HEADINGS.len()).filter_map(width).collect();
        for line in &lines {
            let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
                if column < TEXT_COLUMNS {
                    format!("{cell:<width$}")
                } else {
                    format!("{cell:>width$}")
                }
            };
            let cells: Vec<String> = line.iter().zip(&widths).enumerate().map(pad).collect();
            writeln!(f, "{}", cells.join(" ").trim_end())?;
        }
        let (seconds, cycles) = (total.seconds(), total.cycles());
        write!(
            f,
            "\n{}: {cycles} cycles, {:.3} ms at {} MHz, ",
            self.machine,
            seconds * 1e3,
            self.clock_mhz
        )?;
        writeln!(f, "{:.1} inferences a second", seconds.recip())?;
        let Some(accuracy) = &self.accuracy else { return Ok(()) };
        if accuracy.calibrated_on == "random data" {
            writeln!(f, "these cycles are for number formats that suit random data")?;
        }
        for (name, Verdict { overall, worst, part }) in &accuracy.outputs {
            write!(f, "error of `{}`: {:.2} %", printable(name), 100.0 * overall)?;
            if worst > overall {
                write!(f, ", and {:.2} % in its worst part ({part})", 100.0 * worst)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
