/* The emulator's blocks. Each thread is a coroutine, which runs until a barrier or its end. */
#ifndef ROSEC_BLOCKS_INCLUDED
#define ROSEC_BLOCKS_INCLUDED

#include "rosec-fibers.h"

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x_ = 1, unsigned y_ = 1, unsigned z_ = 1) : x(x_), y(y_), z(z_) {}
};

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

/* The linker gathers all __shared__ arrays between these. */
extern "C" __attribute__((weak)) unsigned char __start_rosec_shared[], __stop_rosec_shared[];

namespace rosec_emulator {

constexpr unsigned MOST_THREADS = 1024;

enum class Order { forward, reverse, random };

inline Order chosen_order() {
    const char *name = getenv("ROSEC_GPU_ORDER");
    if (!name || !strcmp(name, "random"))
        return Order::random;
    if (!strcmp(name, "forward"))
        return Order::forward;
    if (strcmp(name, "reverse"))
        fail("ROSEC_GPU_ORDER must be forward, reverse or random");
    return Order::reverse;
}

/* The same numbers in every run, so that a failure can be repeated. */
inline uint64_t random_below(uint64_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) % bound;
}

struct Thread {
    Fiber *fiber; /* null before its start and after its end */
    uint3 index;
    const char *file; /* with the line, the barrier at which it waits */
    int line;
};

inline Thread *running;

inline void barrier(const char *file, int line) {
    if (!running)
        fail("the host called __syncthreads");
    running->file = file;
    running->line = line;
    suspend(running->fiber);
}

/* Without this, a block would find what the last one left, which is often right. The sanitizer's
 * gaps between the arrays are written too, so it must not see the stores. */
__attribute__((no_sanitize("address", "undefined"))) inline void spoil_shared_memory() {
    typedef uint64_t __attribute__((may_alias, aligned(1))) Word;
    uintptr_t at = (uintptr_t)__start_rosec_shared, end = (uintptr_t)__stop_rosec_shared;
    for (; at + sizeof(Word) <= end; at += sizeof(Word))
        *(volatile Word *)at = UINT64_C(0x0101010101010101) * SPOILT;
    for (; at < end; at++)
        *(volatile unsigned char *)at = SPOILT;
}

inline uint64_t volume(dim3 shape) { return (uint64_t)shape.x * shape.y * shape.z; }

inline uint3 position(uint64_t number, dim3 shape) {
    return {(unsigned)(number % shape.x), (unsigned)(number / shape.x % shape.y),
            (unsigned)(number / shape.x / shape.y)};
}

inline void check_all_wait_together(const Thread *threads, unsigned count, const Thread &waiting) {
    for (const Thread *other = threads; other < threads + count; other++) {
        if (other->fiber && other->line == waiting.line &&
            (other->file == waiting.file || !strcmp(other->file, waiting.file)))
            continue;
        fprintf(stderr, "%s:%d: in block %u, thread %u waits here, but thread %u ", waiting.file,
                waiting.line, blockIdx.x, waiting.index.x, other->index.x);
        if (other->fiber)
            fprintf(stderr, "waits at line %d\n", other->line);
        else
            fprintf(stderr, "has ended\n");
        fail("a barrier is not reached by all threads of its block");
    }
}

/* Whether it had a barrier. */
inline bool run_block(Thread *threads, unsigned count, Order order, Task task) {
    for (bool is_first = true;; is_first = false) {
        for (unsigned left = count; order == Order::random && left > 1; left--)
            std::swap(threads[left - 1], threads[random_below(left)]);
        const Thread *waiting = nullptr;
        for (running = threads; running < threads + count; running++) {
            if (is_first)
                running->fiber = fiber_for(task);
            threadIdx = running->index;
            if (resume(running->fiber))
                waiting = running;
            else
                running->fiber = nullptr;
        }
        running = nullptr;
        if (!waiting)
            return !is_first;
        check_all_wait_together(threads, count, *waiting);
    }
}

/* A step that visits each of `count` places once. */
inline uint64_t random_step(uint64_t count) {
    for (;;) {
        uint64_t step = 1 + random_below(count), a = step, b = count;
        while (b)
            a = std::exchange(b, a % b);
        if (a == 1)
            return step;
    }
}

inline void run_grid(dim3 grid, dim3 block, Task task) {
    static const Order order = chosen_order();
    static Thread threads[MOST_THREADS];
    const unsigned count = (unsigned)volume(block);
    const uint64_t blocks = volume(grid);
    gridDim = grid;
    blockDim = block;
    for (unsigned at = 0; at < count; at++)
        threads[at].index = position(order == Order::reverse ? count - 1 - at : at, block);

    uint64_t next = 0, step = 1;
    if (order == Order::reverse)
        next = step = blocks - 1;
    else if (order == Order::random)
        next = random_below(blocks), step = random_step(blocks);
    /* Most kernels have neither barriers nor shared memory, and many blocks. */
    bool may_have_shared = true;
    for (uint64_t done = 0; done < blocks; done++, next = (next + step) % blocks) {
        if (may_have_shared)
            spoil_shared_memory();
        blockIdx = position(next, grid);
        may_have_shared = run_block(threads, count, order, task);
    }
}

} // namespace rosec_emulator

#endif
