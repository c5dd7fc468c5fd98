/* The records that the cores' trace_write leaves in the shared region "trace_buffer". Make that
   region with e_shm_alloc, and read it with e_read. */
#ifndef COREFIELD_E_TRACE_H
#define COREFIELD_E_TRACE_H

#include "e-hal.h"
#include "epiphany-trace-events.h"

#endif
