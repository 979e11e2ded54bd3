/* Norm, GELU, depthwise 3×3 convolution, norm and GELU, in one pass over a feature map. That chain is the middle of
 * the FFN (Eq. 3). Without `with_norms`, only the convolution and the last GELU run, which is the start of a
 * downsampling block (Eq. 4).
 *
 * A worker goes down its rows and keeps the last three in a ring buffer, so no intermediate feature map is stored.
 */
#include "norm.h"

#define GROUP 8 /* the pixels that are convolved together */
#define GAP 16  /* between two pixels in scratch. A power-of-two pitch would put them all in one set of the cache. */

/* The weights are rows of C floats, and so are the sums of their gradients. Each name is the first of its rows.
 * The sums have one more row, for the sum of the input's gradient.
 */
enum { NORM1 = 0, TAPS = 2, CONV_BIAS = 11, NORM2 = 12, INPUT_SUM = 14, SUM_ROWS = 15 };

typedef struct {
    idx H, W, C, with_norms;
    const float *weights;
} Chain;

/* A ring buffer holds three rows, each with a pixel of zeros at either end. */
INLINE idx ring_size(Chain chain) { return 3 * (chain.W + 2) * (chain.C + GAP); }

/* Returns the first pixel of row y in a ring buffer, for y >= -3. */
INLINE float *ring_row(float *ring, idx y, Chain chain) {
    return ring + ((y + 3) % 3 * (chain.W + 2) + 1) * (chain.C + GAP);
}

/* Zeroes the two ends of row y, and says whether it lies in the image. If it does not, the whole row is zeroed. */
INLINE int prepare_row(float *row, idx y, Chain chain) {
    idx pitch = chain.C + GAP;
    int inside = 0 <= y && y < chain.H;
    memset(row - pitch, 0, (inside ? 1 : chain.W + 1) * pitch * sizeof(float));
    memset(row + chain.W * pitch, 0, pitch * sizeof(float));
    return inside;
}

/* Puts row y of the convolution's input in `ring`, and the first GELU's derivative in `derivatives` unless NULL. */
INLINE void fill_input_row(const real *image, idx y, float *ring, float *derivatives, Chain chain) {
    idx C = chain.C;
    idx pitch = C + GAP;
    float *row = ring_row(ring, y, chain);
    float rstd[GROUP];
    if (!prepare_row(row, y, chain)) return;
    for (idx left = 0; left < chain.W; left += GROUP) {
        idx right = min_index(left + GROUP, chain.W);
        for (idx x = left; x < right; x++)
            FOR_VECTORS(c, C) VEC(row + x * pitch + c) = load(image + (y * chain.W + x) * C + c);
        if (!chain.with_norms) continue;
        for (idx x = left; x < right; x++) rstd[x - left] = centre(row + x * pitch, C);
        for (idx x = left; x < right; x++) {
            const float *norm = chain.weights + NORM1 * C;
            const float scale = rstd[x - left];
            float *pixel = row + x * pitch;
            float *pixel_derivative = derivatives ? ring_row(derivatives, y, chain) + x * pitch : NULL;
            FOR_VECTORS(c, C) {
                vec derivative;
                VEC(pixel + c) = gelu(VEC(pixel + c) * scale * VEC(norm + c) + VEC(norm + C + c), &derivative);
                if (derivatives) VEC(pixel_derivative + c) = derivative;
            }
        }
    }
}

/* Convolves `count` pixels of row y, starting at column `left`. For the backward pass, the filter is flipped and has
 * no bias.
 */
INLINE void convolve(float *ring, idx y, idx left, idx count, float *out, int backward, Chain chain) {
    idx C = chain.C;
    idx pitch = C + GAP;
    const float *rows[3];
    for (int r = 0; r < 3; r++) rows[r] = ring_row(ring, y + r - 1, chain) + (left - 1) * pitch;
    FOR_VECTORS(c, C) {
        vec bias = backward ? (vec){0} : VEC(chain.weights + CONV_BIAS * C + c);
        vec taps[9];
        for (int t = 0; t < 9; t++) taps[t] = VEC(chain.weights + (TAPS + (backward ? 8 - t : t)) * C + c);
        /* Each input column is read once. It completes one output, continues the next, and starts a third. */
        vec one_column = bias;
        vec two_columns = bias;
        for (idx x = 0; x < count + 2; x++) {
            vec above = VEC(rows[0] + x * pitch + c);
            vec middle = VEC(rows[1] + x * pitch + c);
            vec below = VEC(rows[2] + x * pitch + c);
            if (x >= 2)
                VEC(out + (x - 2) * pitch + c) = two_columns + above * taps[2] + middle * taps[5] + below * taps[8];
            two_columns = one_column + above * taps[1] + middle * taps[4] + below * taps[7];
            one_column = bias + above * taps[0] + middle * taps[3] + below * taps[6];
        }
    }
}

