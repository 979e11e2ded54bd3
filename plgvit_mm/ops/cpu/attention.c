/* Window attention with a relative position bias (Eq. 2), read from and written to maps, with no partition.
 *
 * A task is one head of one window. Its matrices are copied to scratch, where rows and columns are padded to 16.
 */
#include "vectors.h"

#define ROWS 4 /* of a product that are summed together */

typedef struct {
    idx H, W, heads, D, window; /* D, a head's channels, is a multiple of 8 */
    idx N, tokens, channels;    /* a window's tokens; and they and D, padded */
    idx windows;                /* in the batch */
    float scale;
} Shape;

INLINE Shape shape_of(idx B, idx H, idx W, idx heads, idx D, idx window) {
    idx N = window * window, windows = B * round_up(H, window) * round_up(W, window) / N;
    return (Shape){H, W, heads, D, window, N, round_up(N, 16), round_up(D, 16), windows, 1 / sqrtf(D)};
}

INLINE void tile(const float *a, idx down, idx across, const float *b, float *out, idx K, idx columns, int wide) {
    vec sums[ROWS][4] = {{{0}}};
    for (idx i = 0; i < K; i++)
        for (int r = 0; r < ROWS; r++)
            for (int v = 0; v < wide; v++) sums[r][v] += a[r * down + i * across] * AT(b + i * columns + v * LANES);
    for (int r = 0; r < ROWS; r++)
        for (int v = 0; v < wide; v++) AT(out + r * columns + v * LANES) = sums[r][v];
}

/* out = a × b, for the window's N rows. `a` has the strides `down` and `across`. */
static void product(const float *a, idx down, idx across, const float *b, float *out, idx K, idx columns, Shape s) {
    for (idx row = 0; row < s.N; row += ROWS, a += ROWS * down, out += ROWS * columns) {
        idx c = 0;
        for (; LANES == 16 && c + 64 <= columns; c += 64) tile(a, down, across, b + c, out + c, K, columns, 4);
        for (; c + 2 * LANES <= columns; c += 2 * LANES) tile(a, down, across, b + c, out + c, K, columns, 2);
        if (c < columns) tile(a, down, across, b + c, out + c, K, columns, 1);
    }
}

/* Each token's pixel in the batch, or -1 beyond the map's edge. */
static void locate(idx *pixels, idx window, Shape s) {
    idx rows = round_up(s.H, s.window) / s.window, columns = round_up(s.W, s.window) / s.window;
    idx image = window / columns / rows, top = window / columns % rows * s.window, left = window % columns * s.window;
    for (idx y = top; y < top + s.window; y++)
        for (idx x = left; x < left + s.window; x++) *pixels++ = y < s.H && x < s.W ? (image * s.H + y) * s.W + x : -1;
}

/* A head's D channels of each token. A token beyond the edge has `pad`, or else zeros. */
static void gather(const real *map, idx stride, const idx *pixels, const float *pad, float *out, Shape s) {
    for (idx i = 0; i < s.N; i++, out += s.channels) {
        if (pixels[i] < 0) {
            for (idx d = 0; d < s.D; d++) out[d] = pad ? pad[d] : 0;
            continue;
        }
        const real *from = map + pixels[i] * stride;
        EACH(d, s.D) {
            if (d + LANES <= s.D) AT(out + d) = load(from + d);
            else AT(out + d) = load_half(from + d);
        }
    }
}

/* The reverse. What belongs to tokens beyond the edge is added to `pad`, or else dropped. */
static void scatter(const float *rows, const idx *pixels, real *map, idx stride, float *pad, Shape s) {
    for (idx i = 0; i < s.N; i++, rows += s.channels) {
        for (idx d = 0; pixels[i] < 0 && pad && d < s.D; d++) pad[d] += rows[d];
        if (pixels[i] >= 0) EACH(d, s.D) {
            real *to = map + pixels[i] * stride + d;
            d + LANES <= s.D ? store(to, AT(rows + d)) : store_half(to, AT(rows + d));
        }
    }
}

static void transpose(const float *rows, float *out, Shape s) {
    for (idx i = 0; i < s.N; i += 4)
        for (idx d = 0; d < s.D; d += 4) {
            quad block[4];
            for (int r = 0; r < 4; r++) memcpy(block + r, rows + (i + r) * s.channels + d, sizeof(quad));
            for (int c = 0; c < 4; c++) {
                quad column = {block[0][c], block[1][c], block[2][c], block[3][c]};
                memcpy(out + (d + c) * s.tokens + i, &column, sizeof(quad));
            }
        }
}

/* Copies a head's table to the pairs of tokens. Going `back`, it adds the pairs to the table and clears them. */
INLINE void spread(float *table, float *pairs, int back, Shape s) {
    idx w = s.window, span = 2 * w - 1;
    for (idx query = 0; query < s.N; query++, pairs += s.tokens) {
        float *corner = table + (query / w + w - 1) * span + query % w + w - 1;
        for (idx y = 0; y < w; y++)
            for (idx x = 0; x < w; x++)
                if (back) corner[-y * span - x] += pairs[y * w + x], pairs[y * w + x] = 0;
                else pairs[y * w + x] = corner[-y * span - x];
        for (idx key = s.N; !back && key < s.tokens; key++) pairs[key] = -INFINITY;
    }
}

