//! The disassembler and the assembler against GNU binutils.

use std::{collections::HashMap, fs, path::Path};

use corefield_epiphany::{Program, disassemble};

use crate::support::{output, repository, tool};

const NOP: [u8; 2] = [0xA2, 0x01];

fn is_long(word: u32) -> bool {
    [0x8, 0x9, 0xB, 0xC, 0xD, 0xF].contains(&(word & 15))
}

/// Checks each word, in a slot of its own so that an unknown one cannot swallow the next.
fn compare_with_objdump(words: &[u32]) {
    let slot = |&word: &u32| [&word.to_le_bytes()[..], &NOP].concat();
    let code: Vec<u8> = words.iter().flat_map(slot).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &code).unwrap();
    let listing = output(
        tool("objdump")
            .args(["-zD", "-bbinary", "-mepiphany32", "--no-show-raw-insn"])
            .arg(file.path()),
    );
    let parse = |line: &str| {
        let (address, text) = line.split_once(":\t")?;
        Some((usize::from_str_radix(address.trim(), 16).ok()?, text.to_owned()))
    };
    let expected: HashMap<usize, String> = listing.lines().filter_map(parse).collect();
    for address in (0..code.len()).step_by(6) {
        let ours = disassemble(&code[address..], address as u32).next().unwrap();
        let (text, theirs) = (ours.to_string(), &expected[&address]);
        // For the 16-bit FABS, objdump prints these letters in place of the registers.
        let agrees = text == *theirs || theirs == "fabs rd,rn" && text.starts_with("fabs r");
        assert!(agrees, "{:#010x}: we print `{text}`, objdump `{theirs}`", ours.word());
    }
}

/// Random 32-bit encodings. Half have their upper middle bits thinned out, since few of the
/// others would match the forms with long masks.
fn long_words(seed: u64, count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let masks = [u32::MAX, u32::MAX, 0xFC3F_FFFF, 0xFC0F_FDFF];
    std::iter::repeat_with(|| random.u32(..) & masks[random.usize(..4)])
        .filter(|&word| is_long(word))
        .take(count)
        .collect()
}

#[test]
#[ignore = "needs the SDK"]
fn every_first_halfword_disassembles_as_objdump_has_it() {
    compare_with_objdump(&(0..=0xFFFF).map(|half| half | 0x01A2_0000).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs the SDK"]
fn a_million_long_encodings_disassemble_as_objdump_has_them() {
    compare_with_objdump(&[long_words(1, 1_000_000), vec![0x0402_194F, 0x000F_000F]].concat());
}

/// Checks the text section, linked at address 0.
fn compare_with_gnu_as(source: &str) {
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, arguments: &str| {
        output(tool(name).current_dir(&folder).args(arguments.split(' ')))
    };
    fs::write(folder.path().join("a.s"), source).unwrap();
    fs::write(
        folder.path().join("a.ld"),
        "SECTIONS { .text 0 : { *(.text) } .rest ALIGN(8) : { *(.data .rodata) } }",
    )
    .unwrap();
    run("as", "a.s -o a.o");
    run("ld", "-Ta.ld --no-warn-rwx-segments a.o -o a.elf");
    run("objcopy", "-Obinary -j.text a.elf a.bin");
    let expected = fs::read(folder.path().join("a.bin")).unwrap();
    let program = Program::assemble("a.s", source).unwrap_or_else(|error| panic!("{error}"));
    let ours = program.code()[0].1;
    for (ours, theirs) in disassemble(ours, 0).zip(disassemble(&expected, 0)) {
        assert_eq!(
            ours.word(),
            theirs.word(),
            "at {:#x} we have `{ours}`, GNU as `{theirs}`",
            ours.address()
        );
    }
    assert_eq!(ours, expected);
}

#[test]
#[ignore = "needs the SDK"]
fn every_form_assembles_to_the_bytes_of_gnu_as() {
    let words = (0..=0xFFFF).filter(|&half| !is_long(half)).chain(long_words(2, 60_000));
    let lines = words.filter_map(|word| {
        let line = disassemble(&word.to_le_bytes(), 0).next().unwrap();
        let text = line.to_string();
        // Branches have a test of their own, and GNU as takes no number for SWI. The rest are
        // forms that neither assembler takes.
        let refused = line.target().is_some()
            || text.starts_with("swi ")
            || text.contains(['*', '?'])
            || Program::assemble("line", &text).is_err();
        (!refused).then(|| text + "\n")
    });
    let source: String = lines.collect();
    assert!(source.lines().count() > 40_000, "only {} lines", source.lines().count());
    compare_with_gnu_as(&source);
}

#[test]
#[ignore = "needs the SDK"]
fn branches_relax_as_in_gnu_as() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut source = String::from(".global l7, l500\n");
    for label in 0..3000 {
        let target = (label + random.i32(-45..45)).clamp(0, 2999);
        let mnemonic = ["b", "bl", "bne", "bgteu", "bblte", "b.l"][random.usize(..6)];
        source += &format!(
            "l{label}: {mnemonic} l{target}\n{}",
            ["", "nop\n", "mov r9,#1\n", "nop`movt r1,#2\n"][random.usize(..4)]
        );
    }
    compare_with_gnu_as(&source);
}

#[test]
#[ignore = "needs the SDK"]
fn directives_macros_and_expressions_match_gnu_as() {
    compare_with_gnu_as(include_str!("syntax.s"));
    compare_with_gnu_as(
        &fs::read_to_string(repository().join("examples/epiphany/swap/west.s")).unwrap(),
    );
}

#[test]
#[ignore = "needs the SDK"]
fn binutils_reads_the_files_that_we_write() {
    let program =
        Program::assemble("a.s", ".global _start\n nop\n_start: b _start\n.data\nx: .word 7")
            .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let dump = |name: &str, bytes: &[u8], flags: &str| {
        fs::write(folder.path().join(name), bytes).unwrap();
        output(tool("objdump").current_dir(&folder).arg(flags).arg(Path::new(name)))
    };
    let elf = dump("a.elf", &program.to_elf(), "-fdt");
    assert!(
        elf.contains("start address 0x00000002")
            && elf.contains("b 2 <_start>")
            && elf.contains(".data\t00000000 x"),
        "{elf}"
    );
    let srec = dump("a.srec", program.to_srec().as_bytes(), "-fs");
    assert!(srec.contains("start address 0x00000002") && srec.contains("0008 07000000"), "{srec}");
}
