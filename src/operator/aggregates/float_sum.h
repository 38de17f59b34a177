/*
 * The exact sum of finite doubles, which is rounded only when it is read.
 *
 * Every double is a whole number of units of 2^-1074.  Values of like size add up
 * in 128 bits.  The others go to an integer that is wide enough for 2^63 of the
 * largest.  Zeroes are the number 0.
 */
#ifndef STREAMING_AGGREGATES_FLOAT_SUM_H
#define STREAMING_AGGREGATES_FLOAT_SUM_H

#include "operator/aggregates/encoding.h"

/* It is narrow * 2^shift + wide units. */
typedef struct FloatSum
{
	int128 narrow;
	int shift;
	uint64 *wide; /* NULL for 0; in two's complement, low word first */
} FloatSum;

/* A wide part is allocated in "memory". */
extern void float_sum_add(FloatSum *sum, float8 value, int64 weight, MemoryContext memory);
extern void float_sum_read(FloatSum *sum, StringInfo in, MemoryContext memory);
extern void float_sum_write(const FloatSum *sum, StringInfo out);

/* The nearest double, or with "to_real" the nearest number of a real's precision.  It may be infinite. */
extern float8 float_sum_round(const FloatSum *sum, bool to_real);

#endif
