/* A failed expectation ends the program, with its line as the exit status. */
#include <e-lib.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : _exit(__LINE__))
