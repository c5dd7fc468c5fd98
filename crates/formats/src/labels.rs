//! The names of a table's rows and columns, and putting rows in the order that they ask for.

use std::collections::{HashMap, HashSet};

use crate::{
    ReadOptions, Reading, Shape,
    error::{Fault, excerpt},
};

const REMEDY: &str = "to take the rows in the order of the file, pass --ignore-labels";

/// What a table calls its rows and columns. A list that the file lacks is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// The heading above the row labels.
    pub corner: String,
    /// One for each row.
    pub rows: Vec<String>,
    /// One for each column.
    pub columns: Vec<String>,
}

/// Whether `labels` only count from 0 or from 1, as pandas and R do for want of names.
pub fn is_numbering(labels: &[impl AsRef<str>]) -> bool {
    let counts_from = |start: usize| {
        labels.iter().zip(start..).all(|(label, count)| label.as_ref() == count.to_string())
    };
    !labels.is_empty() && (counts_from(0) || counts_from(1))
}

fn is_numbering_in_any_order(labels: &[String]) -> bool {
    let mut numbers = labels.to_vec();
    numbers.sort_by_key(|label| label.parse::<usize>().ok());
    is_numbering(&numbers)
}

/// Puts the rows of A in the order of its columns, or those of B in the order of A's.
pub(crate) fn align(reading: &mut Reading, options: &ReadOptions) -> Result<(), Fault> {
    let Reading { matrix, labels, notes, .. } = reading;
    let of_a = &options.matrix_labels;
    let (own, wanted, whose, are_names) = match options.shape {
        Shape::Square => (&mut labels.rows, &labels.columns, "the columns", false),
        Shape::Rows(rows) => {
            let is_a_row = matrix.rows() == 1 && rows != 1;
            let own = if is_a_row { &mut labels.columns } else { &mut labels.rows };
            // Where A only numbers its rows, its headings name them.
            let takes_headings = of_a.rows.is_empty()
                || (is_numbering(&of_a.rows) && !is_numbering_in_any_order(own));
            let wanted = if takes_headings { &of_a.columns } else { &of_a.rows };
            (own, wanted, "the matrix", !is_a_row && !takes_headings)
        }
        Shape::Any => return Ok(()),
    };
    if own.is_empty() || own == wanted {
        return Ok(());
    }
    if own.len() == wanted.len()
        && let Some(order) = order_of(own, wanted)
    {
        matrix.reorder(&order);
        own.clone_from(wanted);
        notes.push(format!("the rows were matched to {whose} by their labels"));
        return Ok(());
    }
    // A wrong number of rows is the caller's to refuse.
    if own.len() != wanted.len() && !wanted.is_empty() {
        return Ok(());
    }
    if is_numbering_in_any_order(own) && !is_numbering(own) {
        let cause = format!("the rows are numbered out of order, and not as in {whose}; sort them");
        return Err(Fault::new(format!("{cause}, or, {REMEDY}")));
    }
    // pandas counts from 0 and R from 1.
    if is_numbering(own) && is_numbering(wanted) {
        return Ok(());
    }
    // Row numbers and headings, such as R's V1, need not be the rows' names. They clash only where
    // one label stands at two different places.
    let must_agree = are_names && !is_numbering(own) && !is_numbering(wanted);
    let known: HashSet<String> = wanted.iter().map(|label| folded(label)).collect();
    let clashes = |&(label, other): &(&String, &String)| {
        folded(label) != folded(other) && (must_agree || known.contains(&folded(label)))
    };
    match own.iter().zip(wanted).find(clashes) {
        None => Ok(()),
        Some((label, other)) => Err(Fault::new(format!(
            "the labels do not match those of {whose}: {} stands where {} does there; {REMEDY}",
            excerpt(label),
            excerpt(other),
        ))),
    }
}

/// For each of the `wanted` labels, its place among `own`, if they are the same distinct labels.
fn order_of(own: &[String], wanted: &[String]) -> Option<Vec<usize>> {
    let mut places: HashMap<&String, usize> = own.iter().zip(0..).collect();
    wanted.iter().map(|label| places.remove(label)).collect()
}

/// A label without its case and spaces, which programs change in headings. R puts points for spaces.
fn folded(label: &str) -> String {
    let is_name = label.contains(char::is_alphabetic);
    label.to_lowercase().replace(|it| matches!(it, ' ' | '_') || (is_name && it == '.'), "")
}
