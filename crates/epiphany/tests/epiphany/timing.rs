//! Pipeline timing, against the architecture reference's tables and published measurements.

use crate::support::{Run, assemble, machine};

const MOVFS_CYCLES: u32 = 14;

/// The cycles that `body` takes, read from a timer as a program on the board would.
fn cycles_in(config: u32, body: &str) -> u32 {
    let mut run = Run::one(&format!(
        "li r40, {config} | 0x10 ` movts config, r40 ` li r40, -1 ` movts ctimer0, r40 ` mov r4, 0x4000
         nop ` nop ` .balignw 8, 0x01a2 ` movfs r41, ctimer0
         {body}
         movfs r42, ctimer0 ` exit"
    ));
    let [before, after] = run.registers(41);
    before - after - MOVFS_CYCLES
}

fn cycles(body: &str) -> u32 {
    cycles_in(0, body)
}

#[test]
fn gaps_between_a_producer_and_its_consumer() {
    for (pair, gap) in [
        ("add r1, r2, r3 ` add r5, r1, r1", 0),
        ("add r1, r2, r3 ` str r1, [r4]", 0),
        ("add r1, r2, r3 ` fadd r5, r1, r1", 1),
        ("ldr r1, [r4] ` add r5, r1, r1", 1),
        ("ldr r1, [r4] ` str r1, [r4]", 1),
        ("ldrd r0, [r4] ` fadd r5, r1, r1", 2),
        ("ldr r1, [r4], #1 ` ldr r2, [r4]", 0),
        ("ldrb r1, [r4] ` add r5, r2, r2", 2),
        ("fadd r1, r2, r3 ` fadd r5, r2, r3", 0),
    ] {
        assert_eq!(cycles(pair), 2 + gap, "{pair}");
    }
    for (pair, gap) in [
        ("fadd r1, r2, r3 ` fadd r5, r1, r1", 3),
        ("fmadd r1, r2, r3 ` fmadd r1, r2, r3", 3),
        ("fadd r1, r2, r3 ` add r5, r1, r1", 3),
        ("fadd r1, r2, r3 ` bblt . + 2", 3),
        ("fadd r1, r2, r3 ` str r1, [r4]", 2),
    ] {
        assert_eq!((cycles_in(1, pair), cycles_in(0, pair)), (2 + gap, 3 + gap), "{pair}");
    }
}

#[test]
fn an_fpu_instruction_pairs_with_an_integer_or_memory_one() {
    assert_eq!(cycles("fadd r1, r2, r3 ` add r5, r6, r7"), 1);
    assert_eq!(cycles("ldr r5, [r4] ` fadd r1, r2, r3"), 1);
    assert_eq!(cycles("mov r5, 1 ` fadd r1, r2, r3 ` mov r6, 1"), 2);
    assert_eq!(cycles("ldr r5, [r4] ` add r1, r2, r3"), 2);
    assert_eq!(cycles("fadd r1, r2, r3 ` nop"), 2);
}

#[test]
fn a_taken_branch_costs_four_and_one_more_across_a_line() {
    assert_eq!(cycles("sub r1, r1, r1 ` bne 1f ` 1:"), 2);
    assert_eq!(cycles("b 1f ` nop ` 1: mov r20, 0"), 4 + 1);
    assert_eq!(cycles("b 1f ` 1: mov r20, 0"), 4 + 2);
}

fn hardware_loop(turns: u32, body: &str, last: &str) -> String {
    format!(
        "mov r1, 1f ` movts ls, r1 ` mov r1, 2f ` movts le, r1 ` mov r1, {turns} ` movts lc, r1
         .balignw 8, 0x01a2 ` 1: {body} ` 2: {last}"
    )
}

