/* A SHAVE's tasks, built from the products of one tier.
 *
 * The tier includes this once it has defined `lanes`, which is a float or a vector of WIDTH floats, and
 * STRIPS, the number of those that a triangular solve works on at once. The triangular tasks walk the
 * diagonal in corners of WIDTH by WIDTH. A corner is dealt with in scalars, and the rest by products. */
#pragma once

#include "solver.h"

#define INLINE static inline __attribute__((always_inline))
/* A loop of a constant length, which is unrolled so that its arrays stay in registers. */
#define EACH(index, first, end) _Pragma("unroll") for (int index = first; index < end; index++)
#define AT(tile, row, column) ((tile) + (row) + (column) * SIDE)
#define LANES(address) (*(lanes *)(address))

/* c -= a * transpose(b), where c has so many rows and columns, and a has `depth` columns. */
static void sub_outer_product(float *c, const float *a, const float *b, int rows, int columns, int depth);
/* y -= a * x, and y -= transpose(a) * x, where a has so many rows and columns. */
static void sub_product(float *y, const float *a, const float *x, int rows, int columns);
static void sub_transposed_product(float *y, const float *a, const float *x, int rows, int columns);

typedef struct {
    float at[WIDTH][WIDTH];
} Corner;

INLINE Corner load_corner(const float *from) {
    Corner corner;
    EACH(column, 0, WIDTH) EACH(row, column, WIDTH) corner.at[row][column] = *AT(from, row, column);
    return corner;
}

INLINE void divide_strips(float *block, const Corner *l, const int strips) {
    lanes values[WIDTH][STRIPS];
    EACH(column, 0, WIDTH) EACH(strip, 0, strips)
        values[column][strip] = LANES(AT(block, strip * WIDTH, column));
    EACH(column, 0, WIDTH) EACH(strip, 0, strips) {
        lanes solved = values[column][strip] * l->at[column][column];
        EACH(later, column + 1, WIDTH) values[later][strip] -= solved * l->at[later][column];
        LANES(AT(block, strip * WIDTH, column)) = solved;
    }
}

/* Overwrites WIDTH columns with themselves times the inverse of the corner's transpose. */
INLINE void divide_panel(float *panel, const Corner *l, int rows) {
    int row = 0;
    for (; STRIPS > 1 && row + STRIPS * WIDTH <= rows; row += STRIPS * WIDTH)
        divide_strips(panel + row, l, STRIPS);
    for (; row < rows; row += WIDTH)
        divide_strips(panel + row, l, 1);
}

/* Overwrites a tile on the diagonal with its Cholesky factor. Gives 0 if a pivot is not positive. */
static int potrf(float *tile, int size) {
    for (int at = 0; at < size; at += WIDTH) {
        float *panel = AT(tile, at, at);
        sub_outer_product(panel, tile + at, tile + at, size - at, WIDTH, at);
        Corner l = load_corner(panel);
        EACH(pivot, 0, WIDTH) {
            if (!(l.at[pivot][pivot] > 0))
                return 0;
            l.at[pivot][pivot] = 1 / myriad_sqrt(l.at[pivot][pivot]);
            EACH(row, pivot + 1, WIDTH) l.at[row][pivot] *= l.at[pivot][pivot];
            EACH(column, pivot + 1, WIDTH) EACH(row, column, WIDTH)
                l.at[row][column] -= l.at[row][pivot] * l.at[column][pivot];
            EACH(row, pivot, WIDTH) *AT(panel, row, pivot) = l.at[row][pivot];
        }
        divide_panel(panel + WIDTH, &l, size - at - WIDTH);
    }
    return 1;
}

/* Overwrites a tile with itself times the inverse of the transpose of `diagonal`. */
static void trsm(float *tile, const float *diagonal, int rows) {
    for (int at = 0; at < SIDE; at += WIDTH) {
        sub_outer_product(AT(tile, 0, at), tile, diagonal + at, rows, WIDTH, at);
        Corner l = load_corner(AT(diagonal, at, at));
        divide_panel(AT(tile, 0, at), &l, rows);
    }
}

/* Subtracts a * transpose(a) from the lower triangle of a tile. */
static void syrk(float *tile, const float *a, int size) {
    for (int at = 0; at < size; at += WIDTH)
        sub_outer_product(AT(tile, at, at), a + at, a + at, size - at, WIDTH, SIDE);
}

/* Overwrites WIDTH elements of x with the solution for a corner, or for its transpose. */
INLINE void solve_corner(float *x, const float *corner, const int is_transposed) {
    Corner l = load_corner(corner);
    float values[WIDTH];
    EACH(row, 0, WIDTH) values[row] = x[row];
    EACH(step, 0, WIDTH) {
        int at = is_transposed ? WIDTH - 1 - step : step;
        x[at] = values[at] *= l.at[at][at];
        EACH(later, step + 1, WIDTH) {
            int other = is_transposed ? WIDTH - 1 - later : later;
            values[other] -= values[at] * (is_transposed ? l.at[at][other] : l.at[other][at]);
        }
    }
}

/* SYRVf and SYRVb: the triangular solves with a tile on the diagonal. */
static void syrv_forward(float *x, const float *l, int size) {
    for (int at = 0; at < size; at += WIDTH) {
        /* A tier that works on several strips updates all the rows below, whose sums are independent. */
        if (STRIPS == 1)
            sub_product(x + at, l + at, x, WIDTH, at);
        solve_corner(x + at, AT(l, at, at), 0);
        if (STRIPS > 1)
            sub_product(x + at + WIDTH, AT(l, at + WIDTH, at), x + at, size - at - WIDTH, WIDTH);
    }
}

static void syrv_backward(float *x, const float *l, int size) {
    for (int at = size - WIDTH; at >= 0; at -= WIDTH) {
        sub_transposed_product(x + at, AT(l, at + WIDTH, at), x + at + WIDTH, size - at - WIDTH, WIDTH);
        solve_corner(x + at, AT(l, at, at), 1);
    }
}

static int factor_tile(Task task) {
    int row = task.row, column = task.column, rows = extent(row);
    float *tile = factor.tiles[row][column];
    if (task.first == task.end && row == column)
        return potrf(tile, rows);
    if (task.first == task.end)
        trsm(tile, factor.tiles[column][column], rows);
    for (int k = task.first; k < task.end; k++) {
        if (row == column)
            syrk(tile, factor.tiles[row][k], rows);
        else
            sub_outer_product(tile, factor.tiles[row][k], factor.tiles[column][k], rows, SIDE, SIDE);
    }
    return 1;
}

/* The backward pass counts its segments from the last. */
static void substitute(Task task) {
    int is_forward = task.pass == FORWARD, last = factor.count - 1;
    int own = is_forward ? task.column : last - task.column, size = extent(own);
    float *y = factor.vector + own * SIDE;
    if (task.first == task.end && is_forward)
        syrv_forward(y, factor.tiles[own][own], size);
    else if (task.first == task.end)
        syrv_backward(y, factor.tiles[own][own], size);
    for (int k = task.first; k < task.end; k++) {
        int other = is_forward ? k : last - k;
        const float *x = factor.vector + other * SIDE;
        if (is_forward)
            sub_product(y, factor.tiles[own][other], x, size, SIDE);
        else
            sub_transposed_product(y, factor.tiles[other][own], x, extent(other), size);
    }
}

void serve(void) {
    int self = myriad_shave_index();
    for (Task task; (task.word = myriad_receive(self)) != STOP;) {
        int is_positive = task.pass == FACTOR ? factor_tile(task) : (substitute(task), 1);
        myriad_send(REPORTS, is_positive ? self : self + FAILED);
    }
}
