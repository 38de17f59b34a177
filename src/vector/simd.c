/*
 * Small loops over whole vectors.  Flags are read as bytes, since compilers do
 * not vectorize arithmetic on bool.
 */
#include "postgres.h"

#include "vector/simd.h"

SIMD_FUNCTION(void, mask_values, (Datum *restrict values, const uint8 *restrict nulls, int count), (values, nulls, count))
{
	for (int i = 0; i < count; i++)
		values[i] &= (Datum) nulls[i] - 1;
}

void
simd_zero_nulls(Datum *restrict values, const bool *restrict nulls, int count)
{
	mask_values(values, (const uint8 *) nulls, count);
}

SIMD_FUNCTION(void, merge_bytes, (uint8 *restrict flags, const uint8 *restrict more, int count), (flags, more, count))
{
	for (int i = 0; i < count; i++)
		flags[i] |= more[i];
}

void
simd_merge_flags(bool *restrict flags, const bool *restrict more, int count)
{
	merge_bytes((uint8 *) flags, (const uint8 *) more, count);
}

SIMD_FUNCTION(void, fill_values, (Datum * values, Datum value, int count), (values, value, count))
{
	for (int i = 0; i < count; i++)
		values[i] = value;
}

void
simd_fill(Datum *values, Datum value, int count)
{
	fill_values(values, value, count);
}
