//! The requests for threads, frames and values.

use std::path::{self, Path};

use corefield_program::{Line, Type};
use serde_json::{Value as Json, json};

use super::{
    Request,
    wire::{self, Fields},
};
use crate::{
    Result, refuse,
    stack::{ALL_FRAMES, Frame},
    values::{Place, Style, Value},
};

/// The most elements of an array that one request may ask for.
const MAX_ELEMENTS: u32 = 1 << 18;

/// Something that has variables in it.
#[derive(Clone)]
enum Container {
    Locals,
    Globals,
    Registers,
    Value(Value),
}

/// A core, and the number of one of its frames.
type FrameId = (u32, usize);

/// What the numbers that the editor has been given stand for, until the run moves. They are from 1.
#[derive(Default)]
pub struct Handles {
    frames: Vec<FrameId>,
    containers: Vec<(FrameId, Container)>,
}

fn look_up<T: Clone>(all: &[T], handle: u32) -> Result<T> {
    match all.get((handle as usize).wrapping_sub(1)) {
        Some(found) => Ok(found.clone()),
        None => refuse!("the run has moved on since reference {handle} was given"),
    }
}

impl Handles {
    pub fn frame(&self, handle: u32) -> Result<FrameId> {
        look_up(&self.frames, handle)
    }

    fn hold(&mut self, frame: FrameId, container: Container) -> usize {
        self.containers.push((frame, container));
        self.containers.len()
    }
}

