//! What instructions compute. The expected values follow from the architecture reference.

use crate::support::Run;

/// Runs `body` often enough for it to be translated.
fn repeated(body: &str) -> Run {
    Run::one(&format!("mov r50, 9\n again: {body}\n sub r50, r50, 1 ` bne again ` exit"))
}

#[test]
fn integer_operations() {
    let mut run = repeated(
        "li r1, 0x80000F0F ` mov r2, 36
         add r16, r1, r2 ` sub r17, r2, #-1000 ` and r18, r1, r2 ` orr r19, r1, r2 ` eor r20, r1, r2
         lsl r21, r1, r2 ` lsr r22, r1, r2 ` asr r23, r1, #8 ` bitr r24, r1
         mov r25, r1 ` movt r25, 0x1234",
    );
    let expected = [
        0x8000_0F33,
        1036,
        4,
        0x8000_0F2F,
        0x8000_0F2B,
        0xF0F0,
        0x0800_00F0,
        0xFF80_000F,
        0xF0F0_0001,
        0x1234_0F0F,
    ];
    assert_eq!(run.registers(16), expected);
}

#[test]
fn conditions_after_a_subtraction_compare_as_rust_does() {
    let names = ["eq", "ne", "gtu", "gteu", "lteu", "ltu", "gt", "gte", "lt", "lte"];
    let tests: String = (16..)
        .zip(names)
        .map(|(to, name)| format!("mov r{to}, 0 ` mov{name} r{to}, r3\n"))
        .collect();
    let values = [0u32, 1, 0x7FFF_FFFF, 0x8000_0000, u32::MAX];
    for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
        let (x, y) = (a as i32, b as i32);
        let expected = [a == b, a != b, a > b, a >= b, a <= b, a < b, x > y, x >= y, x < y, x <= y]
            .map(u32::from);
        // The jump makes translated code take the flags from one trace to the next.
        for gap in ["", "b 1f ` nop ` nop ` 1:"] {
            let mut run = repeated(&format!(
                "li r1, {a} ` li r2, {b} ` mov r3, 1 ` sub r4, r1, r2 ` {gap}\n{tests}"
            ));
            assert_eq!(run.registers(16), expected, "{a:#x} - {b:#x}");
        }
    }
}

#[test]
fn status_shows_carry_overflow_and_the_sticky_bit() {
    let mut run = repeated(
        "mov r1, 0 ` movts status, r1 ` sub r1, r1, 1 ` add r2, r1, 1 ` movfs r16, status
         lsr r2, r1, 1 ` add r2, r2, 1 ` movfs r17, status ` and r2, r2, r2 ` movfs r18, status",
    );
    // AZ and AC; AN, AV and AVS; AN and AVS.
    assert_eq!(run.registers(16).map(|status| status & 0x10F0), [0x0050, 0x10A0, 0x1020]);
}

