/* The math functions and the common functions. A half is worked out as a float, and then rounded. */

/* From the C library, lane by lane. The label keeps its name free for the user. */
#define __C_1(name) float __c_##name(float) __asm__(#name "f") __attribute__((const));
#define __C_2(name) float __c_##name(float, float) __asm__(#name "f") __attribute__((const));
#define __EACH_1(name, ...) __FLOATS(__SCALAR, __OF_1, name, __VA_ARGS__) __FLOATS(__VECTORS, __LANES_1, name)
#define __EACH_2(name, ...) __FLOATS(__SCALAR, __OF_2, name, __VA_ARGS__) __FLOATS(__VECTORS, __LANES_2, name)
#define __LIBRARY_1(name) __C_1(name) __EACH_1(name, __c_##name(_x))
#define __LIBRARY_2(name) __C_2(name) __EACH_2(name, __c_##name(_x, _y))
/* For all lanes at once. */
#define __ALL_1(name, ...) __FLOATS(__WIDTHS, __OF_1, name, __VA_ARGS__)
#define __ALL_2(name, ...) __FLOATS(__WIDTHS, __OF_2, name, __VA_ARGS__)
#define __ALL_3(name, ...) __FLOATS(__WIDTHS, __OF_3, name, __VA_ARGS__)
/* The same with the body in floats, for which `_x` and `_y` are converted. */
#define __AS_FLOAT_1(T, n, name, ...) \
    __BUILTIN T##n name(T##n _a) { float##n _x = __TO(float, n, _a); return __TO(T, n, (__VA_ARGS__)); }
#define __AS_FLOAT_2(T, n, name, ...)                                \
    __BUILTIN T##n name(T##n _a, T##n _b) {                          \
        float##n _x = __TO(float, n, _a), _y = __TO(float, n, _b);   \
        return __TO(T, n, (__VA_ARGS__));                            \
    }

/* The logarithm to base 2 is that of the exponent, plus a series in (m - 1) / (m + 1) for a mantissa m
 * between the roots of 1/2 and 2. */
#define __POWERS_OF_TWO(T, n, none)                                                                    \
    __BUILTIN float##n __exp2(float##n _x) { return _x != _x ? _x : __MYRIAD_EXP2(float##n, int##n, _x); } \
    __BUILTIN float##n __log2(float##n _x) {                                                           \
        int##n _is_tiny = _x < FLT_MIN;                                                                \
        uint##n _bits = __AS(uint##n, _is_tiny ? _x * 0x1p24f : _x) - 0x3F3504F3u;                     \
        int##n _exponent = (__AS(int##n, _bits) >> 23) - (_is_tiny ? (int##n)24 : (int##n)0);          \
        float##n _m = __AS(float##n, (_bits & 0x7FFFFFu) + 0x3F3504F3u);                               \
        float##n _s = (_m - 1.0f) / (_m + 1.0f), _t = _s * _s;                                         \
        float##n _p = (((_t * 0.32059890f + 0.41219858f) * _t + 0.57707802f) * _t + 0.96179669f) * _t; \
        float##n _y = __TO(float, n, _exponent) + (_s * _p + _s * 2.88539008f);                        \
        return _x > 0.0f ? (_x < INFINITY ? _y : _x) : _x == 0.0f ? (float##n)-INFINITY : (float##n)NAN; \
    }
__WIDTHS(__POWERS_OF_TWO, float, )

#define __LOG2_10 3.32192809f
#define __LOG10_2 0.30103f
#define __SQRT __builtin_elementwise_sqrt
#define __COPYSIGN __builtin_elementwise_copysign
#define __FLOOR __builtin_elementwise_floor
#define __RINT __builtin_elementwise_roundeven
__C_1(sin) __C_1(cos) __C_1(tan) __C_2(pow) __C_2(atan2) __C_1(asin) __C_1(acos) __C_1(atan) __C_1(lgamma)

