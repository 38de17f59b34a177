/*
 * Decimals: numeric values that fit a 128-bit integer.
 *
 * A decimal counts units of 10000^-n, where n is the fewest base-10000 digits
 * that hold its display scale.  So converting to and from numeric, whose digits
 * have that base, never splits a digit.  Zeroes are the number 0.
 *
 * Numerics are read and written in their short on-disk form, which pg_upgrade
 * keeps the same in every major: a 16-bit header, then base-10000 digits with no
 * zero at either end.  The weight is the power of 10000 of the first digit.
 */
#ifndef STREAMING_DECIMAL_H
#define STREAMING_DECIMAL_H

#include "runtime/compat.h"

#define DECIMAL_BASE 10000
#define DECIMAL_BASE_DIGITS 4
#define DECIMAL_MAX_SCALE 32

/* Units stay below the base to this power in magnitude, so that two can be added. */
#define DECIMAL_MAX_DIGITS 9
#define DECIMAL_LIMIT ((int128) INT64CONST(1000000000000000000) * INT64CONST(1000000000000000000))

/* So many digits fit 64 bits. */
#define DECIMAL_NARROW_DIGITS 4

#define NUMERIC_HEADER_FORM_MASK 0xC000
#define NUMERIC_HEADER_SHORT_FORM 0x8000
#define NUMERIC_HEADER_SPECIAL_FORM 0xC000
#define NUMERIC_HEADER_NEGATIVE 0x2000
#define NUMERIC_HEADER_SCALE_SHIFT 7
#define NUMERIC_HEADER_SCALE_MASK 0x3F
#define NUMERIC_HEADER_WEIGHT_SIGN 0x40
#define NUMERIC_HEADER_WEIGHT_MASK 0x3F

typedef struct Decimal
{
	int128 units;
	int scale; /* the display scale */
} Decimal;

/* Holds the numeric of any 128-bit number of units. */
typedef struct NumericRoom
{
	int32 length;
	uint16 header;
	uint16 digits[11];
} NumericRoom;

typedef enum DecimalRounding
{
	DECIMAL_NEAREST, /* halves go away from zero */
	DECIMAL_TRUNCATE,
	DECIMAL_FLOOR,
	DECIMAL_CEILING
} DecimalRounding;

extern const int128 decimal_base_powers[DECIMAL_MAX_DIGITS + 1];

static inline bool
decimal_units_fit(int128 units)
{
	return units < DECIMAL_LIMIT && units > -DECIMAL_LIMIT;
}

static inline uint128
decimal_magnitude(int128 units)
{
	return units < 0 ? -(uint128) units : (uint128) units;
}

static inline int
decimal_fraction_digits(int scale)
{
	return (unsigned) (scale + DECIMAL_BASE_DIGITS - 1) / DECIMAL_BASE_DIGITS;
}

/* The units in the last place that a scale shows. */
static inline int
decimal_last_place(int scale)
{
	static const int places[DECIMAL_BASE_DIGITS] = {1, 1000, 100, 10};

	return places[(unsigned) scale % DECIMAL_BASE_DIGITS];
}

static inline uint16
numeric_word(const char *data, Size index)
{
	uint16 word;

	memcpy(&word, data + index * sizeof(word), sizeof(word));
	return word;
}

/* Has a varlena the header that it announces, and only whole digits below the base? */
extern bool numeric_is_well_formed(const struct varlena *value);

/* Takes what follows a numeric's varlena header, at any alignment. */
static pg_attribute_always_inline bool
decimal_from_bytes(const char *data, Size length, Decimal *result)
{
	int ndigits = (int) (length / sizeof(uint16)) - 1;
	uint16 header = numeric_word(data, 0);
	int scale = (header >> NUMERIC_HEADER_SCALE_SHIFT) & NUMERIC_HEADER_SCALE_MASK;
	int weight = (header & NUMERIC_HEADER_WEIGHT_MASK) - (header & NUMERIC_HEADER_WEIGHT_SIGN);
	int places = weight + 1 + decimal_fraction_digits(scale);

	if (unlikely((header & NUMERIC_HEADER_FORM_MASK) != NUMERIC_HEADER_SHORT_FORM || scale > DECIMAL_MAX_SCALE ||
				 places < ndigits || places > DECIMAL_MAX_DIGITS))
		return false;

	if (likely(places <= DECIMAL_NARROW_DIGITS))
	{
		int64 units = 0;

		for (int i = 1; i <= ndigits; i++)
			units = units * DECIMAL_BASE + numeric_word(data, i);
		units *= (int64) decimal_base_powers[places - ndigits];
		result->units = (header & NUMERIC_HEADER_NEGATIVE) ? -units : units;
	}
	else
	{
		int128 units = 0;

		for (int i = 1; i <= ndigits; i++)
			units = units * DECIMAL_BASE + numeric_word(data, i);
		units *= decimal_base_powers[places - ndigits];
		result->units = (header & NUMERIC_HEADER_NEGATIVE) ? -units : units;
	}
	result->scale = scale;
	return true;
}

/* False for NaN, infinities and values with too many digits. */
static pg_attribute_always_inline bool
decimal_from_numeric(Datum numeric, Decimal *result)
{
	Pointer value = DatumGetPointer(numeric);

	return decimal_from_bytes(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value), result);
}

/* Gives both the larger scale.  False, with nothing changed, if one would not fit. */
extern bool decimal_align(Decimal *a, Decimal *b);

/* -1, 0 or 1.  False if the two cannot be aligned. */
static inline bool
decimal_compare(Decimal a, Decimal b, int *order)
{
	if (decimal_fraction_digits(a.scale) != decimal_fraction_digits(b.scale) && !decimal_align(&a, &b))
		return false;
	*order = (a.units > b.units) - (a.units < b.units);
	return true;
}

/* These give numeric's own value and scale, or false if the result might not fit, or does not exist. */
extern bool decimal_multiply(Decimal a, Decimal b, Decimal *result);
extern bool decimal_divide(Decimal a, Decimal b, Decimal *result);
extern bool decimal_round(Decimal value, int scale, DecimalRounding rounding, Decimal *result);
extern bool decimal_to_integer(Decimal value, int size, int64 *result);
extern bool decimal_to_float8(Decimal value, float8 *result);

/* Takes only digits, with a minus sign and a point at most, and not too many. */
extern bool decimal_parse(const char *text, Size length, Decimal *result);

/* Writes what numeric_out() would just before "end", and returns its start; NULL if there are too many digits. */
#define DECIMAL_TEXT_ROOM 24
extern char *decimal_print(Decimal value, char *end);

/* These take any units, even past the limit.  The result is in "room" or the current context. */
extern Datum decimal_to_numeric(Decimal value, NumericRoom *room);
extern Datum decimal_average(Decimal sum, int64 count, NumericRoom *room);

#endif
