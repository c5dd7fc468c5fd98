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