/* Adds the gradients of the filter and of its bias to `sums`, given the gradients of `count` outputs of row y. */
INLINE void add_filter_gradient(float *ring, idx y, idx left, idx count, const float *grad, float *sums, Chain chain) {
    idx C = chain.C;
    idx pitch = C + GAP;
    const float *rows[3];
    for (int r = 0; r < 3; r++) rows[r] = ring_row(ring, y + r - 1, chain) + (left - 1) * pitch;
    FOR_VECTORS(c, C) {
        vec totals[10] = {{0}}; /* the nine taps, and the bias, whose row follows theirs */
        for (idx x = 0; x < count; x++) {
            vec dy = VEC(grad + x * pitch + c);
            for (int t = 0; t < 9; t++) totals[t] += dy * VEC(rows[t / 3] + (x + t % 3) * pitch + c);
            totals[9] += dy;
        }
        for (int t = 0; t < 10; t++) VEC(sums + (TAPS + t) * C + c) += totals[t];
    }
}

/* Applies the second norm and GELU to one vector of a convolved pixel. With norms, the pixel is already centred. */
INLINE vec last_activation(const float *pixel, float rstd, idx c, vec *derivative, Chain chain) {
    const float *norm = chain.weights + NORM2 * chain.C + c;
    vec x = VEC(pixel + c);
    if (chain.with_norms) x = x * rstd * VEC(norm) + VEC(norm + chain.C);
    return gelu(x, derivative);
}

/* Computes the output's rows from `top` to before `bottom`. */
static void forward_rows(const real *image, real *out, idx top, idx bottom, float *ring, Chain chain) {
    idx C = chain.C;
    idx pitch = C + GAP;
    float *conv_out = ring + ring_size(chain);
    float rstd[GROUP];
    for (idx y = top - 2; y < bottom; y++) {
        fill_input_row(image, y + 1, ring, NULL, chain);
        if (y < top) continue; /* the ring buffer is not full yet */
        for (idx left = 0; left < chain.W; left += GROUP) {
            idx count = min_index(GROUP, chain.W - left);
            convolve(ring, y, left, count, conv_out, 0, chain);
            for (idx x = 0; x < count; x++) rstd[x] = chain.with_norms ? centre(conv_out + x * pitch, C) : 1;
            for (idx x = 0; x < count; x++) FOR_VECTORS(c, C) {
                vec derivative;
                vec value = last_activation(conv_out + x * pitch, rstd[x], c, &derivative, chain);
                store(out + (y * chain.W + left + x) * C + c, value);
            }
        }
    }
}

/* Puts row y of the gradient of the convolution's output in `dring`. Unless `out` is NULL, it gets the output again. */
static void backward_to_filter(const real *dout, real *out, idx y, float *ring, float *dring, float *conv_out,
                               float *sums, Chain chain) {
    idx C = chain.C;
    idx pitch = C + GAP;
    float *row = ring_row(dring, y, chain);
    float rstd[GROUP];
    if (!prepare_row(row, y, chain)) return;
    for (idx left = 0; left < chain.W; left += GROUP) {
        idx count = min_index(GROUP, chain.W - left);
        idx offset = (y * chain.W + left) * C;
        float *grad = row + left * pitch;
        convolve(ring, y, left, count, conv_out, 0, chain);
        for (idx x = 0; x < count; x++) rstd[x] = chain.with_norms ? centre(conv_out + x * pitch, C) : 1;
        for (idx x = 0; x < count; x++) FOR_VECTORS(c, C) {
            vec derivative;
            vec value = last_activation(conv_out + x * pitch, rstd[x], c, &derivative, chain);
            if (out) store(out + offset + x * C + c, value);
            VEC(grad + x * pitch + c) = load(dout + offset + x * C + c) * derivative;
        }
        if (chain.with_norms) {
            const float *weight = chain.weights + NORM2 * C;
            for (idx x = 0; x < count; x++)
                norm_gradient(grad + x * pitch, conv_out + x * pitch, rstd[x], weight, sums + NORM2 * C, C);
        }
        add_filter_gradient(ring, y, left, count, grad, sums, chain);
    }
}

