/* For code on a SHAVE. */
#pragma once

#include <myriad/services.h>
#include <myriad/vectors.h>

/* Ends the SHAVE's task, as returning from its entry point does. */
#define SHAVE_HALT __myriad_halt()

/* The number of this SHAVE, from 0, or -1 on a LEON. */
__MYRIAD_INLINE int myriad_shave_index(void) { return __myriad_shave_index(); }
/* How many SHAVEs the chip has. */
__MYRIAD_INLINE int myriad_shave_count(void) { return __myriad_shave_count(); }
