/* Named regions of external memory, made by the host with e_shm_alloc. */
#ifndef COREFIELD_E_SHM_H
#define COREFIELD_E_SHM_H

#include "e_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Looks the region up. E_ERR if there is none of that name. */
int e_shm_attach(e_memseg_t *region, const char *name);

/* Only hosts count references, so this just checks that the region exists. */
int e_shm_release(const char *name);

#ifdef __cplusplus
}
#endif

#endif
