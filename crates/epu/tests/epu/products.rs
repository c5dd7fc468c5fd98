//! Convolution and matrix multiply, against their definitions.

use std::num::NonZeroUsize;

use corefield_epu::{kernels::*, *};

use crate::support::*;

/// The definition, in 64 bits, and the plain sum of each patch.
fn convolution_sums<A: Multiplicand, W: Element>(
    input: &Ddr<A>,
    weights: &Ddr<W>,
    shape: Shape,
    convolution: &Convolution<A>,
) -> Vec<(i64, i64)> {
    let (x, w, window) = (input.to_vec().unwrap(), weights.to_vec().unwrap(), convolution.window);
    let ([_, channels, height, width], [filters, depth, kh, kw]) = (input.shape(), weights.shape());
    let sum = |[n, m, oy, ox]: [usize; 4]| {
        let group = m / (filters / convolution.groups);
        (0..depth * kh * kw).fold((0, 0), |(products, plain), k| {
            let (c, ky, kx) = (group * depth + k / (kh * kw), k / kw % kh, k % kw);
            let row =
                (oy * window.stride[0] + ky * window.dilation[0]).wrapping_sub(window.before[0]);
            let col =
                (ox * window.stride[1] + kx * window.dilation[1]).wrapping_sub(window.before[1]);
            let value = match row < height && col < width {
                true => x[((n * channels + c) * height + row) * width + col],
                false => convolution.padding_value,
            };
            let (value, weight) =
                (i64::from(value.to_bits()), w[m * depth * kh * kw + k].to_bits());
            (products + value * i64::from(weight), plain + value)
        })
    };
    blocks(shape, [1; 4]).map(|region| sum(region.map(|range| range.start))).collect()
}

fn check_random_convolution<A: Multiplicand, W: Multiplicand>(seed: u64) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let ocm = format!("ocm.bytes={}", rng.choice([12_000, 1 << 23]).unwrap());
    let registers = format!("core.register_words={}", rng.choice([48, 1024]).unwrap());
    let size = format!("grid.size={}", rng.choice([1, 5, 6, 8, 16, 32]).unwrap());
    let epu = chip("q16", &[&ocm, &registers, &size]);
    let mut pair = |range: std::ops::Range<usize>| [rng.usize(range.clone()), rng.usize(range)];
    let window = Window::new(pair(1..5)).stride(pair(1..4)).dilation(pair(1..3));
    let window = window.padding(pair(0..4), pair(0..4));
    let (groups, [height, width]) = (pair(1..4)[0], pair(7..24));
    let (depth, filters) = (rng.usize(1..20), groups * rng.usize(1..40));
    let input = random::<A>(rng, [2, groups * depth, height, width]);
    let weights = random::<W>(rng, [filters, depth, window.size[0], window.size[1]]);
    let offsets = random::<i32>(rng, [1, 1, filters, 1]);
    let [rows, cols] = window.positions([height, width]).unwrap();
    let shape = [2, filters, rows, cols];
    let products = Products::new().parameters(&offsets).patch_sums(true).wide(size_of::<A>() == 2);
    let convolution =
        Convolution::new(window).groups(groups).padding_value(A::from_bits(-3)).products(products);

    let offsets = offsets.to_vec().unwrap();
    let sums = convolution_sums(&input, &weights, shape, &convolution).into_iter().enumerate();
    let expected: Vec<i32> = sums
        .map(|(at, (products, plain))| {
            let mixed = products as i32 ^ (products >> 32) as i32;
            mixed.wrapping_add(offsets[at / (rows * cols) % filters]).wrapping_sub(plain as i32)
        })
        .collect();
    for vectors in [HostVectors::Portable, HostVectors::Avx2, HostVectors::Avx512] {
        epu.limit_host_vectors(vectors);
        let output = Ddr::zeros(shape).unwrap();
        convolve(&epu, &input, &weights, &output, &convolution, |sums| {
            let (low, high) = sums.total.into_words();
            Ok((low ^ high) + &sums.parameters[0] - sums.patch_sum.unwrap())
        })
        .unwrap();
        assert!(output.to_vec().unwrap() == expected, "seed {seed}, {vectors:?}");
        assert_eq!(epu.free_ocm(), epu.config().ocm_bytes);
    }
}

#[test]
fn convolution_is_exact_for_every_type_and_every_host_path() {
    for seed in (0..120).step_by(6) {
        check_random_convolution::<u8, i8>(seed);
        check_random_convolution::<i8, i8>(seed + 1);
        check_random_convolution::<i8, u8>(seed + 2);
        check_random_convolution::<u8, u8>(seed + 3);
        check_random_convolution::<i16, i16>(seed + 4);
        check_random_convolution::<i16, i8>(seed + 5);
    }
}

