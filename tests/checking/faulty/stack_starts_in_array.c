// stack-overflow in `starts inside` with a host: an array fills the top bank, where the stack starts.
#include "../group.h"

#ifdef __epiphany__
#ifdef FIXED
int samples[1024] SECTION(".data_bank3");
#else
int samples[2048] SECTION(".data_bank3");
#endif

int main(void)
{
    return samples[0];
}
#else
int main(int count, char **words)
{
    load(words[count - 1], 1, 1);
    e_start_group(&group);
    usleep(1000);
}
#endif
