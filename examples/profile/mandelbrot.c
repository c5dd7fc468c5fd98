/* Draws the Mandelbrot set, one tile on each core, in frames that close in on it:
 *
 *     corefield run examples/profile/mandelbrot.c --cores all --report mandelbrot.html
 *
 * Tiles inside the set take far longer than the others, so the profile has something to find.
 * Each core sends its tile to external memory by DMA, and all meet at a barrier after each frame.
 */

#include <e-lib.h>
#include <stdint.h>

#ifndef FRAMES
#define FRAMES 6
#endif
#ifndef TILE
#define TILE 16
#endif
#define MOST_STEPS 100
#define MOST_CORES 1024
#define PICTURE ((uint8_t *)0x8f000000)

static uint8_t tile[TILE][TILE] __attribute__((aligned(8)));
static volatile e_barrier_t arrived[MOST_CORES];
static volatile e_barrier_t *others[MOST_CORES];

/* Positive floats are in the order of their bits, and comparing those needs no library call. */
static int is_less(float a, float b) {
    union { float value; int32_t bits; } first = {a}, second = {b};
    return first.bits < second.bits;
}

/* How many steps it takes the point x + iy to leave the circle of radius 2. */
static unsigned escape_time(float x, float y) {
    float re = x, im = y;
    unsigned steps = 0;
    while (steps < MOST_STEPS && is_less(re * re + im * im, 4.0f)) {
        float next = re * re - im * im + x;
        im = 2.0f * re * im + y;
        re = next;
        steps++;
    }
    return steps;
}

static void draw_tile(float left, float top, float across, float down) {
    for (int row = 0; row < TILE; row++)
        for (int col = 0; col < TILE; col++)
            tile[row][col] = escape_time(left + col * across, top + row * down);
}

int main(void) {
    int row = e_group_config.core_row, rows = e_group_config.group_rows;
    int col = e_group_config.core_col, cols = e_group_config.group_cols;
    if (rows * cols > MOST_CORES)
        return 1;
    e_barrier_init(arrived, others);
    for (int frame = 0; frame < FRAMES; frame++) {
        float side = 2.8f - frame * (0.4f / FRAMES);
        float across = side / (cols * TILE), down = side / (rows * TILE);
        float left = -0.65f - side / 2 + col * TILE * across, top = -side / 2 + row * TILE * down;
        draw_tile(left, top, across, down);
        e_dma_copy(PICTURE + (row * cols + col) * sizeof tile, tile, sizeof tile);
        e_barrier(arrived, others);
    }
    return 0;
}
