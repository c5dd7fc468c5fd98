// ordering in `inbox[62]` on 1x2: an idle channel is taken to mean that its data has arrived.
#include "../group.h"

int outbox[64] = {[62] = 8, 1}, inbox[64];

int main(void)
{
    if (SELF != 0)
        return 0;
    volatile int *remote = ON(1, inbox);
    e_dma_copy((int *)remote, outbox, sizeof outbox); //~
#ifdef FIXED
    while (!remote[63])
        continue;
#endif
    return remote[62] != 8; //~
}
