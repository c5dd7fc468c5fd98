/* Does what the host's order says. */
#include <e-lib.h>
#include <e_trace.h>

#include "../worker.h"

#define MAILBOX ((volatile struct mailbox *)MAILBOX_ADDRESS)

static int runs;

__attribute__((interrupt)) static void on_signal(void)
{
    MAILBOX->result++;
}

int main(void)
{
    switch (MAILBOX->order) {
    case REPORT:
        MAILBOX->result = e_get_coreid() << 16 | e_group_config.group_id << 4 | ++runs;
        break;
    case WAIT_CYCLES:
        e_wait(E_CTIMER_0, MAILBOX->argument);
        MAILBOX->result = 1;
        break;
    case ECHO:
        for (;;)
            MAILBOX->result = MAILBOX->argument;
    case AWAIT_ARGUMENT:
        while (MAILBOX->argument == 0)
            continue;
        MAILBOX->result = MAILBOX->argument + 1;
        break;
    case COUNT:
        for (;;)
            MAILBOX->result++;
    case CALL_CODE:
        for (;;)
            MAILBOX->result = ((unsigned (*)(void))CODE_ADDRESS)();
    case COUNT_SIGNALS:
        e_irq_attach(E_USER_INT, on_signal);
        e_irq_mask(E_USER_INT, E_FALSE);
        for (;;)
            __asm__ volatile("idle");
    case STORE_AT:
        *(volatile unsigned *)MAILBOX->argument = 1;
        break;
    case PULSES:
        /* Each odd value lasts for four microseconds, after a long wait. */
        for (unsigned value = 1; value <= 6; value++) {
            e_wait(E_CTIMER_0, value % 2 ? MAILBOX->argument + 77777 * value : 2400);
            MAILBOX->result = value;
        }
        break;
    case TIME_STORES:
        e_ctimer_set(E_CTIMER_1, E_CTIMER_MAX);
        e_ctimer_start(E_CTIMER_1, E_CTIMER_CLK);
        for (unsigned turn = 0; turn < 200000; turn++)
            MAILBOX->spare = turn >> 15;
        MAILBOX->result = E_CTIMER_MAX - e_ctimer_stop(E_CTIMER_1);
        break;
    case TRACE:
        trace_init();
        trace_start();
        trace_write(T_SEVERITY_NOTICE, T_EVENT_MARKER1, T_BP_3, 77);
        break;
    case FILL_REGION: {
        e_memseg_t region;
        unsigned value = 0x600d;
        if (e_shm_attach(&region, "mail") == E_ERR && e_shm_attach(&region, "mailbox") == E_OK)
            e_write(&region, &value, 0, 0, (void *)(region.size - 4), 4);
        break;
    }
    }
    return 0;
}
