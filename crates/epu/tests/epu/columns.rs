//! Matrix products with a column in each core, plain and packed, against their definitions.

use corefield_epu::{kernels::*, *};

use crate::support::*;

const HOSTS: [HostVectors; 3] = [HostVectors::Portable, HostVectors::Avx2, HostVectors::Avx512];

fn random_chip(rng: &mut fastrand::Rng) -> Epu {
    let ocm = format!("ocm.bytes={}", rng.choice([12_000, 1 << 23]).unwrap());
    let registers = format!("core.register_words={}", rng.choice([48, 200, 1024]).unwrap());
    let size = format!("grid.size={}", rng.choice([1, 5, 6, 8, 16, 32]).unwrap());
    chip("q16", &[&ocm, &registers, &size])
}

/// Runs `multiply` on every kind of host, with an epilogue that shows both words of each sum and
/// its column's parameter, and compares that with the sums of `term(matrix, row, column, index)`.
fn check(
    rng: &mut fastrand::Rng,
    (shape @ [_, _, rows, cols], depth): (Shape, usize),
    term: impl Fn(usize, usize, usize, usize) -> i64,
    multiply: impl Fn(&Epu, &Ddr<i32>, &Products, fn(Sums) -> Result<Var>) -> Result<Mapping>,
) {
    let (epu, offsets) = (random_chip(rng), random::<i32>(rng, [1, 1, cols, 1]));
    let (products, offsets) =
        (Products::new().parameters(&offsets).wide(true), offsets.to_vec().unwrap());
    let expected = (0..shape.iter().product()).map(|at: usize| {
        let sum: i64 =
            (0..depth).map(|k| term(at / cols / rows, at / cols % rows, at % cols, k)).sum();
        (sum as i32 ^ (sum >> 32) as i32).wrapping_add(offsets[at % cols])
    });
    let expected: Vec<i32> = expected.collect();
    for vectors in HOSTS {
        epu.limit_host_vectors(vectors);
        let output = Ddr::zeros(shape).unwrap();
        let epilogue = |sums: Sums| {
            let (low, high) = sums.total.into_words();
            Ok((low ^ high) + &sums.parameters[0])
        };
        multiply(&epu, &output, &products, epilogue).unwrap();
        epu.finish().unwrap();
        assert!(output.to_vec().unwrap() == expected, "{shape:?} by {depth} on {vectors:?}");
    }
}

fn random_sizes(rng: &mut fastrand::Rng) -> (Shape, usize) {
    ([1, rng.usize(1..3), rng.usize(1..12), rng.usize(1..90)], rng.usize(1..400))
}

fn check_plain<A: Multiplicand, W: Multiplicand>(seed: u64) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let sizes @ ([_, batch, rows, cols], depth) = random_sizes(rng);
    let a = random::<A>(rng, [1, batch, rows, depth]);
    let b = match rng.bool() {
        true => random::<W>(rng, [1, batch, depth, cols]),
        false => random::<W>(rng, [1, batch, cols, depth]).permute([0, 1, 3, 2]).unwrap(),
    };
    let (x, w) = (a.to_vec().unwrap(), b.to_vec().unwrap());
    let term = |matrix: usize, row: usize, col: usize, k: usize| {
        i64::from(x[(matrix * rows + row) * depth + k].to_bits())
            * i64::from(w[(matrix * depth + k) * cols + col].to_bits())
    };
    check(rng, sizes, term, |epu, output, products, epilogue| {
        matmul_by_columns(epu, &a, &b, output, products, epilogue)
    });
}

#[test]
fn products_by_columns_follow_the_definition() {
    for seed in 0..12 {
        check_plain::<i8, i8>(seed);
        check_plain::<u8, i8>(100 + seed);
        check_plain::<i16, i8>(200 + seed);
        check_plain::<i16, i16>(300 + seed);
    }
}

