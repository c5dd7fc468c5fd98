//! A seeded generator of programs that communicate in every way that the chip allows.
//!
//! A scenario is a list of acts, each of which adds code to a few cores. All cores take their acts
//! in one order, so most scenarios end, although many race. Each core mixes all that it sees into
//! r58, times included.

use corefield_epiphany::Program;
use fastrand::Rng;

use crate::support::assemble;

/// Offsets in each core: words that all race for, a flag for each act, and two buffers for DMA.
pub const RACY: u32 = 0x4000;
const FLAGS: u32 = 0x4800;
const BUFFERS: [u32; 2] = [0x5000, 0x6000];
pub const EXTERNAL: u32 = 0x8F00_0000;
pub const MULTICAST_ID: u32 = 0x123;

/// The handlers mix in the time and the place. r56 counts the barriers, and r55 is timer 0's period.
/// `patched` lies at one address in all cores.
const PRELUDE: &str = r"
    .macro mix reg ` add r58, r58, \reg ` lsl r57, r58, 5 ` eor r58, r58, r57 ` .endm
    b.l begin ` b.l handler ` b.l handler ` b.l tick ` b.l handler ` b.l handler ` b.l handler
    b.l handler ` b.l released ` b.l handler ` .org 0x100
    patched: mov r0, 0 ` rts
    peek: str r1, [sp] ` str r2, [sp, #1] ` str r5, [sp, #1] ` ldr r0, [r1] ` rts
    released: movfs r60, status ` mov r61, 8 ` orr r60, r60, r61 ` eor r60, r60, r61
    add r56, r56, 1 ` b.l note
    tick: movts ctimer0, r55
    handler: movfs r60, status
    note: movfs r61, iret ` add r59, r59, r61 ` movfs r61, ctimer1 ` eor r59, r59, r61
    movts status, r60 ` rti
    begin: mov sp, 0x7000 ` mov r40, 0x4000 ` li r1, -1 ` movts ctimer1, r1
";

pub struct Scenario {
    pub rows: u32,
    pub cols: u32,
    random: Rng,
    code: Vec<String>,
    data: Vec<String>,
    acts: u32,
    barriers: u32,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let grids =
            [(1, 2), (1, 2), (1, 3), (2, 2), (2, 2), (1, 5), (2, 3), (2, 4), (3, 4), (4, 4)];
        let (rows, cols) =
            if seed % 32 == 31 { (8, 8) } else { grids[random.usize(..grids.len())] };
        let cores = (rows * cols) as usize;
        let (code, data) = (vec![String::new(); cores], vec![String::new(); cores]);
        let mut this = Self { rows, cols, random, code, data, acts: 0, barriers: 0 };
        for core in 0..cores {
            // Timer 1 counts cycles. Timer 0 is off, interrupts, or counts bank conflicts or writes.
            let (mode, period) =
                (this.pick(&[0, 0, 0, 0, 1, 1, 2, 11, 14]), this.random.u32(400..9000));
            let monitor = if mode == 14 { 0xF00 } else { 0 };
            this.code[core] = format!(
                "{PRELUDE} mov r55, {period} ` movts ctimer0, r55 ` mov r1, 0x100 | {mode} << 4
                 movts config, r1 ` mov r1, {monitor} ` movts meshconfig, r1 ` leave_reset 0x3FE\n"
            );
        }
        for _ in 0..this.random.u32(3..14) {
            this.acts += 1;
            if seed % 3 == 1 && this.random.bool() {
                this.exchange();
            } else {
                this.act();
            }
            if this.random.u8(..50) == 0 {
                this.mishap();
            }
        }
        this
    }

    pub fn id(&self, core: usize) -> u32 {
        0x808 + 64 * (core as u32 / self.cols) + core as u32 % self.cols
    }

    pub fn programs(&self) -> Vec<Program> {
        let ending = "mov r0, 1 ` mov r1, 0x7800 ` strd r58, [r1] ` mov r2, 8 ` trap 0 ` exit
            .data ` .balign 8\n";
        let far = ".section code_dram, \"ax\" ` far: add r0, r0, 1 ` ldr r1, [r40] ` rts";
        let text = |(code, data)| format!("{code}{ending}{data}\n{far}");
        self.code.iter().zip(&self.data).map(text).map(|text| assemble(&text)).collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn core(&mut self) -> usize {
        self.random.usize(..self.code.len())
    }

    /// Two different cores.
    fn pair(&mut self) -> (usize, usize) {
        let (first, cores) = (self.core(), self.code.len());
        (first, (first + self.random.usize(1..cores)) % cores)
    }

    fn at(&self, core: usize, offset: u32) -> u32 {
        self.id(core) << 20 | offset
    }

    fn add(&mut self, core: usize, code: &str) {
        self.code[core] += code;
        self.code[core].push('\n');
    }

    /// A number of turns, as likely to be small as large.
    fn turns(&mut self, most: u32) -> u32 {
        1 + (self.random.u32(..most) >> self.random.u32(..7))
    }

    fn repeat(&mut self, most: u32, body: &str) -> String {
        format!("li r50, {} ` 9: {body} ` sub r50, r50, 1 ` bne 9b", self.turns(most))
    }

    /// A load or store at `base`, of any size.
    fn access(&mut self, base: u32) -> String {
        let (suffix, size) = self.pick(&[("b", 1), ("h", 2), ("", 4), ("", 4), ("d", 8)]);
        let address = base + (self.random.u32(..48) & !(size - 1));
        match self.random.bool() {
            true => format!("li r1, {address} ` ldr{suffix} r2, [r1] ` mix r2"),
            false => {
                format!("li r1, {address} ` fadd r4, r6, r6 ` str{suffix} r58, [r1] ` mix r50")
            }
        }
    }

    /// A loop within the core, which may use what others write.
    fn work(&mut self, most: u32) -> String {
        let body = match self.random.u32(..7) {
            0 | 1 => "mix r50".to_owned(),
            2 => "bl patched ` mix r0".to_owned(),
            3 => self.access(RACY),
            4 => {
                let buffer = self.pick(&BUFFERS);
                self.access(buffer)
            }
            5 => {
                "mov r1, 0x7FC ` lsl r2, r50, 2 ` and r1, r1, r2 ` mov r2, 0x6000 ` ldr r3, [r2, r1]
                  mix r3 ` mov r2, 0x5000 ` str r58, [r2, r1]"
                    .to_owned()
            }
            _ => "str r58, [sp, #2] ` ldr r2, [sp, #2] ` mix r2".to_owned(),
        };
        self.repeat(most, &body)
    }

    fn act(&mut self) {
        let (one, other) = self.pair();
        match self.random.u32(..22) {
            0..6 => self.message(one, other),
            6 | 7 => self.race(),
            8 => self.lock(one),
            9 => self.barrier(),
            10..13 => self.transfer(one, other),
            13 => self.flood(one),
            14 | 15 => {
                // A calm spell, in which the slices grow long.
                for core in 0..self.code.len().min(20) {
                    let work = self.work(3000);
                    self.add(core, &work);
                }
            }
            _ => self.meddle(one, other),
        }
    }

    /// Starts channel `channel` of `core` on a chain of copies: their items, source and destination.
    fn start_dma(&mut self, core: usize, channel: u32, config: u32, copies: &[(u32, u32, u32)]) {
        let name = format!("descriptor{}_{channel}_", self.acts);
        for (index, (items, from, to)) in copies.iter().enumerate() {
            let (size, next) = (1 << (config >> 5 & 3), index + 1);
            let chain =
                if next < copies.len() { format!("({name}{next} << 16) | 4") } else { "0".into() };
            self.data[core] += &format!(
                "{name}{index}: .word {chain} | {config} ` .hword {size}, {size}, {items}, 1, 0, 0
                 .word {from}, {to}\n"
            );
        }
        self.await_dma(core, channel);
        self.add(core, &format!("li r1, ({name}0 << 16) | 8 ` movts dma{channel}config, r1"));
    }

    fn await_dma(&mut self, core: usize, channel: u32) {
        let read = match self.random.bool() {
            true => format!("1: movfs r1, dma{channel}status"),
            false => format!("li r2, {} ` 1: ldr r1, [r2]", self.at(core, 0xF051C + 32 * channel)),
        };
        let count = self.pick(&["nop", "nop", "add r58, r58, 1"]);
        self.add(core, &format!("{read} ` {count} ` lsl r1, r1, 28 ` bne 1b"));
    }

    /// One core raises a flag, in any way and any place, and another waits for it in any way.
    fn message(&mut self, from: usize, to: usize) {
        let offset = FLAGS + 8 * self.acts;
        let (there, outside) = (self.at(to, offset), EXTERNAL + offset);
        let store = |address: u32| format!("li r1, {address} ` mov r2, 1 ` strb r2, [r1]");
        let in_mode = |mode: u32, address: u32| {
            format!(
                "gid ` movfs r3, config ` mov r2, {mode} << 12 ` orr r2, r2, r3 ` movts config, r2
                 {} ` movts config, r3 ` gie",
                store(address)
            )
        };
        let most = self.pick(&[100, 1000, 6000]);
        let before = self.work(most) + "\n" + &self.access(self.at(to, RACY));
        self.add(from, &before);
        let (send, flag) = match self.random.u32(..9) {
            0..3 => (store(there), offset),
            3 => (store(offset), self.at(from, offset)),
            4 => (store(outside), outside),
            5 => (in_mode(3, MULTICAST_ID << 20 | offset), offset),
            6 => (in_mode(12, there), offset),
            _ => {
                let (target, flag) =
                    self.pick(&[(there, offset), (there, offset), (outside, outside)]);
                let data = (self.turns(400), BUFFERS[0], self.at(to, BUFFERS[1]));
                self.start_dma(from, 0, 0x43, &[data, (1, 0, target)]);
                ("nop".to_owned(), flag)
            }
        };
        let after = self.work(1000);
        self.add(from, &format!("{send}\n{after}"));
        let look = self.pick(&[
            "ldr r0, [r1]",
            "ldr r0, [r1]",
            "ldr r0, [r1] ` add r58, r58, 1",
            "movfs r2, ctimer1 ` mix r2 ` ldr r0, [r1]",
            "bl peek",
            "str r58, [r40, #3] ` mix r1 ` ldr r0, [r1]",
            "str r1, [r40, #3] ` str r40, [r40, #3] ` ldr r0, [r1]",
            "str r1, [r3] ` ldr r0, [r1]",
            "ldr r2, [r3] ` ldr r0, [r1]",
        ]);
        let (before, beside, after) = (self.work(300), self.at(from, RACY + 12), self.access(RACY));
        self.add(
            to,
            &format!(
                "{before} ` li r1, {flag} ` li r3, {beside} ` 1: {look} ` sub r0, r0, 0 ` beq 1b
                 movfs r2, ctimer1 ` mix r2 ` {after}"
            ),
        );
    }

    fn race(&mut self) {
        for _ in 0..self.random.u32(2..6) {
            let (core, mut body) = (self.core(), Vec::new());
            for _ in 0..self.random.u32(1..5) {
                let other = self.core();
                let there = self.at(other, RACY);
                let base = self.pick(&[RACY, RACY, RACY, there, there, there, EXTERNAL]);
                body.push(self.access(base));
            }
            let code = self.repeat(200, &body.join("\n"));
            self.add(core, &code);
        }
    }

    fn lock(&mut self, owner: usize) {
        let lock = self.at(owner, FLAGS + 8 * self.acts);
        for _ in 0..self.random.u32(2..8) {
            let (core, held) = (self.core(), self.turns(200));
            let code = self.repeat(
                12,
                &format!(
                    "li r1, {lock} ` mov r2, 0 ` 1: mov r0, 1 ` testset r0, [r1, r2] ` sub r0, r0, 0 ` bne 1b
                     ldr r3, [r1, #1] ` mix r3 ` mov r0, {held} ` 2: sub r0, r0, 1 ` bne 2b
                     str r58, [r1, #1] ` str r2, [r1]"
                ),
            );
            self.add(core, &code);
        }
    }

    fn barrier(&mut self) {
        self.barriers += 1;
        for core in 0..self.code.len() {
            let rest = self.pick(&[
                ".balignw 8, 0x01a2 ` gie ` idle",
                "gie ` nop",
                "gie ` add r58, r58, 1",
            ]);
            // The pause lets all clear their bit of the last barrier.
            let code = format!(
                "mov r0, 40 ` 1: sub r0, r0, 1 ` bne 1b ` wand
                 1: gid ` sub r0, r56, {} ` bgte 2f ` {rest} ` b 1b ` 2: gie",
                self.barriers
            );
            self.add(core, &code);
        }
    }

    /// DMA on and off the chip, while both cores work on its buffers.
    fn transfer(&mut self, one: usize, other: usize) {
        for channel in 0..self.random.u32(1..3) {
            let [from, to] = BUFFERS.map(|buffer| {
                self.pick(&[buffer, buffer, self.at(other, buffer), EXTERNAL + buffer])
            });
            let config = 3 | self.random.u32(..4) << 5 | self.pick(&[0, 0x10, 0x400]);
            let copies = [(self.turns(500), from, to), (self.turns(50), from, to)];
            let links = self.random.usize(1..3);
            self.start_dma(one, channel, config, &copies[..links]);
        }
        for core in [one, other] {
            let work = self.work(500);
            self.add(core, &work);
        }
        self.await_dma(one, 0);
    }

    /// Several cores send long blocks at once, while they and the receivers work on.
    fn exchange(&mut self) {
        let (cores, step) = (self.code.len(), self.random.usize(1..4));
        let config = 3 | self.pick(&[3, 3, 3, 2, 0]) << 5 | self.pick(&[0, 0, 0x10, 0x400]);
        let senders: Vec<usize> = (0..cores).filter(|_| self.random.u8(..4) > 0).collect();
        for &core in &senders {
            // Some blocks cross into the next bank, and some are sent on as they arrive.
            let from = self.pick(&[0x2000, 0x2000, 0x1E00, 0x3000, BUFFERS[0]]);
            let to = self.pick(&[0x3000, 0x3000, 0x3000, 0x5E00, BUFFERS[0]]);
            let fill = format!(
                "mov r1, {from} ` mov r2, 400 ` 1: add r58, r58, r1 ` str r58, [r1], #2 ` sub r2, r2, 1 ` bne 1b"
            );
            self.add(core, &fill);
            let copy = (self.random.u32(20..400), from, self.at((core + step) % cores, to));
            self.start_dma(core, 0, config, &[copy]);
        }
        for core in senders {
            if self.random.bool() {
                let work = self.work(300);
                self.add(core, &work);
            }
            self.await_dma(core, 0);
        }
    }

    /// Stores as fast as the cores can make them, which the mesh holds up.
    fn flood(&mut self, target: usize) {
        for _ in 0..self.random.u32(1..5) {
            let (core, offset) = (self.core(), self.pick(&[RACY, BUFFERS[1], 0x3000]));
            let (address, stores) = (self.at(target, offset), self.random.u32(1..24));
            let body = format!(".rept {stores} ` strd.l r50, [r1] ` .endr");
            let code = match self.random.bool() {
                true => self.repeat(100, &body),
                // A hardware loop, whose last instruction is a store to the other core.
                false => format!(
                    "mov r2, 1f ` movts ls, r2 ` mov r2, 2f ` movts le, r2 ` mov r2, {} ` movts lc, r2
                     1: {body} ` fadd r4, r6, r6 ` 2: str r58, [r1]",
                    self.turns(100)
                ),
            };
            self.add(core, &format!("li r1, {address} ` {code} ` movfs r2, ctimer1 ` mix r2"));
        }
        let work = self.work(1000);
        self.add(target, &work);
    }

    /// A core faults, waits for ever, stops all others, or resets and restarts one.
    fn mishap(&mut self) {
        let (one, other) = self.pair();
        let (base, work) = (self.at(other, 0), self.work(2000));
        let code = match self.random.u32(..4) {
            0 => "trap 9".to_owned(),
            1 => format!(
                "li r1, {} ` 1: ldr r0, [r1] ` sub r0, r0, 0 ` beq 1b",
                self.pick(&[0x7F00, base + 0x7F00])
            ),
            2 => "mbkpt".to_owned(),
            _ => format!(
                "li r1, {base} + 0xF070C ` mov r2, 1 ` mov r3, 0 ` str r2, [r1] ` str r3, [r1]
                 li r1, {base} + 0xF042C ` str r2, [r1]"
            ),
        };
        self.add(one, &format!("{work} ` {code}"));
    }

    /// One core reaches into another that is at work.
    fn meddle(&mut self, one: usize, other: usize) {
        let base = self.at(other, 0);
        let write = |offset: u32, value: u32| {
            format!("li r1, {} ` mov r2, {value} ` str r2, [r1]", base + offset)
        };
        let pause = format!("mov r0, {} ` 1: sub r0, r0, 1 ` bne 1b", self.turns(400));
        let register = self.pick(&[0xF00E8, 0xF0404, 0xF0408, 0xF040C, 0xF0438, 0xF043C]);
        let deed = match self.random.u32(..10) {
            0..3 => write(0xF042C, 0x200),
            3 => format!("lsl r2, r58, 5 ` add r2, r2, 3 ` li r1, {base} + patched ` strb r2, [r1]"),
            4 => format!("li r1, {} ` ldr r2, [r1] ` mix r2", base + register),
            5 => format!("{} ` {pause} ` {}", write(0xF0448, 1), write(0xF0448, 0)),
            6 => format!("{} ` {pause} ` {}", write(0xF0608, 0x40), write(0xF0608, 0)),
            7 => format!("li r1, {} ` jalr r1 ` mix r0", self.pick(&["far", &format!("{base} + patched")])),
            8 => format!("mov r0, 1 ` li r1, {} ` mov r2, 16 ` trap 0", base + RACY),
            _ => "lsl r2, r58, 5 ` add r2, r2, 3 ` mov r1, patched ` strb r2, [r1] ` bl patched ` mix r0"
                .to_owned(),
        };
        let (code, work) = (self.repeat(30, &format!("{pause} ` {deed}")), self.work(3000));
        self.add(one, &code);
        self.add(other, &work);
    }
}
