//! Cycle counts, worked out by hand from the machine file.

use corefield_epu::{Class::*, *};

use crate::support::*;

/// The cycles of `work` and of the transfers that it starts, for the classes that have any.
fn cost<R>(epu: &Epu, work: impl FnOnce() -> R) -> Vec<(Class, u64)> {
    let before = epu.finish().unwrap();
    let _kept = work();
    let profile = epu.finish().unwrap() - before;
    let all = Class::ALL.map(|class| (class, profile.cycles_in(class)));
    all.into_iter().filter(|&(_, cycles)| cycles > 0).collect()
}

#[test]
fn each_operation_costs_what_the_machine_file_says() {
    let (epu, tile) = (&chip("q16", &[]), Tile::default());
    assert_eq!(epu.profile().cycles(), 7);
    let data = counting([1, 1, 16, 16]);
    // 1024 bytes are 64 beats, at 80 %.
    assert_eq!(cost(epu, || epu.load(&data)), [(DataExternal, 100 + 80)]);
    // A column takes a beat for each element.
    assert_eq!(cost(epu, || epu.load(&data.slice(3, 0..1).unwrap())), [(DataExternal, 100 + 20)]);
    let ocm = epu.load(&data).unwrap();
    assert_eq!(cost(epu, || epu.fetch(&ocm, tile, Flow::new())), [(DataOcm, 8 + 16)]);
    assert_eq!(cost(epu, || epu.fetch(&ocm, tile, Flow::new().border(true))), [(DataOcm, 8 + 20)]);
    assert_eq!(cost(epu, || epu.fetch_run(&ocm, Run::new(0..17), 0)), [(DataOcm, 8 + 2)]);
    let x = epu.row();
    assert_eq!(cost(epu, || epu.write(&ocm, tile, &x)), [(DataOcm, 8 + 16)]);
    assert_eq!(cost(epu, || (&x * 3 + &x).sqrt() / 2), [(Compute, 1 + 1 + 32 + 32)]);
    assert_eq!(cost(epu, || (x.neighbours(), x.shifted(Side::East, 5, 0))), [(DataArray, 1 + 5)]);
    assert_eq!(
        cost(epu, || (epu.stage(&ocm), epu.pop::<i32>(), epu.pop::<i32>())),
        [(DataOcm, 4 + 2)]
    );
}

#[test]
fn macs_run_at_their_rate_unless_the_bus_is_slower() {
    fn hundred_macs<T: Multiplicand>(settings: &[&str]) -> Vec<(Class, u64)> {
        let epu = chip("q8", settings);
        let data = epu.load(&Ddr::<T>::zeros([1, 100, 1, 1]).unwrap()).unwrap();
        let (window, zero) = (Window::new([1, 1]), T::from_bits(0));
        epu.stage(&data).unwrap();
        let patches = epu.fetch_patches(&data, &window, Run::new(0..1), 0..100, zero).unwrap();
        let mut sums = [epu.accumulator()];
        cost(&epu, || epu.mac(&mut sums, &patches).unwrap())
    }
    assert_eq!(hundred_macs::<i8>(&[]), [(Mac, 13)]);
    assert_eq!(hundred_macs::<i16>(&[]), [(Mac, 50)]);
    assert_eq!(hundred_macs::<i8>(&["broadcast.register_words=1"]), [(Mac, 13), (DataOcm, 12)]);
}

#[test]
fn bank_conflicts_slow_random_access() {
    let epu = &chip("q16", &[]);
    let ocm = epu.load(&counting([1, 1, 64, 64])).unwrap();
    for (stride, cycles) in [(1, 16), (3, 16), (2, 32), (16, 256)] {
        let index = epu.core_index() * stride;
        assert_eq!(cost(epu, || epu.gather(&ocm, &index)), [(DataOcm, 16 + cycles)]);
    }
}

#[test]
fn only_the_exposed_part_of_a_transfer_is_charged() {
    let (epu, data) = (&chip("q16", &[]), counting([1, 1, 16, 16]));
    let x = epu.row();
    let busy = |cycles| (0..cycles).for_each(|_| drop(&x + 1));
    let use_it = |ocm: &Ocm<i32>| epu.fetch(ocm, Tile::default(), Flow::new()).unwrap() + 1;
    let late = cost(epu, || (busy(150), use_it(&epu.load(&data).unwrap())));
    assert_eq!(late, [(Compute, 151), (DataExternal, 180), (DataOcm, 24)]);
    let early = cost(epu, || {
        let ocm = epu.load(&data).unwrap();
        busy(150);
        use_it(&ocm)
    });
    assert_eq!(early, [(Compute, 151), (DataExternal, 30), (DataOcm, 24)]);
}

#[test]
fn memory_is_not_reused_while_a_transfer_still_reads_it() {
    let (epu, data) = (&chip("q16", &[]), counting([1, 1, 16, 16]));
    let (ocm, x) = (epu.load(&data).unwrap(), epu.row());
    let cycles = cost(epu, || {
        epu.copy_out(&ocm, &data).unwrap();
        drop(ocm);
        epu.write(&epu.allocate(data.shape()).unwrap(), Tile::default(), &x).unwrap();
    });
    assert_eq!(cycles, [(DataExternal, 180), (DataOcm, 24)]);
}

