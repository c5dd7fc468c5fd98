//! Choosing one array of a file that holds several.

use crate::{ReadOptions, Shape, error::Fault};

/// The most names that a message lists.
const LISTED: usize = 12;

/// A numeric array in a file, and how to get at it.
pub(crate) struct Variable<T> {
    pub name: String,
    pub shape: Vec<usize>,
    pub contents: T,
}

/// The array that `options` name, or else the only one that is more than a single number.
pub(crate) fn choose<T>(
    mut variables: Vec<Variable<T>>,
    options: &ReadOptions,
) -> Result<Variable<T>, Fault> {
    let is_array = |variable: &Variable<T>| variable.shape.iter().any(|&length| length > 1);
    let is_wanted = |variable: &Variable<T>| match &options.name {
        Some(name) => variable.name == *name,
        None => variables.len() == 1 || is_array(variable),
    };
    let wanted: Vec<usize> = (0..variables.len()).filter(|&at| is_wanted(&variables[at])).collect();
    if let [only] = wanted[..] {
        return Ok(variables.swap_remove(only));
    }
    if variables.is_empty() {
        return Err(Fault::new("the file holds no array of numbers"));
    }
    let describe = |Variable { name, shape, .. }: &Variable<T>| {
        let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
        let size = if shape.is_empty() { "1".to_owned() } else { lengths.join(" x ") };
        format!("{} ({size})", name.escape_debug())
    };
    let mut list: Vec<String> = variables.iter().take(LISTED).map(describe).collect();
    list.extend((variables.len() > LISTED).then(|| "and more".to_owned()));
    let option = if options.shape == Shape::Square { "--a-name" } else { "--b-name" };
    Err(Fault::new(match &options.name {
        Some(name) => format!("{option} {name} names no one array; there are {}", list.join(", ")),
        None => format!("the file holds {}; choose one with {option}", list.join(", ")),
    }))
}

impl<T> Variable<T> {
    /// The rows and columns of an array with two axes.
    pub fn size(&self) -> Result<(usize, usize), Fault> {
        match self.shape[..] {
            [rows, columns] => Ok((rows, columns)),
            _ => Err(self.fault(&format!("is {}-D; a matrix is needed", self.shape.len()))),
        }
    }

    pub fn fault(&self, predicate: &str) -> Fault {
        Fault::new(format!("`{}` {predicate}", self.name.escape_debug()))
    }
}
