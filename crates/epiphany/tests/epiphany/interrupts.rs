//! Interrupts, timers and IDLE.

use crate::support::Run;

/// Vectors 1, 3, 4 and 9 each append their number to r16, a hexadecimal digit at a time.
fn with_handlers(user_handler: &str, main: &str) -> Run {
    Run::one(&format!(
        r".macro note n ` lsl r16, r16, 4 ` add r16, r16, \n ` .endm
          b.l main ` b.l exception ` .org 12 ` b.l timer0 ` b.l timer1 ` .org 36 ` b.l user
          exception: note 1 ` movfs r17, status ` movfs r18, iret ` rti
          timer0: note 3 ` rti
          timer1: note 4 ` rti
          user: note 9 ` {user_handler} ` rti
          main: leave_reset 0x3fe ` {main} ` exit"
    ))
}

#[test]
fn the_most_urgent_goes_first_and_a_masked_one_waits() {
    let mut run = with_handlers(
        "",
        "gid ` mov r1, 0x218 ` movts ilatst, r1 ` mov r1, 8 ` movts imask, r1 ` gie ` note 0 ` mov r1, 0 ` movts imask, r1",
    );
    assert_eq!(run.registers(16), [0x4903]);
}

#[test]
fn only_a_more_urgent_interrupt_nests() {
    let nest = "movfs r20, iret ` mov r1, 0x10 ` movts ilatst, r1 ` gie ` nop ` movfs r21, ipend ` gid ` note 8 ` movts iret, r20";
    let mut run = with_handlers(nest, "mov r1, 0x200 ` movts ilatst, r1");
    assert_eq!((run.registers(16), run.registers(21)), ([0x948], [0x200]));
    // Its own interrupt has to wait for the RTI.
    let again =
        "sub r1, r22, 0 ` bne 1f ` mov r22, 0x200 ` movts ilatst, r22 ` gie ` nop ` note 8 ` 1:";
    assert_eq!(with_handlers(again, "mov r1, 0x200 ` movts ilatst, r1").registers(16), [0x989]);
}

#[test]
fn idle_sleeps_until_a_timer_runs_out() {
    let mut run = with_handlers(
        "",
        "li r1, 5000000 ` movts ctimer0, r1 ` li r1, -1 ` movts ctimer1, r1 ` mov r1, 0x210 ` movts config, r1
         idle ` movfs r20, ctimer0 ` movfs r21, ctimer1",
    );
    let [left, idle] = run.registers(20);
    assert_eq!((run.registers(16), left, u32::MAX - idle), ([3], 0, 5_000_000 - 1));
    assert!((5_000_000..5_000_100).contains(&run.board.cycles()));
}

#[test]
fn a_timer_interrupts_a_loop_that_polls() {
    let mut run = with_handlers(
        "",
        "li r1, 7000000 ` movts ctimer1, r1 ` mov r1, 0x100 ` movts config, r1 ` 1: sub r1, r16, 0 ` beq 1b",
    );
    assert_eq!(run.registers(16), [4]);
    // Five cycles and two instructions a turn, whether or not they were skipped.
    assert!(
        (2_800_000..2_800_050).contains(&run.board.instructions()),
        "{}",
        run.board.instructions()
    );
}

#[test]
fn an_aligned_gie_admits_no_interrupt_before_idle() {
    let mut run = with_handlers(
        "",
        "gid ` mov r1, 8 ` movts ilatst, r1 ` .balignw 8, 0x01a2 ` gie ` idle ` note 7",
    );
    assert_eq!(run.registers(16), [0x37]);
}

#[test]
fn an_unmasked_software_exception_takes_the_place_of_a_fault() {
    for (cause, instruction) in [
        (1, "swi"),
        (2, "mov r1, 0x4001 ` ldr r2, [r1]"),
        (3, "mov r1, 4 ` movts config, r1 ` li r1, 0x7F000000 ` fmul r1, r1, r1"),
        (4, "unimpl"),
        (5, "li r1, 0x12345678 ` str r1, [r1]"),
    ] {
        let mut run = with_handlers("", &format!("mov r19, after ` {instruction} ` after:"));
        let [taken, status, returns_to, after] = run.registers(16);
        assert_eq!((taken, status >> 16, returns_to), (1, cause, after), "{instruction}");
    }
}

#[test]
fn sleeping_inside_the_reset_handler_is_explained() {
    let mut run = Run::one(
        "mov r1, 0 ` movts imask, r1 ` mov r1, 0x10 ` movts ctimer0, r1 ` movts config, r1 ` gie ` idle",
    );
    assert_eq!(run.warnings(), ["blocked-interrupt"]);
}
