//! What a program's debugging information says: lines, scopes, variables and types.
//!
//! It is read once, on first use, into plain tables. The file is untrusted, so reading is bounded,
//! and whatever is damaged is left out.

mod lines;
mod read;
mod storage;
mod types;

use std::ops::Range;

use addr2line::gimli::{EndianSlice, LittleEndian};
pub use lines::{Line, Lines};
use storage::Locations;
pub use storage::Storage;
pub use types::{Member, Number, Type};

use super::{Image, Origin};

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A variable or a parameter.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the source.
    pub name: String,
    /// Its C type.
    pub ty: Type,
    /// Whether it is a function's parameter.
    pub is_parameter: bool,
    /// The compilation unit that declares it.
    pub unit: usize,
    locations: Locations,
}

/// A function, one inlined call of a function, or a block.
#[derive(Debug, Default)]
pub struct Scope {
    /// The function's name; `None` for a block.
    pub function: Option<String>,
    /// The type that the function returns.
    pub result: Type,
    /// Where the function is defined.
    pub defined: Option<Line>,
    /// Where an inlined function was called.
    pub called: Option<Line>,
    /// The address at which it is entered.
    pub entry: u32,
    /// Its code.
    pub ranges: Vec<Range<u32>>,
    /// What it declares.
    pub variables: Vec<Variable>,
    /// Its compilation unit.
    pub unit: usize,
    /// Always later in the table than this scope.
    children: Vec<usize>,
    frame_base: Locations,
}

/// The tables of one program. They are empty if it was built without `-g`.
#[derive(Debug, Default)]
pub struct DebugInfo {
    /// The source lines.
    pub lines: Lines,
    /// The variables outside any function.
    pub globals: Vec<Variable>,
    /// The types that have a name, such as `size_t` or `struct point`.
    pub named_types: Vec<Type>,
    /// Every function, inlined call and block.
    pub scopes: Vec<Scope>,
    /// The code of the outermost scopes, in order of address.
    functions: Vec<(Range<u32>, usize)>,
    /// The members of each structure and union.
    records: Vec<Vec<Member>>,
}

impl DebugInfo {
    pub(super) fn new(image: &Image) -> Self {
        let mut info = Self::default();
        match &image.origin {
            Origin::Unknown => {}
            Origin::Elf(_) => read::read(&mut info, image),
            Origin::Assembly(lines) => {
                for (range, line) in lines {
                    info.lines.add(range.clone(), line.clone(), true);
                }
            }
        }
        info.lines.sort();
        info.functions.sort_by_key(|(range, _)| range.start);
        info
    }

    /// The scopes around `pc`, from the function inwards.
    pub fn scopes_at(&self, pc: u32) -> Vec<&Scope> {
        let after = self.functions.partition_point(|(range, _)| range.start <= pc);
        let function = self.functions[..after].last().filter(|(range, _)| range.contains(&pc));
        let holds = |scope: &&Scope| scope.ranges.iter().any(|range| range.contains(&pc));
        let function = function.map(|&(_, index)| &self.scopes[index]);
        std::iter::successors(function, |scope| {
            scope.children.iter().map(|&index| &self.scopes[index]).find(holds)
        })
        .collect()
    }

    /// The members of a structure or union; none for any other type.
    pub fn members(&self, ty: &Type) -> &[Member] {
        match ty.plain() {
            Type::Record { id, .. } => self.records.get(*id).map_or(&[], Vec::as_slice),
            _ => &[],
        }
    }

    /// The variables that have a fixed address, those within functions included.
    pub(super) fn statics(&self) -> impl Iterator<Item = (u32, &Variable)> {
        let all = self.globals.iter().chain(self.scopes.iter().flat_map(|scope| &scope.variables));
        all.filter_map(|variable| Some((variable.fixed_address()?, variable)))
    }

    /// The smallest element or member of `variable` that holds `size` bytes at `offset`, in C:
    /// `queue.slots[3]`. `None` if the offset is outside it.
    pub(super) fn part_name(&self, variable: &Variable, offset: u32, size: u32) -> Option<String> {
        let (mut name, mut ty, mut offset) = (variable.name.clone(), &variable.ty, offset);
        if offset >= ty.size() {
            return None;
        }
        let within = |offset: u32, ty: &Type| offset.saturating_add(size.max(1)) <= ty.size();
        for _ in 0..types::MAX_DEPTH {
            // No one access is this large, so it is a whole row or structure that is meant.
            if offset == 0 && size > 8 && size == ty.size() {
                break;
            }
            if let Type::Array(element, _) = ty.plain()
                && element.size() > 0
            {
                let index = offset / element.size();
                (offset, ty) = (offset % element.size(), element);
                name += &format!("[{index}]");
                if within(offset, ty) {
                    continue;
                }
                break;
            }
            let holds = |member: &&Member| {
                offset.checked_sub(member.offset).is_some_and(|inner| within(inner, &member.ty))
            };
            let Some(member) = self.members(ty).iter().find(holds) else { break };
            if !member.name.is_empty() {
                name += &format!(".{}", member.name);
            }
            (offset, ty) = (offset - member.offset, &member.ty);
        }
        Some(name)
    }
}
