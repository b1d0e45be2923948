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

/* Runs a signal handler between on_signal and on_signal_return, by way of head.S. */
FUNCTION signal_wrapper
        xor %r11d, %r11d
        .globl signal_from_entry
        .hidden signal_from_entry
signal_from_entry:
        sub $SIGNAL_ROOM, %rsp
        .cfi_adjust_cfa_offset SIGNAL_ROOM
        mov %rdi, SIGNAL_ARGUMENTS(%rsp)
        mov %rsi, SIGNAL_ARGUMENTS + 8(%rsp)
        mov %rdx, SIGNAL_ARGUMENTS + 16(%rsp)
        mov %r11, %rcx
        mov %rsp, %r8
        call on_signal
        test %rax, %rax
        jz 2f
        mov %rax, %r11
        mov %rdx, %r10
        lea 1f(%rip), %rax
        mov %rax, SIGNAL_RESUME(%rsp)
        mov SIGNAL_ARGUMENTS(%rsp), %rdi
        mov SIGNAL_ARGUMENTS + 8(%rsp), %rsi
        mov SIGNAL_ARGUMENTS + 16(%rsp), %rdx
        xor %eax, %eax
        jmp *%r10
1:      mov %rsp, %rdi
        call on_signal_return
2:      add $SIGNAL_ROOM, %rsp
        .cfi_adjust_cfa_offset -SIGNAL_ROOM
        ret
END signal_wrapper

#ifdef EMBEDDED
HOOK hook_enter, on_enter

FUNCTION start
        .cfi_undefined %rip
        mov %rsp, %rdi
        call on_start
        xor %edx, %edx
        jmp *%rax
END start
#endif

        .section .note.GNU-stack, "", @progbits
