//! The DMA channels.

use crate::support::{Run, assemble, machine, started};

const MASTER: u32 = 3;
const WORDS: u32 = 0x40;

/// Core 0x808 starts channel 0 on `descriptors`, waits until it is idle, and runs `then`. On both
/// cores the words from 0x2000 count up from the core's id, and r16 counts interrupts.
fn transfer(descriptors: &str, then: &str) -> Run {
    let source = format!(
        "b.l main ` .org 20 ` b.l count ` b.l count ` count: add r16, r16, 1 ` rti
         main: leave_reset 0x60 ` movfs r1, coreid ` mov r2, 0x2000 ` mov r3, 2048
         1: str r1, [r2], #1 ` add r1, r1, 1 ` sub r3, r3, 1 ` bne 1b
         on_core 0x808, sleep
         mov r1, 0x10 ` movts config, r1 ` li r1, -1 ` movts ctimer0, r1
         li r1, (first << 16) | 8 ` movts dma0config, r1
         1: movfs r1, dma0status ` lsl r1, r1, 28 ` bne 1b ` movfs r17, ctimer0
         {then} ` exit
         sleep: idle ` b sleep
         .data ` first: {descriptors}"
    );
    Run::on(&machine("e16", &[]), &assemble(&source), 1, 2)
}

fn descriptor(
    config: &str,
    inner: [i32; 3],
    outer: [i32; 3],
    source: u32,
    destination: u32,
) -> String {
    let [[inner_count, inner_from, inner_to], [outer_count, outer_from, outer_to]] = [inner, outer];
    format!(
        ".word {config} ` .hword {inner_from}, {inner_to}, {inner_count}, {outer_count}, {outer_from}, {outer_to}
         .word {source}, {destination}\n"
    )
}

fn copy(config: u32, items: i32, source: u32, destination: u32) -> String {
    let size = 1 << (config >> 5 & 3);
    descriptor(&config.to_string(), [items, size, size], [1, 0, 0], source, destination)
}

fn words<const N: usize>(run: &mut Run, address: u32) -> [u32; N] {
    std::array::from_fn(|index| run.word(address + 4 * index as u32))
}

#[test]
fn outer_strides_replace_inner_ones_and_can_transpose() {
    let mut run = transfer(
        &descriptor(&(MASTER | WORDS).to_string(), [3, 4, 8], [2, 4, -12], 0x2000, 0x8090_4000),
        "",
    );
    assert_eq!(words(&mut run, 0x8090_4000), [0x808, 0x80B, 0x809, 0x80C, 0x80A, 0x80D, 0]);
}

#[test]
fn a_chain_goes_through_external_memory_and_interrupts_for_each_link() {
    let out = descriptor("(second << 16) | 0x57", [11, 4, 4], [1, 0, 0], 0x2000, 0x8E00_0100);
    let back = copy(MASTER | WORDS | 0x410, 11, 0x8E00_0100, 0x4000);
    let mut run = transfer(&format!("{out} second: {back}"), "mov r1, 0x4028 ` ldr r18, [r1]");
    let [interrupts, _, last_word] = run.registers(16);
    assert_eq!((interrupts, last_word, words(&mut run, 0x8080_4028)), (2, 0x812, [0x812, 0]));
}

#[test]
fn only_message_mode_waits_for_the_data_of_a_read() {
    let seen = |mode: u32| {
        transfer(
            &copy(MASTER | WORDS | mode, 1, 0x8E00_0000, 0x2000),
            "mov r1, 0x2000 ` ldr r18, [r1]",
        )
        .registers(18)
    };
    assert_eq!((seen(0), seen(0x400)), ([0x808], [0]));
}

#[test]
fn message_mode_interrupts_a_remote_receiver() {
    let mut run = transfer(&copy(MASTER | 0x400, 5, 0x2000, 0x8090_4001), "");
    assert_eq!(
        (run.registers_of(0x809, 16), words(&mut run, 0x8090_4000)),
        ([1], [0x08_0800, 0x0900])
    );
}

