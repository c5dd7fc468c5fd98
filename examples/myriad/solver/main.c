/* Solves A x = b to fp64 accuracy, as Szydzik's poster does: the SHAVEs factor A in fp32, and the LEON
 * corrects x from residuals in fp64. Run it with scheduler.c and one tier of kernels:
 *
 *     corefield run main.c scheduler.c scheduled.c --machine myriad1 --dir . -- [ORDER [X.txt]]
 *
 * A is Lehmer's matrix, min(i, j) / max(i, j), and b is a vector of ones. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "solver.h"

enum { MAX_CORRECTIONS = 30, SLICE_BYTES = 81 * 1024 };

MYRIAD_CMX Factor factor;
static MYRIAD_CMX double x[MAX_ORDER], b[MAX_ORDER], r[MAX_ORDER];
static MYRIAD_CMX double *rows[MAX_ORDER];
static int n;

static void fail(const char *why) {
    fprintf(stderr, "solver: %s\n", why);
    exit(1);
}

/* Each SHAVE lends most of its slice of CMX. The rows and the tiles are dealt round those, so that
 * tasks which run together seldom share a port. */
static MYRIAD_LOCAL char room[SLICE_BYTES] __attribute__((aligned(16)));
static char *rooms[REPORTS];
static int taken[REPORTS];

static void lend_room(void) { rooms[myriad_shave_index()] = room; }

static void *take(int number, int bytes) {
    int slice = number % myriad_shave_count();
    taken[slice] += bytes;
    if (taken[slice] > SLICE_BYTES)
        fail("the system does not fit in CMX");
    return rooms[slice] + taken[slice] - bytes;
}

static void make_system(void) {
    if (myriad_shave_count() > REPORTS)
        fail("there are more SHAVEs than mailboxes");
    for (int shave = 0; shave < myriad_shave_count(); shave++) {
        swcStartShaveCC(shave, lend_room, "");
        swcWaitShave(shave);
    }
    factor.order = (n + 3) / 4 * 4;
    factor.count = (n + SIDE - 1) / SIDE;
    for (int i = 0; i < n; i++) {
        rows[i] = take(i, factor.order * sizeof(double));
        for (int j = 0; j < n; j++)
            rows[i][j] = i < j ? (i + 1.0) / (j + 1.0) : (j + 1.0) / (i + 1.0);
        b[i] = 1;
    }
    for (int column = 0, number = 0; column < factor.count; column++)
        for (int row = column; row < factor.count; row++)
            factor.tiles[row][column] = take(number++, SIDE * SIDE * sizeof(float));
}

/* The greatest sum of the magnitudes in a row. */
static double matrix_norm(void) {
    double norm = 0;
    for (int i = 0; i < n; i++) {
        double sum = 0;
        for (int j = 0; j < n; j++)
            sum += fabs(rows[i][j]);
        norm = sum > norm ? sum : norm;
    }
    return norm;
}

/* The greatest magnitude, or NaN if there is one. */
static double vector_norm(const double *vector) {
    double norm = 0;
    for (int i = 0; i < n; i++)
        norm = fabs(vector[i]) > norm || isnan(vector[i]) ? fabs(vector[i]) : norm;
    return norm;
}

/* Rounds the lower triangle to tiles, from the top of each corner of 4 by 4 on the diagonal. */
static void round_matrix(void) {
    for (int j = 0; j < factor.order; j++) {
        for (int row = j / SIDE; row < factor.count; row++) {
            float *column = factor.tiles[row][j / SIDE] + j % SIDE * SIDE;
            int top = row * SIDE, end = top + extent(row), i = myriad_max(top, j - j % 4);
            for (int last = j < n ? myriad_min(end, n) : 0; i < last; i++)
                column[i - top] = (float)rows[j][i];
            for (; i < end; i++)
                column[i - top] = i == j;
        }
    }
}

/* r = b - A x. Each row is summed in short runs, which keeps its rounding error below the limit. */
static void form_residual(void) {
    for (int i = 0; i < n; i++) {
        double sum = 0;
        for (int first = 0; first < n; first += 16) {
            double run = 0;
            for (int j = first, end = myriad_min(first + 16, n); j < end; j++)
                run += rows[i][j] * x[j];
            sum += run;
        }
        r[i] = b[i] - sum;
    }
}

enum Phase { NORM, ROUNDING, SPOTRF, SPOTRS, RESIDUALS, VECTORS, PHASES };
static u64 cycles[PHASES], phase_start;

static void end_phase(enum Phase phase) {
    u64 now = myriad_cycles();
    cycles[phase] += now - phase_start;
    phase_start = now;
}

/* Adds to x the fp32 solution for that right-hand side. */
static void correct(const double *right) {
    for (int i = 0; i < factor.order; i++)
        factor.vector[i] = i < n ? (float)right[i] : 0;
    end_phase(VECTORS);
    run_passes(FORWARD, BACKWARD);
    end_phase(SPOTRS);
    for (int i = 0; i < n; i++)
        x[i] += factor.vector[i];
    end_phase(VECTORS);
}

static void report(int corrections, double error, double limit) {
    static const char *const names[] = {"norm of A", "rounding", "SPOTRF", "SPOTRS", "residuals", "vectors"};
    printf("order           %d\ncorrections     %d\n", n, corrections);
    printf("backward error  %.1e (limit %.1e)\n", error, limit);
    u64 total = 0;
    for (int phase = 0; phase < PHASES; phase++) {
        printf("%-16s%llu cycles\n", names[phase], (unsigned long long)cycles[phase]);
        total += cycles[phase];
    }
    printf("whole solve     %llu cycles\n", (unsigned long long)total);
}

static void write_solution(const char *path) {
    FILE *file = fopen(path, "w");
    for (int i = 0; file && i < n; i++)
        fprintf(file, "%.17g\n", x[i]);
    if (!file || fclose(file) != 0)
        fail("cannot write the solution");
}

int main(int argc, char **argv) {
    n = argc > 1 ? atoi(argv[1]) : 150;
    if (n < 1 || n > MAX_ORDER)
        fail("the order must be from 1 to 256");
    make_system();

    phase_start = myriad_cycles();
    double norm = matrix_norm(), limit = sqrt(n) * 0x1p-53, error;
    end_phase(NORM);
    round_matrix();
    end_phase(ROUNDING);
    if (!run_passes(FACTOR, FACTOR))
        fail("the matrix is not positive definite in fp32");
    end_phase(SPOTRF);
    int corrections = 0;
    for (;; corrections++) {
        correct(corrections ? r : b);
        form_residual();
        end_phase(RESIDUALS);
        error = vector_norm(r) / (norm * vector_norm(x));
        end_phase(VECTORS);
        if (error <= limit)
            break;
        if (corrections == MAX_CORRECTIONS)
            fail("refinement does not reach the limit on the backward error");
    }

    report(corrections, error, limit);
    if (argc > 2)
        write_solution(argv[2]);
    return 0;
}
