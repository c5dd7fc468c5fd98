# Every piece of syntax that the assembler shares with GNU as.
        .equ    SIZE, 4 * 8 + 1         ; a comment
        .set    count, 0
limit = 0x7f00 | 0b101 | 017
        .global _start
        .type   _start, %function
_start: MOV     R0, #SIZE  ` mov a2, limit /* inline */ ` mov v1, #'A'
        mov     ip, %low(table + 4)
        movt    ip, %high(0x80903000)
        mov     r1, %LOW(0x12345)
        mov     r1, later
        mov     r2, forward
        mov.l   r3, #1
        mov.l   r3, r4
        add     r0, r1, #-4
        add     r0, r1, #4
        add.l   r0, r1, #1
        sub     sp, sp, #SIZE * 8
        ldr     r0, [r1]
        ldr     r8, [r1]
        ldr.l   r0, [r1]
        ldr     r0, [ r1 , #7 ]
        ldr     r0, [r1, #8]
        ldr     r0, [r1, #-1]
        ldr     r0, [r1, +3]
        ldrd    r2, [r1], #-2047
        strb    r0, [r1, -r2]
        strh    r0, [r1, +r2]
        str     r0, [r1], r2
        testset r0, [r1, r2]
        fabs    r0, r1
        imadd   r0, r1, r2
        imul.l  r0, r1, r2
        movts   CONFIG, r0
        movts.l lc, r0
        movts   dma1config, r0
        movfs   r0, coreid
        trap    #3
1:      bne     1b
        beq     1f
        b       . + 6
        b       8
1:      bl      _start
        b       table
        rts

        .macro  sum to, a=r1, b:req
        add     \to, \a, \b
        .set    count, count + 1
.Lsum\@: bne    .Lsum\@
        .endm
        sum     r0, r2, r3
        sum     r0,, #3
        sum     r4 r5 r6
        sum     b=r7, to=r20
        .macro  many op, rest:vararg
        \op\().l \rest
        .endm
        many    eor, r0, r1, r2
        .macro  down n
        .if     \n == 0
        .exitm
        .endif
        .hword  \n
        down    "(\n - 1)"
        .endm
        down    3
        .rept   count
        .irp    reg, r1, r12
        mov     \reg, #count
        .endr
        .endr
        .irpc   digit, 135
        .hword  \digit
        .endr
        .ifdef  missing
        .error  "not reached"
        .elseif SIZE > 32 && limit
        .word   1
        .else
        .word   2
        .endif
        .ifc    a, a
        .ifnb
        .word   3
        .endif
        .word   4
        .endif

        .word   1 + 2 * 3, 1 | 2 + 4, 1 << 2 + 1, -7 / 2, -7 % 2, ~5 ^ 3, !0, 3 < 4, 6 ! 1, 1 + 1 == 2
        .word   table, later - _start, (later - _start) / 2, .
        .byte   1, -1, 255, '\n', ';', 0
        .short  0xbeef
        .quad   0x0123456789abcdef
        .float  1.5, -0.1, 3e38
        .double 0.1
        .ascii  "a;b`c\t\101\x42\"", "d"
        .asciz  "e"
        .string "fg"
        .space  3, 0x55
        .fill   2, 2, 0x1234
        .zero   2
        .balign 4, 0
first:  nop
        mov     r9, #0
second: mov     r0, second - first
        .balignw 16, 0x01a2
        nop
        .balign 4
        nop
        .p2align 4
        nop
        .align  3
later:  .org    0x300
        nop
        .equ    forward, 5
        push    {r0}
        push    { r5, lr, r1, r5 }
        pop     {r1,r5,lr}

        .data
table:  .word   0
