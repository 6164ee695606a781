/* Types and bit helpers for the headers that both the C compiler and nvcc compile. */
#ifndef GA_BASE_H
#define GA_BASE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "gpuagg needs a 64-bit little-endian machine"
#endif

#ifdef __CUDACC__
#define GA_INLINE static __device__ __forceinline__
#define GA_OUTLINE static __device__ __noinline__
#else
#define GA_INLINE static inline __attribute__((always_inline, unused))
#define GA_OUTLINE static __attribute__((noinline, unused))
#endif

typedef __int128 ga_i128;
typedef unsigned __int128 ga_u128;

#define GA_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GA_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GA_DIV_UP(a, b) (((a) + (b)-1) / (b))
#define GA_ROUND_UP(a, b) (GA_DIV_UP(a, b) * (b))
#define GA_BIT(n) ((uint64_t)1 << (n))
#define GA_SIGN GA_BIT(63)

GA_INLINE int ga_bit_length(uint64_t x) {
#ifdef __CUDACC__
    return 64 - __clzll((long long)x);
#else
    return x ? 64 - __builtin_clzll(x) : 0;
#endif
}

/* x must not be zero. */
GA_INLINE int ga_trailing_zeros(uint64_t x) {
#ifdef __CUDACC__
    return __ffsll((long long)x) - 1;
#else
    return __builtin_ctzll(x);
#endif
}

GA_INLINE ga_i128 ga_join(int64_t high, int64_t low) {
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the operand is unsigned. */
    return (ga_i128)((ga_u128)(uint64_t)high << 64 | (uint64_t)low);
}

GA_INLINE int64_t ga_high(ga_i128 x) {
    return (int64_t)(x >> 64);
}

GA_INLINE int ga_magnitude_bits(ga_i128 x) {
    ga_u128 size = x < 0 ? -(ga_u128)x : (ga_u128)x;
    return size >> 64 ? 64 + ga_bit_length((uint64_t)(size >> 64)) : ga_bit_length((uint64_t)size);
}

GA_INLINE double ga_as_double(int64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

GA_INLINE int64_t ga_as_bits(double x) {
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* Folds one word into a hash. The high bits of the result are the well-mixed ones. */
GA_INLINE uint64_t ga_hash_word(uint64_t hash, uint64_t word) {
    uint64_t x = (hash ^ word) * 0x9E3779B97F4A7C15u;
    return (x ^ x >> 32) * 0xD6E8FEB86659FD93u;
}

/* Maps a hash onto [0, size), for a size below 2^32. */
GA_INLINE uint32_t ga_hash_range(uint64_t hash, uint64_t size) {
    return (uint32_t)((hash >> 32) * size >> 32);
}

#endif
