/* Copying to and from another core, external memory or a shared region. */
#ifndef COREFIELD_E_MEM_H
#define COREFIELD_E_MEM_H

#include "e_coreid.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `remote` is &e_group_config (the remote address is local to core row, col), &e_emem_config or
   an attached e_memseg_t (it is an offset). Both return the global address that they used. */
void *e_read(const void *remote, void *to, unsigned row, unsigned col, const void *from,
             size_t size);
void *e_write(const void *remote, const void *from, unsigned row, unsigned col, void *to,
              size_t size);

#ifdef __cplusplus
}
#endif

#endif
