//! A system that is read from files.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use corefield_formats::{
    Labels, Matrix, Precision, Reading, Shape, available_memory, is_numbering,
};
use corefield_refine::{Error, Operand, Symmetric, Triangle};

use super::{SolveRequest, SolveSettings};
use crate::{
    Listener,
    matrix_files::{MatrixFileOptions, read},
    one_of,
};

/// The files of A and B, and how to read them.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SystemFiles {
    /// The matrix: Matrix Market, .npy, .npz, .mat or CSV, gzipped or not
    #[arg(value_name = "A")]
    pub matrix: PathBuf,
    /// The right-hand sides, one a column [default: A times a vector of ones]
    #[arg(value_name = "B")]
    pub right_hand_side: Option<PathBuf>,
    /// Use one triangle of A and ignore the other [default: check that they agree]
    #[arg(long, value_parser = one_of([("lower", Triangle::Lower), ("upper", Triangle::Upper)]))]
    pub triangle: Option<Triangle>,
    /// What the files may leave open.
    #[command(flatten)]
    pub reading: MatrixFileOptions,
    /// The array to take for B, from its .npz or .mat file, or else from A's
    #[arg(long, value_name = "NAME")]
    pub b_name: Option<String>,
    /// The number of right-hand sides in B, where its table can be read in several ways
    #[arg(long, value_name = "N")]
    pub columns: Option<usize>,
}

impl SystemFiles {
    fn file_of_b(&self) -> Option<&PathBuf> {
        self.right_hand_side.as_ref().or(self.b_name.as_ref().map(|_| &self.matrix))
    }

    /// Says which file a refusal is about, and which option would lift it.
    pub(super) fn explain(&self, error: crate::Error) -> crate::Error {
        let crate::Error::Solver(cause) = &error else { return error };
        let (file, advice) = match cause {
            Error::NotFinite { operand: Operand::RightHandSide, .. } => (self.file_of_b(), ""),
            Error::NotSymmetric { .. } => {
                (None, "\nTo use one triangle only, pass --triangle lower or --triangle upper.")
            }
            Error::Singular { .. } => (None, "\nTo have it all the same, pass --allow-singular."),
            Error::Backend(_) | Error::UnavailableKernel(_) | Error::Interrupted => return error,
            _ => (None, ""),
        };
        anyhow!("{}: {error}{advice}", file.unwrap_or(&self.matrix).display()).into()
    }
}

/// A X = B, with shapes that agree.
pub struct System {
    a: Matrix,
    triangle: Option<Triangle>,
    /// With a row for each row of A, or one row that stands for a column.
    b: Matrix,
    /// Whether B was made as A times a vector of ones.
    pub solution_is_ones: bool,
    /// The precision of A's file.
    precision: Precision,
    /// The labels for the rows and columns of X.
    pub labels: Labels,
}

impl System {
    pub(super) fn read(files: &SystemFiles, listener: &Listener) -> anyhow::Result<Self> {
        if files.columns.is_some() && files.file_of_b().is_none() {
            bail!("--columns describes B, and none is given");
        }
        let mut options = files.reading.options();
        let name = files.matrix.display();
        let Reading { matrix: a, labels, decimal_mark, precision, .. } =
            read(&files.matrix, &options, listener)?;
        let n = a.rows();
        if a.columns() != n {
            bail!("{name}: the matrix must be square, but it is {n} x {}", a.columns());
        }
        let mut system = Self {
            a,
            triangle: files.triangle,
            b: Matrix::vector(Vec::new()),
            solution_is_ones: true,
            precision,
            labels: solution_labels(&labels, Labels::default(), 1, false),
        };
        if let Some(path) = files.file_of_b() {
            (options.shape, options.columns) = (Shape::Rows(n), files.columns);
            (options.matrix_mark, options.matrix_labels) = (decimal_mark, labels);
            options.name.clone_from(&files.b_name);
            let Reading { matrix: b, labels, .. } = read(path, &options, listener)?;
            let (path, rows, columns) = (path.display(), b.rows(), b.columns());
            if rows != n && (rows, columns) != (1, n) {
                let rule = format!("the right-hand side must have {n} rows, like {name}");
                bail!("{path}: {rule}, but it is {rows} x {columns}");
            }
            (system.b, system.solution_is_ones) = (b, false);
            let count = system.columns();
            if let Some(asked) = files.columns.filter(|&asked| asked != count) {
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

    pub(super) fn request<'a>(
        &'a self,
        settings: &'a SolveSettings,
    ) -> Result<SolveRequest<'a>, Error> {
        let whole = Symmetric::new(self.a.values(), self.order())?;
        let a = self.triangle.map_or(whole, |triangle| whole.triangle(triangle));
        Ok(SolveRequest { a, b: self.b.values(), precision: self.precision, settings })
    }

    /// The number of unknowns.
    pub fn order(&self) -> usize {
        self.a.rows()
    }

    /// The number of right-hand sides.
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

/// The labels of an X that has `count` columns, or that `is_a_row`. The unknowns take their names
/// from A, or else from B, and the columns take B's headings. X has no labels if the unknowns have
/// no names.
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
