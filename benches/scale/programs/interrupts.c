/* Interrupts to busy cores. After each scrap of work, a core interrupts its neighbour. */

#include "group.h"

static volatile uint32_t heard;

static void __attribute__((interrupt)) hear(void) {
    heard++;
}

int main(void) {
    volatile uint32_t *doorbell = (uint32_t *)(neighbour(EAST) + E_REG_ILATST);
    uint32_t sum = 0;
    seed();
    e_irq_attach(E_USER_INT, hear);
    e_irq_mask(E_USER_INT, E_FALSE);
    e_irq_global_mask(E_FALSE);
    for (int round = 0; round < ROUNDS; round++) {
        for (unsigned left = 32 + (next_random() & 127); left > 0; left--)
            sum += next_random();
        *doorbell = 1 << E_USER_INT;
        sum += heard;
    }
    e_irq_global_mask(E_TRUE);
    return report_sum(sum);
}
