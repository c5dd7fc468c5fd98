//! `corefield run`, `asm`, `disasm`, `machines` and `demo`, as a user types them.
#![cfg(feature = "epiphany")]

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Prints a letter for its column, and exits with the column's number.
const WHO: &str = "movfs r4, coreid ` mov r1, 15 ` and r4, r4, r1 ` add r0, r4, 'a' - 8
    mov r1, 0x4000 ` str r0, [r1] ` mov r0, 1 ` mov r2, 1 ` trap 0 ` sub r0, r4, 8 ` trap 3";

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    /// The exit status, standard output and standard error.
    fn corefield(&self, arguments: &str) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_corefield"));
        let output = command.current_dir(&self.0).args(arguments.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn record(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("r.json")).unwrap()).unwrap()
    }
}

#[test]
fn cores_are_chosen_by_count_or_by_position() {
    let folder = Folder::with(&[("who.s", WHO)]);
    for (arguments, status, output) in [
        ("who.s", 0, "a"),
        ("who.s --cores 2x3", 1, "abcabc"),
        ("who.s --cores all --engine interp", 1, "abcdabcdabcdabcd"),
        ("who.s@1,3 who.s@0,2", 2, "cd"),
    ] {
        let result = folder.corefield(&format!("run {arguments}"));
        assert_eq!((result.0, result.1.as_str()), (status, output), "{}", result.2);
    }
}

#[test]
fn the_record_is_the_same_on_both_engines_but_for_wall() {
    let folder = Folder::with(&[("a.s", "mov r1, 5000 ` 1: sub r1, r1, 1 ` bne 1b ` trap 3")]);
    for engine in ["jit", "interp"] {
        folder.corefield(&format!("run a.s --engine {engine} --record r.json"));
        let mut record = folder.record();
        assert!(record.as_object_mut().unwrap().remove("wall").unwrap()["seconds"].is_f64());
        // 4 to enter the reset handler, a cycle an instruction, and 3 for each taken branch.
        let (instructions, cycles) = (10_002, 4 + 10_002 + 3 * 4999);
        let core = json!({
            "id": 0x808, "cycles": cycles, "instructions": instructions,
            "state": "exited", "exit_status": 0,
        });
        let expected = json!({
            "format": 1, "machine": "e16", "cycles": cycles, "instructions": instructions,
            "skipped_instructions": 0, "findings": [], "cores": [core],
            "seconds": f64::from(cycles) / 600e6, "outcome": "ok", "exit_status": 0,
        });
        assert_eq!(record, expected);
    }
}

#[test]
fn a_failed_run_gives_one_message_and_still_a_record() {
    let folder = Folder::with(&[("a.s", "spin: add r0, r0, 1\n b spin")]);
    let (status, _, error) = folder.corefield("run a.s --max-cycles 999 --record r.json");
    let expected = "error: still running at the limit of 999 cycles (--max-cycles)\n  \
                    core 0x808 (0,0): running at pc 0x00000000 in spin (a.s:1)\n";
    assert_eq!((status, error.as_str()), (1, expected));
    assert_eq!(folder.record()["findings"][0]["kind"], "cycle-limit");
}

#[test]
fn mistakes_on_the_command_line_are_explained() {
    let folder = Folder::with(&[("who.s", WHO)]);
    for (arguments, expected) in [
        ("run missing.elf", "missing.elf: No such file"),
        ("run who.s --cores 5x1", "it has 4 x 4 cores, so there is no group of 5 x 1"),
        ("run who.s who.s", "each needs its core"),
        ("run who.s@0,0 who.s@0,0", "two programs are given for core (0,0)"),
        ("run who.s -- x", "who.s: it cannot take arguments"),
        ("run who.s --machine e15", "`e15` is neither a built-in machine"),
        ("run who.s --set mesh.hops=2", "did you mean `mesh.hop`?"),
        ("run who.s --dir nowhere", "--dir nowhere: No such file"),
        ("asm who.s -o who.s", "-o would replace a file that is not an Epiphany executable"),
        ("run /bin/sh", "not for Epiphany"),
    ] {
        let (status, output, error) = folder.corefield(arguments);
        assert!(
            status == 1 && output.is_empty() && error.contains(expected),
            "{arguments}: {error}"
        );
    }
}

#[test]
fn assembled_files_run_and_disassemble() {
    let folder = Folder::with(&[("a.s", "top: mov r0, #7\n bl done\ndone: trap 3")]);
    for file in ["a.elf", "a.srec"] {
        assert_eq!(folder.corefield(&format!("asm a.s -o {file}")).0, 0);
        assert_eq!(folder.corefield(&format!("run {file}")).0, 7);
    }
    let listing = folder.corefield("disasm a.elf").1;
    assert!(listing.contains("2:  01f0      bl 0x4 <done>\n\ndone:\n"), "{listing}");
}

#[test]
fn machines_maps_an_address() {
    let folder = Folder::with(&[]);
    let answer = folder.corefield("machines e16 --address 0x80903000").1;
    assert!(
        answer.starts_with("0x80903000 is core 0x809 (0,1), local memory at offset 0x3000: bank 1")
    );
    assert!(folder.corefield("machines e16").1.contains("0x8e000000-0x8fffffff  32 MiB"));
}

#[test]
fn the_demo_reads_the_two_messages_back_swapped() {
    let (status, output, _) = Folder::with(&[]).corefield("demo");
    assert_eq!(status, 0);
    assert!(output.contains("0x80803000: id 0x809, \"Hello from the east core\""), "{output}");
    assert!(output.contains("0x80903000: id 0x808, \"Hello from the west core\""), "{output}");
}

#[test]
#[ignore = "needs the SDK"]
fn c_is_compiled_for_the_machine_that_runs_it() {
    let folder = Folder::with(&[
        (
            "a.c",
            "#include <stdio.h>\nint main(int c, char **v) { printf(\"%s %d\\n\", v[c - 1], N); return 3; }",
        ),
        (
            "who.c",
            "#include <e-lib.h>\n#include <stdio.h>\nint main(void) { printf(\"%x\\n\", e_get_coreid()); }",
        ),
        ("bad.c", "int main(void) { return nothing; }"),
        ("b.S", "#define STATUS_CODE 9\nmov r0, STATUS_CODE\ntrap 3"),
    ]);
    for (option, machine) in [("", "e1"), (" --machine=e16", "e16")] {
        let (status, output, error) =
            folder.corefield(&format!("run a.c --cflags -DN=5{option} --record r.json -- --word"));
        assert_eq!(
            (status, output.as_str(), &folder.record()["machine"]),
            (3, "--word 5\n", &json!(machine)),
            "{error}"
        );
    }
    let mut greetings: Vec<String> =
        folder.corefield("run who.c --cores 2x2").1.lines().map(String::from).collect();
    greetings.sort();
    assert_eq!(greetings, ["808", "809", "848", "849"]);
    assert!(folder.corefield("run bad.c").2.starts_with("error: bad.c does not compile:\n"));
    assert_eq!(folder.corefield("run b.S").0, 9);
}
