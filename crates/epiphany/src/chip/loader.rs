//! Loading and starting programs as the eSDK's loader does.

use super::Board;
use crate::{
    Error, Group, Program,
    cpu::registers::{MESHCONFIG, config, interrupt},
    engine::{Cause, Tally},
    isa::SP,
    layout::{Place, globalise},
    observers::Agent,
    program::Segment,
};

/// Bits of the start-up code's flag word.
const BSS_CLEARED: u32 = 1;
const HAS_ARGUMENTS: u32 = 4;

impl Board {
    /// Resets every core and drops all transactions in flight. Memory keeps its contents.
    pub fn reset(&mut self) {
        self.network.in_flight = Default::default();
        for node in 0..self.tiles.len() {
            self.catch_up(node);
            self.reset_tile(node);
            self.emit_at(node, |observer| observer.reset(node));
        }
    }

    /// Loads `program` on `cores`, which belong to the work group `group`, and leaves them idle.
    ///
    /// The cores are reset and, except for an SREC file, their memory is cleared first. The
    /// program is told its place in the group and the address of the external memory.
    pub fn load(&mut self, program: &Program, cores: Group, group: Group) -> Result<(), Error> {
        for id in cores.cores() {
            self.node_of(id)?;
            program
                .segments()
                .iter()
                .try_for_each(|segment| self.check_segment(program, segment, id))?;
        }
        for id in cores.cores() {
            let node = self.node_of(id)?;
            self.catch_up(node);
            self.emit_loading(node, program);
            self.reset_tile(node);
            let this = &mut self.tiles[node];
            this.core.code.clear_counts();
            if let Some(tally) = &mut this.core.tally {
                **tally = Tally::new(self.parameters.timing.banks);
            }
            let cpu = &mut this.core.cpu;
            (cpu.r, cpu.imask, cpu.config) =
                ([0; 64], interrupt::ALL & !interrupt::SYNC, config::CLOCK_GATING);
            this.registers.insert(MESHCONFIG, 2);
            this.program = Some(program.clone());
            self.system.close_files_of(node);
            if program.clears_memory() {
                self.zero(id << 20, self.layout.local_bytes())?;
            }
        }
        for id in cores.cores() {
            let wanted =
                |segment: &&Segment| segment.address >> 20 == 0 || id == cores.first_core();
            for Segment { address, data, size } in program.segments().iter().filter(wanted) {
                let address = globalise(*address, id);
                self.place(address, data)?;
                self.zero(address + data.len() as u32, size - data.len() as u32)?;
            }
            self.describe_group(program, id, group)?;
        }
        for id in cores.cores() {
            let node = self.node_of(id)?;
            if self.keeps_logs() {
                self.tiles[node].mark_checked_code(program);
            }
            self.emit(|observer| observer.loaded(node));
        }
        Ok(())
    }

