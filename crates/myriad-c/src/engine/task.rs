//! Runs one function on one core, and does for its code whatever needs the rest of the chip.

use std::{future::poll_fn, mem, ptr, rc::Rc};

use corefield_fabric::SourceLine;
use corefield_myriad::{
    Fault, FaultKind,
    compiled::{Spin, Taint},
};
use corefield_myriad_ir::{Callee, FunctionId, Operation};
use corosensei::{Coroutine, CoroutineResult};

use super::{Context, Site, arithmetic::truncate, context::Request, spin};
use crate::{Core, Cpu, Image, Stop, address_space::GRANULE};

/// Code lets the other cores catch up once it has run this many scheduled cycles, at its next
/// backward jump, call or return. It is part of the model: traffic is spread evenly over a stretch.
const QUANTUM: i64 = 1 << 16;

pub(crate) struct Task<'a> {
    image: &'a Rc<Image>,
    cpu: Cpu<'a>,
    context: &'a Rc<Context>,
    coroutine: Option<Coroutine<(), Request, ()>>,
    /// Whether memory may have been written since the task last waited.
    has_written: bool,
    spin: Option<Spin>,
    /// The chip's count of changes to memory when the last quantum ended.
    changes: Option<u64>,
}

impl<'a> Task<'a> {
    pub fn new(image: &'a Rc<Image>, mut cpu: Cpu<'a>, context: &'a Rc<Context>) -> Self {
        let (port, loaded) = (cpu.processor().port(), &image.loaded);
        let (memory, parameters) = (port.memories().as_ptr(), &loaded.parameters);
        let bytes =
            [parameters.cmx_bytes, parameters.ddr_bytes, GRANULE].map(|bytes| bytes as usize);
        if memory.len() < bytes.iter().sum() || context.port.borrow().is_some() {
            let message = "the program is not loaded on this chip, or already runs on this core";
            Fault::new(FaultKind::Misuse, message).raise();
        }
        context.memory.set(memory.cast::<u8>().wrapping_sub(loaded.space.origin as usize));
        context.port.replace(Some(port));
        Self { image, cpu, context, coroutine: None, has_written: true, spin: None, changes: None }
    }

    pub async fn run(mut self, id: FunctionId, arguments: &[u128]) -> Vec<u128> {
        let context = self.context;
        self.start(id, arguments);
        let results = loop {
            match self.coroutine.as_mut().expect("it has started").resume(()) {
                CoroutineResult::Yield(Request::Turn) => _ = self.take_turn().await,
                CoroutineResult::Yield(Request::Quantum { stationary }) => {
                    self.look_for_spin(stationary);
                    self.take_turn().await;
                    self.refuel();
                }
                CoroutineResult::Yield(Request::Service) => match self.serve().await {
                    Ok(()) => {}
                    Err(Stop::EndTask) => break Vec::new(),
                    Err(Stop::Fault(fault)) => fault.raise(),
                    Err(Stop::Exit(status)) => {
                        self.image.status.set(Some(status));
                        self.cpu.processor().exit(context.line()).await;
                    }
                },
                CoroutineResult::Yield(Request::Fault(kind, message)) => {
                    // Another core may fault sooner, or print first.
                    self.spin = None;
                    Fault::at(kind, self.take_turn().await, message).raise()
                }
                CoroutineResult::Return(()) => {
                    context.site.set(Site::entry(id));
                    self.report();
                    let results = context.loaded.function(id).results.iter().zip(&context.slots);
                    break results.map(|(&kind, slot)| truncate(slot.get(), kind)).collect();
                }
            }
        };
        context.port().set_call_stack(None);
        results
    }

    fn start(&mut self, id: FunctionId, arguments: &[u128]) {
        let context = Rc::clone(self.context);
        context.site.set(Site::entry(id));
        context.top.set(0);
        if let Err(fault) = context.reset_stack().and_then(|()| context.admit(id)) {
            Fault::at(fault.kind(), context.line(), &fault).raise();
        }
        for index in 0..context.loaded.function(id).blocks[0].parameters.len() {
            context.slots[index].set(arguments.get(index).copied().unwrap_or(0));
            context.slot_taints[index].set(Taint::NONE);
        }
        self.refuel();
        let stack = context.host_stack.take().expect("no other task is running on this core");
        let address = Rc::as_ptr(&context);
        self.coroutine = Some(Coroutine::with_stack(stack, move |yielder, ()| {
            // SAFETY: the task borrows the context, and owns the coroutine. An `Rc` would never be
            // dropped if the coroutine were abandoned.
            let context = unsafe { &*address };
            context.yielder.set(ptr::from_ref(yielder));
            context.loaded.entries(context.kind)[id.0 as usize].get()(context, id.0);
        }));
        self.context.port().set_call_stack(Some(Rc::new(move || context.call_stack())));
    }

    fn refuel(&self) {
        self.context.fuel.set(QUANTUM);
        self.context.reported_fuel.set(QUANTUM);
    }

