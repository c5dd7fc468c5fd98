//! The chip's state and its clock.
//!
//! Data moves when an operation is issued; only time is deferred. Each transfer is given to an
//! in-order engine and stamped with the cycle at which it ends, and whatever next needs that data,
//! or its memory, waits for the stamp.

mod config;
mod counts;
mod physical;
mod profile;
mod registers;

use std::{
    cell::{Cell, RefCell},
    fmt::Display,
    ops::Range,
};

pub use config::Config;
use corefield_fabric::{RunOptions, interrupt};
use corefield_observe::{Observers, Stall};
pub use physical::{Area, Energy};
pub use profile::{Class, Profile, Route};

use crate::{
    Error, ErrorKind, Result,
    error::Line,
    flow::Bus,
    host::Host,
    memory::{Allocator, Handle},
    observers::{Checker, Profiler, ROUTES},
    value::{Cost, Layout, Register},
};

/// How often the chip checks for Ctrl-C.
const CYCLES_BETWEEN_CHECKS: u64 = 1 << 14;

/// When something will be ready.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    pub at: u64,
    /// Waiting before this cycle counts as waiting for DDR. It is never after `at`.
    pub external: u64,
}

impl Stamp {
    pub fn later(self, other: Self) -> Self {
        Self { at: self.at.max(other.at), external: self.external.max(other.external) }
    }
}

/// The three transfer engines that run beside the array.
#[derive(Clone, Copy)]
enum Engine {
    External,
    Inflow,
    Outflow,
}

/// A transfer to schedule.
pub(crate) struct Transfer<'a> {
    pub route: Route,
    /// The end of it that is in OCM.
    pub ocm: &'a Handle,
    pub bytes: usize,
    /// How long it occupies its engine.
    pub cycles: u64,
    /// How much later than that its last data arrives.
    pub latency: u64,
    /// What else it must wait for.
    pub after: Stamp,
}

pub(crate) struct State {
    pub config: Config,
    pub host: Host,
    pub lane_counts: [usize; 4],
    /// The class and the cycles of each `Cost`.
    pub prices: [(Class, u64); 5],
    pub cycles_only: Cell<bool>,
    pub counts: counts::Counts,
    pub registers: RefCell<registers::RegisterFile>,
    pub ocm: RefCell<Allocator>,
    pub bus: RefCell<Bus>,
    /// The masks of the enclosing predicated blocks, each already combined with those outside it.
    pub masks: RefCell<Vec<Register>>,
    /// The named kernels that are running, outermost first.
    pub scopes: RefCell<Vec<(&'static str, Line)>>,
    /// Whether a network's layer is running, whose kernels are not the user's.
    pub is_in_layer: Cell<bool>,
    now: Cell<u64>,
    max_cycles: u64,
    /// When each engine can start another transfer.
    engines: [Cell<Stamp>; 3],
    /// When every transfer issued so far will have ended.
    pub transfers_end: Cell<Stamp>,
    fault: std::cell::OnceCell<Error>,
    /// A charge that passes this cycle calls `handle_alarm`. With a profiler, every charge does.
    alarm: Cell<u64>,
    /// The cycle after which `check_limits` runs next.
    next_check: Cell<u64>,
    pub observers: Observers<Checker, Profiler>,
    /// Whether any register has held a value that nobody wrote. Only in a checked run.
    pub has_taints: Cell<bool>,
    /// The source of `--perturb`'s delays.
    pub jitter: Option<RefCell<fastrand::Rng>>,
}

impl State {
    pub fn new(config: Config, options: &RunOptions) -> Result<Self> {
        let checker = Checker::new(options).map_err(Error::file)?;
        let profiler = options.profiles().then(|| Profiler::new(&config, options));
        let counts = counts::Counts::default();
        counts.cycles[Class::Compute as usize].add(config.pipeline_fill_cycles);
        Ok(Self {
            host: Host::new(config.span() * config.span(), options.thread_count()),
            lane_counts: Layout::lane_counts(&config),
            prices: Cost::prices(&config),
            cycles_only: Cell::new(false),
            counts,
            registers: RefCell::default(),
            ocm: RefCell::new(Allocator::new(config.ocm_bytes)),
            bus: RefCell::default(),
            masks: RefCell::default(),
            scopes: RefCell::default(),
            is_in_layer: Cell::new(false),
            now: Cell::new(config.pipeline_fill_cycles),
            max_cycles: options.max_cycles.unwrap_or(u64::MAX),
            engines: Default::default(),
            transfers_end: Cell::default(),
            fault: Default::default(),
            alarm: Cell::new(0),
            next_check: Cell::new(0),
            observers: Observers {
                checker: checker.map(|checker| Box::new(checker.into())),
                profiler: profiler.transpose().map_err(Error::file)?.map(|it| Box::new(it.into())),
            },
            has_taints: Cell::new(false),
            jitter: options.perturb.map(|seed| RefCell::new(fastrand::Rng::with_seed(seed))),
            config,
        })
    }

    /// A new chip with the same parameters and limits, and no observers.
    pub fn twin(&self) -> Result<Self> {
        let mut options = RunOptions::default();
        (options.max_cycles, options.threads) =
            (Some(self.max_cycles), self.host.threads().try_into().ok());
        Self::new(self.config.clone(), &options)
    }

