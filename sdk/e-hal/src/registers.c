/* `regs.base`: a page for each core, in which loads and stores act on registers. The pages are
   inaccessible. On a fault the word is fetched, the page is opened for one instruction, and a
   stored word is passed on. */

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "internal.h"

static char *pages;
static size_t pages_size;
static struct sigaction previous_fault_action;

#if defined __x86_64__ || defined __i386__

#define SINGLE_STEP_FLAG 0x100
#define FAULT_WAS_WRITE 2

static struct sigaction previous_trap_action;
static uint32_t *open_word;
static bool is_store;

static uint32_t address_of(const uint32_t *word)
{
    size_t offset = (const char *)word - pages;
    unsigned index = offset / REGISTERS_SIZE;
    unsigned row = corefield_board.row + index / corefield_board.cols;
    unsigned col = corefield_board.col + index % corefield_board.cols;
    return (row * 64 + col) << 20 | REGISTERS_BASE | offset % REGISTERS_SIZE;
}

static void after_access(int signal, siginfo_t *information, void *context)
{
    (void)signal, (void)information;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~SINGLE_STEP_FLAG;
    sigaction(SIGTRAP, &previous_trap_action, NULL);
    if (is_store)
        corefield_write(address_of(open_word), open_word, sizeof *open_word);
    mprotect(pages, pages_size, PROT_NONE);
    open_word = NULL;
}

static void before_access(uint32_t *word, ucontext_t *context)
{
    if (open_word == NULL) {
        struct sigaction action = {.sa_sigaction = after_access, .sa_flags = SA_SIGINFO};
        sigaction(SIGTRAP, &action, &previous_trap_action);
    }
    mprotect(pages, pages_size, PROT_READ | PROT_WRITE);
    open_word = word;
    is_store = context->uc_mcontext.gregs[REG_ERR] & FAULT_WAS_WRITE;
    /* A store may be the second half of an `|=`. */
    corefield_read(address_of(word), word, sizeof *word);
    context->uc_mcontext.gregs[REG_EFL] |= SINGLE_STEP_FLAG;
}

#else

static void before_access(uint32_t *word, ucontext_t *context)
{
    (void)word, (void)context;
    corefield_error("only x86 hosts can reach registers through regs.base; use e_read or e_write");
    _exit(EXIT_FAILURE);
}

#endif

static void on_fault(int signal, siginfo_t *information, void *context)
{
    size_t offset = (uintptr_t)information->si_addr - (uintptr_t)pages;
    if (information->si_code > 0 && offset < pages_size) {
        before_access((uint32_t *)pages + offset / sizeof(uint32_t), context);
        return;
    }
    /* Not ours. A real fault happens again on return; a signal that was sent must be sent again. */
    sigaction(SIGSEGV, &previous_fault_action, NULL);
    if (information->si_code <= 0)
        raise(signal);
}

bool corefield_map_registers(void)
{
    pages_size = corefield_board.rows * corefield_board.cols * REGISTERS_SIZE;
    pages = mmap(NULL, pages_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    return pages != MAP_FAILED && sigaction(SIGSEGV, &action, &previous_fault_action) == 0;
}

char *corefield_registers_pointer(unsigned core_id)
{
    return pages + core_index(core_id) * REGISTERS_SIZE;
}