/* Computes row y of the input's gradient. `grad` is scratch for two groups of pixels. */
static void backward_to_input(const real *image, real *dimage, idx y, float *dring, float *derivatives, float *grad,
                              float *sums, Chain chain) {
    idx C = chain.C;
    idx pitch = C + GAP;
    float *inputs = grad + GROUP * pitch;
    float rstd[GROUP];
    for (idx left = 0; left < chain.W; left += GROUP) {
        idx count = min_index(GROUP, chain.W - left);
        idx offset = (y * chain.W + left) * C;
        const float *derivative = ring_row(derivatives, y, chain) + left * pitch;
        convolve(dring, y, left, count, grad, 1, chain);
        if (chain.with_norms) {
            const float *weight = chain.weights + NORM1 * C;
            for (idx x = 0; x < count; x++) FOR_VECTORS(c, C) {
                VEC(inputs + x * pitch + c) = load(image + offset + x * C + c);
                VEC(grad + x * pitch + c) *= VEC(derivative + x * pitch + c);
            }
            for (idx x = 0; x < count; x++) rstd[x] = centre(inputs + x * pitch, C);
            for (idx x = 0; x < count; x++)
                norm_gradient(grad + x * pitch, inputs + x * pitch, rstd[x], weight, sums + NORM1 * C, C);
        }
        for (idx x = 0; x < count; x++) FOR_VECTORS(c, C) {
            store(dimage + offset + x * C + c, VEC(grad + x * pitch + c));
            VEC(sums + INPUT_SUM * C + c) += VEC(grad + x * pitch + c);
        }
    }
}

/* The rows of one image that a worker computes. The workers share out all the rows of the batch. */
typedef struct {
    idx offset; /* of the image in the feature map */
    idx top;
    idx bottom; /* the row after the last */
} Band;

/* Returns the band that starts at `row` of the batch. It stops before `end`, or at the bottom of its image. */
INLINE Band band_at(idx row, idx end, Chain chain) {
    idx top = row % chain.H;
    return (Band){(row - top) * chain.W * chain.C, top, min_index(chain.H, top + end - row)};
}

/* Each worker needs a ring buffer and GROUP pixels of scratch. */
void chain_forward(idx workers, float *scratch, const real *x, const float *weights, real *out, idx B, idx H, idx W,
                   idx C, idx with_norms) {
    Chain chain = {H, W, C, with_norms, weights};
    FOR_WORKERS(worker) {
        float *ring = scratch + worker * (ring_size(chain) + GROUP * (C + GAP));
        idx row = B * H * worker / workers;
        idx end = B * H * (worker + 1) / workers;
        while (row < end) {
            Band band = band_at(row, end, chain);
            forward_rows(x + band.offset, out + band.offset, band.top, band.bottom, ring, chain);
            row += band.bottom - band.top;
        }
    }
}

/* Each worker needs three ring buffers and 2 × GROUP pixels of scratch, and has two sets of SUM_ROWS × C sums.
 * The second set takes the terms of the rows that belong to its neighbours, and must be ignored. `out` may be NULL.
 */
void chain_backward(idx workers, float *scratch, const real *x, const float *weights, const real *dout, real *out,
                    real *dx, float *sums, idx B, idx H, idx W, idx C, idx with_norms) {
    Chain chain = {H, W, C, with_norms, weights};
    FOR_WORKERS(worker) {
        float *ring = scratch + worker * (3 * ring_size(chain) + 2 * GROUP * (C + GAP));
        float *derivatives = ring + ring_size(chain);
        float *dring = derivatives + ring_size(chain);
        float *pixels = dring + ring_size(chain);
        float *band_sums = sums + worker * 2 * SUM_ROWS * C;
        float *ignored_sums = band_sums + SUM_ROWS * C;
        idx row = B * H * worker / workers;
        idx end = B * H * (worker + 1) / workers;
        while (row < end) {
            Band band = band_at(row, end, chain);
            const real *image = x + band.offset;
            /* The three steps run one row apart, since each needs the row below from the step before it. */
            for (idx y = band.top - 3; y <= band.bottom; y++) {
                int in_band = band.top <= y && y < band.bottom;
                real *image_out = in_band && out ? out + band.offset : NULL;
                float *row_sums = in_band ? band_sums : ignored_sums;
                fill_input_row(image, y + 1, ring, derivatives, chain);
                if (y >= band.top - 1)
                    backward_to_filter(dout + band.offset, image_out, y, ring, dring, pixels, row_sums, chain);
                if (y > band.top)
                    backward_to_input(image, dx + band.offset, y - 1, dring, derivatives, pixels, band_sums, chain);
            }
            row += band.bottom - band.top;
        }
    }
}
