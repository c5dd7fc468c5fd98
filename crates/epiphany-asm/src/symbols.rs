//! The symbol table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Outcome, expression::Expression, sections::Position};

pub(super) type SymbolId = usize;

#[derive(Clone, Debug)]
pub(super) enum Definition {
    /// Referred to by this name, but not defined yet.
    Missing(String),
    Label(Position),
    Value(Expression),
}

#[derive(Default)]
pub(super) struct Symbols {
    /// A name that is assigned again gets a new entry, so earlier uses keep the earlier value.
    pub definitions: Vec<Definition>,
    pub names: BTreeMap<String, SymbolId>,
    pub globals: BTreeSet<String>,
    /// Names that are zero if they stay undefined.
    pub weak: BTreeSet<String>,
    /// For each numbered label, its latest definition and its next.
    numbered: HashMap<u32, [Option<SymbolId>; 2]>,
}

impl Symbols {
    pub fn add(&mut self, definition: Definition) -> SymbolId {
        self.definitions.push(definition);
        self.definitions.len() - 1
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.names
            .get(name)
            .is_some_and(|&id| !matches!(self.definitions[id], Definition::Missing(_)))
    }

    fn id(&mut self, name: &str) -> SymbolId {
        self.names.get(name).copied().unwrap_or_else(|| {
            let id = self.add(Definition::Missing(name.to_owned()));
            self.names.insert(name.to_owned(), id);
            id
        })
    }

    pub fn refer(&mut self, name: &str) -> Expression {
        let id = self.id(name);
        match self.definitions[id] {
            Definition::Value(Expression::Number(value)) => Expression::Number(value),
            _ => Expression::Symbol(id),
        }
    }

    /// Defines `name`. Only a value may replace a value.
    pub fn define(&mut self, name: &str, definition: Definition) -> Outcome {
        if let (Ok(number), Definition::Label(_)) = (name.parse(), &definition) {
            let id = self.numbered(number, true)?;
            self.definitions[id] = definition;
            self.numbered.insert(number, [Some(id), None]);
            return Ok(());
        }
        let id = self.id(name);
        match (&self.definitions[id], &definition) {
            (Definition::Missing(_), _) => self.definitions[id] = definition,
            (Definition::Value(_), Definition::Value(_)) => {
                let id = self.add(definition);
                self.names.insert(name.to_owned(), id);
            }
            _ => return Err(format!("`{name}` is already defined")),
        }
        Ok(())
    }

    /// The next or the latest label `number:`.
    pub fn numbered(&mut self, number: u32, forward: bool) -> Outcome<SymbolId> {
        let [latest, next] = self.numbered.get(&number).copied().unwrap_or_default();
        if !forward {
            return latest
                .ok_or_else(|| format!("there is no label `{number}:` before `{number}b`"));
        }
        let next = next.unwrap_or_else(|| self.add(Definition::Missing(format!("{number}f"))));
        self.numbered.insert(number, [latest, Some(next)]);
        Ok(next)
    }

    /// The bytes from one label to another, if nothing between them can change size.
    pub fn distance(&self, from: SymbolId, to: SymbolId) -> Option<i64> {
        let (Definition::Label(from), Definition::Label(to)) =
            (&self.definitions[from], &self.definitions[to])
        else {
            return None;
        };
        ((from.section, from.fragment) == (to.section, to.fragment))
            .then(|| i64::from(to.offset) - i64::from(from.offset))
    }
}
