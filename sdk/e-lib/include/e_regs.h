/* This core's registers. */
#ifndef COREFIELD_E_REGS_H
#define COREFIELD_E_REGS_H

#include "e_types.h"
#include "epiphany-registers.h"

#ifdef __cplusplus
extern "C" {
#endif

/* CONFIG and STATUS are moved directly. The others are reached through the mesh. */
unsigned e_reg_read(e_core_reg_id_t id);
void e_reg_write(e_core_reg_id_t id, unsigned value);

#ifdef __cplusplus
}
#endif

#endif
