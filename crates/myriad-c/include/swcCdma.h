/* DMA, for any core. A task is a descriptor in the program's memory, and tasks may be linked. */
#pragma once

#include <myriad/services.h>

typedef u32 dmaRequesterId;

/* The simulator reads these words in this order. All sizes are in bytes. */
typedef struct dmaTransactionList {
    const struct dmaTransactionList *next;
    const void *source;
    void *destination;
    u32 bytes;
    u32 source_width, destination_width;
    u32 source_stride, destination_stride;
} dmaTransactionList_t;

/* All requesters are alike here. */
__MYRIAD_INLINE dmaRequesterId dmaInitRequester(int priority) { return (dmaRequesterId)priority; }

/* Describes a copy of `bytes` in all, from rows of one width into rows of another. A stride is the
 * distance from the start of one row to the start of the next. */
__MYRIAD_INLINE dmaTransactionList_t *myriad_dma_strided(
    dmaTransactionList_t *task, const void *source, void *destination, u32 bytes, u32 source_width,
    u32 destination_width, u32 source_stride, u32 destination_stride) {
    task->next = NULL;
    task->source = source;
    task->destination = destination;
    task->bytes = bytes;
    task->source_width = source_width;
    task->destination_width = destination_width;
    task->source_stride = source_stride;
    task->destination_stride = destination_stride;
    return task;
}

/* Describes a plain copy. */
__MYRIAD_INLINE dmaTransactionList_t *dmaCreateTransaction(
    dmaRequesterId requester, dmaTransactionList_t *task, const void *source, void *destination, u32 bytes) {
    (void)requester;
    return myriad_dma_strided(task, source, destination, bytes, bytes, bytes, bytes, bytes);
}

/* Makes `next` follow `task`, on the same engine. */
__MYRIAD_INLINE void myriad_dma_link(dmaTransactionList_t *task, const dmaTransactionList_t *next) {
    task->next = next;
}

/* Starts a task and all that are linked after it, and goes on. */
__MYRIAD_INLINE void dmaStartListTask(dmaTransactionList_t *first) { __myriad_dma_start_list(first); }

/* Waits until the whole list that this task was started in has ended. */
__MYRIAD_INLINE void dmaWaitTask(dmaTransactionList_t *task) { __myriad_dma_wait_list(task); }

/* Copies by DMA, and waits for the end. */
__MYRIAD_INLINE void myriad_dma_copy(void *destination, const void *source, u32 bytes) {
    dmaTransactionList_t task;
    dmaStartListTask(dmaCreateTransaction(0, &task, source, destination, bytes));
    dmaWaitTask(&task);
}
