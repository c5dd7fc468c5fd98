//! Fits a function's values into a core's registers.
//!
//! The method is that of Braun and Hack, "Register Spilling and Live-Range Splitting for SSA-Form
//! Programs" (2009). Within a block, the value whose next use is furthest away gives up its register.
//! Each block chooses what it holds at its start, and each edge makes that so. A program in this
//! form that never holds more values than there are registers can always be given register numbers,
//! so we do not choose them.

mod file;
mod liveness;

use corefield_myriad_ir::{LineId, Type};
use file::{Held, Spiller};
use liveness::{FAR, Live, Liveness};
use rustc_hash::FxHashMap;

use crate::{
    code::{Code, Edge, Effect, Op, Register},
    loops::Loops,
    target::{Kind, Target},
};

/// The registers of each file that a hardware loop keeps free, so that its turns can overlap.
const ROOM_TO_OVERLAP: u32 = 16;

/// What the scheduler must know of the registers.
pub(crate) struct Allocation {
    /// The values in registers at the start of each block, and at its end.
    pub at_start: Vec<Vec<Register>>,
    pub at_end: Vec<Vec<Register>>,
    /// For a value that takes over the register of a loop's parameter, that parameter.
    pub successors: FxHashMap<Register, Register>,
    /// The stack that spills take.
    pub spill_bytes: u32,
}

/// Adds the spills, the reloads, the making of constants and the moves that `code` needs. Afterwards
/// an edge's arguments are only for the parameters that come in registers, and cost nothing.
pub(crate) fn allocate(code: &mut Code, loops: &Loops, target: Target) -> Allocation {
    let liveness = Liveness::find(code, loops, target);
    let successors = find_successors(code, loops, &liveness);
    let mut allocator =
        Allocator { loops, target, liveness, successors, starts: vec![], ends: vec![] };
    let mut slots = FxHashMap::default();
    for at in 0..code.blocks.len() {
        let held = allocator.choose_start(code, at);
        allocator.starts.push(held.clone());
        let ops = std::mem::take(&mut code.blocks[at].ops);
        let mut spiller = Spiller::new(code, target, held, &mut slots);
        spiller.run(ops, &allocator.liveness.at_end[at]);
        let (ops, held) = spiller.finish();
        code.blocks[at].ops = ops;
        allocator.ends.push(held);
    }
    for at in 0..code.blocks.len() {
        let mut edges = std::mem::take(&mut code.blocks[at].edges);
        for edge in &mut edges {
            allocator.join(code, &mut slots, at, edge);
        }
        code.blocks[at].edges = edges;
    }
    let registers = |all: Vec<Vec<Held>>| {
        all.iter().map(|held| held.iter().map(|it| it.register).collect()).collect()
    };
    Allocation {
        at_start: registers(allocator.starts),
        at_end: registers(allocator.ends),
        successors: allocator.successors,
        spill_bytes: slots.values().sum(),
    }
}

/// Finds the values that a loop passes to a parameter which is dead by the time they are defined.
fn find_successors(
    code: &Code,
    loops: &Loops,
    liveness: &Liveness,
) -> FxHashMap<Register, Register> {
    let mut successors = FxHashMap::default();
    for (at, block) in code.blocks.iter().enumerate() {
        for edge in block.edges.iter().filter(|edge| edge.target <= at) {
            for &(parameter, argument) in &edge.arguments {
                successors.entry(argument).or_insert(parameter);
            }
        }
    }
    for (at, block) in
        code.blocks.iter().enumerate().filter(|&(at, _)| loops.of_block[at].is_some())
    {
        let mut live = liveness.at_end[at].clone();
        let mut check = |defined: &Register, live: &Live| {
            if successors.get(defined).is_some_and(|parameter| live.contains_key(parameter)) {
                successors.remove(defined);
            }
        };
        for op in block.ops.iter().rev() {
            op.results.iter().for_each(|result| check(result, &live));
            live.extend(op.operands.iter().map(|&operand| (operand, 0)));
        }
        block.parameters.iter().for_each(|parameter| check(parameter, &live));
    }
    successors
}

struct Allocator<'a> {
    loops: &'a Loops,
    target: Target<'a>,
    liveness: Liveness,
    successors: FxHashMap<Register, Register>,
    starts: Vec<Vec<Held>>,
    ends: Vec<Vec<Held>>,
}

