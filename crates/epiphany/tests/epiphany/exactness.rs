//! The default schedule equals the reference bit for bit, on generated programs that communicate.
//!
//! `SCENARIOS=0..20000` chooses other seeds than those of a plain test run.

use corefield_epiphany::{Board, BoardOptions, EngineKind, Program};
use fastrand::Rng;

use crate::{
    communicating::{EXTERNAL, MULTICAST_ID, RACY, Scenario},
    support::{machine, record, snapshot, word},
};

/// The `schedule.window`, the engine and the threads of one run, and whether it is checked and
/// profiled as its seed says.
type Way = (u32, EngineKind, usize, bool);

const REFERENCE: Way = (1, EngineKind::Interp, 1, true);
const LIMIT: u64 = 1_000_000;

/// Whether a seed's runs are profiled, and whether they are checked.
fn watchers(seed: u64) -> [bool; 2] {
    [seed.is_multiple_of(5), seed.is_multiple_of(7)]
}

/// All that a run shows, in named parts. The host calls at times and in ways drawn from the seed.
fn observe(
    seed: u64,
    scenario: &Scenario,
    programs: &[Program],
    way: Way,
) -> Vec<(&'static str, String)> {
    let (mut random, (window, engine, threads, watched)) = (Rng::with_seed(!seed), way);
    let (rows, cols) = (scenario.rows, scenario.cols);
    let settings = [
        format!("grid.rows={rows}"),
        format!("grid.cols={cols}"),
        format!("schedule.window={window}"),
    ];
    let name = if rows == 8 { "e64" } else { "e16" };
    let mut options = BoardOptions::default();
    (options.engine, options.run.threads) = (engine, threads.try_into().ok());
    options.jit_threshold = [8, 40, 200][random.usize(..3)].try_into().unwrap();
    [options.run.profile, options.run.check] = watchers(seed).map(|wanted| wanted && watched);
    options.run.perturb = (random.u8(..8) == 0).then_some(seed);
    let machine = machine(name, &settings.each_ref().map(String::as_str));
    let mut board = Board::new(&machine, &options).unwrap();
    board.capture_console(b"");
    let chip = board.layout().chip();
    for (core, program) in (0..).zip(programs) {
        board
            .load(program, board.layout().group(core / cols, core % cols, 1, 1).unwrap(), chip)
            .unwrap();
        let id = scenario.id(core as usize);
        board.write(id << 20 | 0xF0708, &MULTICAST_ID.to_le_bytes()).unwrap();
    }
    board.start(chip);
    let mut seen = Vec::new();
    for _ in 0..random.u32(..12).saturating_sub(5) {
        let activity = board.advance(random.u64(1..20_000) >> random.u32(..8));
        let base = scenario.id(random.usize(..programs.len())) << 20;
        let address = [base + RACY, base + RACY + 12, base + 0xF00E8, EXTERNAL][random.usize(..4)];
        let (value, cores) = (word(&mut board, address), board.describe_cores());
        seen.push((
            "a host's call",
            format!("{activity:?} {value} {}\n{cores}", board.instructions()),
        ));
        match random.u32(..3) {
            0 => board.write(address, &random.u32(..).to_le_bytes()).unwrap(),
            1 => board.write(base + 0xF042C, &0x200u32.to_le_bytes()).unwrap(),
            _ => {}
        }
    }
    seen.push((
        "the outcome",
        format!("{:?}", board.run(Some(LIMIT)).map_err(|it| it.to_string())),
    ));
    // A fault halts only its core.
    seen.push(("the sequel", format!("{:?} {}", board.advance(3000), board.instructions())));
    seen.push(("the output", format!("{:?}", board.take_output())));
    seen.push(("the record", serde_json::to_string_pretty(&record(&board)).unwrap()));
    let (_, registers, mut memory) = snapshot(&mut board);
    let mut external = vec![0; 0x8000];
    board.read(EXTERNAL, &mut external).unwrap();
    memory.extend(external);
    seen.push(("the registers", format!("{registers:x?}").replace("], ", "\n")));
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hash::hash(&memory, &mut hasher);
    seen.push(("the memory", std::hash::Hasher::finish(&hasher).to_string()));
    seen
}

#[test]
fn every_schedule_equals_the_reference() {
    let seeds = std::env::var("SCENARIOS").map_or(0..300, |range| {
        let (first, end) = range.split_once("..").expect("a range of seeds, such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (mut failures, mut ended) = (Vec::new(), 0);
    // In scenario 6972, the checker reads code that a core is about to change.
    for seed in seeds.clone().chain([6972]) {
        let scenario = Scenario::new(seed);
        let programs = scenario.programs();
        let expected = observe(seed, &scenario, &programs, REFERENCE);
        ended += u64::from(expected.contains(&("the outcome", "Ok(0)".to_owned())));
        // Each seed tries both engines and both counts of threads, and some another window.
        let window = [16384, 16384, 16384, 2, 70, 1 << 20][seed as usize / 2 % 6];
        let threads = 1 + seed as usize % 2;
        let mut ways = vec![
            (16384, EngineKind::Jit, threads, true),
            (window, EngineKind::Interp, 3 - threads, true),
        ];
        // Watching must change nothing but the record, although it takes other paths.
        ways.extend(watchers(seed).contains(&true).then_some((16384, EngineKind::Jit, 1, false)));
        for way in ways {
            let got = observe(seed, &scenario, &programs, way);
            let mut pairs =
                expected.iter().zip(&got).filter(|(it, _)| way.3 || it.0 != "the record");
            if let Some(((part, right), (_, wrong))) = pairs.find(|(right, wrong)| right != wrong) {
                let lines = right.lines().zip(wrong.lines()).find(|(right, wrong)| right != wrong);
                failures.push(format!("seed {seed}, {way:?}: {part} differs: {lines:.300?}"));
                break;
            }
        }
    }
    let count = seeds.end - seeds.start;
    println!("{count} scenarios, of which {ended} ended well and {} differ", failures.len());
    assert!(failures.is_empty(), "{}", failures[..failures.len().min(20)].join("\n"));
    assert!(ended >= count * 3 / 4, "the generator makes too many programs that hang or fault");
}
