//! Stalls, traffic and the order of events. The expected figures are the machine file's.

use corefield_fabric::RunOptions;

use crate::program::{Program, options};

fn numbers(program: &Program, argument: &str, settings: &[&str]) -> Vec<u64> {
    let set = settings.iter().map(|&setting| setting.to_owned()).collect();
    let outcome = program.run(argument, &options(|it| it.set = set));
    assert_eq!(outcome.status, Ok(0));
    outcome.output.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

#[test]
fn a_load_stalls_for_as_long_as_its_memory_takes() {
    let program = Program::new(
        r#"
static MYRIAD_LOCAL unsigned own[8000];
static MYRIAD_CMX unsigned other[8000];
static unsigned ddr[8000];
unsigned times[3], last;
__attribute__((noinline)) static unsigned chase(unsigned *links) {
    for (int i = 0; i < 8000; i++) links[i] = i + 8;
    unsigned start = myriad_cycles(), at = 0;
    for (int i = 0; i < 1000; i++) at = links[at];
    last = at;
    return myriad_cycles() - start;
}
void all(void) { times[0] = chase(own); times[1] = chase(other); times[2] = chase(ddr); }
int main(int argc, char **argv) {
    if (argv[1][0] == 's') swcStartShaveCC(0, all, ""), swcWaitShave(0); else all();
    printf("%u %u %u\n", times[0], times[1], times[2]);
}"#,
    );
    // A load takes 6 cycles from the SHAVE's own slice and 10 from another, and DDR adds 90.
    let [own, other, ddr] = numbers(&program, "shave", &[])[..] else { panic!() };
    assert_eq!((other - own, ddr - other), (1000 * 4, 1000 * 90));
    let slower = numbers(&program, "shave", &["cmx.other_slice_cycles=40"]);
    assert_eq!(slower[1] - slower[0], 1000 * 34);
    // Each of the LEON's loads is from a new line, and a miss costs the memory's latency.
    let [_, cmx, ddr] = numbers(&program, "leon", &[])[..] else { panic!() };
    assert_eq!(ddr - cmx, 1000 * (90 - 10));
}

#[test]
fn shaves_that_share_a_tile_wait_for_its_port() {
    let program = Program::new(
        r#"
static MYRIAD_CMX float4 shared[1024];
static MYRIAD_LOCAL float4 own[1024];
void fill(int is_shared) {
    float4 *to = is_shared ? shared : own;
    for (int turn = 0; turn < 50; turn++) {
        for (int i = 0; i < 1024; i++) to[i] = turn;
        __asm__ volatile("" ::: "memory");
    }
}
int main(int argc, char **argv) {
    for (int i = 0; i < 12; i++) swcStartShaveCC(i, fill, "i", argv[1][0] == 's');
    for (int i = 0; i < 12; i++) swcWaitShave(i);
}"#,
    );
    let [shared, apart] = ["shared", "apart"].map(|it| program.run(it, &RunOptions::default()));
    let port_cycles = 12 * 50 * 1024 * 16 / 8;
    assert!((port_cycles..port_cycles * 21 / 20).contains(&shared.cycles), "{}", shared.cycles);
    assert!(apart.cycles < shared.cycles / 3, "{}", apart.cycles);
    assert!(shared.usage.shaves[5].operations.load_store >= 50 * 1024);
}

#[test]
fn a_poll_sees_a_store_or_a_transfer_when_it_happens() {
    let program = Program::new(
        r#"
static MYRIAD_CMX volatile unsigned flag, stored, seen, block[1024];
static unsigned ones[1024] = {[1023] = 1};
void writer(void) {
    myriad_pause(300000);
    stored = myriad_cycles();
    flag = 1;
}
void reader(void) {
    while (!flag) {}
    seen = myriad_cycles();
}
int main(void) {
    swcStartShaveCC(0, writer, "");
    swcStartShaveCC(1, reader, "");
    swcWaitShave(0);
    swcWaitShave(1);
    dmaTransactionList_t task;
    dmaCreateTransaction(0, &task, ones, (void *)block, sizeof ones);
    unsigned start = myriad_cycles();
    dmaStartListTask(&task);
    while (!block[1023]) {}
    unsigned polled = myriad_cycles() - start;
    dmaWaitTask(&task);
    start = myriad_cycles();
    dmaStartListTask(&task);
    dmaWaitTask(&task);
    printf("%u %u %u %u\n", stored, seen, polled, (unsigned)myriad_cycles() - start);
}"#,
    );
    let [stored, seen, polled, waited] = numbers(&program, "", &[])[..] else { panic!() };
    assert!(stored > 300_000 && (stored..stored + 60).contains(&seen), "{stored} {seen}");
    assert!(waited > 1000 && polled.abs_diff(waited) < 60, "{polled} {waited}");
}
