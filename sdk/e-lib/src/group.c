/* Core ids, addresses and copies. Each L_ block becomes one member of libe-lib.a. */

#include <e-lib.h>
#include <string.h>

#ifdef L_e_config
/* Every release's loader writes these blocks here, whatever a script calls their sections. */
__asm__(".global e_group_config\n"
        ".set e_group_config, 0x28\n"
        ".global e_emem_config\n"
        ".set e_emem_config, 0x50\n");
#endif

#ifdef L_e_get_coreid
e_coreid_t e_get_coreid(void)
{
    e_coreid_t id;
    __asm__("movfs %0, coreid" : "=r"(id));
    return id;
}
#endif

#ifdef L_e_coreid_from_coords
e_coreid_t e_coreid_from_coords(unsigned row, unsigned col)
{
    return e_group_config.group_id + ((row & 63) << 6) + (col & 63);
}
#endif

#ifdef L_e_coords_from_coreid
void e_coords_from_coreid(e_coreid_t id, unsigned *row, unsigned *col)
{
    id -= e_group_config.group_id;
    *row = id >> 6 & 63;
    *col = id & 63;
}
#endif

#ifdef L_e_get_global_address
void *e_get_global_address(unsigned row, unsigned col, const void *pointer)
{
    unsigned address = (unsigned)pointer;
    e_coreid_t id;
    if (address >> 20 != 0)
        return (void *)address;
    if (row == (unsigned)E_SELF || col == (unsigned)E_SELF)
        __asm__("movfs %0, coreid" : "=r"(id));
    else
        id = e_group_config.group_id + (row << 6) + col;
    return (void *)(id << 20 | address);
}
#endif

#ifdef L_e_is_on_core
e_bool_t e_is_on_core(const void *pointer)
{
    e_coreid_t id = (unsigned)pointer >> 20;
    return id == 0 || id == e_get_coreid();
}
#endif

#ifdef L_e_neighbor_id
/* Moves one place round a ring, and says whether that wrapped. */
static bool step(unsigned *place, unsigned size, e_coreid_wrap_t direction)
{
    *place += direction == E_NEXT_CORE ? 1 : -1;
    if (*place < size)
        return false;
    *place = direction == E_NEXT_CORE ? 0 : size - 1;
    return true;
}

void e_neighbor_id(e_coreid_wrap_t direction, e_coreid_wrap_t ring, unsigned *row, unsigned *col)
{
    *row = e_group_config.core_row;
    *col = e_group_config.core_col;
    if (ring == E_COL_WRAP ||
        (step(col, e_group_config.group_cols, direction) && ring == E_GROUP_WRAP))
        step(row, e_group_config.group_rows, direction);
}
#endif

static inline void *resolve(const void *remote, unsigned row, unsigned col, const void *place)
{
    switch (*(const e_objtype_t *)remote) {
    case E_EPI_GROUP:
        return e_get_global_address(row, col, place);
    case E_SHARED_MEM:
        return (void *)(((const e_memseg_t *)remote)->ephy_base + (unsigned)place);
    default:
        return (void *)(e_emem_config.base + (unsigned)place);
    }
}

#ifdef L_e_read
void *e_read(const void *remote, void *to, unsigned row, unsigned col, const void *from,
             size_t size)
{
    void *address = resolve(remote, row, col, from);
    memcpy(to, address, size);
    return address;
}
#endif

#ifdef L_e_write
void *e_write(const void *remote, const void *from, unsigned row, unsigned col, void *to,
              size_t size)
{
    return memcpy(resolve(remote, row, col, to), from, size);
}
#endif
