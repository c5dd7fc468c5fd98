//! The interpreter, which defines what a program does and when. It alone serves the observers.

use std::cell::Cell;

use corefield_fabric::SourceLine;
use corefield_myriad::compiled::{Taint, Use};
use corefield_myriad_ir::{
    Access, Callee, Function, FunctionId, Instruction, LineId, Operation, Symbol, Terminator, Value,
};
use corefield_myriad_schedule::Core as Kind;

use super::{
    Code, Context, Site,
    arithmetic::{evaluate, truncate},
    code::cells,
    context::Request,
    spin, taint,
    traffic::{self, MISS, STACK},
};
use crate::loader::function_address;

/// Runs a function, or has it translated if it is worth that.
pub(crate) extern "C-unwind" fn interpret(context: &Context, id: u32) {
    let (loaded, id) = (&*context.loaded, FunctionId(id));
    let (function, code) = (loaded.function(id), loaded.code(context.kind, id));
    if let Some(translation) = loaded.jit.function(context, id, code) {
        loaded.entries(context.kind)[id.0 as usize].set(translation);
        return translation(context, id.0);
    }
    let (base, stack_pointer, site) =
        (context.top.get(), context.stack_pointer.get(), Site::entry(id));
    let top = base + cells(function);
    context.top.set(top);
    if top >= context.frames.len() || context.has_outgrown_host_stack(base) {
        context.refuse_depth(site);
    }
    let frame = context.push(site, code.schedule.frame_bytes);
    if code.schedule.takes_window {
        context.enter_window();
    }
    let (values, taints) =
        (&context.frames[base + 1..top], context.taints.get(base + 1..top).unwrap_or_default());
    let parameters = &loaded.parameters;
    if parameters.is_checked || parameters.is_profiled {
        let caller = context.users_line(site);
        Call::<true> { context, id, function, code, values, taints, frame, caller }.run();
    } else {
        Call::<false> { context, id, function, code, values, taints, frame, caller: None }.run();
    }
    if code.schedule.takes_window {
        context.leave_window();
    }
    context.stack_pointer.set(stack_pointer);
    context.top.set(base);
}

/// A call that is under way.
struct Call<'a, const OBSERVED: bool> {
    context: &'a Context,
    id: FunctionId,
    function: &'a Function,
    code: &'a Code,
    values: &'a [Cell<u128>],
    /// Empty without a checker.
    taints: &'a [Cell<Taint>],
    /// The address of its variables.
    frame: u32,
    /// The user's line that is blamed for the library's lines in it.
    caller: Option<SourceLine>,
}

