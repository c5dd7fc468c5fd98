//! Fills the tables from DWARF, versions 2 to 5.

mod types;

use std::{ops::Range, sync::Arc};

use addr2line::gimli::{
    self, AttributeValue, DwAt, Dwarf, LittleEndian, UnitOffset, UnitRef, constants as dw,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{DebugInfo, Line, Locations, Reader, Scope, Type, Variable, types::MAX_DEPTH};
use crate::Image;

/// The most entries, rows and ranges that are read from one program. The C library has 100,000.
const MAX_WORK: u64 = 5_000_000;
/// Reading this many bytes counts as one unit of work.
const BYTES_PER_WORK: usize = 32;
const MAX_TEXT_BYTES: usize = 1024;

type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;
type Attribute<'a> = AttributeValue<Reader<'a>>;

pub(super) fn read(info: &mut DebugInfo, image: &Image) {
    let section = |id: gimli::SectionId| {
        let data = image.section_data(id.name()).unwrap_or_default();
        Ok::<_, std::convert::Infallible>(Reader::new(data, LittleEndian))
    };
    let Ok(dwarf) = Dwarf::load(section);
    let (mut headers, mut work, mut externs) = (dwarf.units(), MAX_WORK, Vec::new());
    for index in 0.. {
        let Ok(Some(header)) = headers.next() else { break };
        let Ok(unit) = dwarf.unit(header) else { continue };
        let mut reader = UnitReader {
            unit: unit.unit_ref(&dwarf),
            index,
            image,
            info,
            // Every unit might name the same large tables.
            work: work.saturating_sub(1000),
            files: Vec::new(),
            types: FxHashMap::default(),
            unfinished: Vec::new(),
            externs: &mut externs,
        };
        reader.read_lines();
        reader.read_entries();
        work = reader.work;
        if work == 0 {
            break;
        }
    }
    add_externs(info, image, externs);
}

/// Adds the variables that are only declared, since a library without debugging information, or
/// the linker, defines them. The symbol table has their addresses.
fn add_externs(info: &mut DebugInfo, image: &Image, externs: Vec<Variable>) {
    let symbols = image.symbols.iter().filter(|symbol| symbol.is_global);
    let addresses: FxHashMap<&str, u32> = symbols.map(|it| (&*it.name, it.address)).collect();
    let has_prefix = addresses.contains_key("_main");
    let defined = info.globals.iter().filter(|variable| variable.fixed_address().is_some());
    let mut known: FxHashSet<String> = defined.map(|variable| variable.name.clone()).collect();
    for variable in externs {
        let symbol = format!("{}{}", if has_prefix { "_" } else { "" }, variable.name);
        if let Some(address) = addresses.get(&*symbol)
            && known.insert(variable.name.clone())
        {
            let expression = [&[dw::DW_OP_addr.0][..], &address.to_le_bytes()].concat();
            let locations = Locations::Computed(vec![(Locations::EVERYWHERE, expression)]);
            info.globals.push(Variable { locations, ..variable });
        }
    }
}

struct UnitReader<'a, 'data> {
    unit: UnitRef<'a, Reader<'data>>,
    index: usize,
    image: &'a Image,
    info: &'a mut DebugInfo,
    /// What is left of [`MAX_WORK`].
    work: u64,
    files: Vec<Option<Arc<str>>>,
    /// Each type that has been read, and how deeply it nests.
    types: FxHashMap<UnitOffset, (Type, usize)>,
    /// The structures whose members are yet to be read.
    unfinished: Vec<(usize, UnitOffset)>,
    /// The variables of all units that are declared there, and not defined.
    externs: &'a mut Vec<Variable>,
}

impl<'data> UnitReader<'_, 'data> {
    /// Accounts for one item of `len` bytes; `None` once too much has been read.
    fn spend(&mut self, len: usize) -> Option<()> {
        self.work = self.work.saturating_sub(1 + (len / BYTES_PER_WORK) as u64);
        (self.work > 0).then_some(())
    }

    fn text(&mut self, value: Attribute<'data>) -> Option<String> {
        let text = self.unit.attr_string(value).ok()?;
        self.spend(text.len())?;
        let text = String::from_utf8_lossy(&text.slice()[..text.len().min(MAX_TEXT_BYTES)]);
        Some(text.replace(char::is_control, "?"))
    }

    /// Whether this is real code: what the linker has discarded is said to be at address zero.
    fn is_kept(&self, code: &Range<u32>) -> bool {
        let mut sections = self.image.sections.iter();
        code.start != 0 || sections.any(|it| it.is_code && it.address == 0 && code.end <= it.size)
    }

    fn read_lines(&mut self) -> Option<()> {
        let program = self.unit.line_program.clone()?;
        let header = program.header();
        for index in 0..=header.file_names().len() as u64 {
            self.spend(0)?;
            let path = header.file(index).and_then(|file| {
                let mut path = std::path::PathBuf::new();
                let folder = self.unit.comp_dir.map(AttributeValue::String);
                let within = file.directory(header).filter(|_| file.directory_index() != 0);
                for part in folder.into_iter().chain(within).chain([file.path_name()]) {
                    path.push(self.text(part)?);
                }
                Some(path.components().collect::<std::path::PathBuf>().to_str()?.into())
            });
            self.files.push(path);
        }
        let (mut rows, mut sequence) = (program.rows(), Vec::new());
        while let Some((_, row)) = rows.next_row().ok()? {
            self.spend(0)?;
            let line = self.line(row.file_index(), row.line().map_or(0, u64::from));
            sequence.push((row.address() as u32, line, row.is_stmt()));
            if row.end_sequence() {
                if self.is_kept(&(sequence[0].0..row.address() as u32)) {
                    for [(start, line, is_statement), (end, ..)] in sequence.array_windows() {
                        if let Some(line) = line {
                            self.info.lines.add(*start..*end, line.clone(), *is_statement);
                        }
                    }
                }
                sequence.clear();
            }
        }
        Some(())
    }

    fn line(&self, file: u64, number: u64) -> Option<Line> {
        Some(Line { file: self.files.get(file as usize)?.clone()?, number: number as u32 })
    }

    fn read_entries(&mut self) -> Option<()> {
        let unit = self.unit;
        let mut entries = unit.entries();
        // The scopes that are open, with their depths. One without code is `None`.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        while let Ok(Some(entry)) = entries.next_dfs() {
            self.spend(4 * entry.attrs().len())?;
            open.truncate(open.partition_point(|&(depth, _)| depth < entry.depth()));
            let parent = open.last().map(|&(_, scope)| scope);
            match entry.tag() {
                dw::DW_TAG_subprogram => open.push((entry.depth(), self.scope(entry, None))),
                dw::DW_TAG_inlined_subroutine | dw::DW_TAG_lexical_block => {
                    let parent = parent.flatten().filter(|_| open.len() < 4 * MAX_DEPTH);
                    open.push((entry.depth(), parent.and_then(|_| self.scope(entry, parent))));
                }
                dw::DW_TAG_subroutine_type => open.push((entry.depth(), None)),
                dw::DW_TAG_variable | dw::DW_TAG_formal_parameter => {
                    let Some(variable) = self.variable(entry) else { continue };
                    match parent {
                        _ if entry.has_attr(dw::DW_AT_declaration) => self.externs.push(variable),
                        Some(Some(scope)) => self.info.scopes[scope].variables.push(variable),
                        // A static variable of a function that is always inlined counts as global.
                        Some(None) if variable.fixed_address().is_none() => {}
                        _ if variable.fixed_address() == Some(0) => {}
                        _ => self.info.globals.push(variable),
                    }
                }
                dw::DW_TAG_typedef
                | dw::DW_TAG_structure_type
                | dw::DW_TAG_union_type
                | dw::DW_TAG_enumeration_type => {
                    let (ty, _) = self.type_at(entry.offset(), 0);
                    self.info.named_types.push(ty);
                }
                _ => {}
            }
            while let Some((id, offset)) = self.unfinished.pop() {
                let members = self.children(offset);
                let members = members.iter().filter_map(|entry| self.member(entry)).collect();
                self.info.records[id] = members;
            }
        }
        Some(())
    }

    /// An attribute of `entry`, or of the declaration that it completes.
    fn inherited(&self, entry: &Entry<'data>, name: DwAt) -> Option<Attribute<'data>> {
        let origin = |entry: &Entry| {
            let origin = entry.attr_value(dw::DW_AT_abstract_origin);
            match origin.or(entry.attr_value(dw::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => self.unit.entry(offset).ok(),
                _ => None,
            }
        };
        entry.attr_value(name).or_else(|| {
            let origins = std::iter::successors(origin(entry), |entry| origin(entry));
            origins.take(4).find_map(|entry| entry.attr_value(name))
        })
    }

    fn name(&mut self, entry: &Entry<'data>) -> Option<String> {
        self.text(self.inherited(entry, dw::DW_AT_name)?)
    }

    fn number(&self, entry: &Entry<'data>, name: DwAt) -> Option<u32> {
        match self.inherited(entry, name)? {
            AttributeValue::FileIndex(index) => index.try_into().ok(),
            value => value.udata_value()?.try_into().ok(),
        }
    }

    fn place(&self, entry: &Entry<'data>, file: DwAt, line: DwAt) -> Option<Line> {
        self.line(self.number(entry, file)?.into(), self.number(entry, line)?.into())
    }

    fn scope(&mut self, entry: &Entry<'data>, parent: Option<usize>) -> Option<usize> {
        let (mut list, mut ranges) = (self.unit.die_ranges(entry).ok()?, Vec::new());
        while let Ok(Some(range)) = list.next() {
            self.spend(0)?;
            ranges.push(range.begin as u32..range.end as u32);
        }
        ranges.retain(|code| self.is_kept(code));
        let start = ranges.first()?.start;
        let mut scope = Scope { ranges, entry: start, unit: self.index, ..Scope::default() };
        if entry.tag() != dw::DW_TAG_lexical_block {
            // After link-time optimisation, the name is in another unit.
            let labels = self.image.symbols.iter().filter(|_| parent.is_none());
            let mut labels = labels.filter(|it| it.address == start && it.size > 0);
            let name = self.name(entry).or_else(|| {
                self.spend(self.image.symbols.len())?;
                labels.next().map(|symbol| symbol.name.clone())
            });
            scope.function = Some(name.unwrap_or_else(|| "??".to_owned()));
            scope.result = self.type_of(entry, 0).0;
            scope.defined = self.place(entry, dw::DW_AT_decl_file, dw::DW_AT_decl_line);
            scope.called = self.place(entry, dw::DW_AT_call_file, dw::DW_AT_call_line);
            scope.frame_base = self.locations(entry, dw::DW_AT_frame_base).unwrap_or_default();
            if let Some(AttributeValue::Addr(address)) = entry.attr_value(dw::DW_AT_entry_pc) {
                scope.entry = address as u32;
            }
        }
        let index = self.info.scopes.len();
        match parent {
            Some(parent) => self.info.scopes[parent].children.push(index),
            None => self.info.functions.extend(scope.ranges.iter().map(|it| (it.clone(), index))),
        }
        self.info.scopes.push(scope);
        Some(index)
    }

    fn variable(&mut self, entry: &Entry<'data>) -> Option<Variable> {
        let constant = self.inherited(entry, dw::DW_AT_const_value).and_then(|value| match value {
            AttributeValue::Block(bytes) => self.spend(bytes.len()).map(|()| bytes.to_vec()),
            value => Some(constant(value)?.to_le_bytes().to_vec()),
        });
        let computed = self.locations(entry, dw::DW_AT_location);
        Some(Variable {
            name: self.name(entry)?,
            ty: self.type_of(entry, 0).0,
            is_parameter: entry.tag() == dw::DW_TAG_formal_parameter,
            unit: self.index,
            locations: computed.or(constant.map(Locations::Constant)).unwrap_or_default(),
        })
    }

    fn locations(&mut self, entry: &Entry<'data>, name: DwAt) -> Option<Locations> {
        let (value, mut all) = (self.inherited(entry, name)?, Vec::new());
        if let Some(expression) = value.exprloc_value() {
            self.spend(expression.0.len())?;
            all.push((Locations::EVERYWHERE, expression.0.to_vec()));
        } else {
            let mut list = self.unit.attr_locations(value).ok()??;
            while let Ok(Some(item)) = list.next() {
                self.spend(item.data.0.len())?;
                all.push((item.range.begin as u32..item.range.end as u32, item.data.0.to_vec()));
            }
        }
        Some(Locations::Computed(all))
    }
}

fn constant(value: Attribute) -> Option<i64> {
    match value {
        AttributeValue::Sdata(value) => Some(value),
        value => value.udata_value().map(|value| value as i64),
    }
}
