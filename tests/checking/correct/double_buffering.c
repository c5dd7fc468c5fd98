// Correct on 1x2: DMA fills one buffer and drains another while the core works on a third.
#include "../group.h"

#define BLOCKS 6
#define WORDS 32

unsigned input[BLOCKS][WORDS] SECTION("shared_dram") = {[0 ... BLOCKS - 1] = {[0 ... WORDS - 1] = 3}};
unsigned in[2][WORDS], out[2][WORDS], output[BLOCKS][WORDS];
e_dma_desc_t fetch, send;
volatile unsigned done;

int main(void)
{
    if (SELF == 1) {
        while (!done)
            continue;
        COMPILER_FENCE();
        return output[0][0] != 3 || output[BLOCKS - 1][WORDS - 1] != 3 + BLOCKS - 1;
    }
    describe_copy(&fetch, E_DMA_MSGMODE, in[0], input[0], WORDS);
    e_dma_start(&fetch, E_DMA_0);
    for (unsigned block = 0; block < BLOCKS; block++) {
        e_dma_wait(E_DMA_0);
        if (block + 1 < BLOCKS) {
            describe_copy(&fetch, E_DMA_MSGMODE, in[~block & 1], input[block + 1], WORDS);
            e_dma_start(&fetch, E_DMA_0);
        }
        for (unsigned word = 0; word < WORDS; word++)
            out[block & 1][word] = in[block & 1][word] + block;
        e_dma_wait(E_DMA_1);
        describe_copy(&send, 0, ON(1, output[block]), out[block & 1], WORDS);
        e_dma_start(&send, E_DMA_1);
    }
    while (e_dma_busy(E_DMA_1))
        continue;
    ON(1, done) = 1;
    return 0;
}
