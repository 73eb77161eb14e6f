/* Reset and faults, for any Cortex-M and for 32-bit RISC-V. */
#include <stdint.h>

#include "semihosting.h"

extern uint32_t board_stack_top[];
int main(void);

__attribute__((used)) static void report_fault(void) {
    semihosting_fail("hard fault: a bad address or instruction, or a stack overflow\n");
}

#ifdef __riscv

/* Execution starts at the first address of this section. A fault gets a fresh stack. */
__asm__(".pushsection .vectors, \"ax\"\n"
        ".option push\n"
        ".option arch, +zicsr\n"
        ".globl rosec_board_reset\n"
        "rosec_board_reset:\n"
        "    la sp, board_stack_top\n"
        "    la t0, 1f\n"
        "    csrw mtvec, t0\n"
#ifdef __riscv_flen
        "    li t0, 1 << 13\n" /* the field FS: the FPU is on */
        "    csrs mstatus, t0\n"
#endif
        "    call main\n"
        "    call semihosting_succeed\n"
        ".balign 4\n"
        "1:  la sp, board_stack_top\n"
        "    call report_fault\n"
        ".option pop\n"
        ".popsection");

#else

#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define FPU_FULL_ACCESS (0xFu << 20)

void rosec_board_reset(void) {
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    CPACR |= FPU_FULL_ACCESS;
    __asm__ volatile("dsb\n\tisb" ::: "memory");
#endif
    main();
    semihosting_succeed();
}

/* The fault may be an overflow, so the report gets a fresh stack. */
__attribute__((naked)) static void fault(void) {
    __asm__("ldr r0, =board_stack_top\n\tmov sp, r0\n\tbl report_fault\n\t.ltorg");
}

/* The configurable faults stay disabled, and so all arrive as a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {board_stack_top, rosec_board_reset, fault, fault};

#endif
