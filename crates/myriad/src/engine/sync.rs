//! Mutexes and mailboxes. Waiting cores are served in the order in which they came.

use std::collections::VecDeque;

use super::{Engine, grow_to};
use crate::{
    fault::{Fault, FaultKind, Line},
    observers::{Signal, SyncObject},
    sync::Message,
};

#[derive(Default)]
pub(super) struct MutexState {
    /// The holder and then those that wait, each with the line at which it asked.
    pub claims: VecDeque<(usize, Line)>,
}

#[derive(Default)]
pub(super) struct MailboxState {
    /// The messages in the mailbox, followed by one for each of `senders`.
    messages: VecDeque<Message>,
    senders: VecDeque<usize>,
    receivers: VecDeque<usize>,
}

impl Engine<'_> {
    pub(super) fn try_lock(&mut self, core: usize, mutex: usize, line: Line) -> bool {
        let claims = &mut grow_to(&mut self.mutexes, mutex).claims;
        claims.push_back((core, line));
        claims.len() == 1
    }

    pub(super) fn unlock(&mut self, core: usize, mutex: usize, line: Line) -> Result<(), Fault> {
        let claims = &mut grow_to(&mut self.mutexes, mutex).claims;
        if claims.pop_front().is_none_or(|(holder, _)| holder != core) {
            let message = format!("it unlocks mutex {mutex}, which it does not hold");
            return Err(Fault::at(FaultKind::Misuse, line, message));
        }
        if let Some(&(next, _)) = claims.front() {
            self.wake(next);
        }
        Ok(())
    }

    pub(super) fn try_send(&mut self, core: usize, index: usize, message: Message) -> bool {
        let (depth, mailbox) =
            (self.shared.config.mailbox_depth, grow_to(&mut self.mailboxes, index));
        let receiver = mailbox.receivers.pop_front();
        let fits = receiver.is_some() || mailbox.messages.len() < depth;
        self.shared.hardware.signal(Signal::Release(core, SyncObject::Message(index)));
        if fits {
            self.shared.hardware.signal(Signal::Acquire(core, SyncObject::Slot(index)));
        }
        if let Some(receiver) = receiver {
            self.signal_receipt(receiver, index);
            self.cores[receiver].delivery = message;
            self.wake(receiver);
            return true;
        }
        mailbox.messages.push_back(message);
        if !fits {
            mailbox.senders.push_back(core);
        }
        fits
    }

    pub(super) fn try_receive(&mut self, core: usize, index: usize) -> bool {
        let mailbox = grow_to(&mut self.mailboxes, index);
        let Some(message) = mailbox.messages.pop_front() else {
            mailbox.receivers.push_back(core);
            return false;
        };
        self.cores[core].delivery = message;
        let sender = mailbox.senders.pop_front();
        self.signal_receipt(core, index);
        if let Some(sender) = sender {
            self.shared.hardware.signal(Signal::Acquire(sender, SyncObject::Slot(index)));
            self.wake(sender);
        }
        true
    }

    fn signal_receipt(&self, core: usize, mailbox: usize) {
        self.shared.hardware.signal(Signal::Release(core, SyncObject::Slot(mailbox)));
        self.shared.hardware.signal(Signal::Acquire(core, SyncObject::Message(mailbox)));
    }
}
