/*
 * The steps of alter_query.  They run as the query's owner, once its worker has gone.
 */
#ifndef STREAMING_ALTER_H
#define STREAMING_ALTER_H

#include "api/create.h"
#include "plan/heritage.h"

/*
 * alter_sink.c: fits the sink table and the definition's sink_view to a new plan,
 * and stores the definition.  "before" is NULL at a reset, when the table is empty.
 */
extern void sink_follow_plan(Definition *definition, const QueryPlan *before, const QueryPlan *after);

/* Where a query's options put its state. */
typedef struct StateHome
{
	const KnownProvider *provider;
	int partitions;
} StateHome;

extern StateHome state_home_of(const Definition *definition);

/*
 * alter_state.c: takes the committed state to the definition's home, in the
 * form that "after" reads.  "heritage" is NULL if the plans are one.
 */
extern void state_follow_plan(Definition *definition, StateHome from, const QueryPlan *before, const QueryPlan *after, const Heritage *heritage);

#endif
