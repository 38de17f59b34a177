/*
 * A SELECT that PostgreSQL plans once and runs in many transactions.  It is
 * planned again when a relation in its plan changes.
 */
#ifndef STREAMING_PREPARED_SELECT_H
#define STREAMING_PREPARED_SELECT_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "vector/vector.h"

typedef struct PreparedSelect PreparedSelect;

/* Lives in the current context.  "query" is rewritten already, and is not changed. */
extern PreparedSelect *prepared_select_create(Query *query);

/* Values for its parameters, which planning does not see.  They must last as long as it does. */
extern void prepared_select_bind(PreparedSelect *select, ParamListInfo params);

/* The planner's estimate, in its own units. */
extern Cost prepared_select_cost(PreparedSelect *select);

/* Runs it under the active snapshot, until it ends or *stop, if given, is true. */
extern void prepared_select_run(PreparedSelect *select, QueryEnvironment *environment, RowBuffer *output,
								const bool *stop);

#endif
