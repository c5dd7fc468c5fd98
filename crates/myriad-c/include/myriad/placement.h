/* Where a variable lies. One with none of these marks lies in DDR. */
#pragma once

/* In CMX, as one copy that all cores share. */
#define MYRIAD_CMX __attribute__((section(".cmx.data")))
/* In DDR. */
#define MYRIAD_DDR __attribute__((section(".ddr.data")))
/* Each core that uses the variable has its own copy, which for a SHAVE is in its own slice of CMX. */
#define MYRIAD_LOCAL __attribute__((section(".shave.data")))
