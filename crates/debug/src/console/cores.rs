//! The commands for cores and their frames.

use super::{Context, Outcome, lines, number};
use crate::{
    Result,
    listing::show_line,
    refuse,
    stack::{ALL_FRAMES, Frame},
    values::Style,
    view::View,
};

/// The most cores that are named in one heading.
const MAX_NAMED: usize = 6;

/// `send (to = 0x4000) at ring.c:12`, with or without the arguments.
fn describe(frame: &Frame, view: View, with_arguments: bool) -> String {
    let mut text = frame.name(view);
    let arguments = if with_arguments { view.locals(frame, true) } else { Vec::new() };
    if !arguments.is_empty() {
        let show = |(name, value): &(String, crate::values::Value)| {
            format!("{name} = {}", value.show(view, Style::BRIEF))
        };
        text += &format!(" ({})", arguments.iter().map(show).collect::<Vec<_>>().join(", "));
    }
    text.extend(frame.line.iter().map(|line| format!(" at {}", show_line(line))));
    text
}

/// What `show` gives for each core, with the cores that agree named together.
pub fn grouped(view: View, show: impl Fn(u32) -> String) -> Vec<(String, String)> {
    let mut groups: Vec<(Vec<u32>, String)> = Vec::new();
    for core in view.target.used_cores() {
        let text = show(core);
        match groups.iter_mut().find(|(_, known)| *known == text) {
            Some((cores, _)) => cores.push(core),
            None => groups.push((vec![core], text)),
        }
    }
    let heading = |cores: &[u32]| {
        let named: Vec<_> = cores.iter().take(MAX_NAMED).map(|id| format!("{id:#05x}")).collect();
        match cores.len() {
            1 => view.core_name(cores[0]),
            ..=MAX_NAMED => format!("cores {}", named.join(", ")),
            count => format!("cores {} and {} more", named.join(", "), count - MAX_NAMED),
        }
    };
    groups.into_iter().map(|(cores, text)| (heading(&cores), text)).collect()
}

impl Context<'_> {
    /// Where the selected frame is, and its source line or instruction.
    pub(super) fn position(&self) -> Result<String> {
        let (view, frame) = (self.view(), self.frame()?);
        let (name, cycle) = (view.core_name(frame.core), view.target.progress(frame.core).cycle);
        let mut said = vec![match self.console.frame {
            0 => format!("{name}, cycle {cycle}: {}", describe(&frame, view, true)),
            number => format!("#{number} {}", describe(&frame, view, true)),
        }];
        said.extend(frame.line.as_ref().and_then(super::source::one_line));
        if said.len() == 1 || self.console.shows_instruction {
            said.extend(self.instructions(view.instructions(frame.core, frame.physical.pc, 1))?);
        }
        Ok(said.join("\n"))
    }

    pub(super) fn cores(&mut self) -> Result<Outcome> {
        let view = self.view();
        let line = |core| {
            let mark = if core == self.console.core { '*' } else { ' ' };
            let place = describe(&view.stack(core, 1)[0], view, false);
            let (name, cycle) = (view.core_name(core), view.target.progress(core).cycle);
            format!("{mark} {name}, cycle {cycle}: {}, in {place}", view.activity(core))
        };
        lines(view.target.used_cores().into_iter().map(line), "No core has a program.")
    }

    pub(super) fn select_core(&mut self) -> Result<Outcome> {
        if !self.argument.is_empty() {
            self.console.core = self.view().find_core(self.argument)?;
        }
        self.select_frame(0)
    }

    pub(super) fn frame_number(&mut self) -> Result<Outcome> {
        self.select_frame(if self.argument.is_empty() {
            self.console.frame
        } else {
            number(self.argument)?
        })
    }

    pub(super) fn select_frame(&mut self, number: usize) -> Result<Outcome> {
        self.view().frame(self.console.core, number)?;
        (self.console.frame, self.console.listed) = (number, None);
        self.position().map(Outcome::Text)
    }

    pub(super) fn backtrace(&mut self) -> Result<Outcome> {
        let view = self.view();
        let trace = |core, limit, indent: &str| {
            let line = |(number, frame)| {
                format!("{indent}#{number} {}", describe(&frame, view, indent.is_empty()))
            };
            view.stack(core, limit).into_iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
        };
        let limit = match self.argument {
            "" => ALL_FRAMES,
            "all" => {
                let groups = grouped(view, |core| {
                    format!("{}\n{}", view.activity(core), trace(core, ALL_FRAMES, "  "))
                });
                return lines(groups.iter().map(|(cores, text)| format!("{cores}: {text}")), "");
            }
            text => match text.parse() {
                Ok(limit) => limit,
                Err(_) => refuse!("`backtrace` takes a number of frames, or `all`"),
            },
        };
        Ok(Outcome::Text(trace(self.console.core, limit, "")))
    }
}
