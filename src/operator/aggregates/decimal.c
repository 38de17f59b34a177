/*
 * Conversions between decimals and numeric, and numeric's division.
 *
 * This reads and writes numeric's short on-disk form, which pg_upgrade keeps
 * the same in every major: a 16-bit header, then base-10000 digits with no
 * zero at either end.  The weight is the power of 10000 of the first digit.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "operator/aggregates/decimal.h"
#include "runtime/compat.h"

#define BASE 10000
#define BASE_DIGITS 4
#define MAX_DIGITS 9 /* DECIMAL_LIMIT is BASE to this power */

#define HEADER_FORM_MASK 0xC000
#define HEADER_SHORT_FORM 0x8000
#define HEADER_SPECIAL_FORM 0xC000
#define HEADER_NEGATIVE 0x2000
#define HEADER_SCALE_SHIFT 7
#define HEADER_SCALE_MASK 0x3F
#define HEADER_WEIGHT_SIGN 0x40
#define HEADER_WEIGHT_MASK 0x3F

/* Division gives at least this many significant digits. */
#define QUOTIENT_DIGITS 16

#define BASE_4 ((int128) INT64CONST(10000000000000000))

static const int128 base_powers[MAX_DIGITS + 1] = {
	1, BASE, 100000000, INT64CONST(1000000000000),
	BASE_4, (BASE_4 * BASE), (BASE_4 * BASE * BASE), (BASE_4 * BASE * BASE * BASE),
	(BASE_4 * BASE_4), (BASE_4 * BASE_4 * BASE)};

static inline int
fraction_digits(int scale)
{
	return (scale + BASE_DIGITS - 1) / BASE_DIGITS;
}

static inline uint128
magnitude(int128 units)
{
	return units < 0 ? -(uint128) units : (uint128) units;
}

/* Appends zero digits, unless the result would pass the limit. */
static inline bool
shift_left(int128 *units, int digits)
{
	if (digits > MAX_DIGITS || magnitude(*units) >= (uint128) base_powers[MAX_DIGITS - digits])
		return false;
	*units *= base_powers[digits];
	return true;
}

static inline uint16
read_uint16(const char *unaligned)
{
	uint16 value;

	memcpy(&value, unaligned, sizeof(value));
	return value;
}

bool
numeric_is_well_formed(const struct varlena *value)
{
	const char *data = VARDATA_ANY(value);
	Size length = VARSIZE_ANY_EXHDR(value);
	Size header_length;

	if (length == 0 || length % sizeof(uint16) != 0)
		return false;

	/* The long form has its weight in a second word.  NaN and the infinities have no digits. */
	header_length = (read_uint16(data) & HEADER_SHORT_FORM) ? sizeof(uint16) : 2 * sizeof(uint16);
	if ((read_uint16(data) & HEADER_FORM_MASK) == HEADER_SPECIAL_FORM)
		return length == header_length;
	for (Size at = header_length; at < length; at += sizeof(uint16))
	{
		if (read_uint16(data + at) >= BASE)
			return false;
	}
	return length >= header_length;
}

bool
decimal_from_numeric(Datum numeric, Decimal *result)
{
	const struct varlena *value = (const struct varlena *) DatumGetPointer(numeric);
	const char *data = VARDATA_ANY(value);
	int ndigits = (int) (VARSIZE_ANY_EXHDR(value) / sizeof(uint16)) - 1;
	uint16 header = read_uint16(data);
	int scale = (header >> HEADER_SCALE_SHIFT) & HEADER_SCALE_MASK;
	int weight = (header & HEADER_WEIGHT_MASK) - (header & HEADER_WEIGHT_SIGN);
	int zeroes = weight + 1 + fraction_digits(scale) - ndigits;
	int128 units = 0;

	if ((header & HEADER_FORM_MASK) != HEADER_SHORT_FORM || scale > DECIMAL_MAX_SCALE ||
		zeroes < 0 || ndigits + zeroes > MAX_DIGITS)
		return false;

	for (int i = 1; i <= ndigits; i++)
		units = units * BASE + read_uint16(data + i * sizeof(uint16));
	if (zeroes > 0)
		units *= base_powers[zeroes];
	result->units = (header & HEADER_NEGATIVE) ? -units : units;
	result->scale = scale;
	return true;
}

