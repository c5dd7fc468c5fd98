//! The files of one solve.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use corefield_formats::{
    Format, Matrix, ReadOptions, Reading, Shape, available_memory, read_matrix_from, write_matrix,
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
}

impl System {
    pub fn read(arguments: &Arguments, bar: &Bar) -> anyhow::Result<Self> {
        let mut options = ReadOptions::default();
        (options.shape, options.decimal_comma) = (Shape::Square, arguments.decimal_comma);
        let name = arguments.matrix.display();
        let Reading { matrix: a, decimal_comma, .. } = read(&arguments.matrix, &options, bar)?;
        let n = a.rows();
        if a.columns() != n {
            bail!("{name}: the matrix must be square, but it is {n} x {}", a.columns());
        }
        let triangle = arguments.triangle();
        let mut system =
            Self { a, triangle, b: Matrix::vector(Vec::new()), solution_is_ones: true };
        if let Some(path) = &arguments.right_hand_side {
            options.shape = Shape::Rows(n);
            options.decimal_comma |= decimal_comma;
            let b = read(path, &options, bar)?.matrix;
            if b.rows() != n && (b.rows(), b.columns()) != (1, n) {
                let (path, rows, columns) = (path.display(), b.rows(), b.columns());
                bail!(
                    "{path}: the right-hand side must have {n} rows, like {name}, but it is {rows} x {columns}"
                );
            }
            (system.b, system.solution_is_ones) = (b, false);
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

fn read(path: &Path, options: &ReadOptions, bar: &Bar) -> anyhow::Result<Reading> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let reading = read_matrix_from(&mut bar.reading(path, file), path, options)?;
    for note in &reading.notes {
        bar.note(&format!("note: {}: {note}", path.display()));
    }
    Ok(reading)
}

/// Refuses, before any long work, outputs that cannot be written or would replace another file of
/// this run.
pub fn check_outputs(arguments: &Arguments) -> anyhow::Result<()> {
    if let Some(path) = arguments.output.as_ref().filter(|path| Format::from_path(path).is_none()) {
        bail!("cannot write {}: {}", path.display(), Format::NAMING_RULE);
    }
    let inputs = [&arguments.matrix].into_iter().chain(&arguments.right_hand_side);
    let mut taken: Vec<PathBuf> = inputs.filter_map(|path| fs::canonicalize(path).ok()).collect();
    for path in arguments.output.iter().chain(&arguments.run.record) {
        let name = path.display();
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = fs::canonicalize(folder.unwrap_or(Path::new(".")))
            .with_context(|| format!("cannot write {name}: its folder cannot be opened"))?;
        let target = fs::canonicalize(path)
            .unwrap_or_else(|_| folder.join(path.file_name().unwrap_or_default()));
        if target.is_dir() {
            bail!("cannot write {name}: it is a folder");
        }
        if taken.contains(&target) {
            bail!("cannot write {name}: that would replace another file of this solve");
        }
        taken.push(target);
    }
    Ok(())
}

pub fn write_solution(arguments: &Arguments, x: &Matrix) -> anyhow::Result<()> {
    match &arguments.output {
        Some(path) => Ok(write_matrix(path, x)?),
        None if x.values().is_empty() => Ok(()),
        None => {
            let mut out = BufWriter::new(io::stdout().lock());
            ignore_closed_pipe(Format::Csv.write(&mut out, x).and_then(|()| out.flush()))
        }
    }
}
