/* A SHAVE's vectors. C's operators work on them lane by lane, and `v[i]` or `v.s0` is one lane. */
#pragma once

#include <myriad/services.h>

#define __MYRIAD_VECTORS(name, lane)                          \
    typedef lane name##2 __attribute__((ext_vector_type(2))); \
    typedef lane name##4 __attribute__((ext_vector_type(4))); \
    typedef lane name##8 __attribute__((ext_vector_type(8))); \
    typedef lane name##16 __attribute__((ext_vector_type(16)));
__MYRIAD_VECTORS(char, signed char)
__MYRIAD_VECTORS(uchar, unsigned char)
__MYRIAD_VECTORS(short, short)
__MYRIAD_VECTORS(ushort, unsigned short)
__MYRIAD_VECTORS(int, int)
__MYRIAD_VECTORS(uint, unsigned)
__MYRIAD_VECTORS(half, half)
__MYRIAD_VECTORS(float, float)

/* A vector of that type from any address, and a vector to any address. */
#define myriad_load(type, from) \
    (((const struct __attribute__((packed, may_alias)) { type __value; } *)(from))->__value)
#define myriad_store(to, value) \
    ((void)(((struct __attribute__((packed, may_alias)) { __typeof__(value) __value; } *)(to))->__value = (value)))

#define myriad_min(a, b) __builtin_elementwise_min(a, b)
#define myriad_max(a, b) __builtin_elementwise_max(a, b)
#define myriad_abs(a) __builtin_elementwise_abs(a)
#define myriad_sqrt(a) __builtin_elementwise_sqrt(a)
/* Each lane converted to the lane of another type. */
#define myriad_convert(type, a) __builtin_convertvector(a, type)
/* The lanes with these constant numbers, out of `a` followed by `b`. */
#define myriad_shuffle(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
/* The lanes of `a` where the comparison `mask` holds, and elsewhere those of `b`. */
#define myriad_select(mask, a, b)                                                                  \
    __extension__({                                                                                \
        __auto_type __mask = (mask);                                                               \
        (__typeof__(a))((__mask & (__typeof__(__mask))(a)) | (~__mask & (__typeof__(__mask))(b))); \
    })

#include <myriad/intrinsics.h>

/* The sum of the lanes, added from the first to the last. */
#define myriad_sum(a) __sum(a)
#define __MYRIAD_SUM(lane, vector, sum) \
    __MYRIAD_INLINE __attribute__((overloadable)) lane __sum(vector __a) { return sum; }
float __sum_of_floats(float, float4) __asm__("llvm.vector.reduce.fadd.v4f32");
__MYRIAD_SUM(float, float4, __sum_of_floats(-0.0f, __a))
__MYRIAD_SUM(half, half8, __sum_of_halves((half)-0.0f, __a))
__MYRIAD_SUM(int, int4, __builtin_reduce_add(__a))
__MYRIAD_SUM(unsigned, uint4, __builtin_reduce_add(__a))
__MYRIAD_SUM(short, short8, __builtin_reduce_add(__a))
__MYRIAD_SUM(unsigned short, ushort8, __builtin_reduce_add(__a))
