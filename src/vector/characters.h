/*
 * Small operations on the bytes of text.
 */
#ifndef STREAMING_CHARACTERS_H
#define STREAMING_CHARACTERS_H

#include "vector/record.h"

static pg_attribute_always_inline uint64
differing_bits(const char *a, const char *b, Size size)
{
	uint64 left = 0;
	uint64 right = 0;

	memcpy(&left, a, size);
	memcpy(&right, b, size);
	return left ^ right;
}

/* Most text is so short that a call of memcmp() would cost more than the comparison. */
static pg_attribute_always_inline bool
same_bytes(const char *a, Bytes b)
{
	uint32 length = b.length;

	if (length > 16)
		return memcmp(a, b.data, length) == 0;
	if (length >= 8)
		return (differing_bits(a, b.data, 8) | differing_bits(a + length - 8, b.data + length - 8, 8)) == 0;
	if (length >= 4)
		return (differing_bits(a, b.data, 4) | differing_bits(a + length - 4, b.data + length - 4, 4)) == 0;
	return length == 0 || ((a[0] == b.data[0]) & (a[length / 2] == b.data[length / 2]) & (a[length - 1] == b.data[length - 1]));
}

static inline bool
bytes_equal(Bytes a, Bytes b)
{
	return a.length == b.length && same_bytes(a.data, b);
}

static inline bool
bytes_are_ascii(Bytes text)
{
	uint8 all = 0;

	for (uint32 i = 0; i < text.length; i++)
		all |= (uint8) text.data[i];
	return !IS_HIGHBIT_SET(all);
}

/* "first" is 'A' to make letters small, or 'a' to make them capitals. */
static inline void
ascii_change_case(char *restrict to, Bytes from, char first)
{
	for (uint32 i = 0; i < from.length; i++)
		to[i] = (char) (from.data[i] ^ ((uint8) (from.data[i] - first) <= 'z' - 'a' ? 'a' ^ 'A' : 0));
}

#endif
