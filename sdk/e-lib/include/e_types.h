/* The library's basic types. */
#ifndef COREFIELD_E_TYPES_H
#define COREFIELD_E_TYPES_H

#include <stdbool.h>

#include "e_common.h"
#include "epiphany-types.h"

#endif
