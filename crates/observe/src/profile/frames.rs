//! Places in a program, numbered so that counting at one is an addition to an array.

use std::{collections::BTreeMap, hash::BuildHasher};

use corefield_fabric::SourceLine;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Function, Line, SourceFile, section::add};
use crate::{Frame, Numbering, source::Sources};

const CACHE: usize = 1024;
/// How many source lines and functions a profile keeps.
const MOST_LINES: usize = 4000;
const MOST_FUNCTIONS: usize = 1000;
/// A function's name is cut to this many characters.
const LONGEST_NAME: usize = 200;

/// A function and a line in it, numbered by one [`Profiler`](super::Profiler). The default is
/// an unknown place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FrameId(pub(super) u32);

/// A location, and the address and length of a function's name.
type Key = (SourceLine, usize, usize);

#[derive(Clone)]
pub(super) struct Frames {
    frames: Numbering<Frame>,
    by_address: FxHashMap<Key, FrameId>,
    recent: Box<[Option<(Key, FrameId)>; CACHE]>,
}

/// The frames, summed up for a profile.
pub(super) struct Tables {
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
    pub files: Vec<SourceFile>,
    /// Each frame's position in `functions`, unless it took no cycles.
    pub function_of: Vec<Option<usize>>,
    /// Each frame's position in `lines`, if it is among them.
    pub line_of: Vec<Option<usize>>,
}

impl Frames {
    pub fn new() -> Self {
        Self {
            frames: Numbering::from_iter([Frame::default()]),
            by_address: FxHashMap::default(),
            recent: Box::new([None; CACHE]),
        }
    }

    #[inline]
    pub fn of_location(&mut self, function: &'static str, at: SourceLine) -> FrameId {
        let key = (at, function.as_ptr().addr(), function.len());
        let slot = FxBuildHasher.hash_one((at, key.1)) as usize % CACHE;
        match self.recent[slot] {
            Some((known, id)) if known == key => id,
            _ => self.look_up(key, function, slot),
        }
    }

    #[cold]
    fn look_up(&mut self, key: Key, function: &str, slot: usize) -> FrameId {
        let id = self.by_address.get(&key).copied().unwrap_or_else(|| {
            let function = (!function.is_empty()).then(|| function.to_owned());
            self.of_frame(Frame { function, ..key.0.into() })
        });
        self.by_address.insert(key, id);
        self.recent[slot] = Some((key, id));
        id
    }

    pub fn of_frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.insert_full(Frame { pc: None, ..frame }).0 as u32)
    }

    pub fn function(&self, id: FrameId) -> Option<&str> {
        self.frames[id.0 as usize].function.as_deref()
    }

    /// Sums up `cycles`, which has a row of `causes` entries for each frame.
    pub fn tables(&self, cycles: &[u64], causes: usize) -> Tables {
        let mut sources = Sources::default();
        let used = |(_, row): &(_, &[u64])| row.iter().any(|&cycles| cycles > 0);
        let rows: Vec<_> = cycles.chunks(causes).enumerate().filter(used).collect();
        let names: Vec<_> =
            rows.iter().map(|&(id, _)| name(&self.frames[id], &mut sources)).collect();

        let mut functions = costliest(names.iter().zip(rows.iter().map(|&(_, row)| row)));
        let rank: FxHashMap<_, _> =
            functions.iter().zip(0..).map(|(&(name, _), rank)| (name, rank)).collect();
        let position = |name| rank[name].min(MOST_FUNCTIONS);
        let others = "(other functions)".to_owned();
        if functions.len() > MOST_FUNCTIONS {
            let mut rest = vec![0; causes];
            functions.drain(MOST_FUNCTIONS..).for_each(|(_, row)| add(&mut rest, &row));
            functions.push((&others, rest));
        }
        let mut function_of = vec![None; self.frames.len()];
        rows.iter().zip(&names).for_each(|(row, name)| function_of[row.0] = Some(position(name)));

        let place = |id: usize| {
            let Frame { file, line, .. } = &self.frames[id];
            Some((file.as_deref()?, (*line)?, function_of[id]?))
        };
        let mut places = costliest(rows.iter().filter_map(|&(at, row)| Some((place(at)?, row))));
        places.truncate(MOST_LINES);
        let rank: FxHashMap<_, _> = places.iter().map(|&(place, _)| place).zip(0..).collect();
        let line_of = (0..self.frames.len()).map(|at| rank.get(&place(at)?).copied()).collect();
        let (mut files, mut lines) = (Vec::<SourceFile>::new(), Vec::new());
        let mut file_numbers = FxHashMap::default();
        for ((path, line, function), cycles) in places {
            let file = *file_numbers.entry(path).or_insert_with(|| {
                files.push(SourceFile { path: path.to_owned(), text: BTreeMap::new() });
                files.len() - 1
            });
            sources.quote(&mut files[file], line);
            lines.push(Line { function, file, line, cycles });
        }
        let function = |(name, cycles): (&String, _)| Function { name: name.clone(), cycles };
        let functions = functions.into_iter().map(function).collect();
        Tables { functions, lines, files, function_of, line_of }
    }
}

/// The function that a frame is in. Rust's locations name none, so the source is asked.
fn name(frame: &Frame, sources: &mut Sources) -> String {
    let from_source = || {
        let path = frame.file.as_deref()?;
        let found = frame.line.and_then(|line| sources.function_at(path, line));
        found.or_else(|| Some(path.rsplit('/').next()?.to_owned()))
    };
    let name = frame.function.clone().or_else(from_source);
    name.as_deref().unwrap_or("(unknown)").chars().take(LONGEST_NAME).collect()
}

/// The sums of the rows of each key, the largest first.
fn costliest<'a, K: Ord>(rows: impl Iterator<Item = (K, &'a [u64])>) -> Vec<(K, Vec<u64>)> {
    let mut sums = BTreeMap::new();
    for (key, row) in rows {
        add(sums.entry(key).or_insert_with(|| vec![0; row.len()]), row);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_cached_key(|(_, row)| std::cmp::Reverse(row.iter().sum::<u64>()));
    sums
}
