/* Finds out whether the program spins on a mapped pointer, and on which bytes.

   The board is at rest between calls, so such a loop would never end. The simulator sends a signal
   to a host that has been silent for a while. The program then runs one instruction at a time, with
   the board's memory closed so that each access faults. If it comes round to the same accesses
   several times, the library asks the simulator to run the board until one of those bytes changes.

   When the signal comes makes no difference: until then the loop has only gone round on memory that
   did not change. A probe ends before any system call, which therefore never meets closed memory. */

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "internal.h"

#if defined __x86_64__ || defined __i386__

#ifdef __x86_64__
#define REG_PC REG_RIP
#define IS_REX(byte) (((byte) & 0xf0) == 0x40)
#else
#define REG_PC REG_EIP
#define IS_REX(byte) false
#endif

/* Ignored by default, so it cannot kill a program that has reset its handlers. */
#define PROBE_SIGNAL SIGURG
#define SINGLE_STEP_FLAG 0x100
#define FAULT_WAS_WRITE 2
#define PAGE_SIZE 4096

/* Three laps with the same registers and flags leave no room for a counter, even in memory: the
   parity of three numbers in a row is never the same. The first laps of a loop may differ from the
   rest, so one that does count is given up on only after twice as many. */
#define STEADY_LAPS 3
#define MAX_LAPS 6
#define MAX_SPANS (MAX_PAYLOAD / sizeof(struct span))
#define MAX_STEPS 20000
#define MAX_STEPS_WITHOUT_ACCESS 400

static struct {
    bool is_active, has_closed_memory;
    unsigned steps, last_access;
    struct span spans[MAX_SPANS];
    unsigned span_count;
    bool has_written;
    /* A lap starts where the newest span was first touched. */
    greg_t lap_pc;
    unsigned laps, equal_laps;
    /* Of the registers at every step of this lap, and of the last. */
    uint64_t hash, last_hash;
    /* One instruction can touch two pages at each of two addresses. */
    void *open_pages[4];
    unsigned open_count;
} probe;

static struct sigaction previous_fault_action, previous_trap_action;

static bool is_system_call(const greg_t *registers)
{
    const uint8_t *code = (const uint8_t *)registers[REG_PC];
    return code[0] == 0xcd || (code[0] == 0x0f && (code[1] == 0x05 || code[1] == 0x34));
}

/* The most bytes that an instruction may touch. Too many only wake the program in vain. */
static uint32_t access_size(const uint8_t *code)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
    static const uint8_t on_bytes[] = {0x38, 0x3a, 0x80, 0x84, 0x88, 0x8a, 0xc6, 0xf6};
    static const uint8_t vector_prefixes[] = {0x62, 0xc4, 0xc5};
    while (memchr(prefixes, *code, sizeof prefixes) != NULL)
        code++;
    uint32_t word = IS_REX(*code) && *code++ & 8 ? 8 : 4;
    if (*code == 0x0f) /* MOVZX and MOVSX, or else SSE */
        return (code[1] & 0xf6) == 0xb6 ? 1 + (code[1] & 1) : 16;
    if (memchr(vector_prefixes, *code, sizeof vector_prefixes) != NULL)
        return 64;
    bool is_x87 = (*code & 0xf8) == 0xd8;
    return is_x87 ? 10 : memchr(on_bytes, *code, sizeof on_bytes) != NULL ? 1 : word;
}

static void end_probe(void)
{
    if (probe.has_closed_memory) {
        corefield_change_mappings(mprotect, PROT_READ | PROT_WRITE);
        sigaction(SIGSEGV, &previous_fault_action, NULL);
    }
    probe.is_active = probe.has_closed_memory = false;
}

static void note_access(struct span span, greg_t pc)
{
    unsigned index = 0;
    while (index < probe.span_count && memcmp(&probe.spans[index], &span, sizeof span) != 0)
        index++;
    probe.last_access = probe.steps;
    if (index == MAX_SPANS) {
        probe.steps = MAX_STEPS;
    } else if (index == probe.span_count) {
        probe.spans[probe.span_count++] = span;
        probe.lap_pc = pc;
        probe.laps = probe.equal_laps = probe.hash = probe.last_hash = 0;
        probe.has_written = false;
    } else if (index + 1 == probe.span_count && pc == probe.lap_pc) {
        probe.laps++;
        probe.equal_laps = probe.hash == probe.last_hash ? probe.equal_laps + 1 : 1;
        probe.last_hash = probe.hash;
        probe.hash = 0;
    }
}

