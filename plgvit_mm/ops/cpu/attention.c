/* Window attention with a relative position bias (Eq. 2). It reads and writes feature maps, with no partition.
 *
 * A task is one head of one window. Its matrices are copied to scratch memory, where their rows and columns are
 * padded to a multiple of 16.
 */
#include "vectors.h"

#define ROWS 4 /* the rows of a matrix product that are computed together */

typedef struct {
    idx H, W, heads;
    idx D;                  /* the channels of a head, a multiple of 8 */
    idx window;             /* the side of a window */
    idx N;                  /* the tokens of a window */
    idx padded_N, padded_D; /* the sizes in scratch memory */
    idx windows;            /* in the whole batch */
    float scale;            /* of the scores */
} Shape;

INLINE Shape shape_of(idx B, idx H, idx W, idx heads, idx D, idx window) {
    idx N = window * window;
    idx windows = B * round_up(H, window) * round_up(W, window) / N;
    return (Shape){H, W, heads, D, window, N, round_up(N, 16), round_up(D, 16), windows, 1 / sqrtf(D)};
}

/* Computes a tile of `matmul` that is ROWS high and `vectors` vectors wide, in registers. */
INLINE void matmul_tile(const float *a, idx row_stride, idx column_stride, const float *b, float *out, idx K,
                        idx columns, int vectors) {
    vec sums[ROWS][4] = {{{0}}};
    for (idx i = 0; i < K; i++)
        for (int r = 0; r < ROWS; r++)
            for (int v = 0; v < vectors; v++)
                sums[r][v] += a[r * row_stride + i * column_stride] * VEC(b + i * columns + v * LANES);
    for (int r = 0; r < ROWS; r++)
        for (int v = 0; v < vectors; v++) VEC(out + r * columns + v * LANES) = sums[r][v];
}

/* out = a × b, where `a` is N × K with the given strides, and `b` is K × columns. */
static void matmul(const float *a, idx row_stride, idx column_stride, const float *b, float *out, idx K, idx columns,
                   Shape s) {
    for (idx row = 0; row < s.N; row += ROWS) {
        idx c = 0;
        for (; LANES == 16 && c + 64 <= columns; c += 64) /* only AVX-512 has the registers for this width */
            matmul_tile(a, row_stride, column_stride, b + c, out + c, K, columns, 4);
        for (; c + 2 * LANES <= columns; c += 2 * LANES)
            matmul_tile(a, row_stride, column_stride, b + c, out + c, K, columns, 2);
        if (c < columns) matmul_tile(a, row_stride, column_stride, b + c, out + c, K, columns, 1);
        a += ROWS * row_stride;
        out += ROWS * columns;
    }
}

/* Lists the pixel of each token of a window, counted over the whole batch. It is -1 beyond the feature map's edge. */
static void locate_tokens(idx *pixels, idx window, Shape s) {
    idx rows = round_up(s.H, s.window) / s.window;
    idx columns = round_up(s.W, s.window) / s.window;
    idx image = window / columns / rows;
    idx top = window / columns % rows * s.window;
    idx left = window % columns * s.window;
    for (idx y = top; y < top + s.window; y++)
        for (idx x = left; x < left + s.window; x++) {
            int inside = y < s.H && x < s.W;
            *pixels++ = inside ? (image * s.H + y) * s.W + x : -1;
        }
}

/* Copies a head's D channels of each token to `rows`. A token beyond the edge gets `pad`, or zeros if that is NULL. */
static void gather(const real *map, idx stride, const idx *pixels, const float *pad, float *rows, Shape s) {
    for (idx i = 0; i < s.N; i++, rows += s.padded_D) {
        if (pixels[i] < 0) {
            for (idx d = 0; d < s.D; d++) rows[d] = pad ? pad[d] : 0;
            continue;
        }
        const real *from = map + pixels[i] * stride;
        FOR_VECTORS(d, s.D) {
            if (d + LANES <= s.D) VEC(rows + d) = load(from + d);
            else VEC(rows + d) = load_half(from + d);
        }
    }
}

/* The reverse of `gather`. The row of a token beyond the edge is added to `pad`, or dropped if that is NULL. */
static void scatter(const float *rows, const idx *pixels, real *map, idx stride, float *pad, Shape s) {
    for (idx i = 0; i < s.N; i++, rows += s.padded_D) {
        if (pixels[i] < 0) {
            if (pad)
                for (idx d = 0; d < s.D; d++) pad[d] += rows[d];
            continue;
        }
        FOR_VECTORS(d, s.D) {
            real *to = map + pixels[i] * stride + d;
            if (d + LANES <= s.D) store(to, VEC(rows + d));
            else store_half(to, VEC(rows + d));
        }
    }
}

