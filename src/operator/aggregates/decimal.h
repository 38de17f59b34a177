/*
 * Decimals: numeric values that fit a 128-bit integer.
 *
 * A decimal counts units of 10000^-n, where n is the fewest base-10000 digits
 * that hold its display scale.  So converting to and from numeric, whose digits
 * have that base, never splits a digit.  Zeroes are the number 0.
 */
#ifndef STREAMING_AGGREGATE_DECIMAL_H
#define STREAMING_AGGREGATE_DECIMAL_H

#include "fmgr.h"

#define DECIMAL_MAX_SCALE 32

/* Units stay below this in magnitude, so that two can be added. */
#define DECIMAL_LIMIT ((int128) INT64CONST(1000000000000000000) * INT64CONST(1000000000000000000))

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

static inline bool
decimal_units_fit(int128 units)
{
	return units < DECIMAL_LIMIT && units > -DECIMAL_LIMIT;
}

/* Has a varlena the header that it announces, and only whole digits below the base? */
extern bool numeric_is_well_formed(const struct varlena *value);

/* False for NaN, infinities and values with too many digits. */
extern bool decimal_from_numeric(Datum numeric, Decimal *result);

/* Gives both the larger scale.  False, with nothing changed, if one would not fit. */
extern bool decimal_align(Decimal *a, Decimal *b);

/* False if the square might not fit. */
extern bool decimal_square(Decimal value, Decimal *result);

/* These take any units, even past the limit.  The result is in "room" or the current context. */
extern Datum decimal_to_numeric(Decimal value, NumericRoom *room);
extern Datum decimal_average(Decimal sum, int64 count, NumericRoom *room);

#endif
