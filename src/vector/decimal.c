/*
 * Arithmetic on decimals, and their conversions.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "vector/decimal.h"

#define BASE DECIMAL_BASE
#define BASE_4 ((int128) INT64CONST(10000000000000000))

/* Division gives at least this many significant digits. */
#define QUOTIENT_DIGITS 16

/* So many decimal digits fit 64 bits. */
#define NARROW_PLACES 18

const int128 decimal_base_powers[DECIMAL_MAX_DIGITS + 1] = {
	1, BASE, 100000000, INT64CONST(1000000000000),
	BASE_4, (BASE_4 * BASE), (BASE_4 * BASE * BASE), (BASE_4 * BASE * BASE * BASE),
	(BASE_4 * BASE_4), (BASE_4 * BASE_4 * BASE)};

static inline bool
is_narrow(int128 units)
{
	return units == (int64) units;
}

/* Dividing 128 bits takes a call, and is several times slower. */
static inline uint128
quotient(uint128 a, uint128 b)
{
	return (a | b) <= PG_UINT64_MAX ? (uint64) a / (uint64) b : a / b;
}

/* Appends zero digits, unless the result would pass the limit. */
static inline bool
shift_left(int128 *units, int digits)
{
	if (digits > DECIMAL_MAX_DIGITS || decimal_magnitude(*units) >= (uint128) decimal_base_powers[DECIMAL_MAX_DIGITS - digits])
		return false;
	*units *= decimal_base_powers[digits];
	return true;
}

bool
numeric_is_well_formed(const struct varlena *value)
{
	const char *data = VARDATA_ANY(value);
	Size nwords = VARSIZE_ANY_EXHDR(value) / sizeof(uint16);
	Size header_words;

	if (nwords == 0 || VARSIZE_ANY_EXHDR(value) % sizeof(uint16) != 0)
		return false;

	/* The long form has its weight in a second word.  NaN and the infinities have no digits. */
	header_words = (numeric_word(data, 0) & NUMERIC_HEADER_SHORT_FORM) ? 1 : 2;
	if ((numeric_word(data, 0) & NUMERIC_HEADER_FORM_MASK) == NUMERIC_HEADER_SPECIAL_FORM)
		return nwords == header_words;
	for (Size i = header_words; i < nwords; i++)
	{
		if (numeric_word(data, i) >= BASE)
			return false;
	}
	return nwords >= header_words;
}

bool
decimal_align(Decimal *a, Decimal *b)
{
	Decimal *coarse = a->scale < b->scale ? a : b;
	int scale = Max(a->scale, b->scale);

	if (!shift_left(&coarse->units, decimal_fraction_digits(scale) - decimal_fraction_digits(coarse->scale)))
		return false;
	coarse->scale = scale;
	return true;
}

bool
decimal_multiply(Decimal a, Decimal b, Decimal *result)
{
	int scale = a.scale + b.scale;
	int128 units;

	if (scale > DECIMAL_MAX_SCALE || !is_narrow(a.units) || !is_narrow(b.units))
		return false;
	units = (int128) (int64) a.units * (int64) b.units;
	if (decimal_fraction_digits(scale) < decimal_fraction_digits(a.scale) + decimal_fraction_digits(b.scale))
		units = is_narrow(units) ? (int64) units / BASE : units / BASE;
	*result = (Decimal){units, scale};
	return decimal_units_fit(units);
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
	int count = split_digits(decimal_magnitude(value.units), digits);
	int weight = count > 0 ? count - 1 - decimal_fraction_digits(value.scale) : 0;
	int lowest = 0;

	while (lowest < count && digits[lowest] == 0)
		lowest++;
	for (int i = 0; i < count - lowest; i++)
		room->digits[i] = digits[count - 1 - i];
	room->header = NUMERIC_HEADER_SHORT_FORM | (value.units < 0 ? NUMERIC_HEADER_NEGATIVE : 0) |
				   (value.scale << NUMERIC_HEADER_SCALE_SHIFT) |
				   (weight & (NUMERIC_HEADER_WEIGHT_SIGN | NUMERIC_HEADER_WEIGHT_MASK));
	SET_VARSIZE(room, offsetof(NumericRoom, digits) + (count - lowest) * sizeof(uint16));
	return PointerGetDatum(room);
}

/* Returns the first digit of a value's numeric; that and its weight are 0 for zero. */
static int
leading_digit(Decimal value, int *weight)
{
	uint16 digits[DECIMAL_MAX_DIGITS + 2];
	int count = split_digits(decimal_magnitude(value.units), digits);

	*weight = count > 0 ? count - 1 - decimal_fraction_digits(value.scale) : 0;
	return count > 0 ? digits[count - 1] : 0;
}

