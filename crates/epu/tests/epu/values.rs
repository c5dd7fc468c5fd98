//! Lane arithmetic, against the host's integers and floats, on every host path.

use corefield_epu::*;

use crate::support::*;

const COUNT: usize = 3000;

/// Numbers of every size, with the extremes among them.
fn operands<T: Element>(seed: u64) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let special = [0, 1, -1, 2, T::MIN.to_bits(), T::MAX.to_bits()];
    let mut one = |_| match rng.u8(..4) {
        0 => rng.choice(special).unwrap(),
        _ => rng.i32(..) >> rng.u32(..32),
    };
    (0..COUNT).map(&mut one).map(T::from_bits).collect()
}

/// Checks that `kernel` is within `slack(expected)` of `expected`, as stored integers.
#[track_caller]
fn check_near<T: Element>(
    kernel: &dyn Fn(Var<T>, Var<T>) -> Var<T>,
    expected: &dyn Fn(T, T) -> f64,
    slack: fn(f64) -> f64,
) {
    let (a, b, shape) = (operands::<T>(1), operands::<T>(2), [1, 1, 1, COUNT]);
    let inputs = [&a, &b].map(|values| Ddr::from_vec(shape, values.clone()).unwrap());
    let results = [HostVectors::Portable, HostVectors::Avx2, HostVectors::Avx512].map(|vectors| {
        let (epu, output) = (chip("q16", &["grid.size=7"]), Ddr::zeros(shape).unwrap());
        epu.limit_host_vectors(vectors);
        kernels::zip(&epu, &inputs[0], &inputs[1], &output, kernel).unwrap();
        output.into_vec().unwrap()
    });
    assert!(results[0] == results[1] && results[1] == results[2], "host paths differ");
    for ((&a, &b), found) in a.iter().zip(&b).zip(&results[0]) {
        let expected = expected(a, b).clamp(T::MIN.to_bits().into(), T::MAX.to_bits().into());
        let error = (f64::from(found.to_bits()) - expected).abs();
        assert!(error <= slack(expected), "{a}, {b}: {found:?}, not {expected}");
    }
}

#[track_caller]
fn check<T: Element>(kernel: &dyn Fn(Var<T>, Var<T>) -> Var<T>, expected: &dyn Fn(T, T) -> T) {
    check_near(kernel, &|a, b| expected(a, b).to_bits().into(), |_| 0.0);
}

macro_rules! integer_tests {
    ($($name:ident: $type:ty),*) => {$(
        #[test]
        fn $name() {
            type T = $type;
            check::<T>(&|a, b| a + b, &T::wrapping_add);
            check::<T>(&|a, b| a - b, &T::wrapping_sub);
            check::<T>(&|a, b| a * b, &T::wrapping_mul);
            check::<T>(&|a, b| a.saturating_add(b), &T::saturating_add);
            let by_zero = |a: T| if a > 0 { T::MAX } else if a == 0 { 0 } else { T::MIN };
            check::<T>(&|a, b| a / b, &|a, b| if b == 0 { by_zero(a) } else { a.saturating_div(b) });
            check::<T>(&|a, b| a % b, &|a, b| if b == 0 { a } else { a.wrapping_rem(b) });
            check::<T>(&|a, b| (&a & &b) ^ !(a | 5), &|a, b| (a & b) ^ !(a | 5));
            check::<T>(&|a, b| a << b.widen(), &|a, b| a.unbounded_shl(b as u32));
            check::<T>(&|a, b| a >> b.widen(), &|a, b| a.unbounded_shr(b as u32));
            check::<T>(&|a, b| -a.min(b), &|a, b| a.min(b).wrapping_neg());
            check::<T>(&|a, b| a.max(b).clamp(3, 99), &|a, b| a.max(b).clamp(3, 99));
            check::<T>(&|a, _| a.abs(), &|a, _| i64::from(a).unsigned_abs() as T);
            check::<T>(&|a, _| a.sqrt(), &|a, _| i64::from(a).max(0).isqrt() as T);
            check::<T>(&|a, _| a.cast::<i8>().cast(), &|a, _| a as i8 as T);
            check::<T>(&|a, _| a.saturate::<u8>().cast(), &|a, _| i64::from(a).clamp(0, 255) as T);
            check::<T>(
                &|a, b| {
                    let tests = [a.lt(&b), a.le(&b), a.eq(&b), a.ne(&b), a.ge(&b), a.gt(&b)];
                    tests.iter().fold(a & 0, |bits, test| test.select(&bits * 2 + 1, &bits * 2))
                },
                &|a, b| [a < b, a <= b, a == b, a != b, a >= b, a > b].iter().fold(0, |bits, &test| bits * 2 + T::from(test)),
            );
        }
    )*};
}

