/* Bytes: the sieve of Eratosthenes. */

#include "common.h"

#ifndef ROUNDS
#define ROUNDS 24000
#endif
#define LIMIT 16384

static uint8_t composite[LIMIT];

ROUND uint32_t count_primes(int limit) {
    uint32_t count = 0;
    for (int i = 0; i < limit; i++)
        composite[i] = 0;
    for (int i = 2; i < limit; i++) {
        if (composite[i])
            continue;
        count++;
        for (int multiple = i + i; multiple < limit; multiple += i)
            composite[multiple] = 1;
    }
    return count;
}

int main(void) {
    uint32_t sum = 0;
    for (int round = 0; round < ROUNDS; round++)
        sum += count_primes(LIMIT - (round & 63));
    return report(sum);
}
