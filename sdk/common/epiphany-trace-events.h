/* A trace record is two words: timer 1, then severity (bits 31:30), event (29:24), breakpoint
   (23:20), core id (19:8) and data (7:0). These constants are already shifted into place. */
#ifndef COREFIELD_EPIPHANY_TRACE_EVENTS_H
#define COREFIELD_EPIPHANY_TRACE_EVENTS_H

#define T_SEVERITY_ERROR (0u << 30)
#define T_SEVERITY_WARNING (1u << 30)
#define T_SEVERITY_NOTICE (2u << 30)
#define T_SEVERITY_DEBUG (3u << 30)

#define T_EVENT_PROGRAM_START (0u << 24)
#define T_EVENT_PROGRAM_STOP (1u << 24)
#define T_EVENT_PROCESSING_START (2u << 24)
#define T_EVENT_PROCESSING_STOP (3u << 24)
#define T_EVENT_WRITE_START (4u << 24)
#define T_EVENT_WRITE_STOP (5u << 24)
#define T_EVENT_READ_START (6u << 24)
#define T_EVENT_READ_STOP (7u << 24)
#define T_EVENT_USER1_START (8u << 24)
#define T_EVENT_USER1_END (9u << 24)
#define T_EVENT_MARKER1 (10u << 24)
#define T_EVENT_CONFIGURATION (31u << 24)

#define T_BP_0 (0u << 20)
#define T_BP_1 (1u << 20)
#define T_BP_2 (2u << 20)
#define T_BP_3 (3u << 20)
#define T_BP_4 (4u << 20)
#define T_BP_5 (5u << 20)
#define T_BP_6 (6u << 20)
#define T_BP_7 (7u << 20)
#define T_BP_8 (8u << 20)
#define T_BP_9 (9u << 20)
#define T_BP_10 (10u << 20)
#define T_BP_11 (11u << 20)
#define T_BP_12 (12u << 20)
#define T_BP_13 (13u << 20)
#define T_BP_14 (14u << 20)
#define T_BP_15 (15u << 20)

#endif
