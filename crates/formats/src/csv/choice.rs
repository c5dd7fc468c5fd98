//! Choosing among the possible readings of a table, or refusing to.

use super::{
    grid::Grid,
    layout::{self, Layout},
    marks::DecimalMark,
    records::Separator,
    triplets,
};
use crate::{
    ReadOptions, Shape,
    error::{Fault, excerpt},
};

/// One reading: a separator, and a layout under it.
pub struct Candidate<'a> {
    pub grid: &'a Grid,
    pub layout: Layout,
    /// Set if the rows are the entries of a sparse matrix.
    pub triplets: Option<triplets::Order>,
}

impl Candidate<'_> {
    fn size(&self) -> (usize, usize) {
        let [row, column] = self.layout.origin;
        (self.grid.rows() - row, self.grid.width - column)
    }

    fn fits(&self, shape: Shape) -> bool {
        let (rows, columns) = self.size();
        match shape {
            Shape::Square => rows == columns,
            Shape::Rows(expected) => rows == expected || (rows, columns) == (1, expected),
            Shape::Any => true,
        }
    }

    /// The number of right-hand sides: one row stands for one column.
    fn columns(&self, shape: Shape) -> usize {
        match (self.size(), shape) {
            ((1, _), Shape::Rows(expected)) if expected != 1 => 1,
            ((_, columns), _) => columns,
        }
    }

    /// Whether the header has a heading for each column. Words split at blanks always may.
    fn suits_header(&self) -> bool {
        let is_words = self.grid.separator() == Separator::Blanks
            && self.grid.header.as_ref().is_some_and(|header| header.cells.len() > 1);
        is_words || layout::headings(self.grid, self.layout.origin).is_some()
    }

    /// Whether the header shows that commas separate the cells, as `a,b` does.
    fn has_header_with_commas(&self) -> bool {
        let grid = self.grid;
        grid.separator() == Separator::COMMA
            && grid.header.as_ref().is_some_and(|header| {
                header.cells.len() == grid.width && grid.width > 1 && !header.is_prose
            })
    }

    fn describe(&self, shape: Shape) -> String {
        let columns = match self.columns(shape) {
            1 => "one column".to_owned(),
            count => format!("{count} columns"),
        };
        let separator = match self.grid.separator() {
            Separator::COMMA => " split at commas",
            Separator::Blanks => " split at blanks",
            Separator::None if self.layout.marks.is_certain(DecimalMark::Comma) => {
                " with decimal commas"
            }
            _ => "",
        };
        let edges = match self.layout.origin {
            [0, 0] => "",
            [0, _] => ", after row labels",
            [_, 0] => ", under a header",
            _ => ", with a header and row labels",
        };
        format!("{columns}{separator}{edges}")
    }
}

/// Narrows `candidates` to those that pass `test`, if any does, and says whether any did.
fn prefer(candidates: &mut Vec<Candidate>, test: impl Fn(&Candidate) -> bool) -> bool {
    let any_passes = candidates.iter().any(&test);
    candidates.retain(|candidate| !any_passes || test(candidate));
    any_passes
}

