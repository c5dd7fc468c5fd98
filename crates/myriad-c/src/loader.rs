//! Gives variables, code, stacks and the heap their places in CMX and DDR.
//!
//! DDR begins with an address for each function, and then the heap, which grows upward. All else is
//! taken from its top downward, with unmapped gaps in between. Variables that all cores share fill
//! CMX from the top downward. A SHAVE's code and its own variables fill its slice from the bottom,
//! and what is left of the slice is its stack.

use std::ops::Range;

use corefield_myriad::{
    Fault, FaultKind,
    compiled::{Memories, Parameters},
};
use corefield_myriad_ir::{Callee, FunctionId, GlobalId, Operation, Placement, Symbol};
use corefield_myriad_schedule::Core as Kind;

use crate::{
    address_space::{DDR_START, GRANULE},
    loaded::Loaded,
};

/// The fewest unmapped bytes between two things in DDR.
const GAP: u32 = 64;
/// A variable has an unmapped stretch as long as itself on each side, up to this.
const VARIABLE_REACH: u32 = 4096;
/// A LEON's stack has this size, or an eighth of DDR if that is less.
const LEON_STACK_BYTES: u32 = 8 << 20;

/// Where the host asks for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// DDR.
    Ddr,
    /// The top of CMX.
    Cmx,
    /// This slice of CMX.
    Slice(usize),
}

/// The memory that nothing has taken.
pub(crate) struct FreeSpace {
    slice_bytes: u32,
    origin: u32,
    heap_start: u32,
    ddr: Range<u32>,
    /// The first free address of each slice.
    slices: Vec<u32>,
    /// The lowest address that the shared variables take in CMX.
    shared: u32,
}

impl FreeSpace {
    pub fn new(parameters: &Parameters, functions: u32) -> Self {
        let Parameters { slice_bytes, cmx_bytes, ddr_bytes, .. } = *parameters;
        let (origin, heap_start) = (DDR_START - cmx_bytes, DDR_START + functions * GRANULE + GAP);
        // The very top of the address space stays unmapped, as small negative numbers point there.
        let end = DDR_START.saturating_add(ddr_bytes).min(0xFFFF_0000);
        let slices = (origin..DDR_START).step_by(slice_bytes as usize).collect();
        Self { slice_bytes, origin, heap_start, ddr: heap_start..end, slices, shared: DDR_START }
    }

    fn slice_start(&self, slice: usize) -> u32 {
        self.origin + slice as u32 * self.slice_bytes
    }

    /// The free addresses. The range runs backward if shared variables have filled a slice.
    pub fn free(&self, place: Place) -> Range<u32> {
        match place {
            Place::Ddr => self.ddr.clone(),
            Place::Slice(slice) => self.slices[slice]..self.shared.min(self.slice_start(slice + 1)),
            Place::Cmx => {
                let used = self
                    .slices
                    .iter()
                    .enumerate()
                    .rfind(|&(at, &next)| next > self.slice_start(at));
                used.map_or(self.origin, |(_, &next)| next)..self.shared
            }
        }
    }

    /// Gives the address of a block. In CMX, a granule that belongs to nothing lies below it.
    fn take(&mut self, &Block { place, bytes, alignment, reach, .. }: &Block<'_>) -> Option<u32> {
        let (free, alignment) = (self.free(place), alignment.max(GRANULE));
        let bytes = bytes.max(1).checked_next_multiple_of(GRANULE)?;
        if let Place::Slice(slice) = place {
            let start = (free.start + GRANULE).checked_next_multiple_of(alignment)?;
            self.slices[slice] = start.checked_add(bytes).filter(|&end| end <= free.end)?;
            return Some(start);
        }
        let spare = (free.len() as u32).checked_sub(bytes)?;
        let (above, below) = match place {
            Place::Ddr => (reach.min(spare / 64), reach.min(spare / 64) + GAP),
            _ => (0, GRANULE),
        };
        let start = (free.end - above - bytes) / alignment * alignment;
        let end = start.checked_sub(below).filter(|&end| end >= free.start)?;
        *(if place == Place::Ddr { &mut self.ddr.end } else { &mut self.shared }) = end;
        Some(start)
    }

    /// The bytes of a slice that are taken, apart from its stack.
    pub fn used_bytes(&self, slice: usize) -> u32 {
        self.slice_bytes - self.free(Place::Slice(slice)).len() as u32
    }
}

/// A request for memory.
pub(crate) struct Block<'a> {
    pub place: Place,
    pub name: &'a str,
    pub bytes: u32,
    pub alignment: u32,
    pub is_constant: bool,
    /// In DDR, the bytes to leave unmapped on each side of it, as far as DDR can spare them.
    pub reach: u32,
}

