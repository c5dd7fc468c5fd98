//! What LEONs and SHAVEs have in common: a clock, a way into memory, DMA and synchronisation.
//!
//! A task runs ahead of the rest of the chip, on a clock of its own, until it awaits. What it did
//! reaches the engine as [`Action`]s: stretches of work with the traffic they caused, and the events
//! between them. Every load and store passes through [`Processor::read`] or [`Processor::write`],
//! and every event through [`Processor::post`].

mod signals;

use std::{future::poll_fn, hint, mem, rc::Rc, task::Poll};

use bytemuck::Pod;

use crate::{
    config::{CoreId, MAX_TILES},
    engine::{Action, Demands, Resource, Shared, Wait},
    fault::{FaultKind, Line, raise},
    observers::{Cause, Probe, Signal, SyncObject, Taint},
};

const MAX_ACTIONS_BETWEEN_AWAITS: usize = 1 << 19;
/// A tile's port is 64 bits wide, and a narrower access takes all of it.
const PORT_BYTES: usize = 8;

/// Unlike `read_unaligned`, going through this adds no checks to builds with debug assertions.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// The abilities that a [`Leon`](crate::Leon) and a [`Shave`](crate::Shave) share. Both
/// dereference to it.
pub struct Processor {
    pub(crate) shared: Rc<Shared>,
    pub(crate) id: CoreId,
    /// The task's own clock. It leaves out waits and contention.
    pub(crate) clock: u64,
    /// The clock's reading at the last action that was posted.
    posted: u64,
    /// From this reading on, loads, stores and branches call the probe.
    alarm: u64,
    pub(crate) probe: Box<Probe>,
    /// The line of the last action, or else the one that started the task.
    last_line: Line,
    memory: *mut u8,
    /// The bytes of CMX and of the allocated part of DDR.
    memory_bytes: usize,
    cmx_bytes: usize,
    ddr_latency: u64,
    tile_shift: u32,
    /// 64-bit words asked of each CMX tile since the last action.
    pub(crate) tile_traffic: [u32; MAX_TILES],
    pub(crate) ddr_traffic: u64,
    pub(crate) accesses: u64,
}

impl Processor {
    pub(crate) fn new(shared: Rc<Shared>, id: CoreId, started: Line) -> Self {
        let cmx = shared.config.cmx;
        let memory = &shared.hardware.memory;
        assert!(memory.len() >= cmx.bytes());
        let mut probe = Box::new(Probe::new(Rc::clone(&shared), shared.config.position(id)));
        Self {
            id,
            clock: 0,
            posted: 0,
            alarm: probe.resume(0),
            probe,
            last_line: started,
            memory: memory.as_ptr(),
            memory_bytes: memory.len(),
            cmx_bytes: cmx.bytes(),
            ddr_latency: shared.config.ddr_latency,
            tile_shift: cmx.tile_shift,
            tile_traffic: [0; MAX_TILES],
            ddr_traffic: 0,
            accesses: 0,
            shared,
        }
    }

    /// Which LEON or SHAVE this is, from 0.
    pub fn index(&self) -> usize {
        let (CoreId::Leon(index) | CoreId::Shave(index)) = self.id;
        index
    }

    /// The number of SHAVEs on the chip.
    pub fn shave_count(&self) -> usize {
        self.shared.config.shaves
    }

    /// Suspends the task until the engine has applied all its actions and `wait` is over.
    pub(crate) async fn block(&mut self, wait: Wait, line: Line) {
        self.post(Action::Wait(wait, line), line);
        let mut suspended = false;
        poll_fn(
            |_| if mem::replace(&mut suspended, true) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
        wait.acquires().inspect(|&object| self.signal(Signal::Acquire, object));
        self.alarm = self.probe.resume(self.clock);
    }

    /// Spends `cycles` on a call to the rest of the chip.
    pub(crate) fn spend(&mut self, cycles: u64, cause: Cause, line: Line) {
        self.last_line = line;
        if self.shared.hardware.observers.profiler.is_some() {
            self.probe.close(self.clock, line);
            self.probe.sample(self.clock + cycles, line, cause);
        }
        self.clock += cycles;
    }

    /// Tells the observers that this core releases or acquires `object`.
    #[inline]
    pub(crate) fn signal(
        &self,
        kind: fn(usize, SyncObject) -> Signal<'static>,
        object: SyncObject,
    ) {
        self.shared.hardware.signal(kind(self.probe.core, object));
    }

    /// Tells the engine of the work done since the last action, and then of `action`.
    pub(crate) fn post(&mut self, action: Action, line: Line) {
        self.last_line = line;
        self.post_work(matches!(action, Action::Wait(Wait::Nothing | Wait::Flag { .. }, _)));
        let mut actions = self.shared.actions.borrow_mut();
        actions.push(action);
        if actions.len() > MAX_ACTIONS_BETWEEN_AWAITS {
            drop(actions);
            let message = "the task keeps starting transfers or tasks and never waits for one";
            crate::Fault::at(FaultKind::Limit, line, message).raise();
        }
    }

    fn post_work(&mut self, pauses: bool) {
        if let Some(mut checker) = self.shared.hardware.observers.checker() {
            checker.flush(self.probe.core, pauses);
        }
        self.probe.close(self.clock, self.last_line);
        let cycles = self.clock - mem::replace(&mut self.posted, self.clock);
        if cycles == 0 {
            return;
        }
        let mut demands = Demands::new();
        let tiles = &mut self.tile_traffic[..self.cmx_bytes >> self.tile_shift];
        // Most tiles are untouched, and a group of them is ruled out in one vector operation.
        for (group, words) in tiles.chunks_mut(16).enumerate() {
            if words.iter().fold(0, |any, &count| any | count) == 0 {
                continue;
            }
            for (tile, count) in (group * 16..).zip(words).filter(|(_, count)| **count != 0) {
                let bytes = f64::from(mem::take(count)) * PORT_BYTES as f64;
                demands.push((Resource::tile(tile), bytes));
            }
        }
        if self.ddr_traffic != 0 {
            self.shared.hardware.usage.borrow_mut().ddr_bytes += self.ddr_traffic;
            demands.push((Resource::DDR, mem::take(&mut self.ddr_traffic) as f64));
        }
        self.shared.actions.borrow_mut().push(Action::Work { cycles, demands });
    }

    /// A branch on the first `bytes` of a register with this taint. Stops the task if it must.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn note_branch(&mut self, taint: Taint, bytes: usize) {
        if self.clock >= self.alarm {
            self.alarm = self.probe.branch(self.clock, taint, bytes);
        }
    }

