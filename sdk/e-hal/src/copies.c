/* Chooses between a call and a copy through the shared memory. A copy is far quicker, and is made
   only where a call would have moved the same bytes. Both take the same simulated time. */

#include <string.h>

#include "internal.h"

/* The simulator hears at least this often from a program that only copies. */
#define MAX_UNREPORTED_COPIES 4096

/* After this many, a program is taken to be sweeping through memory a word at a time. */
#define SWEEP_TRANSFERS 64

#define POLL_SLOTS 4096

bool corefield_has_written;

static unsigned unreported_copies;
static unsigned transfers_in_a_row; /* beside a quiet board, with no other call between */

/* A hash table of the spans that the simulator watches when it runs ahead of a polling loop. An
   entry of an earlier generation is free. */
static struct poll {
    struct span span;
    uint64_t generation;
} polls[POLL_SLOTS];
static uint64_t generation = 1;
static unsigned poll_count;

static struct poll *slot_of(uint32_t address, uint32_t size)
{
    for (uint32_t index = address * 2654435761u >> 20;; index++) {
        struct poll *slot = &polls[index % POLL_SLOTS];
        if (slot->generation != generation ||
            (slot->span.address == address && slot->span.size == size))
            return slot;
    }
}

void corefield_note_reply(const struct call *call)
{
    uint32_t operation = call->request.operation;
    struct span span = {call->request.arguments[0], call->request.arguments[1]};
    bool is_read = operation == READ || (operation == CATCH_UP && span.size != 0);
    bool is_transfer = is_read || operation == WRITE || operation == CATCH_UP;
    bool is_quiet = corefield_state & BOARD_IS_QUIET;
    transfers_in_a_row = is_transfer && is_quiet ? transfers_in_a_row + 1 : 0;
    corefield_has_written = false;
    unreported_copies = 0;
    if (!(corefield_state & KEEPS_POLLS)) {
        generation++;
        poll_count = 0;
    }
    struct poll *slot = slot_of(span.address, span.size);
    if (is_read && slot->generation != generation && poll_count < POLL_SLOTS / 2) {
        *slot = (struct poll){span, generation};
        poll_count++;
    }
}

static bool is_memory(uint32_t address)
{
    return is_external(address) || (address & 0xfffff) < corefield_board.core_size;
}

static bool is_sweeping(uint32_t address)
{
    return is_memory(address) && transfers_in_a_row >= SWEEP_TRANSFERS;
}

/* Whether no core can have changed memory since the last reply. */
static bool is_memory_current(void)
{
    return corefield_state & (corefield_has_written ? BOARD_IGNORES_WRITES : BOARD_IS_QUIET);
}

static uint64_t nanoseconds_for(uint32_t address, size_t size)
{
    uint32_t rate = corefield_board.bytes_per_millisecond[is_external(address)];
    return corefield_board.call_nanoseconds + (uint64_t)size * 1000 / rate * 1000;
}

static void tell_checker(uint32_t address, size_t size, bool is_write)
{
    if (corefield_state & BOARD_IS_CHECKED)
        corefield_call(&(struct call){.request = {COPIED, .arguments = {address, size, is_write}}});
}

/* Whether the cores may be running while this copies. A core that runs ahead can be rolled back, so
   its memory must then be reached by calls. */
static bool needs_calls(uint32_t address)
{
    return !is_external(address) && !(corefield_state & BOARD_IGNORES_WRITES) &&
           (corefield_is_concurrent() || corefield_state & HAS_RUN_FREELY);
}

/* How many of `size` bytes to move at once. */
static size_t part_of(uint32_t address, size_t size)
{
    return needs_calls(address) && size > MAX_INLINE_TRANSFER ? MAX_INLINE_TRANSFER : size;
}

static bool read_locked(uint32_t address, void *to, size_t size)
{
    bool is_polled = slot_of(address, size)->generation == generation && !corefield_has_written;
    bool is_long = size > MAX_INLINE_TRANSFER;
    uint64_t end = corefield_time + nanoseconds_for(address, size);
    if (is_polled && end <= corefield_board_time && is_memory(address) && !needs_calls(address)) {
        corefield_time = end;
    } else if (!is_polled && is_memory_current() && (is_long || is_sweeping(address)) &&
               ++unreported_copies < MAX_UNREPORTED_COPIES) {
        corefield_time = end;
        tell_checker(address, size, false);
    } else if (is_long) {
        if (!corefield_call(&(struct call){.request = {CATCH_UP, .arguments = {address, size}}}))
            return false;
        tell_checker(address, size, false);
    } else {
        return corefield_call(&(struct call){
            .request = {READ, .arguments = {address, size}}, .result = to, .result_size = size});
    }
    memcpy(to, corefield_private_pointer(address), size);
    return true;
}

bool corefield_read(uint32_t address, void *to, size_t size)
{
    corefield_lock();
    bool is_done;
    size_t done = 0;
    do {
        size_t part = part_of(address, size - done);
        is_done = read_locked(address + done, (char *)to + done, part);
        done += part;
    } while (is_done && done < size);
    corefield_unlock();
    return is_done;
}

static bool write_locked(uint32_t address, const void *from, size_t size)
{
    /* A short write may be a signal, which a waiting core must see before the next one. */
    if (size <= MAX_INLINE_TRANSFER &&
        !(corefield_state & BOARD_IGNORES_WRITES && is_sweeping(address))) {
        /* Copied here, so that a bad pointer faults in the program and not in the kernel. */
        char bytes[MAX_INLINE_TRANSFER];
        memcpy(bytes, from, size);
        return corefield_call(&(struct call){
            .request = {WRITE, .arguments = {address}}, .payload = bytes, .payload_size = size});
    }
    if (!(corefield_state & BOARD_IS_QUIET) && corefield_time > corefield_board_time)
        corefield_pass(0);
    memcpy(corefield_private_pointer(address), from, size);
    tell_checker(address, size, true);
    corefield_has_written = true;
    if (corefield_time < corefield_board_time)
        corefield_time = corefield_board_time;
    corefield_time += nanoseconds_for(address, size);
    if (!(corefield_state & BOARD_IS_QUIET) || ++unreported_copies >= MAX_UNREPORTED_COPIES)
        corefield_pass(0);
    return true;
}

bool corefield_write(uint32_t address, const void *from, size_t size)
{
    corefield_lock();
    bool is_done;
    size_t done = 0;
    do {
        size_t part = part_of(address, size - done);
        is_done = write_locked(address + done, (const char *)from + done, part);
        done += part;
    } while (is_done && done < size);
    corefield_unlock();
    return is_done;
}
