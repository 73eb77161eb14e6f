/* A window that slides over an image with its channels last. */
#ifndef ROSEC_WINDOW_INCLUDED
#define ROSEC_WINDOW_INCLUDED

#include <stdint.h>

struct rosec_axis {
    int16_t extent, positions, taps, stride, dilation, before;
};

struct rosec_window {
    struct rosec_axis y, x;
    int16_t channels;
    int8_t padding;
};

static inline int32_t rosec_pixels(const struct rosec_window *window) {
    return (int32_t)window->y.positions * window->x.positions;
}

#endif