integer_tests!(i8_arithmetic: i8, u8_arithmetic: u8, i16_arithmetic: i16, u16_arithmetic: u16, i32_arithmetic: i32);

fn rounded(value: i128, shift: i32, rounding: Rounding) -> i32 {
    let (floor, twice_rest, one) = (value >> shift, 2 * value.rem_euclid(1 << shift), 1 << shift);
    let up = match rounding {
        Rounding::HalfUp => twice_rest >= one,
        Rounding::HalfEven => twice_rest > one || (twice_rest == one && floor % 2 != 0),
        _ => false,
    };
    (floor + i128::from(up)).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

#[test]
fn requantisation_is_exact() {
    for rounding in [Rounding::Floor, Rounding::HalfUp, Rounding::HalfEven] {
        for shift in [0, 1, 2, 17, 31, 62] {
            check::<i32>(&|a, b| a.mul_shift(b, shift, rounding), &|a, b| {
                rounded(i128::from(a) * i128::from(b), shift, rounding)
            });
        }
        check::<i32>(&|a, b| a.mul_shift(-77, b & 15, rounding), &|a, b| {
            rounded(i128::from(a) * -77, b & 15, rounding)
        });
    }
}

#[test]
fn wide_accumulators_carry() {
    let epu = chip("q8", &[]);
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let ([a, b, c, m], shift) =
            ([(); 4].map(|()| rng.i32(..) >> rng.u32(..20)), rng.i32(0..=94));
        let mut sum = epu.wide_accumulator();
        sum.mac(&epu.core_index().clamp(a, a), b);
        sum.add(c);
        sum.add_words(c, -2);
        let exact =
            i128::from(a) * i128::from(b) + i128::from(c) + i128::from(c as u32) - (2 << 32);
        let found = grid(&epu, &sum.mul_shift(m, shift, Rounding::HalfEven));
        assert_eq!(found, [rounded(exact * i128::from(m), shift, Rounding::HalfEven); 64]);
    }
}

fn fixed_point<S: Integer, const F: u32>() {
    let one = 2_f64.powi(F as i32);
    let bits = |value: Fixed<S, F>| i128::from(value.to_bits());
    check::<Fixed<S, F>>(&|a, b| a * b, &|a, b| {
        Fixed::from_bits(((bits(a) * bits(b)) >> F) as i32)
    });
    let quotient = |a, b| match bits(b) {
        0 => bits(a) as f64 * 1e20,
        divisor => ((bits(a) << F) / divisor) as f64,
    };
    check_near::<Fixed<S, F>>(&|a, b| a / b, &quotient, |_| 0.0);
    check_near::<Fixed<S, F>>(
        &|a, _| a.sqrt(),
        &|a, _| (bits(a).max(0) << F).isqrt() as f64,
        |_| 0.0,
    );

    // The bounds that the manual states.
    let real = Fixed::<S, F>::to_f64;
    check_near(&|a, _| a.exp(), &|a, _| real(a).exp() * one, |value| 1.0 + value / 2_f64.powi(28));
    check_near(&|a, _| a.ln(), &|a, _| real(a).max(0.0).ln() * one, |_| {
        if F <= 28 { 1.0 } else { 4.0 }
    });
    check_near(&|a, b| a.hypot(b), &|a, b| real(a).hypot(real(b)) * one, |_| 1.0);
    check_near(
        &|a, _| a.sin_cos().0,
        &|a, _| real(a).sin() * one,
        |_| if F <= 28 { 2.0 } else { 6.0 },
    );
    check_near(
        &|a, _| a.sin_cos().1,
        &|a, _| real(a).cos() * one,
        |_| if F <= 28 { 2.0 } else { 6.0 },
    );
    check_near(&|a, b| a.atan2(&b), &|a, b| real(a).atan2(real(b)) * one, |_| {
        if F <= 28 { 1.0 } else { 4.0 }
    });
}

