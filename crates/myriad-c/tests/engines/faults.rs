//! What a faulty program is told, on a LEON and on a SHAVE.

use corefield_fabric::RunOptions;
use corefield_myriad::FaultKind::{self, *};

use crate::program::{Program, options};

/// The argument is a case's number, after `l` to run it on the LEON or `s` to run it on SHAVE 2.
const FAULTY: &str = r#"
#define KEEP __attribute__((noinline))
static const int constant[4] = {1, 2, 3, 4};
static int table[5];
static MYRIAD_LOCAL int own[8];
static void *volatile hidden;
static volatile int zero, flag;
static void *hide(const void *pointer) { hidden = (void *)pointer; return hidden; }

KEEP static int recurse(int depth) { /* recurse */
    int local[20];
    hide(local);
    return recurse(depth + 1) + local[zero];
}
KEEP static int big(void) { /* big */
    char array[9 << 20];
    return *(char *)hide(array);
}
KEEP static int variable(unsigned bytes) {
    char array[bytes]; /* variable */
    return *(char *)hide(array);
}
KEEP static int takes_double(double x) { return x; }

KEEP static int faulty(int which) {
    switch (which) {
    case 0: return *(int *)hide(0); /* 0 */
    case 1: *(int *)hide((void *)0x12345678) = 1; break; /* 1 */
    case 2: *(int *)hide(constant) = 1; break; /* 2 */
    case 3: *(char *)hide(big) = 1; break; /* 3 */
    case 4: return ((int *)hide(table))[5]; /* 4 */
    case 5: ((short *)hide(own))[16] = 1; break; /* 5 */
    case 6: return 1 + ((int (*)(void))hide(table))(); /* 6 */
    case 7: return 2 + ((int (*)(int))hide(takes_double))(1); /* 7 */
    case 8: return 3 + recurse(0);
    case 9: return 4 + big();
    case 10: return 5 + variable(zero - 1);
    case 11: return which / zero; /* 11 */
    case 12: __builtin_trap(); /* 12 */
    case 13: return 6 + strlen(hide((void *)-8)); /* 13 */
    case 14: for (;;) table[zero & 1]++; /* 14 */
    case 15: while (!flag) {} break; /* 15 */
    case 16: for (unsigned step = zero, at = 1; 1; at += step) if (at == 9) return at * flag; /* 16 */
    case 17: return ((float4 *)hide(table + 2))->w + ((float4 *)hidden)->x; /* 17 */
    case 18: for (;;) flag++; /* 18 */
    case 19: for (;;) myriad_pause(1000); /* 19 */
    case 20: while (!__atomic_load_n(table, __ATOMIC_ACQUIRE)) myriad_pause(10); break; /* 20 */
    }
    return 0;
}
void task(int which) { flag = faulty(which); } /* task */

int main(int argc, char **argv) {
    int which = atoi(argv[1] + 1);
    if (argv[1][0] == 'l') {
        task(which);
    } else {
        swcStartShaveCC(2, task, "i", which);
        swcWaitShave(2);
    }
}
"#;

