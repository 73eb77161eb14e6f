#include "semihosting.h"

#include <stdint.h>
#include <string.h>

enum { SYS_OPEN = 0x01, SYS_WRITE0 = 0x04, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT = 0x18 };

/* The reasons that SYS_EXIT takes. QEMU exits with 0 for the first, and 1 for any other. */
#define APPLICATION_EXIT 0x20026u
#define RUN_TIME_ERROR 0x20023u

static int ask_host(int operation, uintptr_t argument) {
#ifdef __riscv
    register int a0 __asm__("a0") = operation;
    register uintptr_t a1 __asm__("a1") = argument;
    /* The host knows the request by these three instructions, uncompressed and in one page. */
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 31\nebreak\nsrai zero, zero, 7\n.option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
#else
    register int r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
#endif
}

static void transfer(int operation, int file, const void *data, size_t bytes) {
    uintptr_t block[] = {(uintptr_t)file, (uintptr_t)data, bytes};
    if (bytes && ask_host(operation, (uintptr_t)block) != 0)
        semihosting_fail("a transfer between the board and the host was cut short\n");
}

int semihosting_open(const char *path, enum semihosting_mode mode) {
    uintptr_t block[] = {(uintptr_t)path, mode, strlen(path)};
    int file = ask_host(SYS_OPEN, (uintptr_t)block);
    if (file == -1)
        semihosting_fail("the board could not open a file on the host\n");
    return file;
}

void semihosting_read(int file, void *data, size_t bytes) { transfer(SYS_READ, file, data, bytes); }

void semihosting_write(int file, const void *data, size_t bytes) {
    transfer(SYS_WRITE, file, data, bytes);
}

void semihosting_succeed(void) { ask_host(SYS_EXIT, APPLICATION_EXIT); }

void semihosting_fail(const char *message) {
    ask_host(SYS_WRITE0, (uintptr_t)message);
    ask_host(SYS_EXIT, RUN_TIME_ERROR);
}
