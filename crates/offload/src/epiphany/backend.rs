//! The host program: each of the driver's calls becomes copies to external memory and runs of the
//! chip.

use corefield_epiphany::Board;
use corefield_refine::{
    Backend, BackendError, Pivots, Progress, ProgressCallback, ScaledMatrix, Work,
};
use serde::Serialize;

use super::memory::{Command, Memory};
use crate::request::{HostClock, Request};

/// The chip's cycles, by what it was doing. They add up to the whole.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Phases {
    factor: u64,
    first_solve: u64,
    corrections: u64,
}

pub(super) struct EpiphanyBackend<'a> {
    /// With the program loaded on every core.
    board: &'a mut Board,
    memory: Memory,
    request: Request<'a>,
    /// The latest that the cores have been told to write.
    stamp: u32,
    pub clock: HostClock,
    pub phases: Phases,
    /// What the host has copied to and from external memory.
    pub copied_bytes: u64,
}

impl<'a> EpiphanyBackend<'a> {
    pub fn new(
        board: &'a mut Board,
        memory: Memory,
        request: Request<'a>,
        clock: HostClock,
    ) -> Self {
        Self { board, memory, request, stamp: 0, clock, phases: Phases::default(), copied_bytes: 0 }
    }

    fn write(&mut self, address: u32, words: &[u32]) -> Result<(), BackendError> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.copied_bytes += bytes.len() as u64;
        Ok(self.board.write(address, &bytes)?)
    }

    fn read(&mut self, address: u32, count: usize) -> Result<Vec<u32>, BackendError> {
        let mut words = vec![[0; 4]; count];
        self.copied_bytes += 4 * count as u64;
        self.board.read(address, words.as_flattened_mut())?;
        Ok(words.into_iter().map(u32::from_le_bytes).collect())
    }

    /// Rounds `count` values to fp32, and copies them out.
    fn send(
        &mut self,
        address: u32,
        count: usize,
        value: impl Fn(usize) -> f64,
    ) -> Result<(), BackendError> {
        self.clock.count(count as u64);
        self.write(address, &Vec::from_iter((0..count).map(|at| (value(at) as f32).to_bits())))
    }

    /// Runs the cores until all have ended, and returns the cycles that it took.
    fn launch(&mut self, command: Command) -> Result<u64, BackendError> {
        self.write(self.memory.job, &self.memory.describe(command, self.stamp))?;
        let (before, cores) = (self.board.cycles(), self.board.layout().chip());
        self.board.start(cores);
        self.board.run(self.request.run.max_cycles)?;
        let name = if matches!(command, Command::Factor(_)) { "factor" } else { "solve" };
        self.board.name_phase(name, before);
        Ok(self.board.cycles() - before)
    }

    /// Makes sure that the result which the word at `address` announces has been stored.
    fn expect_stamp(&mut self, address: u32) -> Result<(), BackendError> {
        if self.read(address, 1)? != [self.stamp] {
            Err(format!("the cores ended without storing the result stamped at {address:#010x}"))?;
        }
        Ok(())
    }
}

impl Backend for EpiphanyBackend<'_> {
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError> {
        let (memory, order) = (self.memory, a.order());
        let Memory { tile, tiles, .. } = memory;
        // The identity fills out the last tiles.
        let entry = |row: usize, column: usize| match (row == column, row.max(column) < order) {
            (true, true) => a.get(row, column) * (1.0 + shift),
            (false, true) => a.get(row, column),
            (is_diagonal, false) => f64::from(is_diagonal),
        };
        for (i, j) in (0..tiles).flat_map(|j| (j..tiles).map(move |i| (i, j))) {
            let value = |at| entry(i * tile + at % tile, j * tile + at / tile);
            self.send(memory.tile_at(i, j), tile * tile, value)?;
        }
        self.stamp += 1;
        let band = self.board.layout().chip().cols() as usize;
        for first in (0..tiles).step_by(band) {
            self.phases.factor += self.launch(Command::Factor(first))?;
            let end = tiles.min(first + band);
            for j in first..end {
                (j..tiles).try_for_each(|i| self.expect_stamp(memory.stamp_of(i, j)))?;
                let failed = self.read(memory.failed_pivots + 4 * j as u32, 1)?[0] as usize;
                if failed < tile {
                    return Ok(Pivots::FailedAt(j * tile + failed));
                }
            }
            // The work in the first x of the columns is 3x² − 2x³ of the whole.
            let x = end as f64 / tiles as f64;
            let done = Progress::Factoring(x * x * (3.0 - 2.0 * x));
            ProgressCallback::report(self.request.options.progress.as_ref(), done);
        }
        Ok(Pivots::Positive)
    }

    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError> {
        let (memory, order) = (self.memory, self.request.a.order());
        let Memory { tile, tiles, .. } = memory;
        for batch in columns.chunks_mut(order * tile) {
            let vectors = batch.len() / order;
            // Where an element of a panel lies in the batch, unless it is padding.
            let place = |panel: usize, at: usize| {
                let row = panel * tile + at % tile;
                (row < order).then_some(at / tile * order + row)
            };
            for panel in 0..tiles {
                let value = |at| place(panel, at).map_or(0.0, |index| batch[index]);
                self.send(memory.panel(panel), vectors * tile, value)?;
            }
            self.stamp += 1;
            let cycles = self.launch(Command::Solve(vectors))?;
            self.stamp += 1;
            match self.phases.first_solve {
                0 => self.phases.first_solve = cycles,
                _ => self.phases.corrections += cycles,
            }
            for panel in 0..tiles {
                self.expect_stamp(memory.panel_stamps + 4 * panel as u32)?;
                for (at, bits) in self.read(memory.panel(panel), vectors * tile)?.iter().enumerate()
                {
                    if let Some(index) = place(panel, at) {
                        batch[index] = f32::from_bits(*bits).into();
                    }
                }
            }
            self.clock.count(batch.len() as u64);
        }
        Ok(())
    }

    fn charge(&mut self, work: Work) -> Result<(), BackendError> {
        self.clock.charge(work);
        Ok(())
    }
}
