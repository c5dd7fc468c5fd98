/* Waits for phases.c in one of several ways: waiter WAY ROUNDS. Run it through pointers.sh. */
#include <e-loader.h>
#include <epiphany-hal-api-local.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int count, char **words)
{
    e_epiphany_t chip;
    e_mem_t window;
    if (count != 3 || e_init(NULL) || e_reset_system() || e_open(&chip, 0, 0, 4, 4) ||
        e_alloc(&window, 0x01000000, 8) || e_load_group("phases.elf", &chip, 0, 0, 4, 4, E_FALSE))
        return EXIT_FAILURE;
    const char *way = words[1];
    bool by_pointer = strstr(way, "pointer") != NULL, sleeps = strstr(way, "sleep") != NULL;
    volatile int *flag = window.base;
    if (strstr(way, "core") != NULL)
        flag = (volatile int *)((char *)chip.core[0][0].mems.base + 0x6000);
    pthread_t thread;
    if (strstr(way, "thread") != NULL && pthread_create(&thread, NULL, idle, NULL) != 0)
        return EXIT_FAILURE;
    ee_mwrite_word(&window, 4, atoi(words[2]));
    e_start_group(&chip);
    if (strstr(way, "count") != NULL)
        for (volatile unsigned long long turns = 0; *flag == 0;)
            turns++;
    while ((by_pointer ? *flag : ee_mread_word(&window, 0)) == 0)
        if (sleeps)
            usleep(100);
    return e_finalize();
}
