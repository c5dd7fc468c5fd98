/* A host that runs one named scenario: PROGRAM SCENARIO WORKER-FILE. */
#include <e-loader.h>
#include <epiphany-hal-api-local.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../worker.h"

#define EXPECT(condition) \
    ((condition) ? (void)0 : (printf("line %d: not %s\n", __LINE__, #condition), exit(99)))
#define SCENARIO(name) \
    static void name(void); \
    __attribute__((constructor)) static void offer_##name(int count, char **words) \
    { \
        if (count == 3 && strcmp(words[1], #name) == 0) \
            chosen = name; \
    } \
    static void name(void)

static void (*chosen)(void);
static const char *worker;
static e_epiphany_t chip;

static inline void start(enum order order, unsigned argument)
{
    struct mailbox mailbox = {order, argument, 0, 0};
    EXPECT(e_load(worker, &chip, 0, 0, E_FALSE) == E_OK);
    EXPECT(e_write(&chip, 0, 0, MAILBOX_ADDRESS, &mailbox, sizeof mailbox) == sizeof mailbox);
    EXPECT(e_start(&chip, 0, 0) == E_OK);
}

static inline unsigned result(void)
{
    return ee_read_word(&chip, 0, 0, MAILBOX_ADDRESS + offsetof(struct mailbox, result));
}

static inline volatile struct mailbox *mapped_mailbox(void)
{
    return (void *)((char *)chip.core[0][0].mems.base + MAILBOX_ADDRESS);
}

int main(int count, char **words)
{
    EXPECT(chosen != NULL);
    worker = words[count - 1];
    EXPECT(e_init(NULL) == E_OK);
    if (strcmp(words[1], "skip_reset") != 0)
        EXPECT(e_reset_system() == E_OK);
    EXPECT(e_open(&chip, 0, 0, 4, 4) == E_OK);
    chosen();
    EXPECT(e_close(&chip) == E_OK && e_finalize() == E_OK);
    return 0;
}
