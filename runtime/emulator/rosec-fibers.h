/* The emulator's coroutines. One that has finished its task is kept for the next. */
#ifndef ROSEC_FIBERS_INCLUDED
#define ROSEC_FIBERS_INCLUDED

#include "rosec-common.h"

#if defined(__x86_64__) && !defined(ROSEC_PORTABLE_FIBERS)

/* swapcontext makes a system call each time, for the signal mask. */
extern "C" void rosec_emulator_switch(void **from, void *to);
__asm__(R"(
.ifndef rosec_emulator_switch
.pushsection .text.rosec_emulator_switch, "axG", @progbits, rosec_emulator_switch, comdat
.weak rosec_emulator_switch
.hidden rosec_emulator_switch
.type rosec_emulator_switch, @function
rosec_emulator_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
.popsection
.endif
)");

namespace rosec_emulator {

struct Context {
    void *top;

    void prepare(unsigned char *stack, size_t bytes, void (*entry)()) {
        /* Six registers, the entry, and the null address that it seems to be called from. */
        void **words = (void **)(stack + bytes) - 8;
        words[6] = (void *)entry;
        top = words;
    }
    void leave_for(Context &other) { rosec_emulator_switch(&top, other.top); }
};

} // namespace rosec_emulator

#else

#include <ucontext.h>

namespace rosec_emulator {

struct Context {
    ucontext_t saved;

    void prepare(unsigned char *stack, size_t bytes, void (*entry)()) {
        getcontext(&saved);
        saved.uc_stack.ss_sp = stack;
        saved.uc_stack.ss_size = bytes;
        makecontext(&saved, entry, 0);
    }
    void leave_for(Context &other) { swapcontext(&saved, &other.saved); }
};

} // namespace rosec_emulator

#endif

namespace rosec_emulator {

/* Twice the local memory that CUDA allows a thread. Only the pages in use cost anything. */
constexpr size_t STACK_BYTES = 1 << 20;

struct Task {
    void (*function)(const void *);
    const void *argument;
};

struct Fiber {
    Context context;
    const void *stack;
    size_t stack_bytes;
    Task task; /* no function once it has finished */
    Fiber *next_idle;
};

inline Fiber scheduler, *resumed, *idle_fibers;

inline void arrive([[maybe_unused]] const Fiber &fiber, [[maybe_unused]] void *frames) {
#ifdef ROSEC_HAS_ASAN
    /* Only ASan knows where the stack of the host's thread is. */
    if (&fiber == &scheduler)
        __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
    else
        __sanitizer_finish_switch_fiber(frames, &scheduler.stack, &scheduler.stack_bytes);
#endif
}

/* Without ASan's own frames, which the switch hands over. */
__attribute__((no_sanitize("address"))) inline void switch_fibers(Fiber &from, Fiber &to) {
    void *frames = nullptr;
#ifdef ROSEC_HAS_ASAN
    __sanitizer_start_switch_fiber(&frames, to.stack, to.stack_bytes);
#endif
    from.context.leave_for(to.context);
    arrive(from, frames);
}

inline void suspend(Fiber *fiber) { switch_fibers(*fiber, scheduler); }

inline void serve_tasks() {
    Fiber *self = resumed;
    arrive(*self, nullptr);
    for (;;) {
        self->task.function(self->task.argument);
        self->task.function = nullptr;
        suspend(self);
    }
}

inline Fiber *fiber_for(Task task) {
    Fiber *fiber = idle_fibers;
    if (fiber) {
        idle_fibers = fiber->next_idle;
    } else {
        static size_t made;
        unsigned char *stack = fenced_pages(STACK_BYTES);
        if (!stack)
            fail("there is no memory for a thread's stack");
        fiber = new Fiber{{}, stack, STACK_BYTES, {}, nullptr};
        /* Stacks that began at the same place in a page would compete for a few cache lines. */
        fiber->context.prepare(stack, STACK_BYTES - made++ % 64 * 320, serve_tasks);
    }
    fiber->task = task;
    return fiber;
}

/* Whether it is suspended. If not it has finished, and is no longer the caller's. */
inline bool resume(Fiber *fiber) {
    resumed = fiber;
    switch_fibers(scheduler, *fiber);
    if (fiber->task.function)
        return true;
    fiber->next_idle = std::exchange(idle_fibers, fiber);
    return false;
}

} // namespace rosec_emulator

#endif
