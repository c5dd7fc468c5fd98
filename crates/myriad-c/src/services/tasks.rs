//! Starting functions on other cores, and waiting for them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use corefield_myriad::{Fault, FaultKind, Task};
use corefield_myriad_ir::{Function, FunctionId, Lane, Type};

use super::{CoreNumber, Runtime, number_of};
use crate::{Core, Cpu, Stop};

/// As `__MYRIAD_MAX_ARGUMENTS` in `OsDrvSvu.h`.
const MAX_ARGUMENTS: usize = 16;
/// The most tasks that may be started on one core before a wait for them.
const MAX_QUEUED: usize = 1 << 16;
const FIRST_LEON: CoreNumber = (false, 0);
const SECOND_LEON: CoreNumber = (false, 1);

#[derive(Default)]
pub(super) struct State {
    /// The tasks that nobody has waited for, by core.
    started: RefCell<BTreeMap<CoreNumber, VecDeque<Task<Vec<u128>>>>>,
}

impl Runtime {
    pub(super) fn start_shave(
        &self,
        core: &mut Core,
        shave: u32,
        entry: u32,
        format: u32,
        words: u32,
    ) -> Result<(), Fault> {
        let target = shave_number(core, shave, "start")?;
        let format = if format == 0 { Vec::new() } else { core.read_string(format)? };
        let id = function_at(core, entry)?;
        let function = &core.image().program().functions[id.0 as usize];
        check_format(&format, function).map_err(|why| core.fault(FaultKind::Misuse, why))?;
        let mut arguments = Vec::new();
        for at in 0..function.blocks[0].parameters.len() as u32 {
            let bytes = core.read(words.wrapping_add(4 * at), 4)?;
            arguments.push(bytes.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte)));
        }
        // A parameter that is narrower than a word takes the word's low bits.
        let function = &core.image().program().functions[id.0 as usize];
        for (argument, kind) in arguments.iter_mut().zip(parameter_types(function)) {
            *argument &= (1 << (8 * kind.bytes())) - 1;
        }
        let task = core.start_shave(target.1, entry, arguments)?;
        self.keep(core, target, task)
    }

    pub(super) fn start_leon(&self, core: &mut Core, entry: u32) -> Result<(), Fault> {
        let (id, image) = (function_at(core, entry)?, Rc::clone(core.image()));
        if number_of(core) != FIRST_LEON {
            return Err(core.fault(FaultKind::Misuse, "only the first LEON can start the second"));
        }
        let leon = core.leon().expect("the core is a LEON");
        let task = leon.spawn_leon(1, async move |leon| image.call(Cpu::Leon(leon), id, &[]).await);
        self.keep(core, SECOND_LEON, task)
    }

    fn keep(&self, core: &Core, target: CoreNumber, task: Task<Vec<u128>>) -> Result<(), Fault> {
        let mut started = self.tasks.started.borrow_mut();
        let queue = started.entry(target).or_default();
        queue.push_back(task);
        if queue.len() > MAX_QUEUED {
            let problem = format!("it has started {MAX_QUEUED} tasks on a core without a wait");
            return Err(core.fault(FaultKind::Limit, problem));
        }
        Ok(())
    }

    pub(super) async fn wait_for_shave(
        &self,
        core: &mut Core<'_>,
        shave: u32,
    ) -> Result<(), Fault> {
        let target = shave_number(core, shave, "wait for")?;
        self.wait_for(core, target).await;
        Ok(())
    }

    pub(super) async fn wait_for_leon(&self, core: &mut Core<'_>) -> Result<(), Fault> {
        if number_of(core) != FIRST_LEON {
            return Err(
                core.fault(FaultKind::Misuse, "only the first LEON can wait for the second")
            );
        }
        self.wait_for(core, SECOND_LEON).await;
        Ok(())
    }

    async fn wait_for(&self, core: &mut Core<'_>, target: CoreNumber) {
        let next = || self.tasks.started.borrow_mut().get_mut(&target)?.pop_front();
        while let Some(task) = next() {
            core.leon().expect("only a LEON waits for tasks").join(task).await;
        }
    }

    /// Ends the core's task, unless that is `main`, whose output would be lost.
    pub(super) fn halt(&self, core: &mut Core) -> Stop {
        if number_of(core) == self.main_shave.map_or(FIRST_LEON, |shave| (true, shave)) {
            let problem = "the core that runs `main` cannot halt; return from `main`, or call exit";
            return core.fault(FaultKind::Misuse, problem).into();
        }
        Stop::EndTask
    }

    pub(super) fn warn_of_running_tasks(&self, core: &mut Core) {
        let own = number_of(core);
        let started = self.tasks.started.borrow();
        let unjoined =
            started.iter().filter(|&(&target, tasks)| target != own && !tasks.is_empty());
        let names: Vec<String> = unjoined
            .map(|(&(is_shave, at), _)| format!("{} {at}", if is_shave { "SHAVE" } else { "LEON" }))
            .collect();
        if !names.is_empty() {
            let problem = format_args!(
                "the program ended without waiting for {}, whose work may be unfinished",
                names.join(", ")
            );
            self.warn(core, "unfinished-task", problem);
        }
    }
}

fn shave_number(core: &mut Core, shave: u32, verb: &str) -> Result<CoreNumber, Fault> {
    let count = core.processor().shave_count();
    let problem = match core.shave() {
        Some(_) => format!("only a LEON can {verb} a SHAVE"),
        None if shave as usize >= count => {
            format!("there is no SHAVE {shave}: the chip has {count}")
        }
        None => return Ok((true, shave as usize)),
    };
    Err(core.fault(FaultKind::Misuse, problem))
}

fn function_at(core: &Core, entry: u32) -> Result<FunctionId, Fault> {
    core.image().function_at(entry).ok_or_else(|| {
        let problem = format!("the entry point {entry:#010x} is not the address of a function");
        core.fault(FaultKind::BadAccess, problem)
    })
}

fn parameter_types(function: &Function) -> impl Iterator<Item = Type> {
    function.blocks[0].parameters.iter().map(|value| function.types[value.0 as usize])
}

/// Refuses a format that does not describe the parameters of `function`.
fn check_format(format: &[u8], function: &Function) -> Result<(), String> {
    let (name, given) = (&function.name, String::from_utf8_lossy(format));
    let letter = |kind: Type| match (kind.lanes, kind.lane) {
        (1, Lane::I8 | Lane::I16 | Lane::I32) => Some('i'),
        (1, Lane::F32) => Some('f'),
        _ => None,
    };
    match parameter_types(function).map(letter).collect::<Option<String>>() {
        Some(needed) if needed.len() > MAX_ARGUMENTS => {
            Err(format!("`{name}` has more than the {MAX_ARGUMENTS} parameters of an entry point"))
        }
        Some(needed) if needed == given => Ok(()),
        Some(needed) => Err(format!("`{name}` needs the format {needed:?}, not {given:?}")),
        None => Err(format!(
            "`{name}` cannot be an entry point, whose parameters must be pointers, floats or \
             integers of up to 32 bits"
        )),
    }
}
