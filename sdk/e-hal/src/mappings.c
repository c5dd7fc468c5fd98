/* The board's memory is mapped twice. The library copies through one mapping of the whole. The
   `.base` pointers lead into mappings of the parts, so that the simulator can see from the page
   tables whether the program has ever used one. */

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "internal.h"

static char *whole;
static char *external;
static char *cores[64 * 64];

/* Where it can, this uses the address that the cores use. Such a pointer survives being kept in an
   `unsigned`, as programs written for a 32-bit host may do. */
static char *map(int fd, uint32_t offset, uint32_t size, uint32_t preferred_address)
{
    void *hint = (void *)(uintptr_t)preferred_address;
    char *memory = mmap(hint, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (memory != MAP_FAILED)
        return memory;
    corefield_error("e_init: cannot map the board's memory: %s", strerror(errno));
    return NULL;
}

/* The id of the core with this number in row-major order. */
static unsigned id_of(unsigned core)
{
    const struct board *board = &corefield_board;
    return (board->row + core / board->cols) * 64 + board->col + core % board->cols;
}

static uint32_t core_offset(unsigned id)
{
    return corefield_board.core_offset + core_index(id) * corefield_board.core_stride;
}

bool corefield_map(int fd)
{
    const struct board *board = &corefield_board;
    external = map(fd, board->external_offset, board->external_size, board->external_base);
    if (external == NULL)
        return false;
    for (unsigned core = 0; core < board->rows * board->cols; core++) {
        unsigned id = id_of(core);
        cores[id] = map(fd, core_offset(id), board->core_size, id << 20);
        if (cores[id] == NULL)
            return false;
    }
    whole = map(fd, 0, board->shared_size, 0);
    return whole != NULL;
}

char *corefield_private_pointer(uint32_t address)
{
    if (is_external(address))
        return whole + corefield_board.external_offset + (address - corefield_board.external_base);
    return whole + core_offset(address >> 20) + (address & 0xfffff);
}

char *corefield_public_pointer(uint32_t address)
{
    if (is_external(address))
        return external + (address - corefield_board.external_base);
    return cores[address >> 20] + (address & 0xfffff);
}

uint32_t corefield_address_of(const void *pointer)
{
    const struct board *board = &corefield_board;
    if ((uintptr_t)pointer - (uintptr_t)external < board->external_size)
        return board->external_base + ((const char *)pointer - external);
    for (unsigned core = 0; core < board->rows * board->cols; core++) {
        unsigned id = id_of(core);
        if ((uintptr_t)pointer - (uintptr_t)cores[id] < board->core_size)
            return id << 20 | ((const char *)pointer - cores[id]);
    }
    return 0;
}

void corefield_change_mappings(int (*act)(void *, size_t, int), int argument)
{
    const struct board *board = &corefield_board;
    act(external, board->external_size, argument);
    for (unsigned core = 0; core < board->rows * board->cols; core++)
        act(cores[id_of(core)], board->core_size, argument);
}
