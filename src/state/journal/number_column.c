/*
 * A column is a control byte, a base, and each number's distance from it.  The
 * control byte's high half is the length of the base, and its low half that of
 * a distance.  Or the low half is FOLLOWS, and one byte names an earlier column
 * to which the base is added: an expiry, a position and a stored time often
 * differ by a constant.  Numbers are little-endian.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "state/journal/number_column.h"
#include "vector/simd.h"

#define FOLLOWS 15

#ifdef WORDS_BIGENDIAN
#define little_endian(word) pg_bswap64(word)
#else
#define little_endian(word) (word)
#endif

static inline int
bytes_for(uint64 number)
{
	return number == 0 ? 0 : pg_leftmost_one_pos64(number) / 8 + 1;
}

/* Writes a whole word, of which the next overwrites what does not count. */
static inline uint8 *
write_number(uint8 *out, uint64 number, int length)
{
	number = little_endian(number);
	memcpy(out, &number, 8);
	return out + length;
}

static inline uint64
read_number(const uint8 *in, int length)
{
	uint64 bytes;

	memcpy(&bytes, in, 8);
	return little_endian(bytes) & (length == 8 ? PG_UINT64_MAX : (UINT64CONST(1) << (8 * length)) - 1);
}

SIMD_FUNCTION(uint64, find_range, (const uint64 *numbers, int count, uint64 *base), (numbers, count, base))
{
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;

	for (int i = 0; i < count; i++)
	{
		least = Min(least, (int64) numbers[i]);
		greatest = Max(greatest, (int64) numbers[i]);
	}
	*base = (uint64) least;
	return (uint64) greatest - (uint64) least;
}

SIMD_FUNCTION(bool, differ_by_constant, (const uint64 *a, const uint64 *b, int count), (a, b, count))
{
	uint64 first = a[0] - b[0];
	uint64 deviations = 0;

	for (int i = 0; i < count; i++)
		deviations |= (a[i] - b[i]) ^ first;
	return deviations == 0;
}

/* The earlier column that this one follows, or -1. */
static int
find_leader(const NumberColumns *run, const NumberColumn *column)
{
	for (int i = 0; column->range != 0 && i < run->count; i++)
	{
		const NumberColumn *earlier = &run->columns[i];

		if (earlier->range == column->range && earlier->count == column->count &&
			differ_by_constant(column->numbers, earlier->numbers, column->count))
			return i;
	}
	return -1;
}

uint8 *
number_column_write(NumberColumns *run, const uint64 *numbers, int count, uint8 *out)
{
	uint64 base;
	NumberColumn column = {numbers, count, find_range(numbers, count, &base)};
	int leader = find_leader(run, &column);
	int width = leader >= 0 ? FOLLOWS : bytes_for(column.range);

	Assert(run->count < MAX_NUMBER_COLUMNS);
	run->columns[run->count++] = column;
	if (leader >= 0)
		base = numbers[0] - run->columns[leader].numbers[0];
	*out++ = bytes_for(base) << 4 | width;
	out = write_number(out, base, bytes_for(base));

	if (leader >= 0)
		*out++ = leader;
	else if (width > 0)
		for (int i = 0; i < count; i++)
			out = write_number(out, numbers[i] - base, width);
	return out;
}

const uint8 *
number_column_read(NumberColumns *run, uint64 *numbers, int count, const uint8 *in, const uint8 *end)
{
	if (in >= end)
		return NULL;

	int base_length = *in >> 4;
	int width = *in++ & 15;
	int length = width == FOLLOWS ? 1 : count * width;

	if (base_length > 8 || (width > 8 && width != FOLLOWS) || base_length + length > end - in)
		return NULL;

	uint64 base = read_number(in, base_length);

	in += base_length;
	if (width != FOLLOWS)
	{
		for (int i = 0; i < count; i++)
			numbers[i] = base + read_number(in + i * width, width);
	}
	else if (*in < run->count && run->columns[*in].count == count)
	{
		for (int i = 0; i < count; i++)
			numbers[i] = base + run->columns[*in].numbers[i];
	}
	else
		return NULL;

	Assert(run->count < MAX_NUMBER_COLUMNS);
	run->columns[run->count++] = (NumberColumn){numbers, count};
	return in + length;
}
