/*
 * A join of two streams.
 *
 * Each side's input rows are its values, then the keys.  Output rows are the
 * left values, then the right ones.
 */
#ifndef STREAMING_JOIN_H
#define STREAMING_JOIN_H

#include "nodes/bitmapset.h"

#include "operator/expiry.h"
#include "operator/input_check.h"
#include "vector/expression.h"

#define LEFT_SIDE 0
#define RIGHT_SIDE 1

/* A bit of a stored row's minor position.  Only a preserved side keeps it up to date. */
#define HAS_MATCHED 1

/* No bound on a distance in time. */
#define ANY_DISTANCE PG_INT64_MAX

typedef struct JoinSideSpec
{
	TupleDesc values;
	Expiry lateness;
	Expiry expiry;
	int time_column; /* orders the side's state; -1 on both sides or on neither */
	int64 reach;	 /* a partner's time is at most this much after the row's */

	/* For weighted rows. */
	int values_read; /* the first so many are read after the join; the others only by its condition */
	bool only_inserts;
} JoinSideSpec;

typedef struct JoinSpec
{
	JoinType type;
	TupleDesc key;
	JoinSideSpec sides[2];
	VectorExpr *condition; /* over an output row; NULL if equal keys are enough */

	bool weighted;
	Bitmapset *keys_matching_nulls; /* only if it is weighted */
} JoinSpec;

/* Of the output, counted from 0. */
static inline Bitmapset *
join_columns_read(const JoinSpec *spec)
{
	int first_right = spec->sides[LEFT_SIDE].values->natts;

	return bms_add_range(bms_add_range(NULL, 0, spec->sides[LEFT_SIDE].values_read - 1), first_right,
						 first_right + spec->sides[RIGHT_SIDE].values_read - 1);
}

/* Does a row of this side that never matches give output? */
static inline bool
join_preserves(JoinType type, int side)
{
	return type == JOIN_FULL || (side == LEFT_SIDE ? type == JOIN_LEFT || type == JOIN_ANTI : type == JOIN_RIGHT);
}

static inline Timestamp
join_time_of(const JoinSideSpec *side, const Rows *rows, int row)
{
	return side->time_column < 0 ? 0 : DatumGetTimestamp(rows->columns[side->time_column].values[row]);
}

/* Keys and time conditions are strict, so a NULL in either matches nothing. */
static inline bool
join_can_match(const JoinSpec *spec, int index, const Rows *rows, int row)
{
	const JoinSideSpec *side = &spec->sides[index];

	return !vectors_have_null(rows->columns + side->values->natts, spec->key->natts, row) &&
		   (side->time_column < 0 || !vector_is_null(&rows->columns[side->time_column], row));
}

/* The bounds of the times that a row's partners can have. */
static inline void
join_partner_times(const JoinSpec *spec, int index, const Rows *rows, int row, int64 *low, int64 *high)
{
	Timestamp time = join_time_of(&spec->sides[index], rows, row);
	int64 after = spec->sides[index].reach;
	int64 before = spec->sides[1 - index].reach;

	*low = before == ANY_DISTANCE ? PG_INT64_MIN : time_plus(time, -before);
	*high = after == ANY_DISTANCE ? PG_INT64_MAX : time_plus(time, after);
}

extern Operator *join_create(const JoinSpec *spec, RowConsumer *output);
extern RowConsumer *join_input(Operator *join, int side);

/* Fills in a check for each side. */
extern void join_make_checks(Operator *self, InputCheck **checks);

#endif
