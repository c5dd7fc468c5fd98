/* DMA. Each L_ block becomes one member of libe-lib.a.

   As in the eSDK, every register is reached by a call and through the mesh. That is most of the
   cost of a short transfer. */

#include <e-lib.h>

static inline e_core_reg_id_t channel_register(e_dma_id_t channel, e_core_reg_id_t in_channel_0)
{
    return in_channel_0 + channel * (E_REG_DMA1CONFIG - E_REG_DMA0CONFIG);
}

#ifdef L_e_dma_busy
int e_dma_busy(e_dma_id_t channel)
{
    if ((unsigned)channel > E_DMA_1)
        return E_ERR;
    return e_reg_read(channel_register(channel, E_REG_DMA0STATUS)) & 15;
}
#endif

#ifdef L_e_dma_wait
void e_dma_wait(e_dma_id_t channel)
{
    e_core_reg_id_t status = channel == E_DMA_0 ? E_REG_DMA0STATUS : E_REG_DMA1STATUS;
    while (e_reg_read(status) & 15)
        continue;
}
#endif

#ifdef L_e_dma_start
int e_dma_start(e_dma_desc_t *descriptor, e_dma_id_t channel)
{
    if ((unsigned)channel > E_DMA_1)
        return E_ERR;
    while (e_dma_busy(channel))
        continue;
    e_reg_write(channel_register(channel, E_REG_DMA0CONFIG),
                (unsigned)descriptor << 16 | E_DMA_STARTUP);
    return E_OK;
}
#endif

#ifdef L_e_dma_set_desc
void e_dma_set_desc(e_dma_id_t channel, unsigned config, e_dma_desc_t *next,
                    unsigned inner_src_stride, unsigned inner_dst_stride, unsigned inner_count,
                    unsigned outer_count, unsigned outer_src_stride, unsigned outer_dst_stride,
                    void *from, void *to, e_dma_desc_t *descriptor)
{
    e_dma_wait(channel);
    descriptor->config = (unsigned)next << 16 | config;
    descriptor->inner_stride = inner_dst_stride << 16 | inner_src_stride;
    descriptor->count = outer_count << 16 | inner_count;
    descriptor->outer_stride = outer_dst_stride << 16 | outer_src_stride;
    descriptor->src_addr = from;
    descriptor->dst_addr = to;
}
#endif

#ifdef L_dma_data_size
/* The widest item for each value of an address's three low bits. Other libraries use this. */
unsigned dma_data_size[8] = {E_DMA_DWORD, E_DMA_BYTE, E_DMA_HWORD, E_DMA_BYTE,
                             E_DMA_WORD,  E_DMA_BYTE, E_DMA_HWORD, E_DMA_BYTE};
#endif

#ifdef L_dma_copy_descriptor
/* This section is local under every script, as a descriptor must be. */
e_dma_desc_t _dma_copy_descriptor_ SECTION(".data_bank0");
#endif

#ifdef L_e_dma_copy
extern e_dma_desc_t _dma_copy_descriptor_;

int e_dma_copy(void *to, void *from, size_t size)
{
    /* Two bits for each value of the three low bits: how many of them are trailing zeros. */
    unsigned low_bits = ((unsigned)to | (unsigned)from | size) & 7;
    unsigned item_size_log2 = 0x1213 >> 2 * low_bits & 3;
    unsigned items = size >> item_size_log2;
    if (items == 0 || items > 0xffff)
        return items == 0 ? E_OK : E_ERR;

    /* Message mode keeps the channel busy until the last item has come in. */
    unsigned mode = (unsigned)to >> 20 == 0 ? E_DMA_MSGMODE : 0;
    _dma_copy_descriptor_ = (e_dma_desc_t){
        .config = E_DMA_ENABLE | E_DMA_MASTER | mode | item_size_log2 << 5,
        .inner_stride = 0x10001 << item_size_log2,
        .count = 1 << 16 | items,
        .outer_stride = 0x10001 << item_size_log2,
        .src_addr = from,
        .dst_addr = to,
    };
    e_dma_start(&_dma_copy_descriptor_, E_DMA_1);
    while (e_dma_busy(E_DMA_1))
        continue;
    return E_OK;
}
#endif
