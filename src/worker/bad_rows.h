/*
 * What a worker does with the source rows that raise an error, or are late.
 */
#ifndef STREAMING_BAD_ROWS_H
#define STREAMING_BAD_ROWS_H

#include "worker/worker.h"

/* For a new plan, in its context.  Does nothing if the query's options ask for nothing. */
extern void bad_rows_guard_sources(Execution *execution);

/*
 * After the batch's transaction has failed with a data error: looks for the source
 * row that raises it, and adds that to its detail.  It raises nothing itself.
 */
extern void bad_rows_identify(Worker *worker, ErrorData *error);

/* What to do about a data error that has failed the query. */
extern char *bad_rows_hint(const Worker *worker);

#endif
