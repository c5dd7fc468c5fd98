//! Runs a scenario on every engine, and checks that they agree.

use std::{path::Path, process::Command};

use corefield_epiphany::{Board, BoardOptions, EngineKind, Error, Program};
use corefield_fabric::{Machine, Record};
use corefield_sdk::Sdk;

pub const FIRST: u32 = 0x808;

/// `li` loads any value; `leave_reset` unmasks the given interrupts and returns from the reset
/// handler; `on_core` skips to a label unless it runs on the given core.
const MACROS: &str = r"
    .macro li reg, value ` mov \reg, %low(\value) ` movt \reg, %high(\value) ` .endm
    .macro leave_reset open=0
        mov r63, ~(\open) & 0x3ff ` movts imask, r63 ` mov r63, .Lleft\@ ` movts iret, r63 ` rti ` .Lleft\@:
    .endm
    .macro on_core id, other
        movfs r62, coreid ` mov r63, \id ` sub r63, r62, r63 ` bne \other
    .endm
    .macro exit ` mov r0, 0 ` trap 3 ` .endm
";

/// The interpreter, the JIT translating all that it can, and the JIT as users have it.
pub fn engines() -> [BoardOptions; 3] {
    let mut all: [BoardOptions; 3] = Default::default();
    all[0].engine = EngineKind::Interp;
    all[1].jit_threshold = 2.try_into().unwrap();
    all
}

pub fn assemble(source: &str) -> Program {
    // On one line, so that messages give the line numbers of `source`.
    let source = MACROS.replace('\n', "`") + source;
    Program::assemble("test.s", &source).unwrap_or_else(|error| panic!("{error}"))
}

pub fn machine(name: &str, settings: &[&str]) -> Machine {
    let mut machine = Machine::load(name).unwrap();
    settings.iter().for_each(|setting| machine.set(setting).unwrap());
    machine
}

/// A board with `program` started on its first `rows` x `cols` cores.
pub fn started(
    machine: &Machine,
    options: &BoardOptions,
    program: &Program,
    rows: u32,
    cols: u32,
) -> Board {
    let mut board = Board::new(machine, options).unwrap();
    board.capture_console(b"");
    let group = board.layout().group(0, 0, rows, cols).unwrap();
    board.load(program, group, group).unwrap();
    board.start(group);
    board
}

pub fn word(board: &mut Board, address: u32) -> u32 {
    let mut bytes = [0; 4];
    board.read(address, &mut bytes).unwrap();
    u32::from_le_bytes(bytes)
}

pub fn record(board: &Board) -> Record {
    let mut record = Record::new("test");
    board.fill_record(&mut record);
    record
}

/// The record, and every core's registers and memory.
pub fn snapshot(board: &mut Board) -> (Record, Vec<Vec<u32>>, Vec<u8>) {
    let (mut registers, mut memory) = (Vec::new(), Vec::new());
    for id in board.layout().chip().cores() {
        let offsets = (0xF0000..0xF0100).chain(0xF0400..0xF0440).step_by(4);
        registers.push(offsets.map(|offset| word(board, id << 20 | offset)).collect());
        let mut local = [0; 0x8000];
        board.read(id << 20, &mut local).unwrap();
        memory.extend(local);
    }
    (record(board), registers, memory)
}

/// A finished run.
pub struct Run {
    pub board: Board,
    pub outcome: Result<i32, Error>,
}

impl Run {
    pub fn on(machine: &Machine, program: &Program, rows: u32, cols: u32) -> Self {
        let mut runs = engines().map(|options| {
            let mut board = started(machine, &options, program, rows, cols);
            Self { outcome: board.run(Some(20_000_000)), board }
        });
        let [reference, others @ ..] = runs.each_mut().map(|run| snapshot(&mut run.board));
        for other in others {
            assert_eq!((&reference.0, &reference.1), (&other.0, &other.1), "the engines disagree");
            assert!(reference.2 == other.2, "the engines leave different memory");
        }
        let [_, eager, _] = runs;
        eager
    }

    /// Runs `source` on the first `cols` cores of an `e16`, and expects no fault.
    pub fn cores(cols: u32, source: &str) -> Self {
        let run = Self::on(&machine("e16", &[]), &assemble(source), 1, cols);
        run.outcome.as_ref().unwrap_or_else(|error| panic!("{error}"));
        run
    }

    pub fn one(source: &str) -> Self {
        Self::cores(1, source)
    }

    pub fn word(&mut self, address: u32) -> u32 {
        word(&mut self.board, address)
    }

    /// Registers of core `id`, from r`first` on.
    pub fn registers_of<const N: usize>(&mut self, id: u32, first: u32) -> [u32; N] {
        std::array::from_fn(|index| self.word(id << 20 | (0xF0000 + 4 * (first + index as u32))))
    }

    pub fn registers<const N: usize>(&mut self, first: u32) -> [u32; N] {
        self.registers_of(FIRST, first)
    }

    pub fn warnings(&mut self) -> Vec<String> {
        self.board.take_warnings().into_iter().map(|warning| warning.kind).collect()
    }
}

pub fn tool(name: &str) -> Command {
    Sdk::locate().unwrap_or_else(|error| panic!("{error}")).tool(name)
}

/// Compiles C with the SDK, and one of its linker scripts or else the default.
pub fn compile(source: &Path, script: Option<&str>, flags: &[&str]) -> Program {
    let executable = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let script =
        script.map(|name| format!("-T{}", Sdk::locate().unwrap().linker_script(name).display()));
    output(
        tool("gcc")
            .args(["-O2", "-g"])
            .args(flags)
            .args(script)
            .arg(source)
            .args(["-le-lib", "-lm", "-o"])
            .arg(&executable),
    );
    Program::open(&executable).unwrap()
}

/// Runs a command that must succeed, and returns its output.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}
