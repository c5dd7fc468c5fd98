//! The addresses of a core's registers within its megabyte, and the meaning of their bits.

pub const GENERAL_BASE: u32 = 0xF0000;
pub const GENERAL_END: u32 = 0xF0100;
/// The chip and link registers.
pub const CHIP_BASE: u32 = 0xF0300;
pub const CHIP_END: u32 = 0xF032C;
pub const SPECIAL_BASE: u32 = 0xF0400;
pub const SPECIAL_END: u32 = 0xF0800;

pub const CONFIG: u32 = 0xF0400;
pub const STATUS: u32 = 0xF0404;
pub const PC: u32 = 0xF0408;
pub const DEBUGSTATUS: u32 = 0xF040C;
pub const LC: u32 = 0xF0414;
pub const LS: u32 = 0xF0418;
pub const LE: u32 = 0xF041C;
pub const IRET: u32 = 0xF0420;
pub const IMASK: u32 = 0xF0424;
pub const ILAT: u32 = 0xF0428;
pub const ILATST: u32 = 0xF042C;
pub const ILATCL: u32 = 0xF0430;
pub const IPEND: u32 = 0xF0434;
pub const CTIMER0: u32 = 0xF0438;
pub const CTIMER1: u32 = 0xF043C;
pub const FSTATUS: u32 = 0xF0440;
pub const DEBUGCMD: u32 = 0xF0448;
pub const DMA_BASE: u32 = 0xF0500;
pub const DMA_AUTO0: [u32; 2] = [0xF0514, 0xF0534];
pub const DMA_STATUS: [u32; 2] = [0xF051C, 0xF053C];
pub const DMA_END: u32 = 0xF0540;
pub const MEMSTATUS: u32 = 0xF0604;
pub const MEMPROTECT: u32 = 0xF0608;
pub const MESHCONFIG: u32 = 0xF0700;
pub const COREID: u32 = 0xF0704;
pub const MULTICAST: u32 = 0xF0708;
pub const RESETCORE: u32 = 0xF070C;

/// Bits of CONFIG.
pub mod config {
    pub const TRUNCATE: u32 = 1;
    pub const TRAP_INVALID: u32 = 1 << 1;
    pub const TRAP_OVERFLOW: u32 = 1 << 2;
    pub const TRAP_UNDERFLOW: u32 = 1 << 3;
    pub const CTRLMODE_SHIFT: u32 = 12;
    pub const INTEGER: u32 = 1 << 19;
    /// The bits that decide what an FPU instruction does.
    pub const FPU_MODE: u32 = TRUNCATE | INTEGER;
    pub const CLOCK_GATING: u32 = 1 << 22;
    pub const TIMERS_WRAP: u32 = 1 << 26;
}

/// Bits of STATUS.
pub mod status {
    pub const ACTIVE: u32 = 1;
    pub const GID: u32 = 1 << 1;
    pub const KERNEL: u32 = 1 << 2;
    /// The bits that only FSTATUS can write.
    pub const PROTECTED: u32 = ACTIVE | GID | KERNEL;
    pub const WAND: u32 = 1 << 3;
    pub const A_FLAGS_SHIFT: u32 = 4;
    pub const BZ: u32 = 1 << 8;
    pub const BN: u32 = 1 << 9;
    pub const BV: u32 = 1 << 10;
    pub const AVS: u32 = 1 << 12;
    pub const BIS: u32 = 1 << 13;
    pub const BVS: u32 = 1 << 14;
    pub const BUS: u32 = 1 << 15;
    pub const EXCAUSE_SHIFT: u32 = 16;
    /// The bits that are stored as they are; the flags are worked out when asked for.
    pub const PLAIN: u32 = PROTECTED | WAND | BIS | BVS | BUS | 15 << EXCAUSE_SHIFT;
}

/// The interrupts, as bits of ILAT, IMASK and IPEND.
pub mod interrupt {
    pub const SYNC: u32 = 1;
    pub const SOFTWARE_EXCEPTION: u32 = 1 << 1;
    pub const MEMORY_FAULT: u32 = 1 << 2;
    pub const TIMER0: u32 = 1 << 3;
    pub const MESSAGE: u32 = 1 << 5;
    pub const DMA0: u32 = 1 << 6;
    pub const WAND: u32 = 1 << 8;
    pub const ALL: u32 = 0x3FF;
}
