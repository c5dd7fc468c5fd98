//! The cycles of small kernels: beside the same kernels in Rust, and beside counts made by hand.

use corefield_myriad::{
    Myriad,
    kernels::{Matrix, Tier, sub_outer_product},
};
use corefield_myriad_ir::*;
use corefield_myriad_schedule::{Core, Cost, Windows, listing, schedule};

use crate::{
    builder::{Builder, F32, F32X4, F64},
    timing,
};

const DEPTH: u32 = 200;

/// The cost of a function of three blocks, whose middle one runs `DEPTH` times.
fn run(function: &Function, core: Core, machine: &str, is_far: bool) -> Cost {
    let (blocks, mut total) = (schedule(function, core, &timing(machine)).blocks, Cost::default());
    for (block, edge) in
        [(0, 0)].into_iter().chain((1..DEPTH).map(|_| (1, 0))).chain([(1, 1), (2, 0)])
    {
        total += blocks[block].cost;
        total += blocks[block].edges.get(edge).copied().unwrap_or_default();
        total.cycles +=
            blocks[block].issues.iter().map(|it| it.far_stall * u32::from(is_far)).sum::<u32>();
    }
    total
}

fn turn(function: &Function, core: Core) -> Cost {
    let body = &schedule(function, core, &timing("myriad1")).blocks[1];
    let mut cost = body.cost;
    cost += body.edges[0];
    cost
}

/// `c -= a * transpose(b)` on a block of `strips` by `columns` values of that type.
fn product(ty: Type, strips: i32, columns: i32, is_pipelined: bool) -> Function {
    let (mut b, arguments) = Builder::new(&[Type::I32; 4]);
    let [c, left, right, depth] = arguments[..] else { unreachable!() };
    let places = || (0..columns).flat_map(|column| (0..strips).map(move |strip| (strip, column)));
    let first: Vec<_> =
        places().map(|(strip, column)| b.load(ty, c, 16 * strip + 64 * column, 1)).collect();
    let sums = b.repeat(depth, is_pipelined, &first, |b, k, sums| {
        let (left, right) = (b.element(left, k, 64), b.element(right, k, 64));
        let lefts: Vec<_> = (0..strips).map(|strip| b.load(ty, left, 16 * strip, 2)).collect();
        let rights = b.load(ty, right, 0, 3);
        let update = |((strip, column), &sum): ((i32, i32), &Value)| {
            let mut factor = b.op(Operation::Unary(Unary::Negate, rights), ty);
            if ty.is_vector() {
                factor = b.op(Operation::Shuffle([factor; 2], [column as u8 % 4; 4].into()), ty);
            }
            b.mul_add(lefts[strip as usize], factor, sum)
        };
        places().zip(sums).map(update).collect()
    });
    places()
        .zip(sums)
        .for_each(|((strip, column), sum)| b.store(sum, c, 16 * strip + 64 * column, 1));
    b.function
}

fn assert_near(ours: u32, rust: u64, percent: u64, what: &str) {
    assert!(
        u64::from(ours).abs_diff(rust) * 100 <= percent * rust,
        "{what}: {ours}, and {rust} in Rust"
    );
}

#[test]
fn each_tier_of_a_product_costs_about_what_it_does_in_rust() {
    let tiers = [
        (Tier::Naive, (1, 1), product(F32, 1, 1, false), 13),
        (Tier::Intrinsics, (4, 4), product(F32X4, 1, 4, false), 13),
        (Tier::Scheduled, (16, 4), product(F32X4, 4, 4, true), 1),
    ];
    for (tier, (rows, columns), function, percent) in tiers {
        for slice in [0, 1] {
            let mut chip = Myriad::load("myriad1").unwrap();
            let depth = DEPTH as usize;
            let mut matrix = |rows, columns| {
                Matrix::new(chip.cmx(slice, 16 * columns).unwrap(), rows, columns, 16)
            };
            let (c, a, b) = (matrix(rows, columns), matrix(rows, depth), matrix(columns, depth));
            let cycles = chip.run(async |leon| {
                let task = leon.spawn(0, async move |shave| {
                    let start = shave.now().await;
                    sub_outer_product(shave, tier, c, a, b);
                    shave.now().await - start
                });
                leon.join(task).await
            });
            let (ours, rust) =
                (run(&function, Core::Shave, "myriad1", slice != 0), chip.usage().shaves[0]);
            assert_near(ours.cycles, cycles.unwrap(), percent, &format!("{tier} in slice {slice}"));
            assert_eq!(u64::from(ours.flops), rust.flops);
            assert_eq!(u64::from(ours.load_store), rust.operations.load_store);
            assert_eq!((u64::from(ours.vector), ours.spills), (rust.operations.vector, 0));
        }
    }
}