/* The C library's for floats, and a quicker one that is exact enough for halves. */
#define __EXACT_OR_QUICK(name, ...)                                                        \
    __C_1(name) __OF_1(float, , name, __c_##name(_x)) __VECTORS(__LANES_1, float, name)    \
    __WIDTHS(__AS_FLOAT_1, half, name, __VA_ARGS__)
#define __QUICK_1(name, ...) __FLOATS(__WIDTHS, __AS_FLOAT_1, name, __VA_ARGS__)
#define __QUICK_2(name, ...) __FLOATS(__WIDTHS, __AS_FLOAT_2, name, __VA_ARGS__)

#define __define_acos __LIBRARY_1(acos)
#define __define_acosh __LIBRARY_1(acosh)
#define __define_acospi __EACH_1(acospi, __c_acos(_x) / M_PI_F)
#define __define_asin __LIBRARY_1(asin)
#define __define_asinh __LIBRARY_1(asinh)
#define __define_asinpi __EACH_1(asinpi, __c_asin(_x) / M_PI_F)
#define __define_atan __LIBRARY_1(atan)
#define __define_atan2 __LIBRARY_2(atan2)
#define __define_atanh __LIBRARY_1(atanh)
#define __define_atanpi __EACH_1(atanpi, __c_atan(_x) / M_PI_F)
#define __define_atan2pi __EACH_2(atan2pi, __c_atan2(_x, _y) / M_PI_F)
#define __define_cbrt __LIBRARY_1(cbrt)
#define __define_ceil __ALL_1(ceil, __builtin_elementwise_ceil(_x))
#define __define_copysign __ALL_2(copysign, __COPYSIGN(_x, _y))
#define __define_cos __LIBRARY_1(cos)
#define __define_cosh __LIBRARY_1(cosh)
#define __define_erf __LIBRARY_1(erf)
#define __define_erfc __LIBRARY_1(erfc)
#define __define_exp __EXACT_OR_QUICK(exp, __exp2(_x * M_LOG2E_F))
#define __define_exp2 __QUICK_1(exp2, __exp2(_x))
#define __define_exp10 __EACH_1(exp10, __c_pow(10.0f, _x))
#define __define_expm1 __LIBRARY_1(expm1)
#define __define_fabs __ALL_1(fabs, __ABS(_x))
#define __define_fdim __ALL_2(fdim, _x <= _y ? (_V)0 : _x - _y)
#define __define_floor __ALL_1(floor, __FLOOR(_x))
#define __define_fma __ALL_3(fma, __builtin_elementwise_fma(_x, _y, _z))
#define __define_fmax __ALL_2(fmax, __MAX(_x, _y)) __FLOATS(__VECTORS, __SCALAR_LAST, fmax)
#define __define_fmin __ALL_2(fmin, __MIN(_x, _y)) __FLOATS(__VECTORS, __SCALAR_LAST, fmin)
#define __define_fmod __LIBRARY_2(fmod)
#define __define_hypot __LIBRARY_2(hypot)
#define __define_lgamma __LIBRARY_1(lgamma)
#define __define_log __EXACT_OR_QUICK(log, __log2(_x) * M_LN2_F)
#define __define_log2 __QUICK_1(log2, __log2(_x))
#define __define_log10 __EXACT_OR_QUICK(log10, __log2(_x) * __LOG10_2)
#define __define_log1p __LIBRARY_1(log1p)
#define __define_logb __LIBRARY_1(logb)
#define __define_mad __ALL_3(mad, _x * _y + _z)
#define __define_maxmag __ALL_2(maxmag, __ABS(_x) > __ABS(_y) ? _x : __ABS(_y) > __ABS(_x) ? _y : __MAX(_x, _y))
#define __define_minmag __ALL_2(minmag, __ABS(_x) < __ABS(_y) ? _x : __ABS(_y) < __ABS(_x) ? _y : __MIN(_x, _y))
#define __define_pow __LIBRARY_2(pow)
#define __define_remainder __LIBRARY_2(remainder)
#define __define_rint __ALL_1(rint, __RINT(_x))
#define __define_round __ALL_1(round, __builtin_elementwise_round(_x))
#define __define_rsqrt __QUICK_1(rsqrt, 1.0f / __SQRT(_x))
#define __define_sin __LIBRARY_1(sin)
#define __define_sinh __LIBRARY_1(sinh)
#define __define_sqrt __ALL_1(sqrt, __SQRT(_x))
#define __define_tan __LIBRARY_1(tan)
#define __define_tanh __LIBRARY_1(tanh)
#define __define_trunc __ALL_1(trunc, __builtin_elementwise_trunc(_x))

/* The sine of `_x` half turns, plus `_quarters` quarter turns. The reduction is exact. */
__INLINE float __sine_of_turns(float _x, int _quarters) {
    float _turn = _x - 2.0f * __RINT(0.5f * _x), _nearest = __RINT(2.0f * _turn);
    float _rest = (_turn - 0.5f * _nearest) * M_PI_F;
    _quarters += __saturate_int(_nearest);
    float _y = _quarters & 1 ? __c_cos(_rest) : __c_sin(_rest);
    return _y == 0.0f ? 0.0f : _quarters & 2 ? -_y : _y;
}
__INLINE float __sinpi(float _x) {
    float _y = __sine_of_turns(_x, 0);
    return _y == 0.0f ? __COPYSIGN(0.0f, _x) : _y;
}
#define __define_sinpi __EACH_1(sinpi, __sinpi(_x))
#define __define_cospi __EACH_1(cospi, __sine_of_turns(_x, 1))
#define __define_tanpi __EACH_1(tanpi, __sinpi(_x) / __sine_of_turns(_x, 1))

/* The C library's is exact enough only near 1, so the recurrence brings `_x` there. */
__C_1(tgamma)
__INLINE float __tgamma(float _x) {
    if (!(_x > -50.0f && _x < 36.0f) || _x <= 0.0f && _x == __FLOOR(_x))
        return __c_tgamma(_x);
    int _steps = (int)__FLOOR(_x) - 1;
    float _y = __c_tgamma(_x - _steps);
    for (; _steps > 0; _steps--)
        _y *= _x - _steps;
    for (; _steps < 0; _steps++)
        _y /= _x - (_steps + 1);
    return _y;
}
#define __define_tgamma __EACH_1(tgamma, __tgamma(_x))

__INLINE float __powr(float _x, float _y) {
    bool _is_open = _y == 0.0f ? _x == 0.0f || _x == INFINITY : _x == 1.0f && __ABS(_y) == INFINITY;
    return _is_open || !(_x >= 0.0f) || _y != _y ? NAN : __c_pow(__ABS(_x), _y);
}
#define __define_powr __EACH_2(powr, __powr(_x, _y))

#define __NEXT_AFTER(T, none, name)                                                           \
    __BUILTIN T name(T _x, T _y) {                                                            \
        __S(T, ) _bits = __AS(__S(T, ), _x == 0 ? (T)__COPYSIGN(_x, _y) : _x);                \
        _bits += _x == 0 || (_x < _y) == (_x > 0) ? 1 : -1;                                   \
        return _x != _x || _y != _y ? _x + _y : _x == _y ? _y : __AS(T, _bits);               \
    }
#define __define_nextafter __FLOATS(__SCALAR, __NEXT_AFTER, nextafter) __FLOATS(__VECTORS, __LANES_2, nextafter)

#define __NAN(T, n, name) __BUILTIN T##n name(__U(T, n) _code) { return (T##n)(T)NAN; }
#define __define_nan __FLOATS(__WIDTHS, __NAN, nan)

/* Functions of a float and an int. */
#define __WITH_INT(T, none, name, ...) __BUILTIN T name(T _x, int _y) { return __VA_ARGS__; }
#define __WITH_INTS(T, n, name) __BUILTIN T##n name(T##n _x, int##n _y) { return __JOIN(T##n, n, __PART_2, name); }
#define __WITH_ONE_INT(T, n, name) __BUILTIN T##n name(T##n _x, int _y) { return name(_x, (int##n)_y); }
#define __EACH_WITH_INT(name, ...) __FLOATS(__SCALAR, __WITH_INT, name, __VA_ARGS__) __FLOATS(__VECTORS, __WITH_INTS, name)
float __c_ldexp(float, int) __asm__("ldexpf") __attribute__((const));
/* A float cannot hold every int, so the exponent is split into two that it can. */
__INLINE float __pown(float _x, int _y) { return __c_pow(_x, _y / 256 * 256) * __c_pow(_x, _y % 256); }
__INLINE float __rootn(float _x, int _y) {
    if (_y == 0 || _x < 0.0f && !(_y & 1))
        return NAN;
    /* 1 / y is rounded, and one step of Newton's method takes out the error of that. */
    float _root = __c_pow(__ABS(_x), 1.0f / _y), _ratio = __ABS(_x) / __pown(_root, _y);
    _root += __ABS(_ratio - 1.0f) < 0.01f ? _root * (_ratio - 1.0f) / _y : 0.0f;
    return _y & 1 ? __COPYSIGN(_root, _x) : _root;
}
#define __define_ldexp __EACH_WITH_INT(ldexp, __c_ldexp(_x, _y)) __FLOATS(__VECTORS, __WITH_ONE_INT, ldexp)
#define __define_pown __EACH_WITH_INT(pown, __pown(_x, _y))
#define __define_rootn __EACH_WITH_INT(rootn, __rootn(_x, _y))

float __c_frexp(float, int *) __asm__("frexpf");
__INLINE int __ilogb(float _x) {
    int _exponent;
    __c_frexp(_x, &_exponent);
    return _x == 0.0f ? FP_ILOGB0 : _x != _x ? FP_ILOGBNAN : __ABS(_x) == INFINITY ? INT_MAX : _exponent - 1;
}
#define __ILOGB(T, none, name) __BUILTIN int name(T _x) { return __ilogb(_x); }
#define __define_ilogb __FLOATS(__SCALAR, __ILOGB, ilogb) __FLOATS(__VECTORS, __ROUNDED_LANES, ilogb, int)

/* Functions that store a second result, of lane `R`, or of their own where `R` is `__own`. Each lane
 * calls `lane(x, y, &second)`, in floats or ints. Only `remquo` takes a `y`. */
#define __own(T, n) T##n
#define __ints(T, n) int##n
#define __LANE_COUNT(n) (n + 0 ? n + 0 : 1)
#define __STORING_IN(space, T, n, name, R, Second, lane, y, ...)                             \
    __BUILTIN T##n name(T##n _x, ##__VA_ARGS__, space R(T, n) *_second) {                     \
        T##n _first = 0;                                                                     \
        R(T, n) _stored = 0;                                                                 \
        _Pragma("unroll") for (int _at = 0; _at < __LANE_COUNT(n); _at++) {                  \
            Second _one;                                                                     \
            ((T *)&_first)[_at] = lane(((T *)&_x)[_at], ((T *)&y)[_at], &_one);              \
            ((R(T, ) *)&_stored)[_at] = _one;                                                \
        }                                                                                    \
        *_second = _stored;                                                                  \
        return _first;                                                                       \
    }