#[test]
fn extreme_16_bit_products_do_not_overflow() {
    let epu = chip("q8", &[]);
    for weight in [i16::MIN, i16::MAX, -1] {
        let a = Ddr::from_vec([1, 1, 1, 2000], vec![i16::MIN; 2000]).unwrap();
        let b = Ddr::from_vec([1, 1, 2000, 1], vec![weight; 2000]).unwrap();
        let output = Ddr::zeros([1; 4]).unwrap();
        let scale = |sums: Sums| Ok(sums.total.mul_shift(1, 15, Rounding::Floor));
        matmul(&epu, &a, &b, &output, &Products::new().wide(true), scale).unwrap();
        assert_eq!(output.to_vec().unwrap(), [-2000 * i32::from(weight)]);
    }
}

/// The host's kernel adds more products at a time the smaller the data is.
#[test]
fn products_of_16_bits_are_exact_for_data_of_every_size_in_either_accumulator() {
    let (epu, rng) = (chip("q8", &[]), &mut fastrand::Rng::with_seed(2));
    let (rows, depth, columns) = (40, 333, 7);
    for (bits, is_extreme) in (0..16).flat_map(|bits| [(bits, false), (bits, true)]) {
        let mut element = |most: i32| match rng.u8(..) {
            0 => i16::MIN,
            _ if is_extreme => -most as i16,
            _ => rng.i32(-most..most) as i16,
        };
        let a: Vec<i16> = (0..rows * depth).map(|_| element(1 << bits)).collect();
        let b: Vec<i16> = (0..depth * columns).map(|_| element(1 << 15)).collect();
        let sum = |at: usize| -> i64 {
            let (row, column) = (&a[at / columns * depth..][..depth], b[at % columns..].iter());
            row.iter()
                .zip(column.step_by(columns))
                .map(|(&a, &b)| i64::from(a) * i64::from(b))
                .sum()
        };
        let left = Ddr::from_vec([1, 1, rows, depth], a.clone()).unwrap();
        let right = Ddr::from_vec([1, 1, depth, columns], b.clone()).unwrap();
        for vectors in [HostVectors::Portable, HostVectors::Avx2, HostVectors::Avx512] {
            epu.limit_host_vectors(vectors);
            for (wide, shift) in [(false, 0), (true, 0), (true, 32)] {
                let output = Ddr::zeros([1, 1, rows, columns]).unwrap();
                matmul(&epu, &left, &right, &output, &Products::new().wide(wide), |sums| {
                    let (low, high) = sums.total.into_words();
                    Ok(if shift == 0 { low } else { high })
                })
                .unwrap();
                let expected: Vec<i32> =
                    (0..rows * columns).map(|at| (sum(at) >> shift) as i32).collect();
                assert!(output.to_vec().unwrap() == expected, "{bits} bits, {vectors:?}, {wide}");
            }
        }
    }
}

#[test]
fn wide_sums_are_scaled_as_128_bit_arithmetic_scales_them() {
    let (epu, rng) = (chip("q16", &[]), &mut fastrand::Rng::with_seed(3));
    let shape = [1, 1, 16, 16];
    for round in 0..300 {
        // Powers of two give exact halves, and sums that are one off give near ones.
        let mut case = || {
            let (bits, by) = (rng.u32(1..64), rng.u32(0..31));
            let shift = (bits + by).saturating_sub(rng.u32(0..36));
            let sum = rng.i64(..) >> (64 - bits);
            let dropped = shift.saturating_sub(by + 1).min(62);
            match round % 2 {
                0 => (sum, rng.i32(..) >> (30 - by), shift),
                _ => ((sum >> dropped << dropped).wrapping_add(rng.i64(-1..2)), 1 << by, shift),
            }
        };
        let cases: Vec<(i64, i32, u32)> = (0..256).map(|_| case()).collect();
        let lanes = |part: fn(&(i64, i32, u32)) -> i32| {
            let tensor = Ddr::from_vec(shape, cases.iter().map(part).collect()).unwrap();
            epu.fetch(&epu.load(&tensor).unwrap(), Tile::default(), Flow::default()).unwrap()
        };
        let mut sum = epu.wide_accumulator();
        sum.add_words(lanes(|case| case.0 as i32), lanes(|case| (case.0 >> 32) as i32));
        let (multiplier, shift) = (lanes(|case| case.1), lanes(|case| case.2 as i32));
        for rounding in [Rounding::Floor, Rounding::HalfUp, Rounding::HalfEven] {
            let expected = cases.iter().map(|&(sum, multiplier, shift)| {
                let (product, unit) = (i128::from(sum) * i128::from(multiplier), 1 << shift);
                let (below, twice) = (product.div_euclid(unit), 2 * product.rem_euclid(unit));
                let rises = match rounding {
                    Rounding::Floor => false,
                    Rounding::HalfUp => twice >= unit,
                    _ => twice > unit || twice == unit && below % 2 != 0,
                };
                (below + i128::from(rises)).clamp(i32::MIN.into(), i32::MAX.into()) as i32
            });
            let found = grid(&epu, &sum.mul_shift(&multiplier, &shift, rounding));
            assert!(found == expected.collect::<Vec<_>>(), "round {round}, {rounding:?}");
        }
    }
}

