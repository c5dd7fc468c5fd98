//! Machines: named sets of parameters, read from TOML files that may extend one another.

mod file;

use std::{
    fmt::{self, Display},
    fs::File,
    io::Read,
    ops::RangeInclusive,
    path::Path,
};

use file::{MachineFile, Parameter, Value};

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/machines.rs"));
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_EXTENDS_DEPTH: usize = 16;

/// A machine could not be read, or one of its values makes no sense.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {problem}")]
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
        Self::resolve(name_or_path, Path::new(""), "--machine", 0)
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
            None => MachineFile::parse(&path.display().to_string(), &read(&path, asked_at)?)?,
        };
        let mut machine = match (&file.extends, file.family) {
            (Some((base, place)), family) => {
                let mut machine =
                    Self::resolve(base, path.parent().unwrap_or(folder), place, depth + 1)?;
                if family.is_some_and(|family| family != machine.family) {
                    let problem = format!("`family` must be \"{}\", like {base}'s", machine.family);
                    return Err(MachineError::new(path.display(), problem));
                }
                file.parameters.into_iter().try_for_each(|parameter| machine.replace(parameter))?;
                machine
            }
            (None, Some(family)) if built_in.is_some() => Self {
                name: String::new(),
                family,
                description: String::new(),
                parameters: file.parameters,
                changed: Vec::new(),
            },
            (None, _) => {
                let problem = "a machine file starts from another, as in `extends = \"e16\"`";
                return Err(MachineError::new(path.display(), problem));
            }
        };
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        machine.name = file.name.unwrap_or_else(stem);
        machine.description = file.description.unwrap_or_default();
        Ok(machine)
    }

    /// Applies one `KEY=VALUE` setting.
    pub fn set(&mut self, setting: &str) -> Result<(), MachineError> {
        self.replace(Parameter::from_setting(setting)?)
    }

    fn replace(&mut self, new: Parameter) -> Result<(), MachineError> {
        let Some(index) = self.parameters.iter().position(|old| old.key == new.key) else {
            let keys = self.parameters.iter().map(|old| old.key.as_str());
            let hint = suggest(&new.key, keys.chain(file::HEADER_KEYS));
            return Err(MachineError::new(new.place, format!("unknown key `{}`{hint}", new.key)));
        };
        self.changed.push(new.key.clone());
        self.parameters[index] = new;
        Ok(())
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
        let value = match self.parameter(key)?.value {
            Value::Integer(value) => T::try_from(value).ok(),
            _ => None,
        };
        self.within(key, value, range, "a whole number")
    }

    /// The number at `key`, which must lie in `range`.
    pub fn number(&self, key: &str, range: RangeInclusive<f64>) -> Result<f64, MachineError> {
        let value = match self.parameter(key)?.value {
            Value::Integer(value) => Some(value as f64),
            Value::Float(value) => Some(value),
            _ => None,
        };
        self.within(key, value, range, "a number")
    }

    /// The truth value at `key`.
    pub fn boolean(&self, key: &str) -> Result<bool, MachineError> {
        match self.parameter(key)?.value {
            Value::Boolean(value) => Ok(value),
            _ => Err(self.invalid(key, "it must be true or false")),
        }
    }

    /// The text at `key`.
    pub fn text(&self, key: &str) -> Result<&str, MachineError> {
        match &self.parameter(key)?.value {
            Value::Text(value) => Ok(value),
            _ => Err(self.invalid(key, "it must be text")),
        }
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

fn read(path: &Path, asked_at: &str) -> Result<String, MachineError> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| {
        let names: Vec<&str> = Machine::built_in_names().collect();
        let problem = format!(
            "`{name}` is neither a built-in machine ({}) nor a readable file: {cause}",
            names.join(", ")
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

/// "; did you mean ...?" with the nearest of `known`.
fn suggest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let distance = |name: &&str| {
        let leaf = name.rsplit('.').next().unwrap_or(name);
        strsim::damerau_levenshtein(word, name).min(strsim::damerau_levenshtein(word, leaf) + 1)
    };
    known.min_by_key(distance).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