fn check_packed<A: Multiplicand>(seed: u64) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let sizes @ ([_, batch, rows, cols], depth) = random_sizes(rng);
    let (bits, block) = (2 << rng.usize(..3), rng.choice([16, 32, 48, 256, depth]).unwrap());
    let (pitch, blocks, halves) =
        ((depth * bits).div_ceil(8), depth.div_ceil(block), rng.usize(..3));
    let (a, codes) = (random::<A>(rng, [1, batch, rows, depth]), random(rng, [1, 1, cols, pitch]));
    let mut weights = PackedWeights::new(&codes, bits, block);
    weights.multipliers =
        (halves > 0).then(|| random(rng, [1, 1, cols, halves * blocks]).anywhere());
    let zeros: Vec<u8> = (0..cols * blocks).map(|_| rng.u8(..) >> (8 - bits)).collect();
    weights.zeros =
        rng.bool().then(|| Ddr::from_vec([1, 1, cols, blocks], zeros.clone()).unwrap().anywhere());

    let (x, codes) = (a.to_vec().unwrap(), codes.to_vec().unwrap());
    let multipliers = weights.multipliers.as_ref().map_or(Vec::new(), |own| own.peek().unwrap());
    let term = |matrix: usize, row: usize, col: usize, k: usize| {
        let code = i64::from(codes[col * pitch + k * bits / 8] >> (k * bits % 8)) % (1 << bits);
        let at = col * blocks + k / block;
        let zero =
            if weights.zeros.is_some() { zeros[at].into() } else { code >> (bits - 1) << bits };
        let multiplier = match halves {
            0 => 1,
            1 => multipliers[at].into(),
            _ => i64::from(multipliers[2 * at] as u16) + (i64::from(multipliers[2 * at + 1]) << 16),
        };
        i64::from(x[(matrix * rows + row) * depth + k].to_bits()) * (code - zero) * multiplier
    };
    check(rng, sizes, term, |epu, output, products, epilogue| {
        matmul_packed(epu, &a, &weights, output, products, epilogue)
    });
}

#[test]
fn packed_products_follow_the_definition() {
    for seed in 0..40 {
        check_packed::<i8>(seed);
        check_packed::<u8>(100 + seed);
        check_packed::<i16>(200 + seed);
    }
}

#[test]
fn unpacking_and_each_blocks_scale_are_charged() {
    let cycles = |bits: usize, has_multipliers: bool| {
        let (epu, output) = (chip("q16", &[]), Ddr::<i32>::zeros([1, 1, 1, 256]).unwrap());
        let mut weights =
            PackedWeights::new(&Ddr::zeros([1, 1, 256, 32 * bits]).unwrap(), bits, 32);
        weights.multipliers =
            has_multipliers.then(|| Ddr::zeros([1, 1, 256, 8]).unwrap().anywhere());
        let a = Ddr::<i16>::zeros([1, 1, 1, 256]).unwrap();
        matmul_packed(&epu, &a, &weights, &output, &Products::new(), |sums| {
            Ok(sums.total.into_low())
        })
        .unwrap();
        let profile = epu.finish().unwrap();
        [Class::Mac, Class::Compute].map(|class| profile.cycles_in(class))
    };
    let [macs, plain] = cycles(8, false);
    assert_eq!(macs, 256 / 2);
    assert_eq!(cycles(4, false), [macs, plain + 256]);
    assert_eq!(cycles(4, true), [macs, plain + 256 + 3 * 8]);
}

#[test]
fn blocks_that_split_a_word_are_refused() {
    let weights = PackedWeights::new(&Ddr::zeros([1, 1, 1, 12]).unwrap(), 4, 12);
    let (a, output) = (Ddr::<i8>::zeros([1, 1, 1, 24]).unwrap(), Ddr::zeros([1; 4]).unwrap());
    let store = |sums: Sums| Ok(sums.total.into_low());
    let refusal = matmul_packed(&chip("q8", &[]), &a, &weights, &output, &Products::new(), store);
    assert!(refusal.unwrap_err().to_string().contains("blocks of 12 do not fill whole words"));
}
