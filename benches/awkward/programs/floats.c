/* A filter over floats. SEED and GAIN make it ordinary, or fill it with NaN, infinity, underflows
   or denormals. CONFIG sets the FPU's rounding and what the timers count. */

#include "../../epiphany/programs/common.h"

#ifndef SEED
#define SEED 1.0f
#endif
#ifndef GAIN
#define GAIN 0.5f
#endif
#ifndef CONFIG
#define CONFIG 0
#endif

static volatile float seed = SEED, gain = GAIN;
static float in[256], out[256];

ROUND void filter(float factor) {
    for (int i = 1; i < 256; i++)
        out[i] = (in[i] + in[i - 1]) * factor;
}

int main(void) {
    for (int i = 0; i < 256; i++)
        in[i] = seed;
    __asm__ volatile("movts ctimer0, %0\n movts ctimer1, %0\n movts config, %1" ::"r"(~0u), "r"(CONFIG));
    for (int round = 0; round < 250000; round++)
        filter(gain);
    return report((union { float value; uint32_t bits; }){out[255]}.bits);
}
