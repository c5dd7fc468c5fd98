/* Start-up and exit code, linked into every program. Programs fill their 32 KiB, so it is short,
   and refers only weakly to the parts of the C library that need tidying at exit.

   Section and symbol names are those of the eSDK, so that users' own linker scripts work. */

#define PASTE(a, b) a##b
#define EXPAND(a, b) PASTE(a, b)
#define C_NAME(name) EXPAND(__USER_LABEL_PREFIX__, name)

/* Bits of __loader_flags. */
#define BSS_IS_CLEAR_BIT 0
#define HAS_ARGUMENTS_BIT 2 /* The loader set sp, with argc, argv and envp from sp + 8. */

        .macro  address register, symbol
        mov     \register, %low(\symbol)
        movt    \register, %high(\symbol)
        .endm

/* The C library may lie in external memory, beyond the reach of a branch. */
        .macro  call symbol
        address r3, \symbol
        jalr    r3
        .endm

        .macro  call_if_linked symbol
        .weak   \symbol
        address r3, \symbol
        orr     r3, r3, r3
        beq.s   .Lnot_linked\@
        jalr    r3
.Lnot_linked\@:
        .endm

/* Calls each function of a table, going up (step 1) or down (step -1). The compiler's default script
   gathers constructors in these tables, and the eSDK's scripts leave them to _init. */
        .macro  call_each from, to, step
        .weak   \from, \to
        address r7, \from
        address r8, \to
        b.s     .Lany_left\@
.Lnext\@:
        .if     \step > 0
        ldr     r3, [r7], #1
        .else
        sub     r7, r7, #4
        ldr     r3, [r7]
        .endif
        jalr    r3
.Lany_left\@:
        sub     r0, r7, r8
        bne.s   .Lnext\@
        .endm

        .macro  function name
        .type   \name, %function
\name:
        .endm

        .section loader_cfg, "aw", @progbits
        .balign 4
        .global __loader_flags, __loader_args_ptr
__loader_flags:
        .word   0, 0
__loader_args_ptr:
        .word   0, 0

        .section IVT_RESET, "ax", @progbits
        .balign 4
        .global _start
        function _start
        b.l     .Lleave_vectors
        .size   _start, . - _start

        .section RESERVED_CRT0, "ax", @progbits
        .balign 4
.Lleave_vectors:
        address r3, _epiphany_start
        jr      r3

/* The eSDK's scripts go on from the end of the C library, which its start-up code always brings in.
   Were that section empty, the linker would put the program on top of bank 0's data. */
        .section libgloss_epiphany, "ax", @progbits
        .balign 4
        .word   0, 0

        .text
        .balign 4
        .global _epiphany_start
        function _epiphany_start
        address r0, __loader_flags
        ldr     r7, [r0]

        lsl     r0, r7, #31 - HAS_ARGUMENTS_BIT
        bgte.s  .Lown_stack
        ldrd    r4, [sp, #1]
        ldr     r6, [sp, #4]
        b.s     .Lhave_stack
.Lown_stack:
        /* Scripts define one of these names or both. Prefer this generation's. */
        .weak   __stack, ___stack
        address sp, C_NAME(__stack)
        address r0, OTHER_STACK
        orr     sp, sp, sp
        moveq   sp, r0
        mov     r4, #0
        mov     r5, #0
        mov     r6, #0
.Lhave_stack:
        mov     fp, #0

        lsl     r0, r7, #31 - BSS_IS_CLEAR_BIT
        blt.s   .Lbss_is_clear
        address r0, __bss_start
        address r1, _end
        mov     r2, #0
        mov     r3, #0
        b.s     .Lany_bss_left
.Lclear_bss:
        strd    r2, [r0], #1
.Lany_bss_left:
        sub     r7, r0, r1
        bltu.s  .Lclear_bss
.Lbss_is_clear:

        /* This is the handler of interrupt 0. Mask all the others, and leave it. */
        mov     r0, #0x3fe
        movts   imask, r0
        address r0, .Lrun
        movts   iret, r0
        rti
.Lrun:
        call    C_NAME(_init)
        call_each __init_array_start, __init_array_end, 1
        mov     r0, r4
        mov     r1, r5
        mov     r2, r6
        call    C_NAME(main)
        call    C_NAME(exit)
        .size   _epiphany_start, . - _epiphany_start

/* The C library's own exit would bring in a kilobyte of stdio state. */
        .weak   C_NAME(exit)
        function C_NAME(exit)
        mov     r4, r0
        mov     r1, #0
        call_if_linked C_NAME(__call_exitprocs)
        call_each __fini_array_end, __fini_array_start, -1
        call    C_NAME(_fini)
        call_if_linked C_NAME(_cleanup)
        mov     r0, r4
        .size   C_NAME(exit), . - C_NAME(exit)

        .weak   C_NAME(_exit)
        function C_NAME(_exit)
.Lstop:
        trap    #3
        b.s     .Lstop
        .size   C_NAME(_exit), . - C_NAME(_exit)
