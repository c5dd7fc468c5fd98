//! What the profile gives beside cycles: the roofline, and memory maps with each program's sections
//! and its stack down to the high-water mark.

use corefield_observe::profile::{Level, Memory, Region, Roofline};

use super::{
    Node,
    plan::{EXTERNAL, core_name},
};
use crate::{
    Layout,
    engine::Cost,
    isa::Op,
    layout::{Place, globalise},
};

/// The most regions that a map shows.
const MOST_REGIONS: usize = 64;
/// The most that a core's load/store unit, or its port on the mesh, moves in a cycle.
const PORT_BYTES: f64 = 8.0;
/// A program with fewer floating-point operations than one for this many instructions is judged
/// by its instructions.
const INSTRUCTIONS_PER_FLOP: u64 = 100;

#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    instructions: u64,
    flops: u64,
    /// Moved by loads and stores.
    bytes: u64,
    /// Written from one core to another.
    pub mesh_bytes: u64,
}

impl Work {
    /// Adds all executions of one instruction.
    pub fn add(&mut self, op: Option<Op>, cost: &Cost) {
        if let Some(Op::Load(access) | Op::Store(access)) = op {
            self.bytes += cost.executed * u64::from(access.size);
        }
        self.instructions += cost.executed;
        self.flops += cost.flops;
    }

    /// The limits are those of the `cores` that ran. Each can issue two instructions a cycle, one
    /// of them a fused multiply-add.
    pub fn roofline(&self, cores: usize, (link_bytes, link_peak): (u64, f64)) -> Roofline {
        let (unit, operations) = match self.flops > self.instructions / INSTRUCTIONS_PER_FLOP {
            true => ("FLOP", self.flops),
            false => ("op", self.instructions),
        };
        let ports = PORT_BYTES * cores as f64;
        let levels = vec![
            Level::new("loads and stores", self.bytes, ports),
            Level::new("the mesh", self.mesh_bytes, ports),
            Level::new(EXTERNAL, link_bytes, link_peak),
        ];
        Roofline::new(unit, operations, 2.0 * cores as f64, levels)
    }
}

/// The map of each core that has a program, and then that of external memory if they use it.
pub(super) fn memories(layout: &Layout, nodes: &[Node]) -> Vec<Memory> {
    let mut external = Memory::new(EXTERNAL, layout.external().len() as u64);
    let mut memories = Vec::new();
    for (node, core) in nodes.iter().enumerate() {
        let mut own = Memory::new(&core_name(layout, node), layout.local_bytes().into());
        (own.banks, own.counts_accesses) = (core.bank_accesses.clone(), true);
        for (name, kind, address, size) in regions(layout, core) {
            let address = globalise(address, core.id);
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
fn regions<'a>(layout: &Layout, core: &'a Node) -> Vec<(&'a str, &'static str, u32, u32)> {
    let &Node { program: Some(ref program), id, lowest_sp, .. } = core else { return Vec::new() };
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
