//! `corefield solve` on a simulated chip.

use corefield_fabric::{Chip, Record, RunOptions};
use corefield_myriad::{Myriad, kernels::Tier};
use corefield_offload::myriad::{self, Plan, Residual, Split};
use corefield_refine::{Options, Solution, Symmetric};
use serde_json::json;

/// The options of `solve` that only a chip understands.
#[derive(clap::Args)]
pub struct ChipArguments {
    /// The Myriad's kernels: naive, intrinsics or scheduled [default: scheduled]
    #[arg(long)]
    tier: Option<Tier>,
    /// Set T SHAVEs aside for triangular tasks and U for updates, as in 3+5 [default: all take any]
    #[arg(long, value_name = "T+U")]
    split: Option<Split>,
    /// The side of a tile on the Myriad, a multiple of 4 [default: 16 to 64, by the matrix's size]
    #[arg(long, value_name = "N")]
    tile: Option<usize>,
    /// Where the Myriad forms residuals: leon, or float-float on the SHAVEs [default: leon]
    #[arg(long, value_name = "WHERE")]
    residual: Option<Residual>,
}

impl ChipArguments {
    /// The name of an option that was given, so that a native run can refuse it.
    pub fn first_given(&self) -> Option<&'static str> {
        (self.tier.map(|_| "--tier"))
            .or(self.split.map(|_| "--split"))
            .or(self.tile.map(|_| "--tile"))
            .or(self.residual.map(|_| "--residual"))
    }

    fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        plan.tier = self.tier.unwrap_or(plan.tier);
        plan.residual = self.residual.unwrap_or(plan.residual);
        (plan.split, plan.tile) = (self.split, self.tile);
        plan
    }
}

/// Solves on the machine that `run` names, which is not `native`.
///
/// This fills the machine's part of `record`: its name, cycles, findings and sections. The caller
/// fills `solve` and `wall`, prints the cycles and saves the record, after a failure too if there
/// are findings. A `corefield_refine::Error` passed on as it is gains the name of the file at fault.
pub fn solve(
    arguments: &ChipArguments,
    a: Symmetric<'_>,
    b: &[f64],
    options: &Options,
    run: &RunOptions,
    record: &mut Record,
) -> anyhow::Result<Solution> {
    let machine = run.load_machine(Myriad::DEFAULT_MACHINE)?;
    let mut chip = Myriad::new(&machine)?;
    chip.set_max_cycles(run.max_cycles);
    let plan = arguments.plan();
    let outcome = myriad::solve(&mut chip, &plan, a, b, options);
    machine.name().clone_into(&mut record.machine);
    chip.fill_record(record);
    let (solution, account) = outcome?;
    let mut section = json!(account);
    section["tier"] = json!(plan.tier.name());
    section["residual"] = json!(plan.residual.to_string());
    section["split"] = json!(plan.split.map(|split| split.to_string()));
    record.sections.insert("offload".to_owned(), section);
    Ok(solution)
}