impl Request<'_> {
    pub(super) fn source_and_line(&self, line: &Line) -> (Json, Json) {
        let file = Path::new(&*line.file);
        let whole = path::absolute(file).unwrap_or_else(|_| file.to_owned());
        let mut source = json!({
            "name": file.file_name().unwrap_or_default().to_string_lossy(),
            "path": whole.to_string_lossy(),
        });
        if !whole.is_file() {
            source["presentationHint"] = "deemphasize".into();
        }
        (source, line.number.saturating_sub(self.state.line_bias).into())
    }

    pub(super) fn add_line(&self, entry: &mut Json, line: &Line) {
        (entry["source"], entry["line"]) = self.source_and_line(line);
    }

    pub(super) fn threads(&mut self) -> Result<Json> {
        let view = self.view();
        let thread = |core| match view.activity(core).as_str() {
            "running" => json!({"id": core, "name": view.core_name(core)}),
            activity => {
                json!({"id": core, "name": format!("{}: {activity}", view.core_name(core))})
            }
        };
        Ok(json!({"threads": view.target.used_cores().into_iter().map(thread).collect::<Vec<_>>()}))
    }

    pub(super) fn stack_trace(&mut self) -> Result<Json> {
        let core = self.arguments.number("threadId")?;
        if self.target.state(core).is_none() {
            refuse!("there is no thread {core}");
        }
        let frames = self.view().stack(core, ALL_FRAMES);
        let start = self.arguments.number("startFrame").unwrap_or(0) as usize;
        let levels = self
            .arguments
            .number("levels")
            .ok()
            .filter(|&it| it > 0)
            .map_or(ALL_FRAMES, |it| it as usize);
        let mut entries = Vec::new();
        for (number, frame) in frames.iter().enumerate().skip(start).take(levels) {
            self.state.handles.frames.push((core, number));
            let mut entry = json!({
                "id": self.state.handles.frames.len(),
                "name": frame.name(self.view()),
                "line": 0,
                "column": 0,
                "instructionPointerReference": wire::reference(frame.physical.pc),
            });
            if let Some(line) = &frame.line {
                self.add_line(&mut entry, line);
                entry["column"] = 1.into();
            }
            entries.push(entry);
        }
        Ok(json!({"stackFrames": entries, "totalFrames": frames.len()}))
    }

    pub(super) fn scopes(&mut self) -> Result<Json> {
        let frame = self.state.handles.frame(self.arguments.number("frameId")?)?;
        self.state.core = frame.0;
        let all = [
            ("Locals", Container::Locals),
            ("Globals", Container::Globals),
            ("Registers", Container::Registers),
        ];
        let scope = |(name, container): (&str, Container)| {
            json!({
                "name": name,
                "presentationHint": name.to_lowercase(),
                "variablesReference": self.state.handles.hold(frame, container),
                "expensive": false,
            })
        };
        Ok(json!({"scopes": all.map(scope)}))
    }

    fn frame(&self, (core, number): FrameId) -> Result<Frame> {
        self.view().frame(core, number)
    }

    /// The frame that the request names, or else the innermost of the present core.
    fn given_frame(&self) -> Result<FrameId> {
        self.arguments
            .number("frameId")
            .map_or(Ok((self.state.core, 0)), |id| self.state.handles.frame(id))
    }

    fn container(&self) -> Result<(FrameId, Container)> {
        look_up(&self.state.handles.containers, self.arguments.number("variablesReference")?)
    }

    /// What is in `container`: of an array, `count` elements from `start`.
    fn contents(
        &self,
        container: &Container,
        frame: &Frame,
        start: u32,
        count: u32,
    ) -> Vec<(String, Value)> {
        let view = self.view();
        let whole = match container {
            Container::Locals => {
                return [view.locals(frame, true), view.locals(frame, false)].concat();
            }
            Container::Globals => return view.globals(frame),
            Container::Registers => {
                let names = view.target.architecture().register_names(true).into_iter();
                return names
                    .filter_map(|name| view.register(&name, frame).map(|it| (name, it)))
                    .collect();
            }
            Container::Value(whole) => whole,
        };
        match whole.ty.plain() {
            Type::Array(_, len) => {
                let indices = start..start.saturating_add(count).min(len.unwrap_or(0));
                indices
                    .filter_map(|index| Some((format!("[{index}]"), whole.element(index)?)))
                    .collect()
            }
            Type::Pointer(_) => {
                whole.target(view).map(|it| ("*".to_owned(), it)).into_iter().collect()
            }
            _ => {
                let name = |own: &str| if own.is_empty() { "<anonymous>" } else { own }.to_owned();
                whole.members(view).iter().map(|it| (name(&it.name), whole.member(it))).collect()
            }
        }
    }

    /// The value that the request's `name` means: in its container, or else as an expression.
    pub(super) fn named(&self) -> Result<(Value, Frame)> {
        let name = self.arguments.text("name")?;
        if self.arguments.number("variablesReference").unwrap_or(0) == 0 {
            let frame = self.frame(self.given_frame()?)?;
            return Ok((self.view().evaluate(name, &frame)?, frame));
        }
        let (frame, container) = self.container()?;
        let (frame, index) =
            (self.frame(frame)?, name.trim_matches(['[', ']']).parse().unwrap_or(0));
        match self.contents(&container, &frame, index, 1).into_iter().find(|(own, _)| own == name) {
            Some((_, value)) => Ok((value, frame)),
            None => refuse!("there is no variable `{name}` here"),
        }
    }

    /// The fields that describe a value, with its text under `key`.
    fn describe(&mut self, key: &str, value: Value, frame: FrameId, is_hex: bool) -> Json {
        let view = self.view();
        let format = (is_hex || self.arguments["format"]["hex"] == true).then_some('x');
        let usual = if self.arguments["context"] == "repl" { Style::FULL } else { Style::BRIEF };
        let mut entry =
            json!({key: value.show(view, Style { format, ..usual }), "type": value.ty.to_string()});
        let target =
            matches!(value.ty.plain(), Type::Pointer(_)).then(|| value.target(view).ok()).flatten();
        let target = target.filter(|it| !matches!(it.place, Place::Memory(0)));
        if let Place::Memory(address) = target.as_ref().unwrap_or(&value).place {
            entry["memoryReference"] = wire::reference(view.global(value.core, address)).into();
        }
        // A pointer to a structure opens straight into its members.
        let inside = match (value.ty.plain(), target) {
            _ if matches!(value.place, Place::OptimisedOut) => None,
            (_, Some(target)) if !target.members(view).is_empty() => Some(target),
            (_, Some(target)) => (target.ty.size() > 0).then_some(value),
            (&Type::Array(_, Some(len @ 1..)), _) => {
                entry["indexedVariables"] = len.into();
                Some(value)
            }
            _ => (!value.members(view).is_empty()).then_some(value),
        };
        entry["variablesReference"] =
            inside.map_or(0, |it| self.state.handles.hold(frame, Container::Value(it))).into();
        entry
    }

    pub(super) fn variables(&mut self) -> Result<Json> {
        let (frame, container) = self.container()?;
        let length = match &container {
            Container::Value(whole) => match whole.ty.plain() {
                Type::Array(_, length) => Some(length.unwrap_or(0)),
                _ => None,
            },
            _ => None,
        };
        if self.arguments["filter"] == if length.is_some() { "named" } else { "indexed" } {
            return Ok(json!({"variables": []}));
        }
        let start = self.arguments.number("start").unwrap_or(0);
        let count = self.arguments.number("count").ok().filter(|&it| it > 0).unwrap_or(u32::MAX);
        let asked = count.min(length.unwrap_or(0).saturating_sub(start));
        if asked > MAX_ELEMENTS {
            refuse!(
                "one request gets at most {MAX_ELEMENTS} elements, not {asked}; ask for them in \
                 parts, with `start` and `count`"
            );
        }
        let all = self.contents(&container, &self.frame(frame)?, start, count);
        let entry = |(name, value): (String, Value)| {
            let mut entry =
                self.describe("value", value, frame, matches!(container, Container::Registers));
            if matches!(container, Container::Locals | Container::Globals) {
                entry["evaluateName"] = name.as_str().into();
            }
            entry["name"] = name.into();
            entry
        };
        Ok(json!({"variables": all.into_iter().map(entry).collect::<Vec<_>>()}))
    }

    pub(super) fn set_variable(&mut self) -> Result<Json> {
        let ((id, container), (value, frame)) = (self.container()?, self.named()?);
        let new = self.view().evaluate(self.arguments.text("value")?, &frame)?;
        let (address, bytes) = value.assignment(&new, self.view())?;
        self.driver.write(self.target, address, bytes)?;
        Ok(self.describe("value", value, id, matches!(container, Container::Registers)))
    }

    pub(super) fn evaluate(&mut self) -> Result<Json> {
        let (id, text) = (self.given_frame()?, self.arguments.text("expression")?);
        let frame = self.frame(id)?;
        // Hovering over `a = 1` must not carry it out.
        let value = match self.arguments["context"].as_str() {
            Some("hover" | "watch") => self.view().evaluate(text, &frame)?,
            _ => self.driver.evaluate(self.target, text, &frame)?,
        };
        Ok(self.describe("result", value, id, false))
    }
}
