/*
 * The measured steps of a plan, and their figures.
 */
#ifndef STREAMING_PLAN_STEPS_H
#define STREAMING_PLAN_STEPS_H

#include "catalog/batch_log.h"
#include "plan/plan.h"

#define NANOSECONDS_PER_MS 1e6

/* Says that the time from here on is that of reading a source, or of an operator's own work. */
extern void plan_enter_source(const QueryPlan *plan, int index);
extern void plan_enter_operator(const QueryPlan *plan, const Operator *op);

/* How many rows this process has given the sink in this batch. */
extern int64 plan_rows_for_sink(const QueryPlan *plan);

/* Adds the figures of the batch that has just finished. */
extern void plan_report_steps(QueryPlan *plan, BatchProgress *progress);

/* Did a plan with just these steps measure that? */
extern bool plan_fits_progress(QueryPlan *plan, const BatchProgress *progress);

/*
 * explain.c: as plan_explain(), with the figures of a batch that fits, and a line
 * for the sink: a table, or else a command.  "brief" leaves out lines with no figures.
 */
extern List *plan_explain_batch(const QueryPlan *plan, const BatchProgress *progress, bool to_table, bool brief);

#endif
