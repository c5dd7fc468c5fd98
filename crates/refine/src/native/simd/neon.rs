//! NEON, which every 64-bit ARM processor has.

use std::arch::aarch64::*;

use super::{Isa, MAX_GROUP, Vector, WideVector, basic_intrinsics, intrinsics};

pub struct Neon;

impl Isa for Neon {
    type F32 = F32x4;
    type F64 = F64x2;
}

#[derive(Clone, Copy)]
pub struct F32x4(float32x4_t);

impl Vector for F32x4 {
    type Real = f32;
    const LANES: usize = 4;
    const GROUP: usize = 6;

    basic_intrinsics!(vdupq_n_f32, vld1q_f32, vst1q_f32, vaddq_f32, vsubq_f32, vmulq_f32);
    intrinsics! {
        fn add_product(self, a: Self, b: Self) -> Self { Self(vfmaq_f32(self.0, a.0, b.0)) }
        fn sub_product(self, a: Self, b: Self) -> Self { Self(vfmsq_f32(self.0, a.0, b.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn flush(self, tiny: Self) -> Self {
            Self(vbslq_f32(vcaltq_f32(self.0, tiny.0), vdupq_n_f32(0.0), self.0))
        }
        fn splat_lane(self, lane: usize) -> Self {
            let bytes = vreinterpretq_u8_u32(vdupq_n_u32(0x0302_0100 + 0x0404_0404 * lane as u32));
            Self(vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(self.0), bytes)))
        }
        fn first(self) -> f32 { vgetq_lane_f32::<0>(self.0) }
        fn total(self) -> f32 { vaddvq_f32(self.0) }
    }
}

#[derive(Clone, Copy)]
pub struct F64x2(float64x2_t);

impl Vector for F64x2 {
    type Real = f64;
    const LANES: usize = 2;
    const GROUP: usize = 6;

    basic_intrinsics!(vdupq_n_f64, vld1q_f64, vst1q_f64, vaddq_f64, vsubq_f64, vmulq_f64);
    intrinsics! {
        fn add_product(self, a: Self, b: Self) -> Self { Self(vfmaq_f64(self.0, a.0, b.0)) }
        fn sub_product(self, a: Self, b: Self) -> Self { Self(vfmsq_f64(self.0, a.0, b.0)) }
        fn abs(self) -> Self { Self(vabsq_f64(self.0)) }
        fn flush(self, tiny: Self) -> Self {
            Self(vbslq_f64(vcaltq_f64(self.0, tiny.0), vdupq_n_f64(0.0), self.0))
        }
        fn splat_lane(self, lane: usize) -> Self {
            Self(if lane == 0 { vdupq_laneq_f64::<0>(self.0) } else { vdupq_laneq_f64::<1>(self.0) })
        }
        fn first(self) -> f64 { vgetq_lane_f64::<0>(self.0) }
        fn total(self) -> f64 { vaddvq_f64(self.0) }
    }
}

impl WideVector for F64x2 {
    intrinsics! {
        fn transpose(rows: &mut [Self; MAX_GROUP]) {
            let (a, b) = (rows[0].0, rows[1].0);
            (rows[0], rows[1]) = (Self(vzip1q_f64(a, b)), Self(vzip2q_f64(a, b)));
        }
    }
}
