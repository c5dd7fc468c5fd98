//! Joins the files into one program, which holds only what its entry points can reach.

mod lines;
mod variables;

use std::{collections::VecDeque, rc::Rc};

use corefield_myriad_ir::{Function, FunctionId, GlobalId, Line, LineId, Program, Symbol};
use rustc_hash::FxHashMap;

use crate::{
    Error,
    library::Library,
    llvm::{Form, Linkage, Module, Result, Signature},
    lower,
};

/// An undefined function whose name starts with this is one of the simulator's services.
const SERVICE_PREFIX: &str = "__myriad_";
const MOST_ERRORS: usize = 20;

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    /// An address, at an offset from a symbol.
    Symbol(Symbol, i32),
    Service(u32),
    /// Nothing: the name is weak, or an error has been noted.
    Null,
}

/// A definition that the program needs, and that is still to be lowered.
struct Pending {
    module: usize,
    name: String,
    symbol: Symbol,
    /// The line of the user's that led to it.
    origin: Option<LineId>,
}

pub(crate) struct Linker<'a> {
    library: Library<'a>,
    /// The user's files come first.
    modules: Vec<Rc<Module>>,
    user_modules: usize,
    /// The module that defines each external name, apart from those of the C library.
    externals: FxHashMap<String, usize>,
    /// The module of each member of the C library that has been loaded.
    members: FxHashMap<&'static str, usize>,
    /// By the defining module and the name.
    targets: FxHashMap<(usize, String), Target>,
    pending: VecDeque<Pending>,
    /// By [`FunctionId`].
    signatures: Vec<Rc<Signature>>,
    lines: FxHashMap<Line, LineId>,
    /// The line of each metadata node of each module.
    located: FxHashMap<(usize, u32), Option<LineId>>,
    pub program: Program,
    /// The line that is being lowered.
    pub line: Option<LineId>,
    origin: Option<LineId>,
    errors: Vec<String>,
    /// A failure to build the library, which makes the other errors meaningless.
    failure: Option<Error>,
}

impl<'a> Linker<'a> {
    pub fn new(sources: Vec<Module>, mut library: Library<'a>) -> std::result::Result<Self, Error> {
        let user_modules = sources.len();
        let modules = sources.into_iter().chain(library.embedded.drain(..)).map(Rc::new).collect();
        let mut linker = Self {
            library,
            modules,
            user_modules,
            externals: FxHashMap::default(),
            members: FxHashMap::default(),
            targets: FxHashMap::default(),
            pending: VecDeque::new(),
            signatures: Vec::new(),
            lines: FxHashMap::default(),
            located: FxHashMap::default(),
            program: Program::default(),
            line: None,
            origin: None,
            errors: Vec::new(),
            failure: None,
        };
        for (index, module) in linker.modules.clone().iter().enumerate() {
            if module.has_assembly {
                linker.errors.push(format!("{}: top-level assembly is not supported", module.file));
            }
            for (name, definition) in module.ordered() {
                if definition.linkage != Linkage::Internal {
                    linker.export(index, name);
                }
            }
        }
        if linker.errors.is_empty() { Ok(linker) } else { Err(linker.error()) }
    }

    /// Offers a module's definition to the others.
    fn export(&mut self, module: usize, name: &str) {
        let Some(&earlier) = self.externals.get(name) else {
            self.externals.insert(name.into(), module);
            return;
        };
        let rank = |index: usize| {
            let (module, definition) =
                (&self.modules[index], &self.modules[index].definitions[name]);
            let variable =
                (definition.linkage == Linkage::Common).then(|| module.variable(definition));
            let bytes = variable.and_then(Result::ok).map(|variable| variable.value.ty.bytes());
            (index < self.user_modules, definition.linkage, bytes)
        };
        if rank(module) > rank(earlier) {
            self.externals.insert(name.into(), module);
        } else if rank(module) == rank(earlier) && rank(module).1 == Linkage::Strong {
            let [first, second] = [earlier, module].map(|index| {
                let line = self.declaration(index, name);
                self.place(line)
            });
            self.errors
                .push(format!("{second}: `{name}` is defined again; it was first at {first}"));
        }
    }

    /// Keeps a function that the simulator calls. Entries come first among the program's functions,
    /// so a static function of the same name does not hide one.
    pub fn add_entry(&mut self, name: &str, is_required: bool) {
        match self.definer(None, name) {
            Some(module) => drop(self.target(module, name)),
            None if is_required => {
                self.errors.push(format!("the program does not define `{name}`"))
            }
            None => {}
        }
    }

    pub fn module(&self, index: usize) -> Rc<Module> {
        self.modules[index].clone()
    }

    pub fn signature(&self, function: FunctionId) -> Rc<Signature> {
        self.signatures[function.0 as usize].clone()
    }

