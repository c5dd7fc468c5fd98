//! The executor: applies the tasks' actions in order of simulated time.
//!
//! A task is polled only when all its earlier actions have been applied and its wait is over. Ties are
//! broken by the order of arrival, so a run is the same every time.

mod action;
mod contention;
mod deadlock;
mod dma;
mod shared;
mod sync;

use std::{
    collections::VecDeque,
    mem,
    task::{Context, Waker},
};

pub(crate) use action::{Action, TaskCode, Wait};
pub(crate) use contention::{Demands, Resource};
use corefield_fabric::interrupt;
pub(crate) use dma::Stream;
pub(crate) use shared::{CallStack, Hardware, Shared};

use self::contention::{Contention, Owner};
use crate::{
    config::CoreId,
    fault::{self, Fault, FaultKind, Line},
    observers::{Signal, SyncObject},
    sync::Message,
};

struct Core<'a> {
    id: CoreId,
    /// The running task, and then those that wait their turn.
    tasks: VecDeque<TaskCode<'a>>,
    /// Whether the running task has returned; it ends when its actions have been applied.
    returned: bool,
    actions: VecDeque<Action>,
    waiting: Option<(Wait, Line)>,
    /// How the running task polls or spins, and the count of changes when it last found no way on.
    polling: Option<(Wait, u64)>,
    /// Whether it waits in a passive service, which even a core that spins may let it out of.
    is_passive: bool,
    /// Where the running task last awaited.
    last_line: Option<Line>,
    delivery: Message,
    /// When the current stretch of work would end without contention.
    due: u64,
    /// When that stretch, or the current wait, began.
    since: u64,
}

/// The numbers of the tasks, or of the transfers, that have ended.
#[derive(Default)]
struct Ended(Vec<bool>);

impl Ended {
    fn insert(&mut self, number: usize) {
        *grow_to(&mut self.0, number) = true;
    }

    fn contains(&self, number: usize) -> bool {
        self.0.get(number) == Some(&true)
    }
}

/// The entry at `index`, which is made if the table is too short.
pub(crate) fn grow_to<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

/// One run. Cores are named by their position in `cores`.
pub(crate) struct Engine<'a> {
    shared: &'a Shared,
    cores: Vec<Core<'a>>,
    runnable: VecDeque<usize>,
    contention: Contention,
    dma: dma::Bank,
    mutexes: Vec<sync::MutexState>,
    mailboxes: Vec<sync::MailboxState>,
    ended_tasks: Ended,
    ended_transfers: Ended,
    /// Whether a task has ended the whole run.
    has_exited: bool,
}

