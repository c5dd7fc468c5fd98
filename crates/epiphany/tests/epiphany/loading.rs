//! Machines, program files and the loader.

use std::fs;

use corefield_epiphany::{Board, BoardOptions, Layout, Program};
use corefield_fabric::Machine;

use crate::support::{Run, assemble, machine, word};

const SOURCE: &str =
    "nop ` _start: mov r1, value ` ldr r0, [r1] ` trap 3 ` .data ` value: .word 42";

fn refusal(bytes: &[u8]) -> String {
    Program::from_bytes("file", bytes.to_vec()).unwrap_err().to_string()
}

#[test]
fn elf_and_srec_files_run_however_they_were_saved() {
    let (elf, srec) = (assemble(SOURCE).to_elf(), assemble(SOURCE).to_srec());
    let untidy = format!("\u{FEFF}\r\n{}\r\n\x1a", srec.to_lowercase().replace('\n', " \r\n"));
    for bytes in [elf, srec.into_bytes(), untidy.into_bytes()] {
        let program = Program::from_bytes("file", bytes).unwrap();
        assert_eq!(Run::on(&machine("e16", &[]), &program, 1, 1).outcome.unwrap(), 42);
    }
}

#[test]
fn every_truncation_is_refused() {
    let (elf, srec) = (assemble(SOURCE).to_elf(), assemble(SOURCE).to_srec());
    for whole in [&elf[..], srec.trim_end().as_bytes()] {
        for len in 4..whole.len() {
            assert!(
                refusal(&whole[..len]).contains("truncated") || whole[len - 1] == b'S',
                "{}",
                refusal(&whole[..len])
            );
        }
    }
}

#[test]
fn damaged_files_never_panic() {
    let (mut random, mut board) = (
        fastrand::Rng::with_seed(1),
        Board::new(&machine("e16", &[]), &BoardOptions::default()).unwrap(),
    );
    board.capture_console(b"");
    let (core, mut loaded) = (board.layout().group(0, 0, 1, 1).unwrap(), 0);
    for _ in 0..5000 {
        let mut bytes = assemble(SOURCE).to_elf();
        for _ in 0..3 {
            let index = random.usize(..bytes.len());
            bytes[index] = [0, 0xFF, 0x80, random.u8(..)][random.usize(..4)];
        }
        if let Ok(program) = Program::from_bytes("file", bytes)
            && board.load(&program, core, core).is_ok()
        {
            let _ = (program.code(), program.to_elf());
            board.start(core);
            let _ = board.advance(100);
            loaded += 1;
        }
    }
    assert!((1000..4900).contains(&loaded), "{loaded}");
}

#[test]
fn wrong_files_are_named_for_what_they_are() {
    let mut elf = assemble(SOURCE).to_elf();
    elf[16] = 1;
    assert_eq!(refusal(&elf), "file: this ELF file is not an executable; link it first");
    elf[18..20].copy_from_slice(&[40, 0]);
    assert!(refusal(&elf).starts_with("file: this ELF file is for ARM, not for Epiphany"));
    assert_eq!(refusal(b""), "file: the file is empty");
    assert!(refusal(b"Some notes").contains("not an ELF file"));
    assert_eq!(
        refusal(b"S0030000FC\nS30600000000A200\n"),
        "file:2: the record is damaged: its checksum is 00, but its bytes give 57"
    );
}

#[test]
fn data_that_would_wrap_around_to_address_zero_is_refused() {
    assert_eq!(
        refusal(b"S307FFFFFFFFA20159\nS70500000000FA\n"),
        "file:1: the record, of 2 bytes at 0xffffffff, runs past the last address"
    );
    let last = Program::from_bytes("file", b"S307FFFFFFFEA2015A\nS70500000000FA\n".into());
    let mut elf = last.unwrap().to_elf();
    assert!(Program::from_bytes("file", elf.clone()).is_ok());
    // `e_phoff` is at 28, and a segment's `p_vaddr` is 8 bytes into its header.
    let address = u32::from_le_bytes(elf[28..32].try_into().unwrap()) as usize + 8;
    elf[address..][..4].fill(0xFF);
    assert_eq!(
        refusal(&elf),
        "file: segment 0, of 2 bytes at 0xffffffff, runs past the last address"
    );
}

