/* Ends a host program when a call fails. The library has already said why. */
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
    do { \
        if ((call) == E_ERR) { \
            fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #call); \
            exit(EXIT_FAILURE); \
        } \
    } while (0)
