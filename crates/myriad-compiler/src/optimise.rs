//! Tidies a function after lowering, since every operation that stays is charged.
//!
//! LLVM has optimised the program, but lowering spells out address arithmetic and odd types. This
//! shares what that repeats, moves it out of loops, and removes what nothing uses.

use corefield_myriad_ir::{Binary, BlockId, Dominators, Function, Operation, Type, Value};
use rustc_hash::FxHashMap;

pub(crate) fn run(function: &mut Function) {
    order_blocks(function);
    remove_unused(function);
    share_and_hoist(function);
    remove_unused(function);
}

/// The nodes that the first can reach, each before its successors unless a loop prevents that.
pub(crate) fn reverse_postorder(
    count: usize,
    successors: impl Fn(usize) -> Vec<usize>,
) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; count]);
    let mut path = vec![(0, successors(0))];
    is_seen[0] = true;
    while let Some((node, remaining)) = path.last_mut() {
        match remaining.pop() {
            Some(next) if !std::mem::replace(&mut is_seen[next], true) => {
                path.push((next, successors(next)))
            }
            Some(_) => {}
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

fn order_blocks(function: &mut Function) {
    // The walk takes the last successor first. Sorting them keeps blocks near clang's order.
    let order = reverse_postorder(function.blocks.len(), |block| {
        let edges = function.blocks[block].terminator.edges();
        let mut targets: Vec<_> = edges.iter().map(|edge| edge.block.0 as usize).collect();
        targets.sort_unstable();
        targets
    });
    let mut numbers = vec![BlockId(0); function.blocks.len()];
    for (number, &block) in (0..).zip(&order) {
        numbers[block] = BlockId(number);
    }
    let mut old: Vec<_> = function.blocks.drain(..).map(Some).collect();
    function.blocks = order.iter().filter_map(|&block| old[block].take()).collect();
    for edge in function.blocks.iter_mut().flat_map(|block| block.terminator.edges_mut()) {
        edge.block = numbers[edge.block.0 as usize];
    }
}

/// Whether an operation gives a result that depends on its operands alone, and cannot fault.
fn is_pure(operation: &Operation, ty: Option<Type>) -> bool {
    use Binary::{Div, DivUnsigned, Rem, RemUnsigned};
    use Operation::{Allocate, Call, Load, RestoreStack, SaveStack, Store};
    match operation {
        Allocate(_) | SaveStack | RestoreStack(_) | Load(_) | Store(..) | Call(..) => false,
        Operation::Binary(Div | DivUnsigned | Rem | RemUnsigned, ..) => {
            ty.is_some_and(|ty| ty.lane.is_float())
        }
        _ => true,
    }
}

/// Removes the instructions and the parameters that nothing needs, and renumbers the values.
fn remove_unused(function: &mut Function) {
    let Function { blocks, types, .. } = function;
    // What each value needs if it is needed.
    let mut needs: Vec<Vec<Value>> = vec![Vec::new(); types.len()];
    let mut wanted = blocks[0].parameters.clone();
    for index in 0..blocks.len() {
        for instruction in &mut blocks[index].instructions {
            let result = instruction.results.first().map(|result| result.0 as usize);
            let is_optional = is_pure(&instruction.operation, result.map(|result| types[result]))
                || matches!(instruction.operation, Operation::Load(access) if !access.is_volatile);
            let list = match result {
                Some(result) if is_optional => &mut needs[result],
                _ => {
                    wanted.extend(&instruction.results);
                    &mut wanted
                }
            };
            instruction.operation.visit_operands(|operand| list.push(*operand));
        }
        wanted.extend(&*blocks[index].terminator.own_operands());
        for edge in blocks[index].terminator.edges() {
            for (parameter, &argument) in
                blocks[edge.block.0 as usize].parameters.iter().zip(&edge.arguments)
            {
                needs[parameter.0 as usize].push(argument);
            }
        }
    }
    let mut is_needed = vec![false; types.len()];
    while let Some(value) = wanted.pop() {
        is_needed[value.0 as usize] = true;
        wanted.append(&mut needs[value.0 as usize]);
    }
    let is_needed = |value: &Value| is_needed[value.0 as usize];
    let kept: Vec<Vec<bool>> =
        blocks.iter().map(|block| block.parameters.iter().map(is_needed).collect()).collect();
    let (old_types, mut numbers) = (std::mem::take(types), vec![Value(0); needs.len()]);
    for block in blocks {
        let mut define = |numbers: &mut [Value], value: &mut Value| {
            types.push(old_types[value.0 as usize]);
            numbers[value.0 as usize] = Value(types.len() as u32 - 1);
            *value = numbers[value.0 as usize];
        };
        block.parameters.retain(is_needed);
        block.parameters.iter_mut().for_each(|value| define(&mut numbers, value));
        block.instructions.retain(|instruction| instruction.results.iter().all(is_needed));
        for instruction in &mut block.instructions {
            instruction.operation.visit_operands(|value| *value = numbers[value.0 as usize]);
            instruction.results.iter_mut().for_each(|value| define(&mut numbers, value));
        }
        for edge in block.terminator.edges_mut() {
            let mut is_kept = kept[edge.block.0 as usize].iter();
            edge.arguments.retain(|_| is_kept.next() == Some(&true));
        }
        block.terminator.visit_operands(|value| *value = numbers[value.0 as usize]);
    }
}

/// How many loops each block is in.
fn loop_depths(dominators: &Dominators) -> Vec<u32> {
    let count = dominators.parents.len();
    let (mut depths, mut last_header) = (vec![0; count], vec![usize::MAX; count]);
    for header in 0..count {
        let latches = dominators.predecessors[header].iter().copied();
        let mut members: Vec<_> =
            latches.filter(|&from| dominators.dominates(header, from)).collect();
        while let Some(block) = members.pop() {
            if std::mem::replace(&mut last_header[block], header) != header {
                depths[block] += 1;
                members.extend(dominators.predecessors[block].iter().filter(|_| block != header));
            }
        }
    }
    depths
}

/// Whether an operation is of the kind that addresses are made of. LLVM has placed the others.
fn may_move(operation: &Operation, ty: Type) -> bool {
    match operation {
        Operation::Constant(_) | Operation::Address(..) | Operation::Frame(_) => true,
        Operation::Binary(Binary::Add | Binary::Mul | Binary::Shl, ..) => ty == Type::I32,
        _ => false,
    }
}

/// Replaces an operation by an equal one that dominates it, or else moves it up the dominator tree
/// to the last of the blocks in the fewest loops.
fn share_and_hoist(function: &mut Function) {
    /// Only the latest of the equal operations are tried, which bounds the time.
    const CANDIDATES: usize = 4;
    let dominators = Dominators::new(&function.blocks);
    let depths = loop_depths(&dominators);
    let mut homes = vec![0; function.types.len()];
    let mut replacements: Vec<_> = (0..function.types.len() as u32).map(Value).collect();
    let mut computed: FxHashMap<(Operation, Type), Vec<Value>> = FxHashMap::default();
    for index in 0..function.blocks.len() {
        function.blocks[index].parameters.iter().for_each(|value| homes[value.0 as usize] = index);
        for mut instruction in std::mem::take(&mut function.blocks[index].instructions) {
            let mut earliest = 0;
            instruction.operation.visit_operands(|value| {
                *value = replacements[value.0 as usize];
                earliest = earliest.max(homes[value.0 as usize]);
            });
            let mut home = index;
            if let [result] = *instruction.results
                && let ty = function.types[result.0 as usize]
                && is_pure(&instruction.operation, Some(ty))
            {
                let equals = computed.entry((instruction.operation.clone(), ty)).or_default();
                let is_available =
                    |equal: &&Value| dominators.dominates(homes[equal.0 as usize], index);
                if let Some(&equal) = equals.iter().rev().take(CANDIDATES).find(is_available) {
                    replacements[result.0 as usize] = equal;
                    continue;
                }
                equals.push(result);
                let mut block = index;
                while block != earliest && depths[home] > 0 && may_move(&instruction.operation, ty)
                {
                    block = dominators.parents[block];
                    home = if depths[block] < depths[home] { block } else { home };
                }
            }
            instruction.results.iter().for_each(|value| homes[value.0 as usize] = home);
            function.blocks[home].instructions.push(instruction);
        }
        function.blocks[index]
            .terminator
            .visit_operands(|value| *value = replacements[value.0 as usize]);
    }
}
