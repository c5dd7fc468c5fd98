// race in `ring` on 1x2: the producer does not wait for room.
#include "../group.h"

volatile unsigned ring[4], head, tail, sum;

int main(void)
{
    for (unsigned item = 0; item < 12; item++)
        if (SELF == 0) {
#ifdef FIXED
            while (item - tail == 4)
                continue;
#endif
            ON(1, ring[item % 4]) = item + 1; //~
            ON(1, head) = item + 1;
        } else {
            while (head <= item)
                continue;
            sum += ring[item % 4]; //~
            ON(0, tail) = item + 1;
        }
    return 0;
}
