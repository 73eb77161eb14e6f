/* The stack pointer and the board's two counters, of which the coarse one never wraps. */
#ifndef ROSEC_CORE_INCLUDED
#define ROSEC_CORE_INCLUDED

#include <stdint.h>

extern volatile uint32_t board_counters[];

#ifdef __riscv

#define READ_STACK_POINTER "mv %0, sp"

/* The halves of the machine timer, mtime. */
enum { LOW, HIGH };

static inline uint32_t board_ticks(void) { return board_counters[LOW]; }

static inline uint32_t board_coarse_ticks(void) {
    uint32_t high, low;
    do {
        high = board_counters[HIGH];
        low = board_counters[LOW];
    } while (high != board_counters[HIGH]);
    return high << 16 | low >> 16;
}

#else

#define READ_STACK_POINTER "mov %0, sp"

/* Words of the FPGAIO block: a 100 Hz counter, and one at the system clock's rate. */
enum { CLK100HZ = 0x14 / 4, COUNTER = 0x18 / 4 };

static inline uint32_t board_ticks(void) { return board_counters[COUNTER]; }

static inline uint32_t board_coarse_ticks(void) { return board_counters[CLK100HZ]; }

#endif
#endif
