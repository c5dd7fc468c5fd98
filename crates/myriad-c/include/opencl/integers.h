/* The integer functions. */

#define __define_min __NUMBERS(__WIDTHS, __OF_2, min, __MIN(_x, _y)) __NUMBERS(__VECTORS, __SCALAR_LAST, min)
#define __define_max __NUMBERS(__WIDTHS, __OF_2, max, __MAX(_x, _y)) __NUMBERS(__VECTORS, __SCALAR_LAST, max)
#define __define_clamp \
    __NUMBERS(__WIDTHS, __OF_3, clamp, __MIN((_V)__MAX(_x, _y), _z)) __NUMBERS(__VECTORS, __SCALARS_LAST, clamp)

#define __DISTANCE(T, n, x, y) __AS(__U(T, n), (T##n)__MAX(x, y)) - __AS(__U(T, n), (T##n)__MIN(x, y))
#define __ABS_OF(T, n, name) __BUILTIN __U(T, n) name(T##n _x) { return __DISTANCE(T, n, _x, (T##n)0); }
#define __ABS_DIFF(T, n, name) __BUILTIN __U(T, n) name(T##n _x, T##n _y) { return __DISTANCE(T, n, _x, _y); }
#define __define_abs __INTEGERS(__WIDTHS, __ABS_OF, abs)
#define __define_abs_diff __INTEGERS(__WIDTHS, __ABS_DIFF, abs_diff)

/* A scalar goes through a vector, since C would otherwise widen it to an int first. */
#define __AS_LANE(T, none, name, builtin) __BUILTIN T name(T _x, T _y) { return builtin((T##2)_x, (T##2)_y).s0; }
#define __SATURATING(name, builtin) \
    __INTEGERS(__SCALAR, __AS_LANE, name, builtin) __INTEGERS(__VECTORS, __OF_2, name, builtin(_x, _y))
#define __define_add_sat __SATURATING(add_sat, __builtin_elementwise_add_sat)
#define __define_sub_sat __SATURATING(sub_sat, __builtin_elementwise_sub_sat)

#define __define_hadd __INTEGERS(__WIDTHS, __OF_2, hadd, (_x & _y) + ((_x ^ _y) >> 1))
#define __define_rhadd __INTEGERS(__WIDTHS, __OF_2, rhadd, (_x | _y) - ((_x ^ _y) >> 1))

#define __COUNT(T, none, name, count) __BUILTIN T name(T _x) { return count(T, (__U(T, ))_x); }
#define __LEADING_ZEROS(T, x) \
    (!x ? __BITS(T) : sizeof(T) == 8 ? __builtin_clzl(x) : __builtin_clz((uint)x) - (32 - __BITS(T)))
#define __ONES(T, x) (sizeof(T) == 8 ? __builtin_popcountl(x) : __builtin_popcount((uint)x))
#define __define_clz __INTEGERS(__SCALAR, __COUNT, clz, __LEADING_ZEROS) __INTEGERS(__VECTORS, __LANES_1, clz)
#define __define_popcount __INTEGERS(__SCALAR, __COUNT, popcount, __ONES) __INTEGERS(__VECTORS, __LANES_1, popcount)

#define __ROTATE(T, n, name)                                                                  \
    __BUILTIN T##n name(T##n _x, T##n _y) {                                                   \
        typedef __U(T, n) _V;                                                                 \
        _V _bits = __AS(_V, _x), _count = __AS(_V, _y), _mask = (__U(T, ))(__BITS(T) - 1);    \
        return __AS(T##n, (_V)(_bits << (_count & _mask) | _bits >> (-_count & _mask)));      \
    }
#define __define_rotate __INTEGERS(__WIDTHS, __ROTATE, rotate)

/* The upper half of a product. */
#define __HIGH(T, Wide) __BUILTIN T __high(T _x, T _y) { return (Wide)_x * _y >> __BITS(T); }
__HIGH(char, int) __HIGH(uchar, uint) __HIGH(short, int) __HIGH(ushort, uint) __HIGH(int, long) __HIGH(uint, ulong)
__BUILTIN ulong __high(ulong _x, ulong _y) {
    ulong _x0 = (uint)_x, _x1 = _x >> 32, _y0 = (uint)_y, _y1 = _y >> 32;
    ulong _middle = _x1 * _y0 + (_x0 * _y0 >> 32);
    return _x1 * _y1 + (_middle >> 32) + (_x0 * _y1 + (uint)_middle >> 32);
}
__BUILTIN long __high(long _x, long _y) { return __high((ulong)_x, (ulong)_y) - (_x >> 63 & _y) - (_y >> 63 & _x); }
#define __define_mul_hi __INTEGERS(__SCALAR, __OF_2, mul_hi, __high(_x, _y)) __INTEGERS(__VECTORS, __LANES_2, mul_hi)
#define __define_mad_hi \
    __INTEGERS(__SCALAR, __OF_3, mad_hi, (ulong)__high(_x, _y) + _z) __INTEGERS(__VECTORS, __LANES_3, mad_hi)

/* The sum is worked out in two halves, and fits if the upper only extends the lower. */
#define __MAD_SAT(T, none, name)                                                              \
    __BUILTIN T name(T _x, T _y, T _z) {                                                      \
        __U(T, ) _product = (ulong)_x * (ulong)_y, _low = _product + (__U(T, ))_z;            \
        T _high = __high(_x, _y) + (_low < _product) - (_z < 0);                              \
        return _high == -((T)_low < 0) ? (T)_low : _high < 0 ? (T)__LEAST(T) : (T)__MOST(T);  \
    }
#define __define_mad_sat __INTEGERS(__SCALAR, __MAD_SAT, mad_sat) __INTEGERS(__VECTORS, __LANES_3, mad_sat)

#define __WRAPPING(T, n, x) __AS(uint##n, x)
#define __MUL24(T, n, name) __OF_2(T, n, name, __AS(_V, __WRAPPING(T, n, _x) * __WRAPPING(T, n, _y)))
#define __MAD24(T, n, name) __OF_3(T, n, name, __AS(_V, __WRAPPING(T, n, _x) * __WRAPPING(T, n, _y) + __WRAPPING(T, n, _z)))
#define __define_mul24 __WIDTHS(__MUL24, int, mul24) __WIDTHS(__MUL24, uint, mul24)
#define __define_mad24 __WIDTHS(__MAD24, int, mad24) __WIDTHS(__MAD24, uint, mad24)

#define __UPSAMPLE(T, n, Wide) \
    __BUILTIN Wide##n upsample(T##n _x, __U(T, n) _y) { return __TO(Wide, n, _x) << __BITS(T) | __TO(Wide, n, _y); }
#define __define_upsample                                                       \
    __WIDTHS(__UPSAMPLE, char, short) __WIDTHS(__UPSAMPLE, uchar, ushort)       \
    __WIDTHS(__UPSAMPLE, short, int) __WIDTHS(__UPSAMPLE, ushort, uint)         \
    __WIDTHS(__UPSAMPLE, int, long) __WIDTHS(__UPSAMPLE, uint, ulong)
