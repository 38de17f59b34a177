/*
 * What a vector's numbers have in common: their bounds, and a stride.
 */
#ifndef STREAMING_BOUNDS_H
#define STREAMING_BOUNDS_H

#include "vector/vector.h"

/* Of datums taken as signed numbers.  With no value, "least" is above "greatest". */
typedef struct Bounds
{
	int64 least;
	int64 greatest;
} Bounds;

/* NULLs are left out. */
extern Bounds vector_bounds(const Vector *vector, int count);

static inline uint64
bounds_span(Bounds bounds)
{
	return bounds.greatest > bounds.least ? (uint64) bounds.greatest - (uint64) bounds.least : 0;
}

/* A divisor, prepared so that dividing its multiples takes a multiplication. */
typedef struct Stride
{
	uint64 inverse; /* of its odd part, modulo 2^64 */
	int shift;
} Stride;

extern Stride stride_prepare(uint64 length);

/*
 * The quotient, for a multiple of the stride.  No two distances give the same
 * result, so any other gives more than the greatest multiple does.
 */
static inline uint64
stride_count(Stride stride, uint64 distance)
{
	uint64 product = distance * stride.inverse;

	return (product >> stride.shift) | (product << (-stride.shift & 63));
}

/*
 * The greatest number that divides "length" and each value's distance from
 * "least", which none is below.  It is 0 if all of those are.
 */
extern uint64 vector_stride(const Vector *vector, int count, int64 least, uint64 length);

extern uint64 greatest_common_divisor(uint64 a, uint64 b);

#endif
