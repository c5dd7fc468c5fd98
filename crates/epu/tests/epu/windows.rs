//! Depthwise convolution, pooling and resampling, against their definitions.

use corefield_epu::{kernels::*, *};

use crate::support::*;

fn random_chip(rng: &mut fastrand::Rng) -> Epu {
    let ocm = format!("ocm.bytes={}", rng.choice([6_000, 40_000, 1 << 23]).unwrap());
    let registers = format!("core.register_words={}", rng.choice([64, 1024, 1024]).unwrap());
    let size = format!("grid.size={}", rng.choice([1, 5, 6, 8, 16, 16, 32]).unwrap());
    // With a slow link to DDR no mapping would be better than another.
    chip("q16", &[&ocm, &registers, &size, "ddr.bytes_per_cycle=4096", "ddr.latency_cycles=4"])
}

/// A window, and the shapes of an input and its output.
fn random_window(rng: &mut fastrand::Rng) -> (Window, Shape, Shape) {
    let mut pair = |range: std::ops::Range<usize>| [rng.usize(range.clone()), rng.usize(range)];
    let window = Window::new(pair(1..6)).stride(pair(1..4)).dilation(pair(1..3));
    let (window, [height, width]) = (window.padding(pair(0..5), pair(0..5)), pair(9..50));
    let ([rows, cols], channels) = (window.positions([height, width]).unwrap(), rng.usize(1..20));
    (window, [2, channels, height, width], [2, channels, rows, cols])
}

/// The elements under each window, in order.
fn windows<T: Element>(input: &Ddr<T>, window: Window, shape: Shape, padding: T) -> Vec<Vec<i64>> {
    let (x, [_, channels, height, width]) = (input.to_vec().unwrap(), input.shape());
    let under = |[n, c, y, z]: [usize; 4]| {
        let tap = |tap: usize| {
            let [row, col] = [(0, y, tap / window.size[1]), (1, z, tap % window.size[1])].map(
                |(axis, output, tap)| {
                    let padded = output * window.stride[axis] + tap * window.dilation[axis];
                    padded.wrapping_sub(window.before[axis])
                },
            );
            let inside = row < height && col < width;
            if inside { x[((n * channels + c) * height + row) * width + col] } else { padding }
        };
        (0..window.size[0] * window.size[1]).map(|at| tap(at).to_bits().into()).collect()
    };
    blocks(shape, [1; 4]).map(|region| under(region.map(|range| range.start))).collect()
}

/// Says whether the cores read their neighbours.
fn check_depthwise<A: Multiplicand, W: Multiplicand, O: Element>(seed: u64) -> bool {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let (epu, (window, from, to)) = (random_chip(rng), random_window(rng));
    let (input, padding) = (random::<A>(rng, from), A::from_bits(-3));
    let weights = random::<W>(rng, [from[1], 1, window.size[0], window.size[1]]);
    let (offsets, residual) = (random::<i32>(rng, [1, 1, from[1], 1]), random::<i8>(rng, to));
    let on_chip = (epu.free_ocm() > 1 << 20).then(|| epu.load(&residual).unwrap());
    let products = Products::new().parameters(&offsets).patch_sums(true).wide(size_of::<A>() == 2);
    let convolution =
        Convolution::new(window).groups(from[1]).padding_value(padding).products(products);
    let output = Ddr::<O>::zeros(to).unwrap();
    convolve(&epu, &input, &weights, &output, &convolution, |sums| {
        let (low, high) = sums.total.into_words();
        let mixed = (low ^ high) + &sums.parameters[0] - sums.patch_sum.unwrap();
        Ok(match &on_chip {
            Some(residual) => mixed + sums.place.fetch(residual)?.widen(),
            None => mixed,
        }
        .cast())
    })
    .unwrap();
    let (weights, offsets) = (weights.to_vec().unwrap(), offsets.to_vec().unwrap());
    let (residual, profile) = (residual.to_vec().unwrap(), epu.finish().unwrap());
    let expected =
        windows(&input, window, to, padding).into_iter().enumerate().map(|(at, taps)| {
            let channel = at / (to[2] * to[3]) % to[1];
            let own = taps.iter().zip(&weights[channel * taps.len()..]);
            let total: i64 = own.map(|(x, weight)| x * i64::from(weight.to_bits())).sum();
            let added =
                i64::from(offsets[channel]) + on_chip.as_ref().map_or(0, |_| residual[at].into());
            O::from_bits(((total ^ total >> 32) + added - taps.iter().sum::<i64>()) as i32)
        });
    assert!(expected.eq(output.to_vec().unwrap()), "seed {seed}");
    assert_eq!(profile.macs() as usize, output.len() * weights.len() / from[1], "seed {seed}");
    profile.bytes(Route::Neighbour) > 0
}

