//! OpenCL C kernels. A work group runs on one SHAVE, which loops over its items.

mod groups;
mod launch;
mod parameters;
mod range;
pub(crate) mod source;

use std::path::Path;

use corefield_fabric::{BoxedError, suggest};
use corefield_myriad::Myriad;
use corefield_myriad_compiler::{self as compiler, Compiled};
use corefield_myriad_ir::{FunctionId, Global, GlobalId, Placement, Program};
use corefield_myriad_schedule::Core as CoreKind;
use groups::{Groups, Parts};
pub use launch::{Launch, Usage};
pub use parameters::{Argument, Number, Parameter, Passing};
pub use range::WorkSizes;

use crate::listing;

/// A kernel `NAME` may have these companions, which run before and after each of its groups.
const COMPANIONS: [&str; 2] = ["__dma_preload_", "__dma_postwrite_"];

/// A compiled kernel, which can be launched any number of times.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its name in the source.
    pub name: String,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// The compiler's warnings, as it printed them.
    pub warnings: String,
    required_size: Option<[u32; 3]>,
    program: Program,
    groups: Groups,
    /// The variables whose sizes each launch sets.
    local_buffers: Vec<Option<GlobalId>>,
    private_memory: GlobalId,
}

impl Kernel {
    /// Compiles the kernel `name` of a file, or else its only one.
    pub fn compile(path: &Path, name: Option<&str>, cflags: &[String]) -> Result<Self, BoxedError> {
        let Compiled { mut program, kernels, warnings, .. } = source::compile(path, cflags)?;
        let in_file = |problem: String| format!("{}: {problem}", path.display());
        let chosen = choose(&kernels, name).map_err(in_file)?;
        let kernel = function_of(&program, chosen);
        let [preload, postwrite] =
            COMPANIONS.map(|prefix| companion(&program, &kernels, chosen, prefix));
        let (preload, postwrite) = (preload.map_err(in_file)?, postwrite.map_err(in_file)?);
        let parameters: Vec<Parameter> =
            chosen.arguments.iter().cloned().map(Parameter::new).collect();

        let function = &program.functions[kernel.0 as usize];
        let line = Some(function.line);
        let sizes =
            function.blocks[0].parameters.iter().map(|it| function.types[it.0 as usize].bytes());
        let owners = owners(&parameters, sizes).map_err(in_file)?;
        let mut add_variable = |name: &str| {
            program.globals.push(Global {
                name: name.to_owned(),
                line,
                placement: Placement::EachCore,
                bytes: 0,
                alignment: 16,
                contents: None,
                relocations: Vec::new(),
                is_constant: false,
            });
            GlobalId(program.globals.len() as u32 - 1)
        };
        let local_buffers: Vec<Option<GlobalId>> = (parameters.iter())
            .map(|it| (it.passing == Passing::Local).then(|| add_variable(&it.name)))
            .collect();
        let private_memory = add_variable("private memory");
        let by_value = owners.into_iter().map(|owner| local_buffers[owner]).collect();
        let parts = Parts { preload, kernel, postwrite, local_buffers: by_value, private_memory };
        let groups = groups::build(&mut program, &parts).map_err(in_file)?;
        Ok(Self {
            name: chosen.name.clone(),
            parameters,
            warnings,
            required_size: chosen.required_size,
            program,
            groups,
            local_buffers,
            private_memory,
        })
    }

    /// The kernel's name and parameters, as C has them.
    pub fn signature(&self) -> String {
        format!(
            "{}({})",
            self.name,
            Vec::from_iter(self.parameters.iter().map(Parameter::to_string)).join(", ")
        )
    }

    /// The schedule of the kernel with its loops over groups and items, and of the user's functions
    /// that it calls.
    pub fn listing(&self, chip: &Myriad) -> String {
        let program = &self.program;
        let is_users = |id: &FunctionId| {
            !program.lines[program.functions[id.0 as usize].line.0 as usize].is_library
        };
        // The function that runs the groups was added last.
        let functions = listing::called(program, [self.groups.function]).into_iter().rev();
        let list = |id| listing::of_function(program, id, CoreKind::Shave, &chip.timing());
        functions.filter(is_users).map(list).collect()
    }
}

fn choose<'a>(
    kernels: &'a [compiler::Kernel],
    name: Option<&str>,
) -> Result<&'a compiler::Kernel, String> {
    let is_companion =
        |it: &compiler::Kernel| COMPANIONS.iter().any(|start| it.name.starts_with(start));
    let own: Vec<&compiler::Kernel> = kernels.iter().filter(|it| !is_companion(it)).collect();
    let names: Vec<&str> = own.iter().map(|kernel| kernel.name.as_str()).collect();
    match (name, &own[..]) {
        (_, []) => Err("it has no kernel".to_owned()),
        (None, [only]) => Ok(only),
        (None, _) => {
            Err(format!("it has several kernels, so name one of them: {}", names.join(", ")))
        }
        (Some(name), _) => {
            own.iter().copied().find(|kernel| kernel.name == name).ok_or_else(|| {
                let hint = suggest(name, names.iter().copied());
                format!("it has no kernel `{name}`{hint} (it has {})", names.join(", "))
            })
        }
    }
}

fn function_of(program: &Program, kernel: &compiler::Kernel) -> FunctionId {
    program.function(&kernel.name).expect("every kernel is an entry point")
}

/// The companion with this prefix, if there is one. It must take what the kernel takes.
fn companion(
    program: &Program,
    kernels: &[compiler::Kernel],
    kernel: &compiler::Kernel,
    prefix: &str,
) -> Result<Option<FunctionId>, String> {
    let name = format!("{prefix}{}", kernel.name);
    let Some(companion) = kernels.iter().find(|it| it.name == name) else { return Ok(None) };
    // Pointers may differ in what they point at.
    let shape = |it: &compiler::Argument| {
        (it.space, (it.space == compiler::Space::Private).then(|| it.type_name.clone()))
    };
    if !companion.arguments.iter().map(shape).eq(kernel.arguments.iter().map(shape)) {
        return Err(format!("`{name}` must have the parameters of `{}`", kernel.name));
    }
    Ok(Some(function_of(program, companion)))
}

/// For each value that the compiled function takes, the index of the parameter that it is a part of.
/// A wide vector is several values.
fn owners(
    parameters: &[Parameter],
    mut sizes: impl Iterator<Item = u32>,
) -> Result<Vec<usize>, String> {
    let mut owners = Vec::new();
    for (index, parameter) in parameters.iter().enumerate() {
        let mut left =
            if parameter.passing == Passing::Numbers { parameter.value_bytes() } else { 4 };
        while left > 0 {
            let rest = sizes.next().and_then(|size| left.checked_sub(size as usize));
            left =
                rest.ok_or_else(|| format!("a parameter such as `{parameter}` is not supported"))?;
            owners.push(index);
        }
    }
    Ok(owners)
}
