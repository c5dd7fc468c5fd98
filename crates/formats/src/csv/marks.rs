//! Numbers as spreadsheets write them: with a decimal point or comma, and with grouped thousands.

use super::records::Separator;
use crate::{
    ReadOptions,
    error::{Fault, excerpt},
    number::{self, Refusal},
};

/// What groups thousands in some locale, besides the point and the comma.
const GROUPERS: [char; 6] = [' ', '\u{A0}', '\u{202F}', '\u{2009}', '\'', '\u{2019}'];
const REMEDY: &str = "pass --decimal-point or --decimal-comma to say which is the decimal mark";

/// The character between the whole part of a number and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1.5`.
    Point,
    /// As in `1,5`.
    Comma,
}

use DecimalMark::{Comma, Point};

impl DecimalMark {
    fn character(self) -> char {
        if self == Point { '.' } else { ',' }
    }

    fn name(self) -> &'static str {
        if self == Point { "point" } else { "comma" }
    }

    fn other(self) -> Self {
        if self == Point { Comma } else { Point }
    }
}

/// What one cell shows of its file's decimal mark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    None,
    Certain(DecimalMark),
    /// As in `1.200`, the mark may be decimal or group thousands. The value takes it as decimal.
    Doubtful(DecimalMark),
}

pub fn parse(cell: &str) -> Result<(f64, Evidence), Refusal> {
    if !cell.contains(',') {
        match number::parse(cell) {
            Err(Refusal::NotANumber) => {}
            Err(refusal) => return Err(refusal),
            Ok(value) if !cell.contains('.') => return Ok((value, Evidence::None)),
            Ok(value) if is_grouped(cell, '.') => return Ok((value, Evidence::Doubtful(Point))),
            Ok(value) => return Ok((value, Evidence::Certain(Point))),
        }
    }
    match [Point, Comma].map(|mark| respelt(cell, mark)) {
        [None, None] => Err(Refusal::NotANumber),
        [Some(text), None] => Ok((number::parse(&text)?, Evidence::Certain(Point))),
        [None, Some(text)] => Ok((number::parse(&text)?, Evidence::Certain(Comma))),
        [Some(whole), Some(text)] if whole == text => Ok((number::parse(&text)?, Evidence::None)),
        [Some(_), Some(text)] => Ok((number::parse(&text)?, Evidence::Doubtful(Comma))),
    }
}

/// `cell` with a decimal point and no grouping, if it can have `mark` for its decimal mark.
fn respelt(cell: &str, mark: DecimalMark) -> Option<String> {
    let (whole, fraction) = cell.split_once(mark.character()).unzip();
    let whole = whole.unwrap_or(cell);
    let digits = unsigned(whole);
    let grouper = digits.chars().find(|character| !character.is_ascii_digit());
    let is_whole = grouper.map_or(!digits.is_empty(), |grouper| {
        (grouper == mark.other().character() || GROUPERS.contains(&grouper))
            && is_grouped(whole, grouper)
    });
    let is_fraction = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_digit())
            && memchr::memchr2(b'.', b',', text.as_bytes()).is_none()
    };
    if !is_whole || !fraction.is_none_or(is_fraction) {
        return None;
    }
    let mut text = String::with_capacity(cell.len());
    text.extend(whole.chars().filter(|&character| Some(character) != grouper));
    text.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(text)
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-', '\u{2212}']).unwrap_or(text)
}