#define __STORING_1(T, n, ...) __WRITABLE(__STORING_IN, T, n, __VA_ARGS__, _x)
#define __STORING_2(T, n, ...) __WRITABLE(__STORING_IN, T, n, __VA_ARGS__, _y, T##n _y)
float __c_remquo(float, float, int *) __asm__("remquof");
__INLINE float __fract(float _x, float _below_one, float *_whole) {
    *_whole = __FLOOR(_x);
    return _x != _x || _x == 0.0f ? _x : __ABS(_x) == INFINITY ? __COPYSIGN(0.0f, _x) : __MIN(_x - *_whole, _below_one);
}
#define __FRACT(x, y, whole) __fract(x, sizeof(x) == 2 ? 0x1.ffcp-1f : 0x1.fffffep-1f, whole)
#define __FREXP(x, y, exponent) __c_frexp(x, exponent)
#define __MODF(x, y, whole) \
    (*(whole) = __builtin_elementwise_trunc(x), __COPYSIGN(__ABS(x) == INFINITY ? 0.0f : x - *(whole), (float)x))
#define __SINCOS(x, y, cosine) (*(cosine) = __c_cos(x), __c_sin(x))
#define __LGAMMA(x, y, sign) (*(sign) = x > 0 || __sinpi(x) > 0.0f ? 1 : __sinpi(x) < 0.0f ? -1 : 0, __c_lgamma(x))
#define __define_fract __FLOATS(__WIDTHS, __STORING_1, fract, __own, float, __FRACT)
#define __define_frexp __FLOATS(__WIDTHS, __STORING_1, frexp, __ints, int, __FREXP)
#define __define_lgamma_r __FLOATS(__WIDTHS, __STORING_1, lgamma_r, __ints, int, __LGAMMA)
#define __define_modf __FLOATS(__WIDTHS, __STORING_1, modf, __own, float, __MODF)
#define __define_remquo __FLOATS(__WIDTHS, __STORING_2, remquo, __ints, int, __c_remquo)
#define __define_sincos __FLOATS(__WIDTHS, __STORING_1, sincos, __own, float, __SINCOS)

