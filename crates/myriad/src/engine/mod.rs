//! The executor: plays the tasks' steps in order of simulated time.
//!
//! A task is polled only when all its earlier steps have been played and its wait is over. Ties are
//! broken by the order of arrival, so a run is the same every time.

mod contention;
mod deadlock;
mod dma;
mod sync;

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    pin::Pin,
    task::{Context, Waker},
};

pub(crate) use contention::{Demands, Resource};
pub(crate) use dma::Stream;

use self::contention::{Contention, Owner};
use crate::{
    Transfer, Usage,
    config::{Config, CoreId},
    fault::{self, Fault, FaultKind, Line},
    memory::{Arena, Memory},
    sync::Message,
};

/// The state of a chip that outlasts a run.
#[derive(Default)]
pub(crate) struct Hardware {
    pub memory: Memory,
    pub slices: Vec<Arena>,
    pub streams: RefCell<Vec<Stream>>,
    pub usage: RefCell<Usage>,
}

/// What the tasks of a run share with the engine.
pub(crate) struct Shared {
    pub config: Config,
    pub hardware: Hardware,
    pub time: Cell<u64>,
    /// The steps of the task being polled.
    pub steps: RefCell<Vec<Step>>,
    /// The last message that the task being polled received.
    pub delivery: Cell<Message>,
    /// How many of each have been numbered so far.
    pub tasks: Cell<usize>,
    pub transfers: Cell<usize>,
    pub mutexes: Cell<usize>,
    pub mailboxes: Cell<usize>,
}

impl Shared {
    pub fn new(config: Config, hardware: Hardware, time: u64) -> Self {
        Self {
            config,
            hardware,
            time: Cell::new(time),
            steps: RefCell::default(),
            delivery: Cell::default(),
            // The main program is task 0.
            tasks: Cell::new(1),
            transfers: Cell::new(0),
            mutexes: Cell::new(0),
            mailboxes: Cell::new(0),
        }
    }
}

/// A task's code.
pub(crate) struct Program<'a> {
    pub id: usize,
    pub future: Pin<Box<dyn Future<Output = ()> + 'a>>,
}

/// Something that a task did.
pub(crate) enum Step {
    /// Operations that take `cycles` if the memories can meet their `demands`.
    Work {
        cycles: u64,
        demands: Demands,
    },
    Start {
        ticket: usize,
        transfer: Box<Transfer>,
    },
    Spawn(CoreId, Program<'static>),
    Unlock(usize, Line),
    Wait(Wait, Line),
}

/// What a task is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Nothing,
    Transfer(usize),
    Task(usize, CoreId),
    Lock(usize),
    Send(usize, Message),
    Receive(usize),
}

struct Core<'a> {
    id: CoreId,
    /// The running task, and then those that wait their turn.
    programs: VecDeque<Program<'a>>,
    /// Whether the running task has returned; it ends when its steps have been played.
    returned: bool,
    steps: VecDeque<Step>,
    waiting: Option<(Wait, Line)>,
    /// Where the running task last awaited.
    last_line: Option<Line>,
    delivery: Message,
    /// When the current stretch of work would end without contention.
    due: u64,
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
fn grow_to<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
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
}

