/* Vectors of four int32, for ordinary loops on Helium. Sums, differences and products wrap.

   Each function is given twice: with intrinsics, and for one lane in portable C. A name that has
   `_n` takes a number as its last operand. */
#ifndef ROSEC_LANES_INCLUDED
#define ROSEC_LANES_INCLUDED

#include "rosec-products.h"

/* Four bits for each lane, as Helium has them. */
typedef uint16_t rosec_mask;

#ifdef ROSEC_HELIUM

#include <arm_mve.h>

typedef int32x4_t rosec_i32x4;
#define ROSEC_LANE(x) (x)[i]
#define ROSEC_GIVE(whole, lane) return whole;
#define ROSEC_TEST(whole, lane) return whole;
/* GCC 12 can crash on a comparison with a constant, so it is kept from seeing one. */
#define ROSEC_HIDDEN(constraint, x)                                                               \
    __extension__({                                                                               \
        __asm__("" : "+" constraint(x));                                                          \
        x;                                                                                        \
    })
#define ROSEC_DO(whole, lane) whole;

#else

typedef struct {
    int32_t lanes[4];
} rosec_i32x4;
#define ROSEC_LANE(x) (x).lanes[i]
#define ROSEC_GIVE(whole, lane)                                                                   \
    rosec_i32x4 y;                                                                                \
    ROSEC_DO(whole, ROSEC_LANE(y) = (lane))                                                       \
    return y;
#define ROSEC_TEST(whole, lane)                                                                   \
    int bits = 0;                                                                                 \
    ROSEC_DO(whole, bits |= (lane) ? 15 << 4 * i : 0)                                             \
    return (rosec_mask)bits;
#define ROSEC_DO(whole, lane)                                                                     \
    for (int i = 0; i < 4; i++)                                                                   \
        lane;

#endif

ROSEC_INLINE rosec_i32x4 rosec_splat_i32x4(int32_t n) { ROSEC_GIVE(vdupq_n_s32(n), n) }

ROSEC_INLINE rosec_mask rosec_splat_mask(bool flag) { return flag ? 0xFFFF : 0; }

ROSEC_INLINE rosec_i32x4 rosec_iota_i32x4(void) {
    ROSEC_GIVE(__extension__((int32x4_t){0, 1, 2, 3}), i)
}

/* Gathers and scatters are assembly, since GCC 12 takes them to touch one vector at their base. */
#define ROSEC_MEMORY(name, type, size, gather, scale)                                             \
    ROSEC_INLINE rosec_i32x4 rosec_load_##name##_i32x4(const type *from) {                        \
        ROSEC_GIVE(vldr##size##q_s32(from), from[i])                                              \
    }                                                                                             \
    ROSEC_INLINE void rosec_store_##name##_i32x4(type *to, rosec_i32x4 x) {                       \
        ROSEC_DO(vstr##size##q_s32(to, x), to[i] = (type)ROSEC_LANE(x))                           \
    }                                                                                             \
    ROSEC_INLINE rosec_i32x4 rosec_gather_##name##_i32x4(const type *from, rosec_i32x4 at) {      \
        rosec_i32x4 y;                                                                            \
        ROSEC_DO(__asm__ volatile(gather " %q0, [%1, %q2" scale "]"                               \
                                  : "=&w"(y) : "r"(from), "w"(at) : "memory"),                    \
                 ROSEC_LANE(y) = from[ROSEC_LANE(at)])                                            \
        return y;                                                                                 \
    }                                                                                             \
    ROSEC_INLINE void rosec_scatter_##name##_i32x4(type *to, rosec_i32x4 at, rosec_i32x4 x) {     \
        ROSEC_DO(__asm__ volatile("vstr" #size ".32 %q0, [%1, %q2" scale "]"                      \
                                  : : "w"(x), "r"(to), "w"(at) : "memory"),                       \
                 to[ROSEC_LANE(at)] = (type)ROSEC_LANE(x))                                        \
    }

ROSEC_MEMORY(i8, int8_t, b, "vldrb.s32", "")
ROSEC_MEMORY(i16, int16_t, h, "vldrh.s32", ", uxtw #1")
ROSEC_MEMORY(i32, int32_t, w, "vldrw.u32", ", uxtw #2")