bool
decimal_align(Decimal *a, Decimal *b)
{
	Decimal *coarse = a->scale < b->scale ? a : b;
	int scale = Max(a->scale, b->scale);

	if (!shift_left(&coarse->units, fraction_digits(scale) - fraction_digits(coarse->scale)))
		return false;
	coarse->scale = scale;
	return true;
}

bool
decimal_square(Decimal value, Decimal *result)
{
	if (value.scale > DECIMAL_MAX_SCALE / 2 || magnitude(value.units) >= (uint128) BASE_4 * 100)
		return false;
	*result = (Decimal){value.units * value.units, 2 * value.scale};
	if (fraction_digits(result->scale) < 2 * fraction_digits(value.scale))
		result->units /= BASE;
	return true;
}

/* Gives the digits, lowest first, and how many there are. */
static inline int
split_digits(uint128 value, uint16 *digits)
{
	int count = 0;

	/* A 128-bit division is slow, so each takes off four digits. */
	while (unlikely(value > PG_UINT64_MAX))
	{
		uint128 high = value / BASE_4;
		uint64 low = (uint64) (value - high * BASE_4);

		for (int i = 0; i < 4; i++, low /= BASE)
			digits[count++] = low % BASE;
		value = high;
	}
	for (uint64 rest = (uint64) value; rest != 0; rest /= BASE)
		digits[count++] = rest % BASE;
	return count;
}

Datum
decimal_to_numeric(Decimal value, NumericRoom *room)
{
	uint16 digits[lengthof(room->digits)];
	int count = split_digits(magnitude(value.units), digits);
	int weight = count > 0 ? count - 1 - fraction_digits(value.scale) : 0;
	int lowest = 0;

	while (lowest < count && digits[lowest] == 0)
		lowest++;
	for (int i = 0; i < count - lowest; i++)
		room->digits[i] = digits[count - 1 - i];
	room->header = HEADER_SHORT_FORM | (value.units < 0 ? HEADER_NEGATIVE : 0) |
				   (value.scale << HEADER_SCALE_SHIFT) |
				   (weight & (HEADER_WEIGHT_SIGN | HEADER_WEIGHT_MASK));
	SET_VARSIZE(room, offsetof(NumericRoom, digits) + (count - lowest) * sizeof(uint16));
	return PointerGetDatum(room);
}

/* The scale that numeric's division picks, from the leading digits of its operands. */
static int
quotient_scale(Decimal sum, int64 count)
{
	uint16 top[MAX_DIGITS + 2];
	uint16 bottom[MAX_DIGITS + 2];
	int ntop = split_digits(magnitude(sum.units), top);
	int nbottom = split_digits(count, bottom);
	int weight = (ntop > 0 ? ntop - fraction_digits(sum.scale) : 1) - nbottom;

	if (ntop == 0 || top[ntop - 1] <= bottom[nbottom - 1])
		weight--;
	return Max(QUOTIENT_DIGITS - weight * BASE_DIGITS, sum.scale);
}

Datum
decimal_average(Decimal sum, int64 count, NumericRoom *room)
{
	static const int last_place[BASE_DIGITS] = {1, 1000, 100, 10};
	Decimal mean = {.units = sum.units, .scale = quotient_scale(sum, count)};
	int step = last_place[mean.scale % BASE_DIGITS];
	uint128 divisor = (uint128) count * step;
	int128 rounded;

	if (mean.scale > DECIMAL_MAX_SCALE ||
		!shift_left(&mean.units, fraction_digits(mean.scale) - fraction_digits(sum.scale)))
		return DirectFunctionCall2(numeric_div, decimal_to_numeric(sum, room),
								   NumericGetDatum(int64_to_numeric(count)));

	/* Halves round away from zero. */
	rounded = (magnitude(mean.units) + divisor / 2) / divisor * step;
	mean.units = sum.units < 0 ? -rounded : rounded;
	return decimal_to_numeric(mean, room);
}
