/* The line to the simulator. Simulated time passes only while the simulator serves a call, and
   just after its reply to a READ. At other times the shared memory is at rest. */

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

/* The simulator hears at least this often from a program that only copies. */
#define MAX_UNREPORTED_COPIES 4096

/* After this many, a program is taken to be sweeping through memory a word at a time. */
#define SWEEP_TRANSFERS 64

struct board corefield_board;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int simulator = -1;
static int lifeline = -1; /* a pipe whose other end the simulator holds */
static bool is_mapped, has_forked, is_in_call, is_stopping;

static uint32_t board_state; /* the last reply's flags */
static unsigned transfers_in_a_row; /* beside a still board, with no other call between */
static struct request unreported; /* flags and counts for the next request */
static long page_faults;
static const void *noted_caller; /* the checker forgets it when a program is loaded */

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
static uint32_t request_flags(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    bool has_faulted = usage.ru_minflt + usage.ru_majflt != page_faults;
    page_faults = usage.ru_minflt + usage.ru_majflt;
    return unreported.flags | (has_faulted ? HAD_PAGE_FAULT : 0) |
           (has_forked || !__libc_single_threaded ? HAS_COMPANY : 0);
}

/* Sends the request and awaits the reply, with two file descriptors if `fds` is given. */
static bool exchange(struct call *call, int fds[2])
{
    call->request.flags = request_flags();
    call->request.copies = unreported.copies;
    memcpy(call->request.copied_bytes, unreported.copied_bytes, sizeof unreported.copied_bytes);
    unreported = (struct request){0};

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
    errno = call->reply.status > 0 ? call->reply.status : saved_errno;

    size_t payload_size = size - sizeof call->reply;
    uint32_t operation = call->request.operation;
    bool is_transfer = operation == READ || operation == WRITE || operation == CATCH_UP;
    noted_caller = operation == LOAD ? NULL : noted_caller;
    board_state = call->reply.flags;
    transfers_in_a_row = is_transfer && board_state & BOARD_IS_STILL ? transfers_in_a_row + 1 : 0;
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
    close(lifeline);
    close(simulator);
    simulator = lifeline = -1;
    board_state = 0;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
    has_forked = true;
    /* The child may use pointers without ever making a call of its own. */
    if (corefield_is_connected())
        corefield_call(&(struct call){.request = {.operation = CATCH_UP}});
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* The child keeps the mappings, and makes a connection of its own if it needs one. */
static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    disconnect();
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
    if (lifeline < 0)
        watch_lifeline(fds[1]);
    else
        close(fds[1]);
    if (!is_mapped && (is_mapped = corefield_map(fds[0]) && corefield_map_registers()))
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    close(fds[0]);
    return is_mapped;
}

bool corefield_connect(const char *hdf)
{
    pthread_mutex_lock(&lock);
    bool is_connected = greet(hdf);
    pthread_mutex_unlock(&lock);
    return is_connected;
}

bool corefield_is_connected(void)
{
    return lifeline >= 0;
}

bool corefield_call(struct call *call)
{
    pthread_mutex_lock(&lock);
    bool is_done = false;
    /* A signal handler may interrupt a call, and cannot make another on the same socket. */
    if (is_in_call)
        errno = EBUSY;
    else
        is_done = (corefield_is_connected() || greet(NULL)) && exchange(call, NULL);
    pthread_mutex_unlock(&lock);
    return is_done;
}

/* Whether no core can have changed memory since the last reply. */
static bool is_memory_current(void)
{
    return board_state & (unreported.flags & WROTE_MEMORY ? BOARD_IS_DEAF : BOARD_IS_STILL);
}

bool corefield_should_copy(uint32_t address, size_t size, bool is_write)
{
    if (size > MAX_INLINE_TRANSFER)
        return true;
    pthread_mutex_lock(&lock);
    bool is_memory = is_external(address) || (address & 0xfffff) < corefield_board.core_size;
    /* A short write may be a signal, which a waiting core must see before the next one. */
    bool can_wait = is_write ? board_state & BOARD_IS_DEAF : is_memory_current();
    bool should_copy = is_memory && can_wait && transfers_in_a_row >= SWEEP_TRANSFERS;
    pthread_mutex_unlock(&lock);
    return should_copy;
}

void corefield_await_rest(void)
{
    if (!(board_state & BOARD_IS_STILL))
        corefield_call(&(struct call){.request = {.operation = CATCH_UP}});
}

/* Tells the checker something, in a way that changes nothing else about the run. */
static void notify(struct call *call)
{
    pthread_mutex_lock(&lock);
    if (board_state & BOARD_IS_CHECKED) {
        struct request saved_request = unreported;
        uint32_t saved_state = board_state;
        unsigned saved_transfers = transfers_in_a_row;
        unreported = (struct request){0};
        corefield_call(call);
        unreported = saved_request;
        board_state = saved_state;
        transfers_in_a_row = saved_transfers;
    }
    pthread_mutex_unlock(&lock);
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
    if (!(board_state & BOARD_IS_CHECKED) || return_address == noted_caller)
        return;
    noted_caller = return_address;
    uintptr_t start = 0;
    dl_iterate_phdr(find_load_address, &start);
    uint64_t address = (uintptr_t)return_address - start;
    char path[MAX_PAYLOAD];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    notify(&(struct call){.request = {CALLER, .arguments = {address >> 32 ? 0 : address}},
                          .payload = path,
                          .payload_size = length < 0 ? 0 : length});
}

void corefield_note_copy(uint32_t address, size_t size, bool is_write)
{
    pthread_mutex_lock(&lock);
    /* A write has been made already, and a read is made after its time has passed. */
    struct call copied = {.request = {COPIED, .arguments = {address, size, is_write}}};
    if (is_write)
        notify(&copied);
    /* While no core can run, the simulator can be told later, and the copy costs just a memcpy. */
    bool can_wait = is_write ? board_state & BOARD_IS_STILL : is_memory_current();
    unreported.flags |= is_write ? WROTE_MEMORY : 0;
    uint32_t bytes = unreported.copied_bytes[is_external(address)] += size;
    if (++unreported.copies == MAX_UNREPORTED_COPIES || bytes > INT32_MAX || !can_wait)
        corefield_call(&(struct call){.request = {CATCH_UP, .arguments = {is_write ? 0 : address}}});
    if (!is_write)
        notify(&copied);
    pthread_mutex_unlock(&lock);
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
    if (!is_in_call) {
        fflush(stdout);
        is_stopping = true;
        exchange(&(struct call){.request = {.operation = GOODBYE}}, NULL);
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
