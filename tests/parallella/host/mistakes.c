/* The library's calls, used wrongly, and hosts that come to grief. */
#include <signal.h>

#include "scenario.h"

static unsigned word;

SCENARIO(start_empty_core) { EXPECT(e_start(&chip, 1, 2) == E_ERR); }
SCENARIO(outside_group) { EXPECT(e_read(&chip, 4, 0, 0, &word, 4) == E_ERR); }
SCENARIO(past_memory) { EXPECT(e_read(&chip, 0, 0, 0x7ffe, &word, 4) == E_ERR); }
SCENARIO(global_address) { EXPECT(e_write(&chip, 0, 0, (int)0x80802000, &word, 4) == E_ERR); }
SCENARIO(load_file) { EXPECT(e_load(worker, &chip, 0, 0, E_TRUE) == E_ERR); }
SCENARIO(skip_reset) { start(REPORT, 0), usleep(1000), EXPECT(result() != 0); }
SCENARIO(wild_store) { puts("started"), start(STORE_AT, 0x12345678), usleep(1000), puts("slept"); }
SCENARIO(wait_in_vain) { for (start(AWAIT_ARGUMENT, 0); result() == 0;) continue; }
SCENARIO(sleep_in_vain) { for (start(AWAIT_ARGUMENT, 0); result() == 0;) usleep(100000); }
SCENARIO(wait_in_vain_after_pointer) { mapped_mailbox()->spare = 0, wait_in_vain(); }
SCENARIO(spin_in_vain) { for (start(AWAIT_ARGUMENT, 0); mapped_mailbox()->result == 0;) continue; }
SCENARIO(sleep_on_pointer) { for (start(AWAIT_ARGUMENT, 0); !mapped_mailbox()->result;) usleep(100000); }
SCENARIO(crash) { start(COUNT, 0), *(volatile int *)8 = 0; }
SCENARIO(exit_with_7) { start(COUNT, 0), exit(7); }

SCENARIO(group_outside_chip)
{
    e_epiphany_t group;
    EXPECT(e_open(&group, 2, 2, 4, 4) == E_ERR);
    EXPECT(e_load_group(worker, &group, 0, 0, 4, 4, E_TRUE) == E_ERR);
}

SCENARIO(past_window)
{
    e_mem_t window;
    EXPECT(e_alloc(&window, 0, 16) == E_OK && e_write(&window, 0, 0, 14, &word, 4) == E_ERR);
}

SCENARIO(window_outside_memory)
{
    e_mem_t window;
    EXPECT(e_alloc(&window, 0x8e000000, 16) == E_ERR);
}

SCENARIO(free_unallocated)
{
    e_mem_t window;
    memset(&window, 0xa5, sizeof window);
    EXPECT(e_free(&window) == E_OK);
}

SCENARIO(write_before_load)
{
    ee_write_word(&chip, 0, 0, 0x6000, 0x100);
    start(REPORT, 0);
    EXPECT(ee_read_word(&chip, 0, 0, 0x6000) == 0);
}

SCENARIO(unaligned_register) { EXPECT(ee_read_reg(&chip, 0, 0, 0x705) == 0x808); }

SCENARIO(restart)
{
    start(REPORT, 0);
    usleep(1000);
    EXPECT(e_start(&chip, 0, 0) == E_OK);
    usleep(1000);
    EXPECT(result() % 16 == 2);
}

/* These print the process id once they are under way, and never end. */

static void announce(void)
{
    start(COUNT, 0);
    printf("%d\n", getpid());
    fflush(stdout);
}

SCENARIO(spin_on_pointer) { for (announce(); mapped_mailbox()->spare == 0;) continue; }
SCENARIO(sleep_for_ever) { for (announce();;) sleep(100000); }