#[test]
fn a_segment_outside_memory_is_refused() {
    let mut board = Board::new(&machine("e16", &[]), &BoardOptions::default()).unwrap();
    let core = board.layout().group(0, 0, 1, 1).unwrap();
    let error = board.load(&assemble("nop ` .space 0x8000"), core, core).unwrap_err();
    assert_eq!(
        error.to_string(),
        "test.s: the segment of 32770 bytes at 0x00000000 lies outside the memory of e16"
    );
}

#[test]
fn the_loader_tells_each_core_its_place_but_spares_the_programs_own_data() {
    let mut board = Board::new(&machine("e64", &[]), &BoardOptions::default()).unwrap();
    let group = board.layout().group(1, 2, 3, 4).unwrap();
    board
        .load(&assemble(".section IVT_RESET ` b main ` .text ` main: exit"), group, group)
        .unwrap();
    let words: Vec<u32> =
        (0x28..0x58).step_by(4).map(|offset| word(&mut board, 0x8CB0_0000 + offset)).collect();
    assert_eq!(words, [3, 1, 0x84A, 33, 10, 3, 4, 2, 1, 0xDEAD_BEEF, 5, 0x8E00_0000]);
    board.load(&assemble("exit ` .space 0x100"), group, group).unwrap();
    assert_eq!(word(&mut board, 0x8CB0_0028), 0);
}

#[test]
fn the_built_in_machines_have_their_published_maps() {
    for (name, first, last) in
        [("e16", 0x808, 0x8CB), ("e64", 0x808, 0x9CF), ("e1024", 0x800, 0xFDF)]
    {
        let layout = Layout::new(&machine(name, &[])).unwrap();
        assert_eq!((layout.chip().first_core(), layout.chip().cores().last()), (first, Some(last)));
        assert_eq!(layout.external(), 0x8E00_0000..0x9000_0000);
    }
    let layout = Layout::new(&machine("e16", &[])).unwrap();
    assert_eq!(
        layout.describe(0x8090_3000),
        "core 0x809 (0,1), local memory at offset 0x3000: bank 1, 0x1000 bytes in"
    );
    assert_eq!(layout.describe(0x8CBF_042C), "core 0x8cb (3,3), register ILATST");
}

#[test]
fn a_bad_machine_file_is_refused_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.toml");
    for (lines, expected) in [
        (
            "[grid]\nfirst_core = 0",
            "m.toml:3: `grid.first_core` is 0, but no core can sit at (0,0)",
        ),
        (
            "[grid]\ncols = 25",
            "m.toml:3: `grid.cols` is 25, but then the 4 x 25 grid covers external memory: core 0x8e0 (35,32)",
        ),
        (
            "[grid]\nfirst_core = 0x8E0",
            "m.toml:3: `grid.first_core` is 0x8E0, but then the 4 x 4 grid covers external memory",
        ),
        ("[grid]\nrows = 33", "m.toml:3: `grid.rows` is 33, but the mesh ends at 63"),
        (
            "[grid]\nrows = 2.5",
            "m.toml:3: `grid.rows` is 2.5, but it must be a whole number from 1 to 64",
        ),
        ("[grid]\nrws = 2", "m.toml:3: unknown key `grid.rws`; did you mean `grid.rows`?"),
        (
            "mesh.hop = { value = 2, asumed = \"x\" }",
            "m.toml:2: unknown key `asumed`; did you mean `assumed`?",
        ),
        ("format = 2", "m.toml:2: this corefield reads machine files of format 1"),
        ("[grid", "m.toml:2: "),
    ] {
        fs::write(&path, format!("\u{FEFF}extends = \"e16\"\r\n{lines}")).unwrap();
        let machine = Machine::load(path.to_str().unwrap()).map_err(|error| error.to_string());
        let error = machine
            .and_then(|machine| Layout::new(&machine).map_err(|error| error.to_string()))
            .unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    fs::write(&path, "extends = \"m.toml\"").unwrap();
    assert!(Machine::load(path.to_str().unwrap()).unwrap_err().to_string().contains("circular"));
}
