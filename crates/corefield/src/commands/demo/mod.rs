//! `corefield demo`: one workload on each chip.

#[cfg(feature = "epiphany")]
mod epiphany;
#[cfg(feature = "epu")]
mod epu;
#[cfg(feature = "myriad")]
mod myriad;

use std::io::Write;

const SECTIONS: &[fn() -> anyhow::Result<String>] = &[
    #[cfg(feature = "epiphany")]
    epiphany::demo,
    #[cfg(feature = "epu")]
    epu::demo,
    #[cfg(feature = "myriad")]
    myriad::demo,
];

pub fn run() -> anyhow::Result<()> {
    for section in SECTIONS {
        writeln!(std::io::stdout(), "{}\n", section()?.trim_end())?;
    }
    Ok(())
}
