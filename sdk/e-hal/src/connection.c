/* The line to the simulator. The board runs only while the simulator serves a call, so at other
   times the shared memory is at rest. */

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#else
#define __libc_single_threaded true
#endif

#include "internal.h"

/* Sent by the kernel when the simulator ends. Programs have no other use for it. */
#define SIMULATOR_GONE SIGPWR

/* A program that loops on a failing call should not flood the terminal. */
#define MAX_MESSAGES 40

struct board corefield_board;
uint32_t corefield_state;
uint64_t corefield_time, corefield_board_time;

/* The SDK's tools define this. They share no structs with the cores. */
extern PUBLIC const bool corefield_is_tool __attribute__((weak));

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static volatile sig_atomic_t lock_depth;
static int simulator = -1;
static int lifeline = -1; /* a pipe whose other end the simulator holds */
static bool is_mapped, has_forked, is_stopping, can_probe;
static volatile sig_atomic_t is_in_call, is_simulator_gone;

static int exit_status;
static long page_faults;
static const void *noted_caller; /* the checker forgets it when a program is loaded */

void corefield_lock(void)
{
    /* Counted first, so that no signal finds the mutex half taken and the count at zero. */
    __atomic_add_fetch(&lock_depth, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_lock(&lock);
}

void corefield_unlock(void)
{
    pthread_mutex_unlock(&lock);
    __atomic_sub_fetch(&lock_depth, 1, __ATOMIC_SEQ_CST);
}

bool corefield_is_locked(void)
{
    return lock_depth > 0;
}

bool corefield_is_concurrent(void)
{
    return has_forked || !__libc_single_threaded;
}

static _Noreturn void stop(bool explain)
{
    static const char message[] = "error: the simulator has ended, so the host program stops\n";
    is_stopping = true;
    if (explain && write(STDERR_FILENO, message, sizeof message - 1) < 0)
        explain = false;
    /* Not strictly safe in a signal handler, but the output shows how far the program came. */
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static void on_simulator_gone(int signal)
{
    (void)signal;
    is_simulator_gone = true;
    /* A call that is under way finds out for itself, and may learn more. */
    if (!is_stopping && !is_in_call)
        stop(true);
}

/* A program that polls through a pointer makes no call that could tell it. */
static void watch_lifeline(int pipe)
{
    struct sigaction action = {.sa_handler = on_simulator_gone, .sa_flags = SA_RESTART};
    sigaction(SIMULATOR_GONE, &action, NULL);
    lifeline = pipe;
    fcntl(lifeline, F_SETOWN, getpid());
    fcntl(lifeline, F_SETSIG, SIMULATOR_GONE);
    fcntl(lifeline, F_SETFL, O_ASYNC);
}

static void show(const char *severity, const char *text, size_t length)
{
    static unsigned shown;
    if (shown < MAX_MESSAGES)
        fprintf(stderr, "%s: %.*s\n", severity, (int)length, text);
    else if (shown == MAX_MESSAGES)
        fputs("note: further messages from e-hal are left out\n", stderr);
    shown += shown <= MAX_MESSAGES;
}

/* The first use of a mapped pointer causes a page fault, so until there has been one the simulator
   need not look for such a use. */
static uint32_t request_flags(uint32_t operation)
{
    struct rusage usage;
    syscall(SYS_getrusage, RUSAGE_SELF, &usage);
    int64_t microseconds = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000LL +
                           usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    corefield_note_processor_time(1000 * microseconds, operation == SPIN);
    bool has_faulted = usage.ru_minflt + usage.ru_majflt != page_faults;
    page_faults = usage.ru_minflt + usage.ru_majflt;
    return (corefield_has_written ? WROTE_MEMORY : 0) | (has_faulted ? HAD_PAGE_FAULT : 0) |
           (corefield_is_concurrent() ? IS_CONCURRENT : 0) | (can_probe ? CAN_PROBE : 0);
}

/* Sends the request and awaits the reply, with two file descriptors if `fds` is given. */
static bool exchange(struct call *call, int fds[2])
{
    uint32_t operation = call->request.operation;
    call->request.flags = request_flags(operation);
    call->request.time = corefield_time;
    call->request.pointer_bytes = &corefield_is_tool != NULL ? 0 : sizeof(void *);

    char payload[MAX_PAYLOAD];
    struct iovec out[] = {{&call->request, sizeof call->request},
                          {(void *)call->payload, call->payload_size}};
    struct iovec in[] = {{&call->reply, sizeof call->reply}, {payload, sizeof payload}};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(2 * sizeof(int))];
    } control = {0};
    struct msghdr request = {.msg_iov = out, .msg_iovlen = 2};
    struct msghdr reply = {.msg_iov = in, .msg_iovlen = 2};
    if (fds != NULL) {
        reply.msg_control = &control;
        reply.msg_controllen = sizeof control;
    }

    int saved_errno = errno;
    ssize_t size;
    is_in_call = true;
    while ((size = sendmsg(simulator, &request, MSG_NOSIGNAL)) < 0 && errno == EINTR)
        continue;
    while (size >= 0 && (size = recvmsg(simulator, &reply, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR)
        size = 0;
    if (size < (ssize_t)sizeof call->reply || call->reply.status == STOPPED)
        stop(size < (ssize_t)sizeof call->reply);
    is_in_call = false;
    /* It may have ended just after replying, and a program that spins makes no further call. */
    if (is_simulator_gone && !is_stopping)
        stop(true);
    errno = call->reply.status > 0 ? call->reply.status : saved_errno;

    size_t payload_size = size - sizeof call->reply;
    noted_caller = operation == LOAD ? NULL : noted_caller;
    /* What the checker is told changes nothing else about the run. */
    if (operation != COPIED && operation != CALLER) {
        corefield_state = call->reply.flags;
        corefield_time = call->reply.time;
        corefield_board_time = call->reply.board_time;
        corefield_note_reply(call);
    }
    if (call->reply.status == REFUSED)
        show("error", payload, payload_size);
    if (call->reply.status != DONE)
        return false;
    if (call->result != NULL && payload_size == call->result_size)
        memcpy(call->result, payload, payload_size);
    if (fds != NULL)
        memcpy(fds, CMSG_DATA(&control.header), 2 * sizeof(int));
    return true;
}

static void disconnect(void)
{
    if (corefield_is_connected())
        corefield_release_clocks();
    close(lifeline);
    close(simulator);
    simulator = lifeline = -1;
    corefield_state = 0;
}

static void before_fork(void)
{
    corefield_lock();
    has_forked = true;
    /* The child may use pointers without ever making a call of its own. */
    if (corefield_is_connected())
        corefield_pass(0);
}

/* The child keeps the mappings, and makes a connection of its own if it needs one. */
static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    lock_depth = 0;
    disconnect();
}

static void note_exit_status(int status, void *unused)
{
    (void)unused;
    exit_status = status;
}

static bool greet(const char *hdf)
{
    char path[PATH_MAX] = "";
    if (hdf != NULL && realpath(hdf, path) == NULL) {
        corefield_error("e_init: cannot read %s: %s", hdf, strerror(errno));
        return false;
    }
    if (simulator < 0 && (simulator = corefield_open_socket()) < 0)
        return false;
    struct call call = {.request = {HELLO, .arguments = {PROTOCOL_VERSION}},
                        .payload = path,
                        .payload_size = strlen(path),
                        .result = &corefield_board,
                        .result_size = sizeof corefield_board};
    int fds[2];
    if (!exchange(&call, fds))
        return false;
    if (lifeline < 0) {
        watch_lifeline(fds[1]);
        corefield_start_clocks();
    } else {
        close(fds[1]);
    }
    if (!is_mapped && (is_mapped = corefield_map(fds[0]) && corefield_map_registers())) {
        pthread_atfork(before_fork, corefield_unlock, after_fork_in_child);
        on_exit(note_exit_status, NULL);
        can_probe = corefield_await_probes();
        corefield_pass(0);
    }
    close(fds[0]);
    return is_mapped;
}

bool corefield_connect(const char *hdf)
{
    corefield_lock();
    bool is_connected = greet(hdf);
    corefield_unlock();
    return is_connected;
}

bool corefield_is_connected(void)
{
    return lifeline >= 0;
}

bool corefield_call(struct call *call)
{
    corefield_lock();
    bool is_done = false;
    /* A signal handler may interrupt a call, and cannot make another on the same socket. */
    if (is_in_call)
        errno = EBUSY;
    else
        is_done = (corefield_is_connected() || greet(NULL)) && exchange(call, NULL);
    corefield_unlock();
    return is_done;
}

void corefield_pass(uint64_t nanoseconds)
{
    corefield_lock();
    corefield_time += nanoseconds;
    corefield_call(&(struct call){.request = {.operation = CATCH_UP}});
    corefield_unlock();
}

/* The program itself comes first. */
static int find_load_address(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    *(uintptr_t *)address = object->dlpi_addr;
    return 1;
}

void corefield_note_caller(const void *return_address)
{
    if (!(corefield_state & BOARD_IS_CHECKED) || return_address == noted_caller)
        return;
    noted_caller = return_address;
    uintptr_t start = 0;
    dl_iterate_phdr(find_load_address, &start);
    uint64_t address = (uintptr_t)return_address - start;
    char path[MAX_PAYLOAD];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    corefield_call(&(struct call){.request = {CALLER, .arguments = {address >> 32 ? 0 : address}},
                                  .payload = path,
                                  .payload_size = length < 0 ? 0 : length});
}

static void report(bool is_error, const char *format, va_list arguments)
{
    char text[MAX_PAYLOAD];
    vsnprintf(text, sizeof text, format, arguments);
    show(is_error ? "error" : "warning", text, strlen(text));
    if (corefield_is_connected())
        corefield_call(&(struct call){.request = {REPORT, .arguments = {is_error}},
                                      .payload = text,
                                      .payload_size = strlen(text)});
}

int corefield_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(true, format, arguments);
    va_end(arguments);
    return E_ERR;
}

void corefield_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(false, format, arguments);
    va_end(arguments);
}

/* Waits until the simulator hangs up, by when one that this program started has saved its record.
   A last message says that the run has failed all the same, as when --check finds an error. */
__attribute__((destructor)) static void say_goodbye(void)
{
    if (simulator < 0 || pthread_mutex_trylock(&lock) != 0)
        return;
    lock_depth++;
    if (!is_in_call) {
        fflush(stdout);
        is_stopping = true;
        exchange(&(struct call){.request = {GOODBYE, .arguments = {exit_status}}}, NULL);
        char message;
        ssize_t length;
        while ((length = read(simulator, &message, 1)) < 0 && errno == EINTR)
            continue;
        disconnect();
        if (length > 0) {
            fflush(NULL);
            _exit(EXIT_FAILURE);
        }
    }
    pthread_mutex_unlock(&lock);
}
