/* Copies what a window sees, with its padding, into one run of memory. */
#ifndef ROSEC_COPY_WINDOW_INCLUDED
#define ROSEC_COPY_WINDOW_INCLUDED

#include <string.h>

#include "rosec-cpu.h"
#include "rosec-window.h"

#ifdef ROSEC_HELIUM

ROSEC_INLINE void rosec_copy(int8_t *to, const int8_t *from, int32_t count) {
    __asm__ volatile("dlstp.8 lr, %[count]\n"
                     "1: vldrb.u8 q0, [%[from]], #16\n"
                     "vstrb.8 q0, [%[to]], #16\n"
                     "letp lr, 1b"
                     : [to] "+&r"(to), [from] "+&r"(from)
                     : [count] "r"(count)
                     : "q0", "lr", "memory");
}

ROSEC_INLINE void rosec_fill(int8_t *to, int8_t value, int32_t count) {
    __asm__ volatile("vdup.8 q0, %[value]\n"
                     "dlstp.8 lr, %[count]\n"
                     "1: vstrb.8 q0, [%[to]], #16\n"
                     "letp lr, 1b"
                     : [to] "+&r"(to)
                     : [count] "r"(count), [value] "r"(value)
                     : "q0", "lr", "memory");
}

#else

ROSEC_INLINE void rosec_copy(int8_t *to, const int8_t *from, int32_t count) {
    memcpy(to, from, (size_t)count);
}

ROSEC_INLINE void rosec_fill(int8_t *to, int8_t value, int32_t count) {
    memset(to, value, (size_t)count);
}

#endif

/* An element has `size` bytes. Those that have several are padded with 0. */
ROSEC_INLINE void rosec_copy_window(const struct rosec_window *window, int32_t size,
                                    const int8_t *x, int32_t top, int32_t left, int8_t *to) {
    const int32_t channels = size * window->channels;
    const int32_t width = window->x.extent, taps = window->x.taps;
    const int is_whole = left >= 0 && left + taps <= width && window->x.dilation == 1;
    for (int32_t rows = window->y.taps, row = top; rows; rows--, row += window->y.dilation) {
        if (row < 0 || row >= window->y.extent)
            rosec_fill(to, window->padding, taps * channels);
        else if (is_whole)
            rosec_copy(to, x + (row * width + left) * channels, taps * channels);
        else
            for (int32_t tap = 0, place = left; tap < taps; tap++, place += window->x.dilation) {
                if (place >= 0 && place < width)
                    rosec_copy(to + tap * channels, x + (row * width + place) * channels, channels);
                else
                    rosec_fill(to + tap * channels, window->padding, channels);
            }
        to += taps * channels;
    }
}

#endif
