/* Adds up the ticks of each layer, and writes them to the host's file "profile". */
#include "core.h"
#include "rosec-probe.h"
#include "semihosting.h"

static int32_t current;
static uint32_t started;
static uint64_t ticks[ROSEC_NUMBERS];

/* Apart, so that the path between two readings of the counter is the same for every layer. */
__attribute__((noinline)) static void account(uint32_t now, int32_t next) {
    static uint32_t visits[ROSEC_NUMBERS];
    ticks[current] += now - started;
    visits[current]++;
    current = next;
    if (next != ROSEC_OUTSIDE)
        return;
    int file = semihosting_open("profile", SEMIHOSTING_WRITE);
    semihosting_write(file, ticks, sizeof ticks);
    semihosting_write(file, visits, sizeof visits);
}

void rosec_probe(int32_t number) {
    account(board_ticks(), number);
    started = board_ticks();
}
