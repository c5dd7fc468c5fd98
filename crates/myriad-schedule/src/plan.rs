//! The schedule of a whole function: each block's own, and the waits and the code between them.

use corefield_myriad_ir::{Function, Type};
use rustc_hash::FxHashMap;

use crate::{
    code::{Block, Class, Code, Cycle, Edge, Effect, Op, Register, Unit},
    dependences::{Boundary, Graph},
    list::{self, WINDOW, unit_hold},
    loops::Loops,
    lower::lower,
    modulo::{self, Bound},
    registers::{Allocation, allocate},
    target::{Kind, Target},
};

/// The stack that the SPARC's calling convention keeps for a window and its arguments.
const WINDOW_BYTES: u32 = 96;

/// When the operations of a block or of an edge issue.
#[derive(Clone, Debug, Default)]
pub struct Timetable {
    /// The cycle of each operation.
    pub cycles: Vec<Cycle>,
    /// The cycles until what follows can begin.
    pub length: Cycle,
}

/// What happens on an edge.
#[derive(Clone, Debug, Default)]
pub struct EdgePlan {
    /// The cycles before its operations, while they wait for results that are on their way.
    pub wait_before: Cycle,
    /// Its operations.
    pub timetable: Timetable,
    /// The cycles after them, while the next block waits likewise.
    pub wait_after: Cycle,
}

/// How the turns of a pipelined loop overlap.
#[derive(Clone, Copy, Debug)]
pub struct Overlap {
    /// The cycles from one turn to the next.
    pub interval: Cycle,
    /// Why they are not fewer.
    pub bound: Bound,
}

/// What happens in a block.
#[derive(Clone, Debug, Default)]
pub struct BlockPlan {
    /// Its operations, which for a pipelined loop are those of one turn.
    pub timetable: Timetable,
    /// Present for a pipelined loop.
    pub overlap: Option<Overlap>,
    /// In the order of its edges.
    pub edges: Vec<EdgePlan>,
}

/// A function's operations, each with its cycle.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The operations.
    pub code: Code,
    /// Their cycles.
    pub blocks: Vec<BlockPlan>,
    /// The stack that the function takes.
    pub frame_bytes: u32,
    /// Whether it takes one of the LEON's register windows.
    pub takes_window: bool,
}

impl Plan {
    pub(crate) fn new(function: &Function, loops: &Loops, target: Target) -> Self {
        let mut code = lower(function, loops, target);
        let allocation = allocate(&mut code, loops, target);
        let (frame_bytes, takes_window) = add_frame(&mut code, function, &allocation, target);
        let mut blocks = Vec::new();
        for at in 0..code.blocks.len() {
            let planner = Planner { code: &code, allocation: &allocation, target };
            let mut block = planner.block(at);
            if let Some((back, pipelined)) = planner.pipelined(at, &block) {
                block = pipelined;
                drop_moves(&mut code.blocks[at].edges[back]);
            }
            blocks.push(block);
        }
        let planner = Planner { code: &code, allocation: &allocation, target };
        let first_uses = |(block, plan): (&Block, &BlockPlan)| {
            let uses = FirstUses::new(&block.ops, &plan.timetable);
            // The second turn of a pipelined loop may want something before the first does.
            FirstUses { length: plan.overlap.map_or(uses.length, |it| it.interval), ..uses }
        };
        let first_uses: Vec<_> = code.blocks.iter().zip(&blocks).map(first_uses).collect();
        for (at, (block, plan)) in code.blocks.iter().zip(&mut blocks).enumerate() {
            let in_flight = in_flight(&block.ops, &plan.timetable);
            let plan_edge = |edge: &Edge| match plan.overlap {
                Some(_) if edge.target == at => EdgePlan::default(),
                _ => planner.edge(at, edge, in_flight.clone(), &first_uses[edge.target]),
            };
            plan.edges = block.edges.iter().map(plan_edge).collect();
        }
        Self { code, blocks, frame_bytes, takes_window }
    }
}

