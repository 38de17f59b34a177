/*
 * Telling option "rejects" of the rows that an operator drops as late.
 */
#ifndef STREAMING_LATE_H
#define STREAMING_LATE_H

#include "operator/expiry.h"
#include "operator/operator.h"
#include "reject/table.h"

typedef struct LateRows LateRows;

/* One for each input of an operator. */
struct LateRows
{
	/* Lists the rows that the operator would drop, in whole or in part; returns how many.  Changes nothing. */
	int (*select)(const LateRows *self, const Rows *rows, uint16 *selected);

	const void *owner;
	TupleDesc columns; /* the input's first */
	const Expiry *expiry;
	const Timestamp *watermark; /* the batch's late_watermark */

	const RowConsumer *input; /* NULL for the operator's only one */
	bool is_reported_ahead;
};

extern void late_rows_declare(LateRows *late, OperatorState *state, const RowConsumer *input);

/*
 * An operator that reports the late rows for one input of "state", in its place, and passes all rows on.  It can stand
 * before an exchange, where the source rows are still known.  NULL if no row of that input can be late.
 */
extern Operator *late_reporter_create(const OperatorState *state, const RowConsumer *input, RowConsumer *output);

/* The usual "select": the rows that have expired. */
extern int late_rows_select_expired(const LateRows *self, const Rows *rows, uint16 *selected);

extern void late_rows_reject(LateRows *late, const Rows *rows);

/* Pushes rows.  If the consumer itself drops any as late, returns its test, and leaves their keeping to the caller. */
extern const LateRows *late_rows_push_watched(RowConsumer *consumer, const Rows *rows);

/* Pushes some of "whole", which are watched if it is. */
extern void late_rows_push_part(RowConsumer *consumer, const Rows *whole, const Rows *part);

/* For each vector of the input, from push(). */
static inline void
late_rows_report(LateRows *late, const Rows *rows)
{
	if (rejects_are_kept() && !late->is_reported_ahead && late->expiry->column >= 0 && *late->watermark != NO_WATERMARK)
		late_rows_reject(late, rows);
}

#endif
