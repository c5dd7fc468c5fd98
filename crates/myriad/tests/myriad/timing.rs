//! Cycle counts, each worked out by hand from the machine file.

use corefield_myriad::{Buffer, F32, F32x4, I32x4, Myriad, Shave};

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

#[test]
fn a_leon_multiply_add_with_its_loads_takes_20_cycles_or_on_myriad_2_ten() {
    for (machine, expected) in [("myriad1", 20), ("myriad2", 10)] {
        let mut chip = Myriad::load(machine).unwrap();
        let data = chip.ddr_from(&[3.0, 5.0]).unwrap();
        let result = chip.run(async |leon| {
            let (a, b) = (leon.load(data, 0), leon.load(data, 1));
            let product = leon.mul(a, b);
            leon.add(product, 1.0)
        });
        assert_eq!((result.unwrap(), chip.cycles()), (16.0, expected));
        chip.charge_leon(2, 0, 2).unwrap();
        assert_eq!(chip.cycles(), 2 * expected);
    }
}
