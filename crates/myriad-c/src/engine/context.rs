//! The state of one core, which interpreted and translated code share.

use std::{
    cell::{Cell, Ref, RefCell},
    io,
    ops::Range,
    ptr,
    rc::Rc,
};

use corefield_fabric::SourceLine;
use corefield_myriad::{
    Fault, FaultKind,
    compiled::{DataCache, Port, Taint},
};
use corefield_myriad_ir::{FunctionId, GlobalId, Operation, Placement, Symbol, Terminator};
use corefield_myriad_schedule::{Core as Kind, Windows};
use corosensei::{Yielder, stack::DefaultStack};
use rustc_hash::FxHashMap;

use super::{
    Site,
    traffic::{Stalls, Traffic},
};
use crate::{
    loaded::Loaded,
    loader::{Loader, Place, reach},
    zeroed::Zeroed,
};

/// The most values that a call passes or returns.
pub(crate) const SLOTS: usize = 1024;
/// A call may take this much of the host's stack for each of its cells in [`Context::frames`].
pub(super) const HOST_BYTES_A_CELL: usize = 32;
/// The scheduler and the translator also run on that stack.
pub(super) const SPARE_HOST_BYTES: usize = 32 << 20;

/// Runs a function. Its arguments and its results are in [`Context::slots`].
pub(crate) type Entry = extern "C-unwind" fn(&Context, u32);

/// Why code has suspended.
pub(super) enum Request {
    /// It has used up its quantum. If it is `stationary`, it has gone round the loop with that
    /// header, and all that decides its way is as it was before.
    Quantum { stationary: Option<usize> },
    /// It is about to make a volatile access.
    Turn,
    /// It calls a service.
    Service,
    /// It cannot go on, and is never resumed.
    Fault(FaultKind, String),
}

pub(crate) struct Context {
    /// The scheduled cycles that are left of the quantum.
    pub(super) fuel: Cell<i64>,
    pub(super) stack_pointer: Cell<u32>,
    /// The stack is mapped down to here.
    pub(super) lowest: Cell<u32>,
    /// The first cell of `frames` that no call has.
    pub(super) top: Cell<usize>,
    /// Where the host would hold address 0. It is valid at what the address space allows, while
    /// there is a `port`.
    pub(super) memory: Cell<*mut u8>,
    /// For each call under way: the site that made it, and then the interpreter's values.
    pub(super) frames: Zeroed<u128>,
    /// How often each function has been entered, and each edge taken.
    pub(super) counters: Zeroed<u64>,
    /// The address of each variable, or 0 if the core has yet to load its copy.
    pub(super) addresses: Zeroed<u32>,
    /// For each function, the last signature with which translated code has called it by a pointer.
    pub(super) callable: Zeroed<u32>,
    /// The sets of `cache`.
    pub(super) cache_sets: *mut [u32; 4],
    pub(super) traffic: Traffic,
    pub(super) slots: [Cell<u128>; SLOTS],

    pub(super) loaded: Rc<Loaded>,
    pub(super) kind: Kind,
    pub(super) index: usize,
    pub(super) stalls: Stalls,
    pub(super) cache: RefCell<DataCache>,
    pub(super) windows: RefCell<Windows>,
    /// The cycles of the register windows' traps, since the last report to the chip.
    pub(super) trap_cycles: Cell<u64>,
    /// `fuel` at the last report.
    pub(super) reported_fuel: Cell<i64>,
    /// The addresses that the stack may take.
    pub(super) stack: RefCell<Range<u32>>,
    /// Which functions the core has loaded.
    is_loaded: Vec<Cell<bool>>,
    /// Where the code last suspended.
    pub(super) site: Cell<Site>,
    /// These two are there while a task runs, and the host's stack is there while none does.
    pub(super) port: RefCell<Option<Port>>,
    pub(super) yielder: Cell<*const Yielder<(), Request>>,
    pub(super) host_stack: Cell<Option<DefaultStack>>,
    /// The interpreter's scratch, for the arguments of an edge.
    pub(super) moving: RefCell<Vec<(u128, Taint)>>,
    /// For the checker: the taints of `frames` and of `slots`.
    pub(super) taints: Zeroed<Taint>,
    pub(super) slot_taints: Zeroed<Taint>,
    /// For the profiler: the cycles of each line since the last report.
    pub(super) profile: RefCell<FxHashMap<SourceLine, u64>>,
}

