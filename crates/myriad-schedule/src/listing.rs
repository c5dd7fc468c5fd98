//! A function's schedule as text, cycle by cycle.

use std::collections::BTreeMap;

use corefield_myriad::Timing;
use corefield_myriad_ir::{FunctionId, Line, LineId, Program};

use crate::{
    Core,
    charge::charge,
    code::{Cycle, Op, Unit},
    loops::Loops,
    modulo::{Bound, busiest_unit},
    plan::{Overlap, Plan, Timetable},
    target::Target,
};

/// The schedule of a function on one kind of core. `source` gives the text of a line, if it can.
pub fn listing(
    program: &Program,
    id: FunctionId,
    core: Core,
    timing: &Timing,
    source: &dyn Fn(&Line) -> Option<String>,
) -> String {
    let (function, target) = (&program.functions[id.0 as usize], Target { core, timing });
    let loops = Loops::find(function);
    let plan = Plan::new(function, &loops, target);
    let schedule = charge(function, &plan, target);
    let mut listing = Listing { program, target, source, plan: &plan, lines: Vec::new() };
    listing.lines.push(format!(
        "{} on {}, at {}: {} bytes of code, {} of stack",
        function.name,
        if target.is_leon() { "the LEON" } else { "a SHAVE" },
        listing.place(function.line),
        schedule.code_bytes,
        schedule.frame_bytes,
    ));
    for (at, (block, timed)) in plan.code.blocks.iter().zip(&plan.blocks).enumerate() {
        let costs = &schedule.blocks[at];
        let back = block.edges.iter().position(|edge| edge.target == at);
        let own = Cycle::from(costs.cost.cycles);
        let summary = match (back, loops.headed_by(at)) {
            (Some(back), _) => {
                let turn = own + Cycle::from(costs.edges[back].cycles);
                format!("a loop of {} a turn", cycles(turn)) + &listing.explain_loop(at, turn)
            }
            (None, Some(_)) => format!("{}, at the top of a loop of several blocks", cycles(own)),
            (None, None) => cycles(own),
        };
        listing.lines.extend([String::new(), format!("block {at}: {summary}")]);
        if function.blocks[at].is_pipelined && timed.overlap.is_none() && !target.is_leon() {
            listing
                .lines
                .push(format!("  It is not pipelined: {}.", listing.obstacle(at, back.is_some())));
        }
        let stall: u32 = costs.issues.iter().map(|issue| issue.far_stall).sum();
        if stall > 0 {
            let more = cycles(stall.into());
            listing
                .lines
                .push(format!("  It takes {more} more if its loads are from other slices."));
        }
        listing.quote(&block.ops);
        listing.table(&block.ops, &timed.timetable, timed.overlap);
        for ((edge, timed), cost) in block.edges.iter().zip(&timed.edges).zip(&costs.edges) {
            let extra = if cost.cycles > 0 {
                format!(": {}", cycles(cost.cycles.into()))
            } else {
                String::new()
            };
            listing.lines.push(format!("  to block {}{extra}", edge.target));
            listing.table(&edge.ops, &timed.timetable, None);
        }
    }
    listing.lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn cycles(count: Cycle) -> String {
    format!("{count} cycle{}", if count == 1 { "" } else { "s" })
}

fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Vector => "vector",
        Unit::Scalar | Unit::Divider => "scalar",
        Unit::Integer => "integer",
        Unit::CompareMove => "compare/move",
        Unit::LoadStore => "load/store",
        Unit::Branch => "branch",
    }
}

struct Listing<'a> {
    program: &'a Program,
    target: Target<'a>,
    source: &'a dyn Fn(&Line) -> Option<String>,
    plan: &'a Plan,
    lines: Vec<String>,
}

