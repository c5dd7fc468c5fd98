/* The naive tier: plain loops on scalars. Every multiply-add waits for its loads. */
typedef float lanes;
enum { WIDTH = 1, STRIPS = 1 };

#include "tasks.h"

static void sub_outer_product(float *c, const float *a, const float *b, int rows, int columns, int depth) {
    for (int column = 0; column < columns; column++) {
        for (int row = 0; row < rows; row++) {
            float sum = *AT(c, row, column);
            for (int k = 0; k < depth; k++)
                sum -= *AT(a, row, k) * *AT(b, column, k);
            *AT(c, row, column) = sum;
        }
    }
}

static void sub_product(float *y, const float *a, const float *x, int rows, int columns) {
    for (int row = 0; row < rows; row++) {
        float sum = y[row];
        for (int column = 0; column < columns; column++)
            sum -= *AT(a, row, column) * x[column];
        y[row] = sum;
    }
}

static void sub_transposed_product(float *y, const float *a, const float *x, int rows, int columns) {
    for (int column = 0; column < columns; column++) {
        float sum = 0;
        for (int row = 0; row < rows; row++)
            sum += *AT(a, row, column) * x[row];
        y[column] -= sum;
    }
}