impl<'a> Engine<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let idle = |id| Core {
            id,
            tasks: VecDeque::new(),
            returned: false,
            actions: VecDeque::new(),
            waiting: None,
            polling: None,
            is_passive: false,
            last_line: None,
            delivery: Message::default(),
            due: 0,
            since: 0,
        };
        Self {
            shared,
            cores: shared.config.cores().map(idle).collect(),
            runnable: VecDeque::new(),
            contention: Contention::new(&shared.config),
            dma: dma::Bank::new(&shared.config),
            mutexes: Vec::new(),
            mailboxes: Vec::new(),
            ended_tasks: Ended::default(),
            ended_transfers: Ended::default(),
            has_exited: false,
        }
    }

    /// Runs `main` on LEON 0, until every task and transfer has ended.
    pub fn run(mut self, main: TaskCode<'a>) -> Result<(), Fault> {
        let outcome = self.run_to_end(main);
        let hardware = &self.shared.hardware;
        for (index, core) in self.cores.iter().enumerate() {
            let cycles = core.since..self.time().max(core.since);
            if let Some((wait, line)) = core.waiting {
                hardware.stall(index, wait.into(), line, cycles);
            } else if let Some(mut profiler) =
                hardware.observers.profiler().filter(|_| !core.tasks.is_empty())
            {
                profiler.abandon(index, cycles);
            }
        }
        outcome
    }

    fn run_to_end(&mut self, main: TaskCode<'a>) -> Result<(), Fault> {
        self.enqueue(0, main);
        let mut finished = Vec::new();
        loop {
            while let Some(core) = self.runnable.pop_front() {
                self.drive(core)?;
                if self.has_exited {
                    self.cut_work_short();
                    return Ok(());
                }
            }
            let under_way = !self.only_polls_unchanged_flags();
            let Some(cycles) = under_way.then(|| self.contention.advance(&mut finished)).flatten()
            else {
                return self.deadlock().map_or(Ok(()), Err);
            };
            let time = self.time() + cycles;
            self.shared.time.set(time.min(self.shared.config.max_cycles.max(self.time())));
            if time > self.shared.config.max_cycles {
                return Err(self.over_limit());
            }
            if interrupt::requested() {
                return Err(self.interrupted());
            }
            for (owner, bottleneck) in finished.drain(..) {
                match owner {
                    Owner::Core(core) => self.end_work(core, bottleneck),
                    Owner::Dma(engine) => self.continue_dma(engine),
                }
            }
        }
    }

    /// Takes off the cores' accounts the work that lies beyond the end of the run.
    fn cut_work_short(&self) {
        let mut usage = self.shared.hardware.usage.borrow_mut();
        for core in &self.cores {
            usage.core(core.id).busy_cycles -= core.due.saturating_sub(self.time());
        }
    }

    fn time(&self) -> u64 {
        self.shared.time.get()
    }

    fn enqueue(&mut self, core: usize, task: TaskCode<'a>) {
        self.cores[core].tasks.push_back(task);
        if self.cores[core].tasks.len() == 1 {
            self.begin_task(core);
            self.runnable.push_back(core);
        }
    }

    /// Applies the actions of `core` until one takes time or has to wait.
    fn drive(&mut self, core: usize) -> Result<(), Fault> {
        while !self.cores[core].tasks.is_empty() {
            match self.cores[core].actions.pop_front() {
                None if self.cores[core].returned => self.end_task(core),
                None => self.poll(core)?,
                Some(action) => {
                    let (id, time, shared) = (self.cores[core].id, self.time(), self.shared);
                    let place =
                        |fault: Fault| fault.on(id, time).with_stack(&shared.call_stack(id));
                    if !self.apply(core, action).map_err(place)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Applies one action, and tells whether the core may go straight on.
    fn apply(&mut self, core: usize, action: Action) -> Result<bool, Fault> {
        match action {
            Action::Work { cycles, demands } => {
                self.cores[core].due = self.time() + cycles;
                let mut usage = self.shared.hardware.usage.borrow_mut();
                usage.core(self.cores[core].id).busy_cycles += cycles;
                if let Some(mut profiler) = self.shared.hardware.observers.profiler() {
                    profiler.count_traffic(Some(self.cores[core].id), &demands);
                }
                // Chance collisions at the ports could cost a core this much.
                let cycles = cycles + self.jitter(cycles / 4 + 2);
                self.contention.begin(Owner::Core(core), cycles, demands);
                return Ok(false);
            }
            Action::Start { ticket, transfer } => self.submit_dma(ticket, transfer)?,
            Action::Spawn(id, task) => self.enqueue(self.shared.config.position(id), task),
            Action::Unlock(mutex, line) => self.unlock(core, mutex, line)?,
            Action::Wait(wait, line) => {
                self.cores[core].last_line = Some(line);
                let is_over = match wait {
                    Wait::Nothing | Wait::Flag { .. } | Wait::Turn { .. } => true,
                    Wait::Exit => {
                        self.has_exited = true;
                        false
                    }
                    Wait::Transfer(ticket) => self.ended_transfers.contains(ticket),
                    Wait::Task(task, _) => self.ended_tasks.contains(task),
                    Wait::Lock(mutex) => self.try_lock(core, mutex, line),
                    Wait::Send(mailbox, message) => self.try_send(core, mailbox, message),
                    Wait::Receive(mailbox) => self.try_receive(core, mailbox),
                };
                self.cores[core].waiting = (!is_over).then_some((wait, line));
                return Ok(is_over);
            }
        }
        Ok(true)
    }

    /// Runs the task's own code up to its next await, and collects its actions.
    fn poll(&mut self, core: usize) -> Result<(), Fault> {
        let time = self.time();
        let core = &mut self.cores[core];
        self.shared.delivery.set(core.delivery);
        let future = core.tasks[0].future.as_mut();
        let outcome = fault::catch(|| future.poll(&mut Context::from_waker(Waker::noop())));
        core.actions.extend(self.shared.actions.borrow_mut().drain(..));
        let fault = match outcome {
            Ok(poll)
                if poll.is_ready() || matches!(core.actions.back(), Some(Action::Wait(..))) =>
            {
                core.returned = poll.is_ready();
                let passive = self.shared.passive.take();
                core.is_passive = passive.is_some();
                let wait = match core.actions.back() {
                    Some(&Action::Wait(wait, _)) => passive.unwrap_or(wait),
                    _ => Wait::Nothing,
                };
                let polls = matches!(wait, Wait::Flag { .. } | Wait::Turn { spin: Some(_), .. });
                core.polling = polls.then_some((wait, self.shared.changes.get()));
                // A task that only looked at a flag has written nothing.
                if !matches!(wait, Wait::Flag { .. } | Wait::Turn { has_written: false, .. }) {
                    self.shared.note_change();
                }
                return Ok(());
            }
            Ok(_) => Fault::new(FaultKind::Misuse, "the task awaits a future foreign to the chip"),
            Err(fault) => fault,
        };
        let cycles =
            |action: &Action| if let Action::Work { cycles, .. } = action { *cycles } else { 0 };
        self.shared.time.set(time + core.actions.iter().map(cycles).sum::<u64>());
        let (id, is_interrupt) = (core.id, fault.kind() == FaultKind::Interrupted);
        let fault = fault.on(id, self.shared.time.get()).with_stack(&self.shared.call_stack(id));
        Err(if is_interrupt { self.with_tasks(fault, Some(id)) } else { fault })
    }

    /// `bottleneck` is the resource that last slowed the work down.
    fn end_work(&mut self, index: usize, bottleneck: Option<Resource>) {
        let (hardware, now) = (&self.shared.hardware, self.time());
        let core = &mut self.cores[index];
        let (lost, since) = (now - core.due, mem::replace(&mut core.since, now));
        hardware.usage.borrow_mut().core(core.id).contention_cycles += lost;
        if let Some(mut profiler) = hardware.observers.profiler() {
            profiler.work(index, since..now, core.due - since);
        }
        if let Some((mut checker, tile)) =
            hardware.observers.checker().zip(bottleneck.and_then(Resource::as_tile))
        {
            checker.note_conflict(index, tile, lost, now);
        }
        self.runnable.push_back(index);
    }

    fn begin_task(&mut self, index: usize) {
        let (hardware, now) = (&self.shared.hardware, self.time());
        let core = &mut self.cores[index];
        let Some(&TaskCode { id, .. }) = core.tasks.front() else { return };
        core.since = now;
        hardware.signal(Signal::Acquire(index, SyncObject::Task(id)));
        if let Some(mut profiler) = hardware.observers.profiler() {
            profiler.common.enter(index, "task", now);
        }
    }

    fn end_task(&mut self, index: usize) {
        let (hardware, now) = (&self.shared.hardware, self.time());
        let core = &mut self.cores[index];
        (core.returned, core.last_line) = (false, None);
        let Some(TaskCode { id, .. }) = core.tasks.pop_front() else { return };
        hardware.signal(Signal::Release(index, SyncObject::Task(id)));
        if let Some(mut profiler) = hardware.observers.profiler() {
            profiler.common.leave(index, now);
        }
        let wait = Wait::Task(id, core.id);
        self.ended_tasks.insert(id);
        self.wake_waiter(wait);
        self.begin_task(index);
    }

    fn wake(&mut self, index: usize) {
        let (now, core) = (self.time(), &mut self.cores[index]);
        let since = mem::replace(&mut core.since, now);
        if let Some((wait, line)) = core.waiting.take() {
            self.shared.hardware.stall(index, wait.into(), line, since..now);
        }
        self.runnable.push_back(index);
    }

    /// Under `--perturb`, a delay of up to `most` cycles.
    fn jitter(&self, most: u64) -> u64 {
        self.shared.hardware.jitter.as_ref().map_or(0, |random| random.borrow_mut().u64(..=most))
    }

    /// Wakes the one core, if any, that holds the task handle or the ticket.
    fn wake_waiter(&mut self, wait: Wait) {
        let waits = |core: &Core<'_>| core.waiting.is_some_and(|(own, _)| own == wait);
        if let Some(core) = self.cores.iter().position(waits) {
            self.wake(core);
        }
    }
}