/// Measurement P1: Adapteva's hardware-loop example expects 5 cycles a turn to be saved.
#[test]
fn a_hardware_loop_saves_five_cycles_a_turn() {
    let body = "ldr r16, [r4], #1 ` ldr r17, [r4], #1 ` ldr r18, [r4], #1 ` ldr r19, [r4], #1
                imul r20, r16, r17 ` imul r21, r18, r19 ` iadd r22, r22, r20";
    let last = "iadd r22, r22, r21";
    let hardware = |turns| cycles_in(0x8_0000, &hardware_loop(turns, body, last));
    let software = |turns: u32| {
        cycles_in(
            0x8_0000,
            &format!("mov r23, {turns} ` 1: {body} ` {last} ` sub r23, r23, 1 ` bne 1b"),
        )
    };
    assert_eq!((software(812) - software(300)) - (hardware(812) - hardware(300)), 5 * 512);
}

/// Measurement P2: Munaut's FFT butterfly of 16 FPU and 18 other instructions takes 18 cycles.
#[test]
fn pairs_form_across_the_end_of_a_hardware_loop() {
    let pairs = |range: std::ops::Range<u32>| -> String {
        range
            .map(|index| {
                format!("fmadd r{}, r2, r3 ` ldr r{}, [r4] ` ", 16 + index % 5, 24 + index % 4)
            })
            .collect()
    };
    let body = format!(
        "{} add r30, r30, 1 ` {} add r30, r30, 1 ` {} fmadd r21, r2, r3",
        pairs(0..4),
        pairs(4..8),
        pairs(8..15)
    );
    let total = |turns| cycles(&hardware_loop(turns, &body, "str r30, [r4]"));
    assert_eq!(total(2300) - total(300), 18 * 2000);
}

/// Measurement L1: a remote load takes 3 cycles more for each hop.
#[test]
fn a_remote_load_costs_three_cycles_a_hop() {
    let load = |core: u32| cycles(&format!("li r1, {core} << 20 ` ldr r2, [r1]"));
    assert_eq!([0x80A, 0x849, 0x88A, 0x8CB].map(|core| load(core) - load(0x808)), [6, 6, 12, 18]);
}

#[test]
fn waiting_on_a_timer_runs_as_translated_code() {
    let run = Run::one(
        "li r1, 1000000 ` movts ctimer1, r1 ` mov r1, 0x100 ` movts config, r1
                        1: movfs r1, ctimer1 ` sub r1, r1, 0 ` bne 1b ` exit",
    );
    assert!((1_000_000..1_000_030).contains(&run.board.cycles()));
    assert!(run.board.translated_instructions() > run.board.instructions() * 99 / 100);
}

#[test]
fn timers_count_instructions_pairs_and_stalls() {
    let count = |event: u32| {
        let mut run = Run::one(&format!(
            "mov r40, 1000 ` movts ctimer1, r40 ` mov r40, {event} << 8 ` movts config, r40
             fadd r1, r2, r3 ` add r5, r6, r7 ` fadd r1, r1, r1 ` nop ` add r5, r6, r7 ` add r5, r6, r7
             movfs r41, ctimer1 ` exit"
        ));
        1000 - run.registers::<1>(41)[0]
    };
    // Off, integer, FPU, dual issue, register stalls.
    assert_eq!([0, 4, 5, 6, 8].map(count), [0, 3, 2, 1, 4]);
}

#[test]
fn only_an_epiphany_iv_joins_its_timers_into_one_of_64_bits() {
    // The sum in r43 makes the engines agree on the turn in which the carry comes.
    let program = assemble(
        "li r40, 30000 ` movts ctimer0, r40 ` mov r40, 7 ` movts ctimer1, r40 ` mov r5, 2000
         li r40, 1 << 26 | 0x310 ` movts config, r40 ` mov r43, 0
         1: movfs r41, ctimer1 ` add r43, r43, r41 ` movfs r42, ctimer0 ` sub r5, r5, 1 ` bne 1b ` exit",
    );
    let timers = |name| Run::on(&machine(name, &[]), &program, 1, 1).registers::<2>(41);
    assert_eq!(timers("e16"), [7, 0]);
    let [high, low] = timers("e64").map(u64::from);
    let elapsed = (7 << 32 | 30000) - (high << 32 | low);
    assert_eq!(elapsed.div_ceil(2000), u64::from(2 * MOVFS_CYCLES + 6));
}

/// What timer 0 counts, and the clock, during a call of `routine` in external memory.
fn far_call(event: u32, routine: &str) -> [u32; 2] {
    let mut run = Run::one(&format!(
        "li r40, -1 ` movts ctimer0, r40 ` movts ctimer1, r40 ` li r2, far ` li r4, 0x8F000000
         mov r40, 0x100 | {event} << 4 ` movts config, r40 ` jalr r2 ` mov r40, 0 ` movts config, r40
         movfs r41, ctimer0 ` movfs r42, ctimer1 ` exit
         .section code_dram, \"ax\" ` .balign 8 ` far: {routine} ` rts"
    ));
    run.registers(41).map(|count| u32::MAX - count)
}