impl Allocator<'_> {
    /// Chooses the values that are in registers when a block begins.
    fn choose_start(&self, code: &Code, at: usize) -> Vec<Held> {
        let (block, header_of) = (&code.blocks[at], self.loops.headed_by(at));
        let mut arrivals: FxHashMap<Register, (usize, bool)> = FxHashMap::default();
        let mut sources: Vec<_> = self.loops.forward_edges(at).map(|(source, _)| source).collect();
        sources.dedup();
        for held in sources.iter().flat_map(|&source| &self.ends[source]) {
            let (count, is_stored) = arrivals.entry(held.register).or_insert((0, true));
            (*count, *is_stored) = (*count + 1, *is_stored && held.is_stored);
        }
        arrivals.extend(block.parameters.iter().map(|&it| (it, (sources.len(), false))));
        let is_parameter: rustc_hash::FxHashSet<_> = block.parameters.iter().collect();

        // The values that it needs come first, and then those that only pass through a loop.
        let mut wishes = Vec::new();
        for (&register, &distance) in &self.liveness.at_start[at] {
            let count = arrivals.get(&register).map(|&(count, _)| count);
            let is_everywhere = count == Some(sources.len());
            let rank = match header_of {
                Some(_) if distance < FAR || is_parameter.contains(&register) => 0,
                Some(_) if is_everywhere => PASSING,
                None if is_everywhere => 0,
                None if count.is_some() && distance < FAR => 1,
                _ => ABSENT,
            };
            wishes.push((rank, distance, register));
        }
        wishes.sort_unstable();
        let capacity = self.target.capacity();
        let unwanted = wishes.iter().filter(|wish| wish.0 >= PASSING).map(|wish| wish.2);
        let unwanted = code.pressure(unwanted);
        let pressure = header_of.map_or([0; 3], |number| self.liveness.loop_pressure[number]);
        let mut in_loop: [u32; 3] =
            std::array::from_fn(|it| pressure[it].saturating_sub(unwanted[it]));
        let spare = if block.is_hardware_loop { ROOM_TO_OVERLAP } else { 0 };

        let (mut held, mut taken) = (Vec::new(), [0; 3]);
        for (rank, _, register) in wishes.into_iter().filter(|wish| wish.0 != ABSENT) {
            let (file, width) = (code.class(register).file as usize, code.class(register).width);
            let is_crowded = rank == PASSING && in_loop[file] + width + spare > capacity[file];
            if is_crowded || taken[file] + width > capacity[file] {
                continue;
            }
            taken[file] += width;
            in_loop[file] += if rank == PASSING { width } else { 0 };
            // What a loop may have to spill is stored once, before it.
            let is_stored = !is_parameter.contains(&register)
                && (in_loop[file] > capacity[file]
                    || arrivals.get(&register).is_none_or(|it| it.1));
            held.push(Held { register, is_stored, next_use: 0 });
        }
        held
    }

    /// Gives an edge the operations that turn the registers of its source into those of its target.
    fn join(
        &self,
        code: &mut Code,
        slots: &mut FxHashMap<Register, u32>,
        at: usize,
        edge: &mut Edge,
    ) {
        let line = code.blocks[at].line;
        let (wanted, live_in) = (&self.starts[edge.target], &self.liveness.at_start[edge.target]);
        let is_wanted = |register| wanted.iter().any(|held| held.register == register);
        let after = self.liveness.after_edge(code, self.loops, at, edge);
        edge.arguments.retain(|(parameter, _)| live_in.contains_key(parameter));
        let is_parameter: rustc_hash::FxHashSet<_> = edge.arguments.iter().map(|it| it.0).collect();
        let passes =
            |register| live_in.contains_key(&register) && !is_parameter.contains(&register);

        let (jump, mut ops): (Vec<_>, Vec<_>) =
            edge.ops.drain(..).partition(|op| matches!(op.effect, Effect::Branch));
        for (parameter, argument) in edge.arguments.extract_if(.., |it| !is_wanted(it.0)) {
            if argument == parameter {
                continue;
            }
            let bytes = code.class(parameter).bytes();
            slots.insert(parameter, bytes);
            let store = self.target.store("spill", bytes, line);
            ops.push(Op {
                effect: Effect::Spill(parameter),
                operands: [argument][..].into(),
                ..store
            });
        }
        let mut spiller = Spiller::new(code, self.target, self.ends[at].clone(), slots);
        spiller.line = line;
        spiller.run(ops, &after);
        let stays_unstored = |it| wanted.iter().any(|held| held.register == it && !held.is_stored);
        spiller.store_where(|register| passes(register) && !stays_unstored(register));
        let is_argument = |register| edge.arguments.iter().any(|it| it.1 == register);
        spiller.keep_where(|register| {
            passes(register) && is_wanted(register) || is_argument(register)
        });

        // Moves come before reloads, since a move may free a register.
        let mut arguments = std::mem::take(&mut edge.arguments);
        let mut reloads = Vec::new();
        let mut taken_over = Vec::new();
        for (parameter, argument) in &mut arguments {
            if !spiller.holds(*argument) {
                reloads.push(argument);
                continue;
            }
            let is_shared =
                passes(*argument) && is_wanted(*argument) || taken_over.contains(argument);
            let is_clear = edge.target > at
                || argument == parameter
                || self.successors.get(argument) == Some(parameter);
            if is_clear && !is_shared {
                taken_over.push(*argument);
            } else {
                *argument = spiller.copy(*argument, self.move_op(line));
            }
        }
        for argument in reloads {
            *argument = spiller.reload_as_new(*argument);
        }
        for held in wanted.iter().filter(|held| passes(held.register)) {
            spiller.reload_if_missing(held.register);
        }
        edge.ops = spiller.finish().0;
        edge.ops.extend(jump);
        edge.arguments = arguments;
    }

    fn move_op(&self, line: LineId) -> Op {
        self.target.op("move", Kind::Move, Type::I32, line)
    }
}

/// The ranks of a value that only passes through a loop, and of one that is left on the stack.
const PASSING: u8 = 2;
const ABSENT: u8 = 3;
