// code-overwrite in `finish` with a host: its mailbox lies where the code now is.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned done SECTION(".data_bank2");

NOINLINE SECTION(".text_bank1") void finish(void) { __asm__ volatile("gid\n gid"); } //~

int main(void)
{
    finish();
    done = 1;
    return 0;
}
#else
#ifdef FIXED
#define MAILBOX 0x6000
#else
#define MAILBOX 0x2000
#endif

int main(int argc, char **argv)
{
    unsigned parameter = 0x01a201a2;
    load(argv[1], 1, 1);
    e_write(&group, 0, 0, MAILBOX, &parameter, sizeof parameter); //~
    e_start_group(&group);
    await(0, 0, 0x4000, 1);
    return 0;
}
#endif
