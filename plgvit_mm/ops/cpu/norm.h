/* LayerNorm of one pixel, whose C channels are in scratch memory. C is a multiple of LANES. */
#pragma once
#include "vectors.h"

/* Subtracts the mean in place. Returns `rstd`, which is one over the standard deviation. */
INLINE float centre(float *x, idx C) {
    vec sum = {0};
    FOR_VECTORS(c, C) sum += VEC(x + c);
    float mean = sum_of_lanes(sum) * (1.0f / C);
    vec squares = {0};
    FOR_VECTORS(c, C) {
        vec centred = VEC(x + c) - mean;
        VEC(x + c) = centred;
        squares += centred * centred;
    }
    return 1 / sqrtf(sum_of_lanes(squares) * (1.0f / C) + EPS);
}

/* Turns `grad` from the output's gradient into the input's, in place.
 * Adds the gradients of the weight and of the bias to the two rows of `sums`.
 */
INLINE void norm_gradient(float *grad, const float *centred, float rstd, const float *weight, float *sums, idx C) {
    vec sum = {0};
    vec dot = {0};
    FOR_VECTORS(c, C) {
        vec dy = VEC(grad + c);
        vec xhat = VEC(centred + c) * rstd;
        vec dxhat = dy * VEC(weight + c);
        VEC(sums + c) += dy * xhat;
        VEC(sums + C + c) += dy;
        VEC(grad + c) = dxhat;
        sum += dxhat;
        dot += dxhat * xhat;
    }
    float mean = sum_of_lanes(sum) * (1.0f / C);
    float slope = sum_of_lanes(dot) * (1.0f / C) * rstd;
    FOR_VECTORS(c, C) VEC(grad + c) = (VEC(grad + c) - mean - VEC(centred + c) * slope) * rstd;
}
