/* The tier with intrinsics: vectors, in blocks of 4 by 4. Each turn of a loop still waits for its loads. */
#include <myriad.h>

typedef float4 lanes;
enum { WIDTH = 4, STRIPS = 1 };

#include "tasks.h"

static void sub_outer_product(float *c, const float *a, const float *b, int rows, int columns, int depth) {
    for (int column = 0; depth && column < columns; column += 4) {
        for (int row = 0; row < rows; row += 4) {
            float4 sums[4];
            EACH(j, 0, 4) sums[j] = LANES(AT(c, row, column + j));
            for (int k = 0; k < depth; k++) {
                float4 left = LANES(AT(a, row, k)), right = LANES(AT(b, column, k));
                EACH(j, 0, 4) sums[j] -= left * right[j];
            }
            EACH(j, 0, 4) LANES(AT(c, row, column + j)) = sums[j];
        }
    }
}

static void sub_product(float *y, const float *a, const float *x, int rows, int columns) {
    for (int row = 0; row < rows; row += 4) {
        float4 sum = LANES(y + row);
        for (int column = 0; column < columns; column += 4) {
            float4 factors = LANES(x + column);
            EACH(j, 0, 4) sum -= LANES(AT(a, row, column + j)) * factors[j];
        }
        LANES(y + row) = sum;
    }
}

static void sub_transposed_product(float *y, const float *a, const float *x, int rows, int columns) {
    for (int column = 0; rows && column < columns; column += 4) {
        float4 sums[4] = {0}, totals;
        for (int row = 0; row < rows; row += 4)
            EACH(j, 0, 4) sums[j] += LANES(AT(a, row, column + j)) * LANES(x + row);
        EACH(j, 0, 4) totals[j] = myriad_sum(sums[j]);
        LANES(y + column) -= totals;
    }
}
