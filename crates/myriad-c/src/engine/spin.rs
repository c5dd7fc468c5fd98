//! Finds loops that a core cannot leave by itself. It never takes a loop that will end for one.
//!
//! There are two proofs. No path may lead from a block to a return, a trap, a service or a volatile
//! store. Or a turn of an innermost loop may leave unchanged all that decides its branches, in which
//! case only another core or DMA can end it, and only if those branches depend on a load. Neither
//! counts a service that only takes time.

use std::ops::BitOr;

use corefield_myriad::compiled::Spin;
use corefield_myriad_ir::{
    Binary, Block, Callee, Function, FunctionId, Instruction, Operation, Terminator, Value,
};
use corefield_myriad_schedule::Core as Kind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, arithmetic::operands};
use crate::loaded::Loaded;

/// Only so many of the innermost calls are looked at.
const MOST_CALLS: usize = 64;

/// What some code may do.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Effects {
    /// It does something that is meant to be seen outside.
    escapes: bool,
    writes: bool,
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { escapes: self.escapes | other.escapes, writes: self.writes | other.writes }
    }
}

fn is_passive(loaded: &Loaded, operation: &Operation) -> bool {
    matches!(*operation, Operation::Call(Callee::Service(id), _) if loaded.is_passive[id as usize])
}

/// What a block may do, given what each function may.
fn effects_of(loaded: &Loaded, block: &Block, functions: &[Effects]) -> Effects {
    let each = block.instructions.iter().map(|instruction| match instruction.operation {
        Operation::Store(access, _) => Effects { escapes: access.is_volatile, writes: true },
        Operation::Call(Callee::Function(FunctionId(id)), _) => functions[id as usize],
        ref operation if is_passive(loaded, operation) => Effects::default(),
        Operation::Call(..) => Effects { escapes: true, writes: true },
        _ => Effects::default(),
    });
    each.fold(
        Effects { escapes: matches!(block.terminator, Terminator::Trap(_)), writes: false },
        BitOr::bitor,
    )
}

/// The least effects of `count` things, each of which has `rule`'s given all the others'.
fn solve(count: usize, rule: impl Fn(usize, &[Effects]) -> Effects) -> Vec<Effects> {
    let (mut all, mut has_changed) = (vec![Effects::default(); count], true);
    while std::mem::take(&mut has_changed) {
        for index in (0..count).rev() {
            let effects = rule(index, &all);
            has_changed |= std::mem::replace(&mut all[index], effects) != effects;
        }
    }
    all
}

/// What may yet happen from the start of each block. A return counts as an escape.
fn prospects(loaded: &Loaded, kind: Kind, id: FunctionId) -> &[Effects] {
    loaded.code(kind, id).prospects.get_or_init(|| {
        let functions = &loaded.program.functions;
        let known = loaded.effects.get_or_init(|| {
            solve(functions.len(), |index, all| {
                let each =
                    functions[index].blocks.iter().map(|block| effects_of(loaded, block, all));
                each.fold(Effects::default(), BitOr::bitor)
            })
        });
        let blocks = &loaded.function(id).blocks;
        solve(blocks.len(), |index, all| {
            let (block, mut own) = (&blocks[index], effects_of(loaded, &blocks[index], known));
            own.escapes |= matches!(block.terminator, Terminator::Return(_));
            block
                .terminator
                .edges()
                .iter()
                .map(|edge| all[edge.block.0 as usize])
                .fold(own, BitOr::bitor)
        })
    })
}

/// The first proof, for the place where a core has suspended.
pub(super) fn endless(context: &Context) -> Option<Spin> {
    context.calls(context.site.get()).take(MOST_CALLS).find_map(|site| {
        let effects = prospects(&context.loaded, context.kind, site.function())[site.block_index()];
        (!effects.escapes).then_some(Spin::Endless { writes: effects.writes })
    })
}

/// An innermost loop that goes round for ever once a turn leaves `watched` unchanged.
pub(super) struct Loop {
    /// The positions of those of its header's parameters that its branches depend on. All are scalars.
    pub watched: Vec<usize>,
    /// Whether its branches depend on memory, and whether it stores. It never does both.
    pub reads: bool,
    pub writes: bool,
}