#[test]
fn words_waiting_to_flow_out_occupy_registers() {
    let epu = &chip("q16", &["core.register_words=3"]);
    let (ocm, x) = (epu.allocate([1, 1, 16, 16]).unwrap(), epu.row());
    let before = epu.profile();
    (0..3).for_each(|_| epu.write(&ocm, Tile::default(), &x).unwrap());
    // The third write needs the word that the first gives up.
    let profile = epu.profile() - before;
    assert_eq!((profile.cycles(), profile.peak_register_words()), (24, 3));
}

#[test]
fn bytes_peaks_and_energy_are_counted() {
    let epu = chip("q8", &[]);
    let ocm = epu.load(&counting([1, 1, 8, 8])).unwrap();
    let x = epu.fetch(&ocm, Tile::default(), Flow::new()).unwrap();
    epu.write(&ocm, Tile::default(), &(&x + &x)).unwrap();
    epu.store(&ocm).unwrap();
    let profile = epu.finish().unwrap();
    assert_eq!(Route::ALL.map(|route| profile.bytes(route)), [256, 256, 256, 256, 0, 0]);
    assert_eq!((profile.peak_ocm_bytes(), profile.peak_register_words()), (256, 3));
    // For each of 64 words: three register moves, two local, four of OCM and two of DDR.
    assert_eq!(profile.relative_energy(), 64.0 * (3.0 + 2.0 * 3.0 + 4.0 * 70.0 + 2.0 * 225.0));
    drop((ocm, x));
    epu.reset_peaks();
    assert_eq!(epu.profile().peak_ocm_bytes(), 0);
    assert!(epu.summary().contains("256 bytes of OCM"));
}

#[test]
fn joules_and_area_follow_from_the_counts_and_the_machine() {
    // With memories of 8 and 128 KiB, and an exponent of a half, their words cost 5 and 20 pJ.
    let epu = chip(
        "q8",
        &[
            "process.energy_factor=1",
            "process.area_factor=1",
            "picojoules.sram_exponent=0.5",
            "core.register_words=2048",
            "ocm.bytes=131072",
        ],
    );
    let ocm = epu.load(&counting([1, 1, 8, 8])).unwrap();
    let x = epu.fetch(&ocm, Tile::default(), Flow::new()).unwrap();
    epu.write(&ocm, Tile::default(), &(&x + &x)).unwrap();
    epu.store(&ocm).unwrap();
    let (profile, area) = (epu.finish().unwrap(), epu.config().area());
    let energy = profile.energy();
    let cores = 64.0 * (15_000.0 + 8.0 * 419.0);
    let mm2 = (cores + 4.0 * (144.0 * 8192.0 + 131_072.0) + 16.0 * 150_000.0) / 1e6;
    // The ALUs work for one addition, and for the 7 cycles that fill the pipeline.
    let picojoules = [
        (energy.alu, 64.0 * 8.0 * 0.85),
        (energy.registers, 64.0 * (3.0 * 1.2 + 2.0 * 5.0)),
        (energy.ocm, 64.0 * 4.0 * 20.0),
        (energy.ddr, 512.0 * 64.0),
        (energy.leakage, profile.cycles() as f64 * mm2 * 10.0),
    ];
    let total = (energy.joules(), picojoules.iter().map(|(_, expected)| expected).sum());
    for (joules, expected) in picojoules.into_iter().chain([total]) {
        assert!((joules * 1e12 / expected - 1.0).abs() < 1e-9, "{joules} J, not {expected} pJ");
    }
    assert!((area.mm2() - mm2).abs() < 1e-9);
}

#[test]
fn the_library_hides_transfers_behind_compute() {
    let epu = chip("q8", &["ocm.bytes=65536"]);
    let (input, output) =
        (Ddr::zeros([1, 1, 600, 600]).unwrap(), Ddr::zeros([1, 1, 600, 600]).unwrap());
    kernels::sobel(&epu, &input, &output, 3).unwrap();
    let profile = epu.finish().unwrap();
    let transfers = profile.busy_cycles(Route::DdrToOcm) + profile.busy_cycles(Route::OcmToDdr);
    assert!(profile.cycles_in(DataExternal) * 20 < transfers, "{profile}");
}

#[test]
fn steering_data_survives_a_cycles_only_run() {
    let run = |cycles_only: bool, steering: bool| {
        let epu = chip("q8", &[]);
        epu.set_cycles_only(cycles_only);
        let indices = Ddr::from_vec([1, 1, 8, 8], (0..64).map(|at| at * at).collect())?;
        let indices = epu.load(&if steering { indices.steering() } else { indices })?;
        let index = epu.fetch(&indices, Tile::default(), Flow::new())?;
        let found = epu.gather(&epu.load(&counting([1, 1, 64, 64]))?, &(index + 1))?;
        epu.write(&indices, Tile::default(), &found)?;
        let values = epu.store(&indices)?.to_vec();
        epu.finish().map(|profile| (profile, values.map_err(|error| error.kind())))
    };
    let (full, counted) = (run(false, false).unwrap(), run(true, true).unwrap());
    assert_eq!(full.0, counted.0);
    assert_eq!((full.1.unwrap()[5], counted.1), (26, Err(ErrorKind::DataLeftOut)));
    assert!(run(true, false).unwrap_err().to_string().contains("`steering()`"));
}
