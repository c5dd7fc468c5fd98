/* Timers, interrupts, registers and DMA on one core. */
#include <machine/epiphany_config.h>
#include <signal.h>
#include <string.h>

#include "expect.h"

#ifndef HANDLER_WORDS
#define HANDLER_WORDS 1
#endif

static volatile int ticks, signalled, user_interrupts;

/* With a parameter, as was usual up to eSDK 2015.1. */
__attribute__((interrupt)) static void on_timer(int unused)
{
    ticks++;
}

/* Upstream GCC lays a handler's variables over the registers that it has saved. */
__attribute__((interrupt("swi"))) void on_user_interrupt(void)
{
    volatile int locals[HANDLER_WORDS];
    for (int i = 0; i < HANDLER_WORDS; i++)
        locals[i] = -1;
    user_interrupts -= locals[0];
}

static void on_signal(int number)
{
    signalled = number;
}

static unsigned char from[64] ALIGN(8), to[64] ALIGN(8);
static e_dma_desc_t first, second;

int main(void)
{
    e_ctimer_set(E_CTIMER_1, E_CTIMER_MAX);
    e_ctimer_start(E_CTIMER_1, E_CTIMER_CLK);
    e_irq_attach(E_TIMER0_INT, on_timer);
    e_irq_mask(E_TIMER0_INT, E_FALSE);
    e_wait(E_CTIMER_0, 5000);
    unsigned elapsed = E_CTIMER_MAX - e_ctimer_stop(E_CTIMER_1);
    EXPECT(elapsed >= 5000 && elapsed < 5800 && ticks == 1);
    EXPECT(e_ctimer_get(E_CTIMER_1) == E_CTIMER_MAX - elapsed);

    e_irq_set(E_SELF, E_SELF, E_USER_INT);
    while (e_reg_read(E_REG_ILAT) >> E_USER_INT == 0)
        continue;
    EXPECT(user_interrupts == 0);
    /* The interrupt comes in the middle of this, and must leave every register as it was. */
    unsigned changed;
    __asm__ volatile(".irp r, r0, r1, r2, r3, ip, lr\n mov \\r, #0\n .endr\n"
                     "mov %0, fp\n movts imask, r0\n nop\n nop\n eor %0, %0, fp\n"
                     ".irp r, r0, r1, r2, r3, ip, lr\n orr %0, %0, \\r\n .endr"
                     : "=&r"(changed)
                     :
                     : "r0", "r1", "r2", "r3", "ip", "lr", "cc", "memory");
    EXPECT(user_interrupts == 1 && changed == 0);

    signal(SIG_MESSAGE, on_signal);
    e_raise(SIG_MESSAGE);
    EXPECT(signalled == SIG_MESSAGE);
    EXPECT(e_reg_read(E_REG_COREID) == 0x808);

    /* As on silicon: a word fills both AUTO registers, and half of STATUS can be written. */
    e_reg_write(E_REG_DMA0AUTODMA0, 0xffffffff);
    e_reg_write(E_REG_DMA1STATUS, 0xffffffff);
    e_irq_mask(E_TIMER1_INT, E_TRUE);
    e_wait(E_CTIMER_1, 100);
    EXPECT(e_reg_read(E_REG_DMA0AUTODMA1) == 0xffffffff);
    EXPECT(e_reg_read(E_REG_DMA1STATUS) == 0xffff0000);

    for (unsigned i = 0; i < sizeof from; i++)
        from[i] = i + 1;
    for (unsigned size = 0; size < 18; size++) {
        for (unsigned offset = 0; offset <= 8; offset += offset ? offset : 1) {
            memset(to, 0, sizeof to);
            EXPECT(e_dma_copy(to + offset, from, size) == E_OK);
            EXPECT(memcmp(to + offset, from, size) == 0 && to[offset + size] == 0);
        }
    }

    /* A transpose of 4 x 4 bytes, chained to a plain copy. */
    unsigned config = E_DMA_ENABLE | E_DMA_MASTER | E_DMA_MSGMODE;
    e_dma_set_desc(E_DMA_0, config | E_DMA_CHAIN, &second, 1, 4, 4, 4, 1, 0xfff5, from, to, &first);
    e_dma_set_desc(E_DMA_0, config | E_DMA_DWORD, 0, 8, 8, 2, 1, 8, 8, from, to + 32, &second);
    EXPECT(e_dma_start(&first, 2) == E_ERR && e_dma_start(&first, E_DMA_0) == E_OK);
    e_dma_wait(E_DMA_0);
    for (unsigned i = 0; i < 16; i++)
        EXPECT(to[i] == from[i % 4 * 4 + i / 4] && to[32 + i] == from[i]);
    return 0;
}
