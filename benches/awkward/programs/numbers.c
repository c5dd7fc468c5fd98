/* A polynomial in the type NUMBER. The chip computes `double` and `uint64_t` in software. */

#include "../../epiphany/programs/common.h"

#ifndef NUMBER
#define NUMBER float
#define ROUNDS 2000000
#endif

static NUMBER terms[32];

ROUND NUMBER evaluate(NUMBER x) {
    NUMBER sum = 0;
    for (int i = 0; i < 32; i++)
        sum = sum * x + terms[i];
    return sum;
}

int main(void) {
    for (int i = 0; i < 32; i++)
        terms[i] = (int)(next_random() >> 24) - 128;
    NUMBER total = 0;
    for (int round = 0; round < ROUNDS; round++)
        total += evaluate((NUMBER)(round & 255) / 64);
    return report(total != 0);
}