#[test]
fn each_fault_names_its_core_its_line_and_its_callers() {
    let cases: [(FaultKind, &str, &str); 21] = [
        (BadAccess, "0", "reads 4 bytes at 0x00000000, through a null pointer"),
        (BadAccess, "1", "writes 4 bytes at 0x12345678, where the program has no memory"),
        (BadAccess, "2", "which is in the constant `constant`"),
        (BadAccess, "3", "which is in the program's code"),
        (BadAccess, "4", "just past the end of `table`"),
        (BadAccess, "5", "just past the end of `own`"),
        (BadAccess, "6", "where there is no function"),
        (BadAccess, "7", "calls `takes_double` through a pointer of another type"),
        (StackOverflow, "recurse", "more calls"),
        (StackOverflow, "big", "stack overflow: it needs 94"),
        (StackOverflow, "variable", "stack overflow: it needs 42949"),
        (DivisionByZero, "11", "divides an integer by zero"),
        (Trap, "12", "trap"),
        (BadAccess, "13", "in strlen at"),
        (EndlessLoop, "14", "loops for ever"),
        (Deadlock, "15", "for a change in the memory that its loop reads"),
        (EndlessLoop, "16", "loops for ever"),
        (BadAccess, "17", "just past the end of `table`"),
        (Limit, "18", "passed --max-cycles"),
        (EndlessLoop, "19", "loops for ever"),
        (Deadlock, "20", "for a change in the memory that its loop reads"),
    ];
    let program = Program::new(FAULTY);
    for (number, (kind, mark, words)) in cases.into_iter().enumerate() {
        for (letter, core) in [('l', "LEON 0"), ('s', "SHAVE 2")] {
            let options = options(|it| it.max_cycles = (kind == Limit).then_some(200_000));
            let outcome = program.run(&format!("{letter}{number}"), &options);
            let fault = outcome.status.expect_err(&format!("{letter}{number}"));
            let [line, caller] =
                [mark, "task"].map(|mark| format!("test.c:{}", program.line(mark)));
            let text = fault.to_string();
            let has_all = [core, words, &line, &caller].iter().all(|part| text.contains(part));
            assert!(fault.kind() == kind && has_all, "{letter}{number}: {fault:?}");
        }
    }
}

#[test]
fn loops_that_end_are_left_alone() {
    let program = Program::new(
        r#"
static volatile int flag, seed = 7;
void late(void) { myriad_pause(1000000); flag = 1; for (;;) {} }
int main(void) {
    unsigned x = seed, steps = 0;
    swcStartShaveCC(0, late, "");
    while (!flag) {}
    do x = (x * 5 + 1) & 0x3FFFF, steps++; while (x != 7);
    printf("%u\n", steps);
}"#,
    );
    let outcome = program.run("", &RunOptions::default());
    // The generator meets the Hull-Dobell conditions, so it has its full period.
    assert_eq!((outcome.status, outcome.output.as_str()), (Ok(0), "262144\n"));
    assert!(outcome.usage.shaves[0].busy_cycles <= outcome.cycles);
}

#[test]
fn cores_that_poll_an_atomic_wait_for_a_slow_one_that_needs_the_same_mutex() {
    let program = Program::new(
        r#"
static MYRIAD_CMX _Atomic int flag, other;
void poll(void) { while (!flag) {} }
void slow(void) {
    for (int i = 0, sum = 0; i < 30000 + sum; i++) sum += other;
    flag = 1;
}
int main(void) {
    for (int i = 0; i < 3; i++) swcStartShaveCC(i, i ? poll : slow, "");
    for (int i = 0; i < 3; i++) swcWaitShave(i);
}"#,
    );
    assert_eq!(program.run("", &RunOptions::default()).status, Ok(0));
}

#[test]
fn what_does_not_fit_a_slice_is_refused() {
    let program = Program::new(
        r#"
MYRIAD_LOCAL char huge[200 << 10]; /* huge */
void data(void) { huge[myriad_shave_index()] = 1; }
void code(void) { printf("%f\n", strtod("1.5", 0)); }
int main(int argc, char **argv) {
    swcStartShaveCC(1, argv[1][0] == 'd' ? data : code, "");
    swcWaitShave(1);
}"#,
    );
    let fault = program.run("data", &RunOptions::default()).status.unwrap_err();
    let declared = format!("test.c:{}", program.line("huge"));
    let has = |text: &str| fault.to_string().contains(text);
    assert!(
        fault.kind() == CmxOverflow && has("`huge` needs 204800 bytes") && has(&declared),
        "{fault}"
    );

    let set = ["cmx.code_kib=0", "cmx.tile_kib=4", "cmx.slice_kib=4"].map(String::from).into();
    let fault = program.run("code", &options(|it| it.set = set)).status.unwrap_err();
    assert!(
        fault.kind() == CmxOverflow && fault.to_string().contains("the code of `code`"),
        "{fault}"
    );
}
