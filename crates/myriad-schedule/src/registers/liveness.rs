//! Which values are live where, and how soon each is next used.

use rustc_hash::FxHashMap;

use crate::{
    code::{Code, Edge, Op, Pressure, Register},
    loops::Loops,
    target::Target,
};

/// Added to the distance of a use beyond the end of a loop, or beyond a call that would overwrite
/// the value's register.
pub(super) const FAR: u32 = 1 << 20;

/// The live values, each with the number of operations before its next use.
pub(super) type Live = FxHashMap<Register, u32>;

pub(super) struct Liveness {
    /// At the start of each block, with those of its parameters that are used.
    pub at_start: Vec<Live>,
    pub at_end: Vec<Live>,
    /// The most registers that each loop would like at once. A call counts as taking all those that
    /// it overwrites.
    pub loop_pressure: Vec<Pressure>,
}

fn note_use(live: &mut Live, register: Register, distance: u32) {
    live.entry(register).and_modify(|known| *known = distance.min(*known)).or_insert(distance);
}

impl Liveness {
    pub fn find(code: &Code, loops: &Loops, target: Target) -> Self {
        let empty = vec![Live::default(); code.blocks.len()];
        let loop_pressure = vec![[0; 3]; loops.all.len()];
        let mut this = Self { at_start: empty.clone(), at_end: empty, loop_pressure };
        // Only whether a use is far has to settle. The distances below that merely rank the values.
        let size = |live: &Live| (live.len(), live.values().filter(|&&it| it < FAR).count());
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (at, block) in code.blocks.iter().enumerate().rev() {
                let mut live = Live::default();
                for edge in &block.edges {
                    let after = this.after_edge(code, loops, at, edge);
                    for (register, distance) in before(code, target, &edge.ops, after) {
                        note_use(&mut live, register, distance);
                    }
                }
                let is_at_home = |&register: &Register, _: &mut u32| {
                    let is_inside = |home| loops.contains(home, at);
                    code.constant(register).is_none_or(|it| it.home.is_some_and(is_inside))
                };
                live.retain(is_at_home);
                this.at_end[at] = live.clone();
                live = before(code, target, &block.ops, live);
                live.retain(is_at_home);
                has_changed |= !loops.all.is_empty() && size(&live) != size(&this.at_start[at]);
                this.at_start[at] = live;
            }
        }
        for at in (0..code.blocks.len()).filter(|&at| loops.of_block[at].is_some()) {
            let peak = this.peak(code, target, at);
            for around in loops.around(at) {
                let known = &mut this.loop_pressure[around];
                *known = std::array::from_fn(|file| known[file].max(peak[file]));
            }
        }
        this
    }

    /// What is live after the operations of an edge, before its arguments become parameters.
    pub fn after_edge(&self, code: &Code, loops: &Loops, source: usize, edge: &Edge) -> Live {
        let wanted = &self.at_start[edge.target];
        let mut live = wanted.clone();
        for parameter in &code.blocks[edge.target].parameters {
            live.remove(parameter);
        }
        for &(parameter, argument) in &edge.arguments {
            if let (Some(&distance), None) = (wanted.get(&parameter), code.constant(argument)) {
                note_use(&mut live, argument, distance);
            }
        }
        if loops.leaves(source, edge.target) {
            live.values_mut().for_each(|distance| *distance = distance.saturating_add(FAR));
        }
        live
    }

    fn peak(&self, code: &Code, target: Target, block: usize) -> Pressure {
        let mut live = self.at_end[block].clone();
        let mut now = code.pressure(live.keys().copied());
        let mut peak = now;
        for op in code.blocks[block].ops.iter().rev() {
            for result in op.results.iter().filter(|result| live.remove(result).is_some()) {
                let class = code.class(*result);
                now[class.file as usize] -= class.width;
            }
            let mut across = now;
            for operand in op.operands.iter().filter(|&&operand| live.insert(operand, 0).is_none())
            {
                let class = code.class(*operand);
                now[class.file as usize] += class.width;
            }
            for file in 0..peak.len() {
                if op.clobbers() {
                    across[file] += target.capacity()[file] - target.preserved()[file];
                }
                peak[file] = peak[file].max(now[file]).max(across[file]);
            }
        }
        peak
    }
}

/// What is live before `ops`, given what is live after them.
fn before(code: &Code, target: Target, ops: &[Op], mut live: Live) -> Live {
    if ops.is_empty() {
        return live;
    }
    let first_call = ops.iter().position(Op::clobbers).unwrap_or(usize::MAX);
    let distance = |register: Register, position: usize| {
        let is_lost = target.preserved()[code.class(register).file as usize] == 0;
        position as u32 + if is_lost && position > first_call { FAR } else { 0 }
    };
    for (&register, later) in &mut live {
        *later = later.saturating_add(distance(register, ops.len()));
    }
    for (position, op) in ops.iter().enumerate().rev() {
        for result in &op.results {
            live.remove(result);
        }
        live.extend(op.operands.iter().map(|&operand| (operand, distance(operand, position))));
    }
    live
}
