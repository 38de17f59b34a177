/*
 * Help for loops that the compiler should vectorize.
 */
#ifndef STREAMING_SIMD_H
#define STREAMING_SIMD_H

#include "runtime/settings.h"

#if SIZEOF_VOID_P < 8
#error "streaming needs a 64-bit server"
#endif

/*
 * Defines a static function by its body, which follows.  Baseline x86-64 cannot
 * compare 64-bit lanes, so there the body is also built for AVX2, and each call
 * picks a version.  Not for FMA, which would round floats differently.
 */
#if defined(__x86_64__) && defined(__GNUC__)

#ifdef __clang__
#define SIMD_OPTIMIZED
#else
#define SIMD_OPTIMIZED __attribute__((optimize("tree-vectorize", "vect-cost-model=dynamic")))
#endif

#define simd_has_avx2() (setting_simd && __builtin_cpu_supports("avx2"))

#define SIMD_FUNCTION(type, name, parameters, arguments)                              \
	static inline __attribute__((always_inline)) type name##_body parameters;         \
	static SIMD_OPTIMIZED __attribute__((target("avx2"))) type name##_avx2 parameters \
	{                                                                                 \
		return name##_body arguments;                                                 \
	}                                                                                 \
	static SIMD_OPTIMIZED type name parameters                                        \
	{                                                                                 \
		return simd_has_avx2() ? name##_avx2 arguments : name##_body arguments;       \
	}                                                                                 \
	static inline __attribute__((always_inline)) type name##_body parameters
#else
#define SIMD_FUNCTION(type, name, parameters, arguments) static type name parameters
#endif

/* Gives NULLs the value 0 that vectors promise. */
extern void simd_zero_nulls(Datum *restrict values, const bool *restrict nulls, int count);

/* Sets the flags that are set in "more". */
extern void simd_merge_flags(bool *restrict flags, const bool *restrict more, int count);

extern void simd_fill(Datum *values, Datum value, int count);

#endif
