/* A CRC-32 by table. */
#include "common.h"

DATA static unsigned table[256];
DATA static unsigned char bytes[16384];

static void prepare(void) {
    for (unsigned i = 0; i < 256; i++) {
        unsigned word = i;
        for (int bit = 0; bit < 8; bit++) word = word >> 1 ^ (word & 1 ? 0xEDB88320u : 0);
        table[i] = word;
    }
    for (unsigned i = 0; i < sizeof bytes; i++) bytes[i] = next_random();
}

static unsigned turn(unsigned crc) {
    for (unsigned i = 0; i < sizeof bytes; i++) crc = table[(crc ^ bytes[i]) & 255] ^ crc >> 8;
    return crc;
}
