//! The chip, as `gdbstub` asks for it. A thread's id is its core's.

use gdbstub::{
    common::{Signal, Tid},
    outputln,
    target::{
        self, TargetError, TargetResult,
        ext::{
            base::{
                BaseOps,
                multithread::*,
                reverse_exec::{ReverseCont, ReverseContOps, ReverseStep, ReverseStepOps},
                single_register_access::{SingleRegisterAccess, SingleRegisterAccessOps},
            },
            breakpoints::*,
            monitor_cmd::{ConsoleOutput, MonitorCmd, MonitorCmdOps},
            thread_extra_info::{ThreadExtraInfo, ThreadExtraInfoOps},
        },
    },
};

use super::{
    registers::{Processor, RegisterNumber, Words},
    running::{PendingResume, tid},
};
use crate::{
    Debugger, Error, Result,
    breakpoints::{BreakOn, Breakpoint, Location, Trigger, Watch},
    console::{Console, Outcome},
    stop::{Direction, Resume, StepKind},
};

/// What GDB's latest request to resume asks for.
#[derive(Default)]
struct Actions {
    stepping: Option<u32>,
    continuing: Vec<u32>,
    /// Whether no thread but those is to run.
    is_locked: bool,
}

pub struct GdbTarget {
    pub(super) debugger: Debugger,
    pub(super) pending: PendingResume,
    /// GDB's breakpoints and watchpoints, each with its number in the debugger.
    pub(super) breakpoints: Vec<(u32, u32)>,
    watchpoints: Vec<((u32, u32, WatchKind), u32)>,
    /// The address of each register within a core, in GDB's order.
    registers: Vec<u32>,
    /// The bits that a core's id may have.
    id_mask: u32,
    actions: Actions,
    console: Console,
}

/// GDB gets only a number for an error, and goes on.
fn refusal(_: Error) -> TargetError<Error> {
    TargetError::NonFatal
}

/// Takes `key` out of a list of GDB's breakpoints or watchpoints, and deletes it.
fn remove<K: PartialEq>(debugger: &Debugger, all: &mut Vec<(K, u32)>, key: K) -> bool {
    let id = all.iter().position(|(own, _)| *own == key).map(|at| all.swap_remove(at).1);
    id.is_some_and(|id| debugger.ask(move |driver, _| driver.table.change(id, |_| false)).is_ok())
}

impl GdbTarget {
    pub fn new(debugger: Debugger) -> Result<Self> {
        let (registers, id_mask) = debugger.look(|view| {
            let architecture = view.target.architecture();
            let names = architecture.register_names(true).into_iter();
            let addresses = names.filter_map(|name| Some(architecture.register(&name)?.address));
            Ok((addresses.collect(), view.owner(u32::MAX)))
        })?;
        Ok(Self {
            debugger,
            registers,
            id_mask,
            pending: PendingResume::default(),
            breakpoints: Vec::new(),
            watchpoints: Vec::new(),
            actions: Actions::default(),
            console: Console::default(),
        })
    }

    /// The core of the latest stop.
    fn present_core(&self) -> u32 {
        self.debugger.stop.as_ref().and_then(|stop| stop.core).unwrap_or_default()
    }

    /// Until GDB chooses a thread, `gdbstub` gives 1.
    fn core(&self, tid: Tid) -> u32 {
        if tid == Tid::MIN { self.present_core() } else { tid.get() as u32 & self.id_mask }
    }

    fn write(&self, tid: Tid, address: u32, bytes: &[u8]) -> TargetResult<(), Self> {
        let (core, bytes) = (self.core(tid), bytes.to_vec());
        if bytes.is_empty() {
            // This is how GDB asks whether it may send binary data.
            return Ok(());
        }
        self.debugger
            .ask(move |driver, target| {
                let address = driver.view(target).global(core, address);
                driver.write(target, address, bytes)
            })
            .map_err(refusal)
    }
}

impl target::Target for GdbTarget {
    type Arch = Processor;
    type Error = Error;

    fn base_ops(&mut self) -> BaseOps<'_, Processor, Error> {
        BaseOps::MultiThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_monitor_cmd(&mut self) -> Option<MonitorCmdOps<'_, Self>> {
        Some(self)
    }

    /// Over a loopback connection it would save nothing.
    fn use_rle(&self) -> bool {
        false
    }
}

