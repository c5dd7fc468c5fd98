//! Seeded random programs: the JIT, running ahead, must leave the same registers, memory and cycle
//! counts as the interpreter under the reference schedule.

use corefield_epiphany::Program;
use fastrand::Rng;

use crate::support::{assemble, engines, machine, snapshot, started};

const CONDITIONS: [&str; 14] = [
    "eq", "ne", "gtu", "gteu", "lteu", "ltu", "gt", "gte", "lt", "lte", "beq", "bne", "blt", "blte",
];
const VALUES: [u32; 16] = [
    0xFF80_0001,
    0x7FC0_0123,
    0x0080_0001,
    0x3F7F_FFFE,
    0,
    1,
    u32::MAX,
    1 << 31,
    0x7FFF_FFFF,
    0x7F80_0000,
    0x7F7F_FFFF,
    0x0080_0000,
    0x0000_7000,
    0x3F80_0000,
    0x0F00_0001,
    0x4B80_0001,
];

/// Writes programs over r0 to r23. r40 points at local data, r41 at a neighbour's, r42 at
/// external memory; the registers above are scratch.
struct Writer {
    random: Rng,
    text: String,
    labels: u32,
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn register(&mut self) -> u32 {
        let limit = if self.random.bool() { 6 } else { 24 };
        // Not the link register, nor its partner in a doubleword.
        Some(self.random.u32(..limit)).filter(|register| register / 2 != 7).unwrap_or(0)
    }

    fn value(&mut self) -> u32 {
        match self.random.u32(..4) {
            0 => VALUES[self.random.usize(..VALUES.len())],
            1 => self.random.u32(..),
            _ => ((self.random.f32() - 0.5) * 8.0).to_bits(),
        }
    }

    fn plain(&mut self) -> String {
        let (d, n, m) = (self.register(), self.register(), self.register());
        match self.random.u32(..16) {
            0..3 => format!(
                "{}.l r{d}, r{n}, r{m}",
                self.pick(&["add", "sub", "and", "orr", "eor", "lsl", "lsr", "asr"])
            ),
            3 => format!(
                "{} r{d}, r{n}, #{}",
                self.pick(&["add", "sub"]),
                self.random.i32(-1024..1024) >> self.random.u32(..12)
            ),
            4 => format!(
                "{} r{d}, r{n}, #{}",
                self.pick(&["lsl", "lsr", "asr"]),
                self.random.u32(..32)
            ),
            5 => format!("{} r{d}, r{n}", self.pick(&["bitr", "float", "fix", "fabs", "mov"])),
            6 => format!("mov{} r{d}, r{n}", self.pick(&CONDITIONS)),
            7 => format!("li r{d}, {}", self.value()),
            8 => format!("{} r{d}, #{}", self.pick(&["mov", "movt"]), self.random.u16(..)),
            9..13 => format!(
                "{} r{d}, r{n}, r{m}",
                self.pick(&["fadd", "fsub", "fmul", "fmadd", "fmsub"])
            ),
            _ => {
                let (access, offset) = (self.pick(&["ldr", "str"]), self.random.i32(-8..8));
                match (self.pick(&["b", "h", "", "", "d"]), self.random.u32(..8)) {
                    (size, 0) => format!(
                        "mov r43, r40 ` {access}{size} r{}, [r43], #{offset} ` fadd r{n}, r43, r{m}",
                        d & !1
                    ),
                    (size, 1) => format!(
                        "mov r43, 56 ` and r43, r43, r{n} ` {access}{size} r{}, [r40, -r43]",
                        d & !1
                    ),
                    // A base that is known, and so is where the item lies: in the code's bank or not.
                    (size, 2) => format!(
                        "mov r43, {} ` {access}{size} r{}, [r43, #{offset}]",
                        self.pick(&["0x1f80", "0x4000"]),
                        d & !1
                    ),
                    (size, _) => format!("{access}{size} r{}, [r40, #{offset}]", d & !1),
                }
            }
        }
    }

