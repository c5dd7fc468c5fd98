//! The software floating point and the 64-bit integers, run on the array beside the host's own.

use corefield_epu::Epu;

use super::{map::map, memory::Held};
use crate::{
    curve::{Curve, Function},
    format::{Storage, Words},
    graph::{Binary, Round},
    program::{Float, Long, Program},
    view::View,
};

const COUNT: usize = 20_000;

fn on_array(program: Program, inputs: Vec<Vec<i32>>) -> Vec<i32> {
    let (epu, whole, program) =
        (Epu::open("q16").unwrap(), View::dense(&[COUNT]), program.tidied());
    let held = |words| Held::from_words(Words::I32(words), false).unwrap();
    let tables = (!program.tables.is_empty()).then(|| held(program.tables.concat()));
    let inputs = inputs.into_iter().map(|words| (held(words), whole.clone())).collect();
    let output = Held::new(&epu, Storage::I32, COUNT, false).unwrap();
    map(&epu, inputs, None, (&program, tables.as_ref()), (output.clone(), whole)).unwrap();
    epu.finish().unwrap();
    output.read().unwrap().map(|word| word)
}

/// Any bits, the special numbers, and numbers of like size with few bits, which cancel and tie.
fn floats(seed: u64) -> Vec<f32> {
    let special = [0.0, 1.0, 0.5, 2.5, 1e-45, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw = |_| {
        let size = match random.u8(..4) {
            0 => special[random.usize(..special.len())],
            1 => f32::from_bits(random.u32(..1 << 31)),
            2 => libm::ldexpf(random.u16(..64).into(), random.i32(-25..25)),
            _ => libm::ldexpf(random.f32(), random.i32(-8..8)),
        };
        if random.bool() { size } else { -size }
    };
    (0..COUNT).map(&mut draw).collect()
}

fn on_floats(program: Program, inputs: &[&[f32]]) -> Vec<f32> {
    let bits = inputs.iter().map(|own| own.iter().map(|x| x.to_bits() as i32).collect()).collect();
    on_array(program, bits).into_iter().map(|word| f32::from_bits(word as u32)).collect()
}

fn same(found: f32, expected: f32) -> bool {
    found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
}

#[test]
fn arithmetic_has_the_hosts_bits() {
    use Binary::{Add, Div, Equal, Less, Max, Min, Mul, Rem, Sub};
    let (a, b) = (floats(1), floats(2));
    for operator in [Add, Sub, Mul, Div, Rem, Min, Max, Equal, Less] {
        let program = Program::on_words(|[a, b]| Float(a).with(operator, Float(b)).0);
        for ((found, &a), &b) in on_floats(program, &[&a, &b]).into_iter().zip(&a).zip(&b) {
            let expected = operator.on_reals(a.into(), b.into()) as f32;
            let agrees = match operator {
                Equal | Less => found.to_bits() == expected as u32,
                Min | Max => same(found, expected) || found == expected,
                Rem if (a / b).abs() >= libm::ldexpf(1.0, 56) => {
                    found.is_nan() || found == expected
                }
                _ => same(found, expected),
            };
            assert!(agrees, "{a:e} {operator:?} {b:e} gave {found:e}, not {expected:e}");
        }
    }
}

#[test]
fn roots_and_whole_numbers_have_the_hosts_bits() {
    let x = floats(3);
    let check = |program, expected: fn(f32) -> f32| {
        for (found, &x) in on_floats(program, &[&x]).into_iter().zip(&x) {
            assert!(same(found, expected(x)), "{x:e} gave {found:e}, not {:e}", expected(x));
        }
    };
    check(Program::on_words(|[x]| Float(x).sqrt().0), f32::sqrt);
    let rounding = |direction| Program::on_words(|[x]| Float(x).round(direction).0);
    check(rounding(Round::Down), f32::floor);
    check(rounding(Round::Up), f32::ceil);
    check(rounding(Round::TowardZero), f32::trunc);
    check(rounding(Round::Nearest), f32::round_ties_even);
}

#[test]
fn functions_are_within_ten_parts_in_a_million() {
    use Function::{Atan, Cos, Erf, Exp, Expm1, Log, Log1p, Sin, Tanh};
    let x = floats(4);
    for function in [Atan, Cos, Erf, Exp, Expm1, Log, Log1p, Sin, Tanh] {
        let curve = Curve::of(|x| x.apply(function));
        let found = on_floats(Program::on_words(|[x]| Float(x).curve(&curve).0), &[&x]);
        for ((found, expected), &x) in found.into_iter().zip(curve.values(&x)).zip(&x) {
            // Near the zeros of these, an error counts against the size of the result's neighbours.
            let least =
                if matches!(function, Cos | Sin | Log) && x.abs() > 0.5 { 0.01 } else { 1e-39 };
            let is_close = (found - expected).abs() <= 1e-5 * expected.abs().max(least);
            let is_too_far = matches!(function, Cos | Sin) && x.abs() >= libm::ldexpf(1.0, 47);
            let agrees =
                if is_too_far { found.is_nan() } else { is_close || same(found, expected) };
            assert!(agrees, "{function:?} of {x:e} gave {found:e}, not {expected:e}");
        }
    }
}

#[test]
fn long_integers_are_the_hosts() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut draw = |_| match random.u8(..8) {
        0 => [i64::MIN, i64::MAX, -1, 1 << 31][random.usize(..4)],
        _ => (random.i64(..) >> random.u32(..64)) | 1 << random.u32(..3),
    };
    let [a, b]: [Vec<i64>; 2] = [(); 2].map(|()| (0..COUNT).map(&mut draw).collect());
    let halves =
        |all: &[i64]| [0, 32].map(|shift| all.iter().map(|x| (x >> shift) as i32).collect());
    let run = |write: &dyn for<'a> Fn(Long<'a>, Long<'a>) -> Long<'a>| -> Vec<i64> {
        let [low, high] = [false, true].map(|is_high| {
            let program = Program::on_words(|[a, b, c, d]| {
                let result = write(Long { low: a, high: b }, Long { low: c, high: d });
                if is_high { result.high } else { result.low }
            });
            on_array(program, [halves(&a), halves(&b)].concat())
        });
        low.iter()
            .zip(high)
            .map(|(&low, high)| i64::from(high) << 32 | i64::from(low as u32))
            .collect()
    };
    let check = |operator, expected: fn(i64, i64) -> i64| {
        let expected: Vec<i64> = a.iter().zip(&b).map(|(&a, &b)| expected(a, b)).collect();
        assert!(run(&|a, b| a.with(operator, b).unwrap()) == expected, "{operator:?}");
    };
    check(Binary::Add, i64::wrapping_add);
    check(Binary::Sub, i64::wrapping_sub);
    check(Binary::Mul, i64::wrapping_mul);
    check(Binary::Div, i64::wrapping_div);
    check(Binary::Min, i64::min);
    check(Binary::Max, i64::max);
    check(Binary::Less, |a, b| (a < b).into());
    for (found, &a) in run(&|a, _| Long::from_float(a.to_float())).into_iter().zip(&a) {
        assert_eq!(found, a as f32 as i128 as i64, "{a}");
    }
}
