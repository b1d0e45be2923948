/* The runtime as one run of bytes that works at any address. */
SECTIONS {
    .text 0 : { *(.head) *(.text .text.*) *(.rodata .rodata.*) }
    .eh_frame ALIGN(8) : { frames_start = .; *(.eh_frame) frames_end = .; }
    .data : { *(.data .data.* .bss .bss.* .got .got.plt) }
    /DISCARD/ : { *(.note.* .comment) }
}
ASSERT(SIZEOF(.data) == 0, "the embedded runtime may have no writable or relocated data")
