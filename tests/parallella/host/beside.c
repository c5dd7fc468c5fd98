/* A host with a second thread, so that the cores run beside it. It must never see a rollback. */
#include <pthread.h>

#include "scenario.h"

enum { ADDRESS = 0x6000, REQUEST = 0, SERVED, TURNS };

static void *nothing(void *argument)
{
    return argument;
}

static void start_both(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    EXPECT(e_load_group(worker, &chip, 0, 0, 1, 2, E_TRUE) == E_OK);
}

SCENARIO(long_reads)
{
    unsigned words[1024], last = 0;
    start_both();
    for (int round = 0; round < 1000; round++) {
        EXPECT(e_read(&chip, 0, 0, ADDRESS, words, sizeof words) == sizeof words);
        EXPECT(words[TURNS] >= last);
        last = words[TURNS];
    }
    EXPECT(last > 0);
}

SCENARIO(pointer)
{
    volatile unsigned *words = (void *)((char *)chip.core[0][0].mems.base + ADDRESS);
    unsigned last = words[TURNS];
    start_both();
    for (unsigned sent = 1; sent <= 300; sent++) {
        for (words[REQUEST] = 1; words[REQUEST] != 0;) {
            unsigned turns = words[TURNS];
            EXPECT(turns >= last);
            last = turns;
        }
        EXPECT(words[SERVED] == sent);
    }
}
