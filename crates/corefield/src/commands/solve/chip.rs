//! The options of `corefield solve` that only a chip understands.

#[cfg(feature = "myriad")]
use corefield_myriad::kernels::Tier;
use corefield_offload::Tuning;
#[cfg(feature = "myriad")]
use corefield_offload::myriad::{Residual, Split};

#[derive(clap::Args)]
pub struct ChipArguments {
    /// The side of a tile on the Myriad or the Epiphany [default: by the matrix's size]
    #[arg(long, value_name = "N")]
    tile: Option<usize>,
    /// The Myriad's kernels: naive, intrinsics or scheduled [default: scheduled]
    #[cfg(feature = "myriad")]
    #[arg(long)]
    tier: Option<Tier>,
    /// Set T SHAVEs aside for triangular tasks and U for updates, as in 3+5 [default: all take any]
    #[cfg(feature = "myriad")]
    #[arg(long, value_name = "T+U")]
    split: Option<Split>,
    /// Where the Myriad forms residuals: leon, or float-float on the SHAVEs [default: leon]
    #[cfg(feature = "myriad")]
    #[arg(long, value_name = "WHERE")]
    residual: Option<Residual>,
}

impl ChipArguments {
    pub fn tuning(&self) -> Tuning {
        let mut tuning = Tuning::default();
        tuning.tile = self.tile;
        #[cfg(feature = "myriad")]
        {
            (tuning.tier, tuning.split, tuning.residual) = (self.tier, self.split, self.residual);
        }
        tuning
    }
}
