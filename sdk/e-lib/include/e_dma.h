/* The two DMA channels. */
#ifndef COREFIELD_E_DMA_H
#define COREFIELD_E_DMA_H

#include "e_regs.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { E_DMA_0 = 0, E_DMA_1 = 1 } e_dma_id_t;

typedef enum {
    E_DMA_ENABLE = 0x1,
    E_DMA_MASTER = 0x2,
    E_DMA_CHAIN = 0x4,
    E_DMA_STARTUP = 0x8,
    E_DMA_IRQEN = 0x10,
    E_DMA_BYTE = 0x0,
    E_DMA_HWORD = 0x20,
    E_DMA_WORD = 0x40,
    E_DMA_DWORD = 0x60,
    E_DMA_MSGMODE = 0x400,
    E_DMA_SHIFT_SRC_IN = 0x1000,
    E_DMA_SHIFT_DST_IN = 0x2000,
    E_DMA_SHIFT_SRC_OUT = 0x4000,
    E_DMA_SHIFT_DST_OUT = 0x8000
} e_dma_config_t;

/* A descriptor, as the hardware reads it from local memory. */
typedef struct {
    unsigned config; /* high half: the next descriptor */
    unsigned inner_stride; /* high half: destination; low half: source */
    unsigned count; /* high half: outer; low half: inner */
    unsigned outer_stride;
    void *src_addr;
    void *dst_addr;
} ALIGN(8) e_dma_desc_t;

/* Waits for the channel, then fills `descriptor`. Strides are 16-bit numbers of bytes and, as in
   the eSDK, are not masked: write a source stride of -8 as 0xfff8. */
void e_dma_set_desc(e_dma_id_t channel, unsigned config, e_dma_desc_t *next,
                    unsigned inner_src_stride, unsigned inner_dst_stride, unsigned inner_count,
                    unsigned outer_count, unsigned outer_src_stride, unsigned outer_dst_stride,
                    void *from, void *to, e_dma_desc_t *descriptor);

/* Waits for the channel, then starts it. */
int e_dma_start(e_dma_desc_t *descriptor, e_dma_id_t channel);

/* An idle channel has sent its last item, which may not have arrived yet. */
int e_dma_busy(e_dma_id_t channel);
void e_dma_wait(e_dma_id_t channel);

/* Copies on channel 1, in the widest items that the alignment allows, and waits. E_ERR if that
   makes more than 65535 items. */
int e_dma_copy(void *to, void *from, size_t size);

#ifdef __cplusplus
}
#endif

#endif
