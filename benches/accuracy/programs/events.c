/* P3 and P4: a filter run from external memory, once for each kind of timer event; then a sleep. */
#include "common.h"

enum { TAPS = 16, SAMPLES = 32, AT_ONCE = 8 };

float weights[TAPS] = {1, 2, 3, 4, 5, 6, 7, 8, 8, 7, 6, 5, 4, 3, 2, 1};
float input[SAMPLES] SECTION(".data_bank3"), output[SAMPLES] SECTION(".data_bank3");

#define EACH_OUTPUT(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7)

/* The history is kept twice over, so that any 16 samples in a row lie side by side. */
unsigned __attribute__((noinline)) filter(float *from, float *to, e_ctimer_config_t event)
{
    float taps[TAPS], history[2 * TAPS], sums[AT_ONCE];
    for (int tap = 0; tap < TAPS; tap++) {
        taps[tap] = weights[tap];
        history[tap] = history[TAPS + tap] = 0;
    }
    e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX);
    e_ctimer_start(E_CTIMER_0, event);
    unsigned before = e_ctimer_get(E_CTIMER_0);
    for (int block = 0; block < SAMPLES; block += TAPS) {
        for (int at = 0; at < TAPS; at += AT_ONCE) {
#define TAKE(n) history[at + n] = history[TAPS + at + n] = from[block + at + n], sums[n] = 0;
#define ACCUMULATE(n) sums[n] += taps[tap] * history[at + 1 + tap + n];
#define GIVE(n) to[block + at + n] = sums[n];
            EACH_OUTPUT(TAKE)
            for (int tap = 0; tap < TAPS; tap++) {
                EACH_OUTPUT(ACCUMULATE)
            }
            EACH_OUTPUT(GIVE)
        }
    }
    unsigned after = e_ctimer_get(E_CTIMER_0);
    e_ctimer_stop(E_CTIMER_0);
    return before - after;
}

unsigned __attribute__((noinline)) sleep_until_timer(void)
{
    const unsigned rti = 0x01d2;
    *(volatile unsigned *)(4 * E_TIMER1_INT) = rti;
    e_ctimer_set(E_CTIMER_1, 100000);
    e_ctimer_start(E_CTIMER_1, E_CTIMER_CLK);
    e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_IDLE);
    unsigned before = e_ctimer_get(E_CTIMER_0);
    __asm__ volatile("idle");
    return before - e_ctimer_get(E_CTIMER_0);
}

int main(void)
{
    static const e_ctimer_config_t events[] = {
        E_CTIMER_CLK,       E_CTIMER_IDLE,      E_CTIMER_IALU_INST,
        E_CTIMER_FPU_INST,  E_CTIMER_DUAL_INST, E_CTIMER_E1_STALLS,
        E_CTIMER_RA_STALLS, E_CTIMER_EXT_FETCH_STALLS, E_CTIMER_EXT_LOAD_STALLS,
    };
    input[0] = 1;
    for (unsigned i = 0; i < sizeof events / sizeof *events; i++)
        report(filter(input, output, events[i]));
    e_irq_global_mask(E_FALSE);
    e_irq_mask(E_TIMER1_INT, E_FALSE);
    report(sleep_until_timer());
    return 0;
}
