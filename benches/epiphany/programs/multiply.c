/* Integer multiply: a filter over words, and a multiplicative hash of its output. The Epiphany
   multiplies in its FPU, so the compiler switches that to integer mode and back. */

#include "common.h"

#ifndef ROUNDS
#define ROUNDS 16000
#endif
#define SAMPLES 2048
#define TAPS 16

static uint32_t samples[SAMPLES + TAPS], taps[TAPS];

__attribute__((noinline)) static uint32_t mix(uint32_t hash, uint32_t value) {
    return (hash ^ value) * 16777619u;
}

ROUND uint32_t filter(uint32_t hash) {
    for (int i = 0; i < SAMPLES; i++) {
        uint32_t sum = 0;
        for (int tap = 0; tap < TAPS; tap++)
            sum += samples[i + tap] * taps[tap];
        hash = mix(hash, sum);
    }
    return hash;
}

int main(void) {
    for (int i = 0; i < SAMPLES + TAPS; i++)
        samples[i] = next_random();
    for (int tap = 0; tap < TAPS; tap++)
        taps[tap] = next_random();
    uint32_t hash = 1;
    for (int round = 0; round < ROUNDS; round++)
        hash = filter(hash);
    return report(hash);
}
