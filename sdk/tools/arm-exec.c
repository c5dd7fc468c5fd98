/* Preloaded into the shells and scripts that `corefield host` runs, so that they can start an ARM
   binary by its name on a system whose kernel does not know the format. */

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define SELF SDK_ROOT "/tools/host/libexec/arm-exec.so"
#define RUN_ARM SDK_ROOT "/tools/host/libexec/run-arm"

enum kind { ARM_BINARY, SCRIPT_OR_SYSTEM_TOOL, OTHER };

static enum kind kind_of(const char *path)
{
    Elf32_Ehdr header = {0};
    int fd = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    bool is_read = fd >= 0 && read(fd, &header, sizeof header) > 0;
    close(fd);
    if (!is_read || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return SCRIPT_OR_SYSTEM_TOOL;
    if (header.e_machine == EM_ARM)
        return ARM_BINARY;
    bool is_system_tool = strncmp(path, "/bin/", 5) == 0 || strncmp(path, "/usr/bin/", 9) == 0;
    return is_system_tool ? SCRIPT_OR_SYSTEM_TOOL : OTHER;
}

static size_t length_of(char *const list[])
{
    size_t length = 0;
    while (list != NULL && list[length] != NULL)
        length++;
    return length;
}

static int (*system_execve)(const char *, char *const[], char *const[]);
static __typeof__(posix_spawn) *system_spawn;
static int (*system_execvpe)(const char *, char *const[], char *const[]);

/* Looked up early, because a shell may call execve between vfork and exec. */
__attribute__((constructor)) static void find_system_functions(void)
{
    system_execve = dlsym(RTLD_NEXT, "execve");
    system_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    system_execvpe = dlsym(RTLD_NEXT, "execvpe");
}

/* How posix_spawn was called. Without this, the program replaces the present one. */
struct spawning {
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int start_as_is(const struct spawning *how, const char *path, char *const arguments[],
                       char *const environment[])
{
    if (how == NULL)
        return system_execve(path, arguments, environment);
    return system_spawn(how->child, path, how->actions, how->attributes, arguments, environment);
}

static int start(const struct spawning *how, const char *path, char *const arguments[],
                 char *const environment[])
{
    enum kind kind = kind_of(path);
    if (kind == SCRIPT_OR_SYSTEM_TOOL)
        return start_as_is(how, path, arguments, environment);

    /* The user's own programs run without this library, which may not suit them. */
    char *kept[length_of(environment) + 1], **next = kept;
    for (size_t i = 0; i < length_of(environment); i++)
        if (strcmp(environment[i], "LD_PRELOAD=" SELF) != 0)
            *next++ = environment[i];
    *next = NULL;
    if (kind == OTHER || arguments[0] == NULL)
        return start_as_is(how, path, arguments, kept);

    size_t count = length_of(arguments);
    char *wrapped[count + 2];
    wrapped[0] = RUN_ARM;
    wrapped[1] = (char *)path;
    memcpy(wrapped + 2, arguments + 1, count * sizeof *wrapped);
    return start_as_is(how, RUN_ARM, wrapped, kept);
}

int execve(const char *path, char *const arguments[], char *const environment[])
{
    return start(NULL, path, arguments, environment);
}

/* This is how make starts programs. */
int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[],
                char *const environment[])
{
    return start(&(struct spawning){child, actions, attributes}, path, arguments, environment);
}

int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

int execvp(const char *name, char *const arguments[])
{
    if (strchr(name, '/') != NULL && kind_of(name) != SCRIPT_OR_SYSTEM_TOOL)
        return execve(name, arguments, environ);
    return system_execvpe(name, arguments, environ);
}
