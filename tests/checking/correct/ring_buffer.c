// Correct on 1x4: a pipeline of ring buffers, with blocking and non-blocking ends.
#include "../group.h"

#define SLOTS 4
#define ITEMS 40

struct {
    unsigned slots[SLOTS], head, tail;
} volatile ring;
unsigned sent, taken;

NOINLINE static void push(unsigned item)
{
    while (sent - ring.tail == SLOTS)
        continue;
    ON(SELF + 1, ring.slots[sent % SLOTS]) = item;
    ON(SELF + 1, ring.head) = ++sent;
}

NOINLINE static int try_pop(unsigned *item)
{
    if (ring.head == taken)
        return 0;
    *item = ring.slots[taken % SLOTS];
    ON(SELF - 1, ring.tail) = ++taken;
    return 1;
}

int main(void)
{
    for (unsigned count = 0; count < ITEMS; count++) {
        unsigned item = count;
        while (SELF > 0 && !try_pop(&item))
            continue;
        if (item != count + SELF)
            return 1;
        work(count % (SELF + 2) * 100);
        if (SELF < CORES - 1)
            push(item + 1);
    }
    return 0;
}
