//! The functions named `__myriad_*`, which a program calls and the simulator provides.
//!
//! A program may declare one with any types, so every argument is taken as a 32-bit word, and a
//! missing one as 0.

mod dma;
mod files;
mod sync;
mod tasks;

use std::{array, cell::RefCell, fmt::Display};

use corefield_fabric::{BoxedError, Finding, Machine};
use corefield_myriad::{FaultKind, Leon};
use corefield_myriad_ir::Program;
use corefield_semihosting::System;

use crate::{Core, ServiceFuture, Services, Stop};

/// The most arguments that a service has.
const MAX_ARGUMENTS: usize = 11;

#[derive(Clone, Copy, Debug, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Service {
    Open,
    Close,
    Read,
    Write,
    Lseek,
    Unlink,

    Exit,
    Abort,
    Sbrk,

    Cycles,
    ClockKhz,
    Pause,

    ShaveIndex,
    ShaveCount,
    StartShave,
    WaitShave,
    StartLeon,
    WaitLeon,
    Halt,

    /// The C library's own mutex.
    Lock,
    Unlock,
    LockMutex,
    UnlockMutex,
    Send,
    Receive,

    DmaStartList,
    DmaWaitList,
    /// OpenCL's copies. Those of a group are called once for the group.
    #[strum(serialize = "item_copy", serialize = "group_copy")]
    Copy,
    #[strum(serialize = "item_wait", serialize = "group_wait")]
    WaitEvent,
    GroupWaitAll,
    /// No call of this is left in a kernel that has its loops over work items.
    GroupBarrier,
}

/// The services of one run, with their state.
pub(crate) struct Runtime {
    /// By [`Callee::Service`](corefield_myriad_ir::Callee::Service).
    services: Vec<Service>,
    clock_khz: u64,
    /// The SHAVE that runs `main`, unless the first LEON does.
    main_shave: Option<usize>,
    system: RefCell<System>,
    sync: sync::State,
    tasks: tasks::State,
    dma: dma::State,
    warnings: RefCell<Vec<Finding>>,
}

impl Runtime {
    /// It refuses a program that calls a service which does not exist.
    pub fn new(
        program: &Program,
        machine: &Machine,
        system: System,
        main_shave: Option<usize>,
    ) -> Result<Self, BoxedError> {
        let find = |name: &String| {
            let service = name.strip_prefix("__myriad_").and_then(|name| name.parse().ok());
            service.ok_or_else(|| format!("the program calls `{name}`, which is not defined"))
        };
        Ok(Self {
            services: program.services.iter().map(find).collect::<Result<_, _>>()?,
            clock_khz: (machine.number("clock_mhz", 0.001..=1e6)? * 1e3).round() as u64,
            main_shave,
            system: system.into(),
            sync: sync::State::new(machine.integer("sync.mutexes", 0..=usize::MAX >> 1)?),
            tasks: tasks::State::default(),
            dma: dma::State::default(),
            warnings: RefCell::default(),
        })
    }

    /// Claims the chip's mutexes and mailboxes. The first LEON does this before the program starts.
    pub fn prepare(&self, leon: &mut Leon) {
        self.sync.claim(leon);
    }

    /// What the program printed, if its console was captured.
    pub fn take_output(&self) -> Vec<u8> {
        self.system.borrow_mut().take_output()
    }

    /// The warnings so far.
    pub fn take_warnings(&self) -> Vec<Finding> {
        self.warnings.take()
    }

    /// Gives a warning, once for each line.
    fn warn(&self, core: &Core, kind: &str, problem: impl Display) {
        let warning = Finding::warning(kind, format_args!("{problem}\n  at {}", core.line()));
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    async fn serve(
        &self,
        mut core: Core<'_>,
        service: Service,
        words: [u32; MAX_ARGUMENTS],
    ) -> Result<u128, Stop> {
        let ([a, b, c, d, ..], core) = (words, &mut core);
        match service {
            Service::Open => return self.open(core, a, b),
            Service::Close => return self.close(core, a),
            Service::Read => return self.read(core, a, b, c),
            Service::Write => return self.write(core, a, b, c),
            Service::Lseek => return self.seek(core, a, b as i32, c),
            Service::Unlink => return self.unlink(core, a),

            Service::Exit => {
                self.warn_of_running_tasks(core);
                return Err(Stop::Exit(a as i32));
            }
            Service::Abort => {
                let why = core.read_string(a)?;
                Err(core.fault(FaultKind::Trap, String::from_utf8_lossy(&why)))?;
            }
            Service::Sbrk => {
                let start = if a as i32 >= 0 { core.grow_heap(a) } else { None };
                return Ok(start.unwrap_or(u32::MAX).into());
            }

            Service::Cycles => return Ok(core.processor().now().await.into()),
            Service::ClockKhz => return Ok(self.clock_khz.into()),
            Service::Pause => core.processor().pause(a).await,

            Service::ShaveIndex => return Ok(core.shave().map_or(u32::MAX, |it| it as u32).into()),
            Service::ShaveCount => return Ok(core.processor().shave_count() as u128),
            Service::StartShave => self.start_shave(core, a, b, c, d)?,
            Service::WaitShave => self.wait_for_shave(core, a).await?,
            Service::StartLeon => self.start_leon(core, a)?,
            Service::WaitLeon => self.wait_for_leon(core).await?,
            Service::Halt => return Err(self.halt(core)),

            Service::Lock => {
                let mutex = self.sync.library_mutex(core)?;
                core.processor().lock(mutex).await;
            }
            Service::Unlock => {
                let mutex = self.sync.library_mutex(core)?;
                core.processor().unlock(mutex);
            }
            Service::LockMutex => {
                let mutex = self.sync.mutex(core, a)?;
                core.processor().lock(mutex).await;
            }
            Service::UnlockMutex => {
                let mutex = self.sync.mutex(core, a)?;
                core.processor().unlock(mutex);
            }
            Service::Send => {
                let mailbox = self.sync.mailbox(core, a)?;
                core.processor().send(mailbox, b).await;
            }
            Service::Receive => {
                let mailbox = self.sync.mailbox(core, a)?;
                return Ok(core.processor().receive(mailbox).await.into());
            }

            Service::DmaStartList => self.dma.start_list(core, a)?,
            Service::DmaWaitList => self.dma.wait_for_list(core, a).await?,
            Service::Copy => return Ok(self.dma.start_copy(core, words)?.into()),
            Service::WaitEvent => self.dma.wait_for_events(core, a..=a).await,
            Service::GroupWaitAll => self.dma.wait_for_events(core, 0..=u32::MAX).await,
            Service::GroupBarrier => {
                Err(core.fault(FaultKind::Misuse, "only an OpenCL kernel has barriers"))?;
            }
        }
        Ok(0)
    }
}

impl Services for Runtime {
    fn is_passive(&self, service: u32) -> bool {
        use Service::{ClockKhz, Lock, Pause, ShaveCount, ShaveIndex, Unlock};
        matches!(
            self.services[service as usize],
            Pause | ClockKhz | ShaveIndex | ShaveCount | Lock | Unlock
        )
    }

    fn call<'a>(
        &'a self,
        core: Core<'a>,
        service: u32,
        arguments: &'a [u128],
    ) -> ServiceFuture<'a> {
        let words = array::from_fn(|at| arguments.get(at).map_or(0, |&value| value as u32));
        Box::pin(self.serve(core, self.services[service as usize], words))
    }
}

/// Which core this is: a SHAVE's number, or else a LEON's.
type CoreNumber = (bool, usize);

fn number_of(core: &mut Core) -> CoreNumber {
    (core.shave().is_some(), core.processor().index())
}
