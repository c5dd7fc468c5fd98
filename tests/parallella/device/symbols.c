/* The linker scripts' symbols and sections, where hosts and programs expect them. */
#include "expect.h"

extern char _CORE_NUM_[], _CORE_ROW_[], _SHARED_DRAM_[], _HALF_BANK_SIZE_[];

int in_bank_1 SECTION(".data_bank1") = 11;
int in_bank_3 SECTION(".data_bank3") = 13;
int shared SECTION("shared_dram");

SECTION(".text_bank2") __attribute__((noipa)) int in_bank_2(void)
{
    return in_bank_1 + in_bank_3;
}

__attribute__((noipa)) static unsigned address(const void *pointer)
{
    return (unsigned)pointer;
}

int main(void)
{
    int local;
    EXPECT(address(&in_bank_1) == 0x2000 && address(&in_bank_3) == 0x6000);
    EXPECT(address(in_bank_2) == 0x4000 && in_bank_2() == 24);
    EXPECT(address(&shared) == 0x8f000000 && address(_SHARED_DRAM_) == 0x8e000000);
    EXPECT(address(_CORE_NUM_) == 5 && address(_CORE_ROW_) == 33);
    EXPECT(address(_HALF_BANK_SIZE_) == 4096);
    EXPECT(address(main) >> 20 == PROGRAM_SLICE && address(&local) >> 20 == PROGRAM_SLICE);
    return 0;
}
