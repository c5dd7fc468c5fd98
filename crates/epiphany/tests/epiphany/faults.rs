//! Runs that go wrong end in one message that says where.

use corefield_epiphany::BoardOptions;

use crate::support::{Run, assemble, machine, record, started};

fn failure(cols: u32, source: &str) -> (String, String) {
    let run = Run::on(&machine("e16", &[]), &assemble(source), 1, cols);
    let error = run.outcome.unwrap_err();
    assert_eq!(record(&run.board).findings.last().unwrap().kind, error.kind());
    (error.kind().to_owned(), error.to_string())
}

#[test]
fn a_fault_names_its_cause_core_pc_symbol_and_line() {
    for (instruction, kind, cause) in [
        (".word 0xFFFFFFFF", "illegal-instruction", "illegal instruction 0xffffffff (*unknown*)"),
        ("fsqrt r0, r0", "illegal-instruction", "illegal instruction 0x17001f (fsqrt r0,r0)"),
        ("ldrd r2, [r1]", "unaligned", "unaligned access: 8 bytes at 0x00008004"),
        (
            "ldr r2, [r1]",
            "unmapped",
            "load from unmapped address 0x00008004, which is the core's own reserved offset",
        ),
        (
            "str r2, [r4]",
            "unmapped",
            "store to unmapped address 0x80c00000, which is nothing: e16 has no core or memory at mesh row 32, column 12",
        ),
        ("trap 9", "trap", "TRAP 9 has no meaning"),
    ] {
        let (got_kind, message) =
            failure(1, &format!("main: mov r1, 0x8004 ` li r4, 0x80C00000\n{instruction}\nexit"));
        assert!(got_kind == kind && message.starts_with(cause), "{message}");
        assert!(
            message.contains("on core 0x808 (0,0), cycle ")
                && message.contains("at pc 0x0000000c in main+0xc"),
            "{message}"
        );
        assert!(instruction.starts_with('.') || message.ends_with("(test.s:2)"), "{message}");
    }
}

/// Adapteva's test-elink-rx-remapping shows that the FPGA replaces the top seven bits with 0x8e.
#[test]
fn an_offset_used_as_an_address_reaches_external_memory_with_a_warning() {
    let mut run = Run::cores(
        2,
        "li r1, 0x01000008 ` on_core 0x808, 2f
         1: ldr r16, [r1] ` sub r0, r16, 0 ` beq 1b ` b 3f
         2: mov r2, 5000 ` 1: sub r2, r2, 1 ` bne 1b ` mov r2, 77 ` str r2, [r1]
         3: exit",
    );
    assert_eq!((run.word(0x8F00_0008), run.registers(16)), (77, [77]));
    assert_eq!(run.warnings(), ["remapped", "remapped"]);
    // The first lies north of the chip, and the second is too large for an offset.
    for address in [0x00B0_0000, 0x0200_0000] {
        assert_eq!(failure(1, &format!("li r1, {address} ` str r2, [r1] ` exit")).0, "unmapped");
    }
}

#[test]
fn a_fault_in_translated_code_stops_at_the_right_turn() {
    let mut run = Run::on(
        &machine("e16", &[]),
        &assemble("mov r1, 0x1000 ` 1: add r16, r16, 1 ` str r16, [r1], #1 ` b 1b"),
        1,
        1,
    );
    assert_eq!(run.registers(16), [0x7000 / 4 + 1]);
    assert!(
        run.outcome.unwrap_err().to_string().starts_with("store to unmapped address 0x00008000")
    );
}

#[test]
fn a_wild_jump_says_where_the_call_came_from() {
    for (target, cause) in
        [(0x1234_5678, "no code to run at 0x12345678"), (3, "jump to an odd address")]
    {
        let (_, message) = failure(1, &format!("main: li r1, {target} ` jalr r1\nnop"));
        assert!(
            message.starts_with(cause)
                && message.ends_with("returns to pc 0x0000000a in main+0xa (test.s:2)"),
            "{message}"
        );
    }
}

#[test]
fn an_endless_loop_meets_the_limit() {
    for source in ["main: add r0, r0, 1 ` b main", "main: b main"] {
        let (kind, message) = failure(1, source);
        assert!(
            kind == "cycle-limit"
                && message.contains("limit of 20000000 cycles")
                && message.contains("in main"),
            "{message}"
        );
    }
}

#[test]
fn without_a_limit_a_loop_on_the_spot_is_the_end() {
    let mut board =
        started(&machine("e16", &[]), &BoardOptions::default(), &assemble("mov r1, 1 ` b ."), 1, 1);
    assert_eq!((board.run(None).unwrap(), board.take_warnings()[0].kind.as_str()), (0, "no-exit"));
}

#[test]
fn waiting_for_ever_is_a_deadlock_wherever_the_flag_lies() {
    for (address, shown) in
        [("flag", "0x00002000 (flag)"), ("0x80902000", "0x80902000"), ("0x8F000000", "0x8f000000")]
    {
        let (kind, message) = failure(
            2,
            &format!(
                "on_core 0x808, 2f ` li r1, {address} ` mov sp, 0x7000 ` 1: bl peek ` beq 1b ` 2: mov r0, 5 ` trap 3
                 peek: str lr, [sp] ` ldr lr, [sp] ` ldr r2, [r1] ` sub r2, r2, 0 ` rts ` .section .data_bank1 ` flag: .word 0"
            ),
        );
        assert!(
            kind == "deadlock"
                && message.contains(&format!("core 0x808 (0,0): waiting for {shown} to change")),
            "{message}"
        );
        assert!(message.contains("core 0x809 (0,1): exited with status 5"), "{message}");
    }
}

#[test]
fn a_breakpoint_with_no_debugger_is_an_error() {
    assert_eq!(failure(2, "on_core 0x808, 1f ` mbkpt ` 1: add r0, r0, 1 ` b 1b").0, "breakpoint");
}

#[test]
fn a_system_call_with_a_wild_buffer_fails_in_the_guest() {
    let mut run = Run::one(
        "mov r0, 1 ` mov r1, 0x7FFF ` li r2, -1 ` trap 0 ` mov r16, r0 ` mov r17, r3 ` exit",
    );
    assert_eq!(run.registers(16), [u32::MAX, 14]);
}
