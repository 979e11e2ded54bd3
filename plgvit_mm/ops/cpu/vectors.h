/* Float32 vectors as wide as the CPU's, in the notation that GCC and Clang share.
 *
 * Maps are stored as `real`, which BF16 makes bfloat16. Weights, scratch and all arithmetic are float32.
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
#define EACH(c, count) for (idx c = 0; c < (count); c += LANES)
#define AT(pointer) (*(vec *)(pointer))
/* A worker's share is fixed, so sums come out the same on every run. */
#define EACH_WORKER(worker) \
    _Pragma("omp parallel for num_threads(workers)") for (idx worker = 0; worker < workers; worker++)
#define SHARE(i, count) for (idx i = (count) * worker / workers; i < (count) * (worker + 1) / workers; i++)

typedef int64_t idx;
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16)));

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec pick(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }
INLINE vec larger(vec a, vec b) { return pick((bits)(a < b), b, a); } /* a NaN in `a` stays */
INLINE idx round_up(idx count, idx step) { return (count + step - 1) / step * step; }
INLINE idx smaller(idx a, idx b) { return a < b ? a : b; }

#ifdef BF16
typedef uint16_t real;
typedef uint16_t halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
INLINE vec load(const real *from) { return (vec)(__builtin_convertvector(*(const halves *)from, bits) << 16); }
INLINE void store(real *to, vec x) {
    bits nearest = (bits)x + 0x7fff + (((bits)x >> 16) & 1);
    *(halves *)to = __builtin_convertvector((nearest | (bits)(x != x)) >> 16, halves);
}
#else
typedef float real;
INLINE vec load(const real *from) { return AT(from); }
INLINE void store(real *to, vec x) { AT(to) = x; }
#endif

/* The first half of a vector. The rest reads as zeros. */
INLINE vec load_half(const real *from) {
    real whole[LANES] = {0};
    return load(memcpy(whole, from, sizeof whole / 2));
}

INLINE void store_half(real *to, vec x) {
    real whole[LANES];
    store(whole, x);
    memcpy(to, whole, sizeof whole / 2);
}

INLINE float highest(vec x) {
    float most = x[0];
    for (int lane = 1; lane < LANES; lane++) most = x[lane] > most ? x[lane] : most;
    return most;
}

INLINE float total(vec x) {
    union { vec whole; quad parts[LANES / 4]; } split = {x};
    quad sum = split.parts[0];
    for (int part = 1; part < LANES / 4; part++) sum += split.parts[part];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* Of x <= 0. It stops at 2^-60, since products of smaller numbers turn subnormal, which is slow. */
INLINE vec exponential(vec x) {
    const float shift = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    vec power = larger(x * 1.44269504f, splat(-60)), whole = power + shift, f = power - (whole - shift);
    vec rest = ((((1.32672e-3f * f + 9.67151e-3f) * f + 5.550734e-2f) * f + 0.24022242f) * f + 0.69314698f) * f + 1;
    return rest * (vec)(((bits)whole + 127) << 23);
}

/* The exact GELU and its derivative. erf is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7. */
INLINE vec gelu(vec x, vec *slope) {
    bits sign = (bits)x & 0x80000000;
    vec t = 1 / (1 + 0.23164189f * (vec)((bits)x ^ sign)), bell = exponential(-0.5f * x * x);
    vec tail = ((((0.53070271f * t - 0.72657601f) * t + 0.71070687f) * t - 0.14224837f) * t + 0.12741480f) * t * bell;
    vec below = 0.5f + (vec)((bits)(0.5f - tail) ^ sign);
    *slope = below + 0.39894228f * x * bell;
    return x * below;
}
