//! Cycle counts, each worked out by hand from the machine file.

use corefield_myriad::{Buffer, CoreUsage, F32, F32x4, I32x4, Leon, Myriad, Shave};

use crate::{chip_with, on_shave};

/// The cycles that each turn of `body` adds, on SHAVE 0 with a buffer in `slice`.
fn cycles_a_turn(slice: usize, body: fn(&mut Shave, Buffer<f32>, &mut [F32x4; 4])) -> f64 {
    let run = |turns: usize| {
        let mut chip = chip_with(&["cmx.tile_bytes_per_cycle=16"]);
        let data = chip.cmx(slice, 64).unwrap();
        on_shave(&mut chip, async move |shave| {
            let mut sums = [F32x4::splat(1.0); 4];
            (0..turns).for_each(|_| body(shave, data, &mut sums));
        })
        .unwrap();
        chip.cycles()
    };
    (run(2000) - run(1000)) as f64 / 1000.0
}

#[test]
fn a_dependent_chain_pays_the_latency_and_independent_ones_hide_it() {
    assert_eq!(cycles_a_turn(0, |shave, _, x| x[0] = shave.add(x[0], x[0])), 4.0);
    assert_eq!(cycles_a_turn(0, |shave, _, x| *x = x.map(|x| shave.add(x, x))), 4.0);
}

#[test]
fn different_units_share_a_cycle_and_one_unit_does_not() {
    let bundle = |shave: &mut Shave, data, _: &mut _| {
        let (vector, scalar) = (F32x4::splat(1.0), F32::splat(1.0));
        shave.add(vector, vector);
        shave.add(scalar, scalar);
        shave.integer_ops(1);
        shave.max(vector, vector);
        shave.load::<f32, 1>(data, 0);
        shave.load::<f32, 2>(data, 2);
    };
    // The second turn's vector operation waits for the next cycle, and all the others follow it.
    assert_eq!(cycles_a_turn(0, bundle), 1.0);
    let two_vectors = |shave: &mut Shave, _, _: &mut _| {
        shave.add(F32x4::splat(1.0), F32x4::splat(1.0));
        shave.add(I32x4::splat(1), I32x4::splat(1));
    };
    assert_eq!(cycles_a_turn(0, two_vectors), 2.0);
}

#[test]
fn a_vector_load_takes_both_load_units() {
    assert_eq!(cycles_a_turn(0, |shave, data, x| x[0] = shave.load(data, 0)), 1.0);
    assert_eq!(cycles_a_turn(0, |shave, data, _| _ = shave.load::<f32, 1>(data, 0)), 0.5);
}

#[test]
fn another_slice_is_further_away() {
    let load_and_use = |shave: &mut Shave, data, x: &mut [F32x4; 4]| {
        let loaded = shave.load(data, 0);
        x[0] = shave.add(loaded, loaded);
    };
    assert_eq!(cycles_a_turn(0, load_and_use), 6.0);
    assert_eq!(cycles_a_turn(5, load_and_use), 10.0);
}

#[test]
fn a_divide_holds_its_unit_and_a_compiled_loop_pays_for_its_branch() {
    assert_eq!(cycles_a_turn(0, |shave, _, x| x[0] = shave.div(x[1], x[2])), 16.0);
    assert_eq!(cycles_a_turn(0, |shave, _, _| shave.loop_back()), 2.0);
}

#[test]
fn shaves_start_up_side_by_side_after_the_leon_has_started_each() {
    let mut chip = chip_with(&["shave.task_start_cycles=5000"]);
    let started = chip.run(async |leon| {
        let [first, second] = [0, 1].map(|at| leon.spawn(at, async |shave| shave.now().await));
        [leon.join(first).await, leon.join(second).await]
    });
    // Reading the time takes a cycle.
    assert_eq!(started.unwrap(), [5251, 5501]);
}

