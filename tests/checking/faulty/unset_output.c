// uninitialised in `line[2]` on 1x1: a buffer is printed with a hole in it.
#include <unistd.h>

int main(void)
{
    char line[4];
    line[0] = 'o', line[1] = 'k', line[3] = '\n';
#ifdef FIXED
    line[2] = '!';
#endif
    write(1, line, sizeof line); //~
    return 0;
}