/* Transposes an N × D matrix, in blocks of 4 × 4. */
static void transpose(const float *rows, float *out, Shape s) {
    for (idx i = 0; i < s.N; i += 4)
        for (idx d = 0; d < s.D; d += 4) {
            vec4 block[4];
            for (int r = 0; r < 4; r++) memcpy(block + r, rows + (i + r) * s.padded_D + d, sizeof(vec4));
            for (int c = 0; c < 4; c++) {
                vec4 column = {block[0][c], block[1][c], block[2][c], block[3][c]};
                memcpy(out + (d + c) * s.padded_N + i, &column, sizeof(vec4));
            }
        }
}

/* Returns the index in a bias table for this query and the key at (0, 0). The key at (y, x) is y × span + x before. */
INLINE idx table_index(idx query, Shape s) {
    idx span = 2 * s.window - 1;
    return (query / s.window + s.window - 1) * span + query % s.window + s.window - 1;
}

/* Expands a head's table to a bias for each pair of tokens. The keys that only pad a row get -inf. */
INLINE void expand_bias(const float *table, float *bias, Shape s) {
    idx span = 2 * s.window - 1;
    for (idx query = 0; query < s.N; query++, bias += s.padded_N) {
        const float *entry = table + table_index(query, s);
        for (idx y = 0; y < s.window; y++)
            for (idx x = 0; x < s.window; x++) bias[y * s.window + x] = entry[-y * span - x];
        for (idx key = s.N; key < s.padded_N; key++) bias[key] = -INFINITY;
    }
}

/* Adds the gradient of each pair's bias to the gradient of the table, and resets it to zero. */
INLINE void collect_bias_gradient(float *dtable, float *dbias, Shape s) {
    idx span = 2 * s.window - 1;
    for (idx query = 0; query < s.N; query++, dbias += s.padded_N) {
        float *entry = dtable + table_index(query, s);
        for (idx y = 0; y < s.window; y++)
            for (idx x = 0; x < s.window; x++) {
                entry[-y * span - x] += dbias[y * s.window + x];
                dbias[y * s.window + x] = 0;
            }
    }
}

/* Replaces each row of `scores` with softmax(scores × scale + bias). */
static void softmax(float *scores, const float *bias, Shape s) {
    for (idx i = 0; i < s.N; i++) {
        float *row = scores + i * s.padded_N;
        vec largest = broadcast(-INFINITY);
        FOR_VECTORS(j, s.padded_N) {
            vec score = VEC(row + j) * s.scale + VEC(bias + i * s.padded_N + j);
            VEC(row + j) = score;
            largest = maximum(largest, score);
        }
        float row_maximum = max_of_lanes(largest);
        FOR_VECTORS(j, s.padded_N) VEC(row + j) -= row_maximum;
    }
    for (idx i = 0; i < s.N; i++) {
        float *row = scores + i * s.padded_N;
        vec sum = {0};
        FOR_VECTORS(j, s.padded_N) {
            vec weight = exponential(VEC(row + j));
            VEC(row + j) = weight;
            sum += weight;
        }
        float reciprocal = 1 / sum_of_lanes(sum);
        FOR_VECTORS(j, s.padded_N) VEC(row + j) *= reciprocal;
    }
}

/* One worker's scratch memory, which starts as zeros. */
typedef struct {
    float *q, *k, *v, *transposed, *out, *dout;    /* padded_N × padded_D each */
    float *bias, *probabilities, *dscores, *dbias; /* padded_N × padded_N each */
    idx *pixels;                                   /* padded_N, with the size of two floats each */
} Scratch;

INLINE Scratch scratch_of(float *scratch, idx worker, Shape s) {
    idx thin = s.padded_N * s.padded_D;
    idx square = s.padded_N * s.padded_N;
    float *thins = scratch + worker * (6 * thin + 4 * square + 2 * s.padded_N);
    float *squares = thins + 6 * thin;
    return (Scratch){
        .q = thins,
        .k = thins + thin,
        .v = thins + 2 * thin,
        .transposed = thins + 3 * thin,
        .out = thins + 4 * thin,
        .dout = thins + 5 * thin,
        .bias = squares,
        .probabilities = squares + square,
        .dscores = squares + 2 * square,
        .dbias = squares + 3 * square,
        .pixels = (idx *)(squares + 4 * square),
    };
}

