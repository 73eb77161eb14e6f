/* Answers requests, from the host's file "request" to its file "response", in the arena. */
#include <stddef.h>

#include "core.h"
#include "rosec-driver.h"
#include "semihosting.h"

#define STACK_PAINT 0xC5C5C5C5u

extern volatile uint32_t board_stack_bottom[];

struct report {
    int32_t status;
    uint32_t ticks, coarse_ticks, stack_bytes;
};

static struct report measured_call(void **arrays) {
    volatile uint32_t *top, *word;
    __asm__ volatile(READ_STACK_POINTER : "=r"(top));
    for (word = board_stack_bottom; word < top; word++)
        *word = STACK_PAINT;

    struct report report;
    uint32_t coarse_start = board_coarse_ticks(), start = board_ticks();
    report.status = rosec_driver_call(NULL, arrays);
    report.ticks = board_ticks() - start;
    report.coarse_ticks = board_coarse_ticks() - coarse_start;

    for (word = board_stack_bottom; word < top && *word == STACK_PAINT;)
        word++;
    if (word == board_stack_bottom)
        semihosting_fail("stack overflow\n");
    report.stack_bytes = (uint32_t)(top - word) * sizeof *word;
    return report;
}

/* Returns how many requests are left. */
static int64_t answer(int requests, int responses) {
    struct rosec_request request;
    semihosting_read(requests, &request, sizeof request);
    size_t inputs = (size_t)request.inputs, total = inputs + (size_t)request.outputs;
    int64_t sizes[total + 1];
    semihosting_read(requests, sizes, total * sizeof *sizes);

    /* Outputs are marked first, since they may share memory with inputs. */
    void *arrays[total + 1];
    const int32_t opened = rosec_driver_open(NULL, arrays);
    for (size_t index = inputs; index < total; index++)
        __builtin_memset(arrays[index], ROSEC_UNWRITTEN, (size_t)sizes[index]);
    for (size_t index = 0; index < inputs; index++)
        semihosting_read(requests, arrays[index], (size_t)sizes[index]);

    struct report report = {opened, 0, 0, 0};
    if (opened == 0)
        report = measured_call(arrays);

    semihosting_write(responses, &report, sizeof report);
    for (size_t index = inputs; index < total; index++)
        semihosting_write(responses, arrays[index], (size_t)sizes[index]);
    return request.following;
}

int main(void) {
    int requests = semihosting_open("request", SEMIHOSTING_READ);
    int responses = semihosting_open("response", SEMIHOSTING_WRITE);
    while (answer(requests, responses)) {}
    return 0;
}
