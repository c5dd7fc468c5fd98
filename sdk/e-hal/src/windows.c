/* Windows on external memory, and named regions of it. */

#include <errno.h>
#include <string.h>

#include "internal.h"

#define PAGE_SIZE 4096
#define SHM_TABLE_OFFSET 0x01000000u

_Static_assert(sizeof(e_shmtable_t) == 19000, "the cores' layout");

int e_alloc(e_mem_t *window, off_t wide_offset, size_t wide_size)
{
    /* A caller without a prototype passes ints, whose upper halves may hold anything. */
    uint32_t offset = wide_offset, size = wide_size;
    const struct board *board = &corefield_board;
    *window = (e_mem_t){.objtype = E_NULL};
    if (!corefield_ready(__func__))
        return E_ERR;
    if (offset >= board->external_size)
        return corefield_error("e_alloc: offset 0x%x is outside external memory, whose offsets run "
                               "from 0 to 0x%x", offset, board->external_size - 1);
    if (size > board->external_size - offset) {
        corefield_warning("e_alloc: 0x%x bytes from offset 0x%x pass the end of external memory, "
                          "so the window is cut short", size, offset);
        size = board->external_size - offset;
    }
    uint32_t page_offset = offset % PAGE_SIZE;
    char *memory = corefield_public_pointer(board->external_base + offset);
    *window = (e_mem_t){
        .objtype = E_EXT_MEM,
        .phy_base = board->external_host_base + offset,
        .page_base = board->external_host_base + offset - page_offset,
        .page_offset = page_offset,
        .map_size = size + page_offset,
        .ephy_base = board->external_base + offset,
        .emap_size = size,
        .mapped_base = memory - page_offset,
        .base = memory,
        .memfd = -1,
    };
    corefield_trace("e_alloc: 0x%x bytes at 0x%08x", size, board->external_base + offset);
    return E_OK;
}

int e_free(e_mem_t *window)
{
    if (window == NULL || (window->objtype != E_EXT_MEM && window->objtype != E_SHARED_MEM))
        corefield_warning("e_free: this e_mem_t was never allocated");
    return E_OK;
}

/* On success, `place` holds the region's offset from the table, then its size. */
static bool ask_table(enum operation operation, const char *name, uint32_t size, uint32_t place[2])
{
    if (name == NULL || strlen(name) >= sizeof((e_shmseg_t *)0)->name) {
        errno = EINVAL;
        return false;
    }
    struct call call = {.request = {operation, .arguments = {size}},
                        .payload = name,
                        .payload_size = strlen(name),
                        .result = place,
                        .result_size = 2 * sizeof(uint32_t)};
    return corefield_ready("an e_shm function") && corefield_call(&call);
}

static int open_region(enum operation operation, e_mem_t *region, const char *name, uint32_t size)
{
    uint32_t place[2];
    if (!ask_table(operation, region != NULL ? name : NULL, size, place))
        return E_ERR;
    uint32_t table = corefield_board.external_base + SHM_TABLE_OFFSET;
    /* Unlike the eSDK's, this ephy_base is the region's own address. */
    *region = (e_mem_t){
        .objtype = E_SHARED_MEM,
        .phy_base = corefield_board.external_host_base + SHM_TABLE_OFFSET + place[0],
        .page_base = corefield_board.external_host_base + SHM_TABLE_OFFSET,
        .page_offset = place[0],
        .map_size = place[1],
        .ephy_base = table + place[0],
        .emap_size = place[1],
        .mapped_base = corefield_public_pointer(table),
        .base = corefield_public_pointer(table + place[0]),
        .memfd = -1,
    };
    return E_OK;
}

int e_shm_alloc(e_mem_t *region, const char *name, size_t size)
{
    return open_region(SHM_ALLOC, region, name, size > UINT32_MAX ? UINT32_MAX : size);
}

int e_shm_attach(e_mem_t *region, const char *name)
{
    return open_region(SHM_ATTACH, region, name, 0);
}

int e_shm_release(const char *name)
{
    return ask_table(SHM_RELEASE, name, 0, NULL) ? E_OK : E_ERR;
}

/* The simulator makes the table on first use, and serves one call at a time, so needs no lock. */
int e_shm_init(void)
{
    return ask_table(SHM_TABLE, "", 0, NULL) ? E_OK : E_ERR;
}

void e_shm_finalize(void)
{
}

int e_shm_put_shmtable(void)
{
    return E_OK;
}

/* Only hosts change the table, so reading it does not make a run unrepeatable. */
e_shmtable_t *e_shm_get_shmtable(void)
{
    if (!ask_table(SHM_TABLE, "", 0, NULL))
        return NULL;
    return (void *)corefield_private_pointer(corefield_board.external_base + SHM_TABLE_OFFSET);
}
