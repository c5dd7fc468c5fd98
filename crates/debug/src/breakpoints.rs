//! Breakpoints and watchpoints, as the user sets them.

use corefield_program::Type;

use crate::{
    Result, refuse,
    stack::Frame,
    statements::{Statement, Statements},
    values::{Place, Value},
    view::View,
};

/// The most bytes that one watchpoint covers.
const MAX_WATCHED_BYTES: u32 = 1 << 20;

/// A place in the code.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Location {
    #[display("{_0:#010x}")]
    Address(u32),
    Function(String),
    #[display("{}:{_1}", crate::listing::short(_0))]
    Line(String, u32),
}

impl Location {
    /// Reads `FUNCTION`, `FILE:LINE`, `LINE` or `*ADDRESS`, as seen from `frame`.
    pub fn parse(text: &str, view: View, frame: &Frame) -> Result<Self> {
        if let Some(expression) = text.strip_prefix('*') {
            return Ok(Self::Address(view.evaluate(expression, frame)?.as_address(view)?));
        }
        if let Some((file, number)) = text.rsplit_once(':') {
            let Ok(number) = number.trim().parse() else {
                refuse!("`{number}` is not a line number");
            };
            return Ok(Self::Line(file.trim().to_owned(), number));
        }
        if text.is_empty() {
            return Ok(Self::Address(frame.physical.pc));
        }
        if text.starts_with("0x") {
            return Self::parse(&format!("*{text}"), view, frame);
        }
        let Ok(number) = text.parse() else { return Ok(Self::Function(text.to_owned())) };
        match view.present_line(frame) {
            Some(line) => Ok(Self::Line(line.file.to_string(), number)),
            None => refuse!("there is no source file here; give one, as in `main.c:{number}`"),
        }
    }

    /// Its instructions in one program.
    pub fn resolve(&self, statements: &Statements) -> Vec<(u32, Option<Statement>)> {
        match self {
            Self::Address(address) => vec![(*address, None)],
            Self::Function(name) => statements.of_function(name),
            Self::Line(file, number) => {
                statements.of_line(file, *number).into_iter().map(|it| (it.pc, Some(it))).collect()
            }
        }
    }

    /// Why it has no instructions in the programs that are loaded.
    pub fn explain_absence(&self, view: View) -> String {
        let all = view.programs().into_iter().filter_map(|(core, _)| view.statements(core));
        let all: Vec<_> = all.collect();
        match self {
            Self::Line(..) if all.iter().all(|it| it.is_empty()) => {
                "the program has no source lines; compile it with -g".to_owned()
            }
            Self::Line(file, _) if all.iter().all(|it| it.files_called(file).is_empty()) => {
                format!("no code comes from a file called `{file}`")
            }
            Self::Line(file, number) => format!("{file} has no code at or after line {number}"),
            _ => format!("there is no function or label `{self}`"),
        }
    }
}

/// Which accesses a watchpoint stops at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A write that changes the value.
    Change,
    Read,
    /// Any read or write.
    Access,
}

/// The memory that a watchpoint covers.
#[derive(Clone, Debug)]
pub struct Watch {
    /// What the user called it.
    pub name: String,
    /// If it is local, each core that the watchpoint is for has its own.
    pub address: u32,
    pub ty: Type,
    pub trigger: Trigger,
    /// For a local variable, its function and frame address. It counts only while that call lasts.
    pub call: Option<(Option<String>, u32)>,
}

impl Watch {
    /// A watch on `value`, which the user calls `expression`.
    pub fn of_value(
        expression: &str,
        value: Value,
        trigger: Trigger,
        view: View,
        frame: &Frame,
    ) -> Result<Self> {
        let (address, ty) = match value.place {
            Place::Memory(address) => (address, value.ty),
            Place::Bits { address, low, width } => (address, bytes_type((low + width).div_ceil(8))),
            Place::Bytes(_) if matches!(value.ty.plain(), Type::Pointer(_)) => {
                refuse!("`{expression}` is only an address; to watch what is there, add a `*`")
            }
            _ => refuse!("`{expression}` is not in memory, so it cannot be watched"),
        };
        let stack_pointer = view.target.architecture().abi().stack_pointer;
        let stack =
            frame.physical.register(stack_pointer).unwrap_or(0)..frame.physical.cfa.unwrap_or(0);
        let is_local = stack.contains(&address) && !expression.starts_with("*(");
        let call = is_local.then(|| (frame.function.clone(), stack.end));
        Self { name: expression.to_owned(), address, ty, trigger, call }.checked(view, frame.core)
    }

    /// A watch on `len` bytes.
    pub fn of_bytes(address: u32, len: u32, trigger: Trigger) -> Self {
        Self { name: format!("{address:#010x}"), address, ty: bytes_type(len), trigger, call: None }
    }

    /// Refuses what is not memory, or is too large.
    pub fn checked(self, view: View, core: u32) -> Result<Self> {
        match self.ty.size() {
            0 => refuse!("`{}` has no size; give it a type, as in `*(int *) ADDRESS`", self.name),
            size @ ..=MAX_WATCHED_BYTES => view.read(core, self.address, size as usize)?,
            size => {
                refuse!("`{}` has {size} bytes, and a watchpoint covers at most 1 MiB", self.name)
            }
        };
        if !view.target.is_memory(view.global(core, self.address)) {
            refuse!("`{}` is a register, and only memory can be watched", self.name);
        }
        Ok(self)
    }
}

fn bytes_type(len: u32) -> Type {
    Type::Array(crate::values::unsigned(1).into(), Some(len))
}

#[derive(Clone, Debug)]
pub enum BreakOn {
    Code(Location),
    Data(Watch),
}

#[derive(Clone, Debug)]
pub struct Breakpoint {
    pub target: BreakOn,
    /// The only core that it is for; `None` for all.
    pub core: Option<u32>,
    /// An expression that must not be zero.
    pub condition: Option<String>,
    /// Whether it is deleted at its first hit.
    pub is_temporary: bool,
    pub is_enabled: bool,
    pub hits: u32,
}

impl Breakpoint {
    pub fn new(target: BreakOn) -> Self {
        Self { target, core: None, condition: None, is_temporary: false, is_enabled: true, hits: 0 }
    }

    pub fn is_for(&self, core: u32) -> bool {
        self.is_enabled && self.core.is_none_or(|only| only == core)
    }

    /// Its instructions in the programs that are loaded, each with a core that holds it.
    pub fn resolve(&self, view: View) -> Vec<(u32, u32, Option<Statement>)> {
        let BreakOn::Code(location) = &self.target else { return Vec::new() };
        let cores = match self.core {
            Some(core) => vec![core],
            None => view.programs().into_iter().map(|(core, _)| core).collect(),
        };
        let of_core = |core: u32| {
            let places = view.statements(core).map(|it| location.resolve(&it)).unwrap_or_default();
            places.into_iter().map(move |(pc, statement)| (core, pc, statement))
        };
        cores.into_iter().flat_map(of_core).collect()
    }
}
