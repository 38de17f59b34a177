/*
 * Extends the dry run of a stateful operator (see input_check.h) to the
 * fragment after it and to the sink, whose errors are then those of input rows.
 */
#ifndef STREAMING_RESULT_CHECK_H
#define STREAMING_RESULT_CHECK_H

#include "operator/aggregate.h"
#include "operator/input_check.h"
#include "operator/result_guard.h"

/*
 * Tries only suspects (see reject/suspects.h).  "results" describes the operator's
 * output.  Unless "checks_all", the rows of other groups need no dry run either.
 */
extern InputCheck *result_check_of_groups(InputCheck *dry_run, ResultGuard *guard, TupleDesc results, const AggregateSpec *spec, bool checks_all);

/* For an operator that passes on some of its rows. */
extern InputCheck *result_check_of_rows(InputCheck *dry_run, ResultGuard *guard, TupleDesc results);

/* Replaces the checks of a join's two sides. */
extern void result_checks_of_pairs(InputCheck **dry_runs, ResultGuard *guard, TupleDesc results);

#endif
