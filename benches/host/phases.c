/* Goes through twelve long functions, meets the other cores at a barrier, and does so again, as
   often as the host has asked. Any work that the simulator does for each piece of code shows here. */
#include <e-lib.h>

#define PHASE(n)                                                            \
    static __attribute__((noinline)) void phase##n(void)                    \
    {                                                                       \
        _Pragma("GCC unroll 48") for (int index = 0; index < 48; index++)   \
            data[index] += data[index + n] ^ n;                             \
    }

static volatile e_barrier_t barriers[16];
static volatile e_barrier_t *targets[16];
static volatile unsigned data[64];

PHASE(1) PHASE(2) PHASE(3) PHASE(4) PHASE(5) PHASE(6)
PHASE(7) PHASE(8) PHASE(9) PHASE(10) PHASE(11) PHASE(12)

static void (*volatile phases[])(void) = {phase1, phase2, phase3, phase4,  phase5,  phase6,
                                          phase7, phase8, phase9, phase10, phase11, phase12};

int main(void)
{
    volatile unsigned *shared = (volatile unsigned *)0x8f000000;
    e_barrier_init(barriers, targets);
    for (unsigned rounds = shared[1]; rounds > 0; rounds--) {
        for (int phase = 0; phase < 12; phase++)
            phases[phase]();
        e_barrier(barriers, targets);
    }
    shared[0] = *(volatile unsigned *)0x6000 = 1;
    return 0;
}
