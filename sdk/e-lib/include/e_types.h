/* The library's basic types. */
#ifndef COREFIELD_E_TYPES_H
#define COREFIELD_E_TYPES_H

/* Up to eSDK 2015.1, whose C names start with an underscore, programs had `bool` to themselves. */
#ifndef COREFIELD_ESDK_2015
#include <stdbool.h>
#endif

#include "e_common.h"
#include "epiphany-types.h"

#endif
