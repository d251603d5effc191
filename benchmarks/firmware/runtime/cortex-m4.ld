/* An STM32-like memory map, with RAM enough for the compressors. .bss ends with the heap. */
ENTRY(_start)

MEMORY {
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16M
}

/* QEMU maps whole pages, so segments with different rights must not share one. */
PHDRS { flash PT_LOAD; ram PT_LOAD; }

SECTIONS {
    .text : { *(.text .text.*) } > FLASH :flash
    .rodata : { *(.rodata .rodata.*) } > FLASH
    .data : { *(.data .data.*) } > RAM AT > FLASH :ram
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) . = ALIGN(8); end = .; . += 8M; } > RAM :ram

    /* Nothing unwinds, but libgcc has tables, and clang marks each function as having none. */
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.* .eh_frame) }
}