#[test]
fn depthwise_convolution_is_exact_and_counts_only_useful_macs() {
    let checks = [
        check_depthwise::<i8, i8, i8>,
        check_depthwise::<u8, u8, u8>,
        check_depthwise::<i16, i8, i16>,
        check_depthwise::<i16, i16, i32>,
    ];
    let by_neighbours = (0..100).filter(|&seed| checks[seed % 4](seed as u64)).count();
    assert!(by_neighbours > 5, "{by_neighbours}");
}

fn check_pools<T: Element>(seed: u64) -> bool {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let (epu, (window, from, to)) = (random_chip(rng), random_window(rng));
    let (input, padding) = (random::<T>(rng, from), T::from_bits(5));
    let (peaks, sums) = (Ddr::<T>::zeros(to).unwrap(), Ddr::<i32>::zeros(to).unwrap());
    pool(&epu, &input, &peaks, &window, Pooling::Max).unwrap();
    let factors = counting([1, 1, to[2], to[3]]);
    let weigh = |sum: Var, factor: Option<Var>| sum * factor.unwrap();
    sum_windows(&epu, &input, &sums, &window, padding, Some(&factors), weigh).unwrap();
    let peak = |taps: Vec<i64>| T::from_bits(taps.into_iter().max().unwrap() as i32);
    let sum = |(taps, at): (Vec<i64>, usize)| {
        (taps.into_iter().sum::<i64>() * (at % factors.len()) as i64) as i32
    };
    let [for_peaks, for_sums] =
        [T::MIN, padding].map(|own| windows(&input, window, to, own).into_iter());
    assert!(for_peaks.map(peak).eq(peaks.to_vec().unwrap()), "seed {seed}");
    assert!(for_sums.zip(0..).map(sum).eq(sums.to_vec().unwrap()), "seed {seed}");
    epu.finish().unwrap().bytes(Route::Neighbour) > 0
}

#[test]
fn pools_are_exact() {
    let checks = [check_pools::<i8>, check_pools::<u8>, check_pools::<i16>, check_pools::<i32>];
    let by_neighbours = (0..100).filter(|&seed| checks[seed % 4](seed as u64)).count();
    assert!(by_neighbours > 15, "{by_neighbours}");
}

fn check_resampling<T: Element, O: Element>(seed: u64) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let (epu, length, cols) = (random_chip(rng), rng.usize(2..40), rng.choice([1, 1, 3, 41, 300]));
    let (cols, count) = (cols.unwrap(), rng.usize(1..70));
    let input = random::<T>(rng, [2, 1 + rng.clone().usize(..600 / cols), length, cols]);
    let mut firsts: Vec<usize> = (0..count).map(|_| rng.usize(..length - 1)).collect();
    firsts.sort_unstable();
    let shape = [2, input.shape()[1], count, cols];
    let (copies, blends) = (Ddr::<T>::zeros(shape).unwrap(), Ddr::<O>::zeros(shape).unwrap());
    resample(&epu, &input, &copies, &firsts, None).unwrap();
    let blend =
        &mut |row: usize, pair: &[Var]| (&pair[0] * row as i32 - &pair[1]).cast::<O>().widen();
    resample(&epu, &input, &blends, &firsts, Some(blend)).unwrap();
    let (x, copies, blends) =
        (input.to_vec().unwrap(), copies.to_vec().unwrap(), blends.to_vec().unwrap());
    for (at, found) in copies.into_iter().zip(blends).enumerate() {
        let row = at / cols % count;
        let first = (at / cols / count * length + firsts[row]) * cols + at % cols;
        let blended =
            x[first].to_bits().wrapping_mul(row as i32).wrapping_sub(x[first + cols].to_bits());
        assert!(found == (x[first], O::from_bits(blended)), "seed {seed}, element {at}");
    }
}

