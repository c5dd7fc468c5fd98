//! The files of one solve.

use std::{
    fs,
    io::{self, BufWriter, IsTerminal, Write},
    path::Path,
};

use anyhow::{Context, bail};
use corefield_fabric::{FileKind, claim_output, open_input};
use corefield_formats::{
    Format, Labels, Matrix, Precision, ReadOptions, Reading, Shape, available_memory, is_numbering,
    read_matrix_from, write_matrix,
};
use corefield_refine::{Error, Operand, Symmetric, Triangle};

use super::{Arguments, progress::Bar, summary::ignore_closed_pipe};

/// A X = B, with shapes that agree.
pub struct System {
    a: Matrix,
    triangle: Option<Triangle>,
    /// With a row for each row of A, or one row that stands for a column.
    b: Matrix,
    /// Whether B was made as A times a vector of ones.
    pub solution_is_ones: bool,
    /// That of A's file.
    pub precision: Precision,
    /// Those of X.
    pub labels: Labels,
}

impl System {
    pub fn read(arguments: &Arguments, bar: &Bar) -> anyhow::Result<Self> {
        let mut options = arguments.files.options();
        let name = arguments.matrix.display();
        let Reading { matrix: a, labels, decimal_mark, precision, .. } =
            read(&arguments.matrix, &options, bar)?;
        let n = a.rows();
        if a.columns() != n {
            bail!("{name}: the matrix must be square, but it is {n} x {}", a.columns());
        }
        let mut system = Self {
            a,
            triangle: arguments.triangle(),
            b: Matrix::vector(Vec::new()),
            solution_is_ones: true,
            precision,
            labels: solution_labels(&labels, Labels::default(), 1, false),
        };
        if let Some(path) = arguments.right_hand_side() {
            (options.shape, options.columns) = (Shape::Rows(n), arguments.columns);
            (options.matrix_mark, options.matrix_labels) = (decimal_mark, labels);
            options.name.clone_from(&arguments.b_name);
            let Reading { matrix: b, labels, .. } = read(path, &options, bar)?;
            let (path, rows, columns) = (path.display(), b.rows(), b.columns());
            if rows != n && (rows, columns) != (1, n) {
                bail!(
                    "{path}: the right-hand side must have {n} rows, like {name}, but it is {rows} x {columns}"
                );
            }
            (system.b, system.solution_is_ones) = (b, false);
            let count = system.columns();
            if let Some(asked) = arguments.columns.filter(|&asked| asked != count) {
                bail!("{path}: --columns is {asked}, but the file can only be read with {count}");
            }
            system.labels = solution_labels(&options.matrix_labels, labels, count, rows != n);
        }
        // Room for an fp64 factor, in case of a fallback, and for the solution.
        let needed = 8 * (system.a.values().len() / 2 + system.b.values().len()) as u64;
        if available_memory().is_some_and(|available| needed > available) {
            let gigabytes = needed as f64 / 1e9;
            bail!("{name}: solving may need {gigabytes:.1} GB more, which is too large for memory");
        }
        if system.solution_is_ones {
            system.b = Matrix::vector(system.row_sums().with_context(|| name.to_string())?);
        }
        Ok(system)
    }