#[test]
fn fixed_point_functions_keep_their_bounds() {
    fixed_point::<i8, 4>();
    fixed_point::<i16, 8>();
    fixed_point::<i32, 0>();
    fixed_point::<i32, 16>();
    fixed_point::<i32, 28>();
    fixed_point::<i32, 31>();
}

#[test]
fn predicated_blocks_nest() {
    let epu = chip("q8", &[]);
    let (row, col) = (epu.row(), epu.col());
    let (mut value, mut sum) = (epu.splat(1), epu.accumulator());
    let (top, left) = (row.lt(3), col.lt(5));
    let before = epu.profile();
    epu.when(&top, || {
        epu.when(&left, || value.assign(&row * 10 + &col));
        epu.unless(&left, || value *= -7);
        assert!(!row.eq(3).any().unwrap() && row.eq(2).any().unwrap());
    });
    epu.unless(&top, || sum.mac(&col.clone().cast::<i8>(), 100));
    let expected = |core: i32| match (core / 8, core % 8) {
        (row @ ..3, col @ ..5) => row * 10 + col,
        (..3, _) => -7,
        (_, col) => 1 + 100 * col,
    };
    assert_eq!((epu.profile() - before).cycles_in(Class::Predication), 4 * 2 + 2);
    assert_eq!(grid(&epu, &(value + sum.into_low())), (0..64).map(expected).collect::<Vec<_>>());
    assert!(!row.lt(0).any().unwrap(), "border cores do not vote");
}

#[test]
fn neighbours_come_from_the_side_named() {
    let epu = chip("q8", &[]);
    let place = epu.row() * 100 + epu.col();
    let all = place.neighbours();
    let moved = |rows: i32, cols: i32| {
        (0..64).map(|core| (core / 8 + rows) * 100 + core % 8 + cols).collect::<Vec<_>>()
    };
    for (value, rows, cols) in [
        (all.north, -1, 0),
        (all.south, 1, 0),
        (all.west, 0, -1),
        (all.east, 0, 1),
        (place.north().east().north().east(), -2, 2),
        (place.west().west().east().east(), 0, 0),
    ] {
        assert_eq!(grid(&epu, &value), moved(rows, cols));
    }
    assert_eq!(
        grid(&epu, &place.shifted(Side::West, 6, -1))[8..16],
        [-1, -1, -1, -1, -1, -1, 100, 101]
    );
    assert_eq!(grid(&epu, &place.shifted(Side::North, 7, -1))[55..58], [-1, 0, 1]);
}

#[test]
fn tables_and_local_arrays_are_indexed_by_each_core() {
    let epu = chip("q16", &["grid.size=2"]);
    let entries =
        epu.load(&Ddr::from_vec([1, 1, 1, 5], vec![5_i8, -6, 7, 8, -9]).unwrap()).unwrap();
    let table = epu.table(&entries).unwrap();
    assert_eq!(epu.free_register_words(), 1022);
    assert_eq!(grid(&epu, &table.lookup(&(epu.core_index() * 2 - 1))), [5, -6, 8, -9]);
    let mut array = epu.local_array(4, 9_u8).unwrap();
    epu.when(&epu.col().eq(1), || array.set(epu.row(), 3));
    assert_eq!(grid(&epu, &array.get(0)), [9, 3, 9, 9]);
    assert_eq!(grid(&epu, &array.get(1)), [9, 9, 9, 3]);
}

#[test]
fn the_debug_print_shows_the_border() {
    let epu = chip("q16", &["grid.size=2", "grid.border=1"]);
    let printed = (epu.row() * 10 + epu.col() + 22).west().to_string();
    let expected = [
        "  . | 11 12 | 13",
        "----+-------+---",
        "  . | 21 22 | 23",
        "  . | 31 32 | 33",
        "----+-------+---",
        "  . | 41 42 | 43",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}
