/* A4: the forces among 1024 bodies, which travel round a ring of 16 cores. Prints the cycles. */
#include "ring.h"

enum { BODIES = 64, AT_ONCE = 4 };

typedef struct {
    float x, y, z, mass;
} Body;

Body own[BODIES] SECTION(".data_bank1"), visitors[BODIES] SECTION(".data_bank2");
Body forces[BODIES] SECTION(".data_bank1");
Ring ring SECTION(".data_bank3");

#define UNROLLED _Pragma("GCC unroll 4") for

/* A guess from the bits of the exponent, and one Newton step. */
static inline float inverse_root(float x)
{
    union {
        float value;
        unsigned bits;
    } guess = {x};
    guess.bits = 0x5f3759df - (guess.bits >> 1);
    return guess.value * (1.5f - 0.5f * x * guess.value * guess.value);
}

/* Four bodies at once, so that their chains of dependent operations interleave. */
static void __attribute__((noinline)) attract(void)
{
    for (int first = 0; first < BODIES; first += AT_ONCE) {
        Body sums[AT_ONCE];
        UNROLLED (int i = 0; i < AT_ONCE; i++)
            sums[i] = forces[first + i];
        for (const Body *other = visitors; other != visitors + BODIES; other++) {
            UNROLLED (int i = 0; i < AT_ONCE; i++) {
                const Body *body = &own[first + i];
                float x = other->x - body->x, y = other->y - body->y, z = other->z - body->z;
                float nearness = inverse_root(0.01f + x * x + y * y + z * z);
                float pull = other->mass * nearness * (nearness * nearness);
                sums[i].x += pull * x, sums[i].y += pull * y, sums[i].z += pull * z;
            }
        }
        UNROLLED (int i = 0; i < AT_ONCE; i++)
            forces[first + i] = sums[i];
    }
}

int main(void)
{
    for (int i = 0; i < BODIES; i++)
        own[i] = visitors[i] = (Body){i, own_number(), 1, 1};
    unsigned cycles;
    TIMED(cycles, for (int step = 0; step < 16; step++) {
        attract();
        pass_on(&ring, E_GROUP_WRAP, visitors, sizeof visitors);
    });
    if (own_number() == 0)
        report(cycles);
    return 0;
}