#[test]
fn the_next_line_of_far_code_comes_while_this_one_runs() {
    // Whole trips to external memory for each line. An empty routine takes one.
    let cycles = |line: &str| far_call(1, &format!(".rept 10 ` {line} ` .endr"))[1];
    let trips = |line: &str| cycles(line) / cycles("") / 10;
    assert_eq!(trips("add r20, r20, 1 ` add r21, r21, 1"), 1);
    // One load hides behind the prefetch, and a second does not. A jump wastes the prefetch.
    assert_eq!(trips("ldr r20, [r4] ` add r21, r21, 1"), 1);
    assert_eq!(trips("ldr r20, [r4] ` ldr r21, [r4]"), 2);
    assert_eq!(trips("add r20, r20, 1 ` b.l . + 4"), 2);
}

#[test]
fn stalls_for_far_code_and_far_loads_overlap() {
    let routine = ".rept 10 ` ldr r20, [r4] ` add r21, r21, 1 ` .endr";
    let [[e1, clock], [ra, _], [fetch, _], [load, _]] =
        [7, 8, 12, 13].map(|event| far_call(event, routine));
    assert_eq!((e1, ra), (10 * 8, load));
    assert!(
        fetch < clock && load < clock && fetch + load > clock * 3 / 2,
        "{fetch} {load} {clock}"
    );
}

/// Core 0x809 makes 2000 turns of `body`, while 0x808 stores 1024 doublewords at `offset` in it.
/// Returns the cycles of those turns, and the count of `event`.
fn under_fire(body: &str, offset: u32, event: u32) -> [u32; 2] {
    let mut run = Run::cores(
        2,
        &format!(
            "on_core 0x809, 3f ` li r40, -1 ` movts ctimer0, r40 ` movts ctimer1, r40 ` mov r4, 0x4000
             mov r40, 0x10 | {event} << 8 ` movts config, r40
             {} ` movfs r41, ctimer0 ` movfs r42, ctimer1 ` exit
             3: li r1, 0x80900000 + {offset} ` mov r2, 128
             4: .rept 8 ` strd r4, [r1] ` .endr ` sub r2, r2, 1 ` bne 4b ` exit",
            hardware_loop(2000, &format!(".rept 4 ` {body} ` .endr"), "add r20, r20, 1")
        ),
    );
    run.registers_of(0x809, 41).map(|count| u32::MAX - count)
}

#[test]
fn incoming_writes_hold_up_loads_from_the_same_bank() {
    // Four cycles in nine are loads from bank 2, so about as many of the writes meet one.
    let body = "ldr r21, [r4] ` add r22, r22, 1";
    let ([apart, none], [together, stalls]) =
        (under_fire(body, 0x6000, 11), under_fire(body, 0x5000, 11));
    assert_eq!((none, together - apart), (0, stalls));
    assert!((400..500).contains(&stalls), "{stalls}");
}

#[test]
fn incoming_writes_hold_up_only_a_fetch_that_needs_every_line() {
    assert_eq!(under_fire("add r21, r21, 1 ` add r22, r22, 1", 0x1800, 10)[1], 0);
    let stalls = under_fire("fadd r21, r2, r2 ` add r22, r22, 1 ` fadd r23, r2, r2 ` add r24, r24, 1
        fadd r25, r2, r2 ` add r22, r22, 1 ` fadd r26, r2, r2 ` add r24, r24, 1 ` fadd r27, r2, r2 ` add r24, r24, 1", 0x1800, 10)[1];
    assert!((800..=1024).contains(&stalls), "{stalls}");
}