    /// Gives `argc` and `argv` to the program loaded on `cores`, at the top of its stack.
    ///
    /// Only the start-up code of corefield's SDK takes them; any other program may be given its
    /// own name alone.
    pub fn set_arguments(
        &mut self,
        cores: Group,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<(), Error> {
        for id in cores.cores() {
            let node = self.node_of(id)?;
            let Some(program) = self.tiles[node].program.clone() else {
                return Err(Error::input(
                    self.layout.core_name(id),
                    "it holds no program to give arguments to",
                ));
            };
            let stack = program.symbol("__stack").or_else(|| program.symbol("___stack"));
            let (Some(flags), Some(stack)) = (program.loader_flags(), stack) else {
                if arguments.len() > 1 {
                    let problem = "it cannot take arguments: that needs an ELF file linked with corefield's start-up code";
                    return Err(Error::input(program.name(), problem));
                }
                continue;
            };
            let (sp, block) = argument_block(stack, arguments)
                .filter(|(sp, block)| {
                    !program.covers(*sp, block.len() as u32)
                        && self.is_memory(globalise(*sp, id), block.len())
                })
                .ok_or_else(|| {
                    let problem = match program.covers(stack.wrapping_sub(8), 8) {
                        true => {
                            format!("its stack starts at {stack:#x}, inside one of its sections")
                        }
                        false => "the arguments do not fit on its stack".to_owned(),
                    };
                    Error::input(program.name(), problem)
                })?;
            self.place(globalise(sp, id), &block)?;
            self.place(globalise(flags, id), &(BSS_CLEARED | HAS_ARGUMENTS).to_le_bytes())?;
            self.tiles[node].core.cpu.r[usize::from(SP)] = sp;
        }
        Ok(())
    }

    /// Starts `cores` with the SYNC interrupt. A program with no reset vector goes straight to
    /// its entry point, still inside that interrupt.
    pub fn start(&mut self, cores: Group) {
        for id in cores.cores() {
            let Some(node) = self.layout.node(id) else { continue };
            self.interrupt(node, interrupt::SYNC);
            let this = &mut self.tiles[node];
            if let Some(entry) = this.program.as_ref().map(Program::entry)
                && this.core.cpu.ilat & this.core.cpu.open_interrupts() & interrupt::SYNC != 0
            {
                let from = this.core.cpu.cycle;
                this.core.cpu.take_interrupt(&self.engine.rules.timing);
                this.core.cpu.pc = entry;
                this.core.charge(entry, Cause::Branch, this.core.cpu.cycle - from);
            }
            self.reschedule_core(node);
        }
    }

    fn place(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        self.acting_as(Agent::Loader, |board| board.write(address, bytes))
    }

    fn node_of(&self, id: u32) -> Result<usize, Error> {
        let missing = || {
            Error::input(
                format!("machine {}", self.layout.name()),
                format!("it has no core {id:#05x}"),
            )
        };
        self.layout.node(id).ok_or_else(missing)
    }

    pub(super) fn is_memory(&self, address: u32, len: usize) -> bool {
        matches!(self.layout.place(address, len), Some(Place::Sram { .. } | Place::External))
    }

    fn check_segment(&self, program: &Program, segment: &Segment, id: u32) -> Result<(), Error> {
        let Segment { address, size, .. } = *segment;
        if self.is_memory(globalise(address, id), size as usize) {
            return Ok(());
        }
        let hint = match program.needs_flat_memory() && !self.layout.flat {
            true => {
                "; it was linked with the compiler's default script, so run it on e1 or link it with internal.ldf"
            }
            false => "",
        };
        let problem = format!(
            "the segment of {size} bytes at {address:#010x} lies outside the memory of {}{hint}",
            self.layout.name()
        );
        Err(Error::input(program.name(), problem))
    }

    /// Clears memory, without touching pages that are clear already.
    fn zero(&mut self, address: u32, len: u32) -> Result<(), Error> {
        const ZEROS: [u8; 4096] = [0; _];
        let mut page = ZEROS;
        for done in (0..len).step_by(ZEROS.len()) {
            let count = ZEROS.len().min((len - done) as usize);
            if !self.peek(address + done, &mut page[..count]) || page[..count] != ZEROS[..count] {
                self.acting_as(Agent::Eraser, |board| {
                    board.write(address + done, &ZEROS[..count])
                })?;
            }
        }
        Ok(())
    }

    /// Writes the blocks that tell a program where it runs.
    fn describe_group(&mut self, program: &Program, id: u32, group: Group) -> Result<(), Error> {
        const GROUP_OBJECT: u32 = 3;
        const MEMORY_OBJECT: u32 = 5;
        let (first, (row, col)) = (group.first_core(), group.position(id).unwrap_or_default());
        let chip_type = self.parameters.generation - 3;
        let in_group = [
            GROUP_OBJECT,
            chip_type,
            first,
            first / 64,
            first % 64,
            group.rows(),
            group.cols(),
            row,
            col,
            0xDEAD_BEEF,
        ];
        for (address, words) in [
            (program.block_address("workgroup_cfg", 0x28, 40), &in_group[..]),
            (program.block_address("ext_mem_cfg", 0x50, 8), &[MEMORY_OBJECT, self.external.base]),
            (program.loader_flags(), &[BSS_CLEARED]),
        ] {
            if let Some(address) = address {
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                self.place(globalise(address, id), &bytes)
                    .map_err(|error| Error::input(program.name(), error))?;
            }
        }
        Ok(())
    }
}

/// The stack pointer, and the bytes from there up to `top`: two spare words, `argc`, `argv` and
/// `envp`, then the two arrays and the strings.
fn argument_block(top: u32, arguments: &[impl AsRef<[u8]>]) -> Option<(u32, Vec<u8>)> {
    let table_bytes = 4 * (5 + arguments.len() + 1);
    let string_bytes: usize = arguments.iter().map(|argument| argument.as_ref().len() + 1).sum();
    let sp = top.checked_sub(u32::try_from(table_bytes + string_bytes).ok()?)? & !7;
    let (argv, mut next) = (sp + 20, sp + table_bytes as u32);
    let mut words = vec![0, 0, arguments.len() as u32, argv, next - 4];
    for argument in arguments {
        words.push(next);
        next += argument.as_ref().len() as u32 + 1;
    }
    words.push(0);
    let strings =
        arguments.iter().flat_map(|argument| argument.as_ref().iter().copied().chain([0]));
    Some((sp, words.iter().flat_map(|word| word.to_le_bytes()).chain(strings).collect()))
}