impl Context {
    pub fn new(loaded: Rc<Loaded>, kind: Kind, index: usize) -> io::Result<Self> {
        let (parameters, space, program) = (loaded.parameters, &loaded.space, &loaded.program);
        // Small functions exhaust the core's own stack before they exhaust these.
        let cells = if kind == Kind::Leon { 1 << 23 } else { 1 << 20 };
        let host_stack = DefaultStack::new(cells * HOST_BYTES_A_CELL + SPARE_HOST_BYTES)?;
        let addresses = Zeroed::new(program.globals.len())?;
        for ((own, &shared), global) in
            addresses.iter().zip(&loaded.addresses).zip(&program.globals)
        {
            let has_it =
                global.placement != Placement::EachCore || (kind, index) == (Kind::Leon, 0);
            own.set(if has_it { shared } else { 0 });
        }
        let mut cache = DataCache::new(parameters.cache_bytes);
        Ok(Self {
            fuel: Cell::new(0),
            stack_pointer: Cell::new(0),
            lowest: Cell::new(u32::MAX),
            top: Cell::new(0),
            memory: Cell::new(ptr::null_mut()),
            frames: Zeroed::new(cells)?,
            counters: Zeroed::new(loaded.first_counter[program.functions.len()])?,
            addresses,
            callable: Zeroed::new(program.functions.len())?,
            cache_sets: cache.sets().as_mut_ptr(),
            traffic: Traffic::new(),
            slots: [const { Cell::new(0) }; SLOTS],
            kind,
            index,
            stalls: Stalls {
                parameters,
                kind,
                own_banks: space.banks_of(index),
                ddr_bank: space.ddr_bank(),
            },
            cache: RefCell::new(cache),
            windows: RefCell::default(),
            trap_cycles: Cell::new(0),
            reported_fuel: Cell::new(0),
            stack: RefCell::new(0..0),
            is_loaded: vec![Cell::new((kind, index) == (Kind::Leon, 0)); program.functions.len()],
            site: Cell::default(),
            port: RefCell::new(None),
            yielder: Cell::new(ptr::null()),
            host_stack: Cell::new(Some(host_stack)),
            moving: RefCell::default(),
            taints: Zeroed::new(if parameters.is_checked { cells } else { 0 })?,
            slot_taints: Zeroed::new(SLOTS)?,
            profile: RefCell::default(),
            loaded,
        })
    }

