//! Machines: named sets of parameters, read from TOML files that may extend one another.

mod file;
mod suggest;

use std::{
    fmt::{self, Display},
    io::Read,
    ops::RangeInclusive,
    path::Path,
};

use file::{HEADER_KEYS, MachineFile, Parameter};
pub use suggest::{pasting_hint, suggest};
use toml_edit::Value;

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/machines.rs"));
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_EXTENDS_DEPTH: usize = 16;

/// A machine could not be read, or one of its values makes no sense.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}{}{problem}", if place.is_empty() { "" } else { ": " })]
pub struct MachineError {
    place: String,
    problem: String,
}

impl MachineError {
    fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// A chip's parameters, by dotted key such as `grid.rows`.
///
/// Every machine descends from a built-in one, which fixes the set of keys and their types.
#[derive(Clone, Debug)]
pub struct Machine {
    name: String,
    /// The built-in machine that extends no other, from which this one descends.
    root: String,
    family: String,
    description: String,
    parameters: Vec<Parameter>,
    /// The keys that were given new values, in that order.
    changed: Vec<String>,
}

impl Machine {
    /// The names of the built-in machines.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|&(name, _)| name)
    }

    /// Loads the built-in machine of that name, or else the file at that path.
    pub fn load(name_or_path: &str) -> Result<Self, MachineError> {
        Self::load_from(name_or_path, Path::new(""), "--machine")
    }

    /// Like [`Machine::load`], for a name that `place`, in a file in `folder`, gives.
    pub fn load_from(name_or_path: &str, folder: &Path, place: &str) -> Result<Self, MachineError> {
        Self::resolve(name_or_path, folder, place, 0)
    }

    fn resolve(
        name: &str,
        folder: &Path,
        asked_at: &str,
        depth: usize,
    ) -> Result<Self, MachineError> {
        if depth > MAX_EXTENDS_DEPTH {
            let problem = format!("`extends` is circular, or over {MAX_EXTENDS_DEPTH} files deep");
            return Err(MachineError::new(asked_at, problem));
        }
        let path = folder.join(name);
        let built_in = BUILT_IN.iter().find(|&&(known, _)| known == name);
        let file = match built_in {
            Some((_, text)) => MachineFile::parse(&format!("{name}.toml"), text)?,
            None => MachineFile::parse(&path.display().to_string(), &read(name, &path, asked_at)?)?,
        };
        let mut machine = match (&file.extends, file.family) {
            (Some((base, place)), family) => {
                let mut machine =
                    Self::resolve(base, path.parent().unwrap_or(folder), place, depth + 1)?;
                if let Some((_, place)) = family.filter(|(family, _)| *family != machine.family) {
                    let problem = format!("`family` must be \"{}\", like {base}'s", machine.family);
                    return Err(MachineError::new(place, problem));
                }
                for parameter in file.parameters {
                    machine.replace(parameter, &HEADER_KEYS)?;
                }
                machine
            }
            (None, Some((family, _))) if built_in.is_some() => Self {
                name: String::new(),
                root: name.to_owned(),
                family,
                description: String::new(),
                parameters: file.parameters,
                changed: Vec::new(),
            },
            (None, _) => return Err(without_base(&path, &file.parameters)),
        };
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        machine.name = file.name.unwrap_or_else(stem);
        machine.description = file.description.unwrap_or_default();
        Ok(machine)
    }

    /// Applies one `KEY=VALUE` setting.
    pub fn set(&mut self, setting: &str) -> Result<(), MachineError> {
        self.set_from(setting, &format!("--set {setting}"))
    }

    /// Like [`Machine::set`], for a setting whose errors are to name `place`.
    pub fn set_from(&mut self, setting: &str, place: &str) -> Result<(), MachineError> {
        self.replace(Parameter::from_setting(setting, place.to_owned())?, &[])
    }

    /// `other_keys` are valid where `new` was given, and so may be what was meant.
    fn replace(&mut self, new: Parameter, other_keys: &[&str]) -> Result<(), MachineError> {
        let Some(index) = self.parameters.iter().position(|old| old.key == new.key) else {
            let hint = match new.key.rsplit_once('.') {
                Some((_, leaf)) if other_keys.contains(&leaf) => {
                    format!("; `{leaf}` belongs above the first table")
                }
                _ => suggest(&new.key, self.keys().chain(other_keys.iter().copied())),
            };
            return Err(MachineError::new(new.place, format!("unknown key `{}`{hint}", new.key)));
        };
        self.changed.push(new.key.clone());
        self.parameters[index] = new;
        Ok(())
    }

