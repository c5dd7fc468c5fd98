//! How a task deals with the rest of the chip: DMA, mutexes, mailboxes, flags and time.

use bytemuck::Pod;

use super::{Processor, Unaligned, foreign_buffer};
use crate::{
    Buffer, Mailbox, Mutex, Region, Ticket, Transfer,
    engine::{Action, Wait},
    fault::Line,
    observers::{Cause, Signal, SyncObject},
    sync::Message,
};

impl Processor {
    /// Hands `transfer` to the DMA engines and goes on. Transfers that are under way together may
    /// end in any order; link descriptors to order them.
    #[track_caller]
    pub fn start(&mut self, transfer: Transfer) -> Ticket {
        let cycles = self.shared.config.dma.issue * transfer.descriptors.len() as u64;
        self.spend(cycles, Cause::Signalling, Line::caller());
        let ticket = self.shared.transfers.replace(self.shared.transfers.get() + 1);
        self.signal(Signal::Release, SyncObject::Transfer(ticket));
        self.post(Action::Start { ticket, transfer: Box::new(transfer) }, Line::caller());
        Ticket(ticket)
    }

    /// Waits until a transfer has ended.
    #[track_caller]
    pub fn wait(&mut self, ticket: Ticket) -> impl Future<Output = ()> {
        self.block(Wait::Transfer(ticket.0), Line::caller())
    }

    /// Starts a transfer of one descriptor and waits for it.
    #[track_caller]
    pub fn copy<T: Pod>(
        &mut self,
        from: impl Into<Region<T>>,
        to: impl Into<Region<T>>,
    ) -> impl Future<Output = ()> {
        let ticket = self.start(Transfer::new(from, to));
        self.wait(ticket)
    }

    /// Waits until this core holds `mutex`.
    #[track_caller]
    pub fn lock(&mut self, mutex: Mutex) -> impl Future<Output = ()> {
        self.synchronise(Line::caller());
        self.block(Wait::Lock(mutex.0), Line::caller())
    }

    /// Releases `mutex`, which this core must hold.
    #[track_caller]
    pub fn unlock(&mut self, mutex: Mutex) {
        self.synchronise(Line::caller());
        self.signal(Signal::Release, SyncObject::Mutex(mutex.0));
        self.post(Action::Unlock(mutex.0, Line::caller()), Line::caller());
    }

    /// Puts `message` in `mailbox`, waiting while it is full.
    #[track_caller]
    pub fn send<T: Pod>(&mut self, mailbox: Mailbox<T>, message: T) -> impl Future<Output = ()> {
        let mut bytes = Message::default();
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&message));
        self.synchronise(Line::caller());
        self.block(Wait::Send(mailbox.index, bytes), Line::caller())
    }

    /// Takes the oldest message from `mailbox`, waiting while it is empty.
    #[track_caller]
    pub fn receive<T: Pod>(&mut self, mailbox: Mailbox<T>) -> impl Future<Output = T> {
        let line = Line::caller();
        async move {
            self.block(Wait::Receive(mailbox.index), line).await;
            self.synchronise(line);
            bytemuck::pod_read_unaligned(&self.shared.delivery.get()[..size_of::<T>()])
        }
    }

    fn synchronise(&mut self, line: Line) {
        self.spend(self.shared.config.sync_cycles, Cause::Signalling, line);
    }

    /// Polls one element of `flag` until `is_set` accepts it, and gives it. Each look costs as much
    /// as a message. To the checker, all that the flag's writer did first then comes before.
    ///
    /// `is_set` must judge by the value alone: once it has refused one and nothing is left that
    /// could write another, the run ends as a deadlock.
    #[track_caller]
    pub fn until<T: Pod>(
        &mut self,
        flag: Buffer<T>,
        index: usize,
        mut is_set: impl FnMut(T) -> bool,
    ) -> impl Future<Output = T> {
        let (address, line) = (flag.address_of("poll", index, 1), Line::caller());
        if address + size_of::<T>() > self.memory_bytes {
            foreign_buffer();
        }
        let mut wait = Wait::Nothing;
        async move {
            loop {
                self.spend(self.shared.config.sync_cycles, Cause::Pause, line);
                self.block(wait, line).await;
                let from = self.access::<true>(address, size_of::<T>()).cast::<Unaligned<T>>();
                self.alarm = self.probe.poll(self.clock, address, size_of::<T>(), line);
                // SAFETY: `access` checked the range, and any bytes make a valid `T`.
                let value = unsafe { (*from).0 };
                if is_set(value) {
                    return value;
                }
                wait = Wait::Flag { buffer: flag.origin, index };
            }
        }
    }

    /// Spends `cycles` (one at least) and lets the other cores catch up. A loop that polls memory
    /// must await this, or it never sees what others write.
    #[track_caller]
    pub fn pause(&mut self, cycles: u32) -> impl Future<Output = ()> {
        self.spend(cycles.max(1).into(), Cause::Pause, Line::caller());
        self.block(Wait::Nothing, Line::caller())
    }

    /// The chip's cycle count once this core's work so far has been done.
    #[track_caller]
    pub fn now(&mut self) -> impl Future<Output = u64> {
        let line = Line::caller();
        async move {
            self.clock += 1;
            self.block(Wait::Nothing, line).await;
            self.shared.time.get()
        }
    }
}
