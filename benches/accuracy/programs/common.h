/* What the experiments share. None of it runs while a timer does, apart from TIMED. */
#ifndef COMMON_H
#define COMMON_H

#include <e-lib.h>

/* Core n is at row n / 4, column n % 4 of a Parallella. */
#define AT_CORE(n, offset) ((void *)((0x808u + (n) / 4 * 64 + (n) % 4) << 20 | (offset)))
#define SHARED_MEMORY 0x8f000000u

/* Sets `cycles` to the time of a statement and of the library's calls around it. */
#define TIMED(cycles, statement) \
    do { \
        unsigned before_ = e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX); \
        e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK); \
        statement; \
        cycles = before_ - e_ctimer_stop(E_CTIMER_0); \
    } while (0)

static inline unsigned own_number(void)
{
    return e_group_config.core_row * e_group_config.group_cols + e_group_config.core_col;
}

/* The clock, without the library's cost. Timer 0 must be counting. */
static inline __attribute__((always_inline)) unsigned timer_now(void)
{
    unsigned count;
    __asm__ volatile("movfs %0, ctimer0" : "=r"(count) : : "memory");
    return count;
}

static inline void start_clock(void)
{
    e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);
}

static inline unsigned parse(const char *digits)
{
    unsigned value = 0;
    while (*digits)
        value = 10 * value + (*digits++ - '0');
    return value;
}

/* Prints a result on a line of its own. The C library's output would fill a bank. */
static inline void report(unsigned value)
{
    char line[11], *start = line + sizeof line;
    *--start = '\n';
    do
        *--start = '0' + value % 10;
    while (value /= 10);
    register int file __asm__("r0") = 1, length __asm__("r2") = line + sizeof line - start;
    register char *text __asm__("r1") = start;
    __asm__ volatile("trap 0" : "+r"(file) : "r"(text), "r"(length) : "r3", "memory");
}

#endif
