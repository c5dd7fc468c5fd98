//! Reports as text, in the manner of rustc.

use std::path::Path;

use super::{Report, Side};
use crate::Frame;

const MAX_FRAMES: usize = 12;
const MAX_LINE_CHARS: usize = 160;

/// `text` with nothing that a terminal would act on.
pub(super) fn printable(text: &str) -> String {
    text.replace('\t', "    ").replace(char::is_control, "?")
}

pub(super) fn source_line(file: &str, line: u32) -> Option<String> {
    let text = crate::source::read(Path::new(file))?;
    let line = text.lines().nth((line as usize).checked_sub(1)?)?;
    Some(printable(line.trim_end()).chars().take(MAX_LINE_CHARS).collect())
}

/// `file:line`, from the present folder if it lies under that.
fn place(frame: &Frame) -> Option<String> {
    let file = Path::new(frame.file.as_deref()?);
    let here = std::env::current_dir().unwrap_or_default();
    let file = file.strip_prefix(here).unwrap_or(file).display();
    Some(frame.line.map_or(file.to_string(), |line| format!("{file}:{line}")))
}

fn describe(frame: &Frame) -> String {
    let parts = [
        frame.function.clone(),
        place(frame).map(|place| format!("at {place}")),
        frame.pc.map(|pc| format!("(pc {pc:#010x})")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn label(side: &Side) -> String {
    let memory = match (&side.variable, side.address) {
        (Some(name), Some(address)) => format!(" `{name}` ({address:#010x})"),
        (None, None) => String::new(),
        _ => format!(" {}", side.object()),
    };
    let cycle = side.cycle.map(|cycle| format!(" in cycle {cycle}")).unwrap_or_default();
    format!("{} {}{memory}{cycle}", side.actor, side.action)
}

pub(super) fn body(report: &Report) -> String {
    let numbers = report.sides.iter().filter_map(|side| side.focus()?.line);
    let width = numbers.max().unwrap_or(0).to_string().len();
    let (gap, mut lines) = (" ".repeat(width), Vec::new());
    for (index, side) in report.sides.iter().enumerate() {
        let focus = side.focus();
        if let Some(place) = focus.and_then(place) {
            lines.push(format!("{gap}{} {place}", if index == 0 { "-->" } else { ":::" }));
        }
        let label = match report.sides.len() {
            1 => label(side),
            _ => format!("({}) {}", index + 1, label(side)),
        };
        let source = focus
            .and_then(|frame| Some((frame.line?, source_line(frame.file.as_ref()?, frame.line?)?)));
        match &source {
            Some((number, text)) => {
                let text = text.trim_start();
                lines.push(format!("{gap} |"));
                lines.push(format!("{number:width$} | {text}"));
                lines.push(format!("{gap} | ^ {label}"));
            }
            None => lines.push(format!("{gap} | {label}")),
        }
        // A lone frame that holds only a file and line has been shown already.
        let adds = |frame: &Frame| frame.function.is_some() || frame.pc.is_some();
        if side.backtrace.len() > 1 || side.backtrace.iter().any(adds) {
            for (depth, frame) in side.backtrace.iter().enumerate().take(MAX_FRAMES) {
                let link = if depth == 0 { "in" } else { "from" };
                lines.push(format!("{gap} |     {link} {}", describe(frame)));
            }
        }
        if let more @ 1.. = side.backtrace.len().saturating_sub(MAX_FRAMES) {
            lines.push(format!("{gap} |     and {more} more"));
        }
        lines.push(format!("{gap} |"));
    }
    lines.extend(report.notes.iter().map(|note| format!("{gap} = note: {note}")));
    lines.extend(report.help.iter().map(|help| format!("{gap} = help: {help}")));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
