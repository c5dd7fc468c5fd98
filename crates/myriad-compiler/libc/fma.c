/* Multiplying and adding with one rounding. newlib's versions round twice. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef unsigned _BitInt(128) wide;

float fmaf(float x, float y, float z)
{
    double product = (double)x * y;
    union { double value; uint64_t bits; } sum = {product + z};
    double part = sum.value - product, error = (product - (sum.value - part)) + (z - part);
    /* An inexact sum is made odd, which keeps the second rounding from seeing a false tie. */
    if (isfinite(sum.value) && error != 0 && sum.bits % 2 == 0)
        sum.bits += (error > 0) == (sum.value > 0) ? 1 : -1;
    return sum.value;
}

/* A finite number's magnitude, as an integer of 53 bits times two to the power of `*exponent`. */
static uint64_t unpack(double x, int *exponent)
{
    uint64_t digits = __builtin_fabs(frexp(x, exponent)) * 0x1p53;
    *exponent -= 53;
    return digits;
}

/* A right shift whose lowest bit is set if any set bit was lost. */
static wide shift_sticky(wide number, int count)
{
    return count > 127 ? number != 0 : number >> count | (number >> count << count != number);
}

double fma(double x, double y, double z)
{
    if (!isfinite(x) || !isfinite(y) || x == 0 || y == 0)
        return x * y + z;
    if (!isfinite(z))
        return z;
    if (z == 0)
        return x * y;
    /* Both terms are put just below bit 126, and the lesser is then shifted down. */
    int ex, ey, ez;
    wide product = (wide)unpack(x, &ex) * unpack(y, &ey) << 20, addend = (wide)unpack(z, &ez) << 73;
    int ep = ex + ey - 20, ea = ez - 73, exponent = ep > ea ? ep : ea;
    product = shift_sticky(product, exponent - ep), addend = shift_sticky(addend, exponent - ea);
    bool is_negative = (x < 0) != (y < 0), are_opposed = is_negative != (z < 0);
    wide sum = !are_opposed ? product + addend : product > addend ? product - addend : addend - product;
    if (sum == 0)
        return 0;
    is_negative ^= are_opposed && addend > product;

    uint64_t high = sum >> 64;
    int length = high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll(sum);
    int excess = length - 53 > -1074 - exponent ? length - 53 : -1074 - exponent;
    /* Two bits stay below the result's last, for rounding to the nearest even number. */
    uint64_t digits = excess >= 2 ? shift_sticky(sum, excess - 2) : sum << (2 - excess);
    digits = (digits + 1 + (digits >> 2 & 1)) >> 2;
    return scalbn(is_negative ? -(double)digits : (double)digits, exponent + excess);
}