#[test]
fn a_dot_product_on_the_leon_costs_about_what_it_does_in_rust() {
    for machine in ["myriad1", "myriad2"] {
        let mut chip = Myriad::load(machine).unwrap();
        let x = chip.ddr::<f64>(1).unwrap();
        let cycles = chip.run(async |leon| {
            let (mut sum, start) = (leon.load(x, 0), leon.now().await);
            for _ in 0..DEPTH {
                let (a, b) = (leon.load(x, 0), leon.load(x, 0));
                let product = leon.mul(a, b);
                sum = leon.sub(sum, product);
                leon.loop_back();
            }
            leon.now().await - start
        });
        let ours = run(&product(F64, 1, 1, false), Core::Leon, machine, false);
        assert_near(ours.cycles, cycles.unwrap(), 10, machine);
    }
}

#[test]
fn sums_that_outnumber_the_registers_are_spilled() {
    assert_eq!(turn(&product(F32X4, 2, 14, false), Core::Shave).spills, 0);
    let crowded = turn(&product(F32X4, 2, 20, false), Core::Shave);
    assert!(crowded.spills >= 40 + 3 - 32, "{crowded:?}");
    assert!(crowded.stack_bytes >= 2 * 16 * (40 + 3 - 32), "{crowded:?}");
}

/// `to[i + ahead] = from[i] * from[i]`.
fn squares(objects: [u32; 2], in_place: Option<i32>) -> Function {
    let (mut b, arguments) = Builder::new(&[Type::I32; 3]);
    b.repeat(arguments[2], true, &[], |b, i, _| {
        let from = b.element(arguments[0], i, 16);
        let to = if in_place.is_some() { from } else { b.element(arguments[1], i, 16) };
        let x = b.load(F32X4, from, 0, objects[0]);
        let square = b.binary(Binary::Mul, x, x);
        b.store(square, to, 16 * in_place.unwrap_or(0), objects[1]);
        Vec::new()
    });
    b.function
}

#[test]
fn turns_overlap_only_as_far_as_their_stores_allow() {
    // A load and a store of a vector take a cycle each. A load, a multiply and a store take 6 + 4 + 1.
    assert_eq!(turn(&squares([1, 2], None), Core::Shave).cycles, 2);
    assert_eq!(turn(&squares([0, 0], None), Core::Shave).cycles, 11);
    assert_eq!(turn(&squares([0, 0], Some(0)), Core::Shave).cycles, 2);
    assert_eq!(turn(&squares([0, 0], Some(1)), Core::Shave).cycles, 11);
    assert_eq!(turn(&squares([0, 0], Some(2)), Core::Shave).cycles, 6);
}

#[test]
fn a_value_that_outlives_a_call_is_saved_unless_a_window_keeps_it() {
    let (mut b, arguments) = Builder::new(&[Type::I32]);
    let result = b.op(Operation::Call(Callee::Function(FunctionId(0)), Vec::new()), Type::I32);
    let sum = b.binary(Binary::Add, result, arguments[0]);
    b.end(b.current(), Terminator::Return(vec![sum]));
    let [shave, leon] =
        [Core::Shave, Core::Leon].map(|it| schedule(&b.function, it, &timing("myriad1")));
    // The argument and the return address are each stored and loaded.
    assert_eq!((shave.blocks[0].cost.stack_bytes, shave.frame_bytes), (16, 16));
    assert_eq!(
        (leon.blocks[0].cost.stack_bytes, leon.frame_bytes, leon.takes_window),
        (0, 96, true)
    );
}

#[test]
fn only_calls_deeper_than_the_windows_trap() {
    let (timing, mut windows) = (timing("myriad1"), Windows::default());
    let overflows = (0..10).filter(|_| windows.enter(&timing) > 0).count();
    let underflows = (0..9).filter(|_| windows.leave(&timing) > 0).count();
    assert_eq!((overflows, underflows), (3, 3));
}

#[test]
fn the_listing_shows_each_cycle_of_a_loop_and_what_bounds_it() {
    let line = Line {
        file: "src/a.c".into(),
        number: 7,
        function: "kernel".into(),
        inlined_at: None,
        is_library: false,
    };
    let functions = vec![squares([1, 2], None), squares([0, 0], None), product(F32, 1, 1, false)];
    let program = Program { functions, lines: vec![line], ..Program::default() };
    let source = |_: &Line| Some("\ty[i] = x[i] * x[i];".to_owned());
    let text = |id| listing(&program, FunctionId(id), Core::Shave, &timing("myriad1"), &source);
    let expected = "\
block 1: a loop of 2 cycles a turn, pipelined 8 deep and bound by the load/store unit
  a.c:7  y[i] = x[i] * x[i];
      cycle  vector           load/store
          0  mul.f32x4 :7 +5  load.f32x4 :7
          1                   store.f32x4 :7 +7
";
    assert!(text(0).contains(expected), "{}", text(0));
    assert!(text(1).contains("a loop of 11 cycles a turn, bound by latencies"), "{}", text(1));
    assert!(text(2).contains("mac.f32 :7"), "{}", text(2));
}
