//! Memory maps: a program's sections, and its stack down to the high-water mark.

use corefield_observe::profile::{Memory, Region};

use super::plan::{EXTERNAL, core_name};
use crate::{
    Board,
    layout::{Place, globalise},
};

/// The most regions that a map shows.
const MOST_REGIONS: usize = 64;

/// The map of each core that has a program, and then that of external memory if they use it.
/// `cores` gives each node's lowest stack pointer and its accesses by bank.
pub(super) fn memories(board: &Board, cores: Vec<(u32, Vec<u64>)>) -> Vec<Memory> {
    let layout = board.layout();
    let mut external = Memory::new(EXTERNAL, layout.external().len() as u64);
    let mut memories = Vec::new();
    for (node, (lowest_sp, banks)) in cores.into_iter().enumerate() {
        let mut own = Memory::new(&core_name(layout, node), layout.local_bytes().into());
        (own.banks, own.counts_accesses) = (banks, true);
        for (name, kind, address, size) in regions(board, node, lowest_sp) {
            let address = globalise(address, board.core(node).cpu.id);
            let (memory, start) = match layout.place(address, size as usize) {
                Some(Place::Sram { node: owner, offset }) if owner == node => (&mut own, offset),
                Some(Place::External) => (&mut external, address - layout.external().start),
                _ => continue,
            };
            let region = Region::new(name, kind, start.into(), size.into());
            if size > 0 && memory.regions.len() < MOST_REGIONS && !memory.regions.contains(&region)
            {
                memory.regions.push(region);
            }
        }
        if !own.regions.is_empty() || own.banks.iter().any(|&accesses| accesses > 0) {
            memories.push(own);
        }
    }
    memories.extend((!external.regions.is_empty()).then_some(external));
    memories.iter_mut().for_each(|memory| memory.regions.sort_by_key(|region| region.start));
    memories
}

/// Each region's name, kind, address and size.
fn regions(board: &Board, node: usize, lowest_sp: u32) -> Vec<(&str, &'static str, u32, u32)> {
    let Some(program) = board.program(node) else {
        return Vec::new();
    };
    let (layout, id) = (board.layout(), board.core(node).cpu.id);
    let named_top = program.symbol("__stack").or_else(|| program.symbol("___stack"));
    let top = globalise(named_top.unwrap_or(layout.local_bytes()), id);
    let depth = top.checked_sub(globalise(lowest_sp, id));
    let mut regions = Vec::from_iter(depth.map(|depth| ("stack", "stack", lowest_sp, depth)));
    regions.extend(program.sections().iter().map(|section| {
        let kind = if section.is_code { "code" } else { "data" };
        (section.name.as_str(), kind, section.address, section.size)
    }));
    if program.sections().is_empty() {
        let segments = program.segments().iter();
        regions.extend(segments.map(|segment| ("image", "code", segment.address, segment.size)));
    }
    regions
}
