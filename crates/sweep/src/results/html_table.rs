//! A table of the page. Its first rows are HTML, and `tables.js` sorts and filters all of them.

use corefield_report::escape;
use serde_json::{Value, json};

use super::{
    Results,
    page::left_out,
    table::{Column, Kind},
    text::rounded,
};

pub(super) const SCRIPT: &str = concat!("<script>\n", include_str!("tables.js"), "</script>\n");
/// The rows that show at once.
const MAX_SHOWN: usize = 1000;
/// The bytes of rows that one table holds.
const MAX_BYTES: usize = 16 << 20;

impl Results {
    pub(super) fn html_table(&self, names: &[&str], rows: &[usize]) -> String {
        let class = |column: &Column| match column.kind() {
            Kind::Whole | Kind::Number => " class=\"number\"",
            _ if column.name == "error" => " class=\"error\"",
            _ if column.name == "pareto" => " class=\"yes\"",
            _ => "",
        };
        let columns = names.iter().filter_map(|name| self.table.get(name));
        let columns: Vec<_> = columns.map(|column| (column, class(column))).collect();

        let (mut data, mut bytes) = (Vec::new(), 0);
        for &row in rows {
            let cells = Value::from_iter(columns.iter().map(|(column, _)| datum(column, row)));
            // The attribute is in single quotes, so that JSON's own need no escape.
            let cells = cells.to_string().replace('&', "&amp;").replace('\'', "&#39;");
            bytes += cells.len();
            if bytes > MAX_BYTES {
                break;
            }
            data.push(cells.replace('<', "&lt;"));
        }
        let mut html = format!(
            "<div class=\"scroll\"><table data-shown=\"{MAX_SHOWN}\" data-rows='[{}]'><thead><tr>",
            data.join(",")
        );
        for (column, class) in &columns {
            let class = if column.name == "pareto" { "" } else { class };
            html += &format!("<th{class}>{}</th>", escape(&column.name));
        }
        html += "</tr></thead><tbody>\n";
        for &row in rows.iter().take(MAX_SHOWN) {
            let cell = |&(column, class): &(&Column, &str)| {
                format!("<td{class}>{}</td>", escape(&text(column, row)))
            };
            html += &format!("<tr>{}</tr>\n", columns.iter().map(cell).collect::<String>());
        }
        let without_script = left_out(rows.len(), MAX_SHOWN, "rows");
        html + &format!("</tbody></table></div>\n<noscript>{without_script}</noscript>")
            + &left_out(rows.len(), data.len(), "rows")
    }
}

fn text(column: &Column, row: usize) -> String {
    match (column.name.as_str(), &column.cells[row]) {
        ("pareto", Value::Bool(true)) => "on the front".to_owned(),
        ("pareto", _) => String::new(),
        (_, cell) => rounded(cell),
    }
}

/// A cell for the script: its text, a whole number, or a number's text and its exact value.
fn datum(column: &Column, row: usize) -> Value {
    match &column.cells[row] {
        Value::Number(number) if number.as_i64().is_some_and(|it| it.unsigned_abs() < 1 << 53) => {
            json!(number)
        }
        Value::Number(number) => json!([text(column, row), number]),
        _ => json!(text(column, row)),
    }
}
