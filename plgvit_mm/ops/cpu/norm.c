/* LayerNorm over the channels of a feature map.
 *
 * Pixels are taken in groups, so that the CPU can overlap one pixel's square root with the next pixel's sums.
 */
#include "norm.h"

#define GROUP 8

/* Each worker needs GROUP × C floats of scratch. */
void norm_forward(idx workers, float *scratch, const real *x, const float *weight, const float *bias, real *y,
                  idx pixels, idx C) {
    FOR_WORKERS(worker) FOR_SHARE(group, round_up(pixels, GROUP) / GROUP) {
        float *values = scratch + worker * GROUP * C;
        float rstd[GROUP];
        idx count = min_index(GROUP, pixels - group * GROUP);
        idx offset = group * GROUP * C;
        FOR_VECTORS(c, count * C) VEC(values + c) = load(x + offset + c);
        for (idx p = 0; p < count; p++) rstd[p] = centre(values + p * C, C);
        for (idx p = 0; p < count; p++) FOR_VECTORS(c, C) {
            vec out = VEC(values + p * C + c) * rstd[p] * VEC(weight + c) + VEC(bias + c);
            store(y + offset + p * C + c, out);
        }
    }
}

/* Each worker needs 2 × GROUP × C floats of scratch, and has 2 × C sums: the gradients of the weight and the bias. */
void norm_backward(idx workers, float *scratch, const real *x, const float *weight, const real *dy, real *dx,
                   float *sums, idx pixels, idx C) {
    FOR_WORKERS(worker) FOR_SHARE(group, round_up(pixels, GROUP) / GROUP) {
        float *values = scratch + worker * 2 * GROUP * C;
        float *grad = values + GROUP * C;
        float rstd[GROUP];
        idx count = min_index(GROUP, pixels - group * GROUP);
        idx offset = group * GROUP * C;
        FOR_VECTORS(c, count * C) {
            VEC(values + c) = load(x + offset + c);
            VEC(grad + c) = load(dy + offset + c);
        }
        for (idx p = 0; p < count; p++) rstd[p] = centre(values + p * C, C);
        for (idx p = 0; p < count; p++)
            norm_gradient(grad + p * C, values + p * C, rstd[p], weight, sums + worker * 2 * C, C);
        FOR_VECTORS(c, count * C) store(dx + offset + c, VEC(grad + c));
    }
}
