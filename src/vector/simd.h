/*
 * Help for loops that the compiler should vectorize.
 */
#ifndef STREAMING_SIMD_H
#define STREAMING_SIMD_H

#if SIZEOF_VOID_P < 8
#error "streaming needs a 64-bit server"
#endif

/*
 * Baseline x86-64 cannot compare 64-bit lanes, so such a function is also built
 * for AVX2, and the loader picks the version that the processor can run.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define SIMD_FUNCTION __attribute__((target_clones("avx2", "default"), optimize("tree-vectorize", "vect-cost-model=dynamic")))
#else
#define SIMD_FUNCTION
#endif

/* Gives NULLs the value 0 that vectors promise. */
extern void simd_zero_nulls(Datum *restrict values, const bool *restrict nulls, int count);

/* Sets the flags that are set in "more". */
extern void simd_merge_flags(bool *restrict flags, const bool *restrict more, int count);

extern void simd_fill(Datum *values, Datum value, int count);

#endif