/* The scale that numeric's division picks, from the leading digits of its operands. */
static int
quotient_scale(Decimal a, Decimal b)
{
	int top_weight;
	int bottom_weight;
	bool is_smaller = leading_digit(a, &top_weight) <= leading_digit(b, &bottom_weight);
	int weight = top_weight - bottom_weight - is_smaller;

	return Max(QUOTIENT_DIGITS - weight * DECIMAL_BASE_DIGITS, Max(a.scale, b.scale));
}

bool
decimal_divide(Decimal a, Decimal b, Decimal *result)
{
	int scale = quotient_scale(a, b);
	int step = decimal_last_place(scale);
	uint128 divisor = decimal_magnitude(b.units) * step;
	int128 rounded;

	if (b.units == 0 || !is_narrow(b.units) || scale > DECIMAL_MAX_SCALE ||
		!shift_left(&a.units, decimal_fraction_digits(scale) - decimal_fraction_digits(a.scale) + decimal_fraction_digits(b.scale)))
		return false;

	rounded = quotient(decimal_magnitude(a.units) + divisor / 2, divisor) * step;
	*result = (Decimal){(a.units < 0) != (b.units < 0) ? -rounded : rounded, scale};
	return true;
}

Datum
decimal_average(Decimal sum, int64 count, NumericRoom *room)
{
	Decimal mean;

	if (decimal_divide(sum, (Decimal){count, 0}, &mean))
		return decimal_to_numeric(mean, room);
	return DirectFunctionCall2(numeric_div, decimal_to_numeric(sum, room), NumericGetDatum(int64_to_numeric(count)));
}

bool
decimal_round(Decimal value, int scale, DecimalRounding rounding, Decimal *result)
{
	int dropped;
	int step;
	uint128 divisor;
	uint128 units = decimal_magnitude(value.units);

	if (scale < 0 || scale > DECIMAL_MAX_SCALE)
		return false;
	dropped = decimal_fraction_digits(value.scale) - decimal_fraction_digits(scale);
	*result = (Decimal){value.units, scale};
	if (scale >= value.scale)
		return shift_left(&result->units, -dropped);

	step = decimal_last_place(scale);
	divisor = (uint128) decimal_base_powers[dropped] * step;
	if (rounding == DECIMAL_NEAREST)
		units += divisor / 2;
	else if (rounding == (value.units < 0 ? DECIMAL_FLOOR : DECIMAL_CEILING))
		units += divisor - 1;
	units = quotient(units, divisor) * step;
	result->units = value.units < 0 ? -(int128) units : (int128) units;
	return true;
}

bool
decimal_to_integer(Decimal value, int size, int64 *result)
{
	int128 limit = (int128) 1 << (8 * size - 1);

	if (value.scale > 0 && !decimal_round(value, 0, DECIMAL_NEAREST, &value))
		return false;
	*result = (int64) value.units;
	return value.units >= -limit && value.units < limit;
}

/* Both operands are exact as doubles, so their quotient is the nearest one, as strtod() gives. */
bool
decimal_to_float8(Decimal value, float8 *result)
{
	int digits = decimal_fraction_digits(value.scale);

	if (digits > DECIMAL_NARROW_DIGITS || decimal_magnitude(value.units) > UINT64CONST(1) << 53)
		return false;
	*result = (float8) (int64) value.units / (float8) (int64) decimal_base_powers[digits];
	return true;
}

bool
decimal_parse(const char *text, Size length, Decimal *result)
{
	bool negative = length > 0 && text[0] == '-';
	const char *first = text + negative;
	const char *end = text + length;
	const char *point = NULL;
	int64 number = 0;

	if (first == end || end - first > NARROW_PLACES)
		return false;
	for (const char *at = first; at < end; at++)
	{
		if (*at >= '0' && *at <= '9')
			number = number * 10 + (*at - '0');
		else if (*at == '.' && point == NULL && at > first && at < end - 1)
			point = at;
		else
			return false;
	}
	result->scale = point != NULL ? end - point - 1 : 0;
	result->units = (int128) (negative ? -number : number) * decimal_last_place(result->scale);
	return true;
}

char *
decimal_print(Decimal value, char *end)
{
	uint64 rest;

	if (!is_narrow(value.units) || value.scale > NARROW_PLACES)
		return NULL;
	rest = (uint64) decimal_magnitude(value.units) / decimal_last_place(value.scale);
	for (int place = 0; place <= value.scale || rest != 0; place++, rest /= 10)
	{
		if (place == value.scale && place > 0)
			*--end = '.';
		*--end = (char) ('0' + rest % 10);
	}
	if (value.units < 0)
		*--end = '-';
	return end;
}
