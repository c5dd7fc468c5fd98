//! Machine files. A machine that its chip accepts must also run a small workload.
#![no_main]

use std::{hint::black_box, sync::LazyLock};

use corefield::{
    Chip, Machine, RunOptions,
    epiphany::Program,
    epu::{Ddr, Epu, kernels},
    myriad::Myriad,
    offload::myriad::{Plan, solve},
    refine::{Options, Symmetric},
};
use corefield_fuzz::{epiphany, scratch_file, without_paths};

/// Reaches a neighbour, external memory and the DMA engine.
static TRAFFIC: LazyLock<Program> = LazyLock::new(|| {
    let source = "b go ` .org 0x50 ` external: .word 0, 0 ` .org 0x80
        chain: .word 0x63, 0x80008, 0x10004, 0, 0x100, 0x400
        go: mov r0, external ` ldr r0, [r0, #1] ` ldr r1, [r0] ` strd r0, [r0]
        mov r2, #8 ` movt r2, chain ` movts dma0config, r2 ` fmadd r1, r1, r1
        mov r2, #0x30 ` ldr r2, [r2] ` lsl r2, r2, #20 ` ldr r3, [r2] ` str r3, [r2, #200] ` trap 3";
    Program::assemble("traffic.s", source).unwrap()
});

fn exercise(machine: &Machine) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut options = RunOptions::default();
    options.threads = Some(1.try_into()?);
    match machine.family() {
        "epiphany" => {
            let mut board = epiphany::start(machine, &epiphany::interpreter(), &TRAFFIC)?;
            black_box(board.layout().to_string());
            board.run(Some(100_000))?;
        }
        "epu" => {
            let epu = Epu::build(machine, &options)?;
            let input = Ddr::from_vec([1, 1, 5, 7], vec![9_u8; 35])?;
            let output = Ddr::zeros(input.shape())?;
            kernels::sobel(&epu, &input, &output, 3)?;
            epu.finish()?;
            black_box(epu.summary());
        }
        _ => {
            let mut chip = Myriad::build(machine, &options)?;
            let a = Symmetric::new(&[4.0, 1.0, 1.0, 3.0], 2)?;
            solve(&mut chip, &Plan::default(), a, &[1.0, 2.0], &Options::default())?;
            black_box(chip.summary());
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = scratch_file("machine.toml", &without_paths(bytes));
    if let Ok(machine) = Machine::load(path.to_str().unwrap()) {
        black_box(machine.to_string());
        let _ = exercise(&machine);
    }
});
