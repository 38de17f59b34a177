/*
 * The exact sum of finite doubles.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bitutils.h"

#include "operator/aggregates/float_sum.h"

#define FRACTION_BITS 52
#define EXPONENT_MASK 0x7FF
#define UNIT_EXPONENT (-1074)

/* Two numbers of so many bits can be added. */
#define NARROW_BITS 125

/* A double has up to 2098 bits, and a count 63. */
#define WIDE_WORDS 35

/* The words from "low" to "high" are those that are not 0, and low > high if all are. */
typedef struct Magnitude
{
	uint64 words[WIDE_WORDS];
	int low;
	int high;
	bool is_negative;
} Magnitude;

static inline int
bit_length(int128 value)
{
	uint128 magnitude = value < 0 ? -(uint128) value : (uint128) value;

	if (magnitude > PG_UINT64_MAX)
		return 65 + pg_leftmost_one_pos64((uint64) (magnitude >> 64));
	return magnitude == 0 ? 0 : 1 + pg_leftmost_one_pos64((uint64) magnitude);
}

static inline int128
shifted(int128 value, int bits)
{
	return (int128) ((uint128) value << bits);
}

static void
wide_add(uint64 *wide, int128 value, int shift)
{
	int bits = shift % 64;
	uint64 fill = value < 0 ? PG_UINT64_MAX : 0;
	int128 upper = value >> (64 - bits);
	const uint64 words[3] = {(uint64) value << bits, (uint64) upper, (uint64) (upper >> 64)};
	uint128 carry = 0;

	for (int at = shift / 64, i = 0; at < WIDE_WORDS; at++, i++)
	{
		/* From here on, the sign and the carry cancel out. */
		if (i >= 3 && fill + (uint64) carry == 0)
			break;
		carry += (uint128) wide[at] + (i < 3 ? words[i] : fill);
		wide[at] = (uint64) carry;
		carry >>= 64;
	}
}

static void
wide_negate(uint64 *wide)
{
	for (int i = 0; i < WIDE_WORDS; i++)
		wide[i] = ~wide[i];
	wide_add(wide, 1, 0);
}

static uint64 *
wide_part(FloatSum *sum, MemoryContext memory)
{
	if (sum->wide == NULL)
		sum->wide = MemoryContextAllocZero(memory, WIDE_WORDS * sizeof(uint64));
	return sum->wide;
}

void
float_sum_add(FloatSum *sum, float8 value, int64 weight, MemoryContext memory)
{
	uint64 bits;

	memcpy(&bits, &value, sizeof(bits));

	int exponent = (int) (bits >> FRACTION_BITS) & EXPONENT_MASK;
	uint64 digits = (bits & ((UINT64CONST(1) << FRACTION_BITS) - 1)) | (uint64) (exponent != 0) << FRACTION_BITS;

	if (digits == 0)
		return;

	int zeroes = pg_rightmost_one_pos64(digits);
	int shift = Max(exponent - 1, 0) + zeroes;
	int128 term = (int128) (value < 0 ? -(int64) (digits >> zeroes) : (int64) (digits >> zeroes)) * weight;

	if (sum->narrow == 0)
		sum->shift = shift;

	int common = Min(shift, sum->shift);

	if (likely(bit_length(term) + shift - common < NARROW_BITS && bit_length(sum->narrow) + sum->shift - common < NARROW_BITS))
	{
		sum->narrow = shifted(sum->narrow, sum->shift - common) + shifted(term, shift - common);
		sum->shift = common;
		return;
	}
	wide_add(wide_part(sum, memory), sum->narrow, sum->shift);
	sum->narrow = term;
	sum->shift = shift;
}

static void
take_magnitude(const FloatSum *sum, Magnitude *result)
{
	memcpy(result->words, sum->wide, sizeof(result->words));
	wide_add(result->words, sum->narrow, sum->shift);
	result->is_negative = (int64) result->words[WIDE_WORDS - 1] < 0;
	if (result->is_negative)
		wide_negate(result->words);
	result->low = 0;
	result->high = WIDE_WORDS - 1;
	while (result->high >= 0 && result->words[result->high] == 0)
		result->high--;
	while (result->low < result->high && result->words[result->low] == 0)
		result->low++;
}

/* Takes the leading bits.  Returns false if more follow; the last bit is then set, for rounding. */
static bool
leading_bits(const Magnitude *magnitude, FloatSum *result)
{
	*result = (FloatSum){0};
	if (magnitude->high < 0)
		return true;

	int top = magnitude->high * 64 + pg_leftmost_one_pos64(magnitude->words[magnitude->high]);
	int bottom = magnitude->low * 64 + pg_rightmost_one_pos64(magnitude->words[magnitude->low]);
	int shift = Max(bottom, top - NARROW_BITS + 1);
	uint128 bits = 0;

	for (int at = magnitude->high; at > shift / 64; at--)
		bits = bits << 64 | magnitude->words[at];
	bits = bits << (64 - shift % 64) | magnitude->words[shift / 64] >> shift % 64 | (shift > bottom);
	result->narrow = magnitude->is_negative ? -(int128) bits : (int128) bits;
	result->shift = shift;
	return shift == bottom;
}

/* Converting the integer is the only rounding: a result that is too small for all its digits has no more. */
float8
float_sum_round(const FloatSum *sum, bool to_real)
{
	FloatSum leading = *sum;

	if (sum->wide != NULL)
	{
		Magnitude magnitude;

		take_magnitude(sum, &magnitude);
		(void) leading_bits(&magnitude, &leading);
	}
	return ldexp(to_real ? (float8) (float4) leading.narrow : (float8) leading.narrow, leading.shift + UNIT_EXPONENT);
}

/* A 0, the shift and the narrow part; or the number of words with a bit for the sign, the lowest's place, and the words. */
void
float_sum_write(const FloatSum *sum, StringInfo out)
{
	FloatSum leading = *sum;

	if (sum->wide != NULL)
	{
		Magnitude magnitude;

		take_magnitude(sum, &magnitude);
		if (!leading_bits(&magnitude, &leading))
		{
			put_unsigned(out, (uint64) (magnitude.high - magnitude.low + 1) << 1 | magnitude.is_negative);
			put_unsigned(out, magnitude.low);
			for (int i = magnitude.low; i <= magnitude.high; i++)
				put_unsigned(out, magnitude.words[i]);
			return;
		}
	}
	put_unsigned(out, 0);
	put_unsigned(out, leading.shift);
	put_unsigned(out, fold_sign(leading.narrow));
}

void
float_sum_read(FloatSum *sum, StringInfo in, MemoryContext memory)
{
	int64 form = get_count(in);
	int64 place = get_count(in);

	if (form == 0)
	{
		sum->narrow = unfold_sign(get_unsigned(in));
		if (place >= (int64) WIDE_WORDS * 64 || bit_length(sum->narrow) > NARROW_BITS)
			report_damaged_state();
		sum->shift = (int) place;
		return;
	}
	if (form >> 1 > WIDE_WORDS - place)
		report_damaged_state();

	uint64 *wide = wide_part(sum, memory);

	for (int64 i = 0; i < form >> 1; i++)
		wide[place + i] = (uint64) get_unsigned(in);
	if (form & 1)
		wide_negate(wide);
}
