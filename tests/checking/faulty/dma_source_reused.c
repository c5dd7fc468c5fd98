// race in `outbox[255]` on 1x2: a buffer is refilled while it is being sent.
#include "../group.h"

volatile int outbox[256], inbox[256];
e_dma_desc_t descriptor;

int main(void)
{
    if (SELF == 0) {
        describe_copy(&descriptor, 0, &ON(1, inbox), outbox, 256);
        e_dma_start(&descriptor, E_DMA_0); //~
#ifdef FIXED
        e_dma_wait(E_DMA_0);
#endif
        outbox[255] = 1; //~
        e_dma_wait(E_DMA_0);
    }
    return 0;
}
