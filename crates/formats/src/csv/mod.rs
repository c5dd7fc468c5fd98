//! Tables of numbers: CSV and its relatives.
//!
//! A line such as `1,200` means different numbers to different programs. So the table is read
//! under every separator that it may have ([`grid`]), and with and without labels ([`layout`]).
//! It is accepted if one reading is left ([`choice`]). `docs/solver/matrix-files.md` states the rules.

mod choice;
mod grid;
mod layout;
mod marks;
mod records;
mod triplets;
mod write;

use std::collections::VecDeque;

use choice::Candidate;
use grid::Grid;
use layout::{is_missing, is_number, is_word};
pub use marks::DecimalMark;
use records::{Record, Separator, Splitter};
pub(crate) use write::write;

use crate::{ReadOptions, Reading, Shape, error::Fault, lines::Lines};

/// Lines of text above the numbers: titles, and last of them the header.
const MAX_TEXT_LINES: usize = 10;

pub(crate) fn read(lines: &mut Lines, options: &ReadOptions) -> Result<Reading, Fault> {
    let (mut ahead, mut declared) = (VecDeque::new(), None);
    while ahead.len() < MAX_TEXT_LINES + 2
        && let Some(record) = Record::read(lines)?
    {
        match record.declared_separator().filter(|_| ahead.is_empty()) {
            Some(separator) => declared = Some(separator),
            None => ahead.push_back(record),
        }
    }
    let separators = |record: &Record| declared.map_or_else(|| record.separators(), |it| vec![it]);
    let mut text_lines = Vec::new();
    let top = loop {
        let record = ahead.pop_front().ok_or_else(|| Fault::new("the file holds no numbers"))?;
        // In one column, this is the blank row under a title.
        if record.text == "\"\"" && !text_lines.is_empty() {
            continue;
        }
        let mut separators = separators(&record);
        separators.retain(|&separator| separator != Separator::None);
        separators.extend(separators.is_empty().then_some(Separator::None));
        let is_text = separators.into_iter().all(|it| is_text(&record, it, ahead.front()));
        if text_lines.len() == MAX_TEXT_LINES || !is_text {
            break record;
        }
        text_lines.push(record);
    };
    // Text may hold any character, so only a line with numbers shows the separator.
    let mut grids: Vec<Grid> =
        separators(&top).into_iter().map(|it| Grid::new(it, &text_lines, &top)).collect();
    let mut faults = Vec::new();
    while let Some(record) =
        ahead.pop_front().map_or_else(|| Record::read(lines), |it| Ok(Some(it)))?
    {
        let dropped = faults.len();
        grids.retain_mut(|grid| grid.push(&record).map_err(|fault| faults.push(fault)).is_ok());
        if grids.is_empty() {
            return Err(faults.swap_remove(dropped));
        }
    }
    let Candidate { grid, layout, triplets } = choice::choose(&grids, faults, &top.text, options)?;
    let separator = grid.separator();
    let mark = layout.marks.decide(separator, options)?;
    grids.retain(|grid| grid.separator() == separator);
    let reading = assemble(grids.swap_remove(0), layout.origin, triplets, mark, options)?;
    Ok(Reading { decimal_mark: mark, ..reading })
}

/// Whether `record` is words under this separator. A mistyped number or a spreadsheet's error value
/// is not.
fn is_text(record: &Record, separator: Separator, next: Option<&Record>) -> bool {
    let mut splitter = Splitter::new(separator);
    let cells = splitter.split(record);
    let (count, words) = (cells.len(), cells.iter().filter(|cell| !is_number(cell)).count());
    let is_name = |cell: &str| is_word(cell) && !is_number(cell) && !is_missing(cell);
    if count == 1 {
        let is_like_data =
            cells[0].trim_start_matches(['+', '-', '.']).starts_with(char::is_numeric);
        return words == 1 && !(is_like_data || is_missing(cells[0]) || cells[0].is_empty());
    }
    if words == count || separator != Separator::Blanks || !is_name(cells[0]) {
        return words == count;
    }
    // Blanks split a title such as `Matrix 2` too. A row has one word, and rows like it below.
    words > 1
        || next.map(|next| splitter.split(next)).is_some_and(|row| {
            row.len() != count || !is_name(row[0]) || !row[1..].iter().all(|cell| is_number(cell))
        })
}

fn assemble(
    grid: Grid,
    origin: [usize; 2],
    triplets: Option<triplets::Order>,
    mark: Option<DecimalMark>,
    options: &ReadOptions,
) -> Result<Reading, Fault> {
    let labels = layout::labels(&grid, origin);
    let lines: Vec<usize> = grid.left.iter().map(|&(line, _)| line).collect();
    // pandas writes these when it saves a table that it read, or whose index was reset.
    if let [heading, _, ..] = &labels.columns[..]
        && matches!(heading.as_str(), "Unnamed: 0" | "index")
        && matches!(options.shape, Shape::Rows(_))
        && origin[1] == 1
        && options.columns.is_none()
    {
        let count = labels.columns.len();
        return Err(Fault::new(format!(
            "column 2, `{heading}`, may be a second column of row labels; if so, remove it, and if \
             not, pass --columns {count}"
        )));
    }
    let mut notes = Vec::new();
    notes.extend((!labels.rows.is_empty()).then(|| "column 1 was taken for row labels".to_owned()));
    let text_lines =
        grid.header.iter().flat_map(|header| [*header.lines.start(), *header.lines.end()]);
    let skipped: Vec<usize> = text_lines.chain(lines[..origin[0]].iter().copied()).collect();
    notes.extend(skipped.first().zip(skipped.last()).map(|(first, last)| match first == last {
        true => format!("line {first} was taken for a header"),
        false => format!("lines {first} to {last} were taken for titles and a header"),
    }));
    let table = grid.into_matrix(origin, mark)?;
    let Some(order) = triplets else {
        return Ok(Reading { notes, labels, ..Reading::of_text(table) });
    };
    let (matrix, base) = triplets::expand(&table, order, &lines[origin[0]..], options.shape)?;
    notes.push(format!("read as the row, column and value of each entry, counting from {base}"));
    Ok(Reading { notes, ..Reading::of_text(matrix) })
}