impl<const OBSERVED: bool> Call<'_, OBSERVED> {
    #[inline]
    fn get(&self, Value(value): Value) -> u128 {
        self.values[value as usize].get()
    }

    #[inline]
    fn is_checked(&self) -> bool {
        OBSERVED && !self.taints.is_empty()
    }

    #[inline]
    fn taint(&self, Value(value): Value) -> Taint {
        if self.is_checked() { self.taints[value as usize].get() } else { Taint::NONE }
    }

    #[inline]
    fn set(&self, Value(value): Value, bits: u128, taint: Taint) {
        self.values[value as usize].set(bits);
        if self.is_checked() {
            self.taints[value as usize].set(taint);
        }
    }

    /// Puts the arguments of a call, or its results, in the slots.
    fn give(&self, values: &[Value]) {
        for (slot, &value) in values.iter().enumerate() {
            self.context.slots[slot].set(self.get(value));
            if self.is_checked() {
                self.context.slot_taints[slot].set(self.taint(value));
            }
        }
    }

    /// Takes them from there.
    fn take(&self, values: &[Value]) {
        for (slot, &value) in values.iter().enumerate() {
            let bits =
                truncate(self.context.slots[slot].get(), self.function.types[value.0 as usize]);
            let taint =
                if self.is_checked() { self.context.slot_taints[slot].get() } else { Taint::NONE };
            self.set(value, bits, taint);
        }
    }

    #[inline]
    fn charge(&self, cycles: u32) {
        self.context.fuel.set(self.context.fuel.get() - i64::from(cycles));
    }

    /// Counts an entry into a block.
    #[inline]
    fn count(&self, counter: usize, stack_bytes: u32) {
        let context = self.context;
        context.counters[counter].update(|times| times + 1);
        if stack_bytes > 0 {
            let entry = context.loaded.space.entry(self.frame);
            context.traffic.add(entry, (STACK, traffic::stack_traffic(context.kind, stack_bytes)));
        }
    }

    fn run(&self) {
        let Self { context, id, function, code, .. } = *self;
        self.take(&function.blocks[0].parameters);
        self.count(code.first_counter, code.costs[0].stack_bytes);
        self.renew_stack(self.frame, function.frame_bytes);
        self.name_variables();
        if code.calls && context.fuel.get() < 0 {
            context.suspend(Site::entry(id), Request::Quantum { stationary: None });
        }
        let mut at = 0;
        loop {
            let (block, timed, site) =
                (&function.blocks[at], &code.blocks[at], |index| Site::new(id, at, index));
            code.heat.set(code.heat.get() + 1 + block.instructions.len() as u64);
            for (index, instruction) in block.instructions.iter().enumerate() {
                self.profile(instruction.line, || {
                    code.schedule.blocks[at].issues[index].share.into()
                });
                self.execute(instruction, at, index);
            }
            let site = site(block.instructions.len());
            let choice = match block.terminator {
                Terminator::Jump(_) => 0,
                Terminator::Branch(condition, _) => {
                    usize::from(self.decide(condition, block.line, Use::Branch) == 0)
                }
                Terminator::Table(index, ref edges) => {
                    (self.decide(index, block.line, Use::Branch) as usize).min(edges.len() - 1)
                }
                Terminator::Trap(_) => context.trap(site),
                Terminator::Return(ref results) => {
                    self.profile_terminator(at, None);
                    self.charge(timed.rest);
                    self.give(results);
                    if context.fuel.get() < 0 {
                        context.suspend(site, Request::Quantum { stationary: None });
                    }
                    return;
                }
            };
            self.profile_terminator(at, Some(choice));
            let target = self.jump(site, choice);
            if target <= at
                && let Some(translation) = context.loaded.jit.rest_of(context, id, code, target)
            {
                return translation(context, self.values.as_ptr(), self.frame);
            }
            at = target;
        }
    }

    /// Takes an edge of the terminator at `site`, and gives its target.
    #[inline]
    fn jump(&self, site: Site, choice: usize) -> usize {
        let (context, at) = (self.context, site.block_index());
        let (edge, timed) = (
            &self.function.blocks[at].terminator.edges()[choice],
            self.code.blocks[at].edges[choice],
        );
        let target = edge.block.0 as usize;
        let parameters = &self.function.blocks[target].parameters;
        self.charge(timed.cycles);
        self.count(timed.counter, timed.stack_bytes);
        if target <= at && context.fuel.get() < 0 {
            let is_unchanged =
                |&at: &usize| self.get(parameters[at]) == self.get(edge.arguments[at]);
            let found = spin::loop_at(&context.loaded, context.kind, self.id, target);
            let stationary = found.is_some_and(|found| found.watched.iter().all(is_unchanged));
            context.suspend(site, Request::Quantum { stationary: stationary.then_some(target) });
        }
        let mut moving = context.moving.borrow_mut();
        moving.extend(edge.arguments.iter().map(|&value| (self.get(value), self.taint(value))));
        moving
            .drain(..)
            .zip(parameters)
            .for_each(|((bits, taint), &value)| self.set(value, bits, taint));
        target
    }

    #[inline(always)]
    fn execute(
        &self,
        Instruction { operation, results, line }: &Instruction,
        block: usize,
        index: usize,
    ) {
        let (context, site) = (self.context, Site::new(self.id, block, index));
        let bits = match *operation {
            Operation::Address(Symbol::Function(id), offset) => {
                function_address(id).wrapping_add_signed(offset)
            }
            Operation::Address(Symbol::Global(id), offset) => {
                context.addresses[id.0 as usize].get().wrapping_add_signed(offset)
            }
            Operation::Frame(offset) => self.frame.wrapping_add(offset),
            Operation::SaveStack => context.stack_pointer.get(),
            Operation::Allocate(bytes) => {
                let bytes = self.decide(bytes, *line, Use::Address);
                let address = context.push(site, bytes);
                self.renew_stack(address, bytes);
                address
            }
            Operation::RestoreStack(pointer) => {
                return context.restore_stack(site, self.get(pointer) as u32, self.frame);
            }
            Operation::Load(access) => return self.load(access, results[0], *line, (block, index)),
            Operation::Store(access, value) => {
                return self.store(access, value, *line, (block, index));
            }
            Operation::Call(callee, ref arguments) => {
                self.charge(self.code.blocks[block].before[index]);
                self.call(callee, arguments, *line, site);
                return self.take(results);
            }
            _ => return self.compute(operation, results[0], site),
        };
        self.set(results[0], bits.into(), Taint::NONE);
    }

    /// This is not inlined, so that its many temporaries are not on the host's stack during a call.
    #[inline(never)]
    fn compute(&self, operation: &Operation, result: Value, site: Site) {
        let (context, types) = (self.context, &self.function.types);
        let (kind, bits) = (types[result.0 as usize], |value| self.get(value));
        let is_fused = context.kind == Kind::Shave && context.loaded.parameters.is_fused;
        let Some(value) = evaluate(operation, kind, types, is_fused, bits) else {
            context.refuse_division(site)
        };
        let taint = match self.is_checked() {
            true => taint::propagate(operation, kind, types, bits, |value| self.taint(value)),
            false => Taint::NONE,
        };
        self.set(result, value, taint);
    }

    fn call(&self, callee: Callee, arguments: &[Value], line: LineId, site: Site) {
        let context = self.context;
        self.give(arguments);
        let FunctionId(id) = match callee {
            Callee::Function(id) => id,
            Callee::Pointer(pointer) => {
                context.resolve(site, self.decide(pointer, line, Use::Address))
            }
            Callee::Service(_) => {
                arguments.iter().for_each(|&value| _ = self.decide(value, line, Use::Output));
                return context.suspend(site, Request::Service);
            }
        };
        context.frames[context.top.get()].set(site.0.into());
        context.loaded.entries(context.kind)[id as usize].get()(context, id);
    }

    /// Waits for an access's time if it is volatile, and checks it. Gives its address and its entry.
    #[inline]
    fn locate(
        &self,
        access: Access,
        bytes: u32,
        writes: bool,
        line: LineId,
        (block, index): (usize, usize),
    ) -> (u32, u16) {
        let (context, site) = (self.context, Site::new(self.id, block, index));
        if access.is_volatile {
            self.charge(self.code.blocks[block].before[index]);
            context.suspend(site, Request::Turn);
        }
        let address =
            self.decide(access.base, line, Use::Address).wrapping_add_signed(access.offset);
        if !context.loaded.space.allows(address, bytes, writes) {
            context.refuse_access(site, address);
        }
        (address, context.loaded.space.entry(address))
    }

    #[inline(never)]
    fn load(&self, access: Access, result: Value, line: LineId, (block, index): (usize, usize)) {
        let (context, kind) = (self.context, self.function.types[result.0 as usize]);
        let (address, entry) = self.locate(access, kind.bytes(), false, line, (block, index));
        let stall = self.code.schedule.blocks[block].issues[index].far_stall;
        let reaches_memory =
            context.kind == Kind::Shave || context.cache.borrow_mut().misses(address as usize);
        if context.kind == Kind::Shave {
            traffic::additions(false, kind.bytes(), stall, 0)
                .for_each(|it| context.traffic.add(entry, it));
        } else if reaches_memory {
            context.traffic.add(entry, MISS);
        }
        self.profile(line, || {
            context.stalls.cycles(traffic::bank(entry), reaches_memory.into(), 0, stall.into())
        });
        // SAFETY: the address space allows the address, so 16 bytes from it lie in the chip's memory.
        let bytes = unsafe {
            context.memory.get().wrapping_add(address as usize).cast::<[u8; 16]>().read()
        };
        let mut taint = Taint::NONE;
        if self.is_checked() {
            let (port, now) = (context.port(), self.now(line));
            if access.is_volatile {
                port.declare_poll(now.0);
            }
            taint = port.load(now, address - context.loaded.space.origin, kind.bytes());
        }
        self.set(result, truncate(u128::from_le_bytes(bytes), kind), taint);
    }

    #[inline(never)]
    fn store(&self, access: Access, value: Value, line: LineId, place: (usize, usize)) {
        let (context, bytes) = (self.context, self.function.types[value.0 as usize].bytes());
        let (address, entry) = self.locate(access, bytes, true, line, place);
        traffic::additions(true, bytes, 0, 0).for_each(|it| context.traffic.add(entry, it));
        self.profile(line, || context.stalls.cycles(traffic::bank(entry), 0, 1, 0));
        let (port, physical) = (context.port(), address - context.loaded.space.origin);
        port.memories().write(physical, &self.get(value).to_le_bytes()[..bytes as usize]);
        if self.is_checked() {
            port.store(self.now(line), physical, bytes, self.taint(value));
        }
    }

    /// The line to blame for one of the function's.
    fn blame(&self, line: LineId) -> SourceLine {
        let loaded = &self.context.loaded;
        loaded.users_line(line).or(self.caller).unwrap_or_else(|| loaded.line_to_blame(line))
    }

    /// That line, and the scheduled cycles since the task last waited.
    fn now(&self, line: LineId) -> (SourceLine, u64) {
        (self.blame(line), (self.context.reported_fuel.get() - self.context.fuel.get()) as u64)
    }

    /// The low bits of a value, which the checker must find written.
    #[inline]
    fn decide(&self, value: Value, line: LineId, purpose: Use) -> u32 {
        if self.taint(value).any() {
            self.context.port().reveal(self.now(line), self.taint(value), purpose);
        }
        self.get(value) as u32
    }

    /// Tells the checker that some stack holds new variables.
    fn renew_stack(&self, address: u32, bytes: u32) {
        if self.is_checked() && bytes > 0 {
            let (port, physical) = (
                self.context.port(),
                self.context.loaded.space.physical(&(address..address + bytes)),
            );
            port.memories().renew(physical.clone(), false);
            port.memories().name(physical, &format!("frame of {}", self.function.name));
        }
    }

    fn name_variables(&self) {
        let loaded = &self.context.loaded;
        let known =
            loaded.program.frame_variables.get(self.id.0 as usize).filter(|_| self.is_checked());
        for (name, offsets) in
            known.into_iter().flatten().filter(|it| it.1.end <= self.function.frame_bytes)
        {
            let addresses = self.frame + offsets.start..self.frame + offsets.end;
            self.context.port().memories().name(loaded.space.physical(&addresses), name);
        }
    }

    #[inline]
    fn profile(&self, line: LineId, cycles: impl FnOnce() -> u64) {
        if OBSERVED
            && self.context.loaded.parameters.is_profiled
            && let cycles @ 1.. = cycles()
        {
            *self.context.profile.borrow_mut().entry(self.blame(line)).or_default() += cycles;
        }
    }

    #[inline]
    fn profile_terminator(&self, block: usize, edge: Option<usize>) {
        self.profile(self.function.blocks[block].line, || {
            let timed = &self.code.schedule.blocks[block];
            let shared_out: u32 = timed.issues.iter().map(|issue| issue.share).sum();
            let own = timed.cost.cycles.saturating_sub(shared_out);
            u64::from(own) + u64::from(edge.map_or(0, |edge| timed.edges[edge].cycles))
        });
    }
}
