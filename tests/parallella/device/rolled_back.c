/* The first core serves a mailbox and counts its turns. The second keeps writing a word that the
   first reads, which rolls that back. */
#include <e-lib.h>

#define WORDS ((volatile unsigned *)0x6000)
enum { REQUEST, SERVED, TURNS, POKE };

int main(void)
{
    volatile unsigned *first = e_get_global_address(0, 0, (void *)WORDS);
    while (e_group_config.core_col == 0) {
        if (WORDS[REQUEST] != 0) {
            WORDS[SERVED]++;
            WORDS[REQUEST] = 0;
        }
        WORDS[TURNS] += 1 + WORDS[POKE];
    }
    for (;;) {
        for (volatile int turn = 0; turn < 300; turn++)
            continue;
        first[POKE] = 0;
    }
}