    fn rare(&mut self) -> String {
        let (d, word) = (self.register(), self.random.u32(..8));
        match self.random.u32(..14) {
            0..4 => {
                let bit = self.pick(&["1", "0x80000"]);
                format!(
                    "gid ` movfs r43, config ` li r44, {bit} ` eor r43, r43, r44 ` movts config, r43 ` gie"
                )
            }
            4 | 5 => format!(
                "movfs r{d}, {}",
                self.pick(&["status", "status", "config", "coreid", "ctimer0", "ctimer1", "pc"])
            ),
            6 => format!("movts status, r{d}"),
            7 => format!("{} r{d}, [r41, #{word}]", self.pick(&["ldr", "str", "str"])),
            8 => format!("{} r{d}, [r42, #{word}]", self.pick(&["ldr", "str"])),
            9 => format!("mov r43, 4 * {word} ` testset r{d}, [r41, r43]"),
            // Patches the immediate of an instruction, here or in the neighbour.
            10 => {
                format!("lsl r43, r{d}, 5 ` add r43, r43, 3 ` mov r44, patched ` strb r43, [r44]")
            }
            11 => format!(
                "lsl r43, r{d}, 5 ` add r43, r43, 3 ` li r44, patched - 0x4000 ` strb r43, [r41, r44]"
            ),
            12 => format!("mov r43, 3 ` and r43, r43, r{d} ` ldr r{d}, [r40, r43]"),
            _ => self.pick(&["swi", "unimpl", "nop"]).to_owned(),
        }
    }

    fn block(&mut self, depth: u32, may_call: bool) {
        for _ in 0..self.random.u32(3..12) {
            self.labels += 1;
            let (label, counter) = (self.labels, 50 + depth);
            let (open, close) = match self.random.u32(..40) {
                0..5 if depth < 3 => {
                    (format!("b{} l{label}", self.pick(&CONDITIONS)), format!("l{label}:"))
                }
                5 | 6 if depth < 2 => {
                    let open = format!("mov r{counter}, {} ` l{label}:", self.random.u32(1..12));
                    (open, format!("sub r{counter}, r{counter}, 1 ` bne l{label}"))
                }
                7 if may_call => {
                    let (routine, by) = (self.random.u32(..2), self.register());
                    self.text += &match self.random.bool() {
                        true => format!("bl routine{routine}\n"),
                        false => format!(
                            "sub r43, r{by}, r0 ` mov r43, routine0 ` mov r44, routine1 ` movlt r43, r44 ` jalr r43\n"
                        ),
                    };
                    continue;
                }
                9 if may_call => {
                    // A jump with too many targets to be compared one by one.
                    let cases: String = (0..16)
                        .map(|case| format!("add.l r1, r1, {case} ` b.l l{label}\n"))
                        .collect();
                    self.text += &format!(
                        "add r48, r48, 8 ` mov r43, 120 ` and r48, r48, r43 ` mov r43, e{label} ` add r43, r43, r48 ` jr r43\n\
                         e{label}: {cases}l{label}:\n"
                    );
                    continue;
                }
                10 if depth < 2 => {
                    // A tight loop of many turns, which keeps its flags and its registers to itself.
                    let body: Vec<String> =
                        (0..self.random.u32(1..5)).map(|_| self.plain()).collect();
                    self.text += &format!(
                        "mov r{counter}, 20 ` l{label}: {}\nsub r{counter}, r{counter}, 1 ` bgt l{label}\n",
                        body.join("\n")
                    );
                    continue;
                }
                8 => {
                    let body: Vec<String> =
                        (0..self.random.u32(1..9)).map(|_| self.plain()).collect();
                    self.text += &format!(
                        "mov r43, l{label} ` movts ls, r43 ` mov r43, e{label} ` movts le, r43 ` mov r43, {} ` movts lc, r43\n\
                         l{label}: {}\ne{label}: fmadd r1, r2, r3\n",
                        self.random.u32(..9),
                        body.join("\n")
                    );
                    continue;
                }
                choice => {
                    let line = if choice > 36 { self.rare() } else { self.plain() };
                    self.text += &(line + "\n");
                    continue;
                }
            };
            self.text += &(open + "\n");
            self.block(depth + 1, may_call);
            self.text += &(close + "\n");
        }
    }
}