/// The one reading of `grids` that the shape, the options and the file itself leave. If none has
/// the shape expected, the plainest is returned, for the caller to refuse. `first` is the text of
/// the first row with a number in it, and `dropped` has the faults that ended other grids.
pub fn choose<'a>(
    grids: &'a [Grid],
    dropped: Vec<Fault>,
    first: &str,
    options: &ReadOptions,
) -> Result<Candidate<'a>, Fault> {
    let (shape, line) = (options.shape, grids[0].left[0].0);
    let (mut candidates, mut faults) = (Vec::new(), Vec::new());
    for grid in grids {
        // pandas and R put their own row numbers before the three columns.
        let origin = [0, grid.width.saturating_sub(3).min(1)];
        // The labels of a dense matrix may be i, j and k.
        let is_plausible =
            |&order: &_| origin[1] == 0 || triplets::are_possible(grid, origin, order, shape);
        if let Some(order) = triplets::named_order(grid, origin).filter(is_plausible) {
            let layout = Layout { origin, marks: grid.marks_from(origin)?, is_doubtful: false };
            return Ok(Candidate { grid, layout, triplets: Some(order) });
        }
        match layout::layouts(grid, options) {
            Ok(layouts) => candidates.extend(layouts.into_iter().map(|layout| Candidate {
                grid,
                layout,
                triplets: None,
            })),
            Err(fault) => faults.push(fault),
        }
    }
    let has_triplets = |Candidate { grid, layout, .. }: &Candidate| {
        let is_possible = |origin| triplets::are_possible(grid, origin, triplets::USUAL, shape);
        is_possible(layout.origin) || (triplets::starts_with_rows(grid) && is_possible([0, 0]))
    };
    if !prefer(&mut candidates, |candidate| candidate.fits(shape)) {
        let is_triplets = shape == Shape::Square
            && prefer(&mut candidates, |it| it.size().1 == 3 && has_triplets(it));
        faults.extend(dropped);
        // A ragged matrix may pass for one column with decimal commas, which explains nothing.
        let is_no_matrix = |it: &Candidate| {
            shape == Shape::Square && it.grid.separator() == Separator::None && !faults.is_empty()
        };
        return match candidates.into_iter().find(|candidate| !is_no_matrix(candidate)) {
            Some(candidate) => {
                Ok(Candidate { triplets: is_triplets.then_some(triplets::USUAL), ..candidate })
            }
            None => Err(faults.swap_remove(0)),
        };
    }
    let is_confirmed = prefer(&mut candidates, |it| Some(it.columns(shape)) == options.columns);
    if shape != Shape::Square && options.columns.is_none() && candidates.iter().any(has_triplets) {
        let cause = "the three columns may be the row, column and value of a sparse matrix's \
                     entries; if so, head them `row`, `column` and `value`, and if not, pass \
                     --columns 3";
        let has_labels = candidates.iter().any(|candidate| candidate.columns(shape) == 2);
        let labels = if has_labels { ", or --columns 2 if the first holds row labels" } else { "" };
        return Err(Fault::at(line, cause).with(labels));
    }
    narrow(&mut candidates, options);
    match &candidates[..] {
        [only] if only.layout.is_doubtful && !is_confirmed => {
            let (first, columns) = (excerpt(first), only.columns(shape));
            let cause = format!(
                "{first} may be a header, or a row too many; if it is a header, pass --columns \
                 {columns}"
            );
            Err(Fault::at(line, cause))
        }
        [_] => Ok(candidates.swap_remove(0)),
        _ => Err(Fault::at(line, explain_ambiguity(&candidates, first, shape))),
    }
}

/// Applies what is known of the decimal mark, and then what the file itself suggests.
fn narrow(candidates: &mut Vec<Candidate>, options: &ReadOptions) {
    let has_commas = |it: &Candidate| it.layout.marks.allow(DecimalMark::Comma);
    match options.decimal_mark {
        Some(DecimalMark::Comma) => prefer(candidates, has_commas),
        Some(DecimalMark::Point) => {
            prefer(candidates, |it| !it.layout.marks.is_certain(DecimalMark::Comma))
        }
        None => false,
    };
    prefer(candidates, |it| !it.layout.is_doubtful);
    prefer(candidates, |it| it.has_header_with_commas());
    prefer(candidates, |it| !it.grid.has_leading_zeros);
    if options.matrix_mark == Some(DecimalMark::Comma) {
        prefer(candidates, has_commas);
    }
    prefer(candidates, |it| it.grid.header.is_none() || it.suits_header());
    if options.shape == Shape::Any {
        // With no shape to go by, a top row of numbers is data.
        prefer(candidates, |it| it.layout.origin[0] == 0);
    }
}

fn explain_ambiguity(candidates: &[Candidate], first: &str, shape: Shape) -> String {
    let is_told_by_columns = |candidate: &Candidate| {
        candidates.iter().filter(|it| it.columns(shape) == candidate.columns(shape)).count() == 1
    };
    let describe = |candidate: &Candidate| {
        let columns = format!("--columns {}", candidate.columns(shape));
        let option = match candidate.layout.marks.allow(DecimalMark::Comma) {
            _ if is_told_by_columns(candidate) => columns,
            true => "--decimal-comma".to_owned(),
            false => format!("{columns} --decimal-point"),
        };
        format!("{} ({option})", candidate.describe(shape))
    };
    let readings: Vec<String> = candidates.iter().map(describe).collect();
    format!(
        "{} can be read as {}; pass the option that applies",
        excerpt(first),
        readings.join(", or as ")
    )
}
