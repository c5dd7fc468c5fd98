/* A product of a matrix and a vector in scalar fp16. */
#include "common.h"

enum { N = 96 };
DATA static half matrix[N][N], in[N], out[N];

static void prepare(void) {
    for (int i = 0; i < N * N; i++) matrix[i / N][i % N] = (half)(next_random() % 64 / 64.0f);
    for (int i = 0; i < N; i++) in[i] = (half)(next_random() % 64 / 8.0f);
}

static unsigned turn(unsigned number) {
    for (int i = 0; i < N; i++) {
        half sum = 0;
        for (int k = 0; k < N; k++) sum += matrix[i][k] * in[k];
        out[i] = sum;
    }
    return (float)out[number % N];
}
