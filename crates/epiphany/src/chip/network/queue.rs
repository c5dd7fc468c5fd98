//! The messages in flight, in order of arrival and, among equals, of sending.

use std::collections::BTreeMap;

use super::Message;
use crate::chip::NEVER;

/// Nearly all messages arrive within this many cycles, each of which has a list of its own.
const SLOTS: u64 = u64::BITS as u64;

/// A message, and the node that it goes to.
type Addressed = (u16, Message);

/// A calendar queue.
pub(in crate::chip) struct Queue {
    /// By the cycle of arrival, going round, with a bit for each list that is not all taken.
    slots: [Vec<Addressed>; SLOTS as usize],
    occupied: u64,
    /// How many messages of the earliest list have been taken.
    taken: usize,
    /// The messages with longer journeys, by their arrival and then a serial number. Each was sent
    /// before any in `slots` that arrives with it.
    distant: BTreeMap<(u64, u64), Addressed>,
    serial: u64,
    last_distant: Option<Addressed>,
    /// The earliest arrivals in `slots` and in `distant`.
    earliest: [u64; 2],
}

impl Default for Queue {
    fn default() -> Self {
        let (slots, distant) = (std::array::from_fn(|_| Vec::new()), BTreeMap::new());
        Self {
            slots,
            occupied: 0,
            taken: 0,
            distant,
            serial: 0,
            last_distant: None,
            earliest: [NEVER; 2],
        }
    }
}

impl Queue {
    #[inline]
    pub fn next_arrival(&self) -> u64 {
        self.earliest[0].min(self.earliest[1])
    }

    /// Adds a message at cycle `now`. Neither it nor any other may arrive before that.
    #[inline(always)]
    pub fn push(&mut self, now: u64, arrival: u64, node: usize, message: Message) {
        if arrival - now < SLOTS {
            let slot = &mut self.slots[(arrival % SLOTS) as usize];
            if self.occupied >> (arrival % SLOTS) & 1 == 0 {
                slot.clear();
            }
            slot.push((node as u16, message));
            self.occupied |= 1 << (arrival % SLOTS);
            self.earliest[0] = self.earliest[0].min(arrival);
        } else {
            self.push_distant(arrival, (node as u16, message));
        }
    }

    fn push_distant(&mut self, arrival: u64, message: Addressed) {
        self.serial += 1;
        self.distant.insert((arrival, self.serial), message);
        self.earliest[1] = self.earliest[1].min(arrival);
    }

    /// Takes the next message, of which there must be one.
    #[inline(always)]
    pub fn pop(&mut self) -> &Addressed {
        let [near, far] = self.earliest;
        if far <= near {
            return self.pop_distant();
        }
        let (slot, index) = (&self.slots[(near % SLOTS) as usize], self.taken);
        self.taken += 1;
        if self.taken == slot.len() {
            (self.taken, self.occupied) = (0, self.occupied & !(1 << (near % SLOTS)));
            let wait = self.occupied.rotate_right((near % SLOTS) as u32).trailing_zeros();
            self.earliest[0] = if self.occupied == 0 { NEVER } else { near + u64::from(wait) };
        }
        &slot[index]
    }

    fn pop_distant(&mut self) -> &Addressed {
        let (_, message) = self.distant.pop_first().expect("a message is on its way");
        self.earliest[1] = self.distant.first_key_value().map_or(NEVER, |(key, _)| key.0);
        self.last_distant.insert(message)
    }

    /// Drops the replies to the loads of `node`, at cycle `now`.
    pub fn drop_replies(&mut self, now: u64, node: usize) {
        let mut all = Vec::new();
        while self.next_arrival() != NEVER {
            all.push((self.next_arrival(), *self.pop()));
        }
        for (arrival, (to, message)) in all {
            let to = usize::from(to);
            if to != node || !matches!(message, Message::Reply(_)) {
                self.push(now, arrival, to, message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_in_order_of_arrival_and_then_of_sending() {
        let (mut random, mut queue) = (fastrand::Rng::with_seed(1), Queue::default());
        let (mut plain, mut now) = (Vec::new(), 0);
        for serial in 0..50_000 {
            if plain.is_empty() || random.u8(..100) < 49 {
                let arrival = now + random.u64(..[4, 70, 200][serial as usize % 3]);
                queue.push(now, arrival, 0, Message::Reply(serial));
                plain.push((arrival, serial));
                plain.sort_unstable();
                continue;
            }
            let (arrival, first) = plain.remove(0);
            assert_eq!(queue.next_arrival(), arrival);
            assert!(matches!(queue.pop(), &(0, Message::Reply(got)) if got == first));
            now = arrival;
        }
    }
}
