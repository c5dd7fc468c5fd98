/* Finds the simulator. Under `corefield host` the environment names its socket. A program that was
   started directly makes the socket itself, and starts a simulator to listen on it.

   Sockets are in Linux's abstract namespace, so there is no file to leave behind. */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "internal.h"

#define BOARD_VARIABLE "COREFIELD_BOARD"
#define LISTENER_FD 3

static int fail(const char *what)
{
    fprintf(stderr, "error: cannot %s: %s\n", what, strerror(errno));
    return -1;
}

static int connect_to(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        connect(fd, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0) {
        if (peer.uid == geteuid() || geteuid() == 0)
            return fd;
        errno = EACCES;
    }
    fail("reach the simulator that $" BOARD_VARIABLE " names");
    close(fd);
    return -1;
}

static const char *simulator_path(void)
{
    const char *path = getenv("COREFIELD");
    if (path != NULL && *path != '\0')
        return path;
    path = SDK_ROOT "/tools/host/libexec/corefield";
    return access(path, X_OK) == 0 ? path : "corefield";
}

static _Noreturn void become_simulator(int listener, const char *path)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(listener, LISTENER_FD);
    fcntl(LISTENER_FD, F_SETFD, 0);
#ifdef SYS_close_range
    syscall(SYS_close_range, LISTENER_FD + 1, ~0u, 0);
#endif
    execl("/bin/sh", "sh", "-fc", "exec \"$0\" host --listener 3 ${COREFIELD_OPTIONS-}", path, NULL);
    _exit(127);
}

static int start_simulator(void)
{
    /* Given no name, the kernel picks one that is free. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (void *)&address, sizeof address.sun_family) != 0 ||
        listen(listener, SOMAXCONN) != 0 || getsockname(listener, (void *)&address, &size) != 0)
        return fail("make a socket for the simulator");
    const char *name = address.sun_path + 1;
    const char *path = simulator_path();
    int fd = connect_to(name);

    /* As a grandchild, the simulator does not hold up a program that waits for all its children. */
    pid_t child = fd < 0 ? -1 : fork();
    if (child == 0) {
        if (fork() == 0)
            become_simulator(listener, path);
        _exit(0);
    }
    close(listener);
    if (child < 0) {
        close(fd);
        return fail("start the simulator");
    }
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    /* Programs that this one starts share its board. */
    setenv(BOARD_VARIABLE, name, 1);
    return fd;
}

int corefield_open_socket(void)
{
    const char *name = getenv(BOARD_VARIABLE);
    return name != NULL && *name != '\0' ? connect_to(name) : start_simulator();
}
