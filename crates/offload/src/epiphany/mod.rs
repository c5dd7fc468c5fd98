//! The solver on an Epiphany: compiled C factors fp32 tiles on every core, and the board's host
//! does all fp64.

mod backend;
mod memory;
mod program;

use corefield_epiphany::{Board, BoardOptions};
use corefield_fabric::Record;
use corefield_refine::{BackendError, Error, Solution, solve_with};
use serde_json::json;

use crate::request::{ChipReport, HostClock, Request};
use backend::EpiphanyBackend;
use memory::Memory;

/// A board with the device program loaded, and the rates of its host.
struct Setup {
    board: Board,
    memory: Memory,
    clock: HostClock,
    bytes_per_second: f64,
}

impl Setup {
    fn new(request: Request<'_>) -> Result<Self, BackendError> {
        let mut board =
            Board::new(request.machine, &BoardOptions::default().with_run(request.run))?;
        let rate = |key| request.machine.number(key, 0.001..=1e9).map(|millions| millions * 1e6);
        let clock = HostClock::new(rate("host.megaflops")?);
        let bytes_per_second = rate("host.megabytes_per_second")?;
        let (layout, order) = (board.layout(), request.a.order());
        let memory =
            Memory::new(layout, order, program::choose_tile(layout, order, request.tuning.tile)?)?;
        let (program, cores) = (program::obtain(layout, memory.tile)?, layout.chip());
        board.load(&program, cores, cores)?;
        Ok(Self { board, memory, clock, bytes_per_second })
    }
}

pub(crate) fn run(
    request: Request<'_>,
    record: &mut Record,
) -> Result<(Solution, ChipReport), Error> {
    let Setup { mut board, memory, clock, bytes_per_second } = Setup::new(request)?;
    let mut backend = EpiphanyBackend::new(&mut board, memory, request, clock);
    let outcome = solve_with(&mut backend, request.a, request.b, request.options);
    let EpiphanyBackend { clock, phases, copied_bytes, .. } = backend;
    board.fill_record(record);
    program::quote_sources(record);
    let report = ChipReport {
        chip_seconds: board.cycles() as f64 / (board.clock_mhz() * 1e6),
        host_seconds: clock.seconds() + copied_bytes as f64 / bytes_per_second,
        section: json!({ "tile": memory.tile, "phases": phases, "copied_bytes": copied_bytes }),
    };
    Ok((outcome?, report))
}
