/* A hash of a table. The linker script says where the code lies, and PLACE where the table does.
   With TICK, a timer interrupts it every so many cycles. */

#include <e-lib.h>

#include "../../epiphany/programs/common.h"

#ifndef ROUNDS
#define ROUNDS 400000
#endif
#ifndef PLACE
#define PLACE local
#endif

uint32_t local[256];

ROUND uint32_t hash(const uint32_t *table, uint32_t sum) {
    for (int i = 0; i < 256; i++)
        sum = (sum << 5 ^ sum >> 3) + table[i];
    return sum;
}

/* A place for a breakpoint. */
void unreached(void) {}

#ifdef TICK
static void __attribute__((interrupt)) tick(void) {
    __asm__ volatile("movts ctimer0, %0" ::"r"(TICK));
}
#endif

int main(void) {
#ifdef TICK
    e_irq_attach(E_TIMER0_INT, tick);
    e_irq_mask(E_TIMER0_INT, E_FALSE);
    e_irq_global_mask(E_FALSE);
    e_ctimer_set(E_CTIMER_0, TICK);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);
#endif
    uint32_t sum = 1;
    for (int round = 0; round < ROUNDS; round++)
        sum = hash((const uint32_t *)PLACE, sum);
    return report(sum);
}
