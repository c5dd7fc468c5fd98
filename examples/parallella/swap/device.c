/* Built twice: for core 0x808, and with -DRIGHT for core 0x809. Each stores in the other. */
#include <e-lib.h>

#include "common.h"

#ifdef RIGHT
#define OTHER_CORE 0x80800000
#define TEXT "Hello from the right"
#else
#define OTHER_CORE 0x80900000
#define TEXT "Hello from the left"
#endif

int main(void)
{
    *(volatile struct letter *)(OTHER_CORE + MAILBOX) = (struct letter){e_get_coreid(), TEXT};
    return 0;
}
