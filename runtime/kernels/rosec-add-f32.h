/* The sum of two float tensors. The result may take either's place. */
#ifndef ROSEC_ADD_F32_INCLUDED
#define ROSEC_ADD_F32_INCLUDED

#include <stdbool.h>
#include <stdint.h>

struct rosec_add_f32_settings {
    int32_t count;
    bool has_relu;
};

static inline void rosec_add_f32(const struct rosec_add_f32_settings *layer, const float *a,
                                 const float *b, float *y) {
    for (int32_t i = 0; i < layer->count; i++) {
        const float sum = a[i] + b[i];
        y[i] = layer->has_relu && sum < 0.0f ? 0.0f : sum;
    }
}

#endif
