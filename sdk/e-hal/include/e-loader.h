/* Loading programs on the cores. As in the eSDK, e-hal.h leaves these names to the program. */
#ifndef COREFIELD_E_LOADER_H
#define COREFIELD_E_LOADER_H

#include "e-hal.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { L_D0 = 0, L_D1 = 1, L_D2 = 2, L_D3 = 3, L_D4 = 40 } e_loader_diag_t;

/* Load an ELF or SREC file on one core, or on a rectangle of the group. */
int e_load(const char *file, e_epiphany_t *group, unsigned row, unsigned col, e_bool_t start);
int e_load_group(const char *file, e_epiphany_t *group, unsigned row, unsigned col, unsigned rows,
                 unsigned cols, e_bool_t start);

/* Also sets the level of e_set_host_verbosity. It returns the old level. */
e_loader_diag_t e_set_loader_verbosity(e_loader_diag_t level);

#ifdef __cplusplus
}
#endif

#endif
