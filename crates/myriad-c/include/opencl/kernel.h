/* What every OpenCL C kernel is compiled with.
 *
 * OpenCL has thousands of overloads, which would take clang a second to read. So a built-in function
 * NAME is only a macro `__define_NAME` here, and corefield passes in `__BUILTINS` those that the
 * kernel names. They do not call each other. Their parameters begin with `_`, so that a user's macro
 * does not change them. */
#include <opencl-c-base.h>
/* That header ends by disabling every extension. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define __INLINE static inline __attribute__((always_inline, unused))
#define __BUILTIN __INLINE __attribute__((overloadable))

/* These call `M(T, n, ...)` for each number of lanes, where that of a scalar is empty. */
#define __VECTORS(M, T, ...) \
    M(T, 2, __VA_ARGS__) M(T, 3, __VA_ARGS__) M(T, 4, __VA_ARGS__) M(T, 8, __VA_ARGS__) M(T, 16, __VA_ARGS__)
#define __SCALAR(M, T, ...) M(T, , __VA_ARGS__)
#define __WIDTHS(M, T, ...) M(T, , __VA_ARGS__) __VECTORS(M, T, __VA_ARGS__)

/* These call one of those for each type. */
#define __FLOATS(EACH, M, ...) EACH(M, float, __VA_ARGS__) EACH(M, half, __VA_ARGS__)
#define __SIGNED(EACH, M, ...) \
    EACH(M, char, __VA_ARGS__) EACH(M, short, __VA_ARGS__) EACH(M, int, __VA_ARGS__) EACH(M, long, __VA_ARGS__)
#define __UNSIGNED(EACH, M, ...) \
    EACH(M, uchar, __VA_ARGS__) EACH(M, ushort, __VA_ARGS__) EACH(M, uint, __VA_ARGS__) EACH(M, ulong, __VA_ARGS__)
#define __INTEGERS(EACH, M, ...) __SIGNED(EACH, M, __VA_ARGS__) __UNSIGNED(EACH, M, __VA_ARGS__)
#define __NUMBERS(EACH, M, ...) __INTEGERS(EACH, M, __VA_ARGS__) __FLOATS(EACH, M, __VA_ARGS__)

/* The signed and the unsigned integers of the same size as `T`, with `n` lanes. */
#define __S(T, n) __signed_##T(n)
#define __U(T, n) __unsigned_##T(n)
#define __signed_char(n) char##n
#define __signed_uchar(n) char##n
#define __signed_short(n) short##n
#define __signed_ushort(n) short##n
#define __signed_half(n) short##n
#define __signed_int(n) int##n
#define __signed_uint(n) int##n
#define __signed_float(n) int##n
#define __signed_long(n) long##n
#define __signed_ulong(n) long##n
#define __unsigned_char(n) uchar##n
#define __unsigned_uchar(n) uchar##n
#define __unsigned_short(n) ushort##n
#define __unsigned_ushort(n) ushort##n
#define __unsigned_half(n) ushort##n
#define __unsigned_int(n) uint##n
#define __unsigned_uint(n) uint##n
#define __unsigned_float(n) uint##n
#define __unsigned_long(n) ulong##n
#define __unsigned_ulong(n) ulong##n

/* The range of an integer type. */
#define __BITS(T) (8 * (int)sizeof(T))
#define __IS_SIGNED(T) ((T)-1 < 0)
#define __MOST(T) (~0UL >> (64 - __BITS(T) + __IS_SIGNED(T)))
#define __LEAST(T) (__IS_SIGNED(T) ? -(long)__MOST(T) - 1 : 0L)

/* `x` with each of its `n` lanes converted to `T`. */
#define __TO(T, n, x) __to_##n(T##n, x)
#define __to_(V, x) ((V)(x))
#define __to_2 __to_vector
#define __to_3 __to_vector
#define __to_4 __to_vector
#define __to_8 __to_vector
#define __to_16 __to_vector
#define __to_vector(V, x) __builtin_convertvector(x, V)

/* A vector of type `V` and `n` lanes, from `F(part, ...)` for two parts that make up the lanes. */
#define __JOIN(V, n, F, ...) __join_##n(V, F, __VA_ARGS__)
#define __join_3(V, F, ...) (V)(F(s01, __VA_ARGS__), F(s2, __VA_ARGS__))
#define __join_2(V, F, ...) (V)(F(lo, __VA_ARGS__), F(hi, __VA_ARGS__))
#define __join_4 __join_2
#define __join_8 __join_2
#define __join_16 __join_2
#define __PART_1(part, name) name(_x.part)
#define __PART_2(part, name) name(_x.part, _y.part)
#define __PART_3(part, name) name(_x.part, _y.part, _z.part)

/* A function of one, two or three arguments of its result's type, which the body calls `_V`. */
#define __OF_1(T, n, name, ...) \
    __BUILTIN T##n name(T##n _x) { typedef T##n _V; return (_V)(__VA_ARGS__); }
#define __OF_2(T, n, name, ...) \
    __BUILTIN T##n name(T##n _x, T##n _y) { typedef T##n _V; return (_V)(__VA_ARGS__); }
#define __OF_3(T, n, name, ...) \
    __BUILTIN T##n name(T##n _x, T##n _y, T##n _z) { typedef T##n _V; return (_V)(__VA_ARGS__); }
/* The same for a vector, lane by lane from the function for scalars. */
#define __LANES_1(T, n, name) __BUILTIN T##n name(T##n _x) { return __JOIN(T##n, n, __PART_1, name); }
#define __LANES_2(T, n, name) __BUILTIN T##n name(T##n _x, T##n _y) { return __JOIN(T##n, n, __PART_2, name); }
#define __LANES_3(T, n, name) \
    __BUILTIN T##n name(T##n _x, T##n _y, T##n _z) { return __JOIN(T##n, n, __PART_3, name); }
/* The forms in which a scalar stands for a vector. */
#define __SCALAR_LAST(T, n, name) __BUILTIN T##n name(T##n _x, T _y) { return name(_x, (T##n)_y); }
#define __SCALARS_LAST(T, n, name) \
    __BUILTIN T##n name(T##n _x, T _y, T _z) { return name(_x, (T##n)_y, (T##n)_z); }

#define __MIN __builtin_elementwise_min
#define __MAX __builtin_elementwise_max
#define __ABS __builtin_elementwise_abs
#define __AS __builtin_bit_cast

#include <myriad/intrinsics.h>
#include <opencl/conversions.h>
#include <opencl/integers.h>
#include <opencl/items.h>
#include <opencl/math.h>
#include <opencl/memory.h>
#include <opencl/vectors.h>

int __opencl_printf(__constant const char *, ...) __attribute__((format(printf, 1, 2)));
#define printf(...) __opencl_printf(__VA_ARGS__)

#ifdef __BUILTINS
__BUILTINS
#endif
