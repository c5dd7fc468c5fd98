//! The scheduler, on functions that are built here.

mod builder;
mod checker;
mod costs;
mod generated;

use corefield_myriad::{Myriad, Timing};

fn timing(machine: &str) -> Timing {
    Myriad::load(machine).unwrap().timing()
}
