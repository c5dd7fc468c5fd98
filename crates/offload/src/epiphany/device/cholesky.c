/* Cholesky's factorisation and its solves, on every core of a work group of any shape.

   The matrix lies in external memory as the tiles of its lower triangle. The host defines TILE, their
   side, and BUFFERS, the local address of room for five. It starts the cores once for each job.

   Whatever a DMA channel delivers is followed on that channel by a count or a stamp, which the
   receiver polls. Nothing else orders the cores. */
#include <e-lib.h>

#include "tiles.h"

typedef column_t tile_t[TILE];

/* At the start of external memory; `memory.rs` is the other side. */
static struct job {
    unsigned tiles; /* along one side */
    unsigned first_column; /* of the band of tiles to factor */
    unsigned vectors; /* to solve for, at most TILE; zero to factor */
    unsigned stamp; /* greater than any before it; a solve also uses the next */
    tile_t *matrix; /* row by row */
    volatile unsigned *tile_stamps;
    unsigned *failed_pivots; /* one for each diagonal tile */
    tile_t *panels; /* for each row of tiles, that piece of every vector */
    volatile unsigned *panel_stamps;
} ALIGN(8) job;

enum direction { EAST, SOUTH };

#define buffers ((struct { tile_t own, inbox[2][2]; } *)BUFFERS)

/* Counts of the tiles that pass this core in one direction. */
static struct stream {
    volatile unsigned arrived; /* set by the core before */
    volatile unsigned freed; /* set by the core after */
    unsigned received, sent;
} streams[2];

#define ROW e_group_config.core_row
#define COL e_group_config.core_col
#define ROWS e_group_config.group_rows
#define COLS e_group_config.group_cols

static inline void await(volatile unsigned *count, unsigned least)
{
    while (*count < least)
        continue;
    __asm__ volatile("" : : : "memory");
}

static void publish(void *to, void *from, unsigned bytes, volatile unsigned *flag, unsigned value)
{
    e_dma_copy(to, from, bytes);
    e_dma_copy((void *)flag, &value, sizeof value);
}

/* The address of `object` on the core after this one (step 1) or before it (step -1). */
static void *beside(enum direction way, int step, volatile void *object)
{
    return e_get_global_address(ROW + (way == SOUTH ? step : 0), COL + (way == EAST ? step : 0),
                                (void *)object);
}

static void send(enum direction way, column_t *tile)
{
    struct stream *stream = &streams[way];
    unsigned count = stream->sent++;
    await(&stream->freed, count < 2 ? 0 : count - 1);
    publish(beside(way, 1, buffers->inbox[way][count % 2]), tile, sizeof(tile_t),
            beside(way, 1, &stream->arrived), count + 1);
}

static inline unsigned index_of(unsigned i, unsigned k)
{
    return i * (i + 1) / 2 + k;
}

static column_t *fetch(column_t *into, unsigned i, unsigned k)
{
    e_dma_copy(into, job.matrix[index_of(i, k)], sizeof(tile_t));
    return into;
}

static inline int is_at_edge(enum direction way)
{
    return (way == EAST ? COL : ROW) == 0;
}

/* Tile (i, k) of the factor. Only a core at the edge crosses the slow link for it. */
static column_t *receive(enum direction way, unsigned i, unsigned k)
{
    struct stream *stream = &streams[way];
    if (is_at_edge(way)) {
        if (k >= job.first_column)
            await(&job.tile_stamps[index_of(i, k)], job.stamp);
        return fetch(buffers->inbox[way][0], i, k);
    }
    await(&stream->arrived, stream->received + 1);
    return buffers->inbox[way][stream->received % 2];
}

static void release(enum direction way)
{
    struct stream *stream = &streams[way];
    __asm__ volatile("" : : : "memory");
    if (!is_at_edge(way))
        *(volatile unsigned *)beside(way, -1, &stream->freed) = ++stream->received;
}

static void store_own(unsigned i, unsigned j)
{
    unsigned index = index_of(i, j);
    publish(job.matrix[index], buffers->own, sizeof(tile_t), &job.tile_stamps[index], job.stamp);
}

/* Computes tile (i, j), while the cores around do the tiles around it. For each k, tile (i, k)
   flows east through them and tile (j, k) south. A core above the diagonal only passes tiles on. */
static void factor_own(unsigned i, unsigned j)
{
    int feeds_east = COL + 1 < COLS && j < i, feeds_south = ROW + 1 < ROWS && i + 1 < job.tiles;
    column_t *own = i >= j ? fetch(buffers->own, i, j) : 0;
    for (unsigned k = 0; k <= j; k++) {
        if (k == j && i == j) {
            unsigned failed = factor_tile(own);
            e_dma_copy(&job.failed_pivots[j], &failed, sizeof failed);
            store_own(i, j);
        }
        column_t *top = receive(SOUTH, j, k);
        if (feeds_south)
            send(SOUTH, top);
        if (k < j && i >= j) {
            column_t *left = receive(EAST, i, k);
            if (feeds_east)
                send(EAST, left);
            update(own, left, top, i == j);
            release(EAST);
        } else if (i > j) {
            divide(own, top);
            if (feeds_east)
                send(EAST, own);
            store_own(i, j);
        }
        release(SOUTH);
    }
}

/* Factors as many columns of tiles as the group has columns, from the diagonal down. */
static void factor_band(void)
{
    unsigned j = job.first_column + COL;
    for (unsigned first = job.first_column; first + ROW < job.tiles; first += ROWS)
        if (j < first + ROWS && j < job.tiles)
            factor_own(first + ROW, j);
}

/* Solves for row j of tiles: with the factor, or on the way back with its transpose. */
static void solve_row(unsigned j, int is_back)
{
    column_t *own = buffers->own, *tile = buffers->inbox[EAST][0], *known = buffers->inbox[SOUTH][0];
    unsigned bytes = job.vectors * sizeof(column_t), stamp = job.stamp + is_back;
    struct steps by = { is_back ? TILE : 1, is_back ? 1 : TILE };
    if (is_back)
        await(&job.panel_stamps[j], job.stamp);
    e_dma_copy(own, job.panels[j], bytes);
    for (unsigned k = is_back ? job.tiles - 1 : 0; k != j; k += is_back ? -1 : 1) {
        fetch(tile, is_back ? k : j, is_back ? j : k);
        await(&job.panel_stamps[k], stamp);
        e_dma_copy(known, job.panels[k], bytes);
        for (unsigned vector = 0; vector < job.vectors; vector++)
            update_vector(own[vector], tile[0], by, known[vector]);
    }
    fetch(tile, j, j);
    for (unsigned vector = 0; vector < job.vectors; vector++)
        (is_back ? solve_backward : solve_forward)(own[vector], tile);
    publish(job.panels[j], own, bytes, &job.panel_stamps[j], stamp);
}

/* The cores take the rows of tiles in turn. */
static void solve(void)
{
    unsigned cores = ROWS * COLS, self = ROW * COLS + COL, j = self;
    for (; j < job.tiles; j += cores)
        solve_row(j, 0);
    while (j != self)
        solve_row(j -= cores, 1);
}

int main(void)
{
    e_dma_copy(&job, (void *)e_emem_config.base, sizeof job);
    if (job.vectors == 0)
        factor_band();
    else
        solve();
    return 0;
}
