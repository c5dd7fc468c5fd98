//! What translated code calls for all that it does not do itself.

use corefield_myriad_schedule::Core as Kind;
use corefield_native::{Backend, HostCode};
use cranelift_codegen::{
    ir::{AbiParam, InstBuilder, Signature, Type, types::I64},
    isa::CallConv,
};

use crate::engine::{
    Context, Site,
    arithmetic::{evaluate, operands, truncate},
    context::Request,
};

/// What has happened at a site. Each comes with one number, which most ignore.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(super) enum Event {
    /// The number is the header of a stationary loop, or 0.
    Quantum,
    Turn,
    Service,
    /// The number is a stack pointer below the lowest so far.
    Deepen,
    /// The number has the frame in its upper half, and the new stack pointer in its lower.
    RestoreStack,
    /// The number is a pointer that is called.
    Resolve,
    /// The operands are in the slots, and the result goes there.
    Evaluate,
    /// These do not return. For the first, the number is the address.
    BadAccess,
    DivisionByZero,
    TooDeep,
    Trap,
}

pub(super) extern "C" fn event(context: &Context, site: Site, event: Event, number: u64) {
    let loaded = &context.loaded;
    let types = || &loaded.function(site.function()).types;
    match event {
        Event::Quantum => {
            context.suspend(
                site,
                Request::Quantum { stationary: (number > 0).then_some(number as usize) },
            );
        }
        Event::Turn => context.suspend(site, Request::Turn),
        Event::Service => context.suspend(site, Request::Service),
        Event::Deepen => context.deepen(site, number as i64),
        Event::RestoreStack => context.restore_stack(site, number as u32, (number >> 32) as u32),
        Event::Resolve => {
            let callee = context.resolve(site, number as u32);
            let signature = loaded.jit.signature(types(), site.instruction(&loaded.program));
            context.callable[callee.0 as usize].set(signature);
        }
        Event::Evaluate => {
            let (instruction, types) = (site.instruction(&loaded.program), types());
            let (operation, kind) =
                (&instruction.operation, types[instruction.results[0].0 as usize]);
            let is_fused = context.kind == Kind::Shave && loaded.parameters.is_fused;
            let operands = operands(operation);
            let result = evaluate(operation, kind, types, is_fused, move |value| {
                let slot =
                    operands.iter().position(|&operand| operand == value).expect("an operand");
                truncate(context.slots[slot].get(), types[value.0 as usize])
            });
            context.slots[0].set(result.unwrap_or_else(|| context.refuse_division(site)));
        }
        Event::BadAccess => context.refuse_access(site, number as u32),
        Event::DivisionByZero => context.refuse_division(site),
        Event::TooDeep => context.refuse_depth(site),
        Event::Trap => context.trap(site),
    }
}

pub(super) fn signature(convention: CallConv, parameters: &[Type], results: &[Type]) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params.extend(parameters.iter().copied().map(AbiParam::new));
    signature.returns.extend(results.iter().copied().map(AbiParam::new));
    signature
}

/// A way to call [`event`] that preserves all registers, so that a loop which seldom does so need
/// not keep its values on the stack.
pub(super) fn trampoline(backend: &mut Backend) -> Option<HostCode> {
    let inner = signature(backend.convention(), &[I64; 4], &[]);
    let (mut b, target) = backend.begin(signature(CallConv::PreserveAll, &[I64; 4], &[]));
    let block = b.create_block();
    b.append_block_params_for_function_params(block);
    b.switch_to_block(block);
    let (inner, arguments) = (b.import_signature(inner), b.block_params(block).to_vec());
    let callee = b.ins().iconst(I64, event as *const () as i64);
    b.ins().call_indirect(inner, callee, &arguments);
    b.ins().return_(&[]);
    b.seal_all_blocks();
    b.finalize(target);
    backend.finish()
}
