/* The calls with which programs set up a board's clocks, power and caches.
 *
 * The machine file sets the clock, and the model's caches never hold stale data, so all but one do
 * nothing and give 0. They are macros that drop their arguments, since those are constants of the
 * vendor's that we do not define. */
#pragma once

#include <myriad/services.h>

__MYRIAD_INLINE int __nothing_to_do(void) { return 0; }

#define DrvCprGetClockFreqKhz(...) __myriad_clock_khz()
#define DrvCprPowerTurnOffIsland(...) __nothing_to_do()
#define DrvCprSysDeviceAction(...) __nothing_to_do()
#define DrvDdrInitialise(...) __nothing_to_do()
#define DrvShaveL2CachePartitionFlushAndInvalidate(...) __nothing_to_do()
#define DrvShaveL2CacheSetMode(...) __nothing_to_do()
#define OsDrvCprAuxClockArrayConfig(...) __nothing_to_do()
#define OsDrvCprInit(...) __nothing_to_do()
#define OsDrvCprOpen(...) __nothing_to_do()
#define swcLeonDataCacheFlush(...) __nothing_to_do()
