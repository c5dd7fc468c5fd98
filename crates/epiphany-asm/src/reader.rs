//! Reads source statement by statement, expanding macros, repeats, conditions and includes.

use std::{collections::HashMap, path::Path, rc::Rc};

use cap_std::fs::Dir;
use corefield_fabric::decode_text;
use corefield_program::{Error, read_limited};

use super::{
    Assembler, Line, Outcome,
    macros::{self, Bindings, Parameters},
    scanner::{self, Scanner, excerpt},
};

const MAX_NESTING: usize = 100;
/// The most source, after expansion. Each statement counts for a few bytes more than its text.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
const STATEMENT_COST: usize = 24;
const TOO_LONG: &str = "the source expands to more than 64 MiB";

#[derive(Clone)]
struct Statement {
    text: String,
    location: Line,
}

/// A file, a macro's body or a repeat that is being read.
struct Frame {
    body: Rc<[Statement]>,
    next: usize,
    /// What the parameters stand for in this round, and in those to come, last first.
    bindings: Bindings,
    rounds: Rounds,
    /// Where the macro was called, if this is one.
    call: Option<Line>,
    serial: u32,
    /// How many conditions were open when it began.
    conditions: usize,
}

enum Rounds {
    Times(u64),
    /// Values for the one parameter, last first.
    Values(Vec<String>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Taking,
    /// No branch has been taken yet.
    Seeking,
    Done,
}

struct Reader<'a> {
    assembler: &'a mut Assembler,
    folder: Option<&'a Path>,
    frames: Vec<Frame>,
    conditions: Vec<(Condition, Line)>,
    macros: HashMap<String, (Parameters, Rc<[Statement]>)>,
    calls: u32,
    expanded: usize,
}

pub(super) fn read(
    assembler: &mut Assembler,
    name: &str,
    source: &str,
    folder: Option<&Path>,
) -> Result<(), Error> {
    let mut reader = Reader {
        assembler,
        folder,
        frames: Vec::new(),
        conditions: Vec::new(),
        macros: HashMap::new(),
        calls: 0,
        expanded: 0,
    };
    reader.read_all(name, source).map_err(|problem| {
        let call = reader.frames.iter().find_map(|frame| frame.call.as_ref());
        let note = call.map(|call| format!(" (in a macro called at {call})")).unwrap_or_default();
        Error::new(&reader.assembler.location, problem + &note)
    })
}

/// Takes the labels at the start of a statement, and then its first word.
fn labels_and_word<'a>(scanner: &mut Scanner<'a>) -> (Vec<&'a str>, &'a str) {
    let mut labels = Vec::new();
    loop {
        let word = scanner.word();
        if word.is_empty() || !scanner.take(":") {
            return (labels, word);
        }
        labels.push(word);
    }
}

