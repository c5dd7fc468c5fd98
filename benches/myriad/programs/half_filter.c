/* A filter of four taps on vectors of fp16. The host has it written with F16C's intrinsics, since
 * GCC would otherwise convert one lane at a time. */
#include "common.h"

enum { N = 2048, TAPS = 4 };
DATA static half8 in[N + TAPS], out[N], taps[TAPS];

#ifdef __F16C__
#include <immintrin.h>

static inline __m256 widen(half8 lanes) { return _mm256_cvtph_ps((__m128i)lanes); }
static inline half8 narrow(__m256 lanes) { return (half8)_mm256_cvtps_ph(lanes, 0); }
static inline half8 add_product(half8 sum, half8 a, half8 b) {
    return narrow(widen(sum) + widen(narrow(widen(a) * widen(b))));
}
#else
static inline half8 add_product(half8 sum, half8 a, half8 b) { return sum + a * b; }
#endif

static void prepare(void) {
    for (int i = 0; i < (N + TAPS) * 8; i++) in[i / 8][i % 8] = (half)(next_random() % 1024 / 4.0f);
    for (int i = 0; i < TAPS * 8; i++) taps[i / 8][i % 8] = (half)(next_random() % 64 / 64.0f);
}

static unsigned turn(unsigned number) {
    for (int i = 0; i < N; i++) {
        half8 sum = {0};
        for (int tap = 0; tap < TAPS; tap++) sum = add_product(sum, in[i + tap], taps[tap]);
        out[i] = sum;
    }
    return (float)out[number % N][5];
}
