/* Writes and reads BYTES bytes, an ITEM at a time. */

static volatile ITEM *const memory = (ITEM *)0x81000000;

int main(void)
{
    unsigned count = BYTES / sizeof(ITEM), sum = 0;
    for (unsigned index = 0; index < count; index++)
        memory[index] = 1;
    for (unsigned index = 0; index < count; index++)
        sum += memory[index];
    return sum != count;
}
