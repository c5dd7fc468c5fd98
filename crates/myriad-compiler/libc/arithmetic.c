/* Arithmetic that the compiler leaves to a library, and the roots that the cores have in hardware. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "services.h"

double sqrt(double x) { return __builtin_sqrt(x); }
float sqrtf(float x) { return __builtin_sqrtf(x); }
double __ieee754_sqrt(double x) { return __builtin_sqrt(x); }
float __ieee754_sqrtf(float x) { return __builtin_sqrtf(x); }

/* newlib's versions give a NaN no fraction. */
double modf(double x, double *whole)
{
    *whole = __builtin_trunc(x);
    return __builtin_copysign(x == *whole ? 0 : x - *whole, x);
}

float modff(float x, float *whole)
{
    *whole = __builtin_truncf(x);
    return __builtin_copysignf(x == *whole ? 0 : x - *whole, x);
}

/* newlib's versions either need fp64, which a SHAVE lacks, or are inexact at powers of two. */
float log2f(float x)
{
    int exponent;
    float fraction = frexpf(x, &exponent);
    if (fraction < (float)M_SQRT1_2)
        fraction *= 2, exponent--;
    return exponent + logf(fraction) * (float)M_LOG2E;
}

/* newlib's version is the exponential of lgamma, which loses digits and misses the factorials. This
   steps to the interval from 1 to 2, where lgamma is small. */
double tgamma(double x)
{
    if (x == 0)
        return 1 / x;
    if (isnan(x) || (x < 0 && x == floor(x)))
        return NAN;
    if (x > 172)
        return INFINITY;
    if (x < -200)
        return fmod(floor(x), 2) == 0 ? 0.0 : -0.0;
    int sign;
    double result = exp(lgamma_r(x - floor(x) + 1, &sign));
    for (double factor = x - 1; factor >= 1; factor--)
        result *= factor;
    for (double step = -floor(x); step >= 0; step--)
        result /= x + step;
    return result;
}

float tgammaf(float x) { return tgamma(x); }

/* newlib's versions give infinity when x is minus infinity. */
double fdim(double x, double y) { return x <= y ? 0 : x - y; }
float fdimf(float x, float y) { return x <= y ? 0 : x - y; }

#define POWER(name, real)                                             \
    real name(real base, int exponent)                                \
    {                                                                 \
        real result = 1;                                              \
        for (int rest = exponent; rest; rest /= 2, base *= base)      \
            if (rest % 2)                                             \
                result *= base;                                       \
        return exponent < 0 ? 1 / result : result;                    \
    }

POWER(__powi, double)
POWER(__powif, float)

/* A complex number with an infinite part is an infinity, even if its other part is NaN. These
   reduce such a number to its direction, and any other to its parts that are numbers. */
static bool is_infinite(double re, double im) { return isinf(re) || isinf(im); }

static double reduced(double part, bool is_infinity)
{
    return is_infinity || isnan(part) ? __builtin_copysign(isinf(part) ? 1 : 0, part) : part;
}

/* (a + bi) * (c + di), with the infinities that the C standard's Annex G asks for. */
#define MULTIPLY(name, real)                                                                    \
    _Complex real name(real a, real b, real c, real d)                                          \
    {                                                                                           \
        real re = a * c - b * d, im = a * d + b * c;                                            \
        bool left = is_infinite(a, b), right = is_infinite(c, d);                               \
        bool overflows = is_infinite(a * c, b * d) || is_infinite(a * d, b * c);                \
        if (isnan(re) && isnan(im) && (left || right || overflows)) {                           \
            a = reduced(a, left), b = reduced(b, left);                                         \
            c = reduced(c, right), d = reduced(d, right);                                       \
            re = INFINITY * (a * c - b * d), im = INFINITY * (a * d + b * c);                   \
        }                                                                                       \
        return __builtin_complex(re, im);                                                       \
    }

MULTIPLY(__muldc3, double)
MULTIPLY(__mulsc3, float)

/* a * b + c * d, divided by two to the power of `*exponent` so that it stays in range. */
static double products(double a, double b, double c, double d, int *exponent)
{
    int ea, eb, ec, ed;
    double first = frexp(a, &ea) * frexp(b, &eb), second = frexp(c, &ec) * frexp(d, &ed);
    *exponent = second == 0 || (first != 0 && ea + eb > ec + ed) ? ea + eb : ec + ed;
    return scalbn(first, ea + eb - *exponent) + scalbn(second, ec + ed - *exponent);
}

/* (a + bi) / (c + di). */
_Complex double __divdc3(double a, double b, double c, double d)
{
    int below, re_above, im_above;
    double norm = products(c, c, d, d, &below);
    double re = products(a, c, b, d, &re_above) / norm, im = products(b, c, -a, d, &im_above) / norm;
    if (isnan(re) && isnan(im)) {
        bool left = is_infinite(a, b) && isfinite(norm);
        bool right = is_infinite(c, d) && isfinite(a) && isfinite(b);
        if (norm == 0) {
            re = __builtin_copysign(INFINITY, c) * a, im = __builtin_copysign(INFINITY, c) * b;
        } else if (left || right) {
            double size = left ? INFINITY : 0;
            a = reduced(a, left), b = reduced(b, left), c = reduced(c, right), d = reduced(d, right);
            re = size * (a * c + b * d), im = size * (b * c - a * d);
        }
    }
    return __builtin_complex(scalbn(re, re_above - below), scalbn(im, im_above - below));
}

_Complex float __divsc3(float a, float b, float c, float d) { return __divdc3(a, b, c, d); }

/* Sets `to` to `from` minus `number`, and returns the borrow. A null `from` is zero. */
static bool subtract(uint32_t *to, const uint32_t *from, const uint32_t *number, int words)
{
    bool borrow = false;
    for (int at = 0; at < words; at++) {
        uint64_t difference = (uint64_t)(from ? from[at] : 0) - number[at] - borrow;
        if (to)
            to[at] = difference;
        borrow = difference >> 63;
    }
    return borrow;
}

static bool shift_left(uint32_t *number, int words, bool carry)
{
    for (int at = 0; at < words; at++) {
        bool top = number[at] >> 31;
        number[at] = number[at] << 1 | carry;
        carry = top;
    }
    return carry;
}

/* Divides integers of more than 64 bits. `quotient` starts as the dividend, and the divisor and
   room for the remainder follow it. */
void __divide_words(uint32_t *quotient, int words, int is_signed)
{
    uint32_t *divisor = quotient + words, *remainder = divisor + words;
    bool above = is_signed && quotient[words - 1] >> 31, below = is_signed && divisor[words - 1] >> 31;
    for (int at = 0; at < words; at++)
        remainder[at] = 0;
    if (!subtract(0, 0, divisor, words))
        __myriad_abort("the program divided an integer by zero");
    if (above)
        subtract(quotient, 0, quotient, words);
    if (below)
        subtract(divisor, 0, divisor, words);
    for (int bit = 0; bit < 32 * words; bit++) {
        bool carry = shift_left(remainder, words, shift_left(quotient, words, false));
        if (carry || !subtract(0, remainder, divisor, words)) {
            subtract(remainder, remainder, divisor, words);
            quotient[0] |= 1;
        }
    }
    if (above != below)
        subtract(quotient, 0, quotient, words);
    if (above)
        subtract(remainder, 0, remainder, words);
}
