/* Reads the records that the cores' trace_write leaves in the shared region "trace_buffer". Each of
   the chip's cores has an equal share of it, so the work group must be the whole chip. */
#ifndef COREFIELD_E_TRACE_H
#define COREFIELD_E_TRACE_H

#include "e-hal.h"
#include "epiphany-trace-events.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct trace_event_s {
    unsigned severity, eventId, coreId, breakpoint, data, timestamp;
} trace_event_t;

/* Calls e_init and makes the region; and the reverse. */
int trace_init(void);
void trace_finalize(void);

/* The first notes the time for a file's header. After the second, no more records are read. */
int trace_start(void);
void trace_stop(void);

/* The next record of any core, or 0 if none comes in time. */
unsigned long long trace_read(unsigned milliseconds);
/* These take the records that are there, and return their number. */
int trace_read_n(unsigned long long *events, unsigned room);
int trace_read_coreNo_n(unsigned long long *events, unsigned room, unsigned core);

/* `text` needs room for 128 characters. */
int trace_event_to_string(char *text, unsigned long long event);
int trace_event_to_struct(trace_event_t *parts, unsigned long long event);
int trace_struct_to_event(unsigned long long *event, trace_event_t *parts);
unsigned long long trace_to_event(unsigned severity, unsigned id, unsigned breakpoint,
                                  unsigned core_id, unsigned data);

/* These write the file trace_DATE_TIME_LABEL.etr. */
int trace_file_open(char *label);
int trace_file_write(unsigned long long event);
int trace_file_write_n(unsigned long long *events, int count);
int trace_file_close(void);
/* Lists the events of such a file in a new text file. */
int trace_file_read_open(char *from, char *to);

#ifdef __cplusplus
}
#endif

#endif
