//! What the board tells those who watch it.

/// Who makes an access. Nodes are numbered row by row from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Agent {
    Core(u16),
    /// A node and one of its channels.
    Dma(u16, u8),
    /// A system call of this node's core.
    System(u16),
    Host,
    /// The loader, placing a program, its arguments or its place in the group.
    Loader,
    /// The loader, clearing memory. It skips what is clear already.
    Eraser,
}

/// Where an access or a transaction comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub agent: Agent,
    /// The instruction, for a core. For a DMA channel, the global address that it copies from.
    pub pc: u32,
    /// For a core, the cycle of the instruction's [`Step`](crate::engine::Step). For the others,
    /// when they set out.
    pub cycle: u64,
}

/// Something that happens beyond a core's own pipeline and memory, at [`Board::cycles`].
///
/// A core's steps come before the events that they cause, and before any later event at its tile.
/// Addresses are global, and may be those of registers.
///
/// [`Board::cycles`]: crate::Board::cycles
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    /// A write sets out. Its `Write` comes when it lands, which for external memory is at once.
    Sent { by: Origin, address: u32, len: usize },
    /// A read takes place. A TESTSET that finds zero is followed at once by its `Write`.
    Read { by: Origin, address: u32, len: usize },
    /// A write is about to take effect.
    Write { by: Origin, address: u32, bytes: &'a [u8] },
    /// A channel is started, by the `Write` just before.
    DmaStarted { node: usize, channel: usize },
    /// A channel has finished a descriptor, and is `idle` unless it goes on to another. Its last
    /// writes may still be on their way.
    DmaEnded { node: usize, channel: usize, idle: bool },
    /// The last of these cores has executed WAND.
    Barrier { nodes: &'a [usize] },
    /// The core of `node` has executed SYNC, which starts these.
    Sync { node: usize, nodes: &'a [usize] },
    /// Interrupts are latched from outside the core, because of the event just before or else an
    /// earlier `Barrier` or `Sync`.
    Latched { node: usize, interrupts: u32 },
    /// A core has done no work from cycle `from` to cycle `to`.
    Waited { node: usize, pc: u32, cause: crate::engine::Cause, from: u64, to: u64 },
    /// A core and its DMA have been reset.
    Reset { node: usize },
    /// A program is about to replace the core's present one, whose tally is then dropped.
    Loading { node: usize },
    /// The program is in memory.
    Loaded { node: usize },
    /// The host may have written anything, through a mapped pointer.
    ExternalWrites,
}
