/* The start of every rewritten file's text. The embedded runtime follows it; a copy in a run has only this.
 *
 * Signal handlers are called from here and not from the audit library, since an unwinder that asks dl_iterate_phdr
 * does not see that library. */
#include "block.h"

#define REGISTERS (SIGNAL_ROOM + 8 + 40) /* of the ucontext */
#define SLEB(value) ((value) & 0x7f) | 0x80, (value) >> 7

        .macro SAVED_AT column, index
        .cfi_escape 0x10, \column, 3, 0x77, SLEB(REGISTERS + 8 * \index)
        .endm

        .section .head, "ax"
        .globl settings, call_handler
        .hidden settings, call_handler
settings:
#ifdef EMBEDDED
        .org BLOB_ENTER
        jmp hook_enter
        .org BLOB_START
        jmp start
#endif
#if defined EMBEDDED || defined HEAD_ALONE
        .org BLOB_FRAMES
        .long frames_start - settings, frames_end - settings
#endif

/* Describes itself as the kernel's signal frame, so an unwinder sees as many frames as it would without the wrapper. */
        .org BLOB_CALL_HANDLER
call_handler:
        .cfi_startproc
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
        call *%r11
        jmp *SIGNAL_RESUME(%rsp)
        .cfi_endproc

        .section .note.GNU-stack, "", @progbits
