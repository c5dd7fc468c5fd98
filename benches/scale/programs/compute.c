/* Independent work: every core takes the CRC of a buffer of its own, again and again. */

#include "group.h"

static uint32_t table[256];
static uint8_t buffer[4096];

ROUND uint32_t crc(uint32_t sum) {
    for (unsigned i = 0; i < sizeof buffer; i++)
        sum = table[(sum ^ buffer[i]) & 255] ^ sum >> 8;
    return sum;
}

int main(void) {
    seed();
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xEDB88320u : 0);
    }
    for (unsigned i = 0; i < sizeof buffer; i++)
        buffer[i] = next_random();
    uint32_t sum = 0;
    for (int round = 0; round < ROUNDS; round++)
        sum = crc(sum);
    return report_sum(sum);
}
