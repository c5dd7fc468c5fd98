//! Feeds the profiler.

use corefield_fabric::{Record, RunOptions};

use super::Event;
use crate::{Board, Error, Layout};

pub(crate) struct Profiler;

impl Profiler {
    pub fn new(_layout: &Layout, _clock_mhz: f64, _options: &RunOptions) -> Result<Self, Error> {
        Err(Error::input("--profile", "not implemented"))
    }

    pub fn event(&mut self, _board: &Board, _event: &Event) {}

    pub fn fill_record(&mut self, _board: &Board, _record: &mut Record) {}
}
