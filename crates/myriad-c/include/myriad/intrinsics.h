/* The four intrinsics of the vendor's compiler that occur in published code, with the meanings that
 * their uses there imply. C and OpenCL C both include this, once they have the vector types. */
#pragma once

/* clang has no built-in function for this one of LLVM's. */
half __sum_of_halves(half, half8) __asm__("llvm.vector.reduce.fadd.v8f16");

/* 2 to the power of each lane of `x`, which is a float or a vector of them, to within 2 units in the
 * last place. `floats` is its type, and `integers` the like one of int. Adding 1.5 * 2^23 rounds `x` to
 * a whole number n, and a polynomial gives 2 to the power of the rest. 2^n is applied in two halves,
 * so that results which overflow or are subnormal come out right. */
#define __MYRIAD_EXP2(floats, integers, x)                                                       \
    __extension__({                                                                              \
        floats __x = __builtin_elementwise_min(__builtin_elementwise_max(x, (floats)-160.0f),    \
                                               (floats)160.0f);                                  \
        floats __biased = __x + 12582912.0f;                                                     \
        floats __r = __x - (__biased - 12582912.0f);                                             \
        floats __p = __r * 1.5252734e-5f + 1.5403530e-4f;                                        \
        __p = ((__p * __r + 1.3333558e-3f) * __r + 9.6181291e-3f) * __r + 5.5504109e-2f;         \
        __p = ((__p * __r + 2.4022651e-1f) * __r + 6.9314718e-1f) * __r + 1.0f;                  \
        integers __n = __builtin_bit_cast(integers, __biased) - 0x4B400000;                      \
        __p *= __builtin_bit_cast(floats, (integers)(((__n >> 1) + 127) << 23));                 \
        __p * __builtin_bit_cast(floats, (integers)((__n - (__n >> 1) + 127) << 23));            \
    })

/* The sum of the lanes. The chip's order of adding is unknown, and ours is from the first. */
#define __builtin_shave_sau_sumx_f16_r(a) __sum_of_halves((half)-0.0f, a)

/* The lesser of two integers. */
#define __builtin_shave_cmu_min_i32_rr_int(a, b) __builtin_elementwise_min((int)(a), (int)(b))

/* 2 to the power of a half. */
#define __builtin_shave_sau_exp2_f16_l_r(a)                              \
    __extension__({                                                      \
        float __a = (half)(a);                                           \
        (half)(__a != __a ? __a : __MYRIAD_EXP2(float, int, __a));       \
    })

/* The 16 bytes from byte `n`, a constant from 0 to 16, of `a` followed by `b`. */
#define __builtin_shave_cmu_alignvec_rri_short8(a, b, n)                                         \
    __builtin_bit_cast(short8, __builtin_shufflevector(                                          \
        __builtin_bit_cast(uchar16, (short8)(a)), __builtin_bit_cast(uchar16, (short8)(b)),      \
        (n), (n) + 1, (n) + 2, (n) + 3, (n) + 4, (n) + 5, (n) + 6, (n) + 7, (n) + 8, (n) + 9,    \
        (n) + 10, (n) + 11, (n) + 12, (n) + 13, (n) + 14, (n) + 15))
