/* The ways from probes and from the kernel into the runtime's C. */
#include "block.h"

        .macro FUNCTION name
        .globl \name
        .hidden \name
        .type \name, @function
\name:  .cfi_startproc
        .endm

        .macro END name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .macro SAVE what
        push \what
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset \what, 0
        .endm

        .macro RESTORE what
        pop \what
        .cfi_adjust_cfa_offset -8
        .cfi_restore \what
        .endm

/* Builds a `context` on the stack and passes it to `handler`. */
        .macro HOOK name, handler
FUNCTION \name
        pushfq
        .cfi_adjust_cfa_offset 8
        .irp register, %r15, %r14, %r13, %r12, %r11, %r10, %r9, %r8, %rdi, %rsi, %rbp
        SAVE \register
        .endr
        lea 13 * 8 + RED_ZONE(%rsp), %rdi
        push %rdi
        .cfi_adjust_cfa_offset 8
        .irp register, %rbx, %rdx, %rcx, %rax
        SAVE \register
        .endr
        mov %rsp, %rdi
        mov %rsp, %rbx
        .cfi_def_cfa_register %rbx
        and $-16, %rsp
        cld
        call \handler
        mov %rbx, %rsp
        .cfi_def_cfa_register %rsp
        .irp register, %rax, %rcx, %rdx, %rbx
        RESTORE \register
        .endr
        pop %rbp
        .cfi_adjust_cfa_offset -8
        .irp register, %rbp, %rsi, %rdi, %r8, %r9, %r10, %r11, %r12, %r13, %r14, %r15
        RESTORE \register
        .endr
        popfq
        .cfi_adjust_cfa_offset -8
        ret $RED_ZONE
END \name
        .endm

        .text
HOOK hook_flush, on_flush
HOOK hook_target, on_target
HOOK hook_call, on_call
HOOK hook_before_syscall, on_before_syscall
HOOK hook_after_syscall, on_after_syscall

FUNCTION call_on_stack
        SAVE %rbp
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        mov %rdx, %rsp
        mov %rdi, %r11
        mov 16(%rsi), %rdx
        mov 24(%rsi), %rcx
        mov 32(%rsi), %r8
        mov 40(%rsi), %r9
        mov (%rsi), %rdi
        mov 8(%rsi), %rsi
        call *%r11
        leave
        .cfi_def_cfa %rsp, 8
        ret
END call_on_stack

/* Runs a signal handler between on_signal and on_signal_return. While it runs, this frame describes itself as the
 * kernel's signal frame, so an unwinder sees as many frames as it would without the wrapper. */
#define ROOM 744 /* an interrupted_probe, and the handler's arguments at ARGUMENTS */
#define ARGUMENTS 704
#define REGISTERS (ROOM + 8 + 40) /* of the ucontext */
#define SLEB(value) ((value) & 0x7f) | 0x80, (value) >> 7

        .macro SAVED_AT column, index
        .cfi_escape 0x10, \column, 3, 0x77, SLEB(REGISTERS + 8 * \index)
        .endm

FUNCTION signal_wrapper
        xor %r11d, %r11d
        .globl signal_from_entry
        .hidden signal_from_entry
signal_from_entry:
        sub $ROOM, %rsp
        .cfi_adjust_cfa_offset ROOM
        jmp run_handler
END signal_wrapper

FUNCTION run_handler
        .cfi_signal_frame
        .cfi_escape 0x0f, 4, 0x77, SLEB(REGISTERS + 8 * 15), 0x06
        .irp index, 0, 1, 2, 3, 4, 5, 6, 7
        SAVED_AT (8 + \index), \index
        .endr
        SAVED_AT 5, 8
        SAVED_AT 4, 9
        SAVED_AT 6, 10
        SAVED_AT 3, 11
        SAVED_AT 1, 12
        SAVED_AT 0, 13
        SAVED_AT 2, 14
        SAVED_AT 7, 15
        SAVED_AT 16, 16
        mov %rdi, ARGUMENTS(%rsp)
        mov %rsi, ARGUMENTS + 8(%rsp)
        mov %rdx, ARGUMENTS + 16(%rsp)
        mov %r11, %rcx
        mov %rsp, %r8
        call on_signal
        mov %rax, %r11
        test %rax, %rax
        jz 1f
        mov ARGUMENTS(%rsp), %rdi
        mov ARGUMENTS + 8(%rsp), %rsi
        mov ARGUMENTS + 16(%rsp), %rdx
        xor %eax, %eax
        call *%r11
        mov %rsp, %rdi
        call on_signal_return
1:      add $ROOM, %rsp
        ret
END run_handler

#ifdef EMBEDDED
HOOK hook_enter, on_enter

FUNCTION start
        .cfi_undefined %rip
        mov %rsp, %rdi
        call on_start
        xor %edx, %edx
        jmp *%rax
END start

        .section .head, "ax"
        .globl settings
        .hidden settings
settings:
        .org BLOB_ENTER
        jmp hook_enter
        .org BLOB_START
        jmp start
        .org BLOB_FRAMES
        .long frames_start - settings, frames_end - settings
#endif

        .section .note.GNU-stack, "", @progbits
