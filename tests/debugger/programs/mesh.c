/* Four cores: remote stores, DMA, a timer's interrupts, a lock and barriers. */
#include <e-lib.h>
#include <unistd.h>

volatile int mailbox;
volatile unsigned ticks;
unsigned source[16] __attribute__((aligned(8))), copy[16] __attribute__((aligned(8)));
e_mutex_t lock;
volatile int turns;
volatile e_barrier_t arrivals[4];
e_barrier_t *targets[4];

void __attribute__((interrupt)) tick(void) {
    ticks++; /* tick */
    e_ctimer_set(E_CTIMER_0, 700);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);
}

__attribute__((noinline)) unsigned churn(unsigned seed) {
    for (int i = 0; i < 300; i++)
        seed = seed * 1664525 + 1013904223; /* churn */
    return seed;
}

int main(void) {
    unsigned row = e_group_config.core_row, col = e_group_config.core_col, me = 2 * row + col;
    e_barrier_init(arrivals, targets);
    e_irq_attach(E_TIMER0_INT, (sighandler_t)tick);
    e_irq_mask(E_TIMER0_INT, E_FALSE);
    e_irq_global_mask(E_FALSE);
    e_ctimer_set(E_CTIMER_0, 700);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);

    unsigned noise = churn(me); /* work */
    volatile int *box = e_get_global_address(0, 1, (void *)&mailbox);
    if (me == 0)
        *box = 42; /* post */
    while (me == 1 && mailbox == 0) { /* poll */
    }
    e_barrier(arrivals, targets); /* meet */

    source[5] = 100 + me;
    if (me == 2)
        e_dma_copy(e_get_global_address(1, 1, copy), source, sizeof source); /* dma */
    e_mutex_lock(0, 0, &lock);
    volatile int *count = e_get_global_address(0, 0, (void *)&turns);
    char line[] = {'0' + me, ' ', '0' + (*count)++, ' ', 'a' + (noise + ticks) % 26, '\n'};
    write(1, line, sizeof line); /* say */
    while (*count == 0) {
    }
    e_mutex_unlock(0, 0, &lock);
    e_barrier(arrivals, targets);
    e_irq_global_mask(E_TRUE);
    return 0; /* last */
}
