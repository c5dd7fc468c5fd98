/* A three-row filter on vectors of fp32, which does little but load and store. */
#include "common.h"

enum { ROWS = 50, COLUMNS = 32 };
DATA static float4 in[ROWS][COLUMNS], out[ROWS][COLUMNS];

static void prepare(void) {
    for (int i = 0; i < ROWS * COLUMNS * 4; i++) in[i / 4 / COLUMNS][i / 4 % COLUMNS][i % 4] = next_random() % 256;
}

static unsigned turn(unsigned number) {
    for (int row = 1; row < ROWS - 1; row++)
        for (int x = 0; x < COLUMNS; x++) out[row][x] = (in[row - 1][x] + in[row + 1][x]) * 0.25f + in[row][x] * 0.5f;
    return out[1 + number % (ROWS - 2)][3][1];
}