    /// Takes on the clock, the counts and the fault of `twin`, if this chip is unused and nothing
    /// would have observed or disturbed the same work on it.
    pub fn adopt(&self, twin: &Self) -> bool {
        let is_plain = self.observers.profiler.is_none()
            && self.observers.checker.is_none()
            && self.jitter.is_none();
        let is_new = self.now() == self.config.pipeline_fill_cycles
            && self.transfers_end.get().at == 0
            && self.ocm.borrow().peak + self.registers.borrow().peak == 0;
        if !is_plain || !is_new || self.failed() {
            return false;
        }
        self.now.set(twin.now());
        self.transfers_end.set(twin.transfers_end.get());
        self.counts.copy(&twin.counts);
        self.ocm.borrow_mut().peak = twin.ocm.borrow().peak;
        self.registers.borrow_mut().peak = twin.registers.borrow().peak;
        if let Some(fault) = twin.fault.get() {
            self.fault.get_or_init(|| fault.clone());
        }
        true
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.now.get()
    }

    /// Advances the array's clock. Nothing else does, so the classes add up to the total.
    #[inline]
    pub fn charge(&self, class: Class, cycles: u64, site: Line) {
        let end = self.now() + cycles;
        self.now.set(end);
        self.counts.cycles[class as usize].add(cycles);
        if end > self.alarm.get() {
            self.handle_alarm(class, end - cycles..end, site);
        }
    }

    /// The slow path of a charge: it checks the limits when they are due, and tells the profiler.
    #[cold]
    fn handle_alarm(&self, class: Class, cycles: Range<u64>, site: Line) {
        if cycles.end > self.next_check.get() {
            self.check_limits(site);
        }
        if self.observers.profiler.is_none() {
            self.alarm.set(self.next_check.get());
        } else if !cycles.is_empty() {
            let stall = Stall { core: 0, cause: class as usize, location: site, cycles };
            self.observers.emit(|observer| observer.stall(stall.clone()));
        }
    }

    /// Stops the chip if it has passed its limit or has been interrupted.
    #[inline(never)]
    fn check_limits(&self, site: Line) {
        if self.now() > self.max_cycles {
            let problem = format_args!("the run passed --max-cycles {}", self.max_cycles);
            self.fail(site, ErrorKind::CycleLimit, problem);
        } else if interrupt::requested() {
            let problem = format_args!("interrupted in cycle {}, with all cores here", self.now());
            self.fail(site, ErrorKind::Interrupted, problem);
        }
        self.next_check.set(self.max_cycles.min(self.now() + CYCLES_BETWEEN_CHECKS));
    }

    /// Stalls the array until `stamp`.
    #[inline]
    pub fn wait(&self, stamp: Stamp, site: Line) {
        if stamp.at > self.now() {
            self.stall(stamp, site);
        }
    }

    fn stall(&self, stamp: Stamp, site: Line) {
        self.charge(Class::DataExternal, stamp.external.saturating_sub(self.now()), site);
        self.charge(Class::DataOcm, stamp.at - self.now(), site);
    }

    /// Counts words that each core moves through its working registers and its register file.
    #[inline]
    pub fn count_moves(&self, register: usize, local: usize) {
        self.counts.moves[0].add(register as u64);
        self.counts.moves[1].add(local as u64);
    }

    #[inline]
    pub fn count_traffic(&self, route: Route, bytes: usize, busy: u64) {
        self.counts.bytes[route as usize].add(bytes as u64);
        self.counts.busy[route as usize].add(busy);
    }

    /// Queues a transfer on its engine, behind all that it depends on, and says when it ends.
    #[inline(always)]
    pub fn schedule(&self, transfer: Transfer) -> Stamp {
        let Transfer { route, ocm, bytes, cycles, latency, after } = transfer;
        let (engine, writes_ocm) = match route {
            Route::DdrToOcm => (Engine::External, true),
            Route::OcmToDdr => (Engine::External, false),
            Route::ArrayToOcm => (Engine::Outflow, true),
            _ => (Engine::Inflow, false),
        };
        let placement = ocm.placement();
        // An engine keeps its own transfers in order, so a write waits only for other engines'.
        let mut start = after.later(self.engines[engine as usize].get());
        for (other, written) in placement.written.iter().enumerate() {
            if !(writes_ocm && other == engine as usize) {
                start = start.later(written.get());
            }
        }
        if writes_ocm {
            start = start.later(placement.read.get());
        }
        start.at = start.at.max(self.now());
        let stamp = |at| match engine {
            Engine::External => Stamp { at, external: at },
            _ => Stamp { at, external: start.external },
        };
        self.engines[engine as usize].set(stamp(start.at + cycles));
        let end = stamp(start.at + cycles + latency);
        let access = if writes_ocm { &placement.written[engine as usize] } else { &placement.read };
        access.set(access.get().later(end));
        self.transfers_end.set(self.transfers_end.get().later(end));
        self.count_traffic(route, bytes, cycles);
        self.observers.emit(|observer| {
            let (name, busy) = (ROUTES[route as usize][0], start.at..start.at + cycles);
            observer.transfer(corefield_observe::Transfer::Block(
                engine as usize,
                name,
                busy,
                bytes as u64,
            ));
        });
        end
    }

    /// Stops the chip, unless it has stopped already, and gives the fault that stopped it.
    #[cold]
    pub fn fail(&self, site: Line, kind: ErrorKind, problem: impl Display) -> Error {
        let describe = || {
            let mut text = problem.to_string();
            if self.is_in_layer.get() {
                // Further lines list places in the kernels' source.
                text.truncate(text.find('\n').unwrap_or(text.len()));
                return Error::unplaced(kind, text);
            }
            for (name, caller) in self.scopes.borrow().iter().rev() {
                text += &format!("\n  in {name}, called at {}:{}", caller.file(), caller.line());
            }
            Error::at(site, kind, text)
        };
        self.fault.get_or_init(describe).clone()
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.fault.get().is_some()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }
}
