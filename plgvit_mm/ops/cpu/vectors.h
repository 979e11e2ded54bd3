/* Float32 vectors as wide as the CPU's, in the notation that GCC and Clang share.
 *
 * Feature maps are stored as `real`, which is bfloat16 if BF16 is defined. Weights, scratch memory and all arithmetic
 * are float32. In all the kernels, `dx` is the gradient of `x`.
 */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))

/* The vector at an address, for reading or writing. */
#define VEC(pointer) (*(vec *)(pointer))
/* Loops over `count` floats, one vector at a time. */
#define FOR_VECTORS(c, count) for (idx c = 0; c < (count); c += LANES)
/* Runs its body once in each of `workers` threads. */
#define FOR_WORKERS(worker) \
    _Pragma("omp parallel for num_threads(workers)") for (idx worker = 0; worker < workers; worker++)
/* Loops over this worker's share of `count` tasks. The shares are fixed, so sums are the same in every run. */
#define FOR_SHARE(i, count) for (idx i = (count) * worker / workers; i < (count) * (worker + 1) / workers; i++)

typedef int64_t idx;
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES))); /* the bit patterns of a vec */
typedef float vec4 __attribute__((vector_size(16)));

INLINE idx round_up(idx count, idx step) { return (count + step - 1) / step * step; }
INLINE idx min_index(idx a, idx b) { return a < b ? a : b; }

INLINE vec broadcast(float x) { return x - (vec){0}; }
INLINE vec where(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }
INLINE vec maximum(vec a, vec b) { return where((bits)(a < b), b, a); } /* a NaN in `a` is kept */

/* `load` and `store` move one vector between a feature map and float32. */
#ifdef BF16
typedef uint16_t real;
typedef uint16_t bf16_vec __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE vec load(const real *from) { return (vec)(__builtin_convertvector(*(const bf16_vec *)from, bits) << 16); }

INLINE void store(real *to, vec x) {
    bits rounded = (bits)x + 0x7fff + (((bits)x >> 16) & 1); /* to the nearest, with ties to even */
    bits is_nan = (bits)(x != x);
    *(bf16_vec *)to = __builtin_convertvector((rounded | is_nan) >> 16, bf16_vec);
}
#else
typedef float real;

INLINE vec load(const real *from) { return VEC(from); }
INLINE void store(real *to, vec x) { VEC(to) = x; }
#endif

/* Loads the first half of a vector. The second half is zeros. */
INLINE vec load_half(const real *from) {
    real whole[LANES] = {0};
    memcpy(whole, from, sizeof whole / 2);
    return load(whole);
}

/* Stores the first half of a vector. */
INLINE void store_half(real *to, vec x) {
    real whole[LANES];
    store(whole, x);
    memcpy(to, whole, sizeof whole / 2);
}

INLINE float max_of_lanes(vec x) {
    float largest = x[0];
    for (int lane = 1; lane < LANES; lane++) largest = x[lane] > largest ? x[lane] : largest;
    return largest;
}

INLINE float sum_of_lanes(vec x) {
    union { vec whole; vec4 parts[LANES / 4]; } split = {x};
    vec4 sum = split.parts[0];
    for (int part = 1; part < LANES / 4; part++) sum += split.parts[part];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* exp(x) for x <= 0, as 2^n times a polynomial for the rest.
 * It goes no lower than 2^-60, since products of smaller numbers become subnormal, which is slow.
 */
INLINE vec exponential(vec x) {
    const float shift = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    vec power = maximum(x * 1.44269504f, broadcast(-60));
    vec shifted = power + shift;
    vec f = power - (shifted - shift);
    vec rest = ((((1.32672e-3f * f + 9.67151e-3f) * f + 5.550734e-2f) * f + 0.24022242f) * f + 0.69314698f) * f + 1;
    return rest * (vec)(((bits)shifted + 127) << 23);
}

/* The exact GELU and its derivative. erf is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7. */
INLINE vec gelu(vec x, vec *derivative) {
    bits sign = (bits)x & 0x80000000;
    vec t = 1 / (1 + 0.23164189f * (vec)((bits)x ^ sign));
    vec gaussian = exponential(-0.5f * x * x);
    vec polynomial = (((0.53070271f * t - 0.72657601f) * t + 0.71070687f) * t - 0.14224837f) * t + 0.12741480f;
    vec tail = polynomial * t * gaussian;
    vec cdf = 0.5f + (vec)((bits)(0.5f - tail) ^ sign);
    *derivative = cdf + 0.39894228f * x * gaussian;
    return x * cdf;
}
