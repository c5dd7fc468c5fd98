//! The values that SHAVE operations give.

use corefield_myriad::{F16x8, F32, F32x4, I16x8, I32x4, Reg, Shave, U8x16, f16};

use crate::{chip_with, on_shave};

fn compute<R: 'static>(settings: &[&str], body: impl FnOnce(&mut Shave) -> R + 'static) -> R {
    on_shave(&mut chip_with(settings), async |shave| body(shave)).unwrap()
}

#[test]
fn fp32_matches_the_host_on_random_bit_patterns() {
    compute(&[], |shave| {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [a, b, c] = [(); 3].map(|()| [(); 4].map(|()| f32::from_bits(random.u32(..))));
            let [x, y, z] = [a, b, c].map(F32x4::from);
            let results = [
                shave.add(x, y),
                shave.sub(x, y),
                shave.mul(x, y),
                shave.div(x, y),
                shave.sqrt(x),
                shave.add_product(z, x, y),
                shave.sub_product(z, x, y),
            ]
            .map(|result| shave.read(result));
            for lane in 0..4 {
                let (a, b, c) = (a[lane], b[lane], c[lane]);
                let expected = [a + b, a - b, a * b, a / b, a.sqrt(), c + a * b, c - a * b];
                for (got, want) in results.iter().map(|result| result[lane]).zip(expected) {
                    assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan());
                }
            }
        }
    });
}

#[test]
fn a_multiply_add_rounds_twice_unless_the_machine_fuses_it() {
    // (1 + 2^-12)^2 = 1 + 2^-11 + 2^-24, whose last term fp32 cannot hold.
    let excess = |settings| {
        compute(settings, |shave| {
            let a = F32::splat(1.0 + 2_f32.powi(-12));
            let rounded = shave.mul(a, a);
            let excess = shave.sub_product(rounded, a, a);
            shave.read(excess)[0]
        })
    };
    assert_eq!(excess(&[]), 0.0);
    assert_eq!(excess(&["shave.fused_multiply_add=true"]), -(2_f32.powi(-24)));
}

#[test]
fn fp16_has_eleven_bits_and_overflows_past_65504() {
    let sums = compute(&[], |shave| {
        let lanes = |values: [f32; 8]| F16x8::from(values.map(f16::from_f32));
        let a = lanes([2048.0, 2048.0, 2050.0, 65504.0, 65504.0, 0.5, 6e-8, -1.0]);
        let sum = shave.add(a, lanes([1.0, 2.0, 1.0, 15.0, 16.0, 0.25, 6e-8, 1.0]));
        shave.read(sum).map(f16::to_f32)
    });
    assert_eq!(sums, [2048.0, 2050.0, 2052.0, 65504.0, f32::INFINITY, 0.75, 2_f32.powi(-23), 0.0]);
}

#[test]
fn integers_wrap_and_shift_by_their_sign() {
    compute(&[], |shave| {
        let wrapped = shave.add(U8x16::splat(200), U8x16::splat(100));
        assert_eq!(shave.read(wrapped), [44; 16]);
        let product = shave.mul(I16x8::splat(300), I16x8::splat(300));
        assert_eq!(shave.read(product), [24464; 8]);
        let signed = I32x4::from([-8, 8, i32::MIN, 1]);
        let shifted = shave.shr(signed, 2);
        assert_eq!(shave.read(shifted), [-2, 2, -(1 << 29), 0]);
        let shifted = shave.shr(signed.reinterpret::<u32, 4>(), 30);
        assert_eq!(shave.read(shifted), [3, 0, 2, 0]);
        let gone = shave.shl(signed, 32);
        assert_eq!(shave.read(gone), [0; 4]);
        let (a, b) = (U8x16::splat(0b1100), U8x16::splat(0b1010));
        let logic = [shave.and(a, b), shave.or(a, b), shave.xor(a, b)];
        assert_eq!(logic.map(|bits| shave.read(bits)[15]), [0b1000, 0b1110, 0b0110]);
    });
}

#[test]
fn conversions_round_to_even_and_saturate() {
    compute(&[], |shave| {
        let whole: I32x4 = shave.convert(F32x4::from([2.5, -3.5, 3e30, f32::NAN]));
        assert_eq!(shave.read(whole), [2, -4, i32::MAX, 0]);
        let pixels: Reg<u8, 4> = shave.convert(I32x4::from([-1, 0, 255, 256]));
        assert_eq!(shave.read(pixels), [0, 0, 255, 255]);
        let floats: F32x4 = shave.convert(I32x4::from([(1 << 24) + 1, (1 << 24) + 3, -7, 0]));
        assert_eq!(shave.read(floats), [16_777_216.0, 16_777_220.0, -7.0, 0.0]);
    });
}

#[test]
fn lanes_can_be_compared_picked_and_summed() {
    compute(&[], |shave| {
        let (a, b) = (I32x4::from([1, 6, 3, 8]), I32x4::from([5, 2, 7, 4]));
        let less = shave.less(a, b);
        let results = [
            shave.select(less, b, a),
            shave.max(a, b),
            shave.min(a, b),
            shave.shuffle(a, b, [7, 0, 4, 3]),
            a.broadcast(1),
        ];
        assert_eq!(
            results.map(|result| shave.read(result)),
            [[5, 6, 7, 8], [5, 6, 7, 8], [1, 2, 3, 4], [4, 1, 5, 8], [6; 4]]
        );
        let sum = shave.sum(Reg::from([1_i16, 2, 4, 8, 16]));
        assert_eq!(shave.read(sum), [31]);
    });
}