/// Whether `text` is a whole number in groups of three digits, or as in India's `12,34,567`.
pub fn is_grouped(text: &str, grouper: char) -> bool {
    let has_digits = |group: &str, least: usize| {
        (least..=3).contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    let text = unsigned(text);
    let before_last_group = text.get(..text.len().saturating_sub(3)).unwrap_or_default();
    let Some(front) = before_last_group.strip_suffix(grouper) else { return false };
    let last = &text[before_last_group.len()..];
    let least = if grouper == ',' { 2 } else { 3 };
    has_digits(last, 3)
        && !text.starts_with('0')
        && (front.split(grouper).enumerate())
            .all(|(index, group)| has_digits(group, if index == 0 { 1 } else { least }))
}

/// What the cells of a table have shown. A table has one decimal mark.
#[derive(Clone, Default)]
pub struct Marks {
    /// For each mark, the line and the text of the first cell that shows it.
    certain: [Option<(usize, String)>; 2],
    doubtful: [Option<(usize, String)>; 2],
    /// Whether a cell such as `1.200,5` shows that the other mark groups thousands.
    has_grouping: bool,
}

impl Marks {
    pub fn note(&mut self, line: usize, cell: &str, evidence: Evidence) -> Result<(), Fault> {
        let this = || (line, excerpt(cell));
        match evidence {
            Evidence::None => {}
            Evidence::Doubtful(mark) => drop(self.doubtful[mark as usize].get_or_insert_with(this)),
            Evidence::Certain(mark) => {
                if let Some(earlier) = &self.certain[mark.other() as usize] {
                    return Err(mixture(&this(), mark, earlier, "use one decimal mark"));
                }
                self.certain[mark as usize].get_or_insert_with(this);
                self.has_grouping = self.has_grouping || cell.contains(mark.other().character());
            }
        }
        Ok(())
    }

    pub fn is_certain(&self, mark: DecimalMark) -> bool {
        self.certain[mark as usize].is_some()
    }

    /// Whether some cell has `mark` where it can be decimal.
    pub fn allow(&self, mark: DecimalMark) -> bool {
        self.is_certain(mark)
            || (self.doubtful[mark as usize].is_some() && !self.is_certain(mark.other()))
    }

    pub fn any(&self) -> bool {
        self.allow(Point) || self.allow(Comma)
    }

    /// The table's decimal mark, if it shows one. The other mark, in doubtful cells, is grouping.
    pub fn decide(
        &self,
        separator: Separator,
        options: &ReadOptions,
    ) -> Result<Option<DecimalMark>, Fault> {
        let is_beside_commas = |mark| separator == Separator::COMMA && mark == Point;
        for mark in [Point, Comma] {
            let Some(certain) = &self.certain[mark as usize] else { continue };
            let may_group =
                self.has_grouping || is_beside_commas(mark) || options.decimal_mark == Some(mark);
            return match &self.doubtful[mark.other() as usize] {
                Some(doubtful) if !may_group => {
                    Err(mixture(doubtful, mark.other(), certain, REMEDY))
                }
                _ => Ok(Some(mark)),
            };
        }
        let Some(mark) = [Point, Comma].into_iter().find(|&mark| self.allow(mark)) else {
            return Ok(is_beside_commas(Point).then_some(Point));
        };
        let is_alone = !self.allow(mark.other());
        // Only programs write blanks between cells, and they group nothing.
        if is_beside_commas(mark) || (is_alone && separator == Separator::Blanks) {
            return Ok(Some(mark));
        }
        let is_usual = (separator == Separator::SEMICOLON && mark == Comma)
            || options.matrix_mark == Some(mark);
        let decided = options.decimal_mark.or((is_alone && is_usual).then_some(mark));
        decided.map(Some).ok_or_else(|| {
            let (line, cell) = self.doubtful[mark as usize].clone().unwrap_or_default();
            let name = mark.name();
            let cause = format!("the {name} in {cell} may be a decimal mark or group thousands");
            Fault::at(line, format!("{cause}; {REMEDY}"))
        })
    }
}

/// The fault of a `cell` that has `mark`, in a table where the `other` cell has the other mark.
fn mixture(
    cell: &(usize, String),
    mark: DecimalMark,
    other: &(usize, String),
    remedy: &str,
) -> Fault {
    let ((line, cell), (other_line, other)) = (cell, other);
    let (name, other_name) = (mark.name(), mark.other().name());
    let cause = format!("{cell} has a {name}, but {other} on line {other_line} has a {other_name}");
    Fault::at(*line, format!("{cause}; {remedy}"))
}