static void on_fault(int signal, siginfo_t *information, void *context)
{
    (void)signal;
    int saved_errno = errno;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint32_t address = corefield_address_of(information->si_addr);
    if (address == 0) {
        /* The fault happens again, and goes to the handler whose business it is. */
        end_probe();
        registers[REG_EFL] &= ~SINGLE_STEP_FLAG;
    } else {
        void *page = (void *)((uintptr_t)information->si_addr & -PAGE_SIZE);
        mprotect(page, PAGE_SIZE, PROT_READ | PROT_WRITE);
        probe.open_pages[probe.open_count++ % 4] = page;
        note_access((struct span){address, access_size((const uint8_t *)registers[REG_PC])},
                    registers[REG_PC]);
        probe.has_written |= registers[REG_ERR] & FAULT_WAS_WRITE;
    }
    errno = saved_errno;
}

static void take_step(const greg_t *registers)
{
    /* Memory is closed only once it is certain that single steps work, as under Valgrind they do not. */
    if (!probe.has_closed_memory) {
        struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
        sigfillset(&action.sa_mask);
        sigaction(SIGSEGV, &action, &previous_fault_action);
        corefield_change_mappings(mprotect, PROT_NONE);
        probe.has_closed_memory = true;
    }
    for (; probe.open_count > 0; probe.open_count--)
        mprotect(probe.open_pages[(probe.open_count - 1) % 4], PAGE_SIZE, PROT_NONE);
    for (int index = 0; index < NGREG; index++)
        if (index <= REG_EFL && index != REG_ERR)
            probe.hash = (probe.hash ^ (uintptr_t)registers[index]) * 0x100000001b3;
    probe.steps++;
}

static bool is_steady(void)
{
    return probe.equal_laps >= STEADY_LAPS;
}

static bool has_found_loop(void)
{
    return is_steady() || probe.laps >= MAX_LAPS;
}

static void conclude(void)
{
    end_probe();
    if (has_found_loop() && !corefield_is_locked()) {
        corefield_call(&(struct call){
            .request = {SPIN, .arguments = {is_steady(), probe.has_written}},
            .payload = probe.spans,
            .payload_size = probe.span_count * sizeof *probe.spans});
    } else {
        /* The simulator can then see from the page tables whether the program goes on using them. */
        corefield_change_mappings(madvise, MADV_DONTNEED);
    }
}

static void on_step(int signal, siginfo_t *information, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    int saved_errno = errno;
    if (information->si_code != TRAP_TRACE) {
        sigaction(SIGTRAP, &previous_trap_action, NULL);
        raise(signal);
    } else if (probe.is_active && !has_found_loop() && probe.steps < MAX_STEPS &&
               probe.steps - probe.last_access < MAX_STEPS_WITHOUT_ACCESS &&
               !is_system_call(registers) && !corefield_is_locked()) {
        take_step(registers);
    } else {
        registers[REG_EFL] &= ~SINGLE_STEP_FLAG;
        if (probe.is_active)
            conclude();
    }
    errno = saved_errno;
}

static void on_probe(int signal, siginfo_t *information, void *untyped_context)
{
    (void)signal, (void)information;
    ucontext_t *context = untyped_context;
    greg_t *registers = context->uc_mcontext.gregs;
    if (registers[REG_EFL] & SINGLE_STEP_FLAG || corefield_is_locked() || corefield_is_concurrent())
        return;
    int saved_errno = errno;
    if (probe.is_active) {
        /* One of the program's handlers has interrupted the last probe, and may never return. */
        end_probe();
    } else if (!is_system_call(registers) && !sigismember(&context->uc_sigmask, SIGTRAP) &&
               !sigismember(&context->uc_sigmask, SIGSEGV)) {
        struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, previous;
        sigaddset(&action.sa_mask, PROBE_SIGNAL);
        sigaction(SIGTRAP, &action, &previous);
        if (previous.sa_sigaction != on_step)
            previous_trap_action = previous;
        memset(&probe, 0, sizeof probe);
        probe.is_active = true;
        registers[REG_EFL] |= SINGLE_STEP_FLAG;
    }
    errno = saved_errno;
}

bool corefield_await_probes(void)
{
    struct sigaction action = {.sa_sigaction = on_probe, .sa_flags = SA_SIGINFO | SA_RESTART}, own;
    return sigaction(PROBE_SIGNAL, NULL, &own) == 0 && own.sa_handler == SIG_DFL &&
           sigaction(PROBE_SIGNAL, &action, NULL) == 0;
}

#else

bool corefield_await_probes(void)
{
    return false;
}

#endif