fn program(seed: u64) -> Program {
    let mut writer = Writer { random: Rng::with_seed(seed), text: String::new(), labels: 0 };
    // Timer 0 interrupts throughout, and the handlers mix the time and place into the results.
    writer.text = format!(
        "b.l begin ` b.l handler ` .org 12 ` b.l tick ` .org 0x100
         tick: mov r60, {} ` movts ctimer0, r60 ` movts ctimer1, r60
         handler: movfs r60, status ` movfs r61, iret ` add r59, r59, r61 ` eor r59, r59, r60 ` movts status, r60 ` rti
         begin: mov r40, 0x4000 ` movfs r41, coreid ` mov r43, 1 ` eor r41, r41, r43 ` lsl r41, r41, 20 ` orr r41, r41, r40
         li r42, 0x8e000000 ` mov r43, 999 ` movts ctimer0, r43 ` movts ctimer1, r43 ` mov r43, {} ` movts config, r43
         leave_reset 0b1010 ` mov r49, 40\n",
        writer.random.u32(300..3000),
        // The last few have the timers count instructions, stalls and conflicts.
        writer.pick(&["0", "0", "1", "0x10", "0x11", "0x1e", "0x540", "0x761", "0xa80", "0x1a0", "0x410"]),
    );
    for register in 0..24 {
        let value = writer.value();
        writer.text += &format!("li r{register}, {value}\n");
    }
    writer.text += "again: patched: mov r0, 0\n";
    (0..3).for_each(|_| writer.block(0, true));
    writer.text += "sub r49, r49, 1 ` bne again ` trap 3\n";
    for routine in 0..2 {
        writer.text += &format!("routine{routine}:\n");
        writer.block(2, false);
        writer.text += "rts\n";
    }
    assemble(&writer.text)
}

#[test]
fn random_programs_agree_on_both_engines_at_every_pause() {
    let seeds = std::env::var("RANDOM_PROGRAMS").map_or(150, |count| count.parse().unwrap());
    let (mut translated, mut executed) = (0, 0);
    // In program 464, a core's first turn of a bad hardware loop is in the other's translation.
    for seed in (0..seeds).chain([464]) {
        let pipeline = [&[][..], &[], &["pipeline.branch_penalty=1", "pipeline.fpu_latency=6"]]
            [seed as usize % 3];
        let machine = |window: u32| {
            let window = format!("schedule.window={window}");
            machine("e16", &[&["grid.rows=1", "grid.cols=2", &window], pipeline].concat())
        };
        let (program, [reference, mut jit, _]) = (program(seed), engines());
        jit.jit_threshold = [1, 2, 9][seed as usize / 3 % 3].try_into().unwrap();
        let mut boards = [(1, reference), ([64, 700][seed as usize % 2], jit)]
            .map(|(window, options)| started(&machine(window), &options, &program, 1, 2));
        let mut random = Rng::with_seed(seed);
        for pause in 0..12 {
            let cycles = if pause == 11 { 500_000 } else { random.u64(1..4000) };
            let [expected, got] =
                boards.each_mut().map(|board| (board.advance(cycles).unwrap(), snapshot(board)));
            assert_eq!(
                (expected.0, &expected.1.0, &expected.1.1),
                (got.0, &got.1.0, &got.1.1),
                "seed {seed}, pause {pause}"
            );
            assert!(expected.1.2 == got.1.2, "seed {seed}, pause {pause}: the memories differ");
        }
        translated += boards[1].translated_instructions();
        executed += boards[1].instructions();
    }
    assert!(
        translated > executed / 4,
        "only {translated} of {executed} instructions were translated"
    );
}

#[test]
fn random_bytes_as_code_agree_and_never_crash() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let mut source = String::from("b.l begin ` rti ` .org 0x40 ` begin: leave_reset 2\n");
        for register in 0..8 {
            let base =
                [0, 0x8080_0000, 0x8090_0000, 0x8E00_0000, 0x808F_0400, 0xF0500][random.usize(..6)];
            source += &format!("li r{register}, {}\n", base + 8 * random.u32(..64));
        }
        source += "again:\n";
        // Jumps, traps and long branches would mostly end the run at once.
        let lasting = |half: &u16| half & 15 != 8 && (half & 15 != 2 || half & 0x140 != 0x140);
        for half in std::iter::repeat_with(|| random.u16(..)).filter(lasting).take(200) {
            source += &format!(".hword {half}\n");
        }
        let (program, [reference, jit, _]) = (assemble(&(source + "nop ` b again")), engines());
        let ways = [("schedule.window=1", reference), ("schedule.window=16384", jit)];
        let [expected, got] = ways.map(|(window, options)| {
            let machine = machine("e16", &["grid.rows=1", "grid.cols=2", window]);
            let mut board = started(&machine, &options, &program, 1, 2);
            (board.run(Some(30_000)).map_err(|error| error.to_string()), snapshot(&mut board))
        });
        assert!(expected == got, "seed {seed}: {:?} against {:?}", expected.0, got.0);
    }
}
