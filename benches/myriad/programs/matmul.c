/* A product of scalar fp32 matrices. */
#include "common.h"

enum { N = 50 };
DATA static float a[N][N], b[N][N], c[N][N];

static void prepare(void) {
    for (int i = 0; i < N * N; i++) {
        a[i / N][i % N] = next_random() % 64 / 8.0f;
        b[i / N][i % N] = next_random() % 64 / 8.0f;
    }
}

static unsigned turn(unsigned number) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            float sum = 0;
            for (int k = 0; k < N; k++) sum += a[i][k] * b[k][j];
            c[i][j] = sum;
        }
    return c[number % N][7];
}
