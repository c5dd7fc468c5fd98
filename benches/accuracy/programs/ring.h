/* Passing a block round a ring of cores, in the manner of MPI_Sendrecv_replace. */
#ifndef RING_H
#define RING_H

#include "common.h"

/* The sources give no size for their library's buffer. */
enum { PIECE_BYTES = 1024 };

typedef struct {
    unsigned long long buffer[PIECE_BYTES / 8];
    volatile unsigned received, consumed;
    unsigned pieces;
} Ring;

static inline void *at_neighbour(e_coreid_wrap_t direction, e_coreid_wrap_t way, void *local)
{
    unsigned row, col;
    e_neighbor_id(direction, way, &row, &col);
    return e_get_global_address(row, col, local);
}

/* Sends `block` to the core before, and replaces it with that of the core after. */
static void pass_on(Ring *ring, e_coreid_wrap_t way, void *block, unsigned bytes)
{
    Ring *before = at_neighbour(E_PREV_CORE, way, ring), *after = at_neighbour(E_NEXT_CORE, way, ring);
    for (char *piece = block; piece != (char *)block + bytes; piece += PIECE_BYTES) {
        while (ring->consumed != ring->pieces)
            continue;
        e_dma_copy(before->buffer, piece, PIECE_BYTES);
        before->received = ++ring->pieces;
        while (ring->received != ring->pieces)
            continue;
        e_dma_copy(piece, ring->buffer, PIECE_BYTES);
        after->consumed = ring->pieces;
    }
}

#endif
