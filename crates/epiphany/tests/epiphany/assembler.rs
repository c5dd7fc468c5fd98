//! What the assembler refuses. What it accepts is checked against GNU as in `binutils`.

use std::fs;

use corefield_epiphany::Program;

#[test]
fn a_mistake_is_named_with_its_line() {
    for (source, expected) in [
        ("nop\nfrob r0", "a.s:2: unknown instruction `frob`"),
        ("add r0, r1, #1024", "a.s:1: 1024 is out of range: this operand goes from -1024 to 1023"),
        ("mov r64, #1", "a.s:1: expected a register at `r64, #1`"),
        ("ldr r0, [r1, #2", "a.s:1: expected `]` at the end of the line"),
        ("ldrd r1, [r2]", "a.s:1: a doubleword needs an even register"),
        ("push {r4, r16}", "a.s:1: expected a register from r0 to r15 at `r16}`"),
        ("movts confg, r0", "a.s:1: expected a special register at `confg, r0`"),
        ("nop\nb nowhere", "a.s:2: `nowhere` is not defined"),
        (
            "b.s far\n.space 300\nfar:",
            "a.s:1: the branch cannot reach 302 bytes; it goes from -256 to 254",
        ),
        ("x: nop\nx: nop", "a.s:2: `x` is already defined"),
        (".byte 256", "a.s:1: 256 does not fit in 8 bits"),
        (".word 1 / 0", "a.s:1: division by zero"),
        (".ascii \"open", "a.s:1: the string has no closing quote"),
        ("nop\nnop\n.org 2", "a.s:3: `.org` cannot go back"),
        ("nop\n.macro m\nnop", "a.s:2: this block has no `.endm`"),
        (".if 1\nnop", "a.s:1: this `.if` has no `.endif`"),
        (
            ".macro m r\nmov \\r, 1\n.endm\nm x",
            "a.s:2: expected a register at `x, 1` (in a macro called at a.s:4)",
        ),
        ("; nothing", "a.s: it holds no instructions or data"),
        ("a = b\nb = a\n.word a", "a.s:3: a symbol is defined in terms of itself"),
        (".macro m\nm\n.endm\nm", "a.s:2: macros, repeats and includes nest at most 100 deep"),
        (".rept 1 << 60\n.endr", "a.s:2: the source expands to more than 64 MiB"),
        (".space 1 << 40", "a.s:1: an assembled program is at most 32 MiB"),
        (".org 1 << 40", "a.s:1: a section is at most 32 MiB"),
        (&format!(".word {}1", "(".repeat(100_000)), "a.s:1: an expression has at most 200 parts"),
    ] {
        let error = Program::assemble("a.s", source).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn an_include_stays_in_the_programs_folder() {
    let root = tempfile::tempdir().unwrap();
    let main = root.path().join("program/main.s");
    fs::create_dir(main.parent().unwrap()).unwrap();
    fs::write(root.path().join("secret"), "nop").unwrap();
    fs::write(root.path().join("program/part.s"), "\u{FEFF}part: nop\r\n").unwrap();
    fs::write(&main, "nop\n.include \"part.s\"").unwrap();
    assert_eq!(Program::open(&main).unwrap().symbol("part"), Some(2));
    fs::write(&main, ".incbin \"../secret\"").unwrap();
    assert!(
        Program::open(&main)
            .unwrap_err()
            .to_string()
            .contains("cannot read `../secret` from the program's folder")
    );
}

#[test]
fn mangled_source_never_panics() {
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let mut letters: Vec<char> = include_str!("syntax.s").chars().collect();
        let (to, from) = (random.usize(..letters.len()), random.usize(..letters.len()));
        letters[to] = [letters[from], 'é', '\\', '-', '\'', '9'][random.usize(..6)];
        accepted += u32::from(Program::assemble("a.s", &String::from_iter(letters)).is_ok());
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}
