//! Calling contexts: the chains of calls that cores have made, shared by all that run one program.
//!
//! An access is remembered as an instruction and a context, from which its backtrace can be had
//! long after the stack has changed.

use corefield_observe::{Frame, check::Location};
use rustc_hash::FxHashMap;

use crate::Program;

/// Beyond this many, a new call counts as part of its caller.
const MAX_CONTEXTS: usize = 1 << 20;
/// In place of a call's address: nothing called this.
const NO_CALL: u32 = u32::MAX;

/// One chain of calls. The default is that of a core with no program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Context(u32);

impl Context {
    #[inline(always)]
    pub fn location(self, pc: u32) -> Location {
        Location(u64::from(self.0) << 32 | u64::from(pc))
    }

    /// The context and the instruction of a core's or a DMA channel's location.
    pub fn of(location: Location) -> (Self, u32) {
        (Self((location.0 >> 32) as u32), location.0 as u32)
    }
}

/// The last call of a chain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    /// The calling instruction.
    pub pc: u32,
    /// Where it led.
    pub entry: u32,
    /// The stack pointer when it was first made.
    pub sp: u32,
    caller: Context,
    /// The context in which its program starts.
    root: Context,
}

pub(super) struct Calls {
    calls: Vec<Call>,
    callees: FxHashMap<(Context, u32, u32), Context>,
    /// Where each call or jump of each program last led.
    targets: FxHashMap<(Context, u32), u32>,
    programs: Vec<(Context, Program)>,
}

impl Calls {
    pub fn new() -> Self {
        let (caller, root) = Default::default();
        let calls = vec![Call { pc: NO_CALL, entry: 0, sp: 0, caller, root }];
        Self { calls, callees: Default::default(), targets: Default::default(), programs: vec![] }
    }

    /// The context in which `program` starts. Hosts load one file again and again.
    pub fn start(&mut self, program: &Program) -> Context {
        let is_alike = |other: &Program| {
            fn bytes(program: &Program) -> impl Iterator<Item = (u32, &[u8])> {
                program.segments.iter().map(|segment| (segment.address, &segment.data[..]))
            }
            other.is_same(program)
                || other.name() == program.name() && bytes(other).eq(bytes(program))
        };
        if let Some((root, _)) = self.programs.iter().find(|(_, other)| is_alike(other)) {
            return *root;
        }
        let root = Context(self.calls.len() as u32);
        self.calls.push(Call { pc: NO_CALL, entry: program.entry, sp: 0, caller: root, root });
        self.programs.push((root, program.clone()));
        root
    }

    pub fn root(&self, context: Context) -> Context {
        self.calls[context.0 as usize].root
    }

    pub fn program(&self, context: Context) -> Option<&Program> {
        let root = self.root(context);
        self.programs.iter().find(|(other, _)| *other == root).map(|(_, program)| program)
    }

    /// The context after the call at `pc`.
    #[inline]
    pub fn enter(&mut self, caller: Context, pc: u32, entry: u32, sp: u32) -> Context {
        match self.callees.get(&(caller, pc, entry)) {
            Some(&callee) => callee,
            None => self.add(Call { pc, entry, sp, caller, root: self.root(caller) }),
        }
    }

    /// The context of the handler at `vector`, whatever it has interrupted.
    pub fn interrupt(&mut self, context: Context, vector: u32, sp: u32) -> Context {
        self.enter(self.root(context), NO_CALL, vector, sp)
    }

    #[cold]
    fn add(&mut self, call: Call) -> Context {
        // Recursion goes back to the context that it has been in, so that their number stays small.
        let is_alike = |(_, other): &(_, Call)| (other.pc, other.entry) == (call.pc, call.entry);
        let callee = match self.chain(call.caller).find(is_alike).filter(|_| call.pc != NO_CALL) {
            Some((earlier, _)) => earlier,
            None if self.calls.len() >= MAX_CONTEXTS => return call.caller,
            None => Context(self.calls.len() as u32),
        };
        self.calls.extend((callee.0 as usize == self.calls.len()).then_some(call));
        self.callees.insert((call.caller, call.pc, call.entry), callee);
        self.note_jump(call.root, call.pc, call.entry);
        callee
    }

    pub fn note_jump(&mut self, context: Context, pc: u32, target: u32) {
        self.targets.insert((self.root(context), pc), target);
    }

    /// Where the call or jump through a register at `pc` has been seen to lead.
    pub fn target(&self, context: Context, pc: u32) -> Option<u32> {
        self.targets.get(&(self.root(context), pc)).copied()
    }

    /// A context and its callers', innermost first. The last is one that nothing called.
    pub fn chain(&self, context: Context) -> impl Iterator<Item = (Context, Call)> + use<'_> {
        let link = |context: Context| (context, self.calls[context.0 as usize]);
        std::iter::successors(Some(link(context)), move |(_, call)| {
            (call.pc != NO_CALL).then(|| link(call.caller))
        })
    }

    /// Each function in progress at `location`: the instruction that it has come to, and its call.
    pub fn levels(&self, location: Location) -> impl Iterator<Item = (u32, Call)> + use<'_> {
        let (context, pc) = Context::of(location);
        self.chain(context).scan(pc, |pc, (_, call)| Some((std::mem::replace(pc, call.pc), call)))
    }

    /// The calls in progress at `location`, out to `main`.
    pub fn backtrace(&self, location: Location) -> Vec<Frame> {
        let program = self.program(Context::of(location).0);
        let frames = |(pc, _)| match program {
            Some(program) => program.frames(pc),
            None => vec![Frame { pc: Some(pc), ..Frame::default() }],
        };
        let mut frames: Vec<Frame> = self.levels(location).flat_map(frames).collect();
        let is_main = |frame: &Frame| matches!(frame.function.as_deref(), Some("main" | "_main"));
        frames.truncate(frames.iter().rposition(is_main).map_or(usize::MAX, |main| main + 1));
        frames
    }
}