#[test]
fn a_slave_stores_what_is_written_to_it() {
    let mut run = Run::cores(
        2,
        &format!(
            "on_core 0x808, sender ` li r1, (first << 16) | 8 ` movts dma1config, r1
             1: movfs r1, dma1status ` lsl r1, r1, 28 ` bne 1b ` mov r1, 0x4000 ` ldrd r16, [r1, #2] ` exit
             sender: mov r2, 20 ` 1: sub r2, r2, 1 ` bne 1b ` li r1, 0x808F0534
             .irp value, 7, 8, 9 ` mov r2, \\value ` str r2, [r1] ` .endr ` exit
             .data ` first: {}",
            descriptor("0x41", [3, 0, 8], [1, 0, 0], 0, 0x4000)
        ),
    );
    assert_eq!((words(&mut run, 0x8080_4000), run.registers(16)), ([7, 0, 8, 0, 9], [9, 0]));
}

/// The rates are the machine's own figures: 2 cycles an item to an idle core, and 9.2 from one.
#[test]
fn reading_is_slower_than_writing() {
    let cycles = |source, destination| {
        u32::MAX - transfer(&copy(0x463, 1024, source, destination), "").registers::<1>(17)[0]
    };
    assert!((2048..2110).contains(&cycles(0x2000, 0x8090_4000)));
    assert!((9400..9480).contains(&cycles(0x8090_2000, 0x4000)));
}

#[test]
fn a_word_stored_to_auto0_shows_in_auto1_too() {
    let mut run = Run::one(
        "li r1, 0x808F0514 ` mov r2, 77 ` str r2, [r1] ` ldr r16, [r1] ` ldr r17, [r1, #1] ` exit",
    );
    assert_eq!(run.registers(16), [77, 77]);
}

#[test]
fn a_circular_chain_does_not_outlive_the_run() {
    let ring = descriptor("(ring << 16) | 0x67", [512, 8, 8], [1, 0, 0], 0x2000, 0x8E00_0000);
    let program = assemble(&format!(
        "li r1, (ring << 16) | 8 ` movts dma0config, r1 ` exit ` .data ` ring: {ring}"
    ));
    assert_eq!(
        started(&machine("e16", &[]), &Default::default(), &program, 1, 1).run(None).unwrap(),
        0
    );
}

#[test]
fn only_the_descriptor_address_in_status_can_be_written() {
    assert_eq!(
        Run::one("li r1, -1 ` movts dma1status, r1 ` movfs r16, dma1status ` exit").registers(16),
        [0xFFFF_0000]
    );
}

#[test]
fn a_wild_address_names_the_channel() {
    let error = transfer(&copy(MASTER | WORDS, 4, 0x2000, 0x8090_7FF8), "")
        .outcome
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("core 0x808 (0,0): DMA channel 0 writes to unmapped address 0x80908000"),
        "{error}"
    );
}

/// The cycles after which each channel goes idle, when both start on 1024 doublewords from 0x2000
/// and the core runs `meanwhile`.
fn race(destinations: [u32; 2], meanwhile: &str) -> [u64; 2] {
    let [first, second] = destinations.map(|to| copy(0x63, 1024, 0x2000, to));
    let program = assemble(&format!(
        "li r1, (second << 16) | 8 ` movts dma1config, r1 ` li r1, (first << 16) | 8 ` movts dma0config, r1
         {meanwhile} ` 9: idle ` b 9b ` .data ` .balign 8 ` first: {first} second: {second}"
    ));
    let mut board = started(&machine("e16", &[]), &Default::default(), &program, 1, 1);
    let mut ends = [0; 2];
    for _ in 0..1000 {
        board.advance(50).unwrap();
        for (end, status) in ends.iter_mut().zip([0x808F_051C, 0x808F_053C]) {
            if crate::support::word(&mut board, status) & 15 != 0 {
                *end = board.cycles();
            }
        }
    }
    ends
}

#[test]
fn channel_0_goes_first_only_when_both_cannot() {
    let [first, second] = race([0x8090_2000, 0x8480_2000], "");
    assert!(first.max(second) < 2100, "{first} {second}");
    // The link takes 9 cycles for each doubleword.
    let [first, second] = race([0x8E00_0000, 0x8F00_0000], "");
    assert!(first < 9 * 1024 + 300 && second > 18 * 1024 - 300, "{first} {second}");
}

#[test]
fn a_link_that_dma_half_fills_hardly_slows_other_traffic() {
    // The replies to the loads of 0x80A share a link with the transfer from 0x808 to 0x80B.
    let loads_beside = |items: i32| {
        let mut run = Run::cores(
            3,
            &format!(
                "on_core 0x808, 1f ` li r1, (block << 16) | 8 ` movts dma0config, r1 ` 9: idle ` b 9b
                 1: on_core 0x80A, 2f ` li r1, -1 ` movts ctimer0, r1 ` mov r1, 0x10 ` movts config, r1
                 li r1, 0x80904000 ` .rept 100 ` ldr r2, [r1] ` .endr ` movfs r16, ctimer0 ` 2: exit
                 .data ` .balign 8 ` block: {}",
                copy(0x63, items, 0x2000, 0x80B0_2000)
            ),
        );
        u32::MAX - run.registers_of::<1>(0x80A, 16)[0]
    };
    let (alone, beside) = (loads_beside(1), loads_beside(2048));
    assert!(beside < alone * 115 / 100, "{alone} {beside}");
}

#[test]
fn dma_gets_the_cycles_of_a_bank_that_the_core_leaves() {
    // Of 13 cycles, 8 are loads. Two channels share the 5 left over, after the first sample.
    let loads_from = |address: u32| {
        let meanwhile = format!(
            "mov r4, {address} ` 1: .irp r, 0, 1, 2, 3, 5, 6, 7, 8 ` ldr r\\r, [r4] ` .endr ` add r9, r9, 1 ` b 1b"
        );
        race([0x8090_2000, 0x8480_2000], &meanwhile).into_iter().max().unwrap()
    };
    let (apart, together) = (loads_from(0x4000), loads_from(0x2000));
    let ideal = 2 * 1024 * 13 / 5;
    assert!(apart < 2100 && together.abs_diff(ideal) < ideal * 15 / 100, "{apart} {together}");
}
