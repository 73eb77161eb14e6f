/* Vectors of int8, for loops that only move and compare: four in a word, or sixteen with Helium. */
#ifndef ROSEC_BYTES_INCLUDED
#define ROSEC_BYTES_INCLUDED

#include <string.h>

#include "rosec-cpu.h"

#ifdef __GNUC__
#define ROSEC_MEMCPY __builtin_memcpy /* which is a load or a store even if freestanding */
#else
#define ROSEC_MEMCPY memcpy
#endif

#define ROSEC_MOVED_AS_MEMORY(vector)                                                             \
    ROSEC_INLINE rosec_##vector rosec_load_##vector(const int8_t *from) {                         \
        rosec_##vector x;                                                                         \
        ROSEC_MEMCPY(&x, from, sizeof x);                                                         \
        return x;                                                                                 \
    }                                                                                             \
    ROSEC_INLINE void rosec_store_##vector(int8_t *to, rosec_##vector x) {                        \
        ROSEC_MEMCPY(to, &x, sizeof x);                                                           \
    }

#define ROSEC_PORTABLE_BYTES(vector, count)                                                       \
    typedef struct {                                                                              \
        int8_t lane[count];                                                                       \
    } rosec_##vector;                                                                             \
    ROSEC_MOVED_AS_MEMORY(vector)                                                                 \
    ROSEC_INLINE rosec_##vector rosec_splat_##vector(int32_t value) {                             \
        rosec_##vector x;                                                                         \
        memset(&x, (int)value, sizeof x);                                                         \
        return x;                                                                                 \
    }                                                                                             \
    ROSEC_INLINE rosec_##vector rosec_min_##vector(rosec_##vector a, rosec_##vector b) {          \
        for (int i = 0; i < count; i++)                                                           \
            a.lane[i] = a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i];                            \
        return a;                                                                                 \
    }                                                                                             \
    ROSEC_INLINE rosec_##vector rosec_max_##vector(rosec_##vector a, rosec_##vector b) {          \
        for (int i = 0; i < count; i++)                                                           \
            a.lane[i] = a.lane[i] < b.lane[i] ? b.lane[i] : a.lane[i];                            \
        return a;                                                                                 \
    }

#ifdef ROSEC_DSP

typedef uint32_t rosec_i8x4;
ROSEC_MOVED_AS_MEMORY(i8x4)

ROSEC_INLINE rosec_i8x4 rosec_splat_i8x4(int32_t value) { return (uint8_t)value * 0x01010101u; }

/* The bytes of `then` where those of a are at least those of b, and elsewhere of `otherwise`. */
ROSEC_INLINE rosec_i8x4 rosec_where_at_least(rosec_i8x4 a, rosec_i8x4 b, rosec_i8x4 then,
                                             rosec_i8x4 otherwise) {
    rosec_i8x4 y, difference;
    __asm__("ssub8 %1, %2, %3\n sel %0, %4, %5"
            : "=r"(y), "=&r"(difference)
            : "r"(a), "r"(b), "r"(then), "r"(otherwise)
            : "cc");
    return y;
}

ROSEC_INLINE rosec_i8x4 rosec_min_i8x4(rosec_i8x4 a, rosec_i8x4 b) {
    return rosec_where_at_least(a, b, b, a);
}

ROSEC_INLINE rosec_i8x4 rosec_max_i8x4(rosec_i8x4 a, rosec_i8x4 b) {
    return rosec_where_at_least(a, b, a, b);
}

#else
ROSEC_PORTABLE_BYTES(i8x4, 4)
#endif

#ifdef ROSEC_HELIUM

#include <arm_mve.h>

typedef int8x16_t rosec_i8x16;

ROSEC_INLINE rosec_i8x16 rosec_load_i8x16(const int8_t *from) { return vldrbq_s8(from); }
ROSEC_INLINE void rosec_store_i8x16(int8_t *to, rosec_i8x16 x) { vstrbq_s8(to, x); }
ROSEC_INLINE rosec_i8x16 rosec_splat_i8x16(int32_t value) { return vdupq_n_s8((int8_t)value); }
ROSEC_INLINE rosec_i8x16 rosec_min_i8x16(rosec_i8x16 a, rosec_i8x16 b) { return vminq_s8(a, b); }
ROSEC_INLINE rosec_i8x16 rosec_max_i8x16(rosec_i8x16 a, rosec_i8x16 b) { return vmaxq_s8(a, b); }

#else
ROSEC_PORTABLE_BYTES(i8x16, 16)
#endif

#endif
