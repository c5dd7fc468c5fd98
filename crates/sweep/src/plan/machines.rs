//! The machine of each point.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use corefield_fabric::{BoxedError, Machine};

use super::{Choice, Role, command::Workload, inputs::Compiler};
use crate::{
    Sweep,
    error::{Result, SweepError},
    file::{Axis, spell},
};

/// The solver's name for the host.
const NATIVE: &str = "native";
/// What a point's machine file is called, with all that it extends folded in.
const FILE_NAME: &str = ".corefield-machine.toml";

/// A machine as a command line gives it.
#[derive(Clone, Default)]
pub(super) struct MachineOptions {
    pub arguments: Vec<String>,
    /// The name and text of the file that `--machine` names.
    pub file: Option<(String, String)>,
    pub compiler: Compiler,
}

pub(super) struct Machines<'a> {
    sweep: &'a Sweep,
    check: fn(&Machine) -> Result<(), BoxedError>,
    built_in: Vec<Machine>,
    pub named: BTreeMap<String, Machine>,
    /// The chip that the command uses if none is named.
    default: Option<Machine>,
    checked: HashMap<Vec<String>, Result<MachineOptions>>,
}

impl<'a> Machines<'a> {
    /// Loads every machine that the grids name.
    pub fn new(
        sweep: &'a Sweep,
        folder: &Path,
        workload: &Workload,
        check: fn(&Machine) -> Result<(), BoxedError>,
    ) -> Result<Self> {
        let built_in = Machine::built_in_names().flat_map(Machine::load).collect();
        let default = workload.default_machine().and_then(|name| Machine::load(name).ok());
        let mut named = BTreeMap::new();
        let axes = sweep.grids.iter().flatten().filter(|axis| axis.key == "machine");
        for value in axes.flat_map(|axis| &axis.values) {
            let name = spell(&value.value);
            if name == NATIVE && workload.default_machine() == Some(NATIVE) {
                continue;
            }
            let machine = Machine::load_from(&name, folder, &sweep.place(value.line));
            let machine = machine.map_err(SweepError::new)?;
            // Networks and C also run on a Myriad. Any other command with a default has one family.
            let is_other_chip = ["infer", "run"].contains(&sweep.command.value[0].as_str())
                && machine.family() == "myriad";
            if let Some(default) = default.as_ref().filter(|_| !is_other_chip) {
                let fits = machine.expect_family(default.family());
                fits.map_err(|error| sweep.error(value.line, error))?;
            }
            named.insert(name, machine);
        }
        Ok(Self { sweep, check, built_in, named, default, checked: HashMap::new() })
    }

    /// Whether machines of any family have `key`.
    pub fn is_parameter(&self, key: &str) -> bool {
        self.built_in.iter().flat_map(Machine::keys).any(|known| known == key)
    }

    /// The keys of the machines of `grid`, or failing those of all machines.
    pub fn keys(&self, grid: &[Axis]) -> impl Iterator<Item = &str> {
        let values = grid.iter().filter(|axis| axis.key == "machine").flat_map(|axis| &axis.values);
        let named = values.filter_map(|value| self.named.get(&spell(&value.value)));
        let mut machines: Vec<&Machine> = named.chain(&self.default).collect();
        if machines.is_empty() {
            machines.extend(&self.built_in);
        }
        machines.into_iter().flat_map(Machine::keys)
    }

    pub fn choose(&mut self, choices: &[Choice]) -> Result<MachineOptions> {
        let with = |role| choices.iter().filter(move |choice| choice.role == role);
        let name = with(Role::Machine).next().map(|choice| spell(&choice.value.value));
        let settings = with(Role::Parameter).map(|choice| format!("--set={}", setting(choice)));
        let arguments: Vec<String> =
            name.iter().map(|name| format!("--machine={name}")).chain(settings).collect();
        if let Some(known) = self.checked.get(&arguments) {
            return known.clone();
        }
        let base = name.as_ref().map_or(self.default.as_ref(), |name| self.named.get(name));
        let options = self.try_out(base, with(Role::Parameter)).map(|()| {
            let is_myriad = base.is_some_and(|machine| machine.family() == "myriad");
            let compiler = if is_myriad { Compiler::Clang } else { Compiler::Sdk };
            let mut options = MachineOptions { arguments: arguments.clone(), file: None, compiler };
            let is_file = name.is_some_and(|name| Machine::built_in_names().all(|it| it != name));
            if let Some(machine) = base.filter(|_| is_file) {
                options.arguments[0] = format!("--machine={FILE_NAME}");
                options.file = Some((FILE_NAME.to_owned(), machine.to_toml()));
            }
            options
        });
        self.checked.insert(arguments, options.clone());
        options
    }

    fn try_out<'c>(
        &self,
        base: Option<&Machine>,
        settings: impl Iterator<Item = &'c Choice<'c>>,
    ) -> Result<()> {
        let mut machine = base.cloned();
        for choice in settings {
            let Axis { key, line, .. } = choice.axis;
            let Some(machine) = &mut machine else {
                let problem = format!("`{key}` needs a simulated chip; name one with `machine`");
                return Err(self.sweep.error(*line, problem));
            };
            let has_key = machine.keys().any(|known| known == key);
            let set = machine.set_from(&setting(choice), &self.sweep.place(choice.value.line));
            set.map_err(|error| match has_key {
                true => SweepError::new(error),
                false => SweepError::new(format!(
                    "{error} ({} is of the {} family, and each family needs a [[grid]] of its own)",
                    machine.name(),
                    machine.family()
                )),
            })?;
        }
        machine.as_ref().map_or(Ok(()), self.check).map_err(SweepError::new)
    }
}

fn setting(choice: &Choice) -> String {
    format!("{}={}", choice.axis.key, spell(&choice.value.value))
}
