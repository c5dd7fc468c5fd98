//! The requests that set breakpoints. Each replaces a whole group of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    Request,
    wire::{self, Fields},
};
use crate::{
    Result,
    breakpoints::{BreakOn, Breakpoint, Location, Trigger, Watch},
    refuse,
};

/// The most pieces of data that the editor may ask about watching.
const MAX_DATA_IDS: usize = 1 << 12;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    File(String),
    Functions,
    Instructions,
    Data,
}

#[derive(Default)]
pub struct Groups {
    /// Whether the user has asked to run without debugging.
    pub are_ignored: bool,
    ids: BTreeMap<Group, Vec<u32>>,
    /// The breakpoints whose code the host has yet to load.
    pub pending: BTreeSet<u32>,
    /// What each `dataId` stands for, and on which core.
    data_ids: BTreeMap<String, (u32, Watch)>,
}

impl Request<'_> {
    /// Replaces a group with the request's `breakpoints`, each of which `read` makes sense of.
    fn replace(
        &mut self,
        group: Group,
        read: impl Fn(&Self, &Value) -> Result<Breakpoint>,
    ) -> Result<Value> {
        for id in self.state.breaks.ids.remove(&group).unwrap_or_default() {
            // A command in the console may have deleted it.
            let _ = self.driver.table.change(id, |_| false);
        }
        let (mut ids, mut answers) = (Vec::new(), Vec::new());
        for item in self.arguments.list("breakpoints") {
            answers.push(
                match read(self, item).and_then(|breakpoint| self.check(breakpoint, item)) {
                    Ok((breakpoint, mut answer)) => {
                        let is_pending = answer["verified"] == false && breakpoint.is_enabled;
                        let id = self.driver.table.add(breakpoint);
                        ids.push(id);
                        self.state.breaks.pending.extend(is_pending.then_some(id));
                        answer["id"] = id.into();
                        answer
                    }
                    Err(error) => json!({"verified": false, "message": error.0}),
                },
            );
        }
        self.state.breaks.ids.insert(group, ids);
        Ok(json!({"breakpoints": answers}))
    }

    /// Adds the condition of `item`, and says where the breakpoint will be.
    fn check(&self, mut breakpoint: Breakpoint, item: &Value) -> Result<(Breakpoint, Value)> {
        let view = self.view();
        breakpoint.is_enabled = !self.state.breaks.are_ignored;
        if let Some(condition) = item["condition"].as_str().filter(|text| !text.trim().is_empty()) {
            view.check_condition(condition, &view.frame(self.state.core, 0)?)?;
            breakpoint.condition = Some(condition.to_owned());
        }
        let answer = match (&breakpoint.target, self.place(&breakpoint)) {
            (_, Some(place)) => place,
            (BreakOn::Code(location), None) if self.driver.can_reverse => {
                refuse!("{}", location.explain_absence(view))
            }
            (BreakOn::Code(_), None) => {
                json!({"verified": false, "reason": "pending", "message": "the host has not loaded this code yet"})
            }
            (BreakOn::Data(_), None) => json!({"verified": true}),
        };
        Ok((breakpoint, answer))
    }

    /// Where a breakpoint is in the programs that are loaded, if it is in any.
    fn place(&self, breakpoint: &Breakpoint) -> Option<Value> {
        let (_, pc, statement) = breakpoint.resolve(self.view()).into_iter().next()?;
        let mut place = json!({"verified": true, "instructionReference": wire::reference(pc)});
        if let Some(statement) = statement {
            self.add_line(&mut place, &statement.line);
        }
        Some(place)
    }

    /// The list of the pending breakpoints whose code has come. They are then pending no more.
    pub(super) fn take_bound(&mut self) -> Result<Value> {
        let mut bound = Vec::new();
        for id in std::mem::take(&mut self.state.breaks.pending) {
            let Some(breakpoint) = self.driver.table.all.get(&id) else { continue };
            match self.place(breakpoint) {
                Some(mut place) => {
                    place["id"] = id.into();
                    bound.push(place);
                }
                None => drop(self.state.breaks.pending.insert(id)),
            }
        }
        Ok(bound.into())
    }

    pub(super) fn set_line_breakpoints(&mut self) -> Result<Value> {
        let file = self.arguments["source"].text("path")?;
        self.replace(Group::File(file.to_owned()), |this, item| {
            let number = item.number("line")?.saturating_add(this.state.line_bias);
            Ok(Breakpoint::new(BreakOn::Code(Location::Line(file.to_owned(), number))))
        })
    }

    pub(super) fn set_function_breakpoints(&mut self) -> Result<Value> {
        self.replace(Group::Functions, |this, item| {
            let view = this.view();
            let location =
                Location::parse(item.text("name")?, view, &view.frame(this.state.core, 0)?)?;
            Ok(Breakpoint::new(BreakOn::Code(location)))
        })
    }

    pub(super) fn set_instruction_breakpoints(&mut self) -> Result<Value> {
        self.replace(Group::Instructions, |_, item| {
            Ok(Breakpoint::new(BreakOn::Code(Location::Address(wire::address(
                item,
                "instructionReference",
            )?))))
        })
    }

    pub(super) fn data_breakpoint_info(&mut self) -> Result<Value> {
        let name = self.arguments.text("name")?;
        let found = self.named().and_then(|(value, frame)| {
            Ok((frame.core, Watch::of_value(name, value, Trigger::Change, self.view(), &frame)?))
        });
        let (core, watch) = match found {
            Ok(_) if self.state.breaks.data_ids.len() >= MAX_DATA_IDS => {
                refuse!("too much data has been watched")
            }
            Ok(found) => found,
            Err(error) => return Ok(json!({"dataId": null, "description": error.0})),
        };
        let address = self.view().global(core, watch.address);
        let id = format!("{}:{}", wire::reference(address), watch.ty.size());
        self.state.breaks.data_ids.insert(id.clone(), (core, watch));
        Ok(json!({
            "dataId": id,
            "description": format!("{name} on {}", self.view().core_name(core)),
            "accessTypes": ["write", "read", "readWrite"],
        }))
    }

    pub(super) fn set_data_breakpoints(&mut self) -> Result<Value> {
        self.replace(Group::Data, |this, item| {
            let Some((core, watch)) = this.state.breaks.data_ids.get(item.text("dataId")?) else {
                refuse!("this data is from another run");
            };
            let trigger = match item["accessType"].as_str() {
                Some("read") => Trigger::Read,
                Some("readWrite") => Trigger::Access,
                _ => Trigger::Change,
            };
            let target = BreakOn::Data(Watch { trigger, ..watch.clone() });
            Ok(Breakpoint { core: Some(*core), ..Breakpoint::new(target) })
        })
    }
}
