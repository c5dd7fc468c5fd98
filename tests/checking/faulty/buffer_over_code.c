// code-overwrite in `finish` on 1x1: a buffer at a fixed address lies where the code now is.
#include "../group.h"

#ifdef FIXED
#define BUFFER ((volatile short *)0x4000)
#else
#define BUFFER ((volatile short *)0x2000)
#endif

FRAMELESS SECTION(".text_bank1") void finish(void) { __asm__ volatile("gid"); } //~

int main(void)
{
    BUFFER[0] = 0x1a2; //~
    finish();
    return 0;
}