/// Four SHAVEs each make 100,000 loads of 64 bits, one a cycle, from these slices.
fn read_from(slices: [usize; 4]) -> Myriad {
    let mut chip = chip_with(&["leon.task_start_cycles=0", "leon.task_collect_cycles=0"]);
    let buffers = slices.map(|slice| chip.cmx::<f32>(slice, 2).unwrap());
    chip.run(async |leon| {
        for (index, data) in buffers.into_iter().enumerate() {
            leon.spawn(index, async move |shave| {
                for _ in 0..100_000 {
                    shave.integer_ops(1);
                    shave.load::<f32, 2>(data, 0);
                }
            });
        }
    })
    .unwrap();
    chip
}

#[test]
fn shaves_that_share_a_tile_share_its_port() {
    let apart = read_from([0, 1, 2, 3]);
    assert_eq!((apart.cycles(), apart.usage().shaves[0].contention_cycles), (100_000, 0));
    let together = read_from([0, 0, 0, 3]);
    assert_eq!(together.cycles(), 300_000);
    let lost: Vec<_> = together.usage().shaves.iter().map(|core| core.contention_cycles).collect();
    assert_eq!(lost[..4], [200_000, 200_000, 200_000, 0]);
}

/// The cycles that each turn of `body` adds on a LEON, which is given the turn's number.
fn leon_cycles_a_turn(machine: &str, in_ddr: bool, body: fn(&mut Leon, Buffer<f64>, usize)) -> f64 {
    let run = |turns: usize| {
        let mut chip = Myriad::load(machine).unwrap();
        let data = if in_ddr { chip.ddr(8192) } else { chip.cmx(0, 8192) }.unwrap();
        chip.run(async |leon| (0..turns).for_each(|turn| body(leon, data, turn))).unwrap();
        chip.cycles()
    };
    (run(8192) - run(4096)) as f64 / 4096.0
}

#[test]
fn a_leon3_and_a_leon4_take_the_cycles_of_the_published_tables() {
    let both = |body| ["myriad1", "myriad2"].map(|name| leon_cycles_a_turn(name, false, body));
    assert_eq!(both(|leon, data, _| _ = leon.load(data, 0)), [2.0, 1.0]);
    assert_eq!(both(|leon, data, _| _ = leon.load(data.cast::<f32>(), 0)), [1.0, 1.0]);
    assert_eq!(both(|leon, data, _| leon.store(data, 0, 1.0)), [3.0, 1.0]);
    assert_eq!(both(|leon, data, _| leon.store(data.cast::<f32>(), 0, 1.0)), [2.0, 1.0]);
    assert_eq!(both(|leon, _, _| _ = leon.mul(2.0, 3.0)), [4.0; 2]);
    assert_eq!(both(|leon, _, _| _ = leon.div(2.0, 3.0)), [17.0; 2]);
    assert_eq!(both(|leon, _, _| _ = leon.sqrt(2.0)), [25.0; 2]);
    assert_eq!(both(|leon, _, _| leon.loop_back()), [3.0; 2]);
}

#[test]
fn a_leon_loads_and_loops_while_its_sum_is_on_the_way() {
    let dot = |leon: &mut Leon, data, _| {
        let (a, b) = (leon.load(data, 0), leon.load(data, 1));
        let product = leon.mul(a, b);
        leon.add(product, 1.0);
        leon.loop_back();
    };
    // Two loads, 4 cycles for the product, 1 to issue the add, and 3 for the loop.
    assert_eq!(leon_cycles_a_turn("myriad1", false, dot), 12.0);
    assert_eq!(leon_cycles_a_turn("myriad2", false, dot), 10.0);
}