    /// The module whose definition a name means in the module `from`.
    fn definer(&mut self, from: Option<usize>, name: &str) -> Option<usize> {
        let own = from.and_then(|from| self.modules[from].definitions.get(name));
        if own.is_some_and(|definition| definition.linkage == Linkage::Internal) {
            return from;
        }
        if let Some(&module) = self.externals.get(name) {
            return Some(module);
        }
        if own.is_some() {
            return from;
        }
        let member = self.library.member(name)?;
        if !self.members.contains_key(member) {
            let module =
                self.library.load(member).map_err(|error| self.failure = Some(error)).ok()?;
            self.members.insert(member, self.modules.len());
            self.modules.push(module.into());
        }
        Some(self.members[member])
            .filter(|&index| self.modules[index].definitions.contains_key(name))
    }

    fn is_weak_reference(&self, module: usize, name: &str) -> bool {
        self.modules[module].weak_references.iter().any(|weak| weak == name)
    }

    /// What a name means in the module `from`, if it is defined.
    pub fn resolve_quietly(&mut self, from: usize, name: &str) -> Option<Target> {
        self.definer(Some(from), name).map(|module| self.target(module, name))
    }

    /// What a name means in the module `from`. The program then includes its definition.
    pub fn resolve(&mut self, from: usize, name: &str) -> Target {
        if let Some(target) = self.resolve_quietly(from, name) {
            return target;
        }
        if name.starts_with(SERVICE_PREFIX) {
            let services = &mut self.program.services;
            let index = services.iter().position(|known| known == name).unwrap_or_else(|| {
                services.push(name.into());
                services.len() - 1
            });
            return Target::Service(index as u32);
        }
        if let Some(list) = self.function_list(name) {
            return list;
        }
        if !self.is_weak_reference(from, name) {
            self.report(&match name {
                "setjmp" | "longjmp" | "_setjmp" | "_longjmp" => {
                    format!("`{name}` is not supported")
                }
                "main" => "the program does not define `main`".to_owned(),
                _ => format!("undefined reference to `{name}`"),
            });
        }
        Target::Null
    }

    fn target(&mut self, module: usize, name: &str) -> Target {
        let key = (module, name.to_owned());
        if let Some(&target) = self.targets.get(&key) {
            return target;
        }
        let target = self.include(module, name).unwrap_or_else(|cause| {
            self.report(&cause);
            Target::Null
        });
        self.targets.insert(key, target);
        target
    }

    /// Gives a definition its place in the program, to be filled later.
    fn include(&mut self, index: usize, name: &str) -> Result<Target> {
        let module = self.module(index);
        let definition = &module.definitions[name];
        let symbol = match definition.form {
            Form::Alias => {
                let (symbol, offset) = self.evaluate(index, &module.variable(definition)?.value)?;
                return Ok(
                    symbol.map_or(Target::Null, |symbol| Target::Symbol(symbol, offset as i32))
                );
            }
            Form::Variable => {
                self.program.globals.push(variables::blank(name));
                Symbol::Global(GlobalId(self.program.globals.len() as u32 - 1))
            }
            Form::Function => {
                self.signatures.push(module.signature(definition)?.into());
                Symbol::Function(FunctionId(self.signatures.len() as u32 - 1))
            }
        };
        let origin = self.user_line();
        self.pending.push_back(Pending { module: index, name: name.into(), symbol, origin });
        Ok(Target::Symbol(symbol, 0))
    }

    /// Notes an error at the line that is being lowered, or at the user's line that led there.
    pub fn report(&mut self, cause: &str) {
        let message = match self.user_line() {
            Some(line) => format!("{}: {cause}", self.place(line)),
            None => cause.to_owned(),
        };
        if self.errors.len() < MOST_ERRORS && !self.errors.contains(&message) {
            self.errors.push(message);
        }
    }

    fn error(self) -> Error {
        self.failure.unwrap_or_else(|| Error::Link(self.errors.join("\n")))
    }

    pub fn finish(mut self) -> std::result::Result<Program, Error> {
        // Functions are queued in the order of their numbers.
        let mut functions: Vec<Function> = Vec::new();
        while let Some(Pending { module, name, symbol, origin }) = self.pending.pop_front()
            && self.failure.is_none()
        {
            let line = self.declaration(module, &name);
            (self.line, self.origin) = (Some(line), origin);
            let lowered = match symbol {
                Symbol::Function(_) => {
                    lower::function(&mut self, module, &name, line).map(|done| functions.push(done))
                }
                Symbol::Global(id) => self.variable(module, &name, line).map(|variable| {
                    self.program.globals[id.0 as usize] = variable;
                }),
            };
            lowered.unwrap_or_else(|cause| self.report(&cause));
        }
        if self.failure.is_some() || !self.errors.is_empty() {
            return Err(self.error());
        }
        let program = Program { functions, ..self.program };
        corefield_myriad_ir::verify(&program).map_err(|cause| {
            Error::Link(format!("corefield compiled this wrongly, which is a bug: {cause}"))
        })?;
        Ok(program)
    }
}
