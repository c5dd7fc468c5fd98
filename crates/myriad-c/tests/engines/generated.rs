//! Every engine, with or without observers, gives a generated program the same outcome.

use std::rc::Rc;

use corefield_fabric::{Chip, Machine, RunOptions};
use corefield_myriad::{Fault, Myriad, Usage};
use corefield_myriad_c::{Core, Cpu, Engine, Image, ServiceFuture, Services};
use corefield_myriad_ir::{FunctionId, GlobalId, Program, Symbol};

use crate::generator;

/// Its one service gives the chip's cycle count.
struct Clock;

impl Services for Clock {
    fn call<'a>(&'a self, mut core: Core<'a>, _: u32, _: &'a [u128]) -> ServiceFuture<'a> {
        Box::pin(async move { Ok(core.processor().now().await.into()) })
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    results: Result<Vec<Vec<u128>>, Fault>,
    cycles: u64,
    usage: Usage,
}

/// Runs the last function on two SHAVEs and the LEON at once. Also gives the contents of the
/// variables, and the number of translations.
fn run(
    program: &Program,
    machine: &Machine,
    engine: Engine,
    options: &RunOptions,
) -> (Outcome, Vec<u8>, usize) {
    let mut chip = Myriad::build(machine, options).unwrap();
    let image = Image::load(&mut chip, program.clone(), Rc::new(Clock), engine).unwrap();
    let entry = FunctionId(program.functions.len() as u32 - 1);
    let results = chip.run(async |leon| {
        let tasks = [0, 3].map(|index| {
            let image = Rc::clone(&image);
            leon.spawn(index, async move |shave| {
                image.call(Cpu::Shave(shave), entry, &[7, u128::MAX]).await
            })
        });
        leon.pause(8000).await;
        let mut results = vec![image.call(Cpu::Leon(leon), entry, &[1 << 30]).await];
        for task in tasks {
            results.push(leon.join(task).await);
        }
        results
    });
    let variables = program.globals.iter().zip(0..).flat_map(|(global, id)| {
        image.read(&chip, image.address_of(Symbol::Global(GlobalId(id))), global.bytes)
    });
    (
        Outcome { results, cycles: chip.cycles(), usage: chip.usage() },
        variables.collect(),
        image.translations(),
    )
}

fn machine(seed: u64) -> Machine {
    let mut machine = Machine::load(["myriad1", "myriad2"][seed as usize % 2]).unwrap();
    let mut fused = machine.clone();
    fused.set("shave.fused_multiply_add=true").unwrap();
    if seed.is_multiple_of(3) && Myriad::new(&fused).is_ok() {
        machine = fused;
    }
    if seed.is_multiple_of(5) {
        machine.set("cmx.other_slice_cycles=300").unwrap();
    }
    machine
}

/// `COREFIELD_SEEDS` asks for a longer search.
#[test]
fn the_engines_agree_on_generated_programs() {
    let seeds = std::env::var("COREFIELD_SEEDS").map_or(40, |count| count.parse().unwrap());
    let (plain, mut observed) = (RunOptions::default(), RunOptions::default());
    (observed.check, observed.profile) = (true, true);
    let mut faults = 0;
    for seed in 0..seeds {
        let (program, machine) = (generator::program(seed), machine(seed));
        let (expected, memory, _) = run(&program, &machine, Engine::Interpreter, &plain);
        faults += u64::from(expected.results.is_err());
        for (engine, options) in
            [(Engine::Jit, &plain), (Engine::Loops, &plain), (Engine::Tiered, &observed)]
        {
            let (outcome, other_memory, translations) = run(&program, &machine, engine, options);
            assert_eq!(outcome, expected, "seed {seed}, {engine:?}");
            let difference = memory
                .chunks(16)
                .zip(other_memory.chunks(16))
                .enumerate()
                .find(|(_, (a, b))| a != b);
            assert_eq!(difference, None, "seed {seed}, {engine:?}");
            assert!(
                translations > 0 || engine == Engine::Tiered || expected.results.is_err(),
                "seed {seed}"
            );
        }
    }
    assert!((1..seeds / 2).contains(&faults), "{faults} of {seeds} programs fault");
}
