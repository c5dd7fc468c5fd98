// race in `to[0]` on 1x1: the core waits for the other channel.
#include "../group.h"

volatile int from[256] = {5}, to[256];
e_dma_desc_t descriptor;

int main(void)
{
    describe_copy(&descriptor, 0, to, from, 256);
    e_dma_start(&descriptor, E_DMA_0); //~
#ifdef FIXED
    e_dma_wait(E_DMA_0);
#else
    e_dma_wait(E_DMA_1);
#endif
    return to[0] != 5; //~
}