#[test]
fn a_leon_misses_once_a_line_unless_the_data_fits_its_cache() {
    let cycles = |in_ddr, body| leon_cycles_a_turn("myriad1", in_ddr, body);
    // A line holds four elements, and a miss costs 3 cycles and the memory's latency.
    assert_eq!(cycles(false, |leon, data, at| _ = leon.load(data, at)), 2.0 + 13.0 / 4.0);
    assert_eq!(cycles(true, |leon, data, at| _ = leon.load(data, at)), 2.0 + 33.0 / 4.0);
    assert_eq!(cycles(true, |leon, data, at| _ = leon.load(data, at % 2048)), 2.0);
    // Lines that are 4 KiB apart share a set, which holds four.
    assert_eq!(cycles(true, |leon, data, at| _ = leon.load(data, at % 4 * 512)), 2.0);
    assert_eq!(cycles(true, |leon, data, at| _ = leon.load(data, at % 5 * 512)), 35.0);
}

#[test]
fn a_shave_stalls_for_each_access_to_ddr() {
    let mut chip = chip_with(&["leon.task_start_cycles=0", "leon.task_collect_cycles=0"]);
    let data = chip.ddr_from(&[3.0_f32; 400]).unwrap();
    on_shave(&mut chip, async move |shave| {
        for at in (0..400).step_by(4) {
            let x: F32x4 = shave.load(data, at);
            shave.store(data, at, x.broadcast::<4>(0));
        }
        shave.store(data, 0, F32::splat(5.0));
    })
    .unwrap();
    assert_eq!(chip.read(data)[..2], [5.0, 3.0]);
    assert_eq!((chip.cycles(), chip.usage().ddr_bytes), (201 * 30 + 1, 3204));
}

/// Adds to each of `live` vectors in turn, with a few vectors that never change beside them.
fn accumulate(live: usize, turns: usize) -> CoreUsage {
    let mut chip = chip_with(&[]);
    let data = chip.cmx::<f32>(0, 4).unwrap();
    chip.write(data, &[1.0; 4]);
    let total = on_shave(&mut chip, async move |shave| {
        let steps: [F32x4; 4] = std::array::from_fn(|_| shave.load(data, 0));
        let mut sums: Vec<F32x4> = (4..live).map(|_| shave.load(data, 0)).collect();
        for _ in 0..turns {
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum = shave.add(*sum, steps[at % 4]);
            }
        }
        shave.read(sums[0])[0]
    });
    assert_eq!(total.unwrap(), 1.0 + turns as f32);
    chip.usage().shaves[0]
}

#[test]
fn the_thirty_third_live_vector_is_spilled() {
    let [fits, one_over, eight_over] = [32, 33, 40].map(|live| accumulate(live, 1000));
    assert_eq!((fits.spills, fits.operations.load_store), (0, 32));
    assert!(fits.busy_cycles < 28 * 1000 + 50);
    // A turn needs every vector, so it reloads about as many as do not fit.
    assert!((990..1100).contains(&one_over.spills), "{}", one_over.spills);
    assert!((7990..9000).contains(&eight_over.spills), "{}", eight_over.spills);
    // Each reload stalls its user for the load's latency.
    assert!(eight_over.busy_cycles > 36 * 1000 + 5 * eight_over.spills);
    assert!(eight_over.operations.load_store > eight_over.spills);
}

#[test]
fn vectors_that_wait_through_a_long_loop_still_take_registers() {
    let spills = |waiting: usize| {
        let mut chip = chip_with(&[]);
        let data = chip.cmx::<f32>(0, 4).unwrap();
        on_shave(&mut chip, async move |shave| {
            let kept: Vec<F32x4> = (0..waiting).map(|_| shave.load(data, 0)).collect();
            let scalars: Vec<F32> = (0..100).map(|_| shave.load(data, 0)).collect();
            (0..10_000).fold(F32x4::splat(0.0), |sum, _| shave.add(sum, sum));
            kept.into_iter().for_each(|vector| shave.store(data, 0, vector));
            scalars.into_iter().for_each(|scalar| shave.store(data, 0, scalar));
        })
        .unwrap();
        chip.usage().shaves[0].spills
    };
    assert_eq!([31, 32, 40].map(spills), [0, 1, 9]);
}
