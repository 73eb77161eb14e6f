/* A float convolution in tiles of four pixels and four filters, for a scalar FPU.

   It needs no padded copy of its input, and its result may begin below the input and grow over the
   rows that have been read. */
#ifndef ROSEC_CONV_F32_INCLUDED
#define ROSEC_CONV_F32_INCLUDED

#include <stdbool.h>

#include "rosec-window.h"

enum { ROSEC_MOST_FLOAT_TAPS = 25 };

/* Each four filters have 4 biases in `weights`, then 4 weights for each tap and channel. */
struct rosec_conv_f32_settings {
    struct rosec_window window;
    int16_t filters;
    bool has_relu;
};

/* `taps` points at the input of each tap of four pixels, up to `end`. */
static inline const float *rosec_sum_tile_f32(const float *const *taps, const float *const *end,
                                              int32_t channels, const float *w, float *sums) {
    float a0 = w[0], a1 = w[1], a2 = w[2], a3 = w[3], b0 = a0, b1 = a1, b2 = a2, b3 = a3;
    float c0 = a0, c1 = a1, c2 = a2, c3 = a3, d0 = a0, d1 = a1, d2 = a2, d3 = a3;
    for (w += 4; taps != end; taps += 4) {
        const float *xa = taps[0], *xb = taps[1], *xc = taps[2], *xd = taps[3];
        const float *const last = xa + channels;
        do {
            const float a = *xa++, b = *xb++, c = *xc++, d = *xd++;
            a0 += a * w[0], a1 += a * w[1], a2 += a * w[2], a3 += a * w[3];
            b0 += b * w[0], b1 += b * w[1], b2 += b * w[2], b3 += b * w[3];
            c0 += c * w[0], c1 += c * w[1], c2 += c * w[2], c3 += c * w[3];
            d0 += d * w[0], d1 += d * w[1], d2 += d * w[2], d3 += d * w[3];
            w += 4;
        } while (xa != last);
    }
    sums[0] = a0, sums[1] = b0, sums[2] = c0, sums[3] = d0;
    sums[4] = a1, sums[5] = b1, sums[6] = c1, sums[7] = d1;
    sums[8] = a2, sums[9] = b2, sums[10] = c2, sums[11] = d2;
    sums[12] = a3, sums[13] = b3, sums[14] = c3, sums[15] = d3;
    return w;
}

/* `zeros` is scratch with an element for each channel. */
static void rosec_conv_f32(const struct rosec_conv_f32_settings *layer, const float *x,
                           const float *weights, float *y, float *zeros) {
    const struct rosec_axis *down = &layer->window.y, *across = &layer->window.x;
    const int32_t channels = layer->window.channels, filters = layer->filters;
    const int32_t pixels = down->positions * across->positions;
    const float *taps[4 * ROSEC_MOST_FLOAT_TAPS];
    for (int32_t i = 0; i < channels; i++)
        zeros[i] = 0.0f;
    for (int32_t first = 0; first < pixels; first += 4) {
        float *to[4], sums[16];
        for (int32_t slot = 0; slot < 4; slot++) {
            /* The last pixel fills up its tile. */
            const int32_t pixel = first + slot < pixels ? first + slot : pixels - 1;
            const int32_t top = pixel / across->positions * down->stride - down->before;
            const int32_t left = pixel % across->positions * across->stride - across->before;
            int32_t tap = slot;
            to[slot] = y + pixel * filters;
            for (int32_t m = down->taps, row = top; m; m--, row += down->dilation)
                for (int32_t n = across->taps, at = left; n; n--, at += across->dilation, tap += 4)
                    taps[tap] = row >= 0 && row < down->extent && at >= 0 && at < across->extent
                                    ? x + (row * across->extent + at) * channels
                                    : zeros;
        }
        const float *w = weights;
        for (int32_t filter = 0; filter < filters;) {
            w = rosec_sum_tile_f32(taps, taps + 4 * down->taps * across->taps, channels, w, sums);
            for (int32_t i = 0; i < 16 && filter < filters; i += 4, filter++) {
                float a = sums[i], b = sums[i + 1], c = sums[i + 2], d = sums[i + 3];
                if (layer->has_relu) {
                    a = a < 0.0f ? 0.0f : a, b = b < 0.0f ? 0.0f : b;
                    c = c < 0.0f ? 0.0f : c, d = d < 0.0f ? 0.0f : d;
                }
                to[0][filter] = a, to[1][filter] = b, to[2][filter] = c, to[3][filter] = d;
            }
        }
    }
}

#endif
