/* What the library's files share. */
#ifndef COREFIELD_INTERNAL_H
#define COREFIELD_INTERNAL_H

#include <stdbool.h>

#include "protocol.h"

#pragma GCC visibility push(default)
#include <e-hal.h>
extern e_platform_t e_platform;
#pragma GCC visibility pop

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

/* Makes the call. False if it was refused: then errno is set or a message has been printed. */
bool corefield_call(struct call *call);

/* Whether a transfer is better made through shared memory than by a call. */
bool corefield_should_copy(uint32_t address, size_t size, bool is_write);

/* Returns once the cores have stopped running. */
void corefield_await_rest(void);

/* Accounts for a copy through shared memory: before a read, or after a write. */
void corefield_note_copy(uint32_t address, size_t size, bool is_write);

/* Tells the checker, if there is one, where in the program the next transfers are made. */
void corefield_note_caller(const void *return_address);

/* Prints a message, and adds it to the run's findings. corefield_error returns E_ERR. */
int corefield_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
void corefield_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* launch.c */

/* A socket that is connected to the simulator, or -1 after a message. */
int corefield_open_socket(void);

/* mappings.c */

bool corefield_map(int shared_memory);

/* The byte at a global address: for the library's own copies, and for the program's. */
char *corefield_private_pointer(uint32_t address);
char *corefield_public_pointer(uint32_t address);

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

/* transfers.c */

bool corefield_read(uint32_t address, void *to, size_t size);
bool corefield_write(uint32_t address, const void *from, size_t size);

static inline unsigned core_index(unsigned id)
{
    return (id / 64 - corefield_board.row) * corefield_board.cols + id % 64 - corefield_board.col;
}

static inline bool is_external(uint32_t address)
{
    return address - corefield_board.external_base < corefield_board.external_size;
}

#endif
