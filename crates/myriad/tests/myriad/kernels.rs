//! The SGEMM, against a plain loop on the host.

use corefield_myriad::{
    Myriad,
    kernels::{Sgemm, Tier, sgemm},
};

/// Multiplies random matrices, checks every bit, and gives the chip.
fn multiply(machine: &str, tier: Tier, [m, n, k]: [usize; 3]) -> Myriad {
    let mut random = fastrand::Rng::with_seed((m * n + k) as u64);
    let mut values = |len| (0..len).map(|_| random.f32() - 0.5).collect::<Vec<f32>>();
    let (left, right) = (values(m * k), values(k * n));
    let mut chip = Myriad::load(machine).unwrap();
    let (a, b) = (chip.ddr_from(&left).unwrap(), chip.ddr_from(&right).unwrap());
    let c = chip.ddr_from(&values(m * n)).unwrap();
    chip.run(async |leon| sgemm(leon, tier, Sgemm { a, b, c, m, n, k }).await).unwrap();
    let element =
        |at| (0..k).fold(0.0, |sum, i| sum + left[i * m + at % m] * right[at / m * k + i]);
    assert_eq!(chip.read(c), (0..m * n).map(element).collect::<Vec<f32>>(), "{tier} {m} {n} {k}");
    chip
}

#[test]
fn every_tier_is_exact_at_awkward_shapes() {
    for tier in Tier::ALL {
        for shape in [[1, 1, 1], [0, 3, 3], [5, 3, 0], [7, 9, 2], [75, 65, 129], [141, 330, 17]] {
            multiply("myriad1", tier, shape);
            multiply("myriad2", tier, shape);
        }
    }
}

#[test]
fn every_tier_fits_the_vector_registers() {
    for tier in Tier::ALL {
        let [trusted, counted] = [false, true].map(|counts| {
            let mut chip = Myriad::load("myriad1").unwrap();
            if counts {
                chip.count_all_registers();
            }
            let (m, n, k) = (92, 9, 70);
            let [a, b, c] = [m * k, k * n, m * n].map(|len| chip.ddr(len).unwrap());
            chip.run(async |leon| sgemm(leon, tier, Sgemm { a, b, c, m, n, k }).await).unwrap();
            chip.usage()
        });
        assert_eq!(trusted, counted);
    }
}

#[test]
fn the_tiers_differ_in_what_they_issue_and_none_beats_the_peak() {
    let shape = [256, 128, 192];
    let multiply_adds = shape.iter().product::<usize>() as u64;
    let [naive, intrinsics, scheduled] = Tier::ALL.map(|tier| {
        let chip = multiply("myriad1", tier, shape);
        let shaves = chip.usage().shaves;
        assert_eq!(shaves.iter().map(|core| core.flops).sum::<u64>(), 2 * multiply_adds);
        (chip.cycles(), shaves[0].operations)
    });
    assert_eq!((naive.1.scalar, naive.1.vector), (multiply_adds / 8, 0));
    assert_eq!((intrinsics.1.scalar, intrinsics.1.vector), (0, multiply_adds / 32));
    assert_eq!(scheduled.1.vector, intrinsics.1.vector);
    assert!(2 * scheduled.1.load_store < intrinsics.1.load_store);
    assert!(50 * scheduled.1.branch < intrinsics.1.branch);
    assert!(naive.0 > 5 * intrinsics.0 && intrinsics.0 > 2 * scheduled.0);
    assert!(scheduled.0 > multiply_adds / 32);
}
