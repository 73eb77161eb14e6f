/* One layout for every board. The board_* addresses come from the command line. */
ENTRY(rosec_board_reset)

MEMORY {
    VECTORS (r) : ORIGIN = board_vectors, LENGTH = 0x400
    CODE (rx) : ORIGIN = board_code, LENGTH = board_code_bytes
    RAM (rw) : ORIGIN = board_ram, LENGTH = board_ram_bytes
}

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > VECTORS
    .text : { *(.text*) *(.rodata*) *(.srodata*) *(.ARM.extab*) } > CODE
    .ARM.exidx : { *(.ARM.exidx*) } > CODE

    /* First in RAM, so that an overflow runs into no data. */
    .stack (NOLOAD) : {
        board_stack_bottom = .;
        . += 64K;
        board_stack_top = .;
    } > RAM

    /* QEMU loads each section where it runs and zeroes .bss, so start-up copies nothing. */
    .data : { *(.data*) *(.sdata*) } > RAM
    .bss : { *(.bss*) *(.sbss*) *(COMMON) } > RAM
}
