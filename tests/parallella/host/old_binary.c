/* Stands for a binary built on a board with eSDK 2014.11: it has that release's structs, in which
   a word follows `initialized` and nothing follows `emem` or `memfd`. With -DSTUB, this is instead
   a library to link it against. */
#ifdef STUB
void e_init(void) {}
void e_get_platform_info(void) {}
void e_open(void) {}
#else
#include <stdio.h>

int e_init(char *), e_get_platform_info(void *), e_open(void *, int, int, int, int);

int main(void)
{
    unsigned platform[22] = {[21] = 77}, group[11] = {[10] = 77};
    e_init(NULL);
    e_get_platform_info(platform);
    e_open(group, 1, 1, 2, 2);
    printf("%u %u %u %u %u %x %u\n", platform[15], platform[16], platform[17], platform[18],
           platform[21], group[3], group[10]);
    return 0;
}
#endif
