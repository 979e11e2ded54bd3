/* Norm, GELU, depthwise 3×3, norm and GELU in one pass over a map: the middle of the FFN (Eq. 3). Without `normed`,
 * only the convolution and the last GELU: the start of a downsampling block (Eq. 4).
 *
 * A worker goes down its rows and keeps the last three in scratch, so no map in between reaches memory.
 */
#include "norm.h"

#define GROUP 8 /* pixels that are convolved together */
#define GAP 16  /* between two pixels in scratch. A power of two would put them all in one set of the cache. */

/* Rows of the weights, which are C long, and of their gradients' sums. Those have one more, for the input's sum. */
enum { NORM1 = 0, TAPS = 2, BIAS = 11, NORM2 = 12, INPUT = 14, SUMS = 15 };

typedef struct {
    idx H, W, C, normed;
    const float *weights;
} Chain;

/* A ring holds three rows, each with a pixel of zeros at either end. This is the first pixel of row y >= -3. */
INLINE float *row_of(float *ring, idx y, Chain k) { return ring + ((y + 3) % 3 * (k.W + 2) + 1) * (k.C + GAP); }
INLINE idx ring_size(Chain k) { return 3 * (k.W + 2) * (k.C + GAP); }

/* Readies row y to be filled, and says whether it lies in the image. If not, it is zeros. */
INLINE int open_row(float *row, idx y, Chain k) {
    idx pitch = k.C + GAP;
    int inside = 0 <= y && y < k.H;
    memset(row - pitch, 0, (inside ? 1 : k.W + 1) * pitch * sizeof(float));
    memset(row + k.W * pitch, 0, pitch * sizeof(float));
    return inside;
}

/* Puts row y of the convolution's input in `ring`, and the first GELU's derivative in `slopes` if that is given. */
INLINE void activate(const real *image, idx y, float *ring, float *slopes, Chain k) {
    idx C = k.C, pitch = C + GAP;
    float *row = row_of(ring, y, k), scales[GROUP];
    if (!open_row(row, y, k)) return;
    for (idx left = 0; left < k.W; left += GROUP) {
        idx right = smaller(left + GROUP, k.W);
        for (idx x = left; x < right; x++) EACH(c, C) AT(row + x * pitch + c) = load(image + (y * k.W + x) * C + c);
        if (!k.normed) continue;
        for (idx x = left; x < right; x++) scales[x - left] = centre(row + x * pitch, C);
        for (idx x = left; x < right; x++) {
            const float *norm = k.weights + NORM1 * C, scale = scales[x - left];
            float *pixel = row + x * pitch, *slope_at = slopes ? row_of(slopes, y, k) + x * pitch : 0;
            EACH(c, C) {
                vec slope;
                AT(pixel + c) = gelu(AT(pixel + c) * scale * AT(norm + c) + AT(norm + C + c), &slope);
                if (slopes) AT(slope_at + c) = slope;
            }
        }
    }
}

/* `count` pixels of row y, from `left` on. Going `back`, the filter is turned round and has no bias. */
INLINE void convolve(float *ring, idx y, idx left, idx count, float *out, int back, Chain k) {
    idx C = k.C, pitch = C + GAP;
    const float *rows[3];
    for (int r = 0; r < 3; r++) rows[r] = row_of(ring, y + r - 1, k) + (left - 1) * pitch;
    EACH(c, C) {
        vec taps[9], bias = back ? (vec){0} : AT(k.weights + BIAS * C + c), begun = bias, ending = bias;
        for (int t = 0; t < 9; t++) taps[t] = AT(k.weights + (TAPS + (back ? 8 - t : t)) * C + c);
        for (idx x = 0; x < count + 2; x++) { /* a column ends one output, continues the next and begins a third */
            vec above = AT(rows[0] + x * pitch + c), level = AT(rows[1] + x * pitch + c);
            vec below = AT(rows[2] + x * pitch + c);
            if (x >= 2) AT(out + (x - 2) * pitch + c) = ending + above * taps[2] + level * taps[5] + below * taps[8];
            ending = begun + above * taps[1] + level * taps[4] + below * taps[7];
            begun = bias + above * taps[0] + level * taps[3] + below * taps[6];
        }
    }
}

/* Adds the gradients of the filter and its bias, given those of `count` outputs of row y. */
INLINE void add_filter_gradient(float *ring, idx y, idx left, idx count, const float *d, float *sums, Chain k) {
    idx C = k.C, pitch = C + GAP;
    const float *rows[3];
    for (int r = 0; r < 3; r++) rows[r] = row_of(ring, y + r - 1, k) + (left - 1) * pitch;
    EACH(c, C) {
        vec found[10] = {{0}};
        for (idx x = 0; x < count; x++) {
            vec dy = AT(d + x * pitch + c);
            for (int t = 0; t < 9; t++) found[t] += dy * AT(rows[t / 3] + (x + t % 3) * pitch + c);
            found[9] += dy;
        }
        for (int t = 0; t < 10; t++) AT(sums + (TAPS + t) * C + c) += found[t];
    }
}

/* The last GELU of one convolved pixel, which `centre` has seen if there are norms. */
INLINE vec finish(const float *pixel, float scale, idx c, vec *slope, Chain k) {
    const float *norm = k.weights + NORM2 * k.C + c;
    vec x = AT(pixel + c);
    if (k.normed) x = x * scale * AT(norm) + AT(norm + k.C);
    return gelu(x, slope);
}

