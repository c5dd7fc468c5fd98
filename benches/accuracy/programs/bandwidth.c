/* T1, T2, T3, X1 and X2, in that order: one core copies 8 KiB while the chip is quiet. */
#include <string.h>

#include "common.h"

enum { BYTES = 8192 };

char outgoing[BYTES] SECTION(".data_bank1"), incoming[BYTES] SECTION(".data_bank2");

#define REPORT_COPY(copy, to, from) \
    do { \
        void *target = to, *source = from; \
        __asm__("" : "+r"(target), "+r"(source)); \
        unsigned before = e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX); \
        copy(target, source, BYTES); \
        report(before - e_ctimer_get(E_CTIMER_0)); \
    } while (0)

int main(void)
{
    start_clock();
    REPORT_COPY(e_dma_copy, AT_CORE(1, 0x2000), outgoing);
    REPORT_COPY(e_dma_copy, incoming, AT_CORE(1, 0x4000));
    REPORT_COPY(memcpy, AT_CORE(1, 0x2000), outgoing);
    REPORT_COPY(e_dma_copy, (void *)SHARED_MEMORY, outgoing);
    REPORT_COPY(memcpy, incoming, (void *)SHARED_MEMORY);
    return 0;
}
