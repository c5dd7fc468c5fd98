/* X4 and X5: 16 cores filter a square picture of SIDE x SIDE words in external memory. The argument
   is `invert` or `sobel`. Built without optimisation, so the form of each statement matters. */
#include "common.h"

enum { SHARE = SIDE * SIDE / 16 };
#define PICTURE ((int *)SHARED_MEMORY)
#define RESULT ((int *)(SHARED_MEMORY + 0x400000))

volatile e_barrier_t flags[16], *targets[16];

static void invert(int core)
{
    for (int i = 0; i < SHARE; i++) {
        int *from = PICTURE + SHARE * core + i, *to = RESULT + SHARE * core + i;
        *to = 255 - *from;
    }
}

/* The edge strength at column x, between columns `west` and `east`. */
#define EDGE(west, x, east) \
    do { \
        int down = __builtin_abs(above[west] - below[west] + 2 * above[x] - 2 * below[x] + \
                                 above[east] - below[east]); \
        int across = __builtin_abs(above[east] - above[west] + 2 * level[east] - 2 * level[west] + \
                                   below[east] - below[west]); \
        int *to = RESULT + SHARE * core + SIDE * row + x; \
        *to = (down + across) / 8; \
    } while (0)

/* Three rows are kept. For each row of results they move up, and the lowest is loaded. */
static void sobel(int core)
{
    int above[SIDE], level[SIDE], below[SIDE];
    for (int x = 0; x < SIDE; x++) {
        int *from = PICTURE + SHARE * core + x;
        below[x] = *from;
        level[x] = core == 0 ? below[x] : from[-SIDE];
    }
    for (int row = 0; row < SIDE / 16; row++) {
        for (int x = 0; x < SIDE; x++) {
            above[x] = level[x];
            level[x] = below[x];
            if (core != 15 || row != SIDE / 16 - 1) {
                int *from = PICTURE + SHARE * core + SIDE * (row + 1) + x;
                below[x] = *from;
            }
        }
        EDGE(0, 0, 1);
        for (int x = 1; x < SIDE - 1; x++)
            EDGE(x - 1, x, x + 1);
        EDGE(SIDE - 2, SIDE - 1, SIDE - 1);
    }
}

int main(int count, char **arguments)
{
    unsigned cycles, self = own_number();
    TIMED(cycles, {
        e_barrier_init(flags, targets);
        (arguments[count - 1][0] == 'i' ? invert : sobel)(self);
        e_barrier(flags, targets);
    });
    if (self == 0)
        report(cycles);
    return 0;
}
