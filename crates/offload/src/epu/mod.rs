//! The solver on the epu family.

use corefield_fabric::Record;
use corefield_refine::{Error, Solution};

use crate::job::{Job, Spent};

pub(crate) fn run(job: Job<'_>, _: &mut Record) -> Result<(Solution, Spent), Error> {
    Err(Error::Backend(format!("{} cannot solve yet", job.machine.name()).into()))
}