#[test]
fn an_epilogue_requantises_and_fetches_a_residual() {
    let (epu, rng) = (chip("q16", &["ocm.bytes=40000"]), &mut fastrand::Rng::with_seed(1));
    let (a, b) = (random::<i8>(rng, [2, 3, 37, 90]), random::<i8>(rng, [1, 3, 90, 101]));
    let residual = random::<i8>(rng, [2, 3, 37, 101]);
    let rows = (0..101).flat_map(|col| [col * 7 - 300, 1000 + col, 20]).collect();
    let products = Products::new().parameters(&Ddr::from_vec([1, 1, 101, 3], rows).unwrap());
    let (output, on_chip) = (Ddr::zeros(residual.shape()).unwrap(), epu.load(&residual).unwrap());
    let mut scale = requantise::<i8>(Rounding::HalfEven, 5, [-100, 90]);
    matmul(&epu, &a, &b, &output, &products, |sums| {
        let residual = sums.place.fetch(&on_chip)?;
        Ok(scale(sums)?.saturating_add(residual))
    })
    .unwrap();
    let [a, b, residual, output] = [a, b, residual, output].map(|tensor| tensor.to_vec().unwrap());
    for (at, &found) in output.iter().enumerate() {
        let (row, col) = (at / 101, at % 101);
        let term =
            |k| f64::from(a[row * 90 + k]) * f64::from(b[(row / 37 % 3 * 90 + k) * 101 + col]);
        let sum = (0..90).map(term).sum::<f64>() + col as f64 * 7.0 - 300.0;
        let scaled = (sum * (1000 + col) as f64 / 1_048_576.0).round_ties_even() + 5.0;
        assert_eq!(found, (scaled.clamp(-100.0, 90.0) as i8).saturating_add(residual[at]));
    }
}

/// A 3x3 layer with all operands in OCM: its output, and its profile.
fn resident_layer(epu: &Epu, channels: usize, side: usize) -> (Vec<i32>, Profile) {
    let rng = &mut fastrand::Rng::with_seed(2);
    let input = epu.load(&random::<u8>(rng, [1, channels, side, side])).unwrap();
    let weights = epu.load(&random::<i8>(rng, [channels, channels, 3, 3])).unwrap();
    let output = epu.allocate(input.shape()).unwrap();
    let before = epu.finish().unwrap();
    let convolution = Convolution::new(Window::new([3, 3]).padding([1, 1], [1, 1]));
    convolve(epu, &input, &weights, &output, &convolution, |sums| Ok(sums.total.into_low()))
        .unwrap();
    (output.peek().unwrap(), epu.finish().unwrap() - before)
}

#[test]
fn a_7x7_map_keeps_a_q32_busy() {
    let (_, profile) = resident_layer(&chip("q32", &[]), 512, 7);
    assert_eq!(profile.macs(), 512 * 512 * 9 * 49);
    assert!(profile.mac_utilisation() > 0.7, "{profile}");
    let (_, unsplit) = resident_layer(&chip("q32", &["broadcast.min_partition_rows=32"]), 512, 7);
    assert!(unsplit.mac_utilisation() < 49.0 / 1024.0, "{unsplit}");
}

#[test]
fn threads_change_nothing() {
    let [one, three] = [1, 3].map(|threads| {
        let mut options = RunOptions::default();
        options.threads = NonZeroUsize::new(threads);
        // Only MAC runs as large as this array's are shared among threads.
        let settings = ["grid.size=64", "broadcast.min_partition_rows=64"];
        resident_layer(&chip_with("q32", &settings, &options), 130, 64)
    });
    assert!(one == three);
}
