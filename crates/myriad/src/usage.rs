//! What the cores and the DMA engines have done.

use serde::Serialize;

use crate::config::{Config, CoreId};

/// Operations issued, by the unit that ran them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operations {
    /// Vector arithmetic.
    pub vector: u64,
    /// Scalar floating-point arithmetic; on a LEON this is fp64.
    pub scalar: u64,
    /// Scalar integer arithmetic.
    pub integer: u64,
    /// Compares, shuffles and conversions.
    pub compare_move: u64,
    /// Loads and stores.
    pub load_store: u64,
    /// Branches.
    pub branch: u64,
}

/// One core's account. It was idle or waiting in the cycles not counted here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CoreUsage {
    /// Cycles spent issuing operations or waiting for their operands.
    pub busy_cycles: u64,
    /// Further cycles lost because a CMX tile or DDR was asked for more than it can give.
    pub contention_cycles: u64,
    /// Floating-point operations, counting each lane, and a multiply-add as two.
    pub flops: u64,
    /// Vectors that a SHAVE reloaded from its stack, because it had no register to keep them in.
    pub spills: u64,
    /// Operations issued.
    pub operations: Operations,
}

/// The account of all runs since the chip was built or reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Each LEON's account.
    pub leons: Vec<CoreUsage>,
    /// Each SHAVE's account.
    pub shaves: Vec<CoreUsage>,
    /// Descriptors that the DMA engines completed.
    pub dma_descriptors: u64,
    /// Bytes that they moved.
    pub dma_bytes: u64,
    /// Bytes that DMA and the cores read from or wrote to DDR.
    pub ddr_bytes: u64,
    /// The most that each CMX slice has held, code and stack included.
    pub cmx_peak_bytes: Vec<usize>,
}

impl Usage {
    pub(crate) fn new(config: &Config) -> Self {
        let code = |slice| if slice < config.shaves { config.cmx.code_bytes } else { 0 };
        Self {
            leons: vec![CoreUsage::default(); config.leons],
            shaves: vec![CoreUsage::default(); config.shaves],
            cmx_peak_bytes: (0..config.cmx.slices).map(code).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn core(&mut self, core: CoreId) -> &mut CoreUsage {
        match core {
            CoreId::Leon(index) => &mut self.leons[index],
            CoreId::Shave(index) => &mut self.shaves[index],
        }
    }

    pub(crate) fn note_cmx(&mut self, slice: usize, used_bytes: usize) {
        self.cmx_peak_bytes[slice] = self.cmx_peak_bytes[slice].max(used_bytes);
    }
}