impl<'a> Block<'a> {
    pub fn new(place: Place, name: &'a str, bytes: u32) -> Self {
        Self { place, name, bytes, alignment: 1, is_constant: false, reach: 0 }
    }
}

/// Puts things in the memories of the chip.
#[derive(Clone, Copy)]
pub(crate) struct Loader<'a> {
    pub loaded: &'a Loaded,
    pub memories: Memories<'a>,
}

impl Loader<'_> {
    fn reserve(self, block: &Block<'_>, what: &str) -> Result<Range<u32>, Fault> {
        let &Block { place, bytes, .. } = block;
        let mut space = self.loaded.free.borrow_mut();
        if let Place::Slice(slice) = place
            && slice >= space.slices.len()
        {
            let message = format!("there is no slice {slice}: CMX has {}", space.slices.len());
            return Err(Fault::new(FaultKind::Misuse, message));
        }
        let Some(start) = space.take(block) else {
            let (kind, memory, within, key) = match place {
                Place::Ddr => (FaultKind::DdrOverflow, "DDR", "DDR".to_owned(), "ddr.size_mib"),
                Place::Cmx => (FaultKind::CmxOverflow, "CMX", "CMX".to_owned(), "cmx.slice_kib"),
                Place::Slice(at) => {
                    (FaultKind::CmxOverflow, "CMX", format!("slice {at}"), "cmx.slice_kib")
                }
            };
            let free = space.free(place).len();
            let message = format!(
                "{memory} overflow: {what} needs {bytes} bytes, and {within} has {free} free \
                 (`{key}` sets the size)"
            );
            return Err(Fault::new(kind, message));
        };
        if place != Place::Ddr {
            self.loaded.space.map(start - GRANULE..start, false);
            (0..space.slices.len()).for_each(|at| self.memories.note_cmx(at, space.used_bytes(at)));
        }
        Ok(start..start + bytes)
    }

    /// Takes zeroed memory, which counts as unwritten.
    pub fn allocate(self, block: &Block<'_>) -> Result<u32, Fault> {
        let (space, name) = (&self.loaded.space, block.name);
        let addresses = self.reserve(block, &format!("`{name}`"))?;
        let (start, physical) = (addresses.start, space.physical(&addresses));
        // DDR is never given out twice, but CMX may have been a stack.
        if block.place != Place::Ddr {
            self.memories.clear(physical.clone());
            self.memories.renew(physical.clone(), false);
        }
        space.map(addresses.clone(), !block.is_constant);
        if block.place == Place::Ddr {
            space.close(addresses.clone());
        }
        let adjective = if block.is_constant { "the constant " } else { "" };
        space.label(addresses, format!("{adjective}`{name}`"));
        self.memories.name(physical.clone(), name);
        self.memories.show(physical, name, "data");
        Ok(start)
    }

    /// Takes room for one copy of a variable.
    pub fn allocate_global(self, GlobalId(id): GlobalId, place: Place) -> Result<u32, Fault> {
        let global = &self.loaded.program.globals[id as usize];
        // Code that works on a string a word at a time reads all of its last word.
        let bytes = global.bytes.checked_next_multiple_of(4).unwrap_or(u32::MAX);
        let block = Block {
            alignment: global.alignment,
            is_constant: global.is_constant,
            reach: bytes.min(VARIABLE_REACH),
            ..Block::new(place, &global.name, bytes)
        };
        self.allocate(&block).map_err(|fault| match global.line {
            Some(line) => {
                let line = self.loaded.source_line(line);
                Fault::new(fault.kind(), format_args!("{fault}\n  declared at {line}"))
            }
            None => fault,
        })
    }

    /// Gives a variable its first value. `address_of` finds the copies that belong together.
    pub fn initialise(self, id: GlobalId, address_of: impl Fn(GlobalId) -> u32) {
        let global = &self.loaded.program.globals[id.0 as usize];
        let start = address_of(id) - self.loaded.space.origin;
        if let Some(contents) = &global.contents {
            self.memories.write(start, contents);
            self.memories.renew(start..start + global.bytes, true);
        }
        for &(offset, symbol) in &global.relocations {
            let target = match symbol {
                Symbol::Function(function) => function_address(function),
                Symbol::Global(global) => address_of(global),
            };
            let mut word = [0; 4];
            self.memories.read(start + offset, &mut word);
            let sum = u32::from_le_bytes(word).wrapping_add(target);
            self.memories.write(start + offset, &sum.to_le_bytes());
        }
    }

    /// Loads what all cores share, and LEON 0's copies of the rest. Gives each variable's address.
    pub fn load_program(self) -> Result<Vec<u32>, Fault> {
        let Loaded { program, space, .. } = self.loaded;
        let code = DDR_START..function_address(FunctionId(program.functions.len() as u32));
        if code.end > self.loaded.free.borrow().ddr.end {
            return Err(Fault::new(FaultKind::DdrOverflow, "DDR overflow: the code does not fit"));
        }
        space.map(code.clone(), false);
        self.memories.renew(space.physical(&code), true);
        space.label(code, "the program's code".to_owned());
        let ids = (0..program.globals.len() as u32).map(GlobalId);
        let place = |GlobalId(id)| match program.globals[id as usize].placement {
            Placement::Cmx => Place::Cmx,
            Placement::Ddr | Placement::EachCore => Place::Ddr,
        };
        let addresses = ids.clone().map(|id| self.allocate_global(id, place(id)));
        let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        ids.for_each(|id| self.initialise(id, |GlobalId(id)| addresses[id as usize]));
        Ok(addresses)
    }

    /// Takes room for a LEON's stack, which is mapped as it deepens.
    pub fn reserve_leon_stack(self) -> Result<Range<u32>, Fault> {
        let bytes = LEON_STACK_BYTES.min(self.loaded.parameters.ddr_bytes / 8);
        let block = Block::new(Place::Ddr, "stack", bytes);
        self.reserve(&block, "a LEON's stack")
    }

    /// Puts the code of `functions`, which the first of them calls, in a SHAVE's slice.
    pub fn load_code(self, slice: usize, functions: &[FunctionId]) -> Result<(), Fault> {
        let loaded = self.loaded;
        let size = |&id| loaded.code(Kind::Shave, id).schedule.code_bytes;
        let bytes = functions.iter().map(size).fold(0, u32::saturating_add);
        let name = &loaded.function(functions[0]).name;
        let block = Block::new(Place::Slice(slice), name, bytes);
        let addresses =
            self.reserve(&block, &format!("the code of `{name}` and all that it calls"))?;
        let physical = loaded.space.physical(&addresses);
        self.memories.clear(physical.clone());
        self.memories.renew(physical.clone(), true);
        self.memories.show(physical, name, "code");
        loaded.space.map(addresses.clone(), false);
        loaded.space.label(addresses, format!("the code of SHAVE {slice}"));
        Ok(())
    }

    /// Adds `bytes` to the heap, and gives their address.
    pub fn grow_heap(self, bytes: u32) -> Option<u32> {
        let (mut free, space) = (self.loaded.free.borrow_mut(), &self.loaded.space);
        let start = free.ddr.start;
        free.ddr.start = start.checked_add(bytes).filter(|&end| end <= free.ddr.end)?;
        let heap = free.heap_start..free.ddr.start;
        space.map(start..heap.end, true);
        self.memories.name(space.physical(&heap), "heap");
        self.memories.show(space.physical(&heap), "heap", "data");
        space.label(heap, "the heap".to_owned());
        Some(start)
    }
}

