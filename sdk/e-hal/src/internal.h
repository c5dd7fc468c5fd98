/* What the library's files share. */
#ifndef COREFIELD_INTERNAL_H
#define COREFIELD_INTERNAL_H

#include <stdbool.h>

#include "protocol.h"

#pragma GCC visibility push(default)
#include <e-loader.h>
#include <e-trace.h>
#include <epiphany-hal-api-local.h>
#include <epiphany-shm-manager.h>
extern e_platform_t e_platform;
#pragma GCC visibility pop

#define PUBLIC __attribute__((visibility("default")))
#define NANOSECONDS_PER_SECOND 1000000000

#define REGISTERS_BASE 0xf0000u
#define REGISTERS_SIZE 0x1000u

/* One call to the simulator. */
struct call {
    struct request request;
    const void *payload;
    size_t payload_size;
    struct reply reply;
    void *result;
    size_t result_size;
};

/* connection.c */

extern struct board corefield_board;

/* Joins the board, starting a simulator if there is none. `hdf` may be NULL. */
bool corefield_connect(const char *hdf);

/* Whether this process, and not just its parent, has joined. */
bool corefield_is_connected(void);

/* The flags of the last reply. */
extern uint32_t corefield_state;

/* The host's simulated time, and the board's as last heard. The host's runs ahead by what it has
   done with no call, and lags while the board has run ahead of a poll. */
extern uint64_t corefield_time, corefield_board_time;

/* These enclose all use of the library's state, and nest. */
void corefield_lock(void);
void corefield_unlock(void);
bool corefield_is_locked(void);

/* Whether the program has started a thread or forked. */
bool corefield_is_concurrent(void);

/* Makes the call. False if it was refused: then errno is set or a message has been printed. */
bool corefield_call(struct call *call);

/* Lets time pass, and brings the board up to the host's time. */
void corefield_pass(uint64_t nanoseconds);

/* Tells the checker, if there is one, where in the program the next transfers are made. */
void corefield_note_caller(const void *return_address);

/* Prints a message, and adds it to the run's findings. corefield_error returns E_ERR. */
int corefield_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
void corefield_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* copies.c */

/* These move bytes at a global address, by a call or through the shared memory. */
bool corefield_read(uint32_t address, void *to, size_t size);
bool corefield_write(uint32_t address, const void *from, size_t size);

/* Whether memory has been written with no call since the last request. */
extern bool corefield_has_written;

/* Takes account of a call that has been answered. */
void corefield_note_reply(const struct call *call);

/* clocks.c */

/* The program's clocks go over to simulated time, and back to the wall clock's pace. */
void corefield_start_clocks(void);
void corefield_release_clocks(void);

/* What the program's clock reads, in nanoseconds, and what the system's does. No time passes. */
int64_t corefield_clock(int clock);
int64_t corefield_real_clock(int clock);

/* The time that a call takes passes. */
void corefield_tick(void);

/* The processor clocks do not count this much of the simulated time. */
void corefield_note_sleep(uint64_t nanoseconds);

/* The process has used this much processor time in all. Since it was last told, that went on the
   program's own computing, unless it `has_waited`. */
void corefield_note_processor_time(int64_t nanoseconds, bool has_waited);

/* probe.c */

/* Prepares for the simulator's question whether the program spins on a pointer. False if this kind
   of host cannot tell. */
bool corefield_await_probes(void);

/* launch.c */

/* A socket that is connected to the simulator, or -1 after a message. */
int corefield_open_socket(void);

/* mappings.c */

bool corefield_map(int shared_memory);

/* The byte at a global address: for the library's own copies, and for the program's. */
char *corefield_private_pointer(uint32_t address);
char *corefield_public_pointer(uint32_t address);

/* The global address that a pointer of the program's leads to, or 0. */
uint32_t corefield_address_of(const void *pointer);

/* Calls `act`, which is mprotect or madvise, on all that the program's pointers lead to. */
void corefield_change_mappings(int (*act)(void *, size_t, int), int argument);

/* registers.c */

/* Memory whose loads and stores become register accesses. */
bool corefield_map_registers(void);
char *corefield_registers_pointer(unsigned core_id);

/* platform.c */

/* Connects, if the program has forgotten e_init. */
bool corefield_ready(const char *function);
void corefield_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* groups.c */

/* The id of a core of the group, or 0 after a message. */
unsigned corefield_core_id(const char *function, const e_epiphany_t *group, unsigned row,
                           unsigned col);

static inline unsigned core_index(unsigned id)
{
    return (id / 64 - corefield_board.row) * corefield_board.cols + id % 64 - corefield_board.col;
}

static inline bool is_external(uint32_t address)
{
    return address - corefield_board.external_base < corefield_board.external_size;
}

#endif
