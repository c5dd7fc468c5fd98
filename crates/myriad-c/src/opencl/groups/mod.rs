//! Turns a kernel, which is written for one work item, into a function that runs whole work groups.
//!
//! A *stop* is a point that all of a group's items reach before any goes on: a barrier, or a copy or
//! a wait of the whole group, which is then done once. The code between stops is a *region*, and
//! each region becomes a loop over the items. A value that is the same for all items stays in a
//! register across a stop. Any other is computed again if that is cheap, and is otherwise kept in
//! the item's *context*, its part of the group's private memory.
//!
//! The method is the "continuation-based synchronisation" of Karrenberg and Hack (CC 2012), with the
//! implicit barriers of pocl (Jääskeläinen and others, 2015).

mod context;
mod editor;
mod flow;
mod hoist;
mod inline;
mod regions;
mod ssa;
mod stops;
mod uniformity;

use std::array;

use corefield_myriad_ir::{
    Binary, BlockId, Callee, Comparison, FunctionId, GlobalId, Operation, Program, Symbol,
    Terminator, Type, Value,
};
use editor::Editor;

/// The services that are stops. The first does nothing else, and the second waits for all copies.
const BARRIER: &str = "__myriad_group_barrier";
const WAIT_ALL: &str = "__myriad_group_wait_all";
const STOP_PREFIX: &str = "__myriad_group_";

/// How many parameters of [`Groups::function`] come before those of the kernel.
pub(super) const POSITION_WORDS: usize = 11;

/// A kernel, with the companions that run before and after each of its groups.
pub(super) struct Parts {
    pub preload: Option<FunctionId>,
    pub kernel: FunctionId,
    pub postwrite: Option<FunctionId>,
    /// For each value that the kernel takes, the variable that it points at, if it is local memory.
    pub local_buffers: Vec<Option<GlobalId>>,
    /// The variable that holds the contexts.
    pub private_memory: GlobalId,
}

/// The function that runs groups.
///
/// Its parameters are the number of groups to run, the first one's three ids, the three sizes of a
/// group, the three numbers of groups, the number of dimensions, and then those of the kernel that
/// are not local memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Groups {
    pub function: FunctionId,
    /// The size of each item's context.
    pub context_bytes: u32,
}

/// The values that the work-item functions give.
struct Position {
    local_id: [Value; 3],
    group_id: [Value; 3],
    local_size: [Value; 3],
    num_groups: [Value; 3],
    work_dim: Value,
}

impl Position {
    /// What the function of this name in `opencl/items.h` stands for.
    fn queried_by(&self, function: &str) -> Option<Value> {
        let (query, axis) = function.strip_prefix("__position_")?.rsplit_once('_')?;
        let values = match query {
            "local_id" => self.local_id,
            "group_id" => self.group_id,
            "local_size" => self.local_size,
            "num_groups" => self.num_groups,
            "work_dim" => [self.work_dim; 3],
            _ => return None,
        };
        values.get(axis.parse::<usize>().ok()?).copied()
    }
}

/// Adds to `program` the function that runs groups of this kernel.
pub(super) fn build(program: &mut Program, parts: &Parts) -> Result<Groups, String> {
    let (mut editor, position, next_group) = loop_over_groups(program, parts);
    inline::inline(&mut editor, program, &position)?;
    let stops = stops::Stops::find(&mut editor, program, &position);
    let (loops, context_bytes) =
        regions::add_item_loops(&mut editor, &stops, &position, parts.private_memory, next_group);
    let mut function = editor.function;
    ssa::rebuild(&mut function);
    hoist::hoist(&mut function, &loops);
    ssa::simplify(&mut function);
    program.functions.push(function);
    debug_assert_eq!(corefield_myriad_ir::verify(program), Ok(()));
    Ok(Groups { function: FunctionId(program.functions.len() as u32 - 1), context_bytes })
}

/// A function that calls the parts for each group, as if it had one item. The block that is given
/// with it is where each group begins.
fn loop_over_groups(program: &mut Program, parts: &Parts) -> (Editor, Position, BlockId) {
    let has_copies = program.services.iter().any(|name| name.ends_with("_copy"));
    let barrier = service(program, BARRIER);
    let end_of_part = if has_copies { service(program, WAIT_ALL) } else { barrier };
    let kernel = &program.functions[parts.kernel.0 as usize];
    let mut editor = Editor::like(kernel);
    let words = |editor: &mut Editor| array::from_fn::<_, 3, _>(|_| editor.value(Type::I32));
    let [first_id, local_id, group_id, local_size, num_groups] =
        [(); 5].map(|()| words(&mut editor));
    let [count, remaining, work_dim] = words(&mut editor);
    let position = Position { local_id, group_id, local_size, num_groups, work_dim };

    let entry =
        editor.block([&[count][..], &first_id, &local_size, &num_groups, &[work_dim]].concat());
    let mut arguments = Vec::new();
    for (parameter, local) in kernel.blocks[0].parameters.iter().zip(&parts.local_buffers) {
        arguments.push(match *local {
            Some(buffer) => editor.word(entry, Operation::Address(Symbol::Global(buffer), 0)),
            None => {
                let argument = editor.value(kernel.types[parameter.0 as usize]);
                editor[entry].parameters.push(argument);
                argument
            }
        });
    }
    let group = editor.block([&[remaining][..], &group_id].concat());
    editor.jump(entry, group, [&[count][..], &first_id].concat());

    editor.effect(group, Operation::Call(barrier, Vec::new()));
    for part in [parts.preload, Some(parts.kernel), parts.postwrite].into_iter().flatten() {
        editor.effect(group, Operation::Call(Callee::Function(part), arguments.clone()));
        editor.effect(group, Operation::Call(end_of_part, Vec::new()));
    }
    let (zero, one) = (editor.constant(group, 0), editor.constant(group, 1));
    let mut next = vec![editor.word(group, Operation::Binary(Binary::Sub, remaining, one))];
    let mut carry = one;
    for (id, limit) in group_id.into_iter().zip(num_groups) {
        let raised = editor.word(group, Operation::Binary(Binary::Add, id, carry));
        carry = editor.word(group, Operation::Compare(Comparison::Equal, raised, limit));
        next.push(editor.word(group, Operation::Select([carry, zero, raised])));
    }
    let exit = editor.block(Vec::new());
    editor.branch(group, next[0], [group, exit]);
    editor[group].terminator.edges_mut()[0].arguments = next;
    editor.effect(exit, Operation::Call(barrier, Vec::new()));
    editor[exit].terminator = Terminator::Return(Vec::new());
    (editor, position, group)
}

fn service(program: &mut Program, name: &str) -> Callee {
    let index = program.services.iter().position(|known| known == name).unwrap_or_else(|| {
        program.services.push(name.to_owned());
        program.services.len() - 1
    });
    Callee::Service(index as u32)
}

/// The name of the service that `operation` calls, if that is a stop.
pub(super) fn stop_name<'a>(program: &'a Program, operation: &Operation) -> Option<&'a str> {
    let Operation::Call(Callee::Service(index), _) = operation else { return None };
    Some(program.services[*index as usize].as_str()).filter(|name| name.starts_with(STOP_PREFIX))
}
