//! An EPU kernel from end to end: Conway's Game of Life. `docs/epu/tutorial.md` walks through it.
//!
//! Try `cargo run -- --machine q8`, and `cargo run -- --help` for the other options.

use std::process::ExitCode;

use corefield_epu::{Ddr, Epu, Flow, Ocm, Order, Result, launch};

const ROWS: usize = 20;
const COLS: usize = 40;
const GENERATIONS: usize = 40;
const GLIDER: [(usize, usize); 5] = [(1, 2), (2, 3), (3, 1), (3, 2), (3, 3)];

fn main() -> ExitCode {
    launch(|epu: &mut Epu| {
        let mut cells = vec![0_u8; ROWS * COLS];
        for (row, col) in GLIDER {
            cells[row * COLS + col] = 1;
        }
        let board = Ddr::from_vec([1, 1, ROWS, COLS], cells)?;
        life(epu, &board)?;
        for row in board.to_vec()?.chunks(COLS) {
            let line: String = row.iter().map(|&cell| if cell == 1 { '#' } else { '.' }).collect();
            println!("{line}");
        }
        Ok(())
    })
}

fn life(epu: &Epu, board: &Ddr<u8>) -> Result<()> {
    let mut now = epu.load(board)?; // 1. DDR to OCM
    let mut next = epu.allocate(board.shape())?;
    for _ in 0..GENERATIONS {
        generation(epu, &now, &next)?;
        std::mem::swap(&mut now, &mut next);
    }
    epu.copy_out(&now, board)?; // 5. OCM to DDR
    epu.finish()?;
    Ok(())
}

fn generation(epu: &Epu, now: &Ocm<u8>, next: &Ocm<u8>) -> Result<()> {
    let flow = Flow::new().border(true);
    for tile in epu.tiles(now.shape(), Order::ChannelRowCol) {
        let mut cell = epu.fetch(now, tile, flow)?; // 2. OCM to the cores

        let across = cell.west() + &cell + cell.east(); // 3. compute
        let around = across.north() + &across + across.south() - &cell;
        epu.when(&around.eq(3), || cell.assign(1));
        epu.when(&(around.lt(2) | around.gt(3)), || cell.assign(0));

        epu.write(next, tile, &cell)?; // 4. the cores to OCM
    }
    Ok(())
}