impl<'a> Engine<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let idle = |id| Core {
            id,
            programs: VecDeque::new(),
            returned: false,
            steps: VecDeque::new(),
            waiting: None,
            last_line: None,
            delivery: Message::default(),
            due: 0,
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
        }
    }

    /// Runs `main` on LEON 0, until every task and transfer has ended.
    pub fn run(mut self, main: Program<'a>) -> Result<(), Fault> {
        self.enqueue(0, main);
        let mut finished = Vec::new();
        loop {
            while let Some(core) = self.runnable.pop_front() {
                self.drive(core)?;
            }
            let Some(cycles) = self.contention.advance(&mut finished) else {
                return self.deadlock().map_or(Ok(()), Err);
            };
            let time = self.time() + cycles;
            self.shared.time.set(time.min(self.shared.config.max_cycles.max(self.time())));
            if time > self.shared.config.max_cycles {
                return Err(self.over_limit());
            }
            for owner in finished.drain(..) {
                match owner {
                    Owner::Core(core) => self.end_work(core),
                    Owner::Dma(engine) => self.continue_dma(engine),
                }
            }
        }
    }

    fn time(&self) -> u64 {
        self.shared.time.get()
    }

    fn enqueue(&mut self, core: usize, program: Program<'a>) {
        self.cores[core].programs.push_back(program);
        if self.cores[core].programs.len() == 1 {
            self.runnable.push_back(core);
        }
    }

    /// Plays the steps of `core` until one takes time or has to wait.
    fn drive(&mut self, core: usize) -> Result<(), Fault> {
        while !self.cores[core].programs.is_empty() {
            match self.cores[core].steps.pop_front() {
                None if self.cores[core].returned => self.end_task(core),
                None => self.poll(core)?,
                Some(step) => {
                    let (id, time) = (self.cores[core].id, self.time());
                    if !self.play(core, step).map_err(|fault| fault.on(id, time))? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Plays one step, and tells whether the core may go straight on.
    fn play(&mut self, core: usize, step: Step) -> Result<bool, Fault> {
        match step {
            Step::Work { cycles, demands } => {
                self.cores[core].due = self.time() + cycles;
                let mut usage = self.shared.hardware.usage.borrow_mut();
                usage.core(self.cores[core].id).busy_cycles += cycles;
                self.contention.begin(Owner::Core(core), cycles, demands);
                return Ok(false);
            }
            Step::Start { ticket, transfer } => self.submit_dma(ticket, transfer)?,
            Step::Spawn(id, program) => self.enqueue(self.shared.config.position(id), program),
            Step::Unlock(mutex, line) => self.unlock(core, mutex, line)?,
            Step::Wait(wait, line) => {
                self.cores[core].last_line = Some(line);
                let is_over = match wait {
                    Wait::Nothing => true,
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

    /// Runs the task's own code up to its next await, and collects its steps.
    fn poll(&mut self, core: usize) -> Result<(), Fault> {
        let time = self.time();
        let core = &mut self.cores[core];
        self.shared.delivery.set(core.delivery);
        let future = core.programs[0].future.as_mut();
        let outcome = fault::catch(|| future.poll(&mut Context::from_waker(Waker::noop())));
        core.steps.extend(self.shared.steps.borrow_mut().drain(..));
        let fault = match outcome {
            Ok(poll) if poll.is_ready() || matches!(core.steps.back(), Some(Step::Wait(..))) => {
                core.returned = poll.is_ready();
                return Ok(());
            }
            Ok(_) => Fault::new(FaultKind::Misuse, "the task awaits a future foreign to the chip"),
            Err(fault) => fault,
        };
        let cycles = |step: &Step| if let Step::Work { cycles, .. } = step { *cycles } else { 0 };
        self.shared.time.set(time + core.steps.iter().map(cycles).sum::<u64>());
        Err(fault.on(core.id, self.shared.time.get()))
    }

    fn end_work(&mut self, core: usize) {
        let lost = self.time() - self.cores[core].due;
        self.shared.hardware.usage.borrow_mut().core(self.cores[core].id).contention_cycles += lost;
        self.runnable.push_back(core);
    }

    fn end_task(&mut self, core: usize) {
        let core = &mut self.cores[core];
        (core.returned, core.last_line) = (false, None);
        if let Some(Program { id, .. }) = core.programs.pop_front() {
            let wait = Wait::Task(id, core.id);
            self.ended_tasks.insert(id);
            self.wake_waiter(wait);
        }
    }

    fn wake(&mut self, core: usize) {
        self.cores[core].waiting = None;
        self.runnable.push_back(core);
    }

    /// Wakes the one core, if any, that holds the task handle or the ticket.
    fn wake_waiter(&mut self, wait: Wait) {
        let waits = |core: &Core<'_>| core.waiting.is_some_and(|(own, _)| own == wait);
        if let Some(core) = self.cores.iter().position(waits) {
            self.wake(core);
        }
    }
}
