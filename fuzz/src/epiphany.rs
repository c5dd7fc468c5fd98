//! Loading and running Epiphany programs.

use std::{hint::black_box, sync::LazyLock};

use corefield::{
    Machine, Record,
    epiphany::{Board, BoardOptions, EngineKind, Error, Program, disassemble},
};

/// Two cores of an `e16`.
pub static PAIR: LazyLock<Machine> = LazyLock::new(|| {
    let mut machine = Machine::load("e16").unwrap();
    machine.set("grid.rows=1").unwrap();
    machine.set("grid.cols=2").unwrap();
    machine
});
static FLAT: LazyLock<Machine> = LazyLock::new(|| Machine::load("e1").unwrap());

/// Options that keep to the interpreter.
pub fn interpreter() -> BoardOptions {
    let mut options = BoardOptions::default();
    options.engine = EngineKind::Interp;
    options
}

/// A board with `program` started on up to 2 x 2 of its cores.
pub fn start(machine: &Machine, options: &BoardOptions, program: &Program) -> Result<Board, Error> {
    let mut board = Board::new(machine, options)?;
    board.capture_console(b"input\n");
    let chip = board.layout().chip();
    let group = board.layout().group(0, 0, chip.rows().min(2), chip.cols().min(2))?;
    board.load(program, group, group)?;
    board.set_arguments(group, &["name"])?;
    board.start(group);
    Ok(board)
}

/// The record of what `board` has run.
pub fn record(board: &Board) -> Record {
    let mut record = Record::new("fuzz");
    board.fill_record(&mut record);
    record
}

/// Lists `program`, and runs it into a limit whose message names symbols and source lines.
pub fn exercise(program: &Program) {
    black_box(program.labels().count());
    for (address, code) in program.code().into_iter().take(8) {
        for line in disassemble(code, address).take(64) {
            black_box((line.to_string(), line.target()));
        }
    }
    let machine = if program.needs_flat_memory() { &FLAT } else { &PAIR };
    if let Ok(mut board) = start(machine, &interpreter(), program) {
        let _ = board.run(Some(300));
        black_box(record(&board));
    }
}
