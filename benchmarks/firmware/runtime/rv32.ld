/* A GD32V-like memory map, with RAM enough for the compressors. .bss ends with the heap. */
ENTRY(_start)

MEMORY {
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16M
}

/* QEMU maps whole pages, so segments with different rights must not share one. */
PHDRS { flash PT_LOAD; ram PT_LOAD; tls PT_TLS; }

SECTIONS {
    .text : { *(.text .text.*) } > FLASH :flash
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH
    .data : {
        *(.data .data.*)
        __global_pointer$ = . + 0x800;
        *(.sdata .sdata.*)
    } > RAM AT > FLASH :ram
    .tdata : ALIGN(8) { __tls_base = .; *(.tdata .tdata.*) } > RAM AT > FLASH :ram :tls
    .tbss (NOLOAD) : { *(.tbss .tbss.*) } > RAM :ram :tls
    /* A linker gives .tbss no room of its own, and the one thread needs some. */
    .bss (NOLOAD) : {
        . += SIZEOF(.tbss) + 8;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        . = ALIGN(8);
        __heap_start = .;
        . += 8M;
        __heap_end = .;
    } > RAM :ram

    /* Nothing unwinds, but libgcc has tables. */
    /DISCARD/ : { *(.eh_frame) }
}
