/* Copying and filling, which move whole words wherever the addresses allow. */
#include <stddef.h>
#include <stdint.h>

typedef uint32_t __attribute__((may_alias)) word;

static int is_aligned(const void *address) { return (uintptr_t)address % sizeof(word) == 0; }

static int are_alike(const void *to, const void *from)
{
    return ((uintptr_t)to ^ (uintptr_t)from) % sizeof(word) == 0;
}

/* This is also right for ranges that overlap, if `to` comes first. */
__attribute__((always_inline)) static void copy_up(char *to, const char *from, size_t count)
{
    if (are_alike(to, from)) {
        for (; count && !is_aligned(to); count--)
            *to++ = *from++;
        for (; count >= 16; count -= 16, to += 16, from += 16) {
            const word *source = (const word *)from;
            word *target = (word *)to, a = source[0], b = source[1], c = source[2], d = source[3];
            target[0] = a, target[1] = b, target[2] = c, target[3] = d;
        }
        for (; count >= 4; count -= 4, to += 4, from += 4)
            *(word *)to = *(const word *)from;
    }
    while (count--)
        *to++ = *from++;
}

void *memcpy(void *to, const void *from, size_t count)
{
    copy_up(to, from, count);
    return to;
}

void *memmove(void *to, const void *from, size_t count)
{
    if ((uintptr_t)to - (uintptr_t)from >= count) {
        copy_up(to, from, count);
        return to;
    }
    char *target = (char *)to + count;
    const char *source = (const char *)from + count;
    if (are_alike(target, source)) {
        for (; count && !is_aligned(target); count--)
            *--target = *--source;
        for (; count >= 4; count -= 4)
            *(word *)(target -= 4) = *(const word *)(source -= 4);
    }
    while (count--)
        *--target = *--source;
    return to;
}

void *memset(void *to, int byte, size_t count)
{
    char *at = to;
    word pattern = (unsigned char)byte * 0x01010101u;
    for (; count && !is_aligned(at); count--)
        *at++ = byte;
    for (; count >= 16; count -= 16, at += 16) {
        word *target = (word *)at;
        target[0] = target[1] = target[2] = target[3] = pattern;
    }
    for (; count >= 4; count -= 4, at += 4)
        *(word *)at = pattern;
    while (count--)
        *at++ = byte;
    return to;
}
