//! A program on a chip, as the host sees it.

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
};

use corefield_fabric::BoxedError;
use corefield_myriad::{Fault, FaultKind, Myriad, compiled};
use corefield_myriad_ir::{FunctionId, Program, Symbol};

use crate::{
    Cpu, Engine, Place, Services,
    engine::{Context, Task},
    loaded::Loaded,
    loader::{Block, Loader, function_address},
};

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The function returned these values, and every task and transfer has ended.
    Returned(Vec<u128>),
    /// A service stopped the whole program, with this status.
    Exited(i32),
}

/// A program that has been loaded onto a chip. Values are passed as their bits.
pub struct Image {
    pub(crate) loaded: Rc<Loaded>,
    pub(crate) services: Rc<dyn Services>,
    /// For each LEON and then each SHAVE, once it has run.
    contexts: Vec<OnceCell<Rc<Context>>>,
    pub(crate) status: Cell<Option<i32>>,
}

impl Image {
    /// Resets the chip, takes all its memory, and loads the program's variables.
    pub fn load(
        chip: &mut Myriad,
        program: Program,
        services: Rc<dyn Services>,
        engine: Engine,
    ) -> Result<Rc<Self>, BoxedError> {
        let loaded = Rc::new(Loaded::load(chip, program, &*services, engine)?);
        let cores = loaded.parameters.leons + loaded.parameters.shaves;
        let contexts = vec![OnceCell::new(); cores];
        Ok(Rc::new(Self { loaded, services, contexts, status: Cell::new(None) }))
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.loaded.program
    }

    /// The address of a symbol. For a variable of which each core has a copy, it is LEON 0's.
    pub fn address_of(&self, symbol: Symbol) -> u32 {
        match symbol {
            Symbol::Function(function) => function_address(function),
            Symbol::Global(global) => self.loaded.addresses[global.0 as usize],
        }
    }

    /// The function that a pointer points at.
    pub fn function_at(&self, address: u32) -> Option<FunctionId> {
        self.loaded.function_at(address)
    }

    /// How many functions and loops have been translated into the host's code.
    pub fn translations(&self) -> usize {
        self.loaded.jit.translations()
    }

    /// Takes zeroed memory at a multiple of 16. The checker counts it as unwritten.
    pub fn allocate(
        &self,
        chip: &mut Myriad,
        place: Place,
        name: &str,
        bytes: u32,
    ) -> Result<u32, Fault> {
        let block = Block { reach: bytes.max(1 << 16), ..Block::new(place, name, bytes) };
        let loader = Loader { loaded: &self.loaded, memories: chip.memories() };
        let address = loader.allocate(&block);
        chip.note(address)
    }

    /// Fills some of the program's memory.
    ///
    /// # Panics
    ///
    /// If the program has no memory there.
    #[track_caller]
    pub fn write(&self, chip: &mut Myriad, address: u32, data: &[u8]) {
        let len = u32::try_from(data.len()).unwrap_or(u32::MAX);
        let start = self.loaded.space.check(address, len, false).expect("the host's address");
        chip.write(compiled::buffer(start, len), data);
    }

    /// Some of the program's memory. The checker reports bytes that nobody wrote.
    ///
    /// # Panics
    ///
    /// If the program has no memory there.
    #[track_caller]
    pub fn read(&self, chip: &Myriad, address: u32, len: u32) -> Vec<u8> {
        let start = self.loaded.space.check(address, len, false).expect("the host's address");
        chip.read(compiled::buffer(start, len))
    }

    /// Runs a function on LEON 0.
    pub fn run(
        self: &Rc<Self>,
        chip: &mut Myriad,
        function: FunctionId,
        arguments: &[u128],
    ) -> Result<Ending, Fault> {
        self.status.set(None);
        let results = chip
            .run_until_exit(async |leon| self.call(Cpu::Leon(leon), function, arguments).await)?;
        Ok(self.exit_status().map_or(Ending::Returned(results.unwrap_or_default()), Ending::Exited))
    }

    /// The status with which a service has stopped the program, if one has.
    pub fn exit_status(&self) -> Option<i32> {
        self.status.get()
    }

    /// Runs a function within a task. Missing arguments are zero. There are no results if a service
    /// has ended it.
    pub async fn call(
        self: &Rc<Self>,
        mut cpu: Cpu<'_>,
        function: FunctionId,
        arguments: &[u128],
    ) -> Vec<u128> {
        let (kind, index) = (cpu.kind(), cpu.processor().index());
        let leons = if cpu.processor().is_shave() { self.loaded.parameters.leons } else { 0 };
        let context = self.contexts[leons + index].get_or_init(|| {
            let context = Context::new(Rc::clone(&self.loaded), kind, index);
            Rc::new(context.unwrap_or_else(|error| {
                let message = format!("the host has no memory for another core: {error}");
                Fault::new(FaultKind::Limit, message).raise()
            }))
        });
        Task::new(self, cpu, context).run(function, arguments).await
    }
}