    /// Loads a value, and gives its taint.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn read<T: Pod, const ON_LEON: bool>(&mut self, address: usize) -> (T, Taint) {
        // A LEON's load goes to its cache, and the LEON counts the traffic of a miss.
        let from = match ON_LEON {
            true => self.locate(address, size_of::<T>()),
            false => self.access::<false>(address, size_of::<T>()),
        };
        let from = from.cast::<Unaligned<T>>();
        let mut taint = Taint::NONE;
        if self.clock >= self.alarm {
            (self.alarm, taint) = self.probe.load::<ON_LEON>(self.clock, address, size_of::<T>());
        }
        // SAFETY: `locate` checked the range, and any bytes make a valid `T`.
        (unsafe { (*from).0 }, taint)
    }

    /// Stores a value.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn write<T: Pod, const ON_LEON: bool>(
        &mut self,
        address: usize,
        value: T,
        taint: Taint,
    ) {
        let to = self.access::<ON_LEON>(address, size_of::<T>()).cast::<Unaligned<T>>();
        // SAFETY: `access` checked the range, and the memory is made of cells on this thread.
        unsafe { (*to).0 = value }
        if self.clock >= self.alarm {
            self.alarm = self.probe.store(self.clock, address, size_of::<T>(), taint);
        }
    }

    /// Like [`Processor::locate`], for an access that goes to memory. A SHAVE's pipeline is
    /// scheduled in advance, so all of it stalls for an access to DDR.
    #[inline(always)]
    #[track_caller]
    fn access<const ON_LEON: bool>(&mut self, address: usize, bytes: usize) -> *mut u8 {
        if !ON_LEON && address.wrapping_add(bytes) <= self.cmx_bytes {
            self.accesses = self.accesses.wrapping_add(1);
            self.count_cmx_traffic(address, bytes);
            // All of CMX lies within the memory.
            return self.memory.wrapping_add(address);
        }
        if !ON_LEON {
            hint::cold_path();
            self.clock = self.clock.wrapping_add(self.ddr_latency);
        }
        let pointer = self.locate(address, bytes);
        self.count_traffic(address, bytes);
        pointer
    }

    /// Checks and counts one access, and gives a pointer that is valid for `bytes`.
    #[inline(always)]
    #[track_caller]
    fn locate(&mut self, address: usize, bytes: usize) -> *mut u8 {
        // A buffer's addresses are below 2^32, so the sum cannot wrap.
        if address.wrapping_add(bytes) > self.memory_bytes {
            foreign_buffer();
        }
        self.accesses = self.accesses.wrapping_add(1);
        // `shared` keeps the memory alive and at one size.
        self.memory.wrapping_add(address)
    }

    /// Asks the memory that holds `address` for `bytes`, and tells whether that is DDR.
    #[inline(always)]
    pub(crate) fn count_traffic(&mut self, address: usize, bytes: usize) -> bool {
        let is_in_ddr = address >= self.cmx_bytes;
        if is_in_ddr {
            self.ddr_traffic = self.ddr_traffic.wrapping_add(bytes as u64);
        } else {
            self.count_cmx_traffic(address, bytes);
        }
        is_in_ddr
    }

    #[inline(always)]
    pub(crate) fn count_cmx_traffic(&mut self, address: usize, bytes: usize) {
        let tile = address.wrapping_shr(self.tile_shift) % MAX_TILES;
        let words = bytes.div_ceil(PORT_BYTES) as u32;
        self.tile_traffic[tile] = self.tile_traffic[tile].wrapping_add(words);
    }
}

/// Posts the task's last stretch of work, whether it ended or faulted.
impl Drop for Processor {
    fn drop(&mut self) {
        self.post_work(false);
        self.shared.hardware.usage.borrow_mut().core(self.id).operations.load_store +=
            self.accesses;
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn foreign_buffer() -> ! {
    raise(FaultKind::Misuse, format_args!("the buffer does not belong to this chip"))
}
