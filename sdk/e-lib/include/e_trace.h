/* Timed events, written to the shared region "trace_buffer". */
#ifndef COREFIELD_E_TRACE_H
#define COREFIELD_E_TRACE_H

#include "e-lib.h"
#include "epiphany-trace-events.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Takes this core's share of the region, and timer 1. E_ERR if the host has not made the region. */
int trace_init(void);

/* Start the clock; the second first waits for every core of the chip. */
int trace_start(void);
int trace_start_wait_all(void);

/* Adds a record to this core's ring. */
int trace_write(unsigned severity, unsigned event, unsigned breakpoint, unsigned data);
int trace_stop(void);

#ifdef __cplusplus
}
#endif

#endif
