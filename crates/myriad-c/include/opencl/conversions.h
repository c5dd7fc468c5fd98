/* `convert_` with every saturation and rounding. `D` is the result's lane, and `T` the argument's. */

/* A float as an integer, toward zero. One that is out of range gives the nearest, and NaN gives 0. */
#define __LLVM_TYPE_char "i8"
#define __LLVM_TYPE_uchar "i8"
#define __LLVM_TYPE_short "i16"
#define __LLVM_TYPE_ushort "i16"
#define __LLVM_TYPE_int "i32"
#define __LLVM_TYPE_uint "i32"
#define __LLVM_TYPE_long "i64"
#define __LLVM_TYPE_ulong "i64"
#define __LLVM_LANES_ ""
#define __LLVM_LANES_2 "v2"
#define __LLVM_LANES_3 "v3"
#define __LLVM_LANES_4 "v4"
#define __LLVM_LANES_8 "v8"
#define __LLVM_LANES_16 "v16"
#define __SATURATE(D, n, sign) \
    D##n __saturate_##D##n(float##n) __asm__("llvm.fpto" sign "i.sat." __LLVM_LANES_##n __LLVM_TYPE_##D "." __LLVM_LANES_##n "f32");
__SIGNED(__WIDTHS, __SATURATE, "s")
__UNSIGNED(__WIDTHS, __SATURATE, "u")

#define __round_(x) x
#define __round__rtz(x) x
#define __round__rte __builtin_elementwise_roundeven
#define __round__rtp __builtin_elementwise_ceil
#define __round__rtn __builtin_elementwise_floor

#define __clamp_(D, T, V, x) x
#define __clamp__sat(D, T, V, x)                                                          \
    __MIN((V)__MAX(x, (V)(T)(__LEAST(D) > __LEAST(T) ? __LEAST(D) : __LEAST(T))),         \
          (V)(T)(__MOST(D) < __MOST(T) ? __MOST(D) : __MOST(T)))

#define __FROM_INTEGER(T, none, name, D, n, sat) \
    __BUILTIN D##n name(T##n _x) { return __TO(D, n, __clamp_##sat(D, T, T##n, _x)); }
#define __FROM_FLOAT(T, none, name, D, n, mode) \
    __BUILTIN D##n name(T##n _x) { return __saturate_##D##n(__round_##mode(__TO(float, n, _x))); }
#define __CONVERT_TO_INTEGER(name, D, n, sat, mode)      \
    __INTEGERS(__SCALAR, __FROM_INTEGER, name, D, n, sat) \
    __FLOATS(__SCALAR, __FROM_FLOAT, name, D, n, mode)

/* Whether `_nearest`, a float, lies above or below `_x`. */
#define __FLOAT_ABOVE(T) (_nearest > (float)_x)
#define __FLOAT_BELOW(T) (_nearest < (float)_x)
#define __INTEGER_ABOVE(T) (__saturate_##T(_nearest) > _x || _nearest >= (float)__MOST(T) + 1.0f)
#define __INTEGER_BELOW(T) (__saturate_##T(_nearest) < _x || _nearest < (float)__LEAST(T))

/* By how many of a float's bit patterns the rounded magnitude differs from the nearest. */
#define __step__rtz(negative, above, below) -(negative ? below : above)
#define __step__rtp(negative, above, below) (below ? (negative ? -1 : 1) : 0)
#define __step__rtn(negative, above, below) (above ? (negative ? 1 : -1) : 0)

#define __ROUNDED(T, n, name, D, mode, ...) __rounded_##mode(T, n, name, D, mode, __VA_ARGS__)
#define __rounded_(T, n, name, D, ...) __BUILTIN D##n name(T##n _x) { return __TO(D, n, _x); }
#define __rounded__rte __rounded_
#define __rounded__rtp __rounded__rtz
#define __rounded__rtn __rounded__rtz
#define __rounded__rtz(T, n, name, D, mode, ABOVE, BELOW)                                     \
    __BUILTIN D name##_lane(T _x) {                                                           \
        float _nearest = (D)_x;                                                               \
        __S(D, ) _bits = __AS(__S(D, ), (D)_x);                                               \
        return __AS(D, (__S(D, ))(_bits + __step_##mode(_bits < 0, ABOVE(T), BELOW(T))));     \
    }                                                                                         \
    __VECTORS(__ROUNDED_LANES, T, name##_lane, D)                                             \
    __BUILTIN D##n name(T##n _x) { return name##_lane(_x); }
#define __ROUNDED_LANES(T, n, name, D) __BUILTIN D##n name(T##n _x) { return __JOIN(D##n, n, __PART_1, name); }

#define __ROUNDED_FROM(T, none, n, ...) __ROUNDED(T, n, __VA_ARGS__)
#define __CONVERT_TO_FLOAT(name, D, n, mode)                                                    \
    __INTEGERS(__SCALAR, __ROUNDED_FROM, n, name, D, mode, __INTEGER_ABOVE, __INTEGER_BELOW)    \
    __FLOATS(__SCALAR, __ROUNDED_FROM, n, name, D, mode, __FLOAT_ABOVE, __FLOAT_BELOW)
