//! The checker and the profiler name the lines and the variables of C.

use corefield_fabric::RunOptions;
use corefield_myriad_c::Engine;

use crate::program::{Program, options};

const SOURCE: &str = r#"
#define KEEP __attribute__((noinline))
struct mixed { char tag; int number; unsigned low : 3, high : 9; };
int total, data;
volatile int flag, one = 1;
void racer(void) { total += 1; } /* racer */
void producer(void) { data = 42; flag = 1; }
KEEP void fill(struct mixed *it) { it->tag = 1; it->number = 2; it->low = one; }
KEEP void maybe(int *to) { if (!one) *to = 0; }

int main(int argc, char **argv) {
    if (argv[1][0] == 'r') {
        for (int i = 0; i < 2; i++) swcStartShaveCC(i, racer, "");
        for (int i = 0; i < 2; i++) swcWaitShave(i);
    } else if (argv[1][0] == 's') {
        int unset;
        maybe(&unset);
        printf("%d\n", unset); /* stack */
    } else if (argv[1][0] == 'h') {
        int *block = malloc(40);
        maybe(block);
        if (block[3] > 5) puts("large"); /* heap */
    } else {
        struct mixed first, *second = malloc(sizeof first);
        char text[20];
        fill(&first);
        memcpy(second, &first, one * sizeof first);
        swcStartShaveCC(0, producer, "");
        while (!flag) {}
        sprintf(text, "%d %.1f", data, 1.5 * one);
        printf("%s %u %u %d\n", strdup(text), strlen(text), second->low, *(int *)calloc(one, 40));
        swcWaitShave(0);
    }
}
"#;

#[test]
fn the_checker_finds_races_and_unwritten_values_and_nothing_else() {
    let (program, options) = (Program::new(SOURCE), options(|it| it.check = true));
    for (argument, kind, mark, name) in [
        ("race", "race", "racer", "`total`"),
        ("stack", "uninitialised", "stack", "`unset`"),
        ("heap", "uninitialised", "heap", "`heap+"),
    ] {
        let findings = program.run_with(argument, Engine::Tiered, &options).1.findings;
        let line = format!("test.c:{}", program.line(mark));
        let suits = |text: &str| text.contains(&line) && text.contains(name);
        assert!(!findings.is_empty(), "{argument}");
        assert!(findings.iter().all(|it| it.kind == kind && suits(&it.message)), "{findings:#?}");
    }
    let (outcome, record) = program.run_with("correct", Engine::Tiered, &options);
    assert_eq!(outcome.output, "42 1.5 6 1 0\n");
    assert!(record.findings.is_empty(), "{:#?}", record.findings);
    assert_eq!(outcome, program.run("correct", &RunOptions::default()));
}

#[test]
fn the_profile_charges_the_library_to_the_line_that_called_it() {
    let program = Program::new(
        r#"
char text[20000];
volatile int size = sizeof text - 1;
int main(void) {
    memset(text, 'a', size);
    return strspn(text, "zyxwvutsrqponmlkjihgfedcba") != size; /* slow */
}"#,
    );
    let (outcome, record) = program.run_with("", Engine::Tiered, &options(|it| it.profile = true));
    assert_eq!(outcome, program.run("", &RunOptions::default()));
    let profile = &record.sections["profile"];
    let cycles = |line: &serde_json::Value| {
        line["cycles"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum::<u64>()
    };
    let lines = profile["lines"].as_array().unwrap();
    assert_eq!(lines.iter().map(cycles).sum::<u64>(), outcome.cycles);
    assert!(
        lines[0]["line"] == program.line("slow") && cycles(&lines[0]) > outcome.cycles * 9 / 10
    );
    assert_eq!(profile["functions"][0]["name"], "main");
}