    pub fn matrix(&self) -> Result<Symmetric<'_>, Error> {
        let whole = Symmetric::new(self.a.values(), self.order())?;
        Ok(self.triangle.map_or(whole, |triangle| whole.triangle(triangle)))
    }

    pub fn right_hand_sides(&self) -> &[f64] {
        self.b.values()
    }

    pub fn order(&self) -> usize {
        self.a.rows()
    }

    pub fn columns(&self) -> usize {
        if self.b.rows() == self.order() { self.b.columns() } else { 1 }
    }

    /// Gives the solution the shape of B.
    pub fn shape_solution(&self, x: Vec<f64>) -> Matrix {
        if self.b.is_vector() {
            return Matrix::vector(x);
        }
        Matrix::new(self.b.rows(), self.b.columns(), x).expect("X has as many values as B")
    }

    /// A times a vector of ones, with compensated sums over the triangle that the solver uses.
    fn row_sums(&self) -> anyhow::Result<Vec<f64>> {
        let n = self.order();
        let mut sums = vec![(0.0, 0.0); n];
        let mut add = |index: usize, value: f64| {
            let (sum, lost) = sums[index];
            let total: f64 = sum + value;
            let part = total - sum;
            sums[index] = (total, lost + (sum - (total - part)) + (value - part));
        };
        for column in 0..n {
            let rows =
                if self.triangle == Some(Triangle::Upper) { 0..column + 1 } else { column..n };
            for row in rows {
                let value = self.a.values()[column * n + row];
                if !value.is_finite() {
                    bail!(Error::NotFinite { operand: Operand::Matrix, row, column, value });
                }
                add(row, value);
                if row != column {
                    add(column, value);
                }
            }
        }
        let sums: Vec<f64> = sums.into_iter().map(|(sum, lost)| sum + lost).collect();
        match sums.iter().position(|sum| !sum.is_finite()) {
            Some(row) => bail!("the sum of row {} overflows fp64; give a right-hand side", row + 1),
            None => Ok(sums),
        }
    }
}

/// The labels of an X with `count` columns, or of one that `is_a_row`: the names that A or else B
/// gives the unknowns, and B's headings. Without such names X has no labels.
fn solution_labels(of_a: &Labels, of_b: Labels, count: usize, is_a_row: bool) -> Labels {
    let are_names = |labels: &[String]| !labels.is_empty() && !is_numbering(labels);
    let named = if are_names(&of_a.rows) { of_a } else { &of_b };
    let (corner, rows) = (named.corner.clone(), named.rows.clone());
    if is_a_row && are_names(&of_a.rows) {
        return Labels { columns: rows, ..Labels::default() };
    }
    if is_a_row || !are_names(&rows) {
        return Labels::default();
    }
    let heading = |column| if count == 1 { "x".to_owned() } else { format!("x{column}") };
    let columns =
        if are_names(&of_b.columns) { of_b.columns } else { (1..=count).map(heading).collect() };
    Labels { corner, rows, columns }
}

fn read(path: &Path, options: &ReadOptions, bar: &Bar) -> anyhow::Result<Reading> {
    let file = open_input(path).with_context(|| format!("cannot read {}", path.display()))?;
    let reading = read_matrix_from(&mut bar.reading(path, file), path, options)?;
    for note in &reading.notes {
        bar.note(&format!("note: {}: {note}", path.display()));
    }
    Ok(reading)
}

/// Refuses, before any long work, outputs that cannot or must not be written.
pub fn check_outputs(arguments: &Arguments) -> anyhow::Result<()> {
    if let Some(path) = &arguments.output {
        if Format::from_path(path).is_none() {
            bail!("cannot write {}: {}", path.display(), Format::NAMING_RULE);
        }
        claim_output(path, "-o", FileKind::Numbers)?;
    }
    for path in arguments.output.iter().chain(&arguments.run.record) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        fs::metadata(folder.unwrap_or(Path::new("."))).with_context(|| {
            format!("cannot write {}: its folder cannot be opened", path.display())
        })?;
    }
    Ok(())
}

pub fn write_solution(arguments: &Arguments, x: &Matrix, labels: &Labels) -> anyhow::Result<()> {
    match &arguments.output {
        Some(path) => Ok(write_matrix(path, x, labels)?),
        None if x.values().is_empty() => Ok(()),
        None => {
            // The next program in a pipe gets numbers alone.
            let labels = if io::stdout().is_terminal() { labels } else { &Labels::default() };
            let mut out = BufWriter::new(io::stdout().lock());
            ignore_closed_pipe(Format::Csv.write(&mut out, x, labels).and_then(|()| out.flush()))
        }
    }
}
