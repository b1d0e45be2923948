/* The three builds of the runtime, as data inside bina. */
        .macro IMAGE name, file
        .globl \name, \name\()_end
        .hidden \name, \name\()_end
        .balign 16
\name:  .incbin "\file"
\name\()_end:
        .endm

        .section .rodata
IMAGE x86_embedded_runtime, embedded.bin
IMAGE x86_audit_library, audit.so
IMAGE x86_audit_library_with_libc, audit-libc.so

        .section .note.GNU-stack, "", @progbits
