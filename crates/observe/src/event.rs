//! The events of a run. `L` is how a chip names a place in a program: by an instruction's address
//! or by a line of source. Cores, causes and engines are numbered as in the chip's
//! [`Plan`](crate::profile::Plan).

use std::{
    cell::{RefCell, RefMut},
    ops::Range,
};

/// Follows a run without changing it. An observer overrides the events that it needs.
pub trait Observer<L> {
    /// Memory or a register is about to be read or written.
    fn access(&mut self, _: &Access<L>) {}
    /// Cores synchronise.
    fn signal(&mut self, _: Signal) {}
    /// A DMA engine works.
    fn transfer(&mut self, _: Transfer) {}
    /// A core has spent some cycles on one cause.
    fn stall(&mut self, _: Stall<L>) {}
}

/// Who makes an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// The program on this core.
    Core(u16),
    /// This core's DMA channel with this number.
    Dma(u16, u8),
    /// A system call made by this core.
    System(u16),
    /// The host program.
    Host,
    /// The loader, as it places a program, its arguments or its position in the group.
    Loader,
    /// The loader, as it clears memory. It skips what is clear already.
    Eraser,
}

/// A read or a write of consecutive bytes.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a, L> {
    /// What it does.
    pub kind: AccessKind<'a>,
    /// Who makes it.
    pub agent: Agent,
    /// Where in the program.
    pub location: L,
    /// The cycle in which it was issued.
    pub cycle: u64,
    /// The global address of its first byte.
    pub address: u32,
    /// Its length in bytes.
    pub len: u32,
}

/// What an [`Access`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind<'a> {
    /// It reads.
    Read,
    /// It is a write that enters the interconnect. A `Write` follows when it arrives.
    Post,
    /// It writes. The bytes are given on a chip whose checker compares them with the old ones.
    Write(&'a [u8]),
}

/// An event that puts the work of one core before that of another.
#[derive(Clone, Copy, Debug)]
pub enum Signal<'a> {
    /// This core publishes all that it has done, through this object.
    Release(usize, SyncObject),
    /// This core takes the object's oldest release that no core has taken.
    Acquire(usize, SyncObject),
    /// The last of these cores has reached a hardware barrier.
    Barrier(&'a [usize]),
    /// This core starts those.
    Start(usize, &'a [usize]),
    /// This core is sent the interrupts in this mask, because of an earlier event.
    Interrupt(usize, u32),
}

/// What is released and acquired, with its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SyncObject {
    /// A task. Its start acquires from its spawning, and a join from its end.
    Task(usize),
    /// A transfer. It acquires from the core that starts it, and a wait acquires from its end.
    Transfer(usize),
    /// A mutex.
    Mutex(usize),
    /// The messages in a mailbox.
    Message(usize),
    /// The free slots of a mailbox, which a receiver releases and a sender acquires.
    Slot(usize),
}

/// The work of the DMA engine whose number comes first.
#[derive(Clone, Debug)]
pub enum Transfer {
    /// It starts, because of the write just before. Its data follows as accesses.
    Started(usize),
    /// It has finished a descriptor, and is idle if the flag is set. Its last writes may still be
    /// on their way.
    Ended(usize, bool),
    /// On a chip that moves a block at once: the route's name, the cycles and the bytes.
    Block(usize, &'static str, Range<u64>, u64),
}

/// Cycles that one core spends on one cause.
#[derive(Clone, Debug)]
pub struct Stall<L> {
    /// The core.
    pub core: usize,
    /// What it spends them on.
    pub cause: usize,
    /// Where in the program it is.
    pub location: L,
    /// The cycles.
    pub cycles: Range<u64>,
}

/// A chip's checker and profiler. One that is off costs each event a test of its pointer.
pub struct Observers<C, P> {
    /// Present under `--check`.
    pub checker: Option<Box<RefCell<C>>>,
    /// Present under `--profile`, `--report` and `--trace`.
    pub profiler: Option<Box<RefCell<P>>>,
}

impl<C, P> Default for Observers<C, P> {
    fn default() -> Self {
        Self { checker: None, profiler: None }
    }
}

impl<C, P> Observers<C, P> {
    /// Gives an event to both. Once this is inlined, the calls are direct.
    #[inline(always)]
    pub fn emit<L>(&self, event: impl Fn(&mut dyn Observer<L>))
    where
        C: Observer<L>,
        P: Observer<L>,
    {
        self.checker.iter().for_each(|checker| event(&mut *checker.borrow_mut()));
        self.profiler.iter().for_each(|profiler| event(&mut *profiler.borrow_mut()));
    }

    /// The checker, for what only this chip tells it.
    #[inline]
    pub fn checker(&self) -> Option<RefMut<'_, C>> {
        self.checker.as_ref().map(|checker| checker.borrow_mut())
    }

    /// The profiler, for what only this chip tells it.
    #[inline]
    pub fn profiler(&self) -> Option<RefMut<'_, P>> {
        self.profiler.as_ref().map(|profiler| profiler.borrow_mut())
    }
}