static void softmax(float *scores, const float *bias, Shape s) {
    for (idx i = 0; i < s.N; i++) {
        float *row = scores + i * s.tokens;
        vec most = splat(-INFINITY);
        EACH(j, s.tokens) most = larger(most, AT(row + j) = AT(row + j) * s.scale + AT(bias + i * s.tokens + j));
        float top = highest(most);
        EACH(j, s.tokens) AT(row + j) -= top;
    }
    for (idx i = 0; i < s.N; i++) {
        float *row = scores + i * s.tokens;
        vec sum = {0};
        EACH(j, s.tokens) sum += AT(row + j) = exponential(AT(row + j));
        float share = 1 / total(sum);
        EACH(j, s.tokens) AT(row + j) *= share;
    }
}

typedef struct {
    float *q, *k, *v, *turned, *out, *dout, *bias, *weights, *dscores, *dbias;
    idx *pixels;
} Scratch;

/* Six matrices of tokens × channels, four of tokens × tokens, and the pixels. It starts as zeros. */
INLINE Scratch scratch_of(float *all, idx worker, Shape s) {
    idx thin = s.tokens * s.channels, square = s.tokens * s.tokens;
    float *a = all + worker * (6 * thin + 4 * square + 2 * s.tokens), *b = a + 6 * thin;
    return (Scratch){a, a + thin, a + 2 * thin, a + 3 * thin, a + 4 * thin, a + 5 * thin,
                     b, b + square, b + 2 * square, b + 3 * square, (idx *)(b + 4 * square)};
}

/* Fills `pixels`, `q`, `k`, `v` and `weights`, and with a `fresh` head, `bias`. */
static void attend(const real *qkv, const float *pad, float *tables, idx task, int fresh, Scratch m, Shape s) {
    idx head = task / s.windows, C = s.heads * s.D, span = 2 * s.window - 1;
    float *parts[3] = {m.q, m.k, m.v};
    if (fresh) spread(tables + head * span * span, m.bias, 0, s);
    locate(m.pixels, task % s.windows, s);
    for (idx part = 0, at = head * s.D; part < 3; part++, at += C) gather(qkv + at, 3 * C, m.pixels, pad + at, parts[part], s);
    transpose(m.k, m.turned, s);
    product(m.q, s.channels, 1, m.turned, m.weights, s.D, s.tokens, s);
    softmax(m.weights, m.bias, s);
}

/* `pad` is the 3C channels of a token beyond the edge. `tables` has a row for each head. */
void attention_forward(idx workers, float *scratch, const real *qkv, const float *pad, float *tables, real *out, idx B,
                       idx H, idx W, idx heads, idx D, idx window) {
    Shape s = shape_of(B, H, W, heads, D, window);
    EACH_WORKER(worker) {
        Scratch m = scratch_of(scratch, worker, s);
        idx head = -1;
        SHARE(task, heads * s.windows) {
            attend(qkv, pad, tables, task, head != task / s.windows, m, s);
            head = task / s.windows;
            product(m.weights, s.tokens, 1, m.v, m.out, s.N, s.channels, s);
            scatter(m.out, m.pixels, out + head * D, heads * D, 0, s);
        }
    }
}

/* `dpads` and `dtables` have a sum for each worker. */
void attention_backward(idx workers, float *scratch, const real *qkv, const float *pad, float *tables, const real *dout,
                        real *dqkv, float *dpads, float *dtables, idx B, idx H, idx W, idx heads, idx D, idx window) {
    Shape s = shape_of(B, H, W, heads, D, window);
    idx C = heads * D, entries = (2 * window - 1) * (2 * window - 1);
    EACH_WORKER(worker) {
        Scratch m = scratch_of(scratch, worker, s);
        idx head = -1;
        SHARE(task, heads * s.windows) {
            attend(qkv, pad, tables, task, head != task / s.windows, m, s);
            head = task / s.windows;
            gather(dout + head * D, C, m.pixels, 0, m.dout, s);
            transpose(m.v, m.turned, s);
            product(m.dout, s.channels, 1, m.turned, m.dscores, D, s.tokens, s);
            for (idx at = 0; at < s.N * s.tokens; at += s.tokens) {
                vec along = {0};
                EACH(j, s.tokens) along += AT(m.dscores + at + j) * AT(m.weights + at + j);
                float mean = total(along);
                EACH(j, s.tokens) {
                    vec d = (AT(m.dscores + at + j) - mean) * AT(m.weights + at + j);
                    AT(m.dbias + at + j) += d;
                    AT(m.dscores + at + j) = d * s.scale;
                }
            }
            float *left[3] = {m.dscores, m.dscores, m.weights}, *right[3] = {m.k, m.q, m.dout};
            for (idx part = 0, at = head * D; part < 3; part++, at += C) { /* the keys' and values' take a transpose */
                product(left[part], part ? 1 : s.tokens, part ? s.tokens : 1, right[part], m.out, s.N, s.channels, s);
                scatter(m.out, m.pixels, dqkv + at, 3 * C, dpads + worker * 3 * C + at, s);
            }
            if ((task + 1) % s.windows == 0 || task + 1 == heads * s.windows * (worker + 1) / workers)
                spread(dtables + (worker * heads + head) * entries, m.dbias, 1, s);
        }
    }
}
