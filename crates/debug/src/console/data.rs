//! The commands for values, registers and memory.

use corefield_program::Type;

use super::{Context, Outcome, cores::grouped, lines, number};
use crate::{
    Result, refuse,
    stack::{ALL_FRAMES, Frame},
    values::{Place, Style, Value, unsigned},
    view::View,
};

/// The most items that `x` shows.
const MAX_EXAMINED: u32 = 1 << 16;
const BYTES_PER_ROW: u32 = 16;

/// An expression's value, or why it has none.
fn show(view: View, expression: &str, frame: &Frame, style: Style) -> String {
    view.evaluate(expression, frame)
        .map_or_else(|error| format!("<{error}>"), |it| it.show(view, style))
}

impl Context<'_> {
    pub(super) fn print(&mut self) -> Result<Outcome> {
        self.required("an expression")?;
        let (style, frame) = (Style::with_format(self.format)?, self.frame()?);
        let value = self.driver.evaluate(self.target, self.argument, &frame)?;
        let name = self.view().assigned_part(self.argument, &frame).unwrap_or(self.argument);
        Ok(Outcome::Text(format!("{name} = {}", value.show(self.view(), style))))
    }

    pub(super) fn set(&mut self) -> Result<Outcome> {
        let bare = ["var ", "variable "].iter().find_map(|word| self.argument.strip_prefix(word));
        self.argument = bare.unwrap_or(self.argument);
        if self.view().assigned_part(self.argument, &self.frame()?).is_none() {
            refuse!("`set` needs an assignment, as in `set count = 3`");
        }
        self.print()
    }

    pub(super) fn each(&mut self) -> Result<Outcome> {
        let (view, expression) = (self.view(), self.required("an expression")?);
        let (style, function) = (Style::with_format(self.format)?, self.frame()?.function);
        // Each core's frame in the same function, if it has one, so that local names mean the same.
        let on_core = |core| {
            let frames = view.stack(core, ALL_FRAMES);
            show(
                view,
                expression,
                frames.iter().find(|it| it.function == function).unwrap_or(&frames[0]),
                style,
            )
        };
        lines(grouped(view, on_core).iter().map(|(cores, text)| format!("{cores}: {text}")), "")
    }

    pub(super) fn display(&mut self) -> Result<Outcome> {
        if !self.argument.is_empty() {
            Style::with_format(self.format)?;
            self.view().check_condition(self.argument, &self.frame()?)?;
            self.console.displays.push((self.argument.to_owned(), self.format.to_owned()));
        }
        lines(self.displays(), "Nothing is displayed.")
    }

    pub(super) fn displays(&self) -> Vec<String> {
        let Ok(frame) = self.frame() else { return Vec::new() };
        let line = |((expression, format), number): (&(String, String), u32)| {
            let style = Style::with_format(format).unwrap_or(Style::FULL);
            format!("{number}: {expression} = {}", show(self.view(), expression, &frame, style))
        };
        self.console.displays.iter().zip(1..).map(line).collect()
    }

    pub(super) fn undisplay(&mut self) -> Result<Outcome> {
        let displays = &mut self.console.displays;
        if self.argument.is_empty() {
            displays.clear();
        } else if let Some(at) =
            number::<usize>(self.argument)?.checked_sub(1).filter(|&at| at < displays.len())
        {
            displays.remove(at);
        } else {
            refuse!("there is no display {}", self.argument);
        }
        Ok(Outcome::Text(String::new()))
    }

    pub(super) fn show_type(&mut self) -> Result<Outcome> {
        let view = self.view();
        let ty = view.type_of(self.required("an expression or a type")?, &self.frame()?)?;
        let mut text =
            if ty == *ty.plain() { ty.to_string() } else { format!("{ty} = {}", ty.plain()) };
        let mut inner = ty.plain();
        while let Type::Pointer(target) | Type::Array(target, _) = inner {
            inner = target.plain();
        }
        let whole =
            Value { ty: inner.clone(), core: self.console.core, place: Place::OptimisedOut };
        for member in whole.members(view) {
            let width = member.bits.map(|(_, width)| format!(" : {width}")).unwrap_or_default();
            text +=
                &format!("\n  +{:<4} {}{width};", member.offset, member.ty.declare(&member.name));
        }
        Ok(Outcome::Text(text))
    }

    fn variables(&self, all: Vec<(String, Value)>, otherwise: &str) -> Result<Outcome> {
        let line = |(name, value): (String, Value)| {
            format!("{name} = {}", value.show(self.view(), Style::FULL))
        };
        lines(all.into_iter().map(line), otherwise)
    }

    pub(super) fn locals(&mut self, parameters: bool) -> Result<Outcome> {
        self.variables(self.view().locals(&self.frame()?, parameters), "There are none.")
    }

    pub(super) fn globals(&mut self) -> Result<Outcome> {
        self.variables(self.view().globals(&self.frame()?), "There are none.")
    }

    pub(super) fn registers(&mut self) -> Result<Outcome> {
        let (view, frame) = (self.view(), self.frame()?);
        let names: Vec<String> = match self.argument {
            "" | "all" => view.target.architecture().register_names(self.argument == "all"),
            list => list
                .split_whitespace()
                .map(|name| name.trim_start_matches('$').to_owned())
                .collect(),
        };
        let cell = |name: &String| match view.register(name, &frame).map(|it| it.as_address(view)) {
            Some(Ok(word)) => Ok(format!("{name:>12} {word:#010x}")),
            Some(Err(_)) => Ok(format!("{name:>12} {:10}", "<lost>")),
            None => refuse!("there is no register `{name}`"),
        };
        let cells = names.iter().map(cell).collect::<Result<Vec<_>>>()?;
        lines(cells.chunks(3).map(|row| row.concat()), "")
    }

    pub(super) fn examine(&mut self) -> Result<Outcome> {
        let (view, core) = (self.view(), self.console.core);
        let mut address =
            view.evaluate(self.required("an address")?, &self.frame()?)?.as_address(view)?;
        let letters = self.format.trim_start_matches(|it: char| it.is_ascii_digit());
        let digits = &self.format[..self.format.len() - letters.len()];
        let count = if digits.is_empty() { 1 } else { number(digits)? };
        if count > MAX_EXAMINED {
            refuse!("`x` shows at most {MAX_EXAMINED} items");
        }
        let (sizes, format): (String, String) =
            letters.chars().partition(|it| "bhwg".contains(*it));
        let usual = if format == "c" { 1 } else { 4 };
        let size =
            "bhwg".find(sizes.chars().last().unwrap_or(' ')).map_or(usual, |power| 1 << power);
        view.read(core, address, 1)?;
        let label = |address| match view.name_of(core, address, size) {
            Some(name) => format!("{address:#010x} <{name}>:"),
            None => format!("{address:#010x}:"),
        };
        let mut rows = Vec::new();
        match format.as_str() {
            "i" => rows = self.instructions(view.instructions(core, address, count as usize))?,
            "s" => {
                for _ in 0..count {
                    let (text, len) = view.string(core, address);
                    rows.push(format!("{} {text}", label(address)));
                    address = address.wrapping_add(len as u32);
                }
            }
            letter => {
                let style = Style::with_format(if letter.is_empty() { "x" } else { letter })?;
                if letter == "f" && size < 4 {
                    refuse!("a floating-point number has the size w or g");
                }
                for index in 0..count {
                    let at = address.wrapping_add(index * size);
                    let item = Value { ty: unsigned(size), core, place: Place::Memory(at) };
                    let text = match (item.bytes(view), style.format) {
                        (Err(error), _) => {
                            rows.push(format!("<{error}>"));
                            break;
                        }
                        (Ok(bytes), Some('x')) => bytes
                            .iter()
                            .rfold("0x".to_owned(), |text, byte| format!("{text}{byte:02x}")),
                        _ => item.show(view, style),
                    };
                    match rows.last_mut().filter(|_| !(index * size).is_multiple_of(BYTES_PER_ROW))
                    {
                        Some(row) => *row += &format!(" {text}"),
                        None => rows.push(format!("{} {text}", label(at))),
                    }
                }
            }
        }
        lines(rows, "")
    }
}
