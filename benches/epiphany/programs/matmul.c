/* Float: a matrix product. The entries are small whole numbers, so every sum is exact, with or
   without a fused multiply-add. */

#include "common.h"

#ifndef ROUNDS
#define ROUNDS 6000
#endif
#define SIDE 40

static float a[SIDE][SIDE], b[SIDE][SIDE], c[SIDE][SIDE];

ROUND void multiply(void) {
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) {
            float sum = 0;
            for (int k = 0; k < SIDE; k++)
                sum += a[i][k] * b[k][j];
            c[i][j] = sum;
        }
}

int main(void) {
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) {
            a[i][j] = (int)(next_random() & 255) - 100;
            b[i][j] = (int)(next_random() & 255) - 100;
        }
    uint32_t sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        a[round & 31][7] += 1;
        multiply();
        sum += (int)c[round & 31][3];
    }
    return report(sum);
}
