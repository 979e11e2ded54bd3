/* LayerNorm of one pixel, whose C channels are in scratch. C is a multiple of LANES. */
#pragma once
#include "vectors.h"

/* Subtracts the mean, and returns one over the deviation. */
INLINE float centre(float *x, idx C) {
    vec sum = {0}, squares = {0};
    EACH(c, C) sum += AT(x + c);
    float mean = total(sum) * (1.0f / C);
    EACH(c, C) {
        vec value = AT(x + c) -= mean;
        squares += value * value;
    }
    return 1 / sqrtf(total(squares) * (1.0f / C) + EPS);
}

/* Turns the output's gradient `d` into the input's, and adds the weight's and the bias's to the two rows of `sums`. */
INLINE void norm_gradient(float *d, const float *centred, float scale, const float *weight, float *sums, idx C) {
    vec sum = {0}, along = {0};
    EACH(c, C) {
        vec dy = AT(d + c), unit = AT(centred + c) * scale, dunit = dy * AT(weight + c);
        AT(sums + c) += dy * unit;
        AT(sums + C + c) += dy;
        AT(d + c) = dunit;
        sum += dunit;
        along += dunit * unit;
    }
    float mean = total(sum) * (1.0f / C), slope = total(along) * (1.0f / C) * scale;
    EACH(c, C) AT(d + c) = (AT(d + c) - mean - AT(centred + c) * slope) * scale;
}