#[test]
fn resampling_is_exact() {
    let checks =
        [check_resampling::<i8, i8>, check_resampling::<u8, i16>, check_resampling::<i32, i16>];
    (0..75).for_each(|seed| checks[seed % 3](seed as u64));
}

/// The counts of `kernel` on an input and an output in OCM.
fn resident<T: Element>(
    from: Shape,
    to: Shape,
    kernel: impl Fn(&Epu, &Ocm<T>, &Ocm<T>),
) -> Profile {
    let epu = chip("q16", &[]);
    let input = epu.load(&random::<T>(&mut fastrand::Rng::with_seed(1), from)).unwrap();
    let (output, before) = (epu.allocate(to).unwrap(), epu.finish().unwrap());
    kernel(&epu, &input, &output);
    epu.finish().unwrap() - before
}

fn depthwise_utilisation<T: Multiplicand>(side: usize, size: usize, stride: usize) -> f64 {
    let window = Window::new([size; 2]).stride([stride; 2]).padding([size / 2; 2], [size / 2; 2]);
    let (channels, outputs) = (192, side.div_ceil(stride));
    let profile =
        resident::<T>([1, channels, side, side], [1, channels, outputs, outputs], |epu, x, y| {
            let weights = Ddr::<i8>::zeros([channels, 1, size, size]).unwrap();
            let parameters = Ddr::zeros([1, 1, channels, 3]).unwrap();
            let products = Products::new().parameters(&parameters).wide(size_of::<T>() == 2);
            let convolution = Convolution::new(window).groups(channels).products(products);
            let epilogue = requantise(Rounding::HalfEven, 1, [T::MIN, T::MAX]);
            convolve(epu, x, &weights, y, &convolution, epilogue).unwrap();
        });
    profile.mac_utilisation()
}

#[test]
fn depthwise_layers_are_not_bound_by_flows_of_patches() {
    for (side, size, stride) in [
        (56, 3, 1),
        (64, 3, 1),
        (56, 3, 2),
        (28, 5, 1),
        (56, 7, 1),
        (14, 3, 1),
        (14, 7, 1),
        (7, 7, 1),
    ] {
        let found = [depthwise_utilisation::<i8>, depthwise_utilisation::<i16>]
            .map(|of| of(side, size, stride));
        // Patches flow in at 64 bytes a cycle, and each of their elements serves one MAC.
        let by_patches = [64.0 / 2048.0, 32.0 / 512.0];
        assert!(
            found[0] > 1.7 * by_patches[0] && found[1] > 1.7 * by_patches[1],
            "{side}, {size}, {stride}: {found:?}"
        );
    }
}

#[test]
fn a_strided_pool_fetches_each_input_about_once() {
    let window = Window::new([3, 3]).stride([2, 2]).padding([1, 1], [1, 1]);
    let profile = resident::<i8>([1, 64, 112, 112], [1, 64, 56, 56], |epu, x, y| {
        pool(epu, x, y, &window, Pooling::Max).unwrap();
    });
    let inputs = 64 * 112 * 112;
    assert!(profile.bytes(Route::OcmToArray) < inputs * 11 / 10, "{profile}");
    // A flow brings a word of four bytes to each of 16 cores in a cycle.
    assert!(profile.cycles() < inputs / 64 * 3 / 2, "{profile}");
}
