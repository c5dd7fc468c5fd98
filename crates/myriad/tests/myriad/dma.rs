//! What DMA moves, and when.

use corefield_myriad::{Buffer, Myriad, Transfer};

use crate::{chip_with, on_shave};

#[test]
fn random_strided_descriptors_match_a_plain_loop() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut chip = chip_with(&[]);
    for _ in 0..300 {
        chip.reset();
        let (width, count) = (random.usize(0..9), random.usize(0..9));
        // The destination has the other shape: `width` rows of `count`.
        let (from_stride, to_stride) = (width + random.usize(0..4), count + random.usize(0..4));
        let (from_start, to_start) = (random.usize(0..9), random.usize(0..9));
        let values: Vec<u16> = (1..=128).collect();
        let (from, to) = (chip.ddr_from(&values).unwrap(), chip.cmx::<u16>(3, 128).unwrap());
        chip.run(async |leon| {
            let rows = from.rows(from_start, width, count, from_stride);
            leon.copy(rows, to.rows(to_start, count, width, to_stride)).await;
        })
        .unwrap();
        let mut expected = [0; 128];
        for at in 0..width * count {
            expected[to_start + at / count * to_stride + at % count] =
                values[from_start + at / width * from_stride + at % width];
        }
        assert_eq!(chip.read(to), expected);
    }
}

#[test]
fn linked_descriptors_run_in_order() {
    let mut chip = chip_with(&[]);
    let first = chip.ddr_from(&[7_u32; 1000]).unwrap();
    let (second, third) = (chip.cmx(0, 1000).unwrap(), chip.cmx(1, 1).unwrap());
    chip.run(async |leon| {
        let ticket = leon.start(Transfer::new(first, second).then(second.slice(999..), third));
        leon.wait(ticket).await;
    })
    .unwrap();
    assert_eq!(chip.read::<u32>(third), [7]);
}

#[test]
fn a_task_that_does_not_wait_sees_the_old_data() {
    let mut chip = chip_with(&[]);
    let fresh = chip.ddr_from(&[5_i32]).unwrap();
    let seen = on_shave(&mut chip, async move |shave| {
        let local = shave.alloc::<i32>(1);
        let ticket = shave.start(Transfer::new(fresh, local));
        let early = shave.load::<_, 1>(local, 0);
        shave.wait(ticket).await;
        let late = shave.load::<_, 1>(local, 0);
        [shave.read(early), shave.read(late)]
    });
    assert_eq!(seen.unwrap(), [[0], [5]]);
}

/// The cycles of transfers, all started at once, from `from` to slices 1, 2, ...
fn cycles_of(mut chip: Myriad, from: fn(&mut Myriad) -> Buffer<u8>, transfers: usize) -> u64 {
    let from = from(&mut chip);
    let targets: Vec<_> =
        (1..=transfers).map(|slice| chip.cmx(slice, from.len()).unwrap()).collect();
    chip.run(async |leon| targets.iter().for_each(|&to| _ = leon.start(Transfer::new(from, to))))
        .unwrap();
    chip.cycles()
}

#[test]
fn a_transfer_takes_its_delays_and_then_goes_at_the_slowest_pace() {
    let in_cmx = |chip: &mut Myriad| chip.cmx(0, 16_000).unwrap();
    let in_ddr = |chip: &mut Myriad| chip.ddr(16_000).unwrap();
    // 10 to issue and 100 to set up; an engine moves 8 bytes a cycle.
    assert_eq!(cycles_of(chip_with(&[]), in_cmx, 1), 110 + 2000);
    // DDR adds 30, and gives 1000 MB/s, which at 180 MHz is 16,000 bytes in 2880 cycles.
    assert_eq!(cycles_of(chip_with(&[]), in_ddr, 1), 140 + 2880);
    // Four engines wait out their delays together and then share DDR; one engine takes turns.
    assert_eq!(cycles_of(chip_with(&[]), in_ddr, 4).abs_diff(140 + 4 * 2880) / 3, 0);
    assert_eq!(cycles_of(chip_with(&["dma.engines=1"]), in_ddr, 4), 10 + 4 * (130 + 2880));
    // With fast DDR the 128-bit bus is the limit, from the moment that a second engine runs.
    let fast = chip_with(&["ddr.megabytes_per_second=100000"]);
    assert!((4140..4180).contains(&cycles_of(fast, in_ddr, 4)));
}

#[test]
fn work_overlaps_a_transfer() {
    let mut chip = chip_with(&[]);
    let from = chip.ddr::<u8>(16_000).unwrap();
    let elapsed = on_shave(&mut chip, async move |shave| {
        let (local, before) = (shave.alloc(16_000), shave.now().await);
        let ticket = shave.start(Transfer::new(from, local));
        shave.integer_ops(2500);
        shave.wait(ticket).await;
        shave.now().await - before
    });
    assert_eq!(elapsed.unwrap(), 140 + 2880 + 1);
}

#[test]
fn streams_deliver_in_order_and_at_their_own_rate() {
    let mut chip = chip_with(&[]);
    let samples: Vec<u16> = (0..6000).collect();
    let (source, sink) = (chip.source(&samples), chip.sink());
    let line = chip.cmx::<u16>(0, 2000).unwrap();
    chip.run(async |leon| {
        for _ in 0..3 {
            leon.copy(source, line).await;
            leon.copy(line, sink).await;
        }
    })
    .unwrap();
    assert_eq!(chip.drain(sink), samples);
    // 4000 bytes at 2 a cycle, six times.
    assert_eq!(chip.cycles(), 6 * (110 + 2000));
}