/// Adds the operations that make a function's frame and free it. Gives its size, and whether it is
/// a window of the LEON's.
fn add_frame(
    code: &mut Code,
    function: &Function,
    allocation: &Allocation,
    target: Target,
) -> (u32, bool) {
    let calls = code.blocks.iter().flat_map(|block| &block.ops).any(Op::clobbers);
    let bytes = function.frame_bytes.saturating_add(allocation.spill_bytes + code.argument_bytes);
    // A leaf on the LEON has the `out` registers and four globals without taking a window.
    let is_crowded = |held: &Vec<Register>| code.pressure(held.iter().copied())[0] > 8;
    if !calls && bytes == 0 && !(target.is_leon() && allocation.at_start.iter().any(is_crowded)) {
        return (0, false);
    }
    let keeps_link = calls && !target.is_leon();
    let names = if target.is_leon() { ["save", "restore"] } else { ["stack"; 2] };
    let adjust =
        |name, line| Op { effect: Effect::Kept, ..target.op(name, Kind::Integer, Type::I32, line) };
    let link = code.register(Class::FLAGS, None);
    // Nothing may come before the frame is made, as nothing may move across a call.
    let first = Effect::Call { clobbers: false };
    let mut prologue = vec![Op { effect: first, ..adjust(names[0], function.line) }];
    if keeps_link {
        prologue.push(Op { effect: Effect::Spill(link), ..target.store("link", 4, function.line) });
    }
    code.blocks[0].ops.splice(0..0, prologue);
    for block in &mut code.blocks {
        let Some(mut branch) = block.ops.pop_if(|op| op.name == "return") else { continue };
        block.ops.push(adjust(names[1], branch.line));
        if keeps_link {
            let load = target.load("link", 4, branch.line);
            block.ops.push(Op { effect: Effect::Reload(link), results: [link][..].into(), ..load });
            branch.operands.push(link);
        }
        block.ops.push(branch);
    }
    let extra = if target.is_leon() { WINDOW_BYTES } else { 4 * u32::from(keeps_link) };
    (bytes.saturating_add(extra).saturating_add(15) & !15, target.is_leon())
}

/// Makes a loop's back edge pass on the values that its moves read. A pipelined loop has a copy of
/// its code for each set of registers in place of them.
fn drop_moves(edge: &mut Edge) {
    for op in edge.ops.drain(..) {
        let moved = edge.arguments.iter_mut().filter(|pair| op.results.contains(&pair.1));
        moved.for_each(|pair| pair.1 = op.operands[0]);
    }
}

/// Something that an operation may have to wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Value(Register),
    Unit(Unit),
}

/// What is not yet ready when some operations end, with the cycles that are left.
type InFlight = Vec<(Resource, Cycle)>;

fn in_flight(ops: &[Op], timetable: &Timetable) -> InFlight {
    let mut all = InFlight::new();
    for (op, &cycle) in ops.iter().zip(&timetable.cycles) {
        let ready = cycle + Cycle::from(op.latency);
        all.extend(op.results.iter().map(|&result| (Resource::Value(result), ready)));
        all.push((Resource::Unit(op.unit), cycle + unit_hold(op)));
    }
    advance(&mut all, timetable.length);
    all
}

fn advance(in_flight: &mut InFlight, cycles: Cycle) {
    in_flight.retain(|&(_, left)| left > cycles);
    in_flight.iter_mut().for_each(|(_, left)| *left -= cycles);
}

/// The cycle in which some operations first need each resource.
struct FirstUses {
    cycles: FxHashMap<Resource, Cycle>,
    length: Cycle,
}

impl FirstUses {
    fn new(ops: &[Op], timetable: &Timetable) -> Self {
        let mut cycles = FxHashMap::default();
        for (op, &cycle) in ops.iter().zip(&timetable.cycles) {
            let operands = op.operands.iter().map(|&operand| Resource::Value(operand));
            for resource in operands.chain([Resource::Unit(op.unit)]) {
                let first = cycles.entry(resource).or_insert(cycle);
                *first = cycle.min(*first);
            }
        }
        Self { cycles, length: timetable.length }
    }

    /// The cycles by which the operations must be put off. What they do not use must be ready
    /// within `unused` cycles of their start.
    fn wait(&self, in_flight: &InFlight, unused: Cycle) -> Cycle {
        let needed =
            |resource| self.cycles.get(resource).map_or(unused, |&cycle| cycle.min(unused));
        in_flight
            .iter()
            .map(|(resource, left)| left.saturating_sub(needed(resource)))
            .max()
            .unwrap_or(0)
    }
}

