/* The shape of a bytecode interpreter: a switch over 80 small functions, of which USED are run. */

#include "../../epiphany/programs/common.h"

#ifndef USED
#define USED 4
#endif

static volatile uint32_t cells[128];
static uint8_t program[80];

#define DEFINE(n)                                                                                  \
    ROUND void operation##n(void) {                                                                \
        _Pragma("GCC unroll 6") for (int i = 0; i < 6; i++) cells[i] += cells[i + n] ^ n;          \
    }
#define CASE(n)                                                                                    \
    case n:                                                                                        \
        operation##n();                                                                            \
        cells[n] += step;                                                                          \
        break;
#define TEN(X, t) X(t##0) X(t##1) X(t##2) X(t##3) X(t##4) X(t##5) X(t##6) X(t##7) X(t##8) X(t##9)
#define ALL(X) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) TEN(X, 8)

ALL(DEFINE)

int main(void) {
    for (int step = 0; step < 80; step++)
        program[step] = 10 + step * 37 % USED;
    for (int round = 0; round < 300000; round++)
        for (int step = 0; step < 80; step++)
            switch (program[step]) { ALL(CASE) }
    return report(cells[0]);
}
