/* Heat on a torus. After every step each core stores its four edges in its neighbours' halos,
   raises a flag there, and waits for theirs. */

#include "group.h"

#define SIDE 52

typedef float tile[SIDE + 2][SIDE + 2];

static tile tiles[2] ALIGN(8);
static volatile uint32_t received[4];
static uintptr_t around[4];

ROUND void step(tile now, tile next) {
    for (int y = 1; y <= SIDE; y++)
        for (int x = 1; x <= SIDE; x++)
            next[y][x] = 0.2f * (now[y][x] + now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]);
}

ROUND void exchange(tile heat, uint32_t round) {
    typedef uint64_t __attribute__((may_alias)) pair;
    uintptr_t north = around[NORTH], south = around[SOUTH], west = around[WEST], east = around[EAST];
    for (int x = 0; x < SIDE + 2; x += 2) {
        AT(north, *(pair *)&heat[SIDE + 1][x]) = *(pair *)&heat[1][x];
        AT(south, *(pair *)&heat[0][x]) = *(pair *)&heat[SIDE][x];
    }
    for (int y = 1; y <= SIDE; y++) {
        AT(west, heat[y][SIDE + 1]) = heat[y][1];
        AT(east, heat[y][0]) = heat[y][SIDE];
    }
    for (int side = 0; side < 4; side++)
        AT(around[side], received[side]) = round + 1;
    for (int side = 0; side < 4; side++)
        while (received[side] <= round) {
        }
    FENCE();
}

int main(void) {
    seed();
    for (int side = 0; side < 4; side++)
        around[side] = neighbour(side);
    for (int y = 1; y <= SIDE; y++)
        for (int x = 1; x <= SIDE; x++)
            tiles[0][y][x] = (int)(next_random() >> 20);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        exchange(tiles[round % 2], round);
        step(tiles[round % 2], tiles[(round + 1) % 2]);
    }
    return report_sum(bits(tiles[ROUNDS % 2][1][1]) ^ bits(tiles[ROUNDS % 2][SIDE][SIDE]));
}