/* The `half_` functions are the `native_` ones. Both take halves too, as published kernels expect. */
#define __define_native_cos __EACH_1(native_cos, __c_cos(_x))
#define __define_native_divide __ALL_2(native_divide, _x / _y)
#define __define_native_exp __QUICK_1(native_exp, __exp2(_x * M_LOG2E_F))
#define __define_native_exp2 __QUICK_1(native_exp2, __exp2(_x))
#define __define_native_exp10 __QUICK_1(native_exp10, __exp2(_x * __LOG2_10))
#define __define_native_log __QUICK_1(native_log, __log2(_x) * M_LN2_F)
#define __define_native_log2 __QUICK_1(native_log2, __log2(_x))
#define __define_native_log10 __QUICK_1(native_log10, __log2(_x) * __LOG10_2)
#define __define_native_powr __QUICK_2(native_powr, __exp2(_y * __log2(_x)))
#define __define_native_recip __ALL_1(native_recip, (_V)1 / _x)
#define __define_native_rsqrt __QUICK_1(native_rsqrt, 1.0f / __SQRT(_x))
#define __define_native_sin __EACH_1(native_sin, __c_sin(_x))
#define __define_native_sqrt __ALL_1(native_sqrt, __SQRT(_x))
#define __define_native_tan __EACH_1(native_tan, __c_tan(_x))
#define half_cos(...) native_cos(__VA_ARGS__)
#define half_divide(...) native_divide(__VA_ARGS__)
#define half_exp(...) native_exp(__VA_ARGS__)
#define half_exp2(...) native_exp2(__VA_ARGS__)
#define half_exp10(...) native_exp10(__VA_ARGS__)
#define half_log(...) native_log(__VA_ARGS__)
#define half_log2(...) native_log2(__VA_ARGS__)
#define half_log10(...) native_log10(__VA_ARGS__)
#define half_powr(...) native_powr(__VA_ARGS__)
#define half_recip(...) native_recip(__VA_ARGS__)
#define half_rsqrt(...) native_rsqrt(__VA_ARGS__)
#define half_sin(...) native_sin(__VA_ARGS__)
#define half_sqrt(...) native_sqrt(__VA_ARGS__)
#define half_tan(...) native_tan(__VA_ARGS__)