/// The loop that begins at `header`, if the second proof can apply to it.
pub(super) fn loop_at(loaded: &Loaded, kind: Kind, id: FunctionId, header: usize) -> Option<&Loop> {
    let block = &loaded.code(kind, id).blocks[header];
    block.spinning.get_or_init(|| analyse(loaded, loaded.function(id), header)).as_ref()
}

/// The blocks of a loop, if it is entered only at its header and has no other loop inside.
fn body(function: &Function, header: usize) -> Option<Vec<&Block>> {
    let mut predecessors = vec![Vec::new(); function.blocks.len()];
    for (index, block) in function.blocks.iter().enumerate() {
        block
            .terminator
            .edges()
            .iter()
            .for_each(|edge| predecessors[edge.block.0 as usize].push(index));
    }
    let mut pending: Vec<_> =
        predecessors[header].iter().copied().filter(|&it| it >= header).collect();
    let mut body = FxHashSet::from_iter([header]);
    while let Some(index) = pending.pop() {
        if body.insert(index) {
            predecessors[index].iter().all(|from| (header..index).contains(from)).then_some(())?;
            pending.extend(&predecessors[index]);
        }
    }
    Some(body.into_iter().map(|index| &function.blocks[index]).collect())
}

fn analyse(loaded: &Loaded, function: &Function, header: usize) -> Option<Loop> {
    let (body, mut writes) = (body(function, header)?, false);
    // Each value that the loop defines, with the values that it is made from.
    let mut sources = FxHashMap::<Value, Vec<Value>>::default();
    let (mut loads, mut pending) = (FxHashSet::<Value>::default(), Vec::new());
    for block in &body {
        for Instruction { operation, results, .. } in &block.instructions {
            match operation {
                _ if is_passive(loaded, operation) => {}
                Operation::Call(..) | Operation::Allocate(_) | Operation::RestoreStack(_) => {
                    return None;
                }
                Operation::Store(access, _) if access.is_volatile => return None,
                Operation::Store(..) => writes = true,
                Operation::Load(_) => loads.extend(results),
                _ => {}
            }
            sources.extend(results.iter().map(|&result| (result, operands(operation))));
        }
        for edge in block.terminator.edges() {
            let parameters = &function.blocks[edge.block.0 as usize].parameters;
            for (&parameter, &argument) in parameters.iter().zip(&edge.arguments) {
                sources.entry(parameter).or_default().push(argument);
            }
        }
        if let Terminator::Branch(condition, _) | Terminator::Table(condition, _) = block.terminator
        {
            pending.push(condition);
        }
    }
    let mut deciding = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if deciding.insert(value) {
            pending.extend(sources.get(&value).into_iter().flatten());
        }
    }
    let parameters = &function.blocks[header].parameters;
    let watched: Vec<_> =
        (0..parameters.len()).filter(|&at| deciding.contains(&parameters[at])).collect();
    let reads = !loads.is_disjoint(&deciding);
    let is_hopeless = |&at: &usize| {
        let parameter = parameters[at];
        function.types[parameter.0 as usize].is_vector()
            || sources[&parameter].iter().all(|&next| is_stepped(function, parameter, next))
    };
    (!(reads && writes || watched.iter().any(is_hopeless))).then_some(Loop {
        watched,
        reads,
        writes,
    })
}

/// Whether `next` is an integer `value` plus a constant other than zero, so that they always differ.
fn is_stepped(function: &Function, value: Value, next: Value) -> bool {
    let definition = |value| {
        let mut instructions = function.blocks.iter().flat_map(|block| &block.instructions);
        instructions.find(|it| it.results == [value]).map(|it| &it.operation)
    };
    let Some(&Operation::Binary(Binary::Add, from, step)) = definition(next) else { return false };
    let is_float = function.types[value.0 as usize].lane.is_float();
    from == value && !is_float && matches!(definition(step), Some(Operation::Constant(1..)))
}
