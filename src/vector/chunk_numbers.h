/*
 * The encodings of a chunk's columns whose values are passed by value.
 */
#ifndef STREAMING_CHUNK_NUMBERS_H
#define STREAMING_CHUNK_NUMBERS_H

#include "vector/vector.h"

/* What any encoding that is chosen fits in. */
static inline Size
chunk_numbers_bound(int count)
{
	return (count + 1) * sizeof(uint64);
}

/* Chooses the shortest encoding, and returns the end of what it wrote.  NULLs read back as any number. */
extern char *chunk_numbers_encode(const Vector *numbers, int count, char *out, uint8 *encoding);

/* The size of so many rows, or 0 if the encoding is not known. */
extern Size chunk_numbers_size(int encoding, int count);

/* Rows [first, first + count).  "values" has room for all before them too. */
extern void chunk_numbers_decode(const char *data, int encoding, int first, int count, Datum *values);

#endif