/// A function has the same address on every core.
pub(crate) fn function_address(FunctionId(id): FunctionId) -> u32 {
    DDR_START + id * GRANULE
}

/// What a core needs to run `entry`: the functions that it calls directly, from itself on, and their
/// variables of which each core has a copy. It leaves out what the core `has`.
pub(crate) fn reach(
    loaded: &Loaded,
    entry: FunctionId,
    has: impl Fn(Symbol) -> bool,
) -> (Vec<FunctionId>, Vec<GlobalId>) {
    let program = &loaded.program;
    let (mut functions, mut globals) = (Vec::new(), Vec::new());
    let (mut seen, mut pending) = (rustc_hash::FxHashSet::default(), vec![Symbol::Function(entry)]);
    let is_variable = |symbol: &Symbol| matches!(symbol, Symbol::Global(_));
    while let Some(symbol) = pending.pop() {
        match symbol {
            _ if has(symbol) || !seen.insert(symbol) => {}
            Symbol::Function(id) => {
                functions.push(id);
                let blocks = loaded.function(id).blocks.iter();
                let instructions = blocks.flat_map(|block| &block.instructions);
                pending.extend(instructions.filter_map(|it| match it.operation {
                    Operation::Call(Callee::Function(callee), _) => Some(Symbol::Function(callee)),
                    Operation::Address(symbol, _) => Some(symbol).filter(is_variable),
                    _ => None,
                }));
            }
            Symbol::Global(id) => {
                globals.push(id);
                let relocations = program.globals[id.0 as usize].relocations.iter();
                pending.extend(relocations.map(|&(_, symbol)| symbol).filter(is_variable));
            }
        }
    }
    (functions, globals)
}
