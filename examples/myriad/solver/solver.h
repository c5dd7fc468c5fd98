/* What the LEON and the SHAVEs share. docs/myriad/solver.md describes this solver.
 *
 * The fp32 factor is cut into square tiles. Each tile is stored column by column, and a finished
 * tile on the diagonal holds the reciprocals of L's diagonal. */
#pragma once

#include <myriad.h>

enum { SIDE = 16, MAX_TILES = 16, MAX_ORDER = SIDE * MAX_TILES };

typedef struct {
    /* The order, which is padded with the identity to a multiple of 4, and the tiles along a side. */
    int order, count;
    float *tiles[MAX_TILES][MAX_TILES];
    /* The vector that a solve overwrites. */
    float vector[MAX_ORDER] __attribute__((aligned(16)));
} Factor;

extern Factor factor;

/* The rows of the matrix in that row of tiles. */
static inline int extent(int index) { return myriad_min(factor.order - index * SIDE, (int)SIDE); }

/* SPOTRF is one pass over the tiles, and SPOTRS is two. */
enum Pass { FACTOR, FORWARD, BACKWARD };

/* A task is one word, so that a mailbox can carry it. It makes the updates from `first` up to `end` to
 * one tile, or to one segment of the vector. If there are none, it finishes that tile or segment. */
typedef union {
    struct {
        u32 pass : 2, row : 6, column : 8, first : 8, end : 8;
    };
    u32 word;
} Task;

#define STOP 0xffffffffu

/* SHAVE n has mailbox n. Each reports to this one with its number, plus FAILED for a bad pivot. */
enum { REPORTS = 63, FAILED = 256 };

/* On a SHAVE: runs the tasks in its mailbox, until STOP. */
void serve(void);

/* On the LEON: runs the passes from `first` to `last`. Gives 0 if a pivot was not positive. */
int run_passes(enum Pass first, enum Pass last);