#[test]
fn addressing_modes_scale_offsets_but_not_indices() {
    let mut run = repeated(
        "mov r1, table ` mov r2, 4
         ldrb r16, [r1, #3] ` ldrh r17, [r1, #3] ` ldrd r18, [r1, #1] ` ldr r20, [r1, r2]
         mov r22, r1 ` ldr r21, [r22], #2 ` ldr r23, [r22, -r2] ` ldrh r24, [r22], -r2 ` sub r22, r22, r1
         strd r18, [r1, #2] ` strb r16, [r1, #17] ` strh r17, [r1, #11] ` ldrd r26, [r1, #2]
         .data ` table: .word 0x84030201, 0x88070605, 0x0C0B0A09, 0x100F0E0D, 0, 0 ` .text",
    );
    let expected = [
        0x84,
        0x8807,
        0x0C0B_0A09,
        0x100F_0E0D,
        0x8807_0605,
        0x8403_0201,
        4,
        0x8807_0605,
        0x0A09,
        0,
        0x0C0B_8409,
        0x8807_0E0D,
    ];
    assert_eq!(run.registers(16), expected);
}

#[test]
fn the_fpu_follows_the_mode_in_config() {
    let (third, three, one) = ((1.0f32 / 3.0).to_bits(), 3.0f32.to_bits(), 1.0f32.to_bits());
    let body = |config: u32, a: u32, b: u32, sum: u32| {
        let mut run = repeated(&format!(
            "li r1, {config} ` movts config, r1 ` li r1, {a} ` li r2, {b} ` li r18, {sum} ` li r19, {sum}
             fmul r16, r1, r2 ` fsub r17, r1, r2 ` fmadd r18, r1, r2 ` fmsub r19, r1, r2"
        ));
        run.registers::<4>(16)
    };
    let fused = (-1.0f32 / 3.0).mul_add(3.0, 1.0).to_bits();
    assert_eq!(
        body(0, third, three, one),
        [one, (1.0f32 / 3.0 - 3.0).to_bits(), 2.0f32.to_bits(), fused]
    );
    assert_ne!(fused, 0);
    // 1/3 - 3 is -2.66666665..., which lies between these two.
    assert_eq!([0, 1].map(|config| body(config, third, three, one)[1]), [0xC02A_AAAB, 0xC02A_AAAA]);
    assert_eq!(
        body(0x8_0000, 0x1_0001, 0x1_0003, 5),
        [0x4_0003, -2i32 as u32, 0x4_0008, 5u32.wrapping_sub(0x4_0003)]
    );
}

#[test]
fn fpu_flags_are_apart_from_integer_flags() {
    let mut run = repeated(
        "li r1, 0x7F000000 ` li r2, 0xFF000000 ` mov r3, 1 ` mov r16, 0 ` mov r17, 0 ` mov r18, 0
         sub r4, r3, r3 ` fsub r4, r2, r1 ` movfs r19, status ` movblt r16, r3 ` moveq r17, r3
         fadd r4, r1, r2 ` movbeq r18, r3 ` movfs r20, status",
    );
    let [less, equal, zero, overflowed, after] = run.registers(16);
    // BN, BV and BVS; then BZ and BVS.
    assert_eq!([less, equal, zero, overflowed & 0xE700, after & 0xE700], [1, 1, 1, 0x4600, 0x4100]);
}

#[test]
fn a_hardware_loop_runs_lc_times_and_once_for_zero() {
    for (count, turns) in [(3000, 3000), (1, 1), (0, 1)] {
        let mut run = Run::one(&format!(
            "mov r1, first ` movts ls, r1 ` mov r1, last ` movts le, r1 ` mov r1, {count} ` movts lc, r1
             .balignw 8, 0x01a2 ` first: .rept 7 ` add r16, r16, 1 ` .endr ` last: add r17, r17, 1
             movfs r18, lc ` exit"
        ));
        assert_eq!(run.registers(16), [7 * turns, turns, 0]);
        assert!(run.warnings().is_empty());
    }
}

#[test]
fn a_hardware_loop_that_breaks_the_rules_is_reported() {
    let mut run = Run::one(
        "mov r1, only ` movts ls, r1 ` movts le, r1 ` mov r1, 5 ` movts lc, r1 ` only: add r16, r16, 1 ` exit",
    );
    assert_eq!((run.registers(16), run.warnings()), ([5], vec!["hardware-loop".to_owned()]));
}

#[test]
fn code_that_rewrites_itself_runs_the_new_code() {
    // Every 2048 turns, the immediate of the MOV goes up by one.
    let mut run = Run::one(
        "mov r50, 3 * 2048 ` mov r1, patched
         patched: mov r2, 1 ` add r16, r16, r2 ` sub r50, r50, 1 ` beq done ` lsl r3, r50, 21 ` bne patched
         ldrh r3, [r1] ` add r3, r3, 1 << 5 ` strh r3, [r1] ` b patched
         done: exit",
    );
    assert_eq!(run.registers(16), [2048 * (1 + 2 + 3)]);
    assert!(run.board.translated_instructions() > 30_000);
}
