/*
 * Option watermark_column: rows in the output that tell its reader how far it is complete.
 */
#ifndef STREAMING_MARKS_H
#define STREAMING_MARKS_H

#include "plan/plan.h"

/* Sources ignore infinite times, so an event time in the last year that a timestamp can hold stands for infinity. */
#define END_OF_TIME (END_TIMESTAMP - 366 * USECS_PER_DAY)

/* Sets the plan's mark_column, or raises an error if the column that the request names cannot serve. */
extern void marks_plan(QueryPlan *plan);

/* Writes a mark, after the batch's other rows, if its watermark calls for a new one. */
extern void marks_write(const QueryPlan *plan, const BatchInfo *batch, Sink *sink);

/* A watermark, soon after this one, that calls for a new mark; or DT_NOEND. */
extern Timestamp marks_next_watermark(const QueryPlan *plan, Timestamp watermark);

#endif
