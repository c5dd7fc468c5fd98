//! What stays on the chip from one run to the next: weights, and state such as a decoder's cache.
//!
//! A plan names such a buffer with a [`Resident`], so different plans can share it. Each has its
//! home in DDR, and as many as leave the plan room to work have a copy in OCM too.

use std::{cell::Cell, collections::HashMap, rc::Rc};

use corefield_epu::{Epu, Error, Result};

use super::{
    memory::Held,
    residency::{self, Candidate},
};
use crate::{
    format::Words,
    plan::{ArrayPlan, Buffer, Resident, Role},
    view::View,
};

/// The place in OCM that a resident buffer keeps between runs.
pub(super) struct Pinned {
    pub held: Held,
    /// A constant is fetched when a step first wants it, as it would be with no session.
    pub is_filled: Cell<bool>,
}

struct Kept {
    ddr: Held,
    pinned: Option<Rc<Pinned>>,
    is_state: bool,
}

/// The bytes that a session keeps in each memory. What is in OCM has its place in DDR too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Residency {
    pub ddr: usize,
    pub ocm: usize,
}

/// The resident buffers of one chip.
#[derive(Default)]
pub(crate) struct Session {
    kept: HashMap<String, Kept>,
    /// Those in OCM, in the order of their coming. The last are evicted first, so that free OCM stays
    /// in one piece.
    pinned: Vec<String>,
    stays_in_ddr: bool,
    /// Whether the copies in OCM were made by cycles-only runs, and so lack their values.
    is_cycles_only: bool,
}

impl Session {
    /// Makes later runs start with everything in DDR, or lets them keep what fits in OCM.
    pub fn stay_in_ddr(&mut self, stays: bool) {
        self.stays_in_ddr = stays;
    }

    pub fn holds(&self, name: &str) -> bool {
        self.kept.contains_key(name)
    }

    /// A resident buffer's elements, read outside simulated time.
    pub fn peek(&self, name: &str) -> Option<Result<Words>> {
        let Kept { ddr, pinned, is_state } = self.kept.get(name)?;
        Some(pinned.as_ref().filter(|_| *is_state).map_or(ddr, |own| &own.held).peek())
    }

    /// Frees a resident buffer. The next plan that names it starts it afresh.
    pub fn forget(&mut self, name: &str) {
        self.kept.remove(name);
        self.pinned.retain(|own| own != name);
    }

