//! The commands that set the run going, and the account of where it stops.

use super::{Context, Outcome, number};
use crate::{
    Result,
    breakpoints::{BreakOn, Breakpoint, Location},
    refuse,
    stop::{Direction, Reason, Resume, StepKind, Stop},
};

impl Context<'_> {
    pub(super) fn go(&mut self, request: Resume) -> Result<Outcome> {
        self.console.shows_instruction = matches!(
            request,
            Resume::Step(_, _, StepKind::Instruction | StepKind::InstructionOverCalls)
        );
        Ok(Outcome::Resume(request, self.count()?))
    }

    pub(super) fn step(&mut self, direction: Direction, kind: StepKind) -> Result<Outcome> {
        self.go(Resume::Step(direction, self.console.core, kind))
    }

    pub(super) fn rerun(&mut self) -> Result<Outcome> {
        if !self.argument.is_empty() {
            refuse!("the program's arguments go on corefield's command line, after `--`");
        }
        let go_on = self.go(Resume::Continue(Direction::Forwards))?;
        Ok(if self.driver.last_stop.reason == Reason::Start { go_on } else { Outcome::Rerun })
    }

    pub(super) fn start(&mut self) -> Result<Outcome> {
        let outcome = self.rerun()?;
        self.set_goal(Location::Function("main".to_owned()))?;
        Ok(outcome)
    }

    pub(super) fn until(&mut self) -> Result<Outcome> {
        self.set_goal(Location::parse(self.required("a place")?, self.view(), &self.frame()?)?)?;
        self.argument = "";
        self.go(Resume::Continue(Direction::Forwards))
    }

    /// Sets a breakpoint for the selected core, until the next stop.
    fn set_goal(&mut self, location: Location) -> Result {
        let core = Some(self.console.core);
        self.console.goal =
            Some(self.add(Breakpoint { core, ..Breakpoint::new(BreakOn::Code(location)) })?);
        Ok(())
    }

    pub(super) fn drop_goal(&mut self) -> Option<u32> {
        // The user may have deleted it.
        self.console.goal.take().inspect(|&id| _ = self.driver.table.change(id, |_| false))
    }

    pub(super) fn origin(&mut self) -> Result<Outcome> {
        match self.driver.last_stop.hits.iter().find_map(|hit| hit.watched) {
            Some(watched) => self.go(Resume::ToAccess(watched.by)),
            None => refuse!("the run has not stopped at a watchpoint"),
        }
    }

    pub(super) fn go_to_cycle(&mut self) -> Result<Outcome> {
        let cycle = number(self.required("a cycle")?)?;
        self.argument = "";
        self.go(Resume::ToCycle(self.console.core, cycle))
    }

    pub(super) fn arrive(&mut self, stop: &Stop) -> Result<String> {
        let goal = self.drop_goal();
        let core = stop.core.unwrap_or(self.console.core);
        (self.console.core, self.console.frame, self.console.listed) = (core, 0, None);
        let view = self.view();
        let hits = stop.hits.iter().filter(|hit| Some(hit.id) != goal);
        let mut said: Vec<String> = hits.map(|hit| hit.text.clone()).collect();
        said.extend(stop.summary(view));
        match stop.passed {
            0 => {}
            1 => said.push("Meanwhile another core passed a breakpoint.".to_owned()),
            count => said.push(format!("Meanwhile other cores passed {count} breakpoints.")),
        }
        if !matches!(stop.reason, Reason::Start | Reason::Exited(_) | Reason::CoreExited(_)) {
            said.push(self.position()?);
            said.extend(self.displays());
        }
        Ok(said.join("\n"))
    }
}
