// race in `whole[63]` on 1x1: two channels fill halves that overlap.
#include "../group.h"

int low[64] = {[63] = 1}, high[64] = {2}, whole[128];
e_dma_desc_t first, second;

int main(void)
{
    describe_copy(&first, 0, whole, low, 64);
#ifdef FIXED
    describe_copy(&second, 0, whole + 64, high, 64);
#else
    describe_copy(&second, 0, whole + 63, high, 64);
#endif
    e_dma_start(&first, E_DMA_0); //~
    e_dma_start(&second, E_DMA_1); //~
    e_dma_wait(E_DMA_0);
    e_dma_wait(E_DMA_1);
    return 0;
}
