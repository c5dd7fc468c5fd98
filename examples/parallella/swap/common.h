#include <stdint.h>

/* Each core receives one of these, at this local address. */
#define MAILBOX 0x3000

struct letter {
    uint32_t sender;
    char text[28];
};
