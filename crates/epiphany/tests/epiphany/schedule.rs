//! How cores take turns: the window costs little accuracy, and host threads change nothing.

use corefield_epiphany::{Board, BoardOptions, EngineKind, Program};

use crate::support::{assemble, compile, machine, repository, snapshot, started, word};

/// The programs of the benchmark, each with enough rounds for its window to have grown.
const PROGRAMS: [(&str, u32); 4] = [("compute", 4), ("stencil", 20), ("cannon", 8), ("locks", 100)];

fn benchmark(name: &str, rounds: u32) -> Program {
    let source = repository().join(format!("benches/scale/programs/{name}.c"));
    compile(&source, Some("internal"), &[&format!("-DROUNDS={rounds}")])
}

fn finished(program: &Program, settings: &[&str], options: &BoardOptions) -> Board {
    let mut board = started(&machine("e16", settings), options, program, 4, 4);
    assert_eq!(board.run(None).unwrap(), 0);
    board
}

#[test]
#[ignore = "needs the SDK"]
fn the_default_window_is_within_two_percent_of_a_window_of_one() {
    for (name, rounds) in PROGRAMS {
        let program = benchmark(name, rounds);
        let [mut usual, mut exact] = [&[][..], &["schedule.window=1"]]
            .map(|settings| finished(&program, settings, &BoardOptions::default()));
        assert_eq!(usual.take_output(), exact.take_output(), "{name}");
        let (usual, exact) = (usual.cycles(), exact.cycles());
        assert!(usual.abs_diff(exact) < exact / 50, "{name}: {usual} against {exact}");
    }
}

#[test]
#[ignore = "needs the SDK"]
fn threads_and_engines_change_nothing() {
    for (name, rounds) in PROGRAMS {
        let program = benchmark(name, rounds);
        let outcome = |engine, threads: usize| {
            let mut options = BoardOptions::default();
            (options.engine, options.run.threads) = (engine, threads.try_into().ok());
            let mut board = finished(&program, &[], &options);
            (board.take_output(), snapshot(&mut board))
        };
        let expected = outcome(EngineKind::Interp, 1);
        for (engine, threads) in [(EngineKind::Jit, 1), (EngineKind::Jit, 2), (EngineKind::Jit, 7)]
        {
            assert!(outcome(engine, threads) == expected, "{name} on {threads} threads");
        }
    }
}

#[test]
fn a_count_passes_through_every_core_of_a_mesh_of_63_by_32() {
    // Each core waits for the count, adds one, and writes it to the next in reading order.
    let program = assemble(
        "movfs r0, coreid ` mov r1, 0x4000 ` mov r2, 0 ` sub r3, r0, 0x40 ` beq add
         wait: ldr r2, [r1] ` sub r2, r2, 0 ` beq wait
         add: add r2, r2, 1 ` add r0, r0, 1 ` lsl r3, r0, 27 ` bne send ` add r0, r0, 32
         lsl r0, r0, 20 ` bne far ` mov r0, 0x40
         send: lsl r0, r0, 20
         far: str r2, [r0, r1] ` exit",
    );
    let mesh = machine("e16", &["grid.rows=63", "grid.cols=32", "grid.first_core=0x40"]);
    let mut board = started(&mesh, &BoardOptions::default(), &program, 63, 32);
    assert_eq!(board.run(None).unwrap(), 0);
    assert_eq!(word(&mut board, 0x0400_4000), 63 * 32);
}
