/* Moves the rows that are still needed to the front of their buffer. */
#ifndef ROSEC_SLIDE_INCLUDED
#define ROSEC_SLIDE_INCLUDED

#include <stdint.h>
#include <string.h>

struct rosec_slide_settings {
    int32_t bytes;
};

static inline void rosec_slide(const struct rosec_slide_settings *rows, const void *from,
                               void *to) {
    memmove(to, from, (size_t)rows->bytes);
}

#endif
