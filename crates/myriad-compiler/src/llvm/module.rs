//! The index of one compiled file.

use std::{cell::RefCell, ops::Range};

use rustc_hash::FxHashMap;

use super::{
    Result, Ty,
    lexer::{Parser, Token, take, unescape},
};

/// How a definition meets others of its name. A later variant replaces an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Linkage {
    /// Other files do not see it.
    Internal,
    Weak,
    Common,
    Strong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Function,
    Variable,
    Alias,
}

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub form: Form,
    pub linkage: Linkage,
    /// Its place in the module's text.
    pub range: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Module {
    text: String,
    /// The source file.
    pub file: String,
    pub definitions: FxHashMap<String, Definition>,
    /// The names that are null if no file defines them.
    pub weak_references: Vec<String>,
    /// Whether there is assembly outside the functions.
    pub has_assembly: bool,
    types: FxHashMap<String, Range<usize>>,
    nodes: FxHashMap<u32, Range<usize>>,
    parsed_types: RefCell<FxHashMap<String, Ty>>,
    label_addresses: RefCell<FxHashMap<(String, String), u32>>,
}

impl Module {
    pub fn new(text: String) -> Self {
        let mut module = Self::default();
        let mut start = 0;
        while start < text.len() {
            let rest = &text[start..];
            let close = if rest.starts_with("define ") { "\n}" } else { "\n" };
            let end = start + rest.find(close).unwrap_or(rest.len());
            module.index(&text[start..end], end);
            start = end + close.len();
        }
        Self { text, ..module }
    }

    /// Notes a statement that ends at that offset.
    fn index(&mut self, statement: &str, end: usize) {
        let mut rest = statement;
        let first = take(&mut rest);
        if !matches!(first, Token::Word("define" | "declare")) {
            take(&mut rest);
        }
        let range = end - rest.len()..end;
        match first {
            Token::Metadata(number) => self.nodes.extend(number.parse().ok().map(|n| (n, range))),
            Token::Local(name) => drop(self.types.insert(name.into(), range)),
            Token::Global(name) => self.define(name, rest, Form::Variable, range),
            Token::Word(keyword @ ("define" | "declare")) => {
                let (words, mut name) = rest.split_at(rest.find('@').unwrap_or(0));
                if let Token::Global(name) = take(&mut name)
                    && (keyword == "define" || words.contains(" extern_weak "))
                {
                    self.define(name, words, Form::Function, range);
                }
            }
            Token::Word("source_filename") => {
                if let Token::Text(file) = take(&mut rest) {
                    self.file = String::from_utf8_lossy(&unescape(file)).into_owned();
                }
            }
            Token::Word("module") => self.has_assembly |= rest.trim() != "\"\"",
            _ => {}
        }
    }

    fn define(&mut self, name: &str, words: &str, mut form: Form, range: Range<usize>) {
        let mut linkage = Linkage::Strong;
        for word in words.split_ascii_whitespace() {
            match word {
                "external" | "available_externally" | "ifunc" => return,
                "extern_weak" => return self.weak_references.push(name.into()),
                "private" | "internal" | "appending" => linkage = Linkage::Internal,
                "weak" | "weak_odr" | "linkonce" | "linkonce_odr" => linkage = Linkage::Weak,
                "common" => linkage = Linkage::Common,
                "global" | "constant" => break,
                "alias" => form = Form::Alias,
                _ => {}
            }
        }
        self.definitions.insert(name.into(), Definition { form, linkage, range });
    }

    /// The definitions, in the order of the text.
    pub fn ordered(&self) -> Vec<(&String, &Definition)> {
        let mut definitions: Vec<_> = self.definitions.iter().collect();
        definitions.sort_by_key(|(_, definition)| definition.range.start);
        definitions
    }

    pub(super) fn text_of(&self, definition: &Definition) -> &str {
        &self.text[definition.range.clone()]
    }

    /// A parser at the start of a metadata node.
    pub(super) fn node(&self, number: u32) -> Option<Parser<'_>> {
        Some(Parser::new(self, &self.text[self.nodes.get(&number)?.clone()]))
    }

    pub(super) fn named_type(&self, name: &str) -> Result<Ty> {
        if let Some(ty) = self.parsed_types.borrow().get(name) {
            return Ok(ty.clone());
        }
        let range = self.types.get(name).ok_or_else(|| format!("the type {name} is unknown"))?;
        let text = &self.text[range.clone()];
        let ty = if text.ends_with(" opaque") { Ty::Void } else { Parser::new(self, text).ty()? };
        self.parsed_types.borrow_mut().insert(name.into(), ty.clone());
        Ok(ty)
    }

    /// The value of `&&label`. It is a small number, so a computed `goto` is a `switch`.
    pub(super) fn label_address(&self, function: &str, label: &str) -> u32 {
        let mut addresses = self.label_addresses.borrow_mut();
        let next = addresses.len() as u32 + 1;
        *addresses.entry((function.into(), label.into())).or_insert(next)
    }
}
