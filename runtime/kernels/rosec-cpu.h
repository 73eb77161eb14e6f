/* What the microkernels may ask of the processor and the compiler.

   Code for an instruction set has a portable twin beside it that gives the same bits. Define
   ROSEC_PORTABLE to build the twins alone.

   Between a `register` variable and its assembly nothing is computed, since under -ftrapv or a
   sanitizer that could be a call. */
#ifndef ROSEC_CPU_INCLUDED
#define ROSEC_CPU_INCLUDED

#include <stdbool.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN) && !defined(ROSEC_PORTABLE)
#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
#define ROSEC_DSP
#endif
#if defined(__thumb__) && !defined(__thumb2__)
#define ROSEC_THUMB1
#endif
#ifdef __ARM_FEATURE_MVE
#define ROSEC_HELIUM
#endif
#endif

#ifdef __GNUC__
#define ROSEC_INLINE static inline __attribute__((always_inline))
#define ROSEC_OUTLINE static __attribute__((noinline, unused))
#else
#define ROSEC_INLINE static inline
#define ROSEC_OUTLINE static
#endif

/* Whether the DSP code may load a word from here. -mno-unaligned-access says that it could trap. */
ROSEC_INLINE int rosec_may_load_word(uintptr_t address) {
#if defined(ROSEC_DSP) && !defined(__ARM_FEATURE_UNALIGNED)
    return address % sizeof(int32_t) == 0;
#else
    return (void)address, 1;
#endif
}

/* The first members of a job for ROSEC_WITH_ALL_REGISTERS. */
struct rosec_frame {
    uint32_t saved[5];
    const int8_t *end; /* of the innermost loop */
};

/* Runs `code` as the whole body of a ROSEC_OUTLINE function, with more registers than a compiler
   can always lend. The function is an ordinary one, so stack protectors and profilers work.

   - r7, r10 and r11 may be the frame pointer or the base of position-independent code, and cannot
     be named as clobbers. They are saved in the job.
   - r9 may belong to the platform, whose interrupts rely on it, and no macro tells. The compiler is
     asked for a high register, of which r9 is the first left. ROSEC_IF_R9 sees what it gave.
   - With no register to spare, only sp can lead back to the job, and -fstack-usage would not see a
     push. So the two words at sp, which are some that the function has pushed itself, are saved in
     the job too. [sp] then points past the job's frame, and [sp, #4] is its `end`.

   `code` begins with those two in r2 and r0, and ends with the pointer in r2 again. */
#define ROSEC_WITH_ALL_REGISTERS(job, code)                                                       \
    __extension__({                                                                               \
        register struct rosec_frame *frame __asm__("r2") = &(job)->frame;                         \
        uint32_t high;                                                                            \
        __asm__ volatile("ldrd r0, r1, [sp]\n"                                                    \
                         "stm r2!, {r0, r1, r7, r10, r11}\n"                                      \
                         "ldm r2!, {r0}\n"                                                        \
                         "strd r2, r0, [sp]\n" code                                               \
                         "ldmdb r2, {r0, r1, r7, r10, r11, r12}\n"                                \
                         "strd r0, r1, [sp]"                                                      \
                         : "+r"(frame), [high] "=&h"(high)                                        \
                         :                                                                        \
                         : "r0", "r1", "r3", "r4", "r5", "r6", "r8", "r12", "lr", "cc", "memory"); \
    })

#define ROSEC_IF_R9(with, without) ".ifc %[high],r9\n" with ".else\n" without ".endif\n"

#endif
