//! The commands for breakpoints and watchpoints.

use super::{Context, Outcome, lines, number, split_word};
use crate::{
    Result,
    breakpoints::{BreakOn, Breakpoint, Location, Trigger, Watch},
    listing::show_line,
    refuse,
    view::View,
};

/// Splits `WHAT [core CORE] [if CONDITION]`.
fn clauses(text: &str) -> (String, Option<String>, Option<String>) {
    let mut words: Vec<&str> = text.split_whitespace().collect();
    let condition =
        words.iter().position(|&word| word == "if").map(|at| words.split_off(at)[1..].join(" "));
    // The program may have a variable called `core`.
    let names_core =
        |word: &str| word == "all" || word.starts_with(|it: char| it == '(' || it.is_ascii_digit());
    let core = words.windows(2).position(|pair| pair[0] == "core" && names_core(pair[1]));
    let core = core.map(|at| words.split_off(at)[1..].concat());
    (words.join(" "), core, condition)
}

/// `main at main.c:12 on core 0x809 (0,1) if i > 2`.
fn describe(breakpoint: &Breakpoint, view: View) -> String {
    let mut text = match &breakpoint.target {
        BreakOn::Code(location) => {
            let places = breakpoint.resolve(view);
            let line = places.first().and_then(|(_, _, statement)| statement.as_ref());
            let place = match (location, line.map(|it| show_line(&it.line))) {
                (Location::Line(..), Some(line)) => line,
                (_, Some(line)) => format!("{location} at {line}"),
                _ => location.to_string(),
            };
            match places.len() {
                0 => format!("{place} (not loaded yet)"),
                1 => place,
                count => format!("{place} ({count} places)"),
            }
        }
        BreakOn::Data(watch) => match watch.trigger {
            Trigger::Change => watch.name.clone(),
            Trigger::Read => format!("reads of {}", watch.name),
            Trigger::Access => format!("reads and writes of {}", watch.name),
        },
    };
    if let Some(core) = breakpoint.core.filter(|_| view.target.used_cores().len() > 1) {
        text += &format!(" on {}", view.core_name(core));
    }
    text.extend(breakpoint.condition.iter().map(|condition| format!(" if {condition}")));
    text
}

fn title(id: u32, breakpoint: &Breakpoint, view: View) -> String {
    let kind =
        if matches!(breakpoint.target, BreakOn::Code(_)) { "Breakpoint" } else { "Watchpoint" };
    format!("{kind} {id}: {}", describe(breakpoint, view))
}

impl Context<'_> {
    /// The core that a `core` clause names, or `None` for all.
    fn named_core(&self, text: &str) -> Result<Option<u32>> {
        (text != "all").then(|| self.view().find_core(text)).transpose()
    }

    /// Sets a breakpoint, unless it could never be hit.
    pub(super) fn add(&mut self, breakpoint: Breakpoint) -> Result<u32> {
        let view = self.view();
        if let Some(condition) = &breakpoint.condition {
            view.check_condition(condition, &self.frame()?)?;
        }
        // A host may yet load the program that has the place.
        if let BreakOn::Code(location) = &breakpoint.target
            && self.driver.can_reverse
            && breakpoint.resolve(view).is_empty()
        {
            match breakpoint.core.filter(|&core| view.target.image(core).is_none()) {
                Some(core) => refuse!("{} has no program", view.core_name(core)),
                None => refuse!("{}", location.explain_absence(view)),
            }
        }
        Ok(self.driver.table.add(breakpoint))
    }

    fn announce(&mut self, breakpoint: Breakpoint) -> Result<Outcome> {
        let id = self.add(breakpoint.clone())?;
        Ok(Outcome::Text(title(id, &breakpoint, self.view())))
    }

    pub(super) fn break_at(&mut self, is_temporary: bool) -> Result<Outcome> {
        let (place, core, condition) = clauses(self.argument);
        let core = self.named_core(core.as_deref().unwrap_or("all"))?;
        let target = BreakOn::Code(Location::parse(&place, self.view(), &self.frame()?)?);
        self.announce(Breakpoint { core, condition, is_temporary, ..Breakpoint::new(target) })
    }

    pub(super) fn watch(&mut self, trigger: Trigger) -> Result<Outcome> {
        let (expression, core, condition) = clauses(self.required("an expression")?);
        let core = core.map_or(Ok(Some(self.console.core)), |text| self.named_core(&text))?;
        let frame = match core.filter(|&core| core != self.console.core) {
            Some(other) => self.view().frame(other, 0)?,
            None => self.frame()?,
        };
        let value = self.view().evaluate(&expression, &frame)?;
        let target =
            BreakOn::Data(Watch::of_value(&expression, value, trigger, self.view(), &frame)?);
        self.announce(Breakpoint { core, condition, ..Breakpoint::new(target) })
    }

    pub(super) fn condition(&mut self) -> Result<Outcome> {
        let (id, condition) = split_word(self.required("a breakpoint's number")?);
        let (id, condition) = (number(id)?, (!condition.is_empty()).then(|| condition.to_owned()));
        if let Some(condition) = &condition {
            self.view().check_condition(condition, &self.frame()?)?;
        }
        self.driver.table.change(id, |breakpoint| {
            breakpoint.condition = condition;
            true
        })?;
        Ok(Outcome::Text(title(id, &self.driver.table.all[&id], self.view())))
    }

    /// Turns breakpoints on or off, or with `None` deletes them.
    pub(super) fn switch(&mut self, is_enabled: Option<bool>) -> Result<Outcome> {
        let ids: Vec<u32> = match self.argument {
            "" => self.driver.table.all.keys().copied().collect(),
            list => list.split_whitespace().map(number).collect::<Result<_>>()?,
        };
        for id in ids {
            self.driver.table.change(id, |breakpoint| {
                breakpoint.is_enabled = is_enabled == Some(true);
                is_enabled.is_some()
            })?;
        }
        Ok(Outcome::Text(String::new()))
    }

    pub(super) fn breakpoints(&mut self) -> Result<Outcome> {
        let line = |(&id, it): (&u32, &Breakpoint)| {
            let state = if it.is_enabled { "" } else { ", disabled" };
            let plural = if it.hits == 1 { "" } else { "s" };
            format!("{}; {} hit{plural}{state}", title(id, it, self.view()), it.hits)
        };
        lines(self.driver.table.all.iter().map(line), "There are no breakpoints or watchpoints.")
    }
}
