// code-overwrite in `finish` on 1x2: a transfer runs past its buffer, into a neighbour's code.
#include "../group.h"

int inbox[8] SECTION(".data_bank1"), outbox[9] = {[8] = 0x01a201a2};
volatile int ready;

FRAMELESS SECTION(".text_bank1") void finish(void) { __asm__ volatile("gid\n gid"); } //~

int main(void)
{
    if (SELF == 0) {
#ifdef FIXED
        e_dma_copy((int *)ON(1, inbox), outbox, sizeof inbox);
#else
        e_dma_copy((int *)ON(1, inbox), outbox, sizeof outbox); //~
#endif
        ON(1, ready) = 1;
        return 0;
    }
    while (!ready)
        continue;
    finish();
    return 0;
}
