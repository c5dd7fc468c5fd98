/* Prints, for each call: the function, how many units in the last place it may be off, the bits of
   its result, and its arguments. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CALLS = 160 };

static uint64_t next(void)
{
    static uint64_t state = 88172645463325252;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

/* A special number, a small whole one, or one within `spread` powers of two of 1. */
static double argument(int spread)
{
    static const double special[] = {0, -0.0, 1, -1, 0.5, -2.5, INFINITY, -INFINITY, NAN, 0x1p29, 0x1p-140};
    uint64_t kind = next() % 8, bits = next();
    if (kind < 2)
        return kind ? special[bits % 11] : (int)(bits % 40) - 10;
    bits = (bits & 0x800FFFFFFFFFFFFF) | (1023 - spread + next() % (2 * spread)) << 52;
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static void show(const char *name, int slack, const void *result, int bytes, int is_nan, double x, double y)
{
    unsigned long long bits = 0;
    if (!is_nan)
        memcpy(&bits, result, bytes);
    printf("%s %d %llx %a %a\n", name, slack, is_nan ? 0x5555555555555555 : bits, x, y);
}

#define TRY(real, name, slack, spread, ...)                               \
    for (int call = 0; call < CALLS; call++) {                            \
        volatile real x = argument(spread), y = argument(spread), z = argument(spread); \
        if (call % 2 && #name[1] == 'm' && #name[2] == 'a')               \
            z = -x * y;                                                   \
        real result = name(__VA_ARGS__);                                  \
        show(#name, slack, &result, sizeof result, isnan(result), x, y);  \
    }
#define BOTH(name, slack, spread, ...) \
    TRY(double, name, slack, spread, __VA_ARGS__) TRY(float, name##f, slack, spread, __VA_ARGS__)

int main(void)
{
    BOTH(sin, 1, 40, x) BOTH(cos, 1, 40, x) BOTH(tan, 2, 40, x)
    BOTH(asin, 1, 3, x) BOTH(acos, 1, 3, x) BOTH(atan, 1, 30, x) BOTH(atan2, 2, 30, x, y)
    BOTH(sinh, 2, 10, x) BOTH(cosh, 2, 10, x) BOTH(tanh, 2, 10, x)
    BOTH(asinh, 2, 30, x) BOTH(acosh, 2, 30, x) BOTH(atanh, 2, 3, x)
    BOTH(exp, 1, 10, x) BOTH(exp2, 1, 11, x) BOTH(expm1, 1, 10, x) BOTH(pow, 2, 7, x, y)
    BOTH(log, 1, 100, x) BOTH(log2, 2, 100, x) BOTH(log10, 2, 100, x) BOTH(log1p, 1, 30, x)
    BOTH(cbrt, 3, 100, x) BOTH(hypot, 1, 100, x, y) BOTH(erf, 1, 4, x) BOTH(erfc, 16, 4, x)
    BOTH(tgamma, 8, 5, x)
    BOTH(sqrt, 0, 100, x) BOTH(fmod, 0, 30, x, y) BOTH(remainder, 0, 30, x, y)
    BOTH(floor, 0, 60, x) BOTH(ceil, 0, 60, x) BOTH(trunc, 0, 60, x) BOTH(round, 0, 60, x)
    BOTH(rint, 0, 60, x) BOTH(nearbyint, 0, 60, x) BOTH(copysign, 0, 9, x, y) BOTH(fdim, 0, 9, x, y)
    BOTH(nextafter, 0, 9, x, y) BOTH(logb, 0, 140, x) BOTH(ldexp, 0, 100, x, call * 15 - 1200)
    BOTH(fma, 0, 3, x, y, z) BOTH(fma, 0, 70, x, y, z) BOTH(fma, 0, 1020, x, y, z)
    TRY(double, fma, 0, 20, x * 0x1p-520, y * 0x1p-520, z * 0x1p-1040)
}
