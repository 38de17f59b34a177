/*
 * Operators: the nodes of a plan.
 *
 * Rows are pushed from the sources towards the sink.  A batch begins every
 * operator, reads the sources, and then finishes the operators in order, each
 * after all that feed it.  Operators live in the plan's context, and hold
 * nothing between batches that is not in their stores.
 */
#ifndef STREAMING_OPERATOR_H
#define STREAMING_OPERATOR_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "state/route.h"
#include "state/store.h"

/* Watermarks are in the type of the event times; this one is before them all. */
#define NO_WATERMARK DT_NOBEGIN

typedef struct BatchInfo
{
	int64 id;
	int64 input_rows;		  /* from all sources */
	Timestamp watermark;	  /* evicts state, once the input is processed */
	Timestamp late_watermark; /* the previous batch's watermark: filters input */
} BatchInfo;

#define OPERATOR_MAX_STORES 17

/* What an operator measured in the last batch. */
typedef struct OperatorMetrics
{
	int64 rows_updated;
	int64 rows_removed;
	int64 rows_dropped_by_watermark;
	double updates_ms;
	double removals_ms;
	const char *custom_name; /* a metric of the operator's own, or NULL */
	int64 custom_value;
} OperatorMetrics;

/* The part of an operator that has state.  The worker opens and commits its stores. */
typedef struct OperatorState
{
	const char *name; /* Spark's */
	int nstores;
	const char *store_names[OPERATOR_MAX_STORES];
	StateSchema schemas[OPERATOR_MAX_STORES];
	StateStore *stores[OPERATOR_MAX_STORES];
	bool expires_by_clock[OPERATOR_MAX_STORES]; /* by the batch's timestamp, not by the watermark */
	List *late_tests;							/* LateRows pointers: see late.h */
	OperatorMetrics metrics;

	/* See state/route.h.  These columns have the same places in the keys of all its stores. */
	Bitmapset *route;
	bool stays_with_leader; /* no partition worker may run it, so its state never moves */
} OperatorState;

typedef struct Operator Operator;

struct Operator
{
	RowConsumer input; /* first, so that push() can cast it to the operator */
	RowConsumer *output;
	OperatorState *state; /* NULL if it has none */
	bool blames_no_row;	  /* can no row be set aside for an error inside it? */

	/* Either may be NULL. */
	void (*begin)(Operator *self, const BatchInfo *batch);
	void (*finish)(Operator *self, const BatchInfo *batch);
};

#endif
