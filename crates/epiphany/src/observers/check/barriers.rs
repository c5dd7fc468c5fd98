//! Tells a software barrier from a plain flag by what the cores do.
//!
//! A barrier acts as a fence: the writes before it are taken to have arrived, as nearly every
//! program assumes. What marks a barrier is that both sides wait. A core stores a *signal* that it
//! has come, and goes on only when it has polled the signals of the others. That shows in two ways.
//!
//! - A core *answers* another that has signalled and now waits, as the root of a central or tree
//!   barrier does, or the last to raise a counter. All that it knew after its poll is fenced.
//! - Two signals *cross*: a core polls one that was sent before its own had been seen. They are
//!   between the same two cores, or are made by the same instruction and complete the core's news of
//!   the whole group, as in the last round of a dissemination barrier.
//!
//! A request and its reply do not cross, and the reply's data is written after the request was
//! seen. So data that is sent apart from its flag is still found.

use corefield_observe::check::{At, VectorClock};
use rustc_hash::FxHashMap;

use super::{Checker, calls::Context};
use crate::{isa::Op, layout::OFFSET_MASK};

/// The widest store that is taken for a signal.
const MAX_SIGNAL_BYTES: u8 = 4;

/// What one core has signalled and polled.
#[derive(Default)]
pub(super) struct Handshake {
    /// Its latest store that others may wait for, and the latest to each other core, by node.
    last_signal: Option<At>,
    sent: FxHashMap<usize, At>,
    /// All that it knew after its last poll, until that is fenced.
    acquired: Option<VectorClock>,
    /// The signals that have crossed one of its own since it last stored to another's memory.
    /// They are fenced, but may still be answered, since a root's data can cross a signal too.
    crossed: Vec<At>,
    /// Whether it has stored to another's memory since that poll.
    has_sent_since: bool,
}

impl Checker {
    fn fence(&mut self, node: usize, clock: VectorClock) {
        self.cores[node].handshake.acquired = None;
        self.detector.acquire(self.cores[node].actor, &clock.fenced());
    }

    /// The core of `node` is about to make the store `at`, of `size` bytes at a global address.
    pub(super) fn before_store(&mut self, node: usize, at: At, address: u32, size: u8) {
        let owner = self.layout.node(address >> 20);
        let handshake = &self.cores[node].handshake;
        if handshake.acquired.is_some() && size <= MAX_SIGNAL_BYTES {
            // A slow core may have signalled, and not yet begun to wait.
            let presumed = owner.filter(|&owner| owner != node && !handshake.has_sent_since);
            let waiter = self.waiter_at(node, address).or(presumed);
            let signal = waiter.and_then(|waiter| self.cores[waiter].handshake.last_signal);
            let Handshake { acquired, crossed, .. } = &mut self.cores[node].handshake;
            let has_crossed =
                |at: At| crossed.iter().any(|it| (it.actor, it.cycle) == (at.actor, at.cycle));
            let acquired = acquired.take_if(|acquired| {
                signal.is_some_and(|at| acquired.knows_since_fence(at) || has_crossed(at))
            });
            acquired.into_iter().for_each(|acquired| self.fence(node, acquired));
        }
        if owner != Some(node) {
            let handshake = &mut self.cores[node].handshake;
            (handshake.last_signal, handshake.has_sent_since) = (Some(at), true);
            handshake.crossed.clear();
            handshake.sent.extend(owner.map(|owner| (owner, at)));
        }
    }

    /// Another core than `node` whose latest access to a global address polls a flag there.
    fn waiter_at(&mut self, node: usize, address: u32) -> Option<usize> {
        let (_, at) = self.detector.shadow.accesses(address, 1).last()?;
        let waiter = Some(at.actor.index()).filter(|&it| it != node && it < self.cores.len())?;
        let insn = self.memory.fetch(self.cores[waiter].id, Context::of(at.location).1)?;
        (matches!(insn.op, Op::Load(_)) && self.is_poll(at, address)).then_some(waiter)
    }

    /// The core of `node` has polled the word at a global address, and now follows its writer.
    pub(super) fn after_poll(&mut self, node: usize, address: u32, is_lock: bool) {
        let actor = self.cores[node].actor;
        let from_core = |write: &At| write.actor != actor && write.actor.index() < self.cores.len();
        let Some(write) = self.detector.shadow.last_write(address).filter(from_core) else {
            return;
        };
        let acquired = self.detector.release(actor);
        // A store to the writer's own memory proves to be a signal only now.
        let signal = &mut self.cores[write.actor.index()].handshake.last_signal;
        *signal = signal.filter(|later| later.cycle > write.cycle).or(Some(write));
        if !is_lock && self.have_crossed(node, write, address, &acquired) {
            let crossed = &mut self.cores[node].handshake.crossed;
            crossed.retain(|earlier| earlier.actor != write.actor);
            crossed.push(write);
            return self.fence(node, acquired);
        }
        let handshake = &mut self.cores[node].handshake;
        (handshake.acquired, handshake.has_sent_since) = (Some(acquired), is_lock);
    }

    /// Whether the signal `write`, at a global address, has crossed one from the core of `node`.
    fn have_crossed(
        &mut self,
        node: usize,
        write: At,
        address: u32,
        acquired: &VectorClock,
    ) -> bool {
        let posted = self.detector.post_earlier(write);
        let published = self.detector.arrival(&posted);
        let core = &mut self.cores[node];
        if core.handshake.sent.remove(&write.actor.index()).is_some_and(|own| !published.knows(own))
        {
            return true;
        }
        // Where each core polls the others' memory, its own flag is at the same place in its own.
        let own_flag = self.detector.shadow.last_write(core.id << 20 | address & OFFSET_MASK);
        let pc = |at: At| Context::of(at.location).1;
        let mut own = [core.handshake.last_signal, own_flag].into_iter().flatten();
        own.any(|own| own.actor == core.actor && pc(own) == pc(write) && !published.knows(own))
            && self
                .memory
                .work_group(node)
                .into_iter()
                .all(|other| acquired.knows_any_since_fence(self.cores[other].actor))
    }
}