    pub(super) fn port(&self) -> Ref<'_, Port> {
        Ref::map(self.port.borrow(), |port| port.as_ref().expect("a task is running"))
    }

    /// Loads all that the core lacks to run a function. It must fit below the stack pointer.
    pub(super) fn admit(&self, entry: FunctionId) -> Result<(), Fault> {
        if self.is_loaded[entry.0 as usize].get() {
            return Ok(());
        }
        let (port, loaded) = (self.port(), &*self.loaded);
        let loader = Loader { loaded, memories: port.memories() };
        let address_of = |GlobalId(id)| self.addresses[id as usize].get();
        let (functions, globals) = reach(loaded, entry, |symbol| match symbol {
            Symbol::Function(FunctionId(id)) => self.is_loaded[id as usize].get(),
            Symbol::Global(id) => address_of(id) != 0,
        });
        let place = if self.kind == Kind::Shave { Place::Slice(self.index) } else { Place::Ddr };
        if self.kind == Kind::Shave {
            loader.load_code(self.index, &functions)?;
        }
        let addresses = globals.iter().map(|&id| loader.allocate_global(id, place));
        for (id, address) in globals.iter().zip(addresses.collect::<Result<Vec<_>, _>>()?) {
            self.addresses[id.0 as usize].set(address);
        }
        globals.iter().for_each(|&id| loader.initialise(id, address_of));
        functions.iter().for_each(|id| self.is_loaded[id.0 as usize].set(true));
        if self.kind == Kind::Shave {
            let floor = loaded.free.borrow().free(place).start;
            if floor > self.stack_pointer.get() {
                let name = &loaded.function(entry).name;
                let message = format!(
                    "CMX overflow: the code and variables of `{name}` leave no room for the stack"
                );
                return Err(Fault::new(FaultKind::CmxOverflow, message));
            }
            self.stack.borrow_mut().start = floor;
            self.lowest.set(self.lowest.get().max(floor));
        }
        Ok(())
    }

    /// Hands control to the task.
    pub(super) fn suspend(&self, site: Site, request: Request) {
        self.site.set(site);
        // SAFETY: only code on the task's coroutine calls this. The coroutine stores its yielder
        // first, and that lasts as long as the coroutine does.
        unsafe { &*self.yielder.get() }.suspend(request);
    }

    /// Ends the task with a fault. The host's stack is abandoned, so callers must own nothing.
    #[cold]
    pub(super) fn stop(&self, site: Site, kind: FaultKind, message: String) -> ! {
        self.suspend(site, Request::Fault(kind, message));
        unreachable!("a task is not resumed after a fault")
    }

    /// The load or the store at `site` is not allowed at `address`.
    #[cold]
    pub(super) fn refuse_access(&self, site: Site, address: u32) -> ! {
        let loaded = &self.loaded;
        let instruction = site.instruction(&loaded.program);
        let (value, writes) = match instruction.operation {
            Operation::Store(_, value) => (value, true),
            _ => (instruction.results[0], false),
        };
        let bytes = loaded.function(site.function()).types[value.0 as usize].bytes();
        let complaint = loaded.space.check(address, bytes, writes).expect_err("it was refused");
        self.stop(site, FaultKind::BadAccess, complaint)
    }

    #[cold]
    pub(super) fn refuse_division(&self, site: Site) -> ! {
        self.stop(site, FaultKind::DivisionByZero, "it divides an integer by zero".to_owned())
    }

    /// The code has reached the trap at `site`.
    #[cold]
    pub(super) fn trap(&self, site: Site) -> ! {
        let Terminator::Trap(reason) = &site.block(&self.loaded.program).terminator else {
            unreachable!("only a trap traps")
        };
        self.stop(site, FaultKind::Trap, reason.clone())
    }

    /// The function that the call at `site` reaches through a pointer. It is loaded if need be.
    pub(super) fn resolve(&self, site: Site, address: u32) -> FunctionId {
        let loaded = &self.loaded;
        let Some(id) = loaded.function_at(address) else {
            let message = match address {
                0 => "it calls a null pointer".to_owned(),
                _ => format!("it calls {address:#010x}, where there is no function"),
            };
            self.stop(site, FaultKind::BadAccess, message)
        };
        let (caller, callee) = (loaded.function(site.function()), loaded.function(id));
        let instruction = site.instruction(&loaded.program);
        let Operation::Call(_, arguments) = &instruction.operation else {
            unreachable!("only a call calls")
        };
        // Further arguments are ignored, and so are further results.
        let parameters = callee.blocks[0].parameters.iter().map(|it| callee.types[it.0 as usize]);
        let given = arguments.iter().map(|it| caller.types[it.0 as usize]).take(parameters.len());
        let expected = instruction.results.iter().map(|it| caller.types[it.0 as usize]);
        if !given.eq(parameters)
            || !callee.results.iter().copied().take(expected.len()).eq(expected)
        {
            let message = format!("it calls `{}` through a pointer of another type", callee.name);
            self.stop(site, FaultKind::BadAccess, message)
        }
        if let Err((kind, message)) =
            self.admit(id).map_err(|fault| (fault.kind(), fault.to_string()))
        {
            self.stop(site, kind, message)
        }
        id
    }
}