    /// The dotted key of every parameter.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().map(|parameter| parameter.key.as_str())
    }

    /// The text of a file that gives this machine and needs no other file.
    pub fn to_toml(&self) -> String {
        let (name, root) = (Value::from(&self.name), Value::from(&self.root));
        let lines = self.parameters.iter().map(|it| format!("{} = {}\n", it.key, it.value));
        format!("format = {}\nname = {name}\nextends = {root}\n", file::FORMAT)
            + &lines.collect::<String>()
    }

    /// The machine's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The chip family: `epiphany`, `epu` or `myriad`.
    pub fn family(&self) -> &str {
        &self.family
    }

    /// One line on what the machine is.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Refuses a machine of any other family.
    pub fn expect_family(&self, family: &str) -> Result<(), MachineError> {
        if self.family == family {
            return Ok(());
        }
        let fits = |name: &&str| Self::load(name).is_ok_and(|machine| machine.family == family);
        let names: Vec<&str> = Self::built_in_names().filter(fits).collect();
        let problem = format!(
            "it is of the {} family, and this needs {family}: {}",
            self.family,
            names.join(", ")
        );
        Err(MachineError::new(format!("machine {}", self.name), problem))
    }

    /// The whole number at `key`, which must lie in `range`.
    pub fn integer<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<T, MachineError>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let value = &self.parameter(key)?.value;
        // As in 4e6, or from a program that has only one kind of number.
        let float = value.as_float().filter(|&float| float as i64 as f64 == float);
        let whole = value.as_integer().or(float.map(|float| float as i64));
        self.within(key, whole.and_then(|whole| T::try_from(whole).ok()), range, "a whole number")
    }

    /// The number at `key`, which must lie in `range`.
    pub fn number(&self, key: &str, range: RangeInclusive<f64>) -> Result<f64, MachineError> {
        let value = &self.parameter(key)?.value;
        let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
        self.within(key, number, range, "a number")
    }

    /// The truth value at `key`.
    pub fn boolean(&self, key: &str) -> Result<bool, MachineError> {
        let value = self.parameter(key)?.value.as_bool();
        value.ok_or_else(|| self.invalid(key, "it must be true or false"))
    }

    /// The text at `key`.
    pub fn text(&self, key: &str) -> Result<&str, MachineError> {
        self.parameter(key)?.value.as_str().ok_or_else(|| self.invalid(key, "it must be text"))
    }

    /// An error that refuses the value at `key`, naming the file and line that gave it.
    pub fn invalid(&self, key: &str, why: impl Display) -> MachineError {
        match self.parameter(key) {
            Ok(Parameter { place, spelling, .. }) => {
                MachineError::new(place, format!("`{key}` is {spelling}, but {why}"))
            }
            Err(missing) => missing,
        }
    }

    /// Of `keys`, whose values do not go together, the one to blame: that which was set last.
    pub fn latest_of<'a>(&self, keys: &[&'a str]) -> &'a str {
        let when = |key: &&str| self.changed.iter().rposition(|changed| changed == key);
        keys.iter().copied().max_by_key(when).unwrap_or_default()
    }

    fn within<T: PartialOrd + Display>(
        &self,
        key: &str,
        value: Option<T>,
        range: RangeInclusive<T>,
        kind: &str,
    ) -> Result<T, MachineError> {
        value.filter(|value| range.contains(value)).ok_or_else(|| {
            self.invalid(
                key,
                format!("it must be {kind} from {} to {}", range.start(), range.end()),
            )
        })
    }

    fn parameter(&self, key: &str) -> Result<&Parameter, MachineError> {
        self.parameters.iter().find(|parameter| parameter.key == key).ok_or_else(|| {
            MachineError::new(format!("machine {}", self.name), format!("it has no key `{key}`"))
        })
    }
}

/// Lists every parameter with its basis.
impl Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.parameters.iter().map(|parameter| parameter.key.len()).max().unwrap_or(0);
        for Parameter { key, spelling, basis, .. } in &self.parameters {
            writeln!(f, "{}", format!("  {key:width$}  {spelling:12} {basis}").trim_end())?;
        }
        Ok(())
    }
}

/// The error for a file with no `extends`, which may be there but mistyped or misplaced.
fn without_base(path: &Path, parameters: &[Parameter]) -> MachineError {
    let advice =
        "a machine file starts from another, as in `extends = \"e16\"` above the first table";
    match parameters.iter().find(|parameter| parameter.value.is_str()) {
        Some(Parameter { key, place, .. }) => {
            let hint = suggest(key, HEADER_KEYS);
            MachineError::new(place, format!("unknown key `{key}`{hint} ({advice})"))
        }
        None => MachineError::new(format!("{}:1", path.display()), advice),
    }
}

fn read(asked: &str, path: &Path, asked_at: &str) -> Result<String, MachineError> {
    let name = path.display().to_string();
    let file = crate::open_input(path).map_err(|cause| {
        let names: Vec<&str> = Machine::built_in_names().collect();
        let is_path = asked.contains(['/', '.']);
        let problem = format!(
            "`{}` is neither a built-in machine ({}) nor a readable file: {cause}{}",
            if is_path { &name } else { asked },
            names.join(", "),
            if is_path { String::new() } else { suggest(asked, names.iter().copied()) }
        );
        MachineError::new(asked_at, problem)
    })?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| MachineError::new(&name, cause))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(MachineError::new(name, "a machine file is at most 1 MiB"));
    }
    Ok(crate::decode_text(&bytes))
}
