//! The commands that list source and instructions.

use corefield_program::Line;

use super::{Context, Outcome, lines};
use crate::{
    Result,
    breakpoints::Location,
    listing::{self, Instruction},
    refuse,
    statements::functions_at,
};

const LISTED_LINES: u32 = 10;
/// How many instructions are shown of a function whose end is not known, and of any.
const LISTED_INSTRUCTIONS: usize = 16;
const MAX_INSTRUCTIONS: usize = 4096;

/// The text of a line, with its number, if the file can be read.
pub fn one_line(line: &Line) -> Option<String> {
    let all = listing::source(&line.file).ok()?;
    Some(format!("{:>5}  {}", line.number, all.get((line.number as usize).checked_sub(1)?)?))
}

impl Context<'_> {
    /// The first instruction of a place in the selected core's program, and its line.
    fn find(&self, location: &Location) -> Result<(u32, Option<Line>)> {
        let (view, core) = (self.view(), self.console.core);
        let found = view.statements(core).and_then(|statements| {
            let (pc, statement) = location.resolve(&statements).into_iter().next()?;
            let line = statements.program.debug_info().lines.at(pc).cloned();
            Some((pc, statement.map(|it| it.line).or(line)))
        });
        found.ok_or_else(|| crate::Error::new(location.explain_absence(view)))
    }

    pub(super) fn list(&mut self) -> Result<Outcome> {
        let (view, frame) = (self.view(), self.frame()?);
        let around = |line: Line| Line {
            number: line.number.saturating_sub(LISTED_LINES / 2).max(1),
            ..line
        };
        let first = match self.argument {
            "" => self.console.listed.clone().or_else(|| view.present_line(&frame).map(around)),
            text => match Location::parse(text, view, &frame)? {
                // The line itself, even if it has no code.
                Location::Line(file, number) => self
                    .find(&Location::Line(file, 1))?
                    .1
                    .map(|line| around(Line { number, ..line })),
                other => self.find(&other)?.1.map(around),
            },
        };
        let Some(first) = first else {
            refuse!("there is no source for this code; compile it with -g")
        };
        let all = listing::source(&first.file)?;
        let show = |(text, number): (&String, u32)| {
            let is_here =
                frame.line.as_ref().is_some_and(|it| it.number == number && it.file == first.file);
            format!("{number:>5}{} {text}", if is_here { '>' } else { ' ' })
        };
        let shown = all.iter().zip(1..).skip(first.number as usize - 1).take(LISTED_LINES as usize);
        let outcome = lines(
            shown.map(show),
            &format!("{} has {} lines.", listing::short(&first.file), all.len()),
        );
        self.console.listed =
            Some(Line { number: first.number.saturating_add(LISTED_LINES), ..first });
        outcome
    }

    pub(super) fn disassemble(&mut self) -> Result<Outcome> {
        let (view, core) = (self.view(), self.console.core);
        let location = Location::parse(self.argument, view, &self.frame()?)?;
        let pc = if let Location::Address(pc) = location { pc } else { self.find(&location)?.0 };
        let is_whole = self.argument.is_empty() || matches!(location, Location::Function(_));
        let function = view.target.image(core).and_then(|it| functions_at(it, pc).first().copied());
        let code = function
            .filter(|_| is_whole)
            .and_then(|it| it.ranges.iter().find(|code| code.contains(&pc)));
        let all = match code {
            Some(code) => {
                let mut all =
                    view.instructions(core, code.start, (code.len() / 2).min(MAX_INSTRUCTIONS));
                all.retain(|it| code.contains(&it.address));
                all
            }
            None => view.instructions(core, pc, LISTED_INSTRUCTIONS),
        };
        lines(self.instructions(all)?, &format!("There is no memory at {pc:#010x}."))
    }

    /// A line for each instruction, with an arrow at the selected frame's.
    pub(super) fn instructions(&self, all: Vec<Instruction>) -> Result<Vec<String>> {
        let pc = self.frame()?.physical.pc;
        let line = |it: Instruction| {
            let symbol = it.symbol.map(|symbol| format!(" <{symbol}>")).unwrap_or_default();
            format!(
                "{} {:#010x}{symbol}  {}",
                if it.address == pc { "=>" } else { "  " },
                it.address,
                it.text
            )
        };
        Ok(all.into_iter().map(line).collect())
    }
}
