//! The JIT: translates a function with Cranelift once the interpreter has spent long enough in it.
//!
//! A function is translated from its entry, for its later calls. A call that is in a long loop gets a
//! translation of its own, which starts at the loop's header with the interpreter's values. Whatever
//! cannot be translated goes on being interpreted.

mod arithmetic;
mod calls;
mod control;
mod conversion;
mod emitter;
mod half;
mod helpers;
mod memory;

use std::{
    cell::{Cell, OnceCell, RefCell},
    mem,
};

use corefield_myriad_ir::{FunctionId, Instruction, Operation, Type};
use corefield_myriad_schedule::Core as Kind;
use corefield_native::{Backend, HostCode};
use rustc_hash::FxHashMap;

use self::emitter::Emitter;
use super::{Code, Context, Engine, Entry, code::cells, context::HOST_BYTES_A_CELL};

/// Translating an instruction takes about as long as interpreting it this many times, and any
/// translation about as long as a function with this many more instructions.
const BREAK_EVEN: u64 = 500;
const OVERHEAD: u64 = 20;

/// Runs the rest of a call. It takes the interpreter's values and the address of the frame.
type Rest = extern "C-unwind" fn(&Context, *const Cell<u128>, u32);

struct Translator {
    backend: Backend,
    /// Calls [`helpers::event`], and preserves every register.
    trampoline: HostCode,
}

pub(crate) struct Jit {
    engine: Engine,
    /// Made on first use, and `None` on a host that Cranelift does not support.
    translator: OnceCell<Option<RefCell<Translator>>>,
    /// By the block at which each starts. They are never dropped before the program is.
    translations: RefCell<FxHashMap<(Kind, FunctionId, usize), Option<HostCode>>>,
    /// Numbers the types of the arguments and results of calls through pointers, from 1.
    signatures: RefCell<FxHashMap<[Vec<Type>; 2], u32>>,
}

impl Jit {
    pub fn new(engine: Engine) -> Self {
        let (translator, translations, signatures) = Default::default();
        Self { engine, translator, translations, signatures }
    }

    pub fn translations(&self) -> usize {
        self.translations.borrow().values().flatten().count()
    }

    fn is_hot(&self, code: &Code) -> bool {
        self.engine == Engine::Tiered && code.heat.get() >= BREAK_EVEN * (code.size + OVERHEAD)
    }

    /// A translation of a function, if it should have one.
    #[inline]
    pub(super) fn function(&self, context: &Context, id: FunctionId, code: &Code) -> Option<Entry> {
        (self.is_hot(code) || self.engine == Engine::Jit).then_some(())?;
        // SAFETY: a translation from the first block has this signature. See `translation` for the rest.
        self.translation(context, id, 0)
            .map(|start| unsafe { mem::transmute::<*mut u8, Entry>(start) })
    }

    /// A translation from the header of a loop, if it should have one.
    #[inline]
    pub(super) fn rest_of(
        &self,
        context: &Context,
        id: FunctionId,
        code: &Code,
        header: usize,
    ) -> Option<Rest> {
        (self.is_hot(code) || self.engine == Engine::Loops).then_some(())?;
        // SAFETY: a translation from another block has this signature.
        self.translation(context, id, header)
            .map(|start| unsafe { mem::transmute::<*mut u8, Rest>(start) })
    }

    /// The code lives as long as the program. It reaches the chip's memory only where the address
    /// space allows, and the context's tables only at indices that the program bounds or that it
    /// tests. It takes no more of the host's stack than its cells stand for.
    #[cold]
    #[inline(never)]
    fn translation(&self, context: &Context, id: FunctionId, start: usize) -> Option<*mut u8> {
        let mut translations = self.translations.borrow_mut();
        let code = translations.entry((context.kind, id, start)).or_insert_with(|| {
            let translator = self.translator.get_or_init(|| {
                let mut backend = Backend::new(true)?;
                let trampoline = helpers::trampoline(&mut backend)?;
                Some(RefCell::new(Translator { backend, trampoline }))
            });
            let Translator { backend, trampoline } = &mut *translator.as_ref()?.borrow_mut();
            Emitter::translate(backend, trampoline.mapping.start(), context, id, start);
            // The interpreter's own frame stays beneath a translation of the rest of its call.
            let room = cells(context.loaded.function(id)) * HOST_BYTES_A_CELL - 1024;
            backend.finish().filter(|code| code.frame_bytes as usize <= room)
        });
        code.as_ref().map(|code| code.mapping.start())
    }

    /// The number of the signature of a call, in a function with these types.
    fn signature(&self, types: &[Type], call: &Instruction) -> u32 {
        let Operation::Call(_, arguments) = &call.operation else {
            unreachable!("only a call has one")
        };
        let key = [arguments, &call.results]
            .map(|all| all.iter().map(|it| types[it.0 as usize]).collect());
        let mut signatures = self.signatures.borrow_mut();
        let next = signatures.len() as u32 + 1;
        *signatures.entry(key).or_insert(next)
    }
}