impl Listing<'_> {
    /// The user's own line, where one of corefield's headers was inlined into it.
    fn line(&self, id: LineId) -> &Line {
        let at = |id: LineId| &self.program.lines[id.0 as usize];
        let mut callers = std::iter::successors(Some(at(id)), |line| line.inlined_at.map(at));
        callers.find(|line| !line.is_library).unwrap_or(at(id))
    }

    fn place(&self, id: LineId) -> String {
        let line = self.line(id);
        format!("{}:{}", line.file.rsplit('/').next().unwrap_or_default(), line.number)
    }

    /// What bounds a loop of one block, as the end of a sentence.
    fn explain_loop(&self, at: usize, turn: Cycle) -> String {
        let (ops, timed) = (&self.plan.code.blocks[at].ops, &self.plan.blocks[at]);
        let by_unit = |unit| format!("bound by the {} unit", unit_name(unit));
        if let Some(Overlap { interval, bound }) = timed.overlap {
            let why = match bound {
                Bound::Unit(unit) => by_unit(unit),
                Bound::Recurrence => {
                    "bound by a value that each turn needs from the one before".into()
                }
                Bound::Memory => {
                    "bound by a store that the next turn may read (`restrict` may help)".into()
                }
                Bound::Registers => "bound by the registers".into(),
            };
            return format!(
                ", pipelined {} deep and {why}",
                timed.timetable.length.div_ceil(interval)
            );
        }
        if self.target.is_leon() {
            let busy: Cycle = ops.iter().map(|op| Cycle::from(op.hold)).sum();
            return format!(", of which it issues in {busy} and waits in {}", turn - busy);
        }
        match busiest_unit(ops) {
            (busy, unit) if busy >= turn => format!(", {}", by_unit(unit)),
            (busy, _) => format!(", bound by latencies (its units need only {busy})"),
        }
    }

    /// Why a loop that asks to be pipelined is not.
    fn obstacle(&self, at: usize, is_one_block: bool) -> &'static str {
        let block = &self.plan.code.blocks[at];
        let back = block.edges.iter().filter(|edge| edge.target == at).flat_map(|edge| &edge.ops);
        if !is_one_block {
            "it branches within a turn"
        } else if block.ops.iter().any(Op::is_call) {
            "it makes a call"
        } else if !block.is_hardware_loop {
            "the number of its turns is not known when it begins"
        } else if block.ops.iter().chain(back).any(|op| matches!(op.name, "reload" | "spill")) {
            "its values do not fit in the registers"
        } else {
            "no quicker schedule was found"
        }
    }

    /// Adds the source lines that `ops` come from.
    fn quote(&mut self, ops: &[Op]) {
        let key = |op: &Op| ((self.line(op.line).file.clone(), self.line(op.line).number), op.line);
        for (_, id) in ops.iter().map(key).collect::<BTreeMap<_, _>>() {
            let text =
                (self.source)(self.line(id)).unwrap_or_default().replace(char::is_control, " ");
            self.lines.push(format!("  {}  {}", self.place(id), text.trim()));
        }
    }

    /// Such as `mac.f32x4 :12`, with `+1` after it if it belongs to the turn before.
    fn cell(&self, op: &Op, stage: Cycle) -> String {
        let mut cell = op.name.to_owned();
        if let Some(ty) = op.ty {
            cell += &format!(".{:?}", ty.lane).to_lowercase();
            cell += &if ty.is_vector() { format!("x{}", ty.lanes) } else { String::new() };
        }
        cell += &format!(" :{}", self.line(op.line).number);
        if stage > 0 { format!("{cell} +{stage}") } else { cell }
    }

    /// Adds a row for each cycle, and a column for each unit that has work.
    fn table(&mut self, ops: &[Op], timetable: &Timetable, overlap: Option<Overlap>) {
        if ops.is_empty() {
            return;
        }
        let turn = overlap.map_or(timetable.length, |overlap| overlap.interval);
        let column = |op: &Op| if self.target.is_leon() { Unit::Integer } else { op.unit };
        let units = Unit::ALL.into_iter().filter(|&unit| ops.iter().any(|op| column(op) == unit));
        let units: Vec<_> = units.collect();
        let mut by_cycle: BTreeMap<Cycle, Vec<Vec<String>>> = BTreeMap::new();
        for (op, &cycle) in ops.iter().zip(&timetable.cycles) {
            let row = by_cycle.entry(cycle % turn).or_insert_with(|| vec![Vec::new(); units.len()]);
            row[units.partition_point(|&unit| (unit as u8) < column(op) as u8)]
                .push(self.cell(op, cycle / turn));
        }
        let title = |&unit: &Unit| {
            if self.target.is_leon() { "instruction" } else { unit_name(unit) }.to_owned()
        };
        let mut rows = vec![("cycle".to_owned(), units.iter().map(title).collect::<Vec<_>>())];
        let mut next = 0;
        for (cycle, cells) in by_cycle.into_iter().chain([(turn, Vec::new())]) {
            match cycle - next {
                0 => (),
                1 => rows.push((next.to_string(), Vec::new())),
                _ => rows.push((format!("{next}-{}", cycle - 1), Vec::new())),
            }
            if cycle < turn {
                rows.push((cycle.to_string(), cells.iter().map(|cell| cell.join(", ")).collect()));
            }
            next = cycle + 1;
        }
        let width = |at: usize| rows.iter().filter_map(|row| row.1.get(at)).map(String::len).max();
        let widths: Vec<_> = (0..units.len()).filter_map(width).collect();
        for (cycle, cells) in &rows {
            let cells = cells.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
            self.lines.push(format!("    {cycle:>7}{}", cells.collect::<String>()));
        }
    }
}
