/* Tables: CRC-32, a byte at a time. */

#include "common.h"

#ifndef ROUNDS
#define ROUNDS 24000
#endif

static uint32_t table[256];
static uint8_t data[8192];

ROUND uint32_t crc32(uint32_t crc) {
    for (unsigned i = 0; i < sizeof data; i++)
        crc = table[(crc ^ data[i]) & 255] ^ crc >> 8;
    return crc;
}

int main(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t entry = byte;
        for (int bit = 0; bit < 8; bit++)
            entry = entry >> 1 ^ (entry & 1 ? 0xedb88320u : 0);
        table[byte] = entry;
    }
    for (unsigned i = 0; i < sizeof data; i++)
        data[i] = next_random();
    uint32_t crc = ~0u;
    for (int round = 0; round < ROUNDS; round++)
        crc = crc32(crc);
    return report(crc);
}
