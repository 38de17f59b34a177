/*
 * The groups whose rows were refused in a run of this batch.  They outlast its
 * transaction and its plan, so that the next run can try their source rows.
 */
#ifndef STREAMING_SUSPECTS_H
#define STREAMING_SUSPECTS_H

#include "vector/vector.h"

extern void suspects_forget(void);

/* Before each run.  "may_grow": can another follow? */
extern void suspects_begin_run(bool may_grow);
extern bool suspects_grew(void);
extern bool suspects_exist(void);

/* For one row that starts with its key.  False if that calls for no further run, so that the refusal stands. */
extern bool suspects_add(TupleDesc key, const Rows *row);

/* Lists the rows whose leading columns are a suspect's key; returns how many. */
extern int suspects_select(const Rows *rows, uint16 *selected);

/* Counts a split that is made only to try their rows one at a time.  False once a run has made too many. */
extern bool suspects_allow_split(void);

#endif