impl MultiThreadBase for GdbTarget {
    fn read_registers(&mut self, words: &mut Words, tid: Tid) -> TargetResult<(), Self> {
        let (core, addresses) = (self.core(tid), self.registers.clone());
        let read = self.debugger.look(move |view| {
            let all = addresses.iter().map(|&it| view.word(core, it)).collect::<Option<_>>();
            Ok(all.map(|all| Words { all, pc: view.target.progress(core).pc }))
        });
        *words = read.map_err(refusal)?.ok_or(TargetError::NonFatal)?;
        Ok(())
    }

    fn write_registers(&mut self, words: &Words, tid: Tid) -> TargetResult<(), Self> {
        let mut old = Words::default();
        self.read_registers(&mut old, tid)?;
        if words.all.len() != old.all.len() {
            return Err(TargetError::NonFatal);
        }
        // Writing a special register does something, even with the value that it has.
        let mut changed = self
            .registers
            .iter()
            .zip(words.all.iter().zip(old.all))
            .filter(|(_, (new, old))| *new != old);
        changed.try_for_each(|(&address, (new, _))| self.write(tid, address, &new.to_le_bytes()))
    }

    fn read_addrs(&mut self, address: u32, data: &mut [u8], tid: Tid) -> TargetResult<usize, Self> {
        let (core, len) = (self.core(tid), data.len());
        let bytes = self
            .debugger
            .look(move |view| Ok(view.read_some(core, address, len)))
            .map_err(refusal)?;
        data[..bytes.len()].copy_from_slice(&bytes);
        if bytes.is_empty() { Err(TargetError::NonFatal) } else { Ok(bytes.len()) }
    }

    fn write_addrs(&mut self, address: u32, data: &[u8], tid: Tid) -> TargetResult<(), Self> {
        self.write(tid, address, data)
    }

    fn list_active_threads(&mut self, found: &mut dyn FnMut(Tid)) -> Result {
        self.debugger
            .look(|view| Ok(view.target.used_cores()))?
            .into_iter()
            .map(tid)
            .for_each(found);
        Ok(())
    }

    fn support_single_register_access(&mut self) -> Option<SingleRegisterAccessOps<'_, Tid, Self>> {
        Some(self)
    }

    fn support_resume(&mut self) -> Option<MultiThreadResumeOps<'_, Self>> {
        Some(self)
    }

    fn support_thread_extra_info(&mut self) -> Option<ThreadExtraInfoOps<'_, Self>> {
        Some(self)
    }
}

impl SingleRegisterAccess<Tid> for GdbTarget {
    fn read_register(
        &mut self,
        tid: Tid,
        register: RegisterNumber,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let address = *self.registers.get(register.0).ok_or(TargetError::NonFatal)?;
        self.read_addrs(address, buffer.get_mut(..4).ok_or(TargetError::NonFatal)?, tid)
    }

    fn write_register(
        &mut self,
        tid: Tid,
        register: RegisterNumber,
        value: &[u8],
    ) -> TargetResult<(), Self> {
        let address = *self.registers.get(register.0).ok_or(TargetError::NonFatal)?;
        self.write(tid, address, value.get(..4).ok_or(TargetError::NonFatal)?)
    }
}

impl ThreadExtraInfo for GdbTarget {
    fn thread_extra_info(&self, tid: Tid, buffer: &mut [u8]) -> Result<usize> {
        let core = self.core(tid);
        let text = self
            .debugger
            .look(move |view| Ok(format!("{}: {}", view.core_name(core), view.activity(core))))?;
        let len = text.len().min(buffer.len());
        buffer[..len].copy_from_slice(&text.as_bytes()[..len]);
        Ok(len)
    }
}

impl MultiThreadResume for GdbTarget {
    fn resume(&mut self) -> Result {
        let Actions { stepping, continuing, is_locked } = std::mem::take(&mut self.actions);
        match stepping {
            Some(core) => self.start_run(
                Resume::Step(Direction::Forwards, core, StepKind::Instruction),
                Some(core),
            ),
            None => {
                let alone =
                    continuing.first().copied().filter(|_| is_locked && continuing.len() == 1);
                self.start_run(Resume::Continue(Direction::Forwards), alone)
            }
        }
    }