#define __define_degrees __QUICK_1(degrees, _x * 57.2957795f)
#define __define_radians __QUICK_1(radians, _x * 0.0174532925f)
#define __define_sign __ALL_1(sign, _x != _x ? (_V)0 : _x == (_V)0 ? _x : __COPYSIGN((_V)1, _x))
#define __MIX(T, n, name) __BUILTIN T##n name(T##n _x, T##n _y, T _z) { return name(_x, _y, (T##n)_z); }
#define __define_mix __ALL_3(mix, _x + (_y - _x) * _z) __FLOATS(__VECTORS, __MIX, mix)
#define __STEP(T, n, name) __BUILTIN T##n name(T _x, T##n _y) { return name((T##n)_x, _y); }
#define __define_step __ALL_2(step, _y < _x ? (_V)0 : (_V)1) __FLOATS(__VECTORS, __STEP, step)
#define __SMOOTHSTEP(T, n, name) __BUILTIN T##n name(T _x, T _y, T##n _z) { return name((T##n)_x, (T##n)_y, _z); }
#define __define_smoothstep                                                                                   \
    __ALL_3(smoothstep, ({ _V _t = __MIN((_V)__MAX((_z - _x) / (_y - _x), (_V)0), (_V)1); _t * _t * ((_V)3 - (_t + _t)); })) \
    __FLOATS(__VECTORS, __SMOOTHSTEP, smoothstep)
