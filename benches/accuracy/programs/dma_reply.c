/* T4, T5 and T6: core 0 sends a block by DMA, and waits for its receiver to answer. Built without
   optimisation.

   Arguments: BYTES RECEIVER, then pairs FROM TO for other cores of row 0 that send 4 KiB meanwhile. */
#include "common.h"

enum { BLOCK = 0x4000, REPLY = 0x3500 };

volatile e_barrier_t flags[4], *targets[4];

int main(int count, char **arguments)
{
    unsigned bytes = parse(arguments[1]), receiver = parse(arguments[2]), self = own_number();
    int *last = (int *)(BLOCK + bytes - 4), *reply = AT_CORE(0, REPLY);
    if (self == receiver) {
        while (*last == 0) {
        }
        *reply = 1;
        return 0;
    }
    if (self > 3)
        return 0;

    void *to = self == 0 ? AT_CORE(receiver, BLOCK) : NULL;
    for (int i = 3; i < count; i += 2)
        if (parse(arguments[i]) == self)
            to = AT_CORE(parse(arguments[i + 1]), REPLY);
    if (count > 3) {
        /* The senders are a work group of their own. */
        *(volatile unsigned *)&e_group_config.group_rows = 1;
        e_barrier_init(flags, targets);
        e_barrier(flags, targets);
    }
    unsigned cycles;
    if (self == 0) {
        *last = 1;
        reply = (int *)REPLY;
        TIMED(cycles, e_dma_copy(to, (void *)BLOCK, bytes); while (*reply == 0));
        report(cycles);
    } else if (to != NULL) {
        TIMED(cycles, e_dma_copy(to, (void *)BLOCK, 4096));
    }
    return 0;
}
