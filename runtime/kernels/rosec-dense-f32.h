/* A float dense layer on one sample, for a scalar FPU. */
#ifndef ROSEC_DENSE_F32_INCLUDED
#define ROSEC_DENSE_F32_INCLUDED

#include <stdint.h>

/* Filters come in sixteens while those last, and then in fours. `weights` has each such tile,
   input by input. */
struct rosec_dense_f32_settings {
    int32_t inputs, filters;
};

#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_FMA) && defined(__ARM_FP) && \
    !defined(ROSEC_PORTABLE)

/* Four sums take the input in s24, times four weights. */
#define ROSEC_FOUR_PRODUCTS(a, b, c, d, p, q, r, s)                                               \
    "vfma.f32 s" #a ", s24, s" #p "\n vfma.f32 s" #b ", s24, s" #q "\n"                           \
    "vfma.f32 s" #c ", s24, s" #r "\n vfma.f32 s" #d ", s24, s" #s "\n"
#define ROSEC_EIGHT_PRODUCTS(a, b, c, d, e, f, g, h)                                              \
    "vldmia %[w]!, {s16-s23}\n"                                                                   \
    ROSEC_FOUR_PRODUCTS(a, b, c, d, 16, 17, 18, 19) ROSEC_FOUR_PRODUCTS(e, f, g, h, 20, 21, 22, 23)

#define ROSEC_FOUR_ZEROS(a, b) "vmov d" #a ", %[zero], %[zero]\n vmov d" #b ", %[zero], %[zero]\n"

#define ROSEC_FLOAT_TILE(sums, zeros, products)                                                   \
    __asm__ volatile(zeros "1: vldmia %[x]!, {s24}\n" products "cmp %[x], %[end]\n"               \
                     "bne 1b\n"                                                                   \
                     "vstmia %[y], {" sums "}"                                                    \
                     : [w] "+&r"(w), [x] "+&r"(x)                                                 \
                     : [end] "r"(end), [y] "r"(y), [zero] "r"(0)                                  \
                     : "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7", "d8", "d9", "d10", "d11",  \
                       "d12", "cc", "memory")

/* Stores `count` results, 16 or 4, and returns the next weights. */
static inline const float *rosec_dense_tile_f32(const float *x, const float *end, const float *w,
                                                float *y, int32_t count) {
    if (count == 16)
        ROSEC_FLOAT_TILE("s0-s15",
                         ROSEC_FOUR_ZEROS(0, 1) ROSEC_FOUR_ZEROS(2, 3)
                         ROSEC_FOUR_ZEROS(4, 5) ROSEC_FOUR_ZEROS(6, 7),
                         ROSEC_EIGHT_PRODUCTS(0, 1, 2, 3, 4, 5, 6, 7)
                         ROSEC_EIGHT_PRODUCTS(8, 9, 10, 11, 12, 13, 14, 15));
    else
        ROSEC_FLOAT_TILE("s0-s3", ROSEC_FOUR_ZEROS(0, 1),
                         "vldmia %[w]!, {s16-s19}\n" ROSEC_FOUR_PRODUCTS(0, 1, 2, 3, 16, 17, 18, 19));
    return w;
}

#else

static inline const float *rosec_dense_tile_f32(const float *x, const float *end, const float *w,
                                                float *y, int32_t count) {
    for (int32_t first = 0; first < count; first += 4) {
        float a = 0, b = 0, c = 0, d = 0;
        for (const float *next = x; next != end; next++) {
            const float *four = w + first + count * (next - x);
            a += *next * four[0], b += *next * four[1], c += *next * four[2], d += *next * four[3];
        }
        y[first] = a, y[first + 1] = b, y[first + 2] = c, y[first + 3] = d;
    }
    return w + count * (end - x);
}

#endif

static void rosec_dense_f32(const struct rosec_dense_f32_settings *layer, const float *x,
                            const float *weights, float *y) {
    const float *const end = x + layer->inputs;
    const int32_t whole = layer->filters & ~15;
    for (int32_t first = 0; first < whole; first += 16)
        weights = rosec_dense_tile_f32(x, end, weights, y + first, 16);
    for (int32_t first = whole; first < layer->filters; first += 4)
        weights = rosec_dense_tile_f32(x, end, weights, y + first, 4);
}

#endif
