@ A bootloader for the MPS2 boards that leaves the machine as unkind as it can, and then enters the image at 0x10000.
@
@ RAM and the registers hold junk, every interrupt is enabled and pending behind all three masks, SysTick runs, and sp is
@ PSP. The MPU makes flash read-only, and refuses the first 64K, the 64K below RAM and all above flash and RAM.
        .syntax unified
        .thumb

        .section .vectors, "a"
        .word   0x21010000, loader
        .rept   46
        .word   0xdeadbeef
        .endr

        .text
        .global loader
        .thumb_func
loader: cpsid   if
        ldr     r0, =0x20010000
        ldr     r1, =0x20400000
        ldr     r2, =0xa5c3e1f7
        .irp    register, r3, r4, r5, r6, r7, r8, r9, r10, r11, r12
        ror     \register, r2, #8
        add     r2, r2, \register
        .endr
1:      stmia   r0!, {r3-r10}
        cmp     r0, r1
        bne     1b

        adr     r0, writes
2:      ldmia   r0!, {r1, r2}
        cbz     r1, 3f
        str     r2, [r1]
        b       2b

3:      movs    r0, #0x20
        msr     basepri, r0
        ldr     r0, =0xf0000000
        msr     psp, r0
        msr     msp, r0
        movs    r0, #2
        msr     control, r0
        dsb
        isb
        ldr     r0, =0x10004
        ldr     lr, [r0]
        mov     r0, r4
        mov     r1, r5
        bx      lr

        .macro  region number, base, size_log2, access
        .word   0xe000ed9c, \base | 0x10 | \number
        .word   0xe000eda0, \access << 24 | (\size_log2 - 1) << 1 | 1
        .endm

        .balign 4
writes: .word   0xe000e100, -1, 0xe000e200, -1          @ NVIC: enabled, pending
        .word   0xe000e014, 50, 0xe000e010, 7           @ SysTick
        .word   0xe000ed04, 1 << 28 | 1 << 26           @ PendSV and SysTick are pending
        .word   0xe000ed10, 2                           @ sleep on the way out of a handler
        .word   0xe000ed14, 0x18                        @ traps, and no alignment of the stack
        .word   0xe000ef34, 0, 0xe000ef3c, 3 << 22      @ exceptions save no floats, which round towards zero
        .word   0xe000ed20, 0xe0400000                  @ SysTick is below PendSV
        region  0, 0x00000000, 29, 0
        region  1, 0x00000000, 22, 6
        region  2, 0x00000000, 16, 0
        region  3, 0x20000000, 24, 0
        region  4, 0x20000000, 22, 3
        region  5, 0x20000000, 16, 0
        .word   0xe000ed94, 7                           @ on, in fault handlers too, with the usual map elsewhere
        .word   0, 0