/* `lane` is an expression of the numbers p and q. */
#define ROSEC_BINARY(result, give, name, of_vectors, of_number, lane)                             \
    ROSEC_INLINE int32_t rosec_##name##_lane(int32_t p, int32_t q) { return lane; }               \
    ROSEC_INLINE result rosec_##name##_i32x4(rosec_i32x4 a, rosec_i32x4 b) {                      \
        give(of_vectors, rosec_##name##_lane(ROSEC_LANE(a), ROSEC_LANE(b)))                       \
    }                                                                                             \
    ROSEC_INLINE result rosec_##name##_n_i32x4(rosec_i32x4 a, int32_t n) {                        \
        give(of_number, rosec_##name##_lane(ROSEC_LANE(a), n))                                    \
    }
#define ROSEC_ARITHMETIC(name, of_vectors, of_number, lane)                                       \
    ROSEC_BINARY(rosec_i32x4, ROSEC_GIVE, name, of_vectors, of_number, lane)
#define ROSEC_SPLATTED(name, intrinsic, lane)                                                     \
    ROSEC_ARITHMETIC(name, intrinsic(a, b), intrinsic(a, vdupq_n_s32(n)), lane)
#define ROSEC_COMPARISON(name, lane)                                                              \
    ROSEC_BINARY(rosec_mask, ROSEC_TEST, name,                                                    \
                 vcmp##name##q_s32(ROSEC_HIDDEN("w", a), ROSEC_HIDDEN("w", b)),                   \
                 vcmp##name##q_n_s32(ROSEC_HIDDEN("w", a), ROSEC_HIDDEN("r", n)), lane)
#define ROSEC_WRAPPING(operation) (int32_t)((uint32_t)p operation(uint32_t) q)

ROSEC_ARITHMETIC(add, vaddq_s32(a, b), vaddq_n_s32(a, n), ROSEC_WRAPPING(+))
ROSEC_ARITHMETIC(sub, vsubq_s32(a, b), vsubq_n_s32(a, n), ROSEC_WRAPPING(-))
ROSEC_ARITHMETIC(mul, vmulq_s32(a, b), vmulq_n_s32(a, n), ROSEC_WRAPPING(*))
ROSEC_ARITHMETIC(mul_q31, vqrdmulhq_s32(a, b), vqrdmulhq_n_s32(a, n), rosec_mul_q31(p, q))
ROSEC_ARITHMETIC(shl, vshlq_s32(a, b), (int32x4_t)((uint32x4_t)a << n), ROSEC_WRAPPING(<<))
ROSEC_ARITHMETIC(shr, vshlq_s32(a, vnegq_s32(b)), a >> n, p >> q)
/* Helium has no division, so compilers take these lane by lane. */
ROSEC_ARITHMETIC(div, a / b, a / n, p / q)
ROSEC_ARITHMETIC(rem, a % b, a % n, p % q)
ROSEC_SPLATTED(mul_high, vmulhq_s32, rosec_mul_high(p, q))
ROSEC_SPLATTED(min, vminq_s32, p < q ? p : q)
ROSEC_SPLATTED(max, vmaxq_s32, p < q ? q : p)
ROSEC_SPLATTED(and, vandq_s32, p & q)
ROSEC_SPLATTED(or, vorrq_s32, p | q)
ROSEC_SPLATTED(xor, veorq_s32, p ^ q)
ROSEC_COMPARISON(eq, p == q)
ROSEC_COMPARISON(lt, p < q)
ROSEC_COMPARISON(le, p <= q)

/* sum + a n */
ROSEC_INLINE rosec_i32x4 rosec_mla_n_i32x4(rosec_i32x4 sum, rosec_i32x4 a, int32_t n) {
    ROSEC_GIVE(vmlaq_n_s32(sum, a, n),
               rosec_add_lane(ROSEC_LANE(sum), rosec_mul_lane(ROSEC_LANE(a), n)))
}

ROSEC_INLINE rosec_i32x4 rosec_select_i32x4(rosec_mask mask, rosec_i32x4 a, rosec_i32x4 b) {
    ROSEC_GIVE(vpselq_s32(a, b, mask), (mask >> 4 * i & 1) ? ROSEC_LANE(a) : ROSEC_LANE(b))
}

#endif