static void forward_rows(const real *image, real *out, idx top, idx bottom, float *ring, Chain k) {
    idx C = k.C, pitch = C + GAP;
    float *mixed = ring + ring_size(k), scales[GROUP];
    for (idx y = top - 2; y < bottom; y++) {
        activate(image, y + 1, ring, 0, k);
        for (idx left = 0; y >= top && left < k.W; left += GROUP) {
            idx count = smaller(GROUP, k.W - left);
            convolve(ring, y, left, count, mixed, 0, k);
            for (idx x = 0; x < count; x++) scales[x] = k.normed ? centre(mixed + x * pitch, C) : 1;
            for (idx x = 0; x < count; x++) EACH(c, C) {
                vec slope;
                store(out + (y * k.W + left + x) * C + c, finish(mixed + x * pitch, scales[x], c, &slope, k));
            }
        }
    }
}

/* Row y of the convolution's output gradient, into `dring`. Where `out` is given, also the output again. */
static void back_to_filter(const real *dout, real *out, idx y, float *ring, float *dring, float *mixed, float *sums,
                           Chain k) {
    idx C = k.C, pitch = C + GAP;
    float *row = row_of(dring, y, k), scales[GROUP];
    if (!open_row(row, y, k)) return;
    for (idx left = 0; left < k.W; left += GROUP) {
        idx count = smaller(GROUP, k.W - left), at = (y * k.W + left) * C;
        float *d = row + left * pitch;
        convolve(ring, y, left, count, mixed, 0, k);
        for (idx x = 0; x < count; x++) scales[x] = k.normed ? centre(mixed + x * pitch, C) : 1;
        for (idx x = 0; x < count; x++) EACH(c, C) {
            vec slope, value = finish(mixed + x * pitch, scales[x], c, &slope, k);
            if (out) store(out + at + x * C + c, value);
            AT(d + x * pitch + c) = load(dout + at + x * C + c) * slope;
        }
        for (idx x = 0; k.normed && x < count; x++)
            norm_gradient(d + x * pitch, mixed + x * pitch, scales[x], k.weights + NORM2 * C, sums + NORM2 * C, C);
        add_filter_gradient(ring, y, left, count, d, sums, k);
    }
}

/* Row y of the input's gradient. */
static void back_to_input(const real *image, real *dimage, idx y, float *dring, float *slopes, float *d, float *sums,
                          Chain k) {
    idx C = k.C, pitch = C + GAP;
    float *inputs = d + GROUP * pitch, scales[GROUP];
    for (idx left = 0; left < k.W; left += GROUP) {
        idx count = smaller(GROUP, k.W - left), at = (y * k.W + left) * C;
        const float *slope = row_of(slopes, y, k) + left * pitch;
        convolve(dring, y, left, count, d, 1, k);
        if (k.normed) {
            for (idx x = 0; x < count; x++) EACH(c, C) {
                AT(inputs + x * pitch + c) = load(image + at + x * C + c);
                AT(d + x * pitch + c) *= AT(slope + x * pitch + c);
            }
            for (idx x = 0; x < count; x++) scales[x] = centre(inputs + x * pitch, C);
            for (idx x = 0; x < count; x++)
                norm_gradient(d + x * pitch, inputs + x * pitch, scales[x], k.weights + NORM1 * C, sums + NORM1 * C, C);
        }
        for (idx x = 0; x < count; x++) EACH(c, C) {
            store(dimage + at + x * C + c, AT(d + x * pitch + c));
            AT(sums + INPUT * C + c) += AT(d + x * pitch + c);
        }
    }
}

/* Runs over the images that a worker has rows of: from `top` to before `bottom`, in the image that starts `at`. */
#define EACH_BAND                                                                                               \
    for (idx first = B * H * worker / workers, last = B * H * (worker + 1) / workers, top, bottom, at;          \
         top = first % H, bottom = smaller(H, top + last - first), at = (first - top) * W * C, first < last; \
         first += bottom - top)

/* Scratch: a ring and GROUP pixels a worker. */
void chain_forward(idx workers, float *scratch, const real *x, const float *weights, real *out, idx B, idx H, idx W,
                   idx C, idx normed) {
    Chain k = {H, W, C, normed, weights};
    EACH_WORKER(worker) EACH_BAND
        forward_rows(x + at, out + at, top, bottom, scratch + worker * (ring_size(k) + GROUP * (C + GAP)), k);
}

/* Scratch: three rings and 2 × GROUP pixels a worker. Sums: twice SUMS × C a worker, of which the second takes what
 * its neighbours' rows give, and is not to be used. `out` may be null.
 */
void chain_backward(idx workers, float *scratch, const real *x, const float *weights, const real *dout, real *out,
                    real *dx, float *sums, idx B, idx H, idx W, idx C, idx normed) {
    Chain k = {H, W, C, normed, weights};
    EACH_WORKER(worker) EACH_BAND {
        float *ring = scratch + worker * (3 * ring_size(k) + 2 * GROUP * (C + GAP)), *own = sums + worker * 2 * SUMS * C;
        float *slopes = ring + ring_size(k), *dring = slopes + ring_size(k), *pixels = dring + ring_size(k);
        for (idx y = top - 3; y <= bottom; y++) {
            int mine = top <= y && y < bottom;
            activate(x + at, y + 1, ring, slopes, k);
            if (y >= top - 1)
                back_to_filter(dout + at, mine && out ? out + at : 0, y, ring, dring, pixels, own + !mine * SUMS * C, k);
            if (y > top) back_to_input(x + at, dx + at, y - 1, dring, slopes, pixels, own, k);
        }
    }
}
