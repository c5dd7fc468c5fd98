/* How newlib is configured for the Myriad. */
#ifndef __NEWLIB_H__
#define __NEWLIB_H__ 1

#include <_newlib_version.h>

#define _WANT_IO_C99_FORMATS 1
#define _WANT_IO_LONG_LONG 1
#define _HAVE_LONG_DOUBLE 1
#define _LDBL_EQ_DBL 1
#define _MB_LEN_MAX 1
#define _FVWRITE_IN_STREAMIO 1
#define _UNBUF_STREAM_OPT 1
#define _ATEXIT_DYNAMIC_ALLOC 1
#define _REENT_CHECK_VERIFY 1
#define _CLOCKS_PER_SEC_ 1000000

/* newlib's later functions on floats compute in fp64, which a SHAVE lacks. */
#ifndef __OBSOLETE_MATH
#define __OBSOLETE_MATH 1
#endif

/* Each core has its own errno and working space. All share the streams and the exit handlers. */
#define __DYNAMIC_REENT__ 1
#define _WANT_REENT_GLOBAL_STDIO_STREAMS 1
#define _REENT_GLOBAL_ATEXIT 1

#endif
