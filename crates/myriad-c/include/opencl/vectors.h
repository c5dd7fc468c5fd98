/* The relational functions, the geometric functions and the shuffles. */

/* A test gives an int for scalars, and a mask for vectors, as a comparison does. */
#define __TEST_1(T, n, name, ...) \
    __BUILTIN __typeof__((T##n)0 < (T##n)0) name(T##n _x) { typedef T##n _V; typedef __S(T, n) _Bits; return __VA_ARGS__; }
#define __TEST_2(T, n, name, ...) \
    __BUILTIN __typeof__((T##n)0 < (T##n)0) name(T##n _x, T##n _y) { return __VA_ARGS__; }
#define __IS_1(name, ...) __FLOATS(__WIDTHS, __TEST_1, name, __VA_ARGS__)
#define __IS_2(name, ...) __FLOATS(__WIDTHS, __TEST_2, name, __VA_ARGS__)
#define __define_isequal __IS_2(isequal, _x == _y)
#define __define_isnotequal __IS_2(isnotequal, _x != _y)
#define __define_isgreater __IS_2(isgreater, _x > _y)
#define __define_isgreaterequal __IS_2(isgreaterequal, _x >= _y)
#define __define_isless __IS_2(isless, _x < _y)
#define __define_islessequal __IS_2(islessequal, _x <= _y)
#define __define_islessgreater __IS_2(islessgreater, _x < _y || _x > _y)
#define __define_isordered __IS_2(isordered, _x == _x && _y == _y)
#define __define_isunordered __IS_2(isunordered, _x != _x || _y != _y)
#define __define_isfinite __IS_1(isfinite, __ABS(_x) < (_V)INFINITY)
#define __define_isinf __IS_1(isinf, __ABS(_x) == (_V)INFINITY)
#define __define_isnan __IS_1(isnan, _x != _x)
#define __define_isnormal                                                                         \
    __WIDTHS(__TEST_1, float, isnormal, __ABS(_x) >= FLT_MIN && __ABS(_x) < INFINITY)             \
    __WIDTHS(__TEST_1, half, isnormal, __ABS(_x) >= (_V)HALF_MIN && __ABS(_x) < (_V)INFINITY)
#define __define_signbit __IS_1(signbit, __AS(_Bits, _x) < (_Bits)0)

#define __SIGN_OF(T, n, name, reduce) __BUILTIN int name(T##n _x) { return reduce(_x) < 0; }
#define __define_any __SIGNED(__SCALAR, __SIGN_OF, any, ) __SIGNED(__VECTORS, __SIGN_OF, any, __builtin_reduce_or)
#define __define_all __SIGNED(__SCALAR, __SIGN_OF, all, ) __SIGNED(__VECTORS, __SIGN_OF, all, __builtin_reduce_and)

#define __BITSELECT(T, n, name)                                                                            \
    __OF_3(T, n, name, __AS(_V, (__U(T, n))(__AS(__U(T, n), _x) & ~__AS(__U(T, n), _z)                     \
                                            | __AS(__U(T, n), _y) & __AS(__U(T, n), _z))))
#define __define_bitselect __NUMBERS(__WIDTHS, __BITSELECT, bitselect)

#define __SELECT(T, n, name)                                                                       \
    __BUILTIN T##n name(T##n _x, T##n _y, __S(T, n) _z) { return _z ? _y : _x; }                   \
    __BUILTIN T##n name(T##n _x, T##n _y, __U(T, n) _z) { return __AS(__S(T, n), _z) ? _y : _x; }
#define __define_select __NUMBERS(__WIDTHS, __SELECT, select)

/* `m` lanes are picked from `n`. */
#define __EACH_PICK(M, T, none) \
    __PICKS_OF(M, T, 2) __PICKS_OF(M, T, 4) __PICKS_OF(M, T, 8) __PICKS_OF(M, T, 16)
#define __PICKS_OF(M, T, n) M(T, n, 2) M(T, n, 4) M(T, n, 8) M(T, n, 16)
#define __PICK(T, m, lane)                                                   \
    T##m _picked = 0;                                                        \
    _Pragma("unroll") for (int _at = 0; _at < m; _at++) _picked[_at] = lane; \
    return _picked;
#define __SHUFFLE(T, n, m) __BUILTIN T##m shuffle(T##n _x, __U(T, m) _mask) { __PICK(T, m, _x[_mask[_at] % n]) }
#define __SHUFFLE2(T, n, m)                                                   \
    __BUILTIN T##m shuffle2(T##n _x, T##n _y, __U(T, m) _mask) {              \
        __PICK(T, m, _mask[_at] & n ? _y[_mask[_at] % n] : _x[_mask[_at] % n]) \
    }
#define __define_shuffle __NUMBERS(__EACH_PICK, __SHUFFLE, )
#define __define_shuffle2 __NUMBERS(__EACH_PICK, __SHUFFLE2, )

/* Geometry has up to four lanes, and is worked out in floats. */
#define __POINTS(M, T, ...) M(T, , __VA_ARGS__) M(T, 2, __VA_ARGS__) M(T, 3, __VA_ARGS__) M(T, 4, __VA_ARGS__)
__BUILTIN float __total(float _x) { return _x; }
__BUILTIN float __total(float2 _x) { return _x.s0 + _x.s1; }
__BUILTIN float __total(float3 _x) { return _x.s0 + _x.s1 + _x.s2; }
__BUILTIN float __total(float4 _x) { return _x.s0 + _x.s1 + _x.s2 + _x.s3; }

/* A power of two keeps the squares from overflowing, and from vanishing. */
#define __SCALED_GEOMETRY(T, n, none)                                                              \
    __BUILTIN float __scale_for(float##n _x) {                                                     \
        float _square = __total(_x * _x);                                                          \
        return _square < 0x1p-100f ? 0x1p100f : _square == INFINITY ? 0x1p-66f : 1.0f;             \
    }                                                                                              \
    __BUILTIN float __fast_length(float##n _x) { return __SQRT(__total(_x * _x)); }                \
    __BUILTIN float __length(float##n _x) { return __fast_length(_x * __scale_for(_x)) / __scale_for(_x); } \
    __BUILTIN float##n __fast_normalize(float##n _x) {                                             \
        return __fast_length(_x) == 0.0f ? _x : _x / __fast_length(_x);                            \
    }                                                                                              \
    __BUILTIN float##n __normalize(float##n _x) {                                                  \
        _x *= __scale_for(_x);                                                                     \
        if (__total(_x * _x) == INFINITY)                                                          \
            _x = __COPYSIGN(__ABS(_x) == INFINITY ? (float##n)1 : (float##n)0, _x);                \
        return __fast_normalize(_x);                                                               \
    }
__POINTS(__SCALED_GEOMETRY, float, )

#define __MEASURE_1(T, n, name, measure) __BUILTIN T name(T##n _x) { return measure(__TO(float, n, _x)); }
#define __MEASURE_2(T, n, name, measure, with) \
    __BUILTIN T name(T##n _x, T##n _y) { return measure(__TO(float, n, _x) with __TO(float, n, _y)); }
#define __define_dot __FLOATS(__POINTS, __MEASURE_2, dot, __total, *)
#define __define_length __FLOATS(__POINTS, __MEASURE_1, length, __length)
#define __define_distance __FLOATS(__POINTS, __MEASURE_2, distance, __length, -)
#define __define_normalize __FLOATS(__POINTS, __AS_FLOAT_1, normalize, __normalize(_x))
#define __define_fast_length __FLOATS(__POINTS, __MEASURE_1, fast_length, __fast_length)
#define __define_fast_distance __FLOATS(__POINTS, __MEASURE_2, fast_distance, __fast_length, -)
#define __define_fast_normalize __FLOATS(__POINTS, __AS_FLOAT_1, fast_normalize, __fast_normalize(_x))

#define __CROSS(T, none, name)                                                       \
    __AS_FLOAT_2(T, 3, name, _x.yzx * _y.zxy - _x.zxy * _y.yzx)                      \
    __OF_2(T, 4, name, name(_x.xyz, _y.xyz), (T)0)
#define __define_cross __FLOATS(__SCALAR, __CROSS, cross)
