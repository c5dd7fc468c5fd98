//! The per-layer report, for the terminal and for the run record. Each chip fills in its own counts.

use std::fmt;

use serde_json::{Value, json};

use crate::{
    Model,
    accuracy::Verdict,
    error::printable,
    graph::{Graph, Id},
    workload::Workload,
};

const NAME_WIDTH: usize = 32;
const OPERATORS_WIDTH: usize = 22;
/// The columns that hold text. They come first, and are aligned to the left.
const TEXT_HEADINGS: [&str; 5] = ["layer", "operators", "output", "bits", "mapping"];

/// What each layer of one inference did. It displays as a table.
#[derive(Clone, Debug)]
pub struct Report<T> {
    pub(crate) rows: Vec<Row>,
    pub(crate) total: Total<T>,
    /// What the float run showed, if there was one.
    pub(crate) accuracy: Option<Accuracy>,
    /// If the first output holds scores: the position of the highest for each item of the batch, on
    /// the chip and in the float run.
    pub(crate) classes: [Vec<usize>; 2],
}

/// A chip's columns of the table: each one's heading and cell.
pub type Cells = Vec<(&'static str, String)>;

/// What a whole inference took.
#[derive(Clone, Debug)]
pub struct Total<T> {
    pub machine: String,
    pub clock_mhz: f64,
    pub cycles: u64,
    pub seconds: f64,
    pub cells: Cells,
    /// The chip's own account.
    pub counts: T,
}

#[derive(Clone, Debug)]
pub(crate) struct Accuracy {
    pub tolerance: f64,
    pub outputs: Vec<(String, Verdict)>,
    /// The plans that were run to find this one.
    pub plans: usize,
    /// What the number formats were chosen on: `samples`, `input`, `random data` and so on.
    pub calibrated_on: &'static str,
}

/// A layer against the float run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    pub error: Option<f64>,
    /// The elements that lie beyond the ends of the formats that it rounds them to.
    pub saturated: Option<usize>,
}

/// One layer: an ONNX node with those fused into it.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub nodes: Vec<usize>,
    /// The last value that it makes.
    pub value: Id,
    /// The names and operators of its nodes, and the shape of its value.
    pub names: Vec<(String, String)>,
    pub shape: Vec<usize>,
    /// The number format of its products if it has any, and otherwise of its output.
    pub format: String,
    /// How its work is laid out on the chip.
    pub mapping: Option<String>,
    /// Whether its products have 8-bit operands, from which large errors are to be expected.
    pub takes_bytes: bool,
    pub cells: Cells,
    /// The chip's fields for the record, as an object.
    pub fields: Value,
    pub measured: Measured,
}

impl Row {
    /// A row that lacks only what the chip knows.
    pub fn new(Workload { model, graph, .. }: &Workload, nodes: &[usize], value: Id) -> Self {
        Self::of(model, graph, nodes, value)
    }

    pub fn of(model: &Model, graph: &Graph, nodes: &[usize], value: Id) -> Self {
        let describe =
            |&node: &usize| (model.nodes[node].name.clone(), model.nodes[node].operator.clone());
        let (names, shape) =
            (nodes.iter().map(describe).collect(), graph.values[value].shape.clone());
        Self { nodes: nodes.to_vec(), value, names, shape, ..Self::default() }
    }

    fn to_json(&self) -> Value {
        let mut fields = self.fields.clone();
        fields["name"] = json!(self.names[0].0);
        fields["nodes"] = self.names.iter().map(|(name, _)| name.as_str()).collect();
        fields["operators"] = self.names.iter().map(|(_, operator)| operator.as_str()).collect();
        fields["output_shape"] = json!(self.shape);
        fields["format"] = json!(self.format);
        fields["mapping"] = json!(self.mapping);
        fields["error"] = json!(self.measured.error);
        fields["saturated"] = json!(self.measured.saturated);
        fields
    }

    fn cells(&self) -> Vec<String> {
        let short = |(_, operator): &(String, String)| {
            operator.trim_start_matches("com.microsoft.").replace("Normalization", "Norm")
        };
        let operators = self.names.iter().map(short).collect::<Vec<_>>().join("+");
        let shape = self.shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let mapping = self.mapping.as_ref().map(|mapping| mapping.replace(' ', ""));
        let mut cells = vec![
            shorten(&self.names[0].0, NAME_WIDTH),
            shorten(&operators, OPERATORS_WIDTH),
            shape,
        ];
        cells.extend([self.format.clone(), mapping.unwrap_or_default()]);
        cells.extend(self.cells.iter().map(|(_, cell)| cell.clone()));
        if let Measured { error, saturated: Some(saturated) } = self.measured {
            cells.push(saturated.to_string());
            cells.extend(error.map(|error| format!("{:.2}", 100.0 * error)));
        }
        cells
    }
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

impl<T> Report<T> {
    /// The report of a run that has no errors by layer.
    #[doc(hidden)]
    pub fn new(rows: Vec<Row>, total: Total<T>) -> Self {
        Self { rows, total, accuracy: None, classes: Default::default() }
    }

    /// A row for each layer.
    #[doc(hidden)]
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The position of the highest score for each item of the batch, if the first output holds scores.
    #[doc(hidden)]
    pub fn classes(&self) -> &[usize] {
        &self.classes[0]
    }

    pub(crate) fn saturated(&self) -> usize {
        self.rows.iter().flat_map(|row| row.measured.saturated).sum()
    }

    /// The counts of the whole inference.
    pub fn total(&self) -> T
    where
        T: Clone,
    {
        self.total.counts.clone()
    }

    /// The report as it stands under `network` in a run record.
    pub fn to_json(&self) -> Value {
        let seconds = self.total.seconds;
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

impl<T> Report<T> {
    /// A line for each layer, and the total.
    pub(crate) fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = &self.total.cells;
        let headings = TEXT_HEADINGS.into_iter().chain(cells.iter().map(|&(heading, _)| heading));
        let of_errors = self.accuracy.iter().flat_map(|_| ["sat", "err%"]);
        let mut lines = vec![headings.chain(of_errors).map(String::from).collect::<Vec<_>>()];
        lines.extend(self.rows.iter().map(Row::cells));
        let saturated = self.accuracy.as_ref().map(|_| self.saturated().to_string());
        let mut last = vec![String::new(); TEXT_HEADINGS.len()];
        last[0].push_str("total");
        lines.push(
            last.into_iter()
                .chain(cells.iter().map(|(_, cell)| cell.clone()))
                .chain(saturated)
                .collect(),
        );

        let width = |column: usize| {
            lines.iter().flat_map(|line| line.get(column)).map(|cell| cell.chars().count()).max()
        };
        let widths: Vec<usize> = (0..lines[0].len()).filter_map(width).collect();
        for line in &lines {
            let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
                if column < TEXT_HEADINGS.len() {
                    format!("{cell:<width$}")
                } else {
                    format!("{cell:>width$}")
                }
            };
            let cells: Vec<String> = line.iter().zip(&widths).enumerate().map(pad).collect();
            writeln!(f, "{}", cells.join(" ").trim_end())?;
        }
        Ok(())
    }
}

impl<T> fmt::Display for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Total { machine, clock_mhz, cycles, seconds, .. } = &self.total;
        if self.rows.is_empty() {
            return writeln!(f, "{machine}: the model has no work for the chip");
        }
        self.write_table(f)?;
        write!(f, "\n{machine}: {cycles} cycles, {:.3} ms at {clock_mhz} MHz, ", seconds * 1e3)?;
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