impl Reader<'_> {
    fn read_all(&mut self, name: &str, source: &str) -> Outcome {
        self.enter_file(name, source)?;
        while !self.frames.is_empty() {
            match self.next_in_frame()? {
                Some(statement) => self.statement(&statement.text)?,
                None => self.end_round()?,
            }
            self.assembler.check_deferred()?;
        }
        match self.conditions.pop() {
            Some((_, location)) => {
                self.assembler.location = location;
                Err("this `.if` has no `.endif`".to_owned())
            }
            None => Ok(()),
        }
    }

    fn enter_file(&mut self, name: &str, source: &str) -> Outcome {
        self.charge(source.len())?;
        let file: std::sync::Arc<str> = name.into();
        let statement =
            |(line, text)| Statement { text, location: Line { file: file.clone(), number: line } };
        let room = (MAX_EXPANDED_BYTES - self.expanded) / STATEMENT_COST;
        let body = scanner::statements(source, room).ok_or(TOO_LONG)?;
        self.charge(body.len() * STATEMENT_COST)?;
        self.enter(body.into_iter().map(statement).collect(), Vec::new(), Rounds::Times(0), None)
    }

    fn enter(
        &mut self,
        body: Rc<[Statement]>,
        bindings: Bindings,
        rounds: Rounds,
        call: Option<Line>,
    ) -> Outcome {
        if self.frames.len() > MAX_NESTING {
            return Err(format!("macros, repeats and includes nest at most {MAX_NESTING} deep"));
        }
        self.frames.push(Frame {
            body,
            next: 0,
            bindings,
            rounds,
            call,
            serial: self.calls,
            conditions: self.conditions.len(),
        });
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Outcome {
        self.expanded += bytes + STATEMENT_COST;
        if self.expanded > MAX_EXPANDED_BYTES { Err(TOO_LONG.to_owned()) } else { Ok(()) }
    }

    fn next_in_frame(&mut self) -> Outcome<Option<Statement>> {
        let Some(frame) = self.frames.last_mut() else { return Ok(None) };
        let Some(mut statement) = frame.body.get(frame.next).cloned() else { return Ok(None) };
        frame.next += 1;
        self.assembler.location = statement.location.clone();
        if frame.call.is_some() || !frame.bindings.is_empty() {
            statement.text = macros::substitute(&statement.text, &frame.bindings, frame.serial)?;
        }
        self.charge(statement.text.len()).and(Ok(Some(statement)))
    }

    fn end_round(&mut self) -> Outcome {
        let Some(mut frame) = self.frames.pop() else { return Ok(()) };
        let again = match &mut frame.rounds {
            Rounds::Times(left) => left.checked_sub(1).map(|fewer| *left = fewer),
            Rounds::Values(values) => values.pop().map(|value| frame.bindings[0].1 = value),
        };
        self.frames.extend(again.map(|()| Frame { next: 0, ..frame }));
        self.charge(0)
    }

    /// The statements up to the `closer` that matches the block just opened.
    fn block(&mut self, openers: &[&str], closer: &str) -> Outcome<Rc<[Statement]>> {
        let (start, mut body, mut depth) = (self.assembler.location.clone(), Vec::new(), 0);
        while let Some(statement) = self.next_in_frame()? {
            let word = labels_and_word(&mut Scanner::new(&statement.text)).1.to_ascii_lowercase();
            depth += i32::from(openers.contains(&word.as_str())) - i32::from(word == closer);
            if depth < 0 {
                return Ok(body.into());
            }
            body.push(statement);
        }
        self.assembler.location = start;
        Err(format!("this block has no `{closer}`"))
    }

    fn statement(&mut self, text: &str) -> Outcome {
        let scanner = &mut Scanner::new(text);
        let (labels, word) = labels_and_word(scanner);
        let name = word.to_ascii_lowercase();
        let active =
            self.conditions.last().is_none_or(|&(condition, _)| condition == Condition::Taking);
        for label in labels.into_iter().filter(|_| active) {
            let here = self.assembler.here();
            self.assembler.symbols.define(label, here)?;
        }
        if name.starts_with(".if") || matches!(name.as_str(), ".else" | ".elseif" | ".endif") {
            return self.condition(&name, active, scanner);
        }
        match name.as_str() {
            _ if !active => Ok(()),
            "" if scanner.is_done() || scanner.take("#") => Ok(()),
            "" => Err(scanner.expected("an instruction, a directive or a label")),
            _ if scanner.take("=") => {
                self.assembler.assign(word, scanner).and_then(|()| scanner.expect_end())
            }
            ".macro" => {
                let (name, parameters) =
                    (scanner.name()?.to_ascii_lowercase(), Parameters::parse(scanner)?);
                let body = self.block(&[".macro"], ".endm")?;
                self.macros.insert(name, (parameters, body));
                Ok(())
            }
            ".purgem" => self
                .macros
                .remove(&scanner.name()?.to_ascii_lowercase())
                .map(drop)
                .ok_or("there is no such macro".to_owned()),
            ".exitm" => {
                let index = self
                    .frames
                    .iter()
                    .rposition(|frame| frame.call.is_some())
                    .ok_or("`.exitm` stands outside a macro")?;
                self.leave(index)
            }
            ".end" => self.leave(0),
            ".rept" | ".irp" | ".irpc" => self.repeat(&name, scanner),
            ".include" | ".incbin" => self.include(name == ".include", scanner),
            _ if let Some((parameters, body)) = self.macros.get(&name) => {
                let (bindings, call) = (parameters.bind(scanner)?, self.assembler.location.clone());
                self.enter(Rc::clone(body), bindings, Rounds::Times(0), Some(call))?;
                self.calls += 1;
                Ok(())
            }
            _ if name.starts_with('.') => self.assembler.directive(&name, scanner),
            _ => self.assembler.instruction(word, *scanner),
        }
    }

    /// Drops frame `index` and those within it.
    fn leave(&mut self, index: usize) -> Outcome {
        self.conditions.truncate(self.frames[index].conditions);
        self.frames.truncate(index);
        Ok(())
    }

    fn repeat(&mut self, name: &str, scanner: &mut Scanner) -> Outcome {
        let (bindings, rounds) = if name == ".rept" {
            (Vec::new(), Rounds::Times(self.assembler.number(scanner)?.max(0) as u64))
        } else {
            let (parameter, mut values) = (scanner.name()?.to_owned(), Vec::new());
            scanner.take(",");
            while !scanner.is_done() || values.is_empty() {
                values.push(macros::argument(scanner));
                scanner.take(",");
            }
            if name == ".irpc" {
                values = values.concat().chars().map(String::from).collect();
            }
            values.reverse();
            (vec![(parameter, String::new())], Rounds::Values(values))
        };
        let body = self.block(&[".rept", ".irp", ".irpc"], ".endr")?;
        self.enter(body, bindings, rounds, None)?;
        // Ending a round is what starts the first.
        self.end_round()
    }

    /// A program is untrusted, so it may take in only the files under its own folder.
    fn include(&mut self, as_source: bool, scanner: &mut Scanner) -> Outcome {
        let name = String::from_utf8_lossy(&scanner.string()?).into_owned();
        scanner.expect_end()?;
        let folder =
            self.folder.ok_or("only a program that is read from a file can include others")?;
        let bytes =
            Dir::open_ambient_dir(Path::new(".").join(folder), cap_std::ambient_authority())
                .and_then(|folder| read_limited(folder.open(&name)?.into_std()))
                .map_err(|cause| {
                    format!("cannot read `{}` from the program's folder: {cause}", excerpt(&name))
                })?;
        if as_source {
            self.enter_file(&folder.join(name).to_string_lossy(), &decode_text(&bytes))
        } else {
            self.assembler.emit(&bytes, 1)
        }
    }

    fn condition(&mut self, name: &str, active: bool, scanner: &mut Scanner) -> Outcome {
        let before = match name {
            ".else" | ".elseif" | ".endif" => {
                self.conditions
                    .pop()
                    .ok_or_else(|| format!("no `.if` comes before this `{name}`"))?
                    .0
            }
            _ if active => Condition::Seeking,
            _ => Condition::Done,
        };
        if name != ".endif" {
            let now = match before {
                Condition::Seeking if self.holds(name, scanner)? => Condition::Taking,
                Condition::Seeking => Condition::Seeking,
                Condition::Taking | Condition::Done => Condition::Done,
            };
            self.conditions.push((now, self.assembler.location.clone()));
        }
        Ok(())
    }

    fn holds(&mut self, name: &str, scanner: &mut Scanner) -> Outcome<bool> {
        Ok(match name {
            ".else" => true,
            ".ifdef" | ".ifndef" | ".ifnotdef" => {
                self.assembler.symbols.is_defined(scanner.name()?) == (name == ".ifdef")
            }
            ".ifb" | ".ifnb" => scanner.is_done() == (name == ".ifb"),
            ".ifc" | ".ifeqs" | ".ifnc" | ".ifnes" => {
                let (a, b) = scanner
                    .rest()
                    .split_once(',')
                    .ok_or("expected two texts, with a comma between them")?;
                (a.trim() == b.trim()) != name.starts_with(".ifn")
            }
            ".if" | ".elseif" | ".ifne" => self.assembler.number(scanner)? != 0,
            ".ifeq" => self.assembler.number(scanner)? == 0,
            ".ifgt" => self.assembler.number(scanner)? > 0,
            ".ifge" => self.assembler.number(scanner)? >= 0,
            ".iflt" => self.assembler.number(scanner)? < 0,
            ".ifle" => self.assembler.number(scanner)? <= 0,
            _ => return Err(format!("unknown directive `{}`", excerpt(name))),
        })
    }
}