    /// Frees every resident buffer whose name is not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(&str) -> bool) {
        self.kept.retain(|name, _| wanted(name));
        self.pinned.retain(|name| wanted(name));
    }

    /// Gives up the constants' places in OCM, so that a session without state may move to another chip.
    pub fn leave_chip(&mut self) {
        self.kept.values_mut().filter(|kept| !kept.is_state).for_each(|kept| kept.pinned = None);
        self.pinned.retain(|name| self.kept[name].is_state);
    }

    pub fn resident_bytes(&self) -> Residency {
        Residency {
            ddr: self.kept.values().map(|kept| kept.ddr.bytes()).sum(),
            ocm: self.pinned.iter().map(|name| self.kept[name].ddr.bytes()).sum(),
        }
    }

    /// Takes the contents of the plan's resident buffers, and decides which stay in OCM.
    pub(super) fn admit(&mut self, epu: &Epu, plan: &mut ArrayPlan) -> Result<()> {
        let mut residents: Vec<_> = plan.residents.iter().collect();
        residents.sort_unstable_by_key(|&(&buffer, _)| buffer);
        for (&buffer, resident) in residents {
            self.take_in(epu, resident, &mut plan.buffers[buffer])?;
        }
        if std::mem::replace(&mut self.is_cycles_only, epu.cycles_only()) != epu.cycles_only()
            || self.stays_in_ddr
        {
            self.evict_down_to(epu, 0)?;
        }
        if self.stays_in_ddr { Ok(()) } else { self.settle(epu, plan) }
    }

    fn take_in(&mut self, epu: &Epu, resident: &Resident, buffer: &mut Buffer) -> Result<()> {
        let Resident { name, role } = resident;
        let (length, reach, is_state) = match role {
            Role::Constant => (buffer.length, buffer.length, false),
            Role::State { capacity, window: None } => (*capacity, buffer.length, true),
            Role::State { capacity, window: Some(view) } => (*capacity, view.span().end, true),
        };
        let contents = buffer.contents.take();
        if !self.holds(name) {
            let ddr = match contents {
                Some(words) => Held::from_words(words, false)?,
                None if is_state => Held::new(epu, buffer.storage, length, false)?,
                None => return Err(Error::argument(format!("no plan has filled `{name}`"))),
            };
            self.kept.insert(name.clone(), Kept { ddr, pinned: None, is_state });
        }
        let kept = &self.kept[name];
        let found = (kept.ddr.storage().bits(), kept.ddr.len(), kept.is_state);
        if found != (buffer.storage.bits(), length, is_state) || reach > length {
            return Err(Error::argument(format!(
                "the plan takes {reach} of {length} elements of {} bits from `{name}`, which has {} of \
                 {} bits",
                buffer.storage.bits(),
                found.1,
                found.0,
            )));
        }
        Ok(())
    }

    /// Evicts what the plan needs the room of, or else fills the room that it leaves.
    fn settle(&mut self, epu: &Epu, plan: &ArrayPlan) -> Result<()> {
        let mut candidates = residency::candidates(plan, |name| self.kept[name].ddr.bytes());
        candidates.retain(|candidate| self.kept[candidate.name].pinned.is_none());
        let budget = residency::budget(epu, plan, self.pinned_bytes(), &candidates);
        self.evict_down_to(epu, budget)?;
        let mut room = budget - self.pinned_bytes();
        for Candidate { name, bytes, layer, .. } in candidates {
            if bytes > room || bytes > epu.largest_free_ocm() {
                continue;
            }
            room -= bytes;
            let kept = self.kept.get_mut(name).expect("every candidate has been taken in");
            epu.name_next_tensor(if kept.is_state { "state" } else { "resident weights" }, layer);
            let held = Held::new(epu, kept.ddr.storage(), kept.ddr.len(), true)?;
            if kept.is_state {
                kept.ddr.transfer_to(epu, &held)?;
            }
            kept.pinned = Some(Rc::new(Pinned { held, is_filled: Cell::new(kept.is_state) }));
            self.pinned.push(name.to_owned());
        }
        Ok(())
    }

    fn pinned_bytes(&self) -> usize {
        self.pinned.iter().map(|name| residency::aligned(self.kept[name].ddr.bytes())).sum()
    }

    fn evict_down_to(&mut self, epu: &Epu, budget: usize) -> Result<()> {
        let mut bytes = self.pinned_bytes();
        while let Some(name) = self.pinned.pop_if(|_| bytes > budget) {
            let kept = self.kept.get_mut(&name).expect("whatever is pinned is kept");
            bytes -= residency::aligned(kept.ddr.bytes());
            if let Some(pinned) = kept.pinned.take().filter(|_| kept.is_state) {
                pinned.held.transfer_to(epu, &kept.ddr)?;
            }
        }
        Ok(())
    }

    /// The elements that a plan's buffer of `length` stands for, where they are now, and the place
    /// in OCM that they have yet to be fetched to. If they `steer` addresses, a cycles-only run
    /// loads them.
    pub(super) fn find(
        &self,
        Resident { name, role }: &Resident,
        length: usize,
        steer: bool,
    ) -> Result<(Held, Option<Rc<Pinned>>)> {
        let Kept { ddr, pinned, .. } = &self.kept[name];
        if steer {
            ddr.mark_steering();
        }
        let (held, waiting) = match pinned {
            Some(pinned) if pinned.is_filled.get() => (&pinned.held, None),
            _ => (ddr, pinned.clone()),
        };
        let held = match role {
            Role::Constant => held.clone(),
            Role::State { window: Some(window), .. } => held.view(window)?,
            Role::State { window: None, .. } => held.view(&View::dense(&[length]))?,
        };
        Ok((held, waiting))
    }
}
