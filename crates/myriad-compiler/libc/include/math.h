/* newlib's math.h, without its macro for log2, which is inexact at powers of two. */
#include_next <math.h>
#undef log2
#undef log2f

/* The functions report errors by their results, and leave errno alone. */
#undef math_errhandling
#define math_errhandling 0
