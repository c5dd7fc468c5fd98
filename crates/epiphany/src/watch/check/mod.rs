//! Feeds the checker.

use corefield_fabric::{Record, RunOptions};

use super::Event;
use crate::{Board, Error, Layout, engine::Step};

pub(crate) struct Checker;

impl Checker {
    pub fn new(_layout: &Layout, _options: &RunOptions) -> Result<Self, Error> {
        Err(Error::input("--check", "not implemented"))
    }

    pub fn steps(&mut self, _board: &Board, _node: usize, _steps: &[Step]) {}

    pub fn event(&mut self, _board: &Board, _event: &Event) {}

    pub fn fill_record(&mut self, _board: &Board, _record: &mut Record) {}
}
