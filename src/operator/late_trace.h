/*
 * Finding the source rows of what is late after a deduplication or a LIMIT.
 */
#ifndef STREAMING_LATE_TRACE_H
#define STREAMING_LATE_TRACE_H

#include "operator/late.h"
#include "operator/operator.h"
#include "vector/meter.h"
#include "vector/row_stash.h"

/* The fragment that follows such an operator, whose output collects in "held". */
typedef struct LateTrace
{
	Operator *fragment;
	TupleDesc input_columns;
	RowStash *held;
} LateTrace;

/*
 * Pushes the held rows, which the fragment has made of "input", with "sender" current.  For those that the
 * consumer drops as late, the source rows are set aside.  The held rows are void afterwards.
 */
extern void late_trace_push(const LateTrace *trace, const Rows *input, Meter *sender, RowConsumer *consumer);

#endif
