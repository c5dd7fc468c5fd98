/* Core ids, work groups and global addresses. Rows and columns count within the group. */
#ifndef COREFIELD_E_COREID_H
#define COREFIELD_E_COREID_H

#include "e_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As a row or column: the calling core. */
#define E_SELF (~0)

typedef enum {
    /* Directions. */
    E_PREV_CORE = 0,
    E_NEXT_CORE = 1,
    /* Rings: the whole group in row-major order, this core's row, this core's column. */
    E_GROUP_WRAP = 0,
    E_ROW_WRAP = 1,
    E_COL_WRAP = 2
} e_coreid_wrap_t;

/* Filled in by the loader. */
extern const e_group_config_t e_group_config;
extern const e_emem_config_t e_emem_config;

e_coreid_t e_get_coreid(void);
e_coreid_t e_coreid_from_coords(unsigned row, unsigned col);
void e_coords_from_coreid(e_coreid_t id, unsigned *row, unsigned *col);

/* The address of that core's copy of a local object. A global address is returned as it is. */
void *e_get_global_address(unsigned row, unsigned col, const void *pointer);
e_bool_t e_is_on_core(const void *pointer);

/* The core before or after this one on a ring. */
void e_neighbor_id(e_coreid_wrap_t direction, e_coreid_wrap_t ring, unsigned *row, unsigned *col);

#ifdef __cplusplus
}
#endif

#endif