struct Planner<'a> {
    code: &'a Code,
    allocation: &'a Allocation,
    target: Target<'a>,
}

impl Planner<'_> {
    fn boundary(&self, at: usize) -> Boundary<'_> {
        Boundary { at_start: &self.allocation.at_start[at], at_end: &self.allocation.at_end[at] }
    }

    fn timetable(&self, ops: &[Op], boundary: Boundary) -> Timetable {
        if ops.is_empty() {
            return Timetable::default();
        }
        let graph = Graph::new(self.code, ops, boundary, &self.allocation.successors, WINDOW);
        let (cycles, length) = list::schedule(ops, &graph, self.target);
        Timetable { cycles, length }
    }

    fn block(&self, at: usize) -> BlockPlan {
        let block = &self.code.blocks[at];
        let mut timetable = self.timetable(&block.ops, self.boundary(at));
        timetable.length = timetable.length.max(block.is_hardware_loop.into());
        BlockPlan { timetable, ..BlockPlan::default() }
    }

    fn edge(
        &self,
        source: usize,
        edge: &Edge,
        mut pending: InFlight,
        target: &FirstUses,
    ) -> EdgePlan {
        let mut plan = EdgePlan::default();
        let argument =
            |register| edge.arguments.iter().find(|pair| pair.0 == register).map(|pair| pair.1);
        let at_end =
            self.allocation.at_start[edge.target].iter().map(|&it| argument(it).unwrap_or(it));
        let at_end: Vec<_> = at_end.collect();
        if !edge.ops.is_empty() {
            let boundary = Boundary { at_start: &self.allocation.at_end[source], at_end: &at_end };
            plan.timetable = self.timetable(&edge.ops, boundary);
            plan.wait_before =
                FirstUses::new(&edge.ops, &plan.timetable).wait(&pending, Cycle::MAX);
            advance(&mut pending, plan.wait_before + plan.timetable.length);
            pending.extend(in_flight(&edge.ops, &plan.timetable));
        }
        // From here on, values go by the names that the next block has for them.
        let mut renamed = InFlight::new();
        for (resource, left) in pending {
            match resource {
                Resource::Unit(_) => renamed.push((resource, left)),
                Resource::Value(value) => {
                    let names = at_end.iter().zip(&self.allocation.at_start[edge.target]);
                    let names = names.filter(|&(&old, _)| old == value);
                    renamed.extend(names.map(|(_, &new)| (Resource::Value(new), left)));
                }
            }
        }
        plan.wait_after = target.wait(&renamed, target.length);
        plan
    }

    /// A hardware loop's back edge, and its plan if it is quicker with its turns overlapped.
    fn pipelined(&self, at: usize, plain: &BlockPlan) -> Option<(usize, BlockPlan)> {
        let block = &self.code.blocks[at];
        let back =
            block.edges.iter().position(|edge| edge.target == at && block.is_hardware_loop)?;
        let mut edge = block.edges[back].clone();
        let is_reload = |op: &Op| {
            matches!(op.effect, Effect::Spill(_) | Effect::Reload(_))
                || op.results.iter().any(|it| self.allocation.at_start[at].contains(it))
        };
        if block.ops.iter().any(is_reload) || edge.ops.iter().any(|op| op.name != "move") {
            return None;
        }
        let (pending, uses) =
            (in_flight(&block.ops, &plain.timetable), FirstUses::new(&block.ops, &plain.timetable));
        let turn = plain.timetable.length + self.edge(at, &edge, pending, &uses).cycles();
        drop_moves(&mut edge);
        let pipeline = modulo::pipeline(
            self.code,
            block,
            self.boundary(at),
            &edge.arguments,
            turn - 1,
            self.target,
        )?;
        let length =
            pipeline.cycles.iter().map(|cycle| cycle + 1).fold(pipeline.interval, Cycle::max);
        let plan = BlockPlan {
            timetable: Timetable { cycles: pipeline.cycles, length },
            overlap: Some(Overlap { interval: pipeline.interval, bound: pipeline.bound }),
            edges: Vec::new(),
        };
        Some((back, plan))
    }
}

impl EdgePlan {
    /// All the cycles that it takes.
    pub fn cycles(&self) -> Cycle {
        self.wait_before + self.timetable.length + self.wait_after
    }
}
