/* The tier that is scheduled by hand. Each block is as large as the 32 vector registers allow, and each
 * inner loop is pipelined, so the next turn's loads issue beside this turn's arithmetic. */
#include <myriad.h>

typedef float4 lanes;
enum { WIDTH = 4, STRIPS = 4 };

#include "tasks.h"

/* Asks for a loop to be pipelined, without unrolling it. */
#define PIPELINED _Pragma("clang loop pipeline_initiation_interval(1)")

/* With four strips the vector unit never waits. That takes 16 sums, and 5 operands for each turn. */
INLINE void update_block(float *c, const float *a, const float *b, int depth, const int strips) {
    float4 sums[4][STRIPS];
    EACH(j, 0, 4) EACH(i, 0, strips) sums[j][i] = LANES(AT(c, 4 * i, j));
    PIPELINED for (int k = 0; k < depth; k++) {
        float4 right = LANES(AT(b, 0, k));
        EACH(i, 0, strips) {
            float4 left = LANES(AT(a, 4 * i, k));
            EACH(j, 0, 4) sums[j][i] -= left * right[j];
        }
    }
    EACH(i, 0, strips) EACH(j, 0, 4) LANES(AT(c, 4 * i, j)) = sums[j][i];
}

static void sub_outer_product(float *c, const float *a, const float *b, int rows, int columns, int depth) {
    for (int column = 0; depth > 0 && column < columns; column += 4) {
        if (rows == 16)
            update_block(AT(c, 0, column), a, b + column, depth, 4);
        else if (rows == 12)
            update_block(AT(c, 0, column), a, b + column, depth, 3);
        else if (rows == 8)
            update_block(AT(c, 0, column), a, b + column, depth, 2);
        else
            update_block(AT(c, 0, column), a, b + column, depth, 1);
    }
}

/* A product with a vector uses each element once, so the best that it can do is one load a cycle. */
INLINE void along_rows(float *y, const float *a, const float *x, int columns, const int strips) {
    float4 sums[STRIPS];
    EACH(i, 0, strips) sums[i] = LANES(y + 4 * i);
    PIPELINED for (int column = 0; column < columns; column += 4) {
        float4 factors = LANES(x + column);
        EACH(j, 0, 4) EACH(i, 0, strips) sums[i] -= LANES(AT(a, 4 * i, column + j)) * factors[j];
    }
    EACH(i, 0, strips) LANES(y + 4 * i) = sums[i];
}

static void sub_product(float *y, const float *a, const float *x, int rows, int columns) {
    if (rows == 16)
        along_rows(y, a, x, columns, 4);
    else if (rows == 12)
        along_rows(y, a, x, columns, 3);
    else if (rows == 8)
        along_rows(y, a, x, columns, 2);
    else if (rows == 4)
        along_rows(y, a, x, columns, 1);
}

INLINE void down_columns(float *y, const float *a, const float *x, int rows, const int columns) {
    float4 sums[8] = {0};
    PIPELINED for (int row = 0; row < rows; row += 4) {
        float4 factors = LANES(x + row);
        EACH(j, 0, columns) sums[j] += LANES(AT(a, row, j)) * factors;
    }
    float totals[8];
    EACH(j, 0, columns) totals[j] = y[j] - myriad_sum(sums[j]);
    EACH(j, 0, columns) y[j] = totals[j];
}

static void sub_transposed_product(float *y, const float *a, const float *x, int rows, int columns) {
    int column = 0;
    for (; rows > 0 && column + 8 <= columns; column += 8)
        down_columns(y + column, AT(a, 0, column), x, rows, 8);
    if (rows > 0 && column < columns)
        down_columns(y + column, AT(a, 0, column), x, rows, 4);
}
