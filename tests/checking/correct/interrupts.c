// Correct on 1x2: handlers for a timer, a DMA channel, a neighbour's signal and its message.
#include "../group.h"

volatile unsigned ticks, from[32] = {[31] = 4}, to[32], copied, note, noted, letter[32], heard, ready;
e_dma_desc_t descriptor;

static void __attribute__((interrupt)) on_timer(void)
{
    ticks++;
}

static void __attribute__((interrupt)) on_dma(void)
{
    copied = to[31];
}

static void __attribute__((interrupt)) on_user(void)
{
    noted = note;
}

static void __attribute__((interrupt)) on_message(void)
{
    heard = letter[31];
}

int main(void)
{
    if (SELF == 0) {
        while (!ready)
            continue;
        ON(1, note) = 6;
        e_irq_set(0, 1, E_USER_INT);
        describe_copy(&descriptor, E_DMA_MSGMODE, ON(1, letter), from, 32);
        e_dma_start(&descriptor, E_DMA_0);
        e_dma_wait(E_DMA_0);
        return 0;
    }
    e_irq_attach(E_TIMER0_INT, on_timer), e_irq_mask(E_TIMER0_INT, E_FALSE);
    e_irq_attach(E_DMA0_INT, on_dma), e_irq_mask(E_DMA0_INT, E_FALSE);
    e_irq_attach(E_USER_INT, on_user), e_irq_mask(E_USER_INT, E_FALSE);
    e_irq_attach(E_MESSAGE_INT, on_message), e_irq_mask(E_MESSAGE_INT, E_FALSE);
    ON(0, ready) = 1;
    e_ctimer_set(E_CTIMER_0, 300);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);
    describe_copy(&descriptor, E_DMA_IRQEN, to, from, 32);
    e_dma_start(&descriptor, E_DMA_0);
    while (!ticks || !copied || !noted || !heard)
        continue;
    return copied != 4 || noted != 6 || heard != 4;
}
