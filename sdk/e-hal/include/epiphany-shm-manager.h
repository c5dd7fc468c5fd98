/* The table of named regions is set up on first use, so no program needs these. */
#ifndef COREFIELD_EPIPHANY_SHM_MANAGER_H
#define COREFIELD_EPIPHANY_SHM_MANAGER_H

#include "epiphany-hal-data.h"

#ifdef __cplusplus
extern "C" {
#endif

int e_shm_init(void);
void e_shm_finalize(void);

#ifdef __cplusplus
}
#endif

#endif
