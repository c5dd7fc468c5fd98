/* The start and the end of a program. */
#include <reent.h>
#include <stdlib.h>
#include <string.h>

#include "services.h"

int main(int argc, char **argv, char **environment);

/* The linker writes these, each with a null pointer at its end. */
extern void (*const __constructors[])(void);
extern void (*const __destructors[])(void);

/* These are set by code that the program may not need, which is then left out of it. */
void (*__run_exit_handlers)(int status, void *library);
void (*__close_streams)(void);

static void run(void (*const *functions)(void))
{
    while (*functions)
        (*functions++)();
}

void __start(int argc, char **argv)
{
    run(__constructors);
    exit(main(argc, argv, argv + argc));
}

void exit(int status)
{
    if (__run_exit_handlers)
        __run_exit_handlers(status, NULL);
    run(__destructors);
    if (__close_streams)
        __close_streams();
    __myriad_exit(status);
}

void _exit(int status) { __myriad_exit(status); }

void abort(void) { __myriad_abort("the program called abort"); }

void __assert_func(const char *file, int line, const char *function, const char *condition)
{
    char message[160] = "an assertion failed: ";
    strlcat(message, condition, sizeof message);
    __myriad_abort(message);
}
