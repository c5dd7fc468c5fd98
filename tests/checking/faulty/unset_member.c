// uninitialised in `options.verbose` on 1x1: a member that nobody set decides a branch.
#include "../group.h"

struct options {
    int size, verbose;
};

NOINLINE static void act(const struct options *options)
{
    if (options->verbose) //~
        work(options->size);
}

int main(void)
{
    struct options options;
    options.size = 10;
#ifdef FIXED
    options.verbose = 0;
#endif
    act(&options);
    return 0;
}