    /// Tells the chip of the cycles and the traffic since the last report. Gives the present line.
    fn report(&mut self) -> SourceLine {
        let (context, processor) = (self.context, self.cpu.processor());
        let (stalls, has_stored) = context.traffic.report(&context.stalls, processor);
        self.has_written |= has_stored;
        let scheduled = context.reported_fuel.replace(context.fuel.get()) - context.fuel.get();
        let (cycles, line) =
            (scheduled as u64 + stalls + context.trap_cycles.take(), context.line());
        // A stretch may end within a block, so the lines' shares are scaled to its exact length.
        let mut shares: Vec<_> =
            context.profile.borrow_mut().drain().filter(|it| it.1 > 0).collect();
        shares.sort_unstable_by_key(|(line, _)| (line.line(), line.file()));
        let total: u64 = shares.iter().map(|&(_, share)| share).sum();
        let (mut seen, mut given) = (0, 0);
        for (line, share) in shares {
            seen += share;
            let due = (u128::from(cycles) * u128::from(seen) / u128::from(total)) as u64;
            processor.execute(due - mem::replace(&mut given, due), line);
        }
        processor.execute(cycles - given, line);
        line
    }

    /// Lets the other cores catch up. Gives the present line.
    async fn take_turn(&mut self) -> SourceLine {
        let (line, now) = (self.report(), self.context.port().changes());
        self.spin.take_if(|spin| matches!(*spin, Spin::Polls { changes } if changes != now));
        self.cpu.processor().take_turn(line, mem::take(&mut self.has_written), self.spin).await;
        line
    }

    /// At the end of a quantum, finds out whether the code is in a loop that it cannot leave.
    fn look_for_spin(&mut self, stationary: Option<usize>) {
        let (context, changes) = (self.context, self.context.port().changes());
        // No quantum ends within a turn of such a loop, so the last ended before this turn began.
        let is_unchanged = self.changes.replace(changes) == Some(changes);
        let function = context.site.get().function();
        let found = stationary
            .and_then(|header| spin::loop_at(&context.loaded, context.kind, function, header));
        let spin = match found {
            Some(found) if !found.reads => Some(Spin::Endless { writes: found.writes }),
            _ => spin::endless(context)
                .or(found.filter(|_| is_unchanged).map(|_| Spin::Polls { changes })),
        };
        self.spin = spin.or(self.spin);
    }

    async fn serve(&mut self) -> Result<(), Stop> {
        let (context, image) = (self.context, self.image);
        let (site, loaded) = (context.site.get(), &context.loaded);
        let Operation::Call(Callee::Service(service), values) =
            &site.instruction(&loaded.program).operation
        else {
            unreachable!("only the call of a service asks for one")
        };
        let types =
            values.iter().map(|value| loaded.function(site.function()).types[value.0 as usize]);
        let arguments: Vec<_> =
            types.zip(&context.slots).map(|(kind, slot)| truncate(slot.get(), kind)).collect();
        let line = self.take_turn().await;
        let core = Core::new(self.cpu.reborrow(), image, line);
        let mut future = line.stand_in(|| image.services.call(core, *service, &arguments));
        let (is_passive, spin) = (loaded.is_passive[*service as usize], self.spin);
        let poll = poll_fn(|waker| {
            let outcome = line.stand_in(|| future.as_mut().poll(waker));
            if is_passive && outcome.is_pending() {
                context.port().wait_passively(spin);
            }
            outcome
        });
        let result = poll.await?;
        drop(future);
        context.slots[0].set(result);
        context.slot_taints[0].set(Taint::NONE);
        // What the service has posted may yet fault, and the call stack must then be this one.
        self.cpu.processor().take_turn(line, !is_passive, spin.filter(|_| is_passive)).await;
        Ok(())
    }

    /// Adds the operations that have run to the core's account.
    fn count_operations(&mut self) {
        let context = self.context;
        self.cpu.processor().count_usage(|usage| {
            for code in context.loaded.scheduled(context.kind) {
                for (cost, counter) in
                    code.costs.iter().zip(&context.counters[code.first_counter..])
                {
                    let (times, operations) = (counter.take(), &mut usage.operations);
                    for (sum, each) in [
                        (&mut operations.vector, cost.vector),
                        (&mut operations.scalar, cost.scalar),
                        (&mut operations.integer, cost.integer),
                        (&mut operations.compare_move, cost.compare_move),
                        (&mut operations.load_store, cost.load_store),
                        (&mut operations.branch, cost.branch),
                        (&mut usage.flops, cost.flops),
                        (&mut usage.spills, cost.spills),
                    ] {
                        *sum += times * u64::from(each);
                    }
                }
            }
        });
    }
}

/// A task ends here whether it has returned, has faulted, or is cut off by the end of the run.
impl Drop for Task<'_> {
    fn drop(&mut self) {
        if let Some(mut coroutine) = self.coroutine.take() {
            // SAFETY: this abandons the coroutine's frames, since translated ones cannot be unwound.
            // Where code suspends they own nothing, and nothing outside refers to them.
            unsafe { coroutine.force_reset() };
            self.context.host_stack.set(Some(coroutine.into_stack()));
        }
        self.count_operations();
        self.context.report_stack();
        self.context.port.take();
    }
}
