/* Compact 64-bit division for the C library, whose printf would otherwise bring in 3.7 KB of
   libgcc. A program's own divisions still find libgcc's, which comes earlier in the link. Each L_
   block becomes one member of libepiphany.a. */

#include <stdint.h>

#define SYSTEM __attribute__((section("libgloss_epiphany")))

uint64_t __compact_divide(uint64_t dividend, uint64_t divisor, uint64_t *remainder);

#ifdef L_compact_divide
SYSTEM uint64_t __compact_divide(uint64_t dividend, uint64_t divisor, uint64_t *remainder)
{
    if ((dividend | divisor) >> 32 == 0) {
        *remainder = (uint32_t)dividend % (uint32_t)divisor;
        return (uint32_t)dividend / (uint32_t)divisor;
    }
    /* The quotient's bits enter the dividend from the right as its own leave at the left. */
    uint64_t rest = 0;
    for (int bits = 64; bits > 0; bits--) {
        rest = rest << 1 | dividend >> 63;
        dividend <<= 1;
        if (rest >= divisor) {
            rest -= divisor;
            dividend |= 1;
        }
    }
    *remainder = rest;
    return dividend;
}
#endif

#ifdef L_quotient
SYSTEM uint64_t __udivdi3(uint64_t dividend, uint64_t divisor)
{
    uint64_t remainder;
    return __compact_divide(dividend, divisor, &remainder);
}
#endif

#ifdef L_remainder
SYSTEM uint64_t __umoddi3(uint64_t dividend, uint64_t divisor)
{
    uint64_t remainder;
    __compact_divide(dividend, divisor, &remainder);
    return remainder;
}
#endif
