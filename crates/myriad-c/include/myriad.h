/* All that corefield offers a C program on the Myriad. docs/myriad/c.md is the manual.
 *
 * Names that begin with `myriad_` or `MYRIAD_` are corefield's own. The others are the vendor's, with
 * the shapes that calls in public programs show. */
#pragma once

#include <OsDrvSvu.h>
#include <OsDrvTimer.h>
#include <mv_types.h>
#include <myriad/board.h>
#include <myriad/placement.h>
#include <myriad/sync.h>
#include <myriad/vectors.h>
#include <svuCommonShave.h>
#include <swcCdma.h>
