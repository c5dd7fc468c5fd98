/* The atomic operations that clang leaves to a library: those on more than a word. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "services.h"

/* The names are clang's built-in functions, so they can be defined only through labels. */
#define ATOMIC(result, name, ...)                            \
    result name(__VA_ARGS__) __asm__("__atomic_" #name);     \
    result name(__VA_ARGS__)

ATOMIC(bool, is_lock_free, size_t size, void *object) { return false; }

ATOMIC(void, exchange, size_t size, void *object, const void *new, void *old, int order)
{
    __myriad_lock(LIBRARY_MUTEX);
    for (size_t at = 0; at < size; at++) {
        char byte = ((char *)object)[at];
        if (new)
            ((char *)object)[at] = ((const char *)new)[at];
        if (old)
            ((char *)old)[at] = byte;
    }
    __myriad_unlock(LIBRARY_MUTEX);
}

ATOMIC(void, load, size_t size, void *object, void *old, int order)
{
    exchange(size, object, NULL, old, order);
}

ATOMIC(void, store, size_t size, void *object, const void *new, int order)
{
    exchange(size, object, new, NULL, order);
}

ATOMIC(bool, compare_exchange, size_t size, void *object, void *expected, const void *new)
{
    __myriad_lock(LIBRARY_MUTEX);
    bool matches = memcmp(object, expected, size) == 0;
    memcpy(matches ? object : expected, matches ? new : object, size);
    __myriad_unlock(LIBRARY_MUTEX);
    return matches;
}

/* clang 18 and earlier call these for 64-bit objects. */
#define UPDATE(name, new)                                    \
    ATOMIC(uint64_t, name, uint64_t *object, uint64_t value) \
    {                                                        \
        __myriad_lock(LIBRARY_MUTEX);                        \
        uint64_t old = *object;                              \
        *object = new;                                       \
        __myriad_unlock(LIBRARY_MUTEX);                      \
        return old;                                          \
    }

UPDATE(load_8, old)
UPDATE(store_8, value)
UPDATE(exchange_8, value)
UPDATE(fetch_add_8, old + value)
UPDATE(fetch_sub_8, old - value)
UPDATE(fetch_and_8, old & value)
UPDATE(fetch_or_8, old | value)
UPDATE(fetch_xor_8, old ^ value)

ATOMIC(bool, compare_exchange_8, uint64_t *object, uint64_t *expected, uint64_t new)
{
    return compare_exchange(sizeof new, object, expected, &new);
}
