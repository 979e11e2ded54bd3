/* LayerNorm over a map's channels. Pixels go in groups, so that one's square root overlaps the next one's sums. */
#include "norm.h"

#define GROUP 8

/* Scratch: GROUP × C a worker. */
void norm_forward(idx workers, float *scratch, const real *x, const float *weight, const float *bias, real *y,
                  idx pixels, idx C) {
    EACH_WORKER(worker) SHARE(group, round_up(pixels, GROUP) / GROUP) {
        float *own = scratch + worker * GROUP * C, scales[GROUP];
        idx count = smaller(GROUP, pixels - group * GROUP), at = group * GROUP * C;
        EACH(c, count * C) AT(own + c) = load(x + at + c);
        for (idx p = 0; p < count; p++) scales[p] = centre(own + p * C, C);
        for (idx p = 0; p < count; p++)
            EACH(c, C) store(y + at + p * C + c, AT(own + p * C + c) * scales[p] * AT(weight + c) + AT(bias + c));
    }
}

/* Scratch: 2 × GROUP × C a worker. Sums: 2 × C a worker. */
void norm_backward(idx workers, float *scratch, const real *x, const float *weight, const real *dy, real *dx,
                   float *sums, idx pixels, idx C) {
    EACH_WORKER(worker) SHARE(group, round_up(pixels, GROUP) / GROUP) {
        float *own = scratch + worker * 2 * GROUP * C, *d = own + GROUP * C, scales[GROUP];
        idx count = smaller(GROUP, pixels - group * GROUP), at = group * GROUP * C;
        EACH(c, count * C) AT(own + c) = load(x + at + c), AT(d + c) = load(dy + at + c);
        for (idx p = 0; p < count; p++) scales[p] = centre(own + p * C, C);
        for (idx p = 0; p < count; p++) norm_gradient(d + p * C, own + p * C, scales[p], weight, sums + worker * 2 * C, C);
        EACH(c, count * C) store(dx + at + c, AT(d + c));
    }
}
