//! Turns one function at a time into code that the host can run.

use cranelift_codegen::{
    Context,
    control::ControlPlane,
    ir::{Signature, types::I64},
    isa::{CallConv, OwnedTargetIsa, TargetFrontendConfig},
    settings::{self, Configurable},
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::Mapping;

/// A compiled function.
pub struct HostCode {
    /// The function begins at its start.
    pub mapping: Mapping,
    /// The host's stack that it takes, apart from its return address and frame pointer.
    pub frame_bytes: u32,
}

/// Cranelift, set up for the host.
pub struct Backend {
    isa: OwnedTargetIsa,
    context: Context,
    builder_context: FunctionBuilderContext,
}

impl Backend {
    /// `None` unless the host is a little-endian one of 64 bits that Cranelift supports.
    pub fn new(optimises: bool) -> Option<Self> {
        let mut flags = settings::builder();
        flags.set("opt_level", if optimises { "speed" } else { "none" }).ok()?;
        flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }).ok()?;
        flags.set("unwind_info", "false").ok()?;
        let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
        let usable = isa.pointer_type() == I64 && cfg!(target_endian = "little");
        usable.then(|| Self {
            isa,
            context: Context::new(),
            builder_context: FunctionBuilderContext::new(),
        })
    }

    /// The convention of `extern "C"`.
    pub fn convention(&self) -> CallConv {
        self.isa.default_call_conv()
    }

    /// Begins a function. The builder's `finalize` takes the second result.
    pub fn begin(&mut self, signature: Signature) -> (FunctionBuilder<'_>, TargetFrontendConfig) {
        self.context.clear();
        self.context.func.signature = signature;
        let builder = FunctionBuilder::new(&mut self.context.func, &mut self.builder_context);
        (builder, self.isa.frontend_config())
    }

    /// Compiles the function that was built. `None` if the host lacks an instruction that it needs,
    /// or gives no executable memory.
    pub fn finish(&mut self) -> Option<HostCode> {
        let compiled = self.context.compile(&*self.isa, &mut ControlPlane::default());
        debug_assert!(compiled.is_ok(), "{:?}", compiled.as_ref().err().map(|error| &error.inner));
        let compiled = compiled.ok().filter(|compiled| compiled.buffer.relocs().is_empty())?;
        Some(HostCode {
            mapping: Mapping::executable(compiled.code_buffer()).ok()?,
            frame_bytes: compiled.buffer.frame_layout()?.frame_to_fp_offset,
        })
    }
}