/* Fills in a task's pixels, q, k, v and probabilities. The bias is kept from the last task, unless the head is new. */
static void compute_probabilities(const real *qkv, const float *pad, const float *tables, idx task, int is_new_head,
                                  Scratch m, Shape s) {
    idx head = task / s.windows;
    idx C = s.heads * s.D;
    idx span = 2 * s.window - 1;
    if (is_new_head) expand_bias(tables + head * span * span, m.bias, s);
    locate_tokens(m.pixels, task % s.windows, s);
    float *parts[3] = {m.q, m.k, m.v};
    for (idx part = 0; part < 3; part++) {
        idx channel = part * C + head * s.D;
        gather(qkv + channel, 3 * C, m.pixels, pad + channel, parts[part], s);
    }
    transpose(m.k, m.transposed, s);
    matmul(m.q, s.padded_D, 1, m.transposed, m.probabilities, s.D, s.padded_N, s);
    softmax(m.probabilities, m.bias, s);
}

/* Turns `dscores` from the gradient of the probabilities into that of q × kᵀ, and adds to the bias's gradient. */
INLINE void softmax_backward(Scratch m, Shape s) {
    for (idx row = 0; row < s.N * s.padded_N; row += s.padded_N) {
        vec dot = {0};
        FOR_VECTORS(j, s.padded_N) dot += VEC(m.dscores + row + j) * VEC(m.probabilities + row + j);
        float mean = sum_of_lanes(dot);
        FOR_VECTORS(j, s.padded_N) {
            vec dscore = (VEC(m.dscores + row + j) - mean) * VEC(m.probabilities + row + j);
            VEC(m.dbias + row + j) += dscore;
            VEC(m.dscores + row + j) = dscore * s.scale;
        }
    }
}

/* `pad` is the 3C channels of a token beyond the edge. `tables` has a row for each head. */
void attention_forward(idx workers, float *scratch, const real *qkv, const float *pad, const float *tables, real *out,
                       idx B, idx H, idx W, idx heads, idx D, idx window) {
    Shape s = shape_of(B, H, W, heads, D, window);
    FOR_WORKERS(worker) {
        Scratch m = scratch_of(scratch, worker, s);
        idx head = -1;
        FOR_SHARE(task, heads * s.windows) {
            int is_new_head = head != task / s.windows;
            head = task / s.windows;
            compute_probabilities(qkv, pad, tables, task, is_new_head, m, s);
            matmul(m.probabilities, s.padded_N, 1, m.v, m.out, s.N, s.padded_D, s);
            scatter(m.out, m.pixels, out + head * D, heads * D, NULL, s);
        }
    }
}

/* `pad_sums` and `table_sums` get each worker's part of the gradients of `pad` and of `tables`. */
void attention_backward(idx workers, float *scratch, const real *qkv, const float *pad, const float *tables,
                        const real *dout, real *dqkv, float *pad_sums, float *table_sums, idx B, idx H, idx W,
                        idx heads, idx D, idx window) {
    Shape s = shape_of(B, H, W, heads, D, window);
    idx C = heads * D;
    idx table_size = (2 * window - 1) * (2 * window - 1);
    FOR_WORKERS(worker) {
        Scratch m = scratch_of(scratch, worker, s);
        float *dpad = pad_sums + worker * 3 * C;
        idx head = -1;
        FOR_SHARE(task, heads * s.windows) {
            int is_new_head = head != task / s.windows;
            head = task / s.windows;
            compute_probabilities(qkv, pad, tables, task, is_new_head, m, s);
            gather(dout + head * D, C, m.pixels, NULL, m.dout, s);
            transpose(m.v, m.transposed, s);
            matmul(m.dout, s.padded_D, 1, m.transposed, m.dscores, D, s.padded_N, s);
            softmax_backward(m, s);

            /* dq = dscores × k */
            idx channel = head * D;
            matmul(m.dscores, s.padded_N, 1, m.k, m.out, s.N, s.padded_D, s);
            scatter(m.out, m.pixels, dqkv + channel, 3 * C, dpad + channel, s);
            /* dk = dscoresᵀ × q. Swapping the strides transposes a matrix. */
            channel += C;
            matmul(m.dscores, 1, s.padded_N, m.q, m.out, s.N, s.padded_D, s);
            scatter(m.out, m.pixels, dqkv + channel, 3 * C, dpad + channel, s);
            /* dv = probabilitiesᵀ × dout */
            channel += C;
            matmul(m.probabilities, 1, s.padded_N, m.dout, m.out, s.N, s.padded_D, s);
            scatter(m.out, m.pixels, dqkv + channel, 3 * C, dpad + channel, s);

            int ends_head = (task + 1) % s.windows == 0;
            int ends_share = task + 1 == heads * s.windows * (worker + 1) / workers;
            if (ends_head || ends_share)
                collect_bias_gradient(table_sums + (worker * heads + head) * table_size, m.dbias, s);
        }
    }
}
