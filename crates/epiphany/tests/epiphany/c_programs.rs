//! C programs, compiled by the SDK: system calls, files, and the examples.

use std::{fs, path::Path, process::Command};

use corefield_epiphany::{Board, BoardOptions, Program};

use crate::support::{Run, compile, machine, output, repository, started};

fn compile_text(source: &str, script: Option<&str>) -> Program {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.c"), source).unwrap();
    compile(&folder.path().join("a.c"), script, &[])
}

/// The exit status and the output.
fn run(
    name: &str,
    program: &Program,
    options: &BoardOptions,
    arguments: &[&str],
    input: &str,
) -> (i32, String) {
    let mut board = Board::new(&machine(name, &[]), options).unwrap();
    let core = board.layout().group(0, 0, 1, 1).unwrap();
    board.capture_console(input.as_bytes());
    board.load(program, core, core).unwrap();
    board.set_arguments(core, arguments).unwrap();
    board.start(core);
    (board.run(None).unwrap(), String::from_utf8(board.take_output()).unwrap())
}

#[test]
#[ignore = "needs the SDK"]
fn arguments_input_output_and_status_work_with_every_script() {
    let source = r#"#include <stdio.h>
        int main(int argc, char **argv) {
            int a, b;
            scanf("%d %d", &a, &b);
            printf("%d %s %s %d %.2f\n", argc, argv[1], argv[2], !argv[argc], a / (float)b);
            return a * b;
        }"#;
    for (machine, script) in [("e1", None), ("e16", Some("fast")), ("e16", Some("legacy"))] {
        let result = run(
            machine,
            &compile_text(source, script),
            &BoardOptions::default(),
            &["a", "x y", ""],
            "3\n4\n",
        );
        assert_eq!(result, (12, "3 x y  1 0.75\n".to_owned()));
    }
}

#[test]
fn both_conventions_write_read_and_exit() {
    for (read, write) in [("trap 1", "trap 0"), ("mov r3, 4 ` trap 7", "mov r3, 5 ` trap 7")] {
        let source = format!(
            "mov r0, 0 ` mov r1, 0x4000 ` mov r2, 99 ` {read} ` mov r2, r0 ` mov r0, 1 ` {write} ` add r0, r0, r3 ` trap 3"
        );
        let program = Program::assemble("echo.s", &source).unwrap();
        assert_eq!(
            run("e16", &program, &BoardOptions::default(), &[], "one\ntwo\n"),
            (4, "one\n".to_owned())
        );
    }
}

#[test]
#[ignore = "needs the SDK"]
fn a_guest_sees_only_the_granted_folder() {
    let program = compile_text(
        r#"#include <errno.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            for (int i = 1; i < argc; i++) {
                char text[9] = "";
                struct stat status;
                FILE *file = fopen(argv[i], "a+");
                if (!file) { printf("%d ", errno); continue; }
                fputs("new", file);
                fseek(file, 1, SEEK_SET);
                fread(text, 1, 8, file);
                fclose(file);
                stat(argv[i], &status);
                printf("%s:%ld:%d:%d ", text, status.st_size, link(argv[i], "kept"), unlink(argv[i]));
            }
        }"#,
        None,
    );
    let root = tempfile::tempdir().unwrap();
    let (granted, secret) = (root.path().join("granted"), root.path().join("secret"));
    fs::create_dir(&granted).unwrap();
    fs::write(granted.join("old"), "old").unwrap();
    fs::write(&secret, "secret").unwrap();
    std::os::unix::fs::symlink(&secret, granted.join("link")).unwrap();
    let absolute = granted.join("made");
    let paths = [
        "a",
        "old",
        absolute.to_str().unwrap(),
        "../secret",
        secret.to_str().unwrap(),
        "link",
        "no/folder",
    ];

    let mut options = BoardOptions::default();
    assert_eq!(run("e1", &program, &options, &paths, "").1, "13 13 13 13 13 13 ");
    options.dirs.push(granted.clone());
    assert_eq!(run("e1", &program, &options, &paths, "").1, "ldnew:6:0:0 ew:3:-1:0 13 13 13 2 ");
    assert_eq!(
        [granted.join("kept"), secret].map(|path| fs::read_to_string(path).unwrap()),
        ["oldnew", "secret"]
    );
}

#[test]
#[ignore = "needs the SDK"]
fn a_fault_in_c_names_the_function_and_the_line() {
    let program = compile_text(
        "__attribute__((noipa)) int peek(int *p)\n{ return *p; }\nint main(void) { return peek((int *)0x40000000); }",
        Some("internal"),
    );
    let message = Run::on(&machine("e16", &[]), &program, 1, 1).outcome.unwrap_err().to_string();
    assert!(message.contains(" in peek (") && message.ends_with("a.c:2)"), "{message}");
}

/// What the host's own compiler makes the same source print.
fn native_output(source: &Path, flags: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    output(
        Command::new("cc")
            .arg("-O2")
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(folder.path().join("a")),
    );
    output(&mut Command::new(folder.path().join("a")))
}

#[test]
#[ignore = "needs the SDK"]
fn sixteen_cores_play_life_as_one_native_core_does() {
    let source = repository().join("examples/epiphany/life.c");
    let flags = ["-DGENERATIONS=20"];
    let (program, expected) =
        (compile(&source, Some("internal"), &flags), native_output(&source, &flags));
    let mut run = Run::on(&machine("e16", &[]), &program, 4, 4);
    assert_eq!(String::from_utf8(run.board.take_output()).unwrap(), expected);
    let mut exact =
        started(&machine("e16", &["schedule.window=1"]), &BoardOptions::default(), &program, 4, 4);
    exact.run(None).unwrap();
    assert_eq!(run.board.cycles(), exact.cycles());
}

#[test]
#[ignore = "needs the SDK"]
fn the_benchmark_programs_print_what_they_do_natively() {
    let listing = fs::read_dir(repository().join("benches/epiphany/programs")).unwrap();
    let sources: Vec<_> = listing
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "c")
        .collect();
    assert!(sources.len() >= 6);
    for source in sources {
        for level in ["-O0", "-O2"] {
            let mut run = Run::on(
                &machine("e16", &[]),
                &compile(&source, Some("internal"), &[level, "-DROUNDS=2"]),
                1,
                1,
            );
            assert_eq!(
                String::from_utf8(run.board.take_output()).unwrap(),
                native_output(&source, &["-DROUNDS=2"]),
                "{}",
                source.display()
            );
        }
    }
}
