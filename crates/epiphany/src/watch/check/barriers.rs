//! Tells a barrier from a plain flag by what the cores do.
//!
//! The writes before a barrier are taken to have arrived, as nearly every program assumes. What
//! marks a barrier is that both sides wait: a core signals that it has come, and goes on only when
//! it has heard that the others have. That shows in one of two ways.
//!
//! - A core *answers* another that has signalled and now waits, as the gatherer of a central or tree
//!   barrier does, or the last to raise a counter. What it knew when it heard the signal is settled.
//! - Two signals *cross*: a core hears one that was sent before its own had been heard. They are
//!   between the same two cores, or are made by the same instruction and complete the core's news of
//!   the whole group, as in the last round of a dissemination barrier.
//!
//! A request and its reply do not cross, and the reply's data is written after the request was
//! heard. So data that is sent apart from its flag is still found.

use corefield_observe::check::{At, Signal, Wait};
use rustc_hash::FxHashMap;

use super::{Checker, calls::Context, code};
use crate::{Board, isa::Op, layout::OFFSET_MASK};

/// The widest store that is taken for a signal.
const MAX_SIGNAL_BYTES: u8 = 4;

/// What one core has signalled and heard.
#[derive(Default)]
pub(super) struct Meeting {
    /// Its latest store that others may wait for, and the latest to each other core, by node.
    last_signal: Option<At>,
    sent: FxHashMap<usize, At>,
    /// All that it knew after its last wait, until that is settled.
    heard: Option<Signal>,
    /// The signals that have crossed one of its own since it last stored to another's memory.
    /// They are settled, but may still be answered: a gatherer's data can cross a signal too.
    crossed: Vec<At>,
    /// Whether it has stored to another's memory since that wait.
    has_sent_since: bool,
}

impl Checker {
    fn settle(&mut self, node: usize, signal: Signal) {
        self.cores[node].meeting.heard = None;
        self.detector.acquire(self.cores[node].actor, &signal.settled());
    }

    /// The core of `node` is about to make the store `at`, of `size` bytes at a global address.
    pub(super) fn before_store(
        &mut self,
        board: &Board,
        node: usize,
        at: At,
        address: u32,
        size: u8,
    ) {
        let owner = board.layout().node(address >> 20);
        let meeting = &self.cores[node].meeting;
        if meeting.heard.is_some() && size <= MAX_SIGNAL_BYTES {
            // A slow core may have signalled, and not yet begun to wait.
            let presumed = owner.filter(|&owner| owner != node && !meeting.has_sent_since);
            let waiter = self.waiter_at(board, node, address).or(presumed);
            let signal = waiter.and_then(|waiter| self.cores[waiter].meeting.last_signal);
            let Meeting { heard, crossed, .. } = &mut self.cores[node].meeting;
            let has_crossed =
                |at: At| crossed.iter().any(|it| (it.actor, it.cycle) == (at.actor, at.cycle));
            let heard = heard
                .take_if(|heard| signal.is_some_and(|at| heard.has_news_of(at) || has_crossed(at)));
            heard.into_iter().for_each(|heard| self.settle(node, heard));
        }
        if owner != Some(node) {
            let meeting = &mut self.cores[node].meeting;
            (meeting.last_signal, meeting.has_sent_since) = (Some(at), true);
            meeting.crossed.clear();
            meeting.sent.extend(owner.map(|owner| (owner, at)));
        }
    }

    /// Another core than `node` whose latest access to a global address polls a flag there.
    fn waiter_at(&mut self, board: &Board, node: usize, address: u32) -> Option<usize> {
        let (_, at) = self.detector.accesses(address, 1).last()?;
        let waiter = Some(at.actor.index()).filter(|&it| it != node && it < self.cores.len())?;
        let insn = code::fetch(board, self.cores[waiter].id, Context::of(at.site).1)?;
        (matches!(insn.op, Op::Load(_)) && self.judge(board).1.classify(at, address) != Wait::No)
            .then_some(waiter)
    }

    /// The core of `node` has waited for the word at a global address, and has heard from its writer.
    pub(super) fn after_wait(&mut self, board: &Board, node: usize, address: u32, is_lock: bool) {
        let actor = self.cores[node].actor;
        let from_core = |write: &At| write.actor != actor && write.actor.index() < self.cores.len();
        let Some(write) = self.detector.last_write(address).filter(from_core) else { return };
        let heard = self.detector.release(actor);
        // A store to the writer's own memory proves to be a signal only now.
        let signal = &mut self.cores[write.actor.index()].meeting.last_signal;
        *signal = signal.filter(|later| later.cycle > write.cycle).or(Some(write));
        if !is_lock && self.have_crossed(board, node, write, address, &heard) {
            let crossed = &mut self.cores[node].meeting.crossed;
            crossed.retain(|earlier| earlier.actor != write.actor);
            crossed.push(write);
            return self.settle(node, heard);
        }
        let meeting = &mut self.cores[node].meeting;
        (meeting.heard, meeting.has_sent_since) = (Some(heard), is_lock);
    }

    /// Whether the signal `write`, at a global address, has crossed one from the core of `node`.
    fn have_crossed(
        &mut self,
        board: &Board,
        node: usize,
        write: At,
        address: u32,
        heard: &Signal,
    ) -> bool {
        let posted = self.detector.recall(write);
        let told = self.detector.arrival(&posted);
        let core = &mut self.cores[node];
        if core.meeting.sent.remove(&write.actor.index()).is_some_and(|own| !told.knows(own)) {
            return true;
        }
        // Where each core polls the others' memory, its own flag is at the same place in its own.
        let twin = self.detector.last_write(core.id << 20 | address & OFFSET_MASK);
        let pc = |at: At| Context::of(at.site).1;
        let mut own = [core.meeting.last_signal, twin].into_iter().flatten();
        own.any(|own| own.actor == core.actor && pc(own) == pc(write) && !told.knows(own))
            && board
                .work_group(node)
                .into_iter()
                .all(|other| heard.has_news_from(self.cores[other].actor))
    }
}