    fn clear_resume_actions(&mut self) -> Result {
        self.actions = Actions::default();
        Ok(())
    }

    fn set_resume_action_continue(&mut self, tid: Tid, _: Option<Signal>) -> Result {
        self.actions.continuing.push(self.core(tid));
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<MultiThreadSingleStepOps<'_, Self>> {
        Some(self)
    }

    fn support_scheduler_locking(&mut self) -> Option<MultiThreadSchedulerLockingOps<'_, Self>> {
        Some(self)
    }

    fn support_reverse_step(&mut self) -> Option<ReverseStepOps<'_, Tid, Self>> {
        self.debugger.can_reverse.then_some(self as _)
    }

    fn support_reverse_cont(&mut self) -> Option<ReverseContOps<'_, Tid, Self>> {
        self.debugger.can_reverse.then_some(self as _)
    }
}

impl MultiThreadSingleStep for GdbTarget {
    fn set_resume_action_step(&mut self, tid: Tid, _: Option<Signal>) -> Result {
        self.actions.stepping = Some(self.core(tid));
        Ok(())
    }
}

impl MultiThreadSchedulerLocking for GdbTarget {
    fn set_resume_action_scheduler_lock(&mut self) -> Result {
        self.actions.is_locked = true;
        Ok(())
    }
}

impl ReverseCont<Tid> for GdbTarget {
    fn reverse_cont(&mut self) -> Result {
        self.start_run(Resume::Continue(Direction::Backwards), None)
    }
}

impl ReverseStep<Tid> for GdbTarget {
    fn reverse_step(&mut self, tid: Tid) -> Result {
        self.start_run(
            Resume::Step(Direction::Backwards, self.core(tid), StepKind::Instruction),
            None,
        )
    }
}

impl Breakpoints for GdbTarget {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

impl SwBreakpoint for GdbTarget {
    fn add_sw_breakpoint(&mut self, address: u32, _: usize) -> TargetResult<bool, Self> {
        let breakpoint = Breakpoint::new(BreakOn::Code(Location::Address(address)));
        let id =
            self.debugger.ask(|driver, _| Ok(driver.table.add(breakpoint))).map_err(refusal)?;
        self.breakpoints.push((address, id));
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u32, _: usize) -> TargetResult<bool, Self> {
        Ok(remove(&self.debugger, &mut self.breakpoints, address))
    }
}

impl HwWatchpoint for GdbTarget {
    fn add_hw_watchpoint(
        &mut self,
        address: u32,
        len: u32,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let trigger = match kind {
            WatchKind::Write => Trigger::Change,
            WatchKind::Read => Trigger::Read,
            WatchKind::ReadWrite => Trigger::Access,
        };
        let present = self.present_core();
        let id = self.debugger.ask(move |driver, target| {
            let watch =
                Watch::of_bytes(address, len, trigger).checked(driver.view(target), present)?;
            // A local address is watched on every core.
            let core =
                Some(driver.view(target).owner(address)).filter(|&it| target.state(it).is_some());
            Ok(driver.table.add(Breakpoint { core, ..Breakpoint::new(BreakOn::Data(watch)) }))
        });
        self.watchpoints.push(((address, len, kind), id.map_err(refusal)?));
        Ok(true)
    }

    fn remove_hw_watchpoint(
        &mut self,
        address: u32,
        len: u32,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        Ok(remove(&self.debugger, &mut self.watchpoints, (address, len, kind)))
    }
}

impl MonitorCmd for GdbTarget {
    /// One of the terminal's commands, if it leaves the run where it is.
    fn handle_monitor_cmd(&mut self, line: &[u8], mut output: ConsoleOutput<'_>) -> Result {
        self.console.core = self.present_core();
        let line = String::from_utf8_lossy(line);
        match self
            .console
            .execute(&self.debugger, if line.trim().is_empty() { "help" } else { &line })
        {
            Ok(Outcome::Text(text)) => text.lines().for_each(|line| outputln!(output, "{line}")),
            Ok(_) => outputln!(output, "error: use GDB's own command for that"),
            Err(error) => outputln!(output, "error: {error}"),
        }
        Ok(())
    }
}
