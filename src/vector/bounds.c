/*
 * Finding the bounds and the stride of a vector's numbers.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "vector/bounds.h"
#include "vector/simd.h"

static inline void
bounds_include(Bounds *bounds, int64 value)
{
	bounds->least = Min(bounds->least, value);
	bounds->greatest = Max(bounds->greatest, value);
}

/* Takes four values at a step, so that few comparisons wait for the one before. */
SIMD_FUNCTION(Bounds, bounds_of_all, (const Datum *values, int count), (values, count))
{
	Bounds bounds = {PG_INT64_MAX, PG_INT64_MIN};
	int quarter = count / 4;

	for (int i = 0; i < quarter; i++)
	{
		int64 a = (int64) values[i];
		int64 b = (int64) values[i + quarter];
		int64 c = (int64) values[i + 2 * quarter];
		int64 d = (int64) values[i + 3 * quarter];
		int64 least = Min(Min(a, b), Min(c, d));
		int64 greatest = Max(Max(a, b), Max(c, d));

		bounds.least = Min(bounds.least, least);
		bounds.greatest = Max(bounds.greatest, greatest);
	}
	for (int i = 4 * quarter; i < count; i++)
		bounds_include(&bounds, (int64) values[i]);
	return bounds;
}

Bounds
vector_bounds(const Vector *vector, int count)
{
	Bounds bounds = {PG_INT64_MAX, PG_INT64_MIN};

	if (vector->nulls == NULL)
		return bounds_of_all(vector->values, count);
	for (int i = 0; i < count; i++)
	{
		bounds.least = Min(bounds.least, vector->nulls[i] ? PG_INT64_MAX : (int64) vector->values[i]);
		bounds.greatest = Max(bounds.greatest, vector->nulls[i] ? PG_INT64_MIN : (int64) vector->values[i]);
	}
	return bounds;
}

Stride
stride_prepare(uint64 length)
{
	int shift = pg_rightmost_one_pos64(length);
	uint64 odd = length >> shift;
	uint64 inverse = odd;

	/* An odd number is its own inverse in three bits, and Newton's step doubles the bits. */
	for (int bits = 3; bits < 64; bits *= 2)
		inverse *= 2 - odd * inverse;
	return (Stride){inverse, shift};
}

uint64
greatest_common_divisor(uint64 a, uint64 b)
{
	while (b != 0)
	{
		uint64 remainder = a % b;

		a = b;
		b = remainder;
	}
	return a;
}

uint64
vector_stride(const Vector *vector, int count, int64 least, uint64 length)
{
	int row = 0;

	while (length != 1)
	{
		/* With no length yet, only a distance of 0 passes. */
		Stride stride = stride_prepare(Max(length, 1));
		uint64 most = length > 0 ? PG_UINT64_MAX / length : 0;

		while (row < count && (stride_count(stride, vector->values[row] - least) <= most || vector_is_null(vector, row)))
			row++;
		if (row == count)
			break;
		length = greatest_common_divisor(vector->values[row] - least, length);
	}
	return length;
}
